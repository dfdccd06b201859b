"""The `annotate` command, from reference files to result tables."""

import subprocess

import numpy as np
import polars as pl
import pytest
from scipy import stats

import cnvscale
from cnvscale import InputError
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort
from tests.support.reference_files import OBO, format_tsv

ONE_LOCUS = "chr1\t1000\t2000\tlocus\n"
EVENLY_SPACED_GENES = format_tsv((1, index * 10_000, index * 10_000 + 2000, f"G{index}") for index in range(1000))


@pytest.fixture
def annotate(tmp_path, write_file):
    def run_annotate(regions=ONE_LOCUS, **options):
        regions = write_file("loci.bed", regions) if isinstance(regions, str) else regions
        return cnvscale.annotate(tmp_path / "results", regions=regions, build="GRCh37", **options)

    return run_annotate


def test_overlaps_match_bedtools(annotate, write_file, find_program):
    rng = np.random.default_rng(0)

    def write_random_intervals(name, count):
        """Use a coarse grid, so that many intervals are adjacent or overlap by one base."""
        starts = rng.integers(1, 300, count) * 10 + rng.integers(-1, 2, count)
        intervals = zip(
            rng.choice(["1", "2", "X"], count), starts, starts + rng.integers(1, 30, count) * 10, strict=True
        )
        return write_file(
            f"{name}.bed",
            format_tsv((*interval, f"{name}{index}") for index, interval in enumerate(sorted(set(intervals)))),
        )

    def run_bedtools(*arguments):
        command = [find_program("bedtools"), *arguments, "-a", loci, "-b", features]
        return list(map(str.split, subprocess.check_output(command, text=True).splitlines()))

    loci, features = write_random_intervals("locus", 100), write_random_intervals("feature", 80)
    results = annotate(loci, genes=features, disorders=features, duplications=features)
    pairs = {(row[0], int(row[1]), int(row[2]), row[7]): int(row[8]) for row in run_bedtools("intersect", "-wo")}
    assert len(pairs) > 100
    genes = results.locus_genes.filter("in_locus").select("chrom", "start", "end", "gene")
    assert sorted(genes.rows()) == sorted(pairs)
    overlap_bases = pl.col("locus_covered") * (pl.col("end") - pl.col("start"))
    rows = results.locus_disorders.select("chrom", "start", "end", "disorder", overlap_bases).rows()
    assert {row[:4]: round(row[4]) for row in rows} == pairs
    covered = {row[3]: float(row[-1]) for row in run_bedtools("coverage")}
    assert dict(results.locus_annotations.select("name", "duplicated").rows()) == pytest.approx(covered, abs=1e-6)


def test_enriched_set_has_the_expected_statistics(annotate, write_file):
    genes = write_file("genes.bed", EVENLY_SPACED_GENES)
    loci = format_tsv((1, index * 10_000, index * 10_000 + 3000) for index in (0, 100, 200, 300, 400, 555))
    sets = write_file(
        "sets.gmt", format_tsv([("planted", "", *(f"g{index}" for index in range(0, 1000, 50))), ("small", "", "G0")])
    )
    row = annotate(loci, genes=genes, gene_sets=sets, placements=999).enrichment.to_dicts()[0]
    assert [row[name] for name in ("gene_set", "set_genes", "shared_genes", "shared_loci")] == ["planted", 20, 5, 5]
    assert (row["percent"], row["representation_factor"]) == pytest.approx((500 / 6, 5 / 6 / 0.02))
    assert row["p"] == pytest.approx(stats.fisher_exact([[5, 1], [15, 979]], alternative="greater").pvalue)
    assert row["p_matched"] == 0.001
    half = write_file("half.txt", format_tsv([f"G{index}"] for index in range(500)))
    narrowed = annotate(loci, genes=genes, gene_sets=sets, placements=9, background_genes=half).enrichment
    assert narrowed.select("set_genes", "locus_genes").rows() == [(10, 5)]


def test_sequential_placements_reach_the_fdr_threshold(annotate, write_file):
    genes = write_file("genes.bed", EVENLY_SPACED_GENES)
    loci = format_tsv((1, index * 10_000, index * 10_000 + 3000) for index in range(0, 600, 100))
    others = [(f"other {first}", "", *(f"G{index}" for index in range(first, 1000, 100))) for first in range(1, 100)]
    sets = write_file(
        "sets.gmt", format_tsv([("planted", "", *(f"G{index}" for index in range(0, 1000, 100))), *others])
    )
    (row,) = annotate(loci, genes=genes, gene_sets=sets, placements=100).enrichment.to_dicts()
    assert row["gene_set"] == "planted"
    assert row["fdr_matched"] == pytest.approx(100 * row["p_matched"])
    assert row["fdr_matched"] <= 0.05


def test_writes_empty_tables_when_nothing_overlaps(annotate, write_file):
    results = annotate(
        genes=write_file("genes.bed", "2\t1000\t1500\tA\n"),
        gene_sets=write_file("set.txt", "A\n"),
        disorders=write_file("disorders.bed", "2\t1000\t1500\tD\n"),
        patients=write_file("patients.csv", "chr,start,end,type,hpo\n2,1,9,DEL,HP:1\n"),
    )
    assert results.locus_annotations.select("name", "coding_genes", "disorder").rows() == [("locus", 0, None)]
    tables = results.locus_genes, results.enrichment, results.locus_disorders, results.locus_phenotypes
    assert [table.height for table in tables] == [0, 0, 0, 0]


def test_lists_other_traits_with_the_same_gene(write_file):
    status = [1] * 40 + [0] * 40
    results = cnvscale.scan(
        ingest_cohort(create_carrier_calls(range(20)), create_samples(80, a=status, b=status)), trait="a,b"
    )
    genes = write_file("genes.bed", "1\t12000\t13000\tIN\n1\t20000\t21000\tNEAR\n")
    rows = cnvscale.annotate(results, genes=genes).locus_genes.select("trait", "gene", "shared_with").rows()
    assert set(rows) == {("a", "IN", "b"), ("b", "IN", "a"), ("a", "NEAR", None), ("b", "NEAR", None)}


def test_autism_cohort_from_calls_to_report(public_data, tmp_path):
    directory, sets = public_data / "reference", public_data / "reference/gene-sets"
    files = (public_data / "autism" / name for name in ("cnv_AGP_demo.txt", "ph_AGP_demo.txt"))
    cohort = ingest_cohort(*files, build="hg18", chain=directory / "chains/hg18ToHg19.over.chain.gz")
    results = cnvscale.annotate(
        cnvscale.scan(cohort, trait="Condition", alpha=0.3, permutations=1000),
        genes=directory / "genes/ensembl_grch37.tsv.gz",
        bands=directory / "bands/hg19_cytobands.tsv.gz",
        disorders=directory / "disorders/*.gz",
        dosage=sets / "pHaplo_pTriplo.tsv.gz",
        gene_sets=[sets / "enrGMT_AGP_demo.gmt", sets / "CGD_26jun2018.txt.gz", sets / "hpo_genes_to_phenotype.txt.gz"],
        ontologies=sets / "hpo_hp.obo.gz",
        tissue_expression=sets / "HPA_RNAtableTissue.tsv.gz",
        tissues="cerebellum,*cortex",
        patients=public_data / "patients/nstd101.remap.germline.tab.gz",
        placements=500,
    )
    assert results.loci.filter(chrom="15", type="DEL").select("case_carriers", "control_carriers").rows() == [(10, 0)]
    (locus,) = results.locus_annotations.filter(chrom="15", type="DEL").to_dicts()
    assert (locus["cytoband"], locus["disorder"]) == ("15q13.1-q13.3", "15q13.3 microdeletion syndrome")
    # A few long calls extend the credible interval over the syndrome's region. Only 12 kb is common to all ten.
    assert locus["disorder_covered"] == 1
    assert 0.005 < locus["best_covered"] < 0.01
    assert "CHRNA7" in locus["genes"]
    assert locus["phaplo"] > 0.9
    assert results.enrichment["collection"].n_unique() >= 4
    assert "Autism" in results.locus_phenotypes.filter(chrom="15")["name"]
    page = cnvscale.report(results, out=tmp_path / "report.html").read_text()
    assert "15q13.3 microdeletion syndrome" in page
    assert "no diagnosis" in page
    sample_ids = [sample_id for sample_id in cohort.samples["sample_id"] if "_" in sample_id]
    assert len(sample_ids) > 1000
    assert not any(sample_id in page for sample_id in sample_ids)


def test_phenotype_enrichment_counts_patients_of_the_locus_type(annotate, write_file):
    overlapping = [(name, 1, 1500, 2500, "Deletion", "HP:9|HP:2") for name in "aabc"]
    others = [("d", 1, 1500, 2500, "Duplication", "HP:9"), ("e", 1, 2001, 2500, "Deletion", "HP:2")]
    others += [(name, 2, 1500, 2500, "Deletion", "HP:2") for name in "fghij"]
    header = ("# patient_id", "chr", "start", "end", "variant_class", "hpo_accessions")
    results = annotate(
        write_file("loci.csv", "chrom,start,end,type\n1,1001,2000,loss\n"),
        patients=write_file("patients.txt", format_tsv([header, *overlapping, *others])),
        ontologies=write_file("terms.obo", OBO),
    )
    row = results.locus_phenotypes.filter(name="narrow").to_dicts()[0]
    assert (row["patients"], row["locus_patients"], row["expected"]) == (3, 3, 1.2)
    assert row["p"] == pytest.approx(stats.fisher_exact([[3, 0], [1, 6]], alternative="greater").pvalue)
    assert row["fdr"] == pytest.approx(2 * row["p"])


@pytest.mark.parametrize(
    ("option", "name", "content", "message"),
    [
        ("gene_sets", "a.gmt", "one\t\tA\none\t\tB\n", "line 2: duplicate gene set 'one'"),
        ("gene_sets", "a.csv", "one,about,A,B\n", "separated by tabs"),
        ("gene_sets", "a.txt", "", "No gene sets were found in .*a.txt"),
        ("gene_sets", "a.txt", "MGI:1\n", "No gene of the sets"),
        ("ontologies", "a.obo", "{}", "OBO"),
        ("disorders", "a.bed", "19\t1\t63000000\n", "would fit NCBI36"),
        ("disorders", "a_hg38.bed", "1\t1\t2\n", "is named for GRCh38"),
        ("dosage", "a.tsv", "gene\tpLI\nA\t1\n", "pHaplo"),
        ("dosage", "a.csv", "gene,pHaplo,pTriplo\nZ,1,1\n", "No gene of --dosage"),
        ("patients", "a.csv", "chr,start,end,type,hpo,build\n1,1,9,DEL,HP:1,GRCh38\n", "no call on GRCh37"),
    ],
)
def test_rejects_invalid_reference_files(annotate, write_file, option, name, content, message):
    files = {"gene_sets": write_file("set.txt", "A\n"), option: write_file(name, content)}
    with pytest.raises(InputError, match=message):
        annotate(genes=write_file("genes.bed", "1\t1000\t1500\tA\n"), **files)


def test_rejects_bands_of_another_build_by_chromosome_length(annotate, write_file, public_data):
    with pytest.raises(InputError, match="GRCh37"):
        annotate(bands=write_file("bands.gz", (public_data / "reference/bands/hg38_cytobands.tsv.gz").read_bytes()))


def test_suggests_reference_fetch_when_the_cache_is_empty(annotate):
    with pytest.raises(InputError, match="reference fetch --build GRCh37"):
        annotate()
