"""Refit a null regression for each variant without the samples whose genotype is missing.

The refit is one Newton step from the full fit, which is exact for least squares. A sweep keeps the remaining samples'
totals in each stratum, and with them the Schur complement of the information matrix. So a missing run costs
O(covariates^2), and a change of the missing set O(covariates^3), for any number of strata.
"""

import math
from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Floats, Ints, inlined, kernel
from cnvscale.genotypes.matrix import GenotypeMatrix
from cnvscale.genotypes.sweeps import decode_event

RESPONSE_COUNT = 2
"""A sample's row holds this many responses r, then its weight w, then w q for the covariates' basis Q."""
_WEIGHT, _LOADINGS = RESPONSE_COUNT, RESPONSE_COUNT + 1
_MIN_PIVOT = 1e-6


class Refit(NamedTuple):
    """With H the hat matrix of the remaining samples. Rows are 0 for a variant with no missing genotype."""

    projection: Floats
    """x'Hr, of shape (variants, responses)."""
    explained: Floats
    """The part of x'Wx that the strata and covariates explain."""
    lost_squares: Floats
    """The decrease in each response's residual sum of squares, of shape (variants, responses)."""


def refit_without_missing(
    matrix: GenotypeMatrix, stratum: Ints, columns: Floats, stratum_weights: Floats, loadings: Floats
) -> Refit:
    """Refit for each variant. `loadings` is x'WQ, and the responses must be orthogonal to the strata and to Q."""
    missing = matrix.get_missing()
    events = matrix.offsets, matrix.events, matrix.values, missing.offsets, missing.events
    return Refit(*_sweep_refits(*events, stratum, columns, stratum_weights, loadings))


@inlined
def _add_outer_product(products: Floats, row: Floats, scale: float) -> None:
    """Add to the rows of `products` for Q their lower triangle, and to the others only the diagonal."""
    for response in range(RESPONSE_COUNT):
        products[response, response] += scale * row[response] ** 2
    for term in range(_LOADINGS, len(row)):
        factor = scale * row[term]
        for other in range(term + 1):
            products[term, other] += factor * row[other]


@inlined
def _substitute_forward(root: Floats, vector: Floats) -> None:
    for term in range(len(vector)):
        total = vector[term]
        for other in range(term):
            total -= root[term, other] * vector[other]
        vector[term] = total * root[term, term]


@inlined
def _factorize_information(products: Floats, root: Floats) -> None:
    """Write the Cholesky factor of I - products, with reciprocals on the diagonal and 0 for a dependent term."""
    for term in range(len(root)):
        for other in range(term + 1):
            total = (term == other) - products[_LOADINGS + term, _LOADINGS + other]
            for inner in range(other):
                total -= root[term, inner] * root[other, inner]
            if other < term:
                root[term, other] = total * root[other, other]
            else:
                root[term, term] = 1 / math.sqrt(total) if total > _MIN_PIVOT else 0.0


@kernel
def _sweep_refits(
    offsets: Ints,
    events: Ints,
    genotypes: Ints | None,
    missing_offsets: Ints,
    missing_events: Ints,
    stratum: Ints,
    columns: Floats,
    stratum_weights: Floats,
    loadings: Floats,
) -> tuple[Floats, Floats, Floats]:
    variant_count, width, term_count = len(loadings), columns.shape[1], loadings.shape[1]
    projection, lost_squares = np.zeros((variant_count, RESPONSE_COUNT)), np.zeros((variant_count, RESPONSE_COUNT))
    explained = np.zeros(variant_count)
    # For each stratum: the remaining samples' weighted mean of each column, their weight, and the carriers' weight.
    means, remaining = np.zeros((len(stratum_weights), width)), stratum_weights.copy()
    carried, inverse = np.zeros(len(remaining)), np.where(remaining > 0, 1 / remaining, 0.0)
    # The cross-products lost within strata, and the sums over strata of carried * means and carried^2 / remaining.
    products, carried_means, between = np.zeros((width, width)), np.zeros(width), 0.0
    root, steps = np.zeros((term_count, term_count)), np.zeros((RESPONSE_COUNT, term_count))
    deviation, centered, missing_count = np.zeros(width), np.zeros(term_count), 0
    for variant in range(variant_count):
        for index in range(missing_offsets[variant], missing_offsets[variant + 1]):
            sample, sign = decode_event(missing_events[index])
            group, weight = stratum[sample], float(columns[sample, _WEIGHT])
            missing_count += sign
            previous, current = remaining[group], remaining[group] - sign * weight
            current_inverse = 1 / current if current > 1e-9 * stratum_weights[group] else 0.0
            between += carried[group] ** 2 * (current_inverse - inverse[group])
            for column in range(width):  # Welford's update, which leaves an empty stratum at its last sample's values.
                deviation[column] = columns[sample, column] / weight - means[group, column]
                change = -sign * weight * current_inverse * deviation[column]
                means[group, column] += change
                carried_means[column] += carried[group] * change
            if inverse[group]:
                _add_outer_product(products, deviation, sign * weight * previous * current_inverse)
            remaining[group], inverse[group] = current, current_inverse
        for index in range(offsets[variant], offsets[variant + 1]):
            sample, sign = decode_event(events[index])
            group, change = stratum[sample], sign * float(columns[sample, _WEIGHT])
            if genotypes is not None:
                change *= genotypes[index]
            between += (2 * carried[group] + change) * change * inverse[group]
            carried[group] += change
            for column in range(width):
                carried_means[column] += change * means[group, column]
        if not missing_count:
            continue
        if missing_offsets[variant] < missing_offsets[variant + 1]:
            _factorize_information(products, root)
            for response in range(RESPONSE_COUNT):
                for term in range(term_count):
                    steps[response, term] = -products[_LOADINGS + term, response]
                _substitute_forward(root, steps[response])
        for term in range(term_count):
            centered[term] = loadings[variant, term] - carried_means[_LOADINGS + term]
        _substitute_forward(root, centered)
        explained[variant] = between
        for response in range(RESPONSE_COUNT):
            projection[variant, response] = carried_means[response]
            lost_squares[variant, response] = products[response, response]
        for term in range(term_count):
            explained[variant] += centered[term] ** 2
            for response in range(RESPONSE_COUNT):
                projection[variant, response] += centered[term] * steps[response, term]
                lost_squares[variant, response] += steps[response, term] ** 2
    return projection, explained, lost_squares
