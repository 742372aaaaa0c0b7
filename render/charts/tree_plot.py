"""A picture of trees as indented rows, which flow into columns so that they fit one page."""

from collections.abc import Sequence
from typing import Any

from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..outline import Outline
from ..theme import INK, MUTED, NODE_COLOURS, WHITE, blend_colours, to_hex
from .figures import Destination, create_figure, escape_label, save_figure

MAX_PICTURE_NODES = 1500
PAGE_WIDTH, PAGE_HEIGHT = 8.0, 11.0  # inches, as are the following lengths
_CHARACTER_WIDTH, _ROW_HEIGHT, _INDENT, _MAX_TOTAL_INDENT, _MARGIN = 0.076, 0.27, 0.24, 3.0, 0.25
_MAX_UNSPLIT_ROWS = 38
_MAX_LABEL_LENGTH = 40
_MIN_DPI, _MAX_DPI = 110, 240


def _assign_rows(trees: Sequence[Outline], column_length: int) -> list[int]:
    """Return the row of each tree's title, then the row count. Rows run on through the columns."""
    title_rows, row = [], 0
    for tree in trees:
        row_count, free_rows = len(tree.labels) + 1, -row % column_length
        # A tree that fits in one column is not split. A blank row separates the trees in a column.
        row += free_rows if free_rows <= row_count <= column_length else min(1, free_rows)
        title_rows.append(row)
        row += row_count
    return [*title_rows, row]


def _format_label(text: str) -> str:
    return escape_label(" ".join(text.split())[:_MAX_LABEL_LENGTH])


def plot_trees(
    trees: Sequence[Outline], path: Destination = None, file_format: str | None = None
) -> Figure:
    """Plot `trees` with a colour for each kind of node, scaled down if they exceed the page."""
    node_count = sum(len(tree.labels) for tree in trees)
    if node_count > MAX_PICTURE_NODES:
        raise ValueError(f"a picture holds up to {MAX_PICTURE_NODES:,} nodes, not {node_count:,}")
    nodes = [node for tree in trees for node in tree.nodes]
    indent = min(_INDENT, _MAX_TOTAL_INDENT / max(1, *(node.depth for node in nodes)))
    widths = [
        indent * node.depth + _CHARACTER_WIDTH * len(_format_label(node.text)) for node in nodes
    ]
    column_width = 2 * _MARGIN + max(*widths, *(0.09 * len(tree.title) for tree in trees))

    def compute_layout(column_length: int) -> tuple[float, float, float]:
        """Return the scale that fits the page, and the unscaled width and height."""
        column_count = -(-_assign_rows(trees, column_length)[-1] // column_length)
        width = max(column_count * column_width, 4.0) + _MARGIN  # 4 inches hold the legend
        height = (column_length + 2) * _ROW_HEIGHT + _MARGIN
        return min(1, PAGE_WIDTH / width, PAGE_HEIGHT / height), width, height

    min_length = min(_MAX_UNSPLIT_ROWS, 1 + max(len(tree.labels) for tree in trees))
    lengths = range(min_length, min_length + node_count // 2 + 1)
    column_length = max(lengths, key=lambda length: compute_layout(length)[0])
    scale, width, height = compute_layout(column_length)
    figure = create_figure((scale * width, scale * height), min(_MIN_DPI / scale, _MAX_DPI))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()

    def locate_row(row: int, depth: int) -> tuple[float, float]:
        column, row = divmod(row, column_length)
        return _MARGIN + column * column_width + depth * indent, _MARGIN + row * _ROW_HEIGHT

    edges = []
    styles: dict[str, Any] = {}
    text_style: dict[str, Any] = {"size": 9 * scale, "va": "center", "color": to_hex(INK)}
    for tree, title_row in zip(trees, _assign_rows(trees, column_length), strict=False):
        axes.text(*locate_row(title_row, 0), _format_label(tree.title), weight="bold", **text_style)
        for index, node in enumerate(tree.nodes):
            row, kind = title_row + 1 + index, tree.get_kind(index)
            x, y = locate_row(row, node.depth)
            colour = NODE_COLOURS.get(kind, MUTED)
            fill = blend_colours(WHITE, colour, 0.2)
            styles[kind] = {"fc": to_hex(fill), "ec": to_hex(colour), "lw": scale}
            box = {"boxstyle": "round,pad=0.3", **styles[kind]}
            axes.text(x, y, _format_label(node.text), family="monospace", bbox=box, **text_style)
            if node.parent >= 0:
                edges.append([(x - indent + 0.05, y), (x, y)])
                # The line down from the parent has one segment in each column that it crosses.
                start = title_row + 2 + node.parent
                while start <= row:
                    end = min(row, start - start % column_length + column_length - 1)
                    (x, top), (_, y) = (locate_row(r, node.depth - 1) for r in (start, end))
                    edges.append([(x + 0.05, top - _ROW_HEIGHT), (x + 0.05, y)])
                    start = end + 1
    axes.add_collection(LineCollection(edges, colors=to_hex(MUTED), linewidths=0.9 * scale))
    legend = [Patch(label=kind, **styles[kind]) for kind in sorted(styles)]
    options: dict[str, Any] = {"ncols": len(legend), "columnspacing": 0.8, "handlelength": 1}
    axes.legend(handles=legend, loc="lower left", frameon=False, fontsize=7 * scale, **options)
    return save_figure(figure, path, format=file_format)
