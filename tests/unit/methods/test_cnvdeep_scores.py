"""CNVDeep's marginal scores, working sets, pre-training labels and grown hidden units."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from cnvscale.methods.cnvdeep.fitting import predict_log_odds
from cnvscale.methods.cnvdeep.interactions import Units, append_units, fit_interaction_units
from cnvscale.methods.cnvdeep.labels import Labels
from cnvscale.methods.cnvdeep.network import create_weights
from cnvscale.methods.cnvdeep.transfer import PriorWeighting, ScoreSummary, exclude_target_cases
from cnvscale.methods.cnvdeep.working_sets import find_peaks
from tests.support.dense import from_dense, generate_dense_matrices


def create_labels(is_case):
    offset = np.full(len(is_case), np.log(is_case.mean() / (1 - is_case.mean())))
    return Labels(is_case, offset, np.ones(len(is_case), bool))


@pytest.mark.parametrize(("case_count", "case_carriers"), [(20, 3), (1000, 6), (10_000, 10), (18_000, 10)])
def test_z_is_the_smaller_of_pearsons_and_the_likelihood_ratios(case_count, case_carriers):
    index = np.arange(20_000)
    is_carrier = (index < case_carriers) | (index >= len(index) - 10 + case_carriers)
    scores = create_labels(index < case_count).compute_scores(from_dense(is_carrier[:, None].astype(int)))
    table = stats.contingency.crosstab(is_carrier, index < case_count).count
    pearson, likelihood_ratio = (stats.chi2_contingency(table, False, power).statistic ** 0.5 for power in (1, 0))
    assert_allclose(scores.z, min(pearson, likelihood_ratio), rtol=1e-4)
    assert_allclose(scores.z * scores.penalty_factors, pearson, rtol=1e-4)


def test_filter_keeps_a_variant_whose_excess_of_cases_is_hidden_by_its_stratum():
    index = np.arange(2000)
    is_case = np.where(index < 1000, index % 10 == 0, index % 10 != 0)
    is_carrier = (index < 200) & (index % 10 < 3)
    labels = Labels(is_case, np.log(9) * np.where(index < 1000, -1, 1), np.ones(2000, bool))
    assert is_case[is_carrier].mean() < is_case.mean()
    assert labels.compute_scores(from_dense(is_carrier[:, None].astype(int))).z[0] > 5


@settings(max_examples=50)
@given(generate_dense_matrices(), st.integers(0, 1000), st.sampled_from([0, 2]))
def test_peaks_equal_a_comparison_of_all_pairs(dense, seed, max_deviance):
    z_scores = np.random.default_rng(seed).integers(0, 5, dense.shape[1]) / 2
    padded = np.column_stack([np.zeros(len(dense)), dense])
    counts = padded.sum(axis=0).clip(1)
    turnover = np.cumsum(np.abs(np.diff(padded)).sum(axis=0) / np.maximum(counts[1:], counts[:-1]))
    is_neighbor = (turnover < turnover[:, None] + 0.5) & (turnover > turnover[:, None] - 0.5)
    expected = (z_scores > 0) & (z_scores**2 >= (is_neighbor * z_scores**2).max(axis=1, initial=0) - max_deviance)
    assert find_peaks(from_dense(dense), z_scores, max_deviance).tolist() == expected.tolist()


@pytest.mark.parametrize("design", ["separate", "shared controls", "comorbid"])
def test_pretraining_scores_are_uncorrelated_with_the_targets(design):
    rng, group = np.random.default_rng(0), np.arange(40_000) % 4
    liability = rng.normal(size=len(group)) + rng.normal(size=(2, len(group)))
    target, other = {
        "separate": (np.choose(group, [0, 1, np.nan, np.nan]), np.choose(group, [np.nan, np.nan, 0, 1])),
        "shared controls": (np.choose(group, [0, 1, 0, np.nan]), np.choose(group, [0, np.nan, 0, 1])),
        "comorbid": (liability > 1).astype(float),
    }[design]
    values = exclude_target_cases(other, target, rng)
    # The scores' correlation at a null variant is that of the residuals.
    residuals = [np.nan_to_num(trait - np.nanmean(trait)) for trait in (values, target)]
    assert abs(np.corrcoef(residuals)[0, 1]) < 0.01
    assert ((values == 1) == ((other == 1) & (target != 1))).all()


def test_prior_weight_is_the_ratio_of_bonferroni_thresholds():
    z_scores = np.random.default_rng(0).normal(size=(1000, 2000)).clip(0)
    summaries = [ScoreSummary.from_scores(row, np.arange(2000) < 40) for row in z_scores]
    compute_weight, genome_z = PriorWeighting.from_permutations(summaries).compute_weight, stats.norm.isf(0.04 / 2000)
    assert compute_weight(ScoreSummary(5, 5, 0.5)) == pytest.approx(genome_z / stats.norm.isf(0.01 / 40), rel=0.02)
    assert compute_weight(ScoreSummary(5, 5, 0.1)) == pytest.approx(genome_z / stats.norm.isf(0.117 / 10), rel=0.02)


@settings(max_examples=20)
@given(st.integers(0, 1000))
def test_appended_units_add_their_term_to_the_log_odds(seed):
    rng = np.random.default_rng(seed)
    dense, frequency, weights = rng.integers(0, 2, (30, 6)), rng.uniform(0.01, 0.9, 6), create_weights(6, seed)
    weights["first"] += weights["first"].new_tensor(rng.normal(size=weights["first"].shape))
    units = Units(np.array([1, 2, 5]), rng.integers(0, 2, (3, 4)), rng.integers(0, 3, 4), rng.normal(size=4), 0.3)
    term = units.intercept + np.maximum(dense[:, units.leads] @ units.inputs - units.thresholds, 0) @ units.outputs
    original, widened = (
        predict_log_odds(each, frequency, from_dense(dense))
        for each in (weights, append_units(weights, frequency, units))
    )
    assert_allclose(widened, original + term, atol=1e-4)


@pytest.mark.parametrize(
    ("compute_effect", "expected"),
    [
        (lambda x: 0.5 * x.sum(axis=1), None),
        (lambda x: 1.5 * x[:, 0] * x[:, 1] - 1.5 * x[:, 2] * x[:, 5], {((0, 1), 1): 1.5, ((2, 5), 1): -1.5}),
        (lambda x: 1.5 * (x.sum(axis=1) > 1), {(tuple(range(8)), 1): 1.5, (tuple(range(8)), 2): -1.5}),
    ],
    ids=["additive", "pairs", "any two"],
)
def test_grown_units_are_the_planted_interactions(compute_effect, expected):
    rng = np.random.default_rng(0)
    dense = (rng.random((40_000, 8)) < 0.12).astype(int)
    labels = create_labels(rng.random(len(dense)) < expit(compute_effect(dense) - 0.5))
    units = fit_interaction_units(from_dense(dense), np.arange(8), np.ones(8), labels)
    terms = zip(units.inputs.T, units.thresholds, units.outputs, strict=True) if units else ()
    actual = {(tuple(np.flatnonzero(inputs)), threshold): output for inputs, threshold, output in terms if threshold}
    assert actual == pytest.approx(expected or {}, abs=0.35)
