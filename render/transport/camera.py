"""The position and scale of the grid on a surface, under zoom and pan."""

import math
from typing import NamedTuple

from pygame import Rect, Surface

from ..drawing import blit_centred
from ..theme import Point
from .episode import Cell

_MAX_CELL_SIZE, _MIN_SPRITE_SIZE = 96, 11.0  # pixels
_MIN_INTEGER_CELL_SIZE = 12
"""From this size on, the cell size is rounded down to an integer, so that all cells are equal."""


class Projection(NamedTuple):
    """The conversion between cells and pixels."""

    grid: Rect
    """The whole grid, which exceeds the viewport when zoomed in."""
    visible: Rect
    cell: float
    """A cell's side in pixels."""

    @property
    def sprite_size(self) -> float:
        """The cell size for sprites, with a minimum that keeps them visible on any grid."""
        return max(self.cell, _MIN_SPRITE_SIZE)

    def to_pixel(self, position: Point) -> Point:
        """Return the pixel at the centre of the cell at `position`."""
        left, top = self.grid.topleft
        return left + (position[0] + 0.5) * self.cell, top + (position[1] + 0.5) * self.cell

    def to_cell(self, pixel: Point) -> Cell:
        """Return the cell under `pixel`, which may lie outside the grid."""
        x, y = pixel[0] - self.grid.left, pixel[1] - self.grid.top
        return math.floor(x / self.cell), math.floor(y / self.cell)

    def get_square(self, centre: Point, radius: int) -> Rect:
        """Return the pixel area of the cells within `radius` of `centre`."""
        (x, y), side = self.to_pixel(centre), (2 * radius + 1) * self.cell
        return Rect(round(x - side / 2), round(y - side / 2), round(side), round(side))

    def get_visible_cells(self) -> tuple[range, range]:
        """Return the visible columns and rows. Drawing only these keeps a zoomed grid fast."""
        left, top = self.to_cell(self.visible.topleft)
        right, bottom = self.to_cell((self.visible.right - 1, self.visible.bottom - 1))
        return range(left, right + 1), range(top, bottom + 1)

    def draw_sprite(self, surface: Surface, sprite: Surface, position: Point) -> None:
        blit_centred(surface, sprite, self.to_pixel(position))


class Camera:
    """At a zoom of 1 the whole grid is visible. Boards side by side share one camera."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.zoom = 1.0
        self._centre = 0.5, 0.5
        """The centre of the viewport, as fractions of the grid's width and height."""

    def project(self, shape: tuple[int, ...], viewport: Rect) -> Projection:
        """Fit a grid of `shape` (rows, columns) into `viewport`."""
        rows, columns = shape
        cell = min(
            self.zoom * min(viewport.width / columns, viewport.height / rows), _MAX_CELL_SIZE
        )
        cell = float(int(cell)) if cell >= _MIN_INTEGER_CELL_SIZE else cell
        width, height = max(1, round(columns * cell)), max(1, round(rows * cell))
        left = viewport.left + _compute_offset(viewport.width, width, self._centre[0])
        top = viewport.top + _compute_offset(viewport.height, height, self._centre[1])
        grid = Rect(left, top, width, height)
        return Projection(grid, grid.clip(viewport), cell)

    def zoom_at(self, projection: Projection, pixel: Point, factor: float) -> None:
        """Zoom by `factor`, with `pixel` as the fixed point."""
        factor = max(1 / self.zoom, min(factor, _MAX_CELL_SIZE / projection.cell))
        self.zoom *= factor
        (x, y), fraction = projection.visible.center, 1 - 1 / factor
        self.pan(projection, ((x - pixel[0]) * fraction, (y - pixel[1]) * fraction))

    def pan(self, projection: Projection, pixel_delta: Point) -> None:
        """Move the grid by `pixel_delta` from its position in `projection`."""
        grid, (x, y) = projection.grid, projection.visible.center
        self._centre = (
            (x - pixel_delta[0] - grid.left) / grid.width,
            (y - pixel_delta[1] - grid.top) / grid.height,
        )


def _compute_offset(viewport: int, length: int, centre: float) -> int:
    """Return the offset on one axis: centred if `length` fits, else clamped to leave no gap."""
    if length <= viewport:
        return viewport // 2 - length // 2
    return min(0, max(viewport - length, round(viewport // 2 - centre * length)))
