"""A batch of worlds: the arrays behind every env and the fused rollout."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.compiler.jit import kernel
from ...core.snapshot import Snapshot, SnapshotExtension
from ...core.streams import Purpose, derive_seed
from .generation.generator import SEARCH_NODE, WORLD_SPEC, generate_worlds, write_variants
from .generation.specs import build_blank_world, build_world_specs, describe_failure
from .grid import allocate_scratch
from .observation import write_observations
from .records import ROBOT, TABLE, UNLIMITED_RANGE, VIEW, WORLD
from .settings import WorldSettings
from .snapshot import take_snapshot
from .table_observation import write_table_observations
from .tables import can_hear


@kernel
def _observe_rows(
    worlds: Array,
    robots: Array,
    cells: Array,
    tables: Any,
    views: Any,
    scratch: Array,
    rows: Array,
    observations: Array,
) -> None:
    for i in range(len(rows)):
        row = rows[i]
        world = worlds[row]
        team = robots[row][: world.robot_count]
        write_observations(world, team, cells[row], scratch, observations[row])
        if tables is not None:
            extension = tables[row], views[row]
            write_table_observations(world, team, extension, scratch, observations[row])


@kernel
def _write_heard_pairs(worlds: Array, robots: Array, row: int, hears: Array) -> None:
    for i in range(len(hears)):
        for j in range(len(hears)):
            hears[i, j] = i != j and can_hear(worlds[row], robots[row, i], robots[row, j])


@kernel
def _derive_next_seeds(worlds: Array, rows: Array, seeds: Array) -> None:
    for i in range(len(rows)):
        seeds[i] = derive_seed(worlds[rows[i]].seed, Purpose.NEXT_EPISODE.value, 0)


def _reject_padding(settings: WorldSettings) -> None:
    if settings.is_padded:
        first, second, *_ = settings.variants_by_shape
        name = next(name for name, a, b in zip(first._fields, first, second, strict=True) if a != b)
        raise ValueError(
            f"the entries of level= differ in {name}, which only the envs support; "
            "use one entry at a time"
        )


class Worlds:
    """`count` worlds with the same settings. They are uninitialized until `start`."""

    def __init__(self, settings: WorldSettings, count: int, min_row_size: int = 0) -> None:
        self.settings = settings
        specs, *self._templates, row_size = build_world_specs(settings)
        # NumPy copies records field by field, and bytes all at once.
        self._specs, area = (
            specs.view(np.uint8).copy().view(WORLD_SPEC),
            self._templates[0].shape[1],
        )
        self._update_weights()
        self.records = np.zeros(count, WORLD)
        self.robots = np.zeros((count, settings.n_robots), ROBOT)
        self.cells = np.zeros((count, max(row_size, min_row_size)), np.uint8)
        self.tables: Any = None
        self.views: Any = None
        if settings.is_extended:
            self.tables = np.zeros((count, settings.n_tables), TABLE)
            self.views = np.zeros(self.robots.shape, VIEW)
        self.base_arrays = self.records, self.robots, self.cells
        self.scratch = allocate_scratch(self.cells)
        self._workspace = np.empty(area, np.uint8), np.empty(area, SEARCH_NODE), self.scratch

    @classmethod
    def from_seeds(cls, settings: WorldSettings, seeds: Array) -> "Worlds":
        """Generate a world for each of `seeds`, in which every robot and table is present."""
        _reject_padding(settings)
        worlds = cls(settings, len(seeds))
        worlds.start(np.arange(len(seeds)), seeds)
        return worlds

    def get_arrays(self) -> dict[str, Array]:
        """Return every array that has a row for each world, by name."""
        arrays = {"records": self.records, "robots": self.robots, "cells": self.cells}
        if self.settings.is_extended:
            arrays |= {"tables": self.tables, "views": self.views}
        return arrays

    def _hash_settings(self) -> Array:
        """Hash everything but `weights`, which do not affect an episode that has begun."""
        keywords = [variant.to_keywords() for variant in self.settings.variants]
        return np.frombuffer(hashlib.sha256(repr(keywords).encode()).digest(), np.uint8)

    def get_state(self, rows: Array) -> dict[str, Array]:
        """Return copies of `rows` of every array, and a hash of the settings."""
        state = {name: array[rows] for name, array in self.get_arrays().items()}
        return state | {"settings": self._hash_settings()}

    def set_state(self, rows: Array, state: Mapping[str, Array]) -> None:
        """Write a result of `get_state` to `rows`. If it is rejected, nothing changes."""
        if not isinstance(state, Mapping):
            raise TypeError(f"state must be a dict from get_state(), not {type(state).__name__}")
        if not np.array_equal(state.get("settings", ()), self._hash_settings()):
            raise ValueError("state is not from get_state() of an env with the same settings")
        arrays = self.get_arrays()
        for name, array in arrays.items():
            shape = len(rows), *array.shape[1:]
            if name not in state or (state[name].dtype, state[name].shape) != (array.dtype, shape):
                raise ValueError(
                    f"state[{name!r}] must have shape {shape}, with a row for each of "
                    f"{len(rows)} worlds, and come from this version of teamgp"
                )
        for name, array in arrays.items():
            array[rows] = state[name]

    def find_finished_rows(self) -> Array:
        return np.flatnonzero(self.records["delivered"] | self.records["truncated"])

    @property
    def layer_size(self) -> int:
        """The number of entries in an array of path lengths; see `grid.Layer`."""
        return int(self.records["layer_size"].max(initial=self._specs["world"]["layer_size"][0]))

    def update_settings(self, settings: WorldSettings) -> None:
        """Apply a new `max_cycles` immediately, and new weights from each world's next start."""
        limits = [variant.max_cycles for variant in settings.variants]
        if limits != self._specs["world"]["max_cycles"].tolist():  # then all are equal
            self._specs["world"]["max_cycles"] = self.records["max_cycles"] = settings.max_cycles
        self.settings = settings
        self._update_weights()

    def copy_with_settings(self, settings: WorldSettings) -> "Worlds":
        """Return the same episodes in a batch that generates its next worlds from `settings`."""
        worlds = Worlds(settings, len(self.records), self.cells.shape[1])
        worlds.copy_rows(np.arange(len(self.records)), self)
        return worlds

    def copy_rows(self, rows: Array, source: "Worlds") -> None:
        """Copy all worlds of `source`, whose rows of `cells` may be shorter, to `rows`."""
        targets = self.get_arrays() | {"cells": self.cells[:, : source.cells.shape[1]]}
        for name, array in source.get_arrays().items():
            targets[name][rows] = array

    def _update_weights(self) -> None:
        if self.settings.listed:
            cumulative = np.cumsum(np.divide(self.settings.weights, max(self.settings.weights)))
            self._specs["cumulative_weight"] = cumulative / cumulative[-1]

    def start(self, rows: Array, seeds: Array) -> None:
        """Generate the worlds of `seeds` in `rows`."""
        inputs = self._specs, *self._templates
        generated_count = generate_worlds(
            self.base_arrays, self.tables, self.views, rows, seeds, inputs, self._workspace
        )
        if generated_count < len(rows):
            variant = self.records["variant"][rows[generated_count]]
            settings, spec = self.settings.variants[variant], self._specs[variant]
            raise ValueError(describe_failure(settings, spec, seeds[generated_count]))

    def derive_next_seeds(self, rows: Array) -> Array:
        """Return the seeds that an unseeded reset of `rows` uses."""
        seeds = np.empty(len(rows), np.int64)
        _derive_next_seeds(self.records, rows, seeds)
        return seeds

    def observe(self, rows: Array, observations: Array) -> Array:
        """Write the flat observations of `rows` to the same rows of `observations`."""
        worlds, robots, cells = self.base_arrays
        _observe_rows(
            worlds, robots, cells, self.tables, self.views, self.scratch, rows, observations
        )
        return observations

    def snapshot(self, row: int) -> Snapshot:
        """Return an immutable copy of the world in `row`."""
        robot_count = self.settings.n_robots
        if self.settings.listed:
            robot_count = int(self.records["robot_count"][row])
        if self.tables is None:
            return take_snapshot(self.base_arrays, row, robot_count, None)
        fields = self.records[["table_count", "has_senders_block", "sensor_range", "signal_range"]]
        table_count, sender_offsets, *limits = fields[row].tolist()
        tables, views = self.tables[row, :table_count].copy(), self.views[row, :robot_count].copy()
        sensor_range, signal_range = (
            None if limit == UNLIMITED_RANGE else limit for limit in limits
        )
        hears = np.empty((robot_count, robot_count), np.bool_)
        _write_heard_pairs(self.records, self.robots, row, hears)
        extension = SnapshotExtension(
            tables, views, sensor_range, signal_range, sender_offsets, hears
        )
        return take_snapshot(self.base_arrays, row, robot_count, extension)

    def get_agent_mask(self) -> Array:
        """Return which robots are present, with shape (worlds, robots)."""
        mask: Array = np.arange(self.robots.shape[1]) < self.records["robot_count"][:, None]
        return mask


def choose_variants(settings: WorldSettings, seeds: Array) -> Array:
    """Return, for each of `seeds`, the index in `settings.variants` that it selects."""
    variants = np.empty(len(seeds), np.int64)
    write_variants(Worlds(settings, 0)._specs, np.asarray(seeds, np.int64), variants)
    return variants


def make_blank_world(settings: WorldSettings) -> Array:
    """An array of one WORLD that holds the settings, for `read_observation` to fill in."""
    return build_blank_world(settings)


def validate_generation(settings: WorldSettings) -> None:
    """Generate a world of each level or map, so that infeasible settings raise immediately."""
    for variant in settings.variants:
        Worlds.from_seeds(variant, np.zeros(1, np.int64))
