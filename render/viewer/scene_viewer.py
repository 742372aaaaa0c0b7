"""The interactive window, which plays a scene for each seed under keyboard and mouse control."""

import math
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Generic

import pygame
from pygame import Surface
from pygame.event import Event

from ..scene import SceneGrid, SceneT
from ..theme import Point
from .compilation_notice import show_compilation_notice
from .controls import Buttons, Controls, KeyHint
from .window import Window, start_display

PAUSE = KeyHint({"Space": pygame.K_SPACE}, "pause")
STEP = KeyHint({"←": pygame.K_LEFT, "→": pygame.K_RIGHT}, "step")
SPEED = KeyHint({"↓": pygame.K_DOWN, "↑": pygame.K_UP}, "speed")
CHANGE_SEED = KeyHint({"P": pygame.K_p, "N": pygame.K_n}, "other worlds")
RESTART = KeyHint({"R": pygame.K_r}, "restart")
_QUIT = KeyHint({"Esc": pygame.K_ESCAPE}, "quit")
_MIN_SPEED, _MAX_SPEED = 1 / 8, 32
_END_DELAY = 2.0  # seconds
_PREFETCH_TICKS, _PREFETCH_SECONDS = 1000, 0.003
_CONTROLS_HEIGHT, _MIN_WINDOW_WIDTH = 62, 720  # pixels


class Viewer(Generic[SceneT]):
    """Plays the scenes from `make_scenes(seed)` side by side. A `seed` of None cannot change."""

    hints: Sequence[KeyHint] = (PAUSE, STEP, SPEED, CHANGE_SEED, RESTART)

    def __init__(
        self, title: str, make_scenes: Callable[[int], Sequence[SceneT]], seed: int | None
    ) -> None:
        self._title, self._make_scenes, self.seed = title, make_scenes, seed
        self.time, self.speed, self.is_paused = 0.0, 1.0, False
        self._target_tick = 0
        """The tick towards which a paused scene animates."""
        self._seconds_at_end, self._is_seeking = 0.0, False
        start_display()
        with show_compilation_notice(title, self._can_close):
            self.scene = SceneGrid(make_scenes(seed or 0))
        hints = [hint for hint in self.hints if seed is not None or hint is not CHANGE_SEED]
        self.buttons = Buttons()
        self.controls = Controls([*hints, _QUIT], self.buttons)
        width, height = self._get_content_size()
        size = max(width, _MIN_WINDOW_WIDTH), height + _CONTROLS_HEIGHT
        self.window = Window(title, size, self._handle_event)
        pygame.key.set_repeat(350, 90)

    def run(self) -> None:
        """Play until the window is closed."""
        with show_compilation_notice(self._title, self._can_close):
            for seconds in self.window.iter_frames():
                self.update_frame(seconds)

    def update_frame(self, seconds: float) -> None:
        """Advance the time by `seconds`, and draw."""
        self._advance_time(seconds)
        surface, progress = self.window.surface, self.time / self._get_timeline_length()
        self.buttons.clear()
        self.controls.draw(surface, progress, self._format_status())
        if (height := self.controls.area.top) > 0:
            self._draw_content(surface.subsurface((0, 0, surface.get_width(), height)))

    def _can_close(self) -> bool:
        """Return whether closing the window immediately loses no work."""
        return True

    def _get_content_size(self) -> tuple[int, int]:
        """Return the window's initial size, without the controls."""
        return self.scene.size

    def _draw_content(self, surface: Surface) -> None:
        self.scene.draw(surface, self.time)

    def _get_timeline_length(self) -> int:
        return max(1, self.scene.last_tick)

    def _format_status(self) -> str:
        seed = "" if self.seed is None else f"seed {self.seed}  ·  "
        return f"{seed}speed {self.speed:g}x  ·  {'paused' if self.is_paused else 'playing'}"

    def _handle_event(self, event: Event) -> None:
        if event.type == pygame.KEYDOWN:
            self._handle_key(event.key)
        elif event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
            self._handle_click(event.pos)
        elif event.type == pygame.MOUSEBUTTONUP:
            self._is_seeking = False
        elif event.type == pygame.MOUSEMOTION and self._is_seeking:
            self._seek_to(event.pos)

    def _handle_key(self, key: int) -> None:
        if key == pygame.K_SPACE:
            self.is_paused, self._target_tick = not self.is_paused, math.ceil(self.time)
        elif key in (pygame.K_RIGHT, pygame.K_LEFT):
            self._step_by(1 if key == pygame.K_RIGHT else -1)
        elif key in (pygame.K_UP, pygame.K_EQUALS, pygame.K_PLUS, pygame.K_KP_PLUS):
            self.speed = min(_MAX_SPEED, 2 * self.speed)
        elif key in (pygame.K_DOWN, pygame.K_MINUS, pygame.K_KP_MINUS):
            self.speed = max(_MIN_SPEED, self.speed / 2)
        elif key in (pygame.K_n, pygame.K_p):
            self._load_scene(1 if key == pygame.K_n else -1)
        elif key == pygame.K_r:
            self._rewind_scene()
        elif key in (pygame.K_ESCAPE, pygame.K_q):
            self.window.should_close = True

    def _handle_click(self, pixel: Point) -> None:
        if (key := self.buttons.find_key(pixel)) is not None:
            self._handle_key(key)
        elif self.controls.is_on_timeline(pixel):
            self._is_seeking = True
            self._seek_to(pixel)

    def _step_by(self, ticks: int) -> None:
        if not self.is_paused:
            self._target_tick = math.floor(self.time) if ticks > 0 else math.ceil(self.time)
        self.is_paused = True
        self._target_tick = max(0, self._target_tick + ticks)

    def _seek_to(self, pixel: Point) -> None:
        tick = round(self.controls.to_progress(pixel) * self._get_timeline_length())
        self.time = self._target_tick = min(tick, self.scene.last_tick)
        self.is_paused = True

    def _rewind_scene(self) -> None:
        self.time = self._seconds_at_end = self._target_tick = 0

    def _load_scene(self, seed_offset: int = 0) -> None:
        """Start the scene of the current seed plus `seed_offset`."""
        if self.seed is not None:
            self.seed = min(max(0, self.seed + seed_offset), 2**63 - 1)
            self.scene = SceneGrid(self._make_scenes(self.seed))
        self._rewind_scene()

    def _advance_time(self, seconds: float) -> None:
        self._prefetch_ticks()
        if self.is_paused:
            self._animate_to_target(seconds)
            return
        ticks = seconds * self.speed * self.scene.ticks_per_second
        self.time = self.scene.advance_to(self.time + ticks)
        is_at_end = self.scene.has_ended and self.time == self.scene.last_tick
        self._seconds_at_end = self._seconds_at_end + seconds if is_at_end else 0.0
        if self._seconds_at_end > _END_DELAY:
            self._handle_scene_end()

    def _handle_scene_end(self) -> None:
        self._load_scene(1)

    def _animate_to_target(self, seconds: float) -> None:
        self._target_tick = int(self.scene.advance_to(self._target_tick))
        offset = self._target_tick - self.time
        step = seconds * self.scene.ticks_per_second * max(1, abs(offset))
        is_reached = step >= abs(offset)
        self.time = self._target_tick if is_reached else self.time + math.copysign(step, offset)

    def _prefetch_ticks(self) -> None:
        """Spend part of each frame on future ticks, so that the timeline's length is soon known."""
        deadline = perf_counter() + _PREFETCH_SECONDS
        while not self.scene.has_ended and self.scene.last_tick < self.time + _PREFETCH_TICKS:
            self.scene.advance()
            if perf_counter() > deadline:
                break
