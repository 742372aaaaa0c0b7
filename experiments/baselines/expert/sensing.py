"""Reads an observation, and estimates the robot's position from it."""

from typing import Any

import numpy as np

from ....core.arrays import Array, Record
from ....core.compiler.jit import helper, inlined
from ....core.compiler.lanes import bit_length
from ....core.compiler.memory import get_record_view
from ....envs.transport.grid import N_DIRECTIONS, compute_distance, has_direction, to_step
from ....envs.transport.observation import TABLE_ENTRY, TABLE_SIZE, decode_offset, read_observation
from ....envs.transport.records import NO_TABLE
from .mapping import BLOCKED, UNSEEN, get_cell_content

ObservationRecords = tuple[Array, Array]
"""One WORLD and one ROBOT record that receive an observation, with the robot at (0, 0)."""


@inlined
def _clip_offset(level: Record, dx: Any, dy: Any) -> tuple[Any, Any]:
    """Clip (`dx`, `dy`) to the grid's size, so that no observation indexes outside the map."""
    return (
        min(max(np.int64(dx), -level.width), level.width),
        min(max(np.int64(dy), -level.height), level.height),
    )


@inlined
def read_offset(level: Record, encoded_x: Any, encoded_y: Any) -> tuple[Any, Any]:
    dx, dy = decode_offset(encoded_x, encoded_y)
    return _clip_offset(level, dx, dy)


@helper
def read_table_entry(level: Record, observation: Array, index: int) -> Any:
    """Return whether a table is sensed, its offset, and its required and assigned robots."""
    entry = get_record_view(observation, level.tables_start + TABLE_SIZE * index, TABLE_ENTRY)
    required, assigned = (
        round(entry.required * level.n_robots),
        round(entry.assigned * level.n_robots),
    )
    return entry.sensed > 0.5, read_offset(level, entry.x, entry.y), required, assigned


@helper
def _score_mismatch(level: Record, robot: Record, cells: Array, x: int, y: int, table: Any) -> Any:
    """Score how inconsistent the observation is with the robot being at (`x`, `y`)."""
    table_step = x + table[0] - robot.table_x, y + table[1] - robot.table_y
    mismatch = 0
    if robot.senses_table:
        mismatch += 100 * (compute_distance(table_step[0], table_step[1]) > 1)
        mismatch += table_step != (robot.step_x, robot.step_y)
    for direction in range(N_DIRECTIONS):
        dx, dy = to_step(direction)
        content = get_cell_content(level, cells, x + dx, y + dy)
        is_blocked = has_direction(robot.obstacles, direction)
        mismatch += 2 * (content != UNSEEN and (content == BLOCKED) != is_blocked)
    return mismatch


@inlined
def _dead_reckon(level: Record, robot: Record, cells: Array, table: Any) -> tuple[int, int]:
    """With no fixed landmark, estimate the position from whether the last move succeeded."""
    if robot.move == 0:
        return robot.x, robot.y
    dx, dy = to_step(robot.move - 1)
    x, y = robot.x + dx, robot.y + dy
    # A step to a free cell fails only if another robot ends up there.
    if not has_direction(robot.robots, robot.move - 1):
        return x, y
    mismatch_if_stayed = _score_mismatch(level, robot, cells, robot.x, robot.y, table)
    mismatch_if_moved = _score_mismatch(level, robot, cells, x, y, table)
    return (robot.x, robot.y) if mismatch_if_stayed < mismatch_if_moved else (x, y)


@helper
def update_from_observation(
    level: Record, robot: Record, cells: Array, records: ObservationRecords, observation: Array
) -> None:
    """Update the `robot` record, but not its map, from `observation`."""
    world, body, was_held = records[0][0], records[1][0], robot.held
    read_observation(observation, world, body)
    robot.obstacles, robot.robots, robot.heading = body.obstacles, body.robots, body.heading
    robot.held, robot.lifted, robot.is_scout = world.held, world.lifted, body.scout
    robot.gate_open, robot.through = world.gate_open, world.through
    robot.heard = bit_length(np.int64(np.uint32(body.heard)))
    if robot.move:  # a person or a wrapper may have replaced its action
        robot.move = robot.heading + 1
    table = _clip_offset(level, world.table_x, world.table_y)
    if level.is_reactive or not level.tables_start:
        robot.senses_table, robot.carriers = world.table_index != NO_TABLE, level.carriers
    elif (
        robot.senses_table
    ):  # the landmark is the table that it chose, which may not be the nearest
        robot.senses_table, table, _, _ = read_table_entry(level, observation, robot.table_index)
    goal = _clip_offset(level, world.goal_x, world.goal_y)
    plate = _clip_offset(level, world.plate_x, world.plate_y)
    if robot.tick == 0:
        x, y = 0, 0
        robot.table_x, robot.table_y = table
        robot.plate_x, robot.plate_y = plate
        robot.gate_x, robot.gate_y = _clip_offset(level, world.gate_x, world.gate_y)
    elif level.has_gate:
        x, y = robot.plate_x - plate[0], robot.plate_y - plate[1]
    elif robot.is_scout:
        x, y = robot.goal_x - goal[0], robot.goal_y - goal[1]
    elif robot.senses_table and not was_held:
        x, y = robot.table_x - table[0], robot.table_y - table[1]
    else:
        x, y = _dead_reckon(level, robot, cells, table)
    collided = robot.move != 0 and (x, y) == (robot.x, robot.y)
    robot.collision_streak = robot.collision_streak + 1 if collided else 0
    robot.x, robot.y = x, y
    robot.table_x, robot.table_y = x + table[0], y + table[1]
    if robot.is_scout:
        robot.goal_x, robot.goal_y, robot.knows_goal = x + goal[0], y + goal[1], True
