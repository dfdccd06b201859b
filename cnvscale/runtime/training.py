"""Run a plain torch training loop: directly for one device, and under Ray Train for several."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import torch

from cnvscale.errors import InputError
from cnvscale.locations import Location, S3Url
from cnvscale.methods.cuda import find_gpu_error
from cnvscale.methods.workers import Weights, WorkerGroup, select_device
from cnvscale.runtime.ray_tasks import RayRuntime
from cnvscale.runtime.shards import Runtime
from cnvscale.store.files.directories import open_directory

log = logging.getLogger(__name__)

_STATE_FILE_NAME = "state.pt"
_MAX_RESTARTS = 3
_SHARD_GPU_FRACTION = 0.25


def select_shard_runtime(runtime: Runtime, requested_device: str) -> tuple[str, Runtime]:
    """Resolve `requested_device` where the shards run. Return the device, and a runtime whose shards have one."""
    if not isinstance(runtime, RayRuntime):
        return select_device(requested_device), runtime
    gpu_runtime = RayRuntime(runtime.environment, runtime.can_autoscale, _SHARD_GPU_FRACTION)
    if not (gpu_count := runtime.count_resource("GPU")) and runtime.can_autoscale and requested_device == "cuda":
        log.warning("The cluster has no GPU yet. The network will wait until one joins.")
        return "cuda", gpu_runtime

    def find_worker_error() -> str | None:
        return next(gpu_runtime.map_shards(lambda *_: find_gpu_error(), None, [None], "Checking the GPU"))

    device = select_device(requested_device, gpu_count, find_worker_error)
    return device, gpu_runtime if device == "cuda" else runtime


class Trainer:
    """Trains on `worker_count` devices. Every node must be able to write checkpoints to `storage`."""

    def __init__(self, runtime: Runtime, worker_count: int, device: str, storage: Location) -> None:
        self._worker_count, self._storage = worker_count, storage
        self._cluster: RayRuntime | None = None
        self.device, self.shard_runtime = select_shard_runtime(runtime, device)
        """For many small fits, each on one device."""
        if not isinstance(runtime, RayRuntime):
            return
        resource = "GPU" if self.device == "cuda" else "CPU"
        if not runtime.can_autoscale and (available := runtime.count_resource(resource)) < worker_count:
            raise InputError(f"--workers {worker_count} needs as many {resource}s, and there are {available}.")
        if worker_count > 1 or self.device == "cuda":
            self._cluster = runtime
            if isinstance(storage, Path):
                runtime.validate_shared_paths([storage.parent])

    def train[Shared](self, loop: Callable[[Shared, WorkerGroup], Weights], shared: Shared) -> Weights:
        """Run `loop(shared, workers)` on every worker, and return the weights of rank 0."""
        if self._cluster is None:
            return loop(shared, WorkerGroup(self.device))
        import ray
        from ray.train import CheckpointConfig, FailureConfig, RunConfig, ScalingConfig
        from ray.train.torch import TorchTrainer

        name = f"training-{uuid4().hex}"  # A run with an earlier run's name would silently resume that one.
        directory, run_path = open_directory(self._storage.parent), f"{self._storage.name}/{name}"
        directory.create_directory(run_path)  # Ray would let other users read the checkpoints.
        run_config = RunConfig(  # type: ignore[call-arg]
            name=name,
            storage_path=str(self._storage).removeprefix("s3://"),
            storage_filesystem=_create_s3_filesystem() if isinstance(self._storage, S3Url) else None,
            failure_config=FailureConfig(max_failures=_MAX_RESTARTS),
            checkpoint_config=CheckpointConfig(num_to_keep=1),
            worker_runtime_env={"env_vars": self._cluster.environment},
        )
        scaling = ScalingConfig(num_workers=self._worker_count, use_gpu=self.device == "cuda")
        inputs = {"loop": loop, "shared": ray.put(shared)}
        try:
            trainer = TorchTrainer(_run_worker, train_loop_config=inputs, scaling_config=scaling, run_config=run_config)
            return _load_state(trainer.fit().checkpoint)["result"]
        finally:
            directory.delete_files(directory.list_paths(run_path))


def _create_s3_filesystem() -> Any:
    """Set the region explicitly, or PyArrow would query AWS for it even when the bucket is elsewhere."""
    from pyarrow.fs import S3FileSystem

    region = os.environ.get("AWS_REGION", "us-east-1")
    return S3FileSystem(region=region, endpoint_override=os.environ.get("AWS_ENDPOINT_URL"))


def _load_state(checkpoint: Any) -> dict[str, Any]:
    with checkpoint.as_directory() as directory:
        return torch.load(Path(directory) / _STATE_FILE_NAME, map_location="cpu", weights_only=True)


def _run_worker(inputs: dict[str, Any]) -> None:
    import ray

    workers = _RayWorkerGroup()
    saved_result = (workers.load_checkpoint() or {}).get("result")
    workers.save_checkpoint({"result": saved_result or inputs["loop"](ray.get(inputs["shared"]), workers)})


class _RayWorkerGroup(WorkerGroup):
    def __init__(self) -> None:
        import ray.train.torch

        super().__init__(str(ray.train.torch.get_device()))
        self.rank, self.world_size = torch.distributed.get_rank(), torch.distributed.get_world_size()

    def all_reduce(self, tensors: list[torch.Tensor]) -> None:
        """Sum the tensors over workers, in place, with one collective call."""
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        torch.distributed.all_reduce(flat)
        for tensor, total in zip(tensors, torch.split(flat, [tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(total.view_as(tensor))

    def load_checkpoint(self) -> dict[str, Any] | None:
        """Return the state that was saved before a restart, if any."""
        import ray.train

        checkpoint = ray.train.get_checkpoint()
        return _load_state(checkpoint) if checkpoint else None

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        """Save the state of rank 0. Every worker must call this."""
        import ray.train

        with TemporaryDirectory() as directory:
            if self.rank == 0:
                torch.save(state, Path(directory) / _STATE_FILE_NAME)
            ray.train.report({}, checkpoint=ray.train.Checkpoint.from_directory(directory) if self.rank == 0 else None)
