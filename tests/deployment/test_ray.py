"""Shards and training on Ray clusters that are restricted to loopback."""

import sys
from importlib.util import find_spec
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import cnvscale
from cnvscale.store.snapshot import Snapshot
from tests.support.cluster import run_ray_script
from tests.support.split_cohorts import export_all_summaries


def test_multi_node_cluster_matches_threads(tmp_path, write_file):
    cnvscale.simulate(tmp_path, people=3000, batches=2, traits=24, quantitative_traits=1)
    inputs = {"calls": tmp_path / "calls.tsv", "samples": tmp_path / "samples.tsv", "build": "hg19"}
    unknown_calls = write_file("unknown.csv", "id,chr,start,end,type\nnobody,1,1,5000,DEL\n")
    ids = pl.read_csv(inputs["samples"], separator="\t")["sample_id"]
    pl.DataFrame({"ID1": ids[:500], "ID2": ids[500:1000], "Kinship": 0.25}).write_csv(kinship := tmp_path / "kin.csv")
    analyses = [
        ("scan", {"trait": "disease_1,disease_2", "permutations": 3000}),
        ("scan", {"trait": "disease_1,measure", "covariates": "age,pc1", "permutations": 600, "by_sex": True}),
        ("scan", {"trait": "disease_*", "windows": 1_000_000, "permutations": 0, "max_p": 0.01}),
        ("scan", {"trait": "disease_1,measure", "kinship": kinship, "permutations": 600}),
        ("peaks", {"trait": "disease_1", "permutations": 600}),
        ("burden", {"trait": "disease_1"}),
    ]
    commands = [
        ("ingest", inputs | {"cohort": tmp_path / "cohort"}),
        ("ingest", inputs | {"cohort": tmp_path / "cohort", "calls": unknown_calls}),
        *(
            (name, options | {"cohort": tmp_path / "cohort", "out": tmp_path / str(index)})
            for index, (name, options) in enumerate(analyses)
        ),
    ]
    report = run_ray_script("run_on_three_nodes", commands)
    assert report["nodes"] == 2
    error = report["errors"].pop(1)
    assert error.startswith(str(unknown_calls))  # With no remote traceback.
    assert "not in the sample table" in error
    assert not any(report["errors"])

    for index, (name, options) in enumerate(analyses):
        for threads in (1, 2):
            on_threads = getattr(cnvscale, name)(**inputs, **options, threads=threads)
            on_ray = Snapshot.open(tmp_path / str(index))
            assert set(on_ray) == set(on_threads)
            for table, rows in on_ray.items():
                assert_frame_equal(rows, on_threads[table], check_exact=True)


def test_meta_analysis_on_ray_matches_threads(tmp_path):
    directories = export_all_summaries(tmp_path, trait="disease,measure,event,age")
    commands = [("meta_analyze", {"summaries": directories, "out": tmp_path / "ray"})]
    assert run_ray_script("run_on_three_nodes", commands)["errors"] == [None]
    on_threads = cnvscale.meta_analyze(directories)
    for table, rows in Snapshot.open(tmp_path / "ray").items():
        assert_frame_equal(rows, on_threads[table], check_exact=True)


def test_ray_workers_write_partitions_despite_retries_failures_and_missing_mounts(tmp_path):
    assert run_ray_script("write_partitions_on_ray", tmp_path) == [0, 8]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["failed", "hidden", "killed", "retried"]
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "retried").rglob("*")} == {0o600, 0o700}


def test_failure_waits_for_the_other_ray_tasks(tmp_path):
    assert run_ray_script("list_markers_after_failure", tmp_path) == ["ended_1"]


def test_local_cluster_uses_loopback_and_workers_keep_home():
    assert run_ray_script("describe_local_worker") == ["127.0.0.1", str(Path.home()), "1", str(Path.home())]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_rejects_path_that_workers_cannot_access(write_file):
    calls = write_file("calls.csv", "id,chr,start,end,type\na,1,1,5000,DEL\n")
    error = run_ray_script("ingest_unshared_file", calls, {"samples_from_calls": True, "build": "hg19"})
    assert "cannot see /proc/self/fd/987" in error


def test_two_training_workers_match_one_and_resume_after_a_crash(tmp_path):
    difference, resumed_epoch = run_ray_script("train_on_two_workers", tmp_path)
    assert difference < 1e-3
    assert resumed_epoch == 100
    assert [path.name for path in tmp_path.iterdir()] == ["killed"]


def test_gpu_is_checked_on_a_worker_and_gpu_tasks_reuse_their_process():
    device, error, process_count = run_ray_script("use_cluster_with_unusable_gpu")
    assert (device, process_count) == ("cpu", 1)
    assert "cannot run on the GPU" in error


def test_head_does_not_probe_cloud_metadata():
    assert run_ray_script("count_metadata_requests") == [0, 1, "disabled"]


def test_ray_has_no_other_caller_of_its_metadata_probe():
    root = Path(find_spec("ray").origin).parent
    sources = {path.name: path.read_text(errors="ignore") for path in root.rglob("*.py")}
    uses = {name: text.count("get_cloud_from_metadata_requests(") for name, text in sources.items()}
    assert {name: count for name, count in uses.items() if count} == {"usage_lib.py": 3}
    assert 'expanduser("~/ray_bootstrap_config.yaml")' in sources["usage_stats_head.py"]
