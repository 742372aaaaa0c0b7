"""The parts of an observation that come from TABLE and VIEW records."""

from typing import Any

import numpy as np

from ...core.arrays import Array, Record
from ...core.compiler.jit import inlined
from ...core.compiler.memory import get_record_view, get_typed_pointer
from .grid import compute_distance
from .observation import COMMON_BLOCKS, TABLE_ENTRY, TABLE_SIZE, encode_offset, locate_tables_block
from .records import NO_TABLE
from .tables import can_hear, count_tables, is_removed

_OFFSET_BITS = 11
_OFFSET_BIAS = 1 << _OFFSET_BITS - 1
_NO_SENDER = 2**62


@inlined
def write_table_observations(
    world: Record, robots: Array, extension: Any, scratch: Array, rows: Array
) -> None:
    """Complete the `rows` of `write_observations` from `extension` = (tables, views)."""
    (tables, views), size = extension, rows.shape[1]
    for i in range(len(robots)):
        robot, view, blocks = robots[i], views[i], get_record_view(rows, i * size, COMMON_BLOCKS)
        x, y, is_near = encode_offset(view.table_x - robot.x, view.table_y - robot.y)
        blocks.table_x, blocks.table_y = x, y
        blocks.table_near = is_near and view.table_index != NO_TABLE
        blocks.lifted, blocks.held = view.lifted, view.held
    if world.has_tables_block:
        start = locate_tables_block(world)
        for index in range(count_tables(world)):
            _write_table(world, robots, tables[index], rows, start + TABLE_SIZE * index)
    if world.has_senders_block:
        for i in range(len(robots)):
            start = i * size + world.observation_size - 2 * world.signals
            senders = get_typed_pointer(rows, start, np.float32)
            _write_senders(world, robots, i, get_typed_pointer(scratch, 0, np.int64), senders)


@inlined
def _write_table(world: Record, robots: Array, table: Record, rows: Array, start: int) -> None:
    required = np.float32(table.carriers / len(robots))
    assigned = np.float32((len(robots) - table.out_of_reach_count) / len(robots))
    sensor_range = -1 if is_removed(world, table) else world.sensor_range
    for i in range(len(robots)):
        entry = get_record_view(rows, i * rows.shape[1] + start, TABLE_ENTRY)
        dx, dy = table.table_x - robots[i].x, table.table_y - robots[i].y
        if compute_distance(dx, dy) <= sensor_range:
            entry.x, entry.y, _ = encode_offset(dx, dy)
            entry.sensed, entry.required, entry.assigned = 1, required, assigned
        else:
            entry.sensed = entry.x = entry.y = entry.required = entry.assigned = 0


@inlined
def _write_senders(world: Record, robots: Array, receiver: int, ranks: Any, output: Any) -> None:
    """Write the offset to each signal's nearest heard sender. Ties go to the lowest y, then x."""
    robot, mask = robots[receiver], (1 << _OFFSET_BITS) - 1
    for signal in range(world.signals + 1):
        ranks[signal] = _NO_SENDER
    for j in range(len(robots)):
        sender = robots[j]
        dx, dy = sender.x - robot.x, sender.y - robot.y
        rank = compute_distance(dx, dy) << _OFFSET_BITS | dy + _OFFSET_BIAS
        rank = rank << _OFFSET_BITS | dx + _OFFSET_BIAS
        is_heard = can_hear(world, robot, sender) & (j != receiver)
        ranks[sender.signal] = min(ranks[sender.signal], rank if is_heard else _NO_SENDER)
    for index in range(np.int64(world.signals)):
        rank = ranks[index + 1]
        dx, dy = (rank & mask) - _OFFSET_BIAS, (rank >> _OFFSET_BITS & mask) - _OFFSET_BIAS
        is_heard = rank != _NO_SENDER
        output[2 * index], output[2 * index + 1], _ = encode_offset(dx * is_heard, dy * is_heard)
