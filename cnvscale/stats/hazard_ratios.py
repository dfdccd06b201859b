"""A genotype's log hazard ratio b per copy, from the risk sets of a Cox model that lacks it.

With the model's coefficients fixed, the partial log likelihood is b O - sum d log(sum f e^(g b)). O is the sum of the
genotypes over the events, and at a time with d events, the samples with genotype g have the fraction f of the risk.
Estimates are rows of (b, lower and upper 95% limit, standard error). b is infinite where the likelihood is monotone,
and NaN where it is constant.
"""

import math

import numpy as np

from cnvscale.arrays import Floats, Ints, inlined, kernel
from cnvscale.stats.odds_ratios import NORMAL_QUANTILE

_LIKELIHOOD_DROP = NORMAL_QUANTILE**2 / 2
_MAX_STEP, _MAX_STEP_COUNT, _TOLERANCE = 2.0, 100, 1e-5
_MIN_COUNT = 1e-6
_MAX_INITIAL, _MAX_LOG_RATIO = 10.0, 300.0
EXPECTED, LOADINGS = 0, 1
"""`terms` has for each time and genotype: d f, and then d f times its mean of each covariate less the risk set's."""


@kernel
def approximate_log_ratios(observed: Floats, expected: Floats, fractions: Floats) -> Floats:
    """Return the estimates for genotypes of 0 and 1 and a constant f, with Wald intervals where b is finite."""
    estimates = np.full((4, len(observed)), np.nan).T  # Each column is contiguous, as a data frame needs it.
    for row in range(len(observed)):
        fraction = max(fractions[row], 1e-12)
        count, odds = expected[row] / fraction, fraction / (1 - fraction)
        if not (expected[row] > 0 and fraction < 1):
            continue
        if observed[row] == 0:
            upper = math.log(math.expm1(_LIKELIHOOD_DROP / count) / odds)
            estimates[row] = -math.inf, -math.inf, upper, math.nan
        elif observed[row] < count:
            beta = math.log(observed[row] / (count - observed[row]) / odds)
            error = 1 / math.sqrt(observed[row] * (1 - observed[row] / count))
            estimates[row] = beta, beta - NORMAL_QUANTILE * error, beta + NORMAL_QUANTILE * error, error
    return estimates


@kernel
def approximate_level_ratios(
    observed: Floats, totals: Floats, bounds: Ints, genotypes: Ints, expected: Floats
) -> Floats:
    """Return the estimates for fractions that are constant over time, and no covariates.

    Variant j has `totals[j]` events, and its genotypes and their expected events are in rows `bounds[j]:bounds[j + 1]`.
    """
    estimates, no_covariates = np.empty((len(observed), 4)), np.empty((0, 0))
    for variant in range(len(observed)):
        first, stop = bounds[variant], bounds[variant + 1]
        levels, terms = np.zeros(stop - first + 1), np.empty((1, stop - first + 1, 1))
        levels[1:], terms[0, 1:, EXPECTED] = genotypes[first:stop], expected[first:stop]
        terms[0, 0, EXPECTED] = max(totals[variant] - expected[first:stop].sum(), 0)
        estimate_log_ratio(terms, levels, observed[variant], np.empty(0), no_covariates, estimates[variant])
    return estimates


@inlined
def _sum_levels(terms: Floats, term: int, levels: Floats, ratios: Floats) -> tuple[float, float, float, float]:
    """Return a term's d, its sum of d f e^(g b), and the mean and variance of g under those weights."""
    count = total = first = second = 0.0
    for level in range(len(levels)):
        weight = terms[term, level, EXPECTED] * ratios[level]
        count, total = count + terms[term, level, EXPECTED], total + weight
        first, second = first + weight * levels[level], second + weight * levels[level] ** 2
    scale = 1 / total
    return count, total, first * scale, max(second * scale - (first * scale) ** 2, 0.0)


@inlined
def _evaluate_likelihood(
    terms: Floats, levels: Floats, observed: float, beta: float, ratios: Floats
) -> tuple[float, float, float]:
    """Return the log likelihood, its slope and the information. Write each level's hazard ratio to `ratios`."""
    for level in range(len(levels)):
        ratios[level] = math.exp(min(max(levels[level] * beta, -_MAX_LOG_RATIO), _MAX_LOG_RATIO))
    value, slope, information = beta * observed, observed, 0.0
    for term in range(len(terms)):
        count, total, mean, variance = _sum_levels(terms, term, levels, ratios)
        value, slope = value - count * math.log(total / count), slope - count * mean
        information += count * variance
    return value, slope, information


@kernel
def _find_limit(terms: Floats, levels: Floats, observed: float, max_value: float, beta: float, ratios: Floats) -> float:
    """Return the profile-likelihood limit on the side of the initial `beta`."""
    for _ in range(_MAX_STEP_COUNT):
        value, slope, _ = _evaluate_likelihood(terms, levels, observed, beta, ratios)
        step = min(max((max_value - _LIKELIHOOD_DROP - value) / slope, -_MAX_STEP), _MAX_STEP)
        beta += step
        if not abs(step) > _TOLERANCE:
            break
    return beta


@kernel
def _find_extreme(terms: Floats, levels: Floats, sign: int, with_value: bool) -> tuple[float, float]:
    """Return the limits of O and of the log likelihood as b goes to `sign` times infinity."""
    total = value = 0.0
    for term in range(len(terms)):
        count, extreme = 0.0, -1
        for level in range(len(levels)):
            count += terms[term, level, EXPECTED]
            if terms[term, level, EXPECTED] > 0 and (extreme < 0 or sign * (levels[level] - levels[extreme]) > 0):
                extreme = level
        total += count * levels[extreme]
        value -= count * math.log(terms[term, extreme, EXPECTED] / count) if with_value else 0.0
    return total, value


@kernel
def estimate_log_ratio(
    terms: Floats, levels: Floats, observed: float, gradient: Floats, root: Floats, estimate: Floats
) -> tuple[float, float]:
    """Write one estimate with a profile-likelihood interval. `levels` are the genotypes, of which the first is 0.

    One Newton step frees the covariates' coefficients. At b = 0 they have this `gradient`, and their inverse
    information is `root` times its transpose. Returns the step's change to b, and the fraction of the
    information on b that the covariates explain.
    """
    low, high = _find_extreme(terms, levels, -1, False)[0], _find_extreme(terms, levels, 1, False)[0]
    estimate[:], ratios, expected = math.nan, np.empty(len(levels)), 0.0
    if high - low < _MIN_COUNT:
        return 0.0, 0.0
    for term in range(len(terms)):
        for level in range(len(levels)):
            expected += terms[term, level, EXPECTED] * levels[level]
    if not low + _MIN_COUNT < observed < high - _MIN_COUNT:
        sign = -1 if observed < (low + high) / 2 else 1
        limit, max_value = _find_extreme(terms, levels, sign, True)
        initial = min(max(sign * math.log(abs(limit - expected) / _LIKELIHOOD_DROP), -_MAX_INITIAL), _MAX_INITIAL)
        estimate[:3] = sign * math.inf
        estimate[1 if sign > 0 else 2] = _find_limit(terms, levels, limit, max_value, initial, ratios)
        return 0.0, 0.0
    log_odds_ratio = math.log((observed - low) / (expected - low) * (high - expected) / (high - observed))
    beta, step = log_odds_ratio / float(levels.max() - levels.min()), _MAX_STEP
    value = information = 0.0
    for _ in range(_MAX_STEP_COUNT):
        value, slope, information = _evaluate_likelihood(terms, levels, observed, beta, ratios)
        bound = 0.5 * abs(step) if slope * step < 0 else _MAX_STEP  # A step back must shrink, or it could cycle.
        step = min(max(slope / information, -bound), bound)
        beta += step
        if not abs(step) > _TOLERANCE:
            break
    product, explained = _project_covariates(terms, levels, ratios, gradient, root)
    remaining = max(information - explained, 0.01 * information)
    for column, sign in ((1, -1), (2, 1)):
        initial = beta + sign * min(2 / math.sqrt(information), 4)
        estimate[column] = _find_limit(terms, levels, observed, value, initial, ratios)
    estimate[0], estimate[3] = beta, 1 / math.sqrt(information)
    move_estimate(estimate, beta + product / remaining, 1 / math.sqrt(remaining))
    return product / remaining, explained / information


@kernel
def _project_covariates(
    terms: Floats, levels: Floats, ratios: Floats, gradient: Floats, root: Floats
) -> tuple[float, float]:
    """Return -C'RR'U and C'RR'C, for the covariates' gradient U and their information C with b, at these `ratios`."""
    scores, cross_information = -gradient, np.zeros(len(gradient))
    for term in range(len(terms)):
        count, total, mean, _ = _sum_levels(terms, term, levels, ratios)
        for level in range(1, len(levels)):  # The non-carriers' loadings are minus the sum of the others'.
            score_factor = (ratios[level] - 1) * count / total
            cross_factor = ((levels[level] - mean) * ratios[level] + mean) * count / total
            for covariate in range(len(gradient)):
                scores[covariate] += score_factor * terms[term, level, LOADINGS + covariate]
                cross_information[covariate] += cross_factor * terms[term, level, LOADINGS + covariate]
    product = explained = 0.0
    for direction in range(root.shape[1]):
        score = loading = 0.0
        for covariate in range(len(gradient)):
            score += scores[covariate] * root[covariate, direction]
            loading += cross_information[covariate] * root[covariate, direction]
        product, explained = product + score * loading, explained + loading**2
    return product, explained


@kernel
def move_estimate(estimate: Floats, beta: float, error: float) -> None:
    """Set b and its standard error, and keep the limits' distances from b in standard errors."""
    for column in (1, 2):
        estimate[column] = beta + (estimate[column] - estimate[0]) * error / estimate[3]
    estimate[0], estimate[3] = beta, error
