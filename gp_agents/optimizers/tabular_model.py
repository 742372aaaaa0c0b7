"""An empirical Markov decision process, from transition counts, and its solution."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array

_DISCOUNT, _MAX_SWEEPS = 0.99, 600


@dataclass(eq=False)
class TabularModel:
    """`keys`, `counts` and `reward_sums` have an entry for each distinct transition."""

    keys: Array
    """The flat index of (state, action, next state). The last next state is termination."""
    counts: Array
    reward_sums: Array
    start_counts: Array
    """The number of episodes that began in each state."""
    is_masked: Array
    """Whether an action mask has excluded each action, indexed by state and action."""

    @classmethod
    def from_shape(cls, shape: tuple[int, int]) -> "TabularModel":
        empty = np.zeros(0)
        return cls(empty.astype(int), empty, empty, np.zeros(shape[0]), np.zeros(shape, bool))

    def add_transitions(
        self, states: Array, actions: Array, next_states: Array, rewards: Array
    ) -> None:
        """Count transitions. In `next_states`, the number of states stands for termination."""
        state_count, action_count = self.is_masked.shape
        keys = (states * action_count + actions) * (state_count + 1) + next_states
        self.keys, groups = np.unique(np.concatenate([self.keys, keys]), return_inverse=True)
        self.counts = np.bincount(groups, np.concatenate([self.counts, np.ones(len(keys))]))
        self.reward_sums = np.bincount(groups, np.concatenate([self.reward_sums, rewards]))

    def _decode_keys(self) -> tuple[Array, Array, Array]:
        """Return each transition's flat (state, action) index, next state and probability."""
        pairs, next_states = np.divmod(self.keys, len(self.start_counts) + 1)
        return pairs, next_states, self.counts / self.count_visits().ravel()[pairs]

    def _sum_by_pair(self, values: Array) -> Array:
        pairs = self.keys // (len(self.start_counts) + 1)
        return np.bincount(pairs, values, self.is_masked.size).reshape(self.is_masked.shape)

    def count_visits(self) -> Array:
        """Return the number of transitions, indexed by state and action."""
        return self._sum_by_pair(self.counts)

    @property
    def reward_scale(self) -> float:
        return float(np.abs(self.reward_sums).sum() / max(1, self.counts.sum()))

    def compute_action_values(
        self, lower_bounds: Array | float = -np.inf, policy: Array | None = None
    ) -> Array:
        """Return Q values, at least `lower_bounds`, for `policy` or else for the optimal policy.

        An action that was never taken has the lowest possible value.
        """
        (pairs, next_states, probabilities), shape = self._decode_keys(), self.is_masked.shape
        rewards, tolerance = self.reward_sums / self.counts, 1e-4 * self.reward_scale
        min_value = min(0, rewards.min(initial=0)) / (1 - _DISCOUNT) - 1e-9
        mean_rewards = self._sum_by_pair(probabilities * rewards)
        mean_rewards = np.where(self.count_visits() > 0, mean_rewards, min_value)
        values = np.zeros(shape[0] + 1)
        for _ in range(_MAX_SWEEPS):
            future = np.bincount(pairs, probabilities * values[next_states], self.is_masked.size)
            table: Array = mean_rewards + _DISCOUNT * future.reshape(shape)
            table = np.maximum(table, lower_bounds)
            updated = table.max(axis=1) if policy is None else table[np.arange(shape[0]), policy]
            if np.abs(updated - values[:-1]).max() <= tolerance:
                break
            values[:-1] = updated
        return table

    def compute_return(self, policy: Array) -> float:
        """Return the expected discounted return of `policy`, an action for each state."""
        values = self.compute_action_values(policy=policy)[np.arange(len(policy)), policy]
        return float(self.start_counts @ values / self.start_counts.sum())

    def compute_occupancy(self, policy: Array) -> Array:
        """Return the discounted number of visits to each state in an episode under `policy`."""
        pairs, next_states, probabilities = self._decode_keys()
        states, actions = np.divmod(pairs, self.is_masked.shape[1])
        probabilities = probabilities * (actions == policy[states])
        mass, occupancy = self.start_counts / self.start_counts.sum(), np.zeros(len(policy))
        for _ in range(_MAX_SWEEPS):
            occupancy += mass
            mass = np.bincount(next_states, probabilities * mass[states], len(policy) + 1)
            if (mass := _DISCOUNT * mass[:-1]).sum() < 1e-9:
                break
        return occupancy
