"""The window of a run in progress. It is a separate process, so evolution never stalls it.

It reads pickled `Progress` from stdin.
"""

import pickle
import signal
import threading
from collections import deque
from contextlib import suppress

from pygame import Surface

from ..charts.canvas import Canvas
from ..charts.chart import History, make_history_charts
from ..drawing import draw_text
from ..scene import Scene
from ..theme import MUTED, PAGE
from .window import Window

_END_DELAY, _CLOSE_DELAY = 0.8, 4.0  # seconds after a scene's end, and after the run's end
_SPEED = 2
Progress = tuple[History, Scene | None]
"""The history, and the champion's scene if the champion has changed."""


def _draw_history(surface: Surface, history: History) -> None:
    (width, height), row = surface.get_size(), history[-1]
    scores, sizes = make_history_charts(history)
    best_score = scores.series[-1].y[-1]
    panels = [
        (scores, f"Generation {row['generation']}. {scores.title}: {best_score:.4g}", 0, 3),
        (sizes, f"Size: {row['champion_size']} nodes", 3, 5),
    ]
    for chart, title, *fifths in panels:
        top, bottom = (height * fifth // 5 for fifth in fifths)
        titled = chart._replace(title=title, x_limits=(0, max(10, len(history) - 1)))
        Canvas(surface.subsurface((0, top, width, bottom - top)), titled)


class Dashboard:
    """The charts follow every update. A new scene waits until the current one has had its time."""

    def __init__(self) -> None:
        self.history: History = []
        self.scene: Scene | None = None
        self._next_scene: Scene | None = None
        self._elapsed = 0.0
        self._chart_layer = Surface((0, 0))

    def update(self, progress: Progress) -> None:
        (self.history, scene), self._chart_layer = progress, Surface((0, 0))
        self._next_scene = scene or self._next_scene

    def draw(self, surface: Surface, seconds: float, has_run_ended: bool = False) -> None:
        width, height = surface.get_size()
        if not self.history:
            surface.fill(PAGE)
            centre = width / 2, height / 2
            draw_text(surface, "Waiting for the first generation…", 15, MUTED, center=centre)
            return
        self._advance_time(seconds, has_run_ended)
        scene_width = width * 11 // 20 if self.scene else 0
        if self._chart_layer.get_size() != (width - scene_width, height):
            self._chart_layer = Surface((width - scene_width, height))
            _draw_history(self._chart_layer, self.history)
        surface.blit(self._chart_layer, (scene_width, 0))
        if self.scene:
            time = self.scene.advance_to(self._elapsed * _SPEED * self.scene.ticks_per_second)
            self.scene.draw(surface.subsurface((0, 0, scene_width, height)), time)

    def _advance_time(self, seconds: float, has_run_ended: bool) -> None:
        self._elapsed += seconds
        scene = self.scene
        duration = scene.last_tick / (_SPEED * scene.ticks_per_second) + _END_DELAY if scene else 0
        if scene and self._next_scene:
            duration = 0 if has_run_ended else min(duration, scene.min_display_seconds)
        if self._elapsed >= duration:
            self.scene, self._next_scene, self._elapsed = self._next_scene or scene, None, 0.0


def _receive_progress(queue: deque[Progress]) -> None:
    # Not sys.stdin: a daemon thread that holds its lock would abort the interpreter's exit.
    with open(0, "rb", closefd=False) as pipe, suppress(EOFError, pickle.UnpicklingError):
        while True:
            queue.append(pickle.load(pipe))


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C stops the run, which ends this process
    window = Window("teamgp evolve", (1120, 630))
    queue: deque[Progress] = deque()
    receiver = threading.Thread(target=_receive_progress, args=(queue,), daemon=True)
    receiver.start()
    dashboard, seconds_since_end = Dashboard(), 0.0
    for seconds in window.iter_frames():
        has_run_ended = not receiver.is_alive()
        while queue:
            dashboard.update(queue.popleft())
        dashboard.draw(window.surface, seconds, has_run_ended)
        seconds_since_end += seconds * has_run_ended
        window.should_close |= seconds_since_end >= _CLOSE_DELAY


if __name__ == "__main__":
    main()
