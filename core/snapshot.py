"""The state of a table-transport world as plain data: the envs make it, and `render` draws it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array


class SnapshotExtension(NamedTuple):
    """Copies of a world's TABLE and VIEW records, and its settings for perception."""

    tables: Array
    views: Array
    sensor_range: int | None
    signal_range: int | None
    sender_offsets: bool
    hears: Array
    """Indexed [receiver, sender]: whether the signal of the last tick was heard."""


def _to_read_only(values: Any, dtype: Any) -> Array:
    array = np.array(values, dtype)
    array.setflags(write=False)
    return array


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The state of one world at one tick. Positions are (x, y), and arrays are read-only.

    With several tables, `table`, `carriers`, `lifted` and `held` describe the undelivered table of
    lowest index, or table 0 at the end, and `delivered` means that all are.

    Attributes:
        obstacles: Booleans indexed [y, x]. The gate is not included, even when it is closed.
        robots: The position of each robot, with shape (n_robots, 2).
        headings: Each robot's direction, from 0 (north) clockwise to 7.
        collided: Whether each robot collided in the last tick.
        table: The table's position.
        goal: The goal's position.
        reach: The maximum distance from which a robot can hold the table.
        lifted: Whether the table has ever been held.
        held: Whether at least `carriers` robots are within reach of the table.
        delivered: Whether the table is within 1 of the goal.
        tick: The number of ticks since the reset.
        carriers: The number of robots needed to hold the table.
        carrying: Whether each robot is within reach of a held table.
        scouts: Whether each robot senses the goal.
        signals: The signal that each robot sent in the last tick; 0 is silence.
        n_signals: The number of signals, excluding silence.
        view: The radius of the square that a robot observes.
        plate: The plate's position, or None without a gate.
        gate: The position of each cell of the gate; it has no rows without a gate.
        gate_open: Whether the gate is open.
        through: Whether the table has ever been in the gate.
        extension: The data behind the properties; None with one table and unlimited perception.
    """

    obstacles: Array
    robots: Array
    headings: Array
    collided: Array
    table: tuple[int, int]
    goal: tuple[int, int]
    reach: int
    lifted: bool
    held: bool
    delivered: bool
    tick: int
    carriers: int
    carrying: Array
    scouts: Array
    signals: Array
    n_signals: int
    view: int
    plate: tuple[int, int] | None
    gate: Array
    gate_open: bool
    through: bool
    extension: SnapshotExtension | None = field(default=None, repr=False)

    def _get_table_field(self, name: str, dtype: Any) -> Array:
        values = self.extension.tables[name] if self.extension else [getattr(self, name)]
        return _to_read_only(values, dtype)

    @property
    def tables(self) -> Array:
        """The position of every table, delivered or not, with shape (n_tables, 2)."""
        if self.extension is None:
            return _to_read_only([self.table], np.int64)
        return _to_read_only(self.extension.tables[["table_x", "table_y"]].tolist(), np.int64)

    @property
    def tables_delivered(self) -> Array:
        """Whether each table is delivered."""
        return self._get_table_field("delivered", np.bool_)

    @property
    def tables_lifted(self) -> Array:
        """Whether each table has ever been held."""
        return self._get_table_field("lifted", np.bool_)

    @property
    def tables_held(self) -> Array:
        """Whether each table is held."""
        return self._get_table_field("held", np.bool_)

    @property
    def tables_carriers(self) -> Array:
        """The number of robots that each table needs."""
        return self._get_table_field("carriers", np.int64)

    @property
    def assignments(self) -> Array:
        """For each robot, the index of the nearest undelivered table within reach, or -1."""
        if self.extension and not self.delivered:
            return _to_read_only(self.extension.views["assignment"], np.int64)
        in_reach = np.abs(self.robots - self.table).max(axis=1) <= self.reach
        return _to_read_only(np.where(in_reach & (not self.delivered), 0, -1), np.int64)

    @property
    def sensor_range(self) -> int | None:
        """The maximum distance at which a robot senses a table; None if unlimited."""
        return self.extension.sensor_range if self.extension else None

    @property
    def signal_range(self) -> int | None:
        """The maximum distance at which a robot hears a sender; None if unlimited."""
        return self.extension.signal_range if self.extension else None
