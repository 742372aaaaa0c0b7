"""Keeps a window responsive during a compilation, which can take many seconds on first use."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pygame
from pygame import Surface

from ...core.compiler.jit import notify_compiler_passes
from ..drawing import blit_centred, draw_text, make_ring
from ..theme import BLUE, FAINT, MUTED, PAGE
from .window import Window, is_close_request

_FRAME_INTERVAL = 0.1  # seconds
_WINDOW_SIZE = (720, 400)


class WindowClosed(SystemExit):
    """The user quit during a compilation. The compiler does not catch this, and a command exits."""


def _draw_notice(surface: Surface, seconds: float) -> None:
    x, y = surface.get_rect().center
    surface.fill(PAGE)
    draw_text(surface, "Compiling the fast code", 17, bold=True, center=(x, y - 36))
    draw_text(surface, "Later runs reuse it. Esc quits.", 13, MUTED, center=(x, y - 8))
    for dot in range(5):
        colour = BLUE if dot == int(4 * seconds) % 5 else FAINT
        blit_centred(surface, make_ring(10, colour, 0.5), (x + 18 * (dot - 2), y + 26))


@contextmanager
def show_compilation_notice(title: str, can_close: Callable[[], bool]) -> Iterator[None]:
    """Within the block, a compilation draws a notice in the window, which it opens if necessary.

    If `can_close()`, a close request raises `WindowClosed`. Any exception closes the window.
    """
    last_frame_time = 0.0

    def update_window() -> None:
        nonlocal last_frame_time
        if time.monotonic() - last_frame_time < _FRAME_INTERVAL:
            return
        last_frame_time = time.monotonic()
        surface = pygame.display.get_surface() or Window(title, _WINDOW_SIZE).surface
        _draw_notice(surface, last_frame_time)
        pygame.display.flip()
        pygame.event.pump()
        event_types = [pygame.KEYDOWN, pygame.QUIT]
        if can_close() and any(map(is_close_request, pygame.event.get(event_types))):
            raise WindowClosed

    try:
        with notify_compiler_passes(update_window):
            yield
    except BaseException:
        pygame.display.quit()
        raise
