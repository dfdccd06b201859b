"""The screen without a network: z-tests of dosage and BAF, the kind of imbalance, and the mosaic fraction."""

import numpy as np

from cnvscale.arrays import Floats
from cnvscale.methods.bistream.alleles import MIN_SNP_COUNT, measure_deviations
from cnvscale.methods.bistream.profiles import (
    COPY_NEUTRAL,
    DEVIATION_VARIANCE,
    FRACTIONS,
    GAIN,
    LOSS,
    Profile,
    compute_baf_shift,
    compute_log2_copy_ratio,
    compute_mean_deviation,
)

IMBALANCE_NAMES, PARTIAL = {GAIN: "gain", COPY_NEUTRAL: "copy-neutral", LOSS: "loss"}, "partial"
_MIN_BAF_Z, _MIN_DOSAGE_Z, _MIN_BLOCK_Z, _INTERVAL_Z = 3.5, 5, 6, 1.96
_BLOCK_COUNT, _UNAFFECTED_BLOCK_COUNT = 8, 3


def measure_baf_z(profile: Profile) -> float:
    """Return the z-score of the mean deviation of heterozygous SNPs, or NaN if there are too few."""
    _, deviations = profile.measure_deviations()
    return float(profile.compute_baf_z(np.asarray(deviations.mean()), len(deviations))) if len(deviations) else np.nan


def classify_imbalance(profile: Profile, response: float) -> str | None:
    """Return `partial` or one of `IMBALANCE_NAMES`, or None for a normal chromosome.

    `response` is the change in log2 ratio when the copy number doubles, or NaN if it is unknown.
    """
    if _is_partial(profile):
        return PARTIAL
    min_dosage = _MIN_DOSAGE_Z * profile.dosage_sd
    is_split = measure_baf_z(profile) > _MIN_BAF_Z
    if is_split and not np.isnan(response):
        # Halfway would treat LOH as equally probable, and miss more mosaics.
        min_dosage = response * float(compute_log2_copy_ratio(estimate_baf_fraction(profile, GAIN)[0], GAIN)) / 3
    if abs(profile.dosage) > min_dosage:
        return IMBALANCE_NAMES[GAIN if profile.dosage > 0 else LOSS]
    return IMBALANCE_NAMES[COPY_NEUTRAL] if is_split else None


def _is_partial(profile: Profile) -> bool:
    """Return whether BAF is split in some blocks of heterozygous SNPs, and at most a quarter as much in three."""
    _, deviations = measure_deviations(profile.baf, profile.weights, noise=np.inf)
    if (block_size := len(deviations) // _BLOCK_COUNT) < MIN_SNP_COUNT:
        return False
    means = np.sort([block.mean() for block in np.array_split(deviations, _BLOCK_COUNT)])
    low, high = np.log([means[:_UNAFFECTED_BLOCK_COUNT].mean() / profile.baf_noise, means[-1] / profile.baf_noise])
    return bool(low < high / 4 and high - low > _MIN_BLOCK_Z * np.sqrt(2 * DEVIATION_VARIANCE / block_size))


def estimate_baf_fraction(profile: Profile, copy_change: int) -> Floats:
    """Return the mosaic fraction that explains the mean deviation and its 95% limits, or NaN without enough SNPs."""
    indices, deviations = profile.measure_deviations()
    if not len(indices):
        return np.full(3, np.nan)
    shifts, noise = compute_baf_shift(FRACTIONS, copy_change) * profile.weights[indices].mean(), profile.baf_noise
    expected, high, low = (compute_mean_deviation(shifts, noise * np.exp(z * profile.baf_noise_sd)) for z in (0, 1, -1))
    noise_sd = np.where(deviations.mean() > expected, high - expected, expected - low)
    return _invert_test((deviations.mean() - expected) / np.sqrt(deviations.var() / len(indices) + noise_sd**2 + 1e-12))


def estimate_mosaic_fraction(profile: Profile, copy_change: int, response: float) -> Floats:
    """Return the fraction of cells that have `copy_change`, and its 95% limits.

    BAF is far more precise than dosage. Dosage is used without heterozygous SNPs, and for a loss in over half of the
    cells, whose bands merge with the homozygous ones.
    """
    expected = response * compute_log2_copy_ratio(FRACTIONS, copy_change)
    from_dosage = _invert_test(copy_change * (profile.dosage - expected) / profile.dosage_sd)
    from_baf = estimate_baf_fraction(profile, copy_change)
    return from_dosage if np.isnan(from_baf[0]) or (copy_change == LOSS and from_dosage[0] > 0.5) else from_baf


def _invert_test(z_scores: Floats) -> Floats:
    """Return the estimate and the limits, given observed minus expected in standard errors for each of `FRACTIONS`."""
    if np.isnan(z_scores).any():
        return np.full(3, np.nan)
    return np.interp([0, -_INTERVAL_Z, _INTERVAL_Z], np.maximum.accumulate(-z_scores), FRACTIONS)
