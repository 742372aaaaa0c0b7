"""The state that a run passes from one generation to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ...core.arrays import Array
from ..genome.trees import Forest
from .front import ScoredTeam


class HistoryRow(NamedTuple):
    """One generation of the history. Fitness is minimized and includes the size penalty."""

    generation: int
    cases: int
    evaluations: int
    """Team-case pairs scored in training so far."""
    work: int
    """The task's cumulative work, including validation."""
    best_fitness: float
    median_fitness: float
    champion_fitness: float
    """On the validation cases."""
    best_size: int
    mean_size: float
    champion_size: int


@dataclass(frozen=True, eq=False)
class State:
    population: Forest
    """Not yet scored. Several populations are concatenated."""
    history: tuple[HistoryRow, ...] = ()
    champion: Forest | None = None
    """The best team so far, on the validation cases."""
    leader: Forest | None = None
    """The best team of the latest generation."""
    stall_count: int = 0
    """Generations since the champion's fitness improved, not counting those on a plateau."""
    hard_cases: tuple[int, ...] = ()
    front: tuple[ScoredTeam, ...] = ()
    plateau: float | None = None
    """The error at which most of the first generation tied, if it did."""
    task_state: Mapping[str, Array] = field(default_factory=dict)
    """A copy of `Task.search_state` and of the optimizers' states."""

    def get_scored_champion(self, size_penalty: float) -> ScoredTeam:
        assert self.champion is not None
        size, fitness = self.history[-1].champion_size, self.history[-1].champion_fitness
        return ScoredTeam(self.champion, size, fitness, fitness - size_penalty * size)

    def __repr__(self) -> str:
        return f"<State after {len(self.history)} generations: {len(self.population):,} trees>"
