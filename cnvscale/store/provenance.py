"""Describe a command's options, inputs and software versions for the manifest."""

import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cnvscale.options.base import Options
from cnvscale.options.fields import to_tuple
from cnvscale.store.files.sources import Source, compute_sources_digest, compute_text_digest, expand_sources
from cnvscale.store.layout import generate_id
from cnvscale.store.manifest import Input, Run
from cnvscale.store.snapshot import Snapshot, is_store

_LIBRARIES = ("cnvscale", "numba", "numpy", "polars", "scipy")


def describe_inputs(sources: Mapping[str, Sequence[Source]]) -> list[Input]:
    """Describe the sources of each role that has any."""
    roles = (role for role in sources if sources[role])
    return [Input(role=role, files=len(sources[role]), sha256=compute_sources_digest(sources[role])) for role in roles]


def extract_settings(options: Options) -> dict[str, Any]:
    """Return the options that have a value, except `threads`, `ray` and paths, which often contain sample IDs."""
    settings = options.drop_data_options()
    return {name: value for name, value in settings if value not in (None, (), {}) and name not in ("threads", "ray")}


@cache
def compute_code_digest() -> str:
    """Return a digest of the package's source, which an install from git changes without changing the version."""
    package = Path(__file__).parents[1]
    return compute_sources_digest([*package.rglob("*.py"), *package.rglob("*.html")]) or ""


def describe_run(command: str, options: Options, inputs: list[Input]) -> Run:
    """Describe a run of `command` that finishes now."""
    versions = {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
    settings = extract_settings(options)
    settings.pop("where", None)  # It may name a sample. `commit_partitions` records the text of its QC step.
    if "assign" in settings:  # Only the keys are kept, because a value may be a sample ID.
        settings["assign"] = list(settings["assign"])
    return Run(
        id=generate_id(),
        command=command,
        analysis=command,
        finished=datetime.now(UTC),
        options=settings,
        inputs=inputs,
        tables=[],
        versions=versions | {"cnvscale source": compute_code_digest()[:12]},
    )


def list_changed_options(earlier: Run, later: Run, options: Options) -> list[str]:
    """Return the fields of `options`, those of `later`, whose value or files differ between the two runs."""

    def get_value(run: Run, name: str) -> tuple[object, ...]:
        digests = (each.sha256 for each in run.inputs if each.role == name)
        return *to_tuple(run.options.get(name, options.get_default(name))), *digests

    return [name for name in type(options).model_fields if get_value(earlier, name) != get_value(later, name)]


def compute_store_digest(store: Snapshot, tables: Iterable[str] | None = None) -> str:
    """Return a digest of the checksums of `tables`, or of all tables.

    Format 1 has no checksums. Its paths are never reused, so they identify the content instead.
    """
    parts = (part for table in sorted(tables or store) for part in store.manifest.tables.get(table, []))
    return compute_text_digest(*(part.checksum or part.path for part in parts))


def describe_analysis(store: Snapshot | None, options: Options) -> list[Input]:
    """Describe the analyzed store, and every other input that `options` name."""
    inputs = [] if store is None else [_describe_store(store)]
    for name, value in iterate_named_inputs(options):
        if isinstance(value, Snapshot):
            inputs.append(_describe_store(value, name))
        else:
            inputs += describe_inputs({name: expand_sources(value)})
    return inputs


def iterate_named_inputs(options: Options, *excluded_names: str) -> Iterator[tuple[str, Snapshot | tuple[Any, ...]]]:
    """Yield the name of each input option other than the cohort, with its store or its unexpanded sources."""
    for name, value in options.get_data_options().items():
        if name == "kinship":
            from cnvscale.store.files.kinship_files import group_kinship_files

            yield name, tuple(source for files in group_kinship_files(value) for source in files.sources)
        elif name == "pretrain_from":
            yield from ((name, Snapshot.open(store)) for store in value)
        elif name not in ("cohort", "out", "reference", *excluded_names):
            yield name, Snapshot.open(value) if is_store(value) else value if isinstance(value, tuple) else (value,)


def _describe_store(store: Snapshot, role: str | None = None) -> Input:
    manifest = store.manifest
    role = role or f"{manifest.kind} snapshot {manifest.snapshot}"
    record = Input(role=role, files=sum(map(len, manifest.tables.values())), sha256=compute_store_digest(store))
    if manifest.kind == "cohort" or manifest.withdrawn:
        return record.replace_fields(withdrawals=len(manifest.withdrawn), withdrawal_digest=manifest.withdrawal_digest)
    return record
