"""The labels of one fit, and each variant's marginal association with them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from cnvscale.arrays import Floats, Ints, Mask, inlined, kernel
from cnvscale.genotypes.matrix import GenotypeMatrix


class Scores(NamedTuple):
    """For each variant, a z that can be compared with lambda, and the factor that makes the lasso agree with it."""

    z: Floats
    """The smaller of the score test's z and the signed root of the likelihood ratio, times `Labels.z_weights`.

    With few cases the score is skewed: 2 cases among 10 carriers have a score z of 20 at a prevalence of 0.1%.
    It is 0 if the carriers do not have more cases than expected (the paper's filter).
    """
    penalty_factors: Floats
    """The gradient at zero weights over `z`. With lambda times this as its penalty, a variant enters at z > lambda."""


@dataclass(frozen=True)
class Labels:
    """The case status and offset of all samples in the cohort, and the mask of those that a fit uses."""

    is_case: Mask
    offset: Floats
    """Log odds from the strata and covariates. As an offset, they are never penalized."""
    is_training: Mask
    z_weights: Floats | float = 1.0
    """Per variant: 0 if it may not be selected, above 1 if pre-training favors it, and otherwise 1."""
    carrier_counts: Ints | None = None
    """Per variant, among the training samples. If None, `compute_scores` counts them."""

    def select_samples(self, sample_mask: Mask) -> Self:
        """Restrict the training samples to `sample_mask`."""
        return replace(self, is_training=self.is_training & sample_mask, carrier_counts=None)

    def select_variants(self, variant_mask: Mask) -> Self:
        """Return the labels for a matrix of the variants in `variant_mask`."""
        z_weights = np.broadcast_to(self.z_weights, len(variant_mask))[variant_mask]
        return replace(self, z_weights=z_weights, carrier_counts=None)

    @cached_property
    def residual(self) -> Floats:
        """Case status minus the offset's probability, or 0 outside the training samples."""
        return np.where(self.is_training, self.is_case - 1 / (1 + np.exp(-self.offset)), 0)

    @cached_property
    def gradient_sd(self) -> float:
        """The standard deviation of the mean loss's gradient at a null variant, which is the unit of lambda."""
        return float(np.sqrt(self.residual @ self.residual)) / np.count_nonzero(self.is_training)

    def compute_scores(self, matrix: GenotypeMatrix) -> Scores:
        """Return the marginal scores of the variants in the training samples."""
        sample_count = int(np.count_nonzero(self.is_training))
        case_fraction = np.count_nonzero(self.is_training & self.is_case) / sample_count
        counts = matrix.sum_over_samples(self.is_training) if self.carrier_counts is None else self.carrier_counts
        scaled = (self.residual / (sample_count * self.gradient_sd)).astype(np.float32)
        sums, z_weights = (
            matrix.sum_over_samples(scaled),
            np.broadcast_to(np.asarray(self.z_weights, float), len(counts)),
        )
        return Scores(
            *_standardize_scores(sums, scaled.sum(dtype=float), counts, z_weights, sample_count, case_fraction)
        )


@kernel
def _standardize_scores(
    sums: Floats, total: float, carrier_counts: Ints, z_weights: Floats, sample_count: int, case_fraction: float
) -> tuple[Floats, Floats]:
    z_scores, penalty_factors = np.zeros(len(sums), np.float32), np.ones(len(sums), np.float32)
    for variant, carrier_count in enumerate(carrier_counts):
        frequency = carrier_count / sample_count
        score = sums[variant] - frequency * total
        if score > 1e-12 and z_weights[variant] > 0 and 0 < frequency < 1:
            z = gradient = score / math.sqrt(frequency * (1 - frequency))
            if z > 2 and 0 < case_fraction < 1:  # The logarithms are slow, and a smaller z hardly enters a fit.
                # The excess of case carriers in the 2 x 2 table that has these margins and this z.
                excess = z * math.sqrt(carrier_count * (1 - frequency) * case_fraction * (1 - case_fraction))
                deviance = _compute_deviance(carrier_count, case_fraction, excess)
                deviance += _compute_deviance(sample_count - carrier_count, case_fraction, -excess)
                z = min(z, math.sqrt(max(deviance, 1e-12)))
            z_scores[variant] = z * z_weights[variant]
            penalty_factors[variant] = gradient / z_scores[variant]
    return z_scores, penalty_factors


@inlined
def _compute_deviance(sample_count: int, case_fraction: float, excess: float) -> float:
    """Return the binomial deviance of `excess` more cases than expected among `sample_count` samples."""
    observed = min(max(case_fraction + excess / sample_count, 1e-12), 1 - 1e-12)
    case_term = observed * math.log(observed / case_fraction)
    return 2 * sample_count * (case_term + (1 - observed) * math.log((1 - observed) / (1 - case_fraction)))
