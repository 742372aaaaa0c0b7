"""Files and pickles in format 3 open whole, and the levels with several tables never change."""

import json
import pickle
import shutil
from pathlib import Path

import pandas as pd
import pytest

from teamgp.envs.table_transport_v0 import parallel_env
from teamgp.experiments import aggregate, evaluate
from teamgp.gp_agents import evolve, load_policy
from teamgp.regression import TeamRegressor

STORED = Path(__file__).parents[1] / "fixtures" / "format-3"
EXPECTED = json.loads((STORED / "expected.json").read_text())
EPISODES = json.loads((STORED.parent / "table-transport-v0-several-tables.json").read_text())
# scikit-learn warns about any estimator that another version of it pickled.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def load_pickle(name):
    return pickle.loads((STORED / f"{name}.pickle").read_bytes())


def test_robot_program_opens():
    for policy in (load_policy(STORED / "robots.toml"), load_pickle("robots")):
        assert evaluate(policy, episodes=5).episodes["ticks"].tolist() == EXPECTED["robots"]


def test_env_policy_with_memory_opens():
    for policy in (load_policy(STORED / "run"), load_pickle("env")):
        assert evaluate(policy, episodes=3).episodes["return"].tolist() == EXPECTED["env"]


def test_run_resumes_with_its_history(tmp_path):
    directory = shutil.copytree(STORED / "run", tmp_path / "run")
    stored_rows = (directory / "history.csv").read_text().splitlines()
    evolve("CartPole-v1", out=directory, resume=True, generations=3, jobs=1)
    rows = (directory / "history.csv").read_text().splitlines()
    assert rows[: len(stored_rows) - 1] == stored_rows[:-1]
    assert len(rows) >= len(stored_rows)


def test_regressor_opens_with_its_front_and_parameters():
    expected = EXPECTED["regressor"]
    rows = pd.DataFrame(expected["rows"])
    for model in (TeamRegressor.load(STORED / "regressor.toml"), load_pickle("regressor")):
        assert model.predict(rows) == pytest.approx(expected["predictions"])
        assert [entry.formula() for entry in model.front_] == expected["front"]
        assert model.parsimony == 0.5


def test_result_opens():
    (levels,) = aggregate([json.loads((STORED / "result.json").read_text())]).scores.values()
    assert levels == {"recruit": [pytest.approx(EXPECTED["efficiency"])]}


@pytest.mark.parametrize("episode", EPISODES, ids=lambda episode: episode["level"])
def test_pinned_trajectory_with_several_tables(episode):
    env, total_reward = parallel_env(level=episode["level"]), 0
    env.reset(seed=episode["seed"])
    for actions in episode["actions"]:
        observations, rewards, *_ = env.step(dict(zip(env.agents, actions, strict=True)))
        total_reward += rewards["robot_0"]
    assert env.snapshot().robots.tolist() == episode["robots"]
    assert env.snapshot().tables.tolist() == episode["tables"]
    assert observations["robot_0"].tolist() == episode["last_observation"]
    assert total_reward == pytest.approx(episode["return"], abs=1e-12)
