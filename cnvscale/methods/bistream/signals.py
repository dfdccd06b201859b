"""Normalization of array intensities, and the threshold classifier on chromosome dosage."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from cnvscale.arrays import Floats, Ints, Mask

_MAD_TO_SD, _MIN_CONTAMINATION_Z = 1.4826, 3
_MAX_REFERENCE_DEVIATION = 0.1
"""The mean |BAF - 1/2| of heterozygous SNPs is at most 0.06 in HapMap's scans, and 1/6 in a triploid."""


class QcLimits(NamedTuple):
    """The options beyond which a sample gets no call."""

    max_noise: float
    max_missing: float
    max_contamination: float


@dataclass(frozen=True)
class Signals:
    """Intensities, centered on each sample's other autosomes. Scaling each sample to [0, 1] could erase the dosage."""

    channels: Floats
    """Shape (samples, 2, probes)."""
    dosage: Floats
    """Shape (samples, probes), on a log2 scale."""
    b_allele_fraction: Floats
    reference_fraction: Floats
    """The B allele fraction at the reference probes, which are on other autosomes."""
    baseline_counts: Ints
    """The number of probes on which each sample is centered."""

    @classmethod
    def from_intensities(
        cls, values: Floats, baseline: Floats, baseline_counts: Ints, reference_values: Floats, is_lrr_baf: bool
    ) -> Self:
        """Center `values` (LRR and BAF, or else X and Y) on each sample's log2 `baseline`. A NaN baseline is 0."""
        shift = np.nan_to_num(baseline).astype(np.float32)[:, None]
        if is_lrr_baf:
            dosage = values[:, 0] - shift
            return cls(
                np.stack([dosage, values[:, 1]], axis=1), dosage, values[:, 1], reference_values[:, 1], baseline_counts
            )
        total, reference_total = _sum_channels(values), _sum_channels(reference_values)
        fractions = values[:, 1] / total, reference_values[:, 1] / reference_total
        return cls(values / 2 ** shift[:, None], np.log2(total) - shift, *fractions, baseline_counts)

    def __getitem__(self, samples: Ints | Mask | slice) -> Self:
        return type(self)(*(values[samples] for values in vars(self).values()))

    def compute_split_allele_fraction(self) -> Floats:
        """Return the fraction of heterozygous SNPs with a B allele fraction nearer 1/3 or 2/3 (trisomy) than 1/2."""
        deviation = np.abs(self.b_allele_fraction - 0.5)
        is_heterozygous = deviation < 0.3
        return (is_heterozygous & (deviation > 1 / 12)).sum(axis=1) / np.maximum(is_heterozygous.sum(axis=1), 1)

    def get_no_call_reasons(
        self, noise: Floats, lacks_baseline: Mask, contamination: Floats, limits: QcLimits
    ) -> pl.Series:
        """Return the reason why each sample fails QC, or null. `contamination` is from `measure_contamination`."""
        estimate, standard_error, deviation = contamination
        missing_fraction = pl.Series(np.isnan(self.channels).any(axis=1).mean(axis=1))
        return pl.select(
            pl.when(missing_fraction > limits.max_missing)
            .then(pl.format("lacks {}% of the probes", (missing_fraction * 100).round().cast(pl.Int64)))
            .when(pl.Series(lacks_baseline))
            .then(pl.lit("has no probe on the other autosomes"))
            .when(pl.Series(~(noise <= limits.max_noise)))
            .then(pl.format("too noisy: SD {}", pl.Series(noise).round(2)))
            .when(pl.Series(deviation > _MAX_REFERENCE_DEVIATION) & (limits.max_contamination < 1))
            .then(pl.lit("contaminated or triploid: BAF is split on the other autosomes"))
            .when(pl.Series(estimate > limits.max_contamination + _MIN_CONTAMINATION_Z * standard_error))
            .then(
                pl.format(
                    "contaminated: about {}% of the DNA", pl.Series(100 * estimate).round().cast(int, strict=False)
                )
            )
        ).to_series()


def _sum_channels(values: Floats) -> Floats:
    total = values.sum(axis=1)
    total[total <= 0] = np.nan
    return total


def _average_samples(values: Floats) -> Floats:
    """Return the mean over axis 0 without NaN, or 0 where all values are NaN."""
    return np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1).astype(np.float32)


def _compute_row_medians(values: Floats) -> Floats:
    """Return the median of each row without NaN. Unlike `np.nanmedian`, it does not loop over rows in Python."""
    sorted_values, counts, rows = np.sort(values, axis=1), (~np.isnan(values)).sum(axis=1), np.arange(len(values))
    return (sorted_values[rows, np.maximum(counts - 1, 0) // 2] + sorted_values[rows, counts // 2]) / 2


@dataclass(frozen=True)
class Scaling:
    """Reference statistics of the training controls."""

    center: Floats
    """Shape (2, probes)."""
    standard_deviation: Floats
    """One for each channel."""
    normal_dosage: Floats

    @classmethod
    def from_controls(cls, controls: Signals, is_lrr_baf: bool) -> Self:
        """Estimate the statistics, ignoring missing values."""
        center = _average_samples(controls.channels)
        if is_lrr_baf:
            center[1] = 0.5  # The BAF bands are the same for every probe.
        standard_deviation = np.sqrt(_average_samples((controls.channels - center) ** 2).mean(axis=1))
        return cls(center, np.maximum(standard_deviation, 1e-6), _average_samples(controls.dosage))

    def standardize_signals(self, signals: Signals) -> Floats:
        """Return z-scores of shape (samples, 2, probes), clipped to [-5, 5], with 0 for missing values."""
        z_scores = (signals.channels - self.center) / self.standard_deviation[:, None]
        return np.nan_to_num(z_scores).clip(-5, 5).astype(np.float32)

    def measure_dosage(self, signals: Signals) -> tuple[Floats, Floats]:
        """Return each sample's median log2 ratio to the controls, and its noise: the ratios' MAD-based SD."""
        ratios = signals.dosage - self.normal_dosage
        median = _compute_row_medians(ratios)
        return median, _MAD_TO_SD * _compute_row_medians(np.abs(ratios - median[:, None]))


@dataclass(frozen=True)
class DosageClassifier:
    """Positive beyond `threshold`: above it if `direction` is 1, and below it if -1."""

    threshold: float
    direction: float

    @classmethod
    def from_dosage(cls, dosage: Floats, is_case: Mask) -> Self:
        """Set the threshold halfway between the class medians, within 2 to 5 robust SDs of the controls' median."""
        control_median, case_median = (float(np.median(dosage[group])) for group in (~is_case, is_case))
        robust_sd = _MAD_TO_SD * float(np.median(np.abs(dosage[~is_case] - control_median)))
        distance = min(5 * robust_sd, max(abs(case_median - control_median) / 2, 2 * robust_sd))
        direction = 1.0 if case_median >= control_median else -1.0
        return cls(control_median + direction * distance, direction)

    def classify_samples(self, dosage: Floats) -> Mask:
        """Return the mask of positive samples."""
        return self.direction * (dosage - self.threshold) > 0
