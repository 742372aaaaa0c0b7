"""The pygame backend for a `Chart`, which is fast enough for a window."""

import math

import numpy as np
import pygame
from pygame import Rect, Surface

from ..drawing import blit_centred, draw_text, make_ring, render_text
from ..theme import FAINT, FLOOR, GRID, MUTED, PAGE, Array
from .chart import Chart, Limits, Series, compute_limits


def _choose_ticks(limits: Limits, max_count: int) -> list[float]:
    low, high = limits
    min_step = (high - low) / max(1, max_count)
    power = 10.0 ** math.floor(math.log10(min_step))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step)
    return [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _normalize_values(values: Array | float, limits: Limits) -> Array:
    """Map `limits` to 0 and 1. The result is clipped to -1 and 2, to keep pixels in range."""
    (low, high), length = limits, limits[1] - limits[0]
    clipped: Array = np.clip(np.asarray(values, float), low - length, high + length)
    return (clipped - low) / length


class Canvas:
    """Draws `chart` over the whole of `surface`, and converts its coordinates to pixels."""

    def __init__(self, surface: Surface, chart: Chart) -> None:
        all_series = chart.series
        if chart.log_y:
            all_series = [
                s._replace(y=np.log10(np.where(s.y > 0, s.y, np.nan))) for s in all_series
            ]
        self._x_limits = chart.x_limits or compute_limits(*(series.x for series in all_series))
        self._y_limits = chart.y_limits or compute_limits(*(series.y for series in all_series))
        self._surface, (width, height) = surface, surface.get_size()
        self.area = Rect(56, 34, max(1, width - 72), max(1, height - 86))
        self._legend_left = self.area.left
        self._draw_axes(chart)
        for series in all_series:
            self.add_series(series)

    def to_pixels(self, x: Array | float, y: Array | float) -> Array:
        columns = self.area.left + _normalize_values(x, self._x_limits) * self.area.width
        rows = self.area.bottom - _normalize_values(y, self._y_limits) * self.area.height
        return np.stack([columns, rows], axis=-1)

    def add_series(self, series: Series) -> None:
        self._surface.set_clip(self.area)
        self._draw_series(series)
        self._surface.set_clip(None)
        if series.label:
            self._add_legend_entry(series)

    def _draw_axes(self, chart: Chart) -> None:
        surface, area = self._surface, self.area
        surface.fill(PAGE)
        surface.fill(FAINT, area.inflate(2, 2))
        surface.fill(FLOOR, area)
        for start, end, colour in chart.regions:
            left, right = (round(self.to_pixels(x, 0)[0]) for x in (start, end))
            surface.fill(colour, (left, area.top, right - left, area.height))
        draw_text(surface, chart.title, 13, bold=True, midleft=(area.left, 18))
        for value in _choose_ticks(self._x_limits, area.width // 60):
            x = int(self.to_pixels(value, 0)[0])
            surface.fill(GRID, (x, area.top, 1, area.height))
            draw_text(surface, f"{value:g}", 11, MUTED, midtop=(x, area.bottom + 5))
        for value in _choose_ticks(self._y_limits, area.height // 36):
            y = int(self.to_pixels(0, value)[1])
            surface.fill(GRID, (area.left, y, area.width, 1))
            label = f"{10.0 ** min(value, 300):.2g}" if chart.log_y else f"{value:.4g}"
            draw_text(surface, label, 11, MUTED, midright=(area.left - 6, y))

    def _draw_series(self, series: Series) -> None:
        points, is_finite = self.to_pixels(series.x, series.y), np.isfinite(series.y)
        if series.is_dotted:
            dot = make_ring(series.width, series.colour, 0.5)
            for x, y in np.unique(points[is_finite].round(), axis=0).tolist():
                blit_centred(self._surface, dot, (x, y))
            return
        shifts = np.linspace(-1, 1, 2 * series.width - 1) * (series.width - 1) / 2
        offsets = [*((0, shift) for shift in shifts), *((shift, 0) for shift in shifts if shift)]
        for segment in np.split(np.arange(len(points)), np.flatnonzero(~is_finite)):
            line = points[segment[is_finite[segment]]]
            for offset in offsets if len(line) > 1 else ():
                pygame.draw.aalines(self._surface, series.colour, False, (line + offset).tolist())

    def _add_legend_entry(self, series: Series) -> None:
        surface, x, y = self._surface, self._legend_left, self.area.bottom + 36
        if x + 20 + render_text(series.label, 12).get_width() > surface.get_width():
            return
        if series.is_dotted:
            blit_centred(surface, make_ring(8, series.colour, 0.5), (x + 8, y))
        else:
            surface.fill(series.colour, (x, y - 1, 16, max(2, series.width)))
        self._legend_left = draw_text(surface, series.label, 12, midleft=(x + 20, y)).right + 14
