"""Anti-aliased lines, shapes and text on pygame surfaces. No display is needed."""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pygame
from pygame import Rect, Surface

from .theme import INK, Array, Colour, Point

_OVERSAMPLING = 4


def render_frame(size: tuple[int, int], draw: Callable[[Surface], object]) -> Array:
    """Return a new RGB array. `draw` writes directly into it, and must cover every pixel."""
    frame = np.empty((size[1], size[0], 3), np.uint8)
    draw(pygame.image.frombuffer(frame.data, size, "RGB"))
    return frame


def render_antialiased(
    side: float, edge_colour: Colour, draw: Callable[[Surface, float], object]
) -> Surface:
    """Return a supersampled square sprite. `draw` receives the large canvas and its side."""
    pixels = max(2, round(side))
    canvas = Surface((pixels * _OVERSAMPLING,) * 2, pygame.SRCALPHA)
    canvas.fill((*edge_colour, 0))  # downscaling blends this colour into the outline
    draw(canvas, canvas.get_width())
    return pygame.transform.smoothscale(canvas, (pixels, pixels))


@lru_cache(maxsize=128)
def make_ring(diameter: float, colour: Colour, thickness: float) -> Surface:
    """Return a ring. `thickness` is a fraction of `diameter`; 0.5 gives a disc."""

    def draw(canvas: Surface, side: float) -> None:
        pygame.draw.circle(canvas, colour, (side / 2, side / 2), side / 2, round(thickness * side))

    return render_antialiased(diameter, colour, draw)


def blit_centred(surface: Surface, sprite: Surface, centre: Point) -> None:
    width, height = sprite.get_size()
    surface.blit(sprite, (int(centre[0] - width / 2 + 0.5), int(centre[1] - height / 2 + 0.5)))


def draw_line(surface: Surface, colour: Colour, start: Point, end: Point, width: float = 1) -> None:
    """Draw an anti-aliased line of any `width`, as parallel lines one pixel wide."""
    (x0, y0), (x1, y1) = start, end
    length = math.hypot(x1 - x0, y1 - y0)
    if not length:
        return
    normal_x, normal_y = (y0 - y1) / length, (x1 - x0) / length
    gap_count = max(0, math.ceil(2 * (width - 1)))
    for index in range(gap_count + 1):
        offset = (width - 1) * (index / gap_count - 0.5) if gap_count else 0
        dx, dy = offset * normal_x - 0.5, offset * normal_y - 0.5
        pygame.draw.aaline(surface, colour, (x0 + dx, y0 + dy), (x1 + dx, y1 + dy))


def draw_dotted_line(
    surface: Surface, colour: Colour, start: Point, end: Point, width: float
) -> None:
    """Draw dots of diameter `width`, evenly spaced from `start`."""
    dot, length = make_ring(max(2.0, width), colour, 0.5), math.dist(start, end)
    # At a high zoom, most of the line lies outside the surface.
    if inside := surface.get_clip().clipline(start, end):
        spacing = 3 * max(2.0, width)
        first, last = sorted(math.dist(start, point) / spacing for point in inside)
        for index in range(math.ceil(first), math.ceil(last)):
            fraction = index * spacing / length
            x, y = (a + (b - a) * fraction for a, b in zip(start, end, strict=True))
            blit_centred(surface, dot, (x, y))


@cache
def _find_font_file(bold: bool) -> Path:
    """Return matplotlib's DejaVu font, without the cost of importing matplotlib."""
    spec = find_spec("matplotlib")
    assert spec is not None
    fonts = Path(str(spec.origin)).parent / "mpl-data" / "fonts" / "ttf"
    return fonts / ("DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf")


@lru_cache(maxsize=2048)
def render_text(
    text: str, size: int, colour: Colour = INK, bold: bool = False, wrap_width: int = 0
) -> Surface:
    """Return `text` as a sprite, in lines of at most `wrap_width` pixels unless that is 0."""
    # Fonts are not cached, because any call of pygame.quit() invalidates them.
    pygame.font.init()
    printable = "".join(character if character.isprintable() else " " for character in text[:300])
    font = pygame.font.Font(_find_font_file(bold), size)
    return font.render(printable, True, colour, wraplength=wrap_width)


@lru_cache(maxsize=1024)
def truncate_text(text: str, width: int, size: int, bold: bool = False) -> str:
    """Return `text`, cut with an ellipsis if it is wider than `width` pixels."""

    def is_too_wide(candidate: str) -> bool:
        return render_text(candidate, size, INK, bold).get_width() > width

    if not text or not is_too_wide(text):
        return text
    length = (
        bisect_left(range(len(text)), True, key=lambda count: is_too_wide(f"{text[:count]}…")) - 1
    )
    return f"{text[:length]}…" if length > 0 else ""


@lru_cache(maxsize=512)
def make_badge(
    text: str,
    fill: Colour,
    text_colour: Colour,
    bold: bool = False,
    height: int = 19,
    outline: Colour | None = None,
) -> Surface:
    """Return `text` on a rounded rectangle."""
    text_sprite = render_text(text, min(11, height - 4), text_colour, bold)
    size, scale = (max(height, text_sprite.get_width() + height - 7), height), _OVERSAMPLING
    canvas = Surface((scale * size[0], scale * height), pygame.SRCALPHA)
    canvas.fill((*(outline or fill), 0))
    pygame.draw.rect(canvas, fill, canvas.get_rect(), border_radius=7 * scale)
    pygame.draw.rect(canvas, outline or fill, canvas.get_rect(), 2 * scale, 7 * scale)
    sprite = pygame.transform.smoothscale(canvas, size)
    blit_centred(sprite, text_sprite, (sprite.get_width() / 2, height / 2))
    return sprite


def draw_text(
    surface: Surface,
    text: str,
    size: int = 13,
    colour: Colour = INK,
    bold: bool = False,
    **anchor: Point,
) -> Rect:
    """Draw one line and return its area. `anchor` is a Rect attribute: `midleft=(x, y)`."""
    text_sprite = render_text(text, size, colour, bold)
    rect = text_sprite.get_rect(**anchor)
    surface.blit(text_sprite, rect)
    return rect
