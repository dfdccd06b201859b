"""Firth's penalized estimate of a variant's log odds ratio, with its profile-likelihood interval.

Firth, "Bias reduction of maximum likelihood estimates"; Heinze and Schemper, "A solution to the problem of
separation in logistic regression". The null model is an offset, and each of the two groups of `saddlepoint` has one
parameter, its tilt. The log odds ratio is the difference of the tilts, so the cost of a fit is proportional to the
carrier count, not the sample count. Without covariates this is exactly Firth's fit.
"""

import math

import numpy as np

from cnvscale.arrays import Floats, Ints, inlined, kernel
from cnvscale.stats.saddlepoint import MIN_RESIDUAL_FRACTION, compute_cgf, compute_tilted_moments, count_samples

_HALF_CHI_SQUARED_95 = 1.920729410347062
_MAX_STEP = 2.0
_MAX_ITERATIONS = 100

Group = tuple[float, float]
"""A group's multiplicity and its case count."""


@kernel
def _compute_derivatives(bins: Floats, group: Group, tilt: float) -> tuple[float, float, float]:
    """Return the gradient and the (floored) negative curvature of the penalized log likelihood, and K''(tilt)."""
    odds = math.exp(tilt)
    k1 = k2 = k3 = k4 = 0.0  # The first four cumulants of the case count.
    for row in range(len(bins)):
        probability, count = bins[row, 0], bins[row, 1]
        scale = 1 / (1 - probability + probability * odds)
        tilted = probability * odds * scale
        variance = tilted * (1 - probability) * scale
        k1, k2 = k1 + count * tilted, k2 + count * variance
        k3, k4 = k3 + count * variance * (1 - 2 * tilted), k4 + count * variance * (1 - 6 * variance)
    multiplicity, case_count = group
    curvature = multiplicity * k2 - (k4 / k2 - (k3 / k2) ** 2) / 2
    return case_count - multiplicity * k1 + k3 / k2 / 2, max(curvature, multiplicity * k2 / 2), k2


@inlined
def _compute_objective(bins: Floats, group: Group, tilt: float) -> float:
    """Return the penalized log likelihood: case_count * tilt - multiplicity * K(tilt) + log(K''(tilt)) / 2."""
    information = _compute_derivatives(bins, group, tilt)[2]
    return group[1] * tilt - group[0] * compute_cgf(bins, tilt) + math.log(information) / 2


@inlined
def _clip_step(step: float) -> float:
    return min(max(step, -_MAX_STEP), _MAX_STEP)


@kernel
def _fit_tilt(bins: Floats, group: Group) -> tuple[float, float]:
    """Return the tilt that maximizes the penalized likelihood, and its variance, by Newton's method."""
    tilt = 0.0
    for _ in range(_MAX_ITERATIONS):
        gradient, curvature, _ = _compute_derivatives(bins, group, tilt)
        tilt += _clip_step(gradient / curvature)
        if abs(gradient / curvature) < 1e-7:
            break
    return tilt, 1 / curvature


@kernel
def _find_limit(bins: Floats, carriers: Group, others: Group, beta: float, baseline: float, target: float) -> float:
    """Return the log odds ratio at which the profile log likelihood equals `target`, starting from `beta`."""
    for _ in range(_MAX_ITERATIONS):
        for _ in range(_MAX_ITERATIONS):
            gradient, curvature, _ = _compute_derivatives(bins, carriers, baseline + beta)
            other_gradient, other_curvature, _ = _compute_derivatives(bins, others, baseline)
            step = (gradient + other_gradient) / (curvature + other_curvature)
            baseline += _clip_step(step)
            if abs(step) < 1e-7:
                break
        gap = target - _compute_objective(bins, carriers, baseline + beta) - _compute_objective(bins, others, baseline)
        beta += _clip_step(gap / gradient)
        if abs(gap / gradient) < 1e-5:
            break
    return beta


@kernel
def estimate_firth_effects(
    score: Floats, offsets: Ints, all_bins: Floats, leverage: Floats, with_interval: bool
) -> Floats:
    """Return (log odds ratio, lower 95% limit, upper 95% limit, standard error), with shape (variants, 4).

    The arrays are as in `saddlepoint.compute_full_log_p`. The standard error comes from the curvature of the
    penalized likelihood. The row of an untestable variant is NaN, as are the limits unless `with_interval`.
    """
    effects = np.full((len(score), 4), np.nan)
    for variant in range(len(score)):
        bins = all_bins[offsets[variant] : offsets[variant + 1]]
        (mean, information), size = compute_tilted_moments(bins, 0.0), count_samples(bins)
        if leverage[variant] > 1 - MIN_RESIDUAL_FRACTION or information < 1e-7:
            continue
        multiplicity = (1 - leverage[variant]) / max(leverage[variant], 1e-8)
        carriers = 1.0, min(max(mean + score[variant], 0.0), size)
        others = multiplicity, min(max(multiplicity * mean - score[variant], 0.0), multiplicity * size)
        (tilt, variance), (baseline, other_variance) = _fit_tilt(bins, carriers), _fit_tilt(bins, others)
        effects[variant, 0] = beta = tilt - baseline
        effects[variant, 3] = standard_error = math.sqrt(variance + other_variance)
        if with_interval:
            maximum = _compute_objective(bins, carriers, tilt) + _compute_objective(bins, others, baseline)
            target, half_width = maximum - _HALF_CHI_SQUARED_95, min(2 * standard_error, 5.0)
            effects[variant, 1] = _find_limit(bins, carriers, others, beta - half_width, baseline, target)
            effects[variant, 2] = _find_limit(bins, carriers, others, beta + half_width, baseline, target)
    return effects
