"""Sin regression: see some points, predict the sine of each, and be scored once."""

import math
from numbers import Real
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from ..core.validation import require_choice, require_finite_array, require_integer
from .rendering import LazyView
from .resetting import (
    format_reset_needed,
    parse_autoreset_mode,
    reject_settings_in_options,
    select_reset_indices,
)

Points = NDArray[np.float64]
MAX_POINTS = 10_000_000
LOW, HIGH = -2 * math.pi, 2 * math.pi
_SETTINGS = ("n_points", "sampling", "low", "high")
_RENDER_MODES = ["human", "rgb_array"]


def compute_root_sum_square(squared_errors: Points) -> Points:
    """Soule's fitness, over the last axis."""
    fitness: Points = np.sqrt(np.ascontiguousarray(squared_errors).sum(axis=-1))
    return fitness


class SinProblem:
    """The settings and rules that the env, the vector env and evolution share."""

    def __init__(
        self, n_points: int = 40, sampling: str = "grid", low: Any = LOW, high: Any = HIGH
    ) -> None:
        self.n_points = require_integer("n_points", n_points, 1, MAX_POINTS)
        self.sampling = require_choice("sampling", sampling, ("grid", "random"))
        if not isinstance(low, Real) or not isinstance(high, Real):
            raise TypeError(f"low and high must be numbers, not {low!r} and {high!r}")
        self.low, self.high = float(low), float(high)
        if not 0 < self.high - self.low < math.inf:
            raise ValueError(f"low must be below high, and both finite; they are {low} and {high}")
        self.grid = np.linspace(self.low, self.high, self.n_points)

    def make_spaces(self) -> tuple[Any, Any]:
        shape = (self.n_points,)
        return Box(self.low, self.high, shape, np.float64), Box(-1, 1, shape, np.float32)

    def sample_points(self, rng: np.random.Generator) -> Points:
        if self.sampling == "grid":
            return self.grid
        return rng.uniform(self.low, self.high, self.n_points)

    def compute_rewards(self, points: Points, action: Any) -> tuple[Points, Points]:
        """Return the rewards, and a validated copy of the predictions in `action`."""
        predictions = require_finite_array("the action", action).copy()
        if predictions.shape != points.shape:
            raise ValueError(f"the action must have shape {points.shape}, not {predictions.shape}")
        errors = predictions - np.sin(points)
        with np.errstate(over="ignore"):
            fitness = compute_root_sum_square(errors * errors)
            if not np.isfinite(fitness).all():  # the squares overflow long before their root
                fitness = np.where(np.isfinite(fitness), fitness, np.hypot.reduce(abs(errors), -1))
        return -fitness, predictions

    def show(self, view: LazyView, points: Points, predictions: Points | None) -> Any:
        return view.show(points, np.sin(points), predictions, self.low, self.high)


class SinRegressionEnv(gymnasium.Env[Points, Any]):
    """One step an episode. Any finite prediction is scored as given, even outside [-1, 1]."""

    metadata = {"render_modes": _RENDER_MODES, "render_fps": 10}  # noqa: RUF012

    def __init__(
        self,
        n_points: int = 40,
        sampling: str = "grid",
        low: float = LOW,
        high: float = HIGH,
        render_mode: str | None = None,
    ) -> None:
        self.problem = SinProblem(n_points, sampling, low, high)
        self.observation_space, self.action_space = self.problem.make_spaces()
        self._view = LazyView("SinView", render_mode, _RENDER_MODES)
        self.render_mode = render_mode
        self._points: Points | None = None
        self._predictions: Points | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Points, dict[str, Any]]:
        reject_settings_in_options(options, _SETTINGS)
        super().reset(seed=seed)
        self._points, self._predictions = self.problem.sample_points(self.np_random), None
        if self.render_mode == "human":
            self.render()
        return self._points.copy(), {}

    def step(self, action: Any) -> tuple[Points, float, bool, bool, dict[str, Any]]:
        if self._points is None or self._predictions is not None:
            raise ResetNeeded("no episode is running: call reset() before each step()")
        reward, self._predictions = self.problem.compute_rewards(self._points, action)
        if self.render_mode == "human":
            self.render()
        return self._points.copy(), float(reward), True, False, {}

    def render(self) -> Any:
        if self._points is None:
            raise ResetNeeded("call reset() before render()")
        return self.problem.show(self._view, self._points, self._predictions)

    def close(self) -> None:
        self._view.close()


class SinRegressionVectorEnv(VectorEnv[Points, Any, Any]):
    """Autoresets in the same step by default: a reset step's reward of 0 looks like a perfect fit.

    With a list of seeds, each copy sees the points of the single env with its seed.
    """

    def __init__(
        self,
        num_envs: int = 1,
        n_points: int = 40,
        sampling: str = "grid",
        low: float = LOW,
        high: float = HIGH,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
        max_episode_steps: int | None = None,
    ) -> None:
        if max_episode_steps is not None:  # from `make_vec`; an episode has one step anyway
            require_integer("max_episode_steps", max_episode_steps, 1, 2**63)
        self.problem = SinProblem(n_points, sampling, low, high)
        self.num_envs = require_integer("num_envs", num_envs, 1, 10 * MAX_POINTS // n_points)
        self._mode = parse_autoreset_mode(autoreset_mode)
        self.metadata = {**SinRegressionEnv.metadata, "autoreset_mode": self._mode}
        self.single_observation_space, self.single_action_space = self.problem.make_spaces()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._view = LazyView("SinView", render_mode, _RENDER_MODES)
        self.render_mode = render_mode
        self._streams: dict[int, np.random.Generator] = {}  # of copies with seeds of their own
        self._points: Points | None = None
        self._scene: tuple[Points, Points | None] | None = None
        self._all = np.arange(self.num_envs)
        self._ended = self._all[:0]

    def _sample_points(self, copies: NDArray[np.int64]) -> Points:
        problem, shape = self.problem, (self.num_envs, self.problem.n_points)
        if problem.sampling == "grid":
            self._points = np.broadcast_to(problem.grid, shape)
            return self._points
        sampled = self.np_random.uniform(problem.low, problem.high, (len(copies), shape[1]))
        for row, copy in enumerate(copies.tolist() if self._streams else ()):
            if copy in self._streams:
                sampled[row] = problem.sample_points(self._streams[copy])
        if self._points is None or len(copies) == self.num_envs:
            self._points = sampled
        else:
            self._points = self._points.copy()
            self._points[copies] = sampled
        return self._points

    def _seed_copies(self, seed: Any, copies: NDArray[np.int64]) -> None:
        if np.ndim(seed):
            if len(seed) != self.num_envs:
                raise ValueError(f"got {len(seed)} seeds for {self.num_envs} envs")
            seeds = {i: seed[i] for i in copies.tolist() if seed[i] is not None}
            self._streams |= {i: np.random.default_rng(copy_seed) for i, copy_seed in seeds.items()}
        elif seed is not None and len(copies) == self.num_envs:
            self._streams, self.np_random = {}, np.random.default_rng(seed)
        elif seed is not None:  # the shared stream stays, since the other copies draw from it
            self._streams |= {i: np.random.default_rng([seed, i]) for i in copies.tolist()}

    def _set_scene(self, points: Points, predictions: Points | None) -> None:
        self._scene = points, predictions
        if self.render_mode == "human":
            self.render()

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Points, dict[str, Any]]:
        """With `options={"reset_mask": mask}`, only the copies that the mask marks are reset."""
        reject_settings_in_options(options, _SETTINGS)
        copies = select_reset_indices(options, self.num_envs, self._points is not None)
        self._seed_copies(seed, copies)
        resets_all = len(copies) == self.num_envs
        self._ended = copies[:0] if resets_all else np.setdiff1d(self._ended, copies)
        self._set_scene(points := self._sample_points(copies), None)
        return points.copy(), {}

    def step(self, actions: Any) -> tuple[Points, Any, Any, Any, dict[str, Any]]:
        if self._points is None:
            raise ResetNeeded("call reset() before step()")
        points, all_false = self._points, np.zeros(self.num_envs, np.bool_)
        if len(self._ended) and self._mode is AutoresetMode.DISABLED:
            raise ResetNeeded(format_reset_needed(self._ended))
        if len(self._ended) == self.num_envs:
            return self.reset()[0], np.zeros(self.num_envs), all_false, all_false.copy(), {}
        rewards, predictions = self.problem.compute_rewards(points, actions)
        self._set_scene(points, predictions)
        if self._mode is not AutoresetMode.SAME_STEP:
            resetting, terminations = self._ended, ~all_false
            if len(resetting):  # a `reset_mask` has desynchronized these copies from the rest
                rewards[resetting], terminations[resetting] = 0, False
                points = self._sample_points(resetting)
            self._ended = terminations.nonzero()[0]
            return points.copy(), rewards, terminations, all_false, {}
        infos = {
            "final_obs": points.copy(),
            "_final_obs": ~all_false,
            "final_info": {},
            "_final_info": ~all_false,
        }
        return self._sample_points(self._all).copy(), rewards, ~all_false, all_false, infos

    def render(self) -> Any:
        """The latest predictions: a frame for each copy, or the first copy in a window."""
        if self._scene is None:
            raise ResetNeeded("call reset() before render()")
        points, predictions = self._scene
        frames = tuple(
            self.problem.show(
                self._view, points[i], None if predictions is None else predictions[i]
            )
            for i in range(self.num_envs if self.render_mode == "rgb_array" else 1)
        )
        return frames if self.render_mode == "rgb_array" else None

    def close_extras(self, **kwargs: Any) -> None:
        self._view.close()
