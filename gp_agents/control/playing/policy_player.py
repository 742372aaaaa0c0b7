"""Playing any policy with the episode player, for scores and for pictures."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from ....core.global_generators import restore_global_generators_on_exit, seed_global_generators
from ....core.streams import Purpose, derive_seeds
from ...policy import Policy, get_transport_settings, start_policy_episode, unwrap_env
from ..policy import EnvPolicy
from .player import EpisodePlayer
from .policy_adapters import FunctionPolicy, filter_parameters

Actor = Callable[[Any, Any], Any]
"""From observations and infos to actions."""
Wrap = Callable[[Any], Any] | None
"""From an env to that env inside the wrappers that a policy needs."""


class BadActionError(ValueError):
    """A policy returned an action that the env does not accept."""

    def __init__(self, name: str, seed: int, tick: int, cause: object) -> None:
        super().__init__(
            f"the policy {name!r} gave a bad action in the world of seed {seed} "
            f"at tick {tick}: {cause}"
        )


@cache
def _accepts_infos(policy_type: type) -> bool:
    return bool(filter_parameters(policy_type.__call__, "infos"))


def make_actor(policy: Policy) -> Actor:
    """Return a function that calls `policy`, with the infos if it takes them."""
    if isinstance(policy, FunctionPolicy):
        return policy.call_function  # which saves 4 % of a step in table transport
    call: Any = policy.__call__  # a bound method is faster to call than an instance
    if _accepts_infos(type(policy)):
        return lambda observations, infos: call(observations, infos=infos)
    return lambda observations, _: call(observations)


def play_episode(
    policy: Policy, env: Any, seed: Any, limit: int = 0, act: Actor | None = None
) -> Iterator[tuple[int, float]]:
    """Play an episode of the parallel `env`, for at most `limit` steps unless that is 0.

    It advances as it is iterated. After the reset and after each step, it yields the step count
    and the agents' mean return. `act` chooses the actions instead of `policy`.
    """
    player = EpisodePlayer(env, limit, validate=get_transport_settings(env) is None)
    return drive_player(player, policy, seed, act)


def drive_player(
    player: EpisodePlayer, policy: Policy, seed: Any, act: Actor | None = None
) -> Iterator[tuple[int, float]]:
    """As `play_episode`, with an existing `player`."""
    env, is_running = player.env, player.reset(seed)
    start_policy_episode(policy, env, seed)
    act, agent_count = act or make_actor(policy), len(player.agents)
    # Table transport rejects a bad action, but other envs may accept it silently.
    is_transport = get_transport_settings(env) is not None
    is_trusted = is_transport or type(policy) is EnvPolicy
    action_spaces = {} if is_trusted else {a: env.action_space(a) for a in player.agents}
    # A wrapper such as SuperSuit's black_death keeps its agents after the episode has ended.
    inner = unwrap_env(env) if is_transport and isinstance(env, ParallelEnv) else None
    yield 0, 0.0
    while is_running and (inner is None or inner.agents):
        observations = player.observations
        if not is_transport and len(observations) != len(env.agents):
            observations = {agent: observations[agent] for agent in env.agents}
        actions = act(observations, player.infos)
        if action_spaces:
            try:
                actions = convert_joint_action(actions, env.agents, action_spaces)
            except ValueError as error:
                raise BadActionError(policy.name, seed, player.step_count, error) from None
        try:
            is_running = player.step(actions)
        except (TypeError, ValueError) as error:
            if not is_transport:
                raise
            world_seed = getattr(env, "seed_at_fault", seed)
            raise BadActionError(policy.name, world_seed, player.step_count - 1, error) from None
        yield player.step_count, player.total_reward / agent_count


def convert_joint_action(actions: Any, agents: list[Any], action_spaces: dict[Any, Any]) -> Any:
    """Return the actions of `agents`. Raise ValueError if one is missing or not in its space."""
    if type(actions) is not dict and not isinstance(actions, Mapping):
        raise ValueError(f"actions must be a dict by agent, not {type(actions).__name__}")
    converted = {}
    for agent in agents:
        try:
            converted[agent] = _convert_action(action_spaces[agent], actions[agent])
        except (TypeError, ValueError, LookupError):
            raise ValueError(f"{actions.get(agent)!r} is not in the space of {agent}") from None
    return converted


def _convert_action(space: Any, action: Any) -> Any:
    """Return `action`, with scalars for `Discrete` parts. Raise if it is not in `space`."""
    if type(space) is spaces.Discrete or isinstance(space, spaces.Discrete):  # the first is faster
        action = action[()] if isinstance(action, np.ndarray) else action  # SB3 gives a 0-d array
        if type(action) is int and 0 <= action - int(space.start) < int(space.n):
            return action  # the usual case, for which `contains` is slow
    elif isinstance(space, spaces.Tuple):
        return tuple(_convert_action(*pair) for pair in zip(space, action, strict=True))
    elif isinstance(space, spaces.Dict) and len(action) == len(space):
        return {key: _convert_action(part, action[key]) for key, part in space.items()}
    # Unlike `contains`, envs accept any float dtype for a Box.
    is_float_box = isinstance(space, spaces.Box) and space.dtype.kind == "f"
    if not space.contains(np.asarray(action, space.dtype) if is_float_box else action):
        raise ValueError(action)
    return action


def seed_sampling(seed: int) -> None:
    """Seed the global generators of Python, NumPy and torch. Use it inside `isolate_sampling`."""
    seed_global_generators(int(derive_seeds(seed, Purpose.POLICY)[0]) % 2**32)


@contextmanager
def isolate_sampling(seed: int) -> Iterator[None]:
    """Seed the global generators for a policy's samples, and restore their states on exit."""
    with restore_global_generators_on_exit():
        seed_sampling(seed)
        yield
