"""The default optimizer for envs: MA-ES on the constants of weighted sums, with restarts."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ...core.arrays import Array
from ..evolution.optimizer import Generation, Optimizer, Proposal
from ..genome.teams import Teams
from .constants import InputSample
from .simulator import Simulator, draw_cases
from .tuner import SIGNAL_TO_NOISE, Tuner
from .weighted_sums import draw_terms, extend_weighted_sums, find_starting_team, list_basic_terms

STALL_GENERATIONS, _STALL_ITERATIONS = 3, 12
_STEP_SIZES = 0.1, 1.0, 0.03
"""Consecutive restarts without an improvement cycle through these."""
_RESTART_TERMS, _RESTART_CASES, _RESTART_SAMPLE_ROWS = 3, 4, 256
_EARLY_WORK_FRACTION, _EARLY_SIGNAL_TO_NOISE = 0.4, 0.7
"""Far from the optimum, more iterations are worth more than accurate ranks."""


@dataclass(eq=False)
class StallCounter:
    """Counts the generations since `error` last fell significantly."""

    error: float = np.inf
    generations: int = 0

    def update(self, error: float, tolerance: float) -> None:
        self.generations += 1
        if error < self.error - tolerance / 2:
            self.error, self.generations = error, 0


@dataclass(eq=False)
class StrategyState:
    tuner: Tuner
    initial_error: float
    """The run's best validation error when `tuner` started."""
    stall: StallCounter = field(default_factory=StallCounter)
    improved_iteration: int = 0
    failed_restarts: int = 0
    next_generation: int = 0
    """A later generation index means that another optimizer has suspended this one."""


class EvolutionStrategy(Optimizer[StrategyState]):
    """After a stall or a suspension, it restarts from the champion with some new terms."""

    state_type = StrategyState

    def __init__(self, simulator: Simulator, probe_inputs: Array) -> None:
        """`probe_inputs` is a sample under random actions, indexed by step, agent and input."""
        self._simulator, primitives = simulator, simulator.task.primitives
        shape = *probe_inputs.shape[:2], simulator.shape.phase_count
        steps, agents, phases = np.indices(shape).reshape(3, -1)
        self._probe_sample = InputSample(probe_inputs[steps, agents], agents, phases)
        self.terms = list_basic_terms(simulator.shape, primitives, len(simulator.zero_team))

    @property
    def is_exploring(self) -> bool:
        """Whether nothing has been validated yet, or the previous start brought no improvement."""
        is_first_generation = self._simulator.statistics["best_error"] == np.inf
        return bool(is_first_generation or (self.state and self.state.failed_restarts))

    def ask(self, teams: Teams, generation: Generation) -> Proposal | None:
        simulator, task = self._simulator, self._simulator.task
        if self.state is None:
            start = generation.champion or find_starting_team(teams, task.settings)
            team = extend_weighted_sums(start or simulator.zero_team, self.terms, task.settings)
            tuner = Tuner.from_team(team, _STEP_SIZES[0], self._probe_sample, simulator.shape)
            self.state = StrategyState(tuner, float(simulator.statistics["idle_error"]))
        elif self._is_stalled(self.state) or self.state.next_generation < len(generation.history):
            self.state = self._restart(self.state, generation)
        self.state.next_generation, tuner = len(generation.history) + 1, self.state.tuner
        if not len(tuner.average):
            return None
        survival_reward = simulator.profile.survival_reward if self._is_warming_up else 0.0
        is_early = task.work < _EARLY_WORK_FRACTION * task.settings.max_work
        ratio = _EARLY_SIGNAL_TO_NOISE if is_early else SIGNAL_TO_NOISE
        iterate = partial(tuner.iterate, simulator, generation.rng, (), survival_reward, ratio)
        simulator.run_iterations(iterate, generation)
        return Proposal(tuner.team)

    def tell(self, errors: Array) -> None:
        assert self.state is not None
        self.state.stall.update(float(errors.mean()), self._simulator.tolerance)
        if not self.state.stall.generations:
            self.state.improved_iteration = self.state.tuner.iteration

    @property
    def _is_warming_up(self) -> bool:
        profile = self._simulator.profile
        return profile.needs_warm_up and self._simulator.horizon < profile.full_length

    def _is_stalled(self, state: StrategyState) -> bool:
        return not len(state.tuner.average) or (
            not self._is_warming_up
            and state.tuner.iteration - state.improved_iteration >= _STALL_ITERATIONS
            and state.stall.generations >= STALL_GENERATIONS
        )

    def _restart(self, state: StrategyState, generation: Generation) -> StrategyState:
        assert generation.champion is not None
        simulator, task, rng = self._simulator, self._simulator.task, generation.rng
        best_error = float(simulator.statistics["best_error"])
        has_improved = best_error < state.initial_error - simulator.tolerance
        failed_restarts = 0 if has_improved else state.failed_restarts + 1
        new_terms = draw_terms(task.primitives, _RESTART_TERMS, rng) if self.terms else []
        team = extend_weighted_sums(generation.champion, self.terms + new_terms, task.settings)
        cases, max_steps = draw_cases(_RESTART_CASES, rng), simulator.get_max_steps(_RESTART_CASES)
        steps = simulator.scorer.play_teams(team, cases, max_steps, sampled=True).steps
        sample = steps and InputSample.from_steps(steps, team, _RESTART_SAMPLE_ROWS, rng)
        step_size = _STEP_SIZES[failed_restarts % len(_STEP_SIZES)]
        tuner = Tuner.from_team(team, step_size, sample or self._probe_sample, simulator.shape)
        tuner.case_count = state.tuner.case_count
        return StrategyState(tuner, best_error, StallCounter(best_error), 0, failed_restarts)
