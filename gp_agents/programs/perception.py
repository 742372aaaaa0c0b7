"""Selects a robot's table and finds its sender, where the settings have `is_extended`.

It runs before the interpreter in each tick: on the worlds' records in the fused rollout, and on
records decoded from the observation in the policy.
"""

from typing import Any

import numpy as np

from ...core.arrays import Array, Record
from ...core.compiler.jit import helper, inlined
from ...core.compiler.lanes import bit_length, to_lane_bitmask, where
from ...core.compiler.memory import get_record_view
from ...envs.transport.grid import compute_distance
from ...envs.transport.observation import (
    TABLE_ENTRY,
    TABLE_SIZE,
    decode_offset,
    locate_tables_block,
)
from ...envs.transport.records import MAX_TABLES
from ...envs.transport.tables import can_hear, is_removed
from .jump_table import START_ROW
from .language.state import NEVER, Selection

_COUNT_SCALE = 1024
"""Converts observed fractions of the team to integers in the same order, for any team size."""
_HELD_PENALTY = 2**20
"""Exceeds the difference between any two tables' ranks."""


@inlined
def _rank_table(selection: Any, table: Record, index: int, distance: Any, assigned: Any) -> Any:
    """The table of lowest rank is selected."""
    rank = where((selection == Selection.BUSIEST.value) & (assigned > 0), -assigned, distance)
    rank = where(selection == Selection.LARGEST.value, -table.carriers, rank)
    return where(selection == Selection.SMALLEST.value, table.carriers * MAX_TABLES - index, rank)


@inlined
def _select_table(
    state: Record, world: Record, view: Record, body: Record, tables: Array, team_size: int
) -> None:
    """Replace the nearest table in `view` by the one that `state.selection` prefers."""
    nearest_index, best_rank, has_surplus = view.table_index, NEVER, False
    for index in range(len(tables)):
        table = tables[index]
        distance = compute_distance(table.table_x - body.x, table.table_y - body.y)
        assigned = team_size - table.out_of_reach_count
        rank = _rank_table(state.selection, table, index, distance, assigned)
        rank += where(table.held & (nearest_index != index), _HELD_PENALTY, 0)
        is_best = (rank < best_rank) & (distance <= world.sensor_range) & ~is_removed(world, table)
        best_rank = where(is_best, rank, best_rank)
        has_surplus = where(is_best, assigned > table.carriers, has_surplus)
        view.table_index = where(is_best, index, view.table_index)
        view.table_x = where(is_best, table.table_x, view.table_x)
        view.table_y = where(is_best, table.table_y, view.table_y)
        view.held = where(is_best, table.held, view.held)
    # Observations have `lifted` only for the nearest table.
    view.lifted = where(view.table_index == nearest_index, view.lifted, view.held)
    state.has_surplus = has_surplus & world.has_tables_block


@inlined
def _track_table(state: Record, view: Record) -> None:
    """On a change to a table that is not lifted, reset IF-STUCK and return to homing."""
    is_new = (view.table_index != state.table_index) & ~view.lifted
    state.table_index = view.table_index
    state.min_distance = where(is_new, NEVER, state.min_distance)
    restarts = is_new & (state.tree_start != state.homing_start) & (state.homing_ticks_left > 0)
    state.herding &= ~restarts
    state.tree_start = where(restarts, state.homing_start, state.tree_start)
    state.jump = where(restarts, START_ROW, state.jump)


@inlined
def _find_sender(state: Record, world: Record, robots: Array, receiver_index: int) -> None:
    """Ties between senders go to the lowest cell, as in the observation's block `senders`."""
    receiver, best_distance, best_cell = robots[receiver_index], NEVER, 0
    lowest_bit = where(world.has_senders_block, receiver.heard & -receiver.heard, 0)
    state.sender_dx, state.sender_dy = 0, 0
    for j in range(len(robots) if to_lane_bitmask(lowest_bit != 0) else 0):
        sender = robots[j]
        dx, dy = sender.x - receiver.x, sender.y - receiver.y
        distance = compute_distance(dx, dy)
        is_best = (distance < best_distance) | (distance == best_distance) & (
            sender.cell < best_cell
        )
        is_best &= (lowest_bit >> (sender.signal - 1 & 31) & 1 != 0) & (distance > 0)
        is_best &= can_hear(world, receiver, sender)
        best_distance = where(is_best, distance, best_distance)
        best_cell = where(is_best, sender.cell, best_cell)
        state.sender_dx = where(is_best, dx, state.sender_dx)
        state.sender_dy = where(is_best, dy, state.sender_dy)


@inlined
def perceive_world(states: Array, world: Record, robots: Array, tables: Any, views: Any) -> None:
    """Overwrite each robot's table in `views`, which `advance_world` does not read."""
    if tables is not None:
        for i in range(len(robots)):
            _select_table(states[i], world, views[i], robots[i], tables, len(robots))
            _track_table(states[i], views[i])
            _find_sender(states[i], world, robots, i)


@helper
def perceive_observation(
    state: Record, world: Record, body: Record, tables: Array, row: Array
) -> None:
    """Complete `read_observation` for `row`. `tables` is scratch, and `world` is the view."""
    start = locate_tables_block(world)
    for index in range(len(tables)):
        table, entry = tables[index], get_record_view(row, start + TABLE_SIZE * index, TABLE_ENTRY)
        table.table_x, table.table_y = decode_offset(entry.x, entry.y)
        table.carriers = round(entry.required * _COUNT_SCALE)
        table.out_of_reach_count = _COUNT_SCALE - round(entry.assigned * _COUNT_SCALE)
        table.held, table.delivered = entry.assigned >= entry.required, entry.sensed < 0.5
    _select_table(state, world, world, body, tables, _COUNT_SCALE)
    _track_table(state, world)
    state.sender_dx, state.sender_dy = 0, 0
    if world.has_senders_block and body.heard:
        lowest_signal = bit_length(body.heard & -body.heard)
        offset = len(row) - 2 * (np.int64(world.signals) - lowest_signal + 1)
        state.sender_dx, state.sender_dy = decode_offset(row[offset], row[offset + 1])
