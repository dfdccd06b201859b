"""Tail probabilities of a logistic score, by the double saddlepoint with the lattice correction.

Skovgaard, "Saddlepoint expansions for conditional distributions". The normal approximation is not usable
here: for 2 cases among 50 carriers, with 500 cases in 500,000, it gives 3e-18 where the exact p is 1.2e-3.

The score S is the case carrier count minus its null mean. `bins` describes the carriers: it has shape (bins, 2), and
each row is a fitted case probability and the number of samples that have it. A *group* is `bins` repeated
`multiplicity` times, and a *tilt* is an offset added to the log odds of all its samples.

`leverage` is the fraction of the score's variance that the strata and covariates explain. It equals that of a stratum
in which the carriers are that fraction of the samples. So the conditioning is modelled by two groups: the carriers,
and non-carriers with the same bins and (1 - leverage) / leverage times the multiplicity.
"""

import math

import numpy as np

from cnvscale.arrays import Floats, Ints, inlined, kernel

MIN_RESIDUAL_FRACTION = 1e-5
"""A variant is not tested if 1 - leverage is below this."""
_MAX_TILT = 40.0
_EPSILON = 1e-9
_MIN_CENTRAL_DEVIATION, _MAX_CENTRAL_Z = 4.5, 3.0


@inlined
def count_samples(bins: Floats) -> float:
    """Return the total number of samples in `bins`."""
    sample_count = 0.0
    for row in range(len(bins)):
        sample_count += bins[row, 1]
    return sample_count


@inlined
def compute_tilted_moments(bins: Floats, tilt: float) -> tuple[float, float]:
    """Return the mean and variance of the case count under `tilt`: K'(tilt) and K''(tilt), for the CGF K."""
    odds, mean, variance = math.exp(tilt) if tilt else 1.0, 0.0, 0.0
    for row in range(len(bins)):
        probability, count = bins[row, 0], bins[row, 1]
        scale = 1 / (1 - probability + probability * odds)
        mean += count * probability * odds * scale
        variance += count * probability * odds * scale * (1 - probability) * scale
    return mean, variance


@inlined
def compute_cgf(bins: Floats, tilt: float) -> float:
    """Return the case count's cumulant generating function, K(tilt) = sum(count * log(1 - p + p * exp(tilt)))."""
    growth, total, product = math.expm1(tilt), 0.0, 1.0
    for row in range(len(bins)):
        if bins[row, 1] != 1:
            total += bins[row, 1] * math.log1p(bins[row, 0] * growth)
            continue
        # Multiply the factors of single-sample bins, and take a logarithm only near overflow or underflow.
        product *= 1 + bins[row, 0] * growth
        if not 1e-200 < product < 1e200:
            total, product = total + math.log(product), 1.0
    return total + math.log(product)


@kernel
def solve_tilt(bins: Floats, case_count: float) -> tuple[float, float, float]:
    """Solve K'(t) = case_count. Return t, the log likelihood ratio t * case_count - K(t), and the variance K''(t)."""
    size = count_samples(bins)
    target = min(max(case_count, _EPSILON * bins[0, 0]), size - _EPSILON * (1 - bins[0, 0]))
    tilt, low, high = 0.0, -_MAX_TILT, _MAX_TILT
    for _ in range(100):
        mean, variance = compute_tilted_moments(bins, tilt)
        if abs(mean - target) < 1e-8 * variance:
            break
        low, high = (tilt, high) if mean < target else (low, tilt)
        # Newton's step on the logit of the mean, which is exact when all probabilities are equal.
        tilt += math.log(target * (size - mean) / (mean * (size - target))) * mean * (1 - mean / size) / variance
        if not low < tilt < high:
            tilt = (low + high) / 2
    return tilt, tilt * target - compute_cgf(bins, tilt), variance


@kernel
def tilt_probabilities(offsets: Ints, all_bins: Floats, means: Floats) -> None:
    """Tilt the bins `all_bins[offsets[j]:offsets[j + 1]]` in place, so that their mean case count is `means[j]`."""
    for variant in range(len(means)):
        bins = all_bins[offsets[variant] : offsets[variant + 1]]
        if len(bins):
            odds = math.exp(solve_tilt(bins, means[variant])[0])
            for row in range(len(bins)):
                bins[row, 0] = min(bins[row, 0] * odds / (1 - bins[row, 0] + bins[row, 0] * odds), 1 - 1e-12)


@inlined
def compute_log_normal_tail(z: float) -> float:
    """Return log P(Z >= z) for a standard normal Z, by the asymptotic series where erfc would underflow."""
    if z < 30:
        return math.log(0.5 * math.erfc(z / math.sqrt(2)))
    return -z * z / 2 - math.log(z * math.sqrt(2 * math.pi)) + math.log1p(-1 / z**2 + 3 / z**4)


@inlined
def compute_r_star(tilt: float, log_ratio: float, information: float) -> float:
    """Return Barndorff-Nielsen's r* = r + log(u / r) / r, which is approximately standard normal.

    r is the signed root of twice the log likelihood ratio. For a lattice, u = 2 sinh(tilt / 2) sqrt(information).
    """
    root = math.copysign(math.sqrt(2 * max(log_ratio, 1e-300)), tilt)
    return root + math.log(2 * math.sinh(tilt / 2) * math.sqrt(information) / root) / root


@kernel
def compute_log_tail(score: float, is_upper: bool, bins: Floats, multiplicity: float, leverage: float) -> float:
    """Return log P(S >= score) if `is_upper`, else log P(S <= score), with a continuity correction of 1/2."""
    mean, variance = compute_tilted_moments(bins, 0.0)
    if leverage > 1 - MIN_RESIDUAL_FRACTION or multiplicity * variance < _EPSILON:
        return 0.0
    other_multiplicity = multiplicity * (1 - leverage) / max(leverage, _EPSILON)
    score += -0.5 if is_upper else 0.5
    if not 0 < mean + score / multiplicity < count_samples(bins):
        return 0.0 if (score < 0) == is_upper else -np.inf
    min_score = 0.01 * math.sqrt(multiplicity * variance * (1 - leverage))  # The formula is 0 / 0 at the mean.
    score = math.copysign(max(abs(score), min_score), score)

    tilt, log_ratio, carrier_variance = solve_tilt(bins, mean + score / multiplicity)
    other_tilt, other_variance = -score / (other_multiplicity * variance), variance
    other_log_ratio = other_tilt**2 * variance / 2
    if abs(other_tilt) > 0.01:  # Below this, the quadratic approximation above suffices.
        other_tilt, other_log_ratio, other_variance = solve_tilt(bins, mean - score / other_multiplicity)
    information = multiplicity * carrier_variance * other_variance / variance * (1 - leverage)
    log_ratio = multiplicity * log_ratio + other_multiplicity * other_log_ratio
    z = compute_r_star(tilt - other_tilt, log_ratio, information)
    # The formula fails beyond the boundary of the support, where Chernoff's bound applies instead.
    return min(compute_log_normal_tail(z if is_upper else -z), -log_ratio if (score > 0) == is_upper else 0.0)


@inlined
def _compute_log_p(score: float, two_sided: bool, bins: Floats, multiplicity: float, leverage: float) -> float:
    if not two_sided:
        return compute_log_tail(score, True, bins, multiplicity, leverage)
    # The nearest lattice point of the opposite sign whose absolute value is at least the score's.
    mirrored = score - math.copysign(math.ceil(2 * abs(score) - 1e-4), score)
    upper = compute_log_tail(max(score, mirrored), True, bins, multiplicity, leverage)
    return min(0.0, np.logaddexp(upper, compute_log_tail(min(score, mirrored), False, bins, multiplicity, leverage)))


@inlined
def _fit_binomial(mean: float, variance: float, bins: Floats) -> float:
    """Set `bins[0, 0]` to the probability of the binomial with this mean and variance, and return its size."""
    bins[0, 0] = min(max(1 - variance / mean, 1e-6), 1 - 1e-12)
    return mean / bins[0, 0]


@kernel
def compute_binomial_log_p(score: Floats, mean: Floats, variance: Floats, leverage: Floats, two_sided: bool) -> Floats:
    """Return log p for each variant, with its case carrier count approximated by a binomial of equal moments.

    `mean` and `variance` are sum(p) and sum(p * (1 - p)) over the carriers. By Jensen's inequality the binomial has
    the lighter tails. The result is therefore too small in the tails and accurate elsewhere, so it is a safe screen.
    """
    log_p, bins = np.zeros(len(score)), np.ones((1, 2))
    for variant in range(len(score)):
        if variance[variant] > _EPSILON:
            multiplicity = _fit_binomial(mean[variant], variance[variant], bins)
            log_p[variant] = _compute_log_p(score[variant], two_sided, bins, multiplicity, leverage[variant])
    return log_p


@kernel
def compute_central_log_p(score: Floats, mean: Floats, variance: Floats, leverage: Floats) -> Floats:
    """Do as `compute_binomial_log_p`, two-sided, but by the faster Cornish-Fisher expansion where that is accurate."""
    log_p, bins = np.zeros(len(score)), np.ones((1, 2))
    for variant, distance in enumerate(np.abs(score)):
        if variance[variant] <= _EPSILON:
            continue
        size, fraction = _fit_binomial(mean[variant], variance[variant], bins), leverage[variant]
        deviation, probability = math.sqrt(variance[variant] * (1 - fraction)), bins[0, 0]
        if deviation < _MIN_CENTRAL_DEVIATION or distance > _MAX_CENTRAL_Z * deviation:
            log_p[variant] = _compute_log_p(score[variant], True, bins, size, fraction)
            continue
        skewness = math.copysign(1.0, score[variant]) * (1 - 2 * probability) * (1 - 2 * fraction) / deviation
        kurtosis = (1 - 6 * probability * (1 - probability)) * (1 - 6 * fraction * (1 - fraction)) / deviation**2
        p = 0.0
        for sign, limit in ((1, distance), (-1, math.ceil(2 * distance - 1e-4) - distance)):
            z = (limit - 0.5) / deviation
            # The last term is Sheppard's correction for the lattice.
            z += -sign * skewness * (z * z - 1) / 6 + z * (
                skewness**2 * (4 * z * z - 7) / 36 - kurtosis * (z * z - 3) / 24 + 1 / (24 * deviation**2)
            )
            p += 0.5 * math.erfc(z / math.sqrt(2))
        log_p[variant] = math.log(min(p, 1.0))
    return log_p


@kernel
def compute_full_log_p(score: Floats, offsets: Ints, all_bins: Floats, leverage: Floats, two_sided: bool) -> Floats:
    """Return log p for each variant j from its carriers' bins, `all_bins[offsets[j]:offsets[j + 1]]`."""
    log_p = np.empty(len(score))
    for variant in range(len(score)):
        bins = all_bins[offsets[variant] : offsets[variant + 1]]
        mean = compute_tilted_moments(bins, 0.0)[0]
        # Projecting out the covariates can move a resample's score slightly outside the support.
        clipped_score = min(max(score[variant], -mean), count_samples(bins) - mean)
        log_p[variant] = _compute_log_p(clipped_score, two_sided, bins, 1.0, leverage[variant])
    return log_p


@kernel
def _compute_log_mass(score: float, is_upper: bool, bins: Floats, leverage: float) -> float:
    """Return log P(S = score), as the difference of two tails."""
    tail = compute_log_tail(score, is_upper, bins, 1.0, leverage)
    further = compute_log_tail(score + (1 if is_upper else -1), is_upper, bins, 1.0, leverage)
    return tail + math.log1p(-math.exp(min(further - tail, -1e-9))) if tail > -np.inf else tail


@kernel
def compute_fisher_log_p(score: Floats, offsets: Ints, all_bins: Floats, leverage: Floats) -> Floats:
    """Do as `compute_full_log_p` by the two-sided rule of Fisher's test: add the counts that are no more probable."""
    log_p = np.empty(len(score))
    for variant in range(len(score)):
        bins = all_bins[offsets[variant] : offsets[variant + 1]]
        mean, size = compute_tilted_moments(bins, 0.0)[0], count_samples(bins)
        observed, is_upper = min(max(score[variant], -mean), size - mean), score[variant] > 0
        limit, sign = _compute_log_mass(observed, is_upper, bins, leverage[variant]) + 1e-6, 1 if is_upper else -1
        # Bisect the distance from the observed count to the nearest one beyond the mean that is no more probable.
        low, high = math.floor(abs(observed)), math.ceil(size) + 2
        while high - low > 1:
            middle = (low + high) // 2
            is_far = _compute_log_mass(observed - sign * middle, not is_upper, bins, leverage[variant]) <= limit
            low, high = (low, middle) if is_far else (middle, high)
        near = compute_log_tail(observed, is_upper, bins, 1.0, leverage[variant])
        far = compute_log_tail(observed - sign * high, not is_upper, bins, 1.0, leverage[variant])
        log_p[variant] = min(0.0, np.logaddexp(near, far))
    return log_p


@kernel
def find_critical_scores(mean: Floats, variance: Floats, leverages: Floats, is_upper: bool, log_alpha: float) -> Floats:
    """Return a conservative critical value c for each variant, or infinity if the variant is untestable.

    Every score whose log tail, as in `compute_binomial_log_p`, is at most `log_alpha` is above c if `is_upper`,
    and otherwise below -c.
    """
    critical_scores, bins = np.full(len(mean), np.inf), np.ones((1, 2))
    sign, previous_z = 1 if is_upper else -1, 0.0
    for variant, leverage in enumerate(leverages):
        if variance[variant] <= _EPSILON or leverage > 1 - MIN_RESIDUAL_FRACTION:
            continue
        size = _fit_binomial(mean[variant], variance[variant], bins)
        standard_deviation = math.sqrt(variance[variant] * (1 - leverage))
        step = max(0.2, 0.1 * standard_deviation)
        # Adjacent variants have similar carriers, so the previous variant's z is within a step or two of this one's.
        c = min(previous_z * standard_deviation, 10 * standard_deviation + 10)
        while c > -10 * step and compute_log_tail(sign * c, is_upper, bins, size, leverage) <= log_alpha:
            c -= step
        while c < 100 * step + 30 and compute_log_tail(sign * (c + step), is_upper, bins, size, leverage) > log_alpha:
            c += step
        critical_scores[variant], previous_z = c, c / standard_deviation
    return critical_scores
