"""The plot of a Pareto front of loss against size."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..theme import BLUE, MUTED, VERMILLION, to_hex
from .figures import Destination, create_figure, escape_label, save_figure, style_axes

_MIN_LOSS = 1e-16  # a logarithmic axis cannot show a loss of 0


def plot_front(
    sizes: Sequence[int], losses: Sequence[float], chosen: int, label: str, path: Destination = None
) -> Figure:
    """Plot `losses` against `sizes`. The entry at index `chosen` gets a ring and `label`."""
    figure = create_figure((7.5, 4.2), layout="constrained")
    axes, y = figure.subplots(), np.clip(losses, _MIN_LOSS, 1e100)
    axes.plot(sizes, y, "o-", color=to_hex(BLUE), drawstyle="steps-post", markersize=5)
    axes.plot(sizes[chosen], y[chosen], "o", color=to_hex(VERMILLION), ms=13, mfc="none", mew=2)
    axes.set_yscale("log" if y.max() > 10 * y.min() else "linear")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    style_axes(axes, "Loss on left-out rows, as a fraction of a constant's", "nodes")
    caption = "ringed: " + textwrap.shorten(label, 95, placeholder=" ...")
    figure.supxlabel(escape_label(caption), fontsize=9, color=to_hex(MUTED))
    return save_figure(figure, path)
