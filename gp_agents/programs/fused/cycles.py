"""Cycle detection. Most poor programs get stuck or loop, which determines the rest of the episode.

Every MAX_PERIOD ticks, the episode's state is copied from row CURRENT to row SAVED. If the state
later equals that copy, the ticks in between will repeat, so they are counted and not simulated.
"""

from typing import Any

import numpy as np

from ....core.compiler.jit import inlined
from ....core.compiler.lanes import cast, to_lane_bitmask, where
from ....envs.transport.records import is_same_robot_state, is_same_table_state, is_same_world_state
from ....envs.transport.rules import is_over
from ..language.state import is_same_program_state
from .counters import extrapolate_counters, extrapolate_robot_counts
from .workspace import CURRENT, SAVED, Workspace


@inlined
def _save_rows(array: Any) -> None:
    if array is not None:
        for i in range(array.shape[1]):
            array[SAVED, i] = array[CURRENT, i]


@inlined
def _matches_saved_tables(tables: Any, same: Any) -> Any:
    if tables is not None:
        for i in range(tables.shape[1]):
            same &= is_same_table_state(tables[CURRENT, i], tables[SAVED, i])
    return same


@inlined
def save_state(space: Workspace) -> None:
    space.counters[SAVED], space.worlds[SAVED] = space.counters[CURRENT], space.worlds[CURRENT]
    _save_rows(space.bodies)
    _save_rows(space.states)
    _save_rows(space.robot_counts)
    _save_rows(space.tables)


@inlined
def matches_saved_state(space: Workspace, period: int) -> Any:
    """Whether the state equals that of `period` ticks ago, with no random tie-break since."""
    world, saved = space.worlds[CURRENT], space.worlds[SAVED]
    # The tick test fails in a lane that has started an episode or skipped cycles since the save.
    same = (world.tick - saved.tick == period) & (world.last_conflict_tick < saved.tick)
    for i in range(space.bodies.shape[1]):  # a cheap test first, which usually fails
        same &= space.bodies[CURRENT, i].cell == space.bodies[SAVED, i].cell
    if not to_lane_bitmask(same):
        return same
    same &= is_same_world_state(world, saved)
    for i in range(space.bodies.shape[1]):
        same &= is_same_robot_state(space.bodies[CURRENT, i], space.bodies[SAVED, i])
        same &= is_same_program_state(space.states[CURRENT, i], space.states[SAVED, i])
    return _matches_saved_tables(space.tables, same) & ~is_over(world)


@inlined
def skip_cycles(space: Workspace, period: int, is_periodic: Any) -> None:
    """Skip whole cycles, up to the last tick or the tick `switch_after`."""
    world, states, counters = space.worlds[CURRENT], space.states[CURRENT], space.counters[CURRENT]
    ticks_left = world.max_cycles - world.tick - 1
    # With a `tables` block, robots can return to homing. All have the same `homing_ticks_left`.
    may_switch = ~states[0].herding | world.has_tables_block
    may_switch &= space.states[SAVED, 0].homing_ticks_left > 0
    ticks_left = where(may_switch, min(ticks_left, max(0, states[0].homing_ticks_left)), ticks_left)
    cycle_count = where(is_periodic, cast(ticks_left / period, np.int32), 0)
    returns, cycle = counters.episode.returns, 0
    while to_lane_bitmask(cycle < cycle_count):
        for i in range(period):  # sequentially, so that the sum rounds as the env's does
            returns = where(cycle < cycle_count, returns + space.rewards[i].reward, returns)
        cycle += 1
    counters.episode.returns = returns
    counters.episode.skipped_ticks += cycle_count * period
    extrapolate_counters(counters, space.counters[SAVED], cycle_count)
    counts = space.robot_counts
    for i in range(counts.shape[1]):
        extrapolate_robot_counts(counts[CURRENT, i], counts[SAVED, i], cycle_count)
    world.tick += cycle_count * period
    for i in range(len(states)):
        states[i].homing_ticks_left -= cycle_count * period
