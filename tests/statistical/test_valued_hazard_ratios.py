"""Hazard ratios per copy for genotypes with several values, against statsmodels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cnvscale.association.models.cox import CoxModel
from cnvscale.association.phenotypes import FollowUp
from tests.support.survival import draw_times, fit_reference
from tests.support.valued import build_matrix, draw_common_genotypes, draw_rare_genotypes, fit_null_model


def fit_cox_model(event, entry, exit, covariates, stratum):
    return fit_null_model(CoxModel, event == 1, covariates, stratum, follow_ups={"trait": FollowUp(entry, exit)})


@pytest.mark.parametrize(
    ("sample_count", "event_fraction", "stratum_count", "missing_rate"),
    [(400, 1, 1, 0), (900, 0.4, 60, 0), (6000, 0.1, 3, 0), (900, 0.5, 2, 0.3)],
)
def test_refined_effects_match_statsmodels(sample_count, event_fraction, stratum_count, missing_rate):
    rng = np.random.default_rng(sample_count)
    covariates, stratum = rng.normal(size=(sample_count, 2)), rng.integers(stratum_count, size=sample_count)
    rare = [draw_rare_genotypes(rng, sample_count, frequency) for frequency in (0.04, 0.1)]
    common = [draw_common_genotypes(rng, linkage * covariates[:, 0]) for linkage in (0, 0.5, 0)]
    genotypes = np.column_stack([*rare, *common]) + np.array([0, 0, 0, 0, 4])
    entry, log_hazard = rng.uniform(0, 3, sample_count), covariates[:, 0] + genotypes @ [-1.2, 0, 0.8, -0.3, 0.1]
    event, exit = draw_times(log_hazard + stratum % 2, entry, rng.uniform(1, 5, sample_count), event_fraction, rng)
    is_missing = rng.random(genotypes.shape) < np.linspace(0.1, 1, 5) * missing_rate * event[:, None]
    model = fit_cox_model(event, entry, exit, covariates, stratum)
    scores = model.compute_scores(build_matrix(genotypes, is_missing if missing_rate else None))
    rows = model.estimate_effects(scores, np.ones(5, np.bool_))
    for row, column, is_known in zip(rows.iter_rows(named=True), genotypes.T, ~is_missing.T, strict=True):
        columns = [values[is_known] for values in (column, *covariates.T)]
        beta, error = fit_reference(columns, *(values[is_known] for values in (entry, exit, event, stratum)))
        assert row["beta"] == pytest.approx(beta, abs=0.012)
        assert row["se"] == pytest.approx(error, rel=0.03)
        assert np.log([row["ci_lower"], row["ci_upper"]]) == pytest.approx(
            [beta - 2 * error, beta + 2 * error], abs=0.4 * error
        )
        assert row["case_carriers"] == event[(column != 0) & is_known].sum()


@pytest.mark.parametrize("missing_rate", [0, 0.1])
def test_unrefined_effects_are_close_to_refined_ones(missing_rate):
    rng, sample_count = np.random.default_rng(0), 20_000
    covariates, stratum = rng.normal(size=(sample_count, 1)), rng.integers(3, size=sample_count)
    event, exit = draw_times(covariates[:, 0] / 2, entry := np.zeros(sample_count), 1, 0.05, rng)
    genotypes = np.column_stack([draw_rare_genotypes(rng, sample_count, rate) for rate in np.geomspace(5e-4, 0.2, 80)])
    is_missing = rng.random(genotypes.shape) < missing_rate * event[:, None]
    model = fit_cox_model(event, entry, exit, covariates, stratum)
    scores = model.compute_scores(build_matrix(genotypes, is_missing if missing_rate else None))
    closed_form, refined = (model.estimate_effects(scores, np.full(80, flag)) for flag in (False, True))
    assert (closed_form["beta"] != refined["beta"]).sum() > 50
    assert_allclose(closed_form.to_numpy(), refined.to_numpy(), rtol=0.03, atol=0.01)


def test_losses_without_an_event_give_a_one_sided_interval():
    event, exit, stratum = np.arange(200) % 2, np.arange(1.0, 201), np.zeros(200, int)
    genotypes = np.zeros((200, 2), int)
    genotypes[[100, 150, 180]] = [[-1, 1], [-2, 2], [-1, 1]]
    model = fit_cox_model(event, 0 * exit, exit, np.empty((200, 0)), stratum)
    scores = model.compute_scores(build_matrix(genotypes))
    for flag in (False, True):
        losses, gains = model.estimate_effects(scores, np.full(2, flag)).rows(named=True)
        assert (losses["hazard_ratio"], gains["hazard_ratio"], losses["beta"]) == (np.inf, 0, None)
        assert losses["ci_lower"] == pytest.approx(1 / gains["ci_upper"])


def test_variance_allows_for_carriers_with_more_expected_events():
    """Losses and gains are equally common among the samples that are followed longest, so their sums cancel."""
    rng, sample_count = np.random.default_rng(1), 4000
    follow_up = np.where(np.arange(sample_count) < 400, 10, 1)
    event, exit = draw_times(np.zeros(sample_count), entry := np.zeros(sample_count), follow_up, 0.05, rng)
    genotypes = np.column_stack([draw_rare_genotypes(rng, sample_count, 0.3) * (follow_up > 1) for _ in range(400)])
    model = fit_cox_model(event, entry, exit, np.empty((sample_count, 0)), 0 * event)
    scores = model.compute_scores(build_matrix(genotypes))
    assert np.mean(scores.score**2 / scores.variance) == pytest.approx(1, abs=0.25)
