"""Filtering and repairing bred teams, so that no episodes are spent on redundant ones."""

from functools import partial

import numpy as np

from ...core.arrays import Array
from ..expressions.evaluator import evaluate_pairs
from ..genome.teams import Teams
from ..genome.trees import Forest, join_nodes
from ..optimizers.constants import find_comparisons
from .layout import TeamLayout

_MAX_BATCH_VALUES = 2**20


def find_distinct_behaviors(teams: Teams, layout: TeamLayout, inputs: Array) -> Array:
    """Return the smallest team's index in each set with equal actions and memory on `inputs`."""
    if layout.phase_tests:  # `inputs` may not reach the later phases
        return teams.distinct()
    trees = layout.arrange_trees_by_agent(teams.tree_indices)
    smallest_by_actions: dict[bytes, int] = {}
    order = np.argsort(teams.sizes, kind="stable")
    batch_size = max(1, _MAX_BATCH_VALUES // (inputs.size + trees[0].size * len(inputs)))
    for rows in np.split(order, range(batch_size, len(order), batch_size)):
        batch = layout.make_batch(trees[rows].repeat(len(inputs), axis=0), masked=False)
        batch.inputs.reshape(len(rows), *inputs.shape)[:] = inputs
        outputs = layout.run_trees(partial(evaluate_pairs, teams.trees), batch)
        decisions = [*layout.decode(outputs, None), outputs[..., layout.action_tree_count :]]
        actions = np.hstack(
            [np.reshape(item, (len(rows), item.size // len(rows))) for item in decisions]
        )
        for row, team_actions in zip(rows.tolist(), actions, strict=True):
            smallest_by_actions.setdefault(team_actions.tobytes(), row)
    return np.sort(list(smallest_by_actions.values()))


def round_comparisons(trees: Forest, layout: TeamLayout, rng: np.random.Generator) -> Forest:
    """Compare each integer input with one of its values, as `n == 2.7` is never true."""
    if not any(ranges := layout.input_ranges):
        return trees
    nodes = join_nodes([trees.nodes])
    inputs, constants = find_comparisons(nodes)
    bounds = np.array([(values.start, values.stop) if values else (0, 0) for values in ranges])
    low, high = bounds[nodes["value"][inputs].astype(np.int64)].T
    constants, low, high = constants[low < high], low[low < high], high[low < high]
    nearest = np.rint(nodes["value"][constants]) + 0.0  # -0.0 becomes 0.0
    is_in_range = (low <= nearest) & (nearest < high)
    nodes["value"][constants] = np.where(is_in_range, nearest, rng.integers(low, high))
    return Forest(nodes, trees.starts)
