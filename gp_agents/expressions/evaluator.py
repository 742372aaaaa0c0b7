"""The interpreter of expression trees. It runs one row, or a block of rows, in one pass.

Callers ensure that the inputs have every feature that the trees read.
"""

from typing import Any

import numpy as np

from ...core.arrays import Array, allocate_aligned
from ...core.compiler.jit import helper, inlined, kernel
from ...core.compiler.lanes import where
from ...core.compiler.memory import call_address
from ...core.compiler.rows import (
    LANES,
    STRIP,
    broadcast_to_lanes,
    count_lanes,
    load_lanes,
    make_zero_lanes,
    store_lanes,
)
from ...core.threads import run_parallel
from ..genome.trees import CONSTANT, INPUT, MAX_NODES, Forest, Tree, get_subtree
from .builtin import ADD, DIVIDE, LAST_BUILTIN, MULTIPLY, SUBTRACT, apply_builtin, apply_to_lanes
from .custom import ADDRESSES, MAX_ARITY, raise_failure

# The stack's first slots hold the arguments for a custom primitive, and then the op of one that
# raised, or 0. Values that await their parent node lie from _BOTTOM upwards.
_FAILED_OP = MAX_ARITY
_BOTTOM = 8
_NODES_PER_CALL = 400_000


def allocate_stack(max_nodes: int) -> Array:
    """Return a stack for `evaluate`, on blocks and trees of up to `max_nodes`."""
    stack = allocate_aligned(_BOTTOM + (max_nodes + 1) * LANES)
    stack[:_BOTTOM] = 0
    return stack


def check_stack(stack: Array) -> None:
    """Raise what a custom primitive raised, if one did."""
    if stack[_FAILED_OP]:
        raise_failure(int(stack[_FAILED_OP]), stack[:MAX_ARITY].tolist())


@helper
def apply_function(op: Any, stack: Array, addresses: Array) -> float:
    """Apply the function `op` to the arguments at the start of the stack."""
    if op <= LAST_BUILTIN:
        return float(apply_builtin(op, stack[0], stack[1], stack[2]))
    if addresses[op] and call_address(addresses[op], stack):
        return float(stack[0])
    stack[_FAILED_OP] = op
    return np.nan


@inlined
def has_failed(stack: Array) -> bool:
    """Once true, the arguments must stay as they are for `check_stack`."""
    return bool(stack[_FAILED_OP])


@helper
def _apply_by_lane(
    op: Any, arity: Any, stack: Array, top: int, width: int, addresses: Array
) -> None:
    """The arguments lie downwards from `top`, and the result replaces the last."""
    for offset in range(top, top + width):
        if has_failed(stack):
            return
        for child in range(arity):
            stack[child] = stack[offset - child * width]
        stack[offset - (arity - 1) * width] = apply_function(op, stack, addresses)


@helper
def _apply_by_strip(op: Any, arity: Any, stack: Array, top: int) -> None:
    """Like `_apply_by_lane`, for a built-in function on a whole block."""
    like, last = make_zero_lanes(STRIP), (arity - 1) * LANES
    for offset in range(top, top + LANES, STRIP):
        first, second = (
            load_lanes(stack, offset, like),
            load_lanes(stack, offset - min(LANES, last), like),
        )
        store_lanes(
            stack,
            offset - last,
            apply_to_lanes(op, first, second, load_lanes(stack, offset - last, like)),
        )


@inlined
def evaluate(
    tree: Array, inputs: Array, offset: int, like: Any, stack: Array, addresses: Array, tape: Any
) -> Any:
    """The tree's value in lanes as wide as `like`. Its inputs start at flat index `offset`.

    Nodes run from last to first, so children come before their parent. The latest value stays in
    registers and earlier ones are on the stack. `addresses` is ADDRESSES. A `tape` other than None
    receives every node's value.
    """
    value, width = like, count_lanes(like)
    top = _BOTTOM
    for i in range(len(tree) - 1, -1, -1):
        node = tree[i]
        if node.op <= INPUT:
            store_lanes(stack, top, value)
            top += width
            if node.op == CONSTANT:
                value = broadcast_to_lanes(node.value, like)
            else:
                value = load_lanes(inputs, offset + int(node.value) * width, like)
        elif node.op <= DIVIDE:
            top -= width
            right = load_lanes(stack, top, like)
            if node.op == ADD:
                value = value + right
            elif node.op == SUBTRACT:
                value = value - right
            elif node.op == MULTIPLY:
                value = value * right
            else:
                value = where(right == 0.0, 1.0, value / right)
        else:
            store_lanes(stack, top, value)
            if width == LANES and node.op <= LAST_BUILTIN:
                _apply_by_strip(node.op, node.arity, stack, top)
            else:
                _apply_by_lane(node.op, node.arity, stack, top, width, addresses)
            top -= (node.arity - 1) * width
            value = load_lanes(stack, top, like)
        if tape is not None:
            store_lanes(tape, i * width, value)
    return value


@kernel
def _evaluate_blocks(
    nodes: Array,
    roots: Array,
    blocks: Array,
    first: int,
    last: int,
    stack: Array,
    addresses: Array,
    out: Array,
) -> None:
    like, (root_index, block) = make_zero_lanes(LANES), divmod(first, len(blocks))
    for item in range(first, last):
        tree, offset = get_subtree(nodes, roots[root_index]), block * blocks.shape[1] * LANES
        store_lanes(out, item * LANES, evaluate(tree, blocks, offset, like, stack, addresses, None))
        block += 1
        if block == len(blocks):
            root_index, block = root_index + 1, 0


def evaluate_blocks(forest: Forest, tree_indices: Array, blocks: Array, jobs: int = 1) -> Array:
    """Evaluate each tree on `to_row_blocks(table)`. Returns (trees, rows), with the padding."""
    roots = forest.starts[tree_indices]
    sizes = forest.starts[tree_indices + 1] - roots
    out, max_nodes = allocate_aligned(len(roots), len(blocks) * LANES), int(sizes.max())

    def evaluate_range(first: int, last: int) -> None:
        stack = allocate_stack(max_nodes)
        _evaluate_blocks(forest.nodes, roots, blocks, first, last, stack, ADDRESSES, out)
        check_stack(stack)

    run_parallel(
        evaluate_range, len(roots) * len(blocks), _NODES_PER_CALL // int(sizes.mean()), jobs
    )
    return out


def evaluate_tree(tree: Tree, blocks: Array) -> Array:
    """Return the value of `tree` on every row of `blocks`, with the padding."""
    values: Array = evaluate_blocks(Forest.from_trees([tree]), np.arange(1), blocks)[0]
    return values


@kernel
def _evaluate_pairs(
    nodes: Array,
    starts: Array,
    indices: Array,
    inputs: Array,
    stack: Array,
    addresses: Array,
    out: Array,
) -> bool:
    like, stack[_FAILED_OP] = make_zero_lanes(1), 0
    for row in range(indices.shape[0]):
        for slot in range(indices.shape[1]):
            if not 0 <= indices[row, slot] < len(starts) - 1:
                return False
            tree = get_subtree(nodes, starts[indices[row, slot]])
            value = evaluate(tree, inputs, row * inputs.shape[1], like, stack, addresses, None)
            store_lanes(out, row * indices.shape[1] + slot, value)
    return True


def evaluate_pairs(forest: Forest, tree_indices: Array, inputs: Array) -> Array:
    """Evaluate each row of `inputs` on its row of `tree_indices`, whose shape the result has."""
    indices = np.ascontiguousarray(tree_indices, np.int64)
    inputs = np.ascontiguousarray(inputs, np.float64)
    if indices.ndim != 2 or inputs.ndim != 2 or len(indices) != len(inputs):
        raise ValueError(f"tree_indices of shape {indices.shape} mismatch inputs {inputs.shape}")
    stack = np.empty(_BOTTOM + 1 + min(len(forest.nodes), MAX_NODES))
    out = np.empty(indices.shape)
    if not _evaluate_pairs(forest.nodes, forest.starts, indices, inputs, stack, ADDRESSES, out):
        raise IndexError(f"a tree index is outside the forest of {len(forest)} trees")
    check_stack(stack)
    return out
