"""Plays whole episodes of many teams, in chunks that run in parallel."""

import threading
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.compiler.jit import has_cpu_feature
from ....core.compiler.workers import compile_for_arguments
from ....core.threads import run_parallel
from ....envs.transport.grid import allocate_scratch
from ....envs.transport.settings import WorldSettings, make_world_settings
from ....envs.transport.worlds import Worlds
from ...genome.teams import Teams
from ..custom import raise_if_failed
from ..jump_table import JumpTable
from ..language.state import NEVER
from .counters import EPISODE, ROBOT_COUNTS
from .kernels import play_in_lanes, play_sequentially
from .workspace import get_workspace_arrays

LANES = 32 if has_cpu_feature("avx512f") else 16
"""Without AVX-512's registers, more lanes are slower. The results are the same."""
_MAX_ROBOT_TICKS_PER_CHUNK = 4_000_000
_MAX_NODES_PER_CHUNK = 100_000
"""The approximate limit on the rows of a chunk's jump table, which may always hold two teams."""


def prefers_lanes(episode_count: int, n_robots: int) -> bool:
    """Whether playing in lanes is faster than playing the episodes sequentially.

    A tick in lanes costs the same however few are filled, and its cost per robot grows with
    `n_robots`. The right-hand side is that cost, measured in ticks of a single world.
    """
    return min(episode_count, LANES) > 5 + n_robots / 6


def _make_arguments(
    table: JumpTable,
    options: tuple[int, int],
    worlds: Worlds,
    results: tuple[Array, Array],
    first: int,
    lane_count: int | None,
) -> tuple[Any, ...]:
    """Return the arguments of `play_in_lanes`, or without `lane_count` of `play_sequentially`."""
    table_count = 0 if worlds.tables is None else worlds.tables.shape[1]
    record_counts = worlds.settings.n_robots, results[1].shape[1], table_count
    return (
        *(table.arrays, table.tree_starts, options),
        *(worlds.base_arrays, worlds.tables, worlds.views),
        *get_workspace_arrays(threading.get_ident(), *record_counts, lane_count),
        *(allocate_scratch(worlds.cells), results, first % len(worlds.records)),
        *([np.empty(lane_count, np.int64)] if lane_count else []),
    )


def compile_lanes_kernel(level: str) -> None:
    """Compile `play_in_lanes` for `level`, but not the kernels that fill its arguments."""
    jumps, tree_starts, rows = (np.empty((1,) * axes, np.int32) for axes in (2, 3, 1))
    table = JumpTable(jumps, np.empty(1, np.bool_), tree_starts, rows, rows)
    worlds = Worlds(make_world_settings(level), 1)
    results = np.empty(1, EPISODE), np.empty((1, 0), ROBOT_COUNTS)
    compile_for_arguments(play_in_lanes, _make_arguments(table, (0, 0), worlds, results, 0, LANES))


def play_teams(
    teams: Teams,
    switch_after: int | None,
    worlds: Worlds,
    jobs: int,
    counts_robots: bool = False,
    signal_count: int | None = None,
) -> tuple[Array, Array]:
    """Play every team in every world. Return EPISODE and ROBOT_COUNTS records by team and world.

    The latter have a last axis by robot, which is empty unless `counts_robots`. `signal_count` is
    that of the action space, by default the worlds'.
    """
    n_robots, world_count = worlds.settings.n_robots, len(worlds.records)
    episodes = np.empty(len(teams) * world_count, EPISODE)
    counts = np.empty((len(episodes), n_robots * counts_robots), ROBOT_COUNTS)
    # Lanes address their world's cells by a 32-bit index.
    uses_lanes = prefers_lanes(len(episodes), n_robots) and worlds.cells.size < 2**31
    lane_count = LANES if uses_lanes else None
    signal_count = signal_count or worlds.settings.signals
    options = NEVER if switch_after is None else switch_after, signal_count

    def play_chunk(first: int, last: int) -> None:
        team_range = slice(first // world_count, -(-last // world_count))
        table = JumpTable.from_teams(teams if len(teams) == 1 else teams.select(team_range))
        results = episodes[first:last], counts[first:last]
        kernel: Any = play_in_lanes if lane_count else play_sequentially
        kernel(*_make_arguments(table, options, worlds, results, first, lane_count))
        raise_if_failed(table.arguments)

    max_size = world_count * max(1, _MAX_NODES_PER_CHUNK // teams.sizes.max())
    chunk_size = choose_chunk_size(len(episodes), max_size, worlds.settings, jobs)
    run_parallel(play_chunk, len(episodes), chunk_size, jobs)
    shape = len(teams), world_count
    return episodes.reshape(shape), counts.reshape(*shape, counts.shape[1])


def choose_chunk_size(count: int, max_size: int, settings: WorldSettings, jobs: int) -> int:
    """Split `count` episodes into few, equal chunks per job: lanes idle at each chunk's end."""
    width = LANES if prefers_lanes(count, settings.n_robots) else 1
    robot_ticks = settings.n_robots * settings.max_cycles
    max_size = max(1, min(max_size, max(width, _MAX_ROBOT_TICKS_PER_CHUNK // robot_ticks)))
    rounds = max(1, -(-count // (max_size * jobs)))
    return min(max_size, max(4 * width, -(-count // (rounds * jobs))))
