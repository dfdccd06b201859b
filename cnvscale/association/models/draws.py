"""Match a score with a sum of independent draws that has its variance and the shape of its tails."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cnvscale.arrays import Floats, Ints
from cnvscale.association.models.genotype_shapes import CENTERED_FRACTION, VARIANCE_RATIO
from cnvscale.association.statistics import FoldedScores, ScoreStatistics
from cnvscale.stats.saddlepoint import MIN_RESIDUAL_FRACTION


@dataclass(frozen=True)
class Draws:
    """For each variant, the sum of draws whose distribution is that of `factors` times the score."""

    counts: Floats
    """The number of draws, which are from the groups of the variant's rows in proportion."""
    pooled_counts: Floats
    """The number of pooled draws that have the same variance."""
    factors: Floats
    """0 for a variant that cannot be tested."""
    frequencies: Floats | float = 0
    """If this is f > 0, the draws have the weight 1 - f, and pooled draws for the non-carriers have the weight -f."""
    shapes: Floats | None = None
    """For genotypes with several values, the result of `describe_genotypes`. The draws then have weights."""

    @classmethod
    def from_scores(cls, scores: ScoreStatistics, unit: float, rows: Ints | slice = slice(None)) -> Self:
        """Match the `rows` of the scores of unrelated samples, whose residuals have the standard deviation `unit`."""
        row_counts, leverage = scores.information[rows] / unit**2, scores.leverage[rows]
        if scores.shapes is None:
            return cls.from_leverage(row_counts, leverage)
        shapes = scores.shapes[rows]
        return cls.from_shapes(
            row_counts * (1 if scores.shift is None else shapes[:, VARIANCE_RATIO]), leverage, shapes
        )

    @classmethod
    def from_folded(cls, folded: FoldedScores, unit: float) -> Self:
        """Do as `from_scores` for folded genotypes, whose draws have weights."""
        row_counts = folded.information / unit**2 * folded.shapes[:, VARIANCE_RATIO]
        return cls.from_shapes(row_counts, folded.leverage, folded.shapes)

    @classmethod
    def from_shapes(cls, row_counts: Floats, leverage: Floats, shapes: Floats) -> Self:
        """Do as `from_leverage` for weighted draws. `row_counts` is the uncentered sum's variance, in pooled draws."""
        is_testable = (leverage < 1 - MIN_RESIDUAL_FRACTION) & (row_counts > 1e-9)
        counts, variance = (row_counts * shapes[:, CENTERED_FRACTION]).clip(1e-9), row_counts * (1 - leverage)
        # If the covariates explain most of the genotype, the score depends on the few samples that they do not.
        fewer = (variance / (1 - variance / counts).clip(1e-9)).clip(1)
        counts = np.where(2 * variance < counts, np.minimum(counts, fewer), counts)
        return cls(counts, counts, np.sqrt(counts / variance.clip(1e-300)) * is_testable, 0, shapes)

    @classmethod
    def from_leverage(cls, row_counts: Floats, leverage: Floats) -> Self:
        """Match the tails and the variance of a sum over rows from which the fraction `leverage` is projected out.

        Above a leverage of 1/2, the score is better described as minus the sum over the fewer non-carriers.
        """
        residual_fraction = (1 - leverage).clip(MIN_RESIDUAL_FRACTION)
        counts = (row_counts * np.where(leverage > 0.5, residual_fraction / leverage.clip(0.5), 1)).clip(1)
        factors = np.copysign(np.sqrt(counts / (row_counts.clip(1) * residual_fraction)), 0.5 - leverage)
        return cls(counts, counts, np.where((residual_fraction > MIN_RESIDUAL_FRACTION) & (row_counts > 0), factors, 0))

    def scale_factors(self, scale: Floats) -> Self:
        """Return the draws for a score whose standard deviation is smaller by the factor `scale`."""
        return replace(self, factors=self.factors * scale)
