"""`call-recurrent` against outside oracles: carriers, effects and penetrance."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats

import cnvscale
from cnvscale.genome.builds import get_build
from cnvscale.genome.chromosomes import CHROMOSOMES
from cnvscale.methods.recurrent.definitions import get_builtin_definitions
from cnvscale.stats.proportions import estimate_penetrance
from tests.support.cohorts import create_calls, create_carrier_calls, create_samples, ingest_cohort
from tests.support.recurrent import CHRNA7, PROXIMAL_16P, query_builtin_carriers, simulate_nested_cohort

KINSHIP = pl.DataFrame({"ID1": [f"p{index}" for index in range(200, 600)], "Kinship": 0.25}).with_columns(
    ID2=pl.format("p{}", pl.int_range(1200, 1600))
)


@pytest.fixture(scope="module")
def cohort():
    return ingest_cohort(*simulate_nested_cohort())


def get_row(results, cnv):
    return results.recurrent_cnvs.row(by_predicate=pl.col("cnv") == cnv, named=True)


def test_carriers_in_the_autism_data_equal_a_reading_in_sql(public_data):
    cohort = cnvscale.ingest(
        calls=public_data / "autism/cnv_AGP_demo.txt",
        samples=public_data / "autism/ph_AGP_demo.txt",
        build="hg18",
        chain=public_data / "reference/chains/hg18ToHg19.over.chain.gz",
    )
    expected = query_builtin_carriers(cohort.calls)
    assert len(expected) > 100
    assert sorted(cnvscale.call_recurrent(cohort).recurrent_carriers["sample_id", "cnv"].rows()) == sorted(expected)


def test_carriers_among_random_fragments_equal_a_reading_in_sql():
    rng, build, rows = np.random.default_rng(0), get_build("GRCh37"), []
    for index, cnv in enumerate(get_builtin_definitions(build) * 15):
        bounds = np.sort(rng.uniform(-0.8, 1.8, (2, 2)) * cnv.length + cnv.start).clip(1, build.lengths[cnv.chrom])
        rows += [(f"p{index}", CHROMOSOMES[cnv.chrom], int(start), int(end), cnv.type) for start, end in bounds]
    cohort = ingest_cohort(create_calls(*rows), create_samples(index + 1, sex=["female"] * (index + 1)))
    carriers = cnvscale.call_recurrent(cohort, min_length=0).recurrent_carriers
    assert carriers["cnv"].n_unique() > 110
    assert sorted(carriers["sample_id", "cnv"].rows()) == sorted(query_builtin_carriers(cohort.calls))


@pytest.mark.parametrize(
    "options",
    [
        {"trait": "disease"},
        {"trait": "disease", "permutations": 199},
        {"trait": "disease", "covariates": "age,sex"},
        {"trait": "height"},
        {"trait": "disease", "exit_time": "time"},
        {"trait": "disease", "kinship": KINSHIP},
    ],
    ids=["exact", "permuted", "logistic", "linear", "cox", "mixed"],
)
def test_a_null_nested_cnv_is_not_significant_and_the_enclosing_one_is(cohort, options):
    results = cnvscale.call_recurrent(cohort, **options)
    enclosing, nested = get_row(results, "15q13.3 dup"), get_row(results, "15q13.3 CHRNA7 dup")
    assert (enclosing["carriers"], nested["carriers"], nested["sample_count"]) == (60, 60, 3000)
    assert enclosing["p"] < 1e-10
    assert enclosing["p_fwer"] <= 0.005 < 0.05 < nested["p"]
    assert (enclosing["penetrance"] is None) == ("exit_time" in options or options["trait"] == "height")


def test_a_nested_cnv_with_its_own_effect_is_significant():
    calls, samples = simulate_nested_cohort()
    is_nested_case = pl.int_range(pl.len()).is_between(60, 89)
    cohort = ingest_cohort(calls, samples.with_columns(disease=pl.col("disease") | is_nested_case.cast(int)))
    assert get_row(cnvscale.call_recurrent(cohort, trait="disease"), "15q13.3 CHRNA7 dup")["p_fwer"] < 1e-10


def test_the_nested_test_leaves_out_the_carriers_of_the_enclosing_cnv(cohort):
    samples = simulate_nested_cohort()[1][60:]
    is_carrier, is_case = np.arange(samples.height) < 60, samples["disease"].to_numpy() == 1
    row = get_row(cnvscale.call_recurrent(cohort, trait="disease"), "15q13.3 CHRNA7 dup")
    assert row["p"] == pytest.approx(stats.fisher_exact(stats.contingency.crosstab(is_carrier, is_case).count).pvalue)
    assert row["p_fwer"] == pytest.approx(min(1, 3 * row["p"]))
    assert (row["frequency_lower"], row["frequency_upper"]) == pytest.approx(stats.binomtest(60, 3000).proportion_ci())

    results = cnvscale.call_recurrent(cohort, trait="height", covariates="age", transform="none")
    fit = sm.OLS(samples["height"].to_numpy(), sm.add_constant(np.column_stack([is_carrier, samples["age"]]))).fit()
    row = get_row(results, "15q13.3 CHRNA7 dup")
    assert (row["beta"], row["se"]) == pytest.approx((fit.params[1], fit.bse[1]), rel=0.02)


def test_penetrance_is_the_carriers_case_fraction_or_bayes_rule(cohort):
    row = get_row(cnvscale.call_recurrent(cohort, trait="disease"), "15q13.3 dup")
    interval = stats.binomtest(row["case_carriers"], 60).proportion_ci()
    assert row["prevalence"] == pytest.approx(cohort.samples["disease"].mean())
    assert row["penetrance"] == pytest.approx(row["case_carriers"] / 60)
    assert (row["penetrance_lower"], row["penetrance_upper"]) == pytest.approx(interval)

    row = get_row(cnvscale.call_recurrent(cohort, trait="disease", prevalence=0.01), "15q13.3 dup")
    in_cases, in_controls = (row[f"{group}_carriers"] / row[f"{group}_count"] for group in ("case", "control"))
    assert row["prevalence"] == 0.01
    assert row["penetrance"] == pytest.approx(0.01 * in_cases / (0.01 * in_cases + 0.99 * in_controls))


@pytest.mark.parametrize("penetrance", [0.01, 0.1, 0.5])
def test_the_penetrance_interval_covers_the_truth_in_case_control_studies(penetrance):
    rng, prevalence, frequency = np.random.default_rng(0), 0.01, 0.002
    cases = rng.binomial(5000, frequency * penetrance / prevalence, 2000)
    controls = rng.binomial(10_000, frequency * (1 - penetrance) / (1 - prevalence), 2000)
    estimate, lower, upper = estimate_penetrance(cases, cases + controls, 1 / 3, prevalence)
    assert np.mean((lower <= penetrance) & (penetrance <= upper)) >= 0.945
    assert np.median(estimate) == pytest.approx(penetrance, rel=0.1)


def test_uneven_calling_is_guarded_against():
    rng, sample_count = np.random.default_rng(0), 4000
    is_case = np.arange(sample_count) < 2000
    indices = np.repeat(np.arange(sample_count), rng.poisson(np.where(is_case, 3, 1)))
    starts = rng.integers(1, 100_000_000, len(indices))
    noise = create_calls(
        *((f"p{index}", "6", start, start + 20_000, "DEL") for index, start in zip(indices, starts, strict=True))
    )
    artefact = create_carrier_calls([*range(60), *range(2000, 2020)], **PROXIMAL_16P)
    causal = create_carrier_calls(range(100, 180), **CHRNA7 | {"type": "DEL"})
    cohort = ingest_cohort(pl.concat([noise, artefact, causal]), create_samples(sample_count, disease=is_case))
    results = cnvscale.call_recurrent(cohort, trait="disease")
    row = get_row(results, "16p11.2 del")
    assert row["p"] < 1e-4 < 0.05 < row["p_guarded"] <= row["p_fwer"]
    assert get_row(results, "15q13.3 CHRNA7 del")["p_fwer"] < 1e-5
