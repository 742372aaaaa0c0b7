"""Fitting chosen constants of given trees, and estimating their covariance."""

from collections.abc import Sequence

import numpy as np

from ....core.arrays import Array, allocate_aligned
from ....core.compiler.jit import kernel
from ....core.compiler.rows import LANES, load_lanes, make_zero_lanes, store_lanes
from ....core.threads import run_parallel
from ...expressions.evaluator import check_stack
from ...genome.trees import Forest, Tree
from .levenberg_marquardt import Sample, Workspace, differentiate_block, tune_constants

NODE_ROW_STEPS_PER_CALL = 20_000_000


@kernel
def _tune_forest(
    nodes: Array,
    starts: Array,
    free: Array,
    sample: Sample,
    steps: int,
    tolerance: float,
    workspace: Workspace,
    losses: Array,
) -> None:
    for index in range(len(losses)):
        tree = nodes[starts[index] : starts[index + 1]]
        for i in range(len(tree)):
            workspace.frozen[i] = not free[starts[index] + i]
        losses[index] = tune_constants(tree, sample, steps, tolerance, workspace)


def fit_constants(
    forest: Forest, free: Array, sample: Sample, steps: int, tolerance: float, jobs: int = 1
) -> Array:
    """Tune, in place, the constants at the nodes where `free` is true. Return each tree's loss."""
    losses, max_nodes = np.empty(len(forest)), int(forest.sizes.max())

    def tune_range(first: int, last: int) -> None:
        workspace, trees = (
            Workspace.allocate(max_nodes),
            (forest.nodes, forest.starts[first:], free),
        )
        _tune_forest(*trees, sample, steps, tolerance, workspace, losses[first:last])
        check_stack(workspace.stack)

    cost = max_nodes * len(sample.target) * (steps + 1)
    run_parallel(tune_range, len(forest), max(1, NODE_ROW_STEPS_PER_CALL // cost), jobs)
    return losses


def refit_tree(tree: Tree, free: Array, sample: Sample, steps: int = 30) -> float:
    """`fit_constants` for one tree, until it has converged."""
    return float(
        fit_constants(Forest(tree, np.array([0, len(tree)])), free, sample, steps, 1e-6)[0]
    )


@kernel
def _fill_jacobian(
    tree: Array, points: Array, sample: Sample, workspace: Workspace, out: Array
) -> None:
    for block in range(len(sample.blocks)):
        differentiate_block(tree, sample, block, workspace)
        for row in range(len(points)):
            gradient = load_lanes(workspace.gradients, points[row] * LANES, make_zero_lanes(LANES))
            store_lanes(out, row * out.shape[1] + block * LANES, gradient)


def compute_jacobian(
    tree: Tree, points: Sequence[int] | Array, sample: Sample
) -> tuple[Array, Array]:
    """Return the weighted output's derivative by each node in `points`, as (points, rows), and the
    weighted residuals. Non-finite values become 0."""
    out, workspace = (
        allocate_aligned(len(points) + 1, len(sample.target)),
        Workspace.allocate(len(tree)),
    )
    _fill_jacobian(tree, np.append(points, len(tree)).astype(np.int64), sample, workspace, out)
    check_stack(workspace.stack)
    out[~np.isfinite(out)] = 0
    return out[:-1], out[-1]


def invert_gram_matrix(gradients: Array) -> tuple[Array, Array]:
    """Return each row's norm, and the inverse of `unit @ unit.T` for the rows scaled to norm 1.

    The inverse times the noise variance is the covariance of the constants scaled by those norms.
    A constant that is collinear with others gets a very large variance.
    """
    peaks = np.abs(gradients).max(axis=1, initial=1e-300)  # so that no square overflows
    scaled = gradients / peaks[:, None]
    gram = scaled @ scaled.T
    norms = np.sqrt(np.maximum(gram.diagonal(), 1.0))
    values, vectors = np.linalg.eigh(gram / np.outer(norms, norms))
    return peaks * norms, (vectors / np.maximum(values, 1e-13)) @ vectors.T


def compute_leverages(gradients: Array) -> Array:
    """Return the diagonal of the hat matrix: each data row's leverage, from 0 to 1."""
    norms, inverse = invert_gram_matrix(gradients)
    unit = gradients / norms[:, None]
    leverages: Array = ((inverse @ unit) * unit).sum(axis=0).clip(0, 1)
    return leverages
