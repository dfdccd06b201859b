"""Loci of scans of genes, windows and regions."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import cnvscale
from tests.support.cohorts import create_calls, create_carrier_calls, create_samples, ingest_cohort

GENES = pl.DataFrame({"index": range(60)}).select(
    chrom=pl.lit("1"),
    start=1_000_000 + 20_000 * pl.col("index"),
    end=1_010_000 + 20_000 * pl.col("index") - (pl.col("index") == 17),
    symbol=pl.format("G{}", "index"),
)
"""G17 is the shortest."""
OPTIONS = {"trait": "disease", "permutations": 0, "alpha": 0.001}


def create_cohort(*groups):
    """Each group is (sample indices, first gene, last gene). The first 1,000 of 4,000 samples are cases."""
    calls = (
        create_carrier_calls(carriers, "1", 995_001 + 20_000 * first, 1_015_000 + 20_000 * last)
        for carriers, first, last in groups
    )
    return ingest_cohort(pl.concat(calls), create_samples(4000, disease=np.arange(4000) < 1000))


def format_genes(first, last):
    return ", ".join(f"G{index}" for index in range(first, last + 1))


@pytest.fixture(scope="module")
def cohort():
    """Two adjacent CNVs. Ten samples have both, and the controls of the first have one further call far away."""
    return create_cohort((range(40), 2, 29), (range(30, 60), 31, 40), (range(1000, 1003), 2, 29), ([1000], 55, 56))


def test_cnv_over_28_genes_is_one_locus_that_lists_them():
    # The control makes G3 and G4 less significant than the other genes.
    results = cnvscale.scan(create_cohort((range(40), 2, 29), ([2000], 3, 4)), genes=GENES, **OPTIONS)
    (locus,) = results.loci.to_dicts()
    assert (locus["name"], locus["intervals"], locus["names"]) == ("G17", 28, format_genes(2, 29))
    assert (locus["start"], locus["end"], locus["best_start"]) == (GENES["start"][2], GENES["end"][29], 1_340_000)
    assert locus["p"] == pytest.approx(stats.hypergeom.sf(39, 4000, 1000, 40))
    calls = results.locus_calls.group_by("start", "end", "is_case").len().sort("start")
    assert calls.rows() == [(1_035_000, 1_595_000, True, 40), (1_055_000, 1_095_000, False, 1)]


def test_lists_the_covered_genes_that_are_not_significant():
    loci = cnvscale.scan(create_cohort((range(20), 2, 29), (range(1000, 1300), 5, 5)), genes=GENES, **OPTIONS).loci
    assert loci["names"].to_list() == [format_genes(2, 29)]


def test_independent_cnvs_are_two_loci(cohort):
    loci = cnvscale.scan(cohort, genes=GENES, **OPTIONS).loci
    assert loci["names", "carriers"].rows() == [(format_genes(2, 29), 43), (format_genes(31, 40), 30)]
    assert loci["p_conditional"].to_list() == pytest.approx(loci["p"].to_list(), rel=1e-9, abs=0)


def test_nested_and_skipped_regions_do_not_split_or_join_loci():
    rows = [("outer", 0, 59), ("left", 2, 3), ("far", 2, 50), ("inner", 5, 6), ("right", 45, 46)]
    regions = pl.DataFrame(
        [("1", GENES["start"][first], GENES["end"][last], name) for name, first, last in rows],
        ["chrom", "start", "end", "name"],
        orient="row",
    )
    cohort = create_cohort((range(40), 2, 6), (range(40, 70), 45, 46), (range(700, 1900), 20, 20))
    loci = cnvscale.scan(cohort, regions=regions, **OPTIONS).loci
    assert loci["name", "carriers"].rows() == [("left", 40), ("right", 30)]
    assert ["inner" in names for names in loci["names"]] == [True, False]
    assert loci["end"][0] < loci["start"][1]  # The enclosing regions do not extend a locus beyond its calls.


def test_windows_with_breakpoint_noise_give_one_locus_for_each_cnv():
    rng = np.random.default_rng(0)
    rows = [
        (f"p{sample}", "1", center - rng.integers(100_000, 300_000), center + rng.integers(100_000, 300_000), "DEL")
        for center in (2_000_000, 3_000_000)
        for sample in [*rng.choice(1000, 80, replace=False), *rng.choice(range(1000, 4000), 20, replace=False)]
    ]
    cohort = ingest_cohort(create_calls(*rows), create_samples(4000, disease=np.arange(4000) < 1000))
    loci = cnvscale.scan(cohort, windows=50_000, **OPTIONS).loci
    assert loci.height == 2
    assert (
        (loci["start"] < pl.Series([1_900_000, 2_900_000])) & (loci["end"] > pl.Series([2_100_000, 3_100_000]))
    ).all()
    assert loci["names"].null_count() == 2


def test_segment_and_gene_scans_are_annotated_and_reported_apart(cohort, tmp_path):
    disorders = pl.DataFrame({"chrom": ["1"], "start": 1_100_000, "end": 1_500_000, "name": "syndrome"})
    alone = cnvscale.annotate(cnvscale.scan(cohort, **OPTIONS), genes=GENES, disorders=disorders)
    for options in ({}, {"genes": GENES}):
        cnvscale.scan(cohort, out=tmp_path / "out", **OPTIONS, **options)
    both = cnvscale.annotate(tmp_path / "out", genes=GENES, disorders=disorders)
    for table in ("loci", "locus_calls", "locus_annotations", "locus_genes"):
        assert_frame_equal(both[table].filter(analysis="scan"), alone[table])
    rows = both.locus_annotations.filter(analysis="scan genes")["name", "genes", "disorder", "best_covered"].rows()
    assert rows == [("G17", format_genes(2, 29), "syndrome", None), ("G31", format_genes(31, 40), None, None)]
    page = cnvscale.report(tmp_path / "out", out=tmp_path / "report.html").read_text()
    assert "scan: 2 loci. scan genes: 2 loci." in page
    assert f'title="(28) {format_genes(2, 29)}"' in page
    assert "disease (scan genes): chr1:1,040,001-1,590,000 DEL (G17), p = " in page
    bed = cnvscale.export(both, out=tmp_path / "tables", format="bed", tables="loci")["loci"].read_text()
    assert "chr1\t1040000\t1590000\tdisease:G17:DEL\n" in bed
