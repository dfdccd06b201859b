"""Odds ratios per copy, and their comparison between two groups, for genotypes with several values."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

from cnvscale.association.models.logistic import LogisticModel
from cnvscale.association.models.valued_logistic import compare_log_odds_ratios, estimate_log_odds_ratios
from tests.support.valued import build_matrix, draw_common_genotypes, draw_rare_genotypes, fit_firth, fit_null_model

GENOTYPES = {
    "rare": lambda rng, covariates, stratum: draw_rare_genotypes(rng, len(stratum), 0.03),
    "common": lambda rng, covariates, stratum: draw_common_genotypes(rng, 0 * stratum),
    "no reference": lambda rng, covariates, stratum: draw_common_genotypes(rng, 0 * stratum) + 4,
    "confounded": lambda rng, covariates, stratum: draw_common_genotypes(rng, covariates @ [0.25, 0.5] + stratum / 4),
    "by stratum": lambda rng, covariates, stratum: (rng.random(len(stratum)) < 0.3) * (stratum - 1),
}


def estimate_effect(is_case, covariates, stratum, genotypes, is_missing=None, is_refined=True):
    model = fit_null_model(LogisticModel, is_case, covariates, stratum)
    matrix = build_matrix(genotypes[:, None], None if is_missing is None else is_missing[:, None])
    return estimate_log_odds_ratios(model, model.compute_scores(matrix), np.array([is_refined]), True)[0]


@pytest.mark.parametrize("name", GENOTYPES)
@pytest.mark.parametrize(
    ("beta", "missing_rate", "is_refined"), [(1.2, 0, True), (-0.5, 0.5, True), (0, 0, False), (0, 0.1, False)]
)
def test_many_carriers_agree_with_logistic_regression(name, beta, missing_rate, is_refined):
    rng = np.random.default_rng(0)
    covariates, stratum = rng.normal(size=(12_000, 2)), rng.integers(0, 3, 12_000)
    genotypes = GENOTYPES[name](rng, covariates, stratum)
    log_odds = 0.8 * covariates[:, 0] - stratum / 2 - 1 + beta * (genotypes - genotypes.mean())
    is_case = rng.random(12_000) < special.expit(log_odds)
    is_missing = rng.random(12_000) < missing_rate * ~is_case
    design = np.column_stack([np.eye(3)[stratum], covariates, genotypes])
    fit = sm.Logit(is_case[~is_missing], design[~is_missing]).fit(disp=0)
    effect = estimate_effect(is_case, covariates, stratum, genotypes, is_missing if missing_rate else None, is_refined)
    assert_allclose(effect[:3], [fit.params[-1], *fit.conf_int()[-1]], rtol=0.015, atol=0.1 * fit.bse[-1])
    assert effect[3] == pytest.approx(fit.bse[-1], rel=0.03)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("covariate_count", "tolerance"), [(0, 1e-3), (2, 0.04)])
def test_few_carriers_agree_with_firth_regression(seed, covariate_count, tolerance):
    rng = np.random.default_rng(seed)
    covariates, stratum = rng.normal(size=(1500, covariate_count)), rng.integers(0, 1 + covariate_count, 1500)
    genotypes = np.append([-1, 1, -2, 1, -1, 3, 1][: 2 + seed * 2], np.zeros(1500, int))[:1500]
    is_case = rng.random(1500) < special.expit(covariates.sum(axis=1) / 2 - 1.5 + seed * genotypes)
    design = np.column_stack([np.eye(1 + covariate_count)[stratum], covariates, genotypes])
    effect = estimate_effect(is_case, covariates, stratum, genotypes)
    assert_allclose(effect[:3], fit_firth(design, is_case.astype(float)), atol=tolerance)


def test_unrefined_effects_of_rare_variants_are_finite_and_have_the_sign_of_the_score():
    rng = np.random.default_rng(0)
    covariates, stratum = rng.normal(size=(5000, 1)), rng.integers(0, 50, 5000)
    model = fit_null_model(LogisticModel, rng.random(5000) < special.expit(covariates[:, 0] - 3), covariates, stratum)
    genotypes = np.column_stack([draw_rare_genotypes(rng, 5000, rate) for rate in np.geomspace(1e-3, 0.05, 600)])
    scores = model.compute_scores(build_matrix(genotypes[:, genotypes.any(axis=0)]))
    beta, lower, upper, _ = estimate_log_odds_ratios(model, scores, np.zeros(len(scores.score), np.bool_), True).T
    assert (np.sign(beta) == np.sign(scores.score)).all()
    assert np.abs(beta).max() < 6
    assert np.mean((lower < 0) & (upper > 0)) > 0.94


def compare_groups(rng, genotypes, betas, intercepts):
    """Return the p of a difference, for a trait whose effect and intercept differ between even and odd samples."""
    group, covariates = np.arange(len(genotypes)) % 2, rng.normal(size=(len(genotypes), 1))
    log_odds = 0.7 * covariates[:, 0] + np.take(intercepts, group) + np.take(betas, group) * genotypes
    is_case, arguments = rng.random(len(group)) < special.expit(log_odds), []
    for is_selected in (group == 0, group == 1):
        model = fit_null_model(LogisticModel, is_case, covariates, 0 * group, is_selected)
        arguments += [model, model.compute_scores(build_matrix((genotypes * is_selected)[:, None]))]
    return np.exp(compare_log_odds_ratios(*arguments)[0])


@pytest.mark.parametrize(("frequency", "beta"), [(0.005, 0), (0.005, 2), (0.05, 1.5), (None, 1)])
def test_comparison_is_calibrated_under_a_shared_effect(frequency, beta):
    rng = np.random.default_rng(1)
    genotypes = draw_rare_genotypes(rng, 3000, frequency) if frequency else draw_common_genotypes(rng, np.zeros(3000))
    p = np.array([compare_groups(rng, genotypes, (beta, beta), (-3, -0.5)) for _ in range(150)])
    assert (p < 0.05).sum() <= stats.binom.ppf(0.99, 150, 0.05)
    assert p.min() > 1e-4
    assert frequency or stats.kstest(p, "uniform").pvalue > 0.01


@pytest.mark.parametrize("stratum_count", [1, 3, 100])
def test_nearly_all_cases_missing_gives_moderate_effects_and_no_difference(stratum_count):
    rng = np.random.default_rng(3)
    covariates, stratum = rng.normal(size=(800, 2)), rng.integers(stratum_count, size=800)
    is_case, group = rng.random(800) < special.expit(covariates.sum(axis=1) - 1), np.arange(800) % 2
    genotypes = np.column_stack([draw_rare_genotypes(rng, 800, rate) for rate in np.geomspace(0.03, 1, 60)])
    matrix, arguments = build_matrix(genotypes, is_case[:, None] & (rng.random(genotypes.shape) < 0.98)), []
    for is_selected in (group == 0, group == 1):
        model = fit_null_model(LogisticModel, is_case, covariates, stratum, is_selected)
        arguments += [model, scores := model.compute_scores(matrix.select_samples(is_selected))]
        assert np.nanmax(np.abs(estimate_log_odds_ratios(model, scores, np.ones(60, np.bool_), True)[:, 0])) < 15
    assert compare_log_odds_ratios(*arguments).min() > np.log(1e-3)


def test_comparison_finds_an_effect_in_one_group():
    rng = np.random.default_rng(2)
    assert compare_groups(rng, draw_rare_genotypes(rng, 8000, 0.05), (1.5, 0), (-1, -1)) < 1e-6
