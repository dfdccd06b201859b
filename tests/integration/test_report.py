"""The HTML report."""

import re

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import cnvscale
from cnvscale import InputError
from cnvscale.reporting.content import ReportData
from cnvscale.reporting.disclosure import suppress_small_counts
from cnvscale.reporting.sections import build_sections
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort
from tests.support.reports import GENE, TRAIT, create_report_results


@pytest.fixture(scope="module")
def results():
    return create_report_results()


@pytest.fixture(scope="module")
def page(results, tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    return cnvscale.report(results, out=directory / "report.html", figures=directory / "figures")


def read_without_images(path):
    return re.sub(r"base64,[^\"]*", "", path.read_text())


def test_page_loads_offline_and_sorts_tables(page, find_program):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_program("chromium"))
        tab, errors, requests = browser.new_context(offline=True).new_page(), [], []
        tab.on("console", lambda message: errors.append(message.text))
        tab.on("pageerror", lambda error: errors.append(error))
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(page.as_uri())
        table = tab.locator("table").first
        headings = table.locator("th").all_inner_texts()

        def sort_by_column(name):
            table.get_by_role("button", name=name, exact=True).click()
            return table.locator(f"td:nth-child({headings.index(name) + 1})").all_inner_texts()

        assert sort_by_column("case carriers") == ["17", "100"]
        assert sort_by_column("case carriers") == ["100", "17"]
        assert sort_by_column("region") == ["chr2:10,001-20,000", "chr10:10,001-20,000"]
        assert sort_by_column("genes") == [GENE, ""]
        assert sort_by_column("trait") == [TRAIT, TRAIT]
        assert tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5
        assert (errors, [url for url in requests if not url.startswith("data:")]) == ([], [page.as_uri()])


def test_page_omits_sample_ids_and_escapes_names(page):
    assert not re.search("Participant|<i>|<script>go", page.read_text())


def test_saves_figures_as_pdf(page):
    assert [path.read_bytes()[:4] for path in (page.parent / "figures").iterdir()] == [b"%PDF"] * 5


def test_warns_of_a_case_control_burden_difference(page):
    assert "have 4.50 times as many calls as controls" in page.read_text()


def test_reports_a_scan_with_no_loci(tmp_path, write_file):
    cohort = ingest_cohort(create_carrier_calls(range(10)), create_samples(40, disease=[0, 1] * 20))
    results = cnvscale.annotate(cnvscale.scan(cohort, trait="disease"), genes=write_file("genes.bed", "1\t1\t9\tA\n"))
    text = read_without_images(cnvscale.report(results, out=tmp_path / "report.html"))
    assert "scan: no loci" in text
    assert "No segment is significant" in text
    assert "chr1:10,001-20,000" in text
    assert "times as many calls" not in text
    assert "no test that can be shown" in cnvscale.report(results, out=tmp_path / "b.html", min_count=21).read_text()


def test_quantitative_trait_findings_show_beta(tmp_path):
    cohort = ingest_cohort(
        create_carrier_calls(range(30)),
        create_samples(200, height=[index % 7 + 9.5 * (index < 30) for index in range(200)]),
    )
    results = cnvscale.scan(cohort, trait="height", permutations=99)
    assert "<button>beta</button>" in cnvscale.report(results, out=tmp_path / "report.html").read_text()


def test_min_count_suppresses_small_counts_and_their_figures(results, page, tmp_path):
    suppressed_page = read_without_images(cnvscale.report(results, out=tmp_path / "report.html", min_count=21))
    rare_locus = results.loci.filter(chrom="10").to_dicts()[0]
    for disclosive_text in (">17<", str(rare_locus["p"]), str(rare_locus["odds_ratio"]), "Loci</h2>"):
        assert disclosive_text in page.read_text()
        assert disclosive_text not in suppressed_page
    assert ">100<" in suppressed_page


def test_binary_trait_findings_show_the_odds_ratio_and_not_beta(page):
    findings = page.read_text().split("Findings</h2>")[1].split("<h2")[0]
    headings = re.findall("<button>(.*?)</button>", findings)
    assert ", ".join(headings) == (
        "trait, region, type, genes, case carriers, control carriers, odds ratio, ci lower, ci upper, p, p_fwer"
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "two-sided"),
        ({"two_sided": True}, "two-sided"),
        ({"two_sided": False}, "one-sided"),
        ({"one_sided": True}, "one-sided"),
    ],
)
def test_methods_give_the_sides_and_findings_mark_protective_loci(tmp_path, options, expected):
    cohort = ingest_cohort(create_carrier_calls(range(30)), create_samples(100, disease=[0] * 50 + [1] * 50))
    results = cnvscale.scan(cohort, trait="disease", permutations=0, **options)
    text = read_without_images(cnvscale.report(results, out=tmp_path / "report.html"))
    assert f"Case/control tests were {expected}" in text
    for label in ("with an odds ratio below 1: 1.", ", depleted in cases</figcaption>"):
        assert (label in text) == (expected == "two-sided")


def test_guarded_p_is_plotted_and_ranked(results):
    tables = {name: results.lazy(name) for name in ("segments", "traits", "loci")}
    # An artefact whose p underflows, a signal whose p_guarded also does, and a row with no p_guarded.
    values = {"p": [0, 0, 0.1], "neg_log10_p": [500, 400, 1], "p_guarded": [0.01, 0, None]}
    tables["segments"] = tables["segments"].sort("chrom").with_columns(pl.DataFrame(values, strict=False).get_columns())
    tables["traits"] = tables["traits"].with_columns(
        guarded=True, no_call_samples=pl.lit(480, pl.Int64), expected_no_call_samples=12.3
    )
    tables["loci"] = tables["loci"].clear()
    data = ReportData(tables, list(results.manifest.runs), results.build, 1)
    sections = {section.title: section for section in build_sections(data)}
    assert "Odds ratios and their intervals remain biased" in sections["Findings"].warnings[0]
    assert "no call: 480, against 12 expected" in sections["Findings"].warnings[0]
    assert sections["Findings"].tables[-1]["p_guarded"].to_list() == [0, 0.01, None]
    (_, manhattan), _ = sections["Genome-wide association"].figures
    heights = np.concatenate([line.get_ydata() for line in manhattan.axes[0].lines if line.get_marker() == "."])
    assert set(np.abs(heights).round(6)) == {1, 2, 400}


def test_min_count_suppresses_a_small_number_of_samples_with_no_call(results):
    tables = {"traits": results.lazy("traits").with_columns(no_call_samples=3)}
    traits = suppress_small_counts(tables, 21)["traits"].collect()
    assert traits.select("no_call_samples", "people").row(0) == (None, 600)


def test_rejects_an_output_path_that_is_not_html(results, tmp_path):
    with pytest.raises(InputError, match=r"\.html"):
        cnvscale.report(results, out=tmp_path / "samples.tsv")


@pytest.mark.parametrize("file_name", ["loci-1.pdf", "genome-wide-association-2.pdf", "across-the-genome-2.pdf"])
def test_min_count_rejects_a_directory_with_withheld_figures(results, page, tmp_path, write_file, file_name):
    is_from_earlier_version = file_name.startswith("across")
    assert (page.parent / "figures" / file_name).exists() != is_from_earlier_version
    directory = write_file(f"figures/{file_name}", "").parent
    with pytest.raises(InputError, match=f"withholds: '{file_name}'"):
        cnvscale.report(results, out=tmp_path / "report.html", figures=directory, min_count=21)
