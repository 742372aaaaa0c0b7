"""Adapts users' functions and learners to `Policy`."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ....core.arrays import Array
from ...observations import get_first_array, map_arrays
from ...policy import Policy, unwrap_env
from ..sources import GymnasiumEnv


def filter_parameters(function: Callable[..., Any], *names: str) -> list[str]:
    """Return the `names` that `function` declares as parameters."""
    try:
        return [name for name in names if name in inspect.signature(function).parameters]
    except (TypeError, ValueError):  # a built-in function may have no signature
        return []


def _filter_passable(function: Callable[..., Any], *names: str) -> list[str]:
    """Return the `names` that `function` accepts, by a parameter or by `**keywords`."""
    kinds = [parameter.kind for parameter in inspect.signature(function).parameters.values()]
    return (
        [*names] if inspect.Parameter.VAR_KEYWORD in kinds else filter_parameters(function, *names)
    )


class _Adapter(Policy):
    takes_dicts = True

    def __init__(self, inner: Any) -> None:
        self.inner = inner
        self.name = getattr(inner, "__name__", type(inner).__name__)
        self.privileged = getattr(inner, "privileged", False)
        self._reset_keywords = None
        if hasattr(inner, "reset"):
            names = ["seed", "env"] if self.privileged else ["seed"]
            self._reset_keywords = _filter_passable(inner.reset, *names)

    def reset(self, seed: Any = None, env: Any = None) -> None:
        super().reset(seed, env)
        if self._reset_keywords is not None:
            arguments = {"seed": seed[0] if np.ndim(seed) else seed, "env": env}
            self.inner.reset(**{name: arguments[name] for name in self._reset_keywords})


class FunctionPolicy(_Adapter):
    """Calls a function with what one env returns, and with `infos` if it has that parameter."""

    batched = False

    def __init__(self, inner: Any) -> None:
        super().__init__(inner)
        self._takes_infos = bool(filter_parameters(inner, "infos"))
        self._gymnasium_env: GymnasiumEnv | None = None

    def start_episode(self, env: Any, seed: Any) -> None:
        super().start_episode(env, seed)
        self._gymnasium_env = env if isinstance(env, GymnasiumEnv) else None

    def act_only_for(self, robot: int, n_robots: int) -> None:
        super().act_only_for(robot, n_robots)
        if n_robots > 1:  # it receives a dict with its own agent, not the env's tuple of all agents
            self._gymnasium_env = None

    def __call__(self, observations: Any, episode_start: Any = None, infos: Any = None) -> Any:
        return self.call_function(observations, infos)

    def call_function(self, observations: Any, infos: Any) -> Any:
        """Call the function. In a Gymnasium env it uses that env's format, not dicts by agent."""
        if (env := self._gymnasium_env) is not None:
            observations, infos = env.unwrap(observations), env.info
        function = self.inner
        actions = (
            function(observations, infos=infos) if self._takes_infos else function(observations)
        )
        return actions if env is None else env.wrap(actions)

    def act(self, observations: Array) -> Any:
        return self(observations)


class PredictPolicy(_Adapter):
    """Calls a `predict` method of Stable-Baselines3's form, and passes its state back to it.

    On table transport a call has a row for each robot of each world, or a row for each world if
    the learner's observation space covers all robots. In other envs a call is for one agent.
    """

    def __init__(self, inner: Any, deterministic: bool = False) -> None:
        super().__init__(inner)
        self._keywords = _filter_passable(inner.predict, "state", "episode_start", "deterministic")
        self._returns_state = bool(self._keywords)
        if self._reset_keywords is not None:
            try:
                inspect.signature(inner.reset).bind(**dict.fromkeys(self._reset_keywords))
            except TypeError:  # `reset` requires other arguments, so it is not an episode hook
                self._reset_keywords = None
        self._keywords += filter_parameters(inner.predict, "robots")
        self._space: Any = getattr(inner, "observation_space", None)
        self._deterministic, self._is_per_agent = deterministic, False
        self._states: dict[Any, Any] = {}
        normalizer = getattr(inner, "get_vec_normalize_env", lambda: None)()
        self.normalizer = normalizer if getattr(normalizer, "norm_obs", False) else None
        """The model's `VecNormalize`, whose statistics are applied to each observation."""
        self.normalized_env: Any = None
        """An unwrapped env whose wrappers apply those statistics already."""
        self._is_input_normalized = False

    def reset(self, seed: Any = None, env: Any = None) -> None:
        super().reset(seed, env)
        self._states = {}

    def start_episode(self, env: Any, seed: Any) -> None:
        super().start_episode(env, seed)
        self._is_input_normalized = unwrap_env(env) is self.normalized_env
        self._is_per_agent = self.world_settings is None or isinstance(env, GymnasiumEnv)

    def __call__(self, observations: Any, episode_start: Any = None) -> Any:
        if not self._is_per_agent:
            return super().__call__(observations, episode_start)
        return {
            agent: self._call_predict(observation, np.array([agent not in self._states]), agent)
            for agent, observation in observations.items()
        }

    def _call_predict(self, rows: Any, starts: Array, agent: Any = None, robots: Any = None) -> Any:
        """Call `predict` with the state that it last returned for `agent`."""
        arguments = {
            "state": self._states.get(agent),
            "episode_start": starts,
            "deterministic": self._deterministic,
            "robots": robots,
        }
        if self.normalizer is not None and not self._is_input_normalized:
            rows = self.normalizer.normalize_obs(rows)  # which does not update the statistics
        result = self.inner.predict(rows, **{name: arguments[name] for name in self._keywords})
        has_state = self._returns_state and isinstance(result, tuple | list) and len(result) == 2
        actions, self._states[agent] = result if has_state else (result, None)
        return actions

    def predict_points(self, points: Array) -> Array:
        """Predict sin at `points`, in rows as wide as the learner's observation space."""
        width = getattr(self._space, "shape", (1,))[0]
        rows = np.resize(points, (-(-len(points) // width), width))
        predictions = np.ravel(self._call_predict(rows, np.ones(len(rows), np.bool_)))
        return predictions[: len(points)] if predictions.size == rows.size else predictions

    def begin(self, envs: Array, seeds: Array, shape: tuple[int, ...]) -> None:
        self._starts = np.isin(np.arange(shape[0]), envs)

    def act(self, observations: Any) -> Array:
        shape = world_count, robot_count = get_first_array(observations).shape[:2]
        starts, self._starts = self._starts, np.zeros(world_count, np.bool_)
        if not self._is_joint(observations):
            rows = map_arrays(lambda array: array.reshape(-1, *array.shape[2:]), observations)
            robot_ids = np.tile(self.robot_numbers, world_count)
            actions = self._call_predict(rows, starts.repeat(robot_count), robots=robot_ids)
        elif robot_count == self.n_robots:
            actions = self._call_predict(observations, starts)
        else:
            raise ValueError(f"{self.name} acts for all robots at once, so it cannot join a team")
        actions, row_count = np.asarray(actions), world_count * robot_count
        if actions.size not in (row_count, 2 * row_count):
            raise ValueError(
                f"the policy {self.name!r} returned actions of shape {actions.shape} "
                f"for {world_count} worlds of {robot_count} robots"
            )
        return actions.reshape(shape if actions.size == row_count else (*shape, 2))

    def _is_joint(self, observations: Any) -> bool:
        """Return whether the learner's observation space has an axis for the robots."""
        space = self._space
        if isinstance(observations, Mapping) and isinstance(space, Mapping):
            block = next(iter(space))
            space, observations = space[block], observations[block]
        return len(getattr(space, "shape", None) or ()) == get_first_array(observations).ndim - 1


def adapt_policy(source: Any, deterministic: bool = False) -> Policy:
    """Return `source`, which is a `Policy`, a function or has `predict`, as a `Policy`."""
    if isinstance(source, Policy):
        return source
    if hasattr(source, "predict"):
        return PredictPolicy(source, deterministic)
    if callable(source):
        return FunctionPolicy(source)
    raise TypeError(f"a policy must be a name, a function or have predict; got {source!r}")
