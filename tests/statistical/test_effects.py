"""Every result row has a sample count, an effect and a standard error."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special

import cnvscale
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort, simulate_cohort

MODEL_OPTIONS = {
    "exact": {"trait": "disease", "strata": "none"},
    "stratified": {"trait": "disease"},
    "logistic": {"trait": "disease", "covariates": "age,pc1"},
    "linear": {"trait": "measure", "covariates": "age"},
}


@pytest.fixture(scope="module")
def cohort():
    return simulate_cohort(people=4000, batches=2, quantitative_traits=1, cores=2, core_carriers=200, seed=5)[0]


@pytest.mark.parametrize("model", MODEL_OPTIONS)
def test_every_row_has_a_sample_count_effect_and_standard_error(cohort, model):
    options = MODEL_OPTIONS[model] | {"permutations": 0}
    results = cnvscale.scan(cohort, by_sex=True, **options)
    windows = cnvscale.scan(cohort, windows=5_000_000, **options).regions
    male_count = (cohort.samples["sex"] == "male").sum()
    for rows in (results.segments, results.loci, results.sex_differences, windows):
        assert rows.height > 0
        assert rows["beta"].is_finite().fill_null(False).all()
        assert (rows["se"] > 0).fill_null(False).all()
        assert rows["sample_count"].to_list() == [male_count if chrom == "Y" else 4000 for chrom in rows["chrom"]]
    estimate = results.segments["beta" if model == "linear" else "odds_ratio"]
    assert estimate.is_between(results.segments["ci_lower"], results.segments["ci_upper"]).fill_null(False).all()


def scan_dense(dense, samples, **options):
    calls = [
        create_carrier_calls(np.flatnonzero(column), "1", 10_000 * index + 1, 10_000 * index + 5000)
        for index, column in enumerate(dense.T)
    ]
    return cnvscale.scan(ingest_cohort(pl.concat(calls), samples), trait="disease", permutations=0, **options)


@pytest.mark.parametrize("covariates", [(), "age"])
def test_score_based_effects_agree_with_logistic_regression(covariates):
    rng, sample_count = np.random.default_rng(0), 8000
    age = rng.normal(size=sample_count)
    dense = rng.random((sample_count, 30)) < np.geomspace(0.015, 0.5, 30)
    disease = rng.random(sample_count) < special.expit(0.7 * age - 1 + dense @ rng.normal(0, 0.08, 30))
    rows = scan_dense(dense, create_samples(sample_count, disease=disease, age=age), covariates=covariates).segments
    design = np.column_stack([np.ones(sample_count), age][: 1 + bool(covariates)])
    fits = [sm.Logit(disease, np.column_stack([design, column])).fit(disp=0) for column in dense.T]
    expected_se = np.array([fit.bse[-1] for fit in fits])
    assert (rows["p"] > 0.001).sum() >= 25
    assert_allclose(rows["se"], expected_se, rtol=0.03)
    assert_allclose((rows["beta"] - pl.Series([fit.params[-1] for fit in fits])) / expected_se, 0, atol=0.1)


def test_score_based_intervals_cover_a_null_effect_of_rare_variants():
    rng, sample_count = np.random.default_rng(1), 20_000
    dense = rng.random((sample_count, 600)) < np.geomspace(1e-4, 1e-2, 600)
    disease = rng.random(sample_count) < 0.02
    rows = scan_dense(dense, create_samples(sample_count, disease=disease)).segments
    assert rows.select(pl.lit(1).is_between("ci_lower", "ci_upper").mean()).item() > 0.94
    # Firth's estimate would exceed 0 for a rare variant with no case carrier.
    score = rows["case_carriers"] - rows["carriers"] * disease.mean()
    assert (rows["beta"].sign() == score.sign()).all()
    assert rows["beta"].abs().max() < 6


def test_named_regions_get_the_firth_estimate_at_any_p(write_file):
    dense, samples = (np.arange(100) % 10 == 0)[:, None], create_samples(100, disease=np.arange(100) < 35)
    row = scan_dense(dense, samples, regions=write_file("a.bed", "1\t0\t5000\n")).regions.row(0, named=True)
    counts = np.array([4, 6, 31, 59]) + 0.5
    assert row["p"] > 0.4
    assert row["odds_ratio"] == pytest.approx(counts[0] * counts[3] / counts[1] / counts[2])
    assert row["se"] == pytest.approx(np.sqrt((1 / counts).sum()), rel=1e-5)
    assert row["sample_count"] == 100
