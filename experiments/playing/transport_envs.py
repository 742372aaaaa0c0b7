"""Table transport as policies and their wrappers see it under the evaluation protocol.

These envs total each episode beneath any wrappers, which may change rewards or skip ticks. They
pass on only the sparse reward and each robot's own `collided` and presence: the shaped reward
reveals path lengths, and the team's collision count is a communication channel.
"""

from contextlib import closing
from typing import Any, NoReturn

import numpy as np
from gymnasium.vector import VectorWrapper
from pettingzoo.utils.wrappers import BaseParallelWrapper

from ...core.arrays import Array
from ...envs.table_transport_v0 import parallel_env, vector_env
from ...envs.transport.interfaces.spaces import format_observation
from ...envs.transport.rules import DELIVERY_REWARD, TICK_COST
from ...envs.transport.settings import make_world_settings
from ...envs.transport.worlds import Worlds
from ...gp_agents import Policy
from ...gp_agents.control.playing.policy_player import Wrap, make_actor
from ...gp_agents.observations import get_first_array
from ...gp_agents.policy import start_policy_episode


class _EvaluationMixin:
    """What the parallel and the vector env share."""

    reset_seed: Any = None
    """The `seed` of the latest reset."""
    was_state_read = False
    """Whether a wrapper has read the worlds' state or seeds, which makes the result privileged."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self._has_robot_rewards = make_world_settings(**keywords).reward == "individual"
        if self._has_robot_rewards:  # the robots' mean is the dense reward, but for rounding
            keywords["reward"] = "dense"
        super().__init__(*arguments, **keywords)

    def state(self) -> Any:
        self.was_state_read = True
        return super().state()  # type: ignore[misc]

    def get_state(self, *arguments: Any, **keywords: Any) -> Any:
        self.was_state_read = True
        return super().get_state(*arguments, **keywords)  # type: ignore[misc]

    def _reject_change(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise RuntimeError(
            "a wrapper called set_state, set_layouts or set_weights during evaluation, "
            "which would change the test worlds"
        )

    set_state = set_layouts = set_weights = _reject_change


def compute_delivered_fractions(worlds: Worlds) -> Array:
    """Return the fraction of each world's tables that have been delivered."""
    if worlds.tables is None:
        return worlds.records["delivered"].astype(np.float64)
    counts = worlds.records["table_count"]
    is_present = np.arange(worlds.tables.shape[1]) < counts[:, None]
    fractions: Array = (worlds.tables["delivered"] & is_present).sum(axis=1) / counts
    return fractions


class EvaluationEnv(_EvaluationMixin, parallel_env):
    """One world. `totals` holds its ticks, return, collisions and delivered fraction."""

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self.reset_seed, self._return, self._collisions, self._delivered_fraction = (
            seed,
            0.0,
            0,
            0.0,
        )
        observations, _ = super().reset(seed, options)
        self._collided = self.collided()
        return observations, {agent: {"collided": False} for agent in observations}

    def step(self, actions: Any) -> Any:
        """Build the result directly: filtering that of `parallel_env` would take 20 % longer."""
        flat, reward, delivered, truncated, collisions, _ = self._step_world(actions)
        self._return += reward
        self._collisions += collisions
        sparse_reward, settings = -TICK_COST, self.settings
        if delivered or settings.is_extended:
            fraction = float(compute_delivered_fractions(self.worlds)[0])
            sparse_reward += DELIVERY_REWARD * (fraction - self._delivered_fraction)
            self._delivered_fraction = fraction
        rows: Any = flat
        if settings.observation == "dict":
            rows = [format_observation(row, settings) for row in flat]
        agents, collided = self._agent_names, self._collided.tolist()
        observations, rewards, infos = {}, {}, {}
        for i, agent in enumerate(agents):
            observations[agent], rewards[agent] = rows[i], sparse_reward
            infos[agent] = {"collided": collided[i]}
        if self._is_running:
            return observations, rewards, self._all_false.copy(), self._all_false.copy(), infos
        self.agents = []
        terminations = dict.fromkeys(agents, delivered)
        return observations, rewards, terminations, dict.fromkeys(agents, truncated), infos

    @property
    def totals(self) -> Array:
        ticks = self.worlds.records["tick"][0]
        return np.array([[ticks, self._return, self._collisions, self._delivered_fraction]]).T


class EvaluationVectorEnv(_EvaluationMixin, vector_env):
    """A batch of worlds. `totals` has a column for the first episode of each."""

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        self.reset_seed, self.totals = seed, np.zeros((4, self.num_envs))
        self.running_envs = np.ones(self.num_envs, np.bool_)
        observations, infos = super().reset(seed=seed, options=options)
        self._visible_keys = [key for key in infos if key.lstrip("_") in ("collided", "agent_mask")]
        return observations, {key: infos[key] for key in self._visible_keys}

    def step(self, actions: Array) -> Any:
        running, self.last_actions = self.running_envs, (actions := np.array(actions))
        if actions.shape[:1] == running.shape:
            actions[~running] = 0  # an action for a finished episode is ignored, even if invalid
        observations, rewards, delivered, truncated, infos = super().step(actions)
        deliveries = delivered
        if self.settings.is_extended:
            deliveries = running * (compute_delivered_fractions(self.worlds) - self.totals[-1])
        self.totals += running * np.array([running, rewards, infos["collisions"], deliveries])
        running &= ~(delivered | truncated)
        rewards = DELIVERY_REWARD * deliveries - TICK_COST
        if self._has_robot_rewards:
            rewards = rewards[:, None] * self.worlds.get_agent_mask()
        infos = {key: infos[key] for key in self._visible_keys}
        return observations, rewards, delivered, truncated, infos

    @property
    def world_seeds(self) -> Array:
        self.was_state_read = True
        return super().world_seeds

    @property
    def possible_agents(self) -> list[str]:
        return [f"robot_{robot_id}" for robot_id in range(self.settings.n_robots)]


class BatchEnv:
    """Adapts a vector env to the player: one episode, which lasts until every world has ended."""

    def __init__(self, env: EvaluationVectorEnv, wrap_vector: Wrap) -> None:
        self.unwrapped, self.possible_agents = env, env.possible_agents
        self._wrapped = wrap_vector(env) if wrap_vector else env
        self.close = self._wrapped.close

    def reset(self, seed: int | list[int]) -> Any:
        observations, _ = self._wrapped.reset(seed=np.atleast_1d(seed).tolist())
        self.running_envs, shape = self.unwrapped.running_envs, get_first_array(observations).shape
        if shape[:2] != (expected := (len(self.running_envs), len(self.possible_agents))):
            raise ValueError(
                f"wrap_vector must keep the axes for worlds and robots: observations have shape "
                f"{shape}, but ({expected[0]}, {expected[1]}, ...) is expected"
            )
        return observations, {}

    def step(self, actions: Array) -> Any:
        return self._wrapped.step(actions)[0], {}, None, None, {}

    @property
    def agents(self) -> list[str]:
        return self.possible_agents if self.running_envs.any() else []

    @property
    def seed_at_fault(self) -> int:
        """The seed of the first world whose latest action is invalid."""
        env = self.unwrapped
        rows = zip(env.reset_seed, np.atleast_1d(getattr(env, "last_actions", ())), strict=False)
        invalid = (seed for seed, row in rows if row not in env.single_action_space)
        return int(next(invalid, env.reset_seed[0]))


def require_wrappers_supported(policy: Policy, wrap: Wrap, wrap_vector: Wrap) -> None:
    """Raise ValueError if `wrap_vector` comes with `wrap`, or with a policy that is not batched."""
    if wrap_vector and (wrap or not policy.batched):
        raise ValueError("wrap_vector is for a Policy or an object with predict, and excludes wrap")


def open_transport_env(keywords: dict[str, Any], wrap: Wrap, wrap_vector: Wrap) -> closing[Any]:
    """Return a context manager for one world inside its wrappers, as the player takes it."""
    if wrap_vector:
        return closing(BatchEnv(EvaluationVectorEnv(1, **keywords), wrap_vector))
    env = EvaluationEnv(**keywords)
    return closing(wrap(env) if wrap else env)


class TeammatesMixin:
    """Lets `team` control every robot but `robot_id`, from observations that no wrapper changed."""

    env: Any

    def __init__(self, env: Any, team: Policy, robot_id: int) -> None:
        super().__init__(env)  # type: ignore[call-arg]
        self._team, self._act, self._robot_id = team, make_actor(team), robot_id

    def reset(self, seed: Any = None, options: Any = None) -> Any:
        observations, infos = self.env.reset(seed=seed, options=options)
        start_policy_episode(self._team, self.env, seed)
        self._team_actions = self._act(observations, infos)
        return observations, infos

    def _step_team(self, index: Any, actions: Any) -> Any:
        self._team_actions[index] = actions[index]
        observations, *_, infos = outcome = self.env.step(self._team_actions)
        # The team acts now, since an outer wrapper may modify `observations` in place.
        if getattr(self.env, "agents", True):
            self._team_actions = self._act(observations, infos)
        return outcome


class TeammatesWrapper(TeammatesMixin, BaseParallelWrapper[Any, Any, Any]):
    def step(self, actions: Any) -> Any:
        return self._step_team(f"robot_{self._robot_id}", actions)


class TeammatesVectorWrapper(TeammatesMixin, VectorWrapper):
    def step(self, actions: Any) -> Any:
        return self._step_team(np.s_[:, self._robot_id], np.asarray(actions))
