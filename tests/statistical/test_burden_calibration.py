"""`burden` with many small strata and with non-normal traits: outside oracles, error rates and power."""

import numpy as np
import pytest
from scipy import signal, special, stats
from statsmodels.discrete.conditional_models import ConditionalLogit

from cnvscale.association.burden import LinearBurdenModel, LogisticBurdenModel
from cnvscale.association.covariates import Covariates
from cnvscale.association.phenotypes import SampleDesign, Trait

SIZE = 4800
SEX = 1 + np.arange(SIZE) % 2
TRAITS = {
    "85% zeros": lambda rng: (rng.random(SIZE) > 0.85) * rng.exponential(size=SIZE),
    "98% zeros": lambda rng: (rng.random(SIZE) > 0.98) * rng.exponential(size=SIZE),
    "counts": lambda rng: rng.negative_binomial(0.5, 0.3, SIZE),
    "five grades": lambda rng: rng.choice(5, SIZE, p=[0.7, 0.15, 0.08, 0.05, 0.02]),
    "variance by sex": lambda rng: rng.normal(size=SIZE) * (2 * SEX - 1),
}


def fit_model(model_class, values, stratum_size, *covariates, sex=SEX):
    size = len(values)
    design = SampleDesign(np.arange(size) // stratum_size, sex[:size], np.ones(size, np.int64))
    terms = Covariates(("age",) * len(covariates), np.reshape(covariates, (-1, size)), np.ones(size, np.bool_), ())
    return model_class(Trait("trait", values.astype(float), design), terms)


def fit_burden(model, burden):
    samples = np.flatnonzero(burden)
    return model.test_burden((samples, burden[samples].astype(float)), (samples[:0], np.empty(0)))


@pytest.mark.parametrize(("stratum_size", "rate"), [(2, 1), (4, 0.1), (12, 1), (12, 0.05)])
def test_small_strata_match_conditional_logistic_regression(stratum_size, rate):
    rng, stratum = np.random.default_rng(0), np.arange(2400) // stratum_size
    age, burden = rng.normal(size=2400), rng.poisson(rate, 2400)
    is_case = rng.random(2400) < special.expit(rng.normal(size=1200)[stratum] + age / 2 + burden / 4 / rate**0.5 - 1)
    actual = fit_burden(fit_model(LogisticBurdenModel, is_case, stratum_size, age), burden)
    rows = (np.bincount(stratum, is_case) % stratum_size > 0)[stratum]
    fit, null = (
        ConditionalLogit(is_case[rows], np.column_stack(columns)[rows], groups=stratum[rows]).fit(disp=0)
        for columns in ([age, burden], [age])
    )
    assert [actual["beta"], actual["se"]] == pytest.approx([fit.params[-1], fit.bse[-1]], rel=0.06)
    assert stats.chi2.isf(actual["p"], 1) == pytest.approx(2 * (fit.llf - null.llf), rel=0.05)
    assert actual["p"] < 0.01


def test_few_carriers_in_matched_pairs_get_the_sign_test():
    model = fit_model(LogisticBurdenModel, np.arange(200) % 2, 2)
    burden = np.isin(np.arange(200), [0, *range(3, 20, 2)])
    assert fit_burden(model, burden)["p"] == pytest.approx(stats.binomtest(9, 10).pvalue)


@pytest.mark.parametrize("name", ["counts", "five grades"])
@pytest.mark.parametrize("carrier_count", [10, 90])
def test_saddlepoint_matches_convolution(name, carrier_count):
    rng = np.random.default_rng(1)
    values, weights = TRAITS[name](rng), 1 + np.arange(carrier_count) % 3
    pmf, model = np.ones(1), fit_model(LinearBurdenModel, values, SIZE, sex=np.ones(SIZE, np.int64))
    for weight in weights:
        pmf = signal.convolve(pmf, np.bincount(weight * values) / SIZE, method="direct")
    distances, ratios = np.abs(np.arange(len(pmf)) - weights.sum() * values.mean()), []
    for _ in range(60):
        odds = 1 + values * 5 / carrier_count**0.5 / values.std()
        carriers = rng.choice(SIZE, carrier_count, replace=False, p=odds / odds.sum())
        distance = abs(weights @ (values[carriers] - values.mean()))
        if (
            1e-6
            < (expected := pmf[distances > distance + 1e-6].sum() / 2 + pmf[distances > distance - 1e-6].sum() / 2)
            < 0.02
        ):
            ratios.append(fit_burden(model, np.bincount(carriers, weights, SIZE))["p"] / expected)
    assert len(ratios) > 10
    assert 0.7 < min(ratios) <= max(ratios) < 1.3


@pytest.mark.parametrize("stratum_size", [SIZE, 12])
@pytest.mark.parametrize("name", TRAITS)
def test_non_normal_traits_are_calibrated_and_powered(name, stratum_size):
    """For few carriers, the t test gives p < 0.001 up to 20 times too often."""
    rng = np.random.default_rng(2)
    values = TRAITS[name](rng)
    model, p = fit_model(LinearBurdenModel, values, stratum_size, rng.normal(size=SIZE)), []
    for call_count in [5] * 800 + [30] * 800 + [10_000] * 400:
        burden = np.bincount(rng.integers(0, SIZE, call_count), rng.lognormal(size=call_count), SIZE)
        p.append(fit_burden(model, burden)["p"])
    assert np.mean(np.array(p) < 0.05) < 0.07
    assert np.sum(np.array(p) < 0.001) <= 6
    is_high = values >= np.quantile(values, 0.985)
    assert fit_burden(model, rng.poisson(0.002 + 0.3 * is_high))["p"] < 1e-6
    assert fit_burden(model, rng.poisson(2 + 3 * is_high))["p"] < 1e-6
