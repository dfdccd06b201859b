"""Blocks of traits, and the extension points of a scan."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import cnvscale
from cnvscale.association.models.linear import LinearModel
from cnvscale.genotypes import segments
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort


@pytest.fixture(scope="module")
def cohort():
    """Binary and quantitative traits, of which some have missing values and some are missing in all males."""
    tables, rng = cnvscale.simulate(people=1500, batches=2, seed=4), np.random.default_rng(4)
    traits = {
        f"t{index:02d}": rng.normal(size=1500) if index // 4 == 1 else rng.random(1500) < 0.3 for index in range(12)
    }
    samples = tables["samples"].with_columns(**traits)
    samples = samples.with_columns(
        pl.when(pl.col("age") < 60).then(pl.col("t01", "t05")), pl.when(sex="female").then(pl.col("t02", "t06"))
    )
    return ingest_cohort(tables["calls"], samples)


@pytest.mark.parametrize("covariates", [(), "age,pc1"])
def test_results_do_not_depend_on_the_block_size(cohort, monkeypatch, covariates):
    options = {"covariates": covariates, "permutations": 100, "threads": 2}
    single_traits = [cnvscale.scan(cohort, trait=f"t{index:02d}", **options).segments for index in range(12)]
    monkeypatch.setattr("cnvscale.pipeline.traits._MIN_BLOCK_COUNT", 4)
    monkeypatch.setattr("cnvscale.pipeline.analysis._MIN_SHARD_COUNT", 4)
    results = cnvscale.scan(cohort, trait="t??", **options)
    assert [len(part.traits) for part in results.manifest.tables["segments"]] == [3, 3, 3, 1, 2]
    assert_frame_equal(results.segments.sort("trait", maintain_order=True), pl.concat(single_traits), check_exact=True)


def test_large_scan_has_a_partition_for_each_chromosome(cohort, monkeypatch):
    expected = cnvscale.scan(cohort, trait="t00", permutations=0)
    monkeypatch.setattr("cnvscale.pipeline.scan_tables.MIN_PARTITIONED_ROWS", 100)
    results = cnvscale.scan(cohort, trait="t00", permutations=0)
    part_counts = [len(store.manifest.tables["segments"]) for store in (expected, results)]
    assert part_counts == [1, expected.segments["chrom"].n_unique()]
    assert_frame_equal(pl.read_parquet(results.get_table_location("segments")), expected.segments)


def test_bonferroni_bound_follows_each_trait_samples(cohort):
    traits = ["t00", "t01", "t02", "t03"]
    expected = [cnvscale.scan(cohort, trait=trait, permutations=0).traits["p_threshold"].item() for trait in traits]
    assert cnvscale.scan(cohort, trait=traits, permutations=0).traits["p_threshold"].to_list() == expected
    assert len(set(expected)) == 3


def test_segments_are_built_once_for_all_traits(cohort, monkeypatch):
    cut_segments, call_counts = segments.cut_segments, []
    monkeypatch.setattr(
        segments, "cut_segments", lambda *arguments: call_counts.append(len(arguments[1])) or cut_segments(*arguments)
    )
    assert cnvscale.scan(cohort, trait="t??", permutations=0).traits.height == 12
    assert sum(call_counts) == cohort.calls.height


def test_a_further_model_is_tested_and_corrected_with_the_others():
    calls = pl.concat([create_carrier_calls(range(6)), create_carrier_calls(range(6, 12), type="DUP")])
    cohort = ingest_cohort(calls, create_samples(100, disease=np.arange(100) < 30))
    results = cnvscale.scan(cohort, trait="disease", permutations=0, one_sided=True, models="del,dup,any")
    row = results.loci.filter(type="ANY").row(0, named=True)
    assert row["p"] == pytest.approx(stats.hypergeom.sf(11, 100, 30, 12))
    assert row["p_fwer"] == pytest.approx(3 * row["p"])


def test_a_new_null_model_needs_only_to_be_selected(cohort, monkeypatch):
    class NormalModel(LinearModel):
        name = "normal"

        def compute_p_values(self, statistics):
            return stats.chi2.logsf(statistics.score**2 / statistics.variance, 1)

    expected = cnvscale.scan(cohort, trait="t04", permutations=0).segments
    monkeypatch.setattr("cnvscale.pipeline.scan.select_model_class", lambda *_: NormalModel)
    results = cnvscale.scan(cohort, trait="t04", permutations=0)
    assert results.traits["test"].item() == "normal"
    assert 0 < (results.segments["p"] - expected["p"]).abs().median() < 0.02
