"""The cohort simulator: reproducibility, valid output and the truth table."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import cnvscale
from tests.support.cohorts import count_outcomes, ingest_cohort


def test_seed_determines_cohort():
    first, repeated, other = (cnvscale.simulate(people=500, seed=seed) for seed in (1, 1, 2))
    assert all(first[name].equals(repeated[name]) for name in first)
    assert not first["calls"].equals(other["calls"])


@pytest.mark.parametrize("build", ["NCBI36", "GRCh38"])
@pytest.mark.parametrize("format", ["tsv", "parquet"])
def test_every_simulated_call_is_stored(tmp_path, build, format):
    tables = cnvscale.simulate(tmp_path, format=format, people=2000, build=build, call_length=2_000_000, common_cnvs=2)
    cohort = ingest_cohort(tmp_path / f"calls.{format}", tmp_path / f"samples.{format}", build=build)
    assert count_outcomes(cohort) == {"stored": tables["calls"].height}
    assert cohort.calls["type"].equals(tables["calls"]["type"])


def test_homozygous_fraction_changes_only_copy_numbers():
    plain, changed = (cnvscale.simulate(people=2000, homozygous_fraction=fraction) for fraction in (None, 0.3))
    assert plain["samples"].equals(changed["samples"])
    assert plain["calls"].drop("copy_number").equals(changed["calls"].drop("copy_number"))
    copy_numbers = changed["calls"].filter(~pl.col("chrom").is_in(["X", "Y"]))["copy_number"]
    assert copy_numbers.is_in([0, 4]).mean() == pytest.approx(0.3, abs=0.03)
    assert count_outcomes(ingest_cohort(changed["calls"], changed["samples"])) == {"stored": changed["calls"].height}


@pytest.mark.parametrize(
    ("model", "cnv_type", "genotypes"),
    [
        ("mirror", "MIRROR", {0: -1, 1: -1, 2: 0, 3: 1, 4: 1}),
        ("any", "ANY", {0: 1, 1: 1, 2: 0, 3: 1, 4: 1}),
        ("dosage", "DOSAGE", {0: -2, 1: -1, 2: 0, 3: 1, 4: 2}),
        ("homozygous", "HOMDEL", {0: 1, 1: 0, 2: 0}),
    ],
)
def test_causal_model_sets_the_effect_of_each_copy_number(model, cnv_type, genotypes):
    options = {"calls_per_person": 0, "cores": 1, "core_carriers": 2000, "quantitative_traits": 1, "effect_size": 2}
    tables = cnvscale.simulate(people=4000, causal_model=model, homozygous_fraction=0.5, shared_fraction=1, **options)
    samples = tables["samples"].join(tables["calls"], "sample_id", "left")
    copy_numbers = samples["copy_number"].fill_null(2)
    means = dict(samples.group_by(copy_numbers).agg(pl.mean("measure")).rows())
    assert {copies: round(mean / 2) for copies, mean in means.items()} == genotypes
    carrier_count = (copy_numbers.replace_strict(genotypes) != 0).sum()
    assert tables["truth"].select("type", "carriers").unique().rows() == [(cnv_type, carrier_count)]


def test_truth_table_matches_carriers_and_effects():
    tables = cnvscale.simulate(
        people=40_000, traits=2, cores=4, core_carriers=1000, odds_ratio=3, case_fraction=0.2, batches=2, artefacts=1
    )
    calls, samples, truth = tables["calls"], tables["samples"], tables["truth"]
    assert samples["disease_1"].mean() == pytest.approx(0.2, abs=0.01)
    assert np.corrcoef(samples["disease_1"], samples["disease_2"])[0, 1] > 0.05
    assert truth.filter(kind="causal").group_by("chrom", "start").len()["len"].sort().to_list() == [1, 1, 1, 1, 2, 2]
    assert truth["kind"].value_counts().sort("kind").rows() == [("artefact", 1), ("causal", 8)]
    for region in truth.iter_rows(named=True):
        overlapping = calls.filter(pl.col("start") < region["end"], pl.col("end") > region["start"])
        is_carrier = samples["sample_id"].is_in(
            overlapping.filter(chrom=region["chrom"], type=region["type"])["sample_id"].to_list()
        )
        assert is_carrier.sum() == region["carriers"]
        if region["kind"] == "causal":
            table = stats.contingency.crosstab(is_carrier, samples[region["trait"]]).count
            assert 2 < stats.fisher_exact(table).statistic < 3.3
        else:
            assert (samples.filter(is_carrier)["batch"] == "batch1").mean() > 0.95
