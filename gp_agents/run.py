"""`Run` and its Pareto front: the result of `evolve`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..core.measure import History, Measure
from .controller import Controller
from .evolution.front import ScoredTeam, find_largest_within, find_pareto_front
from .evolution.hooks import CheckedTask
from .evolution.settings import Settings
from .evolution.state import State
from .evolution.task import Task
from .genome.trees import Forest, Team
from .registry import make_controller


@dataclass(frozen=True, eq=False)
class FrontEntry:
    """The best team found at one size.

    Attributes:
        size: The node count of `policy`.
        fitness: On the validation cases and with the size penalty, like `Run.fitness`.
        error: `fitness` without the size penalty.
        policy: The team as a policy.
        team: The evolved trees, from which the task made `policy`.
    """

    size: int
    fitness: float
    error: float = field(repr=False)
    policy: Controller = field(repr=False)
    team: Team = field(repr=False)


class Front(list[FrontEntry]):
    """A list of `FrontEntry`, smallest first, with strictly decreasing fitness."""

    def within(self, size: int) -> FrontEntry:
        """Select an entry by size.

        Args:
            size: The maximum node count.

        Returns:
            The best entry with at most `size` nodes.

        Raises:
            ValueError: Every entry is larger.
        """
        return self[find_largest_within([entry.size for entry in self], size)]

    def __repr__(self) -> str:
        if not self:
            return "<Front: empty>"
        first, last = self[0], self[-1]
        return (
            f"<Front: from {first.size} nodes at fitness {first.fitness:.5g} "
            f"to {last.size} at {last.fitness:.5g}, {len(self)} in all>"
        )


@dataclass(eq=False)
class Run:
    """The result of `evolve`, or a snapshot of a run after at least one generation.

    Attributes:
        task: The prepared copy of the task.
        state: The loop's state, which includes the population.
        stopped_by: The setting that ended the run, such as "generations", or "solved". None
            while the run continues.
    """

    task: Task[Any]
    state: State
    stopped_by: str | None = None

    @property
    def done(self) -> bool:
        """Whether the run has ended."""
        return self.stopped_by is not None

    @cached_property
    def policy(self) -> Controller:
        """The best team found, with all generations compared on the same cases."""
        team = self._to_team(self.state.champion)
        return self._make_policy(CheckedTask(self.task).polish(team) if self.done else team)

    @cached_property
    def last_policy(self) -> Controller:
        """The best team of the latest generation, as it was scored."""
        return self._make_policy(self._to_team(self.state.leader))

    def _to_team(self, trees: Forest | None) -> Team:
        assert trees is not None
        return trees.team(self.task.tree_names)

    def _make_policy(self, team: Team) -> Controller:
        if not callable(policy := make_controller(self.task, team)):
            name = type(self.task).__name__
            raise TypeError(f"{name}.policy must return a policy, not {policy!r:.60}")
        if isinstance(policy, Controller):
            policy.training_steps = self.state.history[-1].work
            policy.training_seed = self.task.seed
        return policy

    @cached_property
    def front(self) -> Front:
        """The best team at each size, smallest first, compared on the validation cases."""
        return self._filter_front(self.full_front, [entry.fitness for entry in self.full_front])

    @cached_property
    def full_front(self) -> Front:
        """`front`, and also the larger teams whose gain is less than their size penalty."""
        entries = [self._make_entry(scored_team) for scored_team in self.state.front]
        return self._filter_front(entries, [entry.error for entry in entries])

    @staticmethod
    def _filter_front(entries: list[FrontEntry], values: Iterable[float]) -> Front:
        sizes = np.array([entry.size for entry in entries])
        return Front(entries[i] for i in find_pareto_front(sizes, np.array(values)))

    def _make_entry(self, scored_team: ScoredTeam) -> FrontEntry:
        assert self.state.champion is not None
        team = self._to_team(scored_team.trees)
        is_champion = np.array_equal(scored_team.trees.nodes, self.state.champion.nodes)
        policy = self.policy if is_champion else self._make_policy(team)
        return FrontEntry(
            getattr(policy, "size", scored_team.size),
            scored_team.fitness,
            scored_team.error,
            policy,
            team,
        )

    @property
    def fitness(self) -> float:
        """The best team's fitness on the validation cases. Lower is better."""
        return self.state.history[-1].champion_fitness

    @property
    def teacher_return(self) -> float | None:
        """The teacher's mean return on the validation cases, or None without a teacher."""
        value = self.state.task_state.get("teacher_return")
        return None if value is None else float(value)

    @property
    def measure(self) -> Measure:
        """What this run's fitness stands for, such as minus the return."""
        measure = self.task.measure
        return measure.with_size_penalty() if self.settings.size_penalty else measure

    @cached_property
    def history(self) -> History:
        """A list with a dict for each generation."""
        return History((row._asdict() for row in self.state.history), self.measure)

    @property
    def settings(self) -> Settings:
        """The preset's settings, with any changes."""
        settings: Settings = self.task.settings
        return settings

    def __repr__(self) -> str:
        history = self.state.history
        status = f"stopped by {self.stopped_by}" if self.done else "not finished"
        teacher = "" if self.teacher_return is None else f" (teacher {self.teacher_return:.5g})"
        return (
            f"<Run of {type(self.task).__name__}: {len(history):,} generations, "
            f"{self.measure.name} {self.measure.from_fitness(self.fitness):.5g}{teacher}, "
            f"{history[-1].champion_size:,} nodes, {status}>"
        )

    def _repr_html_(self) -> str:
        from ..render.summaries import format_run_html  # imports matplotlib, which is slow

        suffixes = {None: " so far", "generations": "", "solved": ", which solved the task"}
        suffix = suffixes.get(self.stopped_by, f", until {self.stopped_by} was reached")
        summary = (
            f"{len(self.history):,} generation{'s' * (len(self.history) > 1)}{suffix}. "
            f"The best team has {self.policy.size:,} nodes, and its {self.measure.name} is "
            f"{self.measure.from_fitness(self.fitness):.5g}."
        )
        front = [(entry.size, entry.fitness) for entry in self.front]
        return format_run_html(summary, self.history, front)
