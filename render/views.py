"""The renderers behind the envs' `render()`, for the modes "rgb_array" and "human"."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pygame
from pygame import Surface

from ..core.snapshot import Snapshot
from .charts.canvas import Canvas
from .charts.chart import Chart, Series, compute_limits
from .drawing import draw_line, render_frame
from .scene import TICKS_PER_SECOND
from .theme import BLUE, FAINT, INK, VERMILLION, Array
from .transport.board import Board
from .transport.episode import Episode
from .viewer.window import Window


class _View:
    frame_size: tuple[int, int]
    window_size: tuple[int, int]

    def __init__(self, mode: str) -> None:
        self.mode = mode
        self._window: Window | None = None
        self._overrun = 0.0
        """The fraction of a tick by which the last animation exceeded its duration."""

    def _render_tick(self, draw: Callable[[Surface, float], None]) -> Array | None:
        """Return the frame `draw(surface, 1)`, or animate the fraction from 0 to 1 in a window."""
        if self.mode == "rgb_array":
            return render_frame(self.frame_size, lambda surface: draw(surface, 1.0))
        window = self._window = self._window or Window("teamgp", self.window_size)
        fraction = self._overrun
        for seconds in window.iter_frames():
            fraction += seconds * TICKS_PER_SECOND
            draw(window.surface, min(fraction, 1.0))
            if fraction >= 1:
                self._overrun = fraction % 1
                pygame.display.flip()
                return None
        self._window = None
        raise SystemExit

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
            self._window = None


class TransportView(_View):
    """Builds trails from successive snapshots, and restarts them when the episode changes."""

    frame_size, window_size = (512, 512), (716, 736)

    def __init__(self, mode: str) -> None:
        super().__init__(mode)
        self._board = Board()
        self._episode: Episode | None = None

    def show(self, snapshot: Snapshot) -> Array | None:
        start = self._episode.last_tick if self._episode else 0
        if self._episode is None or not self._episode.try_append(snapshot):
            self._episode, start = Episode(snapshot), 0
        draw = partial(self._board.draw, episode=self._episode)
        return self._render_tick(lambda surface, fraction: draw(surface, time=start + fraction))


class SinView(_View):
    frame_size = window_size = (640, 400)

    def show(
        self, points: Array, target: Array, prediction: Array | None, low: float, high: float
    ) -> Array | None:
        draw = partial(_draw_sin, points, target, prediction, np.linspace(low, high, 400))
        return self._render_tick(lambda surface, _: draw(surface))


def _draw_sin(
    points: Array, target: Array, prediction: Array | None, x: Array, surface: Surface
) -> None:
    title, curve = "sin(x)", Series("", x, np.sin(x), FAINT)
    if prediction is not None:
        with np.errstate(over="ignore"):
            title += f", error {np.linalg.norm(prediction - target):.3g}"
    canvas = Canvas(surface, Chart(title, [curve], "", compute_limits(x, margin=0.02), (-1.5, 1.5)))
    if prediction is not None:
        residuals = np.hstack([canvas.to_pixels(points, y) for y in (target, prediction)])
        surface.set_clip(canvas.area)
        for x0, y0, x1, y1 in np.unique(residuals.round(), axis=0).tolist():
            draw_line(surface, VERMILLION, (x0, y0), (x1, y1), 1.5)
        canvas.add_series(Series("prediction", points, prediction, BLUE, 10, is_dotted=True))
    canvas.add_series(Series("target", points, target, INK, 6, is_dotted=True))
