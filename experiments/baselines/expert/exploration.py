"""Searching for tables that are beyond `sensor_range`.

A robot either heads for the most unsearched cells per step, or follows the *sweep*: a route in
diagonal lanes that all robots derive from the goal's position, and so share without signals.
"""

from typing import Any

import numpy as np

from ....core.arrays import Array, Record
from ....core.compiler.jit import helper, inlined
from ....envs.transport.grid import compute_distance
from .mapping import IMPASSABLE, estimate_entry_cost, get_search_bounds, to_map_index

MAX_RANK = 2**40
_LANE_RANKS = 2**16
_RETARGET_INTERVAL = 4  # ticks


@inlined
def _to_searched_index(level: Record, x: Any, y: Any) -> Any:
    """The second half of a map has a flag for each cell that has been searched."""
    return to_map_index(level, x, y) + np.uint64(level.map_size)


@helper
def mark_searched(level: Record, cells: Array, x: int, y: int) -> None:
    """Record that a robot at (`x`, `y`) has sensed the cells within `sensor_range`."""
    for row in range(y - level.sensor_range, y + level.sensor_range + 1):
        for column in range(x - level.sensor_range, x + level.sensor_range + 1):
            cells[_to_searched_index(level, column, row)] = True


@inlined
def _is_unsearched(level: Record, robot: Record, cells: Array, x: Any, y: Any) -> Any:
    """The first search omits the cells near the goal, where no generated table starts."""
    is_near_goal = compute_distance(x - robot.goal_x, y - robot.goal_y) < level.min_goal_distance
    is_omitted = is_near_goal and robot.knows_goal and not robot.has_searched_all
    return cells[_to_searched_index(level, x, y)] == 0 and not is_omitted


@inlined
def _locate_in_sweep(level: Record, robot: Record, x: Any, y: Any) -> tuple[Any, Any]:
    """Return the lane of (`x`, `y`), and the offset in x + y from the lane's centre line."""
    width = level.lane_width
    lane, offset = divmod(x - robot.goal_x + y - robot.goal_y + width // 2, width)
    return lane, offset - width // 2


@inlined
def compute_sweep_rank(level: Record, robot: Record, x: Any, y: Any) -> Any:
    """Return a number that orders the cells as the sweep passes them."""
    lane, _ = _locate_in_sweep(level, robot, x, y)
    along = x - robot.goal_x - y + robot.goal_y
    return lane * _LANE_RANKS + (along if lane & 1 else -along)


@helper
def choose_sweep_target(level: Record, robot: Record, cells: Array) -> bool:
    """Target the lane's centre beside the sweep's first unsearched cell. False if there is none."""
    west, north, east, south = get_search_bounds(level, robot)
    previous_rank, robot.sweep_rank = robot.sweep_rank, MAX_RANK
    for y in range(north, south + 1):
        for x in range(west, east + 1):
            if _is_unsearched(level, robot, cells, x, y):
                rank = compute_sweep_rank(level, robot, x, y)
                if rank < robot.sweep_rank and estimate_entry_cost(level, robot, cells, x, y):
                    robot.sweep_rank, robot.search_x, robot.search_y = rank, x, y
    shift = _locate_in_sweep(level, robot, robot.search_x, robot.search_y)[1] // 2
    x = min(max(robot.search_x - shift, west), east)
    y = min(max(robot.search_y - shift, north), south)
    # Robots would queue for that one cell, so a robot near it heads for the unsearched cell itself.
    robot.has_left_lane &= robot.sweep_rank == previous_rank
    robot.has_left_lane |= compute_distance(x - robot.x, y - robot.y) <= 1 + (robot.robots != 0)
    if not robot.has_left_lane and estimate_entry_cost(level, robot, cells, x, y) != IMPASSABLE:
        robot.search_x, robot.search_y = x, y
    return bool(robot.sweep_rank < MAX_RANK)


@helper
def choose_greedy_target(level: Record, robot: Record, cells: Array, sums: Array) -> bool:
    """Target the cell that reveals the most unsearched cells per step. False if there is none.

    `sums` is scratch memory for a summed-area table, from index 1 on.
    """
    west, north, east, south = get_search_bounds(level, robot)
    x, y = robot.search_x, robot.search_y
    is_valid = west <= x <= east and north <= y <= south and (x, y) != (robot.x, robot.y)
    is_recent = robot.tick < robot.retarget_tick
    if is_recent and is_valid and estimate_entry_cost(level, robot, cells, x, y):
        return True
    robot.retarget_tick = robot.tick + _RETARGET_INTERVAL
    # The limits keep the table within `sums` even if the observations are inconsistent.
    width = min(east - west + 1, level.width + 2 * level.map_margin)
    height = min(south - north + 1, level.height + 2 * level.map_margin)
    stride, radius, max_score = width + 1, level.sensor_range, 0.0
    for row in range(height + 1):
        row_sum = 0
        for column in range(stride):
            if row and column:
                row_sum += _is_unsearched(level, robot, cells, west + column - 1, north + row - 1)
            index = 1 + row * stride + column
            sums[index] = row_sum + sums[index - stride] if row else 0
    for row in range(height):
        top, bottom = 1 + max(0, row - radius) * stride, 1 + min(height, row + radius + 1) * stride
        for column in range(width):
            left, right = max(0, column - radius), min(width, column + radius + 1)
            gain = sums[bottom + right] - sums[bottom + left] - sums[top + right] + sums[top + left]
            x, y = west + column, north + row
            cost = compute_distance(x - robot.x, y - robot.y) + level.weights.search_overhead
            if gain > max_score * cost and estimate_entry_cost(level, robot, cells, x, y):
                max_score, robot.search_x, robot.search_y = gain / cost, x, y
    return max_score > 0
