"""Running a task's optimizers: scheduling, inserting proposals, and checkpointing."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.arrays import Array
from ..genome.teams import Teams
from .array_state import from_arrays, to_arrays
from .custom_operators import replace_trees
from .hooks import CheckedTask
from .optimizer import Generation, Optimizer
from .scores import Scores

STATE_PREFIX = "optimizer."
"""Starts the keys of `State.task_state` that belong to optimizers."""


class OptimizerGroup:
    def __init__(self, checked: CheckedTask) -> None:
        self._checked, self._primitives = checked, checked.task.primitives
        self._optimizers = list(checked.task.make_optimizers())
        self._proposed_rows: list[tuple[Optimizer[Any], Array]] = []
        stateful = [optimizer for optimizer in self._optimizers if optimizer.state_type]
        self._by_key = {STATE_PREFIX + type(item).__name__: item for item in stateful}
        if len(self._by_key) < len(stateful):
            raise ValueError("make_optimizers returned two stateful optimizers of one class name")

    def ask(self, teams: Teams, generation: Generation) -> tuple[Teams, int]:
        """Return `teams` with proposals in its last rows (never the first), and their count."""
        priorities = [optimizer.get_priority(generation) for optimizer in self._optimizers]
        highest = max([0, *priorities])
        generation = generation._replace(optimizer_count=priorities.count(highest))
        self._proposed_rows, free_rows = [], np.arange(len(teams) - 1, 0, -1)
        for optimizer, priority in zip(self._optimizers, priorities, strict=True):
            if priority < highest or not (proposal := optimizer.ask(teams, generation)):
                continue
            trees_per_team = teams.members.shape[1] * teams.width
            team_count = len(proposal.trees) // trees_per_team
            tree_count = len(teams.trees) if proposal.in_place else team_count * trees_per_team
            trees = self._checked.check_proposal(optimizer, proposal.trees, tree_count)
            if not proposal.in_place:
                rows, free_rows = free_rows[:team_count], free_rows[team_count:]
                trees = replace_trees(teams.trees, teams.tree_indices[rows].ravel(), trees)
                self._proposed_rows += [(optimizer, rows)] if len(rows) else []
            teams = replace(teams, trees=trees)
        return teams, len(teams) - 1 - len(free_rows)

    def tell(self, teams: Teams, validate: Callable[[Teams], Scores]) -> Iterator[Scores]:
        """Validate each proposal in `teams`, pass its errors to its optimizer, and yield them."""
        for optimizer, rows in self._proposed_rows:
            scores = validate(teams.select(rows))
            optimizer.tell(scores.errors[scores.rows.argsort()])
            yield scores

    def get_state(self) -> dict[str, Array]:
        """Return a copy of every optimizer's state."""
        arrays: dict[str, Array] = {}
        for key, optimizer in self._by_key.items():
            arrays |= to_arrays(optimizer.state, self._primitives, key)
        return arrays

    def set_state(self, arrays: Mapping[str, Array]) -> None:
        """Restore the result of `get_state`. An optimizer whose state does not match restarts."""
        for key, optimizer in self._by_key.items():
            optimizer.state = None
            with suppress(LookupError, TypeError, ValueError):
                optimizer.state = from_arrays(optimizer.state_type, arrays, self._primitives, key)
