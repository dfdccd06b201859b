"""`[meta_analyze]` as a step of a study, and the other commands on its results."""

import logging
import shutil
from unittest.mock import patch

import polars as pl
import pytest

import cnvscale
from cnvscale.commands import meta_analyze
from cnvscale.errors import InputError
from tests.support.cohorts import to_one_based
from tests.support.reports import META_GENES, create_meta_inputs, write_meta_summaries
from tests.support.studies import assert_same_tables, copy_inputs

SUMMARIES_ONLY = 'results = "results"\n[meta_analyze]\nsummaries = ["north", "south"]\n'
WITH_COHORT = """
cohort = "cohort"
results = "results"
withdrawn = "withdrawn.txt"
[[ingest]]
calls = "calls.tsv"
samples = "samples.tsv"
build = "GRCh37"
[scan]
trait = "disease"
permutations = 0
[meta_analyze]
summaries = ["north"]
[annotate]
genes = "genes.tsv"
"""
ANALYSES = ["meta-analyze", "meta-analyze genes", "meta-analyze recurrent"]


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    directory = tmp_path_factory.mktemp("template")
    write_meta_summaries(directory, "north", "south")
    calls, samples = create_meta_inputs("west")
    for name, rows in {"calls": to_one_based(calls), "samples": samples, "genes": META_GENES}.items():
        rows.write_csv(directory / f"{name}.tsv", separator="\t")
    (directory / "withdrawn.txt").write_text("")
    return directory


@pytest.fixture
def directory(template, tmp_path):
    with patch("cnvscale.pipeline.study.runner.update_report", lambda results, _: results):  # Rendering is slow.
        yield shutil.copytree(template, tmp_path / "study")


def run_study(directory, text=None):
    if text:
        (directory / "study.toml").write_text(text)
    return cnvscale.run(directory / "study.toml")


def get_run_ids(results):
    return {run.analysis: run.id for run in results.manifest.runs}


def list_repeated_analyses(directory, text=None):
    previous = get_run_ids(cnvscale.open_store(directory / "results"))
    return [name for name, run_id in get_run_ids(run_study(directory, text)).items() if previous.get(name) != run_id]


def test_runs_without_a_cohort_and_reruns_only_when_a_summary_changes(directory):
    results = run_study(directory, SUMMARIES_ONLY)
    assert_same_tables(results, cnvscale.meta_analyze([directory / "north", directory / "south"]))
    assert list(get_run_ids(results)) == ANALYSES

    (directory / "north" / "notes.txt").write_text("not a summary")
    (directory / "north" / "disease.scan.summary.zip").touch()
    directory = directory.rename(directory.with_name("moved"))
    assert not list_repeated_analyses(directory, SUMMARIES_ONLY.replace('"north", "south"', '"south", "north"'))

    (directory / "south").rename(directory / "east")
    assert list_repeated_analyses(directory, SUMMARIES_ONLY.replace("south", "east")) == ANALYSES
    write_meta_summaries(directory, "west")
    shutil.copy(directory / "west" / "disease.scan.summary.zip", directory / "east")
    assert list_repeated_analyses(directory) == ANALYSES

    for path in directory.glob("*/disease.scan-genes.summary.zip"):
        path.unlink()
    results = run_study(directory)
    assert "regions" not in results
    assert_same_tables(results, run_study(copy_inputs(directory)))
    assert not run_study(directory, 'results = "results"').manifest.runs


def test_reruns_a_step_that_was_interrupted_or_partly_replaced(directory):
    run_meta_analysis = meta_analyze.run_meta_analysis

    def fail_on_segments(analysis, *arguments):
        if analysis.name == "meta-analyze":
            raise KeyboardInterrupt
        return run_meta_analysis(analysis, *arguments)

    with patch.object(meta_analyze, "run_meta_analysis", fail_on_segments), pytest.raises(KeyboardInterrupt):
        run_study(directory, SUMMARIES_ONLY)
    assert list_repeated_analyses(directory) == ANALYSES
    cnvscale.meta_analyze(directory / "*" / "disease.scan-genes.summary.zip", out=directory / "results", alpha=0.01)
    assert list_repeated_analyses(directory) == ANALYSES
    assert not list_repeated_analyses(directory)


def test_includes_the_scans_of_the_study_and_no_manual_scan(directory):
    results = run_study(directory, WITH_COHORT)
    assert results.traits.filter(analysis="meta-analyze")["cohorts", "people"].row(0) == ("north,results", 1202)
    assert "meta-analyze" in results.locus_annotations["analysis"]
    assert not list_repeated_analyses(directory, WITH_COHORT.replace('["north"]', '["north", "results"]'))

    cnvscale.scan(directory / "cohort", trait="disease", genes=META_GENES, permutations=0, out=directory / "results")
    assert list_repeated_analyses(directory, WITH_COHORT) == ["annotate"]
    assert "meta-analyze genes" in list_repeated_analyses(
        directory, WITH_COHORT.replace('"north"', '"north", "results"')
    )
    assert "meta-analyze genes" not in get_run_ids(run_study(directory, WITH_COHORT))


def test_follows_a_withdrawal_from_the_cohort_of_the_study(directory):
    def get_carrier_count(results):
        return results.cohort_effects.filter(chrom="2", cohort="results")["carriers"].item()

    carrier_count = get_carrier_count(run_study(directory, WITH_COHORT))
    (directory / "withdrawn.txt").write_text("west-p0\n")
    results = run_study(directory)
    assert get_carrier_count(results) == carrier_count - 1
    assert not any(run.counts_withdrawn_samples for run in results.manifest.runs)
    assert not list_repeated_analyses(directory)
    assert_same_tables(results, run_study(copy_inputs(directory)))
    changes = cnvscale.diff(results).filter(analysis="meta-analyze", chrom="2")
    assert changes.select(pl.col("previous_carriers") - pl.col("carriers")).item() == 1


def test_selects_one_of_two_scans_of_a_trait(directory):
    second_scan = '[[scan]]\ntrait = "disease"\nname = "filtered"\npermutations = 0\nmax_p = 0.5\n[[scan]]'
    text = WITH_COHORT.replace("[scan]", second_scan)
    with pytest.raises(InputError, match=r"needs every row of 'filtered', which has `max_p` = 0\.5"):
        run_study(directory, text)
    text = text.replace("[meta_analyze]", '[meta_analyze]\nanalysis = "scan"')
    assert "meta-analyze" in get_run_ids(run_study(directory, text))
    assert "meta-analyze" not in list_repeated_analyses(directory, text.replace("0.5", "0.4"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WITH_COHORT.replace('"north"', '"absent"'), "There is no file .*absent"),
        (SUMMARIES_ONLY.replace("[meta_analyze]", '[[meta_analyze]]\nsummaries = "a"\n[[meta_analyze]]'), "own `name`"),
        (
            SUMMARIES_ONLY.replace(
                "[meta_analyze]", '[[meta_analyze]]\nsummaries = "a"\nname = "genes"\n[[meta_analyze]]'
            ),
            "named 'meta-analyze genes'",
        ),
    ],
)
def test_rejects_an_invalid_table_before_any_store_is_written(directory, text, message):
    with pytest.raises(InputError, match=message):
        run_study(directory, text)
    assert not (directory / "cohort").exists()


def test_withdrawal_deletes_every_cohort_effect_of_a_locus_with_a_single_carrier_in_one_cohort(directory):
    results = run_study(directory, WITH_COHORT)
    assert results.cohort_effects.filter(chrom="10", cohort="results")["carriers"].item() == 1
    cnvscale.withdraw(directory / "cohort", id="west-p0", results=directory / "results")
    results = results.open_latest()
    assert results.cohort_effects["chrom"].to_list() == ["2", "2"]
    assert "null_distributions" not in results
    assert cnvscale.verify_store(results.root) > 0


def test_does_not_list_the_null_distributions(directory, caplog):
    with caplog.at_level(logging.INFO, "cnvscale"):
        results = run_study(directory, WITH_COHORT)
    assert results["null_distributions"].height
    listed = [*results, *cnvscale.info(results)["tables"]["table"], *cnvscale.export(results, out=directory / "tsv")]
    assert "Wrote loci" in caplog.text
    assert "null_distributions" not in f"{listed} {results!r} {caplog.text}"
