"""`deep` on heritable traits in families."""

import polars as pl

import cnvscale
from tests.support.pedigrees import simulate_families


def test_removal_gives_no_false_region_and_finds_a_planted_one(tmp_path):
    cohort = simulate_families("sibships", "cases_16", 0, 2, 0, tmp_path, calls_per_sample=0.5)
    locus = cohort.planted_loci.row(0, named=True)
    is_at_locus = (
        (pl.col("chrom") == locus["chrom"]) & (pl.col("start") < locus["end"]) & (pl.col("end") > locus["start"])
    )
    is_carrier = pl.col("sample_id").is_in(cohort.store.calls.filter(is_at_locus)["sample_id"].implode())
    samples = cohort.samples.with_columns(planted=pl.max_horizontal("null_0", is_carrier))
    store = cnvscale.ingest(calls=cohort.store.calls, samples=samples, build="hg19")
    results = cnvscale.deep(store, trait="null_1,planted", subsample_pairs=3, epochs=5, threads=1, **cohort.options)
    assert results.qc.select("step", "people").row(-1) == ("--max-kinship 0.0884 (deep cannot model relatives)", 1200)
    assert results.deep_loci.select("trait", is_at_locus).rows() == [("planted", True)]
