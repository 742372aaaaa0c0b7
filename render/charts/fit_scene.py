"""A regression team as a scene: a cursor sweeps across x and names the deciding member."""

import numpy as np
from pygame import Surface

from ..drawing import blit_centred, draw_text, make_ring
from ..scene import Scene
from ..theme import INK, MUTED, PAGE, WHITE, get_series_colour
from .canvas import Canvas
from .chart import TeamFit, make_fit_chart

_MAX_MEMBER_MARKERS = 16


class FitScene(Scene):
    size, aspect_ratio = (720, 420), 1.7
    ticks_per_second, frames_per_tick, last_tick = 16, 2, 100

    def __init__(self, fit: TeamFit) -> None:
        self.fit = fit
        self._cache: tuple[Surface, Canvas] | None = None

    def draw(self, surface: Surface, time: float) -> None:
        if self._cache is None or self._cache[0].get_size() != surface.get_size():
            layer = Surface(surface.get_size(), 0, surface)
            self._cache = layer, Canvas(layer, make_fit_chart(self.fit))
        layer, canvas = self._cache
        surface.blit(layer, (0, 0))
        _draw_cursor(
            surface, canvas, self.fit, round(time / self.last_tick * (len(self.fit.x) - 1))
        )


def _draw_cursor(surface: Surface, canvas: Canvas, fit: TeamFit, index: int) -> None:
    assert fit.target is not None
    x, decider, area = fit.x[index], fit.deciders[index], canvas.area
    surface.fill(MUTED, (round(canvas.to_pixels(x, 0)[0]), area.top, 1, area.height))
    outputs = fit.members[:_MAX_MEMBER_MARKERS, index]
    markers = [(y, 8, get_series_colour(member)) for member, y in enumerate(outputs)]
    markers.append((fit.team[index], 14, get_series_colour(decider) if decider >= 0 else INK))
    for y, size, colour in markers:
        pixel = tuple(canvas.to_pixels(x, y))
        if np.isfinite(y) and area.inflate(4, 4).collidepoint(pixel):
            blit_centred(surface, make_ring(size + 4, WHITE, 0.5), pixel)
            blit_centred(surface, make_ring(size, colour, 0.5), pixel)
    decision = f"member {decider + 1} decides" if decider >= 0 else "no one decides alone"
    caption = f"x = {x:+.2f}    error {abs(fit.team[index] - fit.target[index]):.1e}    {decision}"
    surface.fill(PAGE, (area.right - 360, 0, surface.get_width(), area.top - 2))
    draw_text(surface, caption, 12, INK, midleft=(area.right - 350, 18))
