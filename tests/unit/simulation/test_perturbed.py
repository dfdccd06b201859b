"""`simulate --mode perturbed`, the synthetic data of the CNVDeep paper."""

import numpy as np
import polars as pl

import cnvscale
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort, simulate_cohort


def test_breakpoints_and_types_are_perturbed_uniformly():
    source_calls = create_carrier_calls(range(3000), start=500_001, end=600_000)
    source = ingest_cohort(source_calls, create_samples(3000, disease=np.arange(3000) % 2))
    calls = cnvscale.simulate(mode="perturbed", source=source)["calls"]
    assert calls["start"].unique().sort().to_list() == [490_000, 500_000, 510_000]
    assert calls["end"].unique().sort().to_list() == [590_000, 600_000, 610_000]
    assert calls.group_by("start", "end", "type").len()["len"].is_between(120, 215).sum() == 18


def test_perturbed_calls_of_a_sample_do_not_overlap():
    source, _ = simulate_cohort(people=500, calls_per_person=100, hot_spots=20)
    tables = cnvscale.simulate(mode="perturbed", source=source)
    overlaps_previous = pl.col("start") < pl.col("end").shift().over("sample_id", "chrom")
    assert tables["calls"].height > 10_000
    assert tables["calls"].filter(overlaps_previous).is_empty()
    assert ingest_cohort(tables["calls"], tables["samples"]).samples.height == 500
