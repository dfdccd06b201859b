"""Restrict a parsed input to some of its samples, as if it had been read with only those."""

from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from cnvscale.formats.samples.values import TEXT_COLUMNS, infer_column_type

if TYPE_CHECKING:
    from cnvscale.arrays import Mask
    from cnvscale.formats.samples.intensities import Intensities


def infer_subset_type(column: pl.Series) -> pl.Series:
    """Return a text column as numbers if only the excluded samples had other values, such as `refused`."""
    if column.dtype != pl.String or column.name in (*TEXT_COLUMNS, "assayed_chromosomes"):
        return column
    return infer_column_type(column, None, from_plink=False)


def filter_sample_table(samples: pl.DataFrame, is_selected: pl.Series) -> pl.DataFrame:
    """Return the selected rows, with the types of `infer_subset_type`."""
    return pl.DataFrame([infer_subset_type(column) for column in samples.filter(is_selected)])


def filter_intensities(arrays: Intensities, is_selected: Mask) -> Intensities:
    """Return the arrays of the selected samples."""
    if is_selected.all():
        return arrays
    names = "values", "baseline", "baseline_counts", "reference_values"
    fields = {name: getattr(arrays, name)[is_selected] for name in names}
    return replace(arrays, samples=arrays.samples.filter(is_selected), **fields)
