"""Null models on the terms that all traits share, against statsmodels on each trait's own samples."""

import gc
from dataclasses import replace
from unittest.mock import create_autospec

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from cnvscale.association.covariates import Covariates
from cnvscale.association.models import shared_terms
from cnvscale.association.models.linear import LinearModel
from cnvscale.association.models.logistic import LogisticModel
from cnvscale.association.phenotypes import SampleDesign, TraitBlock
from cnvscale.genome.chromosomes import ALL_CHROMOSOMES, X
from cnvscale.genome.ploidy import FEMALE, MALE, UNKNOWN_SEX
from cnvscale.stats.logistic import LogisticLikelihood
from tests.support.dense import from_dense

SAMPLE_COUNT = 1300
"""Two full tiles and a partial one."""
each_model = pytest.mark.parametrize("model_class", [LogisticModel, LinearModel])


def simulate_cohort(term_count=7, stratum_count=3):
    rng = np.random.default_rng(0)
    terms, stratum = rng.normal(size=(term_count, SAMPLE_COUNT)), rng.integers(0, stratum_count, SAMPLE_COUNT)
    values = (rng.random(SAMPLE_COUNT) < special.expit(terms[:2].sum(axis=0) - 0.5)).astype(float)
    values[rng.random(SAMPLE_COUNT) < 0.04] = np.nan
    return terms, stratum.astype(np.int32), values


def fit_models(model_class, terms, stratum, *traits):
    zeros = np.zeros(SAMPLE_COUNT, np.int32)
    design, names = SampleDesign(stratum, zeros, zeros + ALL_CHROMOSOMES), tuple(map(str, range(len(traits))))
    covariates = Covariates(tuple(map(str, range(len(terms)))), terms, zeros == 0, ())
    return list(model_class.fit_traits(TraitBlock(names, "binary", np.array(traits).T, design), 0, covariates, True))


def assert_equals_statsmodels(model, terms, stratum, values):
    rows = ~np.isnan(values)
    dense = np.column_stack([stratum[:, None] == np.unique(stratum[rows]), terms.T])[rows]
    family = sm.families.Binomial() if isinstance(model, LogisticModel) else sm.families.Gaussian()
    fit = sm.GLM(values[rows], dense, family).fit(tol=1e-12)
    assert_allclose(model.fitted[rows], fit.mu, atol=2e-6)
    assert model.degrees_of_freedom == fit.df_resid
    leverage = (
        model.implicit_basis.compute_leverages(model.weight) + model.weight / model.stratum_weights[model.stratum]
    )
    assert_allclose(leverage[rows], fit.get_hat_matrix_diag(), rtol=1e-4)
    for array in (model.fitted, model.weight, model.residual, model.basis, leverage):
        assert not array[~rows].any()
    return fit


@each_model
@pytest.mark.parametrize(("term_count", "stratum_count"), [(0, 3), (1, 1), (7, 1), (8, 3), (110, 2)])
def test_fit_equals_statsmodels(model_class, term_count, stratum_count):
    cohort = simulate_cohort(term_count, stratum_count)
    assert_equals_statsmodels(fit_models(model_class, *cohort)[0], *cohort)


@each_model
def test_terms_and_strata_are_dropped_for_each_trait(model_class):
    terms, stratum, values = simulate_cohort()
    stratum[:60], terms[3], terms[6] = 3, 0, terms[0] - 2 * terms[1]
    stratum, terms[3, 60:90] = (stratum + 1) % 4, 1
    subset = np.where(np.arange(SAMPLE_COUNT) < 90, np.nan, values)
    full_model, subset_model = fit_models(model_class, terms, stratum, values, subset)
    assert (full_model.dropped_covariates, subset_model.dropped_covariates) == (["6"], ["3", "6"])
    assert_equals_statsmodels(full_model, terms[:6], stratum, values)
    assert_equals_statsmodels(subset_model, terms[[0, 1, 2, 4, 5]], stratum, subset)
    assert_array_equal(fit_models(model_class, terms, stratum, subset)[0].residual, subset_model.residual)


@each_model
def test_nearly_collinear_terms_keep_their_precision(model_class):
    terms, stratum, values = simulate_cohort(2)
    correlated = np.array([terms[0], terms[0] + 4e-4 * terms[1]])
    (model,) = fit_models(model_class, correlated, stratum, values)
    assert_equals_statsmodels(model, terms, stratum, values)


def test_outlier_in_an_untested_sample_has_no_effect():
    terms, stratum, values = simulate_cohort()
    terms[2, np.isnan(values)] = 1e9
    assert_equals_statsmodels(fit_models(LinearModel, terms, stratum, values)[0], terms, stratum, values)


def test_small_category_with_many_cases_converges():
    terms, stratum, _ = simulate_cohort(3, 1)
    values, terms[2] = np.zeros(SAMPLE_COUNT), np.arange(SAMPLE_COUNT) < 6
    values[3:16] = 1
    assert_equals_statsmodels(fit_models(LogisticModel, terms, stratum, values)[0], terms, stratum, values)


@pytest.mark.parametrize("category_size", [20, 600])
def test_category_without_a_case_takes_few_passes(category_size, monkeypatch):
    terms, stratum, values = simulate_cohort(3, 1)
    terms[2], values[:category_size] = np.arange(SAMPLE_COUNT) < category_size, 0
    evaluate = create_autospec(
        LogisticLikelihood.evaluate_coefficients, side_effect=LogisticLikelihood.evaluate_coefficients
    )
    monkeypatch.setattr(LogisticLikelihood, "evaluate_coefficients", evaluate)
    (model,) = fit_models(LogisticModel, terms, stratum, values)
    rows = model.is_tested & (terms[2] == 0)
    assert_allclose(
        model.fitted[rows], sm.Logit(values[rows], sm.add_constant(terms[:2, rows].T)).fit(disp=0).predict(), 1e-5
    )
    assert model.fitted[:category_size].max() < 1e-9
    assert evaluate.call_count < 13


def test_covariate_z_scores_equal_statsmodels():
    terms, stratum, values = simulate_cohort()
    (model,) = fit_models(LogisticModel, terms, stratum, values)
    fit, rng = assert_equals_statsmodels(model, terms, stratum, values), np.random.default_rng(1)
    counts = (rng.poisson(3 + np.nan_to_num(values), (3, SAMPLE_COUNT)) + 1000).astype(np.float32)
    expected = [fit.score_test(exog_extra=row[model.is_tested, None].astype(float))[0].item() for row in counts]
    explained = np.array([terms[0], 5 * model.is_tested, np.full(SAMPLE_COUNT, 0.1), stratum], np.float32)
    assert_allclose(model.compute_covariate_z_scores(np.vstack([counts, explained])) ** 2, expected + [0] * 4, 1e-5)


@each_model
def test_scores_are_the_same_before_and_after_the_table_is_built(model_class):
    (model,), rng = fit_models(model_class, *simulate_cohort()), np.random.default_rng(2)
    genotypes = rng.choice(3, (SAMPLE_COUNT, 8), p=[0.985, 0.01, 0.005]) * model.is_tested[:, None]
    matrix = replace(from_dense(genotypes == 1), missing=from_dense(genotypes == 2))
    gathered = model.compute_scores(matrix)
    assert model._columns is None
    while model._columns is None:
        tabulated = model.compute_scores(matrix)
    for name in ("score", "information", "leverage", "loadings"):
        assert_allclose(getattr(gathered, name), getattr(tabulated, name), 1e-9)


@pytest.mark.parametrize(
    ("has_sex_term", "first_sex", "is_complete", "expected"),
    [
        (True, MALE, True, True),
        (False, MALE, True, False),
        (True, UNKNOWN_SEX, True, False),
        (True, UNKNOWN_SEX, False, True),
    ],
)
def test_x_shares_the_autosomal_model_only_if_the_fits_are_equal(has_sex_term, first_sex, is_complete, expected):
    terms, stratum, values = simulate_cohort()
    sex = np.where(terms[6] > 0, MALE, FEMALE)
    sex[0], values[0] = first_sex, 1 if is_complete else np.nan
    terms[6] = (sex == FEMALE) if has_sex_term else terms[6]
    design = SampleDesign(stratum, sex, 0 * stratum + ALL_CHROMOSOMES)
    covariates = Covariates(tuple("abcdefg"), terms, np.arange(SAMPLE_COUNT) >= (not is_complete), ())
    traits = TraitBlock(("t",), "binary", values[:, None], design)
    fits = [next(LogisticModel.fit_traits(traits, chrom, covariates, True)).fitted for chrom in (0, X)]
    assert shared_terms.can_share_x_model(design, covariates) == np.allclose(*fits) == expected


def test_trait_without_a_tested_sample_has_no_model():
    terms, stratum, values = simulate_cohort()
    design = SampleDesign(stratum, 0 * stratum + UNKNOWN_SEX, 0 * stratum + ALL_CHROMOSOMES)
    traits, covariates = (
        TraitBlock(("t",), "binary", values[:, None], design),
        Covariates(("a",), terms[:1], stratum >= 0, ()),
    )
    assert not list(LogisticModel.fit_traits(traits, X, covariates, True))


def test_shared_terms_are_built_once_and_released_with_the_covariates():
    terms, stratum, _ = simulate_cohort()
    design = SampleDesign(stratum, 0 * stratum, 0 * stratum + ALL_CHROMOSOMES)
    covariates = Covariates(tuple("abcdefg"), terms, stratum >= 0, ())
    shared, key = shared_terms.get_shared_terms(design, 0, covariates), id(covariates)
    assert shared_terms.get_shared_terms(design, 0, covariates) is shared
    assert shared_terms.get_shared_terms(replace(design, stratum=0 * stratum), 0, covariates) is not shared
    del covariates
    gc.collect()
    assert key not in shared_terms._cache
