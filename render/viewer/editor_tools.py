"""The map editor's tools and draggable pieces."""

from collections.abc import Callable
from typing import NamedTuple

import pygame
from pygame import Rect, Surface

from ..drawing import blit_centred, draw_text, render_text
from ..theme import BLUE, VERMILLION, WHITE, blend_colours
from ..transport import sprites
from ..transport.board import TABLE_SCALE
from ..transport.camera import Projection
from .map_buffer import FREE, GATE, GOAL, PLATE, ROBOT, TABLE, WALL, MapBuffer
from .panel import Panel

PIECES = ROBOT + TABLE + GOAL + PLATE + GATE


class Tool(NamedTuple):
    name: str
    symbol: bytes
    replaceable: bytes
    """The symbols that it may overwrite."""
    make_icon: Callable[[], Surface]


TOOLS = (
    Tool("wall", WALL, FREE, lambda: sprites.make_obstacle(20.0)),
    Tool("eraser", FREE, WALL + PIECES, lambda: render_text("✖", 22, VERMILLION)),
    Tool("robot", ROBOT, FREE, lambda: sprites.make_robot(0, 4, 18.0)),
    Tool("table", TABLE, FREE, lambda: sprites.make_table(14.0, 0)),
    Tool("goal", GOAL, FREE, lambda: sprites.make_flag(18.0)),
    Tool("plate", PLATE, FREE, lambda: sprites.make_plate(15.0, False)),
    Tool("gate", GATE, FREE + WALL, lambda: sprites.make_gate(20.0, 0)),
)
WALL_ERASER = TOOLS[1]._replace(replaceable=WALL)


def draw_tools(panel: Panel, active_tool: Tool) -> None:
    """Draw the tools in two columns. A click on one sends its digit's key."""
    row = Rect(0, 0, 0, 0)
    for index, tool in enumerate(TOOLS):
        row = row if index % 2 else panel.allocate_row(36)
        rect = Rect(row.x + index % 2 * row.width // 2, row.y, row.width // 2 - 4, 32)
        if tool is active_tool:
            pygame.draw.rect(panel.surface, blend_colours(WHITE, BLUE, 0.12), rect, border_radius=6)
            pygame.draw.rect(panel.surface, BLUE, rect, 2, border_radius=6)
        blit_centred(panel.surface, tool.make_icon(), (rect.x + 20, rect.centery))
        label, anchor = f"{index + 1} {tool.name}", (rect.x + 40, rect.centery)
        draw_text(panel.surface, label, 12, bold=tool is active_tool, midleft=anchor)
        panel.buttons.append((rect.move(panel.surface.get_abs_offset()), pygame.K_1 + index))
    panel.allocate_row(6)


def draw_start_positions(
    surface: Surface, projection: Projection, map_buffer: MapBuffer, is_translucent: bool
) -> None:
    """Draw the tables and the robots at their start positions, where they can be dragged."""
    size = projection.sprite_size
    table, starts = sprites.make_table(TABLE_SCALE * size, 0), map_buffer.find_cells(ROBOT)
    pieces = [(table, cell) for cell in map_buffer.find_cells(TABLE)]
    pieces += [(sprites.make_robot(index, 0, size), cell) for index, cell in enumerate(starts)]
    for opaque, cell in pieces:
        sprite = sprites.make_translucent(opaque) if is_translucent else opaque
        projection.draw_sprite(surface, sprite, cell)
