"""Pickles from 0.2.0 open whole, and a new pickle names only public classes."""

import copy
import io
import json
import pickle
import subprocess
import sys
import tomllib
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

from teamgp.envs.table_transport_v0 import parallel_env
from teamgp.gp_agents import ProgramPolicy, TreePolicy, load_policy, rollout

RELEASE = Path(__file__).parents[1] / "fixtures" / "release-0.2.0"
EXPECTED = json.loads((RELEASE / "expected.json").read_text())
# scikit-learn warns about any estimator that another version of it pickled.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
PUBLIC_CLASSES = {"ProgramPolicy", "RegressionPolicy", "EnvPolicy", "TeamRegressor"}


class PublicUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith("teamgp.") or name in PUBLIC_CLASSES
        return super().find_class(module, name)


def load_versions(name):
    """Return the stored object, its copy through a new pickle, and any controller file of it."""
    if name.endswith(("custom", "unfitted")) and sys.version_info[:2] != (3, 11):
        pytest.skip("the pickle holds a primitive's bytecode, which only Python 3.11 can run")
    stored = pickle.loads((RELEASE / "pickles" / f"{name}.pickle").read_bytes())
    versions = [stored, PublicUnpickler(io.BytesIO(pickle.dumps(stored))).load()]
    path = RELEASE / "controllers" / f"{name}.toml"
    return versions + ([load_policy(path)] if path.exists() and "regressor" not in name else [])


def assert_same_file(policy, expected):
    assert tomllib.loads(policy.to_toml()) | {"format": 2} == tomllib.loads(expected["file"])


@pytest.mark.parametrize("name", ["robots", "robots-roles"])
def test_robot_programs_open(name):
    expected = EXPECTED["robots"][name]
    versions = load_versions(name)
    assert versions[0].name == versions[1].name == expected["name"]
    for policy in versions:
        assert_same_file(policy, expected)
        assert rollout(policy, range(8)).returns.tolist() == expected["returns"]


def test_custom_robot_primitive_opens_and_is_then_stored_by_value(tmp_path):
    # 0.2.0 stored a robot primitive by reference, so the first script must define the function.
    prelude = "import pickle, sys\nfrom teamgp.gp_agents import rollout\n"
    define = "def if_fixture_crowded(robot): return sum(robot.robots) >= 2\n"
    play = (
        "policy = pickle.load(open(sys.argv[1], 'rb'))\n"
        "print(rollout(policy, range(8)).ticks.tolist())\n"
        "pickle.dump(policy, open('new.pickle', 'wb'))\n"
    )
    for code, path in [(define, RELEASE / "pickles/robots-custom.pickle"), ("", "new.pickle")]:
        command = [sys.executable, "-c", prelude + code + play, path]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        assert json.loads(result.stdout) == EXPECTED["robots"]["robots-custom"]["ticks"]


@pytest.mark.parametrize("name", EXPECTED["formulas"])
def test_formulas_open(name):
    expected = EXPECTED["formulas"][name]
    for policy in load_versions(name):
        assert_same_file(policy, expected)
        assert policy(np.linspace(-2, 2, 7)[:, None]).tolist() == expected["outputs"]


@pytest.mark.parametrize("name", EXPECTED["envs"])
def test_env_policies_open(name):
    expected = EXPECTED["envs"][name]
    for policy in load_versions(name):
        assert (
            tomllib.loads(policy.to_toml())["members"] == tomllib.loads(expected["file"])["members"]
        )
        policy.reset(seed=0)
        for observation, action in expected["steps"]:
            actual = policy(observation)
            for key in action if isinstance(action, dict) else ():
                assert actual[key] == pytest.approx(action[key], abs=1e-6)
            assert isinstance(action, dict) or actual == pytest.approx(action, abs=1e-6)


@pytest.mark.parametrize("name", ["regressor", "regressor-ranges", "regressor-custom"])
def test_fitted_regressors_open(name):
    expected, rows = EXPECTED["regressors"][name], pd.DataFrame(EXPECTED["regressors"]["rows"])
    models = load_versions(name)
    if name == "regressor":
        models.append(joblib.load(RELEASE / "pickles/regressor.joblib"))
    for model in models:
        assert model.predict(rows).tolist() == expected["predictions"]
        assert model.formulas() == expected["formulas"]
        assert [[e.size, e.fitness, e.formula()] for e in model.front_] == expected["front"]
        assert model.front_.chosen == expected["chosen"]
        assert len(model.history_) == expected["history_length"]
        parameters = json.loads(json.dumps(model.get_params()))
        assert parameters | expected["parameters"] == parameters
        assert model.choose(0).predict(rows).shape == (5,)


def test_unfitted_regressor_opens():
    for model in load_versions("regressor-unfitted"):
        assert (model.get_params()["n_members"], model.loss) == (2, "huber")


class NoisyProgram(ProgramPolicy):
    def __init__(self, noise):
        super().__init__([{"tree": "RANDOM-MOVE"}], switch_after=3)
        self.noise = noise


class Identity(TreePolicy):
    task, inputs = "identity", ("a",)

    def act(self, observations):
        return self.value_of(self.team[0]["tree"], {"a": observations[..., 0]})


def test_subclass_keeps_its_attributes():
    policy = pickle.loads(pickle.dumps(NoisyProgram(0.25)))
    assert (type(policy), policy.noise, policy.switch_after) == (NoisyProgram, 0.25, 3)


def test_custom_controller_round_trips_and_opens_from_format_2():
    team = [{"tree": Identity.primitives.terminals.copy()}]
    migrated = Identity.__new__(Identity)
    migrated.__setstate__({"team": team, "name": "mine", "gain": 2, "_shape": (1, 1, 1)})
    policy = pickle.loads(pickle.dumps(migrated))
    assert (policy.name, policy.gain) == ("mine", 2)
    assert policy(np.array([[3.0], [4.0]])).tolist() == [3.0, 4.0]


def test_deep_copy_continues_the_episode():
    env, policy = parallel_env(), NoisyProgram(0.0)
    observations, _ = env.reset(seed=0)
    policy.reset(seed=0)
    policy(observations)
    duplicate = copy.deepcopy(policy)
    assert [duplicate(observations) for _ in range(5)] == [policy(observations) for _ in range(5)]
