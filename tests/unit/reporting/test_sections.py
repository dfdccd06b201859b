"""The report's effect columns, models and methods text."""

import re

import polars as pl
import pytest

import cnvscale
from cnvscale.reporting import genome_figures
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort


@pytest.mark.parametrize(("trait", "effect"), [("disease", "odds ratio"), ("height", "beta")])
@pytest.mark.parametrize("section", ["Findings", "Genes and regions"])
def test_non_significant_variants_have_an_effect_and_interval(tmp_path, trait, effect, section):
    samples = create_samples(40, disease=[0, 1] * 20, height=[index % 7 + 0.5 for index in range(40)])
    regions = pl.DataFrame({"chrom": ["1"], "start": [0], "end": [50_000]})
    options = {} if section == "Findings" else {"regions": regions}
    results = cnvscale.scan(ingest_cohort(create_carrier_calls(range(10)), samples), trait=trait, **options)
    page = cnvscale.report(results, out=tmp_path / "report.html").read_text()
    headings = re.findall("<button>(.*?)</button>", page.split(f"{section}</h2>")[1].split("<h2")[0])
    assert [name for name in headings if name in ("odds ratio", "beta", "ci lower")] == [effect, "ci lower"]


def test_annotates_and_plots_a_model_of_both_types(tmp_path):
    calls = pl.concat([create_carrier_calls(range(6)), create_carrier_calls(range(6, 12), type="DUP")])
    cohort = ingest_cohort(calls, create_samples(100, disease=[1] * 30 + [0] * 70))
    disorders = pl.DataFrame({"chrom": ["1"], "start": 0, "end": 50_000, "name": "syndrome", "type": "DEL"})
    results = cnvscale.scan(cohort, trait="disease", models="del,dup,any", permutations=0)
    results = cnvscale.annotate(results, disorders=disorders)
    matches = dict(results.locus_annotations.select("type", "disorder").rows())
    assert matches == {"ANY": "syndrome"}
    assert "chr1:10,001-20,000 ANY, p = " in cnvscale.report(results, out=tmp_path / "report.html").read_text()

    panels = genome_figures.plot_manhattan(results.segments, 0.01, results.build).axes
    colors = {text.get_text(): text.get_color() for axes in panels for text in axes.texts}
    assert list(colors) == ["Duplications", "Deletions", "Either type"]
    assert len(set(colors.values())) == 3
    points = [y for line in panels[1].lines if str(line.get_color()) == colors["Either type"] for y in line.get_ydata()]
    assert set(points) == set(results.segments.filter(type="ANY")["neg_log10_p"])


def test_methods_text_omits_the_test_if_no_chromosome_was_tested(tmp_path):
    samples = create_samples(40, sex=["M"] * 10 + ["F"] * 30, disease=[None] * 10 + [0, 1] * 15)
    results = cnvscale.scan(
        ingest_cohort(create_carrier_calls(range(5), "Y", 5_000_001, 5_100_000), samples), trait="disease"
    )
    assert results.traits["test"].to_list() == [None]
    assert "between call breakpoints." in cnvscale.report(results, out=tmp_path / "report.html").read_text()


def read_section(results, title, tmp_path, **options):
    page = cnvscale.report(results, out=tmp_path / "report.html", **options).read_text()
    return page.split(f"{title}</h2>")[1].split("<h2")[0]


def test_top_regions_omit_the_models_that_repeat_a_simpler_one(tmp_path):
    cohort = ingest_cohort(create_carrier_calls(range(10)), create_samples(40, disease=[1] * 12 + [0] * 28))
    results = cnvscale.scan(cohort, trait="disease", regions="chr1:1-50000", models="del,any,mirror", permutations=0)
    assert results.regions.height == 3
    assert re.findall(">(DEL|ANY|MIRROR)<", read_section(results, "Genes and regions", tmp_path)) == ["DEL"]


def test_burden_section_has_the_variance_component_test(tmp_path):
    calls = pl.concat([create_carrier_calls(range(20)), create_carrier_calls(range(60, 65), type="DUP")])
    cohort = ingest_cohort(calls, create_samples(100, disease=[1] * 40 + [0] * 60))
    results = cnvscale.burden(cohort, trait="disease", regions="chr1:1-50000")
    assert "<button>p_variance" in read_section(results, "Burden", tmp_path)
    assert "variance-component" in read_section(results, "Methods", tmp_path)
    assert "p_variance" not in read_section(results, "Burden", tmp_path, min_count=11)


def test_methods_text_states_the_overlap_rule_and_the_condition(tmp_path):
    calls = pl.concat([create_carrier_calls(range(10)), create_carrier_calls(range(5, 25), "2")])
    cohort = ingest_cohort(calls, create_samples(40, disease=[0, 1] * 20))
    genes = pl.DataFrame({"chrom": ["1"], "start": 11_000, "end": 12_000, "symbol": "A"})
    results = cnvscale.scan(cohort, trait="disease", genes=genes, gene_overlap="whole", condition="chr2:1-50000")
    methods = read_section(results, "Methods", tmp_path)
    assert "covered the whole gene" in methods
    assert "conditional on chr2:1-50" in methods
