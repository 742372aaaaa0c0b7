"""Directions, and the layout of the grid in compiled code.

A world's grid has a border of obstacles added, and is stored row by row in a flat byte array,
`cells`. A *cell* is an index into it. Several worlds may share one array; `origin` is the offset at
which a world's part begins.
"""

from enum import IntEnum
from typing import Any

import numpy as np

from ...core.arrays import Array, Record
from ...core.compiler.jit import inlined
from ...core.compiler.lanes import cast, gather, where


class Action(IntEnum):
    """Stay, or face a direction and try to step there. Direction `d` is action `d + 1`."""

    STAY = 0
    N = 1
    NE = 2
    E = 3
    SE = 4
    S = 5
    SW = 6
    W = 7
    NW = 8


N_DIRECTIONS = 8
_STEPS = [(0, -1), (1, -1), (1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1)]

# Lanes cannot index an array quickly, but each can shift by its own amount. So a small table is
# packed into one int, and looked up with a shift and a mask. _X_STEPS holds dx + 1 in two bits
# for each direction:
#
#     direction   NW  W   SW  S   SE  E   NE  N
#     dx + 1      00  00  00  01  10  10  10  01
#
# South-east is direction 3, so its dx is (_X_STEPS >> 6 & 3) - 1 = 0b10 - 1 = 1.
_X_STEPS = sum(dx + 1 << 2 * direction for direction, (dx, _) in enumerate(_STEPS))
_Y_STEPS = sum(dy + 1 << 2 * direction for direction, (_, dy) in enumerate(_STEPS))
# The reverse: three bits for each cell of a 3 x 3 square, in reading order, hold its direction.
_DIRECTIONS = sum(direction << 3 * (4 + 3 * dy + dx) for direction, (dx, dy) in enumerate(_STEPS))

DIRECTION, LEFT = 7, 8
"""A *bearing* is a direction (`bearing & DIRECTION`), plus LEFT if its target
lies a little anticlockwise of that direction."""

_EAST = 2
OBSTACLE = 1 << _EAST
"""The bit of a cell's byte that is set if the cell itself is an obstacle.

The other seven bits describe its neighbours, bit d for direction d, so that one load shows what
surrounds a robot. East has to give up its bit, and can: the cell to the east is the next byte.

    # . .     bit        7   6   5   4   3   2     1   0
    . x #     stands for NW  W   SW  S   SE  self  NE  N
    . # .     x's byte   1   0   0   1   0   0     0   0

The next byte has its own bit 2 set. `get_obstacle_neighbours` merges it in and returns 0b10010100.
"""


class Layer(IntEnum):
    """What follows the obstacles in `cells`, in worlds that need it.

    A layer begins at its number times `world.layer_size`, which is the bordered grid's area rounded
    up to whole 64-bit words of cells.
    """

    GATE = 1
    """A byte a cell, packed as for obstacles. Among the obstacles the gate counts as free."""
    TO_GOAL = 2
    """Two bytes a cell: the steps from it to within 1 of the goal, with the gate open."""
    TO_PLATE = 4
    """Likewise to within 1 of the plate."""
    FREE = 6
    """A bit a cell: whether it is free of obstacles."""
    TO_TABLE = 7
    """Two bytes a cell: the steps from it to within reach of the table's initial position."""


def allocate_scratch(cells: Array) -> Array:
    """Allocate the working memory for a tick or a flood in these worlds, one per thread."""
    return np.empty(3 * cells.shape[-1] + 4096, np.uint8)


@inlined
def to_step(direction: Any) -> tuple[Any, Any]:
    """The (dx, dy) of a step in this direction."""
    return (_X_STEPS >> 2 * direction & 3) - 1, (_Y_STEPS >> 2 * direction & 3) - 1


@inlined
def to_direction(dx: Any, dy: Any) -> Any:
    """The direction of a step. It is undefined unless (dx, dy) is a step."""
    return _DIRECTIONS >> (12 + 9 * dy + 3 * dx & 31) & DIRECTION


@inlined
def has_direction(directions: Any, direction: Any) -> Any:
    """Whether a set of directions, a bit for each, holds this one."""
    return directions >> direction & 1 != 0


@inlined
def count_cells(world: Record) -> Any:
    """The number of cells, including the border."""
    return (world.width + 2) * (world.height + 2)


@inlined
def to_cell(world: Record, x: Any, y: Any) -> Any:
    # Unsigned indices spare Numba's test for negative ones.
    return cast((y + 1) * (world.width + 2) + x + 1, np.uint32)


@inlined
def get_neighbour_cell(world: Record, cell: Any, direction: Any) -> Any:
    dx, dy = to_step(direction)
    return cast(cell + dy * (world.width + 2) + dx, np.uint32)


@inlined
def pack_neighbours(world: Record, flag_grid: Array, flag: int, packed: Array) -> None:
    """Fill in a layer as OBSTACLE describes, for the cells of `flag_grid` that have `flag` set."""
    first = to_cell(world, 0, 0)
    last = np.uint32(count_cells(world) - first)
    for cell in range(first):  # the neighbours of border cells are never read
        packed[cell] = packed[last + cell] = flag & OBSTACLE
    stride = np.int64(world.width + 2)
    for cell in range(np.uint64(first), np.uint64(last)):
        bits = 0
        for direction in range(N_DIRECTIONS):
            dx, dy = to_step(direction) if direction != _EAST else (0, 0)
            bits |= (flag_grid[cell + np.uint64(dy * stride + dx)] & flag != 0) << direction
        packed[cell] = bits


@inlined
def get_obstacle_neighbours(cells: Array, cell: Any) -> Any:
    """The directions in which the neighbouring cell is an obstacle, a bit for each."""
    two_bytes = gather(cells, cell)
    return two_bytes & 0xFF & ~OBSTACLE | two_bytes >> 8 & OBSTACLE


@inlined
def _to_gate_index(world: Record, origin: Any, cell: Any) -> Any:
    # A world without a gate may not have the layer at all.
    return origin + (where(world.has_gate, Layer.GATE.value * world.layer_size, 0) + cell)


@inlined
def get_closed_gate_offset(world: Record) -> Any:
    """Return the offset of the GATE layer if the gate is closed, else 0 (the obstacles)."""
    return where(world.has_gate & ~world.gate_open, Layer.GATE.value * world.layer_size, 0)


@inlined
def is_gate(world: Record, cells: Array, origin: Any, cell: Any) -> Any:
    """Whether the cell is part of the gate, open or closed."""
    return world.has_gate & (gather(cells, _to_gate_index(world, origin, cell)) & OBSTACLE != 0)


@inlined
def get_gate_neighbours(world: Record, cells: Array, origin: Any, cell: Any) -> Any:
    """The directions in which the neighbouring cell is part of the gate, a bit for each."""
    directions = get_obstacle_neighbours(cells, _to_gate_index(world, origin, cell))
    return where(world.has_gate, directions, 0)


@inlined
def has_room(
    world: Record, cells: Array, x: Any, y: Any, count: int, flags: int = OBSTACLE
) -> bool:
    """Whether `count` cells without `flags` lie within reach of a table at (x, y)."""
    for row in range(max(0, y - world.reach), min(world.height, y + world.reach + 1)):
        for column in range(max(0, x - world.reach), min(world.width, x + world.reach + 1)):
            count -= cells[to_cell(world, column, row)] & flags == 0
            if count == 0:
                return True
    return False


@inlined
def compute_distance(dx: Any, dy: Any) -> Any:
    """The Chebyshev distance: the number of steps on a grid without obstacles."""
    return max(abs(dx), abs(dy))


@inlined
def compute_bearing(dx: Any, dy: Any) -> Any:
    """The direction nearest in angle to (dx, dy), plus LEFT if that lies anticlockwise of it."""
    # |dx| > tan(22.5 degrees) * |dy| in integers, since that tangent is sqrt(2) - 1.
    span = abs(dx) + abs(dy)
    east = where(span * span > 2 * dy * dy, where(dx < 0, -1, 1), 0)
    south = where(span * span > 2 * dx * dx, where(dy < 0, -1, 1), 0)
    return to_direction(east, south) | where(east * dy < south * dx, LEFT, 0)
