"""Trees compiled to a jump table, so that most ticks take one look-up and no tree traversal.

The table has a row for each node and a column for each `Situation`. An entry, a jump, encodes the
result of running from that node in that situation. It skips sequences and folded tests, accumulates
the folded turns on its path, and stops at the first primitive that the interpreter must run.

For `(PROG3 TURN-TABLE (IF-HELD STOP DODGE) TURN-LEFT)`, with two of the columns:

    row  node        table far and not held              table far and held
    0    (start)     face table, DODGE, resume at 5      face table, STOP, resume at 5
    1    (end)       ended, resume at 0                  the same
    2    PROG3       as row 0                            as row 0
    3    TURN-TABLE  as row 0                            as row 0
    4    IF-HELD     DODGE, resume at 5                  STOP, resume at 5
    5    TURN-LEFT   restarted, and then as row 0        restarted, and then as row 0
    6    STOP        STOP, resume at 5                   the same
    7    DODGE       DODGE, resume at 5                  the same

So every tick after the first reads row 5 and nothing else. The left turn is dropped, because
facing the table overrides it. Siblings have neighbouring rows: a jump that stops at a test names
the row of the first child, and the interpreter adds 1 if the test fails.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.compiler.jit import inlined, kernel
from ...core.compiler.lanes import where
from ...core.validation import require_integer
from ..genome.teams import Teams
from .custom import ADDRESSES, N_ARGUMENTS
from .primitives import BY_OP, FIRST_CUSTOM, N_OPS, UNSENSED, Kind, Situation

MAX_PROGRAM_NODES = 1_000_000
"""The limit for a team. It keeps the table's size, and every index into it, within bounds."""
START_ROW, END_ROW, ROOT_ROW = 0, 1, 2

# A jump is an int32. From the lowest bit up, it holds:
ROW = (1 << 17) - 1  # the row to resume at, within its tree of up to MAX_NODES nodes
ROTATION_SHIFT, TARGET_SHIFT = 17, 20  # the accumulated `Turn`
ROTATION, TARGET = 7 << ROTATION_SHIFT, 3 << TARGET_SHIFT
RESTARTED = 1 << 22  # whether it restarted the tree
OP_SHIFT = 23  # the opcode at which it stops, in 8 bits
MID_TICK = -(1 << 31)  # whether the tick continues after that; such a jump is negative
# Two values below the first opcode denote a stop at no primitive.
ENDED, PAUSED = 0, 1
# In `JumpTable.used` they denote custom primitives, and those that read `state.still`.
ANY_CUSTOM, ANY_READS_STILL = 0, 1

_SITUATIONS = [
    (to_goal, to_table, held, stuck)
    for to_table, held, to_goal, stuck in product(
        (0, 1, 2, 3, UNSENSED), (False, True), (0, 1, 2, UNSENSED), (False, True)
    )
    if not (held and to_table == UNSENSED)
]
"""The fields of `Situation` for each column."""
N_COLUMNS = len(_SITUATIONS)


@inlined
def compute_column(
    scout: Any, to_goal: Any, has_table: Any, to_table: Any, held: Any, stuck: Any
) -> Any:
    """Return the index of a robot's situation in `_SITUATIONS`."""
    goal_index = where(scout, min(to_goal, 2), 3)
    table_index = where(has_table, min(to_table, 3), 4)
    return 16 * table_index + where(held, 8, 0) + 2 * goal_index + stuck


def _tabulate_folded_primitives() -> tuple[Array, Array]:
    """Return, by opcode and column, the turn that a jump accumulates and whether a test fails."""
    turns, fails = np.zeros((2, max(BY_OP) + 1, N_COLUMNS), np.int32)
    situations = Situation(*np.transpose(_SITUATIONS))
    for op, primitive in BY_OP.items():
        if primitive.folded and primitive.kind is Kind.TURN:
            target, rotation = primitive.folded(situations)
            turns[op] = target << TARGET_SHIFT | rotation << ROTATION_SHIFT
        elif primitive.folded:
            fails[op] = np.logical_not(primitive.folded(situations))
    return turns, fails


_TURNS, _FAILS = _tabulate_folded_primitives()
_TRAITS = np.dtype(
    [(name, np.bool_) for name in ("is_move", "is_sequence", "is_folded", "reads_still")]
)


@cache
def _tabulate_traits(primitive_count: int) -> Array:
    """Return `_TRAITS` by opcode. `primitive_count` is the cache key: `BY_OP` can grow."""
    traits = np.zeros(N_OPS, _TRAITS)
    for op, primitive in BY_OP.items():
        kind_flags = primitive.kind is Kind.MOVE, primitive.kind is Kind.SEQUENCE
        traits[op] = *kind_flags, primitive.folded is not None, "still" in primitive.memory
    return traits


@inlined
def _prepend_turn(turn: Any, jump: Any) -> Any:
    """Return `jump` preceded by `turn`. If `jump` faces a target, that overrides `turn`."""
    rotation = (turn & ROTATION) + (jump & ROTATION) & ROTATION
    return np.int32(jump if jump & TARGET else jump & ~ROTATION | turn & TARGET | rotation)


@inlined
def _assign_rows(tree: Array, traits: Array, rows: Array, next_rows: Array) -> None:
    """Assign each node its row, and the row at which the program resumes after its subtree."""
    rows[0], next_rows[0], free_row = ROOT_ROW, END_ROW, ROOT_ROW + 1
    for node in range(len(tree)):
        child, arity = node + 1, tree[node].arity
        for child_index in range(arity):
            has_next = traits[tree[node].op].is_sequence and child_index < arity - 1
            rows[child], next_rows[child] = free_row, free_row + 1 if has_next else next_rows[node]
            child, free_row = child + tree[child].length, free_row + 1


@inlined
def _fill_rows(
    tree: Array, traits: Array, rows: Array, next_rows: Array, jumps: Array, stepwise: bool
) -> None:
    """Fill `jumps` from the last node to the first, so that the rows a jump skips are ready."""
    for column in range(N_COLUMNS):
        jumps[END_ROW, column] = ENDED << OP_SHIFT | START_ROW
    for node in range(len(tree) - 1, -1, -1):
        op, row_jumps = tree[node].op, jumps[rows[node]]
        next_row = rows[node + 1] if tree[node].arity else next_rows[node]
        if not (traits[op].is_folded or traits[op].is_sequence):
            if traits[op].is_move:
                jump = op << OP_SHIFT | (START_ROW if next_row == END_ROW else next_row)
            else:
                jump = op << OP_SHIFT | next_row | MID_TICK
            for column in range(N_COLUMNS):
                row_jumps[column] = jump
            continue
        turns, fails = _TURNS[op], _FAILS[op]
        if stepwise:
            for column in range(N_COLUMNS):
                row_jumps[column] = (
                    PAUSED << OP_SHIFT | MID_TICK | turns[column] | next_row + fails[column]
                )
        else:
            first, second = jumps[next_row], jumps[next_row + (tree[node].arity > 0)]
            for column in range(N_COLUMNS):
                jump = where(fails[column] != 0, second[column], first[column])
                row_jumps[column] = _prepend_turn(turns[column], jump)
    root, start = jumps[ROOT_ROW], jumps[START_ROW]
    for column in range(N_COLUMNS):
        start[column] = RESTARTED | (
            PAUSED << OP_SHIFT | MID_TICK | ROOT_ROW if stepwise else root[column]
        )


@inlined
def _join_end_to_start(tree: Array, traits: Array, rows: Array, jumps: Array) -> None:
    """Let the jumps that begin a tick run past the tree's end, which saves a look-up.

    Those are the jumps of a sequence's later children. A terminal that is run in mid-tick leads
    to these rows too, perhaps after a restart, so a tree that has one is left unchanged.
    """
    for node in range(len(tree)):
        node_traits = traits[tree[node].op]
        if not (tree[node].arity or node_traits.is_move or node_traits.is_folded):
            return
    start = jumps[START_ROW]
    for node in range(len(tree)):
        if traits[tree[node].op].is_sequence:
            for row in range(rows[node + 1] + 1, rows[node + 1] + tree[node].arity):
                row_jumps = jumps[row]
                for column in range(N_COLUMNS):
                    jump = row_jumps[column]
                    ends = jump >> OP_SHIFT == ENDED
                    row_jumps[column] = where(ends, _prepend_turn(jump, start[column]), jump)


@kernel
def _compile_trees(
    nodes: Array,
    starts: Array,
    traits: Array,
    stepwise: bool,
    rows: Array,
    next_rows: Array,
    jumps: Array,
    used: Array,
) -> None:
    for tree_index in range(len(starts) - 1):
        first = starts[tree_index]
        tree, tree_rows = nodes[first : starts[tree_index + 1]], rows[first:]
        tree_jumps = jumps[first + ROOT_ROW * tree_index :]
        for node in range(len(tree)):
            op = tree[node].op
            used[op if op < FIRST_CUSTOM else ANY_CUSTOM] = True
            used[ANY_READS_STILL] |= traits[op].reads_still
        _assign_rows(tree, traits, tree_rows, next_rows)
        _fill_rows(tree, traits, tree_rows, next_rows, tree_jumps, stepwise)
        if not stepwise:
            _join_end_to_start(tree, traits, tree_rows, tree_jumps)


@dataclass(frozen=True, eq=False)
class JumpTable:
    """The concatenated rows of some teams' trees."""

    jumps: Array
    used: Array
    """By opcode, whether some tree contains it. The interpreter skips the others."""
    tree_starts: Array
    """Each tree's first row, by team, member and phase. A single tree serves both phases."""
    rows: Array
    """Each node's row within its tree, for the compiled trees, in the forest's order."""
    arguments: Array
    """Scratch for calling users' primitives."""

    @property
    def arrays(self) -> tuple[Array, Array, Array, Array]:
        """The interpreter's `table` argument."""
        return self.jumps, self.used, ADDRESSES, self.arguments

    @classmethod
    def from_teams(cls, teams: Teams, *, stepwise: bool = False) -> "JumpTable":
        """Compile `teams`. With `stepwise`, each jump runs one node, which allows tracing."""
        require_integer("the nodes of a team's programs", teams.sizes.max(), 0, MAX_PROGRAM_NODES)
        tree_indices = teams.tree_indices.ravel()
        compiled_indices: Array = np.arange(len(tree_indices))
        if teams.members.shape[1] > 1:  # compile a repeated member only once
            tree_indices, compiled_indices = np.unique(tree_indices, return_inverse=True)
        compiled_indices = compiled_indices.reshape(teams.tree_indices.shape)
        trees = teams.trees.take(tree_indices)
        size = len(trees.nodes)
        jumps = np.empty((size + ROOT_ROW * len(trees), N_COLUMNS), np.int32)
        (rows, next_rows), used = np.empty((2, size), np.int32), np.zeros(FIRST_CUSTOM, np.bool_)
        traits = _tabulate_traits(len(BY_OP))
        _compile_trees(trees.nodes, trees.starts, traits, stepwise, rows, next_rows, jumps, used)
        tree_starts = (trees.starts[compiled_indices] + ROOT_ROW * compiled_indices)[:, :, [0, -1]]
        tree_starts = np.ascontiguousarray(tree_starts, np.int32)
        return cls(jumps, used, tree_starts, rows, np.zeros(N_ARGUMENTS, np.int32))
