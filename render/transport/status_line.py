"""The line under the board, with the title, the tick and the tables' status."""

from pygame import Rect, Surface

from ..drawing import blit_centred, draw_text, make_ring, truncate_text
from ..theme import GREEN, MUTED, ORANGE, VERMILLION, Colour
from .episode import Episode, compute_distance

MARGIN, STATUS_HEIGHT = 6, 26  # pixels


def _describe_status(episode: Episode, index: int) -> tuple[str, Colour]:
    state = episode.states[index]
    (table, *others), delivered_count = state.tables, state.delivered_count
    progress = f"{delivered_count}/{len(state.tables)} delivered" if others else "delivered"
    if delivered_count == len(state.tables):
        return progress, GREEN
    if episode.timed_out and index == episode.last_tick:
        return f"out of time, {progress}" if others else "out of time", VERMILLION
    if others:
        return progress, MUTED
    if table.status == "held":
        return f"held, {compute_distance(table.cell, episode.goal) - 1} to go", ORANGE
    count = f"{episode.describe_assigned(state, 0)} in reach"
    if table.status == "dropped":
        return f"dropped, {count}", VERMILLION
    return f"homing, {count}", MUTED


def draw_status(surface: Surface, grid: Rect, episode: Episode, index: int, title: str) -> None:
    bounds = surface.get_rect().inflate(-2 * MARGIN, 0)
    line = grid.inflate(max(0, 400 - grid.width), 0).clip(bounds)
    y, size = grid.bottom + STATUS_HEIGHT // 2, 13 if line.width >= 400 else 11
    status, colour = _describe_status(episode, index)
    status_left = draw_text(surface, status, size, midright=(line.right - 4, y)).left
    blit_centred(surface, make_ring(9, colour, 0.5), (status_left - 9, y))
    left = line.left + 4
    if title := truncate_text(title, status_left - 7 * size - left, size, bold=True):
        left = draw_text(surface, title, size, bold=True, midleft=(left, y)).right + size
    draw_text(surface, f"tick {episode.states[index].tick}", size, MUTED, midleft=(left, y))
