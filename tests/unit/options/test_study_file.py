"""Parsing and validation of a study file."""

import pytest

from cnvscale import InputError
from cnvscale.commands.registry import COMMANDS
from cnvscale.options.analysis import ScanOptions
from cnvscale.options.study import find_study_analyses, format_flags_as_keys, read_study

HEADER = 'cohort = "cohort"\nresults = "results"\n'


def test_analyses_run_in_the_declared_order(write_file):
    expected = ["scan", "burden", "call_recurrent", "meta_analyze", "peaks", "deep", "paths", "screen_train"]
    assert list(find_study_analyses()) == [*expected, "annotate"]
    tables = '[annotate]\n[burden]\ntrait = "a"\n[[scan]]\ntrait = "a"\n[[scan]]\ntrait = "b"'
    study = read_study(write_file("study.toml", HEADER + tables))
    assert [name for name, _ in study.analyses] == ["scan", "scan", "burden", "annotate"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("burden = 3", r"`burden` must be a table, written \[burden\], not 3"),
        ('[[peaks]]\ntrait = "a"', "`peaks` must be a table"),
        ('[[burden]]\ntrait = "a"\n[[burden]]\ntrait = "A"', r"two \[\[burden\]\] tables are named 'burden'"),
        ('[[call_recurrent]]\n[[call_recurrent]]\ntrait = "a"', "tables are named 'call-recurrent'"),
        ("[score]", "There is no option 'score'"),
        ("[scan]", r"\[scan\]: `trait` is required"),
        ('[scan]\ntrait = "a"\nwindow_step = 5', "--window-step is `window_step`, --windows is `windows`"),
    ],
)
def test_rejects_an_invalid_table(write_file, text, message):
    with pytest.raises(InputError, match=message):
        read_study(write_file("study.toml", HEADER + text))


def test_study_keys_do_not_alter_the_message():
    message = "There is no file /data/run --old/a.tsv. Pass --samples-from-calls."
    assert format_flags_as_keys(message) == f"{message} In a study file, --samples-from-calls is `samples_from_calls`."
    assert format_flags_as_keys("No flag.") == "No flag."


def test_scan_names_of_other_analyses_are_reserved():
    reserved = set()
    for model in COMMANDS:
        try:
            ScanOptions.from_keywords(trait="a", name=model.command_name)
        except InputError:
            reserved.add(model.command_name)
    analyses = {"burden", "call-recurrent", "peaks", "deep", "score", "paths", "screen train", "screen predict"}
    assert reserved == analyses | {"meta-analyze", "annotate"}
