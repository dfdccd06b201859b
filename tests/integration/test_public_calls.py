"""Public output of CNV callers, compared with an independent parser: bcftools for VCF, otherwise plain Python."""

import csv
import re
import subprocess
from collections import Counter

import pytest

from cnvscale import InputError
from tests.support.cohorts import count_outcomes, get_stored_calls, ingest_cohort

AUTOSOME = re.compile(r"1?\d|2[012]")


def ingest_file(file, build="hg19", **options):
    return ingest_cohort(file, (), build=build, samples_from_calls=True, **options)


def count_autosomal_calls(rows):
    rows = (
        (sample_id, chrom.removeprefix("chr"), int(start), int(end), cnv_type)
        for sample_id, chrom, start, end, cnv_type in rows
    )
    return Counter(row for row in rows if AUTOSOME.fullmatch(row[1]) and row[4])


def classify_copy_number(copy_number, normal=2):
    return None if copy_number in (".", str(normal)) else "DEL" if int(copy_number) < int(normal) else "DUP"


def classify_log2_ratio(ratio):
    return "DEL" if float(ratio) <= -0.25 else "DUP" if float(ratio) > 0.2 else None


def read_with_bcftools(bcftools, path, start_offset):
    fields = "[%SAMPLE %CHROM %POS %INFO/END %ALT %INFO/SVTYPE %GT %CN %ECN\n]"
    lines = subprocess.run([bcftools, "query", "-u", "-f", fields, path], check=True, capture_output=True, text=True)
    for sample_id, chrom, pos, end, alt, svtype, genotype, copy_number, normal in map(
        str.split, lines.stdout.splitlines()
    ):
        allele_types = [allele.strip("<>").split(":")[0] if allele[0] == "<" else svtype for allele in alt.split(",")]
        carried = [allele_types[int(allele) - 1] for allele in re.findall("[1-9]", genotype)]
        if alt == "." or not {"DEL", "DUP", "CNV"} & set(allele_types):
            cnv_type = None
        elif re.search(r"\d", genotype):
            cnv_type = carried[0] if carried else None
        else:
            cnv_type = classify_copy_number(copy_number, 2 if normal == "." else normal)
        yield sample_id, chrom, int(pos) - start_offset, end if cnv_type else 0, cnv_type


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("delly/annotsv_trio_delly0.8.1.vcf", "hg38"),
        ("dragen/dragen_hg002_chr1_del.vcf", "hg19"),
        ("dragen/dragen_hg002_chr1_filtered.vcf", "hg19"),
        ("gatk-gcnv/NA20533.fragmented.segments.vcf.gz", "hg19"),
        ("gatk-gcnv/clustered.1000G.vcf.gz", "hg19"),
        ("gatk-gcnv/intervals_output_SAMPLE_000.vcf.gz", "hg19"),
        ("gatk-gcnv/segments_output_SAMPLE_000.vcf", "hg19"),
        ("gatk-gcnv/segments_output_SAMPLE_001.vcf", "hg19"),
        ("gatk-sv/1kgp_test.cnvs.vcf.gz", "hg38"),
        ("gatk-sv/ref_panel_1kg.cleaned.gatk.chr22_chrY.vcf.gz", "hg38"),
        ("manta/svdb_manta_chr1_del.vcf", "hg19"),
    ],
)
def test_vcf_calls_match_bcftools(public_data, find_program, name, build):
    path = public_data / "calls" / name
    entries = list(read_with_bcftools(find_program("bcftools"), path, start_offset=int("gcnv" in name)))
    cohort = ingest_file(path, build)
    assert count_autosomal_calls(get_stored_calls(cohort)) == count_autosomal_calls(entries)
    assert sum(count_outcomes(cohort).values()) == len(entries) > 0


def test_gatk_sv_calls_on_y_match_bcftools_with_a_pedigree(public_data, find_program):
    directory = public_data / "calls/gatk-sv"
    path = directory / "ref_panel_1kg.cleaned.gatk.chr22_chrY.vcf.gz"
    cohort = ingest_cohort(path, directory / "1KGP_2504_and_698_with_GIAB.ped", build="hg38")
    expected = [
        (row[0], "Y", row[2], int(row[3]), row[4])
        for row in read_with_bcftools(find_program("bcftools"), path, 0)
        if row[1] == "chrY" and row[4]
    ]
    assert Counter(row for row in get_stored_calls(cohort) if row[1] == "Y") == Counter(expected)
    assert len(expected) > 1000


def read_tsv_rows(path):
    return csv.DictReader(path.read_text().splitlines(), delimiter="\t")


@pytest.mark.parametrize(("name", "sample_id"), [("p2-9_2.call.cns", "p2-9_2"), ("tr95t.cns", "tr95t")])
def test_cnvkit_calls_match_the_file(public_data, name, sample_id):
    path = public_data / "calls/cnvkit" / name
    expected = [
        (
            sample_id,
            row["chromosome"],
            row["start"],
            row["end"],
            classify_copy_number(row["cn"]) if "cn" in row else classify_log2_ratio(row["log2"]),
        )
        for row in read_tsv_rows(path)
    ]
    assert count_autosomal_calls(get_stored_calls(ingest_file(path))) == count_autosomal_calls(expected) != Counter()


def test_seg_calls_match_the_file(public_data):
    path = public_data / "calls/cnvkit/cw-tr-log2.seg"
    expected = [
        (row["ID"], row["chrom"], int(row["loc.start"]) - 1, row["loc.end"], classify_log2_ratio(row["seg.mean"]))
        for row in read_tsv_rows(path)
    ]
    assert count_autosomal_calls(get_stored_calls(ingest_file(path))) == count_autosomal_calls(expected) != Counter()


def test_cnvnator_calls_match_the_file(public_data):
    path = public_data / "calls/cnvnator/metasv_22.out"
    matches = re.findall(r"(del|dup)\w+\t(\w+):(\d+)-(\d+)", path.read_text())
    expected = [
        ("metasv_22", chrom, int(start) - 1, min(int(end), 51_304_566), cnv_type.upper())
        for cnv_type, chrom, start, end in matches
    ]
    assert count_autosomal_calls(get_stored_calls(ingest_file(path))) == count_autosomal_calls(expected) != Counter()


def test_penncnv_calls_match_the_file(public_data):
    path = public_data / "calls/penncnv/copynumberplots.rawcnv"
    matches = re.findall(r"(\w+):(\d+)-(\d+) .*cn=(\d) (\w+)\.txt", path.read_text())
    expected = [
        (sample_id, chrom, int(start) - 1, end, classify_copy_number(copy_number))
        for chrom, start, end, copy_number, sample_id in matches
    ]
    assert count_autosomal_calls(get_stored_calls(ingest_file(path))) == count_autosomal_calls(expected) != Counter()


def test_peakcnv_bed_calls_match_the_files(public_data, tmp_path):
    expected = []
    for status in ("case", "control"):
        path = public_data / f"peakcnv/{status}.bed"
        cohort = ingest_file(path, path=tmp_path / "cohort", type="DEL", assign={"status": status})
        expected += [
            (sample_id, *interval, "DEL") for *interval, sample_id in map(str.split, path.read_text().splitlines())
        ]
    assert (cohort.calls.height, len(expected)) == (610 - 28, 610)
    assert count_autosomal_calls(get_stored_calls(cohort)) == count_autosomal_calls(set(expected))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("penncnv/handycnv_cattle.goodcnv.gz", "not a human chromosome"),
        ("manta/colo829_somatic_manta.vcf", "no genotypes"),
    ],
)
def test_rejects_unusable_files(public_data, name, cause):
    with pytest.raises(InputError, match=cause):
        ingest_file(public_data / "calls" / name)
