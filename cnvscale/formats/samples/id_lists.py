"""Match a list of sample IDs, in any of the layouts that PLINK and spreadsheets write, to a set of samples."""

import logging

import numpy as np
import polars as pl

from cnvscale.arrays import Mask
from cnvscale.errors import InputError, format_values
from cnvscale.formats.samples.identifiers import ID_COLUMNS, SampleIndex, validate_no_respelled_ids
from cnvscale.formats.samples.kinship_ids import IdMatcher
from cnvscale.formats.samples.withdrawn import read_ids
from cnvscale.formats.tabular.reader import Layout, TableReader
from cnvscale.formats.tabular.values import reject_rows
from cnvscale.tables.headings import FAMILY_COLUMNS

log = logging.getLogger(__name__)


def find_listed_samples(reader: TableReader, matcher: IdMatcher, flag: str) -> Mask:
    """Return the mask of the samples that the file of option `flag` lists.

    Raise if it seems to use other IDs. Withdrawn IDs are neither counted as unknown nor shown.
    """
    sample_ids = matcher.sample_index.ids
    matches = matcher.match_ids(*_read_id_columns(reader, matcher)).unique(maintain_order=True)
    is_listed = np.zeros(len(sample_ids), np.bool_)
    is_listed[matches["index"].drop_nulls().to_numpy()] = True
    unknown = matches.filter(pl.col("index").is_null())
    for names in (pl.col("id"), pl.concat_str("family", "id", separator="_")):
        withdrawn_ids = matcher.withdrawn.find_ids(unknown.select(names).to_series())
        unknown = unknown.filter(~names.is_in(withdrawn_ids).fill_null(False))
    if unknown.is_empty():
        return is_listed
    label = f"{flag} {reader.label}" if reader.extension or reader.head_lines else flag
    validate_no_respelled_ids(unknown["id"], sample_ids.filter(~is_listed), label)
    if not is_listed.any():
        raise InputError(
            f"No ID of {label} matches a sample. It has {format_values(unknown['id'].head(3))}, and the samples have "
            f"IDs such as {format_values(sample_ids.head(3))}. Pass an existing file that lists their IDs."
        )
    log.warning("%s has IDs that match no sample: %s of %s.", label, f"{unknown.height:,}", f"{matches.height:,}")
    return is_listed


def _read_id_columns(reader: TableReader, matcher: IdMatcher) -> tuple[pl.Series, pl.Series | None]:
    """Return the IDs, and the family IDs if there are any."""
    sample_index = matcher.sample_index
    if layout := reader.find_header(lambda layout: layout.find_column(ID_COLUMNS) is not None):
        columns = layout.resolve_roles({"sample_id": ID_COLUMNS, "family_id": FAMILY_COLUMNS})
        if "family_id" not in columns:
            return read_ids(reader, lambda ids: sample_index.get_indices(ids).is_not_null()), None
    elif reader.is_empty:
        return pl.Series(dtype=pl.String), None
    else:
        layout = _find_layout_without_id_heading(reader, sample_index)
        row_indices = sample_index.get_indices(pl.Series(layout.names))
        if len(row_indices) > 2 and not row_indices.has_nulls() and row_indices.is_unique().all():
            raise InputError(f"{reader.label} has {len(row_indices):,} IDs in one row. Put one on each line.")
        columns = {"sample_id": 0} if len(layout.names) == 1 else {"family_id": 0, "sample_id": 1}
    rows = reader.read_columns(layout, columns)
    reject_rows(rows, pl.col("sample_id").is_null(), "the row has no sample ID.")
    # Concatenated files have a byte order mark at the start of each.
    rows = rows.with_columns(pl.selectors.string().str.strip_chars("\ufeff"))
    ids, family_ids = rows["sample_id"], rows.get_column("family_id", default=None)
    if family_ids is not None and not layout.has_header:
        first_count = matcher.match_ids(family_ids, None)["index"].drop_nulls().n_unique()
        if first_count > matcher.match_ids(ids, family_ids)["index"].drop_nulls().n_unique():
            raise InputError(
                f"{reader.label} has no known header, so its columns are PLINK's FID and IID, but the first matches "
                "more samples than the second. Add a header that names the column of IDs `sample_id`."
            )
    return ids, family_ids


def _find_layout_without_id_heading(reader: TableReader, sample_index: SampleIndex) -> Layout:
    lines = pl.Series([line.strip() for line in reader.head_lines], dtype=pl.String)
    if (lines.str.contains(" ") & sample_index.get_indices(lines).is_not_null()).any():
        return Layout(("",), separator="\t", has_header=False)  # The IDs themselves contain spaces.
    layout = reader.find_headerless_layout(lambda row: len(row) > 1)
    layout = layout or reader.find_headerless_layout(lambda row: len(row) == 1)
    return layout or reader.require_header(lambda layout: len(layout.names) == 1, "needs a column `sample_id`.")
