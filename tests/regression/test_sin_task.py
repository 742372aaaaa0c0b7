import csv
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

from teamgp.experiments.papers import soule
from teamgp.experiments.papers.soule_trial import measure_specialisation
from teamgp.experiments.papers.trials import Workers
from teamgp.gp_agents import RegressionPolicy, Teams, evolve, load_policy
from teamgp.gp_agents.evolution.selection import Candidates, select_parent_pairs
from teamgp.gp_agents.evolution.variation import Breeder
from teamgp.gp_agents.genome.syntax import format_tree, parse_tree
from teamgp.gp_agents.genome.trees import Forest
from teamgp.regression import SinRegression

PAPER = SinRegression().presets["paper"]
PRIMITIVES = RegressionPolicy(["x"]).primitives
DENSE = np.linspace(-2 * np.pi, 2 * np.pi, 20_001)
CHOICES = ["single", "together", "drawn", "populations", "clones", "assembled"]


def reward(policy, **settings):
    env = gymnasium.make("teamgp.envs:teamgp/SinRegression-v0", **settings)
    points, _ = env.reset()
    return env.step(policy(points))[1]


def parse_forest(texts):
    return Forest.from_trees([parse_tree(text, PRIMITIVES) for text in texts])


@pytest.mark.parametrize("preset", ["paper", "default"])
@pytest.mark.parametrize("cooperation", ["median", "mean", "ranges"])
@pytest.mark.parametrize("choice", CHOICES)
def test_every_mechanism_gives_a_policy_whose_reward_is_minus_its_fitness(
    preset, cooperation, choice
):
    team = {"members": 3, "team_choice": choice, "cooperation": cooperation}
    run = evolve(SinRegression(), preset, population=30, generations=4, jobs=1, **team)
    assert len(run.policy.team) == (1 if choice == "single" else 3)
    assert reward(run.policy) == -run.fitness


def test_reward_matches_fitness_for_other_grids_and_jobs():
    keywords, team = {"n_points": 333, "low": 0, "high": 3}, {"members": 2, "generations": 3}
    one, two = (evolve(SinRegression(**keywords), jobs=jobs, **team) for jobs in (1, 2))
    assert one.policy.to_toml() == two.policy.to_toml()
    assert reward(one.policy, **keywords) == -one.fitness


def test_preset_ranges_give_each_of_five_members_eight_points():
    run = evolve(SinRegression(), "paper", cooperation="ranges", population=10, generations=1)
    owners = run.policy.deciding_member(SinRegression().problem.grid)
    assert owners.tolist() == np.arange(5).repeat(8).tolist()


def test_selection_is_by_rank_with_fifty_more_copies_of_the_best():
    rng, rows = np.random.default_rng(0), np.arange(1000)
    couples = [select_parent_pairs(PAPER, Candidates(rows, rows, rows), rng) for _ in range(200)]
    assert all(len(parents) == 1000 and mates.min() >= 0 for parents, mates in couples)
    copies = np.mean([np.bincount(parents, minlength=1000) for parents, _ in couples], axis=0)
    assert copies[0] == pytest.approx(51.9, abs=0.3)
    assert copies[1:] == pytest.approx(0.95 * (1000 - rows[1:]) / 500, abs=0.15)


def test_constants_start_within_10_and_one_in_twenty_moves_by_up_to_a_half():
    breeder = Breeder(PAPER.with_changes({"crossover_rate": 0}), PRIMITIVES, 1, 1)
    before, numbers = (
        Breeder(PAPER.with_changes({"max_nodes": 50}), PRIMITIVES, 1, 1).create_population(4000, 0),
        np.arange(4000),
    )
    constants = before.nodes["op"] == 0
    assert 9.9 < abs(before.nodes["value"]).max() <= 10
    moves = (
        breeder.breed_offspring(before, numbers, numbers, 1).nodes["value"] - before.nodes["value"]
    )
    assert not moves[~constants].any()
    assert np.mean(moves[constants] != 0) == pytest.approx(0.05, abs=0.01)
    assert 0.49 < abs(moves).max() <= 0.5


@pytest.mark.parametrize(
    ("style", "counts", "corresponds"),
    [
        ("corresponding", {3}, True),
        ("one", {1}, True),
        ("random", {1}, False),
        ("mask", {0, 1, 2, 3}, True),
    ],
)
def test_team_crossovers(style, counts, corresponds):
    settings = PAPER.with_changes(
        {"team_crossover": style, "crossover_rate": 1, "constant_rate": 0}
    )
    parents, own = np.tile([0, 1], 100), np.array([0, 1, 2])
    breeder = Breeder(settings, PRIMITIVES, 3, 1)
    children = breeder.breed_offspring(parse_forest("012345"), parents, 1 - parents, 0).nodes[
        "value"
    ]
    firsts = children.reshape(100, 2, 3)[:, 0]
    assert (np.sort(children.reshape(100, 6)) == np.arange(6)).all()
    assert set((firsts != own).sum(axis=1)) == counts
    assert (firsts % 3 == own).all() == corresponds


def test_an_overflowing_tree_ranks_last_and_a_tie_goes_to_the_smaller():
    starts = ["(- (* x 1e308) (* x 1e308))", "(* x 1e200)", "(* x 0)", "0"]
    run = evolve(
        SinRegression(),
        "paper",
        members=1,
        population=4,
        generations=1,
        start_from=[RegressionPolicy([tree]) for tree in starts],
    )
    assert format_tree(run.policy.trees[0], PRIMITIVES) == "0.0"
    errors = run.task.errors(Teams.from_forest(parse_forest(starts), 1, 1), np.arange(40))
    assert np.isfinite(errors).all(axis=1).tolist() == [False, False, True, True]


def test_the_default_preset_and_the_bundled_controller_fit_between_the_points():
    for policy in (evolve(SinRegression(), jobs=1).policy, load_policy("sin")):
        assert abs(policy(DENSE) - np.sin(DENSE)).max() < 1e-5


def test_a_resumed_run_ends_as_an_uninterrupted_one(tmp_path):
    def stop(run):
        if len(run.history) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evolve(SinRegression(), generations=6, out=tmp_path, on_generation=stop)
    resumed = evolve(SinRegression(), out=tmp_path, resume=True)
    assert resumed.policy.to_toml() == evolve(SinRegression(), generations=6).policy.to_toml()


def test_the_package_works_without_its_extra():
    code = (
        "import sys; sys.modules['sklearn'] = sys.modules['sympy'] = None\n"
        "from teamgp.regression import *; print(SinRegression.__name__)\n"
        "from teamgp.regression import TeamRegressor"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "SinRegression\n"
    assert '[sklearn]"' in result.stderr


def test_specialisation_is_zero_for_generalists_and_high_for_specialists():
    assert measure_specialisation(np.zeros((4, 4)), np.zeros(4))["specialisation"] == 0
    assert measure_specialisation(1 - np.eye(4), np.zeros(4))["specialisation"] == 0.75


def test_the_reproduction_writes_its_table_and_figures(tmp_path):
    report = soule.reproduce(tmp_path, 2, Workers(jobs=1), generations=3)
    assert all(path.stat().st_size for path in report.files)
    rows = list(csv.DictReader((tmp_path / "results.csv").read_text().splitlines()))
    assert len({row["seed"] for row in rows}) == len(rows) == 30
    mean = np.mean([float(row["error"]) for row in rows if row["setup"] == "median 5"])
    assert f"| median 5 | 1.22 | 0.23 | {mean:.2f} (" in report.markdown()


def test_voting_clones_evolve_exactly_as_a_single_tree():
    single, clones = (
        evolve(SinRegression(), "paper", 3, team_choice=choice, generations=30, jobs=1).history
        for choice in ("single", "clones")
    )
    assert [row["best_fitness"] for row in single] == [row["best_fitness"] for row in clones]
