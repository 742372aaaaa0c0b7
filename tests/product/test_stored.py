"""What users stored with a release opens in every later one, and the v0 rules never change."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from teamgp.envs.table_transport_v0 import parallel_env
from teamgp.experiments import evaluate
from teamgp.gp_agents import TableTransport, evolve, load_policy, rollout
from teamgp.gp_agents.genome.syntax import format_tree
from teamgp.gp_agents.programs.primitives import PRIMITIVES
from teamgp.gp_agents.storage.checkpoint import load_checkpoint

FIXTURES = Path(__file__).parents[1] / "fixtures"
PINNED = json.loads((FIXTURES / "table-transport-v0.json").read_text())
EPISODES = [
    *PINNED["episodes"],
    *json.loads((FIXTURES / "table-transport-v0-harder-levels.json").read_text())["episodes"],
]


@pytest.mark.parametrize("episode", EPISODES, ids=lambda episode: episode["name"])
def test_the_pinned_trajectory(episode):
    env = parallel_env(**episode["settings"])
    env.reset(seed=episode["seed"])
    if episode["unseeded_reset"]:
        env.reset()
    assert np.flatnonzero(env.snapshot().obstacles).tolist() == episode["obstacles"]
    for actions, robots, table, reward in episode["ticks"]:
        observations, rewards, *_ = env.step(dict(zip(env.agents, actions, strict=True)))
        snapshot = env.snapshot()
        assert (snapshot.robots.tolist(), list(snapshot.table)) == (robots, table)
        assert rewards["robot_0"] == pytest.approx(reward, abs=1e-12)
    assert not env.agents
    assert observations["robot_0"].tolist() == episode["last_observation"]
    if "last_state" in episode:
        assert env.state()[snapshot.obstacles.size :].tolist() == episode["last_state"]


def test_a_transport_controller_of_format_1_behaves_as_it_did():
    episodes = rollout(FIXTURES / "transport-format-1.toml", range(20), n_robots=2)
    assert episodes.ticks.tolist() == PINNED["controller"]["ticks"]
    assert episodes.collisions.tolist() == PINNED["controller"]["collisions"]


def test_a_transport_controller_of_format_2_keeps_its_roles_and_its_settings():
    result = evaluate(FIXTURES / "transport-format-2.toml", episodes=8)
    assert result.level_label == "tight, n_robots=3, max_cycles=120"
    assert result.episodes["ticks"].tolist() == [60, 120, 35, 39, 55, 120, 53, 35]


def test_a_released_run_is_scored_on_the_map_that_it_evolved_on(tmp_path):
    directory = Path(shutil.copytree(FIXTURES / "run-format-1", tmp_path / "run"))
    record = json.loads((directory / "run.json").read_text())
    record["task"]["env"] |= {"layout": "RR..T...G", "n_robots": 8, "reach": 1}  # the map won
    (directory / "run.json").write_text(json.dumps(record))
    for source in (directory, directory / "controller.toml"):
        result = evaluate(source, episodes=1)
        assert (result.level, result.settings["n_robots"], result.settings["reach"]) == (
            "map",
            2,
            1,
        )


def test_an_env_controller_of_format_1_behaves_as_it_did():
    policy = load_policy(FIXTURES / "env-format-1.toml")
    assert policy(np.array([0.0, 1.0, 0.25])) == pytest.approx([2 * (0.25 + 0.1) / 2])
    assert policy(np.array([1.0, 0.125, 0.25])) == pytest.approx([2 * (-0.5 - 0.125) / 2])


def test_a_run_of_format_1_opens_whole_and_goes_on(tmp_path):
    directory = Path(shutil.copytree(FIXTURES / "run-format-1", tmp_path / "run"))
    state = load_checkpoint(directory / "checkpoint.npz", PRIMITIVES)
    trees = [format_tree(state.population[i], PRIMITIVES) for i in range(len(state.population))]
    assert trees == (directory / "population.txt").read_text().splitlines()
    assert format_tree(state.champion[1], PRIMITIVES) in (directory / "controller.toml").read_text()
    stored_history = (directory / "history.csv").read_text()
    run = evolve(TableTransport(), out=directory, resume=True)
    assert (len(state.history), len(run.history)) == (2, 4)
    assert (directory / "history.csv").read_text().startswith(stored_history)
