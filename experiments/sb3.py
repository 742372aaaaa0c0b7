"""Table transport for Stable-Baselines3, with one set of parameters shared by all robots."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from ..core.arrays import Array
from ..core.validation import import_extra
from ..envs.table_transport_v0 import vector_env
from ..envs.transport.interfaces.spaces import make_action_space, make_observation_space
from ..envs.transport.levels import KEYWORDS
from ..gp_agents.observations import map_arrays

VecEnv: Any = import_extra("stable_baselines3.common.vec_env", "rl").VecEnv

_READ_ONLY = (*KEYWORDS, "render_mode", "observation_space", "action_space", "state_space")


class TransportVecEnv(VecEnv):  # type: ignore[misc]
    """A Stable-Baselines3 `VecEnv` in which each robot of each world is one env.

    Env `i` is robot `i % n_robots` of world `i // n_robots`. In a list of levels, a robot that the
    world lacks has zero observations and rewards, and a false `agent_mask` in its info.

    Args:
        num_worlds: The number of worlds.
        seed: The seed of the first reset.
        **settings: The keywords of `table_transport_v0`.
    """

    def __init__(self, num_worlds: int, *, seed: int | None = None, **settings: Any) -> None:
        env = vector_env(num_worlds, autoreset_mode=AutoresetMode.SAME_STEP, **settings)
        self.transport_env, self._n_robots, self._next_seed = env, env.settings.n_robots, seed
        self._attributes: list[dict[str, Any]] = [{} for _ in range(num_worlds * self._n_robots)]
        spaces = make_observation_space(env.settings), make_action_space(env.settings)
        super().__init__(len(self._attributes), *spaces)
        self.metadata["render_fps"] = env.metadata["render_fps"]

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Set the seed of the next reset.

        Args:
            seed: One seed, from which each world derives its own.

        Returns:
            `seed`, once for each env.
        """
        self._next_seed = seed
        return [seed] * int(self.num_envs)

    def reset(self) -> Any:
        """Start a new episode in every world.

        Returns:
            The observations, with a row for each robot.
        """
        options = {name: value for row in self._options for name, value in row.items()}
        self._reset_options()
        observations, vector_infos = self.transport_env.reset(seed=self._next_seed, options=options)
        self._next_seed, self.reset_infos = None, self._split_infos(vector_infos)
        return self._to_rows(observations)

    def step_async(self, actions: Array) -> None:
        """Store the actions for `step_wait`.

        Args:
            actions: An action for each robot of each world.
        """
        self._actions = np.reshape(actions, (-1, self._n_robots, *self.action_space.shape))

    def step_wait(self) -> tuple[Any, Array, Array, list[dict[str, Any]]]:
        """Step every world, and reset those whose episode ends.

        Returns:
            The observations, rewards, done flags and infos, with an entry for each robot.
        """
        outcome = self.transport_env.step(self._actions)
        observations, rewards, delivered, truncated, vector_infos = outcome
        done, n_robots = delivered | truncated, self._n_robots
        # SB3's infos describe the episode that has just ended.
        for name in ("collided", "level", "agent_mask"):
            if name in vector_infos.get("final_info", ()):
                vector_infos[name][done] = vector_infos["final_info"][name][done]
        infos = self._split_infos(vector_infos)
        for world in done.nonzero()[0]:
            final = vector_infos["final_obs"][world]
            for robot_id in range(n_robots):
                infos[world * n_robots + robot_id] |= {
                    "terminal_observation": map_arrays(itemgetter(robot_id), final),
                    "TimeLimit.truncated": bool(truncated[world]),
                    "is_success": bool(delivered[world]),
                }
        rewards = rewards.ravel() if rewards.ndim > 1 else rewards.repeat(n_robots)
        if "agent_mask" in vector_infos:
            rewards = rewards * vector_infos["agent_mask"].ravel()
        return self._to_rows(observations), rewards.astype(np.float32), done.repeat(n_robots), infos

    def _to_rows(self, observations: Any) -> Any:
        return map_arrays(lambda array: array.reshape(-1, *array.shape[2:]), observations)

    def _split_infos(self, vector_infos: dict[str, Any]) -> list[dict[str, Any]]:
        infos = [{"collided": collided} for collided in vector_infos["collided"].ravel().tolist()]
        if "level" in vector_infos:
            levels = vector_infos["level"].repeat(self._n_robots).tolist()
            agent_mask = vector_infos["agent_mask"].ravel().tolist()
            for info, level, is_present in zip(infos, levels, agent_mask, strict=True):
                info["level"], info["agent_mask"] = level, is_present
        return infos

    def close(self) -> None:
        """Close the vector env."""
        self.transport_env.close()

    def get_images(self) -> Sequence[Any]:
        """Render the worlds.

        Returns:
            A frame for each world; empty without a `render_mode`.
        """
        return self.transport_env.render() or []

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """Read an attribute as a single robot's env would have it.

        Args:
            attr_name: The attribute's name.
            indices: The envs to read; None for all.

        Returns:
            A value for each of `indices`.
        """
        return [self._get_attribute(attr_name, index) for index in self._get_indices(indices)]

    def _get_attribute(self, name: str, index: int) -> Any:
        if name in self._attributes[index]:
            return self._attributes[index][name]
        if name in ("observation_space", "action_space"):
            return getattr(self, name)
        return getattr(self.transport_env, "single_state_space" if name == "state_space" else name)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        """Set an attribute. The only setting that can change is `max_cycles`, for all envs.

        Args:
            attr_name: The attribute's name.
            value: Its new value.
            indices: The envs to change; None for all.

        Raises:
            ValueError: The attribute is read-only, or `indices` omits an env for `max_cycles`.
        """
        if attr_name == "max_cycles":
            self._require_all_envs(attr_name, indices)
            self.transport_env.max_cycles = value
        elif attr_name == "weights":
            raise ValueError(
                "set_attr cannot change 'weights'; call env_method('set_weights', ...)"
            )
        elif attr_name in _READ_ONLY:
            raise ValueError(f"set_attr cannot change {attr_name!r}; make a new env")
        else:
            for index in self._get_indices(indices):
                self._attributes[index][attr_name] = value

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        """Call a method of the vector env.

        Args:
            method_name: The method's name.
            *args: Its positional arguments.
            indices: The envs to return a result for; None for all.
            **kwargs: Its keyword arguments.

        Returns:
            A result for each of `indices`. For `snapshot`, `state` and `render` it is that of the
            env's own world.

        Raises:
            ValueError: The method changes all worlds, but `indices` omits an env.
        """
        worlds = [range(self.num_envs)[i] // self._n_robots for i in self._get_indices(indices)]
        if method_name == "snapshot" and not (args or kwargs):
            return [self.transport_env.snapshot(world) for world in worlds]
        if method_name in ("reset", "step", "set_weights", "set_layouts", "set_state"):
            self._require_all_envs(method_name, indices)
        result = getattr(self.transport_env, method_name)(*args, **kwargs)
        is_by_world = method_name in ("state", "render") and result is not None
        return [result[world] if is_by_world else result for world in worlds]

    def _require_all_envs(self, name: str, indices: Any) -> None:
        if len(set(self._get_indices(indices))) != self.num_envs:
            raise ValueError(f"{name} applies to all envs at once, so omit indices")

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        """Report that no env has a Gymnasium wrapper.

        Args:
            wrapper_class: Ignored.
            indices: The envs to report; None for all.

        Returns:
            False for each of `indices`.
        """
        return [False for _ in self._get_indices(indices)]
