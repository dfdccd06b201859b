import numpy as np
import pytest

from cnvscale.association.sex_limits import find_affected_sex
from cnvscale.genome.ploidy import FEMALE, MALE


@pytest.mark.parametrize(
    ("sample_counts", "case_counts", "expected"),
    [
        ((0, 5000, 5000), (0, 20, 0), MALE),
        ((0, 5000, 5000), (0, 0, 20), FEMALE),
        ((0, 5000, 5000), (0, 6, 0), None),  # Chance, in a balanced cohort.
        ((0, 9500, 500), (0, 60, 0), None),  # Chance, in a cohort of mostly males.
        ((0, 500, 9500), (0, 4, 0), MALE),
        ((0, 5000, 5000), (0, 600, 3), MALE),  # A few have the wrong sex.
        ((0, 5000, 5000), (0, 600, 60), None),  # Only commoner in males.
        ((100, 5000, 5000), (3, 300, 0), MALE),
        ((5000, 2500, 2500), (300, 300, 0), None),
        ((0, 5000, 5000), (0, 5000, 0), None),  # The trait is sex.
        ((0, 5000, 0), (0, 300, 0), None),
        ((5000, 0, 0), (0, 0, 0), None),
    ],
)
def test_affected_sex(sample_counts, case_counts, expected):
    assert find_affected_sex(np.array(sample_counts, float), np.array(case_counts, float)) == expected


def test_diseases_of_both_sexes_are_rarely_limited():
    rng, sample_counts = np.random.default_rng(0), np.array([0, 8000, 2000.0])
    case_counts = rng.binomial(sample_counts.astype(int), 0.003, (5000, 3))
    assert sum(find_affected_sex(sample_counts, counts) is not None for counts in case_counts) <= 10
