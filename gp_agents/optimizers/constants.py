"""A team's constants as a vector, and the derivatives of its outputs with respect to them."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ..expressions.builtin import EQUAL, LESS
from ..expressions.evaluator import evaluate_pairs
from ..genome.trees import CONSTANT, INPUT, Forest, compute_starts, join_nodes
from .simulator import PolicyShape
from .steps import Steps

_MAX_NODE_EVALUATIONS = 2 * 10**7
"""Limits the rows of one Jacobian."""
_RELATIVE_STEP = 1e-3


def find_comparisons(nodes: Array) -> tuple[Array, Array]:
    """Return the node indices of the input and of the constant in each comparison of the two."""
    indices = np.flatnonzero((nodes["op"] == EQUAL) | (nodes["op"] == LESS))
    left, right = nodes["op"][indices + 1], nodes["op"][indices + 2]
    is_swapped = (left == CONSTANT) & (right == INPUT)
    is_match = is_swapped | (left == INPUT) & (right == CONSTANT)
    return (indices + 1 + is_swapped)[is_match], (indices + 2 - is_swapped)[is_match]


def find_tunable(team: Forest) -> Array:
    """Return the node indices of the constants, except those compared with an input."""
    constants = np.flatnonzero(team.nodes["op"] == CONSTANT)
    return np.setdiff1d(constants, find_comparisons(team.nodes)[1])


def find_trees(team: Forest, node_indices: Array) -> Array:
    """Return the index of the tree that contains each of `node_indices`."""
    return np.searchsorted(team.starts, node_indices, side="right") - 1


def replace_constants(team: Forest, node_indices: Array, values: Array) -> Forest:
    """Return concatenated copies of `team`, one for each row of `values`."""
    nodes = join_nodes([team.nodes] * len(values))
    nodes["value"].reshape(len(values), -1)[:, node_indices] = values
    return Forest(nodes, compute_starts(np.tile(team.sizes, len(values))))


class InputSample(NamedTuple):
    """Inputs that agents observed, a row for each."""

    inputs: Array
    agents: Array
    phases: Array

    @classmethod
    def from_steps(
        cls, steps: Steps, team: Forest, max_rows: int, rng: np.random.Generator
    ) -> "InputSample":
        """Draw up to `max_rows` rows; fewer if the Jacobian of `team` is expensive."""
        node_count = int(team.sizes[find_trees(team, find_tunable(team))].sum())
        row_count = np.clip(_MAX_NODE_EVALUATIONS // max(1, node_count), max_rows // 8, max_rows)
        acting = np.argwhere(steps.phases >= 0)
        rows, agents = acting[rng.permutation(len(acting))[:row_count]].T
        return cls(steps.inputs[rows, agents], agents, steps.phases[rows, agents])

    def find_active(self, trees: Array, shape: PolicyShape) -> Array:
        """Return, for each row and each of `trees`, whether that tree affects the row's action."""
        members, phases = np.divmod(trees // shape.output_count, shape.phase_count)
        is_active: Array = self.phases[:, None] == phases
        if shape.has_member_per_agent:
            is_active &= self.agents[:, None] == members
        return is_active


def compute_outputs(team: Forest, inputs: Array) -> Array:
    """Return the outputs, indexed by row of `inputs` and by tree."""
    return evaluate_pairs(team, np.tile(np.arange(len(team)), (len(inputs), 1)), inputs)


def compute_jacobian(team: Forest, node_indices: Array, inputs: Array) -> Array:
    """Return central differences, by row and constant. At a discontinuity the result is 0."""
    trees, values = find_trees(team, node_indices), team.nodes["value"][node_indices]
    deltas, perturbed = _RELATIVE_STEP * np.maximum(np.abs(values), 1), team.take(trees)
    perturbed_indices = perturbed.starts[:-1] + node_indices - team.starts[trees]
    outputs, differences = compute_outputs(team, inputs)[:, trees], []
    with np.errstate(all="ignore"):
        for delta in deltas, -deltas:
            perturbed.nodes["value"][perturbed_indices] = values + delta
            differences.append((compute_outputs(perturbed, inputs) - outputs) / delta)
        forward, backward = differences
        jacobian = (forward + backward) / 2
        is_smooth = np.abs(forward - backward) <= np.abs(jacobian) / 2
    return np.where(is_smooth & (np.abs(jacobian) < 1e100), jacobian, 0.0)
