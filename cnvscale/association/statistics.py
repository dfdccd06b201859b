"""Per-variant statistics under a null model."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.stats.saddlepoint import MIN_RESIDUAL_FRACTION

MAX_SCREENED_LEVERAGE = 0.5
"""A variant whose leverage may exceed this passes every `BlockScreen`."""
_ROUNDING_MARGIN = 1.001


class VariantStatistics(Protocol):
    """Whatever a null model needs to compute the p-values, effects and resamples of a matrix's variants."""

    @property
    def matrix(self) -> GenotypeMatrix:
        """The genotypes of the tested samples."""

    def select_variants(self, is_selected: Mask) -> Self:
        """Return the statistics of the selected variants."""


class FoldedGenotypes(NamedTuple):
    """Some variants' genotypes less the majority's in each cell of samples: see `models.folding`."""

    columns: Ints
    """Each variant's index in `matrix`, or -1 if it is not folded."""
    matrix: GenotypeMatrix
    information: Floats
    shapes: Floats
    """With `information`, the result of `describe_genotypes` for `matrix`."""


class FoldedScores(NamedTuple):
    """The folded and testable ones among some rows of `ScoreStatistics`, sorted by their `variants` in `matrix`."""

    indices: Ints
    """Into those rows."""
    matrix: GenotypeMatrix
    variants: Ints
    scale: Floats
    """The factor on the number of samples, which exceeds 1 if they have less variance than the score."""
    information: Floats
    leverage: Floats
    shapes: Floats
    is_screened: Mask
    """Whether a `BlockScreen` relies on p being at least that of the unfolded genotypes."""

    def select_matrix(self) -> GenotypeMatrix:
        """Return the matrix of only `variants`, which must be distinct."""
        return self.matrix.select_variants(np.isin(np.arange(self.matrix.variant_count), self.variants))

    def update_p_values(self, p: Floats, folded_p: Floats) -> None:
        """Write `folded_p` to the `indices` of `p`. Both may be logarithms."""
        p[self.indices] = np.where(self.is_screened, np.maximum(p[self.indices], folded_p), folded_p)


@dataclass(frozen=True)
class ScoreStatistics:
    """For each variant x, with weights W and with Q spanning the covariates within strata such that Q'WQ = I."""

    matrix: GenotypeMatrix
    score: Floats
    """x'(y - fitted), for the fit without the variant's missing samples."""
    expected: Floats
    """x'E[y*], the mean of the carriers' sum in a resample y*."""
    information: Floats
    """x'Wx, the variance of the score if the coefficients of the null model were known."""
    leverage: Floats
    """The fraction of `information` that the strata and covariates explain."""
    resample_leverage: Floats
    """The same in a resample, which has no missing genotypes."""
    loadings: Floats
    """x'WQ, of shape (variants, covariates)."""
    shift: Floats | None
    """The carriers' null mean in this test less that in the full fit, or None if the two are the same."""
    tilt: float = field(default=0, kw_only=True)
    """That of the carriers' empirical null distribution."""
    shapes: Floats | None = field(default=None, kw_only=True)
    """For a matrix with values, the result of `describe_genotypes`."""
    folded: FoldedGenotypes | None = field(default=None, kw_only=True)
    """For the variants whose frequency differs between strata so much that one leverage cannot describe it."""

    @property
    def variance(self) -> Floats:
        """The variance of the score over the dispersion. It is infinite for a variant that the null model explains."""
        is_testable = (self.leverage < 1 - MIN_RESIDUAL_FRACTION) & (self.information > 0)
        return np.where(is_testable, self.information * (1 - self.leverage), np.inf)

    def select_variants(self, is_selected: Mask) -> Self:
        """Return the statistics of the selected variants."""
        arrays: dict[str, Any] = {
            name: value[is_selected] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        folded = self.folded and self.folded._replace(columns=self.folded.columns[is_selected])
        return replace(self, matrix=self.matrix.select_variants(is_selected), folded=folded, **arrays)

    def select_folded(self, rows: Ints | slice = slice(None)) -> FoldedScores | None:
        """Describe those of `rows` that are folded and testable, or return None if there is none."""
        if self.folded is None:
            return None
        columns, leverage = self.folded.columns[rows], self.leverage[rows]
        if not len(indices := np.flatnonzero((columns >= 0) & (leverage < 1 - MIN_RESIDUAL_FRACTION))):
            return None
        indices = indices[np.argsort(columns[indices], kind="stable")]
        variants, variance = columns[indices], self.information[rows][indices] * (1 - leverage[indices])
        unscaled = self.folded.information[variants].clip(1e-100)
        information = np.maximum(unscaled, variance)
        moments = information / unscaled, information, 1 - variance / information, self.folded.shapes[variants]
        is_screened = leverage[indices] <= _ROUNDING_MARGIN * MAX_SCREENED_LEVERAGE
        return FoldedScores(indices, self.folded.matrix, variants, *moments, is_screened)

    def shift_null_mean(self, shift: Floats) -> Self:
        """Return the statistics under a null model in which the carriers' mean is larger by `shift`."""
        return replace(self, score=self.score - shift, shift=shift if self.shift is None else self.shift + shift)


class Tilt(NamedTuple):
    """An exponential tilt of the carriers' null distribution. For a binary trait it is a log odds ratio."""

    value: float = 0
    error: float = 0
    """The standard error, or 0 if there was no call to estimate it from."""

    def widen_shift(self, scores: ScoreStatistics, shift: Floats, variance: float = 1) -> Floats:
        """Return the null mean's shift, extended so that the remaining score allows for `error`.

        `variance` is that of a tilted value over its weight. The error matters for CNVs with very many carriers.
        """
        inflation = 1 + variance * self.error**2 * scores.information**2 / scores.variance
        return scores.score - (scores.score - shift) / np.sqrt(inflation)
