"""Functions that the Ray tests run, each in a new process, because Ray reads its settings once on import."""

import json
import os
import signal
import sys
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pytest

import cnvscale
from cnvscale.locations import S3Url
from cnvscale.options.base import RunOptions
from cnvscale.runtime.factory import open_runtime
from cnvscale.runtime.loopback import restrict_to_loopback


def _describe_worker(delay_seconds, _):
    import ray

    time.sleep(delay_seconds)
    node = ray.get_runtime_context().get_node_id()
    return node, ray.util.get_node_ip_address(), os.environ["HOME"], os.environ["POLARS_MAX_THREADS"]


def run_on_three_nodes(commands):
    """Run the [name, options] pairs in `commands`. Return their errors and the number of nodes that run shards."""
    with restrict_to_loopback():
        from ray.cluster_utils import Cluster

        cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False})
        try:
            for _ in range(2):
                cluster.add_node(num_cpus=1, object_store_memory=200_000_000)
            with open_runtime(RunOptions(ray=cluster.address)) as runtime:
                nodes = {node for node, *_ in runtime.map_shards(_describe_worker, 0.3, range(12), "")}
                return {
                    "nodes": len(nodes),
                    "errors": [_run_command(name, options, cluster) for name, options in commands],
                }
        finally:
            cluster.shutdown()


def _run_command(name, options, cluster):
    try:
        getattr(cnvscale, name)(ray=cluster.address, **options)
    except cnvscale.InputError as error:
        return str(error)
    return None


def write_partitions_on_ray(directory, url=None):
    """Write partitions with a killed worker, a failing shard, and no access to the store. Count the driver's writes."""
    from cnvscale.pipeline import partitions
    from tests.support.partitions import assert_complete, fail_first_block, hide_store, kill_worker_once, write_blocks

    root, driver_write_counts = S3Url(url) if url else Path(directory), []
    with open_runtime(RunOptions(ray="local", threads=2)) as runtime:
        with pytest.raises(cnvscale.InputError, match="first block"):
            write_blocks(runtime, root / "failed", fail_first_block)
        assert_complete(write_blocks(runtime, root / "failed"))
        os.umask(0o077)  # Workers keep the earlier umask.
        for name, fault in (("retried", partial(kill_worker_once, Path(directory, "killed"))), ("hidden", hide_store)):
            with patch.object(partitions, "write_encoded_part", wraps=partitions.write_encoded_part) as write:
                assert_complete(write_blocks(runtime, root / name, fault))
            driver_write_counts.append(write.call_count)
    return driver_write_counts


def _fail_while_other_shard_runs(directory, item):
    """Fail item 0 once item 1 is running, which then takes a second to end."""
    started = Path(directory, f"started_{item}")
    if item == 0:
        while not Path(directory, "started_1").exists():
            time.sleep(0.01)
        raise cnvscale.InputError("Injected failure.")
    started.touch()
    time.sleep(1)
    started.rename(Path(directory, f"ended_{item}"))


def list_markers_after_failure(directory):
    """Return the marker files of the other shard at the time when a map raises."""
    with open_runtime(RunOptions(ray="local", threads=2)) as runtime:
        with pytest.raises(cnvscale.InputError, match="Injected"):
            list(runtime.map_shards(_fail_while_other_shard_runs, directory, range(2), ""))
        return sorted(path.name for path in Path(directory).iterdir())


def _create_ones(_, workers):
    import torch

    return {"ones": torch.ones(3)}


def train_with_storage(url):
    """Return weights that pass through a checkpoint at `url`."""
    with open_runtime(RunOptions(ray="local", threads=2)) as runtime:
        from cnvscale.runtime.training import Trainer

        return Trainer(runtime, 2, "cpu", S3Url(url)).train(_create_ones, None)["ones"].tolist()


def ingest_unshared_file(calls, options):
    """Return the error for a file descriptor that no worker has, which simulates a file on the driver's disk."""
    with Path(calls).open("rb") as file:
        try:
            cnvscale.ingest(calls=f"/proc/self/fd/{os.dup2(file.fileno(), 987)}", ray="local", threads=1, **options)
        except cnvscale.InputError as error:
            return str(error)


def describe_local_worker():
    """Return a worker's address, `HOME` and Polars thread count, and the driver's `HOME` afterwards."""
    for _ in range(2):  # A process must be able to start a second cluster.
        with open_runtime(RunOptions(ray="local", threads=1)) as runtime:
            ((_, *description),) = runtime.map_shards(_describe_worker, 0, [0], "")
    return [*description, os.environ["HOME"]]


@dataclass
class _CrashingWorkerGroup:
    """A proxy of a worker group that kills rank 1 once, after the checkpoint at epoch 100."""

    workers: Any
    marker: Path

    def __getattr__(self, name):
        return getattr(self.workers, name)

    def load_checkpoint(self):
        if (saved := self.workers.load_checkpoint()) and self.workers.rank == 0:
            self.marker.write_text(str(saved["epoch"]))
        return saved

    def save_checkpoint(self, state):
        self.workers.save_checkpoint(state)
        if self.workers.rank == 1 and state["epoch"] == 100 and not self.marker.exists():
            import ray.train

            ray.train.get_all_reported_checkpoints()  # Ray registers a checkpoint only at its next poll.
            self.marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)


def _train_with_crash(shared, workers):
    from cnvscale.methods.cnvdeep.fitting import train_network

    return train_network(shared[0], _CrashingWorkerGroup(workers, shared[1]))


def train_on_two_workers(directory):
    """Return the maximum difference from one worker's weights, despite a crash, and the epoch of resumption."""
    with open_runtime(RunOptions(ray="local", threads=2)) as runtime:
        import numpy as np

        from cnvscale.methods.cnvdeep.fitting import TrainingJob, train_network
        from cnvscale.methods.cnvdeep.network import Network
        from cnvscale.runtime.training import Trainer
        from tests.support.networks import make_small_problem

        start = Network.create_random(30, (5, 2), np.random.default_rng(0)).state_dict()
        job, marker = TrainingJob(make_small_problem().problem, start, np.ones(30), 120), Path(directory, "killed")
        one = Trainer(runtime, 1, "cpu", Path(directory)).train(train_network, job)
        two = Trainer(runtime, 2, "cpu", Path(directory)).train(_train_with_crash, (job, marker))
        return [max(float((one[name] - two[name]).abs().max()) for name in one), int(marker.read_text())]


def use_cluster_with_unusable_gpu():
    """Declare a GPU that does not exist. Return the `auto` device, `cuda`'s error and the GPU tasks' process count."""
    with restrict_to_loopback(), patch.dict(os.environ, CUDA_VISIBLE_DEVICES="99"):
        import ray

        from cnvscale.runtime.ray_tasks import RayRuntime
        from cnvscale.runtime.training import select_shard_runtime

        ray.init("local", num_cpus=1, num_gpus=1, include_dashboard=False)
        try:
            device, _ = select_shard_runtime(runtime := RayRuntime({}, False), "auto")
            with pytest.raises(cnvscale.InputError) as error:
                select_shard_runtime(runtime, "cuda")
            process_ids = RayRuntime({}, False, 1).map_shards(lambda *_: os.getpid(), None, range(4), "")
            return [device, str(error.value), len(set(process_ids))]
        finally:
            ray.shutdown()


def count_metadata_requests():
    """Count the mocked requests of the head's metadata probe, with and without the loopback settings."""
    with restrict_to_loopback(), patch("requests.Session.request", side_effect=OSError("mocked")) as request:
        from ray._common.usage import usage_lib

        usage_lib.get_cluster_config_to_report(str(Path("~/ray_bootstrap_config.yaml").expanduser()))
        restricted_count = request.call_count
        with patch.object(usage_lib, "get_cloud_from_metadata_requests", return_value="mocked") as probe:
            usage_lib.get_cluster_config_to_report(str(Path("~/absent.yaml").expanduser()))
        return [restricted_count, probe.call_count, os.environ["RAY_USAGE_STATS_REPORT_URL"]]


if __name__ == "__main__":
    name, arguments = sys.argv[1], json.loads(sys.argv[2])
    print("\n" + json.dumps(globals()[name](*arguments)))
