"""`evolve`: results, presets, custom tasks, and its files."""

import errno
import json
import os

import numpy as np
import pytest

from teamgp.core.streams import VALIDATION_SEEDS
from teamgp.gp_agents import (
    Interrupted,
    ProgramPolicy,
    RegressionPolicy,
    TableTransport,
    Task,
    evolve,
    load_policy,
    rollout,
)
from teamgp.gp_agents.expressions.functions import make_expression_primitives
from teamgp.gp_agents.genome.syntax import format_tree
from teamgp.gp_agents.programs.task import compute_paper_fitness

SMALL = {"population": 40, "generations": 6, "cases": 40, "validation_cases": 30}


def get_outcome(run):
    return run.policy.to_toml(), run.history


def raise_at_generation(generation, error=KeyboardInterrupt):
    def raise_error(run):
        if len(run.history) == generation:
            raise error

    return raise_error


def test_short_default_run_learns_to_deliver():
    run = evolve(TableTransport(), population=300, generations=15)
    assert rollout(run.policy, range(300)).success.mean() > 0.9
    assert [row["generation"] for row in run.history] == list(range(15))


@pytest.mark.parametrize("preset", TableTransport().presets)
def test_result_is_independent_of_jobs(preset):
    first, same, other = (
        get_outcome(evolve(TableTransport(), preset, seed, jobs=jobs, **SMALL))
        for seed, jobs in [(1, 1), (1, 3), (2, 1)]
    )
    assert first == same != other


def test_champion_is_best_on_validation_cases():
    leaders = []
    options = SMALL | {
        "generations": 15,
        "cases": 2,
        "elites": 0,
        "finalists": 1,
        "size_penalty": 0,
        "pruning": 0,
    }
    run = evolve(TableTransport(), on_generation=lambda r: leaders.append(r.last_policy), **options)
    returns = rollout([run.policy, *leaders], VALIDATION_SEEDS[:30]).returns.mean(axis=1)
    champions = [row["champion_fitness"] for row in run.history]
    assert champions == pytest.approx(-np.maximum.accumulate(returns[1:]))
    assert champions != pytest.approx(-returns[1:])
    assert returns[0] == returns.max()


def test_paper_fitness_matches_manual_calculation():
    # Homing: 2 steps east, ending 2 from the table. Herding: 4 steps east, ending 1 from the goal.
    policy = ProgramPolicy([{"homing": "(PROG2 TURN-TABLE AVOID)", "herding": "FORWARD"}])
    episodes = rollout(policy, [0], layout="R...T..G")
    assert compute_paper_fitness(episodes, 1, TableTransport().presets["paper"]) == (
        10 + 2 - 2 + 40
    ) + (5 + 4 - 4 + 40)


def test_custom_fitness_function_is_optimized():
    task = TableTransport(fitness=lambda e: e.homing.steps + e.herding.steps, max_cycles=20)
    assert rollout(evolve(task, **SMALL).policy, range(20), max_cycles=20).homing.steps.sum() == 0


@pytest.mark.parametrize("choice", ["together", "drawn", "populations", "clones", "assembled"])
def test_team_scheme_evolves_a_program_per_robot(choice):
    run = evolve(TableTransport(n_robots=2), members=2, team_choice=choice, **SMALL)
    returns = rollout(run.policy, VALIDATION_SEEDS[:30], n_robots=2).returns
    assert len(run.policy.team) == 2
    assert run.fitness == pytest.approx(
        run.settings.size_penalty * run.policy.size - returns.mean()
    )


def test_start_from_seeds_the_population(tmp_path):
    load_policy("transport").save(tmp_path / "start.toml")
    options = {"population": 2, "generations": 1, "race": ()}
    run = evolve(TableTransport(), start_from=tmp_path / "start.toml", **options)
    assert run.policy.to_toml() == load_policy("transport").to_toml()
    with pytest.raises(ValueError, match="too large; set max_nodes="):
        evolve(TableTransport(), start_from="transport", max_nodes=2)


def test_custom_task_ranks_nan_last():
    class SevenNodes(Task):
        primitives, n_cases = make_expression_primitives(["+"], ["x"]), 1

        def errors(self, teams, cases):
            return np.where(teams.sizes < 7, np.nan, teams.sizes - 7)[:, None]

        def policy(self, team):
            return RegressionPolicy([format_tree(team[0]["tree"], self.primitives)])

    run = evolve(SevenNodes(), patience=3)
    assert (run.policy.size, run.fitness, len(run.history)) == (7, 0, 4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"preset": "papr"}, "did you mean 'paper'"),
        ({"populaton": 5}, "did you mean 'population'"),
        ({"population": 1}, "population cannot be 1"),
        ({"mutation_rate": "often"}, "mutation_rate cannot be"),
        ({"selection": "lexicas"}, "did you mean 'lexicase'"),
        ({"primitives": "PROG2"}, "no terminal"),
        ({"primitives": "stop,fly"}, "unknown primitive 'FLY'"),
        ({"race": "8,4"}, "increasing"),
        ({"members": 3}, "3 members"),
        ({"cases": 0}, "cases must be"),
        ({"jobs": 0}, "jobs must be"),
        ({"cases": 10**9}, "the limit is 50,000,000"),
        ({"resume": True}, "nothing to resume"),
    ],
)
def test_invalid_settings_are_rejected_before_writing(tmp_path, options, cause):
    with pytest.raises((ValueError, OSError), match=cause):
        evolve(TableTransport(), out=tmp_path, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("preset", TableTransport().presets)
def test_resumed_run_equals_uninterrupted_run(tmp_path, preset):
    with pytest.raises(Interrupted) as stopped:
        evolve(
            TableTransport(), preset, 4, out=tmp_path, on_generation=raise_at_generation(3), **SMALL
        )
    assert load_policy(tmp_path).to_toml() == stopped.value.run.policy.to_toml()
    snapshots = []
    resumed = evolve(TableTransport(), out=tmp_path, resume=True, on_generation=snapshots.append)
    assert len(snapshots) == 3
    assert get_outcome(resumed) == get_outcome(evolve(TableTransport(), preset, 4, **SMALL))
    assert len((tmp_path / "history.csv").read_text().splitlines()) == 7


def test_existing_run_requires_overwrite_or_matching_resume(tmp_path):
    evolve(TableTransport(), seed=4, out=tmp_path, **SMALL)
    record = json.loads((tmp_path / "run.json").read_text())
    assert (record["seed"], record["settings"]["population"]) == (4, 40)
    assert record["version"][0].isdigit()
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(FileExistsError, match="already holds"):
        evolve(TableTransport(), out=tmp_path, **SMALL)
    for task, options, cause in [
        (TableTransport(), {"population": 41}, "population was 40 and is now 41"),
        (TableTransport(), {"seed": 0}, "seed was 4"),
        (TableTransport(reach=1), {}, "reach was None and is now 1"),
        (TableTransport(), {"start_from": "transport"}, "start_from"),
    ]:
        with pytest.raises(ValueError, match=cause):
            evolve(task, out=tmp_path, resume=True, **options)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files
    evolve(TableTransport(), out=tmp_path, overwrite=True, **SMALL)
    assert json.loads((tmp_path / "run.json").read_text())["seed"] == 0


def test_full_disk_preserves_previous_checkpoint(tmp_path, monkeypatch):
    with pytest.raises(Interrupted):
        evolve(TableTransport(), out=tmp_path, on_generation=raise_at_generation(2), **SMALL)
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        evolve(TableTransport(), out=tmp_path, resume=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"header": np.frombuffer(b'{"format": 4}', np.uint8)}, "newer teamgp"),
        ({"population_starts": np.array([0, 1])}, "damaged"),
        ({"population_ops": np.array([999], np.int16)}, "damaged"),
        ({"population_values": np.array([print], object)}, "pickle"),
        (None, "damaged"),
    ],
)
def test_invalid_checkpoint_is_rejected(tmp_path, changes, cause):
    evolve(TableTransport(), out=tmp_path, **SMALL)
    path = tmp_path / "checkpoint.npz"
    if changes is None:
        path.write_bytes(path.read_bytes()[:500])
    else:
        with np.load(path) as archive:
            arrays = dict(archive) | changes
        np.savez(path, **arrays)
    with pytest.raises(ValueError, match=rf"checkpoint\.npz: .*{cause}"):
        evolve(TableTransport(), out=tmp_path, resume=True)


def test_failed_overwrite_preserves_previous_run(tmp_path):
    evolve(TableTransport(size=np.int64(16)), out=tmp_path, **SMALL)
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ValueError, match="errors of shape"):
        evolve(TableTransport(fitness=lambda e: e.ticks[0]), out=tmp_path, overwrite=True, **SMALL)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_resume_rejects_changed_fitness_function(tmp_path):
    evolve(TableTransport(fitness=lambda e: e.ticks), out=tmp_path, **SMALL)
    assert evolve(TableTransport(fitness=lambda e: e.ticks), out=tmp_path, resume=True).done
    with pytest.raises(ValueError, match="fitness function or the task has changed"):
        evolve(TableTransport(fitness=lambda e: e.strays), out=tmp_path, resume=True)


@pytest.mark.parametrize("seed", [0, 7])
def test_default_preset_learns_from_sparse_reward(seed):
    run = evolve("transport", seed=seed, reward="sparse", generations=10, pruning=0)
    assert rollout(run.policy, range(100)).success.mean() > 0.9
