"""The search for one tick's joint action."""

from typing import Any

import numpy as np

from ....core.arrays import Array, Record
from ....core.compiler.jit import helper, inlined
from ....core.streams import draw_integer
from ....envs.transport.grid import (
    N_DIRECTIONS,
    compute_distance,
    get_neighbour_cell,
    has_direction,
    has_room,
    to_cell,
)
from ....envs.transport.rules import advance_world, set_robot_action
from ..allocation import measure_assignment_excess
from .records import INFINITE_COST, Field
from .roles import is_gate_in_reach, is_passing_gate

State = tuple[Array, Array, Array]
"""An array of one world, its robots, and its TABLE records if it has several tables."""
Workspace = tuple[Array, Array, Array, Array]
"""A world and robots for simulation, the rules' scratch, and the candidate actions."""
N_MOVES = N_DIRECTIONS + 1
_DEAD_END_COST = 10**6
"""The cost of a state from which the team cannot continue."""
_CLOSE_PATH_LENGTH = 3  # steps from the table's reach

# The cost of each remaining step, and of a collision.
_TABLE_STEP, _CARRIER_STEP, _KEEPER_STEP, _WAYPOINT_STEP, _COLLISION = 400, 300, 500, 20, 10
_ASSIGNMENT_STEP = 150


@inlined
def _compute_cost(
    plan: Record, previous: State, world: Record, robots: Array, cells: Array, fields: Array
) -> Any:
    """Estimate the remaining work in `world`, one tick after the state `previous`."""
    was_held, table = previous[0][0].held, to_cell(world, world.table_x, world.table_y)
    field = Field.TO_WAYPOINT.value if plan.detour_ticks else Field.TO_GOAL.value
    cost = _TABLE_STEP * np.int64(fields[field, table]) + _COLLISION * world.collisions
    if was_held and not world.held:
        is_cramped = not has_room(world, cells, world.table_x, world.table_y, world.carriers)
        cost += _DEAD_END_COST * is_cramped
    if plan.is_at_gate and is_passing_gate(plan, world, robots, fields):
        cost += _DEAD_END_COST * (previous[0][0].gate_open and not world.gate_open)
        # The robot that holds the gate open must be within reach from there.
        cost += _DEAD_END_COST * (not world.through and not is_gate_in_reach(world, cells))
    to_table = fields[Field.TO_TABLE.value]
    for i in range(len(robots)):
        robot = robots[i]
        excess = compute_distance(robot.x - world.table_x, robot.y - world.table_y) - world.reach
        if i == plan.keeper:
            if plan.is_at_gate and was_held:  # it must first leave the table's reach
                cost -= 3 * _KEEPER_STEP * excess
            cost += _KEEPER_STEP * np.int64(fields[Field.TO_PLATE.value, robot.cell])
            continue
        if to_table[previous[1][i].cell] <= plan.max_carrier_path:
            path_length = to_table[robot.cell]
            if was_held:  # the paths lead to the table's previous cell, up to a step behind
                path_length = max(0, excess, path_length - 1)
            cost += _CARRIER_STEP * path_length
        cost += _WAYPOINT_STEP * np.int64(fields[Field.TO_WAYPOINT.value, robot.cell])
        cost += abs(robot.x - plan.waypoint_x) + abs(robot.y - plan.waypoint_y)
    return cost - 2**50 * world.delivered


@helper
def _compute_interference_cost(plan: Record, world: Record, robots: Array, tables: Array) -> Any:
    """Return the cost of the robots that the rules would assign to another table."""
    cost = 0
    for i in range(len(robots)):
        x, y = robots[i].x, robots[i].y
        distance = compute_distance(x - world.table_x, y - world.table_y)
        if distance <= world.reach:
            excess = measure_assignment_excess(
                tables, plan.table_index, x, y, distance, world.reach
            )
            cost += _ASSIGNMENT_STEP * excess
    return cost


@helper
def _simulate_actions(
    plan: Record, state: State, cells: Array, fields: Array, workspace: Workspace
) -> Any:
    """Return the cost of the state that results from the actions in `workspace`."""
    (worlds, robots, tables), (next_worlds, next_robots, scratch, actions) = state, workspace
    next_worlds[0], next_robots = worlds[0], next_robots[: len(robots)]
    world = next_worlds[0]
    world.state = 0  # the planner must not know the tie-breaks of move conflicts
    world.uses_path_lengths = False  # only the reward needs them
    for i in range(len(robots)):
        next_robots[i] = robots[i]
        set_robot_action(world, next_robots[i], actions[i])
    advance_world(world, next_robots, cells, np.int64(0), scratch)
    team = next_robots[: plan.team_size]
    cost = _compute_cost(plan, state, world, team, cells, fields)
    return cost + _compute_interference_cost(plan, world, team, tables) if len(tables) else cost


@inlined
def _find_descent_move(field: Array, world: Record, robot: Record) -> Any:
    """Return the move to the neighbouring cell with the lowest path length in `field`."""
    move, min_length = 0, field[robot.cell]
    for direction in range(N_DIRECTIONS):
        path_length = field[get_neighbour_cell(world, robot.cell, direction)]
        if path_length < min_length and not has_direction(robot.obstacles, direction):
            move, min_length = direction + 1, path_length
    return move


@helper
def _accept_if_no_worse(
    plan: Record, state: State, cells: Array, fields: Array, workspace: Workspace, actions: Array
) -> None:
    """Simulate the actions in `workspace`, and set both them and `actions` to the better set."""
    trial, cost = workspace[3], _simulate_actions(plan, state, cells, fields, workspace)
    better, worse = (trial, actions) if cost <= plan.min_cost else (actions, trial)
    plan.min_cost = min(plan.min_cost, cost)
    for i in range(plan.team_size):
        worse[i] = better[i]


@helper
def choose_actions(
    plan: Record, state: State, cells: Array, fields: Array, workspace: Workspace, actions: Array
) -> None:
    """Hill-climb over joint actions, starting from each robot's shortest path.

    The number of trials and the time for each are both proportional to the number of robots.
    """
    world, robots, trial, count = state[0][0], state[1], workspace[3], plan.team_size
    for i in range(count, len(robots)):
        trial[i] = actions[i]
    is_close = True  # while a carrier is still far from the table, a short search suffices
    for i in range(count):
        path_length = fields[Field.TO_TABLE.value, robots[i].cell]
        is_close &= (
            path_length <= _CLOSE_PATH_LENGTH
            or path_length > plan.max_carrier_path
            or i == plan.keeper
        )
        field = Field.TO_PLATE.value if i == plan.keeper else Field.TO_WAYPOINT.value
        trial[i] = _find_descent_move(fields[field], world, robots[i])
    plan.min_cost = INFINITE_COST
    _accept_if_no_worse(plan, state, cells, fields, workspace, actions)
    for move in range(1, N_MOVES if world.held else 1):  # the carriers move as one block
        for i in range(count):
            trial[i] = actions[i] if i == plan.keeper else move
        _accept_if_no_worse(plan, state, cells, fields, workspace, actions)
    for _ in range(2 if is_close else 1):  # every change of one robot's move
        for i in range(count):
            for move in range(N_MOVES):
                is_blocked = move > 0 and has_direction(robots[i].obstacles, move - 1)
                if move != actions[i] and not is_blocked:
                    trial[i] = move
                    _accept_if_no_worse(plan, state, cells, fields, workspace, actions)
    for _ in range(20 * is_close + 10 * count * min(plan.stall_ticks, 10)):  # 3 random moves
        for _ in range(3):
            trial[draw_integer(plan, count)] = draw_integer(plan, N_MOVES)
        _accept_if_no_worse(plan, state, cells, fields, workspace, actions)
