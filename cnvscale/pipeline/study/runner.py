"""Run the steps of a study whose inputs have changed."""

import logging
from collections.abc import Callable, Iterable
from typing import Any

from cnvscale.errors import InputError
from cnvscale.ingestion.purge import purge_results
from cnvscale.ingestion.withdrawal import Erasure, KnownIds, log_unknown_ids
from cnvscale.options.analysis import AssociationTestOptions
from cnvscale.options.base import RunOptions
from cnvscale.options.ingest import SampleFileOptions
from cnvscale.options.meta import MetaAnalyzeOptions
from cnvscale.options.study import Study
from cnvscale.pipeline.study.files import StudyFiles
from cnvscale.pipeline.study.summaries import add_study_scans, compute_summary_digests, exclude_study_results
from cnvscale.reporting.study_report import update_report, validate_report_path
from cnvscale.reporting.summary_export import SUMMARIZED_COMMANDS
from cnvscale.runtime.checkpoints import enable_checkpoints
from cnvscale.store.files.sources import compute_text_digest, list_file_versions
from cnvscale.store.layout import WORK_DIRECTORY
from cnvscale.store.manifest import PARSER_VERSION, Run
from cnvscale.store.provenance import compute_code_digest, compute_store_digest, extract_settings, iterate_named_inputs
from cnvscale.store.result_keys import ResultEditor
from cnvscale.store.result_upgrade import upgrade_results
from cnvscale.store.results import active_study_step
from cnvscale.store.snapshot import Snapshot
from cnvscale.store.transaction import open_transaction
from cnvscale.tables import LOCUS_TABLES

log = logging.getLogger(__name__)

type CommandExecutor = Callable[[RunOptions], object]


def run_study(study: Study, execute_command: CommandExecutor) -> Snapshot:
    """Update the cohort, the analyses and the report, in that order, and return the results.

    `execute_command` runs an analysis from its options. It is called only for outdated analyses, so an up-to-date
    study imports none of them.
    """
    settings = study.settings
    Snapshot.open_or_empty(settings.results, "results")
    validate_report_path(settings)
    for _, options in study.analyses:  # Fail on a missing input file now, not hours into the run.
        _compute_input_digests(exclude_study_results(options) if isinstance(options, MetaAnalyzeOptions) else options)
    if (cohort := _update_cohort(study) if settings.cohort else None) is not None:
        purge_results(settings.results, cohort, is_rerun_pending=True)
    keys: set[str | None] = set()
    for name, options in study.analyses:
        if name == "annotate":  # It must not read the loci of an analysis that was removed from the study.
            _remove_runs(study, lambda run: run.key not in keys and run.command != "annotate")
        elif isinstance(options, MetaAnalyzeOptions):
            results = _remove_runs(study, lambda run: run.key not in keys and run.command in SUMMARIZED_COMMANDS)
            options = add_study_scans(options, results, keys)
        keys.add(_update_analysis(name, options, study, cohort, execute_command))
    return update_report(_remove_runs(study, lambda run: run.key not in keys), settings)


def _update_cohort(study: Study) -> Snapshot:
    """Apply new withdrawals, derive the cohort again if its inputs have changed, and return its latest snapshot."""
    cohort = Snapshot.open_or_empty(study.settings.cohort, "cohort")
    known_ids = KnownIds(cohort)
    sample_ids = known_ids.read_requested_ids((), study.settings.withdrawn)
    changes: dict[str, Any] = {}
    if cohort.manifest.has_format_1_withdrawals and len(sample_ids):
        changes["has_format_1_withdrawals"] = False
    else:
        sample_ids = sample_ids.filter(~known_ids.is_withdrawn(sample_ids))
    unknown_ids = sample_ids.filter(~known_ids.contains_ids(sample_ids))
    if near_match := known_ids.describe_near_match(unknown_ids):
        raise InputError(
            f"In `withdrawn`, {near_match}Use the cohort's spelling. If it is another individual, record it with "
            "`cnvscale withdraw --allow-unknown`. No sample was withdrawn."
        )
    with open_transaction(cohort) as writer:
        erasure = Erasure.from_ids(cohort, writer, sample_ids.to_list())
        manifest = erasure.view.manifest
        files = StudyFiles(study, cohort_has_tables=bool(manifest.tables))
        key = files.compute_key(manifest.withdrawn)
        is_derived = manifest.study and (manifest.study.key, manifest.study.parser_version) == (key, PARSER_VERSION)
        if not study.ingests or (is_derived and not manifest.ingested_by_hand):
            log.info("The cohort is up to date.")
            cohort = erasure.commit_changes(writer, **changes)
        else:
            from cnvscale.pipeline.study.replay import derive_cohort

            tables, manifest_fields = derive_cohort(erasure.view, writer, files, key)
            cohort = erasure.commit_changes(writer, tables, **changes, **manifest_fields)
    log_unknown_ids(unknown_ids)
    return cohort


def _compute_input_digests(options: RunOptions) -> list[str]:
    """Return the name and the content versions of each input, apart from the cohort and the loci to annotate."""
    if isinstance(options, MetaAnalyzeOptions):
        return compute_summary_digests(options)
    digests = []
    for name, value in iterate_named_inputs(options, "results"):
        digests += [name, *([compute_store_digest(value)] if isinstance(value, Snapshot) else _list_versions(value))]
    if isinstance(options, AssociationTestOptions) and options.loco is not None:
        from cnvscale.formats.samples.loco_list import list_prediction_files

        digests += _list_versions(list_prediction_files(options.loco, options.trait))
    if directory := getattr(options, "reference_directory", None):  # Each build has a JSON record of its downloads.
        digests += _list_versions(sorted(directory.glob("*/*.json")))
    return digests


def _list_versions(files: Iterable[object]) -> list[str]:
    return list((list_file_versions(files) or {}).values())


def _compute_study_id(study: Study) -> str:
    """Return a digest of the study's file name alone, because each Ray job runs in a new directory."""
    return compute_text_digest(study.path.name)[:16]


def _update_analysis(
    name: str, options: RunOptions, study: Study, cohort: Snapshot | None, execute_command: CommandExecutor
) -> str:
    """Run an analysis unless its results are up to date. Return its key, a digest of the code and the inputs."""
    results = Snapshot.open_or_empty(study.settings.results, "results")
    if "cohort" in type(options).model_fields and cohort is not None:
        upstream = compute_store_digest(cohort)
    else:
        upstream = compute_store_digest(results, [table.name for table in LOCUS_TABLES]) if name == "annotate" else ""
    withdrawn: list[str] = [] if cohort is None else cohort.manifest.withdrawn
    settings, input_digests = repr(extract_settings(options)), _compute_input_digests(options)
    # A large phenome changes the defaults of these two, so a value that is given differs from the same by default.
    settings += repr(sorted(options.model_fields_set & {"permutations", "max_p"}))
    key = compute_text_digest(compute_code_digest(), name, settings, upstream, *withdrawn, *input_digests)
    runs = [run for run in results.manifest.runs if run.key == key]
    if runs and len(runs) >= runs[0].step_run_count:  # Fewer remain after an interruption or a manual replacement.
        log.info("%s is up to date.", options.analysis_name)
        return key
    log.info("Running %s.", options.analysis_name)
    if withdrawn and isinstance(options, SampleFileOptions):
        options = options.model_copy(update={"withdrawn_from": cohort})
    step = {"study": _compute_study_id(study), "key": key}
    with enable_checkpoints(results.directory, f"{WORK_DIRECTORY}/{key[:32]}"), active_study_step.set(step):
        execute_command(options)
    return key


def _remove_runs(study: Study, is_outdated: Callable[[Run], bool]) -> Snapshot:
    """Remove the results of this study's runs for which `is_outdated` holds. Earlier snapshots keep them."""
    results, study_ids = Snapshot.open_or_empty(study.settings.results, "results"), ("", _compute_study_id(study))
    if not (outdated_ids := {run.id for run in results.manifest.runs if run.study in study_ids and is_outdated(run)}):
        return results
    results = upgrade_results(results)
    with open_transaction(results) as writer:
        editor = ResultEditor(results, writer)
        for run in (run for run in results.manifest.runs if run.id in outdated_ids):
            log.info("Removed results of %s that the study no longer specifies.", run.analysis)
            editor.remove_results(run)
        return editor.commit()
