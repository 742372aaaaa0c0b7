"""Operations on observations that may be nested dicts or tuples of arrays."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..envs.transport.observation import BLOCK_NAMES, flatten_observation

_DICTS = (dict, Mapping)  # testing the abstract class is slow, so it comes last
_NATIVE_TYPES = (np.ndarray, *_DICTS)


def map_arrays(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Apply `function` to the corresponding arrays of observations with the same structure."""
    if isinstance(first, np.ndarray):
        return function(first, *others)
    if isinstance(first, Mapping):
        return {k: map_arrays(function, first[k], *(o[k] for o in others)) for k in first}
    if isinstance(first, tuple):
        return tuple(map_arrays(function, *parts) for parts in zip(first, *others, strict=True))
    return function(np.asarray(first), *others)


def list_arrays(observations: Any) -> list[Array]:
    """Return all arrays in `observations`, in order."""
    arrays: list[Array] = []
    map_arrays(arrays.append, observations)
    return arrays


def get_first_array(observations: Any) -> Array:
    """Return the array from whose shape to read the numbers of envs and agents."""
    return observations if isinstance(observations, np.ndarray) else list_arrays(observations)[0]


def count_leading_axes(observations: Any) -> int:
    """Return the number of axes before the features: 1 for (agents,), 2 for (envs, agents)."""
    if isinstance(observations, np.ndarray):
        return observations.ndim - 1
    return min(array.ndim for array in list_arrays(observations)) - 1


def flatten_batch(batch: Any) -> Array:
    """Concatenate the arrays of `batch` to shape (envs, agents, features)."""
    if isinstance(batch, Mapping) and "held" in batch and batch.keys() <= {*BLOCK_NAMES}:
        return flatten_observation(batch)
    parts = [array.reshape(*array.shape[:2], -1) for array in list_arrays(batch)]
    return np.concatenate(parts, axis=2)


def to_array_or_mapping(observations: Any) -> Any:
    """Convert nested lists to an array, and return an array or a mapping unchanged."""
    return observations if isinstance(observations, _NATIVE_TYPES) else np.asarray(observations)


def is_by_agent(observations: Any) -> bool:
    """Whether this is a dict by agent, and not an array or table transport's dict of blocks."""
    is_mapping = not isinstance(observations, np.ndarray) and isinstance(observations, _DICTS)
    return is_mapping and "held" not in observations


def sort_agents(agents: Iterable[Any]) -> list[Any]:
    """Sort `agents` so that robot_10 follows robot_9."""
    return sorted(agents, key=lambda agent: (len(str(agent)), str(agent)))
