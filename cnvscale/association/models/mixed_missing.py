"""Remove each variant's missing samples from the mixed model.

Without the samples m, the precision matrix is the Schur complement A - A[:, m] A[m, m]^-1 A[m, :]. So a product a'Ab
falls by (Aa)[m]' A[m, m]^-1 (Ab)[m], which is a sum over the families that have a missing sample.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask, kernel
from cnvscale.association.models.mixed_fit import MixedFit
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.genotypes.sweeps import decode_event
from cnvscale.stats.block_diagonal import FIRST_MEMBER, FIRST_VALUE, POSITION, SIZE

GENOTYPE, SCALED_GENOTYPE, INTERCEPT, SCALED_INTERCEPT, TESTED, RAW = range(_VECTOR_COUNT := 6)
"""The vectors x, Dx, 1, D1 for D = W^(1/2), and the tested and the raw residuals."""


@dataclass(frozen=True)
class RemainingSamples:
    """For each variant, the mixed model of the samples with a genotype, with the intercept fitted again."""

    shifts: Floats
    """The decrease of the tested and the raw score, of shape (variants, 2)."""
    variance: Floats
    lost_squares: Floats
    """The decrease in the residual sum of squares."""
    weight: Floats
    """The sum of W."""
    lost_scores: Floats
    """The sums of u over the missing samples, of shape (variants, 2)."""
    variance_ratio: Floats
    """The mean of u squared over that of all samples, and at least 1. It is larger if the missing ones are controls."""

    @classmethod
    def from_matrix(
        cls, matrix: GenotypeMatrix, fit: MixedFit, weight: Floats, scores: Floats, quadratic: Floats
    ) -> Self:
        """`scores` holds the tested and the raw u, and `quadratic` is x'Gx."""
        missing, precision, scale = matrix.get_missing(), fit.precision, np.sqrt(weight, dtype=float)
        products = np.column_stack([precision.multiply_values(np.column_stack([scale > 0, scale])), scores])
        events = matrix.offsets, matrix.events, matrix.get_values(), missing.offsets, missing.events
        lost = _sweep_families(*events, precision.members, precision.layout, precision.values, scale, products)
        intercept_weights = scale * products[:, 1]
        total = (intercept_weights.sum() - lost[:, SCALED_INTERCEPT, SCALED_INTERCEPT]).clip(1e-300)
        carried = matrix.sum_over_samples(intercept_weights) - lost[:, SCALED_INTERCEPT, SCALED_GENOTYPE]
        shifts = lost[:, TESTED:, GENOTYPE] - (carried / total)[:, None] * lost[:, TESTED:, INTERCEPT]
        variance = quadratic - lost[:, SCALED_GENOTYPE, SCALED_GENOTYPE] - carried**2 / total
        lost_squares = lost[:, RAW, RAW] + lost[:, RAW, INTERCEPT] ** 2 / total

        columns = np.column_stack([weight, np.square(scores[:, 0]), scores])
        sums, totals = missing.sum_over_samples(columns), columns[:, :2].sum(axis=0, dtype=float).clip(1e-300)
        remaining_weight, remaining_squares = (1 - sums[:, :2] / totals).clip(1e-9).T
        variance_ratio = (remaining_squares / remaining_weight).clip(1)
        return cls(shifts, variance, lost_squares, remaining_weight * totals[0], sums[:, 2:], variance_ratio)


@kernel
def _add_family(
    total: Floats,
    sign: int,
    members: Ints,
    block: Floats,
    states: Ints,
    scale: Floats,
    products: Floats,
    missing: Ints,
    system: Floats,
) -> None:
    """Add `sign` times one family's decrease. `states` holds each member's genotype, and 1 if it is missing."""
    size, count = len(members), 0
    for position in range(size):
        missing[count] = position
        count += states[position, 1]
    width = count + _VECTOR_COUNT
    system[:width, :width] = 0
    for index in range(count):
        first_value = missing[index] * size
        for other in range(index + 1):
            system[index, other] = block[first_value + missing[other]]
        for position in range(size):
            if states[position, 0]:
                product = states[position, 0] * block[first_value + position]
                system[count + GENOTYPE, index] += product
                system[count + SCALED_GENOTYPE, index] += product * scale[members[position]]
        for column in range(products.shape[1]):
            system[count + INTERCEPT + column, index] = products[members[missing[index]], column]
    for pivot in range(count):  # Gaussian elimination of the lower triangle leaves minus the decrease in the corner.
        for row in range(pivot + 1, width):
            factor = system[row, pivot] / system[pivot, pivot]
            for column in range(pivot + 1, row + 1):
                system[row, column] -= factor * system[column, pivot]
    for row in range(_VECTOR_COUNT):
        for column in range(row + 1):
            total[row, column] -= sign * system[count + row, count + column]


@kernel
def _sweep_families(
    offsets: Ints,
    events: Ints,
    genotypes: Ints,
    missing_offsets: Ints,
    missing_events: Ints,
    members: Ints,
    layout: Ints,
    values: Floats,
    scale: Floats,
    products: Floats,
) -> Floats:
    losses, total = np.zeros((len(offsets) - 2, _VECTOR_COUNT, _VECTOR_COUNT)), np.zeros((_VECTOR_COUNT, _VECTOR_COUNT))
    max_size = layout[members[-1], SIZE]
    missing, system = np.empty(max_size + 1, np.int64), np.empty((max_size + _VECTOR_COUNT, max_size + _VECTOR_COUNT))
    # In the order of `members`. A family's flag and its count of missing samples are at its first member.
    states, missing_counts = np.zeros((len(members), 2), np.int8), np.zeros(len(members), np.int32)
    is_changed: Mask = np.zeros(len(members), np.bool_)
    changed = np.empty(len(members), np.int32)

    def add_family(first: int, sign: int) -> None:
        if missing_counts[first]:
            size, first_value = layout[members[first], SIZE], layout[members[first], FIRST_VALUE]
            rows, block = slice(first, first + size), values[first_value : first_value + size * size]
            _add_family(total, sign, members[rows], block, states[rows], scale, products, missing, system)

    for variant in range(len(losses)):
        change_count = 0
        for is_missing in (0, 1):
            bounds, source = (missing_offsets, missing_events) if is_missing else (offsets, events)
            for index in range(bounds[variant], bounds[variant + 1]):
                sample, sign = decode_event(source[index])
                first = layout[sample, FIRST_MEMBER]
                if not is_changed[first]:
                    add_family(first, -1)
                    is_changed[first], changed[change_count] = True, first
                    change_count += 1
                states[first + layout[sample, POSITION], is_missing] += sign if is_missing else sign * genotypes[index]
                missing_counts[first] += sign * is_missing
        for first in changed[:change_count]:
            add_family(first, 1)
            is_changed[first] = False
        losses[variant] = total
    return losses
