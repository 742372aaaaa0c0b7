"""`state()`: a whole world as numbers in [0, 1], for centralised critics."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from ....core.arrays import Array, Record
from ....core.compiler.jit import inlined, kernel
from ....core.compiler.memory import get_item_or, get_typed_pointer
from ..grid import N_DIRECTIONS, OBSTACLE, get_closed_gate_offset, to_cell
from ..settings import WorldSettings
from ..worlds import Worlds
from .padding import Label

_ROBOT_SIZE = 2 + N_DIRECTIONS
_WORLD_SIZE = 7
_GATE_SIZE = 6
_TABLE_SIZE = 5


def get_grid_size(settings: WorldSettings) -> int:
    return settings.width * settings.height if settings.state == "full" else 0


def list_state_labels(settings: WorldSettings) -> list[Label]:
    """Label each value of the state that follows the grid."""
    robots, shape = range(settings.n_robots), settings.shape
    return [
        *(("robot", i, j) for i in robots for j in range(_ROBOT_SIZE)),
        *(("world", i) for i in range(_WORLD_SIZE)),
        *(("scout", i) for i in robots if shape.has_scouts),
        *(("signal", i, j) for i in robots for j in range(shape.signals)),
        *(("gate", i) for i in range(_GATE_SIZE * shape.gate)),
        *(("tables", i) for i in range(_TABLE_SIZE * shape.observed_tables)),
    ]


def get_state_size(settings: WorldSettings) -> int:
    return get_grid_size(settings) + len(list_state_labels(settings))


def make_state_space(settings: WorldSettings) -> Box:
    return Box(0, 1, (get_state_size(settings),), np.float32)


def compute_states(worlds: Worlds, rows: Array, size: int) -> Array:
    """Return the state of each world in `rows`. `size` comes from `get_state_size`."""
    states = np.empty((len(rows), size), np.float32)
    with_grid = worlds.settings.state == "full"
    _write_states(
        worlds.records, worlds.robots, worlds.cells, worlds.tables, rows, with_grid, states
    )
    return states


@inlined
def _write_grid(world: Record, cells: Array, state: Array) -> None:
    width, gate_offset = np.int64(world.width), get_closed_gate_offset(world)
    for y in range(world.height):
        row = get_typed_pointer(cells, to_cell(world, 0, y), np.uint8)
        written = get_typed_pointer(state, y * width, np.float32)
        for x in range(width):
            written[x] = (row[x] | row[gate_offset + x]) & OBSTACLE != 0


@inlined
def _write_objects(world: Record, robots: Array, tables: Any, state: Array) -> None:
    width, height, index = world.width, world.height, 0
    for i in range(len(state)):
        state[i] = 0
    for i in range(len(robots)):
        robot = robots[i]
        state[index], state[index + 1] = robot.x / width, robot.y / height
        state[index + 2 + robot.heading] = 1
        index += _ROBOT_SIZE
    state[index], state[index + 1] = world.table_x / width, world.table_y / height
    state[index + 2], state[index + 3] = world.goal_x / width, world.goal_y / height
    state[index + 4], state[index + 5] = world.lifted, world.held
    state[index + 6] = min(1.0, world.tick / world.max_cycles)
    index += _WORLD_SIZE
    if world.has_scouts:
        for i in range(len(robots)):
            state[index + i] = robots[i].scout
        index += len(robots)
    for i in range(len(robots)):
        if robots[i].signal:
            state[index + robots[i].signal - 1] = 1
        index += world.signals
    if world.has_gate:
        state[index], state[index + 1] = world.plate_x / width, world.plate_y / height
        state[index + 2], state[index + 3] = world.gate_x / width, world.gate_y / height
        state[index + 4], state[index + 5] = world.gate_open, world.through
        index += _GATE_SIZE
    if tables is not None:
        for i in range(world.table_count * world.has_tables_block):
            table = tables[i]
            state[index], state[index + 1] = table.table_x / width, table.table_y / height
            state[index + 2], state[index + 3] = table.lifted, table.held
            state[index + 4] = table.delivered
            index += _TABLE_SIZE


@kernel
def _write_states(
    worlds: Array,
    robots: Array,
    cells: Array,
    all_tables: Any,
    rows: Array,
    with_grid: bool,
    states: Array,
) -> None:
    for i in range(len(rows)):
        world, state = worlds[rows[i]], states[i]
        if with_grid:
            _write_grid(world, cells[rows[i]], state)
        team, tables = robots[rows[i]][: world.robot_count], get_item_or(all_tables, rows[i], None)
        _write_objects(world, team, tables, state[with_grid * world.width * world.height :])
