"""An adapter for each format in which a policy receives observations.

An adapter converts its format to a batch, indexed by env and agent, and the batch's actions back.
"""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from ..core.arrays import Array
from .observations import count_leading_axes, get_first_array, map_arrays

_add_env_axis = itemgetter(None)


class VectorAdapter:
    """A vector env's observations, which are a batch already."""

    is_single_env = False

    def to_batch(self, observations: Any) -> Any:
        return observations

    def from_batch(self, actions: Array, observations: Any) -> Any:
        return actions


class SingleEnvAdapter:
    """One env's observations, with a row for each agent."""

    is_single_env = True

    def to_batch(self, observations: Any) -> Any:
        return map_arrays(_add_env_axis, observations)

    def from_batch(self, actions: Array, observations: Any) -> Any:
        return actions[0]


class AgentDictAdapter:
    """A parallel env's dict of observations by agent.

    With `allows_absent`, an agent of `agents` that has left or is yet to come observes zeros.
    """

    is_single_env = True

    def __init__(self, agents: list[Any], allows_absent: bool) -> None:
        self._agents, self._allows_absent = agents, allows_absent

    def to_batch(self, observations: Mapping[Any, Any]) -> Any:
        if len(observations) == len(self._agents):
            rows = [*map(observations.__getitem__, self._agents)]
        elif self._allows_absent:
            zeros = map_arrays(np.zeros_like, next(iter(observations.values())))
            rows = [observations.get(agent, zeros) for agent in self._agents]
        else:
            raise ValueError("the agents have changed since the last call; call reset() first")
        if isinstance(rows[0], np.ndarray):
            return np.array(rows)[None]
        return map_arrays(lambda *parts: np.array([parts]), *rows)

    def from_batch(self, actions: Array, observations: Mapping[Any, Any]) -> dict[Any, Any]:
        agents, rows = self._agents, actions.tolist()[0] if actions.ndim == 2 else actions[0]
        if len(rows) != len(agents):
            raise ValueError(f"act returned {len(rows)} actions for {len(agents)} agents")
        by_agent = dict(zip(agents, rows))  # noqa: B905 (a keyword would take 5 % of the call)
        if len(observations) == len(agents):
            return by_agent
        return {agent: by_agent[agent] for agent in observations}


class FlatRowsAdapter:
    """Stable-Baselines3's rows: row `i` is agent `i % team_size` of env `i // team_size`."""

    def __init__(self, row_count: int, team_size: int) -> None:
        if row_count % team_size:
            raise ValueError(
                f"observation has {row_count} rows, which is no multiple of the {team_size} "
                "agents of an env"
            )
        self.row_count, self.team_size = row_count, team_size

    def to_batch(self, rows: Any) -> Any:
        return map_arrays(lambda array: array.reshape(-1, self.team_size, *array.shape[1:]), rows)

    def from_batch(self, actions: Array) -> Array:
        return actions.reshape(self.row_count, *actions.shape[2:])


Adapter = VectorAdapter | SingleEnvAdapter | AgentDictAdapter
_VECTOR, _SINGLE_ENV = VectorAdapter(), SingleEnvAdapter()


def select_array_adapter(observations: Any) -> Adapter:
    """Return the adapter for an array, or for table transport's dict of blocks."""
    axis_count = count_leading_axes(observations)
    if axis_count < 1:
        raise ValueError(
            "observations must be a dict by agent, or an array of (agents, features) or "
            f"(envs, agents, features), not of shape {get_first_array(observations).shape}"
        )
    return _SINGLE_ENV if axis_count == 1 else _VECTOR
