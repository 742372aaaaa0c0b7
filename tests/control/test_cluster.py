"""Evolution on a Dask cluster equals the local run."""

import sys

import gymnasium
import pytest

from teamgp.cli.options import _import_all
from teamgp.core import processes
from teamgp.gp_agents import evolve

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)

STATE_MODULE = "STATE = {}\n"
ENV_MODULE = """
import random
import threading
import time

import gymnasium
import numpy as np
from shared_state import STATE


class SharedStateEnv(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        STATE["thread"] = threading.get_ident()
        STATE["x"] = self.np_random.uniform(-3, 3)
        return np.array([STATE["x"]]), {}

    def step(self, action):
        # Without this, threads that interfere would only sometimes change the result.
        assert STATE["thread"] == threading.get_ident()
        STATE["x"] += float(action[0]) + random.random()
        time.sleep(5e-4)
        return np.array([STATE["x"]]), -abs(STATE["x"]), False, False, {}


gymnasium.register("SharedState-v0", "user_env:SharedStateEnv", max_episode_steps=10)
"""


@pytest.mark.slow
def test_imported_files_reach_worker_whose_threads_play_one_at_a_time(tmp_path, monkeypatch):
    (tmp_path / "shared_state.py").write_text(STATE_MODULE)
    (tmp_path / "user_env.py").write_text(ENV_MODULE)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(processes, "_FILES_FOR_WORKERS", [])
    options = {"generations": 2, "population": 12, "cases": 2, "validation_cases": 4, "jobs": 1}
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    # The worker starts before the import, so that it does not inherit the directory in sys.path.
    with distributed.LocalCluster(n_workers=1, threads_per_worker=4, **addresses) as cluster:
        _import_all([str(tmp_path / "user_env.py")])
        try:
            expected = evolve("SharedState-v0", "breeding", **options)
            run = evolve("SharedState-v0", "breeding", cluster=cluster.scheduler_address, **options)
        finally:
            del gymnasium.registry["SharedState-v0"], sys.modules["user_env"]
            del sys.modules["shared_state"]
    assert run.history == expected.history
