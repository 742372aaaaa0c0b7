"""The reproductions on the robots. Soule's is tested with the sin task."""

import csv
from functools import partial

import pytest

from teamgp.experiments.papers import cho_zhang, soule, teams, teams_trial
from teamgp.experiments.papers.study import Results
from teamgp.experiments.papers.trials import Workers
from teamgp.gp_agents import ProgramPolicy
from teamgp.gp_agents.programs.primitives import OPS


@pytest.mark.slow
def test_cho_zhang_tables_are_independent_of_worker_count(tmp_path):
    reports = [
        cho_zhang.reproduce(tmp_path / str(jobs), 2, Workers(jobs), generations=5)
        for jobs in (1, 2)
    ]
    assert reports[0].markdown() == reports[1].markdown()
    assert all(file.stat().st_size for file in reports[0].files)
    rows = list(csv.DictReader(reports[0].files[0].read_text().splitlines()))
    evaluations = {row["setup"]: float(row["evaluations"]) for row in rows}
    assert (len(rows), evaluations["standard"], evaluations["active"]) == (6, 50_000, 8_000)


def test_speedup_compares_evaluations_at_equal_test_fitness():
    standard = {"evaluations": [100, 200, 300], "test_fitness": [9, 7, 5]}
    active = {"evaluations": [10, 30, 80], "test_fitness": [9, 8, 6]}
    trials = [{"setup": "standard", "curves": standard}, {"setup": "active", "curves": active}]
    results = Results(2 * trials)
    assert [cho_zhang.estimate_speedup(results, g).value for g in (2, 3)] == [2.5, 0]


def test_teams_study_gives_each_setup_equal_env_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(teams, "LEVELS", ("gate",))
    small = teams_trial._SETTINGS.with_changes({"population": 8, "diverge_after": 1, "elites": 1})
    monkeypatch.setattr(teams_trial, "_SETTINGS", small.with_changes({"validation_cases": 4}))
    monkeypatch.setattr(teams_trial, "evaluate", partial(teams_trial.evaluate, episodes=10))
    report = teams.reproduce(tmp_path, 2, Workers(1), env_steps=100_000)
    assert all(file.stat().st_size for file in report.files)
    rows = list(csv.DictReader(report.files[0].read_text().splitlines()))
    assert [row["setup"] for row in rows] == 2 * list(teams_trial.SETUPS)
    longest_generation = (5 * 8 * 8 + 2 * 4) * 200  # leaving each member out plays five times
    assert all(0 <= int(row["env_steps"]) - 100_000 < longest_generation for row in rows)


def test_teams_study_primitives_exist():
    assert {name for names in teams_trial.EXTRA_PRIMITIVES.values() for name in names} <= {*OPS}


def test_specialists_lose_efficiency_when_cloned_but_not_when_swapped():
    keep = "(IF-PLATE STOP (PROG2 TURN-PLATE DODGE))"
    fetch = "(PROG2 TURN-TABLE DODGE)"
    carry = f"(IF-HELD (PROG2 (IF-THROUGH TURN-CARRY TURN-CARRY-GATE) SKIRT) {fetch})"
    members = [{"homing": keep, "herding": keep}, {"homing": fetch, "herding": carry}]
    team = ProgramPolicy(members, roles=[0, 1, 1, 1])
    evaluation = teams_trial.evaluate(team, level="gate", episodes=200)
    lineups = teams_trial.measure_specialisation(team, evaluation)
    assert evaluation.mean_efficiency > 0.5
    assert lineups["best_cloned"] < 0.1
    assert lineups["swapped"] == pytest.approx(evaluation.mean_efficiency, abs=0.08)


@pytest.mark.parametrize("paper", [cho_zhang, soule, teams])
def test_reproduce_keeps_unrelated_report(tmp_path, paper):
    (tmp_path / "report.md").write_text("notes")
    with pytest.raises(FileExistsError, match=r"report\.md is not from"):
        paper.reproduce(tmp_path, 2, Workers(1))
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("report.md", "notes")
    ]
