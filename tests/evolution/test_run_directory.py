"""Run directories: resuming, locking, full disks, open files and corrupt checkpoints."""

import errno
import json
import os
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from typer.testing import CliRunner

from teamgp.cli.evolve import format_command_line
from teamgp.cli.main import app
from teamgp.gp_agents import (
    Interrupted,
    ProgramPolicy,
    TableTransport,
    evolve,
    load_policy,
    parse_policy,
)
from teamgp.gp_agents.storage import run_directory
from teamgp.gp_agents.storage.checkpoint import encode_checkpoint, load_checkpoint
from teamgp.gp_agents.storage.run_directory import RunDirectory, create_run_directory


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.name != ".lock"}


def edit_record(directory, change):
    record = json.loads((directory / "run.json").read_text())
    change(record)
    (directory / "run.json").write_text(json.dumps(record))


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ({"generations": 3}, {"generations": 9}),
        ({"patience": 1}, {"patience": 0}),
        ({"patience": 1}, {"patience": 4}),
        ({"max_work": 200}, {"max_work": 700}),
        ({"target": 9}, {"target": None}),
        ({"max_seconds": 1e-9}, {"max_seconds": "none"}),
    ],
)
def test_extended_run_equals_longer_run(Counting, tmp_path, short, long):
    common = {"generations": 20, "pruning": 0.5}
    first = evolve(Counting((6,)), out=tmp_path / "a", **common | short)
    extended = evolve(Counting((6,)), out=tmp_path / "a", resume=True, **long)
    evolve(Counting((6,)), out=tmp_path / "b", **common | long)
    assert len(extended.history) > len(first.history)
    assert read_files(tmp_path / "a") == read_files(tmp_path / "b")


@pytest.mark.parametrize("stop", [{"generations": 5}, {"max_work": 1}, {"patience": 1}])
def test_resume_rejects_limit_that_run_has_passed(Counting, tmp_path, stop):
    evolve(Counting(), out=tmp_path)
    with pytest.raises(ValueError, match=f"cannot resume .*{min(stop)}"):
        evolve(Counting(), out=tmp_path, resume=True, **stop)


def test_search_state_is_checkpointed(Counting, tmp_path):
    class StatefulTask(Counting):
        def improve(self, teams, cases, generation, rng):
            self.search_state["draws"] = np.append(self.search_state.get("draws", []), rng.random())
            return teams.trees

    evolve(StatefulTask(), out=tmp_path, generations=2)
    states = [
        evolve(StatefulTask(), **k).state
        for k in ({}, {"out": tmp_path, "resume": True, "generations": 6})
    ]
    assert len(states[0].task_state["draws"]) == 6
    assert np.array_equal(*(state.task_state["draws"] for state in states))


def test_resume_detects_changed_fitness_by_rescoring_front(Counting, tmp_path):
    # The champion's error is 0, so `weight` changes only the rest of the front.
    assert evolve(Counting((2,)), out=tmp_path, population=100).front[-1].error == 0
    before = read_files(tmp_path)
    with pytest.raises(ValueError, match="the fitness function or the task has changed"):
        evolve(Counting((2,), weight=5), out=tmp_path, resume=True, generations=9)
    assert read_files(tmp_path) == before


def test_nondeterministic_task_resumes(Counting, tmp_path):
    noise = np.random.default_rng(0)

    class NoisyTask(Counting):
        def errors(self, teams, cases):
            return super().errors(teams, cases) + noise.random()

    evolve(NoisyTask(), out=tmp_path)
    assert len(evolve(NoisyTask(), out=tmp_path, resume=True, generations=7).history) == 7


def test_unrecorded_setting_resumes_with_class_default(Counting, tmp_path):
    class NewerPresetTask(Counting):
        def describe(self):
            return {"name": "Counting"}

        @property
        def presets(self):
            return {"default": super().presets["default"].with_changes({"front_share": 0.5})}

    evolve(Counting(), out=tmp_path)
    edit_record(tmp_path, lambda record: record["settings"].pop("front_share"))
    assert evolve(NewerPresetTask(), out=tmp_path, resume=True).settings.front_share == 0


def test_format_1_record_keeps_only_function_names(Counting, tmp_path):
    evolve(Counting(), out=tmp_path)
    task = {"fitness function": "<lambda> ticks 2", "other keywords": {}}
    task["phases"] = [["a", None, "near sum 0.5"], ["b", None, None]]
    edit_record(tmp_path, lambda record: record.update(format=1, task=task))
    task = RunDirectory(tmp_path).read_record()["task"]
    assert task["fitness function"] == "<lambda>"
    assert task["phases"] == [["a", None, "near"], ["b", None, None]]


def test_run_directory_stores_front(Counting, tmp_path):
    run = evolve(Counting(), out=tmp_path)
    for entry in run.front:
        stored = parse_policy(RunDirectory(tmp_path).read_front_controller(entry.size))
        assert stored.to_toml() == entry.policy.to_toml()
    with pytest.raises(ValueError, match="no team has 0 nodes"):
        RunDirectory(tmp_path).read_front_controller(0)


@pytest.mark.parametrize("mode", ["overwrite", "resume"])
def test_lock_rejects_concurrent_run(Counting, outcome, tmp_path, mode):
    def start_second_run(run):
        with pytest.raises(OSError, match="another run is still using"):
            evolve(Counting(), out=tmp_path, **{mode: True})

    run = evolve(Counting(), out=tmp_path, on_generation=start_second_run)
    assert outcome(evolve(Counting(), out=tmp_path, **{mode: True})) == outcome(run)


@pytest.mark.parametrize("free_file_count", range(5))
def test_overwrite_on_full_disk_preserves_previous_run(
    Counting, tmp_path, monkeypatch, free_file_count
):
    evolve(Counting(), out=tmp_path)
    (tmp_path / "fitness.png").write_text("a picture")
    before = read_files(tmp_path)

    def fail_when_disk_is_full(_):
        if len(list(tmp_path.glob(".*.tmp"))) > free_file_count:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail_when_disk_is_full)
    with pytest.raises(OSError, match=r"No space left on device: .*\.(json|npz|csv|toml)'"):
        evolve(Counting(), seed=1, out=tmp_path, overwrite=True)
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("name", ["history.csv", "controller.toml", "checkpoint.npz"])
def test_open_file_is_written_under_fallback_name(Counting, tmp_path, monkeypatch, caplog, name):
    evolve(Counting(), out=tmp_path / "free")
    replace = os.replace

    def deny_replace(source, target):
        if Path(target).name == name:
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", deny_replace)
    monkeypatch.setattr(run_directory, "_RETRY_DELAYS", (0,))
    evolve(Counting(), out=tmp_path / "held")
    expected, fallback_name = read_files(tmp_path / "free"), name.replace(".", "-new.")
    expected[fallback_name] = expected.pop(name)
    assert read_files(tmp_path / "held") == expected
    assert fallback_name in caplog.text


def test_stale_temporary_files_are_removed(Counting, tmp_path):
    evolve(Counting(), out=tmp_path)
    for name in (".checkpoint.npz.0a1b2c3d.tmp", ".notes.txt.0a1b2c3d.tmp"):
        (tmp_path / name).touch()
    evolve(Counting(), out=tmp_path, resume=True)
    assert [path.name for path in tmp_path.glob(".*.tmp")] == [".notes.txt.0a1b2c3d.tmp"]


def test_second_interrupt_preserves_last_save(Counting, tmp_path, monkeypatch):
    def raise_interrupt(_):
        raise KeyboardInterrupt

    def interrupt_twice(run):
        if len(run.history) == 3:
            monkeypatch.setattr(os, "fsync", raise_interrupt)
            raise KeyboardInterrupt

    with pytest.raises(Interrupted) as exception_info:
        evolve(Counting(), out=tmp_path, on_generation=interrupt_twice)
    assert len(exception_info.value.run.history) == 3
    assert load_policy(tmp_path).size
    assert not list(tmp_path.glob(".*.tmp"))


def test_flipped_checkpoint_bit_is_harmless_or_rejected(Counting, tmp_path):
    evolve(Counting(), out=tmp_path, population=4, generations=2)
    path, rng, rejected_count = tmp_path / "checkpoint.npz", np.random.default_rng(0), 0
    original_bytes = path.read_bytes()
    for bit in rng.choice(8 * len(original_bytes), 400, replace=False):
        data = bytearray(original_bytes)
        data[bit // 8] ^= 1 << bit % 8
        path.write_bytes(data)
        try:
            state = load_checkpoint(path, Counting.primitives)
        except ValueError as error:
            assert "the checkpoint is damaged" in str(error)  # noqa: PT017
            rejected_count += 1
        else:
            assert encode_checkpoint(state, Counting.primitives) == original_bytes
    assert rejected_count > 200


@pytest.mark.parametrize("change", [{"max_nodes": 2}, {"population": 31}, {"members": 2}])
def test_resume_rejects_record_that_mismatches_checkpoint(Counting, tmp_path, change):
    evolve(Counting(), out=tmp_path)
    edit_record(tmp_path, lambda record: record["settings"].update(change))
    with pytest.raises(ValueError, match=r"does not fit run\.json"):
        evolve(Counting(), out=tmp_path, resume=True, generations=9)


def test_broken_symlink_is_rejected_as_run_directory(Counting, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("runs").symlink_to("unplugged/disk")
    with pytest.raises(OSError, match="runs is a file, or a broken symlink"):
        create_run_directory("transport")
    with pytest.raises(OSError, match="broken symlink"):
        evolve(Counting(), out="runs/mine")


def test_resume_command_is_quoted_for_platform(monkeypatch):
    words = ["--out", r"runs\a-1", r"C:\my runs\R&D"]
    monkeypatch.setattr("sys.platform", "win32")
    assert format_command_line(words) == r'--out runs\a-1 "C:\my runs\R&D"'
    monkeypatch.setattr("sys.platform", "linux")
    assert format_command_line(words) == r"--out 'runs\a-1' 'C:\my runs\R&D'"


TINY = {"population": 10, "jobs": 1, "cases": 4, "race": (), "validation_cases": 4, "pruning": 0}


def test_tuple_and_array_env_keywords_are_recorded(tmp_path):
    levels = ({"level": "tight", "n_obstacles": np.int64(3), "view": None}, "cluttered")
    task = TableTransport(levels, weights=np.array([1, 2]))
    evolve(task, generations=1, out=tmp_path, **TINY)
    recorded = {"level": [{"level": "tight", "n_obstacles": 3}, "cluttered"], "weights": [1, 2]}
    assert load_policy(tmp_path).evolved_on.settings == recorded
    with pytest.raises(ValueError, match="weights was"):
        evolve(TableTransport(levels, weights=np.array([2, 1])), out=tmp_path, resume=True)


def test_named_task_resumes_with_recorded_keywords(tmp_path):
    evolve("transport", level="tight", generations=1, out=tmp_path, **TINY)
    run = evolve("transport", generations=2, out=tmp_path, resume=True, jobs=1)
    assert (run.task.env_settings, len(run.history)) == ({"level": "tight"}, 2)
    with pytest.raises(ValueError, match="did you mean 'reach'"):
        evolve("transport", raech=1)


def test_start_from_error_names_missing_primitives():
    start = ProgramPolicy([{"homing": "TURN-HEARD", "herding": "STOP"}])
    with pytest.raises(ValueError, match=r"extra_primitives=TURN-HEARD$"):
        evolve("transport", start_from=start)
    evolve("transport", start_from=start, extra_primitives="TURN-HEARD", generations=1, **TINY)
    with pytest.raises(ValueError, match="switching=False"):
        evolve("transport", start_from=ProgramPolicy([{"tree": "STOP"}]))


def test_resume_rejects_a_run_without_its_checkpoint(Counting, tmp_path):
    evolve(Counting(), out=tmp_path)
    (tmp_path / "checkpoint.npz").unlink()
    before = read_files(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"no checkpoint\.npz"):
        evolve(Counting(), out=tmp_path, resume=True, generations=1)
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOTSUP])
def test_file_system_without_flock_uses_a_soft_lock(Counting, tmp_path, code):
    def start_second_run(run):
        with pytest.raises(OSError, match="another run is still using"):
            evolve(Counting(), out=tmp_path, overwrite=True)

    with mock.patch("fcntl.flock", side_effect=OSError(code, "No locks available")):
        evolve(Counting(), out=tmp_path, on_generation=start_second_run)
        assert len(evolve(Counting(), out=tmp_path, resume=True, generations=7).history) == 7


@pytest.mark.parametrize(
    "change",
    [
        {"task": {"name": "untrusted:Pendulum-v1"}},
        {"settings": {"selection": "untrusted:select"}},
        {"settings": {"crossover": "untrusted:select"}},
        {"settings": {"mutations": ["point", "untrusted:select"]}},
        {"settings": {"mutations": "point,untrusted:select"}},
    ],
)
def test_record_never_causes_an_import(tmp_path, monkeypatch, change):
    (tmp_path / "untrusted.py").write_text("def select(): pass")
    monkeypatch.syspath_prepend(tmp_path)
    evolve("sin", generations=1, population=10, out=tmp_path)
    edit_record(tmp_path, lambda record: [record[key].update(change[key]) for key in change])
    result = CliRunner().invoke(app, ["evolve", "--resume", "--out", str(tmp_path)])
    assert "--import" in str(result.exception)
    assert "untrusted" not in sys.modules


@pytest.mark.parametrize("name", ["transport", "partner-gate-1"])
def test_name_that_is_also_a_run_directory_is_ambiguous(Counting, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path(name).mkdir()
    bundled = load_policy(name)  # a directory that holds no run is no policy
    run = evolve(Counting(), out=name)
    with pytest.raises(ValueError, match=rf"write \./{name} for the path"):
        load_policy(name)
    assert load_policy(f"./{name}").to_toml() == load_policy(Path(name)).to_toml()
    assert load_policy(f"./{name}").size == run.policy.size
    assert load_policy(f"builtin:{name}").to_toml() == bundled.to_toml()


def test_loaded_controller_knows_the_work_and_seed_of_its_run(Counting, tmp_path):
    run = evolve(Counting(), seed=3, out=tmp_path)
    policy = load_policy(tmp_path)
    assert (policy.training_steps, policy.training_seed) == (run.history[-1]["work"], 3)
    (tmp_path / "history.csv").write_text("generation,work\n0\n")
    assert load_policy(tmp_path).training_steps is None
