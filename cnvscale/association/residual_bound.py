"""The screen's bounds for a score that sums draws from the residuals' empirical distribution."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cnvscale.arrays import Floats, Mask
from cnvscale.association.models.draws import Draws
from cnvscale.association.models.empirical_null import EmpiricalNull
from cnvscale.stats.empirical_saddlepoint import compute_pooled_log_p
from cnvscale.stats.weighted_saddlepoint import BOUND_EXPONENTS, COUNT_GRID

_MARGIN = 1.05
"""Allows for sums in single precision, and for the interpolation of p."""
_MAX_SUPPORT_FRACTION = 0.8
"""Nearer to the edge of the support, the saddlepoint's p can rise with the score, so it bounds nothing."""
_EDGE_FRACTIONS = np.linspace(_MAX_SUPPORT_FRACTION, 1, 21)
_EDGE_MARGIN = 2
"""Allows for a minimum of p between two of `_EDGE_FRACTIONS`."""


@dataclass(frozen=True)
class ResidualBound:
    """A test's p is at least that of pooled draws, which decreases with the leverage."""

    null: EmpiricalNull
    threshold: float
    min_squared_z: float

    @classmethod
    def from_null(cls, null: EmpiricalNull, threshold: float) -> Self:
        """Find the smallest critical z over all carrier counts."""
        counts = np.unique(np.geomspace(1, len(null.group), 200).round())
        lower, upper = null.find_critical_scores(Draws.from_leverage(counts, 0 * counts), min(_MARGIN * threshold, 1))
        min_squared_z = float((np.minimum(-lower, upper) ** 2 / counts).min())
        # That search can step over a local minimum of p near the edge of the support.
        for edge in null.tables.edges[0, :, 0] * (-1, 1):
            near_counts = counts[counts * (_MAX_SUPPORT_FRACTION * edge * null.unit) ** 2 < min_squared_z]
            sizes, fractions = (grid.flatten() for grid in np.meshgrid(near_counts, _EDGE_FRACTIONS))
            log_p = compute_pooled_log_p(*null.tables[:2], edge * sizes * fractions, sizes, null.step, True)
            squared_z = sizes * (fractions * edge * null.unit) ** 2 / _MARGIN
            min_squared_z = float(squared_z[log_p <= np.log(_EDGE_MARGIN * threshold)].min(initial=min_squared_z))
        return cls(null, threshold, min_squared_z)

    def find_candidates(self, score: Floats, mean: Floats, information: Floats, max_leverage: Floats) -> Mask:
        """Return which variants may qualify."""
        scaled = score / np.sqrt(1 - max_leverage) / self.null.unit
        log_p = compute_pooled_log_p(*self.null.tables[:2], scaled, information.clip(1), self.null.step, True)
        max_distance = information * self.null.tables.edges[0, (score > 0).view(np.int8), 0]
        return (log_p <= np.log(_MARGIN * self.threshold)) | (np.abs(scaled) > _MAX_SUPPORT_FRACTION * max_distance)


@dataclass(frozen=True)
class SignedBound:
    """For genotypes with several values, p is at least that of a signed sum, whose skewness is not known here."""

    null: EmpiricalNull
    squared_z: Floats
    """The smallest critical value for up to each count of `COUNT_GRID`. Centering and leverage lower a count."""

    @classmethod
    def from_null(cls, null: EmpiricalNull, threshold: float) -> Self:
        """Tabulate the critical values."""
        deviates = null.get_signed_deviates(min(_MARGIN * threshold, 1), BOUND_EXPONENTS.max()).min(axis=1)
        return cls(null, np.minimum.accumulate(deviates) ** 2)

    @property
    def min_squared_z(self) -> float:
        """The smallest critical value."""
        return float(self.squared_z[-1])

    def find_candidates(self, score: Floats, mean: Floats, information: Floats, max_leverage: Floats) -> Mask:
        """Return which variants may qualify."""
        grid_indices = np.searchsorted(COUNT_GRID[:-1], information / self.null.unit**2)
        return score**2 >= self.squared_z[grid_indices] * information * (1 - max_leverage)
