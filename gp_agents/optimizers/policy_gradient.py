"""A natural policy gradient on weighted sums, for a `Discrete` action.

The evolution strategy learns only from whole returns, so it fails where rewards are sparse and a
deterministic policy gets stuck. Here the trees' outputs are the logits of a softmax, and each step
is credited with its discounted return. The proposed team takes the highest output.
"""

from dataclasses import dataclass, field

import numpy as np

from ...core.arrays import Array
from ..evolution.optimizer import Generation, Optimizer, Proposal
from ..genome.teams import Teams
from ..genome.trees import Forest
from .constants import compute_jacobian, find_tunable, replace_constants
from .evolution_strategy import STALL_GENERATIONS, EvolutionStrategy, StallCounter
from .simulator import Simulator, draw_cases
from .steps import Steps
from .weighted_sums import extend_weighted_sums, find_starting_team

_MAX_MEMBER_WEIGHTS = 600
_ITERATION_STEPS, _MIN_CASES = 4000, 8
_KL_DIVERGENCE = 0.03
"""The size of each update."""
_FISHER_RIDGE, _BASELINE_RIDGE = 1e-3, 1e-8
_TRIAL_GENERATIONS = 2


@dataclass(eq=False)
class GradientState:
    team: Forest
    """Its trees are sums of the same terms."""
    sampled_error: float = np.inf
    """The mean error of the softmax policy in the latest iteration."""
    sampled_stall: StallCounter = field(default_factory=StallCounter)
    validation_stall: StallCounter = field(default_factory=StallCounter)


class PolicyGradient(Optimizer[GradientState]):
    """After a trial, it suspends `competitor` while it is ahead and improving, and then stops."""

    state_type = GradientState

    def __init__(self, simulator: Simulator, competitor: EvolutionStrategy) -> None:
        self._simulator, self._competitor = simulator, competitor

    def is_applicable(self) -> bool:
        simulator, weight_count = self._simulator, 1 + len(self._competitor.terms)
        shape, task = simulator.shape, simulator.task
        return (
            shape.option_count > 0
            and (task.settings.team_size == 1 or shape.has_member_per_agent)
            and 1 < weight_count <= _MAX_MEMBER_WEIGHTS / shape.output_count
            # For one agent with dense rewards, an early lead does not predict the final result.
            and (simulator.profile.has_sparse_rewards or shape.agent_count > 1)
        )

    def get_priority(self, generation: Generation) -> int:
        if self.state is None:
            return -1 if generation.history else 0
        if len(generation.history) < _TRIAL_GENERATIONS:
            return 0
        # Where randomness helps, the validation error follows only once the weights have grown.
        stalls = self.state.sampled_stall, self.state.validation_stall
        competitor = self._competitor.state
        is_ahead = not competitor or min(stall.error for stall in stalls) < competitor.stall.error
        is_improving = min(stall.generations for stall in stalls) < STALL_GENERATIONS
        return 1 if is_ahead and is_improving else -1

    def ask(self, teams: Teams, generation: Generation) -> Proposal | None:
        simulator, task = self._simulator, self._simulator.task
        if self.state is None:
            if find_starting_team(teams, task.settings):  # it need not be a weighted sum
                return None
            team = extend_weighted_sums(simulator.zero_team, self._competitor.terms, task.settings)
            self.state = GradientState(team)
        state = self.state
        simulator.run_iterations(lambda: self._update_weights(state, generation.rng), generation)
        return Proposal(state.team)

    def tell(self, errors: Array) -> None:
        assert self.state is not None
        self.state.sampled_stall.update(self.state.sampled_error, self._simulator.tolerance)
        self.state.validation_stall.update(float(errors.mean()), self._simulator.tolerance)

    def _update_weights(self, state: GradientState, rng: np.random.Generator) -> float:
        """Play a batch of episodes and update the weights. Return the mean steps per case."""
        simulator, indices = self._simulator, find_tunable(state.team)
        cases = draw_cases(max(_MIN_CASES, int(_ITERATION_STEPS / simulator.case_steps)), rng)
        max_steps = simulator.get_max_steps(len(cases))
        steps = simulator.scorer.record_stochastic(state.team, cases, max_steps)
        returns, first_tree = _compute_returns(steps), Forest.from_trees([state.team[0]])
        term_indices = find_tunable(first_tree)
        member_shape = simulator.shape.output_count, len(term_indices)
        weights = state.team.nodes["value"][indices].reshape(-1, *member_shape)
        for member in range(len(weights)):
            mask = steps.phases >= 0
            if len(weights) > 1:
                mask &= np.arange(len(weights)) == member
            if mask.any():
                features = compute_jacobian(first_tree, term_indices, steps.inputs[mask])
                weights[member] += _compute_update(weights[member], features, steps, mask, returns)
        state.team = replace_constants(state.team, indices, weights.reshape(1, -1))
        episode_count = np.sum(steps.timesteps == 1)
        state.sampled_error = -float(steps.rewards.mean(axis=1).sum() / episode_count)
        return len(steps.timesteps) / len(cases)


def _compute_returns(steps: Steps) -> Array:
    """Return the team's discounted return from each step."""
    is_first = steps.timesteps == 1
    discount = float(np.clip(1 - 5 * is_first.mean(), 0.8, 0.99))  # about a fifth of an episode
    returns, next_return = steps.rewards.mean(axis=1).tolist(), 0.0
    for index in reversed(range(len(returns))):
        returns[index] += discount * next_return
        next_return = 0.0 if is_first[index] else returns[index]
    return np.array(returns)


def _compute_update(
    weights: Array, features: Array, steps: Steps, mask: Array, returns: Array
) -> Array:
    """Return the change of one member's `weights`, from the steps and agents in `mask`."""
    rows = np.nonzero(mask)[0]
    # The baseline is a regression of the return on the state and the time.
    times, returns = steps.timesteps[rows, None] / steps.timesteps.max(), returns[rows]
    design = np.hstack([features, features**2, times, times**2])
    baseline = design @ _solve_ridge(design.T @ design, design.T @ returns, _BASELINE_RIDGE)

    logits = features @ weights.T
    if len(weights) == 1:  # the first of two options has no tree
        logits = np.hstack([np.zeros_like(logits), logits])
    if steps.masks.size:
        logits = np.where(steps.masks[mask], logits, -1e300)
    probabilities = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    is_taken = steps.choices[mask][:, None] == np.arange(logits.shape[1])
    logit_gradients = (is_taken - probabilities)[:, -len(weights) :]
    scores = (logit_gradients[:, :, None] * features[:, None]).reshape(len(rows), -1)
    gradient = scores.T @ (returns - baseline) / len(rows)
    direction = _solve_ridge(scores.T @ scores / len(rows), gradient, _FISHER_RIDGE)
    if np.ptp(returns) == 0 or not (slope := direction @ gradient) > 0:
        return np.zeros_like(weights)
    update: Array = direction.reshape(weights.shape) * np.sqrt(2 * _KL_DIVERGENCE / slope)
    return update


def _solve_ridge(matrix: Array, vector: Array, ridge: float) -> Array:
    """Solve `matrix @ x = vector`, with `ridge` relative to each diagonal entry."""
    scales = np.sqrt(np.diag(matrix))
    scales = np.where(scales > 1e-100, scales, 1)
    scaled = matrix / scales / scales[:, None] + ridge * np.eye(len(scales))
    solution: Array = np.linalg.solve(scaled, vector / scales) / scales
    return solution
