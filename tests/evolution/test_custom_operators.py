"""Custom selection, mutations and crossover, and the trees that they work on."""

import json
import sys

import numpy as np
import pytest

from teamgp.gp_agents import Node, Settings, evolve
from teamgp.gp_agents.evolution.variation import Breeder
from teamgp.gp_agents.expressions.functions import make_expression_primitives
from teamgp.gp_agents.genome.nodes import to_node
from teamgp.gp_agents.genome.syntax import format_tree, parse_tree
from teamgp.gp_agents.genome.trees import Forest, measure_depth

PRIMITIVES = make_expression_primitives(["+", "sin"], ["x", "y", "odd name"])


def select_best_half(candidates, count, rng):
    return rng.integers(len(candidates) // 2, size=count)


def add_subtree(tree, primitives, rng):
    return Node("+", tree, primitives.random_tree(2, rng))


def swap(tree, other, rng):
    return tree.replace(rng.integers(len(tree)), other[rng.integers(len(other))])


CUSTOM = {"selection": select_best_half, "mutations": ["shrink", add_subtree], "crossover": swap}


def test_node_is_indexed_in_prefix_order():
    text = '(+ (sin "odd name") (+ x 2.5))'
    tree = to_node(parse_tree(text, PRIMITIVES), PRIMITIVES)
    assert (str(tree), len(tree), tree.depth) == (text, 6, 2)
    assert [node.label for node in tree] == ["+", "sin", '"odd name"', "+", "x", 2.5]
    assert list(tree) == [tree[i] for i in range(6)]
    assert tree[3] == Node("+", Node("x"), Node(np.float64(2.5)))
    assert str(tree.replace(1, Node("y"))) == "(+ y (+ x 2.5))"
    assert str(tree.replace(-1, tree[1])) == '(+ (sin "odd name") (+ x (sin "odd name")))'
    assert (tree.replace(0, Node("y")), str(tree)) == (Node("y"), text)
    with pytest.raises(IndexError, match="no subtree 6"):
        tree[6]


def test_deep_node_needs_no_recursion():
    text = "(sin " * 3000 + "x" + ")" * 3000
    tree = to_node(parse_tree(text, PRIMITIVES), PRIMITIVES)
    assert str(tree.replace(3000, Node("y"))) == text.replace("x", "y")


def test_custom_operators_follow_rates_and_skip_elites():
    def join(tree, other, rng):
        return Node("+", tree, other)

    def wrap(tree, primitives, rng):
        return Node("sin", tree)

    parents = Forest.from_trees([parse_tree(text, PRIMITIVES) for text in "xy"])
    settings = Settings(crossover=join, crossover_rate=0.5, mutations=(wrap,), mutation_rate=0.25)
    indices, mates = np.array([0, *[0, 1] * 400]), np.array([-1, *[1, 0] * 400])
    offspring = Breeder(settings, PRIMITIVES, 1, 1).breed_offspring(parents, indices, mates, 0)
    elite, *texts = (format_tree(tree, PRIMITIVES) for tree in offspring)
    assert elite == "x"
    assert set(texts[::2]) == {"x", "(+ x y)", "(sin x)", "(sin (+ x y))"}
    assert np.mean(["+" in text for text in texts]) == pytest.approx(0.5, abs=0.07)
    assert np.mean(["sin" in text for text in texts]) == pytest.approx(0.25, abs=0.05)


def test_custom_operators_are_seeded_and_respect_limits(Counting, outcome):
    options = CUSTOM | {"max_nodes": 12, "max_depth": 3, "mutation_rate": 1}
    first, same, other = (evolve(Counting((9, 9)), seed=seed, **options) for seed in (1, 1, 2))
    assert outcome(first) == outcome(same) != outcome(other)
    assert 10 <= first.state.population.sizes.max() <= 12
    assert max(map(measure_depth, first.state.population)) == 3


def test_custom_selection_receives_sorted_candidates(Counting):
    def select_best(candidates, count, rng):
        assert (np.diff(candidates.fitness) >= 0).all()
        error = candidates.errors.mean(axis=1)
        assert candidates.fitness == pytest.approx(error + 0.01 * candidates.sizes)
        return [0] * count

    options = {"crossover_rate": 0, "mutation_rate": 0, "explore_plateaus": False}
    run = evolve(Counting(), selection=select_best, generations=1, **options)
    assert all(np.array_equal(tree, run.state.champion[0]) for tree in run.state.population)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"selection": lambda c, count, rng: [len(c)] * count}, "integers from 0 to 29"),
        ({"selection": lambda c, count, rng: [0]}, "must return 30 integers"),
        ({"selection": lambda c, count, rng: [0.0] * count}, "integers"),
        ({"selection": "no_such_module:pick"}, "selection cannot be"),
        ({"mutations": lambda tree, p, rng: None}, "must return one Node"),
        ({"mutations": lambda tree, p, rng: Node("cos", tree)}, "unknown primitive 'cos'"),
        ({"mutations": lambda tree, p, rng: Node("+", tree)}, "takes 2 arguments"),
        ({"mutations": lambda tree, p, rng: Node(np.nan)}, "your operator .* returned nan"),
        ({"mutations": []}, "cannot be empty"),
        ({"mutations": "pont"}, "did you mean 'point'"),
        ({"crossover": lambda a, b, rng: (a, b)}, "must return one Node"),
    ],
)
def test_invalid_operator_error_names_the_cause(Counting, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        evolve(Counting(), **options)


def test_resume_requires_the_custom_operators(Counting, outcome, tmp_path):
    evolve(Counting(), out=tmp_path, generations=3, **CUSTOM)
    recorded = json.loads((tmp_path / "run.json").read_text())["settings"]
    assert recorded["mutations"] == ["shrink", {"function": "add_subtree"}]
    with pytest.raises(
        ValueError, match="your function select_best_half; to resume it, give selection"
    ):
        evolve(Counting(), out=tmp_path, resume=True)
    with pytest.raises(ValueError, match="other settings"):
        evolve(Counting(), out=tmp_path, resume=True, **CUSTOM | {"crossover": "subtree"})
    resumed = evolve(Counting(), out=tmp_path, resume=True, generations=6, **CUSTOM)
    assert outcome(resumed) == outcome(evolve(Counting(), **CUSTOM))


def test_only_arguments_of_evolve_are_imported(Counting, tmp_path, monkeypatch):
    (tmp_path / "my_selection.py").write_text("def pick(_, count, rng): return [0] * count")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ValueError, match="unknown selection"):
        Settings().with_changes({"selection": "my_selection:pick"})
    assert "my_selection" not in sys.modules
    run = evolve(Counting(), generations=1, selection="my_selection:pick")
    assert run.settings.selection is sys.modules.pop("my_selection").pick
