"""The Gymnasium vector env: many worlds stepped by one compiled call."""

import copy
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Space
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ....core.arrays import Array
from ....core.snapshot import Snapshot
from ....core.streams import MAX_SEED, derive_env_seeds
from ....core.validation import require_integer
from ... import resetting
from ..settings import KEYWORDS, MAX_CYCLES, make_world_settings, require_same_spaces
from ..worlds import Worlds, validate_generation
from . import stepping
from .base import RENDER_METADATA, TransportEnv, render_world
from .spaces import (
    LAST_MOVE,
    format_observation,
    make_action_space,
    make_observation_space,
    validate_action,
)
from .state import make_state_space
from .tensors import to_tensors, validate_device

MAX_COPIES = 2**20
MAX_CELLS = 2**32
MAX_OBSERVED_VALUES = 2**31
"""The limit on the total size of one step's observations."""
Result = TypeVar("Result")
_NO_ROWS = np.empty(0, np.int64)


class TransportVectorEnv(TransportEnv, VectorEnv[Any, Array, Array]):
    """Table transport in `num_envs` worlds. Arrays have an axis for worlds, then one for robots.

    Args:
        num_envs: The number of worlds.
        autoreset_mode: "NextStep", "SameStep" or "Disabled", as Gymnasium defines them.
        render_mode: None, "human" (the first world only), "rgb_array" or "ansi".
        max_episode_steps: An upper limit on `max_cycles`, as `gymnasium.make_vec` passes it.
        team_reward: With `reward="individual"`, return the team's mean reward, with shape
            (num_envs,), as Gymnasium's vector wrappers need. `infos["rewards"]` has each robot's.
        device: "cpu" to return torch tensors instead of NumPy arrays. Actions may be either.
        **settings: `level` and the keywords that override it; see `table_transport_v0`.

    Raises:
        TypeError: If a keyword is unknown or has the wrong type.
        ValueError: If no world can be generated from the settings, or `num_envs` is too large.
    """

    def __init__(
        self,
        num_envs: int,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        team_reward: bool = False,
        device: Any = None,
        **settings: Any,
    ) -> None:
        super().__init__(render_mode, **settings)
        if device is not None:
            validate_device(device)
        self.device = device
        self._step_limit = MAX_CYCLES
        if max_episode_steps is not None:
            limit = require_integer("max_episode_steps", max_episode_steps, 1, MAX_SEED)
            self._step_limit = min(limit, MAX_CYCLES)
            self.settings = self.settings.with_max_cycles(self._step_limit, only_lower=True)
        n_robots, size = self.settings.n_robots, self.settings.observation_size
        area = self.settings.width * self.settings.height
        max_copies = min(MAX_COPIES, MAX_CELLS // area, MAX_OBSERVED_VALUES // (n_robots * size))
        self.num_envs = require_integer("num_envs", num_envs, 1, max_copies)
        mode = resetting.parse_autoreset_mode(autoreset_mode)
        self._resets_in_same_step = mode is AutoresetMode.SAME_STEP
        self._autoresets = mode is not AutoresetMode.DISABLED
        self._returns_individual = self._is_individual and not team_reward
        self.metadata = {"autoreset_mode": mode, **RENDER_METADATA}
        view_count = 1 if render_mode in (None, "human") else self.num_envs
        self._views = [copy.copy(self._view) for _ in range(view_count)]
        self.single_observation_space = make_observation_space(self.settings, n_robots)
        self.single_action_space = make_action_space(self.settings, n_robots)
        self.single_state_space = make_state_space(self.settings)
        self.observation_space = make_observation_space(self.settings, num_envs, n_robots)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._action_shape = self.action_space.shape
        self._observation_shape = self.num_envs, n_robots, size
        # Each unrolled kernel compiles separately, so extended worlds unroll only 8 robots.
        is_unrolled = not self._is_padded and (n_robots == 8 or not self.settings.is_extended)
        self._unroll_hint = stepping.make_unroll_hint(n_robots) if is_unrolled else ()
        self._finished_rows = _NO_ROWS
        self._all_rows = np.arange(self.num_envs)
        self._all_true = np.ones(self.num_envs, np.bool_)

    @cached_property
    def state_space(self) -> Space[Array]:
        """The space of `state()`: a row of `single_state_space` for each world."""
        return batch_space(self.single_state_space, self.num_envs)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start new episodes.

        Args:
            seed: A list gives each world its seed, and one integer gives independent streams.
                With None, each seed is derived from the previous episode's.
            options: `{"reset_mask": mask}` resets only the worlds that the boolean `mask` marks.
                A key that names a setting raises ValueError.

        Returns:
            The observations and the infos.
        """
        resetting.reject_settings_in_options(options, KEYWORDS)
        rows = resetting.select_reset_indices(options, self.num_envs, self._worlds is not None)
        seeds = self._resolve_seeds(seed.tolist() if hasattr(seed, "tolist") else seed)
        # Generate separately, so that a failed reset leaves the episodes unchanged.
        fresh = Worlds(self.settings, len(rows))
        fresh.start(np.arange(len(rows)), seeds[rows])
        if len(rows) == self.num_envs:
            self._worlds = fresh
        else:
            self.worlds.copy_rows(rows, fresh)
        if seed is not None:
            super().reset(seed=int(seeds[0]))  # seeds `np_random`, which wrappers may use
        was_reset = np.zeros(self.num_envs, np.bool_)
        was_reset[rows] = True
        self._finished_rows = self._finished_rows[~was_reset[self._finished_rows]]
        if self.render_mode == "human":
            self.render()
        flat = self.worlds.observe(self._all_rows, np.empty(self._observation_shape, np.float32))
        if self._is_padded:
            self._observation_padding.apply(self.worlds.records, self._all_rows, flat)
        _, delivered, _, collisions, collided = self._allocate_outcomes()
        infos = self._make_infos(was_reset, delivered, collisions, collided)
        if self._is_individual:
            infos |= {"rewards": np.zeros(collided.shape), "_rewards": was_reset.copy()}
        return self._convert((format_observation(flat, self.settings), infos))

    def _convert(self, result: Result) -> Result:
        return result if self.device is None else cast(Result, to_tensors(result))

    def _resolve_seeds(self, seed: Any) -> Array:
        if self._worlds is None:
            return derive_env_seeds(seed, self.num_envs)
        next_seeds = self._worlds.derive_next_seeds(self._all_rows)
        if seed is None:
            return next_seeds
        seeds = derive_env_seeds(seed, self.num_envs)
        return np.where(np.equal(seed, np.array(None)), next_seeds, seeds)

    def _allocate_outcomes(self) -> stepping.Outcomes:
        count = self.num_envs
        terminations, truncations = np.zeros(count, np.bool_), np.zeros(count, np.bool_)
        collided = np.zeros(self._observation_shape[:2], np.bool_)
        return np.zeros(count), terminations, truncations, np.zeros(count, np.int64), collided

    def step(self, actions: Array) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        """Advance every world by one tick.

        Args:
            actions: Integers with shape (num_envs, n_robots), or with signals
                (num_envs, n_robots, 2).

        Returns:
            The observations, rewards, terminations, truncations and infos. With
            `reward="individual"` and no `team_reward`, the rewards have shape (num_envs, n_robots).

        Raises:
            TypeError: If `actions` are not integers.
            ValueError: If `actions` have the wrong shape or are out of range. No world changes.
            ResetNeeded: If an episode is over and autoreset is disabled.
        """
        worlds, packed = self.worlds, self._pack_actions(actions)
        if not self._autoresets and len(self._finished_rows):
            raise ResetNeeded(resetting.format_reset_needed(self._finished_rows))
        flat, outcomes = np.empty(self._observation_shape, np.float32), self._allocate_outcomes()
        rewards, terminations, truncations, collisions, collided = outcomes
        if self._is_individual:
            individual = np.empty(worlds.robots.shape)
            stepping.store_path_lengths(worlds.records, worlds.robots, worlds.views, individual)
        ended_count = stepping.step_running_worlds(
            *worlds.base_arrays,
            worlds.scratch,
            packed,
            flat,
            outcomes,
            self._unroll_hint,
            worlds.tables,
            worlds.views,
        )
        if ended_count < 0:
            self._raise_invalid_action(packed.reshape(np.shape(actions)), actions)
        if self._is_individual:
            stepping.compute_individual_rewards(
                worlds.records, worlds.robots, worlds.views, rewards, individual
            )
        if len(self._finished_rows):
            self._restart(self._finished_rows, flat)
        if ended_count and self._resets_in_same_step:
            infos = self._restart_in_same_step(flat, outcomes)
        else:
            infos = self._make_infos(self._all_true, terminations.copy(), collisions, collided)
            if ended_count:
                self._finished_rows = (terminations | truncations).nonzero()[0]
        if self._is_padded:
            self._observation_padding.apply(worlds.records, self._all_rows, flat)
        if self._is_individual:
            infos |= {"rewards": individual, "_rewards": self._all_true.copy()}
            rewards = individual.copy() if self._returns_individual else rewards
        if self.render_mode == "human":
            self.render()
        observations = format_observation(flat, self.settings)
        return self._convert((observations, rewards, terminations, truncations, infos))

    def _restart(self, rows: Array, flat: Array) -> None:
        worlds = self.worlds
        worlds.start(rows, worlds.derive_next_seeds(rows))
        worlds.observe(rows, flat)
        self._finished_rows = _NO_ROWS

    def _restart_in_same_step(self, flat: Array, outcomes: stepping.Outcomes) -> dict[str, Any]:
        """Reset the worlds whose episode ended. Return the infos, with the `final_` entries."""
        _, terminations, truncations, collisions, collided = outcomes
        ended, count = terminations | truncations, self.num_envs
        rows = ended.nonzero()[0]
        observations = flat.take(rows, axis=0)
        if self._is_padded:
            self._observation_padding.apply(self.worlds.records, rows, observations)
        final_observations = self._scatter(rows, observations, format_observation)
        final_states = self._scatter(rows, self._compute_states(rows), lambda state, _: state)
        finals = np.zeros(count, np.int64), np.zeros(collided.shape, np.bool_)
        stepping.move_collisions(rows, collisions, collided, finals)
        final_info = self._make_infos(ended, terminations.copy(), *finals)
        self._restart(rows, flat)
        infos = self._make_infos(self._all_true, np.zeros(count, np.bool_), collisions, collided)
        infos["final_obs"], infos["_final_obs"] = final_observations, ended
        infos["final_state"], infos["_final_state"] = final_states, ended.copy()
        infos["final_info"], infos["_final_info"] = final_info, ended.copy()
        return infos

    def _scatter(self, rows: Array, values: Array, format_values: Callable[..., Any]) -> Any:
        """Return an entry for each copy: `values` in `rows`, and elsewhere None (0 in a tensor)."""
        if self.device is not None:
            dense = np.zeros((self.num_envs, *values.shape[1:]), values.dtype)
            dense[rows] = values
            return format_values(dense, self.settings)
        entries = np.empty(self.num_envs, object)
        for i, row in enumerate(rows.tolist()):
            entries[row] = format_values(values[i], self.settings)
        return entries

    def _make_infos(
        self, mask: Array, delivered: Array, collisions: Array, collided: Array
    ) -> dict[str, Any]:
        """In Gymnasium's format, `_name` marks the copies that have an entry for `name`."""
        infos = {"is_success": delivered, "collisions": collisions, "collided": collided}
        infos["_is_success"], infos["_collisions"] = mask.copy(), mask.copy()
        infos["_collided"] = mask.copy()
        if self.settings.listed:
            infos["level"] = self.worlds.records["variant"].astype(np.int64)
            infos["_level"], infos["_agent_mask"] = mask.copy(), mask.copy()
            is_padded, shape = self._is_padded, collided.shape
            infos["agent_mask"] = (
                self.worlds.get_agent_mask() if is_padded else np.ones(shape, bool)
            )
        return infos

    def _pack_actions(self, actions: Any) -> Array:
        """Return `actions` as a flat int64 row for each world."""
        array, shape = np.asarray(actions), self._action_shape
        if array.shape != shape:
            detail = ", with a move and a signal for each robot" * bool(self.settings.signals)
            raise ValueError(f"actions must have shape {shape}{detail}, not {array.shape}")
        if array.dtype.kind not in "iu":
            raise TypeError(f"actions must be integers, not {array.dtype}")
        packed = np.ascontiguousarray(array, np.int64)
        if self._is_padded:  # absent robots' actions are ignored, even if they are out of range
            packed = (packed.T * self.worlds.get_agent_mask().T).T.copy()
        return packed.reshape(self.num_envs, -1) if array.ndim == 3 else packed

    def _raise_invalid_action(self, actions: Array, original: Any) -> None:
        signals = self.settings.signals
        maxima = [LAST_MOVE, signals] if signals else [LAST_MOVE]
        row, robot = np.argwhere((actions < 0) | (actions > maxima))[0, :2]
        validate_action(f"robot_{robot} in env {row}", np.asarray(original)[row, robot], signals)

    @property
    def world_seeds(self) -> Array:
        """The seed of each copy's current world. `reset(seed=world_seeds)` replays them."""
        seeds: Array = self.worlds.records["seed"].copy()
        return seeds

    def set_layouts(self, maps: Any) -> None:
        """Replace `layout` for the episodes that begin afterwards, and make the weights equal.

        Args:
            maps: The text of a map, or a list of them.

        Raises:
            ValueError: If a map is invalid or would change a space. Nothing changes.
        """
        settings = make_world_settings(**self._keywords | {"layout": maps, "weights": None})
        settings = settings.with_max_cycles(self._step_limit, only_lower=True)
        require_same_spaces(self.settings, settings, "the old and new maps")
        if (shapes := [*settings.variants_by_shape]) != [*self.settings.variants_by_shape]:
            raise ValueError(
                f"the new maps need the same spaces as the old, but they have {shapes} "
                f"instead of {[*self.settings.variants_by_shape]}"
            )
        validate_generation(settings)
        self.settings = settings
        if self._worlds:
            self._worlds = self._worlds.copy_with_settings(settings)

    def get_state(self, indices: Any = None) -> dict[str, Array]:
        """Return episodes as a dict of arrays, with their seeds and any pending autoreset.

        Args:
            indices: The copies to include. The default is all.
        """
        return self.worlds.get_state(self._to_rows(indices))

    def set_state(self, state: Mapping[str, Array], indices: Any = None) -> None:
        """Restore episodes. Later steps and autoresets repeat those of the originals.

        Args:
            state: A result of `get_state` from an env with the same settings.
            indices: The copies to overwrite, one for each episode in `state`. The default is all,
                which also works before the first `reset`.

        Raises:
            ValueError: If `state` is from other settings, or has another number of episodes.
        """
        is_new = self._worlds is None and indices is None
        worlds = Worlds(self.settings, self.num_envs) if is_new else self.worlds
        if isinstance(state, Mapping) and np.ndim(state.get("cells", ())) == 2:
            # After `set_layouts`, the rows of `cells` keep the old maps' size until a full reset.
            row_size = state["cells"].shape[1]
            if row_size > worlds.cells.shape[1]:
                source, worlds = worlds, Worlds(self.settings, self.num_envs, row_size)
                worlds.copy_rows(self._all_rows, source)
            padding = (0, 0), (0, worlds.cells.shape[1] - row_size)
            state = {**state, "cells": np.pad(state["cells"], padding)}
        worlds.set_state(self._to_rows(indices), state)
        self._worlds, self._finished_rows = worlds, worlds.find_finished_rows()

    def _to_rows(self, indices: Any) -> Array:
        if indices is None:
            return self._all_rows
        rows = [require_integer("indices", i, 0, self.num_envs - 1) for i in np.ravel(indices)]
        return np.array(rows, np.int64)

    def snapshot(self, index: int = 0) -> Snapshot:
        """Return an immutable copy of one world's state.

        Args:
            index: The world's index, below `num_envs`.
        """
        return self.worlds.snapshot(require_integer("index", index, 0, self.num_envs - 1))

    def state(self) -> Array:
        """Return each whole world as a float32 row in [0, 1], for centralised critics."""
        return self._convert(self._compute_states(self._all_rows))

    def render(self) -> tuple[Any, ...] | None:
        """Return a frame or a map's text for each world, or update the window."""
        frames = tuple(render_world(view, self.snapshot(i)) for i, view in enumerate(self._views))
        return None if self.render_mode in (None, "human") else frames

    def close_extras(self, **kwargs: Any) -> None:
        for view in getattr(self, "_views", ()):
            view.close()
