"""Classification metrics and their confidence intervals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import roc_auc_score

from cnvscale.stats.accuracy import (
    compute_binomial_interval,
    compute_roc_curve,
    estimate_auc,
    estimate_auc_difference,
    estimate_ppv,
)

IS_CASE = np.arange(400) < 100


def draw_scores(seed):
    """Return tied binormal scores, whose expected AUC is 0.76."""
    return (np.random.default_rng(seed).normal(size=400) + IS_CASE).round(1)


def test_auc_and_interval_equal_delongs_pairwise_definition():
    scores = draw_scores(0)
    wins = (np.sign(scores[IS_CASE, None] - scores[~IS_CASE]) + 1) / 2
    margin = 1.96 * np.sqrt(wins.mean(axis=1).var(ddof=1) / 100 + wins.mean(axis=0).var(ddof=1) / 300)
    assert_allclose(estimate_auc(scores, IS_CASE), wins.mean() + np.array([0, -margin, margin]))


def test_auc_interval_has_nominal_coverage():
    _, lower, upper = np.transpose([estimate_auc(draw_scores(seed), IS_CASE) for seed in range(300)])
    assert 0.92 < ((lower < 0.76) & (upper > 0.76)).mean() < 0.98


@pytest.mark.parametrize("jitter", [0, 0.01], ids=["ties", "no ties"])
def test_thinned_roc_curve_keeps_its_end_points_and_area(jitter):
    scores = draw_scores(0) + jitter * np.random.default_rng(1).normal(size=400)
    curve = compute_roc_curve(scores, IS_CASE)
    assert (curve.row(0), curve.row(-1)) == ((0, 0), (1, 1))
    assert curve.height <= 201
    area = np.trapezoid(curve["true_positive_rate"], curve["false_positive_rate"])
    assert area == pytest.approx(estimate_auc(scores, IS_CASE)[0], abs=0.002)


@pytest.mark.parametrize("successes", [0, 7, 20])
def test_binomial_interval_equals_scipys_for_integer_counts(successes):
    assert_allclose(compute_binomial_interval(successes, 20), stats.binomtest(successes, 20).proportion_ci())


def test_ppv_of_the_papers_error_rates_is_14_percent():
    values = estimate_ppv(0.989, 0.006, 63, 315, 0.001)
    assert values["ppv"] == pytest.approx(0.14, abs=0.005)
    assert 0 < values["ppv_lower"] < values["ppv"] < values["ppv_upper"] < 1


def test_ppv_is_undefined_without_positive_calls():
    assert estimate_ppv(0, 0, 63, 315, 0.001) == {"ppv": None, "ppv_lower": 0, "ppv_upper": 1}


def test_auc_difference_interval_has_nominal_coverage_and_uses_the_pairing():
    def estimate_difference(seed):
        noise = np.random.default_rng([seed, 1]).normal(0, 0.2, (2, len(IS_CASE)))
        return estimate_auc_difference(*(draw_scores(seed) + noise), IS_CASE)

    difference, lower, upper = np.transpose([estimate_difference(seed) for seed in range(300)])
    assert 0.92 < np.mean((lower < 0) & (upper > 0)) < 0.98
    assert_allclose(np.mean(upper - difference), 1.96 * difference.std(), rtol=0.15)
    first, second = draw_scores(0), draw_scores(1)
    expected = roc_auc_score(IS_CASE, first) - roc_auc_score(IS_CASE, second)
    assert_allclose(estimate_auc_difference(first, second, IS_CASE)[0], expected)
