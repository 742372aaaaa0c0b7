"""Cached sprites, drawn procedurally at any size. `cell` is a cell's side in pixels."""

import math
from functools import lru_cache

import pygame
from pygame import Rect, Surface

from ..drawing import blit_centred, make_badge, render_antialiased, render_text
from ..theme import (
    GREEN,
    INK,
    ORANGE,
    PLUM,
    PURPLE,
    ROCK,
    ROCK_SHADE,
    VERMILLION,
    WHITE,
    WOOD,
    WOOD_DARK,
    WOOD_EDGE,
    YELLOW,
    Colour,
    Point,
    blend_colours,
    get_series_colour,
)

ANGLE_COUNT = 32
"""The number of angles at which a robot is drawn."""
DROPPED_TILT = -20


def _convert_polar(side: float, radius: float, angle: float) -> Point:
    return side * (0.5 + radius * math.sin(angle)), side * (0.5 - radius * math.cos(angle))


def _draw_box(canvas: Surface, colour: Colour, *fractions: float, rounding: float = 0.0) -> None:
    """Draw a rectangle whose left, top, width and height are `fractions` of the canvas side."""
    side = canvas.get_width()
    rect = [round(fraction * side) for fraction in fractions]
    pygame.draw.rect(canvas, colour, rect, border_radius=round(rounding * side))


def _add_number(sprite: Surface, number: int, max_size: float, text_colour: Colour) -> Surface:
    size = round(max_size * (0.7, 0.52, 0.4)[min(3, len(str(number))) - 1])
    digits = render_text(str(number), max(4, size), text_colour, bold=True)
    digits = digits.subsurface(digits.get_bounding_rect())
    blit_centred(sprite, digits, (sprite.get_width() / 2, sprite.get_height() / 2))
    return sprite


@lru_cache(maxsize=2048)
def make_robot(number: int, angle_index: int, cell: float, carrying: bool = False) -> Surface:
    """Return a teardrop that points along the heading, with a dark outline if `carrying`."""
    colour, angle = get_series_colour(number), math.tau * angle_index / ANGLE_COUNT
    outline = (WOOD_DARK, 0.345, 0.5) if carrying else (WHITE, 0.31, 0.5)

    def draw(canvas: Surface, side: float) -> None:
        for layer_colour, body, tip in (outline, (colour, 0.275, 0.42 if carrying else 0.45)):
            nose = [(body, angle - 0.85), (tip, angle), (body, angle + 0.85)]
            pygame.draw.polygon(
                canvas, layer_colour, [_convert_polar(side, *corner) for corner in nose]
            )
            pygame.draw.circle(canvas, layer_colour, (side / 2, side / 2), body * side)

    sprite = render_antialiased(max(1.7 * cell, min(1.9 * cell, 28)), outline[0], draw)
    return _add_number(sprite, number, cell, INK if colour[1] > 158 else WHITE)


@lru_cache(maxsize=64)
def make_table(cell: float, tilt: int) -> Surface:
    """Return an oblique view, so that a robot in the same cell is visible between the legs."""

    def draw(canvas: Surface, side: float) -> None:
        for left in (0.27, 0.68):
            _draw_box(canvas, WOOD_EDGE, left, 0.36, 0.05, 0.27, rounding=0.02)
        for left in (0.17, 0.76):
            _draw_box(canvas, WOOD_DARK, left, 0.36, 0.07, 0.37, rounding=0.02)
        top = [(0.23, 0.17), (0.77, 0.17), (0.9, 0.35), (0.1, 0.35)]
        corners = [(x * side, y * side) for x, y in top]
        pygame.draw.polygon(canvas, WOOD, corners)
        pygame.draw.polygon(canvas, WOOD_EDGE, corners, max(1, round(0.02 * side)))
        _draw_box(canvas, WOOD_DARK, 0.09, 0.35, 0.82, 0.07, rounding=0.02)
        if tilt:
            tilted = pygame.transform.rotate(canvas, tilt)
            canvas.fill((*WOOD_DARK, 0))
            blit_centred(canvas, tilted, (side / 2, side / 2))

    return render_antialiased(2.3 * cell, WOOD_DARK, draw)


@lru_cache(maxsize=32)
def make_shadow(cell: float) -> Surface:
    def draw(canvas: Surface, side: float) -> None:
        pygame.draw.ellipse(canvas, (*INK, 45), (0, 0.6 * side, side, 0.34 * side))

    return render_antialiased(1.9 * cell, INK, draw)


@lru_cache(maxsize=32)
def make_spark(cell: float) -> Surface:
    def draw(canvas: Surface, side: float) -> None:
        for colour, outer in ((VERMILLION, 0.5), (YELLOW, 0.3)):
            radii = [outer, outer / 2] * 7
            star = [
                _convert_polar(side, radius, math.tau * i / 14) for i, radius in enumerate(radii)
            ]
            pygame.draw.polygon(canvas, colour, star)

    return render_antialiased(min(0.9 * cell, 6 + 0.45 * cell), VERMILLION, draw)


@lru_cache(maxsize=256)
def make_obstacle(
    cell: float, north: bool = False, east: bool = False, south: bool = False, west: bool = False
) -> Surface:
    """Return a block that extends past each side at which it joins another obstacle."""
    left, top = (-0.5 if joined else 0.04 for joined in (west, north))
    right, bottom = (1.5 if joined else 0.96 for joined in (east, south))

    def draw(canvas: Surface, side: float) -> None:
        _draw_box(canvas, ROCK_SHADE, left, top, right - left, bottom - top, rounding=0.2)
        _draw_box(canvas, ROCK, left, top, right - left, bottom - top - 0.2, rounding=0.2)

    return render_antialiased(math.ceil(cell), ROCK_SHADE, draw)


@lru_cache(maxsize=64)
def make_gate(cell: float, opening: float) -> Surface:
    """Return one gate cell, whose bars rise as `opening` goes from 0 to 1."""

    def draw(canvas: Surface, side: float) -> None:
        canvas.fill((*PURPLE, 60))
        closed_fraction = 1 - opening
        if closed_fraction:
            _draw_box(canvas, blend_colours(WHITE, PURPLE, 0.75), 0, 0, 1, closed_fraction)
            for bar_left in (0.09, 0.42, 0.75):
                _draw_box(canvas, PLUM, bar_left, 0, 0.17, closed_fraction)
            for rail in (0.0, 0.84):
                _draw_box(canvas, PLUM, 0, rail - opening, 1, 0.16)
        for corner in range(4):
            _draw_box(canvas, PLUM, 0.86 * (corner % 2), 0.86 * (corner // 2), 0.14, 0.14)

    return render_antialiased(math.ceil(cell), PLUM, draw)


@lru_cache(maxsize=32)
def make_plate(cell: float, pressed: bool) -> Surface:
    """Return a button: pale and raised, or if `pressed`, dark and flat with rays."""

    def draw(canvas: Surface, side: float) -> None:
        if pressed:
            for ray in range(12):
                start, end = (
                    _convert_polar(side, radius, math.tau * ray / 12) for radius in (0.32, 0.46)
                )
                pygame.draw.line(canvas, PLUM, start, end, max(1, round(0.04 * side)))
        _draw_box(canvas, PLUM, 0.27, 0.29, 0.46, 0.44, rounding=0.22)
        if not pressed:
            _draw_box(canvas, PLUM, 0.27, 0.23, 0.46, 0.44, rounding=0.22)
            _draw_box(
                canvas, blend_colours(WHITE, PURPLE, 0.6), 0.3, 0.26, 0.4, 0.36, rounding=0.18
            )

    return render_antialiased(2.8 * cell, PLUM, draw)


@lru_cache(maxsize=32)
def make_scout_badge(cell: float) -> Surface:
    def draw(canvas: Surface, side: float) -> None:
        for colour, width, height in ((INK, 0.5, 0.33), (WHITE, 0.38, 0.24)):
            lid = [(width * step / 8, height * (1 - (step / 8) ** 2)) for step in range(-8, 9)]
            outline = [*lid, *((-x, -y) for x, y in lid)]
            pygame.draw.polygon(
                canvas, colour, [(side * (0.5 + x), side * (0.5 + y)) for x, y in outline]
            )
        pygame.draw.circle(canvas, GREEN, (side / 2, side / 2), 0.22 * side)
        pygame.draw.circle(canvas, INK, (side / 2, side / 2), 0.12 * side)

    return render_antialiased(max(14, 1.05 * cell), INK, draw)


@lru_cache(maxsize=256)
def make_speech_bubble(signal: int, cell: float) -> Surface:
    """Return a bubble with the number `signal`. Its bottom left corner points at the sender."""

    def draw(canvas: Surface, side: float) -> None:
        for colour, inset in ((INK, 0.0), (blend_colours(WHITE, YELLOW, 0.45), 0.08)):
            _draw_box(
                canvas, colour, inset, inset, 1 - 2 * inset, 1 - 2 * inset, rounding=0.4 - inset
            )
            _draw_box(canvas, colour, inset, 0.5, 0.5 - inset, 0.5 - inset)

    side = max(12, 0.85 * cell)
    return _add_number(render_antialiased(side, INK, draw), signal, 1.05 * side, INK)


def draw_view_corners(surface: Surface, number: int, square: Rect, arm_length: int) -> None:
    """Draw the corners of robot `number`'s field of view. Whole squares would clutter the board."""
    thickness = 1 + (arm_length >= 7)
    for corner in ("topleft", "topright", "bottomleft", "bottomright"):
        for line in (Rect(0, 0, arm_length, thickness), Rect(0, 0, thickness, arm_length)):
            setattr(line, corner, getattr(square, corner))
            pygame.draw.rect(surface, get_series_colour(number), line)


@lru_cache(maxsize=1)
def make_view_corners() -> Surface:
    sprite = Surface((26, 26), pygame.SRCALPHA)
    draw_view_corners(sprite, 0, sprite.get_rect(), 7)
    return sprite


@lru_cache(maxsize=32)
def make_player_ring(cell: float) -> Surface:
    """Return the marker under the player's robot."""

    def draw(canvas: Surface, side: float) -> None:
        pygame.draw.circle(canvas, (*YELLOW, 150), (side / 2, side / 2), side / 2)
        pygame.draw.circle(canvas, INK, (side / 2, side / 2), side / 2, round(0.06 * side))

    return render_antialiased(2.1 * cell, INK, draw)


def make_translucent(sprite: Surface) -> Surface:
    copy = sprite.copy()
    copy.set_alpha(150)
    return copy


def make_table_label(text: str, status: str) -> Surface:
    """Return a table's index and robot counts: solid while it is held, otherwise outlined."""
    fill = blend_colours(WHITE, ORANGE, 0.6) if status == "held" else WHITE
    return make_badge(text, fill, INK, bold=True, height=14, outline=ORANGE)


@lru_cache(maxsize=32)
def make_flag(cell: float) -> Surface:
    def draw(canvas: Surface, side: float) -> None:
        pennant = [(0.33, 0.08), (0.88, 0.3), (0.33, 0.54)]
        pygame.draw.polygon(canvas, GREEN, [(x * side, y * side) for x, y in pennant])
        _draw_box(canvas, blend_colours(GREEN, INK, 0.6), 0.27, 0.05, 0.08, 0.85, rounding=0.04)

    return render_antialiased(1.5 * cell, GREEN, draw)


@lru_cache(maxsize=16)
def make_reach_square(width: int, height: int, table_status: str) -> Surface:
    """Return the table's reach: filled while it is held, otherwise a dashed outline."""
    sprite = Surface((width, height), pygame.SRCALPHA)
    colour = {"dropped": VERMILLION, "delivered": GREEN}.get(table_status, ORANGE)
    area = sprite.get_rect()
    line, rounding = 1 + (width > 60), min(width // 8, 10)
    held = table_status in ("held", "delivered")
    pygame.draw.rect(sprite, (*colour, 44 * held), area, border_radius=rounding)
    pygame.draw.rect(sprite, (*colour, 255), area, line, border_radius=rounding)
    if not held:
        for offset in range(rounding, max(width, height) - rounding, 9):
            for gap in ((offset, 0, 4, line), (offset, height - line, 4, line)):
                sprite.fill((0, 0, 0, 0), gap)
            for gap in ((0, offset, line, 4), (width - line, offset, line, 4)):
                sprite.fill((0, 0, 0, 0), gap)
    return sprite
