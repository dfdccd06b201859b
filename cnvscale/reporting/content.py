"""The input of the report's section builders, and their output."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from cnvscale.genome.builds import Build
from cnvscale.genome.intervals import format_region_column
from cnvscale.store.manifest import Run
from cnvscale.tables import TRAITS

MAX_PLOTTED_TRAITS, TOP_ROW_COUNT = 3, 15
ANALYSIS_TITLES = {"peaks": "PeakCNV", "deep": "CNVDeep", "annotate": "regions"}
SET_TABLE_NAMES = "gene_sets", "burden_regions"
"""The tables that have a variance-component test."""
REGION = format_region_column().alias("region")
IS_SURVIVAL = pl.col("exit_time").is_not_null() | pl.col("test").eq_missing("survival meta-analysis")
"""For a row of `traits`. A meta-analysis has no column of exit times."""
METHOD_TITLE = pl.col("analysis").replace(ANALYSIS_TITLES).alias("method")
LINEAR_BETA = pl.when(pl.all_horizontal(pl.col("^(odds|hazard)_ratio$").is_null())).then("beta")
"""An odds ratio or a hazard ratio is shown without its logarithm, as the ratio is the scale of its interval."""


def format_trait_label(row: Mapping[str, Any]) -> str:
    """Return the trait of a scan's row, followed by the analysis name unless that is the default."""
    return str(row["trait"]) if row["analysis"] == "scan" else f"{row['trait']} ({row['analysis']})"


def label_methods(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` with a `method` column only if they are of several analyses."""
    return rows.with_columns(METHOD_TITLE) if rows["analysis"].n_unique() > 1 else rows.drop("method", strict=False)


@dataclass
class Section:
    """One section of the report. Each figure is paired with its caption."""

    title: str
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    tables: list[pl.DataFrame] = field(default_factory=list)
    figures: list[tuple[str, Figure]] = field(default_factory=list)

    def add_table(self, rows: pl.DataFrame, column_names: str) -> None:
        """Add a table with those of the space-separated `column_names` that `rows` has, in that order.

        `p_guarded` is omitted if it equals `p` in every row.
        """
        if "p_guarded" in rows and not (rows["p_guarded"] > rows["p"]).any():
            rows = rows.drop("p_guarded")
        self.tables.append(rows.select(name for name in column_names.split() if name in rows))


@dataclass(frozen=True)
class ReportData:
    """The result tables after suppression of counts below `min_count`, and the runs that wrote them."""

    tables: Mapping[str, pl.LazyFrame]
    runs: list[Run]
    build: Build | None
    min_count: int

    def read_rows(self, table_name: str, **filters: object) -> pl.DataFrame:
        """Return the rows whose columns equal `filters`, or a frame with no columns if the table is absent."""
        rows = self.tables.get(table_name)
        return pl.DataFrame() if rows is None else rows.filter(True, **filters).collect()

    def select_traits(self, run: Run) -> pl.DataFrame:
        """Return the run's rows of the `traits` table."""
        rows = self.read_rows("traits", analysis=run.analysis)
        return rows.filter(pl.col("trait").is_in(run.traits)) if run.traits and rows.width else rows

    def rank_traits(self, *table_names: str) -> pl.DataFrame:
        """Return the `traits` rows of the runs that wrote any of these tables, by descending `significant`."""
        frames = [self.select_traits(run) for run in self.runs if set(table_names).intersection(run.tables)]
        rows = pl.concat([TRAITS.build_frame([]), *frames])
        return rows.sort("significant", descending=True, nulls_last=True, maintain_order=True)

    def label_events(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Replace the case and control counts of survival traits by `carrier_events`."""
        if "case_carriers" not in rows or "traits" not in self.tables:
            return rows
        traits = (
            self.read_rows("traits").select("analysis", "trait", has_times=IS_SURVIVAL).unique(["analysis", "trait"])
        )
        has_times, counts = pl.col("has_times").fill_null(False), ("case_carriers", "control_carriers")
        return rows.join(traits, ["analysis", "trait"], "left", maintain_order="left").with_columns(
            pl.when(~has_times).then(pl.col(counts)).name.keep(),
            carrier_events=pl.when(has_times).then("case_carriers"),
        )

    def has_variance_test(self, run: Run) -> bool:
        """Return whether a variance-component test of the run's analysis can be shown."""
        tables = (self.read_rows(name, analysis=run.analysis) for name in SET_TABLE_NAMES)
        return any(rows.width and rows["p_variance"].count() for rows in tables)

    def list_plotted_traits(self, table_name: str) -> list[str]:
        """Return the top-ranked traits of a table, for which figures are drawn."""
        return self.rank_traits(table_name)["trait"].head(MAX_PLOTTED_TRAITS).to_list()
