"""An editable map with undo: a grid of the symbols of a map file."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from ..theme import Array
from ..transport.episode import Cell, World, to_cells

FREE, WALL, ROBOT, TABLE, GOAL, PLATE, GATE = b".", b"#", b"R", b"T", b"G", b"P", b"="
_UNIQUE_SYMBOLS = (GOAL, PLATE)
_MAX_UNDO_COUNT = 100


def iter_line_cells(start: Cell, end: Cell) -> Iterator[Cell]:
    """Yield a 4-connected line, because a robot can pass between diagonal neighbours."""
    (x, y), dx, dy = start, end[0] - start[0], end[1] - start[1]
    yield x, y
    while (x, y) != end:
        # Step along the axis with the smaller completed fraction.
        if (abs(x - start[0]) + 0.5) * abs(dy) < (abs(y - start[1]) + 0.5) * abs(dx):
            x += 1 if dx > 0 else -1
        else:
            y += 1 if dy > 0 else -1
        yield x, y


class MapBuffer:
    """`grid` has one byte for each cell, indexed [y, x]. `level_index` selects a list's rules."""

    def __init__(self, grid: Array, level_index: int = 0) -> None:
        self.level_index = level_index
        self._grid = self._before_edit = grid.view(np.uint8).copy()  # faster than strings
        self._undo_stack: deque[Array] = deque(maxlen=_MAX_UNDO_COUNT)
        self._world: World | None = None

    @property
    def text(self) -> str:
        """The contents of the map's file."""
        return "".join(row.tobytes().decode() + "\n" for row in self._grid)

    @property
    def world(self) -> World:
        if self._world is None:
            goal, plate = (next(iter(self.find_cells(symbol)), None) for symbol in (GOAL, PLATE))
            self._world = World(self._grid == ord(WALL), goal, plate, self.find_cells(GATE))
        return self._world

    def find_cells(self, symbol: bytes) -> list[Cell]:
        """Return the cells with `symbol` in row-major order, which is the robots' order."""
        y, x = np.divmod(np.flatnonzero(self._grid == ord(symbol)), self._grid.shape[1])
        return to_cells(np.column_stack([x, y]))

    def get_symbol(self, cell: Cell) -> bytes | None:
        """Return the symbol in `cell`, or None outside the map."""
        (x, y), (rows, columns) = cell, self._grid.shape
        return bytes([self._grid[y, x]]) if 0 <= x < columns and 0 <= y < rows else None

    def begin_edit(self) -> None:
        """Start a group of changes that `undo` reverts together."""
        self._before_edit = self._grid.copy()

    def end_edit(self) -> bool:
        """End the group, and return whether the map changed."""
        changed = self._before_edit.tobytes() != self._grid.tobytes()
        if changed:
            self._undo_stack.append(self._before_edit)
        return changed

    def undo(self) -> bool:
        """Revert the last group of changes; return False if there is none."""
        if not self._undo_stack:
            return False
        self._grid = self._undo_stack.pop()
        self._world = None
        return True

    def paint_cell(self, cell: Cell, symbol: bytes, replaceable: bytes) -> None:
        """Write `symbol` to `cell` if its current symbol is in `replaceable`."""
        old = self.get_symbol(cell)
        if old is None or old == symbol or old not in replaceable:
            return
        if symbol in _UNIQUE_SYMBOLS:
            self._grid[self._grid == ord(symbol)] = ord(FREE)
        self._grid[cell[::-1]] = ord(symbol)
        self._world = None

    def move_piece(self, start: Cell, end: Cell) -> None:
        """Move the symbol that was at `start` at `begin_edit` to `end`, if that cell was free.

        A gate cell may also swap with a wall cell, so that it can slide along one.
        """
        if self.get_symbol(end) is None:
            return
        symbol, other = self._before_edit[start[::-1]], self._before_edit[end[::-1]]
        if other == ord(FREE) or start == end or bytes([symbol, other]) == GATE + WALL:
            self._grid = self._before_edit.copy()
            self._grid[start[::-1]], self._grid[end[::-1]] = other, symbol
            self._world = None
