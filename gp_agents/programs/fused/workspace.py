"""The memory in which episodes are played: scalar records, or blocks with a record per lane."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ....core.arrays import Array, allocate_aligned
from ....core.compiler.blocks import make_block_dtype
from ....envs.transport.records import ROBOT, TABLE, VIEW, WORLD
from ..language.state import PROGRAM_STATE
from .counters import COUNTERS, ROBOT_COUNTS

CURRENT, SAVED, PHASE_START = 0, 1, 2
"""The rows of a workspace's arrays. `cycles.py` explains SAVED; only bodies have the third."""
MAX_PERIOD = 16
_REWARD = np.dtype([("reward", np.float64)])


class Workspace(NamedTuple):
    counters: Array
    worlds: Array
    bodies: Array
    """By row and robot, as are the next two."""
    states: Array
    robot_counts: Array
    """Has no columns unless the caller requests counts per robot."""
    rewards: Array
    """The reward of each tick since the state was saved."""
    tables: Any
    """By row and table. It is None, as is the next, unless the settings have `is_extended`."""
    views: Any
    """By robot."""


@lru_cache(maxsize=256)
def get_workspace_arrays(
    thread_id: int, n_robots: int, counted_robots: int, table_count: int, lane_count: int | None
) -> tuple[Any, Any]:
    """Return the arrays of a `Workspace`, and zeroed records from which to start episodes.

    They are cached for each thread, because allocating them holds the GIL. `table_count` is 0
    for worlds without TABLE records.
    """
    shapes = [
        (COUNTERS, [2]),
        (WORLD, [2]),
        (ROBOT, [3, n_robots]),
        (PROGRAM_STATE, [2, n_robots]),
        (ROBOT_COUNTS, [2, counted_robots]),
        (_REWARD, [MAX_PERIOD]),
        (TABLE, [2, table_count]),
        (VIEW, [n_robots]),
    ]
    arrays: list[Any] = [
        allocate_aligned(
            *shape, dtype=make_block_dtype(record, lane_count) if lane_count else record
        )
        for record, shape in shapes
    ]
    if not table_count:
        arrays[-2:] = None, None
    return tuple(arrays), tuple(np.zeros(1, t) for t in (COUNTERS, PROGRAM_STATE, ROBOT_COUNTS))
