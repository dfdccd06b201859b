"""Firth's estimate without covariates, against its closed form for a 2 x 2 table."""

import numpy as np
import pytest

from cnvscale.stats.firth import estimate_firth_effects


@pytest.mark.parametrize("table", [(8, 2, 92, 898), (5, 0, 495, 500), (0, 30, 200, 770)])
@pytest.mark.parametrize("with_interval", [False, True])
def test_estimate_and_standard_error_equal_haldane_correction(table, with_interval):
    case_carriers, control_carriers, other_cases, _ = table
    carrier_count, case_fraction = case_carriers + control_carriers, (case_carriers + other_cases) / sum(table)
    score, leverage = np.array([case_carriers - carrier_count * case_fraction]), np.array([carrier_count / sum(table)])
    bins = np.array([[case_fraction, carrier_count]])
    [(beta, lower, upper, standard_error)] = estimate_firth_effects(
        score, np.array([0, 1]), bins, leverage, with_interval
    )
    corrected = np.array(table) + 0.5
    assert beta == pytest.approx(np.log(corrected) @ [1, -1, -1, 1])
    assert standard_error == pytest.approx(np.sqrt((1 / corrected).sum()))
    assert lower < beta < upper if with_interval else np.isnan([lower, upper]).all()
