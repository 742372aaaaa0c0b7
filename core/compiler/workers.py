"""Fills the disk cache from worker processes, since Numba compiles one function at a time.

The workers are new interpreters, so they never import the user's script. If one fails, this
process compiles whatever the cache lacks.
"""

import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numba

from .cache import KernelCache
from .jit import notify_first_compilation


def compile_for_arguments(kernel: Any, arguments: Sequence[Any]) -> None:
    """Compile `kernel` for the types of `arguments`, without running it."""
    kernel.compile(tuple(map(numba.typeof, arguments)))


def can_compile_in_workers(kernel: Any) -> bool:
    """Whether `kernel` has a writable cache, and this process is not itself a worker."""
    has_cache = isinstance(getattr(kernel, "_cache", None), KernelCache)
    return has_cache and multiprocessing.parent_process() is None


def _start_worker(function: Callable[[str], None], argument: str) -> subprocess.Popen[bytes]:
    code = f"from {function.__module__} import {function.__name__} as run; run({argument!r})"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    null = subprocess.DEVNULL
    command = [sys.executable, "-P", "-c", code]
    return subprocess.Popen(command, stdin=null, stdout=null, stderr=null, env=environment)


@contextmanager
def compile_in_workers(functions: Sequence[Callable[[str], None]], argument: str) -> Iterator[None]:
    """If the block misses the cache, call each of `functions` with `argument`, and wait for all.

    The first runs in this process after the block. Each other starts in a worker at the miss. An
    exception, such as Ctrl-C, kills the workers.
    """
    workers: list[subprocess.Popen[bytes]] = []

    def start_workers() -> None:
        for function in functions[1:]:
            with suppress(OSError):
                workers.append(_start_worker(function, argument))

    try:
        with notify_first_compilation(start_workers):
            yield
        if workers:
            functions[0](argument)
        for worker in workers:
            worker.wait()
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
