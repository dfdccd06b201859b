"""Cohorts round-trip through every format and dialect, and a corrupt file raises InputError."""

import gzip
import re

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import cnvscale
from cnvscale import InputError
from tests.support import writers
from tests.support.cohorts import get_stored_calls, ingest_cohort

WRITERS = {
    "calls.csv": writers.write_table,
    "calls.tsv": writers.write_table,
    "calls.bed": writers.write_bed,
    "plink.cnv": writers.write_plink,
    "calls.rawcnv": writers.write_penncnv,
    "quantisnp.cnv": writers.write_quantisnp,
    "calls.xcnv": writers.write_xhmm,
    "calls.seg": writers.write_seg,
    "*.cns": writers.write_cnvkit,
    "*.out": writers.write_cnvnator,
    "calls.vcf": writers.write_vcf,
    "*.vcf": writers.write_vcfs,
}
SAMPLES = pl.DataFrame({"id": ["007", "7", "1e5", "Zoë", "a-b_c"], "sex": ["M", "F", "F", "M", "M"]})


@st.composite
def draw_calls(draw):
    rows = []
    for _ in range(draw(st.integers(1, 12))):
        sample_id, sex = SAMPLES.row(draw(st.integers(0, SAMPLES.height - 1)))
        chrom = draw(st.sampled_from(["1", "10", "22", "X"] + ["Y"] * (sex == "M")))
        start, length = draw(st.integers(3_000_000, 40_000_000)), draw(st.integers(1, 5_000_000))
        change = draw(st.sampled_from([-1, 1, 2]))
        copy_number = (1 if chrom in "XY" and sex == "M" else 2) + change
        rows.append((sample_id, chrom, start, start + length, "DEL" if change < 0 else "DUP", copy_number, 10))
    columns = ["sample_id", "chrom", "start", "end", "type", "copy_number", "probes"]
    return pl.DataFrame(rows, columns, orient="row").unique(columns[:5], maintain_order=True)


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=12)
@given(calls=draw_calls())
def test_calls_round_trip(tmp_path_factory, name, calls):
    path = WRITERS[name](calls, tmp_path_factory.mktemp("calls") / name)
    expected = calls.select("sample_id", "chrom", pl.col("start") - 1, "end", "type").rows()
    assert get_stored_calls(ingest_cohort(path, SAMPLES)) == sorted(expected, key=str)


@pytest.mark.parametrize("name", [name for name in WRITERS if "*" not in name])
@settings(max_examples=30)
@given(calls=draw_calls(), data=st.data())
def test_corrupt_file_causes_no_traceback_or_partial_store(tmp_path_factory, name, calls, data):
    directory = tmp_path_factory.mktemp("corrupt")
    content = WRITERS[name](calls, directory / name).read_bytes()
    offset = (
        data.draw(st.integers(0, len(content))) if "vcf" not in name else len(content) - data.draw(st.integers(0, 99))
    )
    inserted = data.draw(st.binary(max_size=4) | st.sampled_from([b'"', b"\t", b"\n", b",", b"-", b"9" * 25, b" "]))
    (directory / name).write_bytes(
        content[:offset] + inserted + data.draw(st.sampled_from([b"", content[offset:], content[offset + 5 :]]))
    )
    try:
        assert ingest_cohort(directory / name, SAMPLES, directory / "cohort").calls.height <= calls.height
    except InputError:
        assert not (directory / "cohort").exists()


CALLS = "Sample,Chr,Start,End,CN,Quality\nZoë,1,50100000,50234567,1,12.5\n007,2,1001,9000,3,1234.25\n"
SAMPLE_TABLE = "Sample,Sex,Affected,Height\nZoë,F,1,1.75\n007,M,0,1.8\n7,M,NA,1.625\n"


def map_values(text, transform):
    return re.sub(r"[^,\n]+", lambda match: transform(match[0]), text)


def group_digits(value):
    return f"{float(value):,.10g}" if re.fullmatch(r"[1-9][\d.]+", value) else value


DIALECTS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "tabs": lambda text: text.replace(",", "\t"),
    "aligned": lambda text: map_values(text, lambda value: value.rjust(12)).replace(",", " "),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quotes": lambda text: map_values(text, lambda value: f'"{value}"'),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "title": lambda text: "Sample list for the study\nExported 2026-01-02,,,\n\n" + text,
    "comments": lambda text: "# made by, and for, us\n" + text + "# end, of, file\n",
    "empty rows": lambda text: text.replace("\n", "\n\n,,,\n"),
    "trailing separators": lambda text: text.replace("\n", ",,\n"),
    "thousands separators": lambda text: map_values(text, lambda value: f'"{group_digits(value)}"'),
    "German numbers": lambda text: map_values(
        text, lambda value: f'"{group_digits(value).translate({44: 46, 46: 44})}"'
    ),
    "R's exponents": lambda text: text.replace("50100000", "5.01e+07"),
    "header in capitals": lambda text: re.sub("^.*", lambda line: line[0].upper(), text),
}


def assert_equals_clean_cohort(cohort, write_file):
    clean = ingest_cohort(write_file("clean.csv", CALLS), write_file("clean_samples.csv", SAMPLE_TABLE))
    assert clean.calls["quality"].to_list() == [12.5, 1234.25]
    assert clean.samples["Height"].to_list() == [1.8, 1.625, 1.75]
    assert_frame_equal(cohort.calls, clean.calls)
    assert_frame_equal(cohort.samples.rename(str.lower), clean.samples.rename(str.lower))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_same_cohort(write_file, dialect):
    assert_equals_clean_cohort(
        ingest_cohort(
            write_file("a.txt", DIALECTS[dialect](CALLS)), write_file("b.txt", DIALECTS[dialect](SAMPLE_TABLE))
        ),
        write_file,
    )


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_require_the_encoding_option(write_file, encoding):
    files = write_file("a.csv", CALLS.encode(encoding)), write_file("b.csv", SAMPLE_TABLE.encode(encoding))
    with pytest.raises(InputError, match=r"is not utf-8 text.*--encoding"):
        ingest_cohort(*files)
    assert_equals_clean_cohort(ingest_cohort(*files, encoding=encoding), write_file)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_byte_order_mark_is_not_read_as_utf_8(write_file, encoding):
    path = write_file("a.csv", "id,age\na,50\n".encode(encoding))
    with pytest.raises(InputError, match=r"needs a header.*i\\x00d"):
        ingest_cohort((), path)
    assert ingest_cohort((), path, encoding=encoding).samples.select("sample_id", "age").rows() == [("a", 50)]


def test_reads_workbooks_with_titles_and_empty_rows(tmp_path, write_file):
    for name, text in (("a.xlsx", CALLS), ("b.xlsx", SAMPLE_TABLE)):
        with xlsxwriter.Workbook(tmp_path / name) as workbook:
            worksheet = workbook.add_worksheet()
            worksheet.write(0, 0, "Supplementary table")
            for row, line in enumerate(text.splitlines()):
                values = [float(value) if re.fullmatch(r"0|[1-9][\d.]*", value) else value for value in line.split(",")]
                worksheet.write_row(2 + 2 * row, 0, values)
    assert_equals_clean_cohort(ingest_cohort(tmp_path / "a.xlsx", tmp_path / "b.xlsx"), write_file)


def test_rejects_truncated_binary_files(tmp_path, write_file):
    calls = cnvscale.simulate(people=100)["calls"]
    calls.write_parquet(tmp_path / "a.parquet")
    calls.write_excel(tmp_path / "a.xlsx")
    write_file("a.csv.gz", gzip.compress(calls.write_csv().encode()))
    for path in list(tmp_path.iterdir()):
        path.write_bytes(path.read_bytes()[:-100])
        with pytest.raises(InputError, match=r"truncated or corrupt|not a readable Excel"):
            ingest_cohort(path, (), samples_from_calls=True)


def test_calls_and_line_numbers_do_not_depend_on_chunk_size(tmp_path, monkeypatch):
    tables = cnvscale.simulate(people=300)
    path = writers.write_table(tables["calls"].with_columns(note=pl.lit("two\nlines, quoted")), tmp_path / "a.csv")
    expected = ingest_cohort(path, tables["samples"])
    monkeypatch.setattr("cnvscale.limits.MAX_LINE_LENGTH", 3000)
    monkeypatch.setattr("cnvscale.ingestion.call_batch._ROWS_PER_PART", 100)
    assert expected.calls.height == tables["calls"].height > 100
    assert_frame_equal(ingest_cohort(path, tables["samples"]).calls, expected.calls)
    path.write_text(path.read_text() + "sim001,1,9,3,DEL,1,1,x\n")
    with pytest.raises(InputError, match=f"line {2 * expected.calls.height + 2:,}:"):
        ingest_cohort(path, tables["samples"])
