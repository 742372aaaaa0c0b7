"""Any env as a scene, from the frames that it renders itself."""

import math
import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pygame
from pygame import Surface

from ..drawing import draw_text, truncate_text
from ..gif import to_rgb
from ..scene import Scene
from ..theme import BLUE, MUTED, ORANGE, PAGE, Array
from .controls import Buttons
from .panel import Panel

_CAPTION_HEIGHT, _READOUT_WIDTH, _ROW_HEIGHT = 26, 260, 17  # pixels
Readout = Mapping[str, Mapping[str, float]]
"""The numbers to display beside a frame: for each heading, values by name."""


class VideoFrame(NamedTuple):
    pixels: Array
    caption: str
    readout: Readout


class _StoredFrame(NamedTuple):
    compressed_pixels: bytes
    size: tuple[int, int]
    caption: str
    readout: Readout
    bar_scales: dict[tuple[str, str], float]
    """By heading and name, the largest finite magnitude so far, if that is above 1."""


class VideoScene(Scene):
    """Plays `frames` at `frame_rate`, and stores them compressed for stepping backwards."""

    def __init__(self, title: str, frames: Iterator[VideoFrame], frame_rate: float) -> None:
        self.title, self.ticks_per_second = title, frame_rate
        self._frames: list[_StoredFrame] = []
        self._steps = _store_frames(frames, self._frames)
        self.advance()
        width, height = self._frames[0].size
        self._readout_width = _READOUT_WIDTH if self._frames[0].readout else 0
        zoom = max(1, 320 // max(width, height))
        self.size = zoom * width + self._readout_width, zoom * height + _CAPTION_HEIGHT

    @property
    def last_tick(self) -> int:
        return len(self._frames) - 1

    def draw(self, surface: Surface, time: float) -> None:
        frame, (width, height) = self._frames[int(time)], surface.get_size()
        image = pygame.image.frombuffer(zlib.decompress(frame.compressed_pixels), frame.size, "RGB")
        image_width = width - min(self._readout_width, width // 2)
        area = image.get_rect().fit((0, 0, image_width, max(1, height - _CAPTION_HEIGHT)))
        if area.size != frame.size:
            is_pixelated = area.width >= 2 * frame.size[0]
            resize = pygame.transform.scale if is_pixelated else pygame.transform.smoothscale
            image = resize(image, area.size)
        surface.fill(PAGE)
        surface.blit(image, area)
        y = area.bottom + _CAPTION_HEIGHT // 2
        caption_area = draw_text(surface, frame.caption, 13, MUTED, midright=(area.right - 8, y))
        title = truncate_text(self.title, caption_area.left - area.left - 16, 13, bold=True)
        draw_text(surface, title, 13, bold=True, midleft=(area.left + 8, y))
        if image_width < width:
            _draw_readout(surface.subsurface((image_width, 0, width - image_width, height)), frame)


def _store_frames(frames: Iterator[VideoFrame], stored: list[_StoredFrame]) -> Iterator[bool]:
    scales: dict[tuple[str, str], float] = {}
    for pixels, caption, readout in frames:
        if pixels.ndim != 3:
            raise ValueError('the env draws no picture in render_mode="rgb_array"')
        for heading, values in readout.items():
            for name, value in values.items():
                if scales.get((heading, name), 1) < abs(value) < math.inf:
                    scales[heading, name] = abs(value)
        compressed = zlib.compress(to_rgb(pixels).data, 1)
        stored.append(_StoredFrame(compressed, pixels.shape[1::-1], caption, readout, {**scales}))
        yield True


def _draw_readout(surface: Surface, frame: _StoredFrame) -> None:
    """Draw each value as a number and a bar. If they overflow, the longest lists are truncated."""
    panel, lengths = Panel(Buttons()), [len(values) for values in frame.readout.values()]
    panel.begin_frame(surface)
    limit = row_count = panel.remaining_height // _ROW_HEIGHT
    while limit > 1 and sum(2 + min(limit, length) for length in lengths) > row_count:
        limit -= 1
    for heading, values in frame.readout.items():
        panel.add_heading(heading + f" ({limit} of {len(values)})" * (len(values) > limit))
        for name, value in [*values.items()][:limit]:
            row, scale = panel.allocate_row(_ROW_HEIGHT), frame.bar_scales.get((heading, name), 1)
            label = truncate_text(name, row.width - 112, 11)
            draw_text(surface, label, 11, MUTED, midleft=row.midleft)
            x, y = row.right - 24, row.centery
            draw_text(surface, f"{value:.3g}", 11, midright=(x - 36, y))
            length = round(value / scale * 28) if math.isfinite(value) else 0
            surface.fill(BLUE if value > 0 else ORANGE, (x + min(0, length), y - 4, abs(length), 8))
            surface.fill(MUTED, (x, y - 6, 1, 12))
        panel.allocate_row(10)
