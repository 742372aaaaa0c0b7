"""Calling a task's hooks, and checking what they return before compiled code sees it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.validation import require_integer
from ..controller import Controller
from ..genome.teams import Teams
from ..genome.trees import MAX_NODES, Forest, Primitives, Team
from ..genome.validation import TreeChecker
from .selection import is_index_array
from .task import Task


class CheckedTask:
    """A prepared task, with a method for each hook whose result needs checking."""

    def __init__(self, task: Task[Any]) -> None:
        self.task, self._name, names = task, type(task).__name__, task.tree_names
        if not isinstance(getattr(task, "primitives", None), Primitives):
            raise TypeError(f"{self._name}.primitives must be a Primitives")
        if isinstance(names, str) or not names or len({*names}) < len(names):
            raise ValueError(f"{self._name}.tree_names must be different names, not {names!r}")
        if task.n_cases is not None:
            require_integer(f"{self._name}.n_cases", task.n_cases, 1, 10**9)
        # Built-in tasks never modify the trees that they receive, so those checks are skipped.
        self._is_built_in = type(task).__module__.startswith("teamgp.")
        self.trees = TreeChecker(task.primitives, task.settings.max_nodes, task.settings.max_depth)
        self.evaluation_count = 0
        """The number of team-case pairs that `compute_errors` has scored."""

    def _check_array(self, hook: str, values: Any, shape: tuple[int, ...], expected: str) -> Array:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO" or values is None:
            raise TypeError(f"{self._name}.{hook} must return real numbers, not {values!r:.60}")
        if array.shape != shape:
            raise ValueError(f"{self._name} gave {hook} of shape {array.shape} for {expected}")
        return array.astype(np.float64, copy=False)

    def compute_errors(self, teams: Teams, cases: Array) -> Array:
        """Return `task.errors`, with infinity in place of each non-finite value."""
        shape = len(teams), len(cases)
        self.task.progress_reporter.total = shape[0] * shape[1]
        self.task.report_progress()
        errors = self.task.errors(teams, cases)
        self.task.progress_reporter.total = 0
        errors = self._check_array("errors", errors, shape, "{} teams and {} cases".format(*shape))
        self.evaluation_count += errors.size
        finite = np.isfinite(errors)
        return errors if finite.all() else np.where(finite, errors, np.inf)

    def compute_fitness(self, errors: Array) -> Array:
        """Return `task.fitness`, with infinity in place of NaN."""
        with np.errstate(all="ignore"):
            fitness = self.task.fitness(errors)
        fitness = self._check_array("fitness", fitness, (len(errors),), f"{len(errors)} teams")
        return np.where(np.isnan(fitness), np.inf, fitness)

    def find_distinct(self, teams: Teams) -> Array:
        rows = np.asarray(self.task.distinct(teams))
        if not is_index_array(rows, len(teams)) or np.bincount(rows.astype(np.int64)).max() > 1:
            raise ValueError(
                f"{self._name}.distinct must return one or more different team indices "
                f"below {len(teams)}, not {rows.tolist()!r:.60}"
            )
        return rows.astype(np.int64)

    def improve(self, teams: Teams, cases: Array, generation: int, rng: Any) -> Teams:
        trees = self.task.improve(teams, cases, generation, rng)
        if trees is teams.trees and self._is_built_in:
            return teams
        source = f"{self._name}.improve returned"
        return replace(teams, trees=self.trees.check_forest(trees, len(teams.trees), source))

    def check_proposal(self, optimizer: object, trees: Forest, tree_count: int) -> Forest:
        """Return the `trees` that `optimizer` proposed, which must number `tree_count`."""
        if type(optimizer).__module__.startswith("teamgp."):
            return trees
        return self.trees.check_forest(
            trees, tree_count, f"{type(optimizer).__name__}.ask returned"
        )

    def check_unmodified(self, trees: Forest) -> None:
        """Check `trees`, which a hook could have modified in place."""
        if not self._is_built_in:
            self.trees.check_forest(
                trees, len(trees), f"a hook of {self._name} edited in place, and left"
            )

    def _check_team(self, hook: str, result: Any) -> Team:
        team = self.trees.check_team(result, self.task.tree_names, f"{self._name}.{hook} returned")
        if len(team) not in (1, size := self.task.settings.team_size):
            raise ValueError(f"{self._name}.{hook} returned {len(team)} members, not {size}")
        return team

    def polish(self, team: Team) -> Team:
        return self._check_team("polish", self.task.polish(team))

    def generate_final_teams(self, champion: Forest) -> Iterator[Forest]:
        names, team_size = self.task.tree_names, self.task.settings.team_size
        for result in self.task.final_teams(champion.team(names)):
            team = self._check_team("final_teams", result)
            yield Forest.from_teams([team * (team_size // len(team))], names)

    def get_idle_member(self) -> Forest | None:
        if (member := self.task.idle_member()) is None:
            return None
        return Forest.from_teams([self._check_team("idle_member", [member])], self.task.tree_names)

    def adopt(self, controller: Controller) -> Team:
        # The run's limits are checked with the first population, where the error can say more.
        team, source = self.task.adopt(controller), f"{self._name}.adopt returned"
        return TreeChecker(self.task.primitives, MAX_NODES).check_team(
            team, self.task.tree_names, source
        )

    def copy_search_state(self) -> dict[str, Array]:
        """Return a copy of `task.search_state` that can be stored without pickling."""
        arrays = {name: np.array(value) for name, value in self.task.search_state.items()}
        for name, array in arrays.items():
            if not isinstance(name, str) or array.dtype.hasobject:
                raise TypeError(
                    f"{self._name}.search_state[{name!r}] needs a str key and no object dtype"
                )
        return arrays
