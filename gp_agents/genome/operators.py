"""Growing, crossing and mutating single trees. Every operator keeps the size and depth limits.

`parameters` is a record of PARAMETERS: the settings that variation needs, and the `state` of its
random stream. Compiled code cannot allocate, so each function writes its tree to `out`, and
`scratch` is an integer array that it may overwrite.
"""

from enum import IntEnum
from typing import Any

import numpy as np

from ...core.arrays import Array, Record
from ...core.compiler.jit import helper, inlined
from ...core.streams import draw_integer, draw_uniform
from .trees import CONSTANT, compute_height, copy_nodes, get_subtree, measure_lengths

PARAMETERS = np.dtype(
    [
        ("state", np.uint64),
        ("function_probability", np.float64),
        ("constant_share", np.float64),
        ("constant_range", np.float64),
        ("crossover_rate", np.float64),
        ("mutation_rate", np.float64),
        ("constant_rate", np.float64),
        ("constant_step", np.float64),
        ("max_depth", np.int64),
        ("max_nodes", np.int64),
        ("mutation_depth", np.int64),
    ],
    align=True,
)
MAX_VARIATION_ATTEMPTS = 4
"""After this many results that exceed a limit, an operator leaves the tree unchanged."""


class MutationKind(IntEnum):
    SUBTREE = 0
    POINT = 1
    SHRINK = 2
    INSERT = 3


@helper
def _draw_terminal(parameters: Record, terminals: Array, out: Array, index: Any) -> None:
    if len(terminals) and draw_uniform(parameters) >= parameters.constant_share:
        out[index] = terminals[draw_integer(parameters, len(terminals))]
    else:
        node = out[index]
        node.op, node.arity, node.length = CONSTANT, 0, 1
        node.value = parameters.constant_range * (2 * draw_uniform(parameters) - 1)


@helper
def grow_tree(
    parameters: Record,
    functions: Array,
    terminals: Array,
    depth_limit: Any,
    function_probability: float,
    out: Array,
    pending: Array,
) -> int:
    """Write a random tree that fits in `out`, and return its length.

    `pending` is a stack that holds the depth of each child that has yet to be written.
    """
    pending[0], pending_count, length = 0, 1, 0
    while pending_count:
        pending_count -= 1
        depth = pending[pending_count]
        _draw_terminal(parameters, terminals, out, length)
        if (
            depth < depth_limit
            and len(functions)
            and draw_uniform(parameters) < function_probability
        ):
            function = functions[draw_integer(parameters, len(functions))]
            if length + 1 + pending_count + function.arity <= len(out):
                out[length] = function
                for _ in range(function.arity):
                    pending[pending_count] = depth + 1
                    pending_count += 1
        length += 1
    measure_lengths(out[:length])
    return length


@inlined
def _find_child_containing(tree: Array, parent: Any, point: Any) -> Any:
    child = parent + 1
    while child + tree[child].length <= point:
        child += tree[child].length
    return child


@helper
def splice_subtree(
    parameters: Record, tree: Array, point: Any, donor: Array, out: Array, scratch: Array
) -> int:
    """Write `tree` with `donor` as its subtree at `point`; 0 if that exceeds a limit."""
    growth = len(donor) - tree[point].length
    if len(tree) + growth > parameters.max_nodes:
        return 0
    copy_nodes(tree[:point], out)
    # Walk down from the root to `point`, correcting the length of each subtree on the way.
    ancestor, depth = np.int64(0), 0
    while ancestor < point:
        out[ancestor].length += growth
        ancestor = _find_child_containing(tree, ancestor, point)
        depth += 1
    if (
        depth + len(donor) > parameters.max_depth
        and depth + compute_height(donor, scratch) > parameters.max_depth
    ):
        return 0
    copy_nodes(donor, out[point:])
    copy_nodes(tree[point + tree[point].length :], out[point + len(donor) :])
    return int(len(tree) + growth)


@helper
def cross_subtrees(
    parameters: Record, tree: Array, other: Array, is_first: bool, out: Array, scratch: Array
) -> int:
    """Write one of the two children of a subtree swap; 0 if no attempt kept the limits.

    Both children draw the same two points, so each receives the subtree that the other loses.
    """
    for _ in range(MAX_VARIATION_ATTEMPTS):
        first, second = draw_uniform(parameters), draw_uniform(parameters)
        point_draw, donor_draw = (first, second) if is_first else (second, first)
        point = int(point_draw * len(tree))
        donor = get_subtree(other, int(donor_draw * len(other)))
        length = splice_subtree(parameters, tree, point, donor, out, scratch)
        if length:
            return length
    return 0


@helper
def _draw_replacement(
    parameters: Record,
    kind: Any,
    old: Array,
    functions: Array,
    terminals: Array,
    new: Array,
    scratch: Array,
) -> int:
    """Write the replacement of the subtree `old` to `new`, and return its length."""
    if kind == MutationKind.SHRINK.value and len(old) > 1:
        kept = get_subtree(old, 1 + draw_integer(parameters, len(old) - 1))
        copy_nodes(kept, new)
        return len(kept)
    if kind == MutationKind.POINT.value:
        copy_nodes(old, new)
        if len(old) == 1:
            _draw_terminal(parameters, terminals, new, np.int64(0))
        for _ in range(4 * len(functions)):
            function = functions[draw_integer(parameters, len(functions))]
            if function.arity == old[0].arity and function.op != old[0].op:
                new[0].op = function.op
                break
        return len(old)
    if kind == MutationKind.INSERT.value and len(functions):
        new[0] = functions[draw_integer(parameters, len(functions))]
        old_child, length = draw_integer(parameters, new[0].arity), 1
        for child in range(new[0].arity):
            if child == old_child:
                copy_nodes(old, new[length:])
            else:
                _draw_terminal(parameters, terminals, new, length)
            length += new[length].length
        new[0].length = length
        return length
    buffer = new[: parameters.max_nodes]
    probability = parameters.function_probability
    return grow_tree(
        parameters, functions, terminals, parameters.mutation_depth, probability, buffer, scratch
    )


@helper
def mutate_tree(
    parameters: Record,
    kinds: Array,
    tree: Array,
    functions: Array,
    terminals: Array,
    out: Array,
    new: Array,
    scratch: Array,
) -> int:
    """Write `tree` mutated at a random node. Return the length; 0 if no attempt kept the limits."""
    for _ in range(MAX_VARIATION_ATTEMPTS):
        kind, point = (
            kinds[draw_integer(parameters, len(kinds))],
            draw_integer(parameters, len(tree)),
        )
        size = _draw_replacement(
            parameters, kind, get_subtree(tree, point), functions, terminals, new, scratch
        )
        length = splice_subtree(parameters, tree, point, new[:size], out, scratch)
        if length:
            return length
    return 0


@helper
def perturb_constants(parameters: Record, nodes: Array) -> None:
    """Move each constant, with probability `constant_rate`, by up to `constant_step`."""
    # The gap to the next chosen node is geometric. Drawing it is cheaper than a draw at each node.
    scale = 1 / np.log1p(-parameters.constant_rate)
    position = np.log1p(-draw_uniform(parameters)) * scale
    while position < len(nodes):
        node = nodes[int(position)]
        step = parameters.constant_step * (2 * draw_uniform(parameters) - 1)
        node.value += (node.op == CONSTANT) * step
        position = int(position) + 1 + np.log1p(-draw_uniform(parameters)) * scale
