"""One tick of an expert robot: observe, signal, choose a waypoint, and move."""

from typing import Any

import numpy as np

from ....core.arrays import Array, Record
from ....core.compiler.jit import helper, inlined, kernel
from ....envs.transport.grid import compute_distance
from ....envs.transport.records import NO_TABLE
from ..allocation import Schedule
from .exploration import MAX_RANK, mark_searched
from .formation import choose_move
from .gate import (
    check_closed_gate,
    choose_sidestep,
    is_waiting_at_gate,
    should_go_to_plate,
    should_hold_gate,
)
from .mapping import (
    BLOCKED,
    clear_map,
    find_gate_cell,
    get_cell_content,
    infer_grid_edges,
    knows_gate_wall,
    record_failure,
    update_map,
)
from .paths import NO_PATH, Scratch, find_path
from .reactive import choose_reactive_move
from .records import Strategy
from .sensing import ObservationRecords, update_from_observation
from .signalling import choose_call, exchange_goal_digits, receive_calls
from .tables import choose_table, schedule_tables, search_for_table, update_table_estimates

Workspace = tuple[ObservationRecords, Scratch, Schedule, Array]
"""The memory that all robots use in turn. The last array is for the schedule's order."""

_STALL_TIMEOUT = 2  # ticks without progress after which the robot replans the table's path
_DRIFT_DECAY, _DRIFT_DECAY_UNHELD = 0.3, 0.8  # of the moving average, per tick
_MIN_DRIFT = 0.02  # below this, the table counts as stationary


@inlined
def _track_table(robot: Record, step_x: int, step_y: int) -> None:
    """Update the statistics of the table's motion with its last step."""
    decay = _DRIFT_DECAY if robot.held else _DRIFT_DECAY_UNHELD
    robot.drift_x = decay * robot.drift_x + (1 - decay) * step_x
    robot.drift_y = decay * robot.drift_y + (1 - decay) * step_y
    robot.unheld_ticks = 0 if robot.held else robot.unheld_ticks + 1
    robot.stall_ticks += robot.lifted
    if compute_distance(robot.table_x - robot.stall_x, robot.table_y - robot.stall_y) > 1:
        robot.stall_ticks, robot.stall_x, robot.stall_y = 0, robot.table_x, robot.table_y


@inlined
def _extrapolate_table(level: Record, robot: Record, cells: Array) -> None:
    """With no known target, predict that the table continues its recent motion."""
    threshold = max(_MIN_DRIFT, 0.4 * compute_distance(robot.drift_x, robot.drift_y))
    dx = int(robot.drift_x > threshold) - int(robot.drift_x < -threshold)
    dy = int(robot.drift_y > threshold) - int(robot.drift_y < -threshold)
    if get_cell_content(level, cells, robot.table_x + dx, robot.table_y + dy) == BLOCKED:
        dx = dy = 0
    robot.step_x, robot.step_y = dx, dy
    robot.waypoint_x, robot.waypoint_y = robot.table_x + dx, robot.table_y + dy


@helper
def _recover_from_no_path(robot: Record, cells: Array) -> None:
    """Every world is connected, so if a search finds no path, the map is wrong."""
    clear_map(robot, cells)
    robot.waypoint_x, robot.waypoint_y = robot.x, robot.y


@inlined
def _plan_table_path(
    level: Record, robot: Record, cells: Array, tables: Array, scratch: Scratch
) -> None:
    """Plan the table's path, to the gate until both the goal and the gate's wall are known."""
    table, is_gate_next = (robot.table_x, robot.table_y), level.has_gate and not robot.through
    if robot.knows_goal and (knows_gate_wall(level, robot) or not is_gate_next):
        target, radius = (robot.goal_x, robot.goal_y), 1
    elif is_gate_next:
        target, radius = (robot.gate_x, robot.gate_y), 0
    else:
        _extrapolate_table(level, robot, cells)
        return
    if (
        find_path(level, robot, cells, tables, scratch, table, target, radius, np.bool_(True))
        == NO_PATH
    ):
        _recover_from_no_path(robot, cells)
    check_closed_gate(level, robot, np.bool_(True))
    if is_waiting_at_gate(level, robot):
        robot.step_x = robot.step_y = robot.stall_ticks = 0
    elif robot.held and robot.stall_ticks > _STALL_TIMEOUT:
        record_failure(level, cells, robot.table_x + robot.step_x, robot.table_y + robot.step_y)


@inlined
def _choose_waypoint(
    level: Record, robot: Record, cells: Array, tables: Array, scratch: Scratch
) -> Any:
    """Set the robot's waypoint, and the step that it predicts for the table.

    Return whether the robot is at the table, and so should stay within reach.
    """
    has_gate_role = True
    if should_go_to_plate(level, robot):
        target, radius = (robot.plate_x, robot.plate_y), 1
    elif should_hold_gate(level, robot):
        target, radius = find_gate_cell(level, robot, robot.table_x, robot.table_y), 0
    else:
        target, radius, has_gate_role = (robot.table_x, robot.table_y), 0, False
    start = robot.x, robot.y
    cost = find_path(level, robot, cells, tables, scratch, start, target, radius, np.bool_(False))
    if cost == NO_PATH and robot.table_index == NO_TABLE:  # the cell to search is enclosed
        mark_searched(level, cells, robot.table_x, robot.table_y)
        robot.retarget_tick = 0
    elif cost == NO_PATH:
        _recover_from_no_path(robot, cells)
    distance = compute_distance(target[0] - robot.x, target[1] - robot.y)
    # A robot within reach but behind a wall goes around it, or it would be left behind.
    is_direct = cost <= distance + (distance <= level.reach)
    at_table = (
        robot.senses_table and not has_gate_role and distance <= level.reach + 1 and is_direct
    )
    if not has_gate_role:
        check_closed_gate(level, robot, np.bool_(False))
    if at_table:
        _plan_table_path(level, robot, cells, tables, scratch)
    if not (at_table and robot.held):
        robot.step_x = robot.step_y = 0
    return at_table


@helper
def _update_tables(
    level: Record,
    robot: Record,
    cells: Array,
    tables: Array,
    workspace: Workspace,
    observation: Array,
) -> None:
    """Update the estimates in `tables`, and choose one of them."""
    if level.strategy == Strategy.CALL.value:
        receive_calls(level, robot, cells, tables, observation)
    update_table_estimates(level, robot, tables, observation)
    if robot.tick == 0:
        robot.sweep_rank = -MAX_RANK
        if level.strategy == Strategy.SCHEDULE.value:
            schedule_tables(level, robot, tables, workspace[2], workspace[3])
    choose_table(level, robot, tables)


@inlined
def _choose_action(
    level: Record,
    robot: Record,
    cells: Array,
    tables: Array,
    workspace: Workspace,
    observation: Array,
) -> tuple[Any, Any]:
    """Return one robot's move and signal."""
    records, scratch = workspace[0], workspace[1]
    table_index, table_x, table_y = robot.table_index, robot.table_x, robot.table_y
    update_from_observation(level, robot, cells, records, observation)
    if len(tables):
        _update_tables(level, robot, cells, tables, workspace, observation)
    is_calling = len(tables) > 0 and level.strategy == Strategy.CALL.value
    signal = choose_call(level, robot, tables) if is_calling else exchange_goal_digits(level, robot)
    update_map(level, robot, cells, observation)
    if level.is_reactive:
        return choose_reactive_move(level, robot, cells, tables, scratch), signal
    if level.must_search:
        infer_grid_edges(level, robot, cells)
        mark_searched(level, cells, robot.x, robot.y)
    if robot.table_index == NO_TABLE:
        search_for_table(level, robot, cells, tables, scratch[1])
    elif robot.tick and robot.table_index == table_index and robot.senses_table:
        _track_table(robot, robot.table_x - table_x, robot.table_y - table_y)
    at_table = _choose_waypoint(level, robot, cells, tables, scratch)
    sidestep = choose_sidestep(level, robot)
    robot.move = sidestep or choose_move(level, robot, cells, tables, scratch, at_table)
    robot.tick += 1
    return robot.move, signal


@kernel
def choose_actions(
    levels: Array,
    states: tuple[Array, Array, Array],
    workspace: Workspace,
    envs: Array,
    observations: Array,
    actions: Array,
) -> None:
    """Write a move and a signal to `actions` for each robot of `envs`.

    `states` has each robot's record, map and table estimates, indexed by env and robot.
    """
    robots, maps, tables = states
    for env in envs:
        for i in range(robots.shape[1]):
            actions[env, i, 0], actions[env, i, 1] = _choose_action(
                levels[0],
                robots[env, i],
                maps[env, i],
                tables[env, i],
                workspace,
                observations[env, i],
            )
