"""The log odds ratio per copy of a genotype with several values, and a test that two groups have the same one."""

import math

import numpy as np

from cnvscale.arrays import Floats, Ints, kernel
from cnvscale.stats import saddlepoint
from cnvscale.stats.binned_logistic import COUNT, GENOTYPE, INTERCEPT, PROBABILITY, TERM_COUNT, complete_rows, fit_terms
from cnvscale.stats.odds_ratios import NORMAL_QUANTILE

type BinnedVariants = tuple[Ints, Floats, Floats, Floats, Floats]
"""The bounds of each variant's rows, those rows, and each variant's other arguments of `complete_rows`."""

_MAX_STEP, _MAX_ITERATIONS = 2.0, 100
_MAX_ROOT_CORRECTION, _MAX_LOST_FRACTION = 1.0, 0.9


@kernel
def _solve_tilt(levels: Floats, multiplicity: float, score: float) -> tuple[float, float]:
    """Return the estimate and its variance in one group, after adding pseudocounts with a score of 0."""
    low = high = cases = controls = max_genotype = 0.0
    for row in range(len(levels)):
        genotype, case_count, control_count = levels[row, 0], levels[row, 1], levels[row, 2]
        low += min(-genotype * case_count, genotype * control_count)
        high += max(-genotype * case_count, genotype * control_count)
        cases, controls, max_genotype = cases + case_count, controls + control_count, max(max_genotype, abs(genotype))
    score = min(max(score, multiplicity * low), multiplicity * high)
    case_scale = multiplicity + min(multiplicity, 0.5 / cases)
    control_scale = multiplicity + min(multiplicity, 0.5 / controls)
    tilt, information, low, high = 0.0, 0.0, -math.inf, math.inf
    for _ in range(_MAX_ITERATIONS):
        gradient, information = score, 0.0
        for row in range(len(levels)):
            genotype, growth = levels[row, 0], math.expm1(min(levels[row, 0] * tilt, 100.0))
            case_count, control_count = levels[row, 1] * case_scale, levels[row, 2] * control_scale
            scale = 1 / (case_count * (1 + growth) + control_count)
            weight = genotype * case_count * control_count * scale
            gradient -= weight * growth
            information += weight * genotype * (1 + growth) * (case_count + control_count) * scale
        low, high = (tilt, high) if gradient > 0 else (low, tilt)
        step = gradient / information
        tilt += min(max(step, -_MAX_STEP / max_genotype), _MAX_STEP / max_genotype)
        if abs(step) < 1e-4:
            break
        if not low < tilt < high:
            tilt = (low + high) / 2
    return tilt, 1 / information


@kernel
def approximate_valued_effects(score: Floats, leverage: Floats, offsets: Ints, all_levels: Floats) -> Floats:
    """Return the estimates and standard errors of `estimate_score_effects`, from a table with a row for each genotype.

    The rows `all_levels[offsets[j]:offsets[j + 1]]` are variant j's genotypes and their expected cases and controls.
    """
    effects = np.empty((2, len(score)))
    for variant in range(len(score)):
        levels = all_levels[offsets[variant] : offsets[variant + 1]]
        multiplicity = (1 - leverage[variant]) / max(leverage[variant], 1e-8)
        tilt, variance = _solve_tilt(levels, 1.0, score[variant])
        baseline, other_variance = _solve_tilt(levels, multiplicity, -score[variant])
        effects[0, variant], effects[1, variant] = tilt - baseline, math.sqrt(variance + other_variance)
    return effects


@kernel
def _build_regression(variants: BinnedVariants, variant: int) -> tuple[Floats, Floats]:
    offsets, rows, null_scores, score, variance = variants
    samples = rows[offsets[variant] : offsets[variant + 1]].copy()
    return complete_rows(samples, null_scores[variant], score[variant], variance[variant])


@kernel
def _find_limit(rows: Floats, scores: Floats, maximum: Floats, target: float, distance: float) -> float:
    """Return the log odds ratio at which the profile log likelihood is `target`. `distance` is an initial guess."""
    coefficients, inner, outer = maximum.copy(), 0.0, math.inf
    for _ in range(_MAX_ITERATIONS):
        coefficients[GENOTYPE] = maximum[GENOTYPE] + distance
        fit = fit_terms(rows, scores, coefficients, GENOTYPE, True)
        if math.isnan(fit.log_likelihood):
            return math.copysign(math.inf, distance)
        inner, outer = (abs(distance), outer) if fit.log_likelihood > target else (inner, abs(distance))
        step = (target - fit.log_likelihood) / fit.gradient
        if abs(step) < 1e-5:
            return coefficients[GENOTYPE] + step
        length = abs(distance) + min(step * np.sign(distance), _MAX_STEP)
        # The penalized likelihood need not be concave.
        distance = math.copysign(length if inner < length < outer else min((inner + outer) / 2, inner + 1), distance)
    return coefficients[GENOTYPE]


@kernel
def estimate_valued_firth_effects(variants: BinnedVariants, with_interval: bool) -> Floats:
    """Do as `estimate_firth_effects`, for testable variants. A row is NaN if its fit has no maximum."""
    effects = np.full((len(variants[0]) - 1, 4), np.nan)
    for variant in range(len(effects)):
        (rows, scores), coefficients = _build_regression(variants, variant), np.zeros(TERM_COUNT)
        fit = fit_terms(rows, scores, coefficients, TERM_COUNT, True)
        if math.isnan(fit.log_likelihood):
            continue
        effects[variant, 0], effects[variant, 3] = coefficients[GENOTYPE], fit.information**-0.5
        if with_interval:
            target, half_width = fit.log_likelihood - NORMAL_QUANTILE**2 / 2, min(2 * effects[variant, 3], 5.0)
            effects[variant, 1] = _find_limit(rows, scores, coefficients, target, -half_width)
            effects[variant, 2] = _find_limit(rows, scores, coefficients, target, half_width)
    return effects


@kernel
def compare_valued_effects(first: BinnedVariants, second: BinnedVariants) -> Floats:
    """Return each testable variant's two-sided log p of equal effects, as `compute_interaction_log_p` does."""
    log_p = np.zeros(len(first[0]) - 1)
    for variant in range(len(log_p)):
        if _has_reliable_null(first, variant) and _has_reliable_null(second, variant):
            log_p[variant] = _test_interaction(_build_regression(first, variant), _build_regression(second, variant))
    return log_p


@kernel
def _has_reliable_null(variants: BinnedVariants, variant: int) -> bool:
    """Return False if nearly all cases or controls are missing, as one Newton step then does not refit the null."""
    rows, excess = variants[1][variants[0][variant] : variants[0][variant + 1]], variants[2][variant, INTERCEPT]
    cases = (rows[:, COUNT] * rows[:, PROBABILITY]).sum()
    return bool(-_MAX_LOST_FRACTION * cases < excess < _MAX_LOST_FRACTION * (rows[:, COUNT].sum() - cases))


@kernel
def _test_interaction(first: tuple[Floats, Floats], second: tuple[Floats, Floats]) -> float:
    """Return log p of the first group's sum of genotypes over its cases, given the total of both groups."""
    (rows, scores), (other_rows, other_scores) = first, second
    coefficients, other_coefficients = np.zeros(TERM_COUNT), np.zeros(TERM_COUNT)
    span, max_genotype = 0, 0
    for group in (rows, other_rows):
        for row in range(len(group)):
            genotype = abs(int(group[row, GENOTYPE])) * (group[row, COUNT] > 0)
            span, max_genotype = math.gcd(span, genotype), max(max_genotype, genotype)
    beta, low, high = 0.0, -math.inf, math.inf
    for _ in range(_MAX_ITERATIONS):
        coefficients[GENOTYPE] = other_coefficients[GENOTYPE] = beta
        null = fit_terms(rows, scores, coefficients, GENOTYPE, False)
        other_null = fit_terms(other_rows, other_scores, other_coefficients, GENOTYPE, False)
        gradient, information = null.gradient + other_null.gradient, null.information + other_null.information
        if gradient**2 < 1e-8 * information or math.isnan(null.log_likelihood + other_null.log_likelihood):
            break
        low, high = (beta, high) if gradient > 0 else (low, beta)
        beta += min(max(gradient / information, -_MAX_STEP / max_genotype), _MAX_STEP / max_genotype)
        if not low < beta < high:
            beta = (low + high) / 2
    excess = null.gradient - gradient * null.information / information
    if not abs(excess) > span / 2 + 0.01 * math.sqrt(null.information * other_null.information / information):
        return 0.0
    # The continuity correction moves half a lattice step between the groups, so the null likelihood stays the same.
    scores[GENOTYPE] -= math.copysign(span / 2, excess)
    other_scores[GENOTYPE] += math.copysign(span / 2, excess)
    fit = fit_terms(rows, scores, coefficients, TERM_COUNT, False)
    other_fit = fit_terms(other_rows, other_scores, other_coefficients, TERM_COUNT, False)
    gain = fit.log_likelihood + other_fit.log_likelihood - null.log_likelihood - other_null.log_likelihood
    if not gain > 0:
        return 0.0
    log_ratio = fit.log_determinant + other_fit.log_determinant - null.log_determinant - other_null.log_determinant
    variance = math.exp(log_ratio) * null.information * other_null.information / information
    difference = coefficients[GENOTYPE] - other_coefficients[GENOTYPE]
    z = saddlepoint.compute_r_star(difference * span, gain, variance / span**2)
    # Near separation the estimates diverge, and so does the correction to the likelihood root.
    z = min(z if difference > 0 else -z, math.sqrt(2 * gain) + _MAX_ROOT_CORRECTION)
    return min(0.0, math.log(2) + saddlepoint.compute_log_normal_tail(z))
