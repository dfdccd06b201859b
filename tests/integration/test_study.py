"""`run` validates a study, repeats only outdated steps, and resumes from checkpoints."""

import json
import tomllib

import jsonschema
import pytest
from polars.testing import assert_frame_equal

import cnvscale
from cnvscale import InputError
from cnvscale.association.resampling.family_wise import Resampler
from cnvscale.pipeline import analysis
from cnvscale.pipeline.study import runner
from cnvscale.runtime import checkpoints
from cnvscale.store.snapshot import Snapshot
from tests.support.cohorts import count_outcomes, get_stored_calls, read_directory
from tests.support.generated import ROOT
from tests.support.studies import STUDY, Study


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path).add_batch()


def test_ten_batches_give_the_same_tables_as_a_single_ingest(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "update_report", lambda results, _: results)
    study = Study(tmp_path, people=3000, batches=10)
    for _ in range(10):
        results = study.add_batch().run()
    expected = cnvscale.scan(calls=study.calls, samples=study.samples, build="hg19", trait="disease", permutations=600)
    assert expected.loci.height
    for table, rows in expected.items():
        assert_frame_equal(rows, results[table], check_exact=True)
    assert count_outcomes(Snapshot.open(study.cohort)) == {"stored": study.calls.height}


def test_rerun_with_unchanged_inputs_changes_no_file(study, run_cli):
    study.run()
    assert "<html" in (study.results / "report.html").read_text()
    (study.directory / "samples.tsv").touch()
    before = read_directory(study.directory)
    outcome = run_cli("run", study.path, "--threads", 1)
    assert outcome.err.count("up to date") == 3
    assert read_directory(study.directory) == before


def test_reruns_only_analyses_whose_inputs_changed(study, monkeypatch, write_file):
    def get_finish_times():
        return {run.analysis: run.finished for run in study.run().manifest.runs}

    def list_rerun_analyses(change):
        before = get_finish_times()
        change()
        return {name for name, timestamp in get_finish_times().items() if timestamp != before[name]}

    monkeypatch.setattr(runner, "update_report", lambda results, _: results)
    genes = write_file("genes.bed", "chr1\t100\t900000\tA\n")
    study.replace_text("[scan]", '[burden]\ntrait = "disease"\n[annotate]\ngenes = "genes.bed"\n[scan]')
    assert list_rerun_analyses(lambda: genes.write_text("chr1\t100\t900000\tB\n")) == {"annotate"}
    assert list_rerun_analyses(lambda: study.replace_text("600", "700")) == {"scan", "annotate"}
    assert list_rerun_analyses(study.add_batch) == {"scan", "burden", "annotate"}
    analyses = list_rerun_analyses(lambda: monkeypatch.setattr(runner, "compute_code_digest", lambda: "new"))
    assert analyses == {"scan", "burden", "annotate"}


def test_phenotypes_track_their_file_when_it_is_edited_or_reverted(study, monkeypatch):
    monkeypatch.setattr(runner, "update_report", lambda results, _: results)
    study.replace_text("[scan]", '[[ingest]]\nsamples = "later.csv"\n[scan]')
    sample_id = study.added_batches[0]["sample_id"][0]
    for age in (1, 2, 1):
        (study.directory / "later.csv").write_text(f"sample_id,age\n{sample_id},{age}\n")
        study.run()
        assert Snapshot.open(study.cohort).samples.filter(sample_id=sample_id)["age"].item() == age
    study.add_batch().run()
    assert Snapshot.open(study.cohort).samples.filter(sample_id=sample_id)["age"].item() == 1


def test_diff_and_report_list_the_changes_after_new_batches(tmp_path):
    study = Study(tmp_path, people=9000).add_batch()
    first = study.run()
    second = study.add_batch().add_batch().run()
    changes = cnvscale.diff(study.results)
    assert changes["change"].value_counts().sort("change").rows() == [
        ("changed", first.loci.height),
        ("new", second.loci.height - first.loci.height),
    ]
    assert "previous" in (study.results / "report.html").read_text()


@pytest.mark.parametrize(
    ("traits", "patched"), [("disease_1", (Resampler, "resample_blocks")), ("disease_*", (analysis, "_analyze_inline"))]
)
def test_interrupted_run_resumes_from_finished_shards(tmp_path, monkeypatch, traits, patched):
    study = Study(tmp_path, STUDY.replace('"disease"', f'"{traits}"').replace("600", "5000"), traits=8).add_batch()
    monkeypatch.setattr(checkpoints, "SAVE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(runner, "update_report", lambda results, _: results)
    original, shard_results, max_shard_count = getattr(*patched), [], 5

    def run_shard(*arguments):
        if len(shard_results) == max_shard_count:
            raise KeyboardInterrupt
        shard_results.append(original(*arguments))
        return shard_results[-1]

    monkeypatch.setattr(*patched, run_shard)
    with pytest.raises(KeyboardInterrupt):
        cnvscale.run(study.path, threads=1)
    max_shard_count = None
    resumed, shard_count = cnvscale.run(study.path, threads=1), len(shard_results)
    expected = cnvscale.scan(study.cohort, trait=traits, permutations=5000, threads=1)
    assert len(shard_results) == 2 * shard_count
    for table, rows in expected.items():
        assert_frame_equal(rows, resumed[table], check_exact=True)
    assert not (study.results / "work").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("permutations", "permutatoins", r"\[scan\].*'permutatoins'.*permutations"),
        ("[scan]", "[scna]", "'scna'.*scan"),
        ("600", "-1", "`permutations` cannot be"),
        ('"disease"', "disease", "not valid TOML"),
        ('"samples.tsv"', '"${NOT_SET}/samples.tsv"', "NOT_SET.*not set"),
        ('cohort = "cohort"', "", "needs `cohort`"),
        ("[scan]", '[scan]\nout = "elsewhere"', "whole study"),
        ("[scan]", '[scan]\nblacklist = "absent.bed"', "no file"),
    ],
)
def test_rejects_an_invalid_study_before_writing(study, old, new, message):
    study.replace_text(old, new)
    with pytest.raises(InputError, match=message):
        study.run()
    assert not study.cohort.exists()


def test_rejects_results_in_the_temporary_directory_of_a_ray_job(tmp_path, monkeypatch):
    study = Study(tmp_path / "runtime_resources" / "working_dir_files" / "copy")
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    with pytest.raises(InputError, match="deleted when the job ends"):
        study.run()


def test_schema_accepts_valid_studies_and_rejects_a_misspelt_key():
    validator = jsonschema.Draft202012Validator(json.loads((ROOT / "schemas/study.json").read_text()))
    for text in [STUDY, *(path.read_text() for path in (ROOT / "jobs").glob("*.toml"))]:
        validator.validate(tomllib.loads(text))
    assert not validator.is_valid(tomllib.loads(STUDY.replace("permutations", "permutatoins")))


@pytest.fixture
def ingest_study(study):
    study.path.write_text(STUDY.partition("[scan]")[0])
    return study


def get_calls_after_run(study):
    study.run()
    return get_stored_calls(Snapshot.open(study.cohort))


def test_reverting_a_file_or_option_edit_restores_the_calls(ingest_study):
    first, second = (ingest_study.calls_directory / f"{name}.tsv" for name in "12")
    header, *rows = first.read_text().splitlines(keepends=True)
    first.write_text("".join([header, *rows[::2]]))
    second.write_text(original := "".join([header, *rows[1::2]]))
    all_calls = get_calls_after_run(ingest_study)
    second.write_text("".join([header, *rows[1::2][4:]]))
    assert len(get_calls_after_run(ingest_study)) == len(all_calls) - 4
    second.write_text(original)
    assert get_calls_after_run(ingest_study) == all_calls
    ingest_study.replace_text("build", "zero_based = true\nbuild")
    assert get_calls_after_run(ingest_study) != all_calls
    ingest_study.replace_text("zero_based = true\n", "")
    assert get_calls_after_run(ingest_study) == all_calls


@pytest.mark.parametrize("reason", ["lose all their calls", "are missing"])
def test_rejects_an_edit_that_would_lose_earlier_batches(ingest_study, reason):
    all_calls, directory = get_calls_after_run(ingest_study.add_batch()), ingest_study.calls_directory
    if reason == "are missing":
        (directory / "1.tsv").unlink()
    (directory / "2.tsv").write_text("".join((directory / "2.tsv").read_text().splitlines(keepends=True)[:5]))
    with pytest.raises(InputError, match=reason):
        ingest_study.run()
    assert get_stored_calls(Snapshot.open(ingest_study.cohort)) == all_calls


def test_later_sample_correction_persists_across_batches_until_removed(ingest_study):
    def get_row_after_run():
        ingest_study.run()
        return Snapshot.open(ingest_study.cohort).samples.filter(sample_id=sample["sample_id"]).row(0, named=True)

    sample = ingest_study.added_batches[0].filter(sex="female").row(0, named=True)
    ingest_study.path.write_text(ingest_study.path.read_text() + '[[ingest]]\nsamples = "later.csv"\n')
    (ingest_study.directory / "later.csv").write_text(f"sample_id,sex,age\n{sample['sample_id']},M,1\n")
    corrected = get_row_after_run()
    assert (corrected["sex"], corrected["age"], "X" in corrected["assayed_chromosomes"]) == ("male", 1, True)
    ingest_study.add_batch()
    assert get_row_after_run() == corrected
    (ingest_study.directory / "later.csv").write_text(f"sample_id,sex\n{sample['sample_id']},M\n")
    assert get_row_after_run()["age"] == sample["age"]


def test_removed_analysis_is_dropped_from_results_and_kept_in_earlier_snapshots(study):
    report = study.results / "report.html"
    study.replace_text("[scan]", '[burden]\ntrait = "disease"\n[scan]')
    study.run()
    assert "likelihood ratio" in report.read_text()
    study.replace_text('[burden]\ntrait = "disease"\n', "")
    results = study.run()
    assert "likelihood ratio" not in report.read_text()
    assert "burden" not in results
    assert "burden" in next(results.iterate_history())
    cnvscale.burden(study.cohort, trait="disease", out=study.results)
    study.path.write_text(STUDY.partition("[scan]")[0])
    assert set(study.run()) == {"burden", "traits", "qc"}
