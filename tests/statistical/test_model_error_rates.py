"""The family-wise error rate and power of all six copy-number models together."""

import pytest

from tests.support import survival
from tests.support.conditions import diversify_copy_numbers, simulate_condition
from tests.support.pedigrees import simulate_families

_OPTIONS = {"models": "all", "permutations": 499}


def test_error_rate_over_two_hundred_null_traits(tmp_path):
    outcome = simulate_condition("exact", "clean", 1, 200, 4, tmp_path, has_copy_numbers=True).evaluate_command(
        **_OPTIONS
    )
    assert 0.01 <= outcome.error_rate <= 0.075
    assert outcome.power > 0.5


@pytest.mark.parametrize("test", ["logistic", "quantitative", "relatives", "survival"])
def test_every_null_model_keeps_its_error_rate_and_power(test, tmp_path):
    if test == "relatives":
        cohort = diversify_copy_numbers(simulate_families("sibships", ["zeros", "cases_16"], 1, 10, 4, tmp_path))
    elif test == "survival":
        cohort = diversify_copy_numbers(
            survival.simulate_survival(1, 10, 4, tmp_path, **survival.CONDITIONS["linked_risk"])
        )
    else:
        cohort = simulate_condition(test, "all", 1, 10, 4, tmp_path, has_copy_numbers=True)
    outcome = cohort.evaluate_command(**_OPTIONS)
    assert outcome.false_positive_count <= 2
    assert outcome.power >= 0.2
