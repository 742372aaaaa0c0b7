"""The base class of policies: episode state, seeding and the calls that loops make."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from threading import get_ident
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.streams import Purpose, derive_env_seeds, derive_seeds, validate_seed
from ..envs.transport.settings import WorldSettings
from ..render.outline import Trace
from .input_formats import Adapter, AgentDictAdapter, FlatRowsAdapter, select_array_adapter
from .observations import (
    count_leading_axes,
    flatten_batch,
    get_first_array,
    is_by_agent,
    sort_agents,
    to_array_or_mapping,
)
from .task_spec import TaskSpec

_ACTING_METHODS = ("act", "begin", "reset", "start_episode", "__call__", "predict")


def unwrap_env(env: Any) -> Any:
    """Return the env beneath all wrappers, including this package's adapters."""
    while not hasattr(env, "unwrapped") and hasattr(env, "env"):
        env = env.env
    env = getattr(env, "unwrapped", env)
    return getattr(env, "transport_env", env)  # of a TransportVecEnv


def get_transport_settings(env: Any) -> WorldSettings | None:
    """Return the settings of a table-transport env, and None for any other env."""
    settings = getattr(unwrap_env(env), "settings", None)
    return settings if isinstance(settings, WorldSettings) else None


def hash_seed(world_seed: int) -> int:
    """Return a one-way hash of `world_seed`, in [2**30, 2**31) so that any generator takes it."""
    digest = hashlib.blake2b(str(world_seed).encode(), digest_size=4).digest()
    return 2**30 | int.from_bytes(digest) >> 2


def _is_scalar(seed: Any) -> bool:
    return type(seed) is int or np.ndim(seed) == 0  # the first test is far faster


@dataclass(slots=True)
class _CallState:
    """What a policy has learned from its calls since the last `reset`."""

    seed: Any = None
    """The seed of the first episodes: an int, a list with one for each env, or None."""
    next_seeds: Array | None = None
    """After a `reset` without a seed: the successors of the previous episodes' seeds."""
    episode_seeds: Array | None = None
    """The seed of each env's current episode; None until the first call."""
    batch_shape: tuple[int, ...] = ()
    team_slot: tuple[int, int] | None = None
    """In a mixed team: the index of the policy's robot, and the team's size."""
    dict_adapter: AgentDictAdapter | None = None
    rows_adapter: FlatRowsAdapter | None = None

    def choose_first_seeds(self, env_count: int, is_single_env: bool) -> Array:
        """Return a seed for each env, as the env derives them from the same `reset` calls."""
        if self.next_seeds is not None and len(self.next_seeds) == env_count:
            return self.next_seeds
        if is_single_env and _is_scalar(self.seed):
            return np.array([validate_seed(self.seed)])
        return derive_env_seeds(self.seed, env_count)


class Policy(ABC):
    """A stateful map from observations, indexed by env and agent, to actions.

    A subclass implements `act`, and `begin` if it keeps state between steps.

    Attributes:
        name: The label in results and pictures.
        privileged: Whether it reads more than its observations, and so needs `reset(env=...)`.
        takes_dicts: Whether `act` takes a dict observation as a dict of arrays, not flattened.
        robot_numbers: From `begin` on, the index of each robot that it acts for. A member of a
            mixed team acts for one.
        n_robots: From `begin` on, the size of the whole team.
        world_settings: Table transport's settings, under `evaluate` and `watch` or after
            `reset(env=env)`.
        running_envs: Under `evaluate`, a mask of the envs whose actions still count. `act` may
            skip the others.
        agents_per_env: The team size by which `predict` groups rows if the env is unknown. With 1
            any size will do, and with 0 `predict` does not group.
    """

    name = "policy"
    privileged = False
    takes_dicts = False
    agents_per_env = 1
    robot_numbers: Array
    n_robots: int
    world_settings: WorldSettings | None = None
    running_envs: Array | None = None

    _is_builtin = False  # set by this package's classes that seed only their own random streams
    _settings_from_reset: WorldSettings | None = None
    _thread: int | None = None

    @cached_property
    def _calls(self) -> _CallState:  # a property, as subclasses need not call `__init__`
        return _CallState()

    @cached_property
    def batched(self) -> bool:
        """Whether it can act in many envs at once. If privileged, it then gets a vector env."""
        return not self.privileged

    @property
    def overridden_method(self) -> str | None:
        """The name of an acting method that differs from the built-in class's, if any."""
        builtin_class = next(cls for cls in type(self).__mro__ if "_is_builtin" in vars(cls))
        for name in _ACTING_METHODS:
            if getattr(getattr(self, name), "__func__", None) is not getattr(builtin_class, name):
                return name
        return None

    @property
    def receives_world_seed(self) -> bool:
        """Whether evaluation passes it the world's seed, which determines the whole world."""
        return self.privileged or (self._is_builtin and not self.overridden_method)

    @abstractmethod
    def act(self, observations: Array) -> Array:
        """Choose the actions of one step.

        Args:
            observations: An array of shape (envs, agents, ...).

        Returns:
            An array of shape (envs, agents), or (envs, agents, 2) with a move and a signal.
        """

    def begin(self, envs: Array, seeds: Array, shape: tuple[int, ...]) -> None:  # noqa: B027
        """Initialize the state for new episodes. It is called before their first `act`.

        Args:
            envs: The indices of the envs that start an episode; all of them after a `reset`.
            seeds: A seed for each of `envs`.
            shape: The shape of the observations that `act` will receive.
        """

    def get_default_task(self) -> TaskSpec | None:
        """Return the task on which it is scored and shown by default, if it has one."""
        return None

    def with_tracing(self, traces: dict[int, Trace]) -> "Policy":
        """Return a policy that acts the same, and records which nodes of its programs run.

        Args:
            traces: Receives each robot's trace, by its index, at every step in the first env.

        Returns:
            The policy itself if it has no programs to trace.
        """
        return self

    def reset(self, seed: Any = None, env: Any = None) -> None:
        """Start a new episode in every env.

        Args:
            seed: The seed given to the env's `reset`: an int, or a list for a vector env. With
                None, the sequence of seeds continues as the env's does.
            env: The env. Only a privileged policy keeps more of it than its public settings.
        """
        self.claim_thread()
        previous = self._calls
        if seed is not None:
            self._calls = _CallState(validate_seed(seed) if _is_scalar(seed) else list(seed))
        elif previous.episode_seeds is not None:
            next_seeds = derive_seeds(previous.episode_seeds, Purpose.NEXT_EPISODE)
            self._calls = _CallState(int(next_seeds[0]), next_seeds)
        else:
            self._calls = _CallState(previous.seed, previous.next_seeds)
        if env is not None:
            self._settings_from_reset = get_transport_settings(env)
        self.world_settings, self.running_envs = self._settings_from_reset, None

    def start_episode(self, env: Any, seed: Any) -> None:
        """Reset under the evaluation protocol, and read the agents and public settings of `env`.

        Args:
            env: An env with the parallel interface. `reset` receives it only if `privileged`.
            seed: The seed for `reset`, which `start_policy_episode` chooses.
        """
        self.reset(seed=seed, **({"env": env} if self.privileged else {}))
        self.world_settings = get_transport_settings(env)
        self.running_envs = getattr(env, "running_envs", None)
        self._calls.dict_adapter = AgentDictAdapter(list(env.possible_agents), allows_absent=True)

    def act_only_for(self, robot: int, n_robots: int) -> None:
        """Until the next `reset`, expect the observations of only one robot of a team.

        Args:
            robot: The index of that robot.
            n_robots: The size of the team.
        """
        self._calls.team_slot, self._calls.dict_adapter = (robot, n_robots), None

    def claim_thread(self) -> None:
        """Record that the episodes which now begin belong to the calling thread."""
        self._thread = get_ident()
        vars(self).setdefault("_threads", set()).add(self._thread)

    def check_thread(self) -> None:
        """Check that the calling thread's episode is still the current one.

        Raises:
            RuntimeError: If another thread has reset the policy since this one did.
        """
        if self._thread != get_ident() and get_ident() in vars(self).get("_threads", ()):
            raise RuntimeError(
                f"another thread has reset {self.name} since this one did; a policy has state, "
                "so give each thread its own with copy.deepcopy(policy)"
            )

    def __call__(self, observations: Any, episode_start: Any = None) -> Any:
        """Choose the actions of one step, in the format of `observations`.

        Args:
            observations: A dict by agent, one env's array, or a vector env's batch.
            episode_start: For each env, whether its observation is the first of an episode.

        Returns:
            A dict by agent, or an array with the leading axes of `observations`.

        Raises:
            ValueError: If the agents or the shape have changed since the last `reset`.
        """
        calls = self._calls
        adapter: Adapter
        try:
            if not is_by_agent(observations):
                observations = to_array_or_mapping(observations)
                adapter = select_array_adapter(observations)
            elif calls.dict_adapter is not None:
                adapter = calls.dict_adapter
            else:
                agents = sort_agents(observations)
                adapter = calls.dict_adapter = AgentDictAdapter(agents, allows_absent=False)
            batch = adapter.to_batch(observations)
            actions = self._step_batch(batch, episode_start, adapter.is_single_env)
            return adapter.from_batch(actions, observations)
        finally:
            if self._thread != get_ident():  # afterwards, to detect a reset during the call
                self.check_thread()

    def _step_batch(self, batch: Any, episode_start: Any, is_single_env: bool) -> Array:
        if isinstance(batch, np.ndarray):
            shape = batch.shape
        elif self.takes_dicts:
            shape = get_first_array(batch).shape[:2]
        else:
            shape = (batch := flatten_batch(batch)).shape
        calls = self._calls
        if calls.episode_seeds is None:
            seeds = calls.choose_first_seeds(shape[0], is_single_env)
            first_robot, self.n_robots = calls.team_slot or (0, shape[1])
            self.robot_numbers = np.arange(first_robot, first_robot + shape[1])
            self.begin(np.arange(shape[0]), seeds, shape)
            calls.episode_seeds, calls.batch_shape = seeds, shape
        elif shape != calls.batch_shape:
            raise ValueError(
                f"observations of shape {shape} follow {calls.batch_shape}; call reset() first"
            )
        elif episode_start is not None:
            envs = np.flatnonzero(np.broadcast_to(episode_start, shape[0]))
            if len(envs):
                seeds = derive_seeds(calls.episode_seeds[envs], Purpose.NEXT_EPISODE)
                calls.episode_seeds[envs] = seeds
                self.begin(envs, seeds, shape)
        actions = np.asarray(self.act(batch))
        if self.world_settings and self.world_settings.signals and actions.ndim == 2:
            return np.stack([actions, np.zeros_like(actions)], axis=2)  # signal 0 is silence
        return actions

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[Any, Any]:
        """Choose the actions of one step, with Stable-Baselines3's interface.

        Args:
            observation: A row for each agent of each env, as an array or a dict of arrays; or
                anything that a call takes.
            state: Returned unchanged. The policy keeps its own state between calls.
            episode_start: For each row or env, whether it is the first of an episode. Without
                it, as with a recurrent model, the state carries over into the next episode.
            deterministic: Ignored.

        Returns:
            The actions, and `state`.

        Raises:
            ValueError: If the number of rows is no multiple of the team's size.
        """
        if not self.agents_per_env:
            return self(observation, episode_start), state
        calls, observation = self._calls, to_array_or_mapping(observation)
        is_rows = not is_by_agent(observation) and count_leading_axes(observation) == 1
        row_count = len(get_first_array(observation)) if is_rows else None
        is_resized = calls.rows_adapter and calls.rows_adapter.row_count != row_count
        starts = None if episode_start is None else np.asarray(episode_start, np.bool_).ravel()
        restarts_all = starts is not None and np.count_nonzero(starts) == len(starts)
        if is_resized or (restarts_all and calls.batch_shape and not self.privileged):
            self.reset()  # which also lets the batch change size
        if row_count is None:
            return self(observation, starts), state
        return self._act_on_rows(observation, row_count, starts), state

    def _act_on_rows(self, rows: Any, row_count: int, starts: Array | None) -> Any:
        calls = self._calls
        if (adapter := calls.rows_adapter) is None:
            team_size, settings = self.agents_per_env, self.world_settings
            if settings and not calls.team_slot and row_count % settings.n_robots == 0:
                team_size = settings.n_robots
            if team_size == 1 and (starts is None or len(starts) != row_count):
                team_size = row_count  # nothing indicates that the rows come from several envs
            adapter = calls.rows_adapter = FlatRowsAdapter(row_count, team_size)
        if starts is None or not np.count_nonzero(starts):
            starts = None
        elif len(starts) == row_count:
            by_env = starts.reshape(-1, adapter.team_size)
            starts = np.asarray(by_env.all(axis=1))
            if calls.episode_seeds is not None and (partial := by_env & ~starts[:, None]).any():
                calls.episode_seeds = derive_seeds(calls.episode_seeds, Purpose.NEXT_EPISODE)
                self._restart_agents(partial, calls.episode_seeds)
        if adapter.team_size == row_count:
            return self(rows, starts)
        return adapter.from_batch(self(adapter.to_batch(rows), starts))

    def _restart_agents(self, mask: Array, seeds: Array) -> None:
        """Start new episodes for only some agents of an env; `mask` has shape (envs, agents).

        That is needed if `predict` took several envs for one, for lack of `episode_start`.
        """
        if type(self).begin is not Policy.begin:
            raise ValueError(
                f"episode_start restarts only some of the {mask.shape[1]} rows that {self.name} "
                "takes for one env; pass it from the first call on, or call reset(env=env)"
            )


def start_policy_episode(policy: Policy, env: Any, world_seed: Any) -> None:
    """Call `policy.start_episode` with the seed that the evaluation protocol lets it receive.

    That is the `hash_seed` of `world_seed`, an int or a list, unless `policy.receives_world_seed`.
    """
    seed = world_seed
    if seed is not None and not policy.receives_world_seed:
        seed = hash_seed(seed) if _is_scalar(seed) else [*map(hash_seed, seed)]
    policy.start_episode(env, seed)
