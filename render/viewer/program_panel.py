"""A robot's tree in the side panel, with the nodes that ran highlighted and numbered in order."""

import pygame
from pygame import Surface

from ..drawing import draw_text, make_badge, render_text, truncate_text
from ..outline import Outline, Trace
from ..theme import BLUE, FAINT, INK, MUTED, NODE_COLOURS, PAGE, WHITE, blend_colours
from .panel import PADDING, Panel

_ROW_HEIGHT, _INDENT, _MIN_LABEL_WIDTH = 23, 22, 180  # pixels
_MIN_ROW_COUNT = 12
"""A shorter panel scrolls."""


def _select_rows(tree: Outline, active: set[int], max_rows: int) -> list[int]:
    """Return the nodes to list: all if they fit, else with inactive branches folded.

    If those still overflow, the rows that end at the last active node are kept.
    """
    if len(tree.labels) <= max_rows:
        return [*range(len(tree.labels))]
    rows, node, pending = [], 0, sorted(active, reverse=True)
    while node < len(tree.labels):
        rows.append(node)
        while pending and pending[-1] < node:
            pending.pop()
        contains_active = pending and pending[-1] < node + tree.lengths[node]
        node += 1 if contains_active else tree.lengths[node]
    end = max([max_rows, *(row + 1 for row, node in enumerate(rows) if node in active)])
    return rows[end - max_rows : end]


def draw_program(panel: Panel, trace: Trace) -> None:
    tree, active = trace.tree, set(trace.nodes)
    panel.add_paragraph(f"{tree.title}, numbered as it ran")
    max_rows = max(_MIN_ROW_COUNT, (panel.remaining_height - 4) // _ROW_HEIGHT)
    depths = {node: tree.nodes[node].depth for node in _select_rows(tree, active, max_rows)}
    min_depth, max_depth = min(depths.values()), max(depths.values())
    indent = min(_INDENT, max(0, panel.width - _MIN_LABEL_WIDTH) / max(1, max_depth - min_depth))
    positions = {
        node: (
            PADDING + round(indent * (depth - min_depth)),
            panel.allocate_row(_ROW_HEIGHT).centery,
        )
        for node, depth in depths.items()
    }
    # Active edges are drawn last, on top of the inactive edges that they overlap.
    for node in sorted(positions, key=active.__contains__):
        if (parent := tree.nodes[node].parent) in positions:
            (parent_x, parent_y), (x, y) = positions[parent], positions[node]
            edge = [(parent_x + 6, parent_y), (parent_x + 6, y), (x + 8, y)]
            colour, width = (BLUE, 2) if node in active else (FAINT, 1)
            pygame.draw.lines(panel.surface, colour, False, edge, width)
    for node, position in positions.items():
        is_folded = tree.lengths[node] > 1 and node + 1 not in positions
        _draw_node(panel.surface, position, trace, node, is_folded)


def _draw_node(
    surface: Surface, position: tuple[int, int], trace: Trace, node: int, is_folded: bool
) -> None:
    tree, (x, y), right = trace.tree, position, surface.get_width() - 8
    kind, is_active = tree.get_kind(node), node in trace.nodes
    text = truncate_text(tree.nodes[node].text, right - x - 36, 11, is_active)
    colour = NODE_COLOURS.get(kind, MUTED)
    if not is_active:
        badges = [make_badge(text, PAGE, MUTED)]
    elif kind == "move":  # only a move is solid, because only a move ends the robot's tick
        badges = [make_badge(text, colour, WHITE, bold=True)]
    else:
        badges = [make_badge(text, blend_colours(WHITE, colour, 0.2), INK, True, outline=colour)]
    steps = [str(i) for i, executed in enumerate(trace.order, 1) if executed == node]
    if steps:
        badges.append(make_badge(", ".join(steps[:2]), INK, WHITE, bold=True, height=15))
    for badge in badges:
        x = surface.blit(badge, badge.get_rect(midleft=(x, y))).x + badge.get_width() + 5
    suffix = f"+{tree.lengths[node] - 1}" if is_folded else kind if steps else ""
    if suffix and x + render_text(suffix, 11, MUTED).get_width() <= right:
        draw_text(surface, suffix, 11, MUTED, midleft=(x, y))
