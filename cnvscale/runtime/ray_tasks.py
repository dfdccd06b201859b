"""Run shards as Ray tasks. Ray is imported late, because it reads its settings on import."""

import logging
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from cnvscale.errors import InputError
from cnvscale.runtime.loopback import restrict_to_loopback
from cnvscale.runtime.shards import Runtime, Submitter

# Each task has one core, and these libraries would otherwise each use all the cores of its node.
_ONE_THREAD = dict.fromkeys(("POLARS_MAX_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_EXTRA_TASK_COUNT = 4
"""The autoscaler adds nodes only while tasks are pending."""
_STOP_TIMEOUT_SECONDS = 60
"""A task that outlasts this cannot start a write, because its lease has ended."""


@lru_cache(maxsize=1)
def _fetch_shared(reference: Any) -> Any:
    """Deserialize the shared inputs once per worker, so that their caches last between tasks."""
    import ray

    return ray.get(reference)


def _run_shard(shard: Callable[[Any, Any], Any], shared: list[Any], item: Any) -> Any:
    try:
        return shard(_fetch_shared(*shared), item)
    except InputError as error:
        return error  # If raised, Ray would wrap the message in a remote traceback.


def _find_missing_path(paths: list[Path], _: None) -> Path | None:
    return next((path for path in paths if not path.exists()), None)


class RayRuntime(Runtime):
    """Runs each shard as a Ray task with one core, `gpu_fraction` of a GPU and the variables in `environment`."""

    def __init__(self, environment: dict[str, str], can_autoscale: bool, gpu_fraction: float = 0) -> None:
        import ray

        self.environment, self.can_autoscale = environment, can_autoscale
        # With a GPU, the default `max_calls=1` would start a process and initialize CUDA for each task.
        decorate = ray.remote(num_cpus=1, num_gpus=gpu_fraction, max_calls=0, runtime_env={"env_vars": environment})
        self._remote_function: Any = decorate(_run_shard)

    def count_resource(self, name: str) -> int:
        """Return the cluster's current total of a resource, such as `CPU` or `GPU`."""
        import ray

        return int(ray.cluster_resources().get(name, 0))

    def validate_shared_paths(self, paths: Iterable[Path]) -> None:
        """Raise InputError unless `paths` exist on every live node that has a CPU."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        shared = [ray.put(list(paths))]
        tasks = [
            self._remote_function.options(
                num_cpus=0, num_gpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
            ).remote(_find_missing_path, shared, None)
            for node in nodes
        ]
        for node, missing_path in zip(nodes, ray.get(tasks), strict=True):
            if missing_path:
                raise InputError(
                    f"The worker {node['NodeManagerHostname']} cannot see {missing_path}. "
                    "Use a volume that every node mounts at the same path, or s3://."
                )

    @property
    def worker_count(self) -> int:  # type: ignore[override]
        """The cluster's current core count, plus a margin that triggers autoscaling."""
        return self.count_resource("CPU") + _EXTRA_TASK_COUNT

    def _create_submitter(self, shard: Callable[[Any, Any], Any], shared: Any) -> Submitter:
        import ray

        references = [ray.put(shared)]  # Inside a list, it reaches the task as a reference.
        return partial(self._remote_function.remote, shard, references)

    def _wait_for_result(self, task: Any) -> Any:
        import ray

        if isinstance(result := ray.get(task), InputError):
            raise result
        return result

    def _stop_tasks(self, tasks: Collection[Any]) -> None:
        """Wait, unless the user interrupts. `ray.cancel` can abort the driver if a task ends meanwhile."""
        import ray

        if isinstance(sys.exception(), KeyboardInterrupt):
            return
        with suppress(ray.exceptions.RayError, ConnectionError):  # A lost cluster must not hide the original error.
            ray.wait(list(tasks), num_returns=len(tasks), timeout=_STOP_TIMEOUT_SECONDS, fetch_local=False)


@contextmanager
def connect_to_cluster(address: str, core_count: int) -> Iterator[RayRuntime]:
    """Join the cluster at `address`, or start one if that is `local`. An existing connection is used and left open."""
    is_local = address == "local"
    with ExitStack() as stack:
        worker_environment = stack.enter_context(restrict_to_loopback()) if is_local else {}
        # Under `uv run`, Ray would upload the working directory, including any cohort in it.
        os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
        import ray

        if not ray.is_initialized():
            settings: dict[str, Any] = {"num_cpus": core_count, "include_dashboard": False} if is_local else {}
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **settings)
            except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
                raise InputError(f"Could not use the Ray cluster at {address!r}: {error}") from None
            stack.callback(ray.shutdown)
        yield RayRuntime(_ONE_THREAD | worker_environment, can_autoscale=not is_local)
