"""Run directories from every release resume with their history, champion and front intact."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from teamgp.gp_agents import EnvTask, Phase, TableTransport, evolve, load_policy, parse_policy
from teamgp.regression import SinRegression

FIXTURES = Path(__file__).parents[1] / "fixtures"


def near(observations, rewards):  # the fixture records this name
    return -2.0 * rewards.sum()


TASKS = {
    "runs-format-1/fitness": TableTransport(fitness=lambda e: 0.02 * e.collisions - e.returns),
    "runs-format-1/sin": SinRegression(),
    "runs-format-1/env": EnvTask("CartPole-v1", phases=[Phase("all", fitness=near)]),
    "run-format-2": TableTransport(
        reward="sparse", n_robots=2, size=10, n_obstacles=3, max_cycles=60
    ),
    "release-0.2.0/runs/transport": "transport",
    "release-0.2.0/runs/sin": "sin",
    "release-0.2.0/runs/cartpole": "CartPole-v1",
    "release-0.2.0/runs/frozenlake": "FrozenLake-v1",
}
CHANGED_TASK = TableTransport(fitness=lambda e: 0.03 * e.collisions - e.returns)


def read_history(directory):
    return np.loadtxt(directory / "history.csv", delimiter=",", skiprows=1, ndmin=2)


@pytest.mark.parametrize("name", TASKS)
def test_stored_run_resumes_with_its_history_and_champion(tmp_path, name):
    directory = shutil.copytree(FIXTURES / name, tmp_path / "run")
    stored = read_history(directory)
    generations = len(stored) + 1
    run = evolve(TASKS[name], out=directory, resume=True, generations=generations, jobs=1)
    resumed = read_history(directory)
    assert len(resumed) == generations or run.stopped_by == "solved"
    # Pruning rewrites the work and the champion's columns of a finished run's last row.
    assert resumed[: len(stored) - 1] == pytest.approx(stored[:-1])
    assert resumed[len(stored) - 1, [0, 1, 2, 4, 5]] == pytest.approx(stored[-1, [0, 1, 2, 4, 5]])
    assert resumed[len(stored) - 2, 6] >= run.front[-1].fitness
    assert json.loads((directory / "run.json").read_text())["format"] == 3
    assert evolve(TASKS[name], out=directory, resume=True, jobs=1).history == run.history


def test_format_2_run_opens_with_its_front(tmp_path):
    directory = shutil.copytree(FIXTURES / "run-format-2", tmp_path / "run")
    stored = json.loads((directory / "front.json").read_text())
    run = evolve(TASKS["run-format-2"], out=directory, resume=True, generations=2)
    assert run.state.plateau == pytest.approx(0.6)
    assert [(entry.size, entry.fitness) for entry in run.front] == [
        (entry["size"], entry["fitness"]) for entry in stored
    ]
    assert [parse_policy(e["controller"]).size for e in stored] == [e.size for e in run.front]


@pytest.mark.parametrize("name", [name for name in TASKS if name.startswith("release")])
def test_finished_run_keeps_its_result_when_resumed_unchanged(tmp_path, name):
    directory = shutil.copytree(FIXTURES / name, tmp_path / "run")
    champion, stored = load_policy(directory), read_history(directory)
    front = json.loads((directory / "front.json").read_text())
    run = evolve(TASKS[name], out=directory, resume=True, jobs=1)
    assert read_history(directory) == pytest.approx(stored)
    assert run.policy.to_toml() == champion.to_toml() == load_policy(directory).to_toml()
    assert [entry.size for entry in run.front] == [entry["size"] for entry in front]


def test_format_1_run_rejects_a_changed_fitness_function(tmp_path):
    directory = shutil.copytree(FIXTURES / "runs-format-1/fitness", tmp_path / "run")
    with pytest.raises(ValueError, match="the fitness function or the task has changed"):
        evolve(CHANGED_TASK, out=directory, resume=True)
