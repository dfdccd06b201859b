"""Read matrices of features and samples, in either orientation: GISTIC2, Xena, cBioPortal or any other table."""

import logging
from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cnvscale import limits
from cnvscale.errors import InputError, format_values
from cnvscale.formats.samples.identifiers import ID_COLUMNS, SampleIndex, extract_ids
from cnvscale.formats.tabular.delimited import LINE
from cnvscale.formats.tabular.reader import Layout, TableReader
from cnvscale.formats.tabular.values import is_footer, nullify_missing, parse_numbers, to_text
from cnvscale.tables.headings import normalize_column_name

log = logging.getLogger(__name__)

_ANNOTATIONS = {"locusid", "geneid", "entrezgeneid", "cytoband", "description", "chrom", "chr", "start", "end"}
"""Normalized names of the columns that may follow the feature names, and are not samples."""


@dataclass(frozen=True)
class FeatureMatrix:
    """Numeric features of samples, such as the expression or copy number of genes."""

    features: list[str]
    samples: pl.Series
    values: NDArray[np.float32]
    """Shape (features, samples), with NaN where missing."""


def read_matrix(reader: TableReader, sample_index: SampleIndex, id_pattern: str | None) -> FeatureMatrix:
    """Read a matrix whose samples are in columns if the header has any known ID, and otherwise in rows."""
    file = reader.label
    problem = "needs a header, and a first column of names or IDs."
    layout = reader.require_header(lambda layout: sum(map(bool, layout.names)) > (layout.names[0] != ""), problem)
    header = pl.Series(layout.names)
    ids = extract_ids(header, id_pattern, strict=False)
    has_sample_columns = sample_index.get_indices(ids[1:]).is_not_null().any()
    if has_sample_columns and sample_index.get_indices(ids[:1]).is_not_null().any():
        raise InputError(f"{file} begins with the sample {header[0]!r}. Its first column must name the features.")
    label_column = 0 if has_sample_columns else layout.find_column(ID_COLUMNS) or 0
    skipped = _ANNOTATIONS | {""} if has_sample_columns else {"", "fid"}
    normalized = map(normalize_column_name, layout.names)
    columns = [index for index, name in enumerate(normalized) if index != label_column and name not in skipped]

    def validate_overlap(row_names: pl.Series) -> None:
        candidates = extract_ids(pl.concat([header[columns], row_names]), id_pattern, strict=False)
        if sample_index.get_indices(candidates).is_null().all():
            raise InputError(
                f"{file} has no sample in common with the sample table, which has IDs such as "
                f"{format_values(sample_index.ids[:1])}. Its columns have names such as "
                f"{format_values(header[columns][-1:])} and its rows such as {format_values(row_names[:1])}. "
                "If an ID is part of those, extract it with --id-pattern."
            )

    labels, blocks = [], []
    selected = {"label": label_column} | {str(index): index for index in columns}
    for read_chunk in reader.iterate_chunk_readers(layout, selected):
        rows = read_chunk()
        labels.append(to_text(rows["label"]).fill_null("line " + rows[LINE].cast(pl.String)))
        try:
            blocks.append(_parse_block(rows, file, layout))
        except InputError:  # With no known ID, the more likely cause is that the wrong columns were parsed as numbers.
            validate_overlap(labels[-1])
            raise
        if sum(block.size for block in blocks) > limits.MAX_MATRIX_SIZE:
            raise InputError(f"{file} has more than the limit of {limits.MAX_MATRIX_SIZE:,} values.")
    if not sum(map(len, labels)):
        raise InputError(f"{file} has no rows.")
    names, values = pl.concat(labels), np.vstack(blocks)
    if len(names) > 1 and is_footer(names[-1]):
        log.warning("Skipped the last row of %s, %r, as a summary row.", file, names[-1])
        names, values = names[:-1], values[:-1]
    validate_overlap(names)
    if has_sample_columns:
        matrix = FeatureMatrix(_make_names_unique(names.to_list()), ids[columns], values)
    else:
        matrix = FeatureMatrix(header[columns].to_list(), extract_ids(names, id_pattern, strict=False), values.T)
    if len(duplicates := matrix.samples.filter(matrix.samples.is_duplicated())):
        raise InputError(f"{file} has the sample {duplicates[0]!r} more than once. Keep one.")
    return matrix


def _parse_block(rows: pl.DataFrame, file: str, layout: Layout) -> NDArray[np.float32]:
    table = rows.drop(LINE, "label")
    if all(dtype.is_numeric() for dtype in table.dtypes):
        values = table.to_numpy().astype(np.float32)
    else:
        text = pl.concat(map(to_text, table.get_columns()))
        parsed = text.cast(pl.Float64, strict=False)
        if parsed.null_count() > text.null_count():
            parsed = parse_numbers(text := nullify_missing(text))
            if len(invalid := (parsed.is_null() & text.is_not_null()).arg_true()):
                column, row = divmod(invalid[0], rows.height)
                location = f"{file}, line {rows[LINE][row]:,}, under {layout.names[int(table.columns[column])]!r}"
                raise InputError(f"{location}: {text[invalid[0]]!r} is not an unambiguous number.")
        values = parsed.cast(pl.Float32).to_numpy().reshape(table.width, rows.height).T
    return np.where(np.isfinite(values), values, np.nan)


def _make_names_unique(names: list[str]) -> list[str]:
    counts: Counter[str] = Counter()
    unique_names = []
    for name in names:
        counts[name] += 1
        unique_names.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
    return unique_names
