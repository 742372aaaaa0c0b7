"""Before a tree is scored, its poles are removed, its constants tuned, and a graft is tried.

Each tree is edited in place, at the start of its `tree_buffer`: an array with spare nodes.
"""

from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array, Record
from ...core.compiler.jit import helper, kernel
from ...core.compiler.rows import LANES
from ...core.streams import derive_key
from ...core.threads import run_parallel
from ...gp_agents.expressions.builtin import (
    ADD,
    DIVIDE,
    LAST_BUILTIN,
    MULTIPLY,
    SUBTRACT,
    apply_builtin,
)
from ...gp_agents.expressions.evaluator import check_stack
from ...gp_agents.genome.operators import PARAMETERS, splice_subtree
from ...gp_agents.genome.trees import (
    CONSTANT,
    MAX_NODES,
    NODE,
    Forest,
    Primitives,
    compute_starts,
    copy_nodes,
    get_subtree,
    join_nodes,
    measure_lengths,
)
from ...gp_agents.optimizers.least_squares.constants import NODE_ROW_STEPS_PER_CALL
from ...gp_agents.optimizers.least_squares.levenberg_marquardt import (
    Sample,
    Workspace,
    tune_constants,
)
from ..settings import RegressionSettings
from .grafting import GRAFT, MAX_ADDED_NODES, draw_grafts, select_graft, write_graft, write_node
from .poles import IntervalWorkspace, find_pole

_SCALING_NODES = 4
_SPARE_NODES = _SCALING_NODES + MAX_ADDED_NODES
_TOLERANCE = 1e-3
_PACKED = f"V{NODE.itemsize}"  # copies faster than field by field


class _Options(NamedTuple):
    seed: int
    steps: int
    penalty: float
    max_nodes: int
    inputs: int
    can_grow: bool
    has_division: bool


class _Buffers(NamedTuple):
    subtree: Array
    """A new subtree."""
    edited: Array
    """The tree with that subtree in place."""
    backup: Array
    """The tree before a change that may have to be undone."""
    indices: Array
    grafts: Array


@helper
def _replace_subtree(
    parameters: Record, tree_buffer: Array, point: Any, new: Array, buffers: _Buffers
) -> bool:
    """Put `new` at a point of the tree that starts `tree_buffer`, unless that breaks a limit."""
    length = splice_subtree(
        parameters,
        tree_buffer[: tree_buffer[0].length],
        point,
        new,
        buffers.edited,
        buffers.indices,
    )
    copy_nodes(buffers.edited[:length], tree_buffer)
    return length > 0


@helper
def _remove_poles(
    parameters: Record, tree_buffer: Array, intervals: IntervalWorkspace, buffers: _Buffers
) -> None:
    """A division that may meet a zero becomes its numerator, and such a logarithm its argument."""
    while True:
        pole = find_pole(tree_buffer[: tree_buffer[0].length], intervals)
        if pole < 0:
            return
        _replace_subtree(parameters, tree_buffer, pole, get_subtree(tree_buffer, pole + 1), buffers)


@helper
def _fold_constants(parameters: Record, tree_buffer: Array, buffers: _Buffers) -> None:
    for i in range(tree_buffer[0].length - 1, -1, -1):
        op, arity = tree_buffer[i].op, tree_buffer[i].arity
        foldable = arity > 0 and op <= LAST_BUILTIN
        for child in range(i + 1, i + 1 + arity):
            foldable &= tree_buffer[child].op == CONSTANT
        if foldable:
            second = tree_buffer[i + min(2, arity)]
            value = apply_builtin(
                op, tree_buffer[i + 1].value, second.value, tree_buffer[i + arity].value
            )
            write_node(buffers.subtree, 0, CONSTANT, value if abs(value) < np.inf else 1.0)
            _replace_subtree(parameters, tree_buffer, i, buffers.subtree[:1], buffers)


@helper
def _has_affine_constant(tree: Array, to_scale: bool, free: Array) -> bool:
    """Whether the constants can already scale the tree (with `to_scale`), or else shift it."""
    for i in range(len(tree) - 1, -1, -1):
        op = tree[i].op
        free[i] = op == CONSTANT
        if ADD <= op <= DIVIDE:
            left, right = free[i + 1], free[i + 1 + tree[i + 1].length]
            if op <= SUBTRACT:
                free[i] = left & right if to_scale else left | right
            elif to_scale:
                free[i] = left | right
    return bool(free[0])


@helper
def _allow_linear_scaling(parameters: Record, tree_buffer: Array, buffers: _Buffers) -> None:
    for op in (MULTIPLY, ADD):
        tree, subtree = tree_buffer[: tree_buffer[0].length], buffers.subtree
        if not _has_affine_constant(tree, op == MULTIPLY, buffers.indices):
            write_node(subtree, 0, op, 0.0)
            write_node(subtree, 1, CONSTANT, 1.0 if op == MULTIPLY else 0.0)
            copy_nodes(tree, subtree[2:])
            measure_lengths(subtree[: len(tree) + 2])
            _replace_subtree(
                parameters, tree_buffer, np.int64(0), subtree[: len(tree) + 2], buffers
            )


@helper
def _refine_tree(
    parameters: Record,
    options: _Options,
    tree_buffer: Array,
    sample: Sample,
    donors: Array,
    workspace: Workspace,
    intervals: IntervalWorkspace,
    buffers: _Buffers,
) -> None:
    _remove_poles(parameters, tree_buffer, intervals, buffers)
    _fold_constants(parameters, tree_buffer, buffers)
    if not options.steps:
        return
    if options.can_grow:
        _allow_linear_scaling(parameters, tree_buffer, buffers)
    tree, backup = tree_buffer[: tree_buffer[0].length], buffers.backup
    copy_nodes(tree, backup)
    loss = tune_constants(tree, sample, options.steps, _TOLERANCE, workspace)
    if find_pole(tree, intervals) >= 0:
        copy_nodes(backup[: len(tree)], tree_buffer)
        return
    spare_nodes = parameters.max_nodes - len(tree)
    if not (options.can_grow and len(buffers.grafts) and spare_nodes >= 3 and 0 < loss < np.inf):
        return
    draw_grafts(parameters, len(tree), donors, options.inputs, options.has_division, buffers.grafts)
    index = select_graft(
        tree, sample, donors, buffers.grafts, spare_nodes, options.penalty, workspace
    )
    if index < 0:
        return
    copy_nodes(tree, backup)
    graft = buffers.grafts[index]
    length = write_graft(graft, tree, donors, buffers.subtree)
    _replace_subtree(parameters, tree_buffer, graft.point, buffers.subtree[:length], buffers)
    _fold_constants(parameters, tree_buffer, buffers)
    grown = tree_buffer[: tree_buffer[0].length]
    gain = np.log(loss / tune_constants(grown, sample, options.steps, _TOLERANCE, workspace))
    if not gain > options.penalty * (len(grown) - len(tree)) or find_pole(grown, intervals) >= 0:
        copy_nodes(backup[: len(tree)], tree_buffer)


@kernel
def _refine_forest(
    parameter_array: Array,
    options: _Options,
    nodes: Array,
    starts: Array,
    indices: Array,
    samples: Sample,
    donors: Array,
    workspace: Workspace,
    intervals: IntervalWorkspace,
    buffers: _Buffers,
) -> None:
    parameters = parameter_array[0]
    for i in range(len(indices)):
        tree_buffer, sample_index = (
            nodes[starts[indices[i]] : starts[indices[i] + 1]],
            i % len(samples.target),
        )
        parameters.state = derive_key(options.seed, indices[i])
        parameters.max_nodes = min(options.max_nodes, len(tree_buffer))
        sample = Sample(
            samples.blocks,
            samples.target[sample_index],
            samples.weight[sample_index],
            samples.huber,
        )
        _refine_tree(
            parameters, options, tree_buffer, sample, donors, workspace, intervals, buffers
        )


class Refiner:
    """A copy of a forest, with spare nodes after each tree, whose trees are refined in place."""

    def __init__(
        self,
        forest: Forest,
        primitives: Primitives,
        settings: RegressionSettings,
        box: Array,
        seed: int,
    ) -> None:
        starts = forest.starts + _SPARE_NODES * np.arange(len(forest) + 1)
        self.padded = Forest(np.zeros(starts[-1], NODE), starts)
        self.padded.nodes.view(_PACKED)[self._compute_node_indices(forest.sizes)] = (
            forest.nodes.view(_PACKED)
        )
        self._donors = join_nodes([primitives.terminals, forest.nodes])
        self._settings, self._box = settings, box if settings.forbid_poles else box[:0]
        self._options = _Options(
            seed=seed,
            steps=settings.tuning_steps,
            penalty=float(settings.size_penalty),
            max_nodes=settings.max_nodes,
            inputs=len(primitives.terminals),
            can_grow=settings.grafts > 0 and {ADD, MULTIPLY} <= primitives.operators.keys(),
            has_division=DIVIDE in primitives.operators,
        )

    def _compute_node_indices(self, sizes: Array) -> Array:
        shifts = (self.padded.starts - compute_starts(sizes))[:-1]
        node_indices: Array = np.arange(sizes.sum()) + shifts.repeat(sizes)
        return node_indices

    def refine(self, indices: Array, samples: Sample, jobs: int) -> None:
        """`samples` has a target and a weight for each of these trees, or one for them all."""
        settings, padded = self._settings, self.padded
        max_length = int(padded.sizes[indices].max())

        def refine_range(first: int, last: int) -> None:
            parameter_array = np.zeros(1, PARAMETERS)
            parameter_array["max_depth"] = settings.max_depth or MAX_NODES
            sample_index = slice(first, last) if len(samples.target) > 1 else slice(None)
            sample = Sample(
                samples.blocks,
                samples.target[sample_index],
                samples.weight[sample_index],
                samples.huber,
            )
            workspace, intervals = (
                Workspace.allocate(max_length),
                IntervalWorkspace.from_box(self._box, max_length, settings.pole_clearance),
            )
            subtree, edited, backup = np.zeros((3, max_length), NODE)
            grafts = np.empty(settings.grafts, GRAFT)
            buffers = _Buffers(subtree, edited, backup, np.empty(max_length, np.int64), grafts)
            trees = padded.nodes, padded.starts, indices[first:last]
            _refine_forest(
                parameter_array,
                self._options,
                *trees,
                sample,
                self._donors,
                workspace,
                intervals,
                buffers,
            )
            check_stack(workspace.stack)

        cost = max_length * (len(samples.blocks) + 4) * LANES * (settings.tuning_steps + 1)
        chunk = min(
            NODE_ROW_STEPS_PER_CALL // cost, len(indices) // (4 * jobs) if jobs > 1 else 999
        )
        run_parallel(refine_range, len(indices), max(1, chunk), jobs)

    def to_forest(self) -> Forest:
        sizes = self.padded.nodes["length"][self.padded.starts[:-1]].astype(np.int64)
        nodes = self.padded.nodes.view(_PACKED)[self._compute_node_indices(sizes)].view(NODE)
        return Forest(nodes, compute_starts(sizes))
