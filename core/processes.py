"""The process pool: local processes, or the workers of a Dask cluster."""

import importlib
import random
import sys
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import joblib

from .threads import count_workers
from .validation import import_extra

Result = TypeVar("Result")
_FILES_FOR_WORKERS: list[Path] = []


def import_for_workers(module_name: str) -> ModuleType:
    """Import a module. If it is a user's single file, clusters will receive a copy of it.

    They also receive the files in its directory that it imports.
    """
    loaded_before = set(sys.modules) - {module_name}
    module = importlib.import_module(module_name)
    directory = Path(getattr(module, "__file__", None) or "").parent
    if str(directory) not in sysconfig.get_paths().values():
        # A module moves to the end of sys.modules as its import ends, so dependencies come first.
        for name in [name for name in sys.modules if name not in loaded_before]:
            path = directory / f"{name}.py"
            if getattr(sys.modules[name], "__file__", None) == str(path):
                _FILES_FOR_WORKERS.append(path)
    return module


class ProcessPool:
    """Runs calls in `jobs` local processes, or on the Dask scheduler at the address `cluster`."""

    def __init__(self, jobs: int | None, cluster: str | None) -> None:
        self._jobs, self.is_cluster = count_workers(jobs), bool(cluster)
        if cluster:
            self._distributed = import_extra("distributed", "cluster")
            self._client = self._distributed.Client(cluster, set_as_default=False)
            for path in _FILES_FOR_WORKERS:
                # A plugin also reaches the workers that start later.
                plugin = self._distributed.UploadFile(str(path))
                self._client.register_plugin(plugin, name=f"teamgp-{path.name}")

    @property
    def worker_count(self) -> int:
        """How many calls can run at once."""
        return max(1, sum(self._client.nthreads().values())) if self.is_cluster else self._jobs

    def run_unordered(self, calls: Sequence[Callable[[], Result]]) -> Iterator[tuple[int, Result]]:
        """Yield each call's index and result as it ends. Dask repeats a call if its worker dies."""
        if not self.is_cluster:
            parallel = joblib.Parallel(
                self._jobs, "loky", return_as="generator_unordered", max_nbytes=None, batch_size=1
            )
            yield from parallel(joblib.delayed(_run_call)(*item) for item in enumerate(calls))
            return
        submit = self._client.submit
        futures = [submit(_run_call_on_dask, *item, pure=False) for item in enumerate(calls)]
        for future in self._distributed.as_completed(futures, loop=self._client.loop):
            yield future.result()

    def close(self) -> None:
        """Disconnect from the cluster. Local processes are kept for the next pool."""
        if self.is_cluster:
            self._client.close()


def _run_call(index: int, call: Callable[[], Any]) -> tuple[int, Any]:
    return index, call()


def _run_call_on_dask(index: int, call: Callable[[], Any]) -> tuple[int, Any]:
    # A worker's event loop calls `random.sample` to estimate the size of each message. With a
    # generator of its own, it cannot disturb a call that has seeded the global one.
    vars(importlib.import_module("dask.sizeof"))["random"] = random.Random()
    return _run_call(index, call)
