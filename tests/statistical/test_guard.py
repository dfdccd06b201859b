"""The guard against uneven calling, and tests with many small strata, on null traits and on planted loci."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import cnvscale
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort

SIZE = 4000
CHROMOSOMES = "1", "2", "3", "4", "X"
IS_NOISY = np.arange(SIZE) % 3 == 0
IS_CARRIER = np.arange(SIZE) % 29 == 0


def simulate_calls(rng, is_affected):
    """Return one planted deletion and 60 null CNVs a chromosome. Noise triples the affected ones' frequency."""
    calls = [create_carrier_calls(np.flatnonzero(IS_CARRIER), "1", 50_000_001, 50_100_000)]
    for chrom in CHROMOSOMES:
        for index, frequency in enumerate(0.06 / np.arange(1, 61) ** 0.6):
            call_type, start = ("DEL", "DUP")[index % 2], 5_000_001 + 200_000 * index
            carriers = rng.random(SIZE) < frequency * np.where(IS_NOISY & is_affected(chrom, call_type), 3, 1)
            calls.append(create_carrier_calls(np.flatnonzero(carriers), chrom, start, start + 50_000, call_type))
    return pl.concat(calls)


def simulate_study(is_affected):
    rng = np.random.default_rng(3)
    liability = 1.5 * IS_NOISY + 2.5 * IS_CARRIER + rng.normal(size=SIZE)
    columns = {"disease": liability > 1.2, "dose": (liability - 1.5).clip(0), "age": rng.normal(size=SIZE)}
    samples = create_samples(SIZE, sex=rng.choice(["male", "female"], SIZE), **columns)
    return ingest_cohort(simulate_calls(rng, is_affected), samples)


@pytest.mark.parametrize(
    "is_affected",
    [
        lambda chrom, call_type: True,
        lambda chrom, call_type: call_type == "DEL",
        lambda chrom, call_type: chrom in "24",
        lambda chrom, call_type: chrom == "X",
    ],
    ids=["all calls", "deletions", "two autosomes", "X"],
)
@pytest.mark.parametrize("covariates", [(), "age"])
def test_only_the_planted_locus_is_reported(is_affected, covariates, caplog):
    results = cnvscale.scan(
        simulate_study(is_affected), trait="disease,dose", covariates=covariates, permutations=0, alpha=0.002
    )
    assert results.loci.select("trait", "chrom", "start").rows() == [
        (trait, "1", 50_000_000) for trait in ("disease", "dose")
    ]
    assert results.traits["guarded"].all()
    assert (results.segments["p_guarded"] >= results.segments["p"]).all()
    assert results.segments.filter(pl.col("p") < 1e-5).height > 2
    assert "significance is based on p_guarded" in caplog.text


@pytest.mark.parametrize("unit", [{}, {"windows": 100_000}])
def test_a_strong_locus_alone_does_not_activate_the_guard(unit):
    results = cnvscale.scan(simulate_study(lambda *_: False), trait="disease,dose", permutations=0, **unit)
    rows = results["regions" if unit else "segments"]
    assert not results.traits["guarded"].any()
    assert rows["p_guarded"].equals(rows["p"], check_names=False)
    assert rows["p"].min() < 1e-20


def test_a_single_region_is_guarded_by_the_calls_of_the_whole_genome():
    cohort = simulate_study(lambda *_: True)
    regions = pl.DataFrame({"chrom": ["2"], "start": [5_000_000], "end": [5_010_000]})
    row = cnvscale.scan(cohort, trait="disease", regions=regions).regions.row(0, named=True)
    segments = cnvscale.scan(cohort, trait="disease", permutations=0).segments
    assert row["p_guarded"] == pytest.approx(segments.filter(chrom="2", start=5_000_000)["p_guarded"].item())
    assert row["p"] < 1e-8
    assert row["p_fwer"] > 0.05


def test_noise_in_one_sex_gives_no_sex_difference():
    rng = np.random.default_rng(0)
    is_male = IS_NOISY | (np.arange(SIZE) % 12 < 3)
    liability = 2 * IS_NOISY + 3 * (IS_CARRIER & ~is_male) + rng.normal(size=SIZE)
    samples = create_samples(SIZE, sex=np.where(is_male, "male", "female"), disease=liability > 1, dose=liability)
    cohort = ingest_cohort(simulate_calls(rng, lambda *_: True), samples)
    rows = cnvscale.scan(cohort, trait="disease,dose", by_sex=True, permutations=0).sex_differences
    assert rows.filter(pl.col("p_fwer") < 0.01)["start"].to_list() == [50_000_000] * 2
    assert rows.filter(pl.col("p") < 1e-4).height > 2


@pytest.mark.parametrize("trait", ["disease", "dose"])
def test_regressions_agree_with_stratified_oracles_on_a_thousand_chips(trait):
    rng, chip = np.random.default_rng(1), np.arange(SIZE) // 4
    chip_effects = rng.normal(size=SIZE // 4)[chip]
    dense = rng.random((SIZE, 300)) < special.expit(chip_effects - 3)[:, None]
    liability = chip_effects + 0.7 * dense[:, 0] + rng.normal(size=SIZE)
    samples = create_samples(SIZE, disease=liability > 0, dose=liability, chip=chip, noise=rng.normal(size=SIZE))
    calls = pl.concat(
        create_carrier_calls(np.flatnonzero(column), "1", 100_000 * index + 1, 100_000 * index + 50_000)
        for index, column in enumerate(dense.T)
    )
    cohort = ingest_cohort(calls, samples)
    results = cnvscale.scan(
        cohort,
        trait=trait,
        covariates="noise",
        transform="none" if trait == "dose" else "inverse-normal",
        permutations=500,
    )
    assert results.loci["start"].to_list() == [0]
    # The score test within strata, with the hypergeometric variance (Cochran-Mantel-Haenszel).
    y, x = (
        values - values.mean(axis=1, keepdims=True)
        for values in (samples[trait].to_numpy().astype(float).reshape(-1, 4, 1), dense.reshape(-1, 4, 300))
    )
    scores, variances = (x * y).sum(axis=(0, 1)), ((x**2).sum(axis=1) * (y**2).sum(axis=1)).sum(axis=0) / 3
    z = (np.abs(scores) - 0.5 * (trait == "disease")).clip(0) / np.sqrt(variances)
    actual = stats.norm.isf(results.segments["p"] / 2)
    assert_allclose(actual, z, atol=0.2, rtol=0.08)
    assert actual[1:].std() == pytest.approx(z[1:].std(), rel=0.04)


def test_sex_difference_is_calibrated_for_a_zero_heavy_trait():
    tables, rng = cnvscale.simulate(people=6000, calls_per_person=10, cores=0, seed=1), np.random.default_rng(0)
    samples = tables["samples"].with_columns(dose=rng.exponential(size=6000) * (rng.random(6000) < 0.1))
    rows = cnvscale.scan(
        ingest_cohort(tables["calls"], samples), trait="dose", by_sex=True, permutations=0
    ).sex_differences
    assert rows.height > 10_000
    assert 0.02 < (rows["p"] < 0.05).mean() < 0.07
    assert (rows["p"] < 0.001).mean() < 0.002
    assert rows["p_fwer"].min() > 0.05
