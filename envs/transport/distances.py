"""A proven lower bound on the ticks that a world needs, from path lengths."""

from typing import Any

import numpy as np

from ...core.arrays import Array, Record
from ...core.compiler.jit import helper, kernel
from .capacity import compute_capacity_bound
from .flood import UNREACHABLE, compute_path_lengths, make_square
from .grid import OBSTACLE, Layer, allocate_scratch, compute_distance, to_cell
from .worlds import Worlds

_TABLE_KEYS = ["table_x", "table_y", "carriers"]


@helper
def find_nth_path_length(robots: Array, path_lengths: Array, n: Any) -> Any:
    """Return the `n`-th shortest (from 1) at the robots' cells; UNREACHABLE if there are fewer."""
    shortest: Any = UNREACHABLE
    for i in range(len(robots)):
        length, count = np.int64(path_lengths[robots[i].cell]), 0
        if length < shortest:
            for j in range(len(robots)):
                count += path_lengths[robots[j].cell] <= length
            shortest = length if count >= n else shortest
    return shortest


@helper
def _compute_gate_bound(world: Record, robots: Array, cells: Array, fields: Array) -> Any:
    """Minimize the three cases of the proof over the robot that first opens the gate."""
    to_reach, to_goal, to_plate = fields[0], fields[1], fields[2]
    gate_to_goal = plate_to_reach = UNREACHABLE
    for y in range(world.height):
        for x in range(world.width):
            cell = to_cell(world, x, y)
            if cells[Layer.GATE.value * world.layer_size + cell] & OBSTACLE:
                gate_to_goal = min(gate_to_goal, to_goal[cell])
            if compute_distance(x - world.plate_x, y - world.plate_y) <= 1:
                plate_to_reach = min(plate_to_reach, to_reach[cell])
    table_to_goal = to_goal[to_cell(world, world.table_x, world.table_y)]
    last_carrier = find_nth_path_length(robots, to_reach, np.int64(world.carriers))
    first_spare = find_nth_path_length(robots, to_reach, np.int64(world.carriers + 1))
    bound: Any = UNREACHABLE
    for i in range(len(robots)):
        arrival, opening = np.int64(to_reach[robots[i].cell]), np.int64(to_plate[robots[i].cell])
        lift_with_opener = max(last_carrier, arrival)
        for lift_tick, opening_tick in (
            (first_spare if arrival <= last_carrier else last_carrier, opening),
            (max(lift_with_opener, opening + plate_to_reach), opening),
            (lift_with_opener, max(opening, lift_with_opener + plate_to_reach)),
        ):
            bound = min(bound, max(lift_tick + table_to_goal, opening_tick + 1 + gate_to_goal))
    return bound


@kernel
def _compute_bound(arrays: Any, row: int, table: Any, fields: Array, scratch: Array) -> Any:
    """Return the earliest lift and delivery of `table` = (x, y, carriers), were it the only one."""
    world, cells = arrays[0][row], arrays[2][row]
    robots = arrays[1][row][: world.robot_count]
    table_x, table_y, carriers = table
    to_reach, to_goal, to_plate = fields[0], fields[1], fields[2]
    is_closed, no_robots = world.has_gate and not world.gate_open, robots[:0]
    reach = make_square(table_x, table_y, world.reach)
    goal = make_square(world.goal_x, world.goal_y, 1)
    targets = no_robots if is_closed else robots
    compute_path_lengths(world, cells, reach, np.bool_(False), targets, to_reach, scratch)
    compute_path_lengths(world, cells, goal, is_closed, no_robots, to_goal, scratch)
    lift_tick = find_nth_path_length(robots, to_reach, carriers)
    bound = lift_tick + to_goal[to_cell(world, table_x, table_y)]
    if not is_closed:
        return lift_tick, bound
    plate = make_square(world.plate_x, world.plate_y, 1)
    compute_path_lengths(world, cells, goal, not is_closed, no_robots, to_goal, scratch)
    compute_path_lengths(world, cells, plate, is_closed, no_robots, to_plate, scratch)
    return lift_tick, min(bound, _compute_gate_bound(world, robots, cells, fields))


def _compute_shared_bound(worlds: Worlds, row: int, fields: Array, scratch: Array) -> int:
    """Return the bound of a world with several tables."""
    table_count, robot_count = worlds.records[["table_count", "robot_count"]][row]
    tables, robots = worlds.tables[row, :table_count], worlds.robots[row, :robot_count]
    tables = tables[~tables["delivered"]]
    if not len(tables):
        return 0
    lift_ticks, bounds = np.transpose(
        [
            _compute_bound(worlds.base_arrays, row, table, fields, scratch)
            for table in tables[_TABLE_KEYS].tolist()
        ]
    )
    dx, dy = (np.abs(robots[axis][:, None] - tables[f"table_{axis}"]) for axis in "xy")
    distances = np.maximum(0, np.maximum(dx, dy).min(axis=1) - worlds.records["reach"][row])
    shared = compute_capacity_bound(tables["carriers"], lift_ticks, bounds - lift_ticks, distances)
    return max(int(bounds.max()), shared)


def lower_bounds(worlds: Worlds) -> Array:
    """Compute, for each world in its current state, a number of ticks that no policy can beat.

    Robots and table move at most one step a tick, and never onto an obstacle. A *path length* is
    the fewest such steps between two cells; longer ones than 65,535 count as 65,535.

    **Without a gate**, or with an open one, the table does not move until a tick begins with
    `carriers` robots within reach. Call that time the *lift*. It is at least the `carriers`-th
    shortest of the robots' path lengths into reach. After it the table needs its own path length to
    within 1 of the goal. The bound is the sum.

    **With a closed gate**, a table that never enters the gate is bound by the same sum, with the
    gate as an obstacle on its path. One that does enter is delivered no sooner than the lift plus
    its path length with the gate open. Nor is it sooner than the *opening*, plus a step into the
    gate, plus the shortest path from a cell of the gate. The opening is the first time that a robot
    is within 1 of the plate, and is at least that robot's path length to the plate with the gate
    closed. Let d be the path length between the cells within reach and those within 1 of the plate.
    At the lift, the robot that opens the gate is in one of three cases:

    1. It is out of reach, so the lift waits for the `carriers`-th nearest of the others.
    2. It is within reach and has been to the plate, so the lift is at least d after the opening.
    3. It is within reach and has not, so the opening is at least d after the lift.

    Every delivery falls under one robot and one case, so the minimum over them all is a bound.

    **With several tables**, each table's own bound holds, and so does a capacity bound. A table
    moves only in ticks in which its `carriers` robots are assigned to it and to no other. Give each
    table any weight, and let C(m) be the largest total weight that m robots can hold at once. Take
    the tables whose lift is at least some L. They need the sum of weight times path length, and
    each tick from L on supplies at most C(m), where m robots can be assigned by then. A robot at
    distance a from the reach of every table cannot be before (a + the first lift) / 2, even if a
    table is carried towards it. The bound is the first tick by which the supply meets the need,
    maximized over L and over several weightings.

    Args:
        worlds: The batch of worlds, such as `env.unwrapped.worlds`.

    Returns:
        An int64 array with an entry for each world.
    """
    fields, scratch = np.empty((3, worlds.layer_size), np.uint16), allocate_scratch(worlds.cells)
    bounds = np.empty(len(worlds.records), np.int64)
    has_several_tables = worlds.records["table_count"] > 1
    for row, table in enumerate(worlds.records[_TABLE_KEYS].tolist()):
        if has_several_tables[row]:
            bounds[row] = _compute_shared_bound(worlds, row, fields, scratch)
        else:
            bounds[row] = _compute_bound(worlds.base_arrays, row, table, fields, scratch)[1]
    return bounds
