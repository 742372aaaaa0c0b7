import json
import subprocess
import sys

import numpy as np
import pygame
import pytest
import supersuit
from gymnasium.wrappers.vector import TransformObservation
from PIL import Image
from typer.testing import CliRunner

from teamgp.cli.main import app
from teamgp.experiments import evaluate
from teamgp.experiments.watch import watch
from teamgp.experiments.windows import open_game, open_viewer
from teamgp.gp_agents import Policy, ProgramPolicy
from teamgp.gp_agents.expressions.policy import RegressionPolicy

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="others always have a display")


def run_cli(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).output


def count_frames(path):
    with Image.open(path) as gif:
        return gif.n_frames


def test_record_needs_no_display_and_step_imports_no_renderer(no_display, tmp_path):
    script = """
import sys
from teamgp.envs import table_transport_v0
import teamgp.render
env = table_transport_v0.parallel_env(render_mode="rgb_array")
env.reset(seed=0)
env.step(dict.fromkeys(env.agents, 1))
assert not {"pygame", "matplotlib"} & set(sys.modules)
assert env.render().shape == (512, 512, 3)
from teamgp.cli.main import main
main()
"""
    command = [sys.executable, "-c", script, "watch", "--record", "team.gif"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, "Wrote team.gif\n", "")
    assert count_frames(tmp_path / "team.gif") > 40


@linux_only
@pytest.mark.parametrize("command", ["watch", "play"])
def test_window_without_display_suggests_record(no_display, command):
    with pytest.raises(OSError, match=r"no display.*--record"):
        run_cli(command)


def test_failed_recording_keeps_existing_file(tmp_path):
    class Failing(Policy):
        def act(self, observations):
            raise ZeroDivisionError

    path = tmp_path / "team.gif"
    path.write_text("GIF89a")
    with pytest.raises(ZeroDivisionError):
        watch(Failing(), record=path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("team.gif", "GIF89a")
    ]


def test_watch_records_regression_team(tmp_path):
    RegressionPolicy(["x", "(/ 1e300 (* x 1e-9))", "0.5"]).save(tmp_path / "team.toml")
    run_cli("watch", tmp_path / "team.toml", "--record", tmp_path / "team.gif")
    assert count_frames(tmp_path / "team.gif") > 100


@pytest.mark.parametrize(
    ("sources", "options", "cause"),
    [
        (["scripted"], {"record": "controller.toml"}, "must end in .gif"),
        (["scripted"], {"seed": -1}, "seed"),
        (["scripted"] * 13, {}, "from 1 to 12"),
        (["scripted", RegressionPolicy(["x"])], {}, "side by side"),
        ([RegressionPolicy(["x"])], {"level": "tight"}, "for table transport"),
        ([RegressionPolicy(["age"], inputs=["age"])], {}, "teamgp show"),
    ],
)
def test_watch_rejects_invalid_arguments(tmp_path, monkeypatch, sources, options, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=cause):
        watch(*sources, **{"record": "team.gif", **options})
    assert not list(tmp_path.iterdir())


def test_play_rejects_invalid_arguments():
    with pytest.raises(ValueError, match="robot must be from 0 to 3"):
        open_game(robot=4)
    with pytest.raises(ValueError, match="drives no robots"):
        open_game(RegressionPolicy(["x"]))


def test_show_output_matches_manual(pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "viewer.md").read_text(encoding="utf-8")
    assert f"$ teamgp show scripted\n{run_cli('show', 'scripted')}```" in manual


def test_show_removes_dead_code_unless_raw(tmp_path):
    ProgramPolicy([{"tree": "(IF-GOAL STOP (IF-GOAL RANDOM-MOVE AVOID))"}]).save(tmp_path / "c")
    assert "3 nodes (5 before simplifying)" in run_cli("show", tmp_path / "c")
    assert "RANDOM-MOVE" not in run_cli("show", tmp_path / "c")
    assert "yes: RANDOM-MOVE" in run_cli("show", tmp_path / "c", "--raw")


def test_show_prints_expressions_as_formulas_or_trees(tmp_path):
    RegressionPolicy(["(* x (+ x 2.5))", "x"], "mean").save(tmp_path / "c")
    assert "member 1: x * (x + 2.5)" in run_cli("show", tmp_path / "c", "--raw")
    assert "     └─ 2.5" in run_cli("show", tmp_path / "c", "--raw", "--tree")


def test_show_prints_deep_tree_but_rejects_picture(tmp_path):
    ProgramPolicy([{"tree": "(PROG2 AVOID " * 5000 + "STOP" + ")" * 5000}]).save(tmp_path / "c")
    lines = run_cli("show", tmp_path / "c", "--raw").splitlines()
    assert lines[-1].endswith("[depth 5000] STOP")
    assert max(map(len, lines[1:])) < 200
    with pytest.raises(ValueError, match="up to 1,500 nodes"):
        run_cli("show", tmp_path / "c", "--raw", "--picture", tmp_path / "trees.png")


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml")])
def test_show_draws_input_names_literally(tmp_path, suffix, start):
    RegressionPolicy(['(+ "$^$" 1.0)'], inputs=["$^$"]).save(tmp_path / "c")
    run_cli("show", tmp_path / "c", "--picture", tmp_path / f"trees.{suffix}")
    assert (tmp_path / f"trees.{suffix}").read_bytes().startswith(start)


def test_show_rejects_policy_without_trees():
    with pytest.raises(ValueError, match="not made of trees"):
        run_cli("show", "planner")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("show scripted --save", "notes.txt"),
        ("show scripted --save", "pyproject.toml"),
        ("show scripted --picture", "notes.png"),
        ("show scripted --picture", "notes.svg"),
        ("show scripted --picture", "notes.pdf"),
        ("watch scripted --set max_cycles=1 --record", "notes.gif"),
    ],
)
def test_output_replaces_only_file_of_same_kind(tmp_path, command, name):
    path, contents = tmp_path / name, '[project]\nname = "notes"\n'
    path.write_text(contents)
    with pytest.raises(FileExistsError, match=f"{name} exists and is not a"):
        run_cli(*command.split(), path)
    assert path.read_text() == contents
    path.unlink()
    for _ in range(2):
        assert f"Wrote {path}" in run_cli(*command.split(), path)


@pytest.mark.parametrize(
    ("option", "name"),
    [("--marl-eval", "results.json"), ("--plot", "notes.png"), ("--curves", "notes.svg")],
)
def test_report_replaces_only_file_of_same_kind(tmp_path, monkeypatch, option, name):
    monkeypatch.chdir(tmp_path)
    result = evaluate("scripted", episodes=2, max_cycles=2, training_steps=10, training_seed=0)
    contents = json.dumps([result.summary()])
    for path in ("results.json", name):
        (tmp_path / path).write_text(contents)
    with pytest.raises(FileExistsError, match=f"{name} exists and is not a"):
        run_cli("report", "results.json", option, name)
    assert (tmp_path / name).read_text() == contents
    assert not (tmp_path / "report.png").exists()


def test_commands_accept_levels_of_different_sizes(tmp_path):
    options = "scripted", "--level", "paper", "--level", "crowd", "--set", "max_cycles=2"
    (summary,) = json.loads(run_cli("evaluate", *options, "--episodes", 8, "--json"))
    assert len(summary["entries"]) == 2
    assert "gain" in run_cli("cross-play", *options, "--episodes", 2)
    assert "Wrote" in run_cli("watch", *options, "--record", tmp_path / "list.gif")


def test_show_writes_nothing_if_either_path_is_refused(tmp_path):
    (tmp_path / "notes").write_text("notes")
    (tmp_path / "notes.png").write_text("notes")
    for save, picture in (("notes", "new.png"), ("new.toml", "notes.png")):
        with pytest.raises(FileExistsError):
            run_cli("show", "scripted", "--save", tmp_path / save, "--picture", tmp_path / picture)
    assert not list(tmp_path.glob("new.*"))


class RecordingPolicy:
    """Moves east, and stores the observations and seeds that it receives."""

    def __init__(self):
        self.inputs = []

    def reset(self, seed=None):
        self.inputs.append(int(seed))

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        self.inputs.append(observation.ravel().tolist())
        return np.full(len(observation), 3), None


@pytest.mark.parametrize(
    "wrappers",
    [
        {},
        {"wrap_vector": lambda env: TransformObservation(env, lambda rows: 2 * rows)},
        {"wrap": lambda env: supersuit.frame_stack_v1(env, 2)},
        {"wrap": lambda env: supersuit.frame_skip_v0(env, 2)},
    ],
)
def test_watch_gives_policy_same_inputs_as_evaluate(make_driver, tmp_path, wrappers):
    recorded, displayed, evaluated = (RecordingPolicy() for _ in range(3))
    evaluate(evaluated, seeds=[7], max_cycles=4, **wrappers)
    watch(recorded, seed=7, max_cycles=4, record=tmp_path / "team.gif", **wrappers)
    with open_viewer([displayed], seed=7, wrappers=wrappers, max_cycles=4) as viewer:
        make_driver(viewer).press_keys(pygame.K_TAB)
        viewer.scene.advance_to(4)
    assert len(evaluated.inputs) > 2
    assert recorded.inputs == displayed.inputs == evaluated.inputs


def test_watch_rejects_wrap_vector_for_other_tasks(tmp_path):
    with pytest.raises(ValueError, match="no env to wrap with wrap_vector="):
        watch("sin", wrap_vector=lambda env: env, record=tmp_path / "sin.gif")
