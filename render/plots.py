"""Plots of runs. Each returns its matplotlib figure, and also saves it if given a `path`.

They use none of pyplot's global state, and users' text is never read as mathtext.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..core.snapshot import Snapshot
from .charts.chart import TeamFit, make_fit_chart, make_history_charts
from .charts.figures import Destination, create_figure, draw_chart, escape_label, save_figure
from .theme import INK, MUTED, Array, to_hex
from .transport.episode import Episode
from .transport.trajectories import draw_trajectories


def plot_history(history: Sequence[Mapping[str, Any]], path: Destination = None) -> Figure:
    """Plot the task's measure and the team size by generation.

    Args:
        history: The rows of `Run.history`.
        path: A path, an open file that receives a PNG, or None to save nothing.

    Returns:
        A figure with the two charts side by side.
    """
    figure = create_figure((10, 3.8))
    figure.subplots_adjust(left=0.07, right=0.98, bottom=0.14, top=0.9, wspace=0.17)
    for axes, chart in zip(figure.subplots(1, 2), make_history_charts(history), strict=True):
        draw_chart(axes, chart)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.legend(frameon=False, fontsize=9)
    figure.axes[1].set_ylim(bottom=0)
    return save_figure(figure, path)


def plot_trajectories(
    episodes: Sequence[Sequence[Snapshot]],
    titles: Sequence[str] | None = None,
    path: Destination = None,
) -> Figure:
    """Plot the paths of the robots and the tables, as in Cho and Zhang's Figure 2.

    Args:
        episodes: For each episode, the results of `env.snapshot()` in order.
        titles: A title for each episode.
        path: A path, an open file that receives a PNG, or None to save nothing.

    Returns:
        A figure with one panel for each episode.

    Raises:
        ValueError: `episodes` is empty, or `titles` has another length.
    """
    if not episodes:
        raise ValueError("there are no episodes to plot")
    titles = [""] * len(episodes) if titles is None else titles
    columns = len(episodes) if len(episodes) <= 4 else 3
    rows = math.ceil(len(episodes) / columns)
    figure = create_figure((3.8 * columns, 4.0 * rows + 0.3), layout="constrained")
    for index, (snapshots, title) in enumerate(zip(episodes, titles, strict=True), start=1):
        axes = figure.add_subplot(rows, columns, index)
        draw_trajectories(axes, Episode(*snapshots))
        axes.set_title(escape_label(title), fontsize=10, color=to_hex(INK))
    caption = "○ start    ● end    ■ table    ★ goal"
    caption += "    ◆ plate    ▥ gate" * any(len(snapshots[0].gate) for snapshots in episodes)
    figure.supxlabel(caption, fontsize=9, color=to_hex(MUTED))
    return save_figure(figure, path)


def plot_members(
    x: Array,
    target: Array | None,
    team: Array,
    members: Array,
    deciders: Array,
    path: Destination = None,
    title: str = "The team and its members",
) -> Figure:
    """Plot a regression team. A member is bold, on a shaded region, where it decides the output.

    Args:
        x: The input points, in any order.
        target: The true value at each point, or None.
        team: The team's outputs, from `policy(x)`.
        members: A row of outputs for each member, from `policy.member_outputs(x)`.
        deciders: The deciding member at each point or -1, from `policy.deciding_member(x)`.
        path: A path, an open file that receives a PNG, or None to save nothing.
        title: The chart's title.

    Returns:
        The figure.
    """
    order = np.argsort(np.ravel(x))
    x, target = np.ravel(x)[order], None if target is None else target[order]
    fit = TeamFit(title, x, target, team[order], members[:, order], deciders[order])
    figure = create_figure((9, 4.6), layout="constrained")
    draw_chart(figure.subplots(), make_fit_chart(fit))
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    return save_figure(figure, path)
