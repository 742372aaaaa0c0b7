"""The Gymnasium env in which one learner controls all robots."""

from typing import Any

import gymnasium
import numpy as np

from ....core.arrays import Array
from .base import RENDER_METADATA, SingleWorldEnv
from .spaces import format_observation, make_action_space, make_observation_space


class JointTransportEnv(SingleWorldEnv, gymnasium.Env[Any, Array]):
    """Observations and actions have a first axis for the robots."""

    metadata = RENDER_METADATA

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.observation_space = make_observation_space(self.settings, self.settings.n_robots)
        self.action_space = make_action_space(self.settings, self.settings.n_robots)
        self._action_shape = self.action_space.shape

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        flat = self._reset_world(seed, options)
        super().reset(seed=None if seed is None else int(seed))
        info = self._make_info(False, 0, np.zeros(len(flat)))
        return format_observation(flat, self.settings), info

    def step(self, action: Array) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """With `reward="individual"` the reward is the mean of `info["rewards"]`."""
        actions, shape = np.asarray(action), self._action_shape
        if actions.shape != shape:
            raise ValueError(f"the action must have shape {shape}, not {actions.shape}")
        by_agent = dict(zip(self._agent_names, actions.tolist(), strict=False))
        flat, reward, delivered, truncated, collisions, _ = self._step_world(by_agent)
        info = self._make_info(delivered, collisions, reward)
        if self._is_individual:
            reward = float(reward[: len(by_agent)].mean())
        return format_observation(flat, self.settings), reward, delivered, truncated, info

    def _make_info(self, delivered: bool, collisions: int, rewards: Array) -> dict[str, Any]:
        collided = self.collided().copy()
        info = {"is_success": delivered, "collisions": collisions, "collided": collided}
        if self._is_individual:
            info["rewards"] = rewards
        if self.settings.listed:
            info["level"] = int(self.worlds.records["variant"][0])
            info["agent_mask"] = self.worlds.get_agent_mask()[0]
        return info
