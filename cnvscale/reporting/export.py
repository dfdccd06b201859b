"""Write a store's tables as TSV, BED or Parquet."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import polars as pl

from cnvscale.errors import InputError, format_values
from cnvscale.formats.tabular.tsv import escape_formulas
from cnvscale.genotypes.variant_types import TYPE_COMPLEXITY
from cnvscale.options.export import TABLE_FORMATS
from cnvscale.reporting.disclosure import suppress_small_counts
from cnvscale.reporting.model_differences import COMPARED_TABLES
from cnvscale.reporting.result_selection import validate_new_files
from cnvscale.store.files.local import create_directory, open_atomic
from cnvscale.store.snapshot import Snapshot
from cnvscale.tables import ANALYSIS, MISSING_RUNS, TABLES, TRAIT, ZERO_BASED_METADATA, Table

log = logging.getLogger(__name__)

_BED_LABEL_COLUMNS = ("sample_id", "trait", "gene", "name", "cnv", "type")
_BED_LINE = re.compile(rf"chr\w+\t\d+\t\d+\t\S+:({'|'.join(TYPE_COMPLEXITY)})\n".encode())
_OPTIONAL_COLUMNS = (
    *("analysis", "sample_count", "locus_end", "locus_type"),
    *("beta", "se", "odds_ratio", "hazard_ratio", "ci_lower", "ci_upper"),
)
"""Columns that a store or an export of an earlier version may lack."""
_MIN_RESULT_COLUMN_COUNT = 8


def _select_tables(store: Snapshot, names: Sequence[str], file_format: str, min_count: int) -> dict[str, pl.LazyFrame]:
    """Return the named tables with small counts suppressed. With no `names`, return all that can be exported."""
    available = list(store)
    if unknown := [name for name in names if name not in available]:
        raise InputError(
            f"The store has no table {unknown[0]!r}. Set --tables to any of {format_values(available, 30)}."
        )
    compared = [name for name in COMPARED_TABLES if name in store and min_count > 1]
    suppressed = suppress_small_counts(
        {name: store.lazy(name) for name in {*(names or available), *compared}}, min_count
    )
    tables = {}
    for name in names or available:
        rows = suppressed.get(name)
        if rows is not None and (file_format != "bed" or {"chrom", "start", "end"} <= TABLES[name].schema.keys()):
            tables[name] = rows
            continue
        reason = "--min-count forbids individual-level data" if rows is None else "BED needs intervals"
        if names:
            raise InputError(f"The table {name!r} cannot be exported, because {reason}.")
        log.info("Skipped the table %s, because %s.", name, reason)
    return tables


def export_tables(
    store: Snapshot, names: Sequence[str], directory: Path, file_format: str, min_count: int, overwrite: bool
) -> dict[str, Path]:
    """Write the named tables (by default, all that can be exported) to `directory`, and return their paths.

    If `min_count` exceeds 1, earlier exports of the individual-level tables of `store` are deleted. Replacing or
    deleting a file requires `overwrite`.
    """
    tables = _select_tables(store, names, file_format, min_count)
    paths = {name: directory / f"{name}.{file_format}" for name in tables}
    earlier = [path for path in _list_exports(directory) if path not in paths.values()] if min_count > 1 else []
    # The runs' tables are included because a withdrawal may have removed a table after it was exported.
    store_tables = {*store, *(name for run in store.manifest.runs for name in run.tables)}
    store_tables |= {MISSING_RUNS.name} if store.manifest.kind == "cohort" else set()
    withheld = [path for path in earlier if TABLES[path.stem].is_individual_level and path.stem in store_tables]
    validate_new_files([*withheld, *paths.values()], overwrite)
    create_directory(directory)
    for path in withheld:
        path.unlink()
        log.info("Deleted %s, an earlier export that --min-count withholds.", path)
    for name, path in paths.items():
        with open_atomic(path) as file:
            _write_table(TABLES[name], tables[name], file, file_format)
        log.info("Wrote %s", path)
    if remaining := [path.name for path in earlier if path not in withheld]:
        log.warning("Earlier exports in %s may show small counts: %s.", directory, format_values(remaining))
    return paths


def _list_exports(directory: Path) -> list[Path]:
    candidates = (directory / f"{name}.{extension}" for name in TABLES for extension in TABLE_FORMATS)
    return [path for path in candidates if path.is_file() and _has_export_layout(path)]


def _has_export_layout(path: Path) -> bool:
    """Return whether a file starts as an export of its table does. A user's input may also be named `calls.tsv`."""
    columns = [name for name in TABLES[path.stem].schema if name not in _OPTIONAL_COLUMNS]
    if path.suffix == ".parquet":
        try:
            header = list(pl.scan_parquet(path, glob=False).collect_schema())
        except pl.exceptions.PolarsError:
            return False
    else:
        with path.open("rb") as file:
            first_line = file.readline(10_000)
        if path.suffix == ".bed":
            return _BED_LINE.fullmatch(first_line) is not None
        header = first_line.decode(errors="replace").rstrip("\n").split("\t")
    header = [name for name in header if name not in _OPTIONAL_COLUMNS]
    if {ANALYSIS, TRAIT} & {*TABLES[path.stem].columns}:  # An earlier export of results lacks the newer columns.
        columns = columns[: max(len(header), _MIN_RESULT_COLUMN_COUNT)]
    return header[: len(columns)] == columns


def _write_table(table: Table, rows: pl.LazyFrame, file: BinaryIO, file_format: str) -> None:
    if file_format == "bed":
        label_columns = [name for name in _BED_LABEL_COLUMNS if name in rows.collect_schema()]
        label = pl.concat_str(label_columns, separator=":", ignore_nulls=True).str.replace_all(r'[\s"]', "_")
        rows = rows.select("chr" + pl.col("chrom"), "start", "end", label=label)
    elif file_format == "tsv":  # Only declared columns are coordinates: a sample table may have a `start` too.
        rows = rows.with_columns(pl.col(name) + 1 for name in table.schema if re.fullmatch(r"(\w+_)?start", name))
    try:
        if file_format == "parquet":
            rows.sink_parquet(file, metadata=ZERO_BASED_METADATA)
        else:
            escape_formulas(rows).sink_csv(file, separator="\t", include_header=file_format == "tsv")
    except pl.exceptions.PolarsError as error:  # Polars wraps the OSError of a full disk.
        raise OSError(str(error).splitlines()[0]) from None
