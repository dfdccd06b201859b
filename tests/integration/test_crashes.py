"""Commands in separate processes, which are killed, run out of disk space, or race each other."""

import multiprocessing
import os
import resource
import shutil
import signal
import sys
from itertools import count

import pytest

import cnvscale
from cnvscale.cli import main
from cnvscale.store.files.directories import LocalDirectory
from cnvscale.store.snapshot import Snapshot
from tests.support.cohorts import read_directory
from tests.support.studies import Study, find_files_with_id

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([__name__, "cnvscale.commands.run", "cnvscale.commands.scan"])


def run_with_faults(arguments, kill_at=None, max_file_size=None):
    """Run a command, and kill it just before write or deletion number `kill_at`, to reach every on-disk state."""
    steps, write_file, delete = count(), LocalDirectory.write_file, LocalDirectory.delete_files

    def count_step():
        if next(steps) == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)

    LocalDirectory.write_file = lambda *values, **keywords: count_step() or write_file(*values, **keywords)
    LocalDirectory.delete_files = lambda directory, paths: [count_step() or delete(directory, [path]) for path in paths]
    if max_file_size:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size))
    sys.exit(main(list(map(str, arguments))))


def start_command(*arguments, **faults):
    process = PROCESSES.Process(target=run_with_faults, args=(arguments,), kwargs=faults)
    process.start()
    return process


def wait_for_exit(process):
    process.join(100)
    return process.exitcode


def read_store(root):
    """Read every file of every snapshot, and return the current tables as JSON."""
    store = Snapshot.open(root)
    for earlier in store.iterate_history():
        assert all(rows.height == earlier.count_rows(table) for table, rows in earlier.items())
    return {table: rows.write_json() for table, rows in store.items() if table != "intake"}


def prepare_ingest(study, number):
    files = "--calls", study.calls_directory / f"{number}.tsv", "--samples", study.directory / f"{number}.tsv"
    study.added_batches[number - 1].write_csv(files[-1])
    return "ingest", study.cohort, *files, "--build", "GRCh37"


@pytest.fixture
def study(tmp_path):
    study = Study(tmp_path / "study", people=400, batches=4).add_batch()
    study.run()
    return study.add_batch()


@pytest.mark.parametrize("name", ["ingest", "withdraw", "run"])
def test_kill_at_any_step_leaves_valid_snapshots_and_rerun_completes(study, tmp_path, name):
    sample_id = study.calls.join(study.added_batches[0], "sample_id", "semi")["sample_id"][0]
    (study.directory / "withdrawn.txt").write_text(sample_id)
    arguments = {
        "ingest": prepare_ingest(study, 2),
        "withdraw": ("withdraw", study.cohort, "--id", sample_id, "--results", study.results),
        "run": ("run", study.path),
    }[name]
    shutil.copytree(study.directory, tmp_path / "before")
    sample_counts = {Snapshot.open(study.cohort).samples.height - withdrawn_count for withdrawn_count in (0, 1)}
    assert main(list(map(str, arguments))) == 0
    expected = read_store(study.cohort), read_store(study.results)
    sample_counts.add(Snapshot.open(study.cohort).samples.height)

    for kill_at in count(0, 3 if name == "run" else 1):
        shutil.rmtree(study.directory)
        shutil.copytree(tmp_path / "before", study.directory)
        if (exit_code := wait_for_exit(start_command(*arguments, kill_at=kill_at))) == 0:
            break
        assert exit_code == -signal.SIGKILL
        assert read_store(study.results)
        assert read_store(study.cohort)
        cohort = Snapshot.open(study.cohort)
        assert cohort.samples.height in sample_counts
        assert cohort.calls.height == study.calls.join(cohort.samples, "sample_id", "semi").height
        assert main(list(map(str, arguments))) == 0
        assert (read_store(study.cohort), read_store(study.results)) == expected
        assert name == "ingest" or not find_files_with_id(sample_id, study.cohort, study.results)
    assert kill_at >= 5


def test_full_disk_fails_and_leaves_store_unchanged(study):
    arguments, before = prepare_ingest(study, 2), read_directory(study.cohort)
    assert wait_for_exit(start_command(*arguments, max_file_size=5000)) == 1
    assert {path: content for path, content in read_directory(study.cohort).items() if content} == {
        path: content for path, content in before.items() if content
    }


@pytest.mark.parametrize("file_format", ["tsv", "parquet"])
def test_full_disk_leaves_earlier_export_unchanged(study, tmp_path, file_format):
    arguments = ("export", study.results, "--tables", "segments", "--out", tmp_path / "out", "--format", file_format)
    assert main(list(map(str, arguments))) == 0
    before = read_directory(tmp_path / "out")
    assert wait_for_exit(start_command(*arguments, "--overwrite", max_file_size=2000)) == 1
    assert read_directory(tmp_path / "out") == before


def test_each_concurrent_ingest_commits_or_fails(study):
    study.add_batch().add_batch()
    writers = {number: start_command(*prepare_ingest(study, number)) for number in (2, 3, 4)}
    stored = [1, *(number for number, process in writers.items() if wait_for_exit(process) == 0)]
    assert len(stored) > 1
    batches = cnvscale.query(study.cohort, "select count(distinct batch) from samples").item()
    assert batches == len(stored)
    assert read_store(study.cohort)
