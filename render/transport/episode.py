"""A table-transport episode as plain data: the static world, and a state for each tick."""

from dataclasses import dataclass
from typing import NamedTuple

from ...core.snapshot import Snapshot
from ..theme import Array

Cell = tuple[int, int]
STEPS = ((0, -1), (1, -1), (1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1))
"""The step of each heading, clockwise from north."""


def compute_distance(start: Cell, end: Cell) -> int:
    """Return the Chebyshev distance."""
    return max(abs(start[0] - end[0]), abs(start[1] - end[1]))


def to_cells(rows: Array) -> list[Cell]:
    """Convert rows of (x, y) to tuples."""
    return [(x, y) for x, y in rows.tolist()]


@dataclass(frozen=True, eq=False)
class World:
    """The static parts of an episode."""

    obstacles: Array
    """Booleans, indexed [y, x]. The gate's cells are not among them, even while it is shut."""
    goal: Cell | None
    """None on an unfinished map."""
    plate: Cell | None
    gate: list[Cell]


class Table(NamedTuple):
    cell: Cell
    status: str
    """One of "waiting", "held", "dropped" and "delivered"."""


def _make_table(cell: Cell, delivered: bool, held: bool, lifted: bool) -> Table:
    idle_status = "dropped" if lifted else "waiting"
    return Table(cell, "delivered" if delivered else "held" if held else idle_status)


def _get_static_fields(snapshot: Snapshot) -> tuple[object, ...]:
    """Return values that are equal in all snapshots of one episode."""
    grid = snapshot.obstacles.shape, snapshot.obstacles.tobytes()
    return grid, snapshot.goal, snapshot.plate, snapshot.reach, snapshot.scouts.tobytes()


class TickState:
    """The parts of `snapshot` that change, as lists, which draw faster than arrays."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.tick = snapshot.tick
        self.gate_open, self.through = snapshot.gate_open, snapshot.through
        self.robots = to_cells(snapshot.robots)
        self.headings: list[int] = snapshot.headings.tolist()
        self.collided: list[bool] = snapshot.collided.tolist()
        self.carrying: list[bool] = snapshot.carrying.tolist()
        self.signals: list[int] = snapshot.signals.tolist()
        self.hears: list[bytes] = []
        """Flags indexed [receiver][sender]; empty if every signal is heard."""
        if snapshot.extension:
            self.hears = [*map(bytes, snapshot.extension.hears)]
            flags = snapshot.tables_delivered, snapshot.tables_held, snapshot.tables_lifted
            self.tables = [*map(_make_table, to_cells(snapshot.tables), *flags)]
            self.assignments: list[int] = snapshot.assignments.tolist()
        else:  # the snapshot's array properties would make a frame 10 % slower
            table, reach = snapshot.table, snapshot.reach
            self.tables = [_make_table(table, snapshot.delivered, snapshot.held, snapshot.lifted)]
            in_reach = (compute_distance(robot, table) <= reach for robot in self.robots)
            self.assignments = [0 if is_in_reach else -1 for is_in_reach in in_reach]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TickState) and vars(self) == vars(other)

    @property
    def delivered_count(self) -> int:
        return [table.status for table in self.tables].count("delivered")

    def find_senders(self, receiver: int) -> dict[int, int]:
        """Return the nearest robot heard sending each signal, by signal, from near to far."""
        position, senders = self.robots[receiver], dict[int, int]()
        ranks = [(compute_distance(position, (x, y)), y, x) for x, y in self.robots]
        for sender in sorted(range(len(ranks)), key=ranks.__getitem__)[1:]:
            if self.signals[sender] and (not self.hears or self.hears[receiver][sender]):
                senders.setdefault(self.signals[sender], sender)
        return senders


class Episode:
    """The states of the snapshots `first` and `rest`, and of those appended later."""

    def __init__(self, first: Snapshot, *rest: Snapshot) -> None:
        self.world = World(first.obstacles, first.goal, first.plate, to_cells(first.gate))
        self.goal, self.reach, self.view = first.goal, first.reach, first.view
        self.n_signals, self.sensor_range = first.n_signals, first.sensor_range
        self.carriers: list[int] = first.tables_carriers.tolist()
        self.extension = first.extension
        """None with one table and unlimited perception, where tables and calls need no marks."""
        self.senses_goal: list[bool] = first.scouts.tolist()
        self.scouts = [] if all(self.senses_goal) else first.scouts.nonzero()[0].tolist()
        """The robots to mark as scouts: none, if every robot senses the goal."""
        self.states = [*map(TickState, (first, *rest))]
        self.timed_out, self._static_fields = False, _get_static_fields(first)

    @property
    def last_tick(self) -> int:
        return len(self.states) - 1

    def describe_assigned(self, state: TickState, table_index: int) -> str:
        """Return a table's assigned and required robots, as in "2/3"."""
        return f"{state.assignments.count(table_index)}/{self.carriers[table_index]}"

    def list_plate_contacts(self, state: TickState) -> list[bool]:
        """Return for each robot whether it presses the plate."""
        plate = self.world.plate
        return [plate is not None and compute_distance(robot, plate) <= 1 for robot in state.robots]

    def try_append(self, snapshot: Snapshot) -> bool:
        """Append `snapshot` unless it is a repeat; return False if it is from another episode."""
        previous, current = self.states[-1], TickState(snapshot)
        has_same_tables = len(current.tables) == len(previous.tables)
        if not has_same_tables or _get_static_fields(snapshot) != self._static_fields:
            return False
        if current.tick <= previous.tick:
            return current == previous
        longest_move = max(map(compute_distance, previous.robots, current.robots))
        if longest_move > current.tick - previous.tick:
            return False
        self.states.append(current)
        return True
