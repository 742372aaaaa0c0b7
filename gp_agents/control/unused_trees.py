"""Finding unused trees: options that never have the highest output, and unread memory."""

import numpy as np

from ..expressions.algebra import POLYNOMIAL_ALGEBRA
from ..expressions.builtin import SUBTRACT
from ..expressions.evaluator import evaluate_pairs
from ..expressions.simplify import simplify_expression
from ..genome.building import make_call
from ..genome.trees import CONSTANT, Forest, Team, Tree
from .layout import TeamLayout
from .memory import find_unread_memory
from .thresholds import find_grid

_SAMPLE_SIZE = 16


def list_unused_trees(layout: TeamLayout, team: Team) -> list[str]:
    """Return the names of the trees that provably affect no action, in any member of `team`."""
    trees, names = [tree for member in team for tree in member.values()], layout.tree_names
    unread = [names[index] for index in find_unread_memory(layout, trees) if index < len(names)]
    return _list_dominated_trees(layout, team) + unread


def _list_dominated_trees(layout: TeamLayout, team: Team) -> list[str]:
    """Return the names of the trees that provably win no choice, in any member of `team`."""
    if layout.has_masks or len(layout.header.agents) > 1:  # any option may be the best available
        return []
    names, dominated = layout.tree_names, list[str]()
    for count in [*layout.decoders[0].tree_counts, *[1] * layout.header.memory] * layout.n_phases:
        choice, names = names[:count], names[count:]
        if count > 1:
            members = ([member[name] for name in choice] for member in team)
            winners = {index for trees in members for index in _find_winners(trees, layout)}
            dominated += [name for index, name in enumerate(choice) if index not in winners]
    return dominated


def _find_winners(trees: list[Tree], layout: TeamLayout) -> list[int]:
    """Return the indices of the `trees` that may have the highest output.

    Unless thresholds decide the choice, a tree is excluded only if another exceeds it by a
    constant. A random sample of inputs proposes that rival, and algebra confirms it.
    """
    if grid := find_grid(layout, [trees]):
        return list(np.unique(np.fmax(grid.outputs, -1e308).argmax(axis=2)))  # NaN loses
    inputs = np.random.default_rng(0).normal(size=(_SAMPLE_SIZE, len(layout.inputs)))
    tree_indices = np.tile(np.arange(len(trees)), (len(inputs), 1))
    outputs = evaluate_pairs(Forest.from_trees(trees), tree_indices, inputs)
    outputs, winners = np.fmin(np.fmax(outputs, -1e150), 1e150), []
    for index, tree in enumerate(trees):
        leads = outputs - outputs[:, [index]]
        rival = int(np.where(np.ptp(leads, axis=0) < 1e-6, leads[0], -np.inf).argmax())
        difference = make_call(SUBTRACT, trees[rival], tree)
        lead = simplify_expression(difference, algebra=POLYNOMIAL_ALGEBRA)[0]
        # A tie goes to the lower index.
        if lead["op"] != CONSTANT or (lead["value"], index) <= (0, rival):
            winners.append(index)
    return winners
