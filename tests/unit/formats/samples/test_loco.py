"""REGENIE's lists and `.loco` files."""

import gzip

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cnvscale import InputError
from cnvscale.formats.samples.loco import LocoMatcher
from cnvscale.formats.samples.loco_list import PredictionList, list_prediction_files
from tests.support.loco import format_loco

VALUES = np.arange(69).reshape(23, 3) / 4
TEXT = format_loco(["0_a", "0_b", "0_c"], VALUES)


def open_file(path, sample_ids="abc", family_ids=None):
    columns = {"sample_id": list(sample_ids)} | ({"family_id": family_ids} if family_ids else {})
    return LocoMatcher(pl.DataFrame(columns)).open_file(path)


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        gzip.compress(TEXT.encode()),
        TEXT.replace(" \n", "\r\n").replace(" ", "\t"),
        "\ufeff\n" + TEXT.replace(" ", "  ").replace("\n", "\n\n"),
        TEXT.replace("\n23 ", "\nX ").replace("\n1 ", "\n1.0 ").rstrip(),
        "\n".join([TEXT.splitlines()[0], *TEXT.splitlines()[:0:-1]]),
    ],
    ids=["plain", "gzip", "tabs", "blanks", "labels", "reversed"],
)
def test_reads_predictions_in_the_order_of_the_cohort(write_file, content):
    file = open_file(write_file("fit_1.loco", content), "czab")
    assert_array_equal(file.read_predictions(), np.column_stack([VALUES[:, 2], [np.nan] * 23, VALUES[:, :2]]))
    assert file.find_predicted_samples().tolist() == [True, False, True, True]


def test_line_23_defaults_to_the_mean_of_the_autosomes(write_file):
    path = write_file("fit_1.loco", format_loco(["0_a", "0_b", "0_c"], VALUES[:22]))
    assert_allclose(open_file(path).read_predictions()[22], VALUES[:22].mean(axis=0))


@pytest.mark.parametrize(
    ("ids", "sample_ids", "family_ids", "expected"),
    [
        ("b_b a_1_a_1", "a_1 b", None, [1, 0]),
        ("0_a_1 0_b", "1 a_1 b", None, [-1, 0, 1]),
        ("f_1_b f_1_a_1", "a_1 b", ["f_1", "f_1"], [1, 0]),
        ("0_a b_b", "a b", ["site", None], [0, 1]),
        ("g_1 f_1", "f_1 g_1", ["f", "g"], [1, 0]),
        ("b a", "a b", None, [1, 0]),
        ("f_1_a_1 b_b g_c", "1 a_1 b c", None, [-1, 0, 1, 2]),
        ("f_a g_a f_b f_c", "a b c", None, [-1, 2, 3]),
        ("g_a f_b", "a b", ["f", "f"], [-1, 1]),
        ("1_1 1_1_1_1 2_2", "1 1_1 2", None, [0, 1, 2]),
        ("1_1 1_2 2_1", "1 1_1 1_2 2_1", None, [-1, 0, 1, 2]),
    ],
)
def test_matches_each_form_of_id(write_file, ids, sample_ids, family_ids, expected):
    path = write_file("fit_1.loco", f"FID_IID {ids} \n")
    assert open_file(path, sample_ids.split(), family_ids).id_indices.tolist() == expected


def test_header_may_exceed_the_line_limit_of_tables(write_file, monkeypatch):
    monkeypatch.setattr("cnvscale.limits.MAX_LINE_LENGTH", 10)
    assert_array_equal(open_file(write_file("fit_1.loco", TEXT)).read_predictions(), VALUES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT.replace("0_b 0_c", "0_x 0_y"), "Only 1 of the 3 IDs .* has '0_x', '0_y', and the cohort has 'b', 'c'"),
        ("FID_IID\n", "Only 0 of the 0 IDs"),
        (TEXT.replace("0_b", "0_a"), "repeats the IDs '0_a'"),
        ("", "is not a .loco file"),
        (TEXT[: TEXT.index("\n1 ")], "a header and no predictions"),
        (TEXT[: TEXT.index("\n21 ")], "no line for chromosome '21', '22'"),
        (TEXT[:-5], "Line 24 of .* has 2 predictions for 3 IDs"),
        (gzip.compress(TEXT.encode())[:-20], "truncated or corrupt"),
        (TEXT.replace(" 0.75", " 0,75"), "Line 3 of .* has '0,75', where a finite number or NA"),
        (TEXT.replace(" 0.75", " inf"), "has 'inf', where a finite number or NA"),
        (TEXT.replace(" 0.75", " NA"), "1 samples are NA on some chromosomes only"),
        (TEXT.replace("\n2 ", "\n1 "), "two lines for chromosome 1"),
        (TEXT.replace("\n23 ", "\n24 "), "starts with '24', where 1 to 23"),
        (TEXT.replace("\n1 ", "\n0 "), "as in a .prs file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_file_gives_its_cause(write_file, content, message):
    def read_file(path):
        return (file := open_file(path)).find_predicted_samples(), file.read_predictions()

    with pytest.raises(InputError, match=message):
        read_file(write_file("fit_1.loco", content))


def test_finds_files_beside_a_list_with_stale_paths(write_file, tmp_path):
    names = "elsewhere/a.loco", "list/b.loco", "list/c.loco.gz", "list/my run/d.loco", "list/e.loco", "list/a.loco"
    files = [write_file(name, TEXT) for name in names]
    entries = f"A {files[0]}\nb /old/b.loco\nc\tout/c.loco\n\nd /old/my run/d.loco \ne C:\\old\\e.loco\nf /old/f.loco\n"
    path = write_file("list/fit_pred.list", entries)
    predictions = PredictionList.from_location(path)
    assert list(map(predictions.require_file, "aBcde")) == files[:5] == list_prediction_files(path, ["*"])
    assert list_prediction_files(path, ["a", "[BF]"]) == files[:2]
    assert list_prediction_files(files[0], ["*"]) == []
    with pytest.raises(InputError, match=rf"gives /old/f\.loco for the trait 'f', .* nor in {tmp_path}/list\."):
        predictions.require_file("f")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a /run1/fit_1.loco\nb /run2/fit_1.loco\n", "could be the file of 'a' .* or of 'b'"),
        ("a fit_1.loco\na fit_2.loco\n", "two files for the trait 'a'"),
        ("a,fit_1.loco\n", "Line 1 of --loco .* is 'a,fit_1.loco', where a trait, a space and a path"),
    ],
)
def test_bad_list_gives_its_cause(write_file, content, message):
    write_file("fit_1.loco", TEXT)
    with pytest.raises(InputError, match=message):
        PredictionList.from_location(write_file("fit_pred.list", content)).require_file("a")


def test_reads_a_public_file(public_data):
    predictions = PredictionList.from_location(public_data / "relatives/loco_prs.list")
    path = predictions.require_file("Time")
    header, *rows = (line.split()[1:] for line in path.read_text().splitlines())
    file = open_file(path, [name.removeprefix("0_") for name in header])
    assert_allclose(file.read_predictions(), np.array(rows, float), rtol=1e-6)
    assert predictions.find_file("Quantitative") is None
