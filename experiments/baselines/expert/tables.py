"""Chooses a robot's table when there are several, or when it senses only those nearby."""

from typing import Any

import numpy as np

from ....core.arrays import Array, Record
from ....core.compiler.jit import helper, inlined
from ....envs.transport.grid import compute_distance
from ....envs.transport.records import NO_TABLE
from ..allocation import Schedule, optimize_schedule
from .exploration import (
    MAX_RANK,
    choose_greedy_target,
    choose_sweep_target,
    compute_sweep_rank,
)
from .mapping import clear_map
from .records import Strategy
from .sensing import read_table_entry

_STALL_TIMEOUT = 12  # ticks without progress after which a robot may leave a lifted table


@inlined
def _measure_table_distance(robot: Record, table: Record) -> Any:
    return compute_distance(table.table_x - robot.x, table.table_y - robot.y)


@helper
def update_table_estimates(level: Record, robot: Record, tables: Array, observation: Array) -> None:
    """Update `tables`, the robot's TABLE_ESTIMATE records, from the block `tables`."""
    for index in range(len(tables)):
        table = tables[index]
        table.is_sensed, (dx, dy), carriers, assigned = read_table_entry(level, observation, index)
        table.held = table.is_sensed and assigned >= carriers
        table.lifted |= table.held
        if table.is_sensed:
            table.table_x, table.table_y, table.uncertainty = robot.x + dx, robot.y + dy, 0
            table.carriers, table.is_located, table.delivered = carriers, True, False
        elif table.is_located:
            max_distance = _measure_table_distance(robot, table) + table.uncertainty
            if max_distance <= level.sensor_range or not level.must_search:
                table.is_located, table.delivered, robot.wait_ticks = False, True, 0
                robot.has_timed_out &= level.must_search


@helper
def schedule_tables(
    level: Record, robot: Record, tables: Array, schedule: Schedule, order: Array
) -> None:
    """Set each table's `rank`. All robots compute one schedule, as it omits their positions."""
    jobs, travel_ticks, is_carrier, _ = schedule
    for index in range(len(tables)):
        table, order[index] = tables[index], index
        to_goal = compute_distance(table.table_x - robot.goal_x, table.table_y - robot.goal_y)
        jobs[index].carriers, jobs[index].path_length = table.carriers, to_goal
        for i in range(level.n_robots):
            travel_ticks[index, i] = max(level.width, level.height) // 2
    optimize_schedule(schedule, order, np.int64(0))
    for rank in range(len(order)):  # after its own tables, a robot helps with the others
        is_own = is_carrier[order[rank], robot.robot_id % level.n_robots]
        tables[order[rank]].rank = rank if is_own else rank + len(order)


@inlined
def _get_strategy(level: Record, robot: Record) -> Any:
    return Strategy.INDEX.value if robot.has_timed_out else level.strategy


@inlined
def _rank_table(level: Record, robot: Record, tables: Array, index: int, all_located: Any) -> Any:
    """Return the rank of a table, of which the lowest is chosen, or MAX_RANK to exclude it."""
    table, strategy = tables[index], _get_strategy(level, robot)
    if table.delivered:
        return MAX_RANK
    if strategy == Strategy.INDEX.value:
        return index
    if not table.is_located:
        return MAX_RANK
    if strategy == Strategy.NEAREST.value:
        return _measure_table_distance(robot, table)
    if strategy == Strategy.SCHEDULE.value:
        return table.rank
    if strategy == Strategy.CALL.value:
        return index if all_located or robot.tick >= robot.spare_until_tick else MAX_RANK
    rank = compute_sweep_rank(level, robot, table.table_x, table.table_y)
    return rank if all_located or rank <= robot.sweep_rank else MAX_RANK


@inlined
def _find_carried_table(level: Record, robot: Record, tables: Array) -> Any:
    """Return the table that the robot is moving, even by accident, or else NO_TABLE."""
    nearest, min_distance = NO_TABLE, level.reach + 1
    for index in range(len(tables)):
        distance = _measure_table_distance(robot, tables[index])
        if tables[index].is_sensed and distance < min_distance:
            nearest, min_distance = index, distance
    is_dragging = nearest != NO_TABLE and nearest != robot.table_index and tables[nearest].held
    robot.drag_ticks = robot.drag_ticks + 1 if is_dragging else 0
    if robot.drag_ticks >= level.weights.drag_timeout:
        return nearest
    is_moving = robot.senses_table and tables[robot.table_index].lifted
    return robot.table_index if is_moving and robot.stall_ticks < _STALL_TIMEOUT else NO_TABLE


@helper
def choose_table(level: Record, robot: Record, tables: Array) -> None:
    """Set `table_index`, and copy that table to `robot`. With NO_TABLE the robot must search."""
    robot.wait_ticks += robot.senses_table
    robot.has_timed_out |= robot.wait_ticks > level.wait_timeout
    choice, min_rank, all_located = _find_carried_table(level, robot, tables), MAX_RANK, True
    if choice == NO_TABLE:
        for index in range(len(tables)):
            all_located &= tables[index].is_located or tables[index].delivered
        for index in range(len(tables)):
            rank = _rank_table(level, robot, tables, index, all_located)
            if rank < min_rank:
                choice, min_rank = index if tables[index].is_located else NO_TABLE, rank
    if choice != robot.table_index:
        robot.table_index, robot.stall_ticks, robot.unheld_ticks = choice, 0, 0
    robot.table_x, robot.table_y = robot.x, robot.y
    robot.senses_table = robot.held = robot.lifted = False
    if choice != NO_TABLE:
        table = tables[choice]
        robot.table_x, robot.table_y, robot.carriers = table.table_x, table.table_y, table.carriers
        robot.senses_table, robot.held, robot.lifted = table.is_sensed, table.held, table.lifted


@helper
def search_for_table(
    level: Record, robot: Record, cells: Array, tables: Array, scratch: Array
) -> None:
    """Set `table_x` and `table_y` to the cell to search next, as if a table were there."""
    if _get_strategy(level, robot) == Strategy.SWEEP.value:
        has_target = choose_sweep_target(level, robot, cells)
    else:
        has_target = choose_greedy_target(level, robot, cells, scratch)
    if has_target:
        robot.table_x, robot.table_y = robot.search_x, robot.search_y
        return
    # The tables that it has not found have been delivered. If it has found none, it starts again.
    any_located = False
    for index in range(len(tables)):
        any_located |= tables[index].is_located
    for index in range(len(tables)):
        tables[index].delivered = any_located and not tables[index].is_located
    if not any_located:
        robot.has_searched_all = True
        clear_map(robot, cells)
