"""The exact conditional test's p at single counts, where a `hypergeometric` table would underflow or cost too much."""

import math

import numpy as np

from cnvscale.arrays import Floats, Ints, inlined, kernel
from cnvscale.stats.hypergeometric import TIE_TOLERANCE, Margins, compute_distribution, get_margins, get_support
from cnvscale.stats.saddlepoint import compute_log_normal_tail, compute_r_star

Support = tuple[int, float, int]
"""The minimum, mean and maximum of the case carrier count under the null."""


@kernel
def _sum_tail(count: int, is_upper: bool, margins: Margins) -> tuple[float, float]:
    """Return log P(count) and the log probability of the tail from `count`, without underflow.

    Bisection finds an odds ratio whose tilted distribution gives `count` a non-negligible weight.
    """
    buffer = np.empty((3, margins[0].sum() + 1))
    low, high = (0.0, 40.0) if is_upper else (-40.0, 0.0)
    while True:
        log_odds = (low + high) / 2
        first, weights, log_scale = compute_distribution(margins, math.exp(log_odds), buffer)
        offset = count - first
        if (0 <= offset < len(weights) and weights[offset] > 1e-8) or high - low < 1e-9:
            break
        low, high = (log_odds, high) if offset > weights.argmax() else (low, log_odds)
    tail = 0.0
    for index in range(offset if is_upper else 0, len(weights) if is_upper else offset + 1):
        tail += weights[index] * math.exp((offset - index) * log_odds)
    log_scale -= count * log_odds
    return log_scale + math.log(weights[offset]), log_scale + math.log(tail)


@inlined
def _fit_tables(log_odds: float, margins: Margins, with_likelihood: bool) -> tuple[float, ...]:
    """Fit each stratum's 2 x 2 table to its margins and this log odds ratio, and return sums over the strata.

    They are the case carrier count minus its null mean, and its variance; then, if `with_likelihood`, the log
    likelihood ratio against the null, and the log ratio of the information about the strata's intercepts.
    """
    carrier_counts, sample_counts, case_counts = margins
    growth = math.expm1(log_odds)
    excess = variance = log_ratio = log_information_ratio = 0.0
    for stratum in range(len(carrier_counts)):
        n, size, case_count = float(carrier_counts[stratum]), float(sample_counts[stratum]), float(case_counts[stratum])
        if not (0 < n < size and 0 < case_count < size):
            continue
        rate = case_count / size
        a, b, c, d = n * rate, n * (1 - rate), (size - n) * rate, (size - n) * (1 - rate)
        # x is the root of (a + x)(d + x) = odds (b - x)(c - x) that keeps all four factors positive.
        slope = size + growth * (b + c)
        x = 2 * growth * b * c / (slope + math.sqrt(max(slope**2 - 4 * growth**2 * b * c, 0.0)))
        x = min(max(x, (1e-12 - 1) * min(a, d)), (1 - 1e-12) * min(b, c))
        carrier_variance, other_variance = (a + x) * (b - x) / n, (c - x) * (d + x) / (size - n)
        excess += x
        variance += carrier_variance * other_variance / (carrier_variance + other_variance)
        if with_likelihood:
            for expected, change in ((a, x), (b, -x), (c, -x), (d, x)):
                log_ratio += (expected + change) * math.log1p(change / expected)
            log_information_ratio += math.log((carrier_variance + other_variance) / (case_count * (1 - rate)))
    return excess, variance, log_ratio, log_information_ratio


@kernel
def _solve_saddlepoint(excess: float, margins: Margins) -> tuple[float, float]:
    """Return the double saddlepoint's log density and r* at a count that exceeds the null mean by `excess`.

    Davison, "Approximate conditional inference in generalized linear models".
    """
    excess = math.copysign(max(abs(excess), 1e-3), excess)  # The formula is 0 / 0 at the mean.
    log_odds, low, high = 0.0, -30.0, 30.0
    for _ in range(100):
        fitted_excess, variance, _, _ = _fit_tables(log_odds, margins, False)
        low, high = (log_odds, high) if fitted_excess < excess else (low, log_odds)
        step = (excess - fitted_excess) / variance
        log_odds = log_odds + step if low <= log_odds + step <= high else (low + high) / 2
        if step**2 * variance < 1e-7:
            break
    _, variance, log_ratio, log_information_ratio = _fit_tables(log_odds, margins, True)
    signed_root = math.copysign(math.sqrt(2 * log_ratio), log_odds)
    r_star = compute_r_star(log_odds, log_ratio, variance) + log_information_ratio / 2 / signed_root
    return -log_ratio - (math.log(2 * math.pi * variance) + log_information_ratio) / 2, r_star


@kernel
def _compute_log_probability(count: int, side: int, support: Support, margins: Margins, approximate: bool) -> float:
    """Return log P(X = count), log P(X >= count) or log P(X <= count), for a `side` of 0, 1 or -1."""
    min_count, mean, max_count = support
    if not approximate:
        return _sum_tail(count, side > 0 if side else count > mean, margins)[abs(side)]
    # Stirling's formula equals 0! = 1 at 0.16, so the approximation is evaluated that far inside the support.
    corrected_count = min(max(count - side / 2, min_count + 0.16), max_count - 0.16)
    log_density, r_star = _solve_saddlepoint(corrected_count - mean, margins)
    return compute_log_normal_tail(side * r_star) if side else log_density


@kernel
def compute_exact_log_p(counts: Ints, bounds: Ints, all_margins: Margins, two_sided: bool, approximate: bool) -> Floats:
    """Return log p for each variant's case carrier count. Shapes and the definition of p are as in `hypergeometric`.

    With `approximate`, use the double saddlepoint. Otherwise sum exactly, which requires each count to lie beyond
    its p table.
    """
    log_p = np.zeros(len(counts))
    for variant in range(len(counts)):
        count, margins = counts[variant], get_margins(bounds, all_margins, variant)
        _, sample_counts, case_counts = margins
        mean, min_count, max_count = 0.0, 0, 0
        for stratum, n in enumerate(margins[0]):
            mean += n * (case_counts[stratum] / max(sample_counts[stratum], 1))
            low, high = get_support(n, sample_counts[stratum], case_counts[stratum])
            min_count, max_count = min_count + low, max_count + high
        support, side = (min_count, mean, max_count), 1 if count > mean or not two_sided else -1
        if side == -1 or count > min_count:
            log_p[variant] = _compute_log_probability(count, side, support, margins, approximate)
        if not two_sided:
            continue
        # The opposite tail starts at the first count that is no more probable. Gallop from the mirror image to it.
        max_log_mass = _compute_log_probability(count, 0, support, margins, approximate) + TIE_TOLERANCE
        inner, sentinel = (int(mean) + 1, min_count - 1) if side == 1 else (int(mean), max_count + 1)
        outer, candidate, stride = sentinel, round(2 * mean - count), side
        while abs(inner - outer) > 1:
            if not min(inner, outer) < candidate < max(inner, outer):
                candidate = (inner + outer) // 2
            if _compute_log_probability(candidate, 0, support, margins, approximate) <= max_log_mass:
                outer, candidate = candidate, candidate + stride
            else:
                inner, candidate = candidate, candidate - stride
            stride *= 2
        if outer != sentinel:
            opposite_tail = _compute_log_probability(outer, -side, support, margins, approximate)
            log_p[variant] = min(0.0, np.logaddexp(log_p[variant], opposite_tail))
    return log_p
