"""VCF and BCF input: genotypes, coordinates, malformed files and missing genotypes."""

import gzip
import subprocess
from collections import Counter

import polars as pl
import pytest

import cnvscale
from cnvscale import InputError
from tests.support.cohorts import (
    count_outcomes,
    create_samples,
    get_missing_runs,
    get_stored_calls,
    ingest_cohort,
)
from tests.support.writers import build_vcf_header

SAMPLES = pl.DataFrame({"id": ["a", "b", "c"], "sex": ["M", "F", "F"]})


def format_record(alt, samples, info="END=9000", fields="GT", chrom="1", pos=1000, ref="N", filters="PASS"):
    return "\t".join([chrom, str(pos), ".", ref, alt, "30", filters, info, fields, *samples.split()]) + "\n"


@pytest.fixture
def ingest_records(write_file):
    return lambda *records, header=(): ingest_cohort(
        write_file("a.vcf", build_vcf_header("abc", *header) + "".join(records)), SAMPLES
    )


ON_X = {"chrom": "X", "pos": 9_000_000, "info": "END=9005000"}


@pytest.mark.parametrize(
    ("line", "types"),
    [
        (format_record("<CNV>", "./.:1 ./.:2 ./.:5", fields="GT:CN", filters="MULTIALLELIC"), "DEL - DUP"),
        (format_record("<CNV>", ".:3 .:. .:0", fields="GT:RD_CN"), "DUP - DEL"),
        (format_record("<CNV>", "./.:1 ./.:1 ./.:2", fields="GT:CN", **ON_X), "- DEL -"),
        (format_record("<CNV>", "./.:2:2 ./.:2:1 ./.:2:2", fields="GT:CN:ECN", **ON_X), "- DUP -"),
        (format_record("<DEL>", "0/1:1 0/1:1 0/0:2", fields="GT:CN", **ON_X), "- DEL -"),
        (format_record("<DEL>,<DUP>", "0:2 1:1 2:3", fields="GT:CN"), "- DEL DUP"),
        (format_record("<DEL>,<DUP>", "./.:2 ./.:4 ./.:0", fields="GT:CN"), "- DUP DEL"),
        (format_record("<DEL>,<DUP>", "2 4 0", fields="CN"), "- DUP DEL"),
        (format_record("<CN0>,<CN2>", "0/2 1/2 0|1"), "DUP - DEL"),
        (format_record("<DUP:TANDEM>", "./1 1 0"), "DUP DUP -"),
        (format_record("<DUP>", "./.:3 ./.:. 0/0:3", fields="GT:CN"), "DUP - -"),
        (format_record("<DEL>", "0/1:2 0/0:1 0/1:3", fields="GT:RD_CN"), "DEL - DEL"),
        (format_record("<DEL>", "0/1:3 0/0:1 0/1:2", fields="GT:CN"), "DEL - DEL"),
        (format_record(".", "0/0:2 0:1 .:0", fields="GT:CN", info="."), "- - -"),
        (format_record("<DEL>", "0/1 0/0 1/1", info="SVTYPE=CNV;END=9000"), "DEL - DEL"),
        (format_record("A", "0/1 0/0 0/0", info=".", ref="ACGT" * 20), "DEL - -"),
        (format_record("<INS>,<DEL>", "0/1 0/2 1/2"), "- DEL DEL"),
    ],
)
def test_types_each_sample_independently(ingest_records, line, types):
    cohort = ingest_records(line)
    stored_types = dict(get_stored_calls(cohort, "sample_id", "type"))
    assert " ".join(stored_types.get(sample_id, "-") for sample_id in "abc") == types
    assert sum(count_outcomes(cohort).values()) == 3


@pytest.mark.parametrize(
    ("line", "copy_numbers"),
    [
        (format_record("<DEL>", "0/1 1|1 ./1"), [1, 0, None]),
        (format_record("<DUP>", "1|0 1/1 1/."), [3, 4, None]),
        (format_record("<DEL>", "1 1 1"), [None] * 3),
        (format_record("<DEL>", "1 1/1 0/1/1"), [None, 0, None]),
        (format_record("<CN0>,<CN3>", "1/2 2/2 0/2"), [3, 6, 4]),
        (format_record("<INS>,<DEL>", "1/2 2/2 0/2"), [1, 0, 1]),
        (format_record("<DUP>", "0/1:5 1/1:. 1/1:2", fields="GT:CN"), [5, 4, 4]),
        (format_record("<DEL>", "0/1:0 1/1:1 ./.:0", fields="GT:RD_CN"), [1, 0, 0]),
        (format_record("<DEL>", "1 1 0/1", **ON_X), [0, None, 1]),
        (format_record("<DEL>", "0/1 1/1 1/1", **ON_X), [0, 0, 0]),
        (format_record("<DUP>", "1/1 1/1 0/1", **ON_X), [2, 4, 3]),
        (format_record("<DUP>", "./1 ./1 1", **ON_X), [None] * 3),
        (format_record("<CN2>,<CN3>", "1/2 1/2 2/2", **ON_X), [None, 5, 6]),
        (format_record("<DUP>", "1/1 1/1 1/1", "END=109000", chrom="X", pos=100_000), [4, 4, 4]),
        (format_record("<DUP>", "1/1:2 1/1:1 0/1:.", fields="GT:ECN", **ON_X), [4, 2, 3]),
    ],
)
def test_genotype_gives_the_copy_number(ingest_records, line, copy_numbers):
    assert ingest_records(line).calls.sort("sample_id")["copy_number"].to_list() == copy_numbers


def test_genotype_on_x_with_unknown_sex_gives_only_a_copy_number_of_zero(write_file):
    path = write_file("a.vcf", build_vcf_header("abc") + format_record("<DEL>", "0/1 1/1 1", **ON_X))
    assert ingest_cohort(path, SAMPLES.drop("sex")).calls.sort("sample_id")["copy_number"].to_list() == [None, 0, None]


@pytest.mark.parametrize(
    "info", ["END=9000;SVLEN=-500", "END=9000;SVLEN=20000", "END=9000", "SVLEN=-8000", "SVLEN=8000"]
)
def test_end_takes_precedence_over_svlen_of_either_sign(ingest_records, info):
    assert get_stored_calls(ingest_records(format_record("<DEL>", "0/1 0 0", info)), "start", "end") == [(1000, 9000)]


def test_sequence_resolved_deletion_excludes_the_padding_base(ingest_records):
    assert get_stored_calls(ingest_records(format_record("A", "0/1 0 0", ".", ref="A" * 61)), "start", "end") == [
        (1000, 1060)
    ]


def test_gcnv_position_is_the_first_base(ingest_records):
    cohort = ingest_records(format_record("<DEL>", "0/1 0 0"), header=["##source=PostprocessGermlineCNVCalls"])
    assert get_stored_calls(cohort, "start", "end") == [(999, 9000)]


def test_keeps_records_with_the_same_position_and_no_id(ingest_records):
    cohort = ingest_records(format_record("<DEL>", "0/1 0 0"), format_record("<DEL>", "0/1 0 0", "END=7000"))
    assert get_stored_calls(cohort, "end") == [(7000,), (9000,)]


def test_ignores_trailing_empty_lines(ingest_records):
    assert ingest_records(format_record("<DEL>", "0/1 0 0"), "\n\n\n").calls.height == 1


def test_skips_and_counts_other_variant_types_and_contigs(ingest_records):
    other_records = [format_record(alt, "0/1 0 0") for alt in ("<INS:ME:ALU>", "<INV>", "N[2:500[", "T")]
    cohort = ingest_records(*other_records, format_record("<DEL>", "0/1 0/0 ./.", chrom="hs37d5"))
    assert count_outcomes(cohort) == {
        "not a deletion or duplication": 12,
        "on a patch, decoy or mitochondrial contig": 1,
        "normal copy number": 1,
        "no genotype or copy number": 1,
    }


def test_stores_filters_and_quality(ingest_records):
    cohort = ingest_records(
        format_record("<DEL>", "0/1:PASS:7 0/1:LowQual:. 0/0:PASS:9", fields="GT:FT:GQ", filters="BOTHSIDES_SUPPORT"),
        format_record("<DEL>", "0/0 0/0 0/1", filters="MaxDepth;MULTIALLELIC"),
    )
    assert get_stored_calls(cohort, "sample_id", "filter", "quality") == [
        ("a", None, 7),
        ("b", "LowQual", 30),
        ("c", "MaxDepth", 30),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (format_record("<DEL>", "0/1 0 0", "."), "neither END nor SVLEN"),
        (format_record("<DEL>", "0/1 0 0", "END=900"), "the end 900 is not after"),
        (format_record("<DEL>", "0/2 0 0"), "an allele that the record does not have"),
        (format_record("<DEL>", "0/1 0"), "truncated"),
        ("1\t1000\t.\tN\t<DE", "truncated"),
        ("1\t1000\t.\tN", "truncated"),
    ],
)
def test_invalid_record_error_has_the_record_number(ingest_records, line, message):
    with pytest.raises(InputError, match=f"a.vcf, record 2: .*{message}"):
        ingest_records(format_record("<DEL>", "0/1 0 0"), line)


@pytest.mark.parametrize("compression", ["z", "b", "u", "gzip"])
def test_compressed_and_binary_files_match_plain_text_and_reject_truncation(write_file, find_program, compression):
    text = build_vcf_header("abc") + "".join(
        format_record("<DEL>", "0/1 0 1/1", f"END={9000 + end}") for end in range(3000)
    )
    plain = write_file("a.vcf", text)
    if compression == "gzip":
        content = gzip.compress(text.encode())
    else:
        content = subprocess.run(
            [find_program("bcftools"), "view", f"-O{compression}", plain], check=True, capture_output=True
        ).stdout
    expected = get_stored_calls(ingest_cohort(plain, SAMPLES))
    assert len(expected) == 6000
    assert get_stored_calls(ingest_cohort(write_file("calls", content), SAMPLES)) == expected
    for length in (len(content) // 2, len(content) - 28):
        with pytest.raises(InputError, match="truncated"):
            ingest_cohort(write_file("truncated", content[:length]), SAMPLES)


def test_marks_only_header_samples_as_assayed(write_file, tmp_path):
    samples = pl.DataFrame({"id": list("abcd")})
    first = write_file("a.vcf", build_vcf_header("ab") + format_record("<DEL>", "0/1 0/0"))
    cohort = ingest_cohort(first, samples, tmp_path / "cohort")
    assert (cohort.samples["assayed_chromosomes"] != "").to_list() == [True, True, False, False]
    cohort = ingest_cohort(
        write_file("c.vcf", build_vcf_header("c") + format_record("<DEL>", "0/0")), (), tmp_path / "cohort"
    )
    assert (cohort.samples["assayed_chromosomes"] != "").to_list() == [True, True, True, False]

    carriers_only = write_file("b.tsv", "id\tchrom\tstart\tend\ttype\nc\t1\t1001\t9000\tDEL\n")
    assert (ingest_cohort([first, carriers_only], samples).samples["assayed_chromosomes"] != "").all()


def write_vcf(write_file, name, indices, *records):
    """Write a VCF of the samples at `indices`. Each record is (start, ALT, a map from sample index to genotype)."""
    lines = (
        format_record(alt, " ".join(map(genotype, indices)), f"END={start + 8000}", pos=start)
        for start, alt, genotype in records
    )
    return write_file(name, build_vcf_header([f"p{index}" for index in indices]) + "".join(lines))


def get_periodic_genotype(index):
    """Make every third sample a carrier."""
    return "0/0" if index % 3 else "0/1"


def get_genotype_missing_in_controls(index):
    return "./." if index >= 330 else get_periodic_genotype(index)


CASE_CONTROL_SAMPLES = create_samples(600, disease=[1] * 300 + [0] * 300)


def scan_segments(cohort, **options):
    return cnvscale.scan(cohort, trait="disease", permutations=0, **options).segments.select("start", "type", "p")


def test_differential_missingness_causes_no_association(write_file):
    records = [
        (10_000, "<DEL>", get_genotype_missing_in_controls),
        (10_000, "<DUP>", get_periodic_genotype),
        (50_000, "<DEL>", lambda index: "./." if index >= 590 else get_periodic_genotype(index)),
    ]
    cohort = ingest_cohort(write_vcf(write_file, "a.vcf", range(600), *records), CASE_CONTROL_SAMPLES)
    assert Counter(get_missing_runs(cohort, "start", "type")) == {(10_000, "DEL"): 270, (50_000, "DEL"): 10}
    segments = scan_segments(cohort, max_missing=1)
    assert segments.height == 3
    assert segments["p"].min() > 0.5


def test_variant_missing_in_one_batch_is_still_tested_in_the_other(write_file, tmp_path):
    other_records = [(start, "<DUP>", get_periodic_genotype) for start in (50_000, 70_000)]
    cases = write_vcf(write_file, "cases.vcf", range(300), (11_000, "<DEL>", get_periodic_genotype), *other_records)
    controls = write_vcf(
        write_file, "controls.vcf", range(300, 600), (10_000, "<DEL>", lambda _: "./."), *other_records
    )
    for file in (controls, cases):
        cohort = ingest_cohort(file, CASE_CONTROL_SAMPLES, tmp_path / "cohort")
    assert len(get_missing_runs(cohort)) == 300
    assert set(scan_segments(cohort)["type"]) == {"DEL", "DUP"}
    joint = write_vcf(write_file, "joint.vcf", range(600), (10_000, "<DEL>", get_periodic_genotype), *other_records)
    assert set(
        scan_segments(ingest_cohort(joint, CASE_CONTROL_SAMPLES, tmp_path / "cohort", replace=True))["type"]
    ) == {"DEL", "DUP"}


def test_missing_genotype_is_a_non_carrier_in_a_single_sample_merge(write_file):
    merged = write_vcf(write_file, "a.vcf", range(600), (10_000, "<DEL>", lambda index: "0/1" if index < 20 else "./."))
    assert scan_segments(ingest_cohort(merged, CASE_CONTROL_SAMPLES))["p"].item() < 1e-5


def test_two_batch_merge_is_not_detected_as_a_single_sample_merge(write_file):
    private = [
        (start, "<DEL>", lambda index: "./." if index >= 300 else get_periodic_genotype(index))
        for start in (10_000, 30_000)
    ]
    merged = write_vcf(write_file, "a.vcf", range(600), *private, (50_000, "<DUP>", get_periodic_genotype))
    cohort = ingest_cohort(merged, CASE_CONTROL_SAMPLES)
    assert Counter(get_missing_runs(cohort, "start")) == {(10_000,): 300, (30_000,): 300}


def test_sample_without_a_copy_number_is_missing_for_both_types(ingest_records):
    cohort = ingest_records(format_record("<CNV>", "./.:2 ./.:. ./.:1", fields="GT:CN"))
    assert get_missing_runs(cohort, "sample_id", "type") == [("b", "DEL"), ("b", "DUP")]


def test_missing_genotypes_on_y_exclude_females(write_file):
    names, sites = [f"p{index}" for index in range(100)], [{"chrom": chrom, "pos": 9_000_000} for chrom in "XY"]
    genotypes = " ".join(["1", *["0"] * 49, *["."] * 50])
    path = write_file(
        "a.vcf",
        build_vcf_header(names) + "".join(format_record("<DEL>", genotypes, "END=9005000", **site) for site in sites),
    )
    samples = create_samples(100, sex=["M"] * 50 + ["F"] * 50)
    assert ingest_cohort(path, samples).missing_runs["chrom"].to_list() == ["X"] * 50
    assert "missing_runs" not in ingest_cohort(path, samples, chromosomes="Y")


@pytest.mark.parametrize("limit", ["_MAX_BATCH_ROWS", "_MAX_BATCH_MISSING", "_MAX_BATCH_RECORDS"])
def test_batch_size_does_not_change_the_result(ingest_records, monkeypatch, limit):
    records = [format_record("<DEL>", "0/1 0/0 ./.", f"END={9000 + offset}") for offset in range(5)]
    expected = ingest_records(*records)
    monkeypatch.setattr(f"cnvscale.formats.calls.vcf.{limit}", 2)
    cohort = ingest_records(*records)
    assert count_outcomes(cohort) == {"stored": 5, "normal copy number": 5, "no genotype or copy number": 5}
    assert cohort.calls.equals(expected.calls)
    assert cohort.missing_runs.equals(expected.missing_runs)
