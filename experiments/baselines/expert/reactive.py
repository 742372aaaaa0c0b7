"""One tick of a robot that uses no memory, no signals and no robot id.

It carries as the expert does, on a map of its current observation. Its observed heading is the
direction of its last move, which lets it follow a wall or keep up with a scout. At a gate, the
first robot to reach the plate stays there.
"""

from typing import Any

import numpy as np

from ....core.arrays import Array, Record
from ....core.compiler.jit import helper, inlined
from ....core.streams import draw_integer, draw_uniform
from ....envs.transport.grid import (
    DIRECTION,
    N_DIRECTIONS,
    compute_distance,
    has_direction,
    to_direction,
    to_step,
)
from .formation import choose_move, measure_reach_excess
from .gate import measure_gate_distance
from .mapping import BLOCKED, get_cell_content
from .paths import Scratch, find_path

_NO_MOVE = -1
_PLATE_MARGIN = 16  # it targets the plate unless the table is this much nearer
# Probabilities.
_P_FOLLOW_WALL = 0.8  # when the wall no longer hides the target
_P_TURN_CORNER = 0.3  # in place of turning back, when the next wall does not hide the target
_P_KEEP_HEADING = 0.9  # when it senses no table, or carries and does not know the goal
_P_NOISE, _P_NOISE_WITH_WALLS = 0.1, 0.3
_MAX_NOISE_STREAK = 24  # the `collision_streak` that gives the most random move


@inlined
def _is_blocked(robot: Record, direction: Any) -> Any:
    return has_direction(robot.obstacles, direction & DIRECTION)


@helper
def _is_wall(robot: Record, side: int) -> Any:
    return _is_blocked(robot, side - 1) & _is_blocked(robot, side) & _is_blocked(robot, side + 1)


@helper
def _project_offset(direction: int, dx: int, dy: int) -> Any:
    """Return the dot product of (`dx`, `dy`) and a step in `direction`."""
    step_x, step_y = to_step(direction & DIRECTION)
    return step_x * dx + step_y * dy


@helper
def _follow_wall(robot: Record, dx: int, dy: int) -> Any:
    """Return the direction along a wall that hides the target at (`dx`, `dy`), or _NO_MOVE."""
    heading = robot.heading
    for turn in (2, -2):  # a wall on its right, then on its left
        side = heading + turn
        if heading % 2 or not _is_blocked(robot, side + turn // 2):
            continue
        hides_target = _project_offset(side, dx, dy) > 0
        if not _is_blocked(robot, side):  # a door
            if hides_target:
                return side
        elif hides_target or draw_uniform(robot) < _P_FOLLOW_WALL:
            if not _is_blocked(robot, heading):
                return heading
            turns_corner = (
                _project_offset(heading, dx, dy) > 0 or draw_uniform(robot) < _P_TURN_CORNER
            )
            return side + 4 if turns_corner else heading + 4
    for side in (0, 2, 4, 6):
        if _is_wall(robot, side) and _project_offset(side, dx, dy) > 0:
            along = _project_offset(side + 2, dx, dy) + draw_integer(robot, 5) - 2
            return side + 2 if along > 0 else side + 6
    return _NO_MOVE


@inlined
def _should_go_to_plate(level: Record, robot: Record) -> Any:
    if not level.has_gate or not level.uses_keeper:
        return False
    to_plate = compute_distance(robot.plate_x, robot.plate_y)
    if to_plate <= 1:
        direction = to_direction(robot.plate_x, robot.plate_y)
        return to_plate == 0 or not has_direction(robot.robots, direction)
    to_table = measure_reach_excess(level, robot, robot.x, robot.y)
    is_spare = to_table > 1 and (robot.lifted or to_plate < to_table + _PLATE_MARGIN)
    is_waiting = (
        measure_gate_distance(robot, robot.table_x, robot.table_y) <= 2 and not robot.through
    )
    return not robot.gate_open and (is_spare or is_waiting)


@inlined
def _choose_table_target(level: Record, robot: Record, cells: Array) -> tuple[int, int]:
    if level.has_gate and not robot.through:
        return robot.gate_x, robot.gate_y
    if robot.knows_goal:
        return robot.goal_x, robot.goal_y
    dx, dy = to_step(robot.heading)
    x, y = robot.table_x + dx, robot.table_y + dy
    continues = robot.held and get_cell_content(level, cells, x, y) != BLOCKED
    return (x, y) if continues and draw_uniform(robot) < _P_KEEP_HEADING else (x - dx, y - dy)


@helper
def choose_reactive_move(
    level: Record, robot: Record, cells: Array, tables: Array, scratch: Scratch
) -> Any:
    """Return the move of a robot at (0, 0) whose record holds only the current observation."""
    start, target, at_table = (robot.x, robot.y), (robot.table_x, robot.table_y), False
    if _should_go_to_plate(level, robot):
        target = robot.plate_x, robot.plate_y
    elif not robot.senses_table:
        keeps_heading = (
            not _is_blocked(robot, robot.heading) and draw_uniform(robot) < _P_KEEP_HEADING
        )
        return 1 + (robot.heading if keeps_heading else draw_integer(robot, N_DIRECTIONS))
    elif not measure_reach_excess(level, robot, robot.x, robot.y):
        start, target, at_table = target, _choose_table_target(level, robot, cells), True
    has_walls = level.has_rooms or not level.is_generated
    if has_walls and (robot.held or not at_table):
        direction = _follow_wall(robot, target[0], target[1])
        dx, dy = to_step(direction & DIRECTION)
        leaves_reach = at_table and measure_reach_excess(level, robot, dx, dy) > 1
        is_free = not has_direction(robot.obstacles | robot.robots, direction & DIRECTION)
        if direction != _NO_MOVE and is_free and not leaves_reach:
            return (direction & DIRECTION) + 1
    find_path(level, robot, cells, tables, scratch, start, target, np.int64(0), at_table)
    if not (at_table and robot.held):
        robot.step_x = robot.step_y = 0
    # It cannot detect being stuck, so it adds the corresponding noise at random.
    is_noisy = draw_uniform(robot) < (_P_NOISE_WITH_WALLS if has_walls else _P_NOISE)
    robot.collision_streak = _MAX_NOISE_STREAK * is_noisy
    return choose_move(level, robot, cells, tables, scratch, at_table)
