"""`--gene-overlap`: which calls make a sample a carrier of a gene."""

import gzip
import subprocess
from collections import Counter

import numpy as np
import polars as pl
import pytest

import cnvscale
from cnvscale import InputError
from tests.support import writers
from tests.support.cohorts import create_calls, create_samples, ingest_cohort
from tests.support.reference_files import format_gene_models, format_tsv

SAMPLE_COUNT = 300
OPTIONS = {"trait": "disease", "permutations": 0, "min_length": 0}
GENE = [("A", "chr1", [[(1000, 2000), (5000, 6000), (8000, 10_000)]])]


@pytest.fixture(scope="module")
def cohort():
    """Random calls of 1 base to 300 kb on the first 3 Mb of chromosomes 1 and 19."""
    rng, count = np.random.default_rng(0), 3000
    start = rng.integers(0, 3_000_000, count)
    calls = {
        "sample_id": [f"p{index}" for index in rng.integers(0, SAMPLE_COUNT, count)],
        "chrom": rng.choice(["1", "19"], count),
        "start": start,
        "end": start + (10 ** rng.uniform(0, 5.5, count)).astype(int),
        "type": rng.choice(["DEL", "DUP"], count),
    }
    return ingest_cohort(pl.DataFrame(calls), create_samples(SAMPLE_COUNT, disease=rng.integers(0, 2, SAMPLE_COUNT)))


@pytest.fixture
def intersect_calls(cohort, write_file, find_program):
    """Return a function that gives the distinct (sample ID, type, gene) of `bedtools intersect` with named exons."""

    def run_bedtools(exons):
        calls = cohort.calls.select(pl.format("chr{}", "chrom"), "start", "end", "sample_id", "type").rows()
        paths = write_file("calls.bed", format_tsv(calls)), write_file("exons.bed", format_tsv(exons))
        command = [find_program("bedtools"), "intersect", "-wa", "-wb", "-a", paths[0], "-b", paths[1]]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
        return {(fields[3], fields[4], fields[8]) for fields in map(str.split, lines)}

    return run_bedtools


def count_carriers(cohort, **options):
    regions = cnvscale.scan(cohort, **OPTIONS | options).regions
    return {(name, type): count for name, type, count in regions.select("name", "type", "carriers").rows()}


def test_refgene_exon_carriers_equal_bedtools(cohort, intersect_calls, public_data, write_file):
    with gzip.open(public_data / "reference/genes/refGene_hg19.txt.gz", "rt") as file:
        rows = [row for row in map(str.split, file) if row[2] in ("chr1", "chr19") and int(row[4]) < 4_000_000]
    exons = [
        (row[2], start, end, row[12])
        for row in rows
        for start, end in zip(row[9].split(",")[:-1], row[10].split(",")[:-1], strict=True)
    ]
    expected = Counter((gene, type) for _, type, gene in intersect_calls(exons))
    regions = cnvscale.scan(cohort, genes=write_file("a.txt", format_tsv(rows)), gene_overlap="exon", **OPTIONS).regions
    actual = regions.filter(pl.len().over("name", "type") == 1).select("name", "type", "carriers").rows()
    assert {*regions.select("name", "type").rows()} == expected.keys()
    assert len(actual) > 300
    assert actual == [(name, type, expected[name, type]) for name, type, _ in actual]


@pytest.mark.parametrize("flavor", ["GTF", "Ensembl GFF3", "RefSeq GFF3"])
def test_exon_carriers_and_gene_burden_equal_bedtools(cohort, intersect_calls, write_file, flavor):
    rng, genes = np.random.default_rng(1), []
    for index, start in enumerate(rng.integers(0, 3_000_000, 80)):
        bounds = (start + np.cumsum(rng.integers(1, [60_000, 300], (6, 2))).reshape(-1, 2) for _ in range(2))
        genes.append((f"G{index}", ["chr1", "chr19"][index % 2], [exons.tolist() for exons in bounds]))
    hits = intersect_calls([(chrom, *exon, name) for name, chrom, lists in genes for exons in lists for exon in exons])
    path = write_file("genes.txt", format_gene_models(genes, flavor))
    carriers = count_carriers(cohort, genes=path, gene_overlap="exon")
    assert carriers == Counter((gene, type) for _, type, gene in hits) != count_carriers(cohort, genes=path)

    burden = cnvscale.burden(cohort, trait="disease", min_length=0, genes=path, gene_overlap="exon").burden
    cases = set(cohort.samples.filter(pl.col("disease").cast(pl.Int64) == 1)["sample_id"])
    expected_mean = sum(sample in cases and type == "DEL" for sample, type, _ in hits) / len(cases)
    assert burden.filter(type="DEL", size="any", measure="genes")["case_mean"].item() == pytest.approx(expected_mean)


@pytest.mark.parametrize(
    ("rule", "fraction", "carrier_count"),
    [("any", 0, 5), ("exon", 0, 4), ("exon", 0.5, 3), ("exon", 0.51, 2), ("exon", 1, 1), ("whole", 0, 1)],
)
def test_min_overlap_is_a_fraction_of_the_exonic_bases(write_file, rule, fraction, carrier_count):
    spans = [(0, 2001, 5000), (1, 2001, 5001), (2, 1, 2000), (2, 5001, 6000), (3, 1002, 10_000), (4, 1001, 10_000)]
    calls = create_calls(*((f"p{index}", "1", start, end, "DEL") for index, start, end in spans))
    cohort = ingest_cohort(calls, create_samples(10, disease=[1] * 4 + [0] * 6))
    path = write_file("a.gtf", format_gene_models(GENE, "GTF"))
    assert count_carriers(cohort, genes=path, gene_overlap=rule, min_overlap=fraction) == {("A", "DEL"): carrier_count}


def test_missing_genotype_in_an_intron_counts_only_for_any_overlap(write_file):
    samples = create_samples(10, disease=[1] * 4 + [0] * 6)
    records = [(1500, 1600, ["0/1", "./."] + ["0/0"] * 8), (3000, 4000, ["0/1", "0/0", "./.", "./."] + ["0/0"] * 6)]
    lines = [("1", start, ".", "N", "<DEL>", ".", "PASS", f"END={end}", "GT", *calls) for start, end, calls in records]
    vcf = write_file("a.vcf", writers.build_vcf_header(samples["sample_id"]) + format_tsv(lines))
    cohort, path = ingest_cohort(vcf, samples), write_file("a.gtf", format_gene_models(GENE, "GTF"))
    scans = (cnvscale.scan(cohort, genes=path, gene_overlap=rule, **OPTIONS) for rule in ("any", "exon"))
    assert [results.regions["sample_count"].item() for results in scans] == [7, 9]


def test_each_rule_keeps_its_own_results(cohort, write_file, tmp_path):
    path = write_file("a.txt", format_gene_models([("A", "chr1", [[(900_000, 900_100)]])], "refGene"))
    for rule in ("any", "exon", "whole"):
        results = cnvscale.scan(cohort, genes=path, gene_overlap=rule, out=tmp_path / "out", **OPTIONS)
    assert set(results.regions["analysis"]) == {"scan genes", "scan exons", "scan whole genes"}


def test_whole_contradicts_a_smaller_min_overlap(cohort):
    with pytest.raises(InputError, match=r"contradicts --min-overlap 0\.5"):
        cnvscale.scan(cohort, trait="disease", genes="a.gtf", gene_overlap="whole", min_overlap=0.5)
