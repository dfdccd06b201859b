"""A failed map leaves no task queued or running."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cnvscale.runtime.shards import ThreadRuntime


def test_failure_cancels_queued_shards_and_waits_for_running_ones(monkeypatch):
    is_running, is_last_cancelled, finished = threading.Event(), threading.Event(), []

    def run_shard(_, item):
        if item == 0:
            raise ValueError("Injected failure.")
        is_running.set()
        is_last_cancelled.wait(5)
        finished.append(item)

    with ThreadPoolExecutor(1) as pool:
        submit = pool.submit

        def submit_and_watch(shard, shared, item):
            future = submit(shard, shared, item)
            if item == 3:
                future.add_done_callback(lambda _: is_last_cancelled.set())
                assert is_running.wait(60)
            return future

        monkeypatch.setattr(pool, "submit", submit_and_watch)
        with pytest.raises(ValueError, match="Injected"):
            list(ThreadRuntime(pool, worker_count=2).map_shards(run_shard, None, range(8), ""))
        assert finished == [1]
    assert finished == [1]
