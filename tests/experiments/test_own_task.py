"""A task in a user's module, through Python and through the commands."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from teamgp.cli.main import app
from teamgp.experiments import evaluate
from teamgp.experiments.watch import watch
from teamgp.gp_agents import ExpressionTask, TableTransport, evolve, load_policy, register_task
from teamgp.gp_agents.registry import TASKS

SMALL_RUN = {"generations": 2, "population": 20, "jobs": 1}


@pytest.fixture(autouse=True)
def isolate_registry(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    before = TASKS.copy()
    yield
    TASKS.clear()
    TASKS.update(before)
    sys.modules.pop("my_tasks", None)


def run_cli(arguments):
    argv = [*arguments.split(), "--import", "my_tasks.py"]
    return CliRunner().invoke(app, argv, catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("task", "settings"), [("area --set border=3", {"border": 3}), ("majority", {})]
)
def test_documented_tasks_evolve_resume_evaluate_and_show(pytestconfig, task, settings):
    page = (pytestconfig.rootpath / "docs" / "extending.md").read_text(encoding="utf-8")
    section = page.partition("## Your own task")[2].partition("\n## ")[0]
    code = "\n".join(re.findall(r"```python\n(.*?)```", section, re.DOTALL))
    Path("my_tasks.py").write_text(re.sub(r"(?m)^(evolve|print)\(.*", "", code))
    assert "evolved" in run_cli(f"evolve {task} --population 30 --generations 2 --out cut")
    run_cli("evolve --resume --generations 4 --out cut")
    run_cli(f"evolve {task} --population 30 --generations 4 --out whole")
    assert Path("cut/controller.toml").read_text() == Path("whole/controller.toml").read_text()
    (scores,) = json.loads(run_cli("evaluate cut --json"))
    assert (scores["task"], scores["settings"]) == (task.split()[0], settings)
    assert scores["mean_error"] == pytest.approx(scores["fitness"])
    assert f"evolved on {task.split()[0]}" in run_cli("show cut")


class Double(ExpressionTask):
    n_cases = 5

    def __init__(self, target=None):
        self.target = target or (lambda x: 2 * x)

    def score(self, policy, cases):
        return abs(policy(cases[:, None]).ravel() - self.target(cases))


def test_unregistered_task_does_not_default_to_sin():
    run = evolve(Double(), **SMALL_RUN)
    assert evaluate(run.policy, Double()).errors["fitness"] == pytest.approx(run.fitness)
    assert evaluate(lambda x: 2 * x + 1, Double).errors["fitness"] == 1
    with pytest.raises(ValueError, match=r"'Double', which is not registered"):
        evaluate(run.policy)


def test_evaluate_requires_unsaved_keyword():
    register_task("double")(Double)
    evolve(Double(np.square), out="run", **SMALL_RUN)
    with pytest.raises(ValueError, match="evolved with a target"):
        evaluate("run")
    assert evaluate("run", target=np.square).task == "double"


def test_registered_scorer_and_scene_are_used():
    def scorer(policy, task, seeds):
        return {"reach": seeds * 1.0, "nodes": policy.size}

    def scene(policy, task, seed):
        for shade in (0, 100, 200):
            yield np.full((40, 40, 3), shade, np.uint8)

    register_task("double", scorer=scorer, scene=scene)(Double)
    policy = evolve("double", **SMALL_RUN).policy
    summary = evaluate(policy).summary()
    assert (summary["mean_reach"], summary["nodes"]) == (2, policy.size)
    watch(policy, record="shades.gif")
    with Image.open("shades.gif") as gif:
        assert gif.n_frames == 3


def test_registered_transport_subclass_keeps_its_name():
    @register_task("yard")
    class Yard(TableTransport):
        def __init__(self, side=10):
            super().__init__(size=side, n_obstacles=3, max_cycles=20)

    evolve(Yard(12), "paper", out="run", **SMALL_RUN)
    assert load_policy("run").evolved_on.settings == {"side": 12}
    assert evaluate("run", episodes=2).settings["size"] == 12


def test_register_task_rejects_builtin_name():
    with pytest.raises(ValueError, match="registered as 'sin' already"):
        register_task("sin")(Double)
    assert type(evolve("transport", "paper", **SMALL_RUN).task) is TableTransport


def test_task_with_search_state_evaluates_outside_run():
    class Counting(ExpressionTask):
        def score(self, policy, cases):
            self.search_state["calls"] = self.search_state.get("calls", 0) + 1
            return abs(policy(np.ones((len(cases), 1))))

    run = evolve(Counting(), **SMALL_RUN)
    assert evaluate(run.policy, Counting()).errors == evaluate(run.policy, run.task).errors
