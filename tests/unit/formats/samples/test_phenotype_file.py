"""A file of `--phenotypes` gives the columns that the reader of `ingest` gives."""

import gzip

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cnvscale.errors import InputError
from cnvscale.formats.samples.phenotype_file import PhenotypeFile, PhenotypeHeader
from cnvscale.formats.samples.reader import read_samples
from cnvscale.formats.samples.withdrawn import WithdrawnIds
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.options.ingest import TextOptions

NO_WITHDRAWALS = WithdrawnIds("salt", frozenset())
TEXTS = {
    "regenie": "FID IID t u\n0 a 1 NA\n0 b -9 2.5\n0 c 0 -1.5\n",
    "aligned": "FID  IID\tt  u \n  f a   1 x \nf b 0   y\n\ng c 1 z",
    "plink2": "#IID\tSEX\tt\nc\t1\t2\nb\t2\t1\na\tNA\tNA\n",
    "repeated_iids": "FID IID t\nf 1 0\ng 1 1\ng 2 1\n",
    "biobank": '"eid","31-0.0","note"\n"007","1",""\n"8","","a, ""b"""\n"9","-3","two\nlines"\n',
    "r_row_names": '"t","u"\n"a",TRUE,NA\n"b",FALSE,"NA"\n',
    "short_rows": "id,t,u\na,1\nb,0,2\nc\n",
    "empty_last_values": "id,t,u\na,,1\nb,0,\nc,,\n",
    "empty_rows": "id,t,u\na,1,2\n,,\n\nb,0,3\n,,\n",
    "trailing_separators": "id,t,u\na,1,2,\nb,0,3,\n",
    "padding": "id, t, u\r\na , 1, é \r\nb, 0 , \r\n",
    "concatenated": "Title\nid\tt\tu\na\t1\t2\n# a comment\nid\tt\tu\nb\t0\t3\nTotal\t1.5\t5\n",
    "decimal_commas": "id;t;u\na;1.200;0,25\nb;2.300;1,5\n",
    "duplicate_row": "id,t\na,1\nb,0\na,1\n",
    "fam": "f a 0 0 1 2\nf b a 0 2 1\n",
    "sample_named_na": "id,t\nNA,1\nb,NA\n",
}


def open_file(source, ids, names=None, sex=None, withdrawn=NO_WITHDRAWALS):
    header = PhenotypeHeader(TableReader(source))
    cohort = pl.DataFrame({"sample_id": ids}).with_columns(sex=pl.Series(sex or [None] * len(ids), dtype=pl.String))
    return PhenotypeFile(header, names or header.indices, cohort, withdrawn, 2)


def assert_equals_ingested(source):
    expected = read_samples([source], TextOptions(), pl.Series(dtype=pl.String)).sort("sample_id", descending=True)
    for name in expected.columns[1:]:  # One at a time, as a column must not depend on which others are read.
        (column,) = open_file(source, expected["sample_id"], [name]).read_columns([name])
        assert_frame_equal(column.to_frame(), expected[[name]])


@pytest.mark.parametrize("name", TEXTS)
def test_text_equals_the_ingested_table(name, tmp_path):
    (path := tmp_path / "table.txt").write_bytes(TEXTS[name].encode())
    assert_equals_ingested(path)


@pytest.mark.parametrize("form", ["frame", "parquet", "xlsx", "gz"])
def test_other_forms_equal_the_ingested_table(form, tmp_path):
    table = pl.DataFrame(
        {"eid": [3, 1, 2], "a": [True, None, False], "b": [1.5, None, -9], "c": [" 1", "NA", "2"], "d": [None] * 3}
    ).with_columns(e=pl.Series([0, None, 1], dtype=pl.Int8))
    path = tmp_path / f"table.{form}"
    path.write_bytes(gzip.compress(table.write_csv().encode()))
    if writer := {"parquet": table.write_parquet, "xlsx": table.write_excel}.get(form):
        writer(path)
    assert_equals_ingested(table if form == "frame" else path)


def test_columns_span_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr("cnvscale.limits.MAX_LINE_LENGTH", 300)
    values = np.random.default_rng(0).normal(size=(200, 6)).round(2)
    table = pl.DataFrame(np.where(values > 1, np.nan, values)).fill_nan(None).with_row_index("id")
    table.write_csv(path := tmp_path / "table.csv")
    assert_equals_ingested(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,t,u\na,1,2\nb,0,1,5\n", "line 3: expected 3 fields but found 4"),
        ("id,t,u\na,1,2\nb,0,1,5,6,7\n", "line 3: expected 3 fields but found 6"),
        ("id,t,u\na,1,2\nb,0", "line 3: expected 3 fields but found 2. It may be truncated"),
        ("IID t u\na 1 2\nb 0\n", "line 3: expected 3 fields but found 2"),
        ("id,t,u\na,1,2\n,0,1\n", "data row 2: the row has no sample ID"),
        ("id,t,u\na,1,2\nb,0,1\na,0,2\n", "lists 'a' more than once, with t as both 1 and 0"),
        ("id,t,T\na,1,2\n", "two columns named 'T'"),
        ("id,t,u\nA,1,2\n", "none of the cohort's IDs, such as 'a', 'b'. It has 'A'"),
        ("id,t,u\n", "lists no samples"),
        ("name,t,u\na,1,2\n", "column of IDs, such as sample_id or IID. Rename that column"),
    ],
)
def test_invalid_file_is_rejected(text, message, write_file):
    with pytest.raises(InputError, match=message):
        open_file(write_file("table.txt", text), ["a", "b"], ["t"]).read_columns(["t"])


def test_unmatched_ids_are_reported_unless_withdrawn(write_file, caplog):
    path = write_file("table.csv", "id,t,father_id\nstranger,1,0\nleaver,1,0\nb,0,leaver\n")
    file = open_file(path, ["a", "b"], withdrawn=NO_WITHDRAWALS.add_ids(["leaver"]))
    trait, father = file.read_columns(["t", "father_id"])
    assert trait.to_list() == [None, 0]
    assert father[1].startswith("withdrawn-")
    assert "not in the cohort: 'stranger'." in caplog.text
    assert "table.csv: 'a'." in caplog.text
    assert "leaver" not in caplog.text


@pytest.mark.parametrize("codes", ["01", "10", "12", "21"])
def test_numeric_sex_codes_follow_the_cohort(codes, write_file):
    path = write_file("table.csv", f"id,sex\na,{codes[0]}\nb,{codes[1]}\nc,{codes[1]}\n")
    (sex,) = open_file(path, ["a", "b", "c"], sex=["male", "female", None]).read_columns(["sex"])
    assert sex.to_list() == ["male", "female", "female"]


def test_sex_as_0_and_1_is_rejected_if_the_cohort_has_no_sex(write_file):
    with pytest.raises(InputError, match=r"ambiguous\. Write the sexes as M and F"):
        open_file(write_file("table.csv", "id,sex\na,0\nb,1\n"), ["a", "b"]).read_columns(["sex"])
