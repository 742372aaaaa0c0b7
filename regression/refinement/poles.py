"""Proving, by interval arithmetic, that a tree has no pole anywhere in a box of inputs.

A pole is a point where a denominator, or a logarithm's argument, is zero. Interval arithmetic
bounds each node from its children's bounds. They may be too wide: for x in [0, 1], it puts
x * x - x + 0.3 in [-0.7, 1.3]. Smaller boxes give tighter bounds, so an undecided box is halved.
"""

from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.compiler.jit import helper, inlined
from ...gp_agents.expressions.builtin import (
    ADD,
    DIVIDE,
    LAST_BUILTIN,
    MULTIPLY,
    OPS,
    POWER,
    SUBTRACT,
    apply_builtin,
)
from ...gp_agents.genome.trees import CONSTANT, INPUT, get_subtree

INTERVAL = np.dtype([("low", np.float64), ("high", np.float64)])
_SIDE = np.dtype([("low", np.float64), ("high", np.float64), ("halvings", np.int64)])
_SPLIT = np.dtype([("feature", np.int64), ("other_end", np.float64), ("is_upper", np.int64)])
_MAX_SPLITS, _MAX_BOXES = 10, 100
_SIN, _COS, _LOG, _SQRT, _ABS, _IF = map(OPS.get, ("sin", "cos", "log", "sqrt", "abs", "if"))
_EXP, _LESS, _EQUAL = OPS["exp"], OPS["<"], OPS["=="]


class IntervalWorkspace(NamedTuple):
    box: Array
    """The part of each input's range that is being examined."""
    splits: Array
    bounds: Array
    """Each node's lowest and highest value in that part."""
    clearance: float
    """A sum must stay this far from zero, as a fraction of its value at the box's center."""

    @classmethod
    def from_box(cls, box: Array, max_length: int, clearance: float) -> "IntervalWorkspace":
        """`box` is (inputs, 2). If it is empty, no tree is examined."""
        sides = np.zeros(len(box), _SIDE)
        sides["low"], sides["high"] = box.T
        return cls(sides, np.empty(_MAX_SPLITS, _SPLIT), np.empty(max_length, INTERVAL), clearance)


@inlined
def _multiply_intervals(a: float, b: float, c: float, d: float) -> tuple[float, float]:
    if not abs(a) + abs(b) + abs(c) + abs(d) < np.inf:
        return -np.inf, np.inf
    return min(a * c, a * d, b * c, b * d), max(a * c, a * d, b * c, b * d)


@helper
def _compute_function_bounds(
    op: Any, a: float, b: float, c: float, d: float
) -> tuple[float, float]:
    """For one child in [a, b], and perhaps another in [c, d]."""
    if op in (_SIN, _COS):
        middle = apply_builtin(op, (a + b) / 2, c, c) if b - a < 4 else 0.0
        return max(-1.0, middle - (b - a) / 2), min(1.0, middle + (b - a) / 2)
    if op in (_LESS, _EQUAL):
        return 0.0, 1.0
    if op > LAST_BUILTIN or (op == _LOG and a <= 0 <= b) or (op == POWER and a <= 0):
        return -np.inf, np.inf
    if op == POWER:
        low, high = _multiply_intervals(
            apply_builtin(_LOG, a, a, a), apply_builtin(_LOG, b, b, b), c, d
        )
        return apply_builtin(_EXP, low, a, a), apply_builtin(_EXP, high, a, a)
    if op in (_LOG, _SQRT, _ABS):
        a, b = max(0.0, a, -b), max(-a, b)
    return apply_builtin(op, a, c, c), apply_builtin(op, b, d, d)  # monotonically increasing


@helper
def _compute_bounds(tree: Array, box: Array, bounds: Array, at_center: Any) -> None:
    """Bound each node throughout the box, or with `at_center` only at its center."""
    for i in range(len(tree) - 1, -1, -1):
        node = tree[i]
        if node.op == CONSTANT:
            low = high = node.value
        elif node.op == INPUT:
            low, high = box[int(node.value)].low, box[int(node.value)].high
            if at_center:
                low = high = (low + high) / 2
        else:
            second = i + 1 + (tree[i + 1].length if node.arity > 1 else 0)
            a, b, c, d = (
                bounds[i + 1].low,
                bounds[i + 1].high,
                bounds[second].low,
                bounds[second].high,
            )
            if node.op == ADD:
                low, high = a + c, b + d
            elif node.op == SUBTRACT:
                low, high = a - d, b - c
            elif node.op == MULTIPLY:
                low, high = _multiply_intervals(a, b, c, d)
            elif node.op == DIVIDE:
                low, high = (
                    _multiply_intervals(a, b, 1 / d, 1 / c) if c > 0 or d < 0 else (-np.inf, np.inf)
                )
            elif node.op == _IF:
                third = bounds[second + tree[second].length]
                low, high = min(c, third.low), max(d, third.high)
            else:
                low, high = _compute_function_bounds(node.op, a, b, c, d)
        bounds[i].low, bounds[i].high = (low, high) if low <= high else (-np.inf, np.inf)


@inlined
def _select_split_feature(tree: Array, box: Array) -> int:
    best_feature = -1
    for i in range(len(tree)):
        feature = int(tree[i].value)
        if tree[i].op == INPUT and (
            best_feature < 0 or box[feature].halvings < box[best_feature].halvings
        ):
            best_feature = feature
    return best_feature


@helper
def _excludes_zero(tree: Array, intervals: IntervalWorkspace) -> bool:
    """Halve the box, depth first, until every part is proved or `_MAX_BOXES` is reached."""
    box, splits, bounds, margin = intervals.box, intervals.splits, intervals.bounds, 0.0
    if intervals.clearance and tree[0].op in (ADD, SUBTRACT):
        _compute_bounds(tree, box, bounds, np.bool_(True))
        margin = intervals.clearance * abs(bounds[0].low)
    depth, known_sign, failed = 0, 0, False
    for box_count in range(_MAX_BOXES + 1):
        _compute_bounds(tree, box, bounds, np.bool_(False))
        sign = int(bounds[0].low > margin) - int(bounds[0].high < -margin)
        feature = -1 if sign else _select_split_feature(tree, box)
        if feature >= 0 and depth < _MAX_SPLITS and box_count < _MAX_BOXES:
            side, split = box[feature], splits[depth]
            split.feature, split.other_end, split.is_upper = feature, side.high, False
            side.high, side.halvings = (side.low + side.high) / 2, side.halvings + 1
            depth += 1
            continue
        failed, known_sign = sign in (0, -known_sign) or box_count == _MAX_BOXES, sign
        while depth:
            split = splits[depth - 1]
            side = box[split.feature]
            if not split.is_upper:  # on to the upper half
                side.low, side.high, split.other_end = side.high, split.other_end, side.low
                split.is_upper = True
                if not failed:
                    break
            side.low, side.halvings = split.other_end, side.halvings - 1
            depth -= 1
        if not depth:
            break
    return not failed


@helper
def find_pole(tree: Array, intervals: IntervalWorkspace) -> int:
    """The last division, logarithm or negative power that may meet a zero in the box, or -1."""
    for i in range(len(tree) - 1 if len(intervals.box) else -1, -1, -1):
        op = tree[i].op
        if op in (DIVIDE, _LOG, POWER):
            second = i + 1 + (tree[i + 1].length if op != _LOG else 0)
            if op == POWER and tree[second].op == CONSTANT and tree[second].value >= 0:
                continue
            if not _excludes_zero(get_subtree(tree, second if op == DIVIDE else i + 1), intervals):
                return i
    return -1
