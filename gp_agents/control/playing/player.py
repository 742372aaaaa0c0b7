"""The episode player, which evolution, `evaluate` and the viewer share."""

from typing import Any

import numpy as np

from ..contracts import (
    EnvError,
    mark_user_exception,
    reset_env,
    validate_result,
    validate_reward,
)

_SCALAR_TYPES = {float, int, np.float64, np.float32}


class EpisodePlayer:
    """Plays episodes of a parallel env, one step per call, with actions that the caller chooses.

    An episode is cut off after `max_steps` steps, unless that is 0. `validate=False` skips the
    checks of each step's result, for teamgp's own envs.
    """

    observations: Any
    infos: Any
    rewards: Any

    def __init__(self, env: Any, max_steps: int = 0, *, validate: bool = True) -> None:
        self.env, self.max_steps, self._validate = env, max_steps, validate
        self.agents = list(env.possible_agents)
        self._agent_set = set(self.agents)

    def reset(self, seed: Any) -> bool:
        """Start an episode, and return whether any agent acts in it."""
        self.seed, self.step_count, self.total_reward = seed, 0, 0.0
        self.terminated = False
        """Whether the last step reached a terminal state, as opposed to a time limit."""
        try:
            return self._reset_env()
        except Exception as error:
            mark_user_exception(error, f"by the env's reset, with seed {seed}")
            raise

    def step(self, actions: Any) -> bool:
        """Apply `actions`, and return whether the episode continues."""
        self.step_count += 1
        try:
            result = self.env.step(actions)
        except Exception as error:
            self._mark_step_error(error)
            raise
        if self._validate:
            validate_result("step", result)
        self.observations, rewards, terminations, _, infos = result
        if self._validate:
            self._validate_agents()
            rewards = {
                agent: validate_reward(reward, self.step_count, self.seed)
                for agent, reward in rewards.items()
            }
        self.rewards, self.infos = rewards, infos or {}
        self.total_reward += sum(rewards.values())
        if self.env.agents:
            return self.step_count != self.max_steps
        self.terminated = bool(terminations) and all(terminations.values())
        return False

    def _mark_step_error(self, error: Exception) -> None:
        mark_user_exception(error, f"by the env in step {self.step_count} of seed {self.seed}")

    def get_rewards(self) -> list[float]:
        """Return each agent's reward in the last step."""
        return [self.rewards.get(agent, 0.0) for agent in self.agents]

    def _reset_env(self) -> bool:
        self.observations, infos = reset_env(self.env, self.seed)
        self.infos = infos or {}
        if self._validate:
            self._validate_agents()
        return bool(self.env.agents)

    def _validate_agents(self) -> None:
        for agent in self.env.agents:
            if agent not in self._agent_set or agent not in self.observations:
                where = "the observations" if agent in self._agent_set else "possible_agents"
                raise EnvError(
                    f"the agent {agent!r}, which acts in step {self.step_count + 1} of seed "
                    f"{self.seed}, is missing from {where}"
                )


class SingleAgentPlayer(EpisodePlayer):
    """For a `GymnasiumEnv`, whose step may take only microseconds: it skips the dicts by agent."""

    def get_rewards(self) -> list[float]:
        return [self.rewards]

    def _reset_env(self) -> bool:
        self._step = self.env.env.step
        self.observations, self.infos = reset_env(self.env.env, self.seed)
        return True

    def step(self, actions: Any) -> bool:
        self.step_count += 1
        try:
            self.observations, reward, self.terminated, truncated, self.infos = self._step(actions)
        except Exception as error:
            self._mark_step_error(error)
            raise
        # A finite number minus itself is 0; NaN and infinity give NaN.
        if type(reward) not in _SCALAR_TYPES or (reward := float(reward)) - reward:
            reward = validate_reward(reward, self.step_count, self.seed)
        self.rewards = reward
        self.total_reward += reward
        return not (self.terminated or truncated or self.step_count == self.max_steps)
