"""Whatever a task's hooks return, it is checked before compiled code sees it."""

import numpy as np
import pytest

from teamgp.gp_agents import RegressionPolicy, evolve
from teamgp.gp_agents.expressions.functions import make_expression_primitives
from teamgp.gp_agents.genome.syntax import parse_tree
from teamgp.gp_agents.genome.trees import Forest, Operator, Primitives

ALL_PRIMITIVES = make_expression_primitives(None, ["x", "y", "z"])


def make_tree(text, **fields):
    nodes = parse_tree(text, ALL_PRIMITIVES)
    for name, value in fields.items():
        nodes[name][0] = value
    return nodes


def format_full_tree(depth):
    return "x" if depth == 0 else f"(+ {format_full_tree(depth - 1)} {format_full_tree(depth - 1)})"


BAD_TREES = [
    (make_tree(format_full_tree(4)), "31 nodes; max_nodes is 25"),
    (make_tree("(sin " * 6 + "x" + ")" * 6), "deeper than max_depth"),
    (make_tree("(cos x)"), "primitive that the task lacks"),
    (make_tree("x", op=-3), "primitive that the task lacks"),
    (make_tree("z"), "unknown input"),
    (make_tree("x", value=0.5), "unknown input"),
    (make_tree("1", value=np.nan), "not finite"),
    (make_tree("(+ x y)", length=99), "malformed"),
    (make_tree("(+ x y)", arity=1), "malformed"),
    (make_tree("(+ x y)")[:2], "malformed"),
    (make_tree("(+ x y)")[1:], "malformed"),
    (make_tree("x")[:0], "malformed"),
]
TREE_HOOKS = {
    "improve": lambda bad: lambda _, teams, *__: Forest.from_trees([bad, *teams.trees][:-1]),
    "polish": lambda bad: lambda *_: [{"tree": bad}],
    "final_teams": lambda bad: lambda *_: [[{"tree": bad}]],
}


@pytest.mark.parametrize("hook", TREE_HOOKS)
def test_invalid_tree_from_hook_is_rejected(Counting, hook):
    for bad, cause in BAD_TREES:
        task = type("Mine", (Counting,), {hook: TREE_HOOKS[hook](bad)})()
        with pytest.raises(ValueError, match=f"Mine.{hook} returned .*{cause}"):
            evolve(task, generations=1, max_depth=5)


def corrupt_trees(self, teams, *_):
    teams.trees.nodes["length"] += 1
    return teams.trees


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("improve", corrupt_trees, "malformed"),
        (
            "errors",
            lambda _, t, c: np.ones((len(t), len(c))) * len(corrupt_trees(_, t)),
            "edited in place",
        ),
        ("improve", lambda *_: None, "NoneType, not a Forest"),
        ("improve", lambda _, teams, *__: teams.trees.take([0]), "1 trees in place of 30"),
        ("improve", lambda _, t, *__: Forest(t.trees.nodes[:5], t.trees.starts), "malformed"),
        ("distinct", lambda *_: [30], "team indices below 30"),
        ("distinct", lambda *_: [-1], "team indices"),
        ("distinct", lambda *_: [1, 1], "different team indices"),
        ("distinct", lambda *_: [], "one or more"),
        ("distinct", lambda *_: np.ones(30, bool), "team indices"),
        ("errors", lambda *_: None, "must return real numbers"),
        ("errors", lambda _, t, c: np.ones((len(t), len(c)), complex), "real numbers"),
        ("errors", lambda _, t, c: np.ones((len(c), len(t))), "errors of shape"),
        ("fitness", lambda _, errors: errors.mean(), "fitness of shape"),
        ("fitness", lambda _, errors: errors, "fitness of shape"),
        ("polish", lambda *_: None, "not a team"),
        ("polish", lambda _, team: team * 2, "2 members, not 1"),
        ("adopt", lambda *_: [{"other": make_tree("x")}], "not a team"),
        ("adopt", lambda *_: [{"tree": make_tree("(+ x y)")[:2]}], "malformed"),
        ("policy", lambda *_: None, "policy must return a policy"),
        ("tree_names", "tree", "different names"),
        ("n_cases", 0, "n_cases must be"),
        ("primitives", ["+", "x"], "must be a Primitives"),
    ],
)
def test_invalid_hook_result_is_rejected(Counting, name, value, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        evolve(
            type("Mine", (Counting,), {name: value})(),
            generations=1,
            distinct=True,
            start_from=RegressionPolicy(["x"]),
        )


def test_primitives_reject_invalid_opcodes_and_arities():
    for operators in [[("A", 0, 0)], [("A", 2, -1)], [("A", 2, 0), ("B", 2, 1)]]:
        with pytest.raises(ValueError, match=r"op of A|arity of A|same op"):
            Primitives(Operator(*fields) for fields in operators)


@pytest.mark.parametrize("generations", [1, 10**6])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("bad_case", ["any", 2_000_003])
def test_run_without_finite_fitness_fails(Counting, tmp_path, generations, value, bad_case):
    class Broken(Counting):
        n_cases = None

        def errors(self, teams, cases):
            is_bad = cases == (cases[0] if bad_case == "any" else bad_case)
            return np.where(is_bad, value, super().errors(teams, cases))

    with pytest.raises(ValueError, match=r"every team's fitness .*is NaN or infinite"):
        evolve(Broken(), out=tmp_path, generations=generations, cases=3, validation_cases=5)
    assert not (tmp_path / "controller.toml").exists()
