"""The null distribution of a score that sums independent draws, each from its group's empirical distribution."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask, compute_dense_ranks, expand_rows
from cnvscale.association.models.draws import Draws
from cnvscale.association.models.genotype_shapes import CENTER, HAS_UNEQUAL_WEIGHTS, NON_CARRIER_FRACTION, SKEWNESS
from cnvscale.association.statistics import ScoreStatistics, Tilt
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.stats import empirical_saddlepoint, weighted_saddlepoint
from cnvscale.stats.empirical_saddlepoint import CumulantTables
from cnvscale.stats.weighted_saddlepoint import BOUND_EXPONENTS

TAIL_LOG_P = np.log(0.02)
"""Below this, p is also computed from the distribution of each row's group, and the larger one is used."""
_COUNT_GRID = np.unique(np.geomspace(1, 2**24, 100).round())
_CRITICAL_MARGIN = 0.98
"""Allows for the step of the search for critical values, and for counts between those of `_COUNT_GRID`."""
_WEIGHT_BIN_COUNT = 32
_CLASSES_PER_LOGIT, _MIN_RELATIVE_WEIGHT = 2, 1e-3


@dataclass(frozen=True)
class EmpiricalNull:
    """The distributions of the rows of a genotype matrix, which are samples or clusters of relatives."""

    histograms: list[Floats]
    """Of values over `unit`: first the pooled one, and then each group's if there are several."""
    group: Ints
    """Each row's index into `histograms`."""
    unit: float = 1.0
    """The standard deviation of a pooled draw, approximately."""
    step: float = 0.0
    """The difference between a case and a control, over `unit`. It is 0 for a quantitative trait."""
    two_sided: bool = True
    tilt: float = 0
    _tilted: dict[float, EmpiricalNull] = field(default_factory=dict)
    """A cache, as the guard applies one tilt to many chromosomes."""

    @classmethod
    def from_probabilities(cls, probabilities: Floats, is_tested: Mask) -> Self:
        """Return the distributions of a binary trait's residuals, in classes of the fitted probability."""
        weights = (probabilities := probabilities.astype(float).clip(1e-12, 1 - 1e-12)) * (1 - probabilities)
        # A residual that is almost certain to be 0, as in a stratum with no case, must not widen a sum's support.
        is_random = is_tested & (weights >= _MIN_RELATIVE_WEIGHT * weights[is_tested].mean())
        fitted = probabilities[is_random]
        steps = np.floor(np.log(fitted / (1 - fitted)) * _CLASSES_PER_LOGIT).astype(np.int32)
        classes, _ = compute_dense_ranks(steps - steps.min())
        counts = np.bincount(classes)
        means = np.bincount(classes, fitted) / counts
        unit = float(counts @ (means * (1 - means)) / counts.sum()) ** 0.5
        by_class = np.array([[-means / unit, (1 - means) / unit], [counts * (1 - means), counts * means]])
        histograms = [by_class[:, :, ::-1].reshape(2, -1), np.array([[0.0], [1.0]]), *by_class.transpose(2, 0, 1)]
        return cls(histograms, np.maximum(expand_rows(classes + 2, is_random), 1), unit, 1 / unit)

    @cached_property
    def tables(self) -> CumulantTables:
        """The CGF of each histogram."""
        return CumulantTables.from_histograms(self.histograms, self.tilt * self.unit)

    def estimate_tilt(self, call_counts: Floats, residual: Floats) -> Tilt:
        """Return the tilt that gives the pooled distribution the mean residual of the calls' carriers."""
        if not (total := float(call_counts.sum())):
            return Tilt()
        tilt, variance = self.tables.solve_tilt(float(call_counts @ residual) / total / self.unit)
        return Tilt(tilt / self.unit, (total * max(variance, 1e-9)) ** -0.5 / self.unit)

    def get_tilted(self, tilt: float) -> EmpiricalNull:
        """Return the distributions with the probability of each value v scaled by exp(tilt * v)."""
        return self._tilted.setdefault(tilt, replace(self, tilt=tilt, _tilted={})) if tilt else self

    def tilt_scores(self, scores: ScoreStatistics, tilt: Tilt) -> Floats:
        """Return the scores less their mean under a tilt."""
        tables = self.get_tilted(tilt.value).tables
        shift = (tables.means[0] - self.tables.means[0]) * scores.information / self.unit
        return scores.score - tilt.widen_shift(scores, shift, tables.pooled_variance)

    def compute_log_p(
        self, score: Floats, draws: Draws, matrix: GenotypeMatrix, variants: Ints, tail_log_p: Floats | float
    ) -> Floats:
        """Return log p. `variants` of `matrix` are the variant of each entry of `score` and `draws`."""
        (cumulants, edges, _), group_count = self.tables, len(self.histograms)
        scaled = draws.factors * score / self.unit
        if draws.shapes is not None:
            return self._compute_valued_log_p(scaled, draws.pooled_counts, draws.shapes, matrix, variants, tail_log_p)
        log_p = empirical_saddlepoint.compute_pooled_log_p(
            cumulants, edges, scaled, draws.pooled_counts, self.step, self.two_sided
        )
        if len(common := np.flatnonzero(draws.frequencies)):
            terms: Floats = np.column_stack([0 * common, draws.pooled_counts[common], np.ones(len(common))])
            log_p[common] = self._compute_mixed_log_p(scaled, draws, common, np.arange(len(common) + 1), terms)
        if not self.two_sided:
            from scipy import special  # It is slow to import.

            excess = np.abs(scaled) * np.sign(score) - self.step / 2
            variance = draws.pooled_counts * (1 - draws.frequencies) * max(self.tables.pooled_variance, 1e-9)
            log_p = np.where(excess > 0, log_p, special.log_ndtr(-excess / np.sqrt(variance)) * (draws.factors != 0))
        tail = np.flatnonzero(log_p < tail_log_p)
        for chunk in matrix.split_variants(variants[tail], group_count) if group_count > 1 else ():
            rows = tail[chunk]
            bounds, groups, sums = matrix.list_groups(self.group, group_count, variants[rows], self.group)
            fractions = np.repeat(draws.counts[rows] / matrix.carrier_counts[variants[rows]], np.diff(bounds))
            terms = np.column_stack([groups, sums[:, 1] * fractions, np.ones(len(groups))])
            log_p[rows] = np.maximum(log_p[rows], self._compute_mixed_log_p(scaled, draws, rows, bounds, terms))
        return log_p

    def _compute_valued_log_p(
        self,
        score: Floats,
        counts: Floats,
        shapes: Floats,
        matrix: GenotypeMatrix,
        variants: Ints,
        tail_log_p: Floats | float,
    ) -> Floats:
        """Return the two-sided log p of the signed sum or, in the tail, that of the level sum."""
        tables, group_count = self.tables[:2], len(self.histograms)
        log_p = weighted_saddlepoint.compute_signed_log_p(
            tables[0], score, counts, shapes[:, SKEWNESS].astype(float), self.step
        )
        bound = weighted_saddlepoint.bound_level_log_p(
            log_p, BOUND_EXPONENTS[shapes[:, HAS_UNEQUAL_WEIGHTS].astype(np.int8)]
        )
        tail = np.flatnonzero((log_p < TAIL_LOG_P) & (bound < tail_log_p))
        for chunk in matrix.split_variants(variants[tail], group_count) if len(tail) else ():
            rows = tail[chunk]
            levels = matrix.list_levels(self.group, group_count, variants[rows], self.group)
            centers, fractions = (shapes[rows, column].astype(float) for column in (CENTER, NON_CARRIER_FRACTION))
            refined = weighted_saddlepoint.compute_level_log_p(
                *tables, score[rows], counts[rows], centers, fractions, levels, self.step
            )
            log_p[rows] = np.maximum(bound[rows], refined)
        return log_p

    @cached_property
    def _deviates(self) -> dict[tuple[float, float], Floats]:
        """Tables of critical values, by threshold and by exponent, which is 0 for equal weights."""
        return {}

    def _get_pooled_deviates(self, threshold: float) -> Floats:
        if (threshold, 0) not in self._deviates:
            find_deviates = partial(empirical_saddlepoint.find_critical_deviates, *self.tables[:2], _COUNT_GRID)
            rows = [find_deviates(sign, np.log(threshold), self.step, self.two_sided) for sign in (-1, 1)]
            self._deviates[threshold, 0] = np.array(rows)
        return self._deviates[threshold, 0]

    def get_signed_deviates(self, threshold: float, exponent: float) -> Floats:
        """Return `tabulate_critical_deviates`, with a margin."""
        if (key := (threshold, exponent)) not in self._deviates:
            table = weighted_saddlepoint.tabulate_critical_deviates(
                self.tables.cumulants, np.log(threshold), exponent, self.step
            )
            self._deviates[key] = _CRITICAL_MARGIN * table
        return self._deviates[key]

    def _find_valued_critical_scores(self, draws: Draws, shapes: Floats, threshold: float) -> tuple[Floats, Floats]:
        counts, deviates = draws.pooled_counts, np.empty((2, len(shapes)))
        for index, exponent in enumerate(BOUND_EXPONENTS):
            if len(rows := np.flatnonzero(shapes[:, HAS_UNEQUAL_WEIGHTS] == index)):
                table, skewness = self.get_signed_deviates(threshold, exponent), shapes[rows, SKEWNESS].astype(float)
                deviates[:, rows] = weighted_saddlepoint.look_up_critical_deviates(table, counts[rows], skewness)
        limits = np.where(
            draws.factors > 0, deviates * self.unit * np.sqrt(counts) / draws.factors.clip(1e-100), np.inf
        )
        return -limits[0], limits[1]

    def _compute_mixed_log_p(self, score: Floats, draws: Draws, rows: Ints, bounds: Ints, terms: Floats) -> Floats:
        """Return log p of `score[rows]`, given the carriers' `terms`. Those of any non-carriers are added."""
        score = score[rows]
        if np.any(draws.frequencies):
            frequency = np.asarray(draws.frequencies)[rows]
            max_weight, is_common = np.maximum(frequency, 1 - frequency), frequency > 0
            terms[:, 2] = np.repeat((1 - frequency) / max_weight, np.diff(bounds))
            counts = draws.pooled_counts[rows] * (1 - frequency) / frequency.clip(1e-9)
            others = np.column_stack([0 * counts, counts, -frequency / max_weight])
            terms, score = np.insert(terms, bounds[1:][is_common], others[is_common], axis=0), score / max_weight
            bounds = bounds + np.append(0, np.cumsum(is_common))
        cumulants, edges, _ = self.tables
        return empirical_saddlepoint.compute_mixed_log_p(
            cumulants, edges, score, bounds, terms, self.step, self.two_sided
        )

    def count_pooled_draws(self, variances: Floats) -> Floats:
        """Return the numbers of pooled draws that have these variances, which are over `unit` squared."""
        return np.minimum(variances / max(self.tables.pooled_variance, 1e-9), _COUNT_GRID[-2])

    def compute_resampled_p(
        self, score: Floats, draws: Draws, matrix: GenotypeMatrix, variants: Ints, max_p: Floats, scale: float
    ) -> Floats:
        """Return the p of sums of values that were rounded to multiples of `scale`. It is exact up to `max_p`."""
        # Quantization error must not break a tie in favour of the observed score.
        score = score * (1 + 1e-5) + np.copysign(scale * np.sqrt(matrix.carrier_counts[variants]), score)
        tail_log_p = np.log(max_p * (1 + 1e-9) + 1e-300).clip(None, TAIL_LOG_P)
        return np.exp(self.compute_log_p(score, draws, matrix, variants, tail_log_p))

    def find_critical_scores(self, draws: Draws, threshold: float) -> tuple[Floats, Floats]:
        """Return the lower and upper scores between which p exceeds `threshold`."""
        counts = draws.pooled_counts
        if draws.shapes is not None:
            return self._find_valued_critical_scores(draws, draws.shapes, threshold)
        grid_indices = np.searchsorted(_COUNT_GRID, counts, "right") - 1
        with np.errstate(divide="ignore"):
            unit = _CRITICAL_MARGIN * self.unit * np.sqrt(counts) / np.abs(draws.factors)
        distances = []
        for z in self._get_pooled_deviates(threshold):
            distances.append(
                unit
                * np.where(
                    counts == _COUNT_GRID[grid_indices], z[grid_indices], np.minimum(z[:-1], z[1:])[grid_indices]
                )
            )
        is_mirrored = draws.factors < 0
        lower = -np.where(is_mirrored, *distances[::-1]) if self.two_sided else np.full(len(counts), -np.inf)
        return lower, np.where(is_mirrored, *distances)

    def compute_weighted_p(
        self, z: float, rows: Ints | slice, weights: Floats, variances: Floats | None = None
    ) -> float:
        """Return the two-sided p of a weighted sum over `rows` that is `z` standard deviations from 0.

        `variances` are the rows', over `unit` squared, or else 1. p is the larger of that for draws from the rows'
        groups and that for pooled draws.
        """
        weights = weights / np.abs(weights).max()
        # Bins are finer near 0, and each is represented by its root mean square, which preserves the variance.
        levels = np.copysign(np.sqrt(np.abs(weights)), weights) * (_WEIGHT_BIN_COUNT - 0.5) + _WEIGHT_BIN_COUNT
        bins = self.group[rows] * (2 * _WEIGHT_BIN_COUNT) + levels.astype(np.int32)
        counts, squares = np.bincount(bins), np.bincount(bins, weights**2)
        group, level = np.divmod(used := np.flatnonzero(squares), 2 * _WEIGHT_BIN_COUNT)
        bin_weights = np.copysign(np.sqrt(squares[used] / counts[used]), level - _WEIGHT_BIN_COUNT)
        pooled_counts = (counts if variances is None else self.count_pooled_draws(np.bincount(bins, variances)))[used]
        parts = (group, counts[used]), (0 * used, pooled_counts)
        terms = np.vstack([np.column_stack([*part, bin_weights]) for part in parts])
        score, bounds = (
            np.full(2, z * (squares.sum() if variances is None else weights**2 @ variances) ** 0.5),
            np.arange(3) * len(used),
        )
        step = self.step * float(np.abs(bin_weights).min())
        return float(
            np.exp(empirical_saddlepoint.compute_mixed_log_p(*self.tables[:2], score, bounds, terms, step).max())
        )
