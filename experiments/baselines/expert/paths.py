"""Shortest paths on a robot's private map."""

from typing import Any

import numpy as np

from ....core.arrays import Array, Record
from ....core.compiler.jit import helper, inlined
from ....envs.transport.grid import N_DIRECTIONS, compute_distance, to_step
from .mapping import (
    IMPASSABLE,
    estimate_entry_cost,
    estimate_table_cost,
    get_search_bounds,
    to_map_index,
)

VISIT = np.dtype([("search_id", np.int64), ("cost", np.int32), ("direction", np.int32)], align=True)
"""For one cell: the last search that reached it, the path's cost, and its last direction."""
Scratch = tuple[Array, Array]
"""A VISIT for each map index, and a queue whose element 0 is the current search's id."""
NO_PATH = 2**20

_LOOKAHEAD = 3
_BITS = 13  # of each integer packed into a queue entry
_MASK = 2**_BITS - 1


def allocate_search_scratch(map_size: int) -> Scratch:
    return np.zeros(map_size, VISIT), np.zeros(4 * map_size, np.int64)


@inlined
def _push_heap(heap: Array, size: int, entry: int) -> None:
    """Add to a binary heap whose `size` entries start at index 1. (`heapq` would allocate.)"""
    index = size + 1
    while index > 1 and heap[index >> 1] > entry:
        heap[index], index = heap[index >> 1], index >> 1
    heap[index] = entry


@inlined
def _pop_heap(heap: Array, size: int) -> Any:
    minimum, last, index = heap[1], heap[size], 1
    while 2 * index < size:
        child = 2 * index + (heap[2 * index + 1] < heap[2 * index])
        if heap[child] >= last:
            break
        heap[index], index = heap[child], child
    heap[index] = last
    return minimum


@helper
def _backtrack_path(level: Record, robot: Record, visits: Array, x: int, y: int) -> None:
    """Backtrack from (`x`, `y`), and store the first step and the cell _LOOKAHEAD steps along."""
    end_x, end_y, length = x, y, 0
    while visits[to_map_index(level, x, y)].cost:
        dx, dy = to_step(visits[to_map_index(level, x, y)].direction)
        robot.step_x, robot.step_y = dx, dy
        x, y, length = x - dx, y - dy, length + 1
    for _ in range(length - _LOOKAHEAD):
        dx, dy = to_step(visits[to_map_index(level, end_x, end_y)].direction)
        end_x, end_y = end_x - dx, end_y - dy
    if length >= _LOOKAHEAD:
        robot.waypoint_x, robot.waypoint_y = end_x, end_y


@inlined
def _estimate_interference_cost(level: Record, robot: Record, tables: Array, x: Any, y: Any) -> Any:
    """Return the cost of passing other tables, which would take carriers or be dragged along."""
    depth = 0
    for index in range(len(tables)):
        table = tables[index]
        if table.is_located and not table.held and index != robot.table_index:
            distance = compute_distance(table.table_x - x, table.table_y - y)
            depth = max(depth, level.reach + 1 - distance)
    return int(level.weights.near_other_table * depth)


@helper
def find_path(
    level: Record,
    robot: Record,
    cells: Array,
    tables: Array,
    scratch: Scratch,
    start: tuple[int, int],
    target: tuple[int, int],
    radius: Any,
    for_table: Any,
) -> Any:
    """Run A* from `start` to within `radius` of `target`. Return the cost, or NO_PATH.

    It stores the path's first step in `robot`, and as the waypoint the cell _LOOKAHEAD steps along,
    or `target` if the path is shorter. Among equal paths it prefers diagonal steps first, which
    leaves the most room to dodge later without losing a tick.
    """
    visits, heap = scratch
    west, north, east, south = get_search_bounds(level, robot)
    heap[0] += 1
    robot.step_x = robot.step_y = 0
    robot.waypoint_x, robot.waypoint_y = target
    source = visits[to_map_index(level, start[0], start[1])]
    source.search_id, source.cost = heap[0], 0
    heap[1], size = start[1] - north << _BITS | start[0] - west, 1
    while size:
        entry, size = _pop_heap(heap, size), size - 1
        x, y = west + (entry & _MASK), north + (entry >> _BITS & _MASK)
        current_cost = visits[to_map_index(level, x, y)].cost
        if compute_distance(target[0] - x, target[1] - y) <= radius:
            _backtrack_path(level, robot, visits, x, y)
            return current_cost
        for direction in range(N_DIRECTIONS):
            dx, dy = to_step(direction)
            next_x, next_y = x + dx, y + dy
            visit = visits[to_map_index(level, next_x, next_y)]
            if visit.search_id == heap[0] and visit.cost <= current_cost + 1:
                continue
            if not (west <= next_x <= east and north <= next_y <= south):
                continue
            cost = estimate_entry_cost(level, robot, cells, next_x, next_y)
            if cost == IMPASSABLE:
                continue
            cost += current_cost + (
                estimate_table_cost(level, cells, next_x, next_y) if for_table else 0
            )
            remaining_x, remaining_y = abs(target[0] - next_x), abs(target[1] - next_y)
            if len(tables) > 1 and max(remaining_x, remaining_y) > level.reach + 1:
                cost += _estimate_interference_cost(level, robot, tables, next_x, next_y)
            if (visit.search_id == heap[0] and visit.cost <= cost) or size + 2 > len(heap):
                continue
            visit.search_id, visit.cost, visit.direction = heap[0], cost, direction
            # Entries sort by estimated total cost, then by the remaining Manhattan distance.
            priority = cost + max(remaining_x, remaining_y) << _BITS | remaining_x + remaining_y
            _push_heap(heap, size, (priority << _BITS | next_y - north) << _BITS | next_x - west)
            size += 1
    return NO_PATH


@helper
def search_from_waypoint(level: Record, robot: Record, cells: Array, scratch: Scratch) -> None:
    """Search breadth-first from the waypoint until the robot's neighbours have path lengths."""
    visits, queue = scratch
    west, north, east, south = get_search_bounds(level, robot)
    queue[0] += 1
    source = visits[to_map_index(level, robot.waypoint_x, robot.waypoint_y)]
    source.search_id, source.cost = queue[0], 0
    queue[1], queue[2], head, tail = robot.waypoint_x, robot.waypoint_y, 1, 3
    robot_visit = visits[to_map_index(level, robot.x, robot.y)]
    while head < tail:
        x, y, head = queue[head], queue[head + 1], head + 2
        steps = visits[to_map_index(level, x, y)].cost
        if robot_visit.search_id == queue[0] and steps >= robot_visit.cost:
            return
        for direction in range(N_DIRECTIONS):
            dx, dy = to_step(direction)
            visit = visits[to_map_index(level, x + dx, y + dy)]
            if (
                visit.search_id != queue[0]
                and west <= x + dx <= east
                and north <= y + dy <= south
                and estimate_entry_cost(level, robot, cells, x + dx, y + dy) != IMPASSABLE
            ):
                visit.search_id, visit.cost = queue[0], steps + 1
                queue[tail], queue[tail + 1], tail = x + dx, y + dy, tail + 2


@inlined
def get_waypoint_path_length(level: Record, robot: Record, scratch: Scratch, x: Any, y: Any) -> Any:
    """Return the path length from the robot's cell or a neighbour, after the search above."""
    visits, queue = scratch
    visit = visits[to_map_index(level, x, y)]
    # The search stops before the neighbours that are one step farther than the robot.
    robot_visit = visits[to_map_index(level, robot.x, robot.y)]
    return visit.cost if visit.search_id == queue[0] else robot_visit.cost + 1
