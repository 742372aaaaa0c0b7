"""The optimizers' access to an env: its episodes, and the shared budget of env steps."""

from collections import ChainMap
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...core.arrays import Array
from ...core.streams import VALIDATION_SEEDS, Purpose, derive_seeds
from ..evolution.optimizer import Generation
from ..evolution.task import Task
from ..genome.building import make_constant
from ..genome.teams import Teams
from ..genome.trees import Forest
from .env_profile import EnvProfile
from .steps import Results, Steps

_SEARCH_TO_VALIDATION_RATIO = 7
_MIN_GENERATION_FRACTION = 0.05
"""Each generation takes at least this fraction of the work so far, so long runs need fewer."""
_TOLERANCE_FRACTION = 0.01
_UNLIMITED_STEPS = 2**62
_IDLE_CASES = 5
_MIN_TRAINING_FRACTION = 0.2
_BREEDING_FRACTION, _EXPLORING_BREEDING_FRACTION = 0.08, 0.3
_MAX_VALIDATION_FRACTION = 0.1
"""Of `max_work`, for validating one team on an env that has no time limit."""
_MAX_STALL_STEPS = 400_000
"""A run that has reached the env's reward threshold ends after this many steps without a gain."""


class EpisodeScorer(Protocol):
    """Plays episodes. A team is a `Forest` of its members' trees."""

    case_steps: float

    def play(self, teams: Teams, cases: Array, max_steps: int) -> Results: ...

    def play_teams(
        self, forest: Forest, cases: Array, max_steps: int, *, sampled: bool = False
    ) -> Results: ...

    def record_stochastic(self, team: Forest, cases: Array, max_steps: int) -> Steps: ...

    def record(
        self, evaluate: Any, indices: Array, seeds: Array, max_steps: int
    ) -> tuple[Steps, Array]: ...


class PolicyShape(NamedTuple):
    """How a team's trees map to agents and actions. They are ordered by member, phase, output."""

    agent_count: int
    phase_count: int
    output_count: int
    has_member_per_agent: bool
    input_ranges: Sequence[range | None]
    """The values of each integer input; None for a continuous input."""
    option_count: int
    """n if every agent's action is `Discrete(n)` and the task has no phases, else 0."""
    has_continuous_action: bool


def draw_cases(count: int, rng: np.random.Generator) -> Array:
    """Return `count` seeds outside the test and validation suites."""
    return derive_seeds(int(rng.integers(2**62)), Purpose.TRAINING, np.arange(count))


def expand_cases(cases: Array, repeats: int) -> Array:
    """Return `repeats` episode seeds for each of `cases`. The first is the case itself."""
    seeds, offsets = cases.repeat(repeats), np.tile(np.arange(repeats), len(cases))
    return np.where(offsets, derive_seeds(seeds, Purpose.NEXT_EPISODE, offsets), seeds)


class Simulator:
    """Divides a run's env steps among its generations, and a generation's among its optimizers."""

    def __init__(
        self, task: Task[Any], scorer: EpisodeScorer, shape: PolicyShape, profile: EnvProfile
    ) -> None:
        self.task, self.scorer, self.shape, self.profile = task, scorer, shape, profile
        self.pending_validations: int = task.settings.finalists
        """The number of teams that will be validated after training."""
        self.horizon: int = task.settings.max_steps or _UNLIMITED_STEPS
        self._generation_steps, self._start_work, self.optimizer_steps = np.inf, 0, 0.0
        tree_count = task.settings.team_size * len(task.tree_names)
        self.zero_team = Forest.from_trees([make_constant(0)] * tree_count)
        self._defaults = {
            "case_steps": profile.random_length * task.settings.episodes_per_case,
            "idle_error": np.inf,
            "best_error": np.inf,
            "best_case_steps": 1.0,
            "best_is_constant": False,
            "improved_error": np.inf,
            "improved_work": 0,
            "validation_steps": task.settings.max_steps,
        }

    @property
    def statistics(self) -> MutableMapping[str, Any]:
        """The measurements that the optimizers share, stored in `task.search_state`."""
        return ChainMap(self.task.search_state, self._defaults)

    @property
    def case_steps(self) -> float:
        """A moving average of the env steps per training case."""
        return float(self.statistics["case_steps"])

    @property
    def tolerance(self) -> float:
        """The largest negligible difference in error."""
        best_error = float(self.statistics["best_error"])
        if not np.isfinite(best_error):
            return 0.0
        # Relative to the gain over the idle team, or to the error if that is much smaller.
        gain = abs(self.statistics["idle_error"] - best_error)
        return _TOLERANCE_FRACTION * float(np.clip(2 * abs(best_error), gain / 10, gain))

    @property
    def work_limit(self) -> float:
        """`max_work` minus the probe and the pending validations. Training never exceeds it."""
        settings = self.task.settings
        if not settings.max_work:
            return np.inf
        expected_steps = settings.episodes_per_case * self.profile.expected_length
        case_steps = max(expected_steps, self.case_steps, self.statistics["best_case_steps"])
        validation_steps = self.pending_validations * settings.validation_cases * case_steps
        overhead = self.profile.probe_steps + validation_steps
        return float(max(settings.max_work - overhead, _MIN_TRAINING_FRACTION * settings.max_work))

    def limit_validation_steps(self) -> None:
        """Shorten endless validation episodes to fit `max_work`, for the rest of the run."""
        settings = self.task.settings
        if settings.max_work and not self.profile.has_env_time_limit:
            case_steps = settings.max_work / (settings.validation_cases or settings.cases)
            steps = _MAX_VALIDATION_FRACTION * case_steps / settings.episodes_per_case
            steps = np.clip(steps, self.profile.full_length, settings.max_steps)
            self.statistics["validation_steps"] = int(steps)

    def begin_generation(self, *, is_exploring: bool) -> None:
        """Set `horizon` and `optimizer_steps`. With `is_exploring`, bred teams get more steps."""
        settings, work = self.task.settings, self.task.work
        self.horizon, self.scorer.case_steps = self.profile.get_horizon(work), self.case_steps
        overhead = (settings.validation_cases + settings.cases) * self.case_steps
        steps = max(_SEARCH_TO_VALIDATION_RATIO * overhead, _MIN_GENERATION_FRACTION * work)
        remaining = settings.max_work - self.task.reserved_work - work
        steps = min(steps, max(remaining - overhead, overhead), self.work_limit - work)
        fraction = _EXPLORING_BREEDING_FRACTION if is_exploring else _BREEDING_FRACTION
        self._generation_steps, self._start_work = steps, work
        self.optimizer_steps = (1 - fraction) * steps
        if "idle_error" not in self.task.search_state:
            cases = np.array(VALIDATION_SEEDS[: min(_IDLE_CASES, settings.validation_cases)])
            results = self.scorer.play_teams(self.zero_team, cases, self.get_max_steps(len(cases)))
            self.statistics["idle_error"] = results.errors.mean()

    def count_affordable_teams(self) -> float:
        """Return how many bred teams can race on the steps that the optimizers have left."""
        settings, work = self.task.settings, self.task.work
        used_steps = min(self.optimizer_steps, work - self._start_work)
        steps = min(self._generation_steps - used_steps, self.work_limit - work)
        ends = [0, *(end for end in settings.race if end < settings.cases), settings.cases]
        cases_per_team = np.diff(ends) @ settings.race_share ** np.arange(len(ends) - 1)
        # Most bred teams are poor, so they do not get the short episodes of a trained team.
        case_steps = max(self.case_steps, self._defaults["case_steps"])
        return float(steps / case_steps / cases_per_team)

    def get_max_steps(self, case_count: float) -> int:
        """Return `horizon`, reduced if `case_count` such cases could exceed `work_limit`."""
        episode_count = case_count * self.task.settings.episodes_per_case
        return int(max(1, min(self.horizon, (self.work_limit - self.task.work) / episode_count)))

    def run_iterations(self, iterate: Callable[[], float], generation: Generation) -> None:
        """Call `iterate`, which returns its mean steps per case, for one optimizer's steps."""
        end = self.task.work + self.optimizer_steps / generation.optimizer_count
        while self.task.work < min(end, self.work_limit):
            case_steps = max(1.0, iterate())
            self.scorer.case_steps = (self.case_steps + case_steps) / 2
            self.statistics["case_steps"] = self.scorer.case_steps

    def validate(self, teams: Teams, cases: Array) -> Array:
        """Return the errors of `teams` on validation `cases`, and record the best team's."""
        statistics = self.statistics
        errors, lengths, _ = self.scorer.play(teams, cases, int(statistics["validation_steps"]))
        best, error = errors.mean(axis=1).argmin(), errors.mean(axis=1).min()
        # A race plays only some of the cases at a time.
        if len(cases) == self.task.settings.validation_cases and error < statistics["best_error"]:
            statistics["best_error"] = error
            statistics["best_case_steps"] = max(1, lengths[best].mean())
            statistics["best_is_constant"] = len(cases) > 1 and len(np.unique(errors[best])) == 1
            if error < statistics["improved_error"] - self.tolerance / 2:
                statistics["improved_error"], statistics["improved_work"] = error, self.task.work
        return errors

    def is_solved(self, work: int) -> bool:
        """Return whether the best team has reached the reward threshold, and cannot improve."""
        statistics, threshold = self.statistics, self.profile.reward_threshold
        if threshold is None or -statistics["best_error"] < threshold:
            return False
        has_stalled = work - statistics["improved_work"] > _MAX_STALL_STEPS
        return bool(statistics["best_is_constant"] or has_stalled)
