"""Confidence distributions of coefficients that stability selection chose on the same data.

Selection keeps a coefficient if its z statistic exceeds a threshold, so given selection z is a truncated normal. These
are the hybrid intervals of Andrews, Kitagawa and McCloskey ("Inference on winners"): the truncated normal is inverted
within a simultaneous confidence band, without which an interval near the threshold would be almost infinite.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from cnvscale.arrays import Floats, Mask
from cnvscale.methods.mediation.stability import Subsampling

_BAND_ERROR_RATE = 0.005
_BISECTION_STEPS = 14


@dataclass(frozen=True)
class EdgeSelection:
    """How decisively each of some edges was selected. The arrays have shape (edges,)."""

    sign: Floats
    """The sign of the statistic that selected the edge."""
    margin: Floats
    """The excess of its |z| over the threshold, or a lower bound if `is_unanimous`."""
    is_unanimous: Mask
    """Whether every half-sample selected the edge."""
    band: float
    """The half-width of the Bonferroni band over all candidate edges, in standard errors."""

    @classmethod
    def from_frequencies(
        cls, statistic: Floats, frequency: Floats, subsampling: Subsampling, candidate_count: int
    ) -> Self:
        """Infer the margins from the selection frequencies.

        In standard errors of the whole sample, a half-sample's estimate is normal about z with variance 1. The
        frequency is thus Phi(z - c) for a cutoff c, and the margin is Phi^-1(frequency) - Phi^-1(`min_frequency`).
        """
        # The continuity correction: a count of k half-samples stands for frequencies from k - 1/2 to k + 1/2.
        half_count = subsampling.half_count
        threshold = (np.ceil(subsampling.min_frequency * half_count - 1e-9) - 0.5) / half_count
        margin = ndtri(np.minimum(frequency, 1 - 0.25 / half_count)) - ndtri(threshold)
        band = float(-ndtri(_BAND_ERROR_RATE / 2 / candidate_count))
        return cls(np.copysign(1.0, statistic), margin, frequency == 1, band)

    def compute_quantiles(self, estimate: Floats, standard_error: Floats, levels: Floats) -> Floats:
        """Return the (edges, levels) quantiles of each coefficient's confidence distribution, given its selection."""
        z = self.sign * estimate / standard_error
        # A frequency of 1 only bounds the margin. The threshold is not beyond the band, which no null edge reaches.
        margin = np.where(self.is_unanimous, np.fmax(self.margin, z - self.band), self.margin)[:, None]
        tail = np.where(self.sign[:, None] > 0, levels, 1 - levels)
        # Solve P(Z > z | z - margin < Z, |Z - mean| < band) = tail for the bias z - mean, in which it is decreasing.
        bias, step = np.zeros(tail.shape), self.band / 2
        for _ in range(_BISECTION_STEPS):
            beyond_band = ndtr(-self.band)
            selected = ndtr(np.minimum(margin - bias, self.band)) - beyond_band
            bias += np.where(ndtr(-bias) - beyond_band > tail * selected, step, -step)
            step /= 2
        return estimate[:, None] - (self.sign * standard_error)[:, None] * bias
