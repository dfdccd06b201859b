"""Recognize a disease that only one sex can have."""

from cnvscale.arrays import Floats
from cnvscale.genome.ploidy import FEMALE, MALE, UNKNOWN_SEX

_MAX_RISK_RATIO = 0.01
"""The other sex may have this fraction of the risk, as a few samples have the wrong sex or the wrong diagnosis."""
_MAX_P_VALUE = 1e-3
_MAX_UNKNOWN_FRACTION = 0.1
"""With more cases of unknown sex, their exclusion would cost more power than the other sex's controls do."""


def find_affected_sex(sample_counts: Floats, case_counts: Floats) -> int | None:
    """Return the sex that has the cases, beyond chance and with few exceptions, or None. Counts are by sex code.

    The rule reads no genotype, so it cannot bias a test.
    """
    if case_counts[UNKNOWN_SEX] > _MAX_UNKNOWN_FRACTION * case_counts.sum():
        return None
    for sex, other in ((MALE, FEMALE), (FEMALE, MALE)):
        has_controls = case_counts[sex] < sample_counts[sex]  # Otherwise the trait is sex itself.
        max_other_count = _MAX_RISK_RATIO * case_counts[sex] / max(sample_counts[sex], 1) * sample_counts[other]
        if has_controls and case_counts[other] <= max_other_count:
            from scipy.special import bdtr

            other_fraction = sample_counts[other] / (sample_counts[sex] + sample_counts[other])
            if bdtr(case_counts[other], int(case_counts[sex] + case_counts[other]), other_fraction) < _MAX_P_VALUE:
                return sex
    return None
