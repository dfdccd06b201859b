"""The linear model on chromosomes whose samples have no residual variance."""

import numpy as np
import polars as pl
import pytest

import cnvscale
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort


@pytest.mark.parametrize("permutations", [0, 999])
@pytest.mark.parametrize("transform", ["none", "inverse-normal"])
@pytest.mark.parametrize("male_values", ["zero", "constant", "linear in age"])
def test_trait_without_variance_in_males_is_not_tested_on_y(male_values, transform, permutations):
    rng, is_male = np.random.default_rng(0), np.arange(1200) >= 600
    age = rng.integers(0, 2, 1200)
    values = rng.normal(size=1200) + 3 * (np.arange(1200) < 100)
    values[is_male] = {"zero": 0, "constant": 0.1, "linear in age": 0.3 * age[is_male]}[male_values]
    samples = create_samples(1200, measure=values, age=age, sex=np.where(is_male, "male", "female"))
    calls = pl.concat(
        [create_carrier_calls(range(100)), create_carrier_calls(range(600, 1000), "Y", 5_000_001, 5_100_000)]
    )
    results = cnvscale.scan(
        ingest_cohort(calls, samples), trait="measure", covariates="age", transform=transform, permutations=permutations
    )
    assert results.segments.filter(chrom="Y").select("p", "beta", "se").row(0) == (1, None, None)
    assert results.loci["chrom"].to_list() == ["1"]
    assert results.loci["p_fwer"].item() <= 0.001
