"""A closed-form log odds ratio from a logistic score statistic."""

import math

import numpy as np

from cnvscale.arrays import Floats, Ints, kernel
from cnvscale.stats.saddlepoint import MIN_RESIDUAL_FRACTION

NORMAL_QUANTILE = 1.959963984540054


@kernel
def estimate_score_effects(
    score: Floats, expected: Floats, information: Floats, leverage: Floats, carrier_counts: Ints
) -> Floats:
    """Return rows of (log odds ratio, lower, upper, standard error) with a 95% Wald interval, or NaN if untestable.

    The null model implies a 2x2 table whose expected counts E have the score's mean and variance, and whose observed
    counts O differ from them by the score. With pseudocounts a = min(E, 1/2), the estimate is the contrast of
    log((O + a) / (E + a)), and its variance is the sum of 1 / (O + a). It has the sign of the score and tends to the
    maximum-likelihood estimate. The one-step estimate score / variance would be 100 for one case at 1% prevalence.
    """
    effects = np.full((4, len(score)), np.nan).T  # Each column is contiguous, as a data frame needs it.
    for variant in range(len(score)):
        cases, weight = expected[variant], information[variant]
        if leverage[variant] > 1 - MIN_RESIDUAL_FRACTION or weight < 1e-7:
            continue
        controls = min(cases * weight / max(cases - weight, 1e-300), max(carrier_counts[variant] - cases, weight))
        scale = (1 - leverage[variant]) / max(leverage[variant], 1e-8)
        odds_ratio, variance = 1.0, 0.0
        for count, sign in ((cases, 1), (controls, -1), (scale * cases, -1), (scale * controls, 1)):
            pseudocount = min(count, 0.5)
            observed = max(count + sign * score[variant], 0.0) + pseudocount
            odds_ratio *= observed / (count + pseudocount) if sign > 0 else (count + pseudocount) / observed
            variance += 1 / observed
        beta, error = math.log(odds_ratio), math.sqrt(variance)
        effects[variant] = beta, beta - NORMAL_QUANTILE * error, beta + NORMAL_QUANTILE * error, error
    return effects
