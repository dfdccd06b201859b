"""Calibration of B allele frequencies (BAF) by genotype clusters, and the statistics of one array's BAF."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask

HETEROZYGOUS_RANGE = 0.3
"""A SNP is heterozygous if its BAF is within this distance of 1/2. A full trisomy's bands are at 1/6."""
MIN_SNP_COUNT = 10
"""No statistic is computed from fewer SNPs."""
_ITERATION_COUNT, _VARIANCE_PRIOR_COUNT, _MIN_VARIANCE = 3, 20, 1e-6
_MAX_CENTER_VARIANCE = 0.4
"""The maximum sampling variance of a usable probe's heterozygous center, relative to the noise variance."""


@dataclass(frozen=True)
class GenotypeClusters:
    """Each probe's clusters in the training controls. In X and Y, the heterozygous one lies between 0.35 and 0.8."""

    centers: Floats
    """Shape (3, probes): the uncalibrated B allele fraction of AA, AB and BB."""
    weights: Floats
    """The reciprocal of the AB cluster's relative standard deviation. It is 0 or NaN for an unusable probe."""
    b_frequency: Floats
    """The population frequency of the B allele."""

    @classmethod
    def from_controls(cls, fractions: Floats, is_baf: bool) -> Self:
        """Fit k-means with empirical Bayes shrinkage to `fractions` of shape (controls, probes).

        If `is_baf`, the array's software has already fixed the homozygous centers at 0 and 1.
        """
        centers = np.repeat(np.array([[0], [0.5], [1]], np.float32), fractions.shape[1], axis=1)
        values = np.nan_to_num(fractions)
        for _ in range(1 if is_baf else _ITERATION_COUNT):
            lower, upper = (centers[:2] + centers[1:]) / 2
            members = fractions < lower, (fractions >= lower) & (fractions <= upper), fractions > upper
            for genotype in (1,) if is_baf else (0, 2, 1):
                centers[genotype], is_precise = _estimate_centers(values, members[genotype], genotype / 2)
        counts = np.stack([is_member.sum(axis=0) for is_member in members])
        total = counts.sum(axis=0)
        squares = (np.where(members[1], _interpolate_baf(values, centers) - 0.5, 0) ** 2).sum(axis=0)
        variance = max(squares.sum() / max(counts[1].sum(), 1), _MIN_VARIANCE)
        weights = np.sqrt((counts[1] + _VARIANCE_PRIOR_COUNT) / (squares / variance + _VARIANCE_PRIOR_COUNT))
        # A probe that is heterozygous in most samples, such as an intensity-only probe, measures no genotype.
        is_usable = is_precise & (counts[1] <= total / 2 + 2 * np.sqrt(total))
        b_frequency = (counts[1] + 2 * counts[2] + 1) / (2 * total + 2)
        return cls(centers, (weights * is_usable).astype(np.float32), b_frequency.astype(np.float32))

    def __getitem__(self, probes: slice) -> Self:
        return type(self)(self.centers[:, probes], self.weights[probes], self.b_frequency[probes])

    def calibrate_baf(self, fractions: Floats) -> Floats:
        """Map each probe's centers to 0, 1/2 and 1, linearly between them. An unusable probe is NaN."""
        return np.where(self.weights > 0, _interpolate_baf(fractions, self.centers), np.nan)


def _interpolate_baf(fractions: Floats, centers: Floats) -> Floats:
    offsets, (lower_gap, upper_gap) = fractions - centers[1], np.maximum(np.diff(centers, axis=0), 0.05)
    return 0.5 + offsets / (2 * np.where(offsets < 0, lower_gap, upper_gap))


def _estimate_centers(values: Floats, is_member: Mask, default: float) -> tuple[Floats, Mask]:
    """Return each probe's posterior mean of one cluster, and whether it is precise relative to the noise."""
    counts, members = is_member.sum(axis=0), values * is_member
    sums, is_observed = members.sum(axis=0, dtype=float), counts > 0
    if counts.max(initial=0) < 2:
        return np.full(len(counts), default), np.full(len(counts), True)
    means = sums[is_observed] / counts[is_observed]
    residual_squares = (members**2).sum(dtype=float) - means @ sums[is_observed]
    noise_variance = max(residual_squares / (counts.sum() - len(means)), _MIN_VARIANCE)
    probe_variance = max(means.var() - noise_variance * np.mean(1 / counts[is_observed]), _MIN_VARIANCE)
    prior_count = noise_variance / probe_variance
    posterior_means = (sums + prior_count * means.mean()) / (counts + prior_count)
    return posterior_means, counts + prior_count > 1 / _MAX_CENTER_VARIANCE


def measure_deviations(baf: Floats, weights: Floats, noise: float | None = None) -> tuple[Ints, Floats]:
    """Return the indices of one array's heterozygous SNPs, and their weighted |BAF - mean BAF|.

    A split is symmetric, so centering on the mean removes only dye bias. Deviations that exceed the median by four
    times `noise` (the mean deviation without a split) are dropped: they are failed probes, CNVs or a third haplotype.
    By default, `noise` follows from the median. Both arrays are empty if there are too few SNPs.
    """
    indices = np.flatnonzero(np.abs(baf - 0.5) < HETEROZYGOUS_RANGE)
    if len(indices) < MIN_SNP_COUNT:
        return indices[:0], baf[:0]
    deviations = np.maximum(np.abs(baf[indices] - baf[indices].mean()) * weights[indices], 1e-4)
    median = np.partition(deviations, len(indices) // 2)[len(indices) // 2]
    is_kept = deviations <= median + 4 * (1.18 * median if noise is None else noise)
    return indices[is_kept], deviations[is_kept]


def estimate_contamination(baf: Floats, b_frequency: Floats) -> tuple[float, float]:
    """Return the fraction of one array's DNA that is from another individual and its standard error, or NaN.

    At a homozygous SNP, the contaminant adds the absent allele in proportion to its population frequency, and noise
    does not. The estimate is that regression's slope, with one intercept for AA and one for BB.
    """
    baf = baf.clip(-0.1, 1.1)  # Calibrated X and Y have outliers beyond the homozygous clusters.
    groups = [np.flatnonzero(sign * (baf - 0.5) >= HETEROZYGOUS_RANGE) for sign in (-1, 1)]
    groups = [indices for indices in groups if len(indices) >= MIN_SNP_COUNT]
    if not groups:
        return np.nan, np.nan
    x, y = (np.concatenate([values[group] - values[group].mean() for group in groups]) for values in (b_frequency, baf))
    if not (sum_of_squares := float(x @ x)) > 0:
        return np.nan, np.nan
    slope = float(x @ y) / sum_of_squares
    return slope, float(np.linalg.norm(x * (y - slope * x))) / sum_of_squares
