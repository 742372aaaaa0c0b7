"""One team's table-transport episode as a scene."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from pygame import Surface

from ...core.snapshot import Snapshot
from ..outline import Trace
from ..scene import Scene
from .board import Board
from .episode import Episode

_MAX_SMOOTH_ROBOTS = 64
"""A recording of a larger team has no frames between ticks, to keep the file small."""


Traces = Mapping[int, Trace]
"""One tick's trace of each robot that runs a program, by the robot's index."""
Ticks = Iterable[tuple[Traces, Snapshot]]


class Playback(Scene):
    """An episode that is played as its ticks are requested.

    Args:
        title: The text of the status line.
        episode: The states so far.
        ticks: Yields the robots' traces and the resulting snapshot for each further tick.
        max_ticks: The episode's time limit.
        policy_names: The name of each robot's policy, or one name if they share it.
    """

    min_display_seconds = 4.0

    def __init__(
        self,
        title: str,
        episode: Episode,
        ticks: Ticks,
        max_ticks: int,
        policy_names: Sequence[str] = (),
    ) -> None:
        self.title, self.episode = title, episode
        self.max_ticks, self.policy_names = max_ticks, policy_names
        self.traces: list[Traces] = []
        self._steps = _record_ticks(ticks, max_ticks, episode, self.traces)
        self.board = Board()
        rows, columns = episode.world.obstacles.shape
        self.aspect_ratio = 0.95 * columns / rows  # the status line takes the other 5 %
        self.frames_per_tick = 4 if len(episode.states[0].robots) <= _MAX_SMOOTH_ROBOTS else 1

    @property
    def last_tick(self) -> int:
        return self.episode.last_tick

    def draw(self, surface: Surface, time: float) -> None:
        self.board.draw(surface, self.episode, time, self.title)


def _record_ticks(
    ticks: Ticks, max_ticks: int, episode: Episode, history: list[Traces]
) -> Iterator[bool]:
    for traces, snapshot in ticks:
        history.append(traces)
        episode.try_append(snapshot)
        if snapshot.delivered:
            return
        if snapshot.tick >= max_ticks:
            break
        yield True
    episode.timed_out = True  # a wrapper may end the episode before `max_ticks`
