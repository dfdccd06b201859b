"""The report says what each run did about relatives and polygenic background."""

import html
import re

import polars as pl
import pytest

import cnvscale
from tests.support.pedigrees import simulate_families

STATEMENTS = {
    "modeled": "Relatives were modeled by a linear mixed model",
    "removed": "Relatives were removed, so that no known pair had a kinship of 0.0884 or more.",
    "ignored": "Relatives were ignored:",
    None: "Samples were treated as unrelated.",
}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    directory = tmp_path_factory.mktemp("families")
    return simulate_families("biobank", ["normal", "cases_16"], 0, 2, 0, directory, sample_count=600)


@pytest.fixture
def read_report(tmp_path, monkeypatch):
    """A function that returns a report's methods text, its table of traits and the page, which has no figure."""
    monkeypatch.setattr("cnvscale.reporting.sections._build_scan_section", lambda *_: ())

    def read_page(results):
        page = cnvscale.report(results, out=tmp_path / "report.html").read_text()
        methods = re.sub("<.*?>", "", page.split(">Methods</h2>")[1].split("<h2")[0])
        table = page.split("quality control</h2>")[1].split("</table>")[0]
        headings, *rows = (re.findall(">([^<>]*)</(?:td|button)>", row) for row in table.split("<tr>")[1:])
        return " ".join(html.unescape(methods).split()), [dict(zip(headings, row, strict=True)) for row in rows], page

    return read_page


@pytest.mark.parametrize("command", ["scan", "burden"])
@pytest.mark.parametrize(
    ("mode", "expected"), [("model", "modeled"), ("remove", "removed"), ("ignore", "ignored"), (None, None)]
)
def test_states_only_what_was_done_with_relatives(cohort, read_report, command, mode, expected):
    options = {"relatives": mode} | ({"kinship": cohort.options["kinship"]} if mode in ("model", "remove") else {})
    methods, (row,), page = read_report(getattr(cnvscale, command)(cohort.store, trait="null_0", **options))
    assert [name for name, statement in STATEMENTS.items() if statement in methods] == [expected]
    assert row.get("relatives") == expected
    assert ("heritability" in row) == ("related samples" in row) == (mode == "model")
    assert ("Relatives were ignored in scan" in page) == ((command, mode) == ("scan", "ignore"))
    assert ("180 samples with a relative, fitted heritability 0." in methods) == (mode == "model")
    assert "LOCO" not in methods
    assert "odds ratio" not in methods


def test_runs_of_one_analysis_have_their_own_statements(cohort, read_report, tmp_path):
    options = {"out": tmp_path / "results", "permutations": 0}
    cnvscale.scan(cohort.store, trait="null_0", kinship=cohort.options["kinship"], max_kinship=0.2, **options)
    methods, rows, _ = read_report(cnvscale.scan(cohort.store, trait="null_1", **options))
    assert [row["relatives"] for row in rows] == ["removed", ""]
    first, second = methods.split("of null_1")
    assert "a kinship of 0.2 or more" in first
    assert STATEMENTS[None] in second


def test_names_the_traits_that_have_loco_predictions(cohort, read_report, tmp_path):
    path = cohort.write_loco(tmp_path)
    path.write_text(path.read_text().splitlines()[1])
    results = cnvscale.scan(cohort.store, trait="null_*", covariates="age", loco=path, permutations=0)
    methods, rows, _ = read_report(results)
    assert [(row["covariates"], row["LOCO"]) for row in rows] == [("age", ""), ("age", "yes")]
    assert "Tests of 1 of the 2 traits were adjusted for REGENIE's" in methods


@pytest.mark.parametrize("has_pedigree", [True, False])
def test_states_the_removal_of_relatives_by_paths(read_report, has_pedigree):
    tables = cnvscale.simulate(mode="expression", people=100, cnv_features=100, gene_features=10)
    samples = tables["samples"]
    if has_pedigree:
        samples = samples.with_columns(
            father_id=pl.format("father_{}", pl.int_range(100).clip(10)), mother_id=pl.lit("0")
        )
    inputs = {"cnv": tables["cnv"], "expression": tables["expression"], "samples": samples}
    methods, _, _ = read_report(cnvscale.paths(**inputs, trait="disease", subsample_pairs=5, permutations=19))
    assert (STATEMENTS["removed"] in methods) == has_pedigree
