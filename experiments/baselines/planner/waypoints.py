"""The planner's tick: choose a waypoint for the table, then the joint action towards it.

The waypoint lies a few steps along the table's shortest path. When the team stalls, the planner
uses a random waypoint for some ticks, and if the stall persists, another path to the goal.
"""

from typing import Any

import numpy as np

from ....core.arrays import Array, Record
from ....core.compiler.jit import helper, inlined
from ....core.streams import draw_integer
from ....envs.transport.flood import UNREACHABLE, compute_path_lengths, make_square
from ....envs.transport.grid import (
    N_DIRECTIONS,
    OBSTACLE,
    get_neighbour_cell,
    has_room,
    to_cell,
    to_step,
)
from .records import INFINITE_COST, NO_KEEPER, Field
from .roles import (
    choose_keeper,
    find_max_carrier_path,
    has_spare_robot,
    is_passing_gate,
    update_temporary_keeper,
)
from .search import N_MOVES, State, Workspace, choose_actions

_STALL_TIMEOUT = 4
"""Ticks without progress before a detour."""


@helper
def _compute_table_paths(
    plan: Record, world: Record, robots: Array, cells: Array, to_table: Array, scratch: Array
) -> None:
    """Fill `to_table` with path lengths into reach. A cell behind a wall is not within reach."""
    square = make_square(world.table_x, world.table_y, world.reach, True)
    compute_path_lengths(world, cells, square, not plan.needs_gate, robots, to_table, scratch)


@helper
def _initialize_plan(
    plan: Record, world: Record, robots: Array, cells: Array, fields: Array, scratch: Array
) -> None:
    """Compute the fields and roles that hold for the whole episode."""
    plan.min_potential, plan.detour_ticks, plan.keeper = INFINITE_COST, 0, NO_KEEPER
    plan.is_initialized, plan.is_at_gate = True, False
    goal, no_robots = make_square(world.goal_x, world.goal_y, 1), robots[:0]
    to_goal, has_gate = fields[Field.TO_GOAL.value], world.has_gate
    compute_path_lengths(world, cells, goal, has_gate, no_robots, to_goal, scratch)
    plan.needs_gate = to_goal[to_cell(world, world.table_x, world.table_y)] >= UNREACHABLE
    if plan.needs_gate:
        compute_path_lengths(world, cells, goal, not has_gate, no_robots, to_goal, scratch)
        plate = make_square(world.plate_x, world.plate_y, 1)
        to_plate = fields[Field.TO_PLATE.value]
        compute_path_lengths(world, cells, plate, has_gate, no_robots, to_plate, scratch)
        if has_spare_robot(world, robots):
            _compute_table_paths(plan, world, robots, cells, fields[Field.TO_TABLE.value], scratch)
            plan.keeper = choose_keeper(world, robots, fields)


@inlined
def _update_progress(plan: Record, world: Record, robots: Array, fields: Array) -> None:
    table = to_cell(world, world.table_x, world.table_y)
    potential = 10**4 * np.int64(fields[Field.TO_GOAL.value, table])
    for i in range(len(robots)):
        field = Field.TO_PLATE.value if i == plan.keeper else Field.TO_TABLE.value
        potential += fields[field, robots[i].cell]
    plan.stall_ticks = 0 if potential < plan.min_potential else plan.stall_ticks + 1
    plan.min_potential = min(plan.min_potential, potential)


@helper
def _avoid_table_cell(
    plan: Record, state: State, cells: Array, to_goal: Array, blocked: Array, scratch: Array
) -> None:
    """Reroute `to_goal` around the table's cell and all cells that were avoided earlier.

    If that leaves no path, all of them are allowed again.
    """
    world, no_robots = state[0][0], state[1][:0]
    table = to_cell(world, world.table_x, world.table_y)
    goal = make_square(world.goal_x, world.goal_y, 1)
    for cell in range(len(blocked)):
        blocked[cell] = OBSTACLE * (to_goal[cell] == UNREACHABLE)
    blocked[table], has_path = OBSTACLE, False
    compute_path_lengths(world, blocked, goal, np.bool_(False), no_robots, to_goal, scratch)
    for direction in range(N_DIRECTIONS):
        has_path |= to_goal[get_neighbour_cell(world, table, direction)] < UNREACHABLE
    if not has_path:
        compute_path_lengths(world, cells, goal, not plan.needs_gate, no_robots, to_goal, scratch)
    plan.min_potential = INFINITE_COST


@helper
def _choose_waypoint(
    plan: Record, world: Record, cells: Array, to_goal: Array, at_random: bool
) -> None:
    """Advance a few steps from the table, preferring cells with room for the carriers."""
    x, y = np.int64(world.table_x), np.int64(world.table_y)
    for _ in range(4 if at_random else 3 if world.held or plan.is_at_gate else 1):
        best_cell = x, y
        best_rank: Any = True, UNREACHABLE, 0.0
        for direction in range(N_DIRECTIONS):
            dx, dy = to_step(direction)
            path_length = np.int64(to_goal[to_cell(world, x + dx, y + dy)])
            if path_length < UNREACHABLE:
                is_cramped = not has_room(world, cells, x + dx, y + dy, world.carriers)
                distance = np.hypot(world.goal_x - x - dx, world.goal_y - y - dy)
                rank = is_cramped, draw_integer(plan, 100) if at_random else path_length, distance
                if rank < best_rank:
                    best_cell, best_rank = (x + dx, y + dy), rank
        x, y = best_cell
    plan.waypoint_x, plan.waypoint_y = x, y


@helper
def plan_tick(
    plan: Record,
    state: State,
    memory: tuple[Array, Array, Array],
    workspace: Workspace,
    actions: Array,
) -> None:
    """Choose the first `plan.team_size` of `actions`, given the other robots' actions."""
    world, robots, scratch = state[0][0], state[1][: plan.team_size], workspace[2]
    cells, fields, blocked = memory
    if not plan.is_initialized or world.tick == 0:
        _initialize_plan(plan, world, robots, cells, fields, scratch)
    to_table, to_waypoint = fields[Field.TO_TABLE.value], fields[Field.TO_WAYPOINT.value]
    _compute_table_paths(plan, world, robots, cells, to_table, scratch)
    if not has_spare_robot(world, robots):
        update_temporary_keeper(plan, world, robots, cells, fields)
    plan.max_carrier_path = find_max_carrier_path(world, robots, to_table, plan.keeper)
    _update_progress(plan, world, robots, fields)
    is_waiting = plan.needs_gate and not world.gate_open
    is_deadlocked = plan.stall_ticks >= 6 * _STALL_TIMEOUT and world.held
    if is_deadlocked and not (plan.detour_ticks or is_waiting):
        _avoid_table_cell(plan, state, cells, fields[Field.TO_GOAL.value], blocked, scratch)
    plan.detour_ticks = max(0, plan.detour_ticks - 1)
    is_stuck = plan.stall_ticks % (3 * _STALL_TIMEOUT) == _STALL_TIMEOUT
    if is_stuck or not plan.detour_ticks:
        _choose_waypoint(plan, world, cells, fields[Field.TO_GOAL.value], is_stuck)
        plan.detour_ticks = is_stuck * (2 + draw_integer(plan, _STALL_TIMEOUT))
    waypoint = make_square(plan.waypoint_x, plan.waypoint_y, 0)
    compute_path_lengths(world, cells, waypoint, not plan.needs_gate, robots, to_waypoint, scratch)
    choose_actions(plan, state, cells, fields, workspace, actions)
    if is_stuck and not world.held and not is_passing_gate(plan, world, robots, fields):
        for i in range(len(robots)):  # random moves separate robots that block each other
            actions[i] = draw_integer(plan, N_MOVES)
