"""Parsing and formatting of maps: worlds as text."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.snapshot import Snapshot
from ...core.validation import read_text
from .records import MAX_TABLES

MAX_SIZE = 1024
MAX_MAP_BYTES = 4 * MAX_SIZE**2
_LEGEND = "'#' obstacle, '.' free, 'R' robot, 'T' table, 'G' goal, 'P' plate, '=' gate"


_MOVING_AI_HEADER = re.compile(
    r"\ufeff?\s*type\s+\w+\s+height\s+(\d{1,9})\s+width\s+(\d{1,9})\s+map\s"
)
_MOVING_AI_TERRAIN = str.maketrans(".GS@OTW", "...####")


class MapText(str):
    """The text of a map with its file's path in `source`, for error messages."""

    source = "layout"


@dataclass(frozen=True)
class Map:
    """A validated map. Positions are (x, y); an omitted object is None or has no rows."""

    text: str
    """In capitals, with no blank lines or indentation. A MovingAI map keeps its format."""
    source: str
    obstacles: Array = field(compare=False)
    robots: Array = field(compare=False)
    gate: Array = field(compare=False)
    tables: Array = field(compare=False)
    goal: tuple[int, int] | None
    plate: tuple[int, int] | None

    @property
    def table(self) -> tuple[int, int] | None:
        """The position of the first table."""
        return tuple(self.tables[0].tolist()) if len(self.tables) else None

    @property
    def is_moving_ai(self) -> bool:
        return _MOVING_AI_HEADER.match(self.text) is not None

    @property
    def is_complete(self) -> bool:
        """Whether nothing but the headings is left to the seed."""
        return bool(self.table and self.goal and len(self.robots))

    def __repr__(self) -> str:
        return f"<map {self.source}, {self.obstacles.shape[1]} x {self.obstacles.shape[0]}>"


def read_map(path: str | Path) -> MapText:
    """Read the text of a map file, to pass as `layout`."""
    text = MapText(read_text(path, MAX_MAP_BYTES))
    text.source = str(path)
    return text


def parse_map(text: str) -> Map:
    """Parse and validate a map. Connectivity is checked later, when a world is generated."""
    if not isinstance(text, str):
        raise TypeError(f"layout must be the text of a map, not {type(text).__name__}")
    source = getattr(text, "source", MapText.source)
    try:
        grid = read_grid(text)
        robots, gate, tables = (np.argwhere(grid == item)[:, ::-1] for item in (b"R", b"=", b"T"))
        goal, plate = _find_unique(grid, "G", "goal"), _find_unique(grid, "P", "plate")
        if len(tables) > MAX_TABLES:
            raise ValueError(f"the map has {len(tables)} tables; n_tables is at most {MAX_TABLES}")
        if goal and (np.abs(tables - goal).max(axis=1) <= 1).any():
            raise ValueError("the table is already delivered: put 'T' at least 2 cells from 'G'")
        if len(gate) and len(tables) > 1:
            raise ValueError(f"a gate ('=') needs n_tables=1, but the map has {len(tables)} tables")
        if len(gate) and not plate:
            raise ValueError("the map has a gate ('=') but no plate ('P') to open it")
        if plate and not len(gate):
            raise ValueError("the map has a plate ('P') but no gate ('=') for it to open")
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
    return Map(
        str(text) if _MOVING_AI_HEADER.match(text) else _to_text(grid),
        source,
        grid == b"#",
        robots,
        gate,
        tables,
        goal,
        plate,
    )


def read_grid(text: str) -> Array:
    """Return a map's letters as upper-case bytes, indexed [y, x]. Only syntax is checked."""
    if len(text) > MAX_MAP_BYTES:
        raise ValueError(f"the map has {len(text):,} characters; the limit is {MAX_MAP_BYTES:,}")
    if header := _MOVING_AI_HEADER.match(text):
        text = _convert_moving_ai(text[header.end() :], int(header[1]), int(header[2]))
    rows: list[str] = []
    for line_number, line in enumerate(text.removeprefix("\ufeff").splitlines(), start=1):
        row = line.strip()
        if not row:
            continue
        if rest := row.lstrip("#.=RTGPrtgp"):
            column = len(line.rstrip()) - len(rest) + 1
            raise ValueError(
                f"line {line_number}, column {column}: unknown {rest[0]!r}; use {_LEGEND}"
            )
        if rows and len(row) != len(rows[0]):
            raise ValueError(
                f"line {line_number}: the map is ragged; this row has {len(row)} cells "
                f"and the first has {len(rows[0])}"
            )
        rows.append(row.upper())
        if max(len(rows), len(row)) > MAX_SIZE:
            raise ValueError(f"line {line_number}: the limit is {MAX_SIZE:,} cells a side")
    if not rows:
        raise ValueError("the map is empty")
    return np.frombuffer("".join(rows).encode(), "S1").reshape(len(rows), -1)


def _convert_moving_ai(body: str, height: int, width: int) -> str:
    """Convert the grid of a MovingAI benchmark map (Sturtevant 2012) to '.' and '#'."""
    rows = body.split()
    if len(rows) != height or any(len(row) != width for row in rows):
        raise ValueError(f"the grid does not have the header's height {height} and width {width}")
    if unknown := re.search(r"[^.GS@OTW\s]", body):
        raise ValueError(f"unknown MovingAI terrain {unknown[0]!r}; use one of .GS@OTW")
    return "\n".join(rows).translate(_MOVING_AI_TERRAIN)


def _find_unique(grid: Array, letter: str, name: str) -> tuple[int, int] | None:
    positions = [(int(x), int(y)) for y, x in np.argwhere(grid == letter.encode())[:2]]
    if len(positions) > 1:
        raise ValueError(
            f"a world has exactly one {name} ({letter!r}), and the map has "
            f"one at (x, y) = {positions[0]} and another at {positions[1]}"
        )
    return positions[0] if positions else None


def _to_text(grid: Array) -> str:
    return "\n".join(row.tobytes().decode() for row in grid)


def format_map(snapshot: Snapshot) -> str:
    """The world as a map, with 'r' for a robot that does not sense the goal.

    The table hides a robot under it, and either hides the goal, the plate and the gate.
    """
    grid = np.where(snapshot.obstacles, b"#", b".")
    if snapshot.plate:
        grid[snapshot.plate[::-1]] = b"P"
        grid[snapshot.gate[:, 1], snapshot.gate[:, 0]] = b"="
    grid[snapshot.goal[::-1]] = b"G"
    grid[snapshot.robots[:, 1], snapshot.robots[:, 0]] = np.where(snapshot.scouts, b"R", b"r")
    visible = snapshot.tables[~snapshot.tables_delivered | (len(snapshot.tables) == 1)]
    grid[visible[:, 1], visible[:, 0]] = b"T"
    return _to_text(grid)
