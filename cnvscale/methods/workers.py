"""The interface between a training loop and its devices. `runtime.training` implements it for Ray Train."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from cnvscale.errors import InputError
from cnvscale.methods.cuda import find_gpu_error

log = logging.getLogger(__name__)

Weights = dict[str, torch.Tensor]
_GPU_REMEDY = "Install a torch build that supports the GPU and its driver"


class WorkerGroup:
    """A data-parallel group of one worker. A loop selects its shard by `rank` and sums gradients with `all_reduce`."""

    rank = 0
    world_size = 1

    def __init__(self, device: str = "cpu") -> None:
        self.device = torch.device(device)
        torch.set_num_threads(1)  # Parallelism comes from shards and workers.

    def all_reduce(self, tensors: list[torch.Tensor]) -> None:
        """Replace each tensor by its sum over the workers."""

    def load_checkpoint(self) -> dict[str, Any] | None:
        """Return the last saved state after a worker failure, or None on the first attempt."""
        return None

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        """Save `state`, which holds only tensors and plain values. Every worker must call this at the same points."""


@contextmanager
def preserve_thread_count() -> Iterator[None]:
    """Restore torch's thread count, which `WorkerGroup` sets to 1 for the whole process."""
    thread_count = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


def select_device(
    requested: str, cluster_gpu_count: int | None = None, find_error: Callable[[], str | None] = find_gpu_error
) -> str:
    """Resolve `requested` to `cpu` or `cuda`. If `cluster_gpu_count` is None, use this machine's GPUs.

    `find_error` runs `find_gpu_error` on one of those GPUs.
    """
    if requested == "cpu":
        return "cpu"
    # Unlike `is_available`, `device_count` includes a GPU whose driver is too old.
    if not (torch.cuda.device_count() if cluster_gpu_count is None else cluster_gpu_count):
        if requested == "auto":
            return "cpu"
        subject = f"torch {torch.__version__} detects" if cluster_gpu_count is None else "the cluster has"
        raise InputError(f"--device cuda requires a GPU, but {subject} none. Pass --device cpu.")
    if (error := find_error()) is None:
        return "cuda"
    if requested == "cuda":
        raise InputError(f"--device cuda was passed, but {error}. {_GPU_REMEDY}, or pass --device cpu.")
    log.warning("Using the CPU, because %s. %s to use it.", error, _GPU_REMEDY)
    return "cpu"
