"""A logistic regression on binned samples, which stands for the full fit of a genotype with several values.

The null model is an offset. A row is the samples with one genotype and nearly one fitted probability, so the cost of
a fit does not depend on the sample count. Beside the log odds ratio per copy there are three nuisance terms:

- An intercept and a slope on the null model's log odds. A common variant with a large effect changes both.
- A term that explains as much of the genotype as the other strata and covariates do. For a common variant it is the
  genotype plus symmetric noise. For a rare one it is a tilt that the carriers share with a non-carrier group, as in
  `saddlepoint`.

Without covariates and strata, this is exactly the full fit.
"""

import math
from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Floats, inlined, kernel

INTERCEPT, SLOPE, TILT, GENOTYPE, PROBABILITY, COUNT = range(6)
"""The columns of a row. The first four are the terms, and index the coefficients and scores."""
TERM_COUNT, COLUMN_COUNT = 4, 6
_SLOPE_PENALTY = 0.25
"""The slope is not identified if all samples have one probability, and binning could make its estimate infinite."""
_MAX_STEP, _MAX_ITERATIONS, _TOLERANCE = 2.0, 100, 1e-8
_MIN_LINEAR_MULTIPLICITY = 1000
_MAX_RARE_FRACTION = 0.1
"""A variant is common if its carriers have more of the weight."""


class Fit(NamedTuple):
    """The likelihood at a maximum over the free terms."""

    log_likelihood: float
    """NaN if there is no maximum. The scores are approximate, so with very few cases they may be unattainable."""
    gradient: float
    """The profile likelihood's, in the first term that is not free, or the last term if all are."""
    information: float
    """Likewise."""
    log_determinant: float
    """That of the information on all terms."""


@inlined
def _tilt_probability(rows: Floats, row: int, coefficients: Floats) -> tuple[float, float, float, float]:
    """Return the change in log odds, the factor 1 + p (e^change - 1), the change in p, and the new p (1 - p)."""
    change, probability = 0.0, rows[row, PROBABILITY]
    for term in range(TERM_COUNT):
        change += rows[row, term] * coefficients[term]
    growth = math.expm1(min(max(change, -30.0), 100.0))
    scale = 1 / (1 + probability * growth)
    variance = probability * (1 - probability) * scale
    return change, probability * growth, variance * growth, variance * (1 + growth) * scale


@inlined
def _add_products(matrix: Floats, rows: Floats, row: int, weight: float) -> None:
    for term in range(TERM_COUNT):
        for other in range(term + 1):
            matrix[term, other] += weight * rows[row, term] * rows[row, other]


@inlined
def _factorize_matrix(matrix: Floats, root: Floats) -> float:
    """Write the Cholesky factor of a lower triangle, and return its log determinant."""
    determinant = 1.0
    for term in range(TERM_COUNT):
        for other in range(term + 1):
            total = matrix[term, other]
            for inner in range(other):
                total -= root[term, inner] * root[other, inner]
            if other < term:
                root[term, other] = total / root[other, other]
            else:
                root[term, term] = math.sqrt(max(total, 1e-13 * matrix[term, term], 1e-30))
        determinant *= root[term, term]
    return 2 * math.log(determinant)


@inlined
def _substitute_forward(root: Floats, vector: Floats) -> None:
    for term in range(TERM_COUNT):
        for other in range(term):
            vector[term] -= root[term, other] * vector[other]
        vector[term] /= root[term, term]


@kernel
def _evaluate_likelihood(
    rows: Floats, scores: Floats, coefficients: Floats, is_penalized: bool, root: Floats, gradient: Floats
) -> tuple[float, float]:
    """Write the information's Cholesky factor L and L^-1 gradient. Return the log likelihood and log determinant."""
    information, moments = np.zeros((TERM_COUNT, TERM_COUNT)), np.empty((len(rows), 2))
    information[SLOPE, SLOPE], value = _SLOPE_PENALTY, -_SLOPE_PENALTY * coefficients[SLOPE] ** 2 / 2
    for term in range(TERM_COUNT):
        gradient[term], value = scores[term], value + scores[term] * coefficients[term]
    gradient[SLOPE] -= _SLOPE_PENALTY * coefficients[SLOPE]
    for row in range(len(rows)):
        change, growth, shift, variance = _tilt_probability(rows, row, coefficients)
        count, probability = rows[row, COUNT], rows[row, PROBABILITY]
        value -= count * (math.log1p(growth) + max(change - 100, 0) - probability * change)
        moments[row, 0], moments[row, 1] = probability + shift, variance
        for term in range(TERM_COUNT):
            gradient[term] -= count * shift * rows[row, term]
        _add_products(information, rows, row, count * variance)
    log_determinant = _factorize_matrix(information, root)
    if is_penalized:  # Firth's penalty adds to each row as many samples as its leverage, half of them cases.
        value, vector = value + log_determinant / 2, np.empty(TERM_COUNT)
        for row in range(len(rows)):
            for term in range(TERM_COUNT):
                vector[term] = rows[row, term]
            _substitute_forward(root, vector)
            leverage = 0.0
            for term in range(TERM_COUNT):
                leverage += rows[row, COUNT] * moments[row, 1] * vector[term] ** 2
            for term in range(TERM_COUNT):
                gradient[term] += leverage * (0.5 - moments[row, 0]) * rows[row, term]
            _add_products(information, rows, row, leverage * moments[row, 1])
        _factorize_matrix(information, root)
    _substitute_forward(root, gradient)
    return value, log_determinant


@kernel
def fit_terms(rows: Floats, scores: Floats, coefficients: Floats, free_count: int, is_penalized: bool) -> Fit:
    """Maximize over the first `free_count` of `coefficients`, in place, by Newton's method with step halving.

    `scores` is the gradient where all coefficients are 0. `is_penalized` adds Firth's penalty.
    """
    root, gradient, step = np.empty((TERM_COUNT, TERM_COUNT)), np.empty(TERM_COUNT), np.zeros(TERM_COUNT)
    value = log_determinant = -math.inf
    for _ in range(_MAX_ITERATIONS):
        trial, log_determinant = _evaluate_likelihood(rows, scores, coefficients, is_penalized, root, gradient)
        if not trial > value - 1e-7:
            step /= 2
            coefficients -= step
            continue
        value, decrement, max_change = trial, 0.0, _MAX_STEP
        for term in range(free_count - 1, -1, -1):
            step[term], decrement = gradient[term], decrement + gradient[term] ** 2
            for other in range(term + 1, free_count):
                step[term] -= root[other, term] * step[other]
            step[term] /= root[term, term]
        if decrement < _TOLERANCE:
            break
        for row in range(len(rows)):
            change = 0.0
            for term in range(free_count):
                change += rows[row, term] * step[term]
            max_change = max(max_change, abs(change))
        step *= _MAX_STEP / max_change
        coefficients += step
    else:
        value = math.nan
    last = min(free_count, TERM_COUNT - 1)
    return Fit(value, gradient[last] * root[last, last], root[last, last] ** 2, log_determinant)


@kernel
def _get_score_range(rows: Floats, term: int) -> tuple[float, float]:
    """Return the minimum and the maximum score of a term over all case labels."""
    low = high = 0.0
    for row in range(len(rows)):
        value, probability = rows[row, COUNT] * rows[row, term], rows[row, PROBABILITY]
        low, high = low + min(value, 0) - value * probability, high + max(value, 0) - value * probability
    return low, high


@kernel
def _move_null(rows: Floats, scores: Floats, free_count: int) -> float:
    """Replace the probabilities with those that fit `scores`. Return the change in the mean of the genotype's sum."""
    coefficients, total = np.zeros(TERM_COUNT), 0.0
    fit_terms(rows, scores, coefficients, free_count, False)
    for row in range(len(rows)):
        shift = _tilt_probability(rows, row, coefficients)[2]
        rows[row, PROBABILITY] = min(max(rows[row, PROBABILITY] + shift, 1e-12), 1 - 1e-12)
        total += rows[row, COUNT] * rows[row, GENOTYPE] * shift
    return total


@kernel
def _compute_information(rows: Floats, scores: Floats) -> tuple[float, float]:
    """Return the score and the information of `TILT` after the intercept and the slope, at coefficients of 0."""
    root, gradient = np.empty((TERM_COUNT, TERM_COUNT)), np.empty(TERM_COUNT)
    _evaluate_likelihood(rows, scores, np.zeros(TERM_COUNT), False, root, gradient)
    return gradient[TILT] * root[TILT, TILT], root[TILT, TILT] ** 2


@kernel
def complete_rows(samples: Floats, null_scores: Floats, score: float, variance: float) -> tuple[Floats, Floats]:
    """Return the rows of the regression, and the scores of its terms. In `samples`, `TILT` equals `GENOTYPE`.

    `score` and `variance` are those of the score test. `null_scores` says how its null model differs from that of
    `samples`, whose probabilities are moved to it: the sums of residuals and of residual x slope, and the `shift`.
    """
    remainder, information = _compute_information(samples, null_scores)
    kept_fraction, scores = min(variance / information, 1 - 1e-8), np.zeros(TERM_COUNT)
    if null_scores.any():
        score += null_scores[TILT] - _move_null(samples, null_scores, TILT)
        low, high = _get_score_range(samples, GENOTYPE)
        scores[TILT] = min(max(remainder, low + min(-0.1 * low, 0.5)), high - min(0.1 * high, 0.5))
        score -= _move_null(samples, scores, TILT + 1)
        information = _compute_information(samples, scores)[1]
    low, high = _get_score_range(samples, GENOTYPE)
    scores[TILT], scores[GENOTYPE] = 0, min(max(score, low), high)
    return _add_covariate(samples, scores, information * kept_fraction / (1 - kept_fraction)), scores


@kernel
def _add_covariate(samples: Floats, scores: Floats, extra_information: float) -> Floats:
    """Return rows in which `TILT` is the genotype plus a part with this information that is unrelated to it."""
    total = carried = squares = 0.0
    for row in range(len(samples)):
        weight = samples[row, COUNT] * samples[row, PROBABILITY] * (1 - samples[row, PROBABILITY])
        genotype = samples[row, GENOTYPE]
        total, carried, squares = total + weight, carried + weight * (genotype != 0), squares + weight * genotype**2
    score, noise = scores[GENOTYPE], math.sqrt(extra_information / total)
    # A score of 0 for `TILT` must be attainable.
    if carried > _MAX_RARE_FRACTION * total and abs(score) < noise * total:
        rows = np.concatenate((samples, samples))
        for row in range(len(rows)):
            rows[row, COUNT] /= 2
            rows[row, TILT] += noise if row < len(samples) else -noise
        return rows
    if extra_information > _MIN_LINEAR_MULTIPLICITY * squares:  # The group barely moves: only its information matters.
        others = np.zeros((1, COLUMN_COUNT))
        others[0, TILT], others[0, PROBABILITY], others[0, COUNT] = 1, 0.5, 4 * extra_information
        return np.concatenate((samples, others))
    others = samples[samples[:, GENOTYPE] != 0]
    for row in range(len(others)):
        others[row, INTERCEPT] = others[row, SLOPE] = others[row, GENOTYPE] = 0
        others[row, COUNT] *= extra_information / squares
    low, high = _get_score_range(others, TILT)
    scores[TILT] = score + min(max(-score, low), high)
    return np.concatenate((samples, others))
