"""Read a sparse genetic relationship matrix (GRM): GCTA's .grm.sp, or SAIGE's Matrix Market file."""

import logging
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from cnvscale.errors import InputError
from cnvscale.formats.samples.kinship_ids import IdMatcher
from cnvscale.formats.tabular.delimited import LINE
from cnvscale.formats.tabular.quoting import WHITESPACE
from cnvscale.formats.tabular.reader import Layout, TableReader
from cnvscale.formats.tabular.values import FILE, parse_number_column, reject_rows

log = logging.getLogger(__name__)

MAX_KINSHIP = 0.75
"""Identical twins have 0.5, so a larger value shows that a file has another scale."""
_COLUMNS = {"row": 0, "column": 1, "value": 2}
_BANNER = re.compile(r"(?i)%%MatrixMarket\s+matrix\s+coordinate\s+(real|double|integer)\s+(symmetric|general)\s*")
_MAX_DIAGONAL = 100
"""Rare variants inflate the diagonal of a sample of outlying ancestry, so only a gross value is an error."""


def iterate_matrix_pairs(
    matrix: TableReader, id_file: TableReader, matcher: IdMatcher, *, is_matrix_market: bool
) -> Iterator[pl.DataFrame]:
    """Yield `first`, `second` and `kinship` for the entries of `matrix` whose samples are both in the cohort."""
    matches = _read_ids(id_file, matcher)
    matcher.validate_matches(id_file.label, matches, is_matrix=True, has_cohort_pair=True)
    entries = _read_entries(matrix, id_file.label, matches.height, is_matrix_market)
    row, column, value = (entries[name].to_numpy() for name in _COLUMNS)
    diagonal = np.full(matches.height, np.nan)
    diagonal[row[row == column]] = value[row == column]
    diagonal_count = np.count_nonzero(~np.isnan(diagonal))
    # GCTA's file states no entry count, but it has every diagonal entry.
    if not is_matrix_market and 0 < diagonal_count < matches.height:
        raise InputError(
            f"{matrix.label} has {diagonal_count:,} diagonal entries, and {id_file.label} has {matches.height:,} "
            "samples. The matrix may be truncated, or the two files may be from different runs."
        )
    median = float(np.nanmedian(diagonal)) if diagonal_count else 1
    if not 0.25 < median < 2:
        raise InputError(f"{matrix.label} is not a relationship matrix: its median diagonal is {median:g}, not near 1.")
    factor = 1 if abs(median - 0.5) < 0.05 else 0.5
    if factor == 1:
        log.info("%s has a diagonal near 0.5, so its values are read as kinship, and are not halved.", matrix.label)
    scale = np.fmax(2 * factor * np.fmax(diagonal[row], diagonal[column]), 1)
    is_invalid = np.where(row == column, (value < 0) | (value > _MAX_DIAGONAL), factor * value > MAX_KINSHIP * scale)
    reject_rows(
        entries.with_columns(pl.lit(matrix.label).alias(FILE)),
        pl.Series(is_invalid),
        lambda entry: f"{entry['value']:g} is impossible in a relationship matrix with a diagonal near {median:.2g}.",
    )
    indices = matches["index"]
    pairs = pl.DataFrame({"first": indices.gather(row), "second": indices.gather(column), "kinship": factor * value})
    yield pairs.drop_nulls()


def _read_ids(reader: TableReader, matcher: IdMatcher) -> pl.DataFrame:
    """Read `IID` or `FID IID` on each line, and match it to the cohort."""
    layout = reader.find_header(lambda layout: layout.has_columns("iid"))
    layout = layout or reader.find_headerless_layout(lambda row: len(row) == 2)
    if (layout := layout or reader.find_headerless_layout(lambda row: len(row) == 1)) is None or len(layout.names) > 2:
        raise reader.build_header_error("needs a sample ID, or a family ID and a sample ID, on each line.")
    rows = reader.read_columns(layout, {"family": 0, "id": len(layout.names) - 1})
    reject_rows(rows, pl.col("id").is_null(), "the row has no sample ID.")
    reject_rows(rows, ~pl.struct("family", "id").is_first_distinct(), "the row repeats an earlier sample ID.")
    return matcher.match_ids(rows["id"], rows["family"] if len(layout.names) > 1 else None)


def _read_entries(reader: TableReader, id_label: str, size: int, is_matrix_market: bool) -> pl.DataFrame:
    """Return the 0-based `row` and `column`, `value` and LINE of each entry of a matrix with `size` rows."""
    skip_count, expected_count = _read_matrix_market_header(reader, id_label, size) if is_matrix_market else (0, None)
    base, chunks = int(is_matrix_market), []
    for rows in reader.iterate_chunks(Layout(tuple(_COLUMNS), skip_count, WHITESPACE, has_header=False), _COLUMNS):
        row, column = (parse_number_column(rows, name, integer=True, required=True) for name in ("row", "column"))
        reject_rows(
            rows,
            ~(row.is_between(base, size - 1 + base) & column.is_between(base, size - 1 + base)),
            lambda entry: (
                f"the indices {entry['row']} and {entry['column']} must be from {base} to {size - 1 + base}, because "
                f"this format is {base}-based and {id_label} has {size:,} samples."
            ),
        )
        value = parse_number_column(rows, "value", required=True)
        chunks.append(pl.DataFrame([row - base, column - base, value, rows[LINE]]))
    if not (entry_count := sum(chunk.height for chunk in chunks)):
        raise InputError(f"{reader.label} has no entries. It may be truncated.")
    if expected_count not in (None, entry_count):
        counts = f"{entry_count:,} entries, and its header states {expected_count:,}"
        raise InputError(f"{reader.label} has {counts}. It may be truncated.")
    return pl.concat(chunks)


def _read_matrix_market_header(reader: TableReader, id_label: str, size: int) -> tuple[int, int]:
    """Return the header's line count and the entry count that it states."""
    lines = reader.head_lines
    index = next((index for index, line in enumerate(lines) if line.strip() and not line.startswith("%")), 0)
    if not (index and _BANNER.fullmatch(lines[0]) and re.fullmatch(r"\s*\d+\s+\d+\s+\d+\s*", lines[index])):
        raise InputError(
            f"{reader.label} must start with '%%MatrixMarket matrix coordinate real symmetric' and a line with its "
            "row, column and entry counts."
        )
    row_count, column_count, entry_count = map(int, lines[index].split())
    if not row_count == column_count == size:
        raise InputError(
            f"{reader.label} has {row_count:,} rows and {column_count:,} columns, and {id_label} has {size:,} samples. "
            "Use the two files of one run."
        )
    return index + 1, entry_count
