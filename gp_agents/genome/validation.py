"""Validation of trees from files and users' code, since compiled code checks no bounds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.compiler.jit import kernel
from .trees import CONSTANT, FIRST_OPERATOR, INPUT, NODE, Forest, Primitives, Team, compute_height

_VALID, _MALFORMED, _TOO_LARGE, _TOO_DEEP, _UNKNOWN, _BAD_VALUE = range(6)


@kernel
def _find_error(
    nodes: Array, starts: Array, arities: Array, input_count: int, max_depth: int, scratch: Array
) -> int:
    """`arities` is indexed by op, with -1 for those not allowed. `scratch` is `max_nodes` long."""
    for tree_index in range(len(starts) - 1):
        if not 0 <= starts[tree_index] < starts[tree_index + 1] <= len(nodes):
            return _MALFORMED
        tree = nodes[starts[tree_index] : starts[tree_index + 1]]
        if len(tree) > len(scratch):
            return _TOO_LARGE
        # From the end, `scratch` is a stack of where each complete subtree ends.
        stack_size, malformed, bad_value = 0, False, False
        for i in range(len(tree) - 1, -1, -1):
            op, arity, value = tree[i].op, tree[i].arity, tree[i].value
            if not 0 <= op < len(arities) or arities[op] < 0:
                return _UNKNOWN
            if not 0 <= arity <= stack_size:
                return _MALFORMED
            scratch[stack_size] = i + 1
            stack_size -= arity
            malformed |= (arity != arities[op]) | (i + tree[i].length != scratch[stack_size])
            stack_size += 1
            is_index = (value >= 0) & (value < input_count) & (value == np.floor(value))
            bad_value |= (op == INPUT) & ~is_index | (op == CONSTANT) & ~np.isfinite(value)
        if malformed or stack_size != 1:
            return _MALFORMED
        if bad_value:
            return _BAD_VALUE
        if 0 < max_depth < len(tree) and compute_height(tree, scratch) > max_depth:
            return _TOO_DEEP
    return _VALID


def _is_node_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == NODE and value.ndim == 1


class TreeChecker:
    """Checks that trees are well formed, made of these primitives, and within these limits.

    Each method's `source` begins its error message, as in "Task.improve returned".
    """

    def __init__(self, primitives: Primitives, max_nodes: int, max_depth: int = 0) -> None:
        self._arities = np.full(max(primitives.operators, default=FIRST_OPERATOR) + 1, -1)
        self._arities[INPUT], self._arities[CONSTANT] = 0, 0 if primitives.constants else -1
        for operator in primitives.operators.values():
            self._arities[operator.op] = operator.arity
        self._input_count = len(primitives.inputs)
        self._max_nodes, self._max_depth = max_nodes, max_depth

    def check_forest(self, forest: Any, count: int, source: str) -> Forest:
        """Return `forest` after checking that it holds `count` valid trees."""
        if not isinstance(forest, Forest) or not _is_node_array(forest.nodes):
            raise TypeError(f"{source} {type(forest).__name__}, not a Forest of trees")
        nodes = np.ascontiguousarray(forest.nodes)
        starts = np.ascontiguousarray(forest.starts, np.int64).ravel()
        if len(starts) != count + 1:
            raise ValueError(f"{source} {len(starts) - 1:,} trees in place of {count:,}")
        scratch = np.empty(self._max_nodes, np.int64)
        if error_code := _find_error(
            nodes, starts, self._arities, self._input_count, self._max_depth, scratch
        ):
            messages = {
                _MALFORMED: "a malformed tree",
                _TOO_LARGE: f"a tree of {np.diff(starts).max():,} nodes; "
                f"max_nodes is {self._max_nodes:,}",
                _TOO_DEEP: f"a tree deeper than max_depth, which is {self._max_depth:,}",
                _UNKNOWN: "a tree with a primitive that the task lacks",
                _BAD_VALUE: "a tree with an unknown input, or a constant that is not finite",
            }
            raise ValueError(f"{source} {messages[error_code]}")
        return Forest(nodes, starts)

    def check_team(self, team: Any, names: Sequence[str], source: str) -> Team:
        """Return a copy of `team` after checking that each member has the valid trees `names`."""
        if not (
            isinstance(team, list | tuple)
            and team
            and all(isinstance(member, dict) and member.keys() == {*names} for member in team)
            and all(_is_node_array(tree) for member in team for tree in member.values())
        ):
            raise TypeError(
                f"{source} {type(team).__name__}, not a team: "
                f"a list of members, each a dict of the trees {', '.join(names)}"
            )
        team_copy = [{name: member[name].copy() for name in names} for member in team]
        self.check_forest(Forest.from_teams([team_copy], names), len(team) * len(names), source)
        return team_copy
