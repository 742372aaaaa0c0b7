"""Progress reports within a generation."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Progress(NamedTuple):
    """The argument of `evolve`'s `on_progress` callback.

    Attributes:
        generation: The number of completed generations.
        stage: "improving", "scoring", "judging" (validation) or "pruning".
        done: The finished team-case pairs of the current batch; 0 between batches.
        total: All team-case pairs of the current batch; 0 between batches.
        work: The run's cumulative work, such as env steps.
    """

    generation: int
    stage: str
    done: int
    total: int
    work: int


class Reporter:
    """Combines the loop's stage with the task's counts, and calls `callback`."""

    def __init__(self, callback: Callable[[Progress], object] | None = None) -> None:
        self._callback = callback
        self.generation, self.stage, self.total = 0, "", 0

    def report(self, done: int, work: int) -> None:
        if self._callback:
            self._callback(Progress(self.generation, self.stage, done, self.total, int(work)))

    def __reduce__(self) -> Any:
        # A task may be pickled for worker processes, but the callback stays in this process.
        return Reporter, ()
