"""Choose and start the runtime of a command."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from cnvscale.options.base import RunOptions
from cnvscale.runtime.shards import Runtime, ThreadRuntime


@contextmanager
def open_runtime(options: RunOptions, *, force_local: bool = False) -> Iterator[Runtime]:
    """Use Ray if `options` request it or inside a Ray job, unless `force_local`. Otherwise use threads.

    Threads are the default because Ray takes longer to start than most scans take.
    """
    core_count = options.threads or os.process_cpu_count() or 1
    # BLAS threads would compete with the shards, and make floating-point sums depend on the core count.
    with threadpool_limits(1):
        if not force_local and (address := options.ray_address):
            from cnvscale.runtime.ray_tasks import connect_to_cluster

            with connect_to_cluster(address, core_count) as runtime:
                yield runtime
        else:
            pool = ThreadPoolExecutor(core_count)
            try:
                yield ThreadRuntime(pool, core_count)
            finally:
                pool.shutdown(cancel_futures=True)
