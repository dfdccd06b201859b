"""The components of IHI-BMLLR, against independent implementations."""

import subprocess

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn.linear_model import LogisticRegression

from cnvscale.methods.mediation.correlation import compute_tuning, correlate_subset, normalize_rows, weight_rows
from cnvscale.methods.mediation.evidence import find_clumps
from cnvscale.methods.mediation.features import classify_cis_pairs
from cnvscale.methods.mediation.firth import fit_firth
from cnvscale.methods.mediation.lasso import Lasso
from cnvscale.methods.mediation.selective import EdgeSelection
from cnvscale.stats.terms import DesignMatrix


def test_correlations_match_wgcna(find_program, tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.standard_t(2, (2, 4, 60))
    x[0] = np.arange(60) < 3  # Its MAD is 0.
    for name, values in (("x", x), ("y", y)):
        np.savetxt(tmp_path / name, values.T)
    script = """x <- as.matrix(read.table("x")); y <- as.matrix(read.table("y"))
        both <- rbind(WGCNA::bicor(x, y), WGCNA::bicor(x, y, robustX = FALSE))
        write.table(both, "out", row.names = F, col.names = F)"""
    subprocess.run([find_program("Rscript"), "-e", script], cwd=tmp_path, check=True, capture_output=True)
    tuning = np.full(4, 9.0)
    actual = np.vstack([weight_rows(x, tuning), normalize_rows(x)]) @ weight_rows(y, tuning).T
    assert_allclose(actual, np.loadtxt(tmp_path / "out"), atol=1e-9)


def test_adaptive_tuning_has_a_lower_bound():
    assert compute_tuning(np.array([[9.0, 10, 12], [-1, 0, 1]]), "adaptive").tolist() == [5.5, 2]


@pytest.mark.parametrize("relative_penalty", [0.7, 0.2, 0.05])
def test_lasso_matches_scikit_learn(relative_penalty):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(300, 160)) + rng.normal(size=160) / 2
    outcome = (rng.random(160) < special.expit(features[:3].sum(axis=0) - 1)).astype(float)
    lasso, half = Lasso(features, outcome, np.zeros(160)), np.arange(0, 160, 2)
    penalty = relative_penalty * lasso.compute_max_penalty(half)
    model = LogisticRegression(l1_ratio=1, alpha=80 * penalty, solver="newton-cd", tol=1e-9, max_iter=1000)
    model.fit(features[:, half].T, outcome[half])
    assert np.count_nonzero(model.coef_) > 0
    assert_allclose(lasso.fit_coefficients(half, penalty), [*model.coef_[0], *model.intercept_], atol=5e-3)


@pytest.mark.parametrize(
    ("max_distance", "expected"), [(99, [0, 0, 0, 0]), (100, [1, 1, 0, 0]), (10**12, [1, 1, 1, 0])]
)
def test_cis_distance_is_inclusive_and_limited_to_one_chromosome(max_distance, expected):
    genes = pl.DataFrame({"row": [0], "chrom": [1], "start": [1000], "end": [2000]})
    cnvs = pl.DataFrame({"row": range(4), "chrom": [1, 1, 1, 2], "start": [800, 2100, 2101, 1000]})
    is_cis = classify_cis_pairs(genes, cnvs.with_columns(end=pl.col("start") + 100), (2, 5), max_distance)
    assert_array_equal(is_cis, [[*expected, np.nan], [np.nan] * 5])


def test_subset_correlations_match_those_of_a_copy():
    rng, samples = np.random.default_rng(0), np.arange(1, 200, 2)
    values = (2 + rng.normal(size=(3, 200)) / 10).astype(np.float32)
    values[0, samples] = 2.1
    genes = weight_rows(rng.exponential(size=(2, 100)), np.full(2, 9.0))
    actual = correlate_subset(genes, values, samples)
    assert_allclose(actual, genes @ normalize_rows(values[:, samples].astype(float)).T, atol=1e-5)
    assert not actual[:, 0].any()


def test_clumps_hold_correlated_cnvs_in_any_row_order():
    rng = np.random.default_rng(0)
    cnvs = normalize_rows(rng.normal(size=(3, 200))[[0, 1, 0, 2, 1, 0]] + rng.normal(size=(6, 200)) / 3)
    cnvs[5] *= -1
    members, bounds = find_clumps(cnvs, np.arange(6.0))
    assert sorted(clump.tolist() for clump in np.split(members, bounds[1:-1])) == [[0, 2, 5], [1, 4], [3]]


@pytest.mark.parametrize("is_separated", [False, True])
def test_firth_fit_maximizes_the_penalized_likelihood(is_separated):
    rng, stratum = np.random.default_rng(0), np.arange(200) % 3
    values, cnv = rng.normal(size=(200, 2)), (np.arange(200) < 8).astype(float)
    outcome = (rng.random(200) < special.expit(values[:, 0] + stratum - 1 + 50 * is_separated * cnv)).astype(float)
    design = np.column_stack([np.eye(3)[stratum], values, cnv])

    def compute_information(coefficients):
        return design.T * stats.logistic.pdf(design @ coefficients) @ design

    def compute_loss(coefficients):
        deviance = np.logaddexp(0, (1 - 2 * outcome) * (design @ coefficients)).sum()
        return deviance - np.linalg.slogdet(compute_information(coefficients))[1] / 2

    expected = optimize.minimize(compute_loss, np.zeros(6)).x
    expected_errors = np.sqrt(np.diag(np.linalg.inv(compute_information(expected))))
    estimates, errors = fit_firth(DesignMatrix(stratum, 3, design[:, 3:]), outcome, np.zeros(6))
    assert_allclose((estimates - expected)[3:] / errors, 0, atol=0.15)
    assert_allclose(errors, expected_errors[3:], rtol=0.1)


@pytest.mark.parametrize("mean", [0, 2, -4, 8])
def test_selective_intervals_cover_a_truncated_normal_mean(mean):
    sign = np.full(2000, -1.0 if mean < 0 else 1.0)
    z = stats.truncnorm.ppf((np.arange(2000) + 0.5) / 2000, 3 - abs(mean), np.inf, abs(mean))
    selection = EdgeSelection(sign, z - 3, np.zeros(2000, bool), 6.0)
    quantiles = selection.compute_quantiles(2 * sign * z, np.full(2000, 2.0), np.array([0.025, 0.5, 0.975]))
    assert_allclose((quantiles > 2 * mean).mean(axis=0), [0.025, 0.5, 0.975], atol=0.005)
