"""Walls, doors and the gate, drawn on a *flag grid*: a byte of flags for each cell."""

from typing import Any

import numpy as np

from ...core.arrays import Array, Record
from ...core.compiler.jit import helper, inlined
from ...core.streams import draw_integer
from .grid import OBSTACLE, to_cell

RESERVED, GATE, NO_START, NO_GOAL = 1, 2, 8, 16
"""The flags besides OBSTACLE. Nothing more is placed on RESERVED, only the goal on NO_START."""

DOOR_WIDTH = 3
"""The width of a door, and of the gate."""
MIN_WALLED_SIZE = 3 * DOOR_WIDTH + 2
_MAX_SHIFT = 2
_EXTRA_DOORS = 2
_ROOM_COUNT, _WALL_COUNT, _SEGMENT_COUNT = 9, 4, 12
"""Walls 0 and 1 run north-south, 2 and 3 west-east. Segment `3 * wall + i` separates two rooms."""


def get_wall_range(size: int) -> tuple[int, int]:
    """Return the walls' distance from the grid's edge, and the maximum shift of each."""
    inset = (size - 2) // 3
    middle_room = size - 2 * inset - 2
    return inset, min(_MAX_SHIFT, inset - DOOR_WIDTH, (middle_room - DOOR_WIDTH) // 2)


_get_wall_range = inlined(get_wall_range)


@inlined
def _to_position(is_vertical: bool, across: Any, along: Any) -> tuple[int, int]:
    """Convert a wall's coordinates to (x, y). A vertical wall runs north-south."""
    return (across, along) if is_vertical else (along, across)


@inlined
def _fill_wall(
    world: Record, flag_grid: Array, wall: Any, start: int, length: Any, flags: int
) -> None:
    for along in range(start, start + length):
        x, y = _to_position(wall[0], wall[1], along)
        flag_grid[to_cell(world, x, y)] = flags


@inlined
def _place_gate(world: Record, flag_grid: Array, wall: Any, start: int) -> None:
    """Put the gate in `wall`, closed, and draw the side on which the team starts."""
    is_vertical, across = wall
    _fill_wall(world, flag_grid, wall, start, DOOR_WIDTH, GATE | OBSTACLE)
    world.gate_x, world.gate_y = _to_position(is_vertical, across, start + DOOR_WIDTH // 2)
    world.gate_radius = DOOR_WIDTH // 2
    before, after = (NO_GOAL, NO_START) if draw_integer(world, 2) else (NO_START, NO_GOAL)
    for y in range(world.height):
        row = flag_grid[to_cell(world, 0, y) :]
        border = across if is_vertical else world.width if y < across else 0
        for x in range(np.uint64(world.width)):
            row[x] |= before if np.int64(x) < border else after


@helper
def build_gate_wall(world: Record, flag_grid: Array) -> None:
    """One wall right across the grid, anywhere between where the rooms' walls would be."""
    size, (inset, _) = world.width, _get_wall_range(world.width)
    wall = draw_integer(world, 2) == 0, inset + draw_integer(world, size - 2 * inset)
    _fill_wall(world, flag_grid, wall, 0, size, OBSTACLE)
    _place_gate(world, flag_grid, wall, draw_integer(world, size - DOOR_WIDTH + 1))


@inlined
def _get_adjacent_rooms(segment: int) -> int:
    """A bit for each of the two rooms, which are numbered in reading order."""
    wall, i = divmod(segment, 3)
    return 0b11 << 3 * i + wall if wall < 2 else 0b1001 << 3 * (wall - 2) + i


@inlined
def _choose_doors(world: Record, gate: int) -> int:
    """A bit for each segment with a door: a random spanning tree of the rooms, and two more.

    If `gate` is a segment, no other of its wall can be chosen, so it is in the tree.
    """
    allowed, doors, joined = (1 << _SEGMENT_COUNT) - 1, 0, 1 << draw_integer(world, _ROOM_COUNT)
    if gate >= 0:
        allowed = allowed & ~(0b111 << gate // 3 * 3) | 1 << gate
    while joined != (1 << _ROOM_COUNT) - 1:
        segment = draw_integer(world, _SEGMENT_COUNT)
        rooms = _get_adjacent_rooms(segment)
        if allowed >> segment & 1 and rooms & joined and rooms & ~joined:
            doors, joined = doors | 1 << segment, joined | rooms
    for _ in range(_EXTRA_DOORS):
        segment = draw_integer(world, _SEGMENT_COUNT)
        while not (allowed & ~doors) >> segment & 1:
            segment = draw_integer(world, _SEGMENT_COUNT)
        doors |= 1 << segment
    return doors


@helper
def build_rooms(world: Record, flag_grid: Array) -> None:
    """Three by three rooms with doors. If the world has a gate, it is one wall's only door."""
    size, (inset, shift) = np.int64(world.width), _get_wall_range(world.width)
    near, far, choices = inset - shift, size - 1 - inset - shift, 2 * shift + 1
    columns = -1, near + draw_integer(world, choices), far + draw_integer(world, choices), size
    rows = -1, near + draw_integer(world, choices), far + draw_integer(world, choices), size
    walls = (True, columns[1]), (True, columns[2]), (False, rows[1]), (False, rows[2])
    for index in range(_WALL_COUNT):
        _fill_wall(world, flag_grid, walls[index], 0, size, OBSTACLE)
    gate = draw_integer(world, _SEGMENT_COUNT) if world.has_gate else -1
    doors, gate_start = _choose_doors(world, gate), 0
    for segment in range(_SEGMENT_COUNT):
        if doors >> segment & 1:
            wall, i = walls[segment // 3], segment % 3
            crossings = rows if wall[0] else columns
            position_count = crossings[i + 1] - crossings[i] - DOOR_WIDTH
            start = crossings[i] + 1 + draw_integer(world, position_count)
            _fill_wall(world, flag_grid, wall, start, DOOR_WIDTH, RESERVED)  # keeps obstacles out
            gate_start = start if segment == gate else gate_start
    if world.has_gate:
        _place_gate(world, flag_grid, walls[gate // 3], gate_start)
