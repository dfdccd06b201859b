"""Quantitative traits: least-squares effects, empirical saddlepoint p-values, and permuted residuals."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, override

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from cnvscale.arrays import Array, Floats, Mask, split_range
from cnvscale.association.models.draws import Draws
from cnvscale.association.models.empirical_null import EmpiricalNull
from cnvscale.association.models.independent import IndependentModel, ResampleBlock
from cnvscale.association.models.level_terms import split_terms_by_level
from cnvscale.association.models.null_fit import NullFit
from cnvscale.association.models.standardized_residuals import StandardizedResiduals, expand_cells
from cnvscale.association.resampling.labels import PermutationGroups
from cnvscale.association.resampling.residuals import permute_within_groups
from cnvscale.association.statistics import ScoreStatistics, Tilt
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.genotypes.simd import LANES
from cnvscale.stats import empirical_saddlepoint
from cnvscale.stats.least_squares import AddedTerm
from cnvscale.stats.masked_design import MaskedDesign
from cnvscale.stats.saddlepoint import MIN_RESIDUAL_FRACTION

_PROJECTION_CHUNK_SIZE = 256
_MAX_FLOAT_POOL_SIZE = 1 << 24
"""A larger pool of permuted values is converted a chunk at a time, to save memory."""


@dataclass(frozen=True)
class LinearStatistics(ScoreStatistics):
    """`score` sums the standardized residuals. The lost squares are 0 where no genotype is missing."""

    raw_score: Floats
    """The sum of the residuals in trait units."""
    lost_squares: Floats | float
    """The decrease in the residual sum of squares without the missing samples."""
    lost_standardized_squares: Floats | float
    """The same for the standardized residuals."""


class LinearModel(IndependentModel[LinearStatistics]):
    """The null model of a quantitative trait. Its test is always two-sided."""

    name = "empirical saddlepoint"
    is_case = None

    @override
    def fit_values(self, terms: MaskedDesign, values: Floats) -> tuple[NullFit, tuple[Floats, Floats]]:
        fit = NullFit.from_least_squares(terms, values)
        residual = fit.compute_residuals(values)
        standardized = StandardizedResiduals.from_fit(fit, residual, self.trait.design.sex)
        self.empirical_null = EmpiricalNull(standardized.histograms, standardized.distribution)
        self._sum_of_squares = max(float(standardized.values @ standardized.values), 1e-300)
        self._cell_groups, self._cell_scales = standardized.cell_groups, standardized.cell_scales
        self._min_scale = float(self._cell_scales.min())
        return fit, (standardized.values, residual.astype(np.float32))

    def _expand_cells(self, values: Array) -> Array:
        return expand_cells((self.stratum, self.trait.design.sex, self.is_tested), values)

    @cached_property
    def _inverse_scale(self) -> Floats:
        return self._expand_cells((self._min_scale / self._cell_scales).astype(np.float32))

    @override
    def compute_scores(self, matrix: GenotypeMatrix) -> LinearStatistics:
        scores, refit = self._sweep_matrix(matrix)
        raw_score, scores = scores.expected, replace(scores, expected=np.zeros(len(scores.score)))
        if self.is_saturated:  # On Y, a trait that is constant in males leaves only rounding error.
            scores = replace(scores, leverage=scores.expected + 1, resample_leverage=scores.expected + 1)
        if refit is None:
            return LinearStatistics(**vars(scores), raw_score=raw_score, lost_squares=0, lost_standardized_squares=0)
        return LinearStatistics(
            **vars(scores.shift_null_mean(refit.projection[:, 0])),
            raw_score=raw_score - refit.projection[:, 1],
            lost_squares=refit.lost_squares[:, 1],
            lost_standardized_squares=refit.lost_squares[:, 0],
        )

    def _match_draws(self, scores: LinearStatistics) -> Draws:
        draws = Draws.from_scores(scores, 1)
        if scores.shift is None or scores.shapes is not None:
            return draws
        # The samples that remain can be more variable, as when the missing ones all have the trait's mode.
        # If they are less variable, their tails are heavier than the tables', so the scale is never reduced.
        remaining_fraction = 1 - scores.lost_standardized_squares / self._sum_of_squares
        variance_ratio = remaining_fraction * self.degrees_of_freedom / self._count_degrees_of_freedom(scores)
        return draws.scale_factors((variance_ratio > MIN_RESIDUAL_FRACTION) / np.sqrt(np.maximum(variance_ratio, 1)))

    def compute_p_values(self, statistics: LinearStatistics) -> Floats:
        """Return log p from the empirical saddlepoint."""
        return self.compute_empirical_log_p(statistics, self._match_draws(statistics))

    @override
    def estimate_tilt(self, call_counts: Floats) -> Tilt:
        return self.empirical_null.estimate_tilt(call_counts * self.is_tested, self.residual)

    @override
    def tilt_statistics(self, statistics: LinearStatistics, tilt: Tilt) -> LinearStatistics:
        return replace(statistics, score=self.empirical_null.tilt_scores(statistics, tilt), tilt=tilt.value)

    @override
    def compare_effects(self, statistics: LinearStatistics, other: Self, other_statistics: LinearStatistics) -> Floats:
        terms, difference = np.zeros((len(statistics.score), 2, 3)), np.zeros(len(statistics.score))
        skewness = np.ones((len(difference), 2))
        for index, (model, scores, sign) in enumerate(((self, statistics, 1), (other, other_statistics, -1))):
            draws = model._match_draws(scores)
            counts, factors = draws.counts, draws.factors
            if scores.shapes is None and (folded := scores.select_folded()):
                draws = Draws.from_folded(folded, 1)
                counts[folded.indices], factors[folded.indices] = draws.counts, draws.factors
                skewness[folded.indices, index] = model._compute_folded_skewness(folded)
            # An effect of one trait unit adds this to the score.
            slope = scores.matrix.sum_squared_genotypes(model._inverse_scale) * (1 - scores.leverage) / model._min_scale
            unit = np.where(factors != 0, factors * slope, np.nan)
            terms[:, index, 0], terms[:, index, 1], terms[:, index, 2] = index, counts, sign / unit
            difference += sign * scores.score * factors / unit
        largest = np.abs(terms[:, :, 2]).max(axis=1)
        terms[:, :, 2] = np.nan_to_num(terms[:, :, 2] / largest[:, None])
        cumulants, edges, _ = (
            np.array([own[0], others[0]])
            for own, others in zip(
                self.empirical_null.get_tilted(statistics.tilt).tables,
                other.empirical_null.get_tilted(other_statistics.tilt).tables,
                strict=True,
            )
        )
        score = np.nan_to_num(difference / largest)
        if statistics.shapes is not None:
            arguments = split_terms_by_level(score, terms, (statistics, other_statistics))
        else:
            if (skewness < 1).any():  # Split each term into draws with the weights 1 and -1.
                terms = np.concatenate([terms, terms * [1, 1, -1]], axis=1)
                terms[:, :, 1] *= np.hstack([1 + skewness, 1 - skewness]) / 2
            arguments = score, terms.shape[1] * np.arange(len(terms) + 1), terms.reshape(-1, 3)
        return empirical_saddlepoint.compute_mixed_log_p(cumulants, edges, *arguments)

    @override
    def estimate_effects(
        self, statistics: LinearStatistics, is_refined: Mask, with_interval: bool = True
    ) -> pl.DataFrame:
        sum_of_squares = np.maximum(self.residual_sum_of_squares - statistics.lost_squares, 1e-300)
        degrees_of_freedom = self._count_degrees_of_freedom(statistics) - 1
        return tabulate_effects(
            AddedTerm(statistics.raw_score, statistics.variance, sum_of_squares, degrees_of_freedom)
        )

    @cached_property
    def resample_scale(self) -> float:
        """The scale at which residuals fit in 16 bits, and their sum over all samples in 32 bits."""
        magnitude = np.abs(self.residual)
        return max(float(magnitude.max()) / 32_000, float(magnitude.sum(dtype=float)) / 2e9, 1e-37)

    @cached_property
    def _permutation_groups(self) -> PermutationGroups:
        return PermutationGroups.from_codes(self._expand_cells(self._cell_groups), self.is_tested)

    @override
    def draw_resamples(self, seed: np.random.SeedSequence) -> ResampleBlock:
        """Permute the quantized residuals within strata and sexes (Freedman-Lane)."""
        quantized = np.round(self.residual / self.resample_scale).astype(np.int16)
        pool, window = permute_within_groups(quantized, self._permutation_groups, np.random.default_rng(seed))
        projection = np.zeros((LANES, self.basis.shape[1]))
        if projection.size:  # Gathering the lanes is costly, and only covariates need it.
            windows = sliding_window_view(pool.astype(np.float32) if len(pool) < _MAX_FLOAT_POOL_SIZE else pool, LANES)
            for samples in split_range(len(window), _PROJECTION_CHUNK_SIZE):
                projection += windows[window[samples]].astype(np.float32, copy=False).T @ self.basis[samples]
        projection *= self.resample_scale
        return ResampleBlock(lambda matrix, *bounds: matrix.find_extreme_sums(pool, window, *bounds), projection)

    @override
    def compute_projection_deviation(self, scores: ScoreStatistics) -> Floats:
        return np.linalg.norm(scores.loadings, axis=1)  # A permutation keeps each stratum's sum at 0.

    @property
    @override
    def quantization_step(self) -> float:
        return self.resample_scale


def tabulate_effects(term: AddedTerm) -> pl.DataFrame:
    """Return `beta`, `se` and the 95% t interval."""
    beta, standard_error = term.estimate_coefficient()
    distinct, indices = np.unique(term.degrees_of_freedom, return_inverse=True)
    margin = standard_error * special.stdtrit(distinct, 0.975)[indices]
    columns = {"beta": beta, "se": standard_error, "ci_lower": beta - margin, "ci_upper": beta + margin}
    return pl.DataFrame(columns, nan_to_null=True)
