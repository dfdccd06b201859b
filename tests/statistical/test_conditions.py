"""A quick version of the calibration benchmark: no false loci, and power, under each defect of real cohorts."""

import pytest

from tests.support.conditions import ARTEFACTS, CONDITIONS, simulate_condition

CASES = [
    *(("scan", "quantitative", condition, 0) for condition in CONDITIONS["quantitative"]),
    *(("scan", "exact", condition, 499) for condition in CONDITIONS["exact"]),
    *(("scan", "logistic", condition, 0) for condition in ARTEFACTS),
    *(("peaks", "exact", condition, 499) for condition in ARTEFACTS),
    ("scan", "logistic", "all", 499),
    ("scan", "quantitative", "all", 499),
]


@pytest.mark.parametrize(("command", "test", "condition", "resample_count"), CASES)
def test_condition_gives_few_false_loci_and_keeps_power(command, test, condition, resample_count, tmp_path):
    cohort = simulate_condition(test, condition, 0, null_trait_count=6, planted_trait_count=2, directory=tmp_path)
    outcome = cohort.evaluate_command(command, permutations=resample_count, threads=1)
    assert outcome.null_trait_count == 6
    assert outcome.false_positive_count <= 2  # At a rate of 5%, more has probability 0.002.
    assert outcome.power >= 0.3
