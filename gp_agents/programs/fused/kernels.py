"""The two kernels that play episodes: in lanes, or sequentially.

Episodes are indexed row by row in a table of teams by worlds. Both kernels play from index `first`
until `results` is full, and both run `_play_tick`, so they give the same results.
Numba compiles each separately for worlds whose `tables` and `views` are None.
"""

from typing import Any

import numpy as np

from ....core.arrays import Array, Record
from ....core.compiler.blocks import as_blocks, load_record, make_field_store, store_record
from ....core.compiler.jit import inlined, kernel
from ....core.compiler.lanes import bit_length, to_lane_bitmask, where
from ....core.compiler.memory import get_item_or
from ....core.records import list_persistent_fields
from ....envs.transport.records import ROBOT_FIELDS, WORLD_FIELDS
from ....envs.transport.rules import advance_world, is_over, set_robot_action
from ..interpreter import resolve_move, run_until_moves
from ..language.state import PROGRAM_FIELDS, start_program
from ..perception import perceive_world
from .counters import (
    compute_delivered_fraction,
    count_robot_tick,
    count_tick,
    end_episode,
    end_homing,
    is_carrying,
)
from .cycles import matches_saved_state, save_state, skip_cycles
from .workspace import CURRENT, MAX_PERIOD, PHASE_START, Workspace

Arrays = tuple[Array, ...]
Options = tuple[int, int]
"""`switch_after`, and the `signal_count` of the program state."""
_store_world, _store_body, _store_state = (
    make_field_store(list_persistent_fields(fields))
    for fields in (WORLD_FIELDS, ROBOT_FIELDS, PROGRAM_FIELDS)
)
_store_position = make_field_store(("x", "y"))


@inlined
def _play_tick(
    table: Arrays, space: Workspace, cells: Array, scratch: Array, ticks_since_save: Any
) -> Any:
    """Play a tick, and skip cycles if the episode repeats. Return the new `ticks_since_save`."""
    if ticks_since_save == MAX_PERIOD:
        save_state(space)
        ticks_since_save = 0
    counters, world, robots = space.counters[CURRENT], space.worlds[CURRENT], space.bodies[CURRENT]
    states, views = space.states[CURRENT], space.views
    tables, any_herding = get_item_or(space.tables, CURRENT, None), False
    perceive_world(states, world, robots, tables, views)
    run_until_moves(table, states, world, views, robots, None)
    for i in range(len(robots)):
        move = resolve_move(table, states[i], world, get_item_or(views, i, world), robots[i])
        signal = states[i].signal
        set_robot_action(world, robots[i], move, where(signal > world.signals, 0, signal))
        any_herding |= states[i].herding
    end_homing(any_herding, counters, world, robots, space.bodies[PHASE_START])
    advance_world(world, robots, cells, counters.origin, scratch, tables, views)
    count_tick(counters, world)
    for i in range(space.robot_counts.shape[1]):
        carries = is_carrying(world, robots, tables, views, i)
        count_robot_tick(space.robot_counts[CURRENT, i], robots[i], carries)
    space.rewards[ticks_since_save].reward = world.reward
    is_periodic = matches_saved_state(space, ticks_since_save + 1)
    if to_lane_bitmask(is_periodic):
        skip_cycles(space, ticks_since_save + 1, is_periodic)
    return ticks_since_save + 1


@inlined
def _initialize_state(
    state: Record, world: Record, robots: Array, robot_id: int, trees: Array, options: Options
) -> None:
    """`trees` has a row for each robot, or one for all."""
    start_program(state, world.seed, robot_id, trees[min(robot_id, len(trees) - 1)], options[0])
    state.bearing, state.signal_count = robots[robot_id].heading, options[1]


@inlined
def _finish_episodes(space: Workspace) -> None:
    counters, world, bodies = space.counters[CURRENT], space.worlds[CURRENT], space.bodies
    end_episode(is_over(world), counters, world, bodies[CURRENT], bodies[PHASE_START])
    tables = get_item_or(space.tables, CURRENT, None)
    counters.episode.delivered_fraction = compute_delivered_fraction(world, tables)


@kernel
def play_in_lanes(
    table: Arrays,
    tree_starts: Array,
    options: Options,
    world_arrays: Arrays,
    tables: Any,
    views: Any,
    arrays: Arrays,
    zeroed: Arrays,
    scratch: Array,
    results: Arrays,
    first: int,
    lane_episodes: Array,
) -> None:
    """A lane whose episode ends starts the next. `lane_episodes` has each lane's episode."""
    (worlds, robots, cells), (episodes, robot_counts) = world_arrays, results
    space = Workspace(
        as_blocks(arrays[0]),
        as_blocks(arrays[1]),
        as_blocks(arrays[2]),
        as_blocks(arrays[3]),
        as_blocks(arrays[4]),
        as_blocks(arrays[5]),
        as_blocks(arrays[6]),
        as_blocks(arrays[7]),
    )
    initial_counters, initial_state, initial_counts = zeroed[0][0], zeroed[1][0], zeroed[2][0]
    counters, world = space.counters[CURRENT], space.worlds[CURRENT]
    # `vacant` and `busy` have a bit for each lane.
    vacant, busy = (1 << len(lane_episodes)) - 1, 0
    started, ticks_since_save = 0, np.int64(MAX_PERIOD)
    while True:
        while vacant:
            lane = bit_length(vacant) - 1
            vacant ^= 1 << lane
            if busy >> lane & 1:
                load_record(counters.episode, lane, episodes[lane_episodes[lane]])
                for i in range(robot_counts.shape[1]):
                    counts = robot_counts[lane_episodes[lane], i]
                    load_record(space.robot_counts[CURRENT, i], lane, counts)
            # With no episode left to start, a lane replays the last one and discards the result.
            busy = busy & ~(1 << lane) | (started < len(episodes)) << lane
            lane_episodes[lane], started = min(started, len(episodes) - 1), started + 1
            team, case = divmod(first + lane_episodes[lane], len(worlds))
            initial_counters.origin, initial_counters.homing = case * cells.shape[1], True
            store_record(counters, lane, initial_counters)
            _store_world(world, lane, worlds[case])
            for i in range(robots.shape[1]):
                _store_body(space.bodies[CURRENT, i], lane, robots[case, i])
                _store_position(space.bodies[PHASE_START, i], lane, robots[case, i])
                trees = tree_starts[team]
                _initialize_state(initial_state, worlds[case], robots[case], i, trees, options)
                _store_state(space.states[CURRENT, i], lane, initial_state)
            for i in range(robot_counts.shape[1]):
                store_record(space.robot_counts[CURRENT, i], lane, initial_counts)
            if tables is not None:
                for i in range(tables.shape[1]):
                    store_record(space.tables[CURRENT, i], lane, tables[case, i])
                for i in range(views.shape[1]):
                    store_record(space.views[i], lane, views[case, i])
        if not busy:
            return
        ticks_since_save = _play_tick(table, space, cells, scratch, ticks_since_save)
        vacant = to_lane_bitmask(is_over(world)) & busy
        if vacant:
            _finish_episodes(space)


@kernel
def play_sequentially(
    table: Arrays,
    tree_starts: Array,
    options: Options,
    world_arrays: Arrays,
    tables: Any,
    views: Any,
    arrays: Arrays,
    zeroed: Arrays,
    scratch: Array,
    results: Arrays,
    first: int,
) -> None:
    """Faster for few episodes, and for many robots, which lanes would compare in pairs."""
    (worlds, robots, cells), (episodes, robot_counts) = world_arrays, results
    space = Workspace(*arrays)
    counters, world = space.counters[CURRENT], space.worlds[CURRENT]
    for episode in range(len(episodes)):
        team, case = divmod(first + episode, len(worlds))
        space.counters[CURRENT], space.worlds[CURRENT] = zeroed[0][0], worlds[case]
        counters.homing = True
        for i in range(robots.shape[1]):
            space.bodies[CURRENT, i] = space.bodies[PHASE_START, i] = robots[case, i]
            space.states[CURRENT, i] = zeroed[1][0]
            state, trees = space.states[CURRENT, i], tree_starts[team]
            _initialize_state(state, worlds[case], robots[case], i, trees, options)
        for i in range(robot_counts.shape[1]):
            space.robot_counts[CURRENT, i] = zeroed[2][0]
        if tables is not None:
            for i in range(tables.shape[1]):
                space.tables[CURRENT, i] = tables[case, i]
            for i in range(views.shape[1]):
                space.views[i] = views[case, i]
        ticks_since_save = np.int64(MAX_PERIOD)
        while not is_over(world):
            ticks_since_save = _play_tick(table, space, cells[case], scratch, ticks_since_save)
        _finish_episodes(space)
        episodes[episode] = counters.episode
        for i in range(robot_counts.shape[1]):
            robot_counts[episode, i] = space.robot_counts[CURRENT, i]
