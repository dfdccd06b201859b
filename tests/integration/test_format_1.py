"""Stores of format 1 can be read, extended and reported. tests/fixtures/create_format_1.py wrote them."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cnvscale
from cnvscale import InputError
from cnvscale.store.snapshot import Snapshot
from tests.support.cohorts import create_carrier_calls, create_samples, get_stored_calls, ingest_cohort, read_directory
from tests.support.studies import find_files_with_id


@pytest.fixture(autouse=True)
def _unpack_stores(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures" / "format_1.zip", tmp_path)
    monkeypatch.chdir(tmp_path)


def read_released_tables(name):
    """Read the latest snapshot of format 1 without cnvscale."""
    manifests = (json.loads(path.read_text()) for path in sorted(Path(name).glob("manifests/*.json")))
    tables = [manifest for manifest in manifests if manifest["format_version"] == 1][-1]["tables"]
    return {table: pl.read_parquet([Path(name, part["path"]) for part in parts]) for table, parts in tables.items()}


def open_store(name):
    return Snapshot.open(Path(name).absolute())


@pytest.mark.parametrize("name", ["cohort", "results", "study-cohort", "study-results"])
def test_reads_the_released_tables_without_changing_a_file(tmp_path, name):
    before, expected = read_directory(tmp_path / name), read_released_tables(name)
    assert set(open_store(name)) == set(expected)
    for table, rows in expected.items():
        assert_frame_equal(open_store(name)[table], rows)
        assert_frame_equal(cnvscale.query(name, f"from {table}"), rows)
    assert cnvscale.info(name)["store"]["format_version"].item() == 1
    assert set(cnvscale.export(name, out="export")) == set(expected)
    assert cnvscale.verify_store(name) >= len(expected)
    assert read_directory(tmp_path / name) == before


def test_report_diff_and_score_accept_released_results():
    page = cnvscale.report("results", out="report.html").read_text()
    for text in ("GENE0", "CNVDeep</h2>", "Genes and regions</h2>", "Changes since the previous run</h2>"):
        assert text in page
    assert set(cnvscale.diff("results")["analysis"]) == {"scan"}
    assert_frame_equal(
        cnvscale.score("results", "cohort").deep_scores, pl.read_parquet("expected-scores.parquet"), abs_tol=1e-5
    )


def test_ingest_upgrades_the_cohort_and_keeps_its_withdrawal():
    before, withdrawn_id = get_stored_calls(open_store("cohort")), Path("withdrawn.txt").read_text().strip()
    ingest_cohort(create_carrier_calls([0]), create_samples(2), "cohort")
    extended = ingest_cohort("calls-*.tsv", "samples.tsv", "cohort")
    assert get_stored_calls(extended) == sorted([*before, ("p0", "1", 10_000, 20_000, "DEL")], key=str)
    assert withdrawn_id not in extended.samples["sample_id"]
    assert extended.manifest.format_version == 2
    assert all(part.checksum for part in extended.manifest.iterate_parts())
    assert [snapshot.samples.height for snapshot in extended.iterate_history()] == [601, 599, 599, 299]
    assert not any(path.stat().st_mode & 0o007 for path in Path("cohort").rglob("*.*"))


def test_scan_upgrades_the_results_and_keeps_every_other_key():
    expected = read_released_tables("results")
    results = cnvscale.scan("cohort", trait="disease_2", regions="genes.tsv", out="results")
    for table, rows in expected.items():
        actual = results[table]
        if "analysis" in actual:
            actual = actual.filter(pl.col("analysis") != "scan regions")
            actual = actual.with_columns(pl.col("analysis").replace("scan genes", "scan regions"))
        assert_frame_equal(actual.select(rows.columns), rows, check_row_order=table not in ("traits", "qc"))
    results = cnvscale.scan("cohort", trait="disease_2", genes="genes.tsv", out="results")
    assert not results.regions.select("analysis", "trait", "name", "type").is_duplicated().any()
    results = cnvscale.scan("cohort", trait="disease_2", out="results")
    assert results.locus_annotations["trait"].unique().to_list() == ["disease_1"]
    assert "GENE0" in cnvscale.report("results", out="report.html").read_text()
    assert cnvscale.score("results", "cohort").deep_scores.height == 599


def test_repeated_withdrawal_erases_ids_that_the_release_retained():
    withdrawn_id = Path("withdrawn.txt").read_text().strip()
    assert find_files_with_id(withdrawn_id, Path("cohort"))
    cnvscale.withdraw("cohort", ids="withdrawn.txt", results="results")
    assert not find_files_with_id(withdrawn_id, Path("cohort"))
    results = open_store("results")
    assert "deep_weights" in results  # It was trained after the withdrawal.
    assert 1 not in list(results.iterate_history())[-1].segments["carriers"]
    assert cnvscale.verify_store("results")


@pytest.mark.parametrize("upgraded", [(), ("study-cohort", "study-results")])
def test_released_study_reproduces_its_results(upgraded):
    expected = read_released_tables("study-results")["segments"]
    for name in upgraded:
        cnvscale.clean(name)
    Path("study.toml").write_text(Path("study.toml").read_text() + "one_sided = true\n")  # The released default.
    segments = cnvscale.run("study.toml").segments.select(expected.columns)
    # The first release had effects only where p is small.
    effects = pl.col("beta", "odds_ratio", "ci_lower", "ci_upper")
    assert_frame_equal(segments.with_columns(pl.when(expected["beta"].is_not_null()).then(effects)), expected)
    assert not find_files_with_id(Path("withdrawn.txt").read_text().strip(), Path("study-cohort"))


def test_released_study_with_a_missing_file_requires_untracked_data():
    expected = get_stored_calls(open_store("study-cohort"))
    Path("calls-0.tsv").unlink()
    with pytest.raises(InputError, match="`untracked_data`"):
        cnvscale.run("study.toml")
    Path("study.toml").write_text('untracked_data = "keep"\n' + Path("study.toml").read_text())
    cnvscale.run("study.toml")
    assert get_stored_calls(open_store("study-cohort")) == expected


def test_damaged_part_is_an_error_and_gets_no_checksum(run_cli):
    path = open_store("cohort").list_files("calls")[0]
    path.write_bytes(path.read_bytes()[:-9])
    for arguments in (("scan", "--trait", "disease_1", "--out", "new"), ("verify-store",), ("clean",)):
        assert "is not valid Parquet" in run_cli(arguments[0], "cohort", *arguments[1:]).err
