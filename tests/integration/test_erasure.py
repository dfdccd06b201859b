"""Withdrawal reports unknown IDs, and erases known ones from cohorts, results and reports."""

import os
import shutil
import signal
import subprocess
import sys

import polars as pl
import pytest

import cnvscale
from cnvscale import InputError
from cnvscale.store.snapshot import Snapshot
from tests.support.cohorts import create_calls, create_carrier_calls, create_samples, ingest_cohort, read_directory
from tests.support.studies import Study, find_files_with_id


@pytest.fixture
def cohort(tmp_path):
    return ingest_cohort(create_carrier_calls([0, 1, 2]), create_samples(5), tmp_path / "cohort")


def list_ids(cohort):
    return cohort.open_latest().samples["sample_id"].to_list()


@pytest.mark.parametrize("arguments", [("--id", "p0,p1"), ("--id", "p0 ", "--id", " p1"), ("--id", "p0, p1,")])
def test_splits_ids_at_commas_and_strips_spaces(cohort, run_cli, arguments):
    for _ in range(2):
        assert run_cli("withdraw", "cohort", *arguments).status == 0
    assert list_ids(cohort) == ["p2", "p3", "p4"]


def test_does_not_split_a_stored_id_that_contains_a_comma():
    cohort = ingest_cohort(create_calls(("a", "1", 1, 5000, "DEL")), pl.DataFrame({"id": ["a", "b", "a,b"]}))
    assert list_ids(cnvscale.withdraw(cohort, id="a,b")) == ["a", "b"]


def test_erases_known_ids_and_reports_unknown_ids_without_recording_them(cohort, run_cli):
    outcome = run_cli("withdraw", "cohort", "--id", "p0", "--id", "p5", "--id", "P1")
    assert outcome.status == 1
    for text in ("'p5', 'P1'", "letter case", "--allow-unknown"):
        assert text in outcome.err
    assert list_ids(cnvscale.ingest(cohort.root, samples=create_samples(6))) == ["p1", "p2", "p3", "p4", "p5"]
    before = read_directory(cohort.root)
    assert run_cli("withdraw", "cohort", "--id", "typo").status == 1
    assert read_directory(cohort.root) == before
    assert run_cli("withdraw", "cohort", "--id", "p6", "--allow-unknown").status == 0
    assert "p6" not in list_ids(cnvscale.ingest(cohort.root, samples=create_samples(8)))


def test_study_excludes_unknown_ids_from_later_ingests_and_rejects_near_matches(tmp_path, caplog):
    study = Study(tmp_path, people=300).add_batch()
    study.run()
    later_ids = study.batches[1]["sample_id"][:2]
    (tmp_path / "withdrawn.txt").write_text("\n".join(later_ids))
    study.run()
    assert "2 withdrawn IDs are not in the cohort" in caplog.text
    assert study.add_batch().run().traits["people"].item() == pl.concat(study.added_batches).height - 2
    sample_id = study.added_batches[0]["sample_id"][0]
    for altered in (sample_id.upper(), f"{sample_id}.0"):
        (tmp_path / "withdrawn.txt").write_text(altered)
        with pytest.raises(InputError, match="letter case"):
            study.run()


def test_warns_when_a_measurement_equals_a_long_id(caplog):
    cohort = ingest_cohort((), pl.DataFrame({"id": range(700022, 700030), "platelets": range(700029, 700021, -1)}))
    assert 700022 in cnvscale.withdraw(cohort, id=700022).samples["platelets"]
    assert "Left 'platelets' unchanged" in caplog.text


def test_purges_results_for_another_cohort_with_an_equal_withdrawal_count(tmp_path):
    first, rebuilt = (
        ingest_cohort(
            create_carrier_calls([0, 1], "2").vstack(create_carrier_calls([0])), create_samples(6, disease=[1, 0] * 3)
        )
        for _ in "ab"
    )
    results = cnvscale.scan(cnvscale.withdraw(first, id="p5"), trait="disease", out=tmp_path)
    cnvscale.withdraw(first.root, id="p5", results=tmp_path)
    cnvscale.withdraw(rebuilt, id="p0", results=tmp_path)
    assert results.open_latest().segments["chrom"].to_list() == ["2"]


def test_rewrites_only_the_report_of_a_copied_study_and_keeps_its_file_mode(tmp_path):
    study = Study(tmp_path / "original", people=300).add_batch()
    study.add_setting('report = "page.html"')
    study.run()
    copy = shutil.copytree(study.directory, tmp_path / "copy")
    (copy / "page.html").chmod(0o600)
    before = read_directory(study.directory)
    cnvscale.withdraw(copy / "cohort", id=study.added_batches[0]["sample_id"][0], results=copy / "results")
    assert read_directory(study.directory) == before
    assert "have since withdrawn" in (copy / "page.html").read_text()
    assert (copy / "page.html").stat().st_mode & 0o777 == 0o600


def test_erases_the_id_from_every_snapshot_and_from_later_references(tmp_path):
    samples = pl.DataFrame({"eid": [700022, 700023, 700024], "mother": [0, 700022, 0], "notes": ["", "", "see 700022"]})
    cohort = ingest_cohort(create_calls(("700023", "1", 1, 5000, "DEL")), samples, tmp_path)
    cnvscale.ingest(tmp_path, samples=samples.with_columns(age=1))
    expected = cnvscale.withdraw(cohort.root, id=700022).samples
    assert cnvscale.ingest(tmp_path, samples=samples[1:]).samples.equals(expected)
    assert not find_files_with_id("700022", tmp_path)


def test_purges_single_carrier_rows_from_every_snapshot_and_the_report(tmp_path):
    study = Study(tmp_path, people=600)
    study.replace_text("[scan]", '[[scan]]\ntrait = "disease"\nwindows = 1000000\n[[scan]]\nby_sex = true')
    study.add_setting("min_count = 5")
    for _ in range(2):
        before = study.add_batch().run()
    assert 1 in before.segments["carriers"]
    expected = {name: before[name].filter(pl.col("carriers") > 1) for name in ("segments", "regions")}
    cnvscale.withdraw(study.cohort, id=study.added_batches[0]["sample_id"][0], results=study.results)
    page = (study.results / "report.html").read_text()
    assert ("have since withdrawn" in page, "Counts from 1 to 4 are hidden" in page) == (True, True)
    for path in study.results.rglob("*.parquet"):
        counts = pl.read_parquet(path).select(pl.selectors.matches("^(male_|female_)?carriers$"))
        assert not any(1 in column for column in counts)
    results = Snapshot.open(study.results)
    for name, rows in expected.items():
        assert rows.height
        assert results[name].equals(rows)
        assert pl.read_parquet(results.get_table_location(name)).equals(rows)
    assert 1 in study.run().segments["carriers"]
    assert "have since withdrawn" not in (study.results / "report.html").read_text()


def test_screen_excludes_withdrawn_samples(tmp_path):
    tables = cnvscale.simulate(mode="trisomy", people=24)
    tables["intensities"] = tables["intensities"].join(
        tables["probes"].gather_every(20), left_on="SNP Name", right_on="Name"
    )
    first, second = tables["samples"]["sample_id"][:2]
    cohort = ingest_cohort(create_calls((first, "1", 1, 5000, "DEL")), tables["samples"], tmp_path / "cohort")
    options = {"intensities": tables["intensities"], "samples": tables["samples"], "splits": 0, "epochs": 1}

    def list_screened_ids(model, **overrides):
        return set(
            cnvscale.screen_predict(model, intensities=tables["intensities"], **overrides).screen_calls["sample_id"]
        )

    model = cnvscale.screen_train(**options, trait="trisomy")
    all_ids = list_screened_ids(model, out=tmp_path / "calls")
    cnvscale.withdraw(cohort.root, id=first, results=tmp_path / "calls")
    assert {first, second} < all_ids
    assert list_screened_ids(model, withdrawn_from=cohort.root) == all_ids - {first}
    assert list_screened_ids(model, out=tmp_path / "calls") == all_ids - {first}
    cnvscale.withdraw(cohort.root, id=second)
    model = cnvscale.screen_train(**options, trait="trisomy", withdrawn_from=cohort.root, out=tmp_path / "model")
    assert list_screened_ids(model) == all_ids - {first, second}
    options["samples"] = options["samples"].rename({"trisomy": "other"})
    with pytest.raises(InputError, match="model of 'trisomy'"):
        cnvscale.screen_train(**options, trait="other", out=tmp_path / "model")


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_termination_removes_temporary_stores(tmp_path, signal_number):
    script = (
        "import time, cnvscale, polars\n"
        "cohort = cnvscale.ingest(samples=polars.DataFrame({'id': ['a']}), build='hg19')\n"
        "print(flush=True)\n"
        "for _ in range(600): time.sleep(0.1)"  # A signal that arrives just before a sleep is handled after it.
    )
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert list(tmp_path.rglob("*.parquet"))
        process.send_signal(signal_number)
        assert process.wait(30) == 128 + signal_number
    assert not list(tmp_path.glob("cnvscale*"))
