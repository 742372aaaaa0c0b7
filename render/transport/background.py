"""The cached layers under the robots: the grid, the static world, and the trails."""

from itertools import pairwise

import numpy as np
import pygame
from pygame import Surface

from ..drawing import draw_dotted_line, draw_line, make_ring
from ..theme import FAINT, FLOOR, GREEN, GRID, PURPLE, ROCK, SERIES_COLOURS, Point, blend_colours
from . import sprites
from .camera import Projection
from .episode import Episode, World

_MIN_DETAILED_CELL_SIZE = 5  # pixels
_TRAIL_OFFSETS = ((-0.12, -0.04), (0.12, 0.04), (0.04, -0.12), (-0.04, 0.12))
_TRAIL_COLOURS = [blend_colours(FLOOR, colour, 0.55) for colour in SERIES_COLOURS]


def draw_grid(surface: Surface, projection: Projection) -> None:
    (grid, visible, cell), (columns, rows) = projection, projection.get_visible_cells()
    pygame.draw.rect(surface, FAINT, visible.inflate(2, 2))
    pygame.draw.rect(surface, FLOOR, visible)
    if cell >= _MIN_DETAILED_CELL_SIZE:
        for x in (grid.x + round(column * cell) for column in columns[1:]):
            pygame.draw.rect(surface, GRID, (x, visible.y, 1, visible.height))
        for y in (grid.y + round(row * cell) for row in rows[1:]):
            pygame.draw.rect(surface, GRID, (visible.x, y, visible.width, 1))


class Background:
    """The layers of one world. Trails are drawn incrementally, so a frame costs one blit."""

    def __init__(self, world: World, projection: Projection, grid_layer: Surface) -> None:
        self.world, self.projection, self.grid_layer = world, projection, grid_layer
        self.world_layer = grid_layer.copy()
        """The world without trails."""
        draw_world(self.world_layer, projection, world)
        self._trail_layer, self._trail_end = self.world_layer, 0
        self._trail_episode: Episode | None = None

    def render_trails(self, episode: Episode, index: int) -> Surface:
        """Return the world with each robot's start, and its path up to `episode.states[index]`."""
        states, projection, layer = episode.states, self.projection, self._trail_layer
        if episode is not self._trail_episode or index < self._trail_end:
            layer, self._trail_end = self.world_layer.copy(), 0
            layer.set_clip(projection.visible)
            for robot_id, start in enumerate(states[0].robots):
                colour = _TRAIL_COLOURS[robot_id % len(_TRAIL_COLOURS)]
                marker = make_ring(0.55 * projection.sprite_size, colour, 0.22)
                projection.draw_sprite(layer, marker, start)
        for tick in range(self._trail_end, index):
            if tick and states[tick].delivered_count > states[tick - 1].delivered_count:
                layer.blit(sprites.make_translucent(self.world_layer), (0, 0))  # old trails fade
            for robot_id, start in enumerate(states[tick].robots):
                self.draw_trail(layer, robot_id, start, states[tick + 1].robots[robot_id])
        self._trail_layer, self._trail_episode, self._trail_end = layer, episode, index
        return layer

    def draw_trail(self, surface: Surface, robot_id: int, start: Point, end: Point) -> None:
        if start != end:
            # A small offset for each robot keeps overlapping trails apart.
            dx, dy = _TRAIL_OFFSETS[robot_id % len(_TRAIL_OFFSETS)]
            start, end = (self.projection.to_pixel((x + dx, y + dy)) for x, y in (start, end))
            width = min(3.0, self.projection.sprite_size / 9)
            draw_line(surface, _TRAIL_COLOURS[robot_id % len(_TRAIL_COLOURS)], start, end, width)


def draw_world(surface: Surface, projection: Projection, world: World) -> None:
    surface.set_clip(projection.visible)
    border = 1 + (projection.cell >= 12)
    if world.goal:
        _draw_goal_zone(surface, projection, world.goal, border)
    if world.plate:
        _draw_plate_zone(surface, projection, world, border)
    is_detailed = projection.cell >= _MIN_DETAILED_CELL_SIZE
    (_draw_walls if is_detailed else _draw_small_walls)(surface, projection, world)
    if world.goal:
        surface.set_clip(projection.visible.inflate(8, 8))
        projection.draw_sprite(surface, sprites.make_flag(projection.sprite_size), world.goal)
    surface.set_clip(None)


def _draw_goal_zone(surface: Surface, projection: Projection, goal: Point, border: int) -> None:
    for index in range(9):
        cell = projection.get_square((goal[0] + index % 3 - 1, goal[1] + index // 3 - 1), 0)
        pygame.draw.rect(surface, blend_colours(FLOOR, GREEN, 0.3 if index % 2 else 0.14), cell)
    pygame.draw.rect(surface, GREEN, projection.get_square(goal, 1), border)


def _draw_plate_zone(surface: Surface, projection: Projection, world: World, border: int) -> None:
    """Draw the cells that press the plate, and a dotted line to the gate."""
    plate = world.plate
    assert plate is not None
    if world.gate:
        x, y = middle = world.gate[len(world.gate) // 2]
        corner = (x, plate[1]) if world.gate[0][1] == y else (plate[0], y)
        for start, end in pairwise(map(projection.to_pixel, (plate, corner, middle))):
            draw_dotted_line(surface, PURPLE, start, end, projection.sprite_size / 6)
    zone, rounding = projection.get_square(plate, 1), round(projection.cell / 2)
    pygame.draw.rect(surface, blend_colours(FLOOR, PURPLE, 0.22), zone, border_radius=rounding)
    pygame.draw.rect(surface, PURPLE, zone, border, border_radius=rounding)


def _draw_walls(surface: Surface, projection: Projection, world: World) -> None:
    """Draw the obstacles, joining those that share a side into walls."""
    padded, (columns, rows) = np.pad(world.obstacles, 1), projection.get_visible_cells()
    y, x = np.nonzero(world.obstacles[rows.start : rows.stop, columns.start : columns.stop])
    x, y = x + columns.start, y + rows.start
    sides = padded[y, x + 1], padded[y + 1, x + 2], padded[y + 2, x + 1], padded[y + 1, x]
    corners = (np.column_stack([x, y]) * projection.cell + projection.grid.topleft).round()
    for joined, corner in zip(np.column_stack(sides).tolist(), corners.tolist(), strict=True):
        surface.blit(sprites.make_obstacle(projection.cell, *joined), corner)


def _draw_small_walls(surface: Surface, projection: Projection, world: World) -> None:
    """Draw the obstacles as a scaled image with one pixel for each cell."""
    columns, rows = projection.get_visible_cells()
    obstacles = world.obstacles[rows.start : rows.stop, columns.start : columns.stop]
    height, width = obstacles.shape
    pixels = np.full((height, width, 4), (*ROCK, 0), np.uint8)
    pixels[obstacles, 3] = 255
    layer = pygame.image.frombuffer(pixels.data, (width, height), "RGBA")
    resize = pygame.transform.scale if projection.cell >= 2 else pygame.transform.smoothscale
    size = max(1, round(width * projection.cell)), max(1, round(height * projection.cell))
    surface.blit(resize(layer, size), projection.get_square((columns.start, rows.start), 0))
