"""Levenberg-Marquardt on a tree's constants, with a reverse-mode Jacobian.

The Jacobian holds the derivative of each row's output by each constant. It is never stored: each
block of rows adds to the normal equations, whose solution is the next step.
"""

from typing import Any, NamedTuple

import numpy as np

from ....core.arrays import Array, allocate_aligned
from ....core.compiler.floats import fabs, fsqrt
from ....core.compiler.jit import helper, inlined
from ....core.compiler.lanes import where
from ....core.compiler.rows import (
    LANES,
    STRIP,
    broadcast_to_lanes,
    load_lanes,
    make_zero_lanes,
    store_lanes,
    sum_lanes,
    to_row_blocks,
)
from ...expressions.builtin import (
    ADD,
    DIVIDE,
    LAST_BUILTIN,
    MULTIPLY,
    SUBTRACT,
    differentiate_builtin,
)
from ...expressions.custom import ADDRESSES
from ...expressions.evaluator import allocate_stack, apply_function, evaluate, has_failed
from ...genome.trees import CONSTANT, INPUT

MAX_CONSTANTS = 96
"""Constants beyond this count in one tree are not tuned."""
MAX_CANDIDATES = 31
# One more strip than needed: were the row length a power of two, rows would evict each other from
# the CPU's cache.
_ROW_STRIDE = MAX_CONSTANTS + 1 + MAX_CANDIDATES + STRIP
_MIN_DAMPING, _MAX_INITIAL_DAMPING = 1e-15, 1e-3
_DAMPING_INCREASE, _DAMPING_DECREASE = 30, 10
_MAX_STEP_ATTEMPTS = 4


class Sample(NamedTuple):
    """Rows to fit, in blocks. The best tree has the least sum of `(weight * (target - tree))**2`.

    Padding rows in the last block have weight 0.
    """

    blocks: Array
    target: Array
    weight: Array
    huber: float = np.inf
    """Huber's threshold: the loss of a larger weighted error grows linearly."""

    @classmethod
    def from_table(
        cls, table: Array, target: Array, weight: Any = 1.0, huber: float = np.inf
    ) -> "Sample":
        padded = to_row_blocks(target[:, None]).ravel()
        weights = np.zeros(len(padded))
        weights[: len(target)] = weight
        return cls(to_row_blocks(table), padded, weights, huber)

    def take(self, blocks: Array | slice) -> "Sample":
        target, weight = (rows.reshape(-1, LANES)[blocks].ravel() for rows in self[1:3])
        return Sample(self.blocks[blocks], target, weight, self.huber)


class Workspace(NamedTuple):
    """Scratch buffers for tuning one tree at a time."""

    stack: Array
    calls: Array
    values: Array
    """Each node's value on the rows of one block."""
    gradients: Array
    """The derivative of the weighted output by each node's value. After the last node come the
    residuals, and then the gradients of any candidate grafts."""
    columns: Array
    """The rows of `gradients` in the normal equations: the constants', then those past the tree."""
    normal: Array
    """The normal equations: the dot product of each two columns."""
    reduced: Array
    """The same after Gaussian elimination."""
    start: Array
    """The constants before the step."""
    step: Array
    frozen: Array
    """For each node, whether it is a constant that is excluded from tuning."""

    @classmethod
    def allocate(cls, max_nodes: int) -> "Workspace":
        values, gradients = allocate_aligned(2, (max_nodes + 1 + MAX_CANDIDATES) * LANES)
        normal, reduced = allocate_aligned(2, _ROW_STRIDE, _ROW_STRIDE)
        columns, (start, step) = np.empty(_ROW_STRIDE, np.int64), np.empty((2, MAX_CONSTANTS))
        stack, frozen = allocate_stack(max_nodes), np.zeros(max_nodes, bool)
        return cls(
            stack, ADDRESSES, values, gradients, columns, normal, reduced, start, step, frozen
        )


@inlined
def evaluate_block(tree: Array, blocks: Array, block: Any, workspace: Workspace, tape: Any) -> Any:
    offset = block * blocks.shape[1] * LANES
    return evaluate(
        tree, blocks, offset, make_zero_lanes(LANES), workspace.stack, workspace.calls, tape
    )


@helper
def compute_loss(tree: Array, sample: Sample, workspace: Workspace) -> float:
    squares = like = make_zero_lanes(LANES)
    for block in range(len(sample.blocks)):
        error = load_lanes(sample.target, block * LANES, like) - evaluate_block(
            tree, sample.blocks, block, workspace, None
        )
        error = fabs(error * load_lanes(sample.weight, block * LANES, like))
        capped = min(error, sample.huber)
        squares = squares + capped * (error + (error - capped))
    loss: float = sum_lanes(squares)
    return loss if loss < np.inf else np.inf


@helper
def _backpropagate(tree: Array, point: Any, values: Array, gradients: Array) -> None:
    """The chain rule, from a built-in function to its children."""
    like, node, first = make_zero_lanes(STRIP), tree[point], point + 1
    second = first + (tree[first].length if node.arity > 1 else 0)
    third = second + (tree[second].length if node.arity > 2 else 0)
    for index in range(node.arity):
        child = (first, second, third)[index]
        for offset in range(0, LANES, STRIP):
            a = load_lanes(values, first * LANES + offset, like)
            b = load_lanes(values, second * LANES + offset, like)
            c = load_lanes(values, third * LANES + offset, like)
            local_gradient = differentiate_builtin(
                node.op, index, a, b, c, load_lanes(values, point * LANES + offset, like)
            )
            store_lanes(
                gradients,
                child * LANES + offset,
                load_lanes(gradients, point * LANES + offset, like) * local_gradient,
            )


@helper
def _backpropagate_numerically(
    tree: Array, point: Any, values: Array, gradients: Array, stack: Array, calls: Array
) -> None:
    """The chain rule through a custom primitive, by forward differences."""
    child = point + 1
    for _ in range(tree[point].arity):
        for lane in range(LANES):
            if has_failed(stack):
                return
            step, other = 1e-8 * (1 + abs(values[child * LANES + lane])), point + 1
            for argument_index in range(tree[point].arity):
                stack[argument_index] = values[other * LANES + lane] + step * (other == child)
                other += tree[other].length
            difference = apply_function(tree[point].op, stack, calls) - values[point * LANES + lane]
            gradients[child * LANES + lane] = gradients[point * LANES + lane] * difference / step
        child += tree[child].length


@helper
def differentiate_block(tree: Array, sample: Sample, block: Any, workspace: Workspace) -> None:
    """Fill the workspace's `values` and `gradients` for one block."""
    like, values, gradients = make_zero_lanes(LANES), workspace.values, workspace.gradients
    output = evaluate_block(tree, sample.blocks, block, workspace, values)
    weight = load_lanes(sample.weight, block * LANES, like)
    error = load_lanes(sample.target, block * LANES, like) - output
    if sample.huber < np.inf:  # least squares with these weights has Huber's gradient
        weight = weight * fsqrt(min(sample.huber / fabs(weight * error), 1.0))
    store_lanes(gradients, len(tree) * LANES, weight * error)
    store_lanes(gradients, 0, weight)
    for i in range(len(tree)):
        op = tree[i].op
        if op > LAST_BUILTIN:
            _backpropagate_numerically(tree, i, values, gradients, workspace.stack, workspace.calls)
        elif op > DIVIDE:
            _backpropagate(tree, i, values, gradients)
        elif op > INPUT:  # arithmetic is most of the work, and fits in registers a block at a time
            left, right = (i + 1) * LANES, (i + 1 + tree[i + 1].length) * LANES
            by_left = by_right = gradient = load_lanes(gradients, i * LANES, like)
            if op == SUBTRACT:
                by_right = like - gradient
            elif op == MULTIPLY:
                by_left = gradient * load_lanes(values, right, like)
                by_right = gradient * load_lanes(values, left, like)
            elif op != ADD:
                divisor = load_lanes(values, right, like)
                by_left = where(divisor == 0.0, 0.0, gradient / divisor)
                by_right = like - by_left * load_lanes(values, i * LANES, like)
            store_lanes(gradients, left, by_left)
            store_lanes(gradients, right, by_right)


@helper
def reset_normal_equations(tree: Array, candidates: Any, workspace: Workspace) -> int:
    """Choose the columns, clear the equations, and return the number of constants."""
    count = 0
    for i in range(len(tree)):
        if tree[i].op == CONSTANT and not workspace.frozen[i] and count < MAX_CONSTANTS:
            workspace.columns[count] = i
            count += 1
    for extra in range(candidates + 1):
        workspace.columns[count + extra] = len(tree) + extra
    size = count + 1 + candidates
    for row in range(size):
        for strip in range(0, size, STRIP):
            store_lanes(workspace.normal, row * _ROW_STRIDE + strip, make_zero_lanes(STRIP))
    return count


@helper
def accumulate_normal_equations(gradients: Array, columns: Array, size: Any, normal: Array) -> None:
    like = make_zero_lanes(LANES)
    for row in range(size):
        gradient = load_lanes(gradients, columns[row] * LANES, like)
        for column in range(row, size):
            normal[row, column] += sum_lanes(
                gradient * load_lanes(gradients, columns[column] * LANES, like)
            )


@helper
def eliminate_columns(normal: Array, count: Any, size: Any, damping: float, reduced: Array) -> None:
    """Gaussian elimination of the first `count` columns, on the upper triangle."""
    like = make_zero_lanes(STRIP)
    for row in range(size):
        for strip in range(row * _ROW_STRIDE, row * _ROW_STRIDE + size, STRIP):
            store_lanes(reduced, strip, load_lanes(normal, strip, like))
        reduced[row, row] *= 1 + damping
    for pivot in range(count):
        if not 1e-200 < reduced[pivot, pivot] < np.inf:  # a linearly dependent column
            reduced[pivot, pivot] = np.inf
            continue
        inverse = 1 / reduced[pivot, pivot]
        for row in range(pivot + 1, size):
            factor = broadcast_to_lanes(reduced[pivot, row] * inverse, like)
            for strip in range(row - row % STRIP, size, STRIP):
                above, offset = (
                    load_lanes(reduced, pivot * _ROW_STRIDE + strip, like),
                    row * _ROW_STRIDE + strip,
                )
                store_lanes(reduced, offset, load_lanes(reduced, offset, like) - factor * above)


@helper
def _take_step(tree: Array, count: Any, damping: float, workspace: Workspace) -> bool:
    """Move the constants from `workspace.start`; false if that made one infinite."""
    reduced, step, finite = workspace.reduced, workspace.step, True
    eliminate_columns(workspace.normal, count, count + 1, damping, reduced)
    for row in range(count - 1, -1, -1):
        rest = reduced[row, count]
        for column in range(count - 1, row, -1):
            rest -= reduced[row, column] * step[column]
        step[row] = rest / reduced[row, row]
        tree[workspace.columns[row]].value = value = workspace.start[row] + step[row]
        finite &= abs(value) < np.inf
    return finite


@inlined
def compute_initial_damping(loss: float, sample: Sample) -> float:
    """Damping is proportional to the mean loss, so a close fit takes Gauss-Newton steps."""
    return max(_MIN_DAMPING, _MAX_INITIAL_DAMPING * min(1.0, loss / len(sample.target)))


@helper
def tune_constants(
    tree: Array, sample: Sample, steps: Any, tolerance: float, workspace: Workspace
) -> float:
    """Tune in place until a step's relative gain is below `tolerance`; return the loss."""
    loss = compute_loss(tree, sample, workspace)
    damping = compute_initial_damping(loss, sample)
    for _ in range(steps if loss < np.inf else 0):
        count, before = reset_normal_equations(tree, np.int64(0), workspace), loss
        for block in range(len(sample.blocks)):
            differentiate_block(tree, sample, block, workspace)
            accumulate_normal_equations(
                workspace.gradients, workspace.columns, count + 1, workspace.normal
            )
        for i in range(count):
            workspace.start[i] = tree[workspace.columns[i]].value
        for _ in range(_MAX_STEP_ATTEMPTS):
            if _take_step(tree, count, damping, workspace):
                loss = min(before, compute_loss(tree, sample, workspace))
            if loss < before:
                break
            damping *= _DAMPING_INCREASE
        else:
            for i in range(count):
                tree[workspace.columns[i]].value = workspace.start[i]
        if loss >= before * (1 - tolerance):
            break
        damping = max(_MIN_DAMPING, damping / _DAMPING_DECREASE)
    return loss
