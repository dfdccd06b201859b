import numpy as np
import pytest
from scipy import stats

import cnvscale
from cnvscale.association.traits import transform_inverse_normal
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort


def test_scores_are_blom_scores_of_mid_ranks_within_each_sex():
    rng = np.random.default_rng(0)
    sex = rng.integers(3, size=300)
    values = np.where(rng.random(300) < 0.1, np.nan, rng.poisson(1 + 5 * sex))
    scores = transform_inverse_normal(values, sex)
    for code in range(3):
        ranks = stats.rankdata(values[sex == code], nan_policy="omit")
        expected = stats.norm.ppf((ranks - 3 / 8) / (np.isfinite(ranks).sum() + 1 / 4))
        np.testing.assert_allclose(scores[sex == code], expected)


def test_group_with_one_distinct_value_scores_zero():
    scores = transform_inverse_normal(np.array([1e9, 4, 4, 4, np.nan]), np.array([0, 1, 1, 1, 2]))
    np.testing.assert_array_equal(scores, [0, 0, 0, 0, np.nan])


def test_trait_that_sex_determines_is_rejected():
    cohort = ingest_cohort(create_carrier_calls([1, 2]), create_samples(20, sex=["M", "F"] * 10, dose=[1.5, 3] * 10))
    with pytest.raises(cnvscale.InputError, match="no variation within either sex"):
        cnvscale.scan(cohort, trait="dose", quantitative=True)


def test_ranks_are_exact_for_values_that_differ_only_in_their_last_bits():
    steps = np.random.default_rng(0).integers(-40, 40, 200) * np.finfo(float).eps
    values = np.concatenate([1 + steps, -3 + 2 * steps, [0.0, -0.0, 5e-324, -5e-324, 1e308, -1e308]])
    expected = stats.norm.ppf((stats.rankdata(values) - 3 / 8) / (len(values) + 1 / 4))
    scores = transform_inverse_normal(values, np.full(len(values), 2, np.int8))
    np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-14)


def test_scores_of_a_large_sample_are_accurate_to_rounding():
    ranks = np.random.default_rng(0).permutation(100_001) + 1
    scores = transform_inverse_normal(ranks.astype(float), np.zeros(len(ranks), np.int8))
    np.testing.assert_allclose(scores, stats.norm.ppf((ranks - 3 / 8) / (len(ranks) + 1 / 4)), rtol=0, atol=3e-15)
