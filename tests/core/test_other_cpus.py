"""Results do not depend on the CPU that the code is compiled for."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import numpy as np
from teamgp.gp_agents import bundled_names, evolve, rollout, TableTransport
from teamgp.regression import TeamRegressor

print(evolve(TableTransport(), generations=3).policy.to_toml())
for name in bundled_names():
    if name.startswith("transport"):
        played = rollout(name, range(100), level=name.partition("-")[2] or "paper")
        print(played.ticks.tolist(), played.returns.tolist())

X = np.random.default_rng(0).uniform(1, 3, (200, 3))
y = X[:, 0] * X[:, 1] + X[:, 2] / (1 + X[:, 0]) + np.random.default_rng(1).normal(0, 0.1, 200)
functions = ("+", "-", "*", "/", "sin", "exp", "log", "sqrt")
model = TeamRegressor(functions=functions, generations=3, random_state=0).fit(X, y)
print(model.formulas(), model.predict(X).tolist())
"""


@pytest.mark.recompiles
def test_generic_cpu_gives_hosts_rollouts_and_fit():
    def run_script(**variables):
        command = [sys.executable, "-c", SCRIPT]
        return subprocess.check_output(command, env=os.environ | variables, text=True)

    on_host = run_script()
    assert "[[members]]" in on_host
    assert run_script(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="") == on_host
