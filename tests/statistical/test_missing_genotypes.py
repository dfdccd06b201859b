"""A test with missing genotypes, against the same test of the genotyped samples alone."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

from cnvscale.association.covariates import Covariates
from cnvscale.association.models import select_model_class
from cnvscale.association.phenotypes import SampleDesign, TraitBlock
from cnvscale.genome.chromosomes import ALL_CHROMOSOMES
from tests.support.dense import from_dense


def fit_model(values, kind, stratum, covariates):
    zeros = np.zeros(len(values), np.int32)
    block = TraitBlock(("t",), kind, values[:, None], SampleDesign(stratum, zeros, zeros + ALL_CHROMOSOMES))
    terms = Covariates.from_samples(covariates, covariates.columns, ()) if covariates.width else None
    terms = terms or Covariates((), np.empty((0, len(values))), zeros == 0, ())
    return next(select_model_class(block, terms).fit_traits(block, 0, terms, True))


def run_tests(values, kind, stratum, covariates, dense, missing):
    """Return rows of log p, beta and se with missing runs, and with a separate fit for each variant."""

    def test_matrix(values, matrix):
        model = fit_model(values, kind, stratum, covariates)
        statistics = model.compute_scores(matrix)
        effects = model.describe_variants(statistics, np.ones(matrix.variant_count, bool))
        return np.column_stack([model.compute_p_values(statistics), effects["beta"], effects["se"]])

    dense = dense & ~missing
    actual = test_matrix(values, replace(from_dense(dense), missing=from_dense(missing)))
    expected = [
        test_matrix(np.where(is_missing, np.nan, values), from_dense(column[:, None]))[0]
        for column, is_missing in zip(dense.T, missing.T, strict=True)
    ]
    return actual, np.array(expected)


@given(st.integers(0, 2**32), st.integers(1, 12))
def test_exact_test_equals_the_test_of_the_genotyped_samples(seed, stratum_count):
    rng = np.random.default_rng(seed)
    stratum, values = rng.integers(0, stratum_count, 80).astype(np.int32), (rng.random(80) < 0.4).astype(float)
    dense, missing = rng.random((80, 6)) < 0.3, rng.random((80, 6)) < rng.choice([0, 0.1, 0.6], 6)
    actual, expected = run_tests(values, "binary", stratum, pl.DataFrame(), dense, missing)
    assert_allclose(actual[:, 0], expected[:, 0], atol=1e-9)


@pytest.fixture(scope="module")
def study():
    """Missingness depends on the trait, a covariate and the stratum, and all of one stratum is missing once."""
    rng, size = np.random.default_rng(2), 8000
    stratum, (age, pc1) = rng.integers(0, 4, size).astype(np.int32), rng.normal(size=(2, size))
    dense = rng.random((size, 8)) < special.expit(np.repeat([-5, -3, -2, 0], 2) + 0.5 * (pc1 + stratum % 2)[:, None])
    liability = 0.4 * age + 0.5 * pc1 + 0.2 * stratum + dense @ [1, 0, 0.5, 0, -0.3, 0, 0.2, 0]
    disease = (rng.random(size) < special.expit(liability - 2)).astype(float)
    rates = np.outer((1 - disease) * special.expit(pc1), [0.04, 0.8, 0.04, 0.8, 0, 0.8, 0.3, 0.04])
    missing = (rng.random((size, 8)) < rates) | np.outer(stratum == 1, np.arange(8) == 6)
    return disease, liability + rng.normal(size=size), stratum, pl.DataFrame({"age": age, "pc1": pc1}), dense, missing


def convert_to_z(log_p):
    return -special.ndtri_exp(log_p - np.log(2))


def test_logistic_test_agrees_with_a_refit(study):
    disease, _, *arguments = study
    actual, expected = run_tests(disease, "binary", *arguments)
    assert_allclose(convert_to_z(actual[:, 0]), convert_to_z(expected[:, 0]), atol=0.15, rtol=0.02)
    assert_allclose(actual[:, 1:], expected[:, 1:], atol=0.03)
    assert actual[:, 0].min() < np.log(1e-5)


def test_linear_effects_equal_least_squares_on_the_genotyped_samples(study):
    _, height, stratum, covariates, dense, missing = study
    actual, _ = run_tests(height, "quantitative", stratum, covariates, dense, missing)
    for row, column, is_missing in zip(actual, dense.T, missing.T, strict=True):
        design = np.column_stack([np.eye(4)[stratum], covariates, column])[~is_missing]
        fit = sm.OLS(height[~is_missing], design[:, design.any(axis=0)]).fit()
        assert_allclose(row[1:], [fit.params[-1], fit.bse[-1]], rtol=2e-4, atol=1e-6)
        assert convert_to_z(row[0]) == pytest.approx(abs(fit.tvalues[-1]), rel=0.04, abs=0.05)


def test_missing_zeros_do_not_inflate_a_zero_heavy_trait():
    rng, size = np.random.default_rng(0), 4000
    values = rng.exponential(size=size) * (rng.random(size) < 0.15)
    missing = np.outer((values == 0) & (rng.random(size) < 0.6), np.ones(2000, bool))
    matrix = replace(from_dense((rng.random(missing.shape) < 0.1) & ~missing), missing=from_dense(missing))
    model = fit_model(values, "quantitative", np.zeros(size, np.int32), pl.DataFrame())
    assert stats.kstest(np.exp(model.compute_p_values(model.compute_scores(matrix))), "uniform").pvalue > 0.01
