"""Log odds from the strata and covariates. They are fitted on the training rows, and returned for every row."""

from collections.abc import Callable

import numpy as np

from cnvscale.arrays import Floats, Mask
from cnvscale.stats.logistic import QuadraticTerm, compute_expit, fit_logistic
from cnvscale.stats.terms import ArrowMatrix, DesignMatrix

type OffsetFitter = Callable[[DesignMatrix, Floats, Mask], Floats]

_WEAK_RIDGE = 0.01
"""Keeps a stratum's coefficient finite if its training samples are all cases or all controls."""
_MIN_STRATUM_VARIANCE = 1e-6


def fit_offset(terms: DesignMatrix, outcome: Floats, is_training: Mask, stratum_ridge: float = _WEAK_RIDGE) -> Floats:
    """Fit a logistic regression. By default strata are fixed effects, so scores compare samples within strata only."""
    initial, ridge = np.zeros(terms.term_count), np.full(terms.term_count, _WEAK_RIDGE)
    ridge[: terms.stratum_count] = stratum_ridge
    penalty = QuadraticTerm(initial, ArrowMatrix.from_diagonal(ridge, terms.stratum_count))
    fit = fit_logistic(terms[is_training], outcome[is_training], initial, quadratic_term=penalty)
    return terms.multiply_coefficients(fit.coefficients)


def fit_predictive_offset(terms: DesignMatrix, outcome: Floats, is_training: Mask) -> Floats:
    """Do as `fit_offset`, but with many strata as random effects, because fixed effects would overfit small ones.

    Their variance is the moment estimate from each stratum's score in the model without strata.
    """
    if not terms.has_many_strata:
        return fit_offset(terms, outcome, is_training)
    pooled = DesignMatrix(np.zeros_like(terms.stratum), 1, terms.values)
    fitted, stratum = compute_expit(fit_offset(pooled, outcome, is_training))[is_training], terms.stratum[is_training]
    score, weight = np.bincount(stratum, outcome[is_training] - fitted), np.bincount(stratum, fitted * (1 - fitted))
    variance = max(float((score @ score - weight.sum()) / (weight @ weight)), _MIN_STRATUM_VARIANCE)
    return fit_offset(terms.append_column(np.ones(len(outcome))), outcome, is_training, 1 / variance)
