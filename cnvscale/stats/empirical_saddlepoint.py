"""P-values for a weighted sum of independent draws from empirical distributions.

The cumulant generating function (CGF) K is that of the observed residuals, so no distribution is assumed. Bi et al.,
"A fast and accurate method for genome-wide time-to-event data analysis and its application to UK Biobank".

A sum is described by `terms`, of shape (terms, 3). Each row is a distribution's index, a number of draws from it, and
their weight. The largest absolute weight should be 1, and a weight of +/-1 needs no interpolation.

If the values are close to a lattice, as for a binary trait, `step` is its spacing, and the observed side's tail gets
Daniels's second continuity correction. Without `two_sided`, p is that tail alone.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from cnvscale.arrays import Floats, Ints, inlined, kernel, vectorized
from cnvscale.stats.elementary import compute_exp, compute_log
from cnvscale.stats.saddlepoint import compute_log_normal_tail

_BIN_COUNT = 256
_MAX_DEVIATE = 1e4
_GRID_BITS = 8
_CENTER, _TILT_SCALE, _TILT_STEP = 1 << _GRID_BITS, 0.01, 0.03
TILTS = _TILT_SCALE * np.sinh(_TILT_STEP * np.arange(-_CENTER, _CENTER + 1))
"""The grid of t, up to 10.8 for unit variance. It is fine enough near 0 for an outlier of 700 standard deviations."""


class CumulantTables(NamedTuple):
    """The CGFs of distributions with about unit variance, each centered at its mean."""

    cumulants: Floats
    """K, K' and K'', of shape (distributions, tilts, 3)."""
    edges: Floats
    """The distance from the mean and the log probability of the minimum and the maximum: (distributions, 2, 2)."""
    means: Floats

    @classmethod
    def from_histograms(cls, histograms: Sequence[Floats], tilt: float = 0) -> Self:
        """Tabulate the results of `build_histogram`, with the probability of a value v scaled by exp(tilt * v)."""
        tables = cls(
            np.empty((len(histograms), len(TILTS), 3)), np.empty((len(histograms), 2, 2)), np.empty(len(histograms))
        )
        for index, (values, counts) in enumerate(histograms):
            probabilities = counts * np.exp(np.maximum(tilt * values - (tilt * values).max(), -600))
            probabilities /= probabilities.sum()
            tables.means[index] = mean = probabilities @ values
            tables.edges[index] = np.column_stack([np.abs(values - mean), np.log(probabilities)])[[0, -1]]
            _tabulate_cumulants(values - mean, probabilities, tables.cumulants[index])
        return tables

    @property
    def pooled_variance(self) -> float:
        """The variance of the first distribution."""
        return float(self.cumulants[0, _CENTER, 2])

    @property
    def variances(self) -> Floats:
        """The variance of each distribution."""
        return self.cumulants[:, _CENTER, 2]

    def solve_tilt(self, mean: float) -> tuple[float, float]:
        """Return the tilt that adds `mean` to the first distribution's mean, and the variance under it."""
        _, slopes, variances = self.cumulants[0].T
        tilt = float(np.interp(mean, slopes, TILTS))
        return tilt, float(np.interp(tilt, TILTS, variances))


def build_histogram(values: Floats) -> Floats:
    """Return the mean and the count of each occupied bin, with shape (2, bins). Bins widen towards the outliers."""
    return build_histograms(values, np.zeros(len(values), np.int16), 0)[0]


def build_histograms(values: Floats, classes: Ints, class_count: int) -> list[Floats]:
    """Return `build_histogram` of all values, and then of each class from 1 to `class_count`. NaN is skipped."""
    values = np.ascontiguousarray(values, float)
    tables = _count_bins(values, _compute_positions(values), classes, class_count)
    occupied = (table[table[:, 1] > 0].T for table in tables)
    return [np.array([sums / counts, counts]) for sums, counts in occupied]


@vectorized
def _compute_positions(values: Floats) -> Floats:
    """Return the inverse hyperbolic sines."""
    positions = np.empty(len(values), np.float32)
    for index in range(len(values)):
        value = values[index]
        position = math.copysign(compute_log(abs(value) + math.sqrt(value * value + 1)), value)
        positions[index] = math.nan if math.isnan(value) else position
    return positions


@kernel
def _count_bins(values: Floats, positions: Floats, classes: Ints, class_count: int) -> Floats:
    """Return the sum and the count of the values, with shape (1 + class_count, bins, 2)."""
    low, high = np.full(class_count + 1, np.inf, np.float32), np.full(class_count + 1, -np.inf, np.float32)
    for index in range(len(values)):
        row, position = np.uint16(classes[index]), positions[index]
        if position < low[row]:
            low[row] = position
        if position > high[row]:
            high[row] = position
    low[0], high[0] = low.min(), high.max()
    scales, tables = (_BIN_COUNT - 0.5) / np.maximum(high - low, 1e-9), np.zeros((class_count + 1, _BIN_COUNT, 2))
    for index in range(len(values)):
        position, row = positions[index], np.uint16(classes[index])
        if not math.isnan(position):
            column = np.uint8((position - low[0]) * scales[0])
            tables[0, column, 0] += values[index]
            tables[0, column, 1] += 1
            if row:
                column = np.uint8((position - low[row]) * scales[row])
                tables[row, column, 0] += values[index]
                tables[row, column, 1] += 1
    return tables


@vectorized
def _tabulate_cumulants(values: Floats, probabilities: Floats, cumulants: Floats) -> None:
    for index, tilt in enumerate(TILTS):
        edge = values[-1] if tilt > 0 else values[0]  # Distances from it keep the exponentials from overflowing.
        total = first = second = 0.0
        for row in range(len(values)):
            distance = values[row] - edge
            weight = probabilities[row] * compute_exp(tilt * distance)
            total, first, second = total + weight, first + weight * distance, second + weight * distance**2
        cumulants[index, 0], cumulants[index, 1] = math.log(total) + tilt * edge, first / total + edge
        cumulants[index, 2] = max(second / total - (first / total) ** 2, 0.0)


@inlined
def get_variance(cumulants: Floats, distribution: int) -> float:
    """Return K''(0) of one distribution."""
    return cumulants[distribution, _CENTER, 2]


@inlined
def _evaluate_cgf(cumulants: Floats, terms: Floats, index: int) -> tuple[float, float, float]:
    """Return the sum's K, K' and K'' at the signed grid `index`."""
    k0 = k1 = k2 = 0.0
    for term in range(len(terms)):
        table, count, weight = int(terms[term, 0]), terms[term, 1], terms[term, 2]
        row, offset, k3 = _CENTER + index, 0.0, 0.0
        if weight == -1:
            row = _CENTER - index
        elif weight != 1:  # A cubic from the nearest grid point towards 0.
            tilt = weight * TILTS[row]
            steps = min(int(math.asinh(abs(tilt) / _TILT_SCALE) / _TILT_STEP + 1e-9), _CENTER - 1)
            direction = 1 if tilt > 0 else -1
            row = _CENTER + direction * steps
            offset, width = tilt - TILTS[row], TILTS[row + direction] - TILTS[row]
            k3 = (cumulants[table, row + direction, 2] - cumulants[table, row, 2]) / width
        slope, variance = cumulants[table, row, 1], cumulants[table, row, 2]
        k0 += count * (cumulants[table, row, 0] + offset * (slope + offset * (variance / 2 + offset * k3 / 6)))
        k1 += count * weight * (slope + offset * (variance + offset * k3 / 2))
        k2 += count * weight**2 * (variance + offset * k3)
    return k0, k1, k2


@inlined
def _compute_deviate(tilt: float, cgf: tuple[float, float, float], step: float) -> float:
    """Return Barndorff-Nielsen's r* for a sum equal to K'(tilt), signed so that it grows with |tilt|."""
    root = math.sqrt(2 * max(tilt * cgf[1] - cgf[0], 1e-300))
    slope = 2 * math.sinh(min(abs(tilt) * step / 2, 300.0)) / step if step else abs(tilt)
    return root + math.log(slope * math.sqrt(max(cgf[2], 1e-300)) / root) / root


@inlined
def _get_edge(edges: Floats, terms: Floats, sign: int) -> tuple[float, float]:
    """Return the maximum of `sign` times the sum, and its log probability."""
    distance = log_probability = 0.0
    for term in range(len(terms)):
        table, count, weight = int(terms[term, 0]), terms[term, 1], terms[term, 2]
        side = int(sign * weight > 0)
        distance += count * abs(weight) * edges[table, side, 0]
        log_probability += count * edges[table, side, 1]
    return distance, log_probability


@kernel
def compute_log_tail(cumulants: Floats, terms: Floats, distance: float, sign: int, step: float) -> float:
    """Return log P(sign * sum >= distance + step / 2), for a positive `distance`."""
    low = 0
    if len(terms) == 1 and terms[0, 2] == 1:  # The usual case needs only one lookup in each step of the bisection.
        table, mean = np.uint64(terms[0, 0]), distance / terms[0, 1]
        for bit in range(_GRID_BITS - 1, -1, -1):
            low += (sign * cumulants[table, np.uint64(_CENTER + sign * (low + (1 << bit))), 1] < mean) << bit
    elif len(terms) == 2 and sign == terms[0, 2] == 1 and terms[1, 2] == -1:  # A signed sum needs two.
        first, second = np.uint64(terms[0, 0]), np.uint64(terms[1, 0])
        for bit in range(_GRID_BITS - 1, -1, -1):
            above, below = np.uint64(_CENTER + low + (1 << bit)), np.uint64(_CENTER - low - (1 << bit))
            low += (
                terms[0, 1] * cumulants[first, above, 1] - terms[1, 1] * cumulants[second, below, 1] < distance
            ) << bit
    else:
        for bit in range(_GRID_BITS - 1, -1, -1):
            low += (sign * _evaluate_cgf(cumulants, terms, sign * (low + (1 << bit)))[1] < distance) << bit
    low, high = low or -1, low + 1  # The formula is 0 / 0 at t = 0.
    inner, outer = _evaluate_cgf(cumulants, terms, sign * low), _evaluate_cgf(cumulants, terms, sign * high)
    inner_tilt, outer_tilt = TILTS[_CENTER + sign * low], TILTS[_CENTER + sign * high]
    # The formula fails near the edge of the support, where Chernoff's bound is tight.
    bound = min(outer[0] - abs(outer_tilt) * distance, inner[0] - abs(inner_tilt) * distance if low > 0 else 0.0)
    fraction = (sign * distance - inner[1]) / (outer[1] - inner[1])
    if not 0 <= fraction <= 1:
        return bound
    inner_deviate = math.copysign(1.0, low) * _compute_deviate(inner_tilt, inner, step)
    deviate = inner_deviate + fraction * (_compute_deviate(outer_tilt, outer, step) - inner_deviate)
    return min(compute_log_normal_tail(deviate), bound)


@inlined
def compute_log_p(
    cumulants: Floats, edges: Floats, terms: Floats, score: float, step: float, two_sided: bool, far_step: float
) -> float:
    """Return log P(|sum| >= |score|). Doubling one tail would be far too small for the short tail of a skewed trait.

    `far_step` is the continuity correction of the side that was not observed.
    """
    sign = 1 if score > 0 else -1
    max_distance, min_log_tail = _get_edge(edges, terms, sign)
    # Binning and the adjustment for covariates can move an observed score slightly outside the support.
    distance = min(abs(score), max_distance)
    if not distance > step / 2 + 1e-9:
        return 0.0
    near = max(compute_log_tail(cumulants, terms, distance - step / 2, sign, step), min_log_tail)
    far = compute_log_tail(cumulants, terms, distance - far_step / 2, -sign, far_step) if two_sided else -math.inf
    return min(0.0, max(near, far) + math.log1p(math.exp(-abs(near - far))))


@kernel
def compute_pooled_log_p(
    cumulants: Floats, edges: Floats, score: Floats, counts: Floats, step: float = 0.0, two_sided: bool = True
) -> Floats:
    """Return log p for each `score[j]`, as a sum of `counts[j]` draws from the first distribution."""
    log_p, terms = np.empty(len(score)), np.array([[0.0, 1.0, 1.0]])
    for index in range(len(score)):
        terms[0, 1] = counts[index]
        log_p[index] = compute_log_p(cumulants, edges, terms, score[index], step, two_sided, 0.0)
    return log_p


@kernel
def find_critical_deviates(
    cumulants: Floats,
    edges: Floats,
    counts: Floats,
    sign: int,
    log_alpha: float,
    step: float = 0.0,
    two_sided: bool = True,
) -> Floats:
    """Return for each count a z such that the pooled p exceeds alpha from 0 to `sign` * z * sqrt(count)."""
    deviates, terms = np.full(len(counts), 1e-3), np.array([[0.0, 1.0, 1.0]])
    for index, count in enumerate(counts):
        terms[0, 1], unit = count, sign * math.sqrt(count)
        for growth in (1.5, 1.02):
            while (
                deviates[index] < _MAX_DEVIATE
                and compute_log_p(cumulants, edges, terms, growth * deviates[index] * unit, step, two_sided, 0.0)
                > log_alpha
            ):
                deviates[index] *= growth
    return deviates


@kernel
def compute_mixed_log_p(
    cumulants: Floats,
    edges: Floats,
    score: Floats,
    bounds: Ints,
    terms: Floats,
    step: Floats | float = 0.0,
    two_sided: bool = True,
) -> Floats:
    """Return log p for each `score[j]`, as the sum that `terms[bounds[j]:bounds[j + 1]]` describes."""
    log_p, steps = np.empty(len(score)), np.zeros(len(score)) + step
    for index in range(len(score)):
        log_p[index] = compute_log_p(
            cumulants, edges, terms[bounds[index] : bounds[index + 1]], score[index], steps[index], two_sided, 0.0
        )
    return log_p
