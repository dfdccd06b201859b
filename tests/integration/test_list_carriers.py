"""`list-carriers`, for regions, genes, recurrent CNVs and loci."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cnvscale
from cnvscale import InputError
from cnvscale.options.carriers import ListCarriersOptions
from tests.support import writers
from tests.support.cohorts import create_calls, create_carrier_calls, create_samples, ingest_cohort
from tests.support.reference_files import format_gene_models, format_tsv

REGION = "chr1:10,001-20,000"
GENES = format_gene_models([("A", "chr1", [[(10_000, 11_000), (19_000, 20_000)]])], "refGene")
SAMPLE_COUNT = 400


@pytest.fixture(scope="module")
def cohort():
    calls = create_calls(
        ("p0", "1", 5001, 25_000, "DEL"),
        ("p1", "1", 10_001, 12_000, "DEL"),
        ("p1", "1", 17_001, 30_000, "DEL"),
        ("p2", "1", 12_001, 15_000, "DUP"),
        ("p3", "1", 20_001, 30_000, "DEL"),
        ("p4", "1", 15_001, 15_500, "DEL"),
        ("p5", "16", 29_600_001, 30_200_000, "DEL"),
        ("p6", "16", 29_600_001, 29_700_000, "DEL"),
        ("p7", "16", 29_600_001, 30_200_000, "DUP"),
    ).with_columns(copy_number=pl.Series([0, 1, 1, 4, 1, 1, 1, 1, None]))
    return ingest_cohort(calls, create_samples(10, age=range(40, 50), type=["=1+1"] + ["a"] * 9))


def list_ids(cohort, **options):
    return cnvscale.list_carriers(cohort, **{"region": REGION} | options)["sample_id"].to_list()


def test_describes_each_carrier_once(cohort):
    carriers = cnvscale.list_carriers(cohort, region=REGION, sample_columns="age")
    assert carriers.drop("name").rows() == [
        ("p0", "1", 5000, 25_000, "DEL", 0, 1.0, 1, REGION, 40),
        ("p1", "1", 10_000, 30_000, "DEL", 1, 0.5, 2, REGION, 41),
        ("p2", "1", 12_000, 15_000, "DUP", 4, 0.3, 1, REGION, 42),
    ]
    assert cnvscale.list_carriers(cohort, region="2:1-9", sample_columns="age").schema == carriers.schema


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"type": "del"}, ["p0", "p1"]),
        ({"type": "duplication"}, ["p2"]),
        ({"type": "any"}, ["p0", "p1", "p2"]),
        ({"type": "homozygous"}, ["p0"]),
        ({"min_overlap": 0.5}, ["p0", "p1"]),
        ({"min_overlap": 0.51}, ["p0"]),
        ({"min_length": 0}, ["p0", "p1", "p4", "p2"]),
        ({"where": "age > 40"}, ["p1", "p2"]),
        ({"remove": ["p0"], "blacklist": "1:12001-15000"}, ["p1"]),
        ({"region": "16p11.2"}, ["p5", "p7"]),
        ({"region": "16p11.2", "type": "dup"}, ["p7"]),
        ({"region": ["16p11.2 deletion", "1:20001-20001,1:1-5001"]}, ["p5", "p0", "p1", "p3", "p0"]),
    ],
)
def test_options_select_the_carriers(cohort, options, expected):
    assert list_ids(cohort, **options) == expected


def test_joined_call_keeps_its_copy_number(cohort):
    carriers = cnvscale.list_carriers(cohort, region=REGION, join_gap=0.3).filter(sample_id="p1")
    assert carriers.select("copy_number", "overlap", "call_count").rows() == [(1, 1.0, 1)]


@pytest.mark.parametrize(("rule", "overlaps"), [("any", [1, 0.5, 0.3]), ("exon", [1, 1]), ("whole", [1])])
def test_gene_follows_the_overlap_rule(cohort, write_file, rule, overlaps):
    carriers = cnvscale.list_carriers(cohort, region="a", genes=write_file("a.txt", GENES), gene_overlap=rule)
    assert carriers["overlap"].to_list() == overlaps


def test_text_is_one_based_and_safe_in_a_spreadsheet(cohort, run_cli, tmp_path):
    arguments = "list-carriers", cohort.root, "--region", REGION, "--sample-columns", "type", "--out"
    printed = run_cli(*arguments, "a.tsv").out
    assert printed == (tmp_path / "a.tsv").read_text()
    assert printed.splitlines()[1] == f"p0\t1\t5001\t25000\tDEL\t0\t1.0\t1\t{REGION}\t\t'=1+1"
    assert "exists" in run_cli(*arguments, "a.tsv").err
    assert run_cli(*arguments, "a.tsv", "--overwrite").status == run_cli(*arguments, "a.parquet").status == 0
    assert_frame_equal(pl.read_parquet("a.parquet"), cnvscale.list_carriers(cohort, region=REGION, trait="type"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"region": ()}, "Pass --region"),
        ({"region": "1:9-1"}, "ends before it starts"),
        ({"region": "NOTAGENE"}, "needs --genes"),
        ({"region": "16p11.2 del", "type": "dup"}, "contradicts"),
        ({"region": "NPHP1 del", "type": "homozygous"}, "does not count copies"),
        ({"region": "16p11.2", "min_overlap": 0.5}, "its own rule"),
        ({"sample_columns": "agee"}, "agee"),
        ({"out": "a.xlsx"}, "ends in"),
    ],
)
def test_rejects_invalid_options(cohort, options, message):
    with pytest.raises(InputError, match=message):
        list_ids(cohort, **options)


@pytest.fixture(scope="module")
def scanned_cohort(tmp_path_factory):
    """Two loci with noisy breakpoints and copy numbers, missing genotypes, and missing traits and covariates."""
    rng, calls = np.random.default_rng(0), []
    for index in range(90):
        copy_number, start, end = (
            int(rng.choice([0, 0, 1, 3, 4])),
            rng.integers(5000, 12_000),
            rng.integers(14_000, 24_000),
        )
        calls.append((f"p{index}", "1", start, end, "DEL" if copy_number < 2 else "DUP", copy_number))
    calls = create_calls(*(call[:5] for call in calls)).with_columns(copy_number=pl.Series([call[5] for call in calls]))
    is_affected = (np.arange(SAMPLE_COUNT) < 130) | (rng.random(SAMPLE_COUNT) < 0.05)
    shift = np.append(calls["copy_number"] - 2, np.zeros(SAMPLE_COUNT - 90))
    samples = create_samples(
        SAMPLE_COUNT,
        disease=np.where(rng.random(SAMPLE_COUNT) < 0.1, np.nan, is_affected),
        height=np.where(rng.random(SAMPLE_COUNT) < 0.1, np.nan, rng.normal(10 + shift, 0.5)),
        age=np.where(rng.random(SAMPLE_COUNT) < 0.1, np.nan, rng.uniform(40, 70, SAMPLE_COUNT)),
    )
    genotypes = ["0/0"] * 85 + ["./."] * 40 + ["0/0"] * (SAMPLE_COUNT - 126) + ["0/1"]
    record = ["1", 8000, ".", "N", "<DEL>", ".", "PASS", "END=22000", "GT", *genotypes]
    vcf = tmp_path_factory.mktemp("carriers") / "a.vcf"
    vcf.write_text(writers.build_vcf_header(samples["sample_id"]) + format_tsv([record]))
    others = create_carrier_calls(range(90, 130), "2").with_columns(copy_number=1)
    return ingest_cohort([pl.concat([calls, others], how="vertical_relaxed"), vcf], samples)


def assert_carriers_match_loci(carriers, loci):
    counts = carriers.group_by("trait", "model", "chrom", "region").agg(pl.len(), cases=pl.sum("trait_value"))
    assert loci.height
    assert sorted(counts.select("trait", "model", "chrom", "len").rows()) == sorted(
        loci.select("trait", "type", "chrom", "carriers").rows()
    )
    assert sorted(counts.filter(trait="disease")["cases"]) == sorted(loci.filter(trait="disease")["case_carriers"])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"covariates": "age", "where": "age < 65", "max_length": 15_000, "blacklist": "1:5001-9000"},
        {"condition": "age"},
        {"exit_time": "age", "trait": "disease"},
        {"windows": 4000, "min_overlap": 0.5},
        {"gene_overlap": "exon", "min_overlap": 0.3},
        {"gene_overlap": "whole"},
        *({"models": model} for model in ("mirror", "any", "dosage", "homozygous")),
        *({"models": model, "gene_overlap": "exon"} for model in ("mirror,any", "dosage,homozygous")),
    ],
    ids=str,
)
def test_locus_carriers_equal_the_scan_counts(scanned_cohort, write_file, caplog, options):
    genes = {"genes": write_file("a.txt", GENES)} if "gene_overlap" in options else {}
    results = cnvscale.scan(scanned_cohort, permutations=0, **{"trait": "disease,height"} | options | genes)
    caplog.clear()
    assert_carriers_match_loci(cnvscale.list_carriers(scanned_cohort, results=results, **genes), results.loci)
    assert "but had" not in caplog.text


def test_selects_a_locus_and_requires_the_files_of_its_scan(scanned_cohort, write_file, caplog):
    excluded = write_file("ids.txt", "p91\np92\n")
    results = cnvscale.scan(scanned_cohort, trait="disease,height", permutations=0, remove=excluded, max_calls=9)
    options = {"results": results, "region": "2:15000-15000", "trait": "disease", "remove": excluded, "max_calls": 9}
    assert_carriers_match_loci(cnvscale.list_carriers(scanned_cohort, **options), results.loci.filter(chrom="2"))
    for changes, message in [
        ({"remove": None}, "Pass the same --remove again"),
        ({"min_length": 5}, "--min-length differs from that of `scan`"),
        ({"keep": excluded}, "--keep has no effect"),
        ({"region": "3:1-100"}, "No locus of --results overlaps"),
        ({"trait": "age"}, "Choose from 'disease', 'height'"),
    ]:
        with pytest.raises(InputError, match=message):
            cnvscale.list_carriers(scanned_cohort, **options | changes)
    cnvscale.list_carriers(scanned_cohort, **options | {"remove": write_file("other.txt", "p1\n")})
    assert "not the input" in caplog.text
    assert "but had" in caplog.text


def test_withdrawn_sample_is_not_listed(tmp_path, caplog):
    samples = create_samples(60, disease=[1] * 20 + [0] * 40)
    cohort = ingest_cohort(create_carrier_calls(range(12)), samples, tmp_path / "cohort")
    results = cnvscale.scan(cohort, trait="disease", permutations=0)
    carriers = cnvscale.list_carriers(cnvscale.withdraw(cohort.root, id="p0"), results=results)
    assert set(carriers["sample_id"]) == {f"p{index}" for index in range(1, 12)}
    assert "The cohort has changed" in caplog.text


def test_selects_a_locus_by_its_name(scanned_cohort, write_file):
    regions = write_file("a.bed", "1\t10000\t20000\tfirst region\n2\t10000\t20000\tsecond region\n")
    results = cnvscale.scan(scanned_cohort, trait="disease", permutations=0, regions=regions)
    carriers = cnvscale.list_carriers(scanned_cohort, results=results, region="Second region")
    assert_carriers_match_loci(carriers, results.loci.filter(name="second region"))


def test_lists_the_loci_of_a_format_1_store(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures" / "format_1.zip", tmp_path)
    results = cnvscale.open_store(tmp_path / "study-results")
    carriers = cnvscale.list_carriers(tmp_path / "study-cohort", results=results)
    assert sorted(carriers.group_by("locus", "model").len()["len"]) == sorted(results.loci["carriers"])


def test_region_lists_split_at_commas_outside_numbers_and_parentheses():
    text = "16p11.2 del, TBX6,chr1:1,001-2,000,2:1-5 3:1-5,2q11.2 del (LMAN2L, ARID5A)"
    expected = "16p11.2 del", "TBX6", "chr1:1,001-2,000", "2:1-5", "3:1-5", "2q11.2 del (LMAN2L, ARID5A)"
    assert ListCarriersOptions.from_keywords(cohort="cohort", region=text).region == expected
