"""Survival traits in cohorts with relatives: the mixed model of a Cox model's martingale residuals."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import override

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Mask
from cnvscale.association.models.cox_null import CoxNull
from cnvscale.association.models.family_scores import FamilyScores
from cnvscale.association.models.mixed import MixedModel, MixedStatistics
from cnvscale.association.models.null_fit import NullFit
from cnvscale.association.phenotypes import Trait
from cnvscale.stats.masked_design import MaskedDesign


class MixedCoxModel(MixedModel):
    """It has the hazard ratios of the model without relatives, with intervals that allow for them."""

    def __init__(self, trait: Trait, chrom: int, terms: MaskedDesign, dropped: Sequence[str], two_sided: bool) -> None:
        self._cox, self.is_case = CoxNull(trait, terms), trait.is_case
        super().__init__(self._cox.residual_trait, chrom, terms, dropped, two_sided)

    @override
    def fit_values(self, terms: MaskedDesign, values: Floats) -> tuple[NullFit, tuple[Floats, Floats]]:
        fit = NullFit.from_least_squares(terms, values)
        arguments = self.trait, self.is_tested, fit.select_tested(), self._cox.lattice_step
        self.family_scores, scores = FamilyScores.from_martingale_fit(*arguments)
        residual = self._expand_rows(scores[:, 0].astype(np.float32))
        return fit, (residual, residual)

    @cached_property
    @override
    def score_scale(self) -> float:
        return (self.residual_sum_of_squares / max(self.degrees_of_freedom, 1)) ** 0.5

    @override
    def compute_p_values(self, statistics: MixedStatistics) -> Floats:
        """Return the larger of the plain p and that with more draws for more expected events, as `CoxModel` does."""
        draws = statistics.draws.copy()
        draws[:, :2] *= self._cox.compute_variance_ratios(statistics)[:, np.newaxis]
        raised = replace(statistics, draws=draws)
        return np.maximum(super().compute_p_values(statistics), super().compute_p_values(raised))

    @override
    def estimate_effects(
        self, statistics: MixedStatistics, is_refined: Mask, with_interval: bool = True
    ) -> pl.DataFrame:
        return self._cox.estimate_effects(statistics, is_refined, statistics.design_effect)
