"""The null distribution of a variant's case carrier count: a sum of independent hypergeometrics, one per stratum.

With one stratum its tails are Fisher's exact test. With more they are the exact conditional test of a
common odds ratio (Birch, "The detection of partial association, I: the 2 x 2 case").

Each variant has margins for the strata of its carriers: entries `bounds[j]` to `bounds[j + 1] - 1` of `all_margins`.
"""

import math

import numpy as np

from cnvscale.arrays import Floats, Ints, inlined, kernel

TABLE_FLOOR = 1e-13
"""A p table omits counts whose tail probability is below this. `exact_tails` computes those."""
TIE_TOLERANCE = 1e-7
"""Outcomes whose probabilities differ by less than this relative amount are tied, as in R and SciPy."""
_MIN_WEIGHT = 1e-23

Margins = tuple[Ints, Ints, Ints]
"""One variant's carrier, sample and case counts, each of shape (strata,)."""


@inlined
def get_margins(bounds: Ints, all_margins: Margins, variant: int) -> Margins:
    """Return one variant's margins."""
    first, stop = bounds[variant], bounds[variant + 1]
    return all_margins[0][first:stop], all_margins[1][first:stop], all_margins[2][first:stop]


@inlined
def get_support(carrier_count: int, size: int, case_count: int) -> tuple[int, int]:
    """Return the minimum and maximum case carrier count in a stratum of `size` samples."""
    return max(0, carrier_count + case_count - size), min(carrier_count, case_count)


@inlined
def _compute_pmf_ratio(k: int, carrier_count: int, size: int, case_count: int) -> float:
    """Return P(k + 1) / P(k)."""
    return float(carrier_count - k) * (case_count - k) / ((k + 1.0) * (size - case_count - carrier_count + k + 1))


@inlined
def _find_mode(carrier_count: int, size: int, case_count: int, odds_ratio: float) -> int:
    if odds_ratio == 1:
        return int((carrier_count + 1.0) * (case_count + 1.0) / (size + 2.0))
    low, high = get_support(carrier_count, size, case_count)
    while low < high:
        middle = (low + high) // 2
        if odds_ratio * _compute_pmf_ratio(middle, carrier_count, size, case_count) > 1:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _compute_log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1.0) - math.lgamma(k + 1.0) - math.lgamma(n - k + 1.0)


@kernel
def compute_distribution(margins: Margins, odds_ratio: float, buffer: Floats) -> tuple[int, Floats, float]:
    """Convolve the strata's noncentral hypergeometric distributions, and return (first, weights, log_scale).

    With P the null distribution, P(first + i) * odds_ratio ** (first + i) = weights[i] * exp(log_scale). The weights
    sum to 1, and counts of negligible weight are omitted, so an `odds_ratio` other than 1 moves the window into a
    tail (exponential tilting). `weights` is a view of `buffer`, which has shape (3, total carrier count + 1).
    """
    carrier_counts, sample_counts, case_counts = margins
    row, begin, width, first, log_scale = 0, 0, 1, 0, 0.0
    buffer[0, 0] = 1.0
    for stratum in range(len(carrier_counts)):
        n, size, case_count = carrier_counts[stratum], sample_counts[stratum], case_counts[stratum]
        if n == 0 or case_count == 0:
            continue
        # Row 2 holds this stratum's weights relative to its mode. Rows 0 and 1 alternate as the running convolution.
        min_count, max_count = get_support(n, size, case_count)
        low = high = mode = _find_mode(n, size, case_count, odds_ratio)
        buffer[2, mode] = mass = 1.0
        while high < max_count and buffer[2, high] > _MIN_WEIGHT:
            buffer[2, high + 1] = buffer[2, high] * (odds_ratio * _compute_pmf_ratio(high, n, size, case_count))
            high += 1
            mass += buffer[2, high]
        while low > min_count and buffer[2, low] > _MIN_WEIGHT:
            buffer[2, low - 1] = buffer[2, low] * (1 / (odds_ratio * _compute_pmf_ratio(low - 1, n, size, case_count)))
            low -= 1
            mass += buffer[2, low]
        if odds_ratio != 1:
            log_ways = _compute_log_choose(case_count, mode) + _compute_log_choose(size - case_count, n - mode)
            log_scale += log_ways - _compute_log_choose(size, n) + mode * math.log(odds_ratio) + math.log(mass)

        # Unsigned indices avoid Numba's check for a negative index, which would prevent vectorization.
        source, target = np.uint64(row), np.uint64(1 - row)
        for index in range(width + high - low):
            buffer[target, np.uint64(index)] = 0.0
        for shift in range(high - low + 1):
            weight = buffer[2, low + shift] / mass
            for index in range(width):
                buffer[target, np.uint64(shift + index)] += weight * buffer[source, np.uint64(begin + index)]
        row, begin, width = 1 - row, 0, width + high - low
        while buffer[row, width - 1] < _MIN_WEIGHT:
            width -= 1
        while buffer[row, begin] < _MIN_WEIGHT:
            begin += 1
        first, width = first + low + begin, width - begin
    return first, buffer[row, begin : begin + width], log_scale


@inlined
def _fill_two_sided_p(weights: Floats, p: Floats) -> None:
    """Accumulate outcomes in order of increasing probability: from both ends, as the distribution is unimodal."""
    left, right, total = 0, len(weights) - 1, 0.0
    while left <= right:
        previous_left, previous_right = left, right
        limit = min(weights[left], weights[right]) * (1 + TIE_TOLERANCE)
        while left <= right and weights[left] <= limit:
            total += weights[left]
            left += 1
        while left <= right and weights[right] <= limit:
            total += weights[right]
            right -= 1
        p[previous_left:left] = total
        p[right + 1 : previous_right + 1] = total


@kernel
def compute_p_tables(bounds: Ints, all_margins: Margins, two_sided: bool) -> tuple[Ints, Ints, Floats]:
    """Tabulate each variant's p by case carrier count, and return (first_counts, sizes, concatenated tables).

    A variant's table has `sizes[j]` values and starts at count `first_counts[j]`. Its first and last values apply to
    every count beyond them, and are 0 where p is below TABLE_FLOOR. One-sided p is P(X >= count). Two-sided p sums
    the outcomes that are no more probable than the count.
    """
    variant_count = len(bounds) - 1
    first_counts, sizes = np.empty(variant_count, np.int32), np.empty(variant_count, np.int32)
    values, offset = np.empty(32 * variant_count), 0
    max_width = 1
    for variant in range(variant_count):
        max_width = max(max_width, int(get_margins(bounds, all_margins, variant)[0].sum()) + 1)
    buffer, p = np.empty((3, max_width)), np.empty(max_width)
    for variant in range(variant_count):
        first, weights, _ = compute_distribution(get_margins(bounds, all_margins, variant), 1.0, buffer)
        if two_sided:
            _fill_two_sided_p(weights, p)
        else:
            tail = 0.0
            for index in range(len(weights) - 1, -1, -1):
                tail += weights[index]
                p[index] = tail
        low, high = 0, len(weights)
        while p[high - 1] < TABLE_FLOOR:
            high -= 1
        while low < high and (p[low] < TABLE_FLOOR if two_sided else p[low] > 1 - TABLE_FLOOR):
            low += 1
        first_counts[variant], sizes[variant] = first + low - 1, high - low + 2
        if offset + sizes[variant] > len(values):
            values = np.concatenate((values, np.empty(len(values) + sizes[variant])))
        values[offset], values[offset + sizes[variant] - 1] = 0.0 if two_sided else 1.0, 0.0
        for index in range(low, high):
            values[offset + 1 + index - low] = 1.0 if p[index] > 1 - TABLE_FLOOR else p[index]
        offset += sizes[variant]
    return first_counts, sizes, values[:offset]


@kernel
def compute_moments(bounds: Ints, all_margins: Margins) -> Floats:
    """Return the null mean, variance and third central moment of the case carrier count, with shape (variants, 3)."""
    moments = np.zeros((len(bounds) - 1, 3))
    for variant in range(len(moments)):
        for row in range(bounds[variant], bounds[variant + 1]):
            n, size = float(all_margins[0][row]), all_margins[1][row]
            case_fraction = all_margins[2][row] / size
            variance = n * (size - n) * case_fraction * (1 - case_fraction) / max(size - 1, 1)
            moments[variant, 0] += n * case_fraction
            moments[variant, 1] += variance
            moments[variant, 2] += variance * (size - 2 * n) * (1 - 2 * case_fraction) / max(size - 2, 1)
    return moments
