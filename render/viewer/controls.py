"""The bar under a scene: a timeline, and a legend of keys that are also buttons."""

from collections.abc import Sequence
from typing import NamedTuple

import pygame
from pygame import Rect, Surface

from ..drawing import blit_centred, draw_text, make_ring, render_text
from ..theme import BLUE, FAINT, INK, MUTED, PAGE, WHITE, Point

_LINE_HEIGHT, _TIMELINE_HEIGHT, _PADDING = 28, 28, 14  # pixels


class KeyHint(NamedTuple):
    keys: dict[str, int]
    """Each button's label, and the key code that a click on it sends."""
    description: str


class Buttons(list[tuple[Rect, int]]):
    """The clickable areas of the current frame, in window coordinates, each with its key code."""

    def add_key(
        self, surface: Surface, rect: Rect, label: str, key: int, is_pressed: bool = False
    ) -> None:
        """Draw a key cap at `rect` of `surface`, and make it clickable."""
        pygame.draw.rect(surface, BLUE if is_pressed else PAGE, rect, border_radius=5)
        pygame.draw.rect(surface, BLUE if is_pressed else FAINT, rect, 1, border_radius=5)
        draw_text(surface, label, 11, WHITE if is_pressed else INK, bold=True, center=rect.center)
        self.append((rect.move(surface.get_abs_offset()), key))

    def find_key(self, pixel: Point) -> int | None:
        return next((key for rect, key in self if rect.collidepoint(pixel)), None)


class Controls:
    def __init__(self, hints: Sequence[KeyHint], buttons: Buttons) -> None:
        self._hints, self._buttons = hints, buttons
        self.area = self._track = Rect(0, 0, 0, 0)

    def draw(self, surface: Surface, progress: float, status: str) -> None:
        """Draw along the bottom of `surface`. Hints wrap onto further lines in a narrow window."""
        (width, height), layout = surface.get_size(), []
        x, y = _PADDING, _TIMELINE_HEIGHT + 4
        for keys, description in self._hints:
            widths = [max(22, render_text(label, 11, bold=True).get_width() + 12) for label in keys]
            hint_width = sum(widths) + 3 * len(keys) + render_text(description, 12).get_width() + 3
            if x > _PADDING and x + hint_width > width:
                x, y = _PADDING, y + _LINE_HEIGHT
            layout.append((x, y, widths))
            x += hint_width + 18
        top = height - (y + _LINE_HEIGHT + 2)
        self.area = Rect(0, top, width, height - top)
        pygame.draw.rect(surface, WHITE, self.area)
        pygame.draw.rect(surface, FAINT, (0, top, width, 1))
        for (keys, description), (x, y, widths) in zip(self._hints, layout, strict=True):
            for (label, key), key_width in zip(keys.items(), widths, strict=True):
                self._buttons.add_key(surface, Rect(x, top + y, key_width, 21), label, key)
                x += key_width + 3
            draw_text(surface, description, 12, MUTED, midleft=(x + 3, top + y + 10))
        self._draw_timeline(surface, progress, status)

    def _draw_timeline(self, surface: Surface, progress: float, status: str) -> None:
        y = self.area.top + _TIMELINE_HEIGHT // 2 + 3
        draw_text(surface, status, 12, MUTED, midright=(self.area.right - _PADDING, y))
        self._track = track = Rect(_PADDING + 6, y - 2, max(1, self.area.width - 290), 4)
        surface.fill(FAINT, track)
        surface.fill(BLUE, (*track.topleft, round(progress * track.width), track.height))
        blit_centred(surface, make_ring(13, BLUE, 0.5), (track.left + progress * track.width, y))

    def is_on_timeline(self, pixel: Point) -> bool:
        return self._track.inflate(20, 20).collidepoint(pixel)

    def to_progress(self, pixel: Point) -> float:
        return min(1, max(0, (pixel[0] - self._track.left) / self._track.width))
