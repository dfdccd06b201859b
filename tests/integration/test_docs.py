"""The examples in the docs run as written, and give the right results."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cnvscale
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort
from tests.support.reference_files import build_reference_file

ROOT = Path(__file__).parents[2]


def extract_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run_shell(script, directory):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    process = subprocess.run(
        ["bash", "-ec", script], cwd=directory, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def read_tsv(path):
    return pl.read_csv(path, separator="\t", schema_overrides={"chrom": pl.String})


def assert_loci_match_causal_regions(loci, truth):
    """Assert that `loci` and the causal regions of `disease` overlap one to one."""
    causal = truth.filter(kind="causal", trait="disease")
    pairs = loci.join(causal, on=["chrom", "type"]).filter(
        pl.col("start") < pl.col("end_right"), pl.col("start_right") < pl.col("end")
    )
    assert causal.height == loci.height == pairs.n_unique(["chrom", "start_right"]) == pairs.height == 5


def assert_report_lists_loci(path, loci):
    page = path.read_text()
    regions = [f"chr{chrom}:{start + 1:,}-{end:,}" for chrom, start, end in loci["chrom", "start", "end"].rows()]
    assert regions
    assert [region for region in regions if region not in page] == []


def test_tutorial_recovers_the_causal_regions(tmp_path):
    output = run_shell("".join(extract_code_blocks("docs/tutorial.md", "sh")), tmp_path)
    results = cnvscale.open_store(tmp_path / "results")
    loci = results.loci.filter(analysis="scan")
    assert_loci_match_causal_regions(loci, read_tsv(tmp_path / "data/truth.tsv"))
    assert_report_lists_loci(tmp_path / "report.html", loci)
    assert all(f"{start + 1:,}-{end:,}" in output for start, end in loci["start", "end"].rows())
    expected = results.segments.filter(pl.col("p_fwer") <= 0.05).select("chrom", "start", "end", "type", "p")
    assert_frame_equal(read_tsv(tmp_path / "significant.tsv").select(expected.columns), expected, abs_tol=0)
    assert set(results.traits["analysis"]) == {"scan", "scan windows", "burden", "peaks"}


def test_studies_page_runs_a_study_and_withdraws_two_samples(tmp_path):
    (tmp_path / "study.toml").write_text(extract_code_blocks("docs/studies.md", "toml")[0])
    run_shell("".join(extract_code_blocks("docs/studies.md", "sh")), tmp_path)
    withdrawn = set(read_tsv(tmp_path / "withdrawn.txt")["sample_id"])
    expected_ids = set(read_tsv(tmp_path / "data/samples.tsv")["sample_id"]) - withdrawn
    assert len(expected_ids) == 19_998
    assert set(cnvscale.open_store(tmp_path / "cohort").samples["sample_id"]) == expected_ids
    loci = cnvscale.open_store(tmp_path / "results").loci
    assert_loci_match_causal_regions(loci, read_tsv(tmp_path / "data/truth.tsv"))
    assert_report_lists_loci(tmp_path / "results/report.html", loci)


def test_readme_reports_the_causal_regions(tmp_path):
    commands = next(block for block in extract_code_blocks("README.md", "sh") if "cnvscale ingest" in block)
    run_shell(f"cnvscale simulate . --people 5000 --core-carriers 200\n{commands}", tmp_path)
    results = cnvscale.open_store(tmp_path / "results")
    assert results.traits.select("trait", "people").rows() == [("disease", 5000)]
    assert_loci_match_causal_regions(results.loci, read_tsv(tmp_path / "truth.tsv"))
    assert_report_lists_loci(tmp_path / "report.html", results.loci)


@pytest.fixture
def run_page(run_cli):
    """Run a page's commands in this process, to avoid an interpreter start for each."""

    def run(page):
        lines = [
            shlex.split(line, comments=True) for block in extract_code_blocks(page, "sh") for line in block.splitlines()
        ]
        assert {line[0] for line in lines} == {"cnvscale"}
        for line in lines:
            assert (outcome := run_cli(*line[1:])).status == 0, outcome.err

    return run


def test_inputs_page_assigns_case_status(run_page, write_file):
    for name, count in (("case", 3), ("control", 2)):
        write_file(f"{name}.bed", "".join(f"chr1\t1000\t9000\t{name}{index}\n" for index in range(count)))
    run_page("docs/inputs.md")
    assert cnvscale.scan("cohort", trait="status").traits.select("cases", "controls").row(0) == (3, 2)


def test_plink_page_scans_a_fileset(run_page, write_file):
    write_file("study.cnv", "FID IID CHR BP1 BP2 TYPE SCORE SITES\nf a 1 1001 9000 1 0 0\n")
    write_file("study.fam", "f a 0 0 1 2\ng b 0 0 2 1\n")
    run_page("docs/from-plink.md")
    assert cnvscale.query("results", "select start, case_carriers from segments").rows() == [(1000, 1)]


def test_subgroups_page_scans_a_subgroup_and_all_samples(run_page, write_file):
    tables = cnvscale.simulate(people=600, principal_components=2)
    samples = tables["samples"]
    ingest_cohort(tables["calls"], samples, "cohort")
    write_file("outliers.txt", "\n".join(samples["sample_id"][:50]))
    run_page("docs/subgroups.md")
    expected_count = samples[50:].filter(pl.col("age") >= 50, sex="female").height
    assert cnvscale.open_store("results").traits["analysis", "people"].rows() == [
        ("scan", 600),
        ("women", expected_count),
    ]


def test_cnvdeep_page_scores_every_sample(run_page):
    tables = cnvscale.simulate(people=2000, traits=3, cores=1, core_carriers=200)
    names = {"disease_1": "autism", "disease_2": "schizophrenia", "disease_3": "delay"}
    for directory in ("cohort", "other-cohort"):
        ingest_cohort(tables["calls"], tables["samples"].rename(names), directory)
    small = cnvscale.simulate(people=1000, cores=1, core_carriers=200, seed=1)
    ingest_cohort(small["calls"], small["samples"].rename({"disease": "autism"}), "small-cohort")
    run_page("docs/cnvdeep.md")
    assert cnvscale.query("scores", "select count(score) from deep_scores").item() == 2000


def test_paths_page_selects_causal_genes(run_page):
    tables = cnvscale.simulate(".", mode="expression", people=300, cnv_features=100, gene_features=20)
    tables["samples"].rename({"disease": "status"}).write_csv("samples.tsv", separator="\t")
    run_page("docs/paths.md")
    edges = cnvscale.open_store("results").gene_edges
    significant = set(edges.filter(pl.col("p_fwer") <= 0.05)["gene"])
    assert len(significant) >= 5
    assert significant <= set(tables["truth"]["causal_feature"])


def test_screen_page_detects_the_trisomies(run_page, write_file, monkeypatch):
    monkeypatch.setattr(
        "cnvscale.methods.bistream.network._MIN_AUGMENTED_BATCH_COUNT", 1
    )  # The page trains 31 networks.
    tables = cnvscale.simulate(".", mode="trisomy", people=24)
    probes = tables["probes"].gather_every(20)
    report = tables["intensities"].join(probes, left_on="SNP Name", right_on="Name").write_csv(separator="\t")
    for name in ("reports/first.txt", "new_report.txt"):
        write_file(name, report)
    run_page("docs/screen.md")
    calls = cnvscale.open_store("calls").screen_calls.join(tables["samples"], on="sample_id")
    assert calls.height == 24
    assert calls["dosage_call"].to_list() == ["positive" if is_case else "negative" for is_case in calls["trisomy"]]


def test_report_page_annotates_loci(run_page, write_file, monkeypatch, tmp_path):
    def write_reference_file(url, _, name, directory):
        directory.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(build_reference_file(name))

    monkeypatch.setattr("pooch.retrieve", write_reference_file)
    monkeypatch.setenv("CNVSCALE_REFERENCE", str(tmp_path / "reference"))
    cohort = ingest_cohort(
        create_carrier_calls(range(20), start=1001, end=3000), create_samples(80, disease=[1] * 40 + [0] * 40)
    )
    cnvscale.scan(cohort, trait="disease", out="results")
    write_file("loci.bed", "chr1\t1000\t2000\n")
    run_page("docs/report.md")
    assert "proven region" in (tmp_path / "report.html").read_text()
    assert cnvscale.query("mine", "select cytoband from locus_annotations").item() == "1p36.33"


def test_python_page_recovers_the_causal_regions(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    exec("\n".join(extract_code_blocks("docs/python.md", "python")), namespace)
    assert_loci_match_causal_regions(namespace["store"].loci, namespace["data"]["truth"])
    assert str(namespace["results"].loci) in capsys.readouterr().out


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
