"""A VCF that is ingested again gives its copy numbers to the calls that were stored without them."""

import polars as pl
import pytest

import cnvscale
from tests.support.cohorts import create_samples, get_stored_calls, ingest_cohort, read_directory
from tests.support.writers import build_vcf_header

SAMPLES = create_samples(3, sex=["M", "F", "F"])
MODULES_WITH_VERSION = ("ingestion.ingest", "pipeline.study.batches", "pipeline.study.replay", "pipeline.study.runner")


def write_vcf(write_file, *genotypes, chrom="1"):
    lines = (f"{chrom} 9000000 . N <DEL> . PASS END=9009000 GT {row}\n".replace(" ", "\t") for row in genotypes)
    return write_file("a.vcf", build_vcf_header(SAMPLES["sample_id"]) + "".join(lines))


def use_previous_parser(patch):
    patch.setattr("cnvscale.formats.calls.copies._get_implied_copy_number", lambda _: pl.lit(None, pl.Float64))
    for module in MODULES_WITH_VERSION:
        patch.setattr(f"cnvscale.{module}.PARSER_VERSION", 2)


def test_repeated_ingest_fills_copy_numbers_once(write_file, tmp_path):
    inputs = write_vcf(write_file, "0/1 1/1 ./1", "1/1 0/0 0/0"), write_file("s.csv", SAMPLES.write_csv())
    with pytest.MonkeyPatch.context() as patch:
        use_previous_parser(patch)
        assert get_stored_calls(ingest_cohort(*inputs, tmp_path / "cohort"), "copy_number") == [(None,)] * 3
    assert get_stored_calls(ingest_cohort(*inputs, tmp_path / "cohort")) == get_stored_calls(ingest_cohort(*inputs))
    stored = get_stored_calls(cnvscale.open_store(tmp_path / "cohort"), "sample_id", "copy_number")
    assert stored == [("p0", 0), ("p0", 1), ("p1", 0), ("p2", None)]
    files = read_directory(tmp_path / "cohort")
    ingest_cohort(*inputs, tmp_path / "cohort")
    assert read_directory(tmp_path / "cohort") == files


def test_study_parses_its_files_again(write_file, tmp_path):
    write_vcf(write_file, "0/1 1/1 0/0")
    write_file("s.csv", SAMPLES.write_csv())
    settings = (
        'cohort = "cohort"\nresults = "results"\n[[ingest]]\ncalls = "a.vcf"\nsamples = "s.csv"\nbuild = "GRCh37"\n'
    )
    study = write_file("study.toml", settings)
    with pytest.MonkeyPatch.context() as patch:
        use_previous_parser(patch)
        cnvscale.run(study)
    cnvscale.run(study)
    assert get_stored_calls(cnvscale.open_store(tmp_path / "cohort"), "sample_id", "copy_number") == [
        ("p0", 1),
        ("p1", 0),
    ]


def test_corrected_sex_changes_the_copy_number_on_x(write_file, tmp_path):
    vcf = write_vcf(write_file, "0/1 0/1 0/1", chrom="X")
    ingest_cohort(vcf, SAMPLES, tmp_path / "cohort")
    corrected = create_samples(3, sex=["F", "M", "F"])
    ingest_cohort((), corrected, tmp_path / "cohort")
    cohort = ingest_cohort(vcf, corrected, tmp_path / "cohort")
    assert get_stored_calls(cohort, "sample_id", "copy_number") == [("p0", 1), ("p1", 0), ("p2", 1)]
