"""Growth guided by the residual.

A graft turns a subtree s into s + c * u, s * (1 + c * u) or s / (1 + c * u). With c = 0 nothing
changes, so the normal equations can tell what each of many grafts would gain once all constants
are tuned again, for about the cost of one tuning step.
"""

from typing import Any

import numpy as np

from ...core.arrays import Array, Record
from ...core.compiler.jit import helper, inlined
from ...core.compiler.rows import LANES, load_lanes, make_zero_lanes, store_lanes
from ...core.streams import draw_integer, draw_uniform
from ...gp_agents.expressions.builtin import ADD, DIVIDE, MULTIPLY
from ...gp_agents.genome.trees import CONSTANT, copy_nodes, get_subtree, measure_lengths
from ...gp_agents.optimizers.least_squares.levenberg_marquardt import (
    Sample,
    Workspace,
    accumulate_normal_equations,
    compute_initial_damping,
    differentiate_block,
    eliminate_columns,
    evaluate_block,
    reset_normal_equations,
)

GRAFT = np.dtype([("point", np.int64), ("donor", np.int64), ("op", np.int64)])
_ROOT_PROBABILITY, _INPUT_PROBABILITY = 0.1, 0.3
_ADD_PROBABILITY, _DIVIDE_PROBABILITY = 0.6, 0.2
MAX_DONOR_NODES = 15
MAX_ADDED_NODES = 5 + MAX_DONOR_NODES


@inlined
def write_node(nodes: Array, offset: Any, op: Any, value: float) -> None:
    """Write a constant or an arithmetic function."""
    node = nodes[offset]
    node.op, node.arity, node.length, node.value = op, 2 * (op != CONSTANT), 1, value


@inlined
def _count_added_nodes(graft: Record, donors: Array) -> int:
    return int(donors[graft.donor].length + (3 if graft.op == ADD else 5))


@helper
def draw_grafts(
    stream: Record, length: Any, donors: Array, inputs: Any, has_division: bool, grafts: Array
) -> None:
    """`donors` is every input, then the population: u is an input or one of its small subtrees."""
    for graft in grafts:
        graft.point = (
            0 if draw_uniform(stream) < _ROOT_PROBABILITY else draw_integer(stream, length)
        )
        graft.donor = draw_integer(stream, len(donors))
        if (
            donors[graft.donor].length > MAX_DONOR_NODES
            or draw_uniform(stream) < _INPUT_PROBABILITY
        ):
            graft.donor = draw_integer(stream, inputs)
        kind = draw_uniform(stream)
        graft.op = ADD if kind < _ADD_PROBABILITY else MULTIPLY
        if has_division and _ADD_PROBABILITY <= kind < _ADD_PROBABILITY + _DIVIDE_PROBABILITY:
            graft.op = DIVIDE


@helper
def select_graft(
    tree: Array,
    sample: Sample,
    donors: Array,
    grafts: Array,
    spare_nodes: Any,
    penalty: float,
    workspace: Workspace,
) -> int:
    """Return the index of the graft with the best predicted gain net of `penalty`, or -1."""
    like, count = make_zero_lanes(LANES), reset_normal_equations(tree, len(grafts), workspace)
    size, gradients, reduced = count + 1 + len(grafts), workspace.gradients, workspace.reduced
    for block in range(len(sample.blocks)):
        differentiate_block(tree, sample, block, workspace)
        for index in range(len(grafts)):
            graft = grafts[index]
            gradient = evaluate_block(
                get_subtree(donors, graft.donor), sample.blocks, block, workspace, None
            )
            gradient = gradient * load_lanes(gradients, graft.point * LANES, like)
            if graft.op != ADD:
                gradient = gradient * load_lanes(workspace.values, graft.point * LANES, like)
            store_lanes(gradients, (len(tree) + 1 + index) * LANES, gradient)
        accumulate_normal_equations(gradients, workspace.columns, size, workspace.normal)
    eliminate_columns(
        workspace.normal,
        count,
        size,
        compute_initial_damping(workspace.normal[count, count], sample),
        reduced,
    )
    best, best_score = -1, 0.0
    for index in range(len(grafts)):
        column, growth = count + 1 + index, _count_added_nodes(grafts[index], donors)
        explained_fraction = reduced[count, column] ** 2 / (
            reduced[column, column] * reduced[count, count]
        )
        # Half the penalty, because a donor's own constants and curvature often add to the gain.
        score = (explained_fraction - 0.5 * penalty * growth) / np.sqrt(growth)
        if growth <= spare_nodes and score > best_score:
            best, best_score = index, score
    return best


@helper
def write_graft(graft: Record, tree: Array, donors: Array, out: Array) -> int:
    """Write what replaces the subtree at the graft's point, and return its length."""
    old = get_subtree(tree, graft.point)
    write_node(out, 0, graft.op, 0.0)
    copy_nodes(old, out[1:])
    offset = 1 + len(old)
    if graft.op != ADD:
        write_node(out, offset, ADD, 0.0)
        write_node(out, offset + 1, CONSTANT, 1.0)
        offset += 2
    write_node(out, offset, MULTIPLY, 0.0)
    write_node(out, offset + 1, CONSTANT, 0.0)
    copy_nodes(get_subtree(donors, graft.donor), out[offset + 2 :])
    length = len(old) + _count_added_nodes(graft, donors)
    measure_lengths(out[:length])
    return length
