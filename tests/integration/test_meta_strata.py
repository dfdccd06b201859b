"""Each `cohort` stratum's effect in the scan of a pooled cohort."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cnvscale
from tests.support.cohorts import ingest_cohort
from tests.support.loco import simulate_polygenic_cohort
from tests.support.split_cohorts import (
    COHORT_NAMES,
    GENES,
    get_cohort,
    ingest_with_missing_genotypes,
    simulate_sample,
)

KINSHIP = pl.select(
    ID1=pl.format("p{}", pl.int_range(600)), ID2=pl.format("p{}", pl.int_range(600, 1200)), Kinship=0.25
)
SURVIVAL = {"trait": "event", "entry_time": "age", "exit_time": "exit_age"}
MODELS = {
    "exact": {},
    "logistic": {"covariates": "age"},
    "linear": {"trait": "measure", "covariates": "age"},
    "cox": SURVIVAL,
    "mixed logistic": {"kinship": KINSHIP},
    "mixed linear": {"trait": "measure", "kinship": KINSHIP},
    "mixed cox": SURVIVAL | {"kinship": KINSHIP},
    "one-sided": {"one_sided": True},
    "mirror": {"models": "mirror"},
    "all types": {"models": "del,dup,any,mirror", "trait": "measure"},
    "genes": {"genes": GENES},
    "windows": {"windows": 1_000_000, "trait": "measure"},
}


def scan_cohort(cohort, **options):
    return cnvscale.scan(cohort, **{"trait": "disease", "permutations": 0} | options)


def assert_strata_sum_to_loci(results, names=COHORT_NAMES):
    assert results.loci.height
    for locus in results.loci.to_dicts():
        effects = results.cohort_effects.filter(trait=locus["trait"], chrom=locus["chrom"], start=locus["best_start"])
        assert effects["cohort"].to_list() == list(names)
        for name in ("carriers", "case_carriers", "sample_count"):
            assert effects[name].sum() == (locus[name] or 0)
        assert effects["beta"].min() < locus["beta"] < effects["beta"].max()
        assert locus["cohorts"] == len(names)
        assert locus["p_heterogeneity"] > 0.001
        assert locus["p"] < locus["p_without_strongest"] < 0.05


@pytest.mark.parametrize("model", MODELS)
def test_strata_sum_to_the_locus(model):
    assert_strata_sum_to_loci(scan_cohort(get_cohort(None), **MODELS[model]))


@pytest.mark.parametrize("model", ["exact", "linear", "cox"])
def test_stratum_effect_matches_its_own_scan(model):
    options = MODELS[model] | {"regions": "16:29900001-29900100"}
    effect = scan_cohort(get_cohort(None), **options).cohort_effects.filter(cohort="north")
    expected = scan_cohort(get_cohort("north"), **options).regions.filter(type="DEL")
    for name in ("carriers", "beta", "se", "neg_log10_p"):
        np.testing.assert_allclose(effect[name], expected[name], rtol=0.15)


@pytest.mark.parametrize("model", ["exact", "logistic", "linear"])
def test_missing_genotypes_are_not_counted(tmp_path, model):
    results = scan_cohort(ingest_with_missing_genotypes(None, tmp_path), **MODELS[model])
    assert_strata_sum_to_loci(results)
    assert results.cohort_effects.filter(chrom="2")["sample_count"].to_list() == [768] * 3


def test_loco_predictions_are_used(tmp_path):
    data = simulate_polygenic_cohort(tmp_path)
    cohort = ingest_cohort(data.calls, data.samples.with_columns(cohort=np.resize(["a", "b"], data.samples.height)))
    assert_strata_sum_to_loci(scan_cohort(cohort, trait="height,disease", loco=data.loco), "ab")


@pytest.mark.parametrize("model", ["exact", "logistic", "linear", "cox"])
def test_screened_scan_has_the_same_effects(model):
    full, screened = (scan_cohort(get_cohort(None), max_p=max_p, **MODELS[model]) for max_p in (1, 1e-4))
    for table in ("loci", "cohort_effects"):
        assert_frame_equal(screened[table], full[table], rel_tol=1e-4)


@pytest.mark.parametrize("model", ["exact", "logistic", "linear"])
def test_stratum_with_no_carrier_or_no_case_has_no_effect(model):
    sample = simulate_sample()
    carriers = sample.calls.filter(pl.col("end") - pl.col("start") > 500_000)["sample_id"].implode()
    is_west, is_carrier = pl.col("cohort") == "west", pl.col("sample_id").is_in(carriers)
    samples = sample.samples.with_columns(
        disease=pl.when(is_west).then(0).otherwise("disease"),
        cohort=pl.when(~is_carrier & (pl.col("age") > 68)).then(pl.lit("elderly")).otherwise("cohort"),
    )
    effects = scan_cohort(ingest_cohort(sample.calls, samples), **MODELS[model]).cohort_effects
    without_effect = effects.filter(pl.col("beta").is_null())["cohort"].to_list()
    assert without_effect == (["elderly"] if model == "linear" else ["elderly", "west"])
