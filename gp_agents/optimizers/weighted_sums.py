"""Weighted sums as ordinary trees: choosing their terms, and adding terms to a team."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from ..evolution.setting_groups import VariationSettings
from ..expressions.builtin import ADD, DIVIDE, EQUAL, IF, MULTIPLY, SUBTRACT
from ..genome.building import make_call, make_constant, make_input
from ..genome.teams import Teams
from ..genome.trees import CONSTANT, INPUT, Forest, Primitives, Tree, measure_depth
from .simulator import PolicyShape

_MAX_WEIGHTS = 2000
"""Per team. An env that would need more starts with an evenly spaced subset of its inputs."""
_MAX_NONLINEAR_WEIGHTS = 10
"""Within this many weights, a team also gets products of inputs, and then sign switches."""
_MAX_INDICATORS = 64
"""An integer input with up to this many values gets an indicator term for each."""


def list_basic_terms(shape: PolicyShape, primitives: Primitives, tree_count: int) -> list[Tree]:
    """Return the terms of each of a team's `tree_count` initial sums; none without `+` and `*`."""
    if not {ADD, MULTIPLY} <= primitives.operators.keys():
        return []
    input_count, max_terms = len(primitives.inputs), max(1, _MAX_WEIGHTS // tree_count - 1)
    count, zero = min(input_count, max_terms), make_constant(0)
    inputs = [index * input_count // count for index in range(count)]
    terms = [make_input(index) for index in inputs]
    if tree_count * (count + 1) * (count + 2) // 2 <= _MAX_NONLINEAR_WEIGHTS:
        terms += [make_call(MULTIPLY, *pair) for pair in combinations_with_replacement(terms, 2)]
        continuous = [index for index in inputs if not shape.input_ranges[index]]
        weight_count = tree_count * (1 + len(terms) + 2 * len(continuous))
        if IF in primitives.operators and weight_count <= _MAX_NONLINEAR_WEIGHTS:
            terms += [make_call(IF, make_input(index), zero, zero) for index in continuous]
    for index in inputs if EQUAL in primitives.operators else ():
        if 2 < len(values := shape.input_ranges[index] or ()) <= _MAX_INDICATORS:
            terms += [make_call(EQUAL, make_input(index), make_constant(value)) for value in values]
    return terms[:max_terms]


def draw_terms(primitives: Primitives, count: int, rng: np.random.Generator) -> list[Tree]:
    """Return random functions of inputs, except sums (redundant) and quotients (poles)."""
    functions = [
        item for item in primitives.operators.values() if item.op not in (ADD, SUBTRACT, DIVIDE)
    ]
    return [
        make_call(op, *map(make_input, rng.integers(len(primitives.inputs), size=arity)))
        for _, op, arity in (functions[index] for index in rng.integers(len(functions), size=count))
    ]


def find_starting_team(teams: Teams, settings: VariationSettings) -> Forest | None:
    """Return the first of `teams` if it is too deep to be random, as after `start_from`."""
    team = teams.forest(0)
    return team if 0 < settings.initial_depth < max(map(measure_depth, team)) else None


def is_within_limits(tree: Tree, settings: VariationSettings) -> bool:
    return len(tree) <= settings.max_nodes and not 0 < settings.max_depth < measure_depth(tree)


def extend_weighted_sums(
    team: Forest, terms: Sequence[Tree], settings: VariationSettings
) -> Forest:
    """Add a bias and the missing `terms` to each tree, with weight 0, within the size limits."""
    return Forest.from_trees([_extend_sum(tree, terms, settings) for tree in team])


def _extend_sum(tree: Tree, terms: Sequence[Tree], settings: VariationSettings) -> Tree:
    existing, index = set(), 0
    while index < len(tree):  # visits the operands of the top-level `+` and `-` nodes
        if tree["op"][index] in (ADD, SUBTRACT):
            index += 1
        else:
            existing.add(_get_term_key(summand := tree[index : index + tree["length"][index]]))
            index += len(summand)
    zero = make_constant(0)
    summands = [term if _is_switch(term) else make_call(MULTIPLY, zero, term) for term in terms]
    for summand in [zero, *summands] if terms else ():
        if (key := _get_term_key(summand)) not in existing:
            if not is_within_limits(extended := make_call(ADD, tree, summand), settings):
                break
            tree, existing = extended, existing | {key}
    return tree


def _is_switch(tree: Tree) -> bool:
    """Return whether `tree` is like `if(x, 2, -1)`, whose two constants are its weights."""
    return bool(tree["op"].tolist() == [IF, INPUT, CONSTANT, CONSTANT])


def _get_term_key(summand: Tree) -> bytes:
    """Return a key that is equal for summands that differ only in their weights."""
    if summand["op"][0] == CONSTANT:
        return b""
    if _is_switch(summand):
        return summand[:2].tobytes()
    is_weighted = summand["op"][0] == MULTIPLY and summand["op"][1] == CONSTANT
    return b"*" + summand[2:].tobytes() if is_weighted else summand.tobytes()
