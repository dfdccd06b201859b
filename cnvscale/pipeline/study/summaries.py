"""The inputs of a study's `[meta_analyze]` table: the summaries that it lists, and the study's own scans."""

import json
import os
from collections.abc import Collection, Iterable
from dataclasses import replace

from cnvscale.locations import Location
from cnvscale.options.meta import MetaAnalyzeOptions
from cnvscale.pipeline.summary_sources import name_directories, resolve_summary_source
from cnvscale.reporting.result_selection import match_names
from cnvscale.reporting.summary_export import SUMMARIZED_COMMANDS
from cnvscale.store.files.sources import list_file_versions
from cnvscale.store.manifest import Run
from cnvscale.store.snapshot import Snapshot


def exclude_study_results(options: MetaAnalyzeOptions) -> MetaAnalyzeOptions:
    """Return `options` without `options.out` among its summaries. That store need not exist before the first run."""
    results_path = _normalize_path(options.out)
    summaries = tuple(value for value in options.summaries if _normalize_path(value) != results_path)
    return options.model_copy(update={"summaries": summaries})


def add_study_scans(options: MetaAnalyzeOptions, results: Snapshot, keys: Collection[str | None]) -> MetaAnalyzeOptions:
    """Return `options` with a view of `results` among its summaries, if that has a selected scan.

    The view has the runs whose `key` is in `keys`, so that a manual scan does not change the study's results. If
    `options.summaries` lists the store itself, it has all runs.
    """
    external = exclude_study_results(options)
    is_listed = len(external.summaries) < len(options.summaries)
    runs = _select_runs((run for run in results.manifest.runs if is_listed or run.key in keys), options)
    view = replace(results, manifest=results.manifest.replace_fields(runs=runs))
    return external.model_copy(update={"summaries": (*external.summaries, *[view] * bool(runs))})


def compute_summary_digests(options: MetaAnalyzeOptions) -> list[str]:
    """Return each summary's cohort name and content version. They do not depend on the order of `options.summaries`."""
    versions: list[tuple[str, str]] = []
    for source in map(resolve_summary_source, options.summaries):
        if isinstance(source, Snapshot):
            settings = {run.id: json.dumps(run.options) for run in _select_runs(source.manifest.runs, options)}
            parts = (part for part in source.manifest.iterate_parts() if part.run_id in settings)
            versions += [(str(source.root), f"{settings[part.run_id or '']} {part.checksum}") for part in parts]
        else:
            files = list_file_versions(source) or {}
            versions += [(str(path.parent), f"{path.name} {version}") for path, version in files.items()]
    names = name_directories({directory for directory, _ in versions})
    return sorted(f"{names[directory]} {version}" for directory, version in versions)


def _select_runs(runs: Iterable[Run], options: MetaAnalyzeOptions) -> list[Run]:
    """Return the runs that have a summary under the `trait` and `analysis` of `options`."""
    return [
        run
        for run in runs
        if run.command in SUMMARIZED_COMMANDS
        and match_names(run.traits, options.trait, None)
        and match_names([run.analysis], options.analysis, None)
    ]


def _normalize_path(location: Location | None) -> str:
    return os.path.normpath(str(location))
