"""Scenes: animations that can be drawn at any time in ticks, for windows and for GIFs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from typing import BinaryIO, Generic, TypeVar

from pygame import Rect, Surface

from .drawing import render_frame
from .gif import write_gif
from .theme import PAGE, Array

TICKS_PER_SECOND = 8
_MAX_SMOOTH_TICKS = 150
_TILE_SCALE = 0.87
"""The size of a scene beside others, relative to its size alone."""


class Scene(ABC):
    """An animation whose ticks are computed on demand.

    Attributes:
        size: The width and height of a recording, in pixels.
        aspect_ratio: The width over the height at which the content is largest.
        ticks_per_second: The default playback speed.
        frames_per_tick: A short scene's recorded frames for each tick: 1, 2 or 4.
        min_display_seconds: How long a live view plays the scene before a newer one replaces it.
    """

    size = (492, 512)
    aspect_ratio = 1.0
    ticks_per_second: float = TICKS_PER_SECOND
    frames_per_tick = 1
    min_display_seconds = 0.0
    _steps: Iterator[bool] | None = None
    """Computes one tick at a time, and yields whether more may follow."""

    @property
    def has_ended(self) -> bool:
        """Whether `last_tick` is final."""
        return self._steps is None

    @property
    @abstractmethod
    def last_tick(self) -> int:
        """The latest tick that has been computed."""

    def advance(self) -> None:
        """Compute one more tick, unless the scene has ended."""
        if self._steps and not next(self._steps, False):
            self._steps = None

    @abstractmethod
    def draw(self, surface: Surface, time: float) -> None:
        """Draw the scene at `time` over the whole of `surface`, whatever its size."""

    def advance_to(self, time: float) -> float:
        """Compute the ticks up to `time`, and return `time` clipped to the scene's duration."""
        while not self.has_ended and self.last_tick < math.ceil(time):
            self.advance()
        return max(0, min(time, self.last_tick))

    def finish_at(self, tick: int) -> None:
        """Compute the ticks up to `tick`, and release their source so that the scene pickles."""
        self.advance_to(tick)
        self._steps = None

    def record_gif(
        self, file: BinaryIO, max_ticks: float = math.inf, max_bytes: float = math.inf
    ) -> int:
        """Write a GIF, up to the tick that reaches either limit, and return the last tick written.

        A long scene gets fewer frames for each tick, to keep the file small.
        """
        frames_per_tick, time = self.frames_per_tick, 0.0
        for limit in (_MAX_SMOOTH_TICKS, 2 * _MAX_SMOOTH_TICKS):
            if frames_per_tick > 1 and self.advance_to(limit + 1) > limit:
                frames_per_tick //= 2

        def iter_frames() -> Iterator[Array]:
            nonlocal time
            while self.advance_to(time) == time:
                yield render_frame(self.size, partial(self.draw, time=time))
                if time.is_integer() and (time >= max_ticks or file.tell() >= max_bytes):
                    return
                time += 1 / frames_per_tick  # exact, as `frames_per_tick` is a power of 2

        write_gif(file, iter_frames(), 1 / (self.ticks_per_second * frames_per_tick))
        return int(min(time, self.last_tick))


SceneT = TypeVar("SceneT", bound=Scene)


class SceneGrid(Scene, Generic[SceneT]):
    """Scenes of one kind side by side, on one clock. The first sets the speed and the tile size."""

    def __init__(self, parts: Sequence[SceneT]) -> None:
        self.parts = parts
        if parts:
            first, scale = parts[0], _TILE_SCALE if parts[1:] else 1
            self.ticks_per_second = first.ticks_per_second
            self.frames_per_tick = first.frames_per_tick
            columns = len(parts) if len(parts) <= 3 else math.ceil(math.sqrt(len(parts)))
            width, height = (int(scale * length) for length in first.size)
            self.size = columns * width, math.ceil(len(parts) / columns) * height

    @property
    def last_tick(self) -> int:
        return max((part.last_tick for part in self.parts), default=0)

    @property
    def has_ended(self) -> bool:
        return all(part.has_ended for part in self.parts)

    def advance(self) -> None:
        for part in self.parts:
            part.advance()

    def draw(self, surface: Surface, time: float) -> None:
        (total_width, total_height), part_count = surface.get_size(), len(self.parts)

        def compute_content_height(columns: int) -> float:
            rows = math.ceil(part_count / columns)
            return min(total_width / columns / self.parts[0].aspect_ratio, total_height / rows)

        columns = max(range(part_count, 0, -1), key=compute_content_height)
        width, height = total_width // columns, total_height // math.ceil(part_count / columns)
        if part_count > 1:
            surface.fill(PAGE)
        for index, part in enumerate(self.parts):
            tile = Rect(index % columns * width, index // columns * height, width, height)
            part.draw(surface.subsurface(tile), min(time, part.last_tick))
