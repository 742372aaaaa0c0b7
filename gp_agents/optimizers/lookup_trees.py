"""A tabular policy as small trees of comparisons, such as `(state == 3) + (state == 8)`."""

import numpy as np

from ...core.arrays import Array
from ..expressions.builtin import ADD, EQUAL, IF, LESS
from ..genome.building import make_call, make_constant, make_input
from ..genome.trees import CONSTANT, Forest, Tree
from .constants import compute_outputs
from .tabular_model import TabularModel

LOOKUP_OPS = {ADD, IF, EQUAL, LESS}
_MAX_LOSS_FRACTION = 0.003
"""The fraction of the return that smaller trees may lose."""
_SPLIT_PENALTIES = 1, 1 / 4, 1 / 16, 1 / 256, 0
"""Tried in this order, as fractions of the maximum loss."""
_MAX_DEPTH = 200


def build_lookup_team(model: TabularModel, inputs: Array) -> Forest:
    """Return trees for the optimal policy of `model`. `inputs` has a row for each state.

    The most frequent action's tree is 0.5. Each other tree is 1 where its action is best, else 0.
    """
    values = model.compute_action_values()
    optimal, action_count = values.argmax(axis=1), values.shape[1]
    occupancy, optimal_return = model.compute_occupancy(optimal), model.compute_return(optimal)
    is_visited = occupancy > 0
    default = int(np.bincount(optimal[is_visited]).argmax()) if action_count > 2 else 0
    # The gain of an output of 1 over an output of 0, by state and action.
    is_optimal = optimal[:, None] == np.arange(action_count)
    alternatives = np.where(is_optimal, values[:, [default]], values.max(axis=1, keepdims=True))
    gains = (occupancy[:, None] * (values - alternatives))[is_visited]
    max_loss = _MAX_LOSS_FRACTION * max(abs(optimal_return), model.reward_scale)
    for penalty in max_loss * np.array(_SPLIT_PENALTIES):
        trees = [_grow_tree(inputs[is_visited], column, penalty, 0)[0] for column in gains.T]
        trees[default] = make_constant(0.5)
        policy = compute_outputs(Forest.from_trees(trees), inputs).argmax(axis=1)
        if model.compute_return(policy) >= optimal_return - max_loss:
            break
    return Forest.from_trees(trees[1:] if action_count == 2 else trees)


def _grow_tree(inputs: Array, gains: Array, penalty: float, depth: int) -> tuple[Tree, float]:
    """Return a decision tree that is positive where `gains` is, and its cost.

    The cost is the gain that the tree misses, plus `penalty` for each split.
    """
    total_gain, total_loss = gains[gains > 0].sum(), -gains[gains < 0].sum()
    leaf = make_constant(float(total_gain > total_loss)), float(min(total_gain, total_loss))
    if leaf[1] <= penalty or depth == _MAX_DEPTH:
        return leaf
    inputs, gains = inputs[gains != 0], gains[gains != 0]
    is_equality, column, value = _find_best_split(inputs, gains)
    is_true = inputs[:, column] == value if is_equality else inputs[:, column] < value
    if_true, true_cost = _grow_tree(inputs[is_true], gains[is_true], penalty, depth + 1)
    if_false, false_cost = _grow_tree(inputs[~is_true], gains[~is_true], penalty, depth + 1)
    if (cost := true_cost + false_cost + penalty) >= leaf[1]:
        return leaf
    test = make_call(EQUAL if is_equality else LESS, make_input(column), make_constant(value))
    if not is_equality and _is_constant(if_false, 1):  # negate, so that the 1 is the true branch
        test = make_call(LESS, make_constant(value - 1), make_input(column))
        if_true, if_false = if_false, if_true
    if _is_constant(if_true, 1):
        return test if _is_constant(if_false, 0) else make_call(ADD, if_false, test), cost
    return make_call(IF, test, if_true, if_false), cost


def _is_constant(tree: Tree, value: float) -> bool:
    return bool(tree["op"][0] == CONSTANT and tree["value"][0] == value)


def _find_best_split(inputs: Array, gains: Array) -> tuple[bool, int, float]:
    """Return (is_equality, column, value) for the split of least gain-weighted Gini impurity."""
    splits = []
    for column, column_values in enumerate(inputs.T):
        values, groups = np.unique(column_values, return_inverse=True)
        if len(values) == 1:
            continue
        totals = np.array([np.bincount(groups, np.maximum(sign * gains, 0)) for sign in (1, -1)])
        tests = (False, totals.cumsum(axis=1)[:, :-1], values[1:]), (True, totals, values)
        for is_equality, inside, thresholds in tests:
            sides = inside, np.maximum(totals.sum(axis=1, keepdims=True) - inside, 0)
            impurity = sum(side.prod(axis=0) / (side.sum(axis=0) + 1e-300) for side in sides)
            best = np.argmin(impurity)
            splits.append((np.min(impurity), is_equality, column, float(thresholds[best])))
    return min(splits)[1:]
