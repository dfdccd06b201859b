"""The empirical saddlepoint against exact convolution."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cnvscale.stats.empirical_saddlepoint import (
    CumulantTables,
    build_histogram,
    compute_mixed_log_p,
    compute_pooled_log_p,
)

STEP = 0.01


def draw_residuals(shape, size=20_000, seed=0):
    """Return standardized values that are multiples of STEP, with some noise as covariates would add."""
    rng = np.random.default_rng(seed)
    values = {
        "normal": rng.normal(size=size),
        "zeros": rng.exponential(size=size) * (rng.random(size) < 0.15),
        "counts": rng.poisson(0.7, size),
    }[shape]
    return np.round(stats.zscore(stats.zscore(values) + rng.normal(0, 0.3, size)) / STEP) * STEP


def convolve_draws(parts):
    """Return the support and the probabilities of a centered sum. Each part is (values, count, weight)."""
    probabilities, minimum = np.ones(1), 0.0
    for values, count, weight in parts:
        steps = np.rint(weight * values / STEP).astype(int)
        for _ in range(count):
            probabilities = np.convolve(probabilities, np.bincount(steps - steps.min()) / len(steps))
        minimum += count * (steps.min() - steps.mean())
    return (minimum + np.arange(len(probabilities))) * STEP, probabilities


@pytest.mark.parametrize("shape", ["normal", "zeros", "counts"])
@pytest.mark.parametrize(("count", "tolerance"), [(1, 0.7), (3, 0.25), (10, 0.12), (40, 0.05)])
def test_pooled_p_equals_convolution(shape, count, tolerance):
    values = draw_residuals(shape)
    tables = CumulantTables.from_histograms([build_histogram(values)])
    support, probabilities = convolve_draws([(values, count, 1)])
    scores = np.sqrt(count) * np.array([0.01, 0.5, 2, 3, 4, 6])
    expected = np.array([probabilities[np.abs(support) >= score].sum() for score in scores])
    is_resolved = expected > 10 / len(values) ** min(count, 2)
    actual = compute_pooled_log_p(tables.cumulants, tables.edges, scores, np.full(len(scores), float(count)))
    assert is_resolved.sum() >= 4
    assert actual[is_resolved] == pytest.approx(np.log(expected[is_resolved]), abs=tolerance)


@pytest.mark.parametrize("score", [1, 8, -12, 20])
def test_weighted_p_equals_convolution(score):
    parts = [(draw_residuals("zeros"), 5, 1), (draw_residuals("counts"), 30, -0.37), (draw_residuals("normal"), 2, -1)]
    tables = CumulantTables.from_histograms([build_histogram(values) for values, _, _ in parts])
    terms = np.array([(index, count, weight) for index, (_, count, weight) in enumerate(parts)])
    support, probabilities = convolve_draws(parts)
    actual = compute_mixed_log_p(tables.cumulants, tables.edges, np.array([float(score)]), np.array([0, 3]), terms)
    assert actual[0] == pytest.approx(np.log(probabilities[np.abs(support) >= abs(score)].sum()), abs=0.15)


def test_score_beyond_the_support_gets_the_probability_of_the_edge():
    values = stats.zscore(np.repeat([0.0, 1, 2, 30], [400, 300, 299, 1]))
    tables = CumulantTables.from_histograms([build_histogram(values)])
    log_p = compute_pooled_log_p(tables.cumulants, tables.edges, 3.3 * values[[0, -1]], np.full(2, 3.0))
    assert log_p[0] >= 3 * np.log(0.4)
    assert log_p[1] == pytest.approx(3 * np.log(0.001), abs=1e-3)


def test_large_sums_are_normal_far_into_the_tail():
    tables = CumulantTables.from_histograms([build_histogram(stats.zscore(stats.norm.ppf(np.arange(1, 9999) / 9999)))])
    z = np.array([0.001, 1, 5, 50])
    actual = compute_pooled_log_p(tables.cumulants, tables.edges, 500 * z, np.full(4, 500.0**2))
    assert actual == pytest.approx(np.log(2) + stats.norm.logsf(z), rel=1e-3, abs=1e-4)


@given(st.lists(st.floats(-30, 30), min_size=1, max_size=40), st.floats(1, 1000), st.floats(-1e4, 1e4))
def test_log_p_is_finite_and_at_most_zero(values, count, score):
    tables = CumulantTables.from_histograms([build_histogram(np.array(values))])
    assert -np.inf < compute_pooled_log_p(tables.cumulants, tables.edges, np.array([score]), np.array([count]))[0] <= 0
