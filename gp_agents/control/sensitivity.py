"""How a team's actions depend on its constants, estimated from inputs and not from episodes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...core.arrays import Array
from ..genome.trees import Forest
from ..optimizers.constants import (
    InputSample,
    compute_jacobian,
    compute_outputs,
    find_trees,
    find_tunable,
)
from ..optimizers.simulator import PolicyShape
from .layout import TeamLayout
from .memory import find_unread_memory
from .spaces.box import BoxActions


def compute_hessian(
    layout: TeamLayout, shape: PolicyShape, team: Forest, sample: InputSample
) -> Array:
    """Return H, such that a change d of the constants changes the actions by about d'Hd."""
    indices = find_tunable(team)
    trees, hessian = find_trees(team, indices), np.zeros((len(indices), len(indices)))
    jacobian = compute_jacobian(team, indices, sample.inputs)
    outputs = np.clip(np.nan_to_num(compute_outputs(team, sample.inputs)), -1e50, 1e50)
    first_trees = np.arange(0, len(team), layout.n_outputs)  # of each member in each phase
    unread = set(find_unread_memory(layout, list(team)))
    active_rows = sample.find_active(first_trees, shape).T
    for first, is_active in zip(first_trees.tolist(), active_rows, strict=True):
        for decoder in dict.fromkeys(layout.decoders):
            has_decoder = np.array([other is decoder for other in layout.decoders])
            rows = np.flatnonzero(is_active & has_decoder[sample.agents])
            memory_trees = {
                *range(first + layout.action_tree_count, first + layout.n_outputs)
            } - unread
            blocks = [
                *_generate_blocks(decoder, outputs[rows], first),
                *_generate_memory_blocks(outputs[rows], memory_trees),
            ]
            for start, stop, diagonal, rank_one in blocks:
                columns = np.flatnonzero((start <= trees) & (trees < stop))
                block, offsets = jacobian[np.ix_(rows, columns)], trees[columns] - start
                # Adding one value to all options changes no choice, hence the rank-one term.
                is_same_tree = offsets[:, None] == offsets
                within_tree = ((block * diagonal[:, offsets]).T @ block) * is_same_tree
                common = block * rank_one[:, offsets]
                hessian[np.ix_(columns, columns)] += within_tree - common.T @ common
    np.fill_diagonal(hessian, np.maximum(np.diag(hessian), 0))  # removes rounding errors
    return hessian


def _generate_blocks(
    decoder: Any, outputs: Array, start: int
) -> Iterator[tuple[int, int, Array, Array]]:
    """For each action component, yield its range of trees, and d and u in `diag(d) - uu'`."""
    for _, part in decoder.parts if len(outputs) else ():
        for component, width in enumerate(part.tree_counts):
            values = outputs[:, start : start + width]
            if isinstance(part, BoxActions):  # an output far beyond its bound is saturated
                diagonal = (1 + values**2 * part.is_bounded[component]) ** -1.5
                yield start, start + 1, diagonal, np.zeros_like(values)
            else:  # a softmax, whose temperature is the median margin of the best option
                logits = values if width > 1 else np.hstack([values, np.zeros_like(values)])
                margins = logits.max(axis=1, keepdims=True) - logits
                temperature = float(np.median(np.sort(margins, axis=1)[:, 1])) or 1.0
                weights = np.exp(-margins / temperature)
                weights /= weights.sum(axis=1, keepdims=True)
                yield start, start + width, weights / temperature**2, weights / temperature
            start += width


def _generate_memory_blocks(
    outputs: Array, trees: set[int]
) -> Iterator[tuple[int, int, Array, Array]]:
    """Like `_generate_blocks`. A change of a memory value counts relative to its typical size."""
    for tree in trees if len(outputs) else ():
        scale = np.mean(outputs[:, tree] ** 2) or 1.0
        yield tree, tree + 1, np.full((len(outputs), 1), 1 / scale), np.zeros((len(outputs), 1))
