"""Null models for cohorts with relatives: mixed-model scores, with a saddlepoint over clusters of related carriers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, override

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Mask
from cnvscale.association.models.base import NullModel
from cnvscale.association.models.cluster_resampling import ClusterResampling, ClusterSums
from cnvscale.association.models.draws import Draws
from cnvscale.association.models.empirical_null import TAIL_LOG_P, EmpiricalNull
from cnvscale.association.models.exact import ExactModel
from cnvscale.association.models.family_scores import FamilyScores
from cnvscale.association.models.linear import tabulate_effects
from cnvscale.association.models.logistic import LogisticModel
from cnvscale.association.models.mixed_missing import RemainingSamples
from cnvscale.association.models.null_fit import NullFit
from cnvscale.association.models.regression import RegressionModel
from cnvscale.association.phenotypes import Trait
from cnvscale.association.resampling.family_wise import ResamplingModel, ScaledResampling
from cnvscale.association.statistics import ScoreStatistics, Tilt
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.stats.least_squares import AddedTerm
from cnvscale.stats.masked_design import MaskedDesign

_MAX_RESAMPLE_FACTOR = 1.02
"""A resampled score gets the observed one's factor up to this, so that the two tie where they have the same cases."""
_MAX_DRAWN_CLUSTER_COUNT = 30
"""For a binary trait, variants with more clusters are resampled and tested as if the samples were unrelated. That is
over ten times faster, and the minimum of valid p-values depends only on their correlation and their discreteness."""
_LABEL_P_FACTOR = 1.5
"""Allows for p-values that are less discrete in families, where the tails are heavier."""


@dataclass(frozen=True)
class MixedStatistics(ScoreStatistics):
    """`score` sums u. `information` and `leverage` are those of the model without relatives."""

    clusters: GenotypeMatrix
    """The carriers as clusters."""
    mixed_variance: Floats
    draws: Floats
    """The fields of `Draws`, and then the pooled count of a resample, of shape (variants, 5)."""
    raw_score: Floats
    """The sum of u in trait units."""
    lost_squares: Floats
    """The decrease in the residual sum of squares without the missing samples."""

    @property
    @override
    def variance(self) -> Floats:
        return self.mixed_variance

    @property
    def design_effect(self) -> Floats:
        """The factor by which relatives increase the variance of an effect's estimate."""
        return (self.information * (1 - self.leverage) / self.variance).clip(1)

    @override
    def select_variants(self, is_selected: Mask) -> Self:
        return replace(super().select_variants(is_selected), clusters=self.clusters.select_variants(is_selected))


class MixedModel(RegressionModel[MixedStatistics]):
    """The test of any kind of trait. Subclasses fit the mean and estimate effects."""

    name = "mixed model"
    family_scores: FamilyScores

    @property
    def empirical_null(self) -> EmpiricalNull:  # type: ignore[override]
        """The distributions of the clusters' sums."""
        return self.family_scores.null.distributions

    @property
    @override
    def summary(self) -> dict[str, object]:
        return self.family_scores.summary

    @override
    def compute_scores(self, matrix: GenotypeMatrix) -> MixedStatistics:
        (scores, refit), family = self._sweep_matrix(matrix), self.family_scores
        information, leverage = scores.information, scores.leverage
        weighted_sums = information if matrix.values is None else matrix.sum_over_samples(self.weight)
        unrelated = information * (1 - scores.resample_leverage)
        if not family.mixed.has_stratum_terms:
            explained = np.einsum("ij,ij->i", scores.loadings, scores.loadings, dtype=float)
            unrelated = information - explained - weighted_sums**2 / self.stratum_weights.sum()
        quadratic, variance = family.mixed.compute_quadratic_forms(matrix)
        raw_score, scores = scores.expected, replace(scores, expected=np.zeros(len(scores.score)))
        frequency, has_missing = weighted_sums / self.stratum_weights.sum(), matrix.missing_counts > 0
        variance_ratio, lost_squares = np.ones(len(variance)), np.zeros(len(variance))
        if refit is not None:
            rest = RemainingSamples.from_matrix(
                matrix.select_variants(has_missing), family.mixed, self.weight, self.responses, quadratic[has_missing]
            )
            frequency[has_missing] = weighted_sums[has_missing] / rest.weight
            unrelated[has_missing] = (information - weighted_sums * frequency)[has_missing]
            variance[has_missing], lost_squares[has_missing] = rest.variance, rest.lost_squares
            variance_ratio[has_missing], shifts = rest.variance_ratio, refit.projection
            # The refit's shift for the intercept is replaced by the mixed model's, and the rest of it is kept.
            shifts[has_missing] += rest.shifts + frequency[has_missing, None] * rest.lost_scores
            scores, raw_score = scores.shift_null_mean(shifts[:, 0]), raw_score - shifts[:, 1]
        variance = family.mixed.adjust_variances(variance, unrelated, information * (1 - leverage))
        variance[np.isinf(scores.variance) | self.is_saturated] = np.inf
        clusters = family.clusters.group_carriers(matrix)
        if scores.shapes is None:
            draws = family.null.match_draws(clusters, leverage, frequency, variance * variance_ratio, has_missing)
        else:
            draws = family.null.match_weighted_draws(clusters, scores.shapes, variance, has_missing)
        return MixedStatistics(
            **vars(scores),
            clusters=clusters,
            mixed_variance=variance,
            draws=draws,
            raw_score=raw_score,
            lost_squares=lost_squares,
        )

    @override
    def compute_p_values(self, statistics: MixedStatistics) -> Floats:
        null, variants = self.empirical_null.get_tilted(statistics.tilt), np.arange(len(statistics.score))
        draws = replace(Draws(*statistics.draws.T[:4]), shapes=statistics.shapes)
        log_p = null.compute_log_p(statistics.score, draws, statistics.clusters, variants, TAIL_LOG_P)
        if folded := statistics.select_folded():
            rows, family = folded.indices, self.family_scores
            clusters = family.clusters.group_carriers(folded.select_matrix())
            arguments = folded.shapes, statistics.variance[rows], statistics.matrix.missing_counts[rows] > 0
            draws = replace(Draws(*family.null.match_weighted_draws(clusters, *arguments).T[:3]), shapes=folded.shapes)
            folded_log_p = null.compute_log_p(statistics.score[rows], draws, clusters, np.arange(len(rows)), TAIL_LOG_P)
            # Weighted draws have only a two-sided p, which a deficit of cases must not get in a one-sided test.
            is_tested = null.two_sided | (statistics.score[rows] > 0) | (statistics.shapes is not None)
            log_p[rows[is_tested]] = folded_log_p[is_tested]
        return log_p

    @override
    def compute_covariate_z_scores(self, rows: Floats) -> Floats:
        return super().compute_covariate_z_scores(rows) * np.sqrt([self._compute_efficiency(row) for row in rows])

    def _compute_efficiency(self, values: Floats) -> float:
        """Return the variance of a covariate's score without relatives, over that with them."""
        centered = values - values @ self.weight / self.stratum_weights.sum()
        variance = self.family_scores.mixed.compute_variance(np.arange(len(centered)), centered)
        loadings = centered * self.weight @ self.basis
        unrelated = float(np.square(centered) @ self.weight - loadings @ loadings)
        return max(unrelated, 0) / max(variance, 1e-300)

    @override
    def estimate_tilt(self, call_counts: Floats) -> Tilt:
        return self.empirical_null.estimate_tilt(call_counts * self.is_tested, self.residual)

    @override
    def tilt_statistics(self, statistics: MixedStatistics, tilt: Tilt) -> MixedStatistics:
        score = self.empirical_null.tilt_scores(statistics, tilt)
        return replace(statistics, score=score, tilt=tilt.value)

    @property
    def resampling_models(self) -> Sequence[ResamplingModel[Any]]:
        """Draws of clusters."""
        return [self._cluster_resampling]

    @cached_property
    def _cluster_resampling(self) -> ClusterResampling:
        null = self.family_scores.null
        return ClusterResampling.from_groups(null.distributions, null.pools, (*self.resample_key, 0))

    def split_statistics(self, statistics: MixedStatistics) -> Sequence[Any]:
        """Return the sums of independent clusters that stand for the scores. Nothing is projected out of them."""
        clusters, (_, _, factors, _, pooled_counts) = statistics.clusters, statistics.draws.T
        factors = factors.clip(1, _MAX_RESAMPLE_FACTOR) * (factors != 0)
        shapes = None if clusters.values is None else self.family_scores.null.describe_sums(clusters)
        return [ClusterSums(clusters, np.array([clusters.carrier_counts, pooled_counts, factors]).T, shapes)]


class MixedLinearModel(MixedModel):
    """A quantitative trait, with effects from generalized least squares."""

    is_case = None

    @override
    def fit_values(self, terms: MaskedDesign, values: Floats) -> tuple[NullFit, tuple[Floats, Floats]]:
        fit = NullFit.from_least_squares(terms, values)
        self.family_scores, scores = FamilyScores.from_quantitative_fit(self.trait, self.is_tested, fit.select_tested())
        raw_scores, tested_scores = (self._expand_rows(column.astype(np.float32)) for column in scores.T)
        return fit, (tested_scores, raw_scores)

    @override
    def estimate_effects(
        self, statistics: MixedStatistics, is_refined: Mask, with_interval: bool = True
    ) -> pl.DataFrame:
        sum_of_squares = np.maximum(self.family_scores.squares.sum(dtype=float) - statistics.lost_squares, 1e-300)
        degrees_of_freedom = self._count_degrees_of_freedom(statistics) - 1
        return tabulate_effects(
            AddedTerm(statistics.raw_score, statistics.variance, sum_of_squares, degrees_of_freedom)
        )


class MixedLogisticModel(MixedModel):
    """A binary trait, with the odds ratios of the model without relatives and intervals that allow for them."""

    def __init__(self, trait: Trait, chrom: int, terms: MaskedDesign, dropped: Sequence[str], two_sided: bool) -> None:
        self._marginal = LogisticModel(trait, chrom, terms, dropped, two_sided)
        self._unrelated: NullModel = self._marginal if len(terms.columns) else ExactModel(trait, chrom, two_sided)
        super().__init__(trait, chrom, terms, dropped, two_sided)

    @property
    def is_case(self) -> Mask:
        """Whether each sample is a case."""
        return self.trait.is_case

    @override
    def fit_values(self, terms: MaskedDesign, values: Floats) -> tuple[NullFit, tuple[Floats, Floats]]:
        fitted = self._marginal.fitted
        fit = NullFit(fitted, fitted * (1 - fitted), self._marginal.implicit_basis)
        tested_fit = fit.select_tested()
        self.family_scores, scores = FamilyScores.from_binary_fit(
            self.trait, self.is_tested, tested_fit, self.two_sided
        )
        residual = self._expand_rows(scores[:, 0].astype(np.float32))
        return fit, (residual, residual)

    @override
    def estimate_effects(
        self, statistics: MixedStatistics, is_refined: Mask, with_interval: bool = True
    ) -> pl.DataFrame:
        marginal = self._marginal.compute_scores(statistics.matrix)
        effects = self._marginal.estimate_effects(marginal, is_refined, with_interval)
        widening, odds_ratio = pl.lit(pl.Series(np.sqrt(statistics.design_effect))), pl.col("odds_ratio")
        limits = (
            ((pl.col(name) / odds_ratio).log() * widening).exp() * odds_ratio for name in ("ci_lower", "ci_upper")
        )
        return effects.with_columns(pl.col("se") * widening, *limits)

    @property
    @override
    def resampling_models(self) -> Sequence[ResamplingModel[Any]]:
        return [self._cluster_resampling, ScaledResampling(self._unrelated.resampling_models[0], _LABEL_P_FACTOR)]

    @override
    def split_statistics(self, statistics: MixedStatistics) -> Sequence[Any]:
        is_rare = statistics.clusters.carrier_counts <= _MAX_DRAWN_CLUSTER_COUNT
        others = statistics.matrix.drop_missing().select_variants(~is_rare)
        return [
            super().split_statistics(statistics)[0].select_variants(is_rare),
            self._unrelated.compute_scores(others),
        ]
