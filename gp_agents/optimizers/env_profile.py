"""The properties of an env that episodes with random actions reveal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_MAX_HORIZON = 1000
_WARM_UP_HORIZON = 100
_WORK_PER_HORIZON_STEP, _CONTINUING_WORK_PER_HORIZON_STEP = 1000, 2000
_MIN_SURVIVAL_REWARD_FRACTION, _MIN_SIGN_FRACTION = 0.7, 0.1


@dataclass(frozen=True)
class EnvProfile:
    random_length: float
    """The mean length of an episode under random actions."""
    probe_steps: int
    """The total length of the random episodes."""
    time_limit: int | None
    """The lower of the env's limit and the setting `max_steps`."""
    has_env_time_limit: bool
    full_length: int
    """The assumed length of an episode that does not terminate."""
    reward_threshold: float | None
    """The return at which the env's spec counts it as solved."""
    rewards_survival: bool
    """Whether random episodes earn a reward on most of their first steps, and then fail."""
    needs_warm_up: bool
    """Whether the reward also has a second term, which the survival reward may dominate."""
    survival_reward: float
    """The mean reward per step in the first quarter of a random episode."""
    has_sparse_rewards: bool
    is_continuing: bool
    """Whether random episodes never end, and have rewards of both signs, as for a velocity."""

    @classmethod
    def from_rewards(
        cls, episodes: Sequence[Sequence[float]], max_length: int, spec: Any, max_steps: int
    ) -> "EnvProfile":
        """`episodes` holds the rewards of random episodes that were truncated at `max_length`."""
        env_limit = getattr(spec, "max_episode_steps", None)
        time_limit = min(filter(None, [env_limit, max_steps]), default=None)
        lengths, rewards = np.array([*map(len, episodes)]), np.concatenate(episodes)
        full_length = min(time_limit or _MAX_HORIZON, _MAX_HORIZON)
        # Episodes of equal length end by a time limit, not by failure.
        ends_in_failure = lengths.min() < lengths.max() < min(max_length, full_length)
        early_rewards = np.concatenate([episode[: len(episode) // 4 + 1] for episode in episodes])
        is_rewarded = np.mean(early_rewards > 0) > _MIN_SURVIVAL_REWARD_FRACTION
        rewards_survival = bool(ends_in_failure and is_rewarded)
        has_signed_rewards = min(np.mean(rewards > 0), np.mean(rewards < 0)) > _MIN_SIGN_FRACTION
        untruncated_lengths = np.where(lengths < max_length, lengths, full_length)
        return cls(
            random_length=max(1.0, float(untruncated_lengths.mean())),
            probe_steps=len(rewards),
            time_limit=time_limit,
            has_env_time_limit=bool(env_limit),
            full_length=full_length,
            reward_threshold=getattr(spec, "reward_threshold", None),
            rewards_survival=rewards_survival,
            needs_warm_up=bool(rewards_survival and np.mean(rewards == np.median(rewards)) < 0.5),
            survival_reward=max(0.0, float(early_rewards.mean())),
            is_continuing=bool(lengths.min() >= max_length and has_signed_rewards),
            has_sparse_rewards=bool(np.mean(rewards == 0) > 0.5),
        )

    @property
    def expected_length(self) -> float:
        """An estimate of a trained team's episode length, which may exceed `random_length`."""
        if self.rewards_survival:
            return self.full_length
        return min(2 * self.random_length, self.full_length)

    def get_horizon(self, work: int) -> int:
        """Return the step limit of training episodes, for a run that has taken `work` steps.

        With a survival reward, standing still beats every early attempt at the task, and has the
        longest episodes. A short horizon during the warm-up lets those attempts improve. In a
        continuing task, the start of an episode already ranks early candidates, at far less cost.
        """
        steps = _WARM_UP_HORIZON if self.needs_warm_up or self.is_continuing else _MAX_HORIZON
        rate = _CONTINUING_WORK_PER_HORIZON_STEP if self.is_continuing else _WORK_PER_HORIZON_STEP
        steps += work // rate
        return min(steps, self.time_limit or steps)
