"""The PettingZoo parallel env, and the base class that it shares with the AEC env."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Space
from pettingzoo import ParallelEnv

from ....core.arrays import Array
from .base import RENDER_METADATA, SingleWorldEnv
from .spaces import format_observation, make_action_space, make_observation_space

_RESET_INFO = {"is_success": False, "collisions": 0, "collided": False}
_SET_BITS = [[bit for bit in range(8) if byte >> bit & 1] for byte in range(256)]
ByAgent = dict[str, Any]
StepResult = tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]


class PettingZooEnv(SingleWorldEnv):
    """Adds spaces, observations, rewards and infos as dicts by agent."""

    metadata = {"name": "table_transport_v0", "is_parallelizable": True} | RENDER_METADATA

    def __init__(self, *, render_mode: str | None = None, **settings: Any) -> None:
        super().__init__(render_mode=render_mode, **settings)
        self.possible_agents = agents = self._agent_names.copy()
        self.agents: list[str] = []
        self.observation_spaces = {agent: make_observation_space(self.settings) for agent in agents}
        self.action_spaces = {agent: make_action_space(self.settings) for agent in agents}
        self._np_random: np.random.Generator | None = None

        self._has_options = bool(self.settings.listed) or self.settings.observation == "dict"

    @property
    def np_random(self) -> np.random.Generator:
        """A generator for wrappers, seeded by `reset`. The env itself never draws from it."""
        if self._np_random is None:
            seed = self._worlds.records["seed"] if self._worlds else None
            self._np_random = np.random.default_rng(seed)
        return self._np_random

    def observation_space(self, agent: str) -> Space[Any]:
        """Return the observation space of `agent`.

        Args:
            agent: One of `possible_agents`.
        """
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space[Any]:
        """Return the action space of `agent`.

        Args:
            agent: One of `possible_agents`.
        """
        return self.action_spaces[agent]

    def _select_agents(self, count: int) -> None:
        super()._select_agents(count)
        self._all_false = dict.fromkeys(self._agent_names, False)

    def set_state(self, state: Mapping[str, Array]) -> None:
        super().set_state(state)
        self.agents = self._agent_names.copy() if self._is_running else []

    def _reset_agents(self, seed: int | None, options: Any) -> tuple[ByAgent, ByAgent]:
        flat = self._reset_world(seed, options)
        if seed is not None:
            self._np_random = None
        self.agents = self._agent_names.copy()
        observations, infos = {}, {}
        for i, agent in enumerate(self.agents):
            observations[agent], infos[agent] = flat[i], _RESET_INFO.copy()
        if self._has_options:
            self._apply_options(observations, infos)
        return observations, infos

    def _step_agents(self, actions: Mapping[str, Any]) -> StepResult:
        agents = self._agent_names
        flat, reward, delivered, truncated, collisions, collided_bits = self._step_world(actions)
        info = {"is_success": delivered, "collisions": collisions, "collided": False}
        observations, rewards, infos = {}, {}, {}
        for i, agent in enumerate(agents):
            observations[agent], rewards[agent], infos[agent] = flat[i], reward, info.copy()
        if collisions:
            indices = _SET_BITS[collided_bits]  # the first 8 robots; reading the records is slow
            if len(indices) < collisions:
                indices = self.collided().nonzero()[0].tolist()
            for i in indices:
                infos[agents[i]]["collided"] = True
        if self._is_individual:
            rewards = dict(zip(agents, reward.tolist(), strict=False))
        if self._has_options:
            self._apply_options(observations, infos)
        terminations = dict.fromkeys(agents, True) if delivered else self._all_false.copy()
        truncations = dict.fromkeys(agents, True) if truncated else self._all_false.copy()
        return observations, rewards, terminations, truncations, infos

    def _apply_options(self, observations: ByAgent, infos: ByAgent) -> None:
        if self.settings.observation == "dict":
            for agent, flat in observations.items():
                observations[agent] = format_observation(flat, self.settings)
        if self.settings.listed:
            level = int(self.worlds.records["variant"][0])
            for info in infos.values():
                info["level"] = level


class TransportParallelEnv(PettingZooEnv, ParallelEnv[str, Any, Any]):
    """Table transport as a PettingZoo parallel env: all robots act at once.

    Args:
        render_mode: None, "human", "rgb_array" or "ansi".
        **settings: `level` and the keywords that override it; see `table_transport_v0`.

    Raises:
        TypeError: If a keyword is unknown or has the wrong type.
        ValueError: If no world can be generated from the settings.
    """

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        """Start an episode.

        Args:
            seed: The world's seed. With None, it is derived from the previous episode's seed.
            options: Ignored, except that a key which names a setting raises ValueError.

        Returns:
            The observations and the infos, by agent.
        """
        return self._reset_agents(seed, options)

    def step(self, actions: Mapping[str, Any]) -> StepResult:
        """Advance the world by one tick.

        Args:
            actions: For each agent a move from 0 to 8, or with signals a (move, signal) pair.

        Returns:
            The observations, rewards, terminations, truncations and infos, by agent.

        Raises:
            TypeError: If an action has the wrong type. The episode is unchanged.
            ValueError: If an action is missing or out of range. The episode is unchanged.
            RuntimeError: If no episode is running.
        """
        result = self._step_agents(actions)
        if not self._is_running:
            self.agents = []
        return result
