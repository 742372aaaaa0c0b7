"""A privileged baseline: it reads the whole world, and simulates joint actions with the rules."""

from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.streams import Purpose, derive_seeds
from ....envs.transport.grid import allocate_scratch
from ....envs.transport.records import NO_TABLE, ROBOT, TABLE, VIEW, WORLD
from ....envs.transport.worlds import Worlds
from ....gp_agents.policy import Policy, unwrap_env
from ..allocation import allocate_schedule
from .records import PLAN, Field
from .teams import plan_worlds


class Planner(Policy):
    """A search over joint actions. It reads the whole world, so it needs `reset(env=env)`."""

    name = "planner"
    task = "table-transport"
    privileged = batched = True
    _env: Any = None

    def reset(self, seed: Any = None, env: Any = None) -> None:
        super().reset(seed, env)
        self._env = None if env is None else unwrap_env(env)

    def begin(self, envs: Array, seeds: Array, shape: tuple[int, ...]) -> None:
        if not hasattr(self._env, "worlds"):
            raise ValueError("the planner reads the whole world: call reset(seed=..., env=env)")
        worlds = self._env.worlds
        if worlds.robots.shape != shape[:2]:
            raise ValueError("the observations are not from the env that the planner was given")
        if len(envs) == shape[0]:
            self._allocate_state(worlds)
        self._plans["state"][envs] = derive_seeds(seeds, Purpose.POLICY)[:, None]
        self._plans["is_initialized"][envs], self._plans["last_tick"][envs] = False, 0
        orders, targets = self._allocations
        orders[envs], targets[envs] = self._plans["table_index"][envs], NO_TABLE

    def _allocate_state(self, worlds: Worlds) -> None:
        (env_count, n_robots), n_tables = worlds.robots.shape, worlds.settings.n_tables
        self._plans = np.zeros((env_count, n_tables), PLAN)
        self._plans["table_index"] = np.arange(n_tables)
        self._allocations = (
            np.empty(self._plans.shape, np.int64),
            np.empty(worlds.robots.shape, np.int64),
        )
        self._fields = np.empty((env_count, n_tables, len(Field), worlds.layer_size), np.uint16)
        self._blocked = np.empty(worlds.layer_size, np.uint8)
        world, robots, integers = np.empty(1, WORLD), np.empty(n_robots, ROBOT), np.arange(n_robots)
        self._workspaces = (
            (world, robots, allocate_scratch(worlds.cells), integers),
            (world.copy(), robots.copy(), integers.copy(), integers.copy()),
            allocate_schedule(n_tables, n_robots),
        )
        # Empty arrays in place of None, so that one compiled kernel serves all settings.
        self._no_tables = np.empty((env_count, 0), TABLE), np.empty((env_count, 0), VIEW)

    def act(self, observations: Array) -> Array:
        worlds = self._env.worlds
        actions = np.zeros(worlds.robots.shape, np.int64)
        running = self.running_envs
        rows = np.arange(len(actions)) if running is None else np.flatnonzero(running)
        tables = (worlds.tables, worlds.views) if worlds.settings.is_extended else self._no_tables
        arrays = worlds.records, worlds.robots, worlds.cells, *tables
        memory = self._fields, self._blocked, self._workspaces
        plan_worlds(self._plans, self._allocations, arrays, rows, *memory, actions)
        return actions
