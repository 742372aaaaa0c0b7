"""Compiles the kernels of a first evolution run in parallel.

They form three groups with little shared code: the env's, the fused rollout's, and those that step
programs on observations. Each function takes a level that has the same kernel specializations.
"""

from contextlib import AbstractContextManager, nullcontext

import numpy as np

from ...core.compiler.workers import can_compile_in_workers, compile_in_workers
from ...envs.table_transport_v0 import parallel_env
from ...envs.transport.distances import lower_bounds
from ...envs.transport.observation import OBSERVATION_SIZE
from ...envs.transport.settings import WorldSettings
from .fused.episodes import compile_lanes_kernel
from .fused.kernels import play_in_lanes
from .policy import ProgramPolicy


def _compile_env_kernels(level: str) -> None:
    env = parallel_env(level=level)
    env.reset(seed=0)
    env.step(dict.fromkeys(env.agents, 0))
    lower_bounds(env.worlds)


def _compile_stepping_kernels(_: str) -> None:
    ProgramPolicy([{"tree": "STOP"}])(np.zeros((1, OBSERVATION_SIZE)))


def compile_in_parallel(settings: WorldSettings, jobs: int) -> AbstractContextManager[None]:
    """If the `with` block misses the kernel cache, compile the kernels for `settings` meanwhile."""
    if jobs == 1 or not can_compile_in_workers(play_in_lanes):
        return nullcontext()
    functions = _compile_env_kernels, compile_lanes_kernel, _compile_stepping_kernels
    return compile_in_workers(functions, "warehouse" if settings.is_extended else "paper")
