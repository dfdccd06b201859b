"""Workers write their own partitions, and the driver commits them."""

import stat
import threading
from contextlib import suppress

import polars as pl
import pytest

import cnvscale
from cnvscale import InputError
from cnvscale.options.base import RunOptions
from cnvscale.pipeline.partitions import write_shard_partitions
from cnvscale.runtime import checkpoints
from cnvscale.runtime.factory import open_runtime
from cnvscale.store import parts
from cnvscale.store.files.directories import LocalDirectory, open_directory
from cnvscale.store.results import ResultStore, open_result_store
from cnvscale.tables import LOCI, SEGMENTS, TRAITS
from tests.support.partitions import BLOCKS, OPTIONS, assert_complete, compute_block, fail_first_block, write_blocks


@pytest.fixture
def runtime():
    with open_runtime(RunOptions(threads=2)) as runtime:
        yield runtime


@pytest.fixture
def driver_writes(monkeypatch):
    """The paths of the segments that the main thread writes."""
    paths, write_file = [], LocalDirectory.write_file

    def record_write(directory, path, content, **keywords):
        if threading.current_thread() is threading.main_thread() and "segments" in path:
            paths.append(path)
        write_file(directory, path, content, **keywords)

    monkeypatch.setattr(LocalDirectory, "write_file", record_write)
    return paths


def test_workers_write_one_part_per_item(runtime, tmp_path, driver_writes):
    results = write_blocks(runtime, tmp_path)
    assert_complete(results)
    assert [tuple(part.traits) for part in results.manifest.tables["segments"]] == BLOCKS
    assert results.manifest.runs[0].traits == list("abcdef")
    assert driver_writes == []


def test_file_order_follows_items_across_calls_and_returned_tables_are_not_written(runtime, tmp_path):
    with open_result_store(tmp_path, "test", None) as store:
        first = write_shard_partitions(runtime, store, compute_block, None, BLOCKS[:2], "", returned=[LOCI])
        store.write_partitions({table: rows for table, rows in compute_block(None, BLOCKS[2]).items() if table != LOCI})
        write_shard_partitions(runtime, store, compute_block, None, BLOCKS[3:], "", returned=[LOCI])
        assert write_shard_partitions(runtime, store, compute_block, None, [], "") == []
        results = store.commit_partitions(OPTIONS, [])
    assert_complete(results)
    assert pl.read_parquet(results.get_table_location("segments")).equals(results.segments)
    assert [(list(tables), tuple(tables[LOCI]["trait"])) for tables in first] == [
        ([LOCI], block) for block in BLOCKS[:2]
    ]
    assert set(results) == {SEGMENTS.name, TRAITS.name}


def test_driver_writes_for_workers_that_see_another_directory(runtime, tmp_path, monkeypatch, driver_writes):
    (tmp_path / "other").mkdir()
    monkeypatch.setattr(parts, "open_directory", lambda _, template: open_directory(tmp_path / "other", template))
    assert_complete(write_blocks(runtime, tmp_path / "results"))
    assert len(driver_writes) == len(BLOCKS)
    assert not list((tmp_path / "other").iterdir())


def test_rerun_of_one_trait_keeps_the_other_traits_of_its_partition(runtime, tmp_path):
    write_blocks(runtime, tmp_path)
    results = write_blocks(runtime, tmp_path, blocks=[("a",)])
    assert sorted(results.segments["trait"]) == sorted("abcdef" * 2)
    assert pl.read_parquet(results.get_table_location("segments")).equals(results.segments)


def test_failure_leaves_no_part_of_finished_or_running_shards(tmp_path):
    with open_runtime(RunOptions(threads=2)) as runtime, pytest.raises(InputError, match="first block"):
        write_blocks(runtime, tmp_path / "results", fail_first_block)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("fails_in", ["shard", "driver"])
def test_failure_waits_for_a_write_that_passed_the_lease_check(tmp_path, monkeypatch, fails_in):
    is_writing, is_rolled_back, write_part = threading.Event(), threading.Event(), parts.write_encoded_part

    def delay_second_block(directory, part, content):
        if part.traits == list(BLOCKS[1]):
            is_writing.set()
            is_rolled_back.wait(0.3)  # It times out if the driver waits for this shard.
        return write_part(directory, part, content)

    def fail_during_write(*_):
        assert is_writing.wait(60)
        raise InputError("Injected failure.")

    monkeypatch.setattr(parts, "write_encoded_part", delay_second_block)
    monkeypatch.setattr(ResultStore, "add_part", fail_during_write)
    with open_runtime(RunOptions(threads=2)) as runtime:
        with pytest.raises(InputError, match="Injected"):
            write_blocks(
                runtime, tmp_path, lambda traits: (fails_in, traits) == ("shard", BLOCKS[0]) and fail_during_write()
            )
        is_rolled_back.set()
    assert not list(tmp_path.iterdir())


def test_lease_keeps_the_first_attempt_and_rejects_writes_after_its_end(tmp_path):
    rows = SEGMENTS.conform_frame(compute_block(None, BLOCKS[0])[SEGMENTS])
    with open_result_store(tmp_path, "test", None) as store:
        with store.writer.lease_parts(2) as lease:
            first = lease.write_part(*parts.encode_part(SEGMENTS, rows, lease.get_part_path("segments", 0)))
            assert lease.write_part(*parts.encode_part(SEGMENTS, rows.with_columns(p=0.5), first.path)) == first
        with pytest.raises(FileNotFoundError):
            lease.write_part(*parts.encode_part(SEGMENTS, rows, lease.get_part_path("segments", 1)))
    assert not list(tmp_path.iterdir())


def test_parts_get_the_group_access_of_the_store(runtime, tmp_path):
    tmp_path.chmod(0o2770)
    write_blocks(runtime, tmp_path)
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")} == {0o660, 0o2770}


@pytest.fixture
def run_resumable(runtime, tmp_path, monkeypatch):
    """A function that runs the blocks with checkpoints, and returns those that it computed and the results."""
    monkeypatch.setattr(checkpoints, "SAVE_INTERVAL_SECONDS", 0)

    def run_blocks(interrupted_block=None, blocks=BLOCKS):
        computed, results = [], None

        def record_block(traits):
            if traits == interrupted_block:
                raise KeyboardInterrupt
            computed.append(traits)

        with suppress(KeyboardInterrupt), checkpoints.enable_checkpoints(open_directory(tmp_path), f"work/{'0' * 32}"):
            results = write_blocks(runtime, tmp_path, record_block, blocks, resumable=True)
        return sorted(computed), results

    return run_blocks


def test_resumes_after_finished_shards(run_resumable):
    run_resumable(BLOCKS[1])
    assert run_resumable(BLOCKS[3]) == (BLOCKS[1:3], None)
    computed, results = run_resumable()
    assert computed == BLOCKS[3:]
    assert_complete(results)


@pytest.mark.parametrize("is_deleted", [True, False])
def test_recomputes_from_a_damaged_checkpoint_part(run_resumable, tmp_path, is_deleted):
    run_resumable(BLOCKS[3])
    path = sorted(tmp_path.glob("work/*/tables/segments/*/*"))[1]
    path.unlink() if is_deleted else path.write_bytes(b"damaged")
    computed, results = run_resumable()
    assert computed == BLOCKS[1:]
    assert_complete(results)


def test_ignores_checkpoints_of_a_different_split(run_resumable):
    run_resumable(("f",), blocks=[("a",), ("b", "c"), ("d", "e"), ("f",)])
    computed, results = run_resumable()
    assert computed == BLOCKS
    assert_complete(results)


def test_clean_deletes_checkpoints_and_leases(runtime, run_resumable, tmp_path):
    results = write_blocks(runtime, tmp_path)
    run_resumable(BLOCKS[3])
    results.directory.write_file("tables/lease-0123456789ab/lease", b"lease")
    assert cnvscale.clean(tmp_path) == 3 * 3 + 1
    assert_complete(results)
