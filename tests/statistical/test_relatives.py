"""A quick version of the benchmark with relatives: few false loci, and more power than their removal."""

import numpy as np
import polars as pl
import pytest

import cnvscale
from tests.support.conditions import ConditionCohort, Outcome
from tests.support.pedigrees import STRUCTURES, simulate_families

CHROMOSOMES = ("1", "2", "3", "4", "5")


def replace_data(cohort, samples=None, calls=None):
    """Return the cohort with another sample table or other calls."""
    samples, calls = cohort.samples if samples is None else samples, cohort.store.calls if calls is None else calls
    store = cnvscale.ingest(calls=calls, samples=samples, build="GRCh37")
    return ConditionCohort(store, cohort.options, cohort.planted_loci)


@pytest.mark.parametrize(
    ("command", "structure", "distribution", "resample_count"),
    [
        ("scan", "sibships", "normal", 499),
        ("scan", "sibships", "cases_1", 499),
        ("scan", "mixed", "zeros", 0),
        ("scan", "mixed", "cases_16", 499),
        ("peaks", "sibships", "cases_16", 499),
    ],
)
def test_model_gives_few_false_loci_and_more_power_than_removal(
    command, structure, distribution, resample_count, tmp_path
):
    cohort = simulate_families(structure, distribution, 0, 6, 4, tmp_path)
    outcome = cohort.evaluate_command(command, permutations=resample_count, threads=1)
    removal = cohort.evaluate_command(command, permutations=resample_count, trait="planted_*", relatives="remove")
    assert outcome.null_trait_count == 6
    assert outcome.false_positive_count <= 2  # At a rate of 5%, more has probability 0.002.
    assert outcome.power >= max(0.25, (2 if structure == "sibships" else 1) * removal.power)


@pytest.mark.parametrize("distribution", ["normal", "zeros"])
def test_p_values_are_uniform_only_if_relatives_are_modeled(distribution, tmp_path):
    cohort = simulate_families("sibships", distribution, 1, 8, 0, tmp_path, chromosomes=CHROMOSOMES)
    model, ignore = (
        cnvscale.scan(cohort.store, trait="null_*", permutations=0, relatives=mode, **cohort.options).segments["p"]
        for mode in ("model", "ignore")
    )
    assert (model < 0.01).mean() == pytest.approx(0.01, rel=0.3)
    assert (ignore < 0.01).mean() > 0.016


@pytest.mark.parametrize("distribution", ["normal", "cases_16"])
def test_burden_is_calibrated_and_finds_a_planted_gene_set(distribution, tmp_path):
    cohort = simulate_families("sibships", distribution, 2, 12, 1, tmp_path, chromosomes=CHROMOSOMES)
    genes = cohort.planted_loci.select("chrom", "start", "end", symbol="G" + pl.col("chrom"))
    (gene_sets := tmp_path / "sets.gmt").write_text("\t".join(["planted", "loci", *genes["symbol"]]) + "\n")
    null = cnvscale.burden(cohort.store, trait="null_*", **cohort.options).burden["p"]
    assert 0.1 < (null < 0.2).mean() < 0.28
    assert (null < 0.01).mean() < 0.03
    planted = cnvscale.burden(
        cohort.store, trait="planted_0", genes=genes, gene_sets=gene_sets, adjust_burden=False, **cohort.options
    )
    assert planted.gene_sets.filter(type="DEL")["p"].item() < 1e-8


def test_tails_are_calibrated_in_large_sibships(tmp_path, monkeypatch):
    monkeypatch.setitem(STRUCTURES, "sibships", {"f m " + " ".join(f"S{index}=f+m" for index in range(11)): 1})
    cohort = simulate_families("sibships", "zeros", 0, 20, 0, tmp_path, sample_count=660, chromosomes=CHROMOSOMES)
    results = cnvscale.scan(cohort.store, trait="null_*", permutations=0, **cohort.options)
    assert 0.005 < (results.segments["p"] < 0.01).mean() < 0.014
    assert results.loci["trait"].n_unique() <= 2


def test_cases_from_families_and_unrelated_controls_give_no_false_loci(tmp_path):
    outcome = Outcome()
    for seed in range(8):  # The trait follows from the pedigree, so only new genotypes are a new trial.
        cohort = simulate_families("biobank", "normal", seed, 1, 0, tmp_path, chromosomes=CHROMOSOMES)
        has_relative = (cohort.kinship > 0).sum(axis=1) > 1
        is_case = has_relative & (np.random.default_rng(seed).random(len(has_relative)) < 0.95)
        outcome += replace_data(cohort, cohort.samples.with_columns(null_0=is_case)).evaluate_command(permutations=499)
    assert outcome.false_positive_count <= 1


@pytest.mark.parametrize("distribution", ["normal", "cases_16"])
def test_guard_holds_if_noise_follows_the_trait(distribution, tmp_path):
    cohort = simulate_families("sibships", distribution, 3, 1, 1, tmp_path, chromosomes=CHROMOSOMES)
    rng, calls = np.random.default_rng(0), cohort.store.calls.select("sample_id", "chrom", "start", "end", "type")
    is_planted = (calls["start"] < 20_100_000) & (calls["end"] > 20_000_000)
    for trait in ("null_0", "planted_0"):
        is_noisy = cohort.samples[trait].rank("max") > 0.84 * cohort.samples.height
        noise = calls.filter(~is_planted).sample(fraction=0.15, seed=0)
        noise = noise.with_columns(sample_id=rng.choice(cohort.samples["sample_id"].filter(is_noisy), noise.height))
        noisy = replace_data(cohort, calls=pl.concat([calls, noise]))
        results = cnvscale.scan(noisy.store, trait=trait, permutations=499, **cohort.options)
        assert results.traits["guarded"].item()
        assert ((results.loci["end"] > 20_000_000) & (results.loci["start"] < 20_100_000)).all()
        assert (results.loci.height > 0) == (trait == "planted_0")


def test_sex_differences_use_one_sample_of_each_sex_from_a_sibship(tmp_path):
    cohort = simulate_families("sibships", "normal", 4, 1, 0, tmp_path, chromosomes=CHROMOSOMES)
    rows = cnvscale.scan(cohort.store, trait="null_0", by_sex=True, permutations=0).sex_differences
    assert (rows["sample_count"] == cohort.samples.n_unique(["family_id", "sex"])).all()
    assert 0.02 < (rows["p"] < 0.1).mean() < 0.13


def test_results_do_not_depend_on_the_worker_count(tmp_path):
    cohort = simulate_families("mixed", ["zeros", "cases_16"], 5, 0, 2, tmp_path, sample_count=1500)
    one, two = (
        cnvscale.scan(cohort.store, trait="planted_*", permutations=1000, threads=n, **cohort.options) for n in (1, 2)
    )
    assert one.segments.equals(two.segments)


def test_public_grm_with_negative_eigenvalues_and_a_large_block_gives_valid_p_values(public_data, caplog):
    path = public_data / "relatives/1kg.grm.sp"
    rows, columns, values = np.loadtxt(path).T
    ids, rng = np.loadtxt(path.with_suffix(".id"), str)[:, 1], np.random.default_rng(0)
    relationships = np.zeros((len(ids), len(ids)))
    relationships[rows.astype(int), columns.astype(int)] = values
    eigenvalues, vectors = np.linalg.eigh(relationships)  # It reads the lower triangle.
    draws = (vectors * np.sqrt(0.5 * eigenvalues.clip(0) + 0.5)) @ rng.normal(size=(len(ids), 1504))
    sample_index, variant = np.nonzero(draws[:, 4:] > rng.uniform(1, 3, 1500))  # Carriers follow the matrix too.
    calls = pl.DataFrame({"sample_id": ids[sample_index], "chrom": "1", "start": 10_000 * variant, "type": "DEL"})
    samples = pl.DataFrame(draws[:, :4], [f"null_{index}" for index in range(4)]).with_columns(sample_id=ids)
    cohort = cnvscale.ingest(calls=calls.with_columns(end=pl.col("start") + 5000), samples=samples, build="hg38")
    with caplog.at_level("INFO"):
        results = cnvscale.scan(cohort, trait="null_*", kinship=path, permutations=499)
    assert "Negative eigenvalues are set to 0" in caplog.text
    assert results.traits["heritability"].mean() == pytest.approx(0.5, abs=0.15)
    assert 0.02 < (results.segments["p"] < 0.05).mean() < 0.07
    assert results.loci["trait"].n_unique() <= 1
