"""The nodes that a robot ran in one tick, for the viewer."""

from collections.abc import Callable

import numpy as np

from ...core.arrays import Array, Record
from ...render.outline import Outline, Trace
from ..genome.trees import Member
from .jump_table import ROOT_ROW
from .primitives import SEQUENCE_OPS, describe_memory


def build_trace(
    get_outline: Callable[[str], Outline],
    member: Member,
    state: Record,
    rows: Array,
    rows_read: Array,
) -> Trace:
    """`rows` holds the row of each node of `member`, and `state` is the state after the tick."""
    *earlier, (name, tree) = [*member.items()][: 1 + int(state["herding"])]
    first_node = sum(len(other) for _, other in earlier)
    node_in_row = np.argsort(rows[first_node : first_node + len(tree)])
    executed = [int(node_in_row[row - ROOT_ROW]) for row in rows_read if row >= ROOT_ROW]
    is_sequence = np.isin(tree["op"], SEQUENCE_OPS)
    order = [node for node in executed if not is_sequence[node]]
    # A sequence counts as running if a node of its subtree ran.
    indices, is_active = np.arange(len(tree)), np.isin(np.arange(len(tree)), executed)
    active_before = np.concatenate([[0], is_active.cumsum()])
    is_active |= is_sequence & (active_before[indices + tree["length"]] > active_before[indices])
    memory = describe_memory(state, member.values())
    return Trace(get_outline(name), np.flatnonzero(is_active).tolist(), order, memory)
