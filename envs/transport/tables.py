"""The rules of worlds that have TABLE and VIEW records: several tables, or limited perception.

They compile for scalars and for lanes. A kernel includes them only if it is passed those records
instead of None, so the other worlds pay for them neither in run time nor in compile time.
"""

from typing import Any

import numpy as np

from ...core.arrays import Array, Record
from ...core.compiler.jit import inlined
from ...core.compiler.lanes import cast, extract_lane, to_lane_bitmask, where
from ...core.streams import derive_key, mix_bits
from .grid import compute_distance, get_obstacle_neighbours
from .optional_rules import broadcast_signals, update_gate, update_potential
from .records import DROPOUT_SCALE, MAX_TABLES, NO_TABLE, UNLIMITED_RANGE
from .spatial_index import find_neighbours, is_lane_array

_NO_TABLE_RANK = (UNLIMITED_RANGE + 1) * MAX_TABLES
_DROPOUT_SHIFT = np.uint64(65 - DROPOUT_SCALE.bit_length())


@inlined
def count_tables(world: Record) -> Any:
    """Return `table_count` as a scalar. It must be the same in every lane."""
    return np.int64(extract_lane((world.table_count,), 0)[0])


@inlined
def is_removed(world: Record, table: Record) -> Any:
    """Whether `table` has left the world. Without the `tables` block it stays to the last tick."""
    return table.delivered & world.has_tables_block


@inlined
def can_hear(world: Record, receiver: Record, sender: Record) -> Any:
    """Whether `receiver` hears what another robot, `sender`, sent in the last tick.

    Dropout hashes (`world.state`, `tick`, both cells), so it does not depend on agent order.
    """
    distance = compute_distance(sender.x - receiver.x, sender.y - receiver.y)
    is_heard = (sender.signal > 0) & (distance <= world.signal_range)
    if to_lane_bitmask(world.signal_dropout > 0):
        pair = cast(receiver.cell, np.uint64) << np.uint64(32) | cast(sender.cell, np.uint64)
        bits = mix_bits(derive_key(world.state, world.tick) + pair)
        is_heard &= cast(bits >> _DROPOUT_SHIFT, np.int32) >= world.signal_dropout
    return is_heard


@inlined
def _deliver_signals_by_pairs(world: Record, robots: Array) -> None:
    any_sent = False
    for i in range(len(robots)):
        heard = 0
        for j in range(len(robots)):
            if j != i:
                bit = 1 << (robots[j].signal - 1 & 31)
                heard |= where(can_hear(world, robots[i], robots[j]), bit, 0)
        robots[i].heard = heard
        any_sent |= robots[i].signal > 0
    is_random = any_sent & (world.signal_dropout > 0)
    world.last_conflict_tick = where(is_random, world.tick, world.last_conflict_tick)


@inlined
def _assign_robots(world: Record, robots: Array, tables: Array, views: Array) -> None:
    """Find each robot's nearest table, then update which tables are held."""
    for i in range(len(robots)):
        robot, view, nearest = robots[i], views[i], _NO_TABLE_RANK
        for index in range(count_tables(world)):
            table = tables[index]
            distance = compute_distance(table.table_x - robot.x, table.table_y - robot.y)
            rank = distance * MAX_TABLES + index  # ties go to the lowest index
            nearest = min(nearest, where(is_removed(world, table), _NO_TABLE_RANK, rank))
        nearest_index = nearest & MAX_TABLES - 1
        robot.in_reach = nearest < (world.reach + 1) * MAX_TABLES
        view.assignment = where(robot.in_reach, nearest_index, NO_TABLE)
        is_sensed = nearest < (world.sensor_range + 1) * MAX_TABLES
        view.table_index = where(is_sensed, nearest_index, NO_TABLE)
    for index in range(count_tables(world)):
        table, assigned_count = tables[index], 0
        for i in range(len(robots)):
            assigned_count += views[i].assignment == index
        table.out_of_reach_count = len(robots) - assigned_count
        table.held = assigned_count >= table.carriers
        table.lifted |= table.held


@inlined
def _copy_table(target: Record, table: Record, mask: Any) -> None:
    target.table_x = where(mask, table.table_x, target.table_x)
    target.table_y = where(mask, table.table_y, target.table_y)
    target.lifted = where(mask, table.lifted, target.lifted)
    target.held = where(mask, table.held, target.held)


@inlined
def _update_views(world: Record, robots: Array, tables: Array, views: Array) -> None:
    """Copy each robot's sensed table to its view, and the first undelivered one to `world`."""
    world.out_of_reach_count = 0
    for i in range(len(robots)):
        robot, view = robots[i], views[i]
        view.table_x, view.table_y, view.lifted, view.held = robot.x, robot.y, False, False
        start, stop = 0, count_tables(world)
        if not is_lane_array(robots):  # a scalar can index `tables` directly
            start = max(0, extract_lane((view.table_index,), 0)[0])
            stop = start + 1
        for index in range(start, stop):
            _copy_table(view, tables[index], view.table_index == index)
        world.out_of_reach_count += ~robot.in_reach
    all_delivered = True
    for index in range(count_tables(world) - 1, -1, -1):
        table = tables[index]
        all_delivered &= table.delivered
        is_first = ~table.delivered | all_delivered
        _copy_table(world, table, is_first)
        world.carriers = where(is_first, table.carriers, world.carriers)
    world.delivered = all_delivered
    world.truncated = (world.tick >= world.max_cycles) & ~all_delivered


@inlined
def _compute_goal_distance(world: Record, table: Record) -> Any:
    return max(0, compute_distance(world.goal_x - table.table_x, world.goal_y - table.table_y) - 1)


@inlined
def update_tables(
    world: Record, robots: Array, cells: Array, origin: Any, scratch: Array, extension: Any
) -> tuple[Any, Any]:
    """Update the DERIVED fields of `world`, `robots` and `extension` = (tables, views).

    Return the shaping reward since the last call, and the fraction of tables newly delivered.
    """
    tables, views = extension
    find_neighbours(world, robots, scratch)
    for i in range(len(robots)):
        robots[i].obstacles = get_obstacle_neighbours(cells, origin + robots[i].cell)
        views[i].path_length_sum = 0
    delivery_count, progress = 0, 0.0
    for index in range(count_tables(world)):
        is_delivered = _compute_goal_distance(world, tables[index]) == 0
        delivery_count += is_delivered & ~tables[index].delivered
        tables[index].delivered = is_delivered
    _assign_robots(world, robots, tables, views)
    _update_views(world, robots, tables, views)
    if to_lane_bitmask((world.signal_range < UNLIMITED_RANGE) | (world.signal_dropout > 0)):
        _deliver_signals_by_pairs(world, robots)
    elif to_lane_bitmask(world.signals > 0):
        broadcast_signals(robots)
    if to_lane_bitmask(world.has_gate):
        update_gate(world, robots, cells, origin)
    for index in range(count_tables(world)):
        table = tables[index]
        previous_potential, is_present = table.potential, ~is_removed(world, table)
        if to_lane_bitmask(is_present):
            for i in range(len(robots)):
                robot = robots[i]
                distance = compute_distance(robot.x - table.table_x, robot.y - table.table_y)
                robot.path_length = max(0, distance - world.reach)
            to_goal = _compute_goal_distance(world, table)
            update_potential(world, table, index, robots, (cells, origin, scratch), to_goal)
            if to_lane_bitmask(world.has_individual_reward):
                for i in range(len(robots)):
                    length = min(robots[i].path_length, table.max_path_length)
                    views[i].path_length_sum += where(is_present, length, 0)
        table.potential = where(is_present, table.potential, 0)
        progress += table.shaping * (previous_potential - table.potential)
    return progress, delivery_count / count_tables(world)
