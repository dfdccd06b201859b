"""The base of the logistic and linear models, with screens for their resamples.

A resampled score has the strata and covariates projected out, like the observed one: S* = x'r* - (x'WQ)(Q'r*).
Without the second term, a common CNV or an artefact would give every resample's minimum p.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cnvscale.arrays import Array, Floats, Ints, kernel
from cnvscale.association.models.draws import Draws
from cnvscale.association.models.empirical_null import TAIL_LOG_P
from cnvscale.association.models.folding import fold_genotypes
from cnvscale.association.models.regression import RegressionModel
from cnvscale.association.resampling.family_wise import ResamplingModel
from cnvscale.association.statistics import ScoreStatistics
from cnvscale.genotypes.index import IndexedMatrix
from cnvscale.genotypes.matrix import MAX_SUM, GenotypeMatrix

_PROJECTION_DEVIATIONS = 4
"""A screen on x'r* allows for this many standard deviations of (x'WQ)(Q'r*)."""
_SCORE_MARGIN = 0.25
"""In standard deviations. The critical scores of 0 and 1 come from an approximation of p."""


@dataclass(frozen=True)
class ResampleBlock:
    """`LANES` resamples of a trait, quantized to integers."""

    find_extremes: Callable[[GenotypeMatrix, Ints, Ints], Iterator[Ints]]
    """Yields rows of (variant, lane, sum over carriers) for the sums that are at most `low` or at least `high`."""
    projection: Floats
    """Q'r*, of shape (LANES, covariates)."""
    stratum_shifts: Floats | None = None
    """Each stratum's sum of r* over its weight, of shape (strata, LANES). It is None for permutations within strata."""

    @classmethod
    def from_labels(cls, labels: Array, projection: Floats, stratum_shifts: Floats | None = None) -> Self:
        """Wrap case labels that have one bit for each sample and lane."""
        return cls(lambda matrix, *bounds: matrix.find_extreme_counts(labels, *bounds), projection, stratum_shifts)


class IndependentModel[Statistics: ScoreStatistics = Any](RegressionModel[Statistics]):
    """A regression of unrelated samples, so that its fits to disjoint sets of them are independent."""

    @property
    def resampling_models(self) -> Sequence[ResamplingModel[Any]]:
        """This model."""
        return [self]

    def split_statistics(self, statistics: Statistics) -> Sequence[Statistics]:
        """Return the statistics, which the model resamples as they are."""
        return [statistics]

    def build_screens(self, chromosomes: Sequence[Statistics], threshold: float) -> list[RegressionScreen]:
        """Convert each variant's critical scores to bounds on the sum of resampled values over its carriers."""
        return [self.build_screen(observed, threshold) for observed in chromosomes]

    def build_screen(self, observed: Statistics, threshold: float, is_projected: bool = True) -> RegressionScreen:
        """Screen one chromosome. Without `is_projected`, the resamples must be orthogonal to the terms."""
        changes = {"matrix": observed.matrix.drop_missing(), "leverage": observed.resample_leverage, "shift": None}
        scores = replace(observed, **changes)  # type: ignore[arg-type]
        scores = scores if observed.matrix.missing is None else fold_genotypes(self, scores)
        lower, upper = self.find_critical_scores(scores, threshold)
        slack = _PROJECTION_DEVIATIONS * self.compute_projection_deviation(scores) * is_projected
        min_sum, max_sum = self.get_sum_range(scores.matrix)
        low = np.floor((scores.expected + lower + slack) / self.resample_scale).clip(-MAX_SUM - 1, MAX_SUM + 1)
        high = np.ceil((scores.expected + upper - slack) / self.resample_scale).clip(min_sum, MAX_SUM + 1)
        is_reachable = (low >= min_sum) | (high <= max_sum)
        low, high = (bound[is_reachable].astype(np.int32) for bound in (low, high))
        matrix, variants = scores.matrix.select_variants(is_reachable), np.flatnonzero(is_reachable)
        if matrix.values is None:
            margin, sums = _SCORE_MARGIN * np.sqrt(scores.information[variants]), scores.information[variants]
        else:
            margin, sums = np.zeros(len(variants)), matrix.sum_over_samples(self.weight)
            matrix = IndexedMatrix.from_matrix(matrix)
        score_bounds = lower[variants] + margin, upper[variants] - margin
        return RegressionScreen(self, threshold, scores, variants, matrix, low, high, *score_bounds, sums)

    def compute_projection_deviation(self, scores: ScoreStatistics) -> Floats:
        """Return the standard deviation of the part of x'r* that is projected out."""
        return np.sqrt(scores.leverage * scores.information)

    @property
    def resample_scale(self) -> float:
        """The scale factor from the integers of a `ResampleBlock` to the units of `residual`."""
        return 1

    @abstractmethod
    def compare_effects(self, statistics: Statistics, other: Self, other_statistics: Statistics) -> Floats:
        """Return the two-sided log p of a difference between each variant's effects in two disjoint sets of samples."""

    def get_sum_range(self, matrix: GenotypeMatrix) -> tuple[int, Ints | int]:
        """Return the minimum and maximum sum of resampled integers over each variant's carriers."""
        return -MAX_SUM, MAX_SUM

    def compute_empirical_log_p(self, scores: ScoreStatistics, draws: Draws) -> Floats:
        """Return log p from the empirical saddlepoint."""
        null, variants = self.empirical_null.get_tilted(scores.tilt), np.arange(len(scores.score))
        log_p = null.compute_log_p(scores.score, draws, scores.matrix, variants, TAIL_LOG_P)
        if folded := scores.select_folded():
            arguments = scores.score[folded.indices], Draws.from_folded(folded, null.unit), folded.matrix
            folded.update_p_values(log_p, null.compute_log_p(*arguments, folded.variants, TAIL_LOG_P))
        return log_p

    def find_critical_scores(self, scores: ScoreStatistics, threshold: float) -> tuple[Floats, Floats]:
        """Return the bounds between which no score has a p at or below `threshold`."""
        null = self.empirical_null
        lower, upper = null.find_critical_scores(Draws.from_scores(scores, null.unit), threshold)
        if folded := scores.select_folded():
            draws = Draws.from_folded(folded, null.unit)
            lower[folded.indices], upper[folded.indices] = null.find_critical_scores(draws, threshold)
        return lower, upper

    def compute_resampled_p(self, screen: RegressionScreen, hits: Ints, score: Floats, max_p: Floats) -> Floats:
        """Return p for each row of `hits`. Where p exceeds `max_p`, any value above `max_p` is allowed."""
        null, rows, step = self.empirical_null, screen.variants[hits[:, 0]], self.quantization_step
        draws = Draws.from_scores(screen.scores, null.unit, rows)
        p = null.compute_resampled_p(score, draws, screen.matrix, hits[:, 0], max_p, step)
        if folded := screen.scores.select_folded(rows):
            arguments = score[folded.indices], Draws.from_folded(folded, null.unit), folded.matrix, folded.variants
            folded.update_p_values(p, null.compute_resampled_p(*arguments, max_p[folded.indices], step))
        return p

    @property
    def quantization_step(self) -> float:
        """The multiple to which resampled residuals are rounded, or 0 if they are exact."""
        return 0

    @abstractmethod
    def draw_resamples(self, seed: np.random.SeedSequence) -> ResampleBlock:
        """Draw `LANES` resamples of the trait."""


@dataclass(frozen=True)
class RegressionScreen:
    """One chromosome's variants that can reach `threshold`. `variants` indexes `scores` for each one of `matrix`."""

    model: IndependentModel
    threshold: float
    scores: ScoreStatistics
    variants: Ints
    matrix: GenotypeMatrix
    low: Ints
    high: Ints
    min_score: Floats
    max_score: Floats
    """No projected score between these two needs a p."""
    weighted_sums: Floats
    """x'W1."""

    def update_min_p(self, min_p: Floats, resamples: ResampleBlock) -> None:
        """Lower each resample's entry of `min_p` to these variants' minimum p, if that is within the threshold."""
        model, scores, shifts = self.model, self.scores, resamples.stratum_shifts
        for hits in resamples.find_extremes(self.matrix, self.low, self.high):
            variant, lane = self.variants[hits[:, 0]], hits[:, 1]
            projected = np.einsum("ij,ij->i", scores.loadings[variant], resamples.projection[lane].astype(np.float32))
            if shifts is not None and len(shifts) == 1:
                projected = projected + self.weighted_sums[hits[:, 0]] * shifts[0, lane]
            elif shifts is not None:
                projected = projected + self._sum_stratum_shifts(hits, shifts)
            score = hits[:, 2] * model.resample_scale - scores.expected[variant] - projected
            is_extreme = (score <= self.min_score[hits[:, 0]]) | (score >= self.max_score[hits[:, 0]])
            hits, lane, score = hits[is_extreme], lane[is_extreme], score[is_extreme]
            max_p = np.minimum(min_p[lane], self.threshold)
            np.minimum.at(min_p, lane, model.compute_resampled_p(self, hits, score, max_p))

    def _sum_stratum_shifts(self, hits: Ints, shifts: Floats) -> Floats:
        """Return for each hit the carriers' sum of weight times genotype times the lane's shift of their stratum."""
        model, stratum_count, sums = self.model, len(shifts), np.empty(len(hits))
        variants, rows = np.unique(hits[:, 0], return_inverse=True)
        for chunk in self.matrix.split_variants(variants, stratum_count):
            bounds, strata, genotypes, groups = self.matrix.list_levels(
                model.stratum, stratum_count, variants[chunk], model.weight
            )
            totals = genotypes * groups[:, 0] * groups[:, 1]
            selected = slice(*np.searchsorted(rows, (chunk.start, chunk.stop)))
            sums[selected] = _multiply_groups(
                bounds, strata, totals, rows[selected] - chunk.start, hits[selected, 1], shifts
            )
        return sums


@kernel
def _multiply_groups(bounds: Ints, strata: Ints, totals: Floats, rows: Ints, lanes: Ints, shifts: Floats) -> Floats:
    sums = np.zeros(len(rows))
    for hit, row in enumerate(rows):
        for index in range(bounds[row], bounds[row + 1]):
            sums[hit] += totals[index] * shifts[strata[index], lanes[hit]]
    return sums
