"""The HTML with which a notebook displays a run or a controller."""

from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure

from ..core.measure import History
from . import notebook
from .charts.figures import encode_png
from .charts.tree_plot import plot_trees
from .outline import Outline
from .plots import plot_history

_MAX_DRAWN_NODES = 80
_MAX_TEXT_LENGTH = 20_000


def _format_figure(figure: Figure, description: str) -> str:
    return notebook.format_image(encode_png(figure, dpi=96), "png", description)


def format_run_html(summary: str, history: History, front: Sequence[tuple[int, float]]) -> str:
    """Return `summary`, a plot of `history`, and a table of the (size, fitness) pairs `front`."""
    measure = history.measure
    rows = [[f"{size:,}", f"{measure.from_fitness(fitness):.5g}"] for size, fitness in front]
    return (
        notebook.format_paragraph(summary)
        + _format_figure(plot_history(history), f"{measure.name} and size by generation")
        + notebook.format_table("The best team at each size", ["nodes", measure.name], rows)
    )


def format_controller_html(lines: Iterator[str], outlines: list[Outline]) -> str:
    """Return the `lines` of `teamgp show`; a small robot program is drawn from `outlines`."""
    heading = notebook.format_paragraph(next(lines))
    if outlines[0].kinds and sum(len(tree.labels) for tree in outlines) <= _MAX_DRAWN_NODES:
        settings = "".join(map(notebook.format_paragraph, iter(lambda: next(lines, ""), "")))
        return heading + settings + _format_figure(plot_trees(outlines), "the program's trees")
    text = ""
    for line in lines:
        text += f"{line}\n"
        if len(text) > _MAX_TEXT_LENGTH:
            text = f"{text[:_MAX_TEXT_LENGTH]}…\n`teamgp show` prints the rest."
            break
    return heading + notebook.format_preformatted(text.strip("\n"))
