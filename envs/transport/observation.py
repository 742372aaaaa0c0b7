"""Encoding and decoding of a robot's flat observation."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...core.arrays import Array, Record
from ...core.compiler.jit import helper, inlined
from ...core.compiler.lanes import bit_length
from ...core.compiler.memory import get_record_view, get_typed_pointer, load_flag_byte
from .grid import N_DIRECTIONS, OBSTACLE, compute_distance, get_closed_gate_offset
from .records import NO_TABLE
from .spatial_index import find_candidates, index_robot, uses_grid

_COMMON_SIZES = {
    **dict.fromkeys(("obstacles", "robots", "heading"), N_DIRECTIONS),
    **dict.fromkeys(("table", "goal"), 2),
    **dict.fromkeys(("table_near", "goal_near", "lifted", "held"), 1),
}
BLOCK_NAMES = (*_COMMON_SIZES, "scout", "heard", "gate", "window", "tables", "senders")
OBSERVATION_SIZE = sum(_COMMON_SIZES.values())
"""The size of the blocks that every level has. The optional blocks follow them."""

_FLAG_BYTE = np.dtype([("flags", np.float32, 8)])
# Compiled code reads and writes a slice of an observation by field name, through these dtypes.
COMMON_BLOCKS = np.dtype(
    [
        *((name, _FLAG_BYTE) for name in ("obstacles", "robots", "heading")),
        *((name, np.float32) for name in ("table_x", "table_y", "goal_x", "goal_y")),
        *((name, np.float32) for name in ("table_near", "goal_near", "lifted", "held")),
    ],
    align=True,
)
_GATE_FIELDS = ("plate_x", "plate_y", "gate_x", "gate_y", "open", "plate_near", "through")
_GATE = np.dtype([(name, np.float32) for name in _GATE_FIELDS], align=True)
_GATE_SIZE = len(_GATE_FIELDS)
_TABLE_FIELDS = ("sensed", "x", "y", "required", "assigned")
TABLE_ENTRY = np.dtype([(name, np.float32) for name in _TABLE_FIELDS], align=True)
TABLE_SIZE = len(_TABLE_FIELDS)
_HEARD = np.dtype([("flags", _FLAG_BYTE)], align=True)
_OFFSET_SCALE = 4
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little")
_FLAGS = _BITS.astype(np.float32).view(_FLAG_BYTE)
"""For each byte, its bits as eight numbers."""


def make_observation_layout(
    scouts: bool, signals: int, gate: bool, view: int, tables: int = 0, senders: bool = False
) -> dict[str, slice]:
    """Return each block's slice of a flat observation, for the keywords that are in use."""
    window = 2 * (2 * view + 1) ** 2 if view > 1 else 0
    sizes = [*_COMMON_SIZES.values(), int(scouts), signals, _GATE_SIZE * gate, window]
    sizes += [TABLE_SIZE * tables, 2 * signals * senders]
    layout, start = {}, 0
    for name, size in zip(BLOCK_NAMES, sizes, strict=True):
        if size:
            layout[name] = slice(start, start + size)
            start += size
    return layout


def flatten_observation(blocks: Mapping[str, Any]) -> Array:
    """The flat form of an observation with `observation="dict"`, or of a batch of them."""
    leading = np.shape(blocks["held"])[:-1]
    parts = [np.reshape(blocks[name], (*leading, -1)) for name in BLOCK_NAMES if name in blocks]
    return np.concatenate(parts, axis=-1)


@inlined
def encode_offset(dx: Any, dy: Any) -> tuple[Any, Any, bool]:
    """Return (dx, dy) / (distance + 4), and whether the distance is at most 1."""
    distance = compute_distance(dx, dy)
    scale = np.float32(distance + _OFFSET_SCALE)
    return np.float32(dx) / scale, np.float32(dy) / scale, distance <= 1


@inlined
def decode_offset(encoded_x: Any, encoded_y: Any) -> tuple[int, int]:
    x, y = np.float64(encoded_x), np.float64(encoded_y)
    # Rounding recovers the offset on every grid that the settings allow.
    scale = _OFFSET_SCALE / max(1.0 - compute_distance(x, y), 1e-4)
    return round(x * scale), round(y * scale)


@inlined
def locate_tables_block(world: Record) -> Any:
    """Return the index at which the block `tables` starts, before any padding."""
    senders_size = 2 * world.signals * world.has_senders_block
    return world.observation_size - senders_size - TABLE_SIZE * world.table_count


@inlined
def write_observations(
    world: Record, robots: Array, cells: Array, scratch: Array, rows: Array
) -> None:
    """Write each robot's flat observation to its row of `rows`."""
    size = rows.shape[1]
    for i in range(len(robots)):
        robot, blocks = robots[i], get_record_view(rows, i * size, COMMON_BLOCKS)
        to_table = encode_offset(world.table_x - robot.x, world.table_y - robot.y)
        to_goal = encode_offset(world.goal_x - robot.x, world.goal_y - robot.y)
        blocks.obstacles, blocks.robots = _FLAGS[robot.obstacles], _FLAGS[robot.robots]
        blocks.heading = _FLAGS[np.uint8(1 << robot.heading)]
        blocks.table_x, blocks.table_y, blocks.table_near = to_table
        blocks.goal_x, blocks.goal_y, blocks.goal_near = to_goal
        blocks.lifted, blocks.held = world.lifted, world.held
    if world.observation_size > OBSERVATION_SIZE:
        _write_optional_blocks(world, robots, cells, scratch, rows)


@inlined
def _write_optional_blocks(
    world: Record, robots: Array, cells: Array, scratch: Array, rows: Array
) -> None:
    values, size, start = get_typed_pointer(rows, 0, np.float32), rows.shape[1], OBSERVATION_SIZE
    if world.has_scouts:
        for i in range(len(robots)):
            scout, blocks = robots[i].scout, get_record_view(rows, i * size, COMMON_BLOCKS)
            values[i * size + start] = scout
            blocks.goal_x = blocks.goal_x if scout else np.float32(0)
            blocks.goal_y = blocks.goal_y if scout else np.float32(0)
            blocks.goal_near = blocks.goal_near if scout else np.float32(0)
        start += 1
    for bit in range(0, world.signals & ~7, 8):
        for i in range(len(robots)):
            heard = get_record_view(rows, i * size + start + bit, _HEARD)
            heard.flags = _FLAGS[np.uint8(robots[i].heard >> bit)]
    for bit in range(world.signals & ~7, world.signals):
        for i in range(len(robots)):
            values[i * size + start + bit] = robots[i].heard >> bit & 1
    start += world.signals
    if world.has_gate:
        for i in range(len(robots)):
            robot, gate = robots[i], get_record_view(rows, i * size + start, _GATE)
            to_plate = encode_offset(world.plate_x - robot.x, world.plate_y - robot.y)
            to_gate = encode_offset(world.gate_x - robot.x, world.gate_y - robot.y)
            gate.plate_x, gate.plate_y, gate.plate_near = to_plate
            gate.gate_x, gate.gate_y, _ = to_gate
            gate.open, gate.through = world.gate_open, world.through
        start += _GATE_SIZE
    if world.view_radius > 1:
        _write_windows(world, robots, cells, scratch, rows, start)


@inlined
def _clip_offsets(centre: int, radius: Any, length: int) -> tuple[int, int]:
    """The range of offsets from `centre`, up to `radius`, that stay on the grid."""
    return max(-radius, -centre), min(radius + 1, length - centre)


@helper
def _write_windows(
    world: Record, robots: Array, cells: Array, scratch: Array, rows: Array, start: int
) -> None:
    radius, stride = np.int64(world.view_radius), world.width + 2
    gate_offset = get_closed_gate_offset(world)
    side = 2 * radius + 1
    for i in range(len(robots)):
        index_robot(robots, i, robots[i].cell, scratch)
    for i in range(len(robots)):
        robot, window = robots[i], get_typed_pointer(rows, i * rows.shape[1] + start, np.float32)
        for index in range(side * side):  # the values of cells outside the grid
            window[index], window[side * side + index] = 1, 0
        left, right = _clip_offsets(robot.x, radius, world.width)
        top, bottom = _clip_offsets(robot.y, radius, world.height)
        middle, grid = radius * side + radius, get_typed_pointer(cells, robot.cell, np.uint8)
        for dy in range(top, bottom):
            for dx in range(left, right):
                blocked = (grid[dy * stride + dx] | grid[gate_offset + dy * stride + dx]) & OBSTACLE
                window[middle + dy * side + dx] = blocked != 0
        middle += side * side
        if uses_grid(robots):
            for dy in range(top, bottom):
                for dx in range(left, right):
                    cell = robot.cell + dy * stride + dx
                    j, _ = find_candidates(robots, len(robots), cell, scratch)
                    window[middle + dy * side + dx] = robots[j].cell == cell
        else:
            for j in range(len(robots)):
                dx, dy = robots[j].x - robot.x, robots[j].y - robot.y
                if compute_distance(dx, dy) <= radius:
                    window[middle + dy * side + dx] = 1
        window[middle] = 0  # the robot itself


@inlined
def read_observation(row: Array, world: Record, robot: Record) -> None:
    """Decode `row`, except its window, into `world` and a `robot` that stands at (0, 0).

    `row` is contiguous, and `world` has the settings of the env that produced it.
    """
    blocks, start = get_record_view(row, 0, COMMON_BLOCKS), OBSERVATION_SIZE
    robot.obstacles, robot.robots = load_flag_byte(row, 0), load_flag_byte(row, N_DIRECTIONS)
    robot.heading = max(0, bit_length(load_flag_byte(row, 2 * N_DIRECTIONS)) - 1)
    world.table_x, world.table_y = decode_offset(blocks.table_x, blocks.table_y)
    world.goal_x, world.goal_y = decode_offset(blocks.goal_x, blocks.goal_y)
    world.lifted, world.held = blocks.lifted > 0.5, blocks.held > 0.5
    robot.in_reach = compute_distance(world.table_x, world.table_y) <= world.reach
    if world.has_tables_block:
        is_sensed = blocks.table_near > 0.5 or world.table_x != 0 or world.table_y != 0
        world.table_index, tables_start = 0 if is_sensed else NO_TABLE, locate_tables_block(world)
        for index in range(world.table_count - 1, -1, -1):
            entry = get_record_view(row, tables_start + TABLE_SIZE * index, TABLE_ENTRY)
            if entry.sensed > 0.5 and entry.x == blocks.table_x and entry.y == blocks.table_y:
                world.table_index = index
        robot.in_reach &= world.table_index != NO_TABLE
    robot.scout = not world.has_scouts or row[start] > 0.5
    start += world.has_scouts
    robot.heard = 0
    for bit in range(np.int64(world.signals)):
        robot.heard |= (row[start + bit] > 0.5) << bit
    if world.has_gate_block:
        gate = get_record_view(row, start + world.signals, _GATE)
        world.plate_x, world.plate_y = decode_offset(gate.plate_x, gate.plate_y)
        world.gate_x, world.gate_y = decode_offset(gate.gate_x, gate.gate_y)
        # In a padded observation of a level without a gate, the block is all 0.
        world.has_gate = gate.plate_near > 0.5 or world.plate_x != 0 or world.plate_y != 0
        world.gate_open, world.through = gate.open > 0.5, gate.through > 0.5
