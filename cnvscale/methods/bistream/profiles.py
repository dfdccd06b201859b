"""One array's dosage and allelic imbalance along the chromosome, and their expected values in a mosaic."""

import math
from dataclasses import dataclass

import numpy as np

from cnvscale.arrays import Floats, Ints
from cnvscale.methods.bistream.alleles import measure_deviations

GAIN, COPY_NEUTRAL, LOSS = 1, 0, -1
"""The change in copy number in the affected cells. A copy-neutral change is loss of heterozygosity (LOH)."""
DEVIATION_VARIANCE = math.pi / 2 - 1
"""The squared coefficient of variation of a half-normal deviation."""
FRACTIONS = np.linspace(0, 1, 1001)
"""The grid on which mosaic fractions are searched."""
_WINDOW_COUNT, _MIN_WINDOW_SIZE, _LINEAR_Z_RANGE = 16, 8, 4
_SHIFTS = np.linspace(0, 6, 301)
_FOLDED_EXCESS = np.array(
    [math.exp(-(shift**2) / math.pi) - shift * math.erfc(shift / math.pi**0.5) for shift in _SHIFTS]
)


def compute_baf_shift(fraction: Floats, copy_change: int) -> Floats:
    """Return |BAF - 1/2| at a heterozygous SNP if `fraction` of the cells have `copy_change`."""
    return fraction / (2 * (2 + copy_change * fraction)) if copy_change else fraction / 2


def compute_log2_copy_ratio(fraction: Floats, copy_change: int) -> Floats:
    """Return log2(mean copy number / 2) if `fraction` of the cells have `copy_change`."""
    return np.log2(1 + copy_change * fraction / 2)


def compute_mean_deviation(shift: Floats, noise: float) -> Floats:
    """Return E|shift + error| for a normal error with E|error| = `noise`: the mean of a folded normal."""
    return shift + noise * np.interp(shift / noise, _SHIFTS, _FOLDED_EXCESS)


@dataclass(frozen=True)
class Profile:
    """One array's calibrated values at each probe of the chromosome, and its noise."""

    log_ratios: Floats
    """The log2 ratios to the controls, winsorized, with the median for missing values."""
    dosage: float
    """The median log2 ratio."""
    dosage_sd: float
    """The standard deviation of `dosage` in a normal sample."""
    baf: Floats
    weights: Floats
    """`GenotypeClusters.weights`, which all arrays share."""
    baf_noise: float
    """The mean deviation of heterozygous SNPs that a normal chromosome would have on this array."""
    baf_noise_sd: float
    """The standard deviation of the error in log(`baf_noise`)."""

    def measure_deviations(self) -> tuple[Ints, Floats]:
        """Return the indices of the heterozygous SNPs and their deviations, without outliers."""
        return measure_deviations(self.baf, self.weights, self.baf_noise)

    def compute_baf_z(self, mean_deviation: Floats, snp_count: int) -> Floats:
        """Return log(`mean_deviation` / `baf_noise`) over its standard deviation in a normal sample."""
        return np.log(mean_deviation / self.baf_noise) / np.sqrt(DEVIATION_VARIANCE / snp_count + self.baf_noise_sd**2)

    def build_tracks(self) -> Floats:
        """Return the network's input, of shape (2, probes): moving averages of dosage and of the BAF deviation.

        Both are in units of this array's standard error for the whole chromosome, so one decision boundary suits noisy
        and sparse arrays. The BAF window is a number of heterozygous SNPs, so it spans a run of homozygosity.
        """
        z_scores = np.zeros((2, len(self.baf)), np.float32)
        z_scores[0] = _compute_moving_average(self.log_ratios) / self.dosage_sd
        indices, deviations = self.measure_deviations()
        if len(indices):
            baf_z = self.compute_baf_z(_compute_moving_average(deviations), len(indices))
            z_scores[1] = np.interp(np.arange(len(self.baf)), indices, baf_z)
        return np.arcsinh(
            np.where(np.isnan(z_scores), 0, z_scores) / _LINEAR_Z_RANGE
        )  # A full trisomy's z can exceed 50.


def _compute_moving_average(values: Floats) -> Floats:
    """Return the mean of a window around each value. Windows at the ends are shifted inwards, and keep their size."""
    size = min(len(values), max(len(values) // _WINDOW_COUNT, _MIN_WINDOW_SIZE))
    sums = np.cumulative_sum(values, dtype=np.float32, include_initial=True)
    means = (sums[size:] - sums[:-size]) / size
    return np.concatenate([np.full(size // 2, means[0]), means, np.full((size - 1) // 2, means[-1])])
