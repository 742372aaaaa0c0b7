"""Team schemes, and those that find roles."""

import numpy as np
import pytest

from teamgp.gp_agents import RegressionPolicy, Settings, Teams, evolve
from teamgp.gp_agents.evolution.team_schemes import TEAM_SCHEMES, TeamAssignment, TeamScheme
from teamgp.gp_agents.genome.syntax import format_tree, parse_tree
from teamgp.gp_agents.genome.trees import Forest

ROLE_FINDING = ["diverging", "roles", "leave-one-out"]


def format_champion(run):
    return [format_tree(tree, run.task.primitives) for tree in run.state.champion]


def assign_teams(name, generation):
    scheme = Settings(team_choice=name, members=3, diverge_after=1).scheme
    individuals = np.arange(scheme.population_count * 20).reshape(-1, 20)
    return scheme.assign_teams(individuals, generation, np.random.default_rng(0))


@pytest.mark.parametrize("name", TEAM_SCHEMES)
def test_individual_plays_in_its_credited_team(name):
    members, credit = assign_teams(name, generation=2)
    stride = 3 if TEAM_SCHEMES[name].individual_is_team else 1
    for individual in np.flatnonzero(credit >= 0):
        assert individual * stride in members[credit.flat[individual]]
    if TEAM_SCHEMES[name].fixed_teammates:
        assert len(np.unique(members)) == members.size


def test_roles_populations_take_turns():
    assert assign_teams("roles", 5).members[:2].tolist() == [[0, 20, 40], [0, 21, 40]]
    assert assign_teams("roles", 0).members[:2].tolist() == [[0, 0, 0], [1, 1, 1]]


def test_new_scheme_needs_one_class_and_one_registration(Counting, monkeypatch, tmp_path):
    class Ring(TeamScheme):
        def assign_teams(self, individuals, generation, rng):
            members = (individuals.T + np.arange(self.team_size)) % individuals.size
            return TeamAssignment(members, individuals)

    monkeypatch.setitem(TEAM_SCHEMES, "ring", Ring)
    evolve(Counting((3, 3)), team_choice="ring", generations=2, out=tmp_path)
    run = evolve(Counting((3, 3)), generations=30, out=tmp_path, resume=True)
    assert run.settings.team_choice == "ring"
    assert [text.count("x") for text in format_champion(run)] == [3, 3]


def test_identical_teammates_count_once(Counting):
    texts = ["(+ x y)", "x", "(+ x y)", "x", "x", "x"]
    teams = Teams.from_forest(
        Forest.from_trees([parse_tree(s, Counting.primitives) for s in texts]), 1, 3
    )
    shared = teams.share_clones()
    assert shared.members.tolist() == [[0, 1, 0], [3, 3, 3]]
    assert (teams.sizes.tolist(), shared.sizes.tolist()) == ([7, 3], [4, 1])


@pytest.mark.parametrize("choice", ROLE_FINDING)
def test_role_finding_scheme_finds_specialist_with_racing(Counting, choice):
    options = {"population": 100, "generations": 40, "race": (1,), "race_share": 0.5}
    run = evolve(Counting((4, 1, 1)), team_choice=choice, diverge_after=3, **options)
    assert [text.count("x") for text in format_champion(run)] == [4, 1, 1]
    assert run.history[0]["evaluations"] < 100 * 4 * (4 if choice == "leave-one-out" else 1)


@pytest.mark.parametrize(("target_counts", "roles"), [((3, 3, 3, 3), 1), ((3, 1, 3, 3), 2)])
def test_clones_diverge_only_if_fitness_improves(Counting, target_counts, roles):
    run = evolve(Counting(target_counts), team_choice="diverging", population=200, generations=40)
    assert (len(set(format_champion(run))), run.front[-1].error) == (roles, 0)


@pytest.mark.parametrize("choice", ROLE_FINDING)
def test_teams_are_clones_before_diverge_after(Counting, choice):
    run = evolve(Counting((4, 1, 1)), team_choice=choice, diverge_after=6, generations=6)
    assert len(set(format_champion(run))) == 1


@pytest.mark.parametrize(("choice", "program_count"), [("clones", 1), ("together", 2)])
def test_pruning_keeps_clones_identical(Counting, choice, program_count):
    start = RegressionPolicy(["(+ x (+ x x))"], inputs=["x", "y"])
    options = {"start_from": start, "generations": 1, "initial_depth": 1, "pruning": 10}
    run = evolve(Counting((3, 3, 1)), team_choice=choice, **options)
    assert len(set(format_champion(run))) == program_count


def test_leave_one_out_credits_marginal_contribution(Counting):
    class Idling(Counting):
        def idle_member(self):
            return {"tree": parse_tree("y", self.primitives)}

    def record_credit(candidates, count, rng):
        # Its teammates' errors cancel, so a member's credit is minus its own count of x.
        gains.append(candidates.errors[:, 0])
        assert (-candidates.errors[:, 0] <= (candidates.sizes + 1) // 2).all()
        return [0] * count

    gains, options = [], {"generations": 1, "initial_depth": 1, "selection": record_credit}
    start = RegressionPolicy(["(+ x (+ x x))", "y"], inputs=["x", "y"])
    evolve(Idling((9, 9)), team_choice="leave-one-out", start_from=start, **options)
    assert gains[0][0] == -3 < gains[1][0]


@pytest.mark.parametrize("choice", ROLE_FINDING)
def test_role_finding_scheme_resumes_exactly(Counting, outcome, tmp_path, choice):
    options = {"team_choice": choice, "diverge_after": 2, "pruning": 1}
    evolve(Counting((4, 1, 1)), out=tmp_path, generations=3, **options)
    resumed = evolve(Counting((4, 1, 1)), out=tmp_path, resume=True, generations=6)
    assert outcome(resumed) == outcome(evolve(Counting((4, 1, 1)), **options))
