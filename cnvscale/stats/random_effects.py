"""A test of independent scores against random effects of either sign, with its null distribution by convolution.

Feature j has a score S_j with the cumulant generating function K_j, and an effect b_j ~ N(0, prior_variance). Its
statistic is the penalized log likelihood ratio T_j = max_b (b S_j - K_j(b) - b^2 / (2 prior_variance)), and the test
is of Q = sum(T_j). For normal scores of variance V_j, T_j = S_j^2 / (2 V_j + 2 / prior_variance), so Q is the usual
quadratic form. For a rare feature T_j is far from chi-squared, so its distribution is tabulated instead.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from cnvscale.arrays import Floats, Ints, inlined, kernel
from cnvscale.stats.empirical_saddlepoint import TILTS, CumulantTables

_DRAW_POINT_COUNT, _MAX_SUM_POINT_COUNT, _FFT_SIZE = 256, 1024, 8192
_COUNTS_PER_OCTAVE = 8
_MIN_PROBABILITY = 1e-60
_MIN_FFT_P = 1e-11
"""Rounding errors dominate a smaller p, so it is Chernoff's bound."""
_BOUND_TILTS = np.append(1 - np.geomspace(0.005, 0.95, 16), np.geomspace(1, 8, 16))
_TIE_TOLERANCE = 0.03
"""The fraction of the largest T_j by which Q is lowered, so that binning does not break a tie in its favour."""


class _Lattice(NamedTuple):
    """A distribution on equally spaced points."""

    origin: float
    step: float
    probabilities: Floats

    @property
    def values(self) -> Floats:
        return self.origin + self.step * np.arange(len(self.probabilities))

    def convolve_with(self, other: Self) -> Self:
        """Return the distribution of the sum. Unlike an FFT, direct convolution keeps the tails' relative precision."""
        return type(self)(self.origin + other.origin, self.step, np.convolve(self.probabilities, other.probabilities))

    def reduce_points(self) -> Self:
        """Drop the negligible tails, and double the step until few points remain."""
        first, last = np.flatnonzero(self.probabilities > _MIN_PROBABILITY)[[0, -1]]
        probabilities = self.probabilities[first : last + 1]
        factor = 1 << ((len(probabilities) - 1) // _MAX_SUM_POINT_COUNT).bit_length()
        binned = _bin_linearly(np.arange(len(probabilities)) / factor, probabilities, len(probabilities) // factor + 2)
        return type(self)(self.origin + first * self.step, self.step * factor, np.trim_zeros(binned, "b"))


def _bin_linearly(positions: Floats, probabilities: Floats, size: int) -> Floats:
    """Split each probability between the two nearest integers modulo `size`, which preserves the mean."""
    lower, fraction = np.divmod(positions, 1)
    indices = np.append(lower, lower + 1).astype(np.int64) % size
    return np.bincount(indices, np.append(probabilities * (1 - fraction), probabilities * fraction), size).astype(float)


def _tabulate_sums(values: Floats, probabilities: Floats, max_count: float) -> list[tuple[int, _Lattice]]:
    """Return the distribution of a sum of n draws, for each n below 16 and then 8 in each octave up to `max_count`."""
    step = max(float(np.ptp(values)), 1e-9) / (_DRAW_POINT_COUNT - 1)
    binned = _bin_linearly((values - values.min()) / step, probabilities, _DRAW_POINT_COUNT + 1)
    sums = [draw := _Lattice(float(values.min()), step, binned)]
    while len(sums) < 2 * _COUNTS_PER_OCTAVE - 1:
        sums.append(sums[-1].convolve_with(draw))
    results = [(count, total.reduce_points()) for count, total in enumerate(sums, 1)]
    while results[-1][0] < max_count:
        count, half = results[-_COUNTS_PER_OCTAVE]
        results.append((2 * count, half.convolve_with(half).reduce_points()))
    return results


class RandomEffectsNull:
    """The null distribution of Q, with each T_j distributed as for a sum of pooled draws that has its variance."""

    def __init__(
        self, histograms: Sequence[Floats], weights: Floats, prior_variance: float, max_variance: float
    ) -> None:
        """The pool is the mixture of the centered `histograms`. No score's variance may exceed `max_variance`."""
        centered = [
            (values - np.average(values, weights=counts), weight * counts / counts.sum())
            for (values, counts), weight in zip(histograms, weights / weights.sum(), strict=True)
            if weight
        ]
        values, probabilities = pool = np.hstack(centered)
        self._draw_variance = max(float(probabilities @ values**2), 1e-9)
        cgf, slopes, _ = CumulantTables.from_histograms([pool[:, np.argsort(values)]]).cumulants[0].T
        counts, self._distributions = [], []
        for count, total in _tabulate_sums(values, probabilities, max_variance / self._draw_variance):
            statistics = count * (TILTS * slopes - cgf) + TILTS**2 / (2 * prior_variance)
            statistics = np.interp(total.values, count * slopes + TILTS / prior_variance, statistics.clip(0))
            is_possible = total.probabilities > 0
            self._distributions.append((statistics[is_possible], total.probabilities[is_possible]))
            counts.append(count)
        self._count_edges = np.convolve(counts, [0.5, 0.5], "valid")
        self._means, self._squares, self._maxima = np.array(
            [(masses @ points, masses @ points**2, points.max()) for points, masses in self._distributions]
        ).T
        self._log_spectra: dict[tuple[int, float], Floats] = {}

    def compute_p(self, statistics: Floats, variances: Floats) -> float:
        """Return P(Q >= sum(statistics)), given each feature's T_j and the variance of its score."""
        indices = np.searchsorted(self._count_edges, variances / self._draw_variance)
        statistics, counts = np.minimum(statistics, self._maxima[indices]), np.bincount(indices, None, len(self._means))
        total = statistics.sum() - _TIE_TOLERANCE * statistics.max(initial=0)
        if not total:
            return 1.0
        mean, margin = counts @ self._means, 8 * math.sqrt(max(counts @ (self._squares - self._means**2), 0))
        # The convolution is circular, so its window must hold nearly all the probability. T's tail is below exp(-T).
        start = max(min(mean - margin, total), 0)
        step = 2.0 ** math.ceil(math.log2((max(mean + margin, total) + 24 - start) / _FFT_SIZE))
        log_spectrum = sum(
            counts[index] * self._get_log_spectrum(index, step) for index in counts.nonzero()[0].tolist()
        )
        probabilities = np.roll(np.fft.irfft(np.exp(log_spectrum)), -int(start / step))
        p = float(probabilities[int(total / step) - int(start / step) :].sum())
        return min(p, 1) if p > _MIN_FFT_P else min(self._bound_p(counts, total), _MIN_FFT_P)

    def _bound_p(self, counts: Ints, total: float) -> float:
        """Return Chernoff's bound. Capping each T_j at `total` leaves p unchanged, and tightens the bound."""
        exponents = -_BOUND_TILTS * total
        for index in np.flatnonzero(counts):
            points, masses = self._distributions[index]
            terms = np.outer(_BOUND_TILTS, points.clip(None, total)) + np.log(masses)
            exponents += counts[index] * special.logsumexp(terms, axis=1)
        return math.exp(min(exponents.min(), 0))

    def _get_log_spectrum(self, index: int, step: float) -> Floats:
        """Return the logarithm of a distribution's discrete Fourier transform."""
        if (spectrum := self._log_spectra.get((index, step))) is None:
            points, masses = self._distributions[index]
            spectrum = np.log(np.fft.rfft(_bin_linearly(points / step, masses / masses.sum(), _FFT_SIZE)) + 1e-300)
            self._log_spectra[index, step] = spectrum
        return spectrum


@inlined
def _sum_cumulants(cumulants: Floats, classes: Ints, counts: Floats, row: int, order: int) -> float:
    total = 0.0
    for index in classes:
        total += counts[index] * cumulants[index, row, order]
    return total


@inlined
def _find_tilt(cumulants: Floats, classes: Ints, counts: Floats, score: float, precision: float) -> int:
    """Return the last index of a tilt t with K'(t) + precision * t <= score, within 0 to len(TILTS) - 2."""
    low, high = 0, len(TILTS) - 1
    while high - low > 1:
        middle = (low + high) // 2
        is_below = _sum_cumulants(cumulants, classes, counts, middle, 1) + precision * TILTS[middle] <= score
        low, high = (middle, high) if is_below else (low, middle)
    return low


@kernel
def compute_feature_statistic(
    cumulants: Floats, counts: Floats, score: float, null_mean: float, prior_variance: float
) -> tuple[float, float]:
    """Return T and the variance of a `score` that sums `counts[c]` draws from each distribution c of `cumulants`.

    Under the null hypothesis, the draws have the exponential tilt that gives their sum the mean `null_mean`. If that
    would lower the variance, they are shifted instead, as a tilt removes more of a long tail than of the rest.
    """
    classes, null = np.flatnonzero(counts), len(TILTS) // 2
    if null_mean:
        tilted = _find_tilt(cumulants, classes, counts, null_mean, 1e-9)
        if _sum_cumulants(cumulants, classes, counts, tilted, 2) > _sum_cumulants(cumulants, classes, counts, null, 2):
            null = tilted
        score += _sum_cumulants(cumulants, classes, counts, null, 1) - null_mean
    lower = _find_tilt(cumulants, classes, counts, score + TILTS[null] / prior_variance, 1 / prior_variance)
    statistic, null_cgf = 0.0, _sum_cumulants(cumulants, classes, counts, null, 0)
    for row in (lower, lower + 1):
        effect, cgf = TILTS[row] - TILTS[null], _sum_cumulants(cumulants, classes, counts, row, 0) - null_cgf
        statistic = max(statistic, effect * score - cgf - effect**2 / (2 * prior_variance))
    return statistic, _sum_cumulants(cumulants, classes, counts, null, 2)
