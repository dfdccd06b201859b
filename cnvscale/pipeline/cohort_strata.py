"""Each `cohort` stratum's effect at the loci of a pooled cohort, and their heterogeneity."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from cnvscale.arrays import Ints
from cnvscale.association.meta.combination import CohortNulls, Combination
from cnvscale.association.meta.nulls import describe_null
from cnvscale.association.meta.tables import compare_cohorts
from cnvscale.association.models.base import NullModel
from cnvscale.association.phenotypes import TraitKind
from cnvscale.association.scan import ChromosomeScan
from cnvscale.association.strata import COHORT_COLUMN
from cnvscale.formats.tabular.values import to_text
from cnvscale.genotypes.matrix import GenotypeMatrix, Runs
from cnvscale.genotypes.variants import VariantSet
from cnvscale.tables import NULL_DISTRIBUTIONS

_MISSING_NAME = "(missing)"


@dataclass(frozen=True)
class CohortStrata:
    """The values of the sample column `cohort`."""

    column: str
    names: list[str]
    codes: Ints
    """Each sample's index into `names`."""

    @classmethod
    def from_samples(cls, samples: pl.DataFrame) -> Self | None:
        """Return None unless the column exists and has several values."""
        if (column := next((name for name in samples.columns if name.lower() == COHORT_COLUMN), None)) is None:
            return None
        values = to_text(samples[column]).fill_null(_MISSING_NAME)
        names = values.unique().sort().to_list()
        return cls(column, names, values.cast(pl.Enum(names)).to_physical().to_numpy()) if len(names) > 1 else None

    def compare_strata(
        self, model: NullModel, kind: TraitKind, scan: ChromosomeScan, leads: pl.Series
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the heterogeneity columns of the sorted `leads`, and their rows of `cohort_effects`.

        A stratum has its own intercept, so its effect is that of its carriers under the pooled null model.
        """
        variants = scan.variants.select_variants(np.isin(np.arange(len(scan.log_p)), leads))
        variants = replace(variants, table=variants.table.with_row_index("variant"), has_segments=False)
        frames, null_rows = [], []
        for code, name in enumerate(self.names):
            if (is_member := model.is_tested & (self.codes == code)).any():
                null_rows.append(describe_null(model, kind, scan.tilts, is_member) | {"cohort": name})
                if (members := variants.select_samples(is_member)).table.height:
                    frames.append(_test_members(model, members, len(null_rows) - 1, int(is_member.sum())))
        nulls = NULL_DISTRIBUTIONS.build_frame(null_rows)
        nulls = nulls.with_columns(cohort=pl.Series(row["cohort"] for row in null_rows))
        columns, effects = [], []
        for rows in pl.concat(frames, how="diagonal_relaxed").sort("variant", "cohort").partition_by("variant"):
            indices = np.arange(rows.height)
            matrix = GenotypeMatrix.from_runs(rows.height, 1, Runs(indices, 0 * indices, 0 * indices + 1))
            combination = Combination.from_rows(rows[0, "type"], CohortNulls(kind, nulls), rows, matrix)
            heterogeneity, by_cohort = compare_cohorts(combination)
            columns.append(heterogeneity)
            effects.append(by_cohort.join(rows.select("chrom", "start", "end", "type", "^name$").head(1), how="cross"))
        return pl.concat(columns), pl.concat(effects)


def _test_members(model: NullModel, members: VariantSet, index: int, sample_count: int) -> pl.DataFrame:
    rows = ChromosomeScan.from_model(model, members).to_frame(model)
    rows = rows if "case_carriers" in rows else rows.with_columns(case_carriers=0)
    return rows.with_columns(cohort=index, sample_count=sample_count - members.matrix.missing_counts)
