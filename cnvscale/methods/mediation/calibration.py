"""Make a rare CNV's z valid in a Gaussian likelihood, although the response is skewed or heavy-tailed."""

import math

import numpy as np
from scipy import special

from cnvscale.arrays import Floats, kernel
from cnvscale.methods.mediation.correlation import normalize_rows, residualize_rows
from cnvscale.stats.terms import DesignMatrix

_MAX_NEWTON_STEPS, _MAX_LOG_ODDS_STEP = 15, 2.0


def compute_adjusted_normal_scores(values: Floats, basis: DesignMatrix, rng: np.random.Generator) -> Floats:
    """Return each row's rank-based inverse normal scores, residualized on `basis` and of unit length.

    Ties are broken at random, because mean ranks would leave a mostly zero row skewed.
    """
    ranks = np.lexsort((rng.random(values.shape), values)).argsort(axis=1)
    return normalize_rows(residualize_rows(special.ndtri((ranks + 0.5) / values.shape[1]), basis))


@kernel
def compute_z_scales(cnvs: Floats, outcome: Floats, fitted: Floats) -> Floats:
    """Return each CNV's logistic likelihood-ratio z over its linear model z, or 1 if that is smaller.

    `cnvs` has adjusted unit-length rows, and `fitted` holds the null model's probabilities of the 0/1 `outcome`.
    With 5% cases, one case among 2 carriers has a linear z of 2.9 and a likelihood-ratio z of 1.8.
    """
    scales, variance = np.ones(len(cnvs)), np.square(outcome - fitted).mean()
    for row in range(len(cnvs)):
        cnv, score, information, max_value = cnvs[row], 0.0, 0.0, 0.0
        for sample in range(len(cnv)):
            score += cnv[sample] * (outcome[sample] - fitted[sample])
            information += cnv[sample] ** 2 * fitted[sample] * (1 - fitted[sample])
            max_value = max(max_value, abs(cnv[sample]))
        if score**2 > variance:
            deviance = _compute_deviance(cnv, outcome, fitted, _MAX_LOG_ODDS_STEP / max_value)
            scales[row] = math.sqrt(min(max(deviance * variance / score**2, 1e-4), 1.0))
        elif information > variance:  # Below a z of 1, the score test approximates the likelihood ratio.
            scales[row] = math.sqrt(variance / information)
    return scales


@kernel
def _compute_deviance(cnv: Floats, outcome: Floats, fitted: Floats, max_step: float) -> float:
    """Return the likelihood-ratio statistic of the slope of `cnv`, with the log odds of `fitted` as the offset."""
    slope = 0.0
    for _ in range(_MAX_NEWTON_STEPS):
        score, information = 0.0, 1e-12
        for sample in range(len(cnv)):
            weight = fitted[sample] * math.exp(slope * cnv[sample])
            probability = weight / (1 - fitted[sample] + weight)
            score += cnv[sample] * (outcome[sample] - probability)
            information += cnv[sample] ** 2 * probability * (1 - probability)
        slope += min(max(score / information, -max_step), max_step)
        if score**2 < 0.01 * information:
            break
    log_ratio = 0.0
    for sample in range(len(cnv)):
        shift = slope * cnv[sample]
        log_ratio += outcome[sample] * shift - math.log1p(fitted[sample] * math.expm1(shift))
    return 2 * log_ratio
