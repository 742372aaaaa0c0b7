"""Compiling in worker processes."""

import subprocess
import sys

import pytest

from teamgp.core.compiler import workers
from teamgp.core.compiler.jit import kernel
from teamgp.gp_agents import rollout
from teamgp.gp_agents.programs.fused import episodes


@pytest.mark.parametrize("level", ["paper", "warehouse"])
def test_precompiled_signature_is_the_one_that_rollout_calls(level):
    rollout("transport", range(64), level=level, jobs=1)
    signatures = episodes.play_in_lanes.signatures
    episodes.compile_lanes_kernel(level)
    assert episodes.play_in_lanes.signatures == signatures


def miss_cache():
    scope = {"__name__": "teamgp.generated"}
    exec("def add_one(x): return x + 1", scope)
    workers.numba.njit(scope["add_one"])(1)


def test_workers_start_only_at_a_cache_miss_and_may_fail(tmp_path):
    calls, directory = [], tmp_path / "it's new"
    functions = [calls.append, workers.os.makedirs, miss_cache]
    with workers.compile_in_workers(functions, str(directory)):
        pass
    assert not calls
    assert not directory.exists()
    with workers.compile_in_workers(functions, str(directory)):
        miss_cache()
    assert calls == [str(directory)]
    assert directory.exists()


def test_interrupt_kills_the_workers(monkeypatch):
    worker = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    monkeypatch.setattr(workers, "_start_worker", lambda *_: worker)

    def interrupt_compilation():
        with workers.compile_in_workers([print, print], ""):
            miss_cache()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupt_compilation()
    assert worker.returncode not in (None, 0)


def test_kernel_without_a_cache_directory_starts_no_workers(monkeypatch):
    def fail(_):
        raise RuntimeError("no locator available")

    monkeypatch.setattr("teamgp.core.compiler.jit.KernelCache", fail)
    assert not workers.can_compile_in_workers(kernel(lambda: 0))
