"""The double-saddlepoint form of Zelen's test that two groups have the same odds ratio."""

import math

import numpy as np

from cnvscale.arrays import Floats, Ints, kernel
from cnvscale.stats import saddlepoint

_SIGNS = (1, -1, -1, 1)
"""The interaction contrast of the first group's carriers and non-carriers, and then the second group's."""


@kernel
def compute_interaction_log_p(
    first: tuple[Floats, Ints, Floats, Floats], second: tuple[Floats, Ints, Floats, Floats]
) -> Floats:
    """Return each variant's two-sided log p from each group's (score, bounds, bins, leverage), as in `saddlepoint`."""
    log_p = np.zeros(len(first[0]))
    scales, case_counts, sample_counts = np.empty(4), np.empty(4), np.empty(4)
    for variant in range(len(log_p)):
        if max(first[3][variant], second[3][variant]) > 1 - saddlepoint.MIN_RESIDUAL_FRACTION:
            continue
        bins = (
            first[2][first[1][variant] : first[1][variant + 1]],
            second[2][second[1][variant] : second[1][variant + 1]],
        )
        for group, (score, _, _, leverage) in enumerate((first, second)):
            size, mean = saddlepoint.count_samples(bins[group]), saddlepoint.compute_tilted_moments(bins[group], 0.0)[0]
            scales[2 * group], scales[2 * group + 1] = 1, 1 / max(leverage[variant], 1e-8) - 1
            for index, excess in ((2 * group, score[variant]), (2 * group + 1, -score[variant])):
                sample_counts[index] = scales[index] * size
                case_counts[index] = min(max(scales[index] * mean + excess, 0), sample_counts[index])
        log_p[variant] = _compute_conditional_log_p(bins, scales, case_counts, sample_counts - case_counts)
    return log_p


@kernel
def _fit_shifted_table(
    bins: tuple[Floats, Floats], scales: Floats, case_counts: Floats, shift: float
) -> tuple[float, float, float, float]:
    """Fit the four subgroups freely, with `shift` cases moved in the one direction that keeps all margins.

    Return the interaction, the log-likelihood gain, and the product and the sum of reciprocals of the variances.
    """
    interaction, gain, product, reciprocal_sum = 0.0, 0.0, 1.0, 0.0
    for index in range(4):
        cases = (case_counts[index] + _SIGNS[index] * shift) / scales[index]
        tilt, subgroup_gain, variance = saddlepoint.solve_tilt(bins[index // 2], cases)
        interaction, gain = interaction + _SIGNS[index] * tilt, gain + scales[index] * subgroup_gain
        product, reciprocal_sum = product * variance, reciprocal_sum + 1 / (scales[index] * variance)
    return interaction, gain, product, reciprocal_sum


@kernel
def _compute_conditional_log_p(bins: tuple[Floats, Floats], scales: Floats, cases: Floats, controls: Floats) -> float:
    """Return log p of the first group's case carriers, given a common odds ratio."""
    low, high = -min(cases[0], controls[1], controls[2], cases[3]), min(controls[0], cases[1], cases[2], controls[3])
    if high - low < 0.6:
        return 0.0
    shift = (low + high) / 2
    for _ in range(100):
        interaction, null_gain, null_product, reciprocal_sum = _fit_shifted_table(bins, scales, cases, shift)
        if abs(interaction) < 1e-5 or high - low < 1e-9:
            break
        low, high = (shift, high) if interaction < 0 else (low, shift)
        shift -= interaction / reciprocal_sum
        if not low < shift < high:
            shift = (low + high) / 2
    if abs(shift) < 0.5 + 0.01 / math.sqrt(reciprocal_sum):
        return 0.0
    interaction, gain, product, _ = _fit_shifted_table(bins, scales, cases, math.copysign(0.5, shift))
    z = saddlepoint.compute_r_star(interaction, gain - null_gain, product / null_product / reciprocal_sum)
    return min(0.0, math.log(2) + saddlepoint.compute_log_normal_tail(z if interaction > 0 else -z))
