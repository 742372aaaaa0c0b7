"""Plots methods' scores and their intervals, on a scale from 0 to 1."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from ..theme import INK, get_series_colour, to_hex
from .figures import create_figure, escape_label, style_axes

Interval = tuple[float, float, float]
"""A value, and the lower and upper limit of its interval."""


def _choose_grid_shape(panel_count: int, max_columns: int) -> tuple[int, int]:
    rows = math.ceil(panel_count / max_columns)
    return rows, math.ceil(panel_count / rows)


def _format_label(method: str) -> str:
    return escape_label(" ".join(method.split()))


def plot_intervals(
    panels: Mapping[str, Mapping[str, Interval]],
    methods: Sequence[str],
    x_label: str,
) -> Figure:
    """Plot `panels[title][method]` as a dot on a bar."""
    rows, columns = _choose_grid_shape(len(panels), 5)
    labels = [*map(_format_label, methods)]
    label_width = 0.08 * max(map(len, labels))
    size = (0.5 + label_width + 2.3 * columns, 0.3 + (0.7 + 0.27 * len(methods)) * rows)
    figure = create_figure(size, layout="constrained")
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, (title, estimates) in zip(grid, panels.items(), strict=False):
        for row, method in enumerate(methods):
            if method in estimates:
                (value, low, high), colour = estimates[method], to_hex(get_series_colour(row))
                axes.barh(row, high - low, 0.6, low, color=colour, alpha=0.45, linewidth=0)
                axes.plot(value, row, "o", color=colour, markersize=5, clip_on=False, zorder=3)
        axes.set(xlim=(0, 1), ylim=(len(methods) - 0.4, -0.6), xticks=[0, 0.5, 1])
        axes.set_yticks(range(len(methods)), labels)
        style_axes(axes, title)
        axes.tick_params(axis="y", labelcolor=to_hex(INK), length=0)
    for axes in grid[len(panels) :]:
        axes.set_visible(False)
    figure.supxlabel(f"{x_label}; bars are 95 % intervals", fontsize=10)
    return figure


def plot_curves(
    panels: Mapping[str, Mapping[str, Mapping[int, Interval] | float]],
    methods: Sequence[str],
    y_label: str,
) -> Figure:
    """Plot `panels[title][method]`: scores by training steps, or a constant as a dashed line."""
    rows, columns = _choose_grid_shape(len(panels), 4)
    figure = create_figure((2.5 + 3.2 * columns, 0.6 + 2.7 * rows), layout="constrained")
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    lines: dict[str, Line2D] = {}
    for axes, (title, curves) in zip(grid, panels.items(), strict=False):
        all_steps: list[int] = []
        for method, curve in curves.items():
            colour = to_hex(get_series_colour(methods.index(method)))
            if isinstance(curve, Mapping):
                lines[method] = _draw_curve(axes, curve, colour)
                all_steps += curve
            else:
                lines[method] = axes.axhline(curve, color=colour, linestyle="--", linewidth=1.2)
        is_wide_range = 0 < 30 * min(all_steps) < max(all_steps)
        axes.set(ylim=(-0.02, 1.02), xscale="log" if is_wide_range else "linear")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        style_axes(axes, title)
    for axes in grid[len(panels) :]:
        axes.set_visible(False)
    labels = [*map(_format_label, lines)]
    figure.legend([*lines.values()], labels, loc="outside right upper", frameon=False, fontsize=9)
    figure.supxlabel("training steps; bands and bars are 95 % intervals", fontsize=10)
    figure.supylabel(y_label, fontsize=10)
    return figure


def _draw_curve(axes: Axes, curve: Mapping[int, Interval], colour: str) -> Line2D:
    steps, (values, lows, highs) = [*curve], np.transpose([*curve.values()])
    if len(steps) > 1:
        axes.fill_between(steps, lows, highs, color=colour, alpha=0.25, linewidth=0)
    else:
        axes.vlines(steps, lows, highs, color=colour, alpha=0.45, linewidth=7)
    return axes.plot(steps, values, "o-", color=colour, markersize=3.5)[0]
