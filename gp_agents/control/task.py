"""Any Gymnasium or PettingZoo env as a task for the evolution loop."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

import msgspec
import numpy as np

from ...core.arrays import Array
from ...core.measure import RETURN, Measure
from ...core.serialization import describe_function, split_storable
from ...core.streams import Purpose
from ..controller import Controller
from ..controller_file import format_team, parse_team
from ..evolution.optimizer import Optimizer
from ..evolution.settings import Settings
from ..evolution.state import HistoryRow
from ..evolution.task import Task
from ..expressions.custom import get_primitive_definitions
from ..expressions.functions import make_expression_primitives
from ..genome.teams import Teams
from ..genome.trees import Forest, Team
from ..optimizers.constant_pruning import ConstantPruning
from ..optimizers.env_profile import EnvProfile
from ..optimizers.evolution_strategy import EvolutionStrategy
from ..optimizers.imitation import Imitation
from ..optimizers.policy_gradient import PolicyGradient
from ..optimizers.simulator import PolicyShape, Simulator
from ..optimizers.tabular_learner import TabularLearner
from ..registry import register_entry
from .auto_settings import complete_settings
from .breeding import find_distinct_behaviors, round_comparisons
from .contracts import mark_user_code
from .layout import MAX_STEPS, AgentSpaces, Header, PhaseTest, TeamLayout
from .memory import make_idle_team
from .playing.episodes import PhaseFitness
from .playing.probe import (
    MAX_RANDOM_STEPS,
    choose_repeatable_config,
    detect_ordered_options,
    play_random_episodes,
)
from .playing.runner import RunnerConfig
from .playing.scorer import Scorer
from .playing.workers import EpisodePool
from .policy import EnvPolicy
from .sensitivity import compute_hessian
from .settings import PRESETS, EnvSettings
from .sources import Factory, describe_agents, make_env_factory, to_parallel_env
from .spaces.box import BoxActions
from .teacher import EnvTeacher

_MIN_BRED_TEAMS = 4
_BRED_TEAMS_PER_DISTINCT = 4
"""`distinct` examines this many teams for each that it may return."""
_MAX_PRUNING_TO_SEARCH_RATIO = 3
_MAX_CATEGORIES = 12
"""With ordered actions, an integer input with more values is a quantity, such as a stock. It gets
one weight, and not a weight for each value."""


@dataclass(frozen=True)
class Phase:
    """A part of the episode that has its own trees and its own fitness.

    Attributes:
        name: The prefix of the phase's tree names.
        until: A tree as text. An agent moves permanently to the next phase once it is positive.
        fitness: `fitness(observations, rewards)` is the phase's error; by default, minus the sum
            of the rewards. The observations include the first and the last. A phase that never
            begins has only the last.
    """

    name: str
    _: KW_ONLY
    until: str | None = None
    fitness: PhaseFitness | None = None


def _to_recorded_spaces(group: AgentSpaces) -> AgentSpaces:
    """Drop a discrete action's dtype, which `run.json` omits because it does not affect a run."""
    action = {k: v for k, v in group.action.items() if k != "dtype" or "low" in group.action}
    return msgspec.structs.replace(group, action=action)


def _describe_shape(layout: TeamLayout) -> PolicyShape:
    option_counts = {decoder.option_count for decoder in layout.decoders}
    parts = [part for decoder in layout.decoders for _, part in decoder.parts]
    input_ranges = layout.input_ranges
    if layout.header.ordered:
        input_ranges = [r if r and len(r) <= _MAX_CATEGORIES else None for r in input_ranges]
    return PolicyShape(
        agent_count=len(layout.agents),
        phase_count=layout.n_phases,
        output_count=layout.n_outputs,
        has_member_per_agent=layout.header.sharing == "each",
        input_ranges=input_ranges,
        option_count=0
        if layout.header.phases or layout.header.memory or len(option_counts) > 1
        else option_counts.pop(),
        has_continuous_action=any(isinstance(part, BoxActions) for part in parts),
    )


class EnvTask(Task[EnvSettings]):
    """A Gymnasium or PettingZoo env as a task.

    A case is a seed, and its error is minus the episode's return, averaged over the agents.

    Args:
        env: A registered id, or a function that returns a new env.
        phases: The phases of an episode, for fitness switching.
        **settings: Keywords for the env.

    Raises:
        TypeError: `env` is neither a string nor callable.
    """

    can_use_cluster = True
    teacher: Any = None
    """The policy to imitate first, which `evolve` sets."""

    def __init__(
        self, env: str | Factory, *, phases: Sequence[Phase] = (), **settings: Any
    ) -> None:
        if not isinstance(env, str) and not callable(env):
            raise TypeError(
                f"expected a Task, an env's id or a function that makes an env, not {env!r}"
            )
        self._factory = make_env_factory(env, settings)
        self._env, self._phases, self.env_settings = env, tuple(phases), settings
        self._stored, self._unstored = split_storable(settings)
        self._workers: EpisodePool | None = None
        self._teacher: EnvTeacher | None = None

    @property
    def presets(self) -> Mapping[str, Settings]:
        return PRESETS

    @property
    def measure(self) -> Measure:
        return Measure() if any(phase.fitness for phase in self._phases) else RETURN

    @property
    def env_name(self) -> str:
        """The env's id, or "env" for one that a function makes."""
        return self._env if isinstance(self._env, str) else "env"

    def make_env(self, **settings: Any) -> Any:
        """Create the env, without teamgp's wrappers.

        Args:
            **settings: Keywords for the env, in addition to the task's.

        Returns:
            A new env.
        """
        return self._factory(**settings)

    def describe(self) -> dict[str, Any]:
        env, phases = self._env, self._phases
        return {
            "name": env if isinstance(env, str) else getattr(env, "__qualname__", "a function"),
            "env": self._stored,
            "other keywords": self._unstored,
            "phases": [[item.name, item.until, describe_function(item.fitness)] for item in phases],
            "agents": str([_to_recorded_spaces(group) for group in self._layout.header.agents]),
        }

    def prepare(self) -> None:
        with mark_user_code("while the env was made"):
            raw_env = self._factory()
        settings, has_id = self.settings, isinstance(self._env, str) and not self._unstored
        with closing(to_parallel_env(raw_env)) as env:
            header = Header(
                env=str(self._env).rpartition(":")[2] if has_id else None,
                env_settings=self._stored if has_id else {},
                max_steps=settings.max_steps,
                sharing=settings.sharing,
                cooperation=settings.cooperation,
                inputs=settings.inputs,
                input_names=list(settings.input_names),
                action_names=list(settings.action_names),
                phases=[PhaseTest(phase.name, phase.until) for phase in self._phases],
                agents=describe_agents(env),
                memory=settings.memory,
                ordered=bool(settings.ordered),
            )
            sweep_steps = 0
            if settings.ordered is None and not settings.action_names:
                header.ordered, sweep_steps = detect_ordered_options(env, header, self.seed)
            settings = msgspec.structs.replace(settings, ordered=header.ordered)
            self._layout = layout = TeamLayout(header)
            self._probe = play_random_episodes(env, layout, self.seed, self.report_progress)
            spec = None if self._phases else getattr(env, "spec", None)
        header.masks_in_info = self._probe.masks_in_info
        if header.sharing == "each" and settings.members == 1:
            settings = msgspec.structs.replace(settings, members=len(layout.agents))
        layout.validate_member_count(settings.team_size)
        if header.sharing == "each" and not settings.scheme.plays_together:
            raise ValueError("agents that act together cannot be evolved in separate runs")
        profile = EnvProfile.from_rewards(
            self._probe.rewards, MAX_RANDOM_STEPS, spec, settings.max_steps
        )
        profile = replace(profile, probe_steps=profile.probe_steps + sweep_steps)
        shape = _describe_shape(layout)
        self.settings = settings = complete_settings(settings, profile, layout, shape)
        self.primitives = make_expression_primitives(settings.functions, layout.inputs)
        self.tree_names, self._counted_steps = layout.tree_names, 0
        self._scorer = Scorer(
            self._start_workers(header),
            layout,
            members=settings.team_size,
            episodes_per_case=settings.episodes_per_case,
            on_progress=self._count_steps,
        )
        # A proposed team must stay together, so an individual must be a complete team.
        is_complete = settings.team_size == 1 or settings.scheme.individual_is_team
        self._is_tuning = settings.tuning and is_complete
        self._simulator = Simulator(self, self._scorer, shape, profile)
        self._simulator.zero_team = make_idle_team(layout, settings.team_size)
        self._simulator.pending_validations += self._is_tuning  # for a proposal
        if self.teacher is not None:
            if not self._is_tuning:
                raise ValueError("teacher needs tuning=True, and a team_choice of whole teams")
            self._teacher = EnvTeacher(self.teacher, to_parallel_env(self._factory()), layout, self)

    @property
    def reserved_work(self) -> float:
        """The env steps for pruning, or for the last generation's validation if that is more."""
        max_work = self.settings.max_work or 0
        pruning_work = self._is_tuning * self.settings.pruning_share * max_work
        return max(pruning_work, max_work - self._simulator.work_limit)

    def _start_workers(self, header: Header) -> EpisodePool:
        custom = get_primitive_definitions([self.primitives.functions, *self._layout.phase_tests])
        fitnesses = tuple(phase.fitness for phase in self._phases)
        config = RunnerConfig(
            self._factory, header, self._probe.masked, fitnesses, self.settings.copies
        )
        self._workers = EpisodePool(
            choose_repeatable_config(config, self.seed), custom, self.jobs, self.cluster
        )
        return self._workers

    def _count_steps(self, done: int) -> None:
        self.work += self._scorer.steps - self._counted_steps
        self._counted_steps = self._scorer.steps
        self.report_progress(min(done, self.progress_reporter.total))

    def make_optimizers(self) -> Sequence[Optimizer[Any]]:
        if not self._is_tuning:
            return ()
        simulator = self._simulator
        self._strategy = EvolutionStrategy(simulator, self._probe.inputs)
        self._table = TabularLearner(simulator)
        specialists = self._table, PolicyGradient(simulator, self._strategy)
        optimizers: list[Optimizer[Any]] = [item for item in specialists if item.is_applicable()]
        imitation = (
            [Imitation(simulator, self._teacher, self._strategy.terms)] if self._teacher else []
        )
        return [*imitation, *optimizers[:1], self._strategy]

    def improve(
        self, teams: Teams, cases: Array, generation: int, rng: np.random.Generator
    ) -> Forest:
        # An explicit `max_steps` is never reduced.
        if not generation and self.settings.max_steps == MAX_STEPS:
            self._simulator.limit_validation_steps()
        if self._is_tuning:
            self._simulator.begin_generation(is_exploring=self._strategy.is_exploring)
        return round_comparisons(teams.trees, self._layout, rng)

    def distinct(self, teams: Teams) -> Array:
        count = int(np.clip(self._simulator.count_affordable_teams(), _MIN_BRED_TEAMS, 10**9))
        teams = teams.select(slice(_BRED_TEAMS_PER_DISTINCT * count))
        return find_distinct_behaviors(teams, self._layout, self._probe.inputs)[:count]

    def errors(self, teams: Teams, cases: Array) -> Array:
        if self.is_validating:
            return self._simulator.validate(teams, cases)
        max_steps = self._simulator.get_max_steps(len(teams) * len(cases))
        return self._scorer.play(teams, cases, max_steps).errors

    def is_solved(self, history: Sequence[HistoryRow]) -> bool:
        return self._is_tuning and self._simulator.is_solved(history[-1].work)

    def final_teams(self, champion: Team) -> Iterator[Team]:
        settings, simulator = self.settings, self._simulator
        if not self._is_tuning or not settings.pruning_share:
            return
        # A run that ends early has steps to spare, unless `max_seconds` limits it.
        ratio = settings.pruning_share if settings.max_seconds else _MAX_PRUNING_TO_SEARCH_RATIO
        simulator.pending_validations = 1
        budget = min(simulator.work_limit - self.work, 2 * self.reserved_work, ratio * self.work)
        generation = self.progress_reporter.generation
        rng = np.random.default_rng([self.seed, Purpose.TRAINING, generation])
        hessian = partial(compute_hessian, self._layout, simulator.shape)
        pruning = ConstantPruning(simulator, hessian, budget, rng)
        state, lookup = self._strategy.state, self._table.build_team()
        teams = Forest.from_teams([champion], self.tree_names), state and state.tuner.team, lookup
        candidates = {team.nodes.tobytes(): team for team in teams if team}
        for team in pruning.generate_teams(list(candidates.values()), lookup):
            yield team.team(self.tree_names)

    def adopt(self, controller: Controller) -> Team:
        # An `EnvPolicy` may have other names for the same inputs and actions.
        if not isinstance(controller, EnvPolicy):
            return super().adopt(controller)
        return parse_team(
            controller.format_members_for(self._layout), self.primitives, self.tree_names
        )

    def policy(self, team: Team) -> Controller:
        return EnvPolicy(format_team(team, self.primitives), self._layout.header, self._factory)

    def close(self) -> None:
        for resource in filter(None, [self._workers, self._teacher]):
            resource.close()


register_entry(None, EnvTask, name="an env", controller=EnvPolicy, keywords=())
