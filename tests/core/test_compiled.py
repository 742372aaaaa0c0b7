"""The kernel cache, the compilation decorators and the thread pool."""

import os
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

import teamgp.envs  # noqa: F401 (registers the envs)
from teamgp.core.streams import mix_bits
from teamgp.core.threads import count_workers, run_parallel
from teamgp.gp_agents import rollout

CALLEE = "from teamgp.core.compiler.jit import inlined\n@inlined\ndef amount(): return {}\n"
CALLER = """from .callee import amount
from teamgp.core.compiler.jit import kernel
@kernel
def total(): return amount() + 1
"""
REPORT = "from toy.caller import total; print(total(), sum(total.stats.cache_hits.values()))"


@pytest.fixture
def package(tmp_path):
    """A package with our decorators, a kernel, and a callee in another file."""
    (directory := tmp_path / "toy").mkdir()
    (directory / "caller.py").write_text(CALLER)
    (directory / "callee.py").write_text(CALLEE.format(10))
    return directory


def run_kernel(package, before="", **variables):
    env = {
        key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")
    } | variables
    command = [sys.executable, "-B", "-c", before + REPORT]
    return subprocess.check_output(command, cwd=package.parent, env=env, text=True).split()


def test_cache_is_invalidated_by_change_in_imported_module(package):
    assert [run_kernel(package), run_kernel(package)] == [["11", "0"], ["11", "1"]]
    (package / "callee.py").write_text(CALLEE.format(20))
    assert run_kernel(package) == ["21", "0"]


@pytest.mark.parametrize(
    "line",
    [
        "from . import callee; amount = callee.amount",
        "from . import (\n    callee,\n)\namount = callee.amount",
        "from .inner import amount",
    ],
)
def test_every_form_of_import_is_in_cache_key(package, line):
    (package / "inner").mkdir()
    (package / "inner" / "__init__.py").write_text("from ..callee import amount\n")
    (package / "caller.py").write_text(CALLER.replace("from .callee import amount", line))
    assert run_kernel(package) == ["11", "0"]
    (package / "callee.py").write_text(CALLEE.format(20))
    assert run_kernel(package) == ["21", "0"]


@pytest.mark.parametrize(
    "damage", [lambda data: data[:50], lambda data: data[:-99] + bytes(9) + data[-90:]]
)
def test_corrupt_cache_file_is_recompiled(package, damage):
    run_kernel(package)
    (file,) = (package / "__pycache__").glob("*.nb?")
    file.write_bytes(damage(file.read_bytes()))
    assert [run_kernel(package), run_kernel(package)] == [["11", "0"], ["11", "1"]]


def test_failed_cache_write_neither_raises_nor_keeps_stale_code(package):
    pytest.importorskip("resource")
    run_kernel(package)
    (package / "callee.py").write_text(CALLEE.format(20))
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)); "
    assert [run_kernel(package, full_disk), run_kernel(package)] == [["21", "0"]] * 2


def test_bounds_checked_kernel_is_cached_separately(package):
    (package / "callee.py").write_text(CALLEE.format("0"))
    (package / "caller.py").write_text(
        CALLER.replace("total(): return amount() + 1", "total(array): return array[amount() + 1]")
    )
    out_of_bounds = (
        "import numpy; from toy.caller import total\n"
        "try: print(total(numpy.arange(2)[:1]))\n"
        "except IndexError: print('IndexError')\n"
        "raise SystemExit\n"
    )
    assert run_kernel(package, out_of_bounds) == ["1"]
    assert run_kernel(package, out_of_bounds, NUMBA_BOUNDSCHECK="1") == ["IndexError"]
    assert run_kernel(package, out_of_bounds) == ["1"]


def test_calling_inlined_function_from_python_is_error():
    with pytest.raises(TypeError, match="only compiled code can call mix"):
        mix_bits(np.uint64(1))


def test_count_workers_respects_cpu_limit(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert count_workers(None) == count_workers(-1) == 1


def test_kernel_compiles_without_writable_cache_directory(package):
    (package / "__pycache__").touch()  # a file with the directory's name blocks even root
    blocked = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(package / "__pycache__"))
    assert [run_kernel(package, **blocked), run_kernel(package, **blocked)] == [["11", "0"]] * 2


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_children_can_use_threads_after_their_parent_did():
    expected = rollout("transport", range(1500), jobs=2).ticks.sum()

    class Rolling(gymnasium.Wrapper):
        def count_ticks(self):
            return rollout("transport", range(1500), jobs=2).ticks.sum()

    makers = [lambda: Rolling(gymnasium.make("teamgp/TableTransport-v0"))] * 2
    envs = gymnasium.vector.AsyncVectorEnv(makers, context="fork")
    envs.reset(seed=0)
    assert envs.step(np.ones((2, 4), int))[0].shape == (2, 4, 32)
    assert envs.call("count_ticks") == (expected, expected)
    envs.close()


def test_run_parallel_covers_range_once_and_propagates_errors():
    counts = np.zeros(1000, int)

    def count(first, last):
        counts[first:last] += 1

    run_parallel(count, 1000, 7, 3)
    assert (counts == 1).all()
    with pytest.raises(ZeroDivisionError):
        run_parallel(lambda first, last: 1 / (first - 700), 1000, 7, 3)
