"""Scripted teams in which each robot reads only its own observations.

`Expert` has every ability that a level may need, and each can be disabled. `Reactive` has none.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.streams import Purpose, derive_seeds
from ....core.validation import require_choice
from ....envs.transport.records import ROBOT
from ....envs.transport.settings import make_world_settings
from ....envs.transport.worlds import make_blank_world
from ....gp_agents import Policy
from ....gp_agents.programs.policy import TRANSPORT
from ....gp_agents.task_spec import TaskSpec
from ..allocation import allocate_schedule
from .paths import allocate_search_scratch
from .records import ABILITIES, EXPERT_STATE, TABLE_ESTIMATE, make_level_record
from .robot import choose_actions


class Expert(Policy):
    """Each robot maps what it sees, carries in formation, signals the goal and may keep the plate.

    It also shares out several tables, and searches for those that it does not sense. It needs the
    level's public settings, which `evaluate`, `watch` and `reset(env=env)` supply.

    Args:
        without: The abilities to disable: "memory" (of the cells that a robot has seen),
            "signals", "keeper", "schedule" (all then take several tables in index order),
            "agreement" (each then goes to its nearest table) and "sweep" (the common route by
            which robots search without signals).
        **keywords: The env's keywords, for a loop that does not pass the env to `reset`.

    Raises:
        ValueError: If `without` names an unknown ability.
    """

    name = "expert"
    task = "table-transport"
    _is_builtin = True

    def __init__(self, without: str | Collection[str] = (), **keywords: Any) -> None:
        names = [without] if isinstance(without, str) else without
        self.without = [require_choice("without", name, ABILITIES) for name in names]
        if self.without:
            self.name += f" without {' or '.join(self.without)}"
        self._default_settings = make_world_settings(**keywords) if keywords else None
        if self._default_settings:
            self.agents_per_env = self._default_settings.n_robots
        self._default_task = TaskSpec(TRANSPORT, keywords) if keywords else None

    def get_default_task(self) -> TaskSpec | None:
        return self._default_task

    def begin(self, envs: Array, seeds: Array, shape: tuple[int, ...]) -> None:
        if len(envs) == shape[0]:
            self._allocate_state(shape)
        self._robots[envs], self._maps[envs] = np.zeros((), EXPERT_STATE), 0
        self._tables[envs] = np.zeros((), TABLE_ESTIMATE)
        self._robots["robot_id"][envs] = self.robot_numbers
        for column, robot_id in enumerate(self.robot_numbers):
            self._robots["state"][envs, column] = derive_seeds(seeds, Purpose.POLICY, robot_id)

    def _allocate_state(self, shape: tuple[int, ...]) -> None:
        settings = self.world_settings or self._default_settings
        if settings is None:
            raise ValueError(
                f"{self.name} needs the level's settings: call reset(seed=..., env=env), "
                f"or make it with the env's keywords, as in {type(self).__name__}(level='rooms')"
            )
        if settings.is_padded:
            raise ValueError(
                f"{self.name} needs one team size and one observation layout, but the entries of "
                "level= differ in them; play one entry at a time"
            )
        if shape[2:] != (settings.observation_size,):
            raise ValueError(
                f"{self.name} has the settings of a level whose observations have shape "
                f"({settings.observation_size},), not {shape[2:]}"
            )
        self._level = make_level_record(settings, self.without)
        map_size = int(self._level["map_size"][0])
        self._robots = np.zeros(shape[:2], EXPERT_STATE)
        # A robot searches whenever the block `tables` shows none, even without a `sensor_range`.
        layer_count = 2 if self._level["tables_start"][0] else 1
        self._maps = np.zeros((*shape[:2], layer_count * map_size), np.uint8)
        table_count = settings.n_tables * settings.has_tables_block
        self._tables = np.zeros((*shape[:2], table_count), TABLE_ESTIMATE)
        self._workspace = (
            (make_blank_world(settings), np.zeros(1, ROBOT)),
            allocate_search_scratch(map_size),
            allocate_schedule(table_count, settings.n_robots),
            np.arange(table_count),
        )

    def act(self, observations: Array) -> Array:
        observations = np.ascontiguousarray(observations, np.float32).reshape(
            *self._robots.shape, -1
        )
        if not np.abs(observations).max() <= 1:
            raise ValueError("an observation holds NaN or a value outside [-1, 1]")
        actions = np.zeros((*self._robots.shape, 2), np.int64)
        running = self.running_envs
        envs = np.arange(len(actions)) if running is None else np.flatnonzero(running)
        states = self._robots, self._maps, self._tables
        choose_actions(self._level, states, self._workspace, envs, observations, actions)
        return actions if self._level["signals"][0] else actions[..., 0]


class Reactive(Expert):
    """One script for all robots that uses no memory, no signals and no robot id.

    Args:
        without: With "keeper", no robot stays on the plate either, so all have the same role.
        **keywords: The env's keywords, as for `Expert`.
    """

    name = "reactive"
    _is_builtin = True

    def _allocate_state(self, shape: tuple[int, ...]) -> None:
        super()._allocate_state(shape)
        self._level[["is_reactive", "uses_memory", "uses_signals"]] = (True, False, False)
        self._tables = np.zeros((*shape[:2], 0), TABLE_ESTIMATE)

    def act(self, observations: Array) -> Array:
        streams = self._robots["state"].copy()
        self._robots[:] = np.zeros((), EXPERT_STATE)
        self._robots["state"] = streams
        return super().act(observations)
