"""Making users' envs, and giving every kind the interface of a PettingZoo parallel env."""

import importlib
from collections.abc import Callable, Mapping
from functools import partial
from itertools import groupby
from typing import Any

import gymnasium
import numpy as np
import pettingzoo
from gymnasium import spaces
from pettingzoo.utils.conversions import aec_to_parallel, turn_based_aec_to_parallel_wrapper

from ...core.arrays import Array
from ...core.streams import VALIDATION_SEEDS
from ...core.validation import format_suggestion
from ..registry import list_task_names
from .contracts import EnvError, iter_wrappers, mark_user_code, reset_env, validate_result
from .formats import SINGLE_AGENT, find_mask, split_by_agent
from .layout import AgentSpaces
from .spaces.base import build_codec, describe_space

Factory = Callable[..., Any]


def make_env_factory(env: str | Factory, settings: dict[str, Any]) -> Factory:
    """Return a factory for `env`: a function, an id, or `module:id` if `module` registers the id.

    An id's factory holds the env's spec, so it works in a process that has not registered the id.
    """
    if not isinstance(env, str):
        return partial(env, **settings)
    module, _, name = env.rpartition(":")
    if module:
        importlib.import_module(module)
    if name in gymnasium.registry:
        # Gymnasium's checker rejects a list of rewards. `EpisodePlayer` validates instead.
        settings = {"disable_env_checker": True} | settings
        return partial(gymnasium.make, gymnasium.registry[name], **settings)
    registries = {"parallel": pettingzoo.parallel_registry, "aec": pettingzoo.aec_registry}
    for kind, registry in registries.items():
        if name in registry:
            return partial(pettingzoo.make, kind, registry[name], **settings)
    known = [*list_task_names(), *gymnasium.registry, *registries["parallel"], *registries["aec"]]
    hint = format_suggestion(name, known)
    raise ValueError(
        f"no Gymnasium or PettingZoo env is registered as {name!r}"
        f"{f'; {hint}' if hint.endswith('?') else '.'} "
        "If a module registers it, import that first (--import MODULE)."
    )


class GymnasiumEnv:
    """Adapts a single-agent Gymnasium env to the interface of a parallel env."""

    def __init__(self, env: Any, agents: tuple[str, ...] = (SINGLE_AGENT,)) -> None:
        self.env, self.possible_agents = env, list(agents)
        self.agents: list[str] = []
        self.info: Any = {}
        """The latest info, as the env returned it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "env"), name)

    def observation_space(self, agent: str) -> Any:
        return self.wrap(self.env.observation_space)[agent]

    def action_space(self, agent: str) -> Any:
        return self.wrap(self.env.action_space)[agent]

    def seed_generator(self, seed: int | None) -> None:
        """Seed `np_random`, in case the env's `reset` does not call `super().reset(seed=seed)`."""
        if seed is not None:
            self.env.unwrapped.np_random = np.random.default_rng(seed)

    def reset(self, seed: int | None = None) -> tuple[Any, ...]:
        self.agents = self.possible_agents.copy()
        self.seed_generator(seed)
        observation, self.info = reset_env(self.env, seed)
        return self.wrap(observation), self.wrap(self.info)

    def step(self, actions: dict[Any, Any]) -> tuple[Any, ...]:
        result, wrap = validate_result("step", self.env.step(self.unwrap(actions))), self.wrap
        observation, reward, terminated, truncated, self.info = result
        terminated, truncated = wrap(terminated), wrap(truncated)
        if all(map(any, zip(terminated.values(), truncated.values(), strict=True))):
            self.agents = []
        return wrap(observation), wrap(reward), terminated, truncated, wrap(self.info)

    def unwrap(self, values: Mapping[Any, Any]) -> Any:
        """Convert observations or actions by agent to the form that the inner env uses."""
        return values[SINGLE_AGENT]

    def wrap(self, value: Any) -> Any:
        """Invert `unwrap`."""
        return {SINGLE_AGENT: value}


class TupleAgentsEnv(GymnasiumEnv):
    """Adapts a Gymnasium env whose observations, actions and rewards have an entry per agent."""

    def __init__(self, env: Any) -> None:
        super().__init__(env, tuple(f"agent_{i}" for i in range(len(env.action_space))))

    def unwrap(self, values: Mapping[Any, Any]) -> Any:
        return tuple(values[agent] for agent in self.possible_agents)

    def wrap(self, value: Any) -> Any:
        try:
            return split_by_agent(self.possible_agents, value)
        except ValueError as error:
            raise EnvError(str(error)) from None


class _MasksInInfo(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Adds the result of sb3-contrib's method `action_masks()` to each info."""

    def reset(self, **keywords: Any) -> Any:
        return self._add_mask(*validate_result("reset", self.env.reset(**keywords)))

    def step(self, action: Any) -> Any:
        return self._add_mask(*validate_result("step", self.env.step(action)))

    def _add_mask(self, *result: Any) -> Any:
        mask = self.env.get_wrapper_attr("action_masks")()
        return *result[:-1], {"action_masks": mask, **(result[-1] or {})}


def to_parallel_env(env: Any, is_single_agent: bool | None = None) -> Any:
    """Return any supported `env` with the interface of a PettingZoo parallel env.

    Passing `is_single_agent` saves the trial step that a Gymnasium env with `Tuple` spaces needs.
    """
    if isinstance(env, GymnasiumEnv):
        return env
    if isinstance(env, gymnasium.Env):
        if any(callable(getattr(layer, "action_masks", None)) for layer in iter_wrappers(env)):
            env = _MasksInInfo(env)
        has_several = _has_several_agents(env) if is_single_agent is None else not is_single_agent
        return TupleAgentsEnv(env) if has_several else GymnasiumEnv(env)
    if not isinstance(env, pettingzoo.AECEnv | pettingzoo.ParallelEnv):
        raise TypeError(f"expected a Gymnasium env or a PettingZoo env, not {type(env).__name__}")
    if (isinstance(env, pettingzoo.AECEnv) and not env.metadata.get("is_parallelizable")) or any(
        isinstance(layer, turn_based_aec_to_parallel_wrapper) for layer in iter_wrappers(env)
    ):
        raise EnvError(
            f"{env.metadata.get('name', 'this env')} is a turn-based game (its metadata lacks "
            "is_parallelizable, or turn_based_aec_to_parallel wraps it), and teamgp plays only "
            "envs whose agents act at the same time"
        )
    if not getattr(env, "possible_agents", None):
        raise EnvError("the env must list every agent that may appear in possible_agents")
    return aec_to_parallel(env) if isinstance(env, pettingzoo.AECEnv) else env


def _has_several_agents(env: Any) -> bool:
    """A single agent may have `Tuple` spaces too. Only a list of rewards tells the two apart."""
    observations, actions = env.observation_space, env.action_space
    if not (isinstance(observations, spaces.Tuple) and isinstance(actions, spaces.Tuple)):
        return False
    seed, decoder = VALIDATION_SEEDS.stop, build_codec(describe_space(actions, True), True)
    with mark_user_code(f"by the env, in a trial step with seed {seed}"):
        observation, info = reset_env(env, seed)
        mask = decoder.flatten_mask(find_mask(observation, info, decoder.mask_size))
        numbers = decoder.decode(np.zeros((1, 1, decoder.n_outputs)), "mean", mask[None])
        reward = validate_result("step", env.step(decoder.to_actions(numbers)[0]))[1]
    return len(observations) == len(actions) and np.shape(reward) == (len(actions),)


def describe_agents(env: Any) -> list[AgentSpaces]:
    """Return the agents of a parallel `env` in order, grouping neighbours with equal spaces."""

    def describe_spaces(agent: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        observation = describe_space(env.observation_space(agent), is_action=False)
        return observation, describe_space(env.action_space(agent), is_action=True)

    if not all(isinstance(agent, str | int) for agent in env.possible_agents):
        raise ValueError("the env's possible_agents must be strings or integers")
    groups = groupby(env.possible_agents, describe_spaces)
    return [AgentSpaces(list(names), *descriptions) for descriptions, names in groups]


def fold_seeds(seeds: Array) -> Array:
    """Map `seeds` below 2**31, which many envs require, avoiding the test and validation seeds."""
    low, high = VALIDATION_SEEDS.stop, 2**31
    return np.where(seeds < high, seeds, low + seeds % (high - low))
