"""The pygame window and its one frame loop."""

import os
from collections.abc import Callable, Iterator

import pygame
from pygame import Surface
from pygame.event import Event

_FRAMES_PER_SECOND = 60
_MAX_FRAME_SECONDS = 0.1
"""A stall, such as a first compilation, must not make the animation jump."""
_NO_DISPLAY = (
    "there is no display to open a window on; record a GIF with `teamgp watch --record FILE.gif`, "
    'or use render_mode="rgb_array"'
)


def is_close_request(event: Event) -> bool:
    is_escape = event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE
    return is_escape or event.type == pygame.QUIT


def start_display() -> None:
    """Initialize pygame's display, or raise an OSError that names the alternatives."""
    try:
        pygame.display.init()
    except pygame.error as error:
        raise OSError(f"{_NO_DISPLAY} ({error})") from None
    # With no screen, SDL silently falls back on a driver that displays nothing.
    is_invisible = pygame.display.get_driver() in ("offscreen", "dummy")
    if is_invisible and not os.environ.get("SDL_VIDEODRIVER"):
        pygame.display.quit()
        raise OSError(_NO_DISPLAY)


class Window:
    """pygame has one window, which all instances share; each reopens it when necessary.

    `handle_event` receives each input event, and may reset `should_close` to veto a close request.
    """

    def __init__(
        self,
        title: str,
        size: tuple[int, int],
        handle_event: Callable[[Event], None] = lambda event: None,
    ) -> None:
        self._title, self._size, self._handle_event = title, size, handle_event
        self._clock = pygame.time.Clock()
        self.should_close = False
        self._open()

    def _open(self) -> Surface:
        start_display()
        pygame.display.set_caption(self._title)
        max_size = [length * 19 // 20 for length in pygame.display.get_desktop_sizes()[0]]
        return pygame.display.set_mode([*map(min, self._size, max_size)], pygame.RESIZABLE)

    @property
    def surface(self) -> Surface:
        return pygame.display.get_surface() or self._open()

    def dispatch_events(self) -> None:
        for event in pygame.event.get():
            self.should_close |= is_close_request(event)
            self._handle_event(event)

    def iter_frames(self) -> Iterator[float]:
        """Yield the seconds since the last frame, and display what the caller then draws.

        When the user closes the window, the iteration ends.
        """
        seconds = 0.0
        while not self.should_close:
            yield seconds
            pygame.display.flip()
            seconds = min(_MAX_FRAME_SECONDS, self._clock.tick(_FRAMES_PER_SECOND) / 1000)
            self.dispatch_events()
        self.close()

    @staticmethod
    def close() -> None:
        pygame.display.quit()
