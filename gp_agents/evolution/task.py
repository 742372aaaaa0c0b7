"""`Task`: the interface between a problem and the evolution loop."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, Self

import numpy as np
from typing_extensions import TypeVar

from ...core.arrays import Array
from ...core.measure import Measure
from ..controller import Controller
from ..genome.teams import Teams
from ..genome.trees import Forest, Member, Primitives, Team
from .optimizer import Optimizer
from .progress import Reporter
from .settings import Settings
from .state import HistoryRow

TaskSettings = TypeVar("TaskSettings", bound=Settings, default=Settings)


class Task(ABC, Generic[TaskSettings]):
    """The base class of problems. A subclass defines `primitives`, `errors` and `policy`.

    `evolve` makes a shallow copy, sets `settings`, `seed`, `jobs` and `cluster` on it, and calls
    `prepare`. Every result must depend only on the arguments, the settings and the seed.

    Attributes:
        primitives: What the trees may contain.
        tree_names: The names of each member's trees.
        n_cases: Cases are the indices below this. With None, cases are seeds.
        settings: The run's settings.
        seed: The run's seed.
        jobs: The number of threads or processes that the task may use.
        cluster: The Dask address given to `evolve`, which accepts one only if `can_use_cluster`.
        is_validating: Whether `errors` is being called on validation cases, not training cases.
        work: The run's cumulative cost, such as env steps. The task adds to it.
        search_state: Named arrays that persist between generations, and are checkpointed.
        made_with: The constructor's positional and keyword arguments.
    """

    primitives: Primitives
    tree_names: Sequence[str] = ("tree",)
    n_cases: int | None = None
    settings: TaskSettings
    seed: int
    jobs: int
    can_use_cluster = False
    cluster: str | None = None
    is_validating = True
    work: int = 0
    search_state: dict[str, Array]
    progress_reporter = Reporter()
    made_with: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, /, *arguments: Any, **keywords: Any) -> Self:
        task = super().__new__(cls)
        task.made_with = arguments, keywords
        return task

    @property
    def presets(self) -> Mapping[str, Settings]:
        """Settings by preset name. There must be a "default"."""
        return {"default": Settings(cases=0 if self.n_cases else 16)}

    @property
    def measure(self) -> Measure:
        """The label and sign with which plots and progress show the fitness."""
        return Measure()

    @property
    def reserved_work(self) -> float:
        """The generations end this far below `max_work`, which leaves work for `final_teams`."""
        return 0.0

    def describe(self) -> dict[str, Any]:
        """Identify the task for `run.json`.

        Returns:
            JSON values, which must be equal when the run is resumed.
        """
        return {"name": type(self).__name__}

    def prepare(self) -> None:
        """Validate `settings`, and set the attributes that depend on them."""

    def close(self) -> None:
        """Release the resources that `prepare` acquired."""

    def make_optimizers(self) -> Sequence[Optimizer[Any]]:
        """List the search methods that run beside breeding. Called once, after `prepare`.

        Returns:
            The optimizers, in the order in which the loop asks them. By default, none.
        """
        return ()

    @abstractmethod
    def errors(self, teams: Teams, cases: Array) -> Array:
        """Evaluate teams.

        Args:
            teams: The teams to evaluate.
            cases: Case indices, or seeds if `n_cases` is None.

        Returns:
            A row for each team and a column for each case. Lower is better, and NaN ranks last.
        """

    def report_progress(self, done: int = 0) -> None:
        """Update the progress bar from within a slow `errors`.

        Args:
            done: The number of team-case pairs that this call of `errors` has finished.
        """
        self.progress_reporter.report(done, self.work)

    def fitness(self, errors: Array) -> Array:
        """Aggregate errors over cases.

        Args:
            errors: A row for each team and a column for each case.

        Returns:
            A value for each team. By default, the mean (Cho and Zhang's equation 4).
        """
        fitness: Array = errors.mean(axis=1)
        return fitness

    def distinct(self, teams: Teams) -> Array:
        """Choose the teams to score. Called only with the setting `distinct`.

        Args:
            teams: The generation's bred teams.

        Returns:
            Indices into `teams`. By default, the first of each set of identical teams.
        """
        return teams.distinct()

    def improve(
        self, teams: Teams, cases: Array, generation: int, rng: np.random.Generator
    ) -> Forest:
        """Modify the population before the optimizers run and the teams are scored.

        Args:
            teams: The population.
            cases: The generation's training cases.
            generation: The generation's index, from 0.
            rng: The source of any randomness.

        Returns:
            A replacement for each tree of `teams.trees`. By default, `teams.trees` itself.
        """
        return teams.trees

    def idle_member(self) -> Member | None:
        """Provide the substitute for a member that the scheme `leave-one-out` removes.

        Returns:
            A member that does nothing, or None to substitute a copy of the next teammate.
        """
        return None

    def is_solved(self, history: Sequence[HistoryRow]) -> bool:
        """Decide whether the run ends early.

        Args:
            history: A row for each completed generation.

        Returns:
            True to end the run.
        """
        return False

    def final_teams(self, champion: Team) -> Iterable[Team]:
        """Offer other versions of the champion, such as smaller ones, after the last generation.

        Args:
            champion: The best team of the run.

        Returns:
            Teams to validate for the front. The last replaces the champion, unless only the
            champion meets the setting `target`.
        """
        return ()

    def polish(self, team: Team) -> Team:
        """Post-process the final champion. The result is not validated again.

        Args:
            team: The champion, after pruning.

        Returns:
            The team behind `Run.policy`.
        """
        return team

    @abstractmethod
    def policy(self, team: Team) -> Controller:
        """Convert a team to a policy.

        Args:
            team: A list of members, each a dict of trees by name.

        Returns:
            The policy, which must be a `Controller` if the run is saved.
        """

    def adopt(self, controller: Controller) -> Team:
        """Convert a controller for the first population.

        Args:
            controller: One of the controllers in `start_from`.

        Returns:
            Its team, in this task's primitives.
        """
        return controller.convert_team(self.primitives, self.tree_names)
