"""Kernels that run robot programs one tick at a time, on observations."""

import numpy as np

from ...core.arrays import Array
from ...core.compiler.jit import kernel
from ...envs.transport.observation import read_observation
from ...envs.transport.records import MAX_TABLES, ROBOT, TABLE, WORLD
from .custom import has_failed
from .interpreter import resolve_move, run_until_moves
from .language.state import start_program
from .perception import perceive_observation

DECODED = np.dtype([("world", WORLD), ("body", ROBOT), ("tables", TABLE, MAX_TABLES)], align=True)
"""A decoded observation. It is one record, since each record argument slows a kernel's call."""


@kernel
def start_programs(
    states: Array, envs: Array, seeds: Array, robot_ids: Array, trees: Array, switch_after: int
) -> None:
    """Initialize the zeroed rows `envs` of `states`, which has a column for each of `robot_ids`."""
    for i in range(len(envs)):
        for column in range(states.shape[1]):
            state, robot_id = states[envs[i], column], robot_ids[column]
            start_program(state, seeds[i], robot_id, trees[robot_id % len(trees)], switch_after)


@kernel
def step_programs(
    jumps: Array,
    used: Array,
    addresses: Array,
    arguments: Array,
    states: Array,
    observations: Array,
    decoded: Array,
    log: Array,
    moves: Array,
) -> bool:
    """Write each robot's move to `moves`. `decoded` is one DECODED record, used as scratch.

    Return False if a custom primitive raised, or, with `states` unchanged, if a value in
    `observations` is outside [-1, 1].
    """
    # Python passes the table's arrays separately, which is faster than passing a tuple.
    table, is_invalid = (jumps, used, addresses, arguments), False
    for value in observations.flat:
        is_invalid |= not abs(value) <= 1
    if is_invalid:
        return False
    world, body = decoded[0].world, decoded[0].body
    tables = decoded[0].tables[: world.table_count]
    for env in range(states.shape[0]):
        for column in range(states.shape[1]):
            state = states[env, column]
            read_observation(observations[env, column], world, body)
            state.signal_count = world.signals
            if world.has_tables_block or world.has_senders_block:
                perceive_observation(state, world, body, tables, observations[env, column])
            if not state.has_heading:
                state.bearing, state.has_heading = body.heading, True
            run_until_moves(table, (state,), world, None, (body,), log)
            moves[env, column] = resolve_move(table, state, world, world, body)
    return not has_failed(arguments)
