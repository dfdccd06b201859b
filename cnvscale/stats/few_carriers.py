"""An exact score test for a predictor with few nonzero values, where the likelihood ratio's p can be 10x too small."""

import numpy as np

from cnvscale.arrays import Floats, Ints, kernel
from cnvscale.stats.logistic import compute_expit

_LEVEL_COUNT = 64
_MAX_OPERATION_COUNT = 50_000_000


def compute_exact_score_p(values: Floats, probabilities: Floats, outcome: Floats) -> float | None:
    """Return P(|T - E T| >= |t - E T|) for T = sum(values * y), with independent y ~ Bernoulli(probabilities).

    The arrays have one entry for each sample with a positive value, and t is T at y = `outcome`. The probabilities
    are treated as fixed. Values other than integers up to 64 are rounded up to 64 levels. Return None if the
    convolution would exceed `_MAX_OPERATION_COUNT`.
    """
    is_informative = np.abs(outcome - probabilities) > 1e-9  # The other samples are in strata of only one class.
    if not is_informative.any():
        return 1.0
    values, probabilities, outcome = values[is_informative], probabilities[is_informative], outcome[is_informative]
    are_counts = values.max() <= _LEVEL_COUNT and not (values % 1).any()
    levels = (values if are_counts else np.ceil(values * (_LEVEL_COUNT / values.max()))).astype(np.int64)
    if probabilities.mean() > 0.5:  # The rarer class needs the shorter table.
        probabilities, outcome = 1 - probabilities, 1 - outcome
    mean = levels @ probabilities
    distance = abs(levels @ outcome - mean) - 1e-6
    if len(levels) * (mean + distance) > _MAX_OPERATION_COUNT:
        return None
    pmf = _compute_pmf(levels, probabilities, int(np.ceil(mean + distance)))
    return min(1.0, float(pmf[np.abs(np.arange(len(pmf)) - mean) >= distance].sum()))


def shift_probabilities(values: Floats, probabilities: Floats, score: float) -> Floats:
    """Add the constant to the log odds of `probabilities` that increases E sum(values * y) by `score`."""
    if not score:
        return probabilities
    log_odds, shifts = np.log(probabilities / (1 - probabilities)), np.sinh(np.linspace(-3.5, 3.5, 141))
    scores = [values @ (compute_expit(log_odds + shift) - probabilities) for shift in shifts]
    return compute_expit(log_odds + np.interp(score, scores, shifts))


@kernel
def _compute_pmf(levels: Ints, probabilities: Floats, max_total: int) -> Floats:
    """Return the distribution of min(T, max_total), by convolving one sample at a time."""
    pmf = np.zeros(max_total + 1)
    pmf[0] = 1.0
    for sample, level in enumerate(levels):
        for total in range(max_total - 1, -1, -1):
            pmf[min(total + level, max_total)] += probabilities[sample] * pmf[total]
            pmf[total] *= 1 - probabilities[sample]
    return pmf
