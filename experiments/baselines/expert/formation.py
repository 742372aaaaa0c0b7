"""Choosing a move among other robots.

Robots cannot share their intended moves, so all follow one convention and expect it of each other.
A carrier makes the table's planned step, so that the team moves as one block. A robot out of reach
steps straight towards the table, and a robot in that cell makes room. A robot deviates when that
costs less, for example at an obstacle.
"""

import math
from typing import Any

from ....core.arrays import Array, Record
from ....core.compiler.jit import helper, inlined
from ....core.streams import draw_uniform
from ....envs.transport.grid import (
    N_DIRECTIONS,
    compute_distance,
    has_direction,
    to_direction,
    to_step,
)
from ..allocation import measure_assignment_excess
from .mapping import BLOCKED, get_cell_content
from .paths import Scratch, get_waypoint_path_length, search_from_waypoint

_SHORT_WAIT, _LONG_WAIT = 3, 12  # ticks
_COLLISION_COST = 0.5


@inlined
def _clip_to_unit(value: Any) -> Any:
    return min(max(value, -1), 1)


@inlined
def measure_reach_excess(level: Record, robot: Record, x: Any, y: Any) -> Any:
    """Return by how many cells (`x`, `y`) is beyond the table's reach."""
    return max(0, compute_distance(x - robot.table_x, y - robot.table_y) - level.reach)


@helper
def _predict_step(level: Record, robot: Record, cells: Array, x: int, y: int) -> tuple[int, int]:
    """Return the step that the convention prescribes for a robot at (`x`, `y`)."""
    dx, dy = robot.step_x, robot.step_y
    if measure_reach_excess(level, robot, x, y):
        dx, dy = _clip_to_unit(robot.table_x - x), _clip_to_unit(robot.table_y - y)
    return (0, 0) if get_cell_content(level, cells, x + dx, y + dy) == BLOCKED else (dx, dy)


@inlined
def _estimate_unseen_density(level: Record, robot: Record) -> float:
    """Return the probability that an unseen cell within reach holds a carrier."""
    carriers, cell_count = robot.carriers - 1, (2 * level.reach + 1) ** 2 - 1
    for direction in range(N_DIRECTIONS):
        dx, dy = to_step(direction)
        if not measure_reach_excess(level, robot, robot.x + dx, robot.y + dy):
            carriers, cell_count = carriers - has_direction(robot.robots, direction), cell_count - 1
    return float(max(0, carriers) / max(1, cell_count))


@helper
def _estimate_conflict_probability(
    level: Record, robot: Record, cells: Array, dx: int, dy: int
) -> float:
    """Return the probability that another robot steps to the cell at offset (`dx`, `dy`)."""
    for direction in range(N_DIRECTIONS):
        if has_direction(robot.robots, direction):
            other_x, other_y = to_step(direction)
            step = _predict_step(level, robot, cells, robot.x + other_x, robot.y + other_y)
            if (other_x + step[0], other_y + step[1]) == (dx, dy) and step != (0, 0):
                return 1.0
    from_x, from_y = dx - robot.step_x, dy - robot.step_y
    is_unseen = compute_distance(from_x, from_y) > 1
    if is_unseen and not measure_reach_excess(level, robot, robot.x + from_x, robot.y + from_y):
        return _estimate_unseen_density(level, robot)
    return 0.0


@helper
def _estimate_stay_probability(
    level: Record, robot: Record, cells: Array, dx: int, dy: int
) -> float:
    """Return the probability that a robot remains in the cell at offset (`dx`, `dy`)."""
    if not has_direction(robot.robots, to_direction(dx, dy)):
        return 0.0
    step = _predict_step(level, robot, cells, robot.x + dx, robot.y + dy)
    if step == (-dx, -dy):
        return 1.0
    if step != (0, 0):
        return float(level.weights.stays_if_free)
    return float(level.weights.stays_if_blocked if robot.held else level.weights.stays_if_waiting)


@inlined
def _compute_crowding_cost(level: Record, robot: Record, x: int, y: int) -> float:
    """Return the cost of obstructing other robots by waiting at (`x`, `y`)."""
    cost = level.weights.under_table * (x == robot.table_x and y == robot.table_y)
    for direction in range(N_DIRECTIONS):
        dx, dy = to_step(direction)
        other_x, other_y = robot.x + dx, robot.y + dy
        is_adjacent = compute_distance(other_x - x, other_y - y) <= 1
        if has_direction(robot.robots, direction) and is_adjacent:
            is_outsider = measure_reach_excess(level, robot, other_x, other_y) > 0
            cost += level.weights.beside_outsider if is_outsider else level.weights.beside_carrier
    return float(cost)


@helper
def _compute_cell_cost(
    level: Record, robot: Record, tables: Array, scratch: Scratch, x: int, y: int, at_table: bool
) -> float:
    weights, path_length = level.weights, get_waypoint_path_length(level, robot, scratch, x, y)
    distance = math.sqrt((x - robot.waypoint_x) ** 2 + (y - robot.waypoint_y) ** 2)
    if not at_table:
        return float(2 * path_length + distance)
    excess = measure_reach_excess(level, robot, x - robot.step_x, y - robot.step_y)
    if len(tables) > 1:
        radius = compute_distance(
            x - robot.step_x - robot.table_x, y - robot.step_y - robot.table_y
        )
        excess += measure_assignment_excess(tables, robot.table_index, x, y, radius, level.reach)
    if robot.held:
        cost = weights.carry_path_length * path_length + weights.carry_distance * distance
        return float(cost + weights.carry_excess * excess)
    cost = weights.wait_path_length * path_length + weights.wait_distance * distance
    return float(cost + weights.wait_excess * excess + _compute_crowding_cost(level, robot, x, y))


@inlined
def _compute_team_cost(level: Record, robot: Record, dx: int, dy: int, conflict: float) -> float:
    """Return the cost of a step (`dx`, `dy`) that the other robots at the table do not expect."""
    weights, deviates = level.weights, (dx, dy) != (robot.step_x, robot.step_y)
    if robot.step_x or robot.step_y:
        return float(weights.carry_conflict * conflict + weights.carry_deviation * deviates)
    return float(weights.wait_conflict * conflict + weights.wait_deviation * deviates)


@inlined
def _compute_noise_scale(level: Record, robot: Record, at_table: bool) -> float:
    """Return the scale of the random cost that breaks deadlocks of the convention."""
    noise = 0.5 * min(robot.collision_streak, 2 * _LONG_WAIT)
    if at_table and robot.robots:
        # Before the first lift a long wait is normal, since the others may be far away.
        wait_ticks = robot.unheld_ticks if robot.lifted else robot.unheld_ticks // _LONG_WAIT
        if robot.held and level.has_gate and not (robot.step_x or robot.step_y):
            wait_ticks = _LONG_WAIT  # at the closed gate, where it may be blocking the opener
        noise += level.weights.wait_noise * min(max(0, wait_ticks - _SHORT_WAIT), _LONG_WAIT)
    return float(noise)


@helper
def choose_move(
    level: Record, robot: Record, cells: Array, tables: Array, scratch: Scratch, at_table: bool
) -> int:
    """Return the move of lowest cost, given that the table moves by `step_x` and `step_y`."""
    search_from_waypoint(level, robot, cells, scratch)
    current_cost = _compute_cell_cost(level, robot, tables, scratch, robot.x, robot.y, at_table)
    noise, best_move, min_cost = _compute_noise_scale(level, robot, at_table), 0, math.inf
    for move in range(N_DIRECTIONS + 1):
        if move and has_direction(robot.obstacles, move - 1):
            continue
        dx, dy = to_step(move - 1) if move else (0, 0)
        conflict = _estimate_conflict_probability(level, robot, cells, dx, dy)
        cost = noise * draw_uniform(robot)
        if move:
            stays = _estimate_stay_probability(level, robot, cells, dx, dy)
            next_cost = _compute_cell_cost(
                level, robot, tables, scratch, robot.x + dx, robot.y + dy, at_table
            )
            change = (1 - stays) * (1 - conflict / 2) * (next_cost - current_cost)
            cost += change + _COLLISION_COST * stays
        if at_table:
            cost += _compute_team_cost(level, robot, dx, dy, conflict)
        if cost < min_cost:
            best_move, min_cost = move, cost
    return best_move
