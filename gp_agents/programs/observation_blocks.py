"""Determines which optional blocks a flat observation has."""

import math
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...envs.transport.observation import OBSERVATION_SIZE, make_observation_layout
from ...envs.transport.settings import LEVELS, MAX_SIGNALS, WorldSettings, make_world_settings

_COMMON = make_observation_layout(scouts=False, signals=0, gate=False, view=1)
_GATE_SIZE = make_observation_layout(False, 0, True, 1)["gate"].stop - OBSERVATION_SIZE


class ObservationBlocks(NamedTuple):
    """The fields of WORLD that `read_observation` needs."""

    has_scouts: bool = False
    signals: int = 0
    has_gate_block: bool = False
    has_tables_block: bool = False
    table_count: int = 0
    has_senders_block: bool = False
    observation_size: int = 0
    """It locates the last two blocks."""

    @classmethod
    def from_settings(cls, settings: WorldSettings) -> "ObservationBlocks":
        layout = settings.observation_layout
        tables = "tables" in layout, settings.n_tables * ("tables" in layout)
        return cls(
            "scout" in layout,
            settings.signals,
            "gate" in layout,
            *tables,
            "senders" in layout,
            settings.observation_size,
        )


def infer_observation_blocks(
    observations: Array, settings: WorldSettings | None, recorded: WorldSettings | None = None
) -> ObservationBlocks:
    """Return the blocks of an episode's first `observations`, preferably from the env's `settings`.

    The blocks `tables` and `senders` cannot be inferred from values. Without `settings`, they are
    those of the `recorded` settings or of a level, if the size matches.
    """
    if (size := observations.shape[-1]) <= OBSERVATION_SIZE:
        return ObservationBlocks()
    if settings and settings.observation_size == size:
        return ObservationBlocks.from_settings(settings)
    if (
        recorded
        and recorded.observation_size == size
        and (recorded.is_extended or recorded.is_padded)
    ):
        return ObservationBlocks.from_settings(recorded)
    if blocks := _infer_from_values(observations.reshape(-1, size)):
        return blocks
    for level in map(make_world_settings, LEVELS):
        if level.is_extended and level.observation_size == size:
            return ObservationBlocks.from_settings(level)
    raise ValueError(
        f"these observations of shape {observations.shape} do not begin an episode of "
        "table transport with one visible table; pass the env to reset(env=env)"
    )


def _infer_from_values(rows: Array) -> ObservationBlocks | None:
    """At first, no signal has been heard, and only the gate's block has values other than 0 and 1.

    Return None if `rows` contradict that, or if a robot senses no table.
    """
    # The other blocks together are shorter than the difference between two window sizes.
    radius = (math.isqrt((rows.shape[1] - OBSERVATION_SIZE) // 2) - 1) // 2
    window_size = 2 * (2 * radius + 1) ** 2 if radius > 1 else 0
    blocks, window = np.hsplit(
        rows[:, OBSERVATION_SIZE:], [rows.shape[1] - OBSERVATION_SIZE - window_size]
    )
    senses_table, senses_goal = (
        rows[:, _COMMON[name]].any(axis=1) | rows[:, _COMMON[f"{name}_near"]].any(axis=1)
        for name in ("table", "goal")
    )
    if (window % 1).any() or not senses_table.all():
        return None
    scouts = bool(blocks.size and np.array_equal(blocks[:, 0], senses_goal))
    gate = bool((blocks % 1).any())
    signals = blocks.shape[1] - scouts - _GATE_SIZE * gate
    if not 0 <= signals <= MAX_SIGNALS or blocks[:, scouts : scouts + signals].any():
        return None
    return ObservationBlocks(scouts, signals, gate)
