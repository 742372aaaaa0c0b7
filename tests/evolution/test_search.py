"""Racing, hard cases, ties, the front, pruning, stops and progress."""

import pickle

import numpy as np
import pytest

from teamgp.core.streams import VALIDATION_SEEDS
from teamgp.gp_agents import (
    Candidates,
    ProgramPolicy,
    RegressionPolicy,
    Settings,
    TableTransport,
    evolve,
    rollout,
)
from teamgp.gp_agents.evolution.schedule import Schedule
from teamgp.gp_agents.evolution.selection import select_parent_pairs


def test_race_plays_each_case_once_and_keeps_race_share(Counting):
    rounds = []

    class Recording(Counting):
        n_cases = 10

        def errors(self, teams, cases):
            errors = super().errors(teams, cases)
            rounds.append((errors[:, 0] + 0.01 * teams.sizes, cases))
            return errors

    options = {"population": 40, "race": (2, 5, 99), "race_share": 0.25, "explore_plateaus": False}
    run = evolve(Recording(), generations=1, **options)
    assert [(len(fitness), len(cases)) for fitness, cases in rounds] == [(40, 2), (10, 3), (3, 5)]
    assert sorted(np.concatenate([cases for _, cases in rounds])) == list(range(10))
    assert rounds[1][0].tolist() == sorted(rounds[0][0])[:10]
    assert run.history[0]["evaluations"] == 40 * 2 + 10 * 3 + 3 * 5


def test_hard_cases_return_after_first_race_round():
    schedule = Schedule(Settings(schedule="fresh", cases=6, hard_cases=2, race=(3,)), None, 0)
    cases = schedule.get_training_cases(0)
    errors = np.array([[0, 5, 0, 99, 7, 1], [0, 5, 0, 0, 7, 1], [0, 0, 0, 0, 7, 1]], float)
    draws = [
        schedule.select_hard_cases(cases, errors, np.random.default_rng(seed))
        for seed in range(200)
    ]
    assert max(draws, key=draws.count) == (cases[4], cases[1])
    assert 0.8 < np.mean([cases[4] in hard for hard in draws]) < 0.97
    fresh = schedule.get_training_cases(1).tolist()
    assert schedule.get_training_cases(1, (8, 9)).tolist() == [*fresh[:3], 8, 9, *fresh[3:]]


@pytest.mark.parametrize("race", [(), (1, 2)])
@pytest.mark.parametrize("has_worse_teams", [False, True])
def test_plateau_does_not_shrink_trees_or_count_as_stall(Counting, race, has_worse_teams):
    class Needle(Counting):
        def errors(self, teams, cases):
            sizes = teams.sizes[:, None].repeat(len(cases), axis=1)
            return (sizes < 30) + has_worse_teams * (sizes == 6) * 1.0

    options = {"population": 100, "generations": 60, "patience": 3, "max_nodes": 40}
    options |= {"race": race, "race_share": 0.5}
    assert evolve(Needle(), explore_plateaus=False, **options).fitness > 1
    run = evolve(Needle(), **options)
    assert (run.fitness < 0.5, run.stopped_by) == (True, "patience")


def test_front_has_best_team_of_each_size(Counting):
    run = evolve(Counting(), population=200, generations=15, front_share=0.3)
    assert [(entry.size, entry.error) for entry in run.front] == [
        (2 * n - 1, 5 - n) for n in range(1, 6)
    ]
    assert (run.front[-1].fitness, run.front[-1].policy) == (run.fitness, run.policy)
    assert run.front.within(6).policy.size == 5
    with pytest.raises(ValueError, match="sizes are 1, 3, 5"):
        run.front.within(0)
    costly = evolve(Counting(), size_penalty=2)
    assert len(costly.front) == 1 < len(costly.full_front)


def test_front_is_scored_on_validation_cases():
    options = {"population": 60, "generations": 5, "cases": 20, "validation_cases": 30}
    options |= {"members": 1, "team_choice": "together", "fitness": "return", "size_penalty": 1e-4}
    start = ProgramPolicy(
        [{"homing": "(PROG2 TURN-TABLE DODGE)", "herding": "(PROG2 TURN-GOAL SKIRT)"}]
    )
    run = evolve(TableTransport(), small_finalists=3, pruning=5, start_from=start, **options)
    returns = rollout([entry.policy for entry in run.front], VALIDATION_SEEDS[:30]).returns
    assert len(run.front) > 2
    assert [entry.error for entry in run.front] == pytest.approx(-returns.mean(axis=1))
    assert (np.diff([entry.size for entry in run.front]) > 0).all()


def test_front_share_keeps_front_as_elites_and_parents():
    fitness, sizes = np.arange(20.0), np.full(20, 9)
    sizes[[12, 19]] = 5, 1
    settings = Settings(population=20, selection="truncation", front_share=0.5)
    candidates = Candidates(fitness, fitness[:, None], sizes)
    parents, mates = select_parent_pairs(settings, candidates, np.random.default_rng(0))
    assert parents[mates < 0].tolist() == [0, 12, 19]
    assert set(parents[mates >= 0]) - set(range(10)) == {12, 19}


def test_pruning_removes_useless_subtrees(Counting):
    bloated = RegressionPolicy(["(sin (+ (+ x (sin y)) (+ (+ x 2) (sin x))))"], inputs=["x", "y"])
    options = {"start_from": bloated, "generations": 1, "initial_depth": 1, "size_penalty": 0}
    assert evolve(Counting((3,)), **options).policy.size == 12
    run = evolve(Counting((3,)), pruning=10, **options)
    assert (run.policy.size, run.fitness, run.history[-1]["champion_size"]) == (5, 0, 5)
    assert run.history[-1]["work"] == run.task.work
    assert evolve(Counting((3,)), pruning=10, pruning_tolerance=1, **options).policy.size == 3
    assert 5 < evolve(Counting((3,)), pruning=1e-9, **options).policy.size < 12


def test_pruning_improves_front_by_node_swap(Counting):
    class SevenNodes(Counting):
        def errors(self, teams, cases):
            return super().errors(teams, cases) + 9 * (teams.sizes[:, None] != 7)

    start = RegressionPolicy(["(+ (+ x y) (+ x x))"], inputs=["x", "y"])
    run = evolve(SevenNodes((4,)), start_from=start, generations=1, initial_depth=1, pruning=10)
    assert (run.history[0]["best_fitness"], run.fitness) == (1.07, 0.07)


def test_run_stops_at_first_generation_that_reaches_a_limit(Counting):
    full_run = evolve(Counting((9,)), generations=12)
    target = full_run.history[6]["champion_fitness"]
    first = next(row["generation"] for row in full_run.history if row["champion_fitness"] == target)
    for stop, value, length in [
        ("max_work", "2.5e2", 3),
        ("target", target, first + 1),
        ("max_seconds", 1e-9, 1),
    ]:
        run = evolve(Counting((9,)), generations=12, **{stop: value})
        assert (run.stopped_by, run.history) == (stop, full_run.history[:length])

    class Easy(Counting):
        def is_solved(self, history):
            return len(history) == 2

    assert (evolve(Easy()).stopped_by, full_run.stopped_by) == ("solved", "generations")


@pytest.mark.parametrize(
    "options", [{"max_work": 0}, {"max_seconds": -1}, {"target": np.nan}, {"cluster": "tcp://x"}]
)
def test_invalid_limit_or_cluster_is_rejected(Counting, options):
    with pytest.raises(ValueError, match=min(options)):
        evolve(Counting(), **options)


def test_progress_is_reported_within_a_generation(Counting):
    class Slow(Counting):
        def errors(self, teams, cases):
            pickle.dumps(self.progress_reporter)  # as when a task is sent to workers
            errors = super().errors(teams, cases)
            self.report_progress(errors.size)
            return errors

    reports = []
    evolve(Slow(), generations=2, on_progress=lambda progress: reports.append(progress))
    assert reports == [
        (0, "scoring", 0, 120, 0),
        (0, "scoring", 120, 120, 120),
        (1, "scoring", 0, 120, 120),
        (1, "scoring", 120, 120, 240),
    ]


def test_reprs_are_one_short_line(Counting):
    run = evolve(Counting())
    objects = run, run.state, run.settings, run.front, run.front[0], run.state.population
    for text in map(repr, (*objects, run.task.primitives)):
        assert len(text) < 130
        assert "\n" not in text


TRIALS = {"level": "cluttered", "trial_generations": 2, "population": 20, "jobs": 1, "pruning": 0}
TRIALS |= {"cases": 4, "race": (), "validation_cases": 8}


@pytest.mark.parametrize("stop", [2, 3, 4])
def test_resume_is_exact_across_trial_starts(tmp_path, stop):
    full_run = evolve("transport", generations=6, trial_starts=2, **TRIALS)
    evolve("transport", generations=stop, trial_starts=2, out=tmp_path, **TRIALS)
    resumed = evolve("transport", generations=6, out=tmp_path, resume=True, jobs=1)
    assert list(resumed.history) == list(full_run.history)


def test_start_from_disables_trial_starts():
    run = evolve("transport", generations=4, start_from="transport-cluttered", **TRIALS)
    assert max(row["best_fitness"] for row in run.history) < 0
