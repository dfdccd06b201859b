"""The distribution of each variant's genotypes over the samples, which determines the shape of its score's tails."""

import numpy as np

from cnvscale.arrays import Floats, kernel
from cnvscale.genotypes.matrix import GenotypeMatrix

CENTER, SKEWNESS, NON_CARRIER_FRACTION, CENTERED_FRACTION, VARIANCE_RATIO, HAS_UNEQUAL_WEIGHTS = range(6)
"""The columns of `describe_genotypes`, for u = genotype - `CENTER` and the samples' weights w:

- `CENTER`: the mean genotype of a common variant, and otherwise 0.
- `SKEWNESS`: sum(w u^3) / sum(w u^2), clipped to [-1, 1].
- `NON_CARRIER_FRACTION`: the non-carriers' part of sum(w u^2).
- `CENTERED_FRACTION`: sum(w u^2) over x'Wx.
- `VARIANCE_RATIO`: the mean squared residual without the missing samples over that with them, and at least 1.
- `HAS_UNEQUAL_WEIGHTS`: 0 if u is 1 or -1 for nearly all carriers, and otherwise 1.
"""
_MAX_UNIT_MEAN_SQUARE = 1.2
_MAX_RARE_LEVERAGE = 0.05
"""A variant is common if its mean explains more of x'Wx. For genotypes of 0 and 1, that is its frequency."""


def describe_genotypes(matrix: GenotypeMatrix, weight: Floats, residual: Floats) -> tuple[Floats, Floats]:
    """Return x'Wx, and an array of shape (variants, 6) with the columns above."""
    total_weight, ratios = float(weight.sum(dtype=float)), np.ones(matrix.variant_count)
    remaining = ratios * total_weight
    if matrix.missing is not None:
        squares = np.square(residual)
        remaining = (remaining - matrix.missing.sum_over_samples(weight)).clip(1e-300)
        lost_fraction = matrix.missing.sum_over_samples(squares) / max(float(squares.sum(dtype=float)), 1e-300)
        ratios = ((1 - lost_fraction) / (remaining / total_weight).clip(1e-9)).clip(1)
    sums = matrix.sum_powers(weight)
    return sums[2].copy(), _compute_shapes(sums, remaining, ratios)


def describe_uncentered_genotypes(matrix: GenotypeMatrix, weight: Floats) -> Floats:
    """Return the array of `describe_genotypes` for a sum over the carriers alone, even if they are common."""
    ones = np.ones(matrix.variant_count)
    return _compute_shapes(matrix.sum_powers(weight), 1e100 * ones, ones)


@kernel
def _compute_shapes(sums: Floats, total_weights: Floats, ratios: Floats) -> Floats:
    shapes = np.empty((len(ratios), 6), np.float32)
    for variant, total in enumerate(total_weights):
        carried, first, second, third = sums[0, variant], sums[1, variant], sums[2, variant], sums[3, variant]
        center = first / total if first**2 > _MAX_RARE_LEVERAGE * total * second else 0.0
        squares = max(second - center * first, 1e-30)
        shapes[variant, CENTER] = center
        shapes[variant, SKEWNESS] = min(max((third - 3 * center * second + 2 * center**2 * first) / squares, -1), 1)
        shapes[variant, NON_CARRIER_FRACTION] = min(max(center**2 * (total - carried) / squares, 0), 1 - 1e-6)
        shapes[variant, CENTERED_FRACTION] = squares / max(second, 1e-30)
        shapes[variant, VARIANCE_RATIO] = ratios[variant]
        shapes[variant, HAS_UNEQUAL_WEIGHTS] = center != 0 or second > _MAX_UNIT_MEAN_SQUARE * carried
    return shapes
