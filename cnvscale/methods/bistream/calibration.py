"""All that a screen estimates from its training samples besides the network's weights, and its use on new arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cnvscale.arrays import Floats, Mask
from cnvscale.methods.bistream.alleles import GenotypeClusters, estimate_contamination, measure_deviations
from cnvscale.methods.bistream.plain_screen import IMBALANCE_NAMES, PARTIAL, estimate_baf_fraction
from cnvscale.methods.bistream.profiles import DEVIATION_VARIANCE, GAIN, Profile, compute_log2_copy_ratio
from cnvscale.methods.bistream.signals import DosageClassifier, Scaling, Signals

_PRIOR_NOISE_SD = 0.25
"""The standard deviation of log BAF noise among arrays. It matters if few heterozygous SNPs are on other autosomes."""
_MIN_WAVE_SD, _MIN_BAF_RATIO_SD, _DEFAULT_BAF_NOISE = 0.01, 0.02, 0.03
_SMALL_SNP_COUNT, _MIN_DOSAGE_Z = 30, 4
_MIN_CASE_Z, _MIN_CALIBRATING_FRACTION, _RESPONSE_RANGE = 4, 0.1, (0.1, 1.5)


@dataclass(frozen=True)
class NoiseModel:
    """The variation of the chromosome's statistics among controls. The fields are columns of `screen_model`."""

    wave_sd: float
    """The standard deviation of dosage beyond sampling error."""
    baf_noise: float
    """The median of the controls' mean deviations at heterozygous SNPs."""
    baf_ratio: float
    """The median ratio of that deviation to the one on the other autosomes."""
    baf_ratio_sd: float
    """The standard deviation of the ratio's logarithm beyond sampling error."""

    @classmethod
    def from_controls(cls, controls: Signals, scaling: Scaling, clusters: GenotypeClusters) -> Self:
        """Estimate the parameters by medians and moments."""
        dosage, noise = scaling.measure_dosage(controls)
        wave_sd = _estimate_excess_sd(dosage, _compute_dosage_variance(controls, noise), _MIN_WAVE_SD)
        target_clusters, reference_clusters = _split_clusters(clusters, controls)
        target, target_variance = _measure_log_noise(controls.b_allele_fraction, target_clusters)
        reference, reference_variance = _measure_log_noise(controls.reference_fraction, reference_clusters)
        ratios, variances = target - reference, target_variance + reference_variance
        is_valid, log_noise = ~np.isnan(ratios), np.where(np.isnan(target), reference, target)
        return cls(
            wave_sd,
            _compute_median(np.exp(log_noise), _DEFAULT_BAF_NOISE),
            _compute_median(np.exp(ratios), 1),
            _estimate_excess_sd(ratios[is_valid], variances[is_valid], _MIN_BAF_RATIO_SD),
        )

    def estimate_baf_noise(self, log_noise: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """Return the posterior `Profile.baf_noise` and `baf_noise_sd`, given the other autosomes' `log_noise`."""
        gain = _PRIOR_NOISE_SD**2 / (_PRIOR_NOISE_SD**2 + variance)
        # Where the data do not replace the prior, assume a noisier array: too low an estimate causes false positives.
        margin = (1 - gain) ** 2 * _PRIOR_NOISE_SD
        excess = np.nan_to_num(log_noise + np.log(self.baf_ratio / self.baf_noise))
        return self.baf_noise * np.exp(gain * excess + margin), np.sqrt(
            (1 - gain) * _PRIOR_NOISE_SD**2 + self.baf_ratio_sd**2
        )


def _compute_median(values: Floats, default: float) -> float:
    return default if np.isnan(values).all() else float(np.nanmedian(values))


def _estimate_excess_sd(values: Floats, sampling_variances: Floats, min_sd: float) -> float:
    """Return the standard deviation of `values` beyond their sampling error, raised by its own standard error."""
    if len(values) < 2:
        return min_sd
    deviations = np.abs(values - np.median(values))
    # Unlike the MAD, the winsorized variance reflects moderately heavy tails. A mislabeled case has little effect.
    variance = np.mean(np.minimum(deviations, 5 * np.median(deviations)) ** 2) * (1 + np.sqrt(2 / len(values)))
    return float(np.sqrt(max(variance - np.median(sampling_variances), min_sd**2)))


def _compute_dosage_variance(signals: Signals, noise: Floats) -> Floats:
    """Return the sampling variance of the chromosome's median minus the other autosomes' median.

    The other autosomes' probes count half, because their own biases are not subtracted.
    """
    counts = np.stack([(~np.isnan(signals.dosage)).sum(axis=1), signals.baseline_counts / 2])
    return np.pi / 2 * noise**2 * ((counts > 0) / np.maximum(counts, 0.5)).sum(axis=0)


def _split_clusters(clusters: GenotypeClusters, signals: Signals) -> tuple[GenotypeClusters, GenotypeClusters]:
    return clusters[: signals.dosage.shape[1]], clusters[signals.dosage.shape[1] :]


def _measure_log_noise(fractions: Floats, clusters: GenotypeClusters) -> tuple[Floats, Floats]:
    """Return each array's log mean deviation and its sampling variance: NaN and infinity if it has too few SNPs."""
    log_noise, variance = np.full(len(fractions), np.nan), np.full(len(fractions), np.inf)
    for index, baf in enumerate(clusters.calibrate_baf(fractions)):
        if len(deviations := measure_deviations(baf, clusters.weights)[1]):
            count = len(deviations)  # With few SNPs, centering lowers the mean and its logarithm has a long lower tail.
            log_noise[index] = np.log(deviations.mean()) + 1 / count
            variance[index] = DEVIATION_VARIANCE / count * (1 + _SMALL_SNP_COUNT / count)
    return log_noise, variance


def fit_clusters(controls: Signals, is_lrr_baf: bool) -> GenotypeClusters:
    """Return the clusters of the chromosome's probes, followed by those of the reference probes."""
    fractions = np.hstack([controls.b_allele_fraction, controls.reference_fraction])
    return GenotypeClusters.from_controls(fractions, is_lrr_baf)


def measure_contamination(signals: Signals, clusters: GenotypeClusters) -> Floats:
    """Return the rows (contamination, its standard error, the other autosomes' mean deviation), by samples.

    Without reference probes, contamination is estimated on the screened chromosome.
    """
    target_clusters, clusters = _split_clusters(clusters, signals)
    fractions = signals.reference_fraction
    deviations = np.exp(_measure_log_noise(fractions, clusters)[0])
    if not fractions.shape[1]:
        fractions, clusters = signals.b_allele_fraction, target_clusters
    estimates = [estimate_contamination(baf, clusters.b_frequency) for baf in clusters.calibrate_baf(fractions)]
    return np.vstack([np.reshape(estimates, (-1, 2)).T, deviations])


@dataclass(frozen=True)
class Calibration:
    """The reference statistics of a screen. A parameter that is NaN makes the statistics that need it NaN."""

    scaling: Scaling
    dosage_classifier: DosageClassifier
    clusters: GenotypeClusters
    noise_model: NoiseModel
    response: float
    """The change in log2 ratio when the copy number doubles, or NaN if the cases' dosage is that of the controls."""

    @classmethod
    def from_samples(cls, signals: Signals, is_case: Mask, is_lrr_baf: bool) -> Self:
        """Estimate the threshold and the response from both classes, and all else from the controls."""
        controls = signals[~is_case]
        scaling, clusters = Scaling.from_controls(controls, is_lrr_baf), fit_clusters(controls, is_lrr_baf)
        classifier = DosageClassifier.from_dosage(scaling.measure_dosage(signals)[0], is_case)
        calibration = cls(scaling, classifier, clusters, NoiseModel.from_controls(controls, scaling, clusters), np.nan)
        cases = calibration.build_profiles(signals[is_case])
        return replace(calibration, response=_estimate_response(cases, calibration.copy_change))

    @property
    def copy_change(self) -> int:
        """`GAIN` or `LOSS`: the change in the cases."""
        return int(self.dosage_classifier.direction)

    def build_profiles(self, signals: Signals) -> list[Profile]:
        """Return each array's profile."""
        clusters, reference_clusters = _split_clusters(self.clusters, signals)
        dosage, noise = self.scaling.measure_dosage(signals)
        residuals = np.nan_to_num(signals.dosage - self.scaling.normal_dosage - dosage[:, None])
        log_ratios = dosage[:, None] + residuals.clip(-3 * noise[:, None], 3 * noise[:, None])
        dosage_sd = np.sqrt(self.noise_model.wave_sd**2 + _compute_dosage_variance(signals, noise))
        baf = clusters.calibrate_baf(signals.b_allele_fraction)
        reference_noise = _measure_log_noise(signals.reference_fraction, reference_clusters)
        columns = log_ratios, dosage, dosage_sd, baf, [clusters.weights] * len(baf)
        return [
            Profile(*row) for row in zip(*columns, *self.noise_model.estimate_baf_noise(*reference_noise), strict=True)
        ]

    def build_inputs(self, signals: Signals, profiles: Sequence[Profile], transform: str) -> Floats:
        """Return the network's input, of shape (samples, 2, probes), for the `transform` `imbalance` or `raw`."""
        if transform == "raw":
            return self.scaling.standardize_signals(signals)
        return np.stack([profile.build_tracks() for profile in profiles])

    def apply_plain_screen(self, profiles: Sequence[Profile], imbalances: Sequence[str | None]) -> Mask:
        """Return which arrays have the cases' imbalance, or a significant dosage call that is not partial."""
        dosage, dosage_sd = np.array([(profile.dosage, profile.dosage_sd) for profile in profiles]).T
        is_beyond_threshold = self.dosage_classifier.classify_samples(dosage) & ~(
            abs(dosage) < _MIN_DOSAGE_Z * dosage_sd
        )
        names = np.array(imbalances, object)
        return (names == IMBALANCE_NAMES[self.copy_change]) | (is_beyond_threshold & (names != PARTIAL))


def _estimate_response(cases: Sequence[Profile], copy_change: int) -> float:
    """Return the ratio of the cases' dosage to their log2 copy ratio, or NaN if their dosage is not significant.

    For a gain, BAF gives each case's mosaic fraction. Otherwise, the upper quartile of the cases is taken as full.
    """
    dosage, dosage_sd = np.array([(copy_change * case.dosage, case.dosage_sd) for case in cases]).T
    if np.median(dosage / dosage_sd) * np.sqrt(len(cases)) < _MIN_CASE_Z:
        return np.nan
    fraction, lower, _ = np.transpose([estimate_baf_fraction(case, copy_change) for case in cases])
    is_measured = lower >= _MIN_CALIBRATING_FRACTION
    if copy_change == GAIN and is_measured.mean() >= 0.25:
        response = dosage[is_measured].sum() / compute_log2_copy_ratio(fraction[is_measured], GAIN).sum()
    else:
        response = np.quantile(dosage, 0.75) / abs(compute_log2_copy_ratio(np.asarray(1), copy_change))
    return float(np.clip(response, *_RESPONSE_RANGE))
