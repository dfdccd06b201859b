"""Commits, snapshots and queries."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import duckdb
import polars as pl
import pyarrow.parquet
import pytest

import cnvscale
from cnvscale import InputError
from cnvscale.locations import S3Url
from cnvscale.store.files import remote
from cnvscale.store.snapshot import Snapshot
from cnvscale.store.transaction import CommitConflict, open_transaction
from cnvscale.tables import INTAKE, SEGMENTS
from tests.support.cohorts import create_carrier_calls, create_samples, ingest_cohort, read_directory


@pytest.fixture
def cohort(tmp_path):
    return ingest_cohort(
        create_carrier_calls([0, 1]), create_samples(5, disease=[1, 1, 0, 0, 0]), tmp_path / "it's [a]=b *cohort"
    )


def test_exactly_one_concurrent_writer_commits(cohort):
    def try_commit(number):
        with open_transaction(cohort) as writer:
            part = writer.write_part(INTAKE, INTAKE.build_frame([{"rows": number}]))
            try:
                return writer.commit(cohort, {"intake": [part]}, build="GRCh37").intake["rows"].item()
            except CommitConflict:
                return None

    with ThreadPoolExecutor(8) as pool:
        committed = [number for number in pool.map(try_commit, range(8)) if number is not None]
    assert committed == Snapshot.open(cohort.root).intake["rows"].to_list()
    assert len(list((cohort.root / "tables" / "intake").iterdir())) == 2


def test_interrupted_transaction_rolls_back(cohort):
    before = read_directory(cohort.root)

    def write_and_interrupt():
        with open_transaction(cohort) as writer:
            writer.write_part(INTAKE, INTAKE.build_frame([]))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_and_interrupt()
    assert read_directory(cohort.root) == before


def test_result_table_opens_without_cnvscale_and_earlier_snapshot_remains(cohort, tmp_path):
    first = cnvscale.scan(cohort.root, trait="disease", out=tmp_path / "results")
    second = cnvscale.scan(cohort.root, trait="disease", out=tmp_path / "results", two_sided=True)
    directory = second.list_files("segments")[0].parent
    assert pl.read_parquet(directory).equals(second.segments)
    assert pyarrow.parquet.read_table(directory)["carriers"].to_pylist() == [2]
    assert duckdb.sql(f"select chrom from '{directory}/*.parquet'").fetchall() == [("1",)]
    assert (first.traits.height, second.traits.height, second.manifest.snapshot) == (1, 1, 2)


def test_manifest_has_provenance_and_no_sample_id(write_file, tmp_path):
    calls = write_file("patient17.bed", "chr1\t1000\t9000\tDEL\n")
    cohort = ingest_cohort(calls, pl.DataFrame({"id": ["patient17", "b"], "disease": [1, 0]}), tmp_path / "cohort")
    results = cnvscale.scan(cohort, trait="disease", seed=7, out=tmp_path / "results")
    assert "patient17" not in "".join(path.read_text() for path in tmp_path.glob("*/manifests/*"))
    assert results.manifest.find_run("scan").options["seed"] == 7
    assert len(cohort.manifest.find_run("ingest").inputs[0].sha256) == 64


def test_rejects_newer_or_damaged_store(cohort):
    path = cohort.root / "manifests" / "00000001.json"
    original = path.read_text()
    for content, message in [(json.dumps({"format_version": 99}), "store format 99"), (original[:50], "is damaged")]:
        path.write_text(content)
        with pytest.raises(InputError, match=message):
            cnvscale.info(cohort.root)
    path.write_text(original)
    cohort.list_files("calls")[0].unlink()
    with pytest.raises(InputError, match="is missing"):
        cnvscale.scan(cohort.root, trait="disease")


def test_rejects_cohort_as_output(cohort):
    with pytest.raises(InputError, match="is a cohort store, where a results store is needed"):
        cnvscale.scan(cohort, trait="disease", out=cohort.root)


def test_query_joins_current_tables(cohort):
    sql = "select disease, count(start) as calls from samples left join calls using (sample_id) group by 1 order by 1"
    assert cnvscale.query(cohort.root, sql).rows() == [(0, 0), (1, 2)]
    assert "copy_number" in cnvscale.query(cohort, "describe calls")["column_name"]


@pytest.mark.parametrize("sql", ["select nothing from calls", "selec", "copy calls to 'x.csv'", "select 1; select 2"])
def test_rejects_invalid_query(cohort, sql):
    with pytest.raises(InputError, match=r"tables are|one SELECT"):
        cnvscale.query(cohort, sql)


def test_rejects_query_with_unsupported_result_type(cohort):
    with pytest.raises(InputError, match="Cast it"):
        cnvscale.query(cohort, "select interval 1 day")


def test_repr_lists_kind_location_build_snapshot_and_row_counts(cohort):
    title, *lines = repr(cohort).splitlines()
    assert title == f"Cohort store at {cohort.root} (GRCh37, snapshot 1)"
    assert [line.split() for line in lines] == [
        ["samples", "5", "rows"],
        ["calls", "2", "rows"],
        ["intake", "1", "row"],
    ]
    assert repr(Snapshot.open_or_empty(None, "results")).endswith("(snapshot 0, temporary)")


def test_tables_are_listed_for_completion_and_in_errors(cohort):
    assert {"calls", "samples", "lazy"} <= set(dir(cohort))
    with pytest.raises(AttributeError, match=r"no table 'call'.*calls"):
        _ = cohort.call
    assert pickle.loads(pickle.dumps(cohort)).calls.equals(cohort.calls)


@pytest.mark.parametrize("old_index", [0, 1])
def test_columns_that_an_older_part_lacks_are_null(tmp_path, old_index):
    base, column = Snapshot.open_or_empty(tmp_path, "results"), SEGMENTS.columns[-1].name
    rows = SEGMENTS.conform_frame(pl.DataFrame({"trait": ["a"], column: [1]}))
    with open_transaction(base) as writer:
        parts = [writer.write_part(SEGMENTS, rows)]
        parts.insert(old_index, writer.rewrite_part(parts[0], rows.drop(column)))
        results = writer.commit(base, {"segments": parts})
    for actual in (
        results.segments,
        pl.concat(map(results.read_part, parts)),
        cnvscale.query(results, "from segments"),
    ):
        assert actual.schema == SEGMENTS.schema
        assert actual[column].is_null().to_list() == [index == old_index for index in range(2)]


@pytest.mark.parametrize("names", remote._CREDENTIAL_VARIABLES)
def test_incomplete_credentials_create_no_s3_client(monkeypatch, names):
    monkeypatch.setattr(remote, "S3Store", create_store := Mock())
    for pair in remote._CREDENTIAL_VARIABLES:
        for name in pair:
            monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(names[0], "value")
    with pytest.raises(InputError, match="needs credentials"):
        remote.create_client(S3Url("s3://bucket"))
    create_store.assert_not_called()
    monkeypatch.setenv(names[1], "value")
    assert remote.create_client(S3Url("s3://bucket")) is create_store.return_value
