"""Colours: Okabe and Ito's colour-blind-safe palette. No state is encoded by colour alone."""

from typing import TypeAlias

from ..core.arrays import Array as Array

Colour: TypeAlias = tuple[int, int, int]
Point: TypeAlias = tuple[float, float]

BLUE, VERMILLION, GREEN, PURPLE = (0, 114, 178), (213, 94, 0), (0, 158, 115), (204, 121, 167)
SKY, ORANGE, YELLOW = (86, 180, 233), (230, 159, 0), (240, 228, 66)
WHITE, INK, MUTED, FAINT = (255, 255, 255), (33, 41, 54), (100, 110, 125), (205, 209, 216)
PAGE, FLOOR, GRID, SENSED = (238, 240, 243), (253, 252, 249), (238, 236, 230), (219, 237, 249)
ROCK, ROCK_SHADE, PLUM = (132, 143, 160), (96, 106, 124), (112, 48, 92)
WOOD, WOOD_EDGE, WOOD_DARK = (226, 170, 96), (170, 110, 50), (96, 58, 24)

NODE_COLOURS = {
    "move": BLUE,
    "turn": GREEN,
    "test": ORANGE,
    "sequence": MUTED,
    "memory": PURPLE,
    "signal": VERMILLION,
    "function": MUTED,
    "terminal": BLUE,
}
"""By the result of `Outline.get_kind`."""
SERIES_COLOURS = (BLUE, VERMILLION, GREEN, PURPLE, SKY, ORANGE, INK, (187, 170, 20))


def get_series_colour(index: int) -> Colour:
    """Return the colour of the robot, member or method with this `index`."""
    return SERIES_COLOURS[index % len(SERIES_COLOURS)]


def blend_colours(start: Colour, end: Colour, fraction: float) -> Colour:
    red, green, blue = (round(a + (b - a) * fraction) for a, b in zip(start, end, strict=True))
    return red, green, blue


def to_hex(colour: Colour) -> str:
    return "#" + bytes(colour).hex()
