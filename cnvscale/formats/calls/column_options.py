"""Validate the options that refer to columns against the headers of the input files."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import polars as pl

from cnvscale.errors import InputError, format_suggestion
from cnvscale.formats.calls import iterate_call_files, table
from cnvscale.formats.calls.base import CallTable
from cnvscale.formats.calls.copies import TYPE_ROLES
from cnvscale.formats.tabular.reader import Layout, TableReader
from cnvscale.formats.tabular.values import nullify_missing, to_text
from cnvscale.options.ingest import IngestOptions, TextOptions
from cnvscale.store.files.sources import expand_sources

SAMPLE_ROLES = ("sample_id", "family_id", "sex")
INTENSITY_ROLES = ("sample_id", "probe")


def validate_ingest_columns(options: IngestOptions) -> None:
    """Raise if no input file uses an entry of `--columns`, or the log2 thresholds."""
    _validate_roles(options, [*table.ROLES, *SAMPLE_ROLES])
    for role, column in options.columns.items():
        if role in SAMPLE_ROLES and _has_column(options.samples, role, options):
            continue
        tables = _iterate_tables(options)
        if role not in table.ROLES or not any(_is_column_used(calls, role, column) for calls in tables):
            raise _build_unused_column_error(role, column)
    thresholds = ("loss_log2", "gain_log2")
    if not all(map(options.has_default, thresholds)) and not any(map(_has_log2_only_rows, _iterate_tables(options))):
        requirement = "calls that have a log2 ratio and no type or copy number"
        options.reject_options(thresholds, requirement, "name the column of ratios with --columns log2=NAME")


def validate_columns(options: TextOptions, *inputs: tuple[Sequence[Any], Collection[str]]) -> None:
    """Raise if no input file uses an entry of `--columns`. Each input is its sources and the roles read from them."""
    _validate_roles(options, [role for _, roles in inputs for role in roles])
    for role, column in options.columns.items():
        if not any(_has_column(sources, role, options) for sources, roles in inputs if role in roles):
            raise _build_unused_column_error(role, column)


def _validate_roles(options: TextOptions, roles: Iterable[str]) -> None:
    supported = dict.fromkeys(roles)
    for role in options.columns:
        if role not in supported:
            suggestion = format_suggestion(role, supported)
            raise InputError(f"--columns can name {', '.join(supported)}, but not {role!r}.{suggestion}")


def _build_unused_column_error(role: str, column: str) -> InputError:
    return InputError(
        f"--columns {role}={column} has no effect without an input file that has the column {column!r} and whose "
        f"format reads {role} from it. Remove that entry, or correct the column's name."
    )


def _find_column(layout: Layout, role: str, column: str) -> int | None:
    """Return the index of the column with this name or number, with no fallback to the role's usual names."""
    return layout.resolve_roles({role: ()}, {role: column}).get(role)


def _has_column(sources: Sequence[Any], role: str, options: TextOptions) -> bool:
    def is_header(layout: Layout) -> bool:
        return _find_column(layout, role, options.columns[role]) is not None

    return any(TableReader(source, options.encoding).find_header(is_header) for source in expand_sources(sources))


def _iterate_tables(options: IngestOptions) -> Iterator[CallTable]:
    files = iterate_call_files(expand_sources(options.calls), options)
    return (chunks for _, chunks in files if isinstance(chunks, CallTable))


def _is_column_used(calls: CallTable, role: str, column: str) -> bool:
    coordinates = {"chrom", "start", "end"}
    superseded = {"locus"} if coordinates <= calls.columns.keys() else coordinates
    index = _find_column(calls.layout, role, column)
    return role not in superseded and index is not None and calls.columns.get(role) == index


def _has_log2_only_rows(calls: CallTable) -> bool:
    """Return whether any row has only a log2 ratio, as a type or a copy number takes precedence over it."""
    if "log2" not in calls.columns:
        return False
    columns = {role: index for role, index in calls.columns.items() if role in TYPE_ROLES}
    if not (type_roles := columns.keys() - {"log2"}):
        return True
    chunks = calls.reader.iterate_chunks(calls.layout, columns)
    frames = (pl.DataFrame({role: nullify_missing(to_text(rows[role])) for role in type_roles}) for rows in chunks)
    return any(frame.select(pl.all_horizontal(pl.all().is_null()).any()).item() for frame in frames)
