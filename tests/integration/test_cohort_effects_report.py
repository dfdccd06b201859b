"""The report and the exports of a meta-analysis, and of a scan with a `cohort` stratum."""

import re

import polars as pl
import pytest

import cnvscale
from tests.support.cohorts import ingest_cohort
from tests.support.reports import META_CARRIERS, META_GENES, create_meta_inputs


def scan_cohorts(directory, cohort_names, **options):
    """Return the directories of each cohort's results. Every second sample has the later of two exit times."""
    for name in cohort_names:
        calls, samples = create_meta_inputs(name)
        cohort = ingest_cohort(calls, samples.with_columns(years=1 + pl.int_range(pl.len()) % 2))
        cnvscale.scan(cohort, trait="disease", permutations=0, out=directory / name, **options)
    return [directory / name for name in cohort_names]


@pytest.fixture(scope="module")
def meta_results(tmp_path_factory):
    """The meta-analysis of three cohorts, beside the scan of `north`. `west` has one carrier on chr10."""
    paths = scan_cohorts(tmp_path_factory.mktemp("cohorts"), META_CARRIERS)
    return cnvscale.annotate(cnvscale.meta_analyze(paths, out=paths[0]), genes=META_GENES)


@pytest.fixture(scope="module")
def pooled_results():
    calls, samples = map(pl.concat, zip(*map(create_meta_inputs, META_CARRIERS), strict=True))
    samples = samples.with_columns(cohort=pl.col("sample_id").str.extract(r"^(\w+)-"))
    return cnvscale.scan(ingest_cohort(calls, samples), trait="disease", permutations=0)


def render_sections(results, directory, **options):
    page = cnvscale.report(results, out=directory / "report.html", **options).read_text()
    return dict(re.findall(r"<h2[^>]*>(.*?)</h2>(.*?)(?=<h2|$)", page, re.DOTALL))


def list_cohort_counts(section):
    """Return the cohort and the carrier count of each row of the table of effects."""
    pattern = r'>(north|south|west)</td><td[^>]*>60\d</td><td class="number" data-value="(\d+)"'
    return sorted((name, int(count)) for name, count in re.findall(pattern, section))


@pytest.mark.parametrize("fixture", ["meta_results", "pooled_results"])
@pytest.mark.parametrize(("min_count", "chromosomes"), [(1, ["2", "10"]), (21, ["2"])])
def test_shows_the_cohorts_of_each_locus_that_has_no_small_count(request, tmp_path, fixture, min_count, chromosomes):
    results = request.getfixturevalue(fixture)
    expected = sorted((name, sum(counts[chrom])) for name, counts in META_CARRIERS.items() for chrom in chromosomes)
    sections = render_sections(results, tmp_path, min_count=min_count)
    assert list_cohort_counts(section := sections["Effects by cohort"]) == expected
    assert section.count("<figure") == len(chromosomes)
    assert ("chr10" in section) == (min_count == 1)
    assert ("sum of the cohorts' scores" in sections["Methods"]) == (fixture == "meta_results")
    assert ("under the pooled null model" in sections["Methods"]) == (fixture == "pooled_results")
    assert sections.get("Loci", "").count("<figure") == 2 * (min_count == 1)  # Only a scan has calls to plot.

    for table, column in (("cohort_effects", "carriers"), ("loci", "p_without_strongest")):
        paths = cnvscale.export(results, out=tmp_path, tables=table, format="parquet", min_count=min_count)
        assert set(pl.read_parquet(paths[table]).drop_nulls(column)["chrom"]) == set(chromosomes)
    for file_format in ("tsv", "bed"):
        assert "cohort_effects" in cnvscale.export(results, out=tmp_path, format=file_format, min_count=min_count)


def test_reports_a_meta_analysis_of_a_survival_trait_alone(tmp_path):
    results = cnvscale.meta_analyze(scan_cohorts(tmp_path, ["north", "south"], exit_time="years"))
    sections = render_sections(results, tmp_path)
    for title in ("Findings", "Effects by cohort"):
        assert "carrier events" in sections[title]
        assert "hazard ratio" in sections[title]
        assert "case carriers" not in sections[title]
    assert "censored" in sections["Cohort and quality control"]
    assert "meta-analysis of 2 cohorts (north, south)" in sections["Methods"]
    assert not re.search("resamples of|Bonferroni|unrelated", sections["Methods"])
