"""A lower bound on the p-value of a case count, from sums over the carriers."""

import math

import numpy as np

from cnvscale.arrays import Floats, inlined, kernel


def compute_curvature(max_probability: float) -> float:
    """Return c such that -log(1 - p) <= p + c p^2 for every p up to `max_probability`."""
    probability = min(max(max_probability, 0.01), 1 - 1e-13)
    return (-math.log1p(-probability) - probability) / probability**2


@inlined
def compute_max_zero_ratio(mean: float, information: float, curvature: float) -> float:
    """Bound -log P(no case), given `mean` = sum(p), `information` = sum(p (1 - p)) and `compute_curvature`."""
    return mean + curvature * (mean - information)


@inlined
def _compute_poisson_ratio(deficit: float, variance: float) -> float:
    """Return the ratio of a Poisson's lower tail, which bounds that of either tail of any count with this variance."""
    return deficit + (variance - deficit) * math.log1p(-deficit / variance) if deficit < variance else math.inf


@inlined
def _compute_binomial_ratio(excess: float, mean: float, variance: float) -> float:
    """Return the ratio of the binomial with these moments. By Jensen's inequality, its upper tail is the lightest."""
    other_mean = mean * variance / max(mean - variance, 1e-7 * mean)
    if not excess < other_mean:
        return math.inf
    return (mean + excess) * math.log1p(excess / mean) + (other_mean - excess) * math.log1p(-excess / other_mean)


@kernel
def compute_max_log_ratios(
    score: Floats, mean: Floats, information: Floats, leverage: Floats, curvature: float
) -> Floats:
    """Bound the log likelihood ratio of the case count `mean + score`, given at most this `leverage`.

    A tail is then at least Phi(-sqrt(2 ratio)): Zubkov and Serov, "A complete proof of universal inequalities for the
    distribution function of the binomial law". Unequal probabilities make the lower tail lighter than the binomial's,
    so a deficit of cases is bounded separately in the carriers and in the non-carriers of `saddlepoint`.
    """
    log_ratios = np.empty(len(score))
    for index in range(len(score)):
        deficit, variance = -score[index], information[index] * (1 - leverage[index])
        if deficit <= 0:
            log_ratios[index] = _compute_binomial_ratio(score[index], mean[index], variance)
            continue
        # The ratio is convex, so it is below its chord from the mean to a count of 0.
        chord = compute_max_zero_ratio(mean[index], information[index], curvature) * deficit / mean[index]
        log_ratios[index] = min(chord, _compute_poisson_ratio(deficit, information[index]))
        log_ratios[index] += _compute_poisson_ratio(deficit, variance / max(leverage[index], 1e-9))
    return log_ratios
