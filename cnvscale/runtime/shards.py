"""The interface between a command and its workers. A shard is a pure function of shared inputs and one item."""

import logging
import sys
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, override

from cnvscale.runtime.checkpoints import active_checkpoints

log = logging.getLogger(__name__)

_BAR_DELAY_SECONDS = 0.5
_LOG_INTERVAL_SECONDS = 5

type Submitter = Callable[[Any], Any]
"""Submits the task of one item, and returns the runtime's handle of it."""


class Runtime(ABC):
    """Runs shards on `worker_count` workers."""

    worker_count: int

    @abstractmethod
    def _create_submitter(self, shard: Callable[[Any, Any], Any], shared: Any) -> Submitter: ...

    @abstractmethod
    def _wait_for_result(self, task: Any) -> Any: ...

    def _stop_tasks(self, tasks: Collection[Any]) -> None:
        """Cancel or finish the queued tasks, and return when none is running."""
        return

    @cached_property
    def _pending_tasks(self) -> dict[Any, None]:
        """The tasks of all maps whose results have not been yielded, in the order of submission."""
        return {}

    @contextmanager
    def cancel_on_error(self) -> Iterator[None]:
        """If the block raises, stop the pending shards, so that none writes later."""
        try:
            yield
        except GeneratorExit:  # The garbage collector can close a map in any thread, and after the runtime's end.
            raise
        except BaseException:
            self._stop_tasks(self._pending_tasks)
            self._pending_tasks.clear()
            raise

    def map_shards[Shared, Item, Result](
        self,
        shard: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Iterable[Item],
        label: str,
        total: int | None = None,
    ) -> Iterator[Result]:
        """Yield `shard(shared, item)` for each item, in order. `label` and `total` describe the progress bar.

        At most `2 * worker_count` items are in flight, which bounds memory. If one raises, none still runs when the
        error propagates. For errors of the caller while it iterates, use `cancel_on_error`.
        """
        results = self._iterate_results(map(self._create_submitter(shard, shared), items))
        if isinstance(self, InlineRuntime):
            return results
        return _track_progress(results, label, len(items) if isinstance(items, Sized) else total)

    def map_resumable_shards[Shared, Item, Result](
        self, shard: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item], label: str
    ) -> Iterator[Result]:
        """Map shards that return an array or tables. A killed `cnvscale run` resumes after the finished ones."""
        compute = partial(self.map_shards, shard, shared, label=label)
        checkpoints = None if isinstance(self, InlineRuntime) else active_checkpoints.get()
        return checkpoints.resume_shards(label, items, compute) if checkpoints else compute(items)

    def map_in_process[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """Map a function whose inputs or results are too large to send to another process."""
        return map(function, items)

    def validate_shared_paths(self, paths: Iterable[Path]) -> None:
        """Raise InputError unless `paths` exist on every node that runs shards."""
        return

    def _iterate_results(self, tasks: Iterator[Any]) -> Iterator[Any]:
        queue: deque[Any] = deque()

        def submit_tasks(count: int) -> None:
            for task in islice(tasks, count):
                self._pending_tasks[task] = None
                queue.append(task)

        with self.cancel_on_error():
            submit_tasks(2 * self.worker_count)
            while queue:
                result = self._wait_for_result(queue[0])
                self._pending_tasks.pop(queue.popleft(), None)
                submit_tasks(1)
                yield result


class InlineRuntime(Runtime):
    """Runs shards in the calling thread with no progress or checkpoints, for work that is already inside a shard."""

    worker_count = 1

    def _create_submitter(self, shard: Callable[[Any, Any], Any], shared: Any) -> Submitter:
        return lambda item: partial(shard, shared, item)

    def _wait_for_result(self, task: Callable[[], Any]) -> Any:
        return task()


class ThreadRuntime(Runtime):
    """Runs shards on a thread pool."""

    def __init__(self, pool: ThreadPoolExecutor, worker_count: int) -> None:
        self._pool, self.worker_count = pool, worker_count

    def _create_submitter(self, shard: Callable[[Any, Any], Any], shared: Any) -> Submitter:
        return lambda item: self._pool.submit(shard, shared, item)

    def _wait_for_result(self, task: Future[Any]) -> Any:
        return task.result()

    @override
    def map_in_process[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        return self._pool.map(function, items)

    def _stop_tasks(self, tasks: Collection[Future[Any]]) -> None:
        wait([task for task in tasks if not task.cancel()])


def _track_progress[Result](results: Iterator[Result], label: str, total: int | None) -> Iterator[Result]:
    """Yield `results`, and report on standard error how many of `total` have arrived: as a bar, or as log lines."""
    if sys.stderr.isatty():
        yield from _track_with_bar(results, label, total)
        return
    log_time = time.monotonic()
    for count, result in enumerate(results, 1):
        if time.monotonic() - log_time > _LOG_INTERVAL_SECONDS:
            log.info("%s: %s shards done", label, f"{count} of {total}" if total else count)
            log_time = time.monotonic()
        yield result


def _track_with_bar[Result](results: Iterator[Result], label: str, total: int | None) -> Iterator[Result]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    start_time = time.monotonic()
    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(escape(label), total=total, visible=False)
        for result in results:
            progress.update(task, advance=1, visible=time.monotonic() - start_time > _BAR_DELAY_SECONDS)
            yield result
