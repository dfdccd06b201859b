"""Exports contain the stored values, in each format's coordinates, and no suppressed value."""

import re

import polars as pl
import pytest

import cnvscale
from cnvscale import InputError
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort, to_one_based
from tests.support.reports import TRAIT, create_report_results


@pytest.fixture(scope="module")
def results():
    return create_report_results()


@pytest.fixture
def cohort():
    user_columns = {"start": range(60), "best_start": ["x"] * 60, "chrom": [1] * 60, "end": [2] * 60}
    return ingest_cohort(
        create_carrier_calls(range(25)), create_samples(60, disease=[1] * 30 + [0] * 30, **user_columns)
    )


def read_tsv(path):
    return pl.read_csv(path, separator="\t")


def test_sample_columns_are_not_shifted_as_coordinates(cohort, tmp_path):
    files = cnvscale.export(cohort, out=tmp_path)
    assert read_tsv(files["samples"])["start"].equals(cohort.samples["start"])
    assert set(read_tsv(files["calls"])["start"]) == {10_001}
    assert set(cnvscale.export(cohort, out=tmp_path, format="bed")) == {"calls"}


@pytest.mark.parametrize("earlier_format", ["tsv", "bed", "parquet"])
def test_min_count_deletes_earlier_exports_of_withheld_tables(cohort, tmp_path, earlier_format):
    results = cnvscale.scan(cohort, trait="disease")
    earlier = cnvscale.export(results, out=tmp_path, format=earlier_format, tables="locus_calls")["locus_calls"]
    with pytest.raises(InputError, match=f"locus_calls.{earlier_format} exists"):
        cnvscale.export(results, out=tmp_path, min_count=21)
    assert "loci" in cnvscale.export(results, out=tmp_path, min_count=21, overwrite=True)
    assert not earlier.exists()


def test_min_count_keeps_user_files_named_like_tables(cohort, tmp_path):
    create_samples(3).write_csv(tmp_path / "samples.tsv", separator="\t")
    to_one_based(create_carrier_calls([0])).write_parquet(tmp_path / "calls.parquet")
    cnvscale.export(cohort, out=tmp_path, min_count=21, overwrite=True)
    assert {path.name for path in tmp_path.iterdir()} == {"samples.tsv", "calls.parquet", "intake.tsv"}


def test_escapes_only_spreadsheet_formulas(tmp_path):
    formulas = ["-E1+E2", "+E1", "-1+1", "-1-1", "=A1", "@SUM(A1)", "-e", "+1e", "\uff1d1+1"]
    plain = ["-2", "+1.5e-3", "-.5", "-", "+", "a=b", "E1"]
    cohort = ingest_cohort(create_carrier_calls([0]), create_samples(16, note=formulas + plain))
    exported = read_tsv(cnvscale.export(cohort, out=tmp_path)["samples"])["note"]
    assert set(exported) == {f"'{text}" for text in formulas} | set(plain)


def test_summarizes_and_exports_a_wide_sample_table(tmp_path):
    cohort = ingest_cohort(
        create_carrier_calls([0]), create_samples(3, **{f"trait_{index}": [0, 1, index] for index in range(1500)})
    )
    assert cnvscale.info(cohort)["sample columns"].height == 1503
    assert read_tsv(cnvscale.export(cohort, out=tmp_path)["samples"])["trait_1499"].to_list() == [0, 1, 1499]


def test_each_format_uses_its_coordinate_convention(results, tmp_path):
    def export_loci(file_format):
        return cnvscale.export(results, out=tmp_path, format=file_format, tables="loci")["loci"]

    assert pl.read_parquet(export_loci("parquet")).equals(results.loci)
    assert export_loci("bed").read_text().splitlines()[0].split("\t")[:3] == ["chr2", "10000", "20000"]
    assert pl.read_csv(export_loci("tsv"), separator="\t").select("start", "best_start", "end").row(0) == (
        10001,
        10001,
        20000,
    )
    with pytest.raises(InputError, match="--overwrite"):
        export_loci("tsv")


@pytest.mark.parametrize("file_format", ["tsv", "bed"])
def test_escapes_trait_and_gene_names_that_are_formulas(results, tmp_path, file_format):
    text = "".join(path.read_text() for path in cnvscale.export(results, out=tmp_path, format=file_format).values())
    assert f"'{TRAIT}" in text
    assert not re.search(r'(?m)(^|\t)"?[=@]', text)


def test_min_count_suppresses_small_counts(results, tmp_path):
    tables = cnvscale.export(results, out=tmp_path, format="parquet", min_count=21)
    assert "locus_calls" not in tables
    assert pl.read_parquet(tables["segments"])["chrom"].to_list() == ["2"]
    rare_locus = pl.read_parquet(tables["loci"]).filter(chrom="10")
    assert {column.name for column in rare_locus if not column.has_nulls()} == {
        "models",
        *("trait", "chrom", "start", "end", "type", "best_start", "best_end", "analysis"),
    }


def test_min_count_withholds_individual_level_tables(cohort, tmp_path):
    assert set(cnvscale.export(cohort, out=tmp_path, min_count=21)) == {"intake"}
    with pytest.raises(InputError, match="individual-level"):
        cnvscale.export(cohort, out=tmp_path, tables="calls", min_count=21)


def test_rejects_unknown_tables_and_bed_without_intervals(results, tmp_path):
    with pytest.raises(InputError, match="no table 'locus'"):
        cnvscale.export(results, out=tmp_path, tables="locus")
    with pytest.raises(InputError, match="BED needs intervals"):
        cnvscale.export(results, out=tmp_path, tables="qc", format="bed")


@pytest.mark.parametrize("absent_columns", [[], ["sample_count", "se"]])
def test_min_count_warns_of_earlier_exports_of_any_version(results, tmp_path, caplog, absent_columns):
    results.loci.drop(absent_columns).write_parquet(tmp_path / "loci.parquet")
    cnvscale.export(results, out=tmp_path, min_count=21)
    assert "may show small counts: 'loci.parquet'" in caplog.text


def test_min_count_deletes_an_earlier_version_of_exported_locus_calls(results, tmp_path):
    (path := tmp_path / "locus_calls.tsv").write_text(
        "trait\tlocus_start\tchrom\tstart\tend\ttype\tis_case\tanalysis\n"
    )
    cnvscale.export(results, out=tmp_path, min_count=21, overwrite=True)
    assert not path.exists()
