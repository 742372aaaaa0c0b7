"""Copying one world's records to a `Snapshot`."""

from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.compiler.jit import kernel
from ...core.snapshot import Snapshot, SnapshotExtension
from .grid import OBSTACLE, Layer

_NO_GATE = np.empty((0, 2), np.int64)
_OBSTACLE = np.uint8(OBSTACLE)


@kernel
def _read_records(worlds: Array, robots: Array, row: int, integers: Array, flags: Array) -> Any:
    """Reading records field by field in Python would take most of a snapshot's time."""
    world, count = worlds[row], flags.shape[1]
    for i in range(count):
        robot = robots[row, i]
        integers[2 * i], integers[2 * i + 1] = robot.x, robot.y
        integers[2 * count + i], integers[3 * count + i] = robot.heading, robot.signal
        flags[0, i], flags[1, i] = robot.collided, robot.in_reach & world.held
        flags[2, i] = robot.scout
    return (
        (world.width, world.height, world.layer_size, world.has_gate),
        ((world.table_x, world.table_y), (world.goal_x, world.goal_y)),
        (world.plate_x, world.plate_y),
        (world.reach, world.carriers, world.signals, world.view_radius, world.tick),
        (world.lifted, world.held, world.delivered, world.gate_open, world.through),
    )


def take_snapshot(
    arrays: tuple[Array, ...], row: int, count: int, extension: SnapshotExtension | None
) -> Snapshot:
    """Copy `row` of `arrays` = (worlds, robots, cells), with its first `count` robots."""
    worlds, robots, cells = arrays
    integers, flags = np.empty(4 * count, np.int64), np.empty((3, count), np.bool_)
    grid, (table, goal), plate, counts, status = _read_records(worlds, robots, row, integers, flags)
    width, height, layer_size, has_gate = grid
    reach, carriers, n_signals, view, tick = counts
    lifted, held, delivered, gate_open, through = status

    def read_layer(start: int) -> Array:
        walled = cells[row, start : start + (height + 2) * (width + 2)].reshape(height + 2, -1)
        marked: Array = (walled & _OBSTACLE)[1:-1, 1:-1].astype(np.bool_)
        return marked

    if extension:
        assignments = extension.views["assignment"]
        flags[1] = (assignments >= 0) & extension.tables["held"][assignments]
    obstacles, gate = read_layer(0), _NO_GATE
    if has_gate:
        gate = np.argwhere(read_layer(Layer.GATE * layer_size))[:, ::-1]
    for array in (obstacles, gate, integers, flags):
        array.setflags(write=False)
    positions, headings = integers[: 2 * count].reshape(-1, 2), integers[2 * count : 3 * count]
    collided, carrying, scouts, signals = flags[0], flags[1], flags[2], integers[3 * count :]
    return Snapshot(
        obstacles,
        positions,
        headings,
        collided,
        table,
        goal,
        reach,
        lifted,
        held,
        delivered,
        tick,
        carriers,
        carrying,
        scouts,
        signals,
        n_signals,
        view,
        plate if has_gate else None,
        gate,
        gate_open,
        through,
        extension,
    )
