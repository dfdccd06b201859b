"""Test one chromosome's variants against one trait, and build their result rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Mask
from cnvscale.association.guarded_p import guard_variants
from cnvscale.association.models.base import NullModel
from cnvscale.association.models.regression import RegressionModel
from cnvscale.association.models.valued import adapt_model
from cnvscale.association.statistics import Tilt, VariantStatistics
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.genotypes.variants import VariantSet


@dataclass(frozen=True)
class ChromosomeScan:
    """The variants that the tested samples carry, with their statistics under a null model."""

    variants: VariantSet
    statistics: VariantStatistics
    log_p: Floats
    guarded_log_p: Floats
    """What significance and loci are based on. It is `log_p` unless there are `tilts`."""
    tilts: Mapping[str, Tilt] = field(default_factory=dict)
    """For each type of call, as in `CallingGuard`."""

    @classmethod
    def from_model(cls, model: NullModel, variants: VariantSet) -> Self:
        """Test the cohort's variants. Samples outside the model have zero weight."""
        variants = variants.select_samples(model.is_tested)
        statistics = (test := adapt_model(model, variants.matrix)).compute_scores(variants.matrix)
        return cls(variants, statistics, log_p := test.compute_p_values(statistics), log_p)

    def test_matrix(self, model: NullModel, matrix: GenotypeMatrix, types: pl.Series) -> Floats:
        """Return the guarded log p of other variants of this chromosome, which have these `types`."""
        log_p = (test := adapt_model(model, matrix)).compute_p_values(test.compute_scores(matrix))
        return guard_variants(model.score_model, matrix, log_p, types, self.tilts) if self.tilts else log_p

    def apply_tilts(self, model: RegressionModel, tilts: Mapping[str, Tilt]) -> Self:
        """Return the scan with guarded p-values. `model` is the `score_model` of the scan's own."""
        guarded_log_p = guard_variants(model, self.variants.matrix, self.log_p, self.variants.table["type"], tilts)
        return replace(self, guarded_log_p=guarded_log_p, tilts=tilts)

    def select_variants(self, is_selected: Mask) -> Self:
        """Return the scan of the selected variants."""
        if is_selected.all():
            return self
        statistics = self.statistics.select_variants(is_selected)
        variants = replace(self.variants, matrix=statistics.matrix, table=self.variants.table.filter(is_selected))
        return type(self)(variants, statistics, self.log_p[is_selected], self.guarded_log_p[is_selected], self.tilts)

    def to_frame(self, model: NullModel, is_refined: Mask | bool = True) -> pl.DataFrame:
        """Return each variant's interval, counts, p-values and effect. See `NullModel.describe_variants`."""
        is_refined = np.broadcast_to(is_refined, len(self.log_p))
        effects = adapt_model(model, self.variants.matrix).describe_variants(self.statistics, is_refined)
        p = pl.Series(np.exp(self.log_p))
        return self.variants.to_frame().with_columns(
            *effects,
            carriers=self.variants.matrix.carrier_counts,
            sample_count=int(np.count_nonzero(model.is_tested)) - self.variants.matrix.missing_counts,
            p=p,
            p_guarded=np.exp(self.guarded_log_p) if self.tilts else p,
            neg_log10_p=np.abs(self.log_p) / np.log(10),
        )

    def describe_lead_variants(self, model: NullModel, signals: pl.DataFrame) -> pl.DataFrame:
        """Add to each signal the result row of its `lead` variant."""
        is_lead = np.zeros(len(self.log_p), np.bool_)
        is_lead[signals["lead"]] = True
        rows = self.select_variants(is_lead).to_frame(model).rename({"start": "best_start", "end": "best_end"})
        return signals.hstack(rows[signals["lead"].rank("dense") - 1])
