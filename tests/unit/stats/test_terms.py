"""Regressions with many strata, against dense linear algebra and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special

from cnvscale import InputError
from cnvscale.association.covariates import Covariates
from cnvscale.association.models.null_fit import NullFit
from cnvscale.stats.terms import DesignMatrix


def create_study(stratum_count, stratum_size):
    rng, stratum = np.random.default_rng(0), np.arange(stratum_count * stratum_size) % stratum_count
    values = rng.normal(size=(len(stratum), 3)) + rng.normal(size=(stratum_count, 3))[stratum]
    is_case = rng.random(len(stratum)) < special.expit(values @ [0.5, -0.3, 0] - 2.5)
    return DesignMatrix(stratum, stratum_count, values), is_case.astype(float)


def expand_design(terms):
    return np.hstack([np.eye(terms.stratum_count)[terms.stratum], terms.values])


def test_arrow_matrix_equals_dense_algebra():
    (terms, _), rng = create_study(30, 5), np.random.default_rng(1)
    weights, vector, dense = rng.random(150), rng.normal(size=33), expand_design(terms)
    actual, expected = terms.compute_gram(weights), dense.T * weights @ dense
    assert_allclose(actual @ vector, expected @ vector)
    assert_allclose(actual.solve_system(vector), np.linalg.solve(expected, vector))


def test_null_fits_equal_statsmodels_with_caseless_strata():
    terms, is_case = create_study(60, 12)
    dense, has_case = expand_design(terms), np.bincount(terms.stratum, is_case) > 0
    assert_allclose(NullFit.from_least_squares(terms, is_case).fitted, sm.OLS(is_case, dense).fit().predict())
    fitted, rows = NullFit.from_logistic_regression(terms, is_case).fitted, has_case[terms.stratum]
    expected = sm.Logit(is_case[rows], dense[rows][:, np.append(has_case, [True] * 3)]).fit(disp=0).predict()
    assert_allclose(fitted[rows], expected, rtol=1e-4)
    assert fitted[~rows].max() < 1e-9


def test_fits_40000_strata():
    terms, is_case = create_study(40_000, 4)
    covariates = Covariates(("a", "b", "c"), terms.values.T, np.ones(len(is_case), np.bool_), ())
    terms, dropped = covariates.add_terms({"plate": terms.stratum % 7}).build_terms(terms.stratum, is_case >= 0)
    fit = NullFit.from_logistic_regression(terms, is_case)
    assert dropped == ["plate"]
    assert_allclose(terms.multiply_transposed(is_case - fit.fitted), 0, atol=1e-3)
    assert_allclose(fit.terms.compute_gram(fit.weight).corner, np.eye(3), atol=1e-6)


def test_covariate_terms_have_a_limit():
    covariates = Covariates(tuple(map(str, range(501))), np.eye(501), is_selected := np.ones(501, np.bool_), ())
    with pytest.raises(InputError, match=r"501 terms.*--strata"):
        covariates.build_terms(np.zeros(501, np.int64), is_selected)
