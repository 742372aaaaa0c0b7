"""A discrete choice as if/then rules, where thresholds on single inputs decide it."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import combinations, groupby, pairwise
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ..expressions.builtin import ADD, DIVIDE, EQUAL, IF, LESS, MULTIPLY, SUBTRACT
from ..expressions.evaluator import evaluate_pairs
from ..genome.building import fold_tree
from ..genome.trees import CONSTANT, INPUT, Forest, Tree
from .layout import TeamLayout

_MAX_CELLS, _MAX_RULES, _MAX_OPTIONS = 10_000, 8, 32
_Condition = tuple[int, list[int]]
"""An axis of a `Grid`, and the indices along it that satisfy the condition."""


class _Affine(NamedTuple):
    """`slope * input + offset`, for the continuous input at `column`. A constant has no slope."""

    offset: float
    slope: float = 0.0
    column: int | None = None


_STEP, _OTHER = "step", "other"
"""The other forms of a subtree: constant between thresholds, and anything else."""
_Form = _Affine | str


class Grid(NamedTuple):
    """A partition of the inputs into cells, within each of which a choice is the same."""

    axes: dict[int, Array]
    """By input index, a value in each cell. For a continuous input, the odd ones are thresholds."""
    outputs: Array
    """Indexed by cell, member and tree."""


def _combine_affine(op: int, left: _Affine, right: _Affine) -> _Form:
    index = right.column if left.column is None else left.column
    if op in (ADD, SUBTRACT) and right.column in (None, index):
        sign = 1 if op == ADD else -1
        return _Affine(left.offset + sign * right.offset, left.slope + sign * right.slope, index)
    if op == MULTIPLY and None in (left.column, right.column):
        slope = left.slope * right.offset + right.slope * left.offset
        return _Affine(left.offset * right.offset, slope, index)
    if op == DIVIDE and right.column is None and right.offset:
        return _Affine(left.offset / right.offset, left.slope / right.offset, index)
    return _STEP if index is None else _OTHER


def find_grid(layout: TeamLayout, members: list[list[Tree]]) -> Grid | None:
    """Return the grid of the choice among each member's trees; None if there is no small one."""
    ranges, thresholds = layout.input_ranges, dict[int, set[float]]()

    def is_step(form: _Form) -> bool:
        return form == _STEP or (isinstance(form, _Affine) and form.column is None)

    def compare(left: _Form, right: _Form) -> _Form:
        """Record the threshold at which `left - right` changes its sign."""
        if isinstance(left, _Affine) and isinstance(right, _Affine):
            left = right = _combine_affine(SUBTRACT, left, right)
            if isinstance(left, _Affine) and left.column is not None:
                root = -left.offset / left.slope + 0.0 if left.slope else 0.0
                thresholds.setdefault(left.column, set()).add(root)
                return _STEP if math.isfinite(root) else _OTHER
        return _STEP if is_step(left) and is_step(right) else _OTHER

    def classify_node(op: int, value: float, forms: list[_Form]) -> _Form:
        if op == CONSTANT:
            return _Affine(value)
        if op == INPUT and ranges[int(value)]:
            thresholds[int(value)] = set()
            return _STEP
        if op == INPUT:
            return _Affine(0.0, 1.0, int(value))
        if op in (LESS, EQUAL):
            return compare(*forms)
        if op == IF:
            forms = [compare(forms[0], _Affine(0.0)), *forms[1:]]
        match forms:
            case [_Affine() as left, _Affine() as right]:
                return _combine_affine(op, left, right)
        return _STEP if all(map(is_step, forms)) else _OTHER

    if len(members[0]) > _MAX_OPTIONS:
        return None
    for trees in members:
        forms = [fold_tree(tree, classify_node) for tree in trees]
        pairs = combinations(forms if len(forms) > 1 else [*forms, _Affine(0.0)], 2)
        if any(compare(*pair) == _OTHER for pair in pairs):
            return None
    sizes = [len(ranges[i] or ()) or 2 * len(values) + 1 for i, values in thresholds.items()]
    if math.prod(sizes) > _MAX_CELLS:
        return None
    axes = {i: np.array(ranges[i] or _list_cell_values(thresholds[i])) for i in sorted(thresholds)}
    inputs = np.zeros((math.prod(sizes), max(axes, default=0) + 1))
    for index, column in zip(axes, np.meshgrid(*axes.values(), indexing="ij"), strict=True):
        inputs[:, index] = column.ravel()
    forest = Forest.from_trees([tree for trees in members for tree in trees])
    outputs = evaluate_pairs(forest, np.tile(np.arange(len(forest)), (len(inputs), 1)), inputs)
    return Grid(axes, outputs.reshape(len(inputs), len(members), -1))


def _list_cell_values(thresholds: set[float]) -> list[float]:
    """Return each threshold, and a value in each interval that they delimit."""
    points = sorted(thresholds)
    bounds = [points[0] - 2 * (1 + abs(points[0])), *points, points[-1] + 2 * (1 + abs(points[-1]))]
    return [value for low, high in pairwise(bounds) for value in (low / 2 + high / 2, high)][:-1]


def format_threshold_rules(layout: TeamLayout, grid: Grid, actions: Array) -> list[str]:
    """Return if/then rules for `actions`, one per cell of `grid`; none if it takes too many."""
    table = actions.reshape([len(values) for values in grid.axes.values()])
    rules = list(_generate_rules(table))
    default = Counter(action for _, action in rules[::-1]).most_common(1)[0][0]
    rules = [rule for rule in rules if rule[1] != default]
    if len(rules) > _MAX_RULES:
        return []
    lines, axes = [], list(grid.axes.items())
    for conditions, action in rules:
        tests = [_format_test(layout, *axes[axis], cells) for axis, cells in conditions]
        tests = [f"({test})" if " or " in test and len(tests) > 1 else test for test in tests]
        lines.append(f"if {' and '.join(tests)}: action = {action}")
    return [*lines, f"{'otherwise' if lines else 'always'}: action = {default}"]


def _generate_rules(table: Array) -> Iterator[tuple[list[_Condition], int]]:
    """Yield disjoint rules, by splitting on the axis that has the fewest distinct slices."""
    splits = []
    for axis in range(table.ndim):
        groups: dict[bytes, list[int]] = {}
        for index in range(table.shape[axis]):
            groups.setdefault(table.take(index, axis).tobytes(), []).append(index)
        splits += [(len(groups), axis, list(groups.values()))] * (len(groups) > 1)
    if not splits:
        yield [], int(table.flat[0])
        return
    _, axis, cell_groups = min(splits)
    for cells in sorted(cell_groups, key=len):
        for conditions, action in _generate_rules(table.take(cells[:1], axis)):
            yield [(axis, cells), *conditions], action


def _format_test(layout: TeamLayout, index: int, values: Array, cells: list[int]) -> str:
    name, is_discrete = layout.inputs[index], bool(layout.input_ranges[index])
    runs = [
        [cell for _, cell in run] for _, run in groupby(enumerate(cells), lambda p: p[1] - p[0])
    ]
    if is_discrete and 1 < len(cells) <= 2 * len(runs) and len(runs) > 1:
        return f"{name} in {{{', '.join(map(str, values[cells]))}}}"

    def format_run(first: int, last: int) -> str:
        # An even cell of a continuous input is an open interval, bounded by its neighbours.
        is_low_open, is_high_open = (not is_discrete and cell % 2 == 0 for cell in (first, last))
        if first == last and not is_low_open:
            return f"{name} == {values[first]:.6g}"
        text = name
        if first > 0:
            text = f"{values[first - is_low_open]:.6g} {'<' if is_low_open else '<='} {text}"
        if last < len(values) - 1:
            text += f" {'<' if is_high_open else '<='} {values[last + is_high_open]:.6g}"
        return text

    return " or ".join(format_run(run[0], run[-1]) for run in runs)
