"""Assigns the roles: which robots carry the table, and which one opens the gate."""

from typing import Any

import numpy as np

from ....core.arrays import Array, Record
from ....core.compiler.jit import helper, inlined
from ....envs.transport.distances import find_nth_path_length
from ....envs.transport.flood import UNREACHABLE
from ....envs.transport.grid import (
    get_gate_neighbours,
    is_gate,
    to_cell,
)
from .records import INFINITE_COST, NO_KEEPER, Field


@inlined
def has_spare_robot(world: Record, robots: Array) -> Any:
    return world.carriers < len(robots)


@helper
def find_max_carrier_path(world: Record, robots: Array, to_table: Array, keeper: int) -> Any:
    """Return the longest path to the table of the nearest `carriers` robots but `keeper`."""
    if not has_spare_robot(world, robots):
        return UNREACHABLE
    path_length = find_nth_path_length(robots, to_table, np.int64(world.carriers))
    if keeper != NO_KEEPER and to_table[robots[keeper].cell] <= path_length:
        return find_nth_path_length(robots, to_table, np.int64(world.carriers + 1))
    return path_length


@helper
def choose_keeper(world: Record, robots: Array, fields: Array) -> int:
    """Return the keeper with which the table could enter the gate soonest."""
    to_goal, to_table = fields[Field.TO_GOAL.value], fields[Field.TO_TABLE.value]
    table = to_cell(world, world.table_x, world.table_y)
    to_gate = np.int64(to_goal[table]) - to_goal[to_cell(world, world.gate_x, world.gate_y)]
    lift_with = find_nth_path_length(robots, to_table, np.int64(world.carriers))
    rank = np.int64(min(world.carriers + 1, len(robots)))
    lift_without = find_nth_path_length(robots, to_table, rank)
    keeper = NO_KEEPER
    min_ticks: Any = UNREACHABLE, UNREACHABLE
    for i in range(len(robots)):
        lift_tick = lift_without if to_table[robots[i].cell] <= lift_with else lift_with
        open_tick = np.int64(fields[Field.TO_PLATE.value, robots[i].cell])
        ticks = max(lift_tick + to_gate, open_tick + 1), open_tick
        if ticks < min_ticks:
            keeper, min_ticks = i, ticks
    return keeper


@helper
def is_passing_gate(plan: Record, world: Record, robots: Array, fields: Array) -> Any:
    """Whether a team with no spare robot has reached the gate, and is not yet all through."""
    if not plan.needs_gate or has_spare_robot(world, robots):
        return False
    if not world.through:
        return plan.is_at_gate
    to_plate = fields[Field.TO_PLATE.value]
    is_behind = to_plate[to_cell(world, world.table_x, world.table_y)] < UNREACHABLE
    for i in range(len(robots)):
        is_behind |= to_plate[robots[i].cell] < UNREACHABLE
    return is_behind


@helper
def is_gate_in_reach(world: Record, cells: Array) -> bool:
    """Whether a robot in the gate can be within reach of the table."""
    x, y, radius = world.table_x, world.table_y, max(1, world.reach)
    for row in range(max(0, y - radius), min(world.height, y + radius + 1)):
        for column in range(max(0, x - radius), min(world.width, x + radius + 1)):
            if is_gate(world, cells, np.int64(0), to_cell(world, column, row)):
                return True
    return False


@inlined
def update_temporary_keeper(
    plan: Record, world: Record, robots: Array, cells: Array, fields: Array
) -> None:
    """With no spare robot, one leaves the table at the gate, and returns once the gate is open."""
    table, keeper = to_cell(world, world.table_x, world.table_y), NO_KEEPER
    plan.is_at_gate |= world.held and get_gate_neighbours(world, cells, np.int64(0), table) != 0
    if not world.gate_open and is_passing_gate(plan, world, robots, fields):
        keeper = choose_keeper(world, robots, fields) if plan.keeper == NO_KEEPER else plan.keeper
    if keeper != plan.keeper:
        plan.keeper, plan.min_potential = keeper, INFINITE_COST
