"""Converts settings to the inputs of `generate_worlds`: everything that is not random."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ....core.arrays import Array
from ..flood import UNREACHABLE
from ..grid import OBSTACLE, Layer
from ..maps import Map
from ..records import DROPOUT_SCALE, TABLE, UNLIMITED_RANGE
from ..rules import SHAPING
from ..settings import WorldSettings
from ..terrain import GATE, NO_GOAL, NO_START, RESERVED
from .generator import UNPLACED, WORLD_SPEC

_DISCONNECTED = "the map is disconnected; robots, goal and plate each need a path to the table"


class WorldSpecs(NamedTuple):
    """Each array has a row for each of the settings' variants."""

    records: Array
    base_grids: Array
    """The flag grid that generation starts from."""
    start_positions: Array
    """The robots' positions, or UNPLACED."""
    tables: Array
    """TABLE records as they are before anything is drawn."""
    row_size: int
    """The bytes that a world needs in `cells`."""


@lru_cache(maxsize=16)
def build_world_specs(settings: WorldSettings) -> WorldSpecs:
    variants, area = settings.variants, (settings.width + 2) * (settings.height + 2)
    layer_size = -(-area // 64) * 64
    records = np.zeros(len(variants), WORLD_SPEC)
    base_grids = np.zeros((len(variants), area), np.uint8)
    positions = np.full((len(variants), settings.n_robots, 2), UNPLACED, np.int32)
    tables = np.zeros((len(variants), settings.n_tables), TABLE)
    records["world"]["variant"] = range(len(variants))
    records["world"]["layer_size"] = layer_size
    shape_indices = {shape: index for index, shape in enumerate(settings.variants_by_shape)}
    records["world"]["shape_index"] = [shape_indices[variant.shape] for variant in variants]
    records["world"]["action_signals"] = settings.signals
    for i, variant in enumerate(variants):
        grid = base_grids[i, : (variant.height + 2) * (variant.width + 2)]
        grid = grid.reshape(variant.height + 2, -1)
        grid[[0, -1]] = grid[:, [0, -1]] = OBSTACLE
        _write_settings(variant, records[i])
        if variant.map:
            _write_map(variant, variant.map, records[i], grid[1:-1, 1:-1], positions[i])
        _write_tables(variant, tables[i, : variant.n_tables])
    layer_count = Layer.GATE + 1 if settings.gate else 1
    if any(variant.uses_path_lengths for variant in variants):
        layer_count = Layer.TO_TABLE + 2 * settings.n_tables
    return WorldSpecs(records, base_grids, positions, tables, layer_count * layer_size)


def _write_tables(settings: WorldSettings, tables: Array) -> None:
    tables["carriers"], tables["table_x"] = settings.table_carriers, UNPLACED
    tables["shaping"] = SHAPING / tables["carriers"] / len(tables) * settings.dense
    if settings.map and len(settings.map.tables):
        tables["table_x"], tables["table_y"] = settings.map.tables.T


def build_blank_world(settings: WorldSettings) -> Array:
    """Return an array of one WORLD that has the union's blocks, if `settings` is padded."""
    specs = build_world_specs(settings).records[:1].copy()
    if settings.is_padded:
        _write_settings(settings, specs[0])
    world: Array = specs["world"].copy()
    return world


def _write_settings(settings: WorldSettings, spec: np.void) -> None:
    world = spec["world"]
    world["robot_count"], world["observation_size"] = settings.n_robots, settings.observation_size
    world["has_individual_reward"] = settings.reward == "individual"
    for name in ("width", "height", "reach", "max_cycles", "signals", "has_tables_block"):
        world[name] = getattr(settings, name)
    for name in ("sensor_range", "signal_range"):
        world[name] = UNLIMITED_RANGE if (limit := getattr(settings, name)) is None else limit
    world["signal_dropout"] = round(settings.signal_dropout * DROPOUT_SCALE)
    world["carriers"], world["table_count"] = settings.table_carriers[0], settings.n_tables
    world["has_senders_block"], world["has_gate_block"] = settings.sender_offsets, settings.gate
    world["view_radius"], world["uses_path_lengths"] = settings.view, settings.uses_path_lengths
    world["shaping"] = SHAPING / settings.carriers if settings.dense else 0.0
    world["has_scouts"], world["has_gate"] = settings.scouts is not None, settings.gate
    has_spare_robots = settings.carriers < settings.n_robots
    needs_rules = settings.signals, settings.gate, settings.uses_path_lengths, has_spare_robots
    world["has_options"] = any(needs_rules)
    world["table_x"] = world["goal_x"] = UNPLACED
    world["last_conflict_tick"], world["max_path_length"] = -1, UNREACHABLE
    spec["scouts"] = settings.scouts or 0
    spec["min_goal_distance"] = max(2, max(settings.width, settings.height) // 4)
    spec["max_attempts"] = min(1000, 20 + 2**22 // ((settings.width + 2) * (settings.height + 2)))
    if not settings.map:
        spec["n_obstacles"], spec["rooms"] = settings.n_obstacles, settings.terrain == "rooms"


def _write_map(
    settings: WorldSettings, world_map: Map, spec: np.void, base_grid: Array, positions: Array
) -> None:
    world = spec["world"]
    spec["on_map"] = True
    base_grid[world_map.obstacles] = OBSTACLE
    base_grid[world_map.gate[:, 1], world_map.gate[:, 0]] = GATE
    base_grid[world_map.robots[:, 1], world_map.robots[:, 0]] = RESERVED
    base_grid[world_map.tables[:, 1], world_map.tables[:, 0]] = RESERVED
    positions[: len(world_map.robots)] = world_map.robots
    for name in ("table", "goal", "plate"):
        if position := getattr(world_map, name):
            world[f"{name}_x"], world[f"{name}_y"] = position
            base_grid[position[::-1]] = RESERVED
    if settings.gate:
        world["gate_x"], world["gate_y"] = middle = world_map.gate[len(world_map.gate) // 2]
        world["gate_radius"] = np.abs(world_map.gate - middle).max()
    if world_map.table and world_map.goal:
        spec["min_goal_distance"] = 2
    if world_map.is_complete:
        spec["max_attempts"] = 1
    if settings.gate or not world_map.is_complete:
        try:
            _mark_zones(world_map, base_grid)
            distance = _check_space(world_map, base_grid, settings.n_robots, settings.n_tables)
            spec["min_goal_distance"] = min(spec["min_goal_distance"], distance)
        except ValueError as error:
            raise ValueError(f"{world_map.source}: {error}") from None


def _mark_zones(world_map: Map, base_grid: Array) -> None:
    """Confine drawn objects to one component: the team on the plate's side, the goal beyond."""
    from scipy import ndimage  # slow to import, and few maps need it

    connectivity = np.ones((3, 3))
    components = ndimage.label(~world_map.obstacles, connectivity)[0]
    fixed = components[base_grid & RESERVED != 0]
    if len(set(fixed)) > 1:
        raise ValueError(_DISCONNECTED)
    largest = np.bincount(components.ravel(), minlength=2)[1:].argmax() + 1
    starts = goals = components == (fixed[0] if len(fixed) else largest)
    if world_map.plate:
        sides = ndimage.label(base_grid & (OBSTACLE | GATE) == 0, connectivity)[0]
        starts = sides == sides[world_map.plate[::-1]]
        beyond = goals & ~starts & (base_grid == 0)
        goals = beyond if beyond.any() else goals
        xs, ys = world_map.robots.T
        if len(xs) and not starts[ys, xs].any():
            raise ValueError("the gate can never open: every robot is cut off from the plate")
    base_grid[~starts] |= NO_START
    base_grid[~goals] |= NO_GOAL


def _check_space(world_map: Map, base_grid: Array, n_robots: int, n_tables: int) -> int:
    """Reject a map with no room for the objects that it omits. Return `min_goal_distance`."""
    starts, goals = (base_grid & ~np.uint8(other) == 0 for other in (NO_GOAL, NO_START))
    goal_competes = not world_map.goal and (starts & goals).any()
    required_count = (
        n_robots - len(world_map.robots) + n_tables - len(world_map.tables) + goal_competes
    )
    if required_count > starts.sum() or not (world_map.goal or goals.any()):
        raise ValueError(
            f"the map has too few connected free cells for n_robots={n_robots}, "
            f"n_tables={n_tables} and the goal"
        )
    tables, ends = (
        np.array([position[::-1]]) if position else np.argwhere(cells)
        for position, cells in ((world_map.table, starts), (world_map.goal, goals))
    )
    farthest = int(max(*tables.max(0) - ends.min(0), *ends.max(0) - tables.min(0)))
    if farthest < 2:
        raise ValueError("the map has no cells for the table and the goal at least 2 cells apart")
    return max(2, farthest // 2)


def describe_failure(settings: WorldSettings, spec: np.void, seed: int) -> str:
    """Return the error message for a `seed` for which `generate_worlds` failed."""
    if settings.map and settings.map.is_complete:
        return f"{settings.map.source}: {_DISCONNECTED}"
    if settings.n_tables > 1:
        return (
            f"{settings.map.source if settings.map else f'seed {seed}'}: found no connected world "
            f"in which each of n_tables={settings.n_tables} is far enough from the goal and has "
            f"room for its carriers, with n_obstacles={settings.n_obstacles}"
        )
    if settings.map:
        return (
            f"{settings.map.source}: found no cell for the table that is far enough from the goal "
            f"and has room for {settings.carriers} robots within reach"
        )
    return (
        f"no connected world with room at the table in {spec['max_attempts']:,} attempts for seed "
        f"{seed}; {settings.n_obstacles:,} obstacles are too many for size {settings.width}"
    )
