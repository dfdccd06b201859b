"""The table of the traits that an analysis could not test."""

import polars as pl

from cnvscale.tables.base import ANALYSIS, Column, declare_table

SKIPPED_TRAITS = declare_table(
    "skipped_traits",
    "One row for each trait that an analysis could not test.",
    ANALYSIS,
    Column("trait", pl.String, "The sample column that was not tested."),
    Column("reason", pl.String, "The error message, with the remedy. It may quote the column's values and counts."),
    is_individual_level=True,
)
