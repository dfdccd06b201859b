"""P-values for a score whose genotypes have several values, as sums of weighted draws from empirical distributions.

A *signed sum* has `count` pooled draws, of which the fraction (1 + skewness) / 2 has the weight 1 and the rest -1. It
matches the variance and the third cumulant of any weights with sum(u^3) / sum(u^2) = skewness, and has one table of
critical values for all variants. A *level sum* has each carrier's own weight and distribution.
"""

import math

import numpy as np

from cnvscale.arrays import Floats, Ints, inlined, kernel
from cnvscale.stats.empirical_saddlepoint import compute_log_p, compute_log_tail, get_variance

COUNT_GRID = np.exp2(np.arange(-24, 101) / 4)
SKEWNESS_GRID = np.linspace(-1, 1, 17)
BOUND_EXPONENTS, _MIN_BINDING_LOG_P = np.array([1.04, 1.2]), -25.0
"""For weights that are nearly all 1 or -1, and for others, whose tails can be much lighter than the signed sum's."""


@inlined
def _compute_signed_log_p(
    cumulants: Floats, terms: Floats, distance: float, count: float, skewness: float, step: float
) -> float:
    """The score is not clipped to the support, which can be narrower than that of the weights that it stands for."""
    if not distance > step / 2 + 1e-9:
        return 0.0
    terms[0, 1], terms[1, 1] = count * (1 + skewness) / 2, count * (1 - skewness) / 2
    near = compute_log_tail(cumulants, terms, distance - step / 2, 1, step)
    terms[0, 1], terms[1, 1] = terms[1, 1], terms[0, 1]
    far = compute_log_tail(cumulants, terms, distance, 1, 0.0)
    return min(0.0, max(near, far) + math.log1p(math.exp(-abs(near - far))))


@kernel
def compute_signed_log_p(cumulants: Floats, score: Floats, counts: Floats, skewness: Floats, step: float) -> Floats:
    """Return the two-sided log p of each score as a signed sum."""
    log_p, terms = np.empty(len(score)), np.array([[0.0, 1.0, 1.0], [0.0, 1.0, -1.0]])
    for index, value in enumerate(score):
        signed_skewness = skewness[index] if value > 0 else -skewness[index]
        log_p[index] = _compute_signed_log_p(cumulants, terms, abs(value), counts[index], signed_skewness, step)
    return log_p


def bound_level_log_p(signed_log_p: Floats, exponents: Floats) -> Floats:
    """Return the smallest log p that a level sum may have, so that a screen of the signed sums misses none."""
    return np.where(signed_log_p > _MIN_BINDING_LOG_P, exponents * signed_log_p, -np.inf)


@kernel
def tabulate_critical_deviates(cumulants: Floats, log_alpha: float, exponent: float, step: float) -> Floats:
    """Return z such that `bound_level_log_p` exceeds `log_alpha` from 0 to z sqrt(count), on the two grids."""
    deviates, terms = np.empty((len(COUNT_GRID), len(SKEWNESS_GRID))), np.array([[0.0, 1.0, 1.0], [0.0, 1.0, -1.0]])
    limit = max(log_alpha / exponent, _MIN_BINDING_LOG_P)
    for row, count in enumerate(COUNT_GRID):
        for column, skewness in enumerate(SKEWNESS_GRID):
            z = 1e-3
            for growth in (4.0, 1.3, 1.02):
                while (
                    _compute_signed_log_p(cumulants, terms, growth * z * math.sqrt(count), count, skewness, step)
                    > limit
                ):
                    z *= growth
            deviates[row, column] = z
    return deviates


@kernel
def look_up_critical_deviates(table: Floats, counts: Floats, skewness: Floats) -> Floats:
    """Return the smallest of the four surrounding deviates for negative and for positive sums, with shape (2, rows)."""
    deviates, last = np.zeros((2, len(counts))), len(SKEWNESS_GRID) - 2
    for index in range(len(counts)):
        if counts[index] < COUNT_GRID[0]:
            continue
        row = min(int(4 * math.log2(counts[index] / COUNT_GRID[0])), len(COUNT_GRID) - 2)
        column = min(int((skewness[index] + 1) / 2 * (last + 1)), last)
        for side, first in enumerate((last - column, column)):  # Negating a sum negates its skewness.
            deviates[side, index] = min(
                table[row, first], table[row, first + 1], table[row + 1, first], table[row + 1, first + 1]
            )
    return deviates


@kernel
def compute_level_log_p(
    cumulants: Floats,
    edges: Floats,
    score: Floats,
    counts: Floats,
    centers: Floats,
    non_carrier_fractions: Floats,
    levels: tuple[Ints, Ints, Ints, Floats],
    step: float,
) -> Floats:
    """Return the two-sided log p of each score as a level sum that has the variance of `counts` pooled draws.

    `levels` is from `GenotypeMatrix.list_levels`. A weight is the genotype less the center, also for non-carriers.
    """
    (bounds, groups, genotypes, rows), log_p = levels, np.empty(len(score))
    buffer = np.zeros((np.diff(bounds).max() + 1, 3))
    for index in range(len(score)):
        first, size, center = bounds[index], bounds[index + 1] - bounds[index], centers[index]
        variance, squares, max_weight, min_genotype = 1e-300, 1e-300, abs(center), math.inf
        for term in range(size):
            group, count, weight = groups[first + term], rows[first + term, 1], genotypes[first + term] - center
            buffer[term, 0], buffer[term, 1], buffer[term, 2] = group, count, weight
            squares += count * weight**2
            variance += count * weight**2 * get_variance(cumulants, group)
            max_weight, min_genotype = max(max_weight, abs(weight)), min(min_genotype, abs(genotypes[first + term]))
        fraction = non_carrier_fractions[index]
        buffer[:size, 1] *= (1 - fraction) * counts[index] * get_variance(cumulants, 0) / variance
        if center:
            buffer[size, 0], buffer[size, 1], buffer[size, 2] = 0, fraction * counts[index] / center**2, -center
            size += 1
        buffer[:size, 2] /= max_weight
        # If one carrier has most of the variance, the sum is close to a lattice with the spacing of its weight.
        spacing = step * max(min_genotype / max_weight, min(max_weight**2 / squares, 1.0))
        log_p[index] = compute_log_p(cumulants, edges, buffer[:size], score[index] / max_weight, spacing, True, spacing)
    return log_p
