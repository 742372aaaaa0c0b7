"""Applies users' env wrappers under the evaluation protocol, and describes them for results."""

import inspect
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from ...core.arrays import Array
from ...gp_agents import Policy
from ...gp_agents.control.playing.policy_adapters import PredictPolicy
from ...gp_agents.control.sources import to_parallel_env
from ...gp_agents.observations import list_arrays, map_arrays
from ...gp_agents.policy import unwrap_env
from .mixed_team import list_members
from .transport_envs import TeammatesMixin


class WrapperStack:
    """Calls a user's `wrap` for `policy`, and freezes the wrappers' running statistics."""

    def __init__(self, wrap: Callable[[Any], Any], policy: Policy) -> None:
        self._wrap, self._policy = wrap, policy
        self.descriptions: list[str] = []
        """The class and parameters of each wrapper, innermost first."""

    def __call__(self, env: Any) -> Any:
        wrapper = wrapped = self._wrap(env)
        if not hasattr(wrapped, "step"):
            raise TypeError(f"wrap and wrap_vector must return the wrapped env, not {wrapped!r}")
        wrappers = []
        while not (wrapper is None or wrapper is env or isinstance(wrapper, TeammatesMixin)):
            if hasattr(type(wrapper), "update_running_mean"):  # Gymnasium's normalizing wrappers
                wrapper.update_running_mean = False
            wrappers.append(wrapper)
            wrapper = vars(wrapper).get("env", vars(wrapper).get("aec_env"))
        self.descriptions = self.descriptions or [*map(_describe_wrapper, reversed(wrappers))]
        if not detect_normalization(self._policy, env, wrapped):
            raise ValueError(
                "the model has VecNormalize statistics, and the wrappers change the observations' "
                "values, so it is unknown whether they apply those statistics. Apply them in the "
                "outermost wrapper, and load the model without its env: PPO.load(path)"
            )
        return wrapped


def _describe_wrapper(wrapper: Any) -> str:
    """Return the class name and the public numeric attributes, as in `FrameSkip(count=4)`."""
    attributes = vars(wrapper)
    # Most of SuperSuit's wrappers share one class, and hold their parameters in a local class.
    wrapper_class = attributes.get("modifier_class", type(wrapper))
    for method in filter(inspect.isfunction, vars(wrapper_class).values()):
        attributes = attributes | dict(inspect.getclosurevars(method).nonlocals)
    parameters = [
        f"{name}={value}"
        for name, value in sorted(attributes.items())
        if isinstance(value, int | float) and not name.startswith("_")
    ]
    return f"{wrapper_class.__name__}({', '.join(parameters)})"


def detect_normalization(policy: Policy, env: Any, wrapped: Any) -> bool:
    """Stop `policy` from applying `VecNormalize` statistics that the wrappers round `env` apply.

    Stacking or padding keeps an observation's values. So the wrappers do not normalize if their
    output contains the raw values, and do if it contains them once unnormalized. Return False if
    neither holds.
    """
    for member in list_members(policy):
        if not isinstance(member, PredictPolicy) or member.normalizer is None:
            continue
        if member.normalized_env is unwrap_env(env):
            continue
        raw, output = _observe_first_reset(env), _observe_first_reset(wrapped)
        if _count_missing_values(raw, output):
            clipped_count = np.count_nonzero(abs(_flatten(output)) == member.normalizer.clip_obs)
            if (
                _count_missing_values(raw, member.normalizer.unnormalize_obs(output))
                > clipped_count
            ):
                return False
            member.normalized_env = unwrap_env(env)
    return True


def _observe_first_reset(env: Any) -> Any:
    """Reset `env` with seed 0, and return the observation of its first world or agent."""
    if isinstance(env, VectorEnv):
        return map_arrays(itemgetter(0), env.reset(seed=0)[0])
    return next(iter(to_parallel_env(env).reset(seed=0)[0].values()))


def _flatten(observation: Any) -> Array:
    return np.concatenate(list_arrays(observation), axis=None, dtype=np.float64)


def _count_missing_values(expected: Any, observation: Any) -> int:
    """Count the distinct values of `expected` that `observation` lacks, allowing for rounding."""
    values = np.append(np.sort(_flatten(observation)), np.inf)
    targets = np.unique(_flatten(expected))
    tolerances = 1e-5 * (1 + abs(targets))
    candidates = values[values.searchsorted(targets - tolerances)]
    return int(np.count_nonzero(candidates > targets + tolerances))
