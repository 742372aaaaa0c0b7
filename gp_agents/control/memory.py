"""Which memory a team uses, and the memory with which tuning starts."""

from collections.abc import Sequence

from ..expressions.builtin import MULTIPLY
from ..genome.building import make_call, make_constant, make_input
from ..genome.trees import INPUT, Forest, Tree
from .layout import TeamLayout


def find_unread_memory(layout: TeamLayout, trees: Sequence[Tree]) -> list[int]:
    """Return the indices of the memory `trees` of a team that affect no action and no phase."""
    first_input = layout.widest_encoder.size
    slots = [index % layout.n_outputs - layout.action_tree_count for index in range(len(trees))]
    unread = {index for index, slot in enumerate(slots) if slot >= 0}
    pending = [*layout.phase_tests, *(tree for i, tree in enumerate(trees) if i not in unread)]
    while pending and unread:
        tree = pending.pop()
        read_slots = set((tree["value"][tree["op"] == INPUT] - first_input).tolist())
        read = {index for index in unread if slots[index] in read_slots}
        unread -= read
        pending += [trees[index] for index in read]
    return sorted(unread)


def make_idle_team(layout: TeamLayout, member_count: int) -> Forest:
    """Return a team whose outputs are all 0, and in which `m0`, `m2`, ... keep their values.

    Local search finds neither an accumulator from a weight of 0, nor a delay from a weight of 1.
    """
    trees = [make_constant(0)] * layout.n_outputs
    for slot in range(0, layout.header.memory, 2):
        previous = make_input(layout.widest_encoder.size + slot)
        trees[layout.action_tree_count + slot] = make_call(MULTIPLY, make_constant(1), previous)
    return Forest.from_trees(trees * layout.n_phases * member_count)
