"""A quantitative trait's residuals on a common scale, and their empirical distributions.

A *cell* is the samples of one stratum and sex, with the index `stratum * SEX_COUNT + sex`.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from cnvscale.arrays import Array, Floats, Ints, Mask, compute_dense_ranks, inlined, kernel
from cnvscale.association.models.null_fit import NullFit
from cnvscale.association.phenotypes import SEX_COUNT
from cnvscale.stats.empirical_saddlepoint import build_histogram, build_histograms

_MIN_GROUP_SIZE = 20
"""The samples of smaller groups are pooled by sex. This is also the prior's weight in a group's variance."""
_MIN_VARIANCE_RATIO = 0.04
"""Where a group's trait is almost constant, scaling to unit variance would only amplify the covariates' fit."""
_MAX_CLASS_COUNT = 16
_MIN_RESIDUAL_FRACTION = 1e-6
"""A sample that the model fits exactly, such as the only one of its stratum, has no residual to draw."""
_NAN_OR_ZERO = np.array([np.nan, 0])
"""A lookup, because a branch on the missing samples would be mispredicted."""

type Samples = tuple[Ints, Ints, Mask]
"""Each sample's stratum and sex, and whether it is tested."""


@dataclass(frozen=True)
class StandardizedResiduals:
    """Residuals with unit variance in each group of cells. The rows are those of the fit."""

    values: Floats
    """Orthogonal to the strata and covariates. A score x'values has the variance x'(I - H)x."""
    cell_scales: Floats
    """Each cell's divisor, in trait units. It is infinite for an empty cell."""
    cell_groups: Ints
    """Codes of the sets of cells within which `values` can be permuted."""
    distribution: Ints
    """Each sample's index into `histograms`. Many groups are merged into classes with similar tails."""
    histograms: list[Floats]
    """Of the studentized values: first of all samples, and then of each class if there are several."""

    @classmethod
    def from_fit(cls, fit: NullFit, residual: Floats, sex: Ints) -> Self:
        """Standardize the residuals of a least-squares fit."""
        design, leverage = fit.basis.design, fit.basis.compute_leverages(fit.weight)
        samples, max_fractions = (design.stratum, sex, design.is_tested), 1 - 1 / design.gram.diagonal
        cell_sums = _sum_cells(samples, residual, leverage, max_fractions)
        cell, is_small = np.arange(len(cell_sums)), cell_sums[:, 0] < _MIN_GROUP_SIZE
        group, _ = compute_dense_ranks(np.where(is_small, cell % SEX_COUNT, cell + SEX_COUNT))
        sizes, sums, raw_squares, degrees_of_freedom = (np.bincount(group, column) for column in cell_sums.T)

        means, degrees_of_freedom = sums / sizes.clip(1), degrees_of_freedom.clip(1e-9)
        squares = np.maximum(raw_squares - sums * means, 1e-14 * raw_squares)  # Less than that is rounding error.
        pooled = max(squares.sum() / degrees_of_freedom[sizes > 0].sum(), 1e-300)
        shrunk = (squares + _MIN_GROUP_SIZE * pooled) / (degrees_of_freedom + _MIN_GROUP_SIZE)
        scales = np.sqrt(np.maximum(squares / degrees_of_freedom, shrunk).clip(_MIN_VARIANCE_RATIO * pooled))[group]
        values = _scale_cells(samples, residual, means[group], 1 / scales)
        values -= design.fit_least_squares(values)

        free_sums = _studentize_values(samples, values, leverage, max_fractions, studentized := leverage)
        classes = _merge_groups(*(np.bincount(group, column) for column in free_sums.T))
        class_count = int(classes.max()) if classes.max() > 1 else 0
        distribution = expand_cells(samples, classes[group] * (class_count > 0))
        histograms = [build_histogram(np.zeros(1))]
        if classes.any():
            histograms = build_histograms(studentized, distribution, class_count)
        codes = np.where(is_small, 2 * (cell - cell % SEX_COUNT), 2 * cell + 1).astype(np.int32)
        return cls(values, np.where(cell_sums[:, 0] > 0, scales, np.inf), codes, distribution, histograms)


def _merge_groups(sizes: Floats, fourth_powers: Floats) -> Ints:
    """Return each group's class from 1, or 0 if it has no value. Classes are ranges of the fourth moment."""
    order, counts = np.flatnonzero(sizes), sizes.astype(np.int64)
    ranks: Ints = np.arange(len(order))
    if len(order) > _MAX_CLASS_COUNT:
        order = order[np.argsort(fourth_powers[order] / sizes[order], kind="stable")]
        ranks, _ = compute_dense_ranks(
            (np.cumsum(counts[order]) - counts[order] // 2 - 1) * _MAX_CLASS_COUNT // counts.sum()
        )
    classes = np.zeros(len(sizes), np.int16)
    classes[order] = ranks + 1
    return classes


@inlined
def _get_cell(samples: Samples, sample: int) -> np.uint32:
    return np.uint32(samples[0][sample] * SEX_COUNT + samples[1][sample])


@kernel
def _sum_cells(samples: Samples, residual: Floats, leverage: Floats, max_fractions: Floats) -> Floats:
    """Return each cell's size, and its sums of the residuals, their squares and 1 less the hat matrix's diagonal."""
    sums = np.zeros((len(max_fractions) * SEX_COUNT, 4))
    for sample in range(len(residual)):
        cell, mask = _get_cell(samples, sample), 1.0 * samples[2][sample]
        value = residual[sample] * mask
        sums[cell, 0] += mask
        sums[cell, 1] += value
        sums[cell, 2] += value * value
        sums[cell, 3] -= leverage[sample]
    sums[:, 3] += sums[:, 0] * np.repeat(max_fractions, SEX_COUNT)
    return sums


@kernel
def _scale_cells(samples: Samples, residual: Floats, means: Floats, factors: Floats) -> Floats:
    values = np.empty(len(residual))
    for sample in range(len(values)):
        cell = _get_cell(samples, sample)
        values[sample] = (residual[sample] - means[cell]) * factors[cell] * samples[2][sample]
    return values


@kernel
def _studentize_values(
    samples: Samples, values: Floats, leverage: Floats, max_fractions: Floats, result: Floats
) -> Floats:
    """Write `result`, which is NaN for a sample that is untested or fitted exactly, and may be `leverage`.

    Return each cell's number of other samples, and the sum of their fourth powers.
    """
    sums = np.zeros((len(max_fractions) * SEX_COUNT, 2))
    for sample in range(len(values)):
        fraction = (max_fractions[np.uint32(samples[0][sample])] - leverage[sample]) * samples[2][sample]
        is_free, cell = fraction > _MIN_RESIDUAL_FRACTION, _get_cell(samples, sample)
        value = values[sample] / math.sqrt(max(fraction, _MIN_RESIDUAL_FRACTION)) * is_free
        sums[cell, 0] += is_free
        sums[cell, 1] += (value * value) ** 2
        result[sample] = value + _NAN_OR_ZERO[np.uint8(is_free)]
    return sums


@kernel
def expand_cells(samples: Samples, values: Array) -> Array:
    """Return the value of each tested sample's cell, and 0 for the others."""
    result = np.empty(len(samples[0]), values.dtype)
    for sample in range(len(result)):
        result[sample] = values[_get_cell(samples, sample)] * samples[2][sample]
    return result
