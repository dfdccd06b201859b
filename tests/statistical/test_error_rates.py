"""The family-wise error rate under the null hypothesis, and power, with confounding and non-normal traits."""

import numpy as np
import polars as pl
import pytest
from scipy import special

import cnvscale
from tests.support.cohorts import ingest_cohort, simulate_cohort
from tests.support.scoring import match_causal_regions

SAMPLE_COUNT = 4000


def draw_cases(rng, log_odds):
    return (rng.random(SAMPLE_COUNT) < special.expit(log_odds)).astype(int)


TRAITS = {
    "1% cases": lambda rng, pc1, first_batch: draw_cases(rng, np.full(SAMPLE_COUNT, -4.6)),
    "a covariate drives the trait and some CNVs": lambda rng, pc1, first_batch: draw_cases(rng, pc1 + first_batch - 2),
    "skewed": lambda rng, pc1, first_batch: np.exp(0.5 * pc1 + first_batch + rng.normal(size=SAMPLE_COUNT)),
    "mostly zero": lambda rng, pc1, first_batch: (rng.random(SAMPLE_COUNT) < 0.2) * rng.exponential(size=SAMPLE_COUNT),
}


@pytest.mark.parametrize("kind", TRAITS)
def test_family_wise_error_rate_is_five_percent(kind):
    tables = cnvscale.simulate(
        people=SAMPLE_COUNT, hot_spots=60, cores=0, batches=2, artefacts=2, common_cnvs=1, confounding=1
    )
    samples, rng = tables["samples"], np.random.default_rng(len(kind))
    drivers = samples["pc1"].to_numpy(), (samples["batch"] == "batch1").to_numpy()
    samples = samples.with_columns(**{f"t{index}": TRAITS[kind](rng, *drivers) for index in range(200)})
    # Two chromosomes keep the same confounded CNVs as 24, and take less time.
    calls = (
        tables["calls"]
        .filter(pl.col("chrom") != "Y")
        .with_columns(pl.col("chrom").replace_strict({"X": "X"}, default="1"))
    )
    results = cnvscale.scan(
        ingest_cohort(calls, samples), trait="t*", covariates="pc1,age", permutations=499, max_p=0.01
    )
    assert 2 <= (results.traits["significant"] > 0).sum() <= 19  # the central 99.7% of a binomial
    assert 75 <= results.segments.filter(pl.col("p_fwer") <= 0.5)["trait"].n_unique() <= 125


@pytest.mark.parametrize("trait", ["disease", "measure"])
def test_finds_causal_loci_beside_common_cnvs_and_artefacts(trait):
    cohort, tables = simulate_cohort(
        people=12_000,
        quantitative_traits=1,
        skewed=True,
        core_carriers=200,
        batches=3,
        artefacts=3,
        common_cnvs=3,
        confounding=1,
        case_fraction=0.2,
    )
    loci = cnvscale.scan(cohort, trait=trait, covariates="age,sex,pc1", permutations=1000).loci
    assert list(match_causal_regions(loci, tables["truth"].filter(trait=trait))) == [True] * 5


def test_trait_pattern_gives_a_study_wide_threshold(caplog):
    _, tables = simulate_cohort(people=3000, traits=9, cores=1, core_carriers=150)
    cohort = ingest_cohort(tables["calls"], tables["samples"].with_columns(disease_none=0))
    options = {"covariates": "age", "permutations": 600}
    results = cnvscale.scan(cohort, trait="disease_*", max_p=0.001, **options)
    assert "The trait 'disease_none' has no cases" in caplog.text
    assert results.traits.height == 9
    assert (results.traits["p_study_threshold"] < results.traits["p_threshold"]).all()
    assert (results.traits["significant_in_study"] > 0).all()
    single_trait = cnvscale.scan(cohort, trait="disease_7", **options).segments
    assert results.segments.filter(trait="disease_7").equals(single_trait.filter(pl.col("p") <= 0.001))
