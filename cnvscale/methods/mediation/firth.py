"""Firth's logistic regression on many terms, whose estimates are finite under separation.

Its score equations are those of data with h / 2 more cases and h / 2 more controls at each sample, where h is the
leverage (Firth, "Bias reduction of maximum likelihood estimates"). Unlike `stats.firth`, this refits every coefficient,
as a mediator's depends on whether the CNV is in the model.
"""

import numpy as np

from cnvscale.arrays import Floats
from cnvscale.stats.logistic import compute_expit
from cnvscale.stats.terms import DesignMatrix

_MAX_ITERATIONS = 50
_MAX_LOG_ODDS_STEP = 5
_TOLERANCE = 0.1
"""The largest remaining Newton step of a coefficient, in its standard errors."""


def fit_firth(
    terms: DesignMatrix, outcome: Floats, coefficients: Floats, max_updates: int = _MAX_ITERATIONS
) -> tuple[Floats, Floats]:
    """Fit linearly independent `terms`, starting from `coefficients`, with up to `max_updates` sets of leverages.

    Return all the coefficients, and the standard errors of those of `terms.values`.
    """
    for iteration in range(max_updates + 1):
        fitted = compute_expit(terms.multiply_coefficients(coefficients))
        information = terms.compute_gram(weight := fitted * (1 - fitted))
        stratum_means, complement = information.eliminate_strata()
        covariance, centered = np.linalg.inv(complement), terms.values - stratum_means[terms.stratum]
        standard_errors = np.sqrt(np.diag(covariance))
        if iteration == max_updates:
            break
        variances = 1 / information.diagonal[terms.stratum] + np.einsum("ij,ij->i", centered @ covariance, centered)
        leverage = weight * variances
        gradient = terms.multiply_transposed(outcome - fitted + leverage * (0.5 - fitted))
        step = information.solve_system(gradient)
        if iteration and (np.abs(step[terms.stratum_count :]) < _TOLERANCE * standard_errors).all():
            break
        coefficients = _maximize_likelihood(terms, outcome, leverage, coefficients)
    return coefficients, standard_errors


def _maximize_likelihood(terms: DesignMatrix, outcome: Floats, leverage: Floats, coefficients: Floats) -> Floats:
    """Run Newton's method from `coefficients`, on the data augmented by a fixed `leverage`."""
    log_odds, max_step = terms.multiply_coefficients(coefficients), float(_MAX_LOG_ODDS_STEP)
    for _ in range(_MAX_ITERATIONS):
        fitted = compute_expit(log_odds)
        gradient = terms.multiply_transposed(outcome - fitted + leverage * (0.5 - fitted))
        step = terms.compute_gram(fitted * (1 - fitted) * (1 + leverage)).solve_system(gradient)
        change = terms.multiply_coefficients(step)
        scale = max_step / max(np.abs(change).max(), max_step)
        coefficients, log_odds = coefficients + scale * step, log_odds + scale * change
        if step @ gradient < _TOLERANCE:  # The step's squared length in standard errors.
            break
        max_step *= 0.8 if scale < 1 else 1  # A fixed bound could make the steps alternate around the maximum.
    return coefficients
