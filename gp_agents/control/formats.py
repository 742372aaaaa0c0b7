"""The forms in which envs return observations and masks: alone, by agent, or by vector env row.

`to_numpy` copies these functions, so they may use only NumPy and the standard library.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

SINGLE_AGENT = "agent"
"""The name of a Gymnasium env's agent."""
MASK_KEYS = ("action_mask", "action_masks")
"""PettingZoo's spelling, and sb3-contrib's."""
_AMBIGUOUS_MASK_KEY = "mask"


def find_mask(observation: Any, info: Any, mask_size: int) -> Any:
    """Return the action mask in `observation` or `info`, or None."""
    for container in (observation, info):
        if type(container) is not np.ndarray and isinstance(container, Mapping):
            for key in MASK_KEYS:
                if container.get(key) is not None:
                    return container[key]
    # This key has other uses too, so it counts only with exactly one flag for each option.
    mask = info.get(_AMBIGUOUS_MASK_KEY) if isinstance(info, Mapping) else None
    return mask if getattr(mask, "shape", None) == (mask_size,) else None


def split_vector_infos(infos: Any, env_count: int) -> Sequence[Any]:
    """Return an info with the masks of each env. SB3's `infos` are such a list already."""
    if not isinstance(infos, Mapping):
        return infos or [None] * env_count
    keys = infos.keys() & {*MASK_KEYS, _AMBIGUOUS_MASK_KEY}
    return [{key: _select_row(infos, key, row) for key in keys} for row in range(env_count)]


def _select_row(infos: Mapping[str, Any], key: str, row: int) -> Any:
    """In Gymnasium's vector infos, `_key` marks the rows that have `key`; the rest is padding."""
    if f"_{key}" in infos and not infos[f"_{key}"][row]:
        return None
    if isinstance(value := infos[key], Mapping):
        return {part: _select_row(value, part, row) for part in value}
    return value[row]


def stack_actions(actions: Sequence[Any]) -> Any:
    """Return `actions` as a vector env takes them."""
    if isinstance(actions[0], dict):
        return {key: stack_actions([action[key] for action in actions]) for key in actions[0]}
    if isinstance(actions[0], tuple):
        return tuple(map(stack_actions, zip(*actions, strict=True)))
    return np.asarray(actions)


def split_by_agent(agents: list[Any], value: Any) -> Mapping[Any, Any]:
    """Return each agent's entry of `value`. All share a scalar or an info, except for its masks."""
    if isinstance(value, Mapping):
        for key in value.keys() & MASK_KEYS:
            masks = split_by_agent(agents, value[key])
            return {agent: {**value, key: mask} for agent, mask in masks.items()}
        return dict.fromkeys(agents, value) if value.keys().isdisjoint(agents) else value
    if not isinstance(value, Sequence) and not getattr(value, "ndim", 0):
        return dict.fromkeys(agents, value)
    if len(value) != len(agents):
        raise ValueError(f"expected an entry for each of {len(agents)} agents, not {value!r:.80}")
    return dict(zip(agents, value, strict=True))


def is_single_agent_format(agents: list[Any], space_keys: Sequence[Any], observations: Any) -> bool:
    """Whether `observations` come from a single-agent Gymnasium env, and so are not by agent."""
    is_keyed = isinstance(observations, Mapping) and list(observations) == [SINGLE_AGENT]
    return agents == [SINGLE_AGENT] and (not is_keyed or list(space_keys) == [SINGLE_AGENT])


def act_by_agent(
    act: Callable[[Any, Any], dict[Any, Any]], agents: list[Any], observations: Any, infos: Any
) -> Any:
    """Call `act` with dicts by agent. If `observations` is a tuple, the result is one too."""
    if isinstance(observations, tuple | list):
        actions = act(split_by_agent(agents, observations), split_by_agent(agents, infos))
        return tuple(actions.values())
    if not isinstance(observations, Mapping) or observations.keys().isdisjoint(agents):
        raise ValueError(f"expected a dict of observations for the agents {agents}")
    present = {agent: observations[agent] for agent in agents if agent in observations}
    return act(present, split_by_agent(agents, infos))
