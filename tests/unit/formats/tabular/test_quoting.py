"""Quotation marks, comments and repeated headers never remove a row silently."""

import csv
import io
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from cnvscale import InputError
from cnvscale.formats.samples.withdrawn import read_ids
from cnvscale.formats.tabular.delimited import LINE, SEPARATORS
from cnvscale.formats.tabular.reader import TableReader
from cnvscale.formats.tabular.values import FILE
from tests.support.cohorts import create_samples, ingest_cohort

HEADER = ["id", "a", "b", "c"]
CHUNK_SIZES = st.sampled_from([120, 8_000_000])


def read_table(path, chunk_size=8_000_000):
    with patch("cnvscale.limits.MAX_LINE_LENGTH", chunk_size):
        reader = TableReader(path)
        layout = reader.find_header(lambda layout: layout.has_columns("id"))
        return reader.read_columns(layout, {name: index for index, name in enumerate(layout.names)}).drop(FILE)


def read_rows(path, chunk_size=8_000_000):
    return [list(row) for row in read_table(path, chunk_size).drop(LINE).fill_null("").rows()]


def join_rows(rows, separator):
    return "".join(separator.join(row) + "\n" for row in [HEADER, *rows])


def build_rows(replacements, row_count=30):
    return [
        [replacements.get((row, column), f"v{row}_{column}") for column in range(len(HEADER))]
        for row in range(row_count)
    ]


def test_ditto_marks_give_the_same_cohort_as_a_clean_file(write_file):
    def ingest_with_note(note):
        rows = (f"p{row}\t1\t1001\t9000\tDEL\t{note if row in (10, 500) else 'ok'}\n" for row in range(600))
        return ingest_cohort(
            write_file("calls.tsv", "id\tchr\tstart\tend\ttype\tnotes\n" + "".join(rows)), create_samples(600)
        )

    clean, with_ditto_marks = ingest_with_note("ok"), ingest_with_note('"')
    assert with_ditto_marks.calls.height == 600
    assert_frame_equal(with_ditto_marks.calls, clean.calls)


@pytest.mark.parametrize("chunk_size", [120, 8_000_000])
@pytest.mark.parametrize("separator", SEPARATORS)
@pytest.mark.parametrize(
    "replacements",
    [
        {(3, 3): '"'},
        {(3, 3): '"', (25, 3): '"'},
        {(3, 0): '"', (4, 0): '"'},
        {(3, 1): '"', (25, 2): '"'},
        {(0, 1): '"', (0, 2): '"'},
        {(row, column): '"' for row in range(1, 30) for column in (1, 2, 3)},
        {(3, 2): "5'11\"", (25, 2): "6'0\""},
        {(3, 2): '"unclosed'},
        {(3, 2): '"unclosed', (25, 2): '"again'},
        {(3, 3): '"unclosed', (25, 1): "5'11\""},
        {(3, 2): '"a"b'},
    ],
)
def test_literal_quotation_marks_are_values(write_file, replacements, separator, chunk_size):
    rows = build_rows(replacements)
    assert read_rows(write_file("a.txt", join_rows(rows, separator)), chunk_size) == rows


@pytest.mark.parametrize("separator", SEPARATORS)
def test_rejects_ambiguous_quote_pair_with_both_line_numbers(write_file, separator):
    path = write_file("a.txt", join_rows(build_rows({(3, 2): '"unclosed', (25, 2): "5'11\""}), separator))
    with pytest.raises(InputError, match=r"a\.txt, line 5: a quotation mark in column 3 pairs with one on line 27"):
        read_rows(path)


def test_quote_pair_within_one_row_does_not_shift_fields(write_file):
    rows = build_rows({(3, 1): '"unclosed', (3, 2): "5'11\""})
    assert read_rows(write_file("a.tsv", join_rows(rows, "\t"))) == rows
    with pytest.raises(InputError, match=r"line 5: the quotation marks in .* are ambiguous"):
        read_rows(write_file("a.csv", join_rows(rows, ",")))


@pytest.mark.parametrize("separator", ["\t", ","])
def test_rows_that_omit_trailing_fields_are_not_merged(write_file, separator):
    rows = [["p", "1"], ["q", "2", "3", '"x'], ["r", "4"], ["s", "5'11\""]]
    with pytest.raises(InputError, match="line 3: a quotation mark in column 4 pairs with one on line 5"):
        read_rows(write_file("a.txt", join_rows(rows, separator)))


@settings(max_examples=300)
@given(
    replacements=st.dictionaries(
        st.tuples(st.integers(0, 9), st.integers(0, 3)), st.sampled_from(['"', '"x', "5'11\"", 'a"b']), max_size=6
    ),
    separator=st.sampled_from(SEPARATORS),
    chunk_size=CHUNK_SIZES,
)
def test_stray_quotation_marks_never_lose_a_row(tmp_path_factory, replacements, separator, chunk_size):
    rows, path = build_rows(replacements, 10), tmp_path_factory.getbasetemp() / "stray.txt"
    path.write_text(join_rows(rows, separator))
    try:
        result = read_table(path, chunk_size)[LINE].to_list()
    except InputError as error:
        result = str(error)
    assert result == list(range(2, 12)) or "stray.txt, line " in result


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
def test_ditto_marks_beside_quoted_fields_and_short_rows_are_values(write_file, separator):
    rows = [["p", '"', f"x{separator}y", "1"], ["q", "2", "", ""], ["r", '"', '"', "3"], ["s", '"', "", ""]]
    text = 'id,a,b,c\np,","x,y",1\nq,2\nr,",",3\ns,"\n'.replace(",", separator)
    assert read_rows(write_file("a.txt", text)) == rows


@pytest.mark.parametrize("separator", SEPARATORS)
@pytest.mark.parametrize("quote", ["", '"'])
def test_skips_repeated_headers_with_byte_order_marks(write_file, separator, quote):
    rows = build_rows({}, 2)
    header = "\ufeff" + separator.join(f"{quote}{name}{quote}" for name in HEADER)
    text = "".join(f"{header}\n{separator.join(row)}\n" for row in rows)
    assert read_rows(write_file("a.txt", text)) == rows


@settings(max_examples=200)
@given(
    values=st.lists(st.text("ab\"',;|#é \t\n", max_size=8).map(lambda text: f"x{text}y"), min_size=3, max_size=30),
    separator=st.sampled_from(SEPARATORS),
    escaped_quote=st.sampled_from(['""', '\\"']),
    chunk_size=CHUNK_SIZES,
)
def test_fully_quoted_tables_round_trip(tmp_path_factory, values, separator, escaped_quote, chunk_size):
    rows = [[f"p{index}", *values[index : index + 3]] for index in range(len(values) - 2)]
    lines = (separator.join(f'"{value.replace('"', escaped_quote)}"' for value in row) for row in [HEADER, *rows])
    path = tmp_path_factory.getbasetemp() / "quoted.txt"
    path.write_text("\n".join(lines) + "\n")
    assert read_rows(path, chunk_size) == rows


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize("column", range(4))
@pytest.mark.parametrize(
    "value", ["a\nb", "a, b\nc, d, e, f\ng, h", 'a\n# b "c"', "a\n\nb", "a\nid,a", "a\tb", ",", '"', 'a, "b"', "a,b\\"]
)
def test_minimally_quoted_tables_round_trip(write_file, separator, column, value):
    rows, stream = build_rows({(0, column): value, (7, column): value}), io.StringIO()
    csv.writer(stream, delimiter=separator).writerows([HEADER, *rows])
    assert read_rows(write_file("a.txt", stream.getvalue()), 120) == rows


def test_reads_multiline_header_and_multiline_field_with_r_row_names(write_file):
    wrapped = 'id,"Height\n(cm)",age\n'
    table = read_table(write_file("a.csv", f"{wrapped}a,180,50\n{wrapped}b,170,60\n"))
    assert table.select(LINE, "id", "Height\n(cm)").rows() == [(3, "a", "180"), (6, "b", "170")]
    path = write_file("b.txt", '"id" "note"\n"1" "a" "two\\" of\nthe lines"\n"2" "b" NA\n')
    assert read_rows(path) == [["1", "a", 'two" of\nthe lines'], ["2", "b", "NA"]]


@pytest.mark.parametrize("content", ['id,a\np,"cut', '"id","a"\n"p","', '"id","a"\n"p","x\n"q","y"\n'])
def test_rejects_truncated_quoted_field(write_file, content):
    with pytest.raises(InputError, match="line 2: a quotation mark is not closed"):
        read_rows(write_file("a.csv", content))


@pytest.mark.parametrize("separator", SEPARATORS)
@pytest.mark.parametrize("sample_id", ["#4", "browser", "track"])
def test_reads_ids_that_resemble_comments(write_file, separator, sample_id):
    rows = build_rows({(0, 0): sample_id, (20, 0): sample_id})
    assert read_rows(write_file("a.txt", join_rows(rows, separator))) == rows


@pytest.mark.parametrize(("separator", "sample_id"), [("\t", "# 4"), (",", "# 4"), (" ", "##4")])
def test_rejects_comment_that_may_be_a_row(write_file, separator, sample_id):
    with pytest.raises(InputError, match=f"line 5: the line that starts with '{sample_id}' may be a comment or a row"):
        read_rows(write_file("a.txt", join_rows(build_rows({(3, 0): sample_id}), separator)))


def test_comments_below_the_header_are_reported_and_do_not_open_a_field(write_file, caplog):
    assert read_rows(write_file("a.csv", 'id,a\n# see, "x\np,1\n#4\nq,2"\n')) == [
        ["p", "1"],
        ["q", '2"'],
    ]
    assert "a.csv, line 2: skipped a comment, and 1 more" in caplog.text


def test_id_list_keeps_every_id(write_file):
    def is_known(ids):
        return ids == "p0"

    assert read_ids(TableReader(write_file("a.txt", "# comment\n#4\np0\n#5\n")), is_known).to_list() == [
        "#4",
        "p0",
        "#5",
    ]
    assert read_ids(TableReader(write_file("c.txt", "\ufeffp0\n\ufeffp1\n")), is_known).to_list() == ["p0", "p1"]
    with pytest.raises(InputError, match="line 2: a quotation mark"):
        read_ids(TableReader(write_file("b.txt", 'a\n"b\nc\nd"\n')), is_known)
