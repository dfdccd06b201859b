"""Fitted case probabilities in bins, from which the saddlepoint and Firth's estimate are computed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from cnvscale.arrays import Floats, Ints, vectorized
from cnvscale.association.statistics import FoldedScores
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.stats.elementary import compute_log
from cnvscale.stats.saddlepoint import tilt_probabilities

_BINS_PER_LOGIT = 16
_MIN_PROBABILITY = 1e-12
_CENTRAL_BIN = 28 * _BINS_PER_LOGIT
"""The bin that starts at a probability of 1/2. The log odds of `_MIN_PROBABILITY` are above -28."""


@dataclass(frozen=True)
class ProbabilityBins:
    """Bins of 1/16 logit, so that the cost of a test scales with `bin_count` and not with the carrier count.

    The carriers in a bin are represented by their mean probability. That preserves the mean of the score, and adds
    under 1 part in 10,000 to its variance.
    """

    bin_index: Ints
    bin_count: int
    signed_probability: Floats
    """The probability, less 1 if it exceeds 1/2. In single precision, a bin's sum is the same in any order."""

    @classmethod
    def from_probabilities(cls, probability: Floats) -> Self:
        """Bin each sample's fitted probability."""
        return cls(*_bin_probabilities(np.ascontiguousarray(probability, float)))

    def list_carriers(self, matrix: GenotypeMatrix, variants: Ints, means: Floats | None = None) -> tuple[Ints, Floats]:
        """Return (bounds, rows of probability and carrier count), as `GenotypeMatrix.list_groups` does.

        With `means`, each variant's log odds are offset so that its probabilities have that sum.
        """
        bounds, _, rows = matrix.list_groups(self.bin_index, self.bin_count, variants, self.signed_probability)
        rows[:, 0] += rows[:, 0] < 0
        if means is not None:
            tilt_probabilities(bounds, rows, means)
        return bounds, rows

    def list_folded(self, folded: FoldedScores, rows: slice = slice(None)) -> tuple[Ints, Floats]:
        """Do as `list_carriers` for `rows` of `folded`. Where the genotype is -1, a control counts as a case."""
        arguments = self.bin_index, self.bin_count, folded.variants[rows], self.signed_probability
        bounds, _, genotypes, bins = folded.matrix.list_levels(*arguments)
        bins[:, 0] *= genotypes
        bins[:, 0] += bins[:, 0] < 0
        bins[:, 1] *= np.repeat(folded.scale[rows], np.diff(bounds))
        return bounds, bins

    def sum_by_bin(self, counts: Floats) -> Floats:
        """Return rows of the mean probability and the total count, for each bin with a positive count."""
        totals = np.bincount(self.bin_index, counts)
        means = np.bincount(self.bin_index, counts * self.signed_probability)[totals > 0] / totals[totals > 0]
        return np.column_stack([means + (means < 0), totals[totals > 0]])

    def apply_kernel(
        self,
        kernel: Callable[..., Floats],
        matrix: GenotypeMatrix,
        variants: Ints,
        score: Floats,
        leverage: Floats,
        means: Floats | None,
        flag: bool,
    ) -> Floats:
        """Call `kernel(score, bounds, rows, leverage, flag)` on chunks of sorted `variants`, to bound the memory."""
        results = []
        for chunk in matrix.split_variants(variants, self.bin_count):
            bins = self.list_carriers(matrix, variants[chunk], None if means is None else means[chunk])
            results.append(kernel(score[chunk], *bins, leverage[chunk], flag))
        return np.concatenate(results)

    def apply_folded_kernel(
        self, kernel: Callable[..., Floats], folded: FoldedScores, score: Floats, flag: bool
    ) -> Floats:
        """Do as `apply_kernel` for the rows of `score` that are `folded`."""
        score, chunks = score[folded.indices], folded.matrix.split_variants(folded.variants, self.bin_count)
        return np.concatenate(
            [kernel(score[chunk], *self.list_folded(folded, chunk), folded.leverage[chunk], flag) for chunk in chunks]
        )


@vectorized
def _bin_probabilities(probabilities: Floats) -> tuple[Ints, int, Floats]:
    """Return the fields of `ProbabilityBins`. Only the bins that have a sample get an index."""
    bin_index, signed = np.empty(len(probabilities), np.int16), np.empty(len(probabilities), np.float32)
    for sample in range(len(probabilities)):
        probability = min(max(probabilities[sample], _MIN_PROBABILITY), 1 - _MIN_PROBABILITY)
        step = np.floor(compute_log(probability / (1 - probability)) * _BINS_PER_LOGIT)
        bin_index[sample], signed[sample] = np.int32(step) + _CENTRAL_BIN, probability - (1.0 if step >= 0 else 0.0)
    is_used = np.zeros(2 * _CENTRAL_BIN, np.int16)
    for sample in range(len(bin_index)):
        is_used[np.uint16(bin_index[sample])] = 1
    cumulative_counts = np.cumsum(is_used)
    for sample in range(len(bin_index)):
        bin_index[sample] = cumulative_counts[np.uint16(bin_index[sample])] - 1
    return bin_index, int(cumulative_counts[-1]), signed
