"""Episodes to be played, and what comes back from them, as data that can go to a worker."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ....core.arrays import Array
from ...optimizers.steps import Results, Steps
from ..layout import Evaluate

PhaseFitness = Callable[[Array, Array], float]


@dataclass(frozen=True, eq=False)
class EpisodeRequest:
    evaluate: Evaluate
    trees: Array
    """A row of `Batch.trees` for each episode."""
    seeds: Array
    max_steps: int
    """0 means no limit."""
    record_every: int = 0
    """The interval between recorded steps, from each episode's first; 0 records nothing."""
    samples_actions: bool = False
    """Draw each `Discrete` action from a softmax of the outputs, as the episode's seed decides."""

    def select(self, rows: slice) -> "EpisodeRequest":
        return replace(self, trees=self.trees[rows], seeds=self.seeds[rows])


def join_steps(parts: Sequence[Steps]) -> Steps:
    return Steps(*map(np.concatenate, zip(*parts, strict=True)))


def join_results(parts: Sequence[Results]) -> Results:
    recorded = [part.steps for part in parts if part.steps]
    return Results(
        np.concatenate([part.errors for part in parts]),
        np.concatenate([part.lengths for part in parts]),
        join_steps(recorded) if recorded else None,
    )
