"""Queries over a team: which robots are at a cell, next to each other, or nearest the table.

Small teams are compared pair by pair, and so are robots in lanes, whose cells differ from lane to
lane. A large team in one world is indexed in `scratch`, a byte for each cell, so that a tick takes
linear time. That index is never fully cleared: a query returns a range of *candidates*, which the
caller must test.
"""

from typing import Any

import numpy as np

from ...core.arrays import Array, Record
from ...core.compiler.jit import inlined
from ...core.compiler.lanes import extract_lane, is_vectorized, to_lane_bitmask, where
from ...core.compiler.memory import get_typed_pointer
from .flood import UNREACHABLE
from .grid import N_DIRECTIONS, compute_distance, to_direction, to_step

_MAX_PAIRWISE_ROBOTS = 5


@inlined
def is_lane_array(robots: Array) -> bool:
    return is_vectorized(robots[0].cell)


@inlined
def uses_grid(robots: Array) -> bool:
    return not is_lane_array(robots) and len(robots) > _MAX_PAIRWISE_ROBOTS


@inlined
def _to_index(value: Any) -> Any:
    """Convert a scalar to an index. Lanes never reach this, but it must compile for them."""
    return np.int64(extract_lane((value,), 0)[0])


@inlined
def index_robot(robots: Array, robot_index: int, cell: Any, scratch: Array) -> None:
    """Record `robot_index` at `cell` for `find_candidates`. A negative `cell` is ignored."""
    if uses_grid(robots):
        scratch[max(0, _to_index(cell))] = robot_index


@inlined
def find_candidates(robots: Array, count: int, cell: Any, scratch: Array) -> tuple[int, int]:
    """Return a range of the first `count` robots that includes the last indexed at `cell`."""
    if uses_grid(robots):
        robot_index = min(scratch[max(0, _to_index(cell))], count - 1)
        return robot_index, robot_index + 1
    return 0, count


@inlined
def find_neighbours(world: Record, robots: Array, scratch: Array) -> None:
    """Set each robot's `robots`: the directions in which another stands next to it."""
    if uses_grid(robots):
        _find_neighbours_by_grid(world, robots, scratch)
    else:
        _find_neighbours_by_pairs(robots)


@inlined
def _find_neighbours_by_pairs(robots: Array) -> None:
    for i in range(len(robots)):
        robot, directions = robots[i], 0
        for j in range(i):
            other = robots[j]
            dx, dy = other.x - robot.x, other.y - robot.y
            is_adjacent = compute_distance(dx, dy) <= 1
            if to_lane_bitmask(is_adjacent):
                direction = to_direction(dx, dy)
                directions |= where(is_adjacent, 1 << direction, 0)
                other.robots |= where(is_adjacent, 1 << (direction ^ N_DIRECTIONS // 2), 0)
        robot.robots = directions


@inlined
def _find_neighbours_by_grid(world: Record, robots: Array, scratch: Array) -> None:
    occupied = get_typed_pointer(scratch, 0, np.uint8)
    stride = _to_index(world.width) + 2
    for i in range(len(robots)):
        cell = _to_index(robots[i].cell)
        for row in (cell - stride, cell, cell + stride):
            occupied[row - 1] = occupied[row] = occupied[row + 1] = 0
    for i in range(len(robots)):
        occupied[_to_index(robots[i].cell)] = 1
    for i in range(len(robots)):
        cell, directions = _to_index(robots[i].cell), 0
        for direction in range(N_DIRECTIONS):
            dx, dy = to_step(direction)
            directions |= occupied[cell + dy * stride + dx] << direction
        robots[i].robots = directions


@inlined
def _count_within(robots: Array, path_length: Any) -> Any:
    count = 0
    for i in range(len(robots)):
        count += robots[i].path_length <= path_length
    return count


@inlined
def select_nth_path_length(robots: Array, n: Any, previous: Any) -> Any:
    """Return the `n`-th shortest `path_length`, counting from 1.

    A large team searches from the `previous` tick's result, which is usually within 2 of it.
    """
    shortest = UNREACHABLE
    if len(robots) > _MAX_PAIRWISE_ROBOTS:
        shortest = where(previous == UNREACHABLE, 0, previous)
        is_first_pass = True  # two passes are usual; an unconditional second one predicts better
        while True:
            is_low = _count_within(robots, shortest) < n
            is_high = _count_within(robots, shortest - 1) >= n
            if not (is_first_pass | (to_lane_bitmask(is_low | is_high) != 0)):
                break
            shortest += where(is_low, 1, 0) - where(is_high, 1, 0)
            is_first_pass = False
    else:
        for i in range(len(robots)):
            length = robots[i].path_length
            shortest = min(shortest, where(_count_within(robots, length) >= n, length, UNREACHABLE))
    return shortest
