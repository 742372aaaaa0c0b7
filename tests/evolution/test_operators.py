"""Variation, selection and the case schedule."""

from typing import get_args

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from teamgp.core.streams import VALIDATION_SEEDS
from teamgp.gp_agents import Settings
from teamgp.gp_agents.evolution import selection
from teamgp.gp_agents.evolution.schedule import Schedule
from teamgp.gp_agents.evolution.setting_groups import Mutation, TeamCrossover
from teamgp.gp_agents.evolution.variation import Breeder
from teamgp.gp_agents.expressions.functions import make_expression_primitives
from teamgp.gp_agents.genome.syntax import format_tree, parse_tree
from teamgp.gp_agents.genome.trees import Forest, measure_depth
from teamgp.gp_agents.programs.primitives import PRIMITIVES

SETTINGS = st.builds(
    Settings,
    initialisation=st.sampled_from(["ramped", "grow"]),
    initial_depth=st.integers(1, 7),
    function_probability=st.floats(0, 1),
    max_depth=st.integers(0, 6),
    max_nodes=st.integers(1, 40),
    crossover_rate=st.sampled_from([0.0, 1.0]),
    mutation_rate=st.sampled_from([0.0, 1.0]),
    mutations=st.sets(st.sampled_from(get_args(Mutation)), min_size=1).map(sorted).map(tuple),
    mutation_depth=st.integers(1, 6),
    constant_rate=st.sampled_from([0.0, 0.5, 1.0]),
    team_crossover=st.sampled_from(get_args(TeamCrossover)),
)
LANGUAGES = st.sampled_from(
    [PRIMITIVES, make_expression_primitives(["+", "sin", "if"], ["x", "y"])]
)


@given(SETTINGS, LANGUAGES, st.integers(1, 3), st.integers(1, 2), st.integers(0, 2**62))
def test_variation_respects_size_limits(settings, primitives, members, width, seed):
    breeder, rng = Breeder(settings, primitives, members, width), np.random.default_rng(seed)
    population = breeder.create_population(6, seed)
    for generation in range(5):
        assert len(population) == 6 * members * width
        for tree in (population[i] for i in range(len(population))):
            assert np.array_equal(parse_tree(format_tree(tree, primitives), primitives), tree)
            assert len(tree) <= settings.max_nodes
            assert measure_depth(tree) <= (settings.max_depth or 100)
        parents, mates = rng.integers(6, size=(2, 6))
        population = breeder.breed_offspring(population, parents, mates, seed + generation)


def test_elites_are_copied_and_mates_swap_subtrees():
    breeder = Breeder(Settings(crossover_rate=1, mutation_rate=0, max_nodes=999), PRIMITIVES, 1, 1)
    parents, changed = breeder.create_population(2, 5), 0
    for seed in range(20):
        offspring = breeder.breed_offspring(
            parents, np.array([1, 0, 1]), np.array([-1, 1, 0]), seed
        )
        assert np.array_equal(offspring[0], parents[1])
        assert sorted(offspring.nodes["op"][len(offspring[0]) :]) == sorted(parents.nodes["op"])
        changed += not np.array_equal(offspring[1], parents[0])
    assert changed > 10


def list_mutants(kind, text):
    """Return every result of cases mutation of `text`, over the primitives +, -, sin, x and y."""
    primitives = make_expression_primitives(["+", "-", "sin"], ["x", "y"])
    options = {"crossover_rate": 0, "mutation_rate": 1, "mutation_depth": 1, "constant_share": 0}
    breeder, zeros = (
        Breeder(Settings(mutations=(kind,), **options), primitives, 1, 1),
        np.zeros(900, int),
    )
    offspring = breeder.breed_offspring(
        Forest.from_trees([parse_tree(text, primitives)]), zeros, zeros, 0
    )
    return {format_tree(tree, primitives) for tree in offspring}


def test_point_mutation_preserves_shape():
    assert list_mutants("point", "(+ x x)") == {"(- x x)", "(+ y x)", "(+ x y)", "(+ x x)"}


def test_shrink_mutation_hoists_a_subtree():
    smaller = {text for text in list_mutants("shrink", "(+ (sin x) y)") if len(text.split()) < 4}
    assert smaller == {"(sin x)", "x", "y", "(+ x y)"}


def test_insert_mutation_adds_a_parent_node():
    pairs = {f"({op} {both})" for op in "+-" for both in ("x x", "x y", "y x")}
    assert list_mutants("insert", "x") == pairs | {"(sin x)"}


def test_subtree_mutation_respects_mutation_depth():
    grown = {"x", "y", "(sin x)", "(sin y)"}
    grown |= {f"({op} {a} {b})" for op in "+-" for a in "xy" for b in "xy"}
    assert list_mutants("subtree", "(sin x)") == grown | {f"(sin {text})" for text in grown}


def test_truncation_and_tournament_prefer_low_ranks():
    rng = np.random.default_rng(0)
    assert set(selection.select_by_truncation(100, 2000, 0.2, rng)) == set(range(20))
    assert 22 < selection.select_by_tournament(100, 4000, 3, rng).mean() < 27


def test_lexicase_selects_specialists():
    errors = np.array([[4, 4], [0, 9], [9, 0], [5, 5], [5, 5], [np.inf, np.inf], [5, 5]], float)
    assert set(selection.select_by_lexicase(errors, 100, np.random.default_rng(0))) == {1, 2}


def test_active_schedule_adds_cases_each_generation():
    schedule = Schedule(Settings(schedule="active", cases=100), None, 0)
    sets = [schedule.get_training_cases(generation).tolist() for generation in (0, 1, 29, 30, 199)]
    assert [len(set(cases)) for cases in sets] == [10, 13, 97, 100, 100]
    assert all(cases == schedule.get_validation_cases().tolist()[: len(cases)] for cases in sets)


def test_fresh_schedule_never_repeats_or_uses_suite_seeds():
    schedule = Schedule(Settings(schedule="fresh", cases=50, validation_cases=9), None, 0)
    seeds = np.concatenate([schedule.get_training_cases(generation) for generation in range(20)])
    assert len(set(seeds)) == 1000
    assert seeds.min() > VALIDATION_SEEDS[-1]
    assert schedule.get_validation_cases().tolist() == list(VALIDATION_SEEDS[:9])
