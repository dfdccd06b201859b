"""Maximum likelihood for logistic regression."""

import math
from dataclasses import dataclass

import numpy as np

from cnvscale.arrays import Floats, Mask, vectorized
from cnvscale.stats.elementary import compute_exp
from cnvscale.stats.masked_design import MaskedDesign
from cnvscale.stats.terms import ArrowMatrix, DesignMatrix
from cnvscale.stats.tiles import (
    TILE_SIZE,
    DesignArrays,
    add_tile_products,
    allocate_products,
    get_tile,
    multiply_tile,
    weight_tile,
)

_MAX_ITERATIONS = 60
_TOLERANCE = 1e-10
"""Stop once step'gradient, the squared Newton decrement, is below this. A step would gain half of it in likelihood."""
_MAX_LOG_ODDS = 27
_MIN_PROBABILITY = 1 / (1 + math.exp(_MAX_LOG_ODDS))


@dataclass(frozen=True)
class LogisticFit:
    """Coefficients of shape (terms,), with the log likelihood, its gradient and the Fisher information X'WX at them."""

    coefficients: Floats
    log_likelihood: float
    gradient: Floats
    information: ArrowMatrix


@dataclass(frozen=True)
class QuadraticTerm:
    """The term g'b - b'Ib / 2 in a log likelihood: a ridge penalty, or other samples' expansion about b = 0."""

    gradient: Floats
    information: ArrowMatrix


def compute_expit(log_odds: Floats) -> Floats:
    """Return 1 / (1 + exp(-log_odds)), with the log odds clipped to +/-27 so that the result is never 0 or 1."""
    return 1 / (1 + np.exp(-np.clip(log_odds, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)))


class LogisticLikelihood:
    """That of logit P(outcome = 1) = Xb + offset, plus `quadratic_term`. The arrays have shape (samples,)."""

    def __init__(
        self,
        design: MaskedDesign,
        outcome: Floats,
        offset: Floats | None = None,
        quadratic_term: QuadraticTerm | None = None,
    ) -> None:
        self._design, self._quadratic_term = design, quadratic_term
        self._is_case = outcome == 1
        self._offset = np.empty(0) if offset is None else np.ascontiguousarray(offset, float)
        self.fitted = np.empty(len(outcome))
        """The probabilities at the last coefficients, clipped as in `compute_expit`, and 0 for untested samples."""

    def evaluate_coefficients(self, coefficients: Floats) -> LogisticFit:
        """Make one pass over the samples."""
        arrays = self._design.arrays, self._is_case, self._offset
        total, stratum_sums, products = _evaluate_likelihood(*arrays, coefficients, self.fitted)
        gradient = np.append(stratum_sums[:, -1], products[-1])
        information = ArrowMatrix.from_products(stratum_sums, products)
        if term := self._quadratic_term:
            slope = term.gradient - term.information @ coefficients
            total += float((slope + term.gradient) @ coefficients / 2)
            gradient, information = gradient + slope, information + term.information
        return LogisticFit(coefficients, total, gradient, information)

    def find_maximum(self, fit: LogisticFit) -> LogisticFit:
        """Run Newton's method with step halving from `fit`, which must be the last one that was evaluated.

        Under separation it stops, with finite coefficients, once the likelihood no longer increases.
        """
        previous_decrement = math.inf
        for _ in range(_MAX_ITERATIONS):
            step = fit.information.solve_system(fit.gradient)
            if (decrement := float(step @ fit.gradient)) < _TOLERANCE:
                break
            # For a category without a case, each step divides the decrement by e. Take the remaining steps at once.
            if decrement < 1 and math.isclose(decrement * math.e, previous_decrement, rel_tol=0.05):
                step *= 1 + math.log(decrement / _TOLERANCE)
            previous_decrement = decrement
            for _ in range(_MAX_ITERATIONS):
                trial = self.evaluate_coefficients(fit.coefficients + step)
                if trial.log_likelihood > fit.log_likelihood - 1e-6:
                    break
                step /= 2
            fit = trial
        return fit


def fit_logistic(
    design: DesignMatrix,
    outcome: Floats,
    initial_coefficients: Floats,
    offset: Floats | None = None,
    quadratic_term: QuadraticTerm | None = None,
) -> LogisticFit:
    """Maximize a `LogisticLikelihood`. `outcome` is 0 or 1."""
    likelihood = LogisticLikelihood(MaskedDesign.from_matrix(design), outcome, offset, quadratic_term)
    return likelihood.find_maximum(likelihood.evaluate_coefficients(initial_coefficients))


@vectorized
def _evaluate_likelihood(
    design: DesignArrays, is_case: Mask, offset: Floats, coefficients: Floats, fitted: Floats
) -> tuple[float, Floats, Floats]:
    """Return the log likelihood, and the products of X with w times each column, with w and with the residuals."""
    is_tested, term_count = design[3], len(design[2])
    vectors, stratum_sums, products = allocate_products(design, len(coefficients) - term_count, term_count + 2)
    weight, residual, log_odds, odds = vectors[-2], vectors[-1], np.empty(TILE_SIZE), np.empty(TILE_SIZE)
    total = 0.0
    for start in range(0, len(is_tested), TILE_SIZE):
        first, size = get_tile(start, len(is_tested))
        multiply_tile(design, start, coefficients, term_count, log_odds)
        if len(offset):
            for row in range(size):
                log_odds[row] += offset[first + row]
        for row in range(size):
            odds[row] = compute_exp(-abs(log_odds[row]))  # The odds of the less probable class cannot overflow.
        product, loss = 1.0, 0.0  # A product of TILE_SIZE factors up to 2 is finite, and needs one logarithm.
        for row in range(size):
            mask, outcome = 1.0 if is_tested[first + row] else 0.0, 1.0 if is_case[first + row] else 0.0
            value, max_p = log_odds[row], 1 / (1 + odds[row])
            min_p = odds[row] * max_p
            probability = max_p if value > 0 else min_p
            product *= 1 + mask * odds[row]
            loss += mask * value * ((1.0 if value > 0 else 0.0) - outcome)
            weight[row], residual[row] = mask * min_p * max_p, mask * (outcome - probability)
            fitted[first + row] = mask * min(max(probability, _MIN_PROBABILITY), 1 - _MIN_PROBABILITY)
        total -= loss + math.log(product)
        weight_tile(design, start, vectors)
        add_tile_products(design, start, vectors, term_count, stratum_sums, products)
    return total, stratum_sums, products
