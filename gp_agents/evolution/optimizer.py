"""The `Optimizer` protocol: a search method that runs inside the evolution loop."""

from abc import ABC, abstractmethod
from typing import ClassVar, Generic, NamedTuple

import numpy as np
from typing_extensions import TypeVar

from ...core.arrays import Array
from ..genome.teams import Teams
from ..genome.trees import Forest
from .state import HistoryRow

OptimizerState = TypeVar("OptimizerState", default=None)


class Generation(NamedTuple):
    """The loop's inputs to an optimizer in one generation."""

    history: tuple[HistoryRow, ...]
    """A row for each completed generation, so it is empty in the first."""
    champion: Forest | None
    cases: Array
    """The training cases."""
    rng: np.random.Generator
    """The only source of randomness that a resumed run reproduces."""
    optimizer_count: int = 1
    """The number of optimizers that run in this generation, and so share its budget."""


class Proposal(NamedTuple):
    """The result of `Optimizer.ask`."""

    trees: Forest
    """Complete teams, concatenated. They replace the last teams of the population."""
    in_place: bool = False
    """If true, `trees` has a replacement for each tree of the population, and no `tell` follows."""


class Optimizer(ABC, Generic[OptimizerState]):
    """Proposes teams, which compete with the bred teams and become their parents.

    A task lists its optimizers in `Task.make_optimizers`. In each generation the loop calls `ask`
    on those of the highest priority, scores and validates their proposals, and calls `tell`.
    """

    state_type: ClassVar[type | None] = None
    """A dataclass of numbers, arrays, forests and such dataclasses. None disables checkpoints."""
    state: OptimizerState | None = None
    """Checkpointed under the class name. None at first, and if a stored state does not match."""

    def get_priority(self, generation: Generation) -> int:
        """Return a positive number to suspend the other optimizers, or a negative one to skip."""
        return 0

    @abstractmethod
    def ask(self, teams: Teams, generation: Generation) -> Proposal | None:
        """Return this generation's candidates, if any. `teams` is the unscored population."""

    def tell(self, errors: Array) -> None:
        """Receive the validation errors of the proposal, indexed by team and case."""
