"""Binomial proportions with 95% confidence intervals."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from cnvscale.arrays import Floats


def estimate_proportions(successes: ArrayLike, trials: ArrayLike) -> Floats:
    """Return the proportion and its Clopper-Pearson limits along a new first axis. With no trial, they are NaN."""
    hits, total = np.asarray(successes, float), np.asarray(trials, float)
    lower = np.where(hits > 0, betaincinv(hits, total - hits + 1, 0.025), 0)
    upper = np.where(hits < total, betaincinv(hits + 1, total - hits, 0.975), 1)
    return np.where(total > 0, [hits / np.where(total > 0, total, 1), lower, upper], np.nan)


def estimate_penetrance(case_carriers: Floats, carriers: Floats, case_fraction: Floats, prevalence: Floats) -> Floats:
    """Return P(case | carrier) in a population with `prevalence`, and its limits, as `estimate_proportions` does.

    By Bayes' theorem, sampling by case status multiplies the carriers' odds by the odds of `case_fraction` over those
    of `prevalence`. That factor is removed from the carriers' observed odds and from their limits.
    """
    observed = estimate_proportions(case_carriers, carriers)
    cases, controls = observed * prevalence * (1 - case_fraction), (1 - observed) * (1 - prevalence) * case_fraction
    with np.errstate(invalid="ignore"):
        return cases / (cases + controls)
