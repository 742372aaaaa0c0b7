"""The PettingZoo AEC env."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from pettingzoo import AECEnv

from ....core.arrays import Array
from .parallel import PettingZooEnv
from .spaces import LAST_MOVE, validate_action


class TransportAECEnv(PettingZooEnv, AECEnv[str, Any, Any]):
    """Table transport as a PettingZoo AEC env: the world ticks when every robot has chosen.

    Unlike PettingZoo's own conversion, it rejects an invalid action in the turn that submits it.

    Args:
        render_mode: None, "human", "rgb_array" or "ansi".
        **settings: `level` and the keywords that override it; see `table_transport_v0`.

    Raises:
        TypeError: If a keyword is unknown or has the wrong type.
        ValueError: If no world can be generated from the settings.
    """

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Start an episode.

        Args:
            seed: The world's seed. With None, it is derived from the previous episode's seed.
            options: Ignored, except that a key which names a setting raises ValueError.
        """
        self._observations, self.infos = self._reset_agents(seed, options)
        self._start_turns()

    def get_state(self) -> dict[str, Array]:
        """Return the episode as a dict of arrays, including the actions chosen in this tick."""
        state = super().get_state()
        rewards = [self._cumulative_rewards.get(agent, 0.0) for agent in self._agent_names]
        actions = np.array([*self._actions.values()], np.int64)
        return state | {"actions": actions, "rewards": np.array(rewards)}

    def set_state(self, state: Mapping[str, Array]) -> None:
        super().set_state(state)
        flat = self._observe_world(self.worlds)
        self._observations = dict(zip(self._agent_names, flat, strict=False))
        collided = self.collided().tolist()
        info = {"is_success": self.snapshot().delivered, "collisions": sum(collided)}
        self.infos = {
            agent: info | {"collided": collided[i]} for i, agent in enumerate(self.agents)
        }
        self._apply_options(self._observations, self.infos)
        self._start_turns()
        for action in state.get("actions", ()):
            self.step(action)
        if "rewards" in state:
            self._cumulative_rewards = dict(
                zip(self.agents, state["rewards"].tolist(), strict=False)
            )

    def _start_turns(self) -> None:
        self.agent_selection = self._agent_names[0]
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = self.rewards.copy()
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = self.terminations.copy()
        self._actions: dict[str, Any] = {}

    def observe(self, agent: str) -> Any:
        """Return a copy of the observation of `agent` after the last tick.

        Args:
            agent: One of `possible_agents`.
        """
        observation = self._observations[agent]
        return copy.deepcopy(observation) if type(observation) is dict else observation.copy()

    def step(self, action: Any) -> None:
        """Submit the action of `agent_selection`, and select the next agent.

        Args:
            action: A move from 0 to 8, or with signals a (move, signal) pair. None if the agent
                has terminated or is truncated.

        Raises:
            TypeError: If `action` has the wrong type. The episode is unchanged.
            ValueError: If `action` is out of range. The episode is unchanged.
            RuntimeError: If no agent is left.
        """
        if not self._is_running:
            if not self.agents:
                self._require_running()
            self._was_dead_step(action)
            return
        agent, signals = self.agent_selection, self.settings.signals
        if signals or type(action) is not int or not 0 <= action <= LAST_MOVE:
            action = validate_action(agent, action, signals)
        self._actions[agent] = action
        self._cumulative_rewards[agent] = 0.0
        turn = len(self._actions)
        if turn == len(self.agents):
            result = self._step_agents(self._actions)
            self._observations, self.rewards, self.terminations, self.truncations = result[:4]
            self.infos = result[4]
            self._cumulative_rewards = self.rewards.copy()
            self._actions, turn = {}, 0
        elif turn == 1:
            self.rewards = dict.fromkeys(self.agents, 0.0)
        self.agent_selection = self.agents[turn]
