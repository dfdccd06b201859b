"""Survival traits: the empirical saddlepoint on a Cox model's martingale residuals, as in SPACox.

The residuals' sum over the carriers is Cox's score. Their distribution is taken from the cohort, so the tails hold
under frailty, where those of a Poisson count do not.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, override

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Mask
from cnvscale.association.covariates import Covariates
from cnvscale.association.models.cox_null import CoxNull
from cnvscale.association.models.empirical_null import EmpiricalNull
from cnvscale.association.models.linear import LinearModel, LinearStatistics
from cnvscale.association.models.null_fit import NullFit
from cnvscale.association.phenotypes import SampleDesign, Trait, TraitBlock
from cnvscale.association.resampling.family_wise import ResamplingModel, ScaledResampling
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.stats.empirical_saddlepoint import build_histogram
from cnvscale.stats.masked_design import MaskedDesign

_TIE_FACTOR = 1.02
"""With rare events, p is nearly discrete. The covariates' leverage must not break ties in favour of the observed p."""


class CoxModel(LinearModel):
    """The null model of a survival trait in unrelated samples. Its `trait` has the residuals as values."""

    name = "Cox score"

    def __init__(self, trait: Trait, chrom: int, terms: MaskedDesign, dropped: Sequence[str], two_sided: bool) -> None:
        self._cox = CoxNull(trait, terms)
        self.is_case = trait.is_case  # type: ignore[assignment]
        super().__init__(self._cox.residual_trait, chrom, terms, dropped, two_sided)

    @override
    def fit_values(self, terms: MaskedDesign, values: Floats) -> tuple[NullFit, tuple[Floats, Floats]]:
        # Scaling each stratum to unit variance would give the most weight to those with the fewest events.
        fit = NullFit.from_least_squares(terms, values)
        residual, sample_count = fit.compute_residuals(values), int(np.count_nonzero(self.is_tested))
        self._sum_of_squares = max(sample_count - terms.term_count, 1)
        scale = max(float(residual @ residual) / self._sum_of_squares, 1e-300) ** 0.5
        histogram = build_histogram(residual[self.is_tested] * ((sample_count / self._sum_of_squares) ** 0.5 / scale))
        groups, step = np.zeros(len(self.is_tested), np.int32), self._cox.lattice_step / scale
        self.empirical_null = EmpiricalNull([histogram], groups, step=step)
        return fit, (residual / scale, residual.astype(np.float32))

    @override
    def compute_scores(self, matrix: GenotypeMatrix) -> LinearStatistics:
        """Sweep a matrix. Carriers with more expected events than the average count as more draws."""
        scores = super().compute_scores(matrix)
        return replace(scores, information=scores.information * self._cox.compute_variance_ratios(scores))

    @cached_property
    @override
    def score_scale(self) -> float:
        return (self.residual_sum_of_squares / max(self.degrees_of_freedom, 1)) ** 0.5

    @override
    def compute_p_values(self, statistics: LinearStatistics) -> Floats:
        """Return at least the p of one draw for each carrier, which the screen and the resamples rely on.

        Near the edge of the support, the saddlepoint's p can fall as the number of draws rises.
        """
        matrix = statistics.matrix
        counts = matrix.carrier_counts if matrix.values is None else matrix.sum_squared_genotypes(self.weight)
        plain = replace(statistics, information=counts.astype(float))
        return np.maximum(super().compute_p_values(statistics), super().compute_p_values(plain))

    @override
    def estimate_effects(
        self, statistics: LinearStatistics, is_refined: Mask, with_interval: bool = True
    ) -> pl.DataFrame:
        return self._cox.estimate_effects(statistics, is_refined)

    @cached_property
    def _pooled_model(self) -> LinearModel:
        """The model under which the residuals are permuted over all strata.

        A permutation separates residuals from their expected events, so its p is valid only if every sample draws
        from the pooled distribution. The minimum of valid p-values depends on their correlation and discreteness.
        """
        zeros = np.zeros(len(self.is_tested), np.int32)
        design = SampleDesign(zeros, zeros, zeros + 1)
        covariates = Covariates((), np.empty((0, len(zeros))), self.is_tested, ())
        traits = TraitBlock((self.trait.name,), "quantitative", self.trait.values[:, None], design)
        model = next(LinearModel.fit_traits(traits, 0, covariates, two_sided=True))
        model.resample_key = self.resample_key
        model.empirical_null = replace(model.empirical_null, step=self.empirical_null.step)
        return model

    @property
    @override
    def resampling_models(self) -> Sequence[ResamplingModel[Any]]:
        return [ScaledResampling(self._pooled_model, _TIE_FACTOR)]

    @override
    def split_statistics(self, statistics: LinearStatistics) -> Sequence[LinearStatistics]:
        return [self._pooled_model.compute_scores(statistics.matrix.drop_missing())]
