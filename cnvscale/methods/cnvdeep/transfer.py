"""Transfer from pre-training: its regions get a lower penalty, as in a weighted Bonferroni correction.

A lasso forgets its initial weights, so they alone transfer nothing.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from cnvscale.arrays import Floats, Mask

_NORMAL = NormalDist()
_GENOME_ALPHA, _MIN_PRIOR_ALPHA, _MAX_PRIOR_ALPHA = 0.04, 0.01, 0.2
"""The expected number of false loci in the genome, and in the pre-trained regions if none or all have an effect."""


def exclude_target_cases(values: Floats, target: Floats, rng: np.random.Generator) -> Floats:
    """Return the pre-training trait `values`, changed so that its scores at a null variant are unrelated to `target`'s.

    Both are 1, 0 or NaN for each sample. No case of `target` stays a case, or a locus that they carry by chance would
    get a lower penalty. Shared controls would do the same, so as many of those cases become controls as cancel that.
    """
    is_target_case = target == 1
    values = np.where(is_target_case, np.nan, values)
    control_fraction, case_fraction = (np.mean(values[target == 0] == value) for value in (0, 1))
    # The two scores' covariance is (control_fraction - fraction) / controls - case_fraction / cases.
    fraction = control_fraction - case_fraction * np.count_nonzero(values == 0) / max(np.count_nonzero(values == 1), 1)
    values[is_target_case & (rng.random(len(values)) < fraction)] = 0
    return values


class ScoreSummary(NamedTuple):
    """What the prior's weight depends on, for observed or permuted labels."""

    max_z: float
    prior_max_z: float
    """The maximum over the pre-trained variants."""
    prior_zero_fraction: float
    """The fraction of those whose carriers have no excess of cases. It is about 1/2 for variants with no effect."""

    @classmethod
    def from_scores(cls, z_scores: Floats, is_prior: Mask) -> Self:
        """Summarize unweighted z-scores."""
        prior_z = z_scores[is_prior] if is_prior.any() else np.zeros(1)
        return cls(float(z_scores.max()), float(prior_z.max()), float(np.mean(prior_z == 0)))


@dataclass(frozen=True)
class PriorWeighting:
    """The numbers of independent tests in the genome and in the pre-trained regions."""

    genome_test_count: float
    prior_test_count: float

    @classmethod
    def from_permutations(cls, summaries: list[ScoreSummary]) -> Self:
        """Estimate each count by maximum likelihood, from the permutations' maxima."""
        maxima = np.array([(summary.max_z, summary.prior_max_z) for summary in summaries])
        log_cdf = np.log(np.vectorize(_NORMAL.cdf)(maxima.clip(max=7)))
        return cls(*np.maximum(-1 / log_cdf.mean(axis=0), 1))

    def compute_weight(self, summary: ScoreSummary) -> float:
        """Return the factor on the pre-trained variants' z: the genome's Bonferroni threshold over theirs.

        Theirs corrects for Storey's estimate of the number of null tests, so it is lower if most loci are shared. See
        Finner and Gontscharuk, "Controlling the familywise error rate with plug-in estimator for the proportion of
        true null hypotheses".
        """
        null_count = min(2 * (summary.prior_zero_fraction * self.prior_test_count + 1), self.prior_test_count)
        # An unrelated disorder's loci take little of the error rate, so they cost the trait's own loci little power.
        # If most are shared, there are many true discoveries, and the false discovery rate stays low.
        alpha = _MIN_PRIOR_ALPHA + (_MAX_PRIOR_ALPHA - _MIN_PRIOR_ALPHA) * (1 - null_count / self.prior_test_count) ** 2
        return max(_NORMAL.inv_cdf(_GENOME_ALPHA / self.genome_test_count) / _NORMAL.inv_cdf(alpha / null_count), 1)
