"""Model-based learning for an env with few states and actions.

A state is one combination of the integer inputs. During exploration, rarely taken actions get an
optimistic value, as in Brafman and Tennenholtz's R-max, so that it finds rewards that random
actions never reach.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ...core.arrays import Array
from ..evolution.optimizer import Generation, Optimizer, Proposal
from ..genome.teams import Teams
from ..genome.trees import Forest
from .lookup_trees import LOOKUP_OPS, build_lookup_team
from .simulator import PolicyShape, Simulator, draw_cases
from .tabular_model import TabularModel
from .weighted_sums import is_within_limits

_MAX_ENTRIES = 50_000
"""States times actions."""
_EXPLORER_COUNT, _MIN_EXPLORATION_STEPS = 16, 100
_ITERATIONS_PER_GENERATION, _EXCLUSIVE_GENERATIONS = 8, 4


def count_states(shape: PolicyShape) -> int:
    """Return the number of states, or 0 if the env does not fit a table."""
    state_count = math.prod(len(values or ()) for values in shape.input_ranges)
    fits = shape.agent_count == 1 and 1 < shape.option_count <= _MAX_ENTRIES / max(1, state_count)
    return state_count if fits else 0


def _to_states(ranges: Sequence[range], inputs: Array) -> Array:
    digits = (inputs - [values.start for values in ranges]).astype(np.int64)
    states: Array = np.ravel_multi_index(tuple(digits.T), list(map(len, ranges)), mode="clip")
    return states


def _look_up_outputs(
    tables: Array, ranges: Sequence[range], indices: Array, inputs: Array
) -> Array:
    """Replace the evaluation of trees: each row's outputs come from `tables[indices[row, 0]]`."""
    values: Array = tables[indices[:, 0], _to_states(ranges, inputs)]
    return values[:, 1:] - values[:, :1] if values.shape[1] == 2 else values


class TabularLearner(Optimizer[TabularModel]):
    """Proposes the model's optimal policy as lookup trees. It runs alone at first."""

    state_type = TabularModel

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self._ranges = [values for values in simulator.shape.input_ranges if values]

    def is_applicable(self) -> bool:
        task, shape = self._simulator.task, self._simulator.shape
        has_ops = task.primitives.operators.keys() >= LOOKUP_OPS
        return has_ops and task.settings.team_size == 1 and count_states(shape) > 0

    def get_priority(self, generation: Generation) -> int:
        return int(len(generation.history) < _EXCLUSIVE_GENERATIONS)

    def ask(self, teams: Teams, generation: Generation) -> Proposal | None:
        simulator, shape = self._simulator, self._simulator.shape
        table_shape = count_states(shape), shape.option_count
        self.state = self.state or TabularModel.from_shape(table_shape)
        simulator.run_iterations(
            partial(self._play_exploration_episodes, self.state, generation), generation
        )
        return Proposal(team) if (team := self.build_team()) else None

    def build_team(self) -> Forest | None:
        """Return the lookup trees, or None if there is no data or they exceed the size limits."""
        if self.state is None or not len(self.state.keys):
            return None
        grids = np.meshgrid(*self._ranges, indexing="ij")
        inputs = np.stack(grids, axis=-1).reshape(-1, len(grids)).astype(float)
        team, settings = build_lookup_team(self.state, inputs), self._simulator.task.settings
        return team if all(is_within_limits(tree, settings) for tree in team) else None

    def _play_exploration_episodes(self, model: TabularModel, generation: Generation) -> float:
        """Play a batch of optimistic episodes into `model`. Return the mean steps per case."""
        simulator, rng, visits = self._simulator, generation.rng, model.count_visits()
        min_visits = 1 + visits.sum() / (4 * max(1, int(np.count_nonzero(visits))))
        max_reward = float(np.abs(model.reward_sums / model.counts).max(initial=0)) or 1.0
        max_value = max(0, model.compute_action_values().max())
        optimistic = max_value + max_reward / (1 + visits) + max_reward
        is_unknown = (visits < min_visits) & ~model.is_masked
        values = model.compute_action_values(np.where(is_unknown, optimistic, -np.inf))
        # The noise makes the explorers break ties differently.
        tables = values + 1e-3 * max_reward * rng.random((_EXPLORER_COUNT, *values.shape))
        generation_steps = simulator.optimizer_steps / generation.optimizer_count
        iteration_steps = generation_steps / _ITERATIONS_PER_GENERATION
        episodes_per_case = simulator.task.settings.episodes_per_case
        episode_steps = simulator.case_steps / episodes_per_case
        episode_count = max(1, int(iteration_steps / _EXPLORER_COUNT / episode_steps))
        explorers, state_count = np.arange(_EXPLORER_COUNT).repeat(episode_count), len(values)
        max_steps = max(_MIN_EXPLORATION_STEPS, 4 * math.isqrt(state_count))
        steps, step_explorers = simulator.scorer.record(
            partial(_look_up_outputs, tables, self._ranges),
            explorers,
            draw_cases(len(explorers), rng),
            min(max_steps, simulator.get_max_steps(len(explorers) / episodes_per_case)),
        )
        states, actions = _to_states(self._ranges, steps.inputs[:, 0]), steps.choices[:, 0]
        # An action with a higher value than the one taken must have been masked.
        step_values = tables[step_explorers, states]
        taken_values = np.take_along_axis(step_values, actions[:, None], axis=1)
        rows, masked = np.nonzero(step_values > taken_values)
        model.is_masked[states[rows], masked] = True
        model.start_counts += np.bincount(states[steps.timesteps == 1], minlength=state_count)
        next_states = _to_states(self._ranges, steps.next_inputs[:, 0])
        next_states[steps.terminated] = state_count
        model.add_transitions(states, actions, next_states, steps.rewards[:, 0])
        return float(episodes_per_case * len(states) / len(explorers))
