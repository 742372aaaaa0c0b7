"""A thread pool for kernels, which release the GIL."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

import joblib

from .validation import require_integer

_MAX_JOBS = 1024


def count_workers(jobs: int | None) -> int:
    """Return the worker count for `jobs`: None and -1 mean all usable cores."""
    if jobs is None or jobs == -1:
        return _count_usable_cores(os.getpid(), os.environ.get("LOKY_MAX_CPU_COUNT"))
    return require_integer("jobs", jobs, 1, _MAX_JOBS)


@cache
def _count_usable_cores(process_id: int, cpu_limit: str | None) -> int:
    """Apply the container's CPU quota. That reads files; the arguments are the cache key."""
    return min(int(joblib.cpu_count()), _MAX_JOBS)


@cache
def _get_thread_pool(process_id: int) -> ThreadPoolExecutor:
    """Return the pool of `process_id`: a forked child does not inherit its parent's threads."""
    return ThreadPoolExecutor(_MAX_JOBS, f"teamgp-{process_id}")


def run_parallel(
    function: Callable[[int, int], object], item_count: int, chunk_size: int, jobs: int
) -> None:
    """Call `function(start, stop)` on chunks of `range(item_count)`, on up to `jobs` threads.

    Choose `chunk_size` so that a call takes 0.1 to 100 ms: Ctrl-C is handled between calls.
    """
    if jobs == 1 or item_count <= chunk_size:
        for start in range(0, item_count, chunk_size):
            function(start, min(start + chunk_size, item_count))
        return
    chunk_starts = iter(range(0, item_count, chunk_size))
    stopped = threading.Event()

    def run_chunks() -> None:
        try:
            while not stopped.is_set() and (start := next(chunk_starts, None)) is not None:
                function(start, min(start + chunk_size, item_count))
        finally:
            stopped.set()

    extra_thread_count = min(jobs, -(-item_count // chunk_size)) - 1
    futures = [_get_thread_pool(os.getpid()).submit(run_chunks) for _ in range(extra_thread_count)]
    try:
        run_chunks()
    finally:
        started = [future for future in futures if not future.cancel()]
        wait(started)
    for future in started:
        future.result()
