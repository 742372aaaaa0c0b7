"""The rules of a tick: call `set_robot_action` for each robot, then `advance_world`.

The envs pass one world's records, and the fused rollout passes blocks with a world in each lane.
`origin` is the offset of the world's part of `cells`, which a tick only reads. `scratch` comes from
`grid.allocate_scratch`, and keeps nothing between ticks. Signals, the gate and path lengths are in
`optional_rules.py`; several tables and limited perception are in `tables.py`.
"""

from typing import Any

import numpy as np

from ...core.arrays import Array, Record
from ...core.compiler.jit import helper, inlined
from ...core.compiler.lanes import cast, make_masked_predicate, to_lane_bitmask, where
from ...core.streams import derive_key, mix_bits
from .grid import (
    DIRECTION,
    N_DIRECTIONS,
    compute_distance,
    get_gate_neighbours,
    get_neighbour_cell,
    get_obstacle_neighbours,
    has_direction,
    to_cell,
    to_step,
)
from .optional_rules import apply_optional_rules
from .spatial_index import find_candidates, find_neighbours, index_robot, is_lane_array, uses_grid
from .tables import count_tables, update_tables

TICK_COST = 0.01
DELIVERY_REWARD = 1.0
SHAPING = 0.08


@inlined
def _get_null_target(robot: Record) -> Any:
    """A target that is no cell, and that no other robot has."""
    return ~cast(robot.cell, np.int32)


@inlined
def set_robot_action(world: Record, robot: Record, move: Any, signal: Any = 0) -> None:
    """Turn `robot` and set its `target`. It counts as collided until it has moved there."""
    wants_step = move != 0
    heading = where(wants_step, move - 1, robot.heading)
    may_step = wants_step & ~has_direction(robot.obstacles, heading)
    neighbour = get_neighbour_cell(world, robot.cell, heading)
    robot.target = where(may_step, neighbour, _get_null_target(robot))
    robot.heading, robot.collided, robot.in_conflict = heading, wants_step, False
    robot.signal = signal


@make_masked_predicate
@inlined
def _wins_tie_break(state: Any, tick: Any, cell: Any, rival_cell: Any) -> Any:
    key = derive_key(state, tick)
    return mix_bits(key + cast(cell, np.uint64)) > mix_bits(key + cast(rival_cell, np.uint64))


@inlined
def _break_tie(world: Record, robot: Record, earlier: Array, in_conflict: Any) -> None:
    """Decide between `robot` and the one robot in `earlier` that still has the same target."""
    rival = robot.cell
    for j in range(len(earlier)):
        rival = where(robot.target == earlier[j].target, earlier[j].cell, rival)
    wins = _wins_tie_break(in_conflict, (world.state, world.tick, robot.cell, rival))
    for j in range(len(earlier)):
        other = earlier[j]
        is_rival = other.cell == rival
        other.in_conflict |= is_rival
        other.target = where(is_rival & wins, _get_null_target(other), other.target)
    robot.in_conflict = in_conflict
    robot.target = where(in_conflict & ~wins, _get_null_target(robot), robot.target)


@inlined
def resolve_move_conflicts(world: Record, robots: Array, scratch: Array) -> None:
    """Leave at most one robot targeting each cell.

    The tie-break hashes (`world.state`, `tick`, `cell`), so it does not depend on agent order.
    """
    index_robot(robots, 0, robots[0].target, scratch)
    for i in range(1, len(robots)):
        robot, in_conflict = robots[i], False
        first, end = find_candidates(robots, i, robot.target, scratch)
        for j in range(first, end):
            in_conflict |= robot.target == robots[j].target
        if to_lane_bitmask(in_conflict):
            _break_tie(world, robot, robots[first:end], in_conflict)
        index_robot(robots, i, robot.target, scratch)


@inlined
def resolve_move_chains(robots: Array, scratch: Array) -> None:
    """A robot steps if its target is empty or vacated: chains advance, swaps and rings do not."""
    count, any_waiting, backwards = len(robots), False, False
    for i in range(count):
        robot = robots[i]
        may_step, is_behind = robot.target >= 0, has_direction(robot.robots, robot.heading)
        robot.stepped = may_step & ~is_behind
        any_waiting |= may_step & is_behind
        index_robot(robots, i, robot.cell, scratch)
    while to_lane_bitmask(any_waiting):
        advanced, any_waiting = False, False
        for i in range(count):
            robot, follows = robots[count - 1 - i if backwards else i], False
            waits = (robot.target >= 0) & ~robot.stepped
            if to_lane_bitmask(waits):
                first, end = find_candidates(robots, count, robot.target, scratch)
                for j in range(first, end):
                    follows |= (robot.target == robots[j].cell) & robots[j].stepped
                robot.stepped |= follows
                advanced |= waits & follows
                any_waiting |= waits & ~follows
        any_waiting &= advanced
        # A long chain whose leader comes last would otherwise gain only one robot a pass.
        backwards = uses_grid(robots) and not backwards


@inlined
def move_robots(world: Record, robots: Array, scratch: Array) -> None:
    resolve_move_conflicts(world, robots, scratch)
    resolve_move_chains(robots, scratch)
    steps, collisions, won_tie_break = 0, 0, False
    for i in range(len(robots)):
        robot = robots[i]
        stepped, (dx, dy) = robot.stepped, to_step(robot.heading)
        robot.cell = where(stepped, robot.target, robot.cell)
        robot.x += where(stepped, dx, 0)
        robot.y += where(stepped, dy, 0)
        robot.collided &= ~stepped
        steps += stepped
        collisions += robot.collided
        won_tie_break |= stepped & robot.in_conflict
    world.steps, world.collisions = steps, collisions
    world.last_conflict_tick = where(won_tie_break, world.tick, world.last_conflict_tick)


@inlined
def move_table(
    world: Record, table: Record, index: int, robots: Array, views: Any, cells: Array, origin: Any
) -> None:
    """Step a held table towards its carriers' mean position, if a free cell is strictly nearer."""
    count = len(robots) - table.out_of_reach_count
    sum_dx, sum_dy = -count * table.table_x, -count * table.table_y
    for i in range(len(robots)):
        robot = robots[i]
        is_carrier = robot.in_reach if views is None else views[i].assignment == index
        sum_dx += where(is_carrier, robot.x, 0)
        sum_dy += where(is_carrier, robot.y, 0)
    cell = to_cell(world, table.table_x, table.table_y)
    obstacles = get_obstacle_neighbours(cells, origin + cell)
    if to_lane_bitmask(world.has_gate):
        obstacles |= where(world.gate_open, 0, get_gate_neighbours(world, cells, origin, cell))
    best = 0
    for direction in range(N_DIRECTIONS):
        dx, dy = to_step(direction)
        # The change in squared distance, times count. The low bits send ties to the lowest.
        change = count * (dx * dx + dy * dy) - 2 * (dx * sum_dx + dy * sum_dy)
        rank = change * N_DIRECTIONS + direction
        best = where(has_direction(obstacles, direction), best, min(best, rank))
    moves, (dx, dy) = table.held & (best < 0), to_step(best & DIRECTION)
    table.table_x += where(moves, dx, 0)
    table.table_y += where(moves, dy, 0)


@helper
def _apply_optional_rules_out_of_line(*arguments: Any) -> None:
    """Inlined in the rollout's loop, the optional rules would slow the other levels by 4 %."""
    apply_optional_rules(*arguments)


@inlined
def update_derived_state(
    world: Record, robots: Array, cells: Array, origin: Any, scratch: Array
) -> None:
    """Update the DERIVED fields. It runs at reset and after each tick's moves."""
    find_neighbours(world, robots, scratch)
    to_goal = compute_distance(world.goal_x - world.table_x, world.goal_y - world.table_y)
    to_goal = max(0, to_goal - 1)
    potential, out_of_reach_count = len(robots) * to_goal, 0
    for i in range(len(robots)):
        robot = robots[i]
        robot.obstacles = get_obstacle_neighbours(cells, origin + robot.cell)
        to_table = compute_distance(robot.x - world.table_x, robot.y - world.table_y)
        distance_to_reach = max(0, to_table - world.reach)
        robot.path_length, robot.in_reach = distance_to_reach, distance_to_reach == 0
        potential += distance_to_reach
        out_of_reach_count += distance_to_reach > 0
    world.potential, world.out_of_reach_count = potential, out_of_reach_count
    world.held = len(robots) - out_of_reach_count >= world.carriers
    world.lifted |= world.held
    world.delivered = to_goal == 0
    world.truncated = (world.tick >= world.max_cycles) & (to_goal > 0)
    if to_lane_bitmask(world.has_options):
        if is_lane_array(robots):
            _apply_optional_rules_out_of_line(world, robots, cells, origin, scratch, to_goal)
        else:
            apply_optional_rules(world, robots, cells, origin, scratch, to_goal)


@inlined
def advance_world(
    world: Record,
    robots: Array,
    cells: Array,
    origin: Any,
    scratch: Array,
    tables: Any = None,
    views: Any = None,
) -> None:
    """Run a tick. `tables` and `views` are None unless the settings have `is_extended`."""
    move_robots(world, robots, scratch)
    world.tick += 1
    if tables is None:
        previous_potential = world.potential
        if to_lane_bitmask(world.held):
            move_table(world, world, 0, robots, None, cells, origin)
        update_derived_state(world, robots, cells, origin, scratch)
        progress = world.shaping * (previous_potential - world.potential)
        world.reward = progress - TICK_COST + where(world.delivered, DELIVERY_REWARD, 0.0)
    else:
        for index in range(count_tables(world)):
            if to_lane_bitmask(tables[index].held):
                move_table(world, tables[index], index, robots, views, cells, origin)
        progress, delivered = update_tables(world, robots, cells, origin, scratch, (tables, views))
        world.reward = progress - TICK_COST + DELIVERY_REWARD * delivered


@inlined
def is_over(world: Record) -> Any:
    return world.delivered | world.truncated
