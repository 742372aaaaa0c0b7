"""The window in which the player drives one robot. The env steps once for each move."""

import string
from collections import deque
from collections.abc import Callable

import numpy as np
import pygame
from pygame.event import Event

from ..transport.episode import STEPS, Cell
from ..transport.playback import Playback
from .controls import KeyHint
from .inspector import describe_heard_signals, draw_legend
from .scene_viewer import CHANGE_SEED, RESTART
from .transport_viewer import FIT_VIEW, INSPECT, TransportViewer

_LETTERS = "qweasdzxc"
_PAD_STEPS = [(index % 3 - 1, index // 3 - 1) for index in range(9)]
_KEYPAD = [getattr(pygame, f"K_KP{digit}") for digit in "789456123"]
_ARROWS = {
    pygame.K_LEFT: (-1, 0),
    pygame.K_UP: (0, -1),
    pygame.K_DOWN: (0, 1),
    pygame.K_RIGHT: (1, 0),
}
_MOVES: dict[int, Cell] = {
    **dict(zip(map(ord, _LETTERS), _PAD_STEPS, strict=True)),
    **dict(zip(_KEYPAD, _PAD_STEPS, strict=True)),
    **_ARROWS,
    pygame.K_SPACE: (0, 0),
}
_CHORD_TIMEOUT, _REPEAT_DELAY = 0.06, 0.25  # seconds

GameFactory = Callable[[int, Callable[[], tuple[int, int]]], tuple[Playback, Playback]]
"""Takes a seed and a callback that returns the player's move and signal. Returns the player's
episode, and the baseline episode without the player."""


class Game(TransportViewer):
    hints = (
        KeyHint(dict(zip("←↑↓→", _ARROWS, strict=True)), "move; two for a diagonal"),
        KeyHint({"Space": pygame.K_SPACE}, "wait"),
        *(CHANGE_SEED, RESTART, INSPECT, FIT_VIEW),
    )

    def __init__(self, title: str, start_game: GameFactory, seed: int, robot: int) -> None:
        self._start_game, self._player_robot, self.signal = start_game, robot, 0
        self._move_queue: deque[tuple[int, int]] = deque()
        """The player's pending actions, each a move and a signal."""
        self._held_keys: set[int] = set()
        self._chord: set[int] = set()
        """Arrow keys pressed within `_CHORD_TIMEOUT`, which another may join to make a diagonal."""
        self._seconds_since_press = 0.0
        super().__init__(title, self._start_playbacks, seed)
        pygame.key.set_repeat()
        self.is_paused = True

    def _start_playbacks(self, seed: int) -> list[Playback]:
        self._move_queue.clear()
        self.signal = 0
        playback, self._baseline = self._start_game(seed, self._move_queue.popleft)
        playback.board.player_robot = self._player_robot
        return [playback]

    def _queue_move(self, keys: set[int]) -> None:
        move = _sum_moves(keys)
        self._move_queue.append((STEPS.index(move) + 1 if move in STEPS else 0, self.signal))

    def _get_timeline_length(self) -> int:
        return self._baseline.max_ticks

    def _format_status(self) -> str:
        return f"seed {self.seed}  ·  {self._baseline.max_ticks - self.scene.last_tick} ticks left"

    def _handle_event(self, event: Event) -> None:
        super()._handle_event(event)
        if event.type == pygame.KEYDOWN and event.key in _MOVES:
            self._held_keys.add(event.key)
        elif event.type == pygame.KEYUP:
            self._held_keys.discard(event.key)

    def _handle_key(self, key: int) -> None:
        signal_count = self.scene.parts[0].episode.n_signals
        if key in _MOVES:
            self._handle_move_key(key)
        elif 0 <= key - pygame.K_0 <= min(signal_count, 9):
            self.signal = key - pygame.K_0
        elif key in (pygame.K_LEFTBRACKET, pygame.K_RIGHTBRACKET):
            offset = -1 if key == pygame.K_LEFTBRACKET else 1
            self.signal = (self.signal + offset) % (signal_count + 1)
        elif key == pygame.K_r:
            self._load_scene()
        else:
            super()._handle_key(key)

    def _handle_move_key(self, key: int) -> None:
        # A second arrow makes a diagonal only while the first is still down.
        if key in self._chord or key not in _ARROWS or not self._chord <= self._held_keys:
            self._flush_chord()
        if key in _ARROWS:
            self._chord.add(key)
        else:
            self._queue_move({key})
        self._seconds_since_press = 0.0

    def _flush_chord(self) -> None:
        if self._chord:
            self._queue_move(self._chord | self._held_keys & _ARROWS.keys())
            self._chord = set()

    def _advance_time(self, seconds: float) -> None:
        self._seconds_since_press += seconds
        if self._seconds_since_press > _CHORD_TIMEOUT:
            self._flush_chord()
        is_repeating = self._held_keys and self._seconds_since_press > _REPEAT_DELAY
        if is_repeating and not self._move_queue and self.time == self._target_tick:
            self._queue_move(self._held_keys)
        while self._move_queue and not self.scene.has_ended:
            self.scene.advance()
            self._target_tick = self.scene.last_tick
        self._animate_to_target(seconds)

    def _draw_panel(self) -> None:
        panel, episode, robot = self.panel, self.scene.parts[0].episode, self._player_robot
        if self.selection and self.selection.robot != robot:
            super()._draw_panel()
            return
        panel.add_heading(self._describe_outcome())
        baseline, role = self._baseline.episode, ", a scout" * (robot in episode.scouts)
        result = "fails here" if baseline.timed_out else f"takes {baseline.last_tick} ticks"
        panel.add_paragraph(f"You are robot {robot}{role}. Without you, the team {result}.")
        pressed = _LETTERS[_PAD_STEPS.index(_sum_moves(self._held_keys))] if self._held_keys else ""
        for start in (0, 3, 6):
            panel.add_key_row(_LETTERS[start : start + 3], pressed)
        panel.add_paragraph("These keys move too, as does the number pad. S waits.")
        if episode.n_signals:
            heard = describe_heard_signals(episode, episode.states[int(self.time)], robot)
            sent = f"signal {self.signal} with each move" if self.signal else "nothing"
            panel.add_fields({"you send": sent, "you hear": heard})
            panel.add_key_row(string.digits[: episode.n_signals + 1], str(self.signal))
            bracket_help = " [ and ] step through all signals." * (episode.n_signals > 9)
            panel.add_paragraph(f"A digit chooses your signal, and 0 is silence.{bracket_help}")
        draw_legend(panel, episode)

    def _describe_outcome(self) -> str:
        episode, baseline = self.scene.parts[0].episode, self._baseline.episode
        if not self.scene.has_ended:
            return f"Carry the table{'s' * (len(episode.carriers) > 1)} to the flag"
        if episode.timed_out:
            return "Out of time. R tries again."
        has_won = baseline.timed_out or episode.last_tick < baseline.last_tick
        return f"Delivered in {episode.last_tick} ticks{'. You win!' * has_won}"


def _sum_moves(keys: set[int]) -> Cell:
    dx, dy = np.sign(np.sum([_MOVES[key] for key in keys], axis=0)).tolist()
    return dx, dy
