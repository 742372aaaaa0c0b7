"""The base classes of the table-transport envs."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.snapshot import Snapshot
from ....core.streams import validate_seed
from ...rendering import LazyView
from ...resetting import reject_settings_in_options
from ..maps import format_map
from ..settings import KEYWORDS, make_world_settings
from ..worlds import Worlds, validate_generation
from .padding import Padding, list_observation_labels
from .spaces import LAST_MOVE, validate_action
from .state import (
    compute_states,
    get_grid_size,
    get_state_size,
    list_state_labels,
    make_state_space,
)
from .stepping import compute_individual_rewards, step_single_world, store_path_lengths

RENDER_MODES = ["human", "rgb_array", "ansi"]
RENDER_METADATA: dict[str, Any] = {"render_modes": RENDER_MODES, "render_fps": 8}
_FIRST_ROW = np.zeros(1, np.int64)
_MOVES = bytes(range(LAST_MOVE + 1))


def render_world(view: LazyView, snapshot: Snapshot) -> Any:
    return format_map(snapshot) if view.mode == "ansi" else view.show(snapshot)


class TransportEnv:
    """The settings and the worlds that every table-transport env has."""

    def __init__(self, render_mode: str | None, **settings: Any) -> None:
        self.settings = make_world_settings(**settings)
        validate_generation(self.settings)
        self._keywords = settings
        self.render_mode = render_mode
        self._view = LazyView("TransportView", render_mode, RENDER_MODES)
        self._state_size = get_state_size(self.settings)
        self._is_individual = self.settings.reward == "individual"
        self._worlds: Worlds | None = None
        self._is_padded = self.settings.is_padded
        if self._is_padded:
            grid_size = get_grid_size(self.settings)
            self._observation_padding = Padding(self.settings, list_observation_labels)
            self._state_padding = Padding(self.settings, list_state_labels, grid_size)

    def _compute_states(self, rows: Array) -> Array:
        states = compute_states(self.worlds, rows, self._state_size)
        if self._is_padded:
            self._state_padding.apply(self.worlds.records, rows, states)
        return states

    @property
    def worlds(self) -> Worlds:
        """The arrays of the current episodes."""
        if self._worlds is None:
            raise RuntimeError("there is no world yet; call reset() first")
        return self._worlds

    @property
    def observation_layout(self) -> dict[str, slice]:
        """For each block's name, its slice of a robot's flat observation."""
        return self.settings.observation_layout

    @property
    def max_cycles(self) -> int:
        """The tick at which episodes are truncated. Setting it also affects running episodes."""
        return self.settings.max_cycles

    @max_cycles.setter
    def max_cycles(self, value: int) -> None:
        self.settings = self.settings.with_max_cycles(value)
        self._keywords["max_cycles"] = value
        if self._worlds:
            self._worlds.update_settings(self.settings)

    def set_weights(self, weights: Any) -> None:
        """Set the probabilities of a list's levels or maps, for episodes that begin afterwards.

        Args:
            weights: A non-negative number for each entry of the list, not all 0.

        Raises:
            ValueError: If `weights` has the wrong length or an invalid value.
        """
        self.settings = self.settings.with_weights(weights)
        if self._worlds:
            self._worlds.update_settings(self.settings)


class SingleWorldEnv(TransportEnv):
    """One world at a time: the base of the parallel, AEC and joint envs."""

    def __init__(self, *, render_mode: str | None = None, **settings: Any) -> None:
        super().__init__(render_mode, **settings)
        self.state_space = make_state_space(self.settings)
        self._select_agents(self.settings.n_robots)
        self._observation_shape = self.settings.n_robots, self.settings.observation_size
        self._seed_buffer = np.empty(1, np.int64)
        self._batch_shape = 1, *self._observation_shape
        self._spare_worlds: Worlds | None = None
        self._is_running = False

    def _select_agents(self, count: int) -> None:
        self._agent_names = [f"robot_{i}" for i in range(count)]
        # The first name is repeated, so that the result is a tuple even for one robot.
        self._get_ordered_actions = itemgetter(*self._agent_names, self._agent_names[0])

    def _observe_world(self, worlds: Worlds) -> Array:
        """Select the agents of the episode in `worlds`, and return their flat observations."""
        flat: Array = worlds.observe(_FIRST_ROW, np.empty(self._batch_shape, np.float32))[0]
        if self._is_padded:
            self._select_agents(int(worlds.records["robot_count"][0]))
            self._observation_padding.apply(worlds.records, _FIRST_ROW, flat)
        return flat

    def _reset_world(self, seed: int | None, options: dict[str, Any] | None) -> Array:
        """Start an episode, and return the team's flat observations."""
        if options:
            reject_settings_in_options(options, KEYWORDS)
        if seed is None and self._worlds:
            seeds = self._worlds.derive_next_seeds(_FIRST_ROW)
        else:
            seeds = self._seed_buffer
            seeds[0] = validate_seed(seed)
        # Generate into the spare and swap, so that a failed reset leaves the episode unchanged.
        worlds = self._spare_worlds or Worlds(self.settings, 1)
        if worlds.settings is not self.settings:
            worlds.update_settings(self.settings)
        worlds.start(_FIRST_ROW, seeds)
        self._worlds, self._spare_worlds, self._is_running = worlds, self._worlds, True
        if self.render_mode == "human":
            self.render()
        return self._observe_world(worlds)

    def _step_world(self, actions: Mapping[str, Any]) -> tuple[Array, Any, bool, bool, int, int]:
        """Return the team's flat observations, then the results of `step_single_world`."""
        packed, flat = self._pack_actions(actions), np.empty(self._observation_shape, np.float32)
        worlds: Any = self._worlds
        if self._is_individual:
            rewards = np.empty(worlds.robots.shape)
            store_path_lengths(worlds.records, worlds.robots, worlds.views, rewards)
        records, robots, cells = worlds.base_arrays
        reward, delivered, truncated, collisions, collided_bits = step_single_world(
            records, robots, cells, worlds.scratch, packed, flat, worlds.tables, worlds.views
        )
        if self._is_individual:
            compute_individual_rewards(
                worlds.records, worlds.robots, worlds.views, np.array([reward]), rewards
            )
            reward = rewards[0]
        if self._is_padded:
            self._observation_padding.apply(records, _FIRST_ROW, flat)
        if delivered or truncated:
            self._is_running = False
        if self.render_mode == "human":
            self.render()
        return flat, reward, delivered, truncated, collisions, collided_bits

    def _pack_actions(self, actions: Mapping[str, Any]) -> Any:
        """Return `actions` as bytes. Raise unless there is exactly one valid action per agent."""
        signals, agents = self.settings.signals, self._agent_names
        try:
            if self._is_running and len(actions) == len(agents):
                if signals:
                    pairs = [validate_action(agent, actions[agent], signals) for agent in agents]
                    return bytes([value for pair in pairs for value in pair])
                packed = bytes(moves := self._get_ordered_actions(actions))
                if not packed.lstrip(_MOVES) and bool not in map(type, moves):
                    return packed
        except (LookupError, TypeError, ValueError):
            pass
        self._require_running()
        if not isinstance(actions, Mapping):
            raise TypeError(f"actions must be a dict by agent, not {type(actions).__name__}")
        for agent in agents:
            if agent not in actions:
                raise ValueError(f"the action of {agent} is missing")
            validate_action(agent, actions[agent], signals)
        unknown = [agent for agent in actions if agent not in agents]
        raise ValueError(f"actions were given for unknown agents: {unknown}")

    def _require_running(self) -> None:
        if not self._is_running:
            reason = "the episode is over" if self._worlds else "no episode has begun"
            raise RuntimeError(f"cannot step: {reason}; call reset() first")

    def get_state(self) -> dict[str, Array]:
        """Return the episode as a dict of arrays, including its seed and random stream."""
        return self.worlds.get_state(_FIRST_ROW)

    def set_state(self, state: Mapping[str, Array]) -> None:
        """Restore an episode. Later steps and unseeded resets repeat those of the original.

        Args:
            state: A result of `get_state` from an env with the same settings.

        Raises:
            ValueError: If `state` is from other settings. The episode is unchanged.
        """
        worlds = self._worlds or Worlds(self.settings, 1)
        worlds.set_state(_FIRST_ROW, state)
        self._worlds, self._is_running = worlds, not len(worlds.find_finished_rows())
        self._select_agents(int(worlds.records["robot_count"][0]))

    def collided(self) -> Array:
        """Return which robots collided in the last tick, as a view that the next tick changes."""
        flags: Array = self.worlds.robots["collided"][0]
        return flags

    def state(self) -> Array:
        """Return the whole world as a float32 vector in [0, 1], for centralised critics."""
        state: Array = self._compute_states(_FIRST_ROW)[0]
        return state

    def snapshot(self) -> Snapshot:
        """Return an immutable copy of the world's state."""
        return self.worlds.snapshot(0)

    def render(self) -> Any:
        """Return an RGB frame or a map's text, or update the window, as `render_mode` says."""
        return render_world(self._view, self.snapshot())

    def close(self) -> None:
        """Close the window, if there is one."""
        self._view.close()
