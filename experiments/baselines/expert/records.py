"""The records of a scripted robot: its level's public settings, and its own state."""

from collections.abc import Collection
from enum import IntEnum

import numpy as np

from ....core.arrays import Array
from ....envs.transport.settings import MAX_CYCLES, WorldSettings
from .weights import WEIGHTS

ABILITIES = ("memory", "signals", "keeper", "schedule", "agreement", "sweep")


class Strategy(IntEnum):
    """How robots choose among tables."""

    NEAREST = 0
    INDEX = 1
    """All take the tables in index order, and each searches for them by itself."""
    SCHEDULE = 2
    """All sense every table and the goal, and so compute the same schedule."""
    CALL = 3
    """A robot that senses a table signals it, and all go to the lowest index that they know."""
    SWEEP = 4
    """All search along one route, and take the tables in its order."""


def _declare_fields(dtype: type, *names: str) -> list[tuple[str, type]]:
    return [(name, dtype) for name in names]


LEVEL = np.dtype(
    [
        *_declare_fields(np.int64, "width", "height", "n_robots", "reach", "carriers", "signals"),
        ("view_radius", np.int64),
        # The blocks' offsets in an observation, or 0 for an absent block.
        *_declare_fields(np.int64, "window_start", "tables_start", "senders_start"),
        *_declare_fields(np.int64, "strategy", "sensor_range", "min_goal_distance", "lane_width"),
        ("wait_timeout", np.int64),  # ticks with no delivery before it falls back to Strategy.INDEX
        ("first_digit", np.int64),  # the signal for the digit 0; see `signalling.py`
        ("map_margin", np.int64),  # of unknown cells around the known area, for paths and searches
        *_declare_fields(np.int64, "map_stride", "map_size"),  # see `mapping.to_map_index`
        *_declare_fields(np.bool_, "has_scouts", "has_gate", "has_rooms", "must_search"),
        ("is_generated", np.bool_),  # not from a map, so a gate is in a wall across the grid
        *_declare_fields(np.bool_, "uses_memory", "uses_signals", "uses_keeper", "is_reactive"),
        ("weights", _declare_fields(np.float64, *WEIGHTS)),
    ],
    align=True,
)
"""The public settings of a level, and the abilities that the robots may use."""

EXPERT_STATE = np.dtype(
    [
        ("state", np.uint64),  # of the random stream
        *_declare_fields(np.int64, "robot_id", "tick"),
        # Positions, relative to the cell where this robot started.
        *_declare_fields(np.int64, "x", "y", "table_x", "table_y", "goal_x", "goal_y"),
        *_declare_fields(np.int64, "plate_x", "plate_y", "gate_x", "gate_y"),
        # The latest observation. `obstacles` and `robots` have a bit for each direction.
        *_declare_fields(np.int64, "obstacles", "robots", "heading", "heard"),
        *_declare_fields(np.bool_, "held", "lifted", "gate_open", "through", "is_scout"),
        ("knows_goal", np.bool_),
        # Mapping: the bounds of the known area, and a bit for each x or y, modulo 64, with a wall.
        *_declare_fields(np.int64, "west", "east", "north", "south", "wall_columns", "wall_rows"),
        *_declare_fields(np.bool_, "gate_not_in_column", "gate_not_in_row"),
        # The latest path's first step and waypoint.
        *_declare_fields(np.int64, "step_x", "step_y", "waypoint_x", "waypoint_y"),
        ("move", np.int64),  # the last action
        ("collision_streak", np.int64),
        # For how long the lifted table has stayed within 1 of (stall_x, stall_y).
        *_declare_fields(np.int64, "stall_ticks", "stall_x", "stall_y"),
        *_declare_fields(np.float64, "drift_x", "drift_y"),  # a moving average of the table's steps
        # The message being sent or received, and the table's position when it began.
        *_declare_fields(np.int64, "message", "message_x", "message_y"),
        # For passing the gate with no spare robot.
        *_declare_fields(np.bool_, "is_opener", "is_leaving_table", "is_going_to_plate"),
        ("unheld_ticks", np.int64),  # since the table was last held
        # For choosing a table; see `tables.py`.
        *_declare_fields(np.int64, "table_index", "carriers", "wait_ticks", "drag_ticks"),
        ("spare_until_tick", np.int64),  # until then, others are presumed to be carrying a table
        *_declare_fields(np.bool_, "senses_table", "has_timed_out", "has_searched_all"),
        # For searching; see `exploration.py`. All cells before `sweep_rank` have been searched.
        *_declare_fields(np.int64, "search_x", "search_y", "retarget_tick", "sweep_rank"),
        ("has_left_lane", np.bool_),
    ],
    align=True,
)
"""One robot's state, apart from its map and its table estimates."""

TABLE_ESTIMATE = np.dtype(
    [
        *_declare_fields(np.int64, "table_x", "table_y", "carriers"),
        ("uncertainty", np.int64),  # the maximum error of that position
        ("rank", np.int64),  # in the robot's schedule
        *_declare_fields(np.bool_, "is_sensed", "is_located", "held", "lifted"),
        ("delivered", np.bool_),  # or presumed so, since others have carried it off
    ],
    align=True,
)
"""What a robot knows of one table, if observations have the block `tables`."""


def _choose_strategy(settings: WorldSettings, must_search: bool, without: Collection[str]) -> int:
    if "agreement" in without:
        return Strategy.NEAREST
    if settings.scouts is not None:  # the signals give the goal's offset from one common table
        return Strategy.INDEX
    if not must_search:
        return Strategy.INDEX if "schedule" in without else Strategy.SCHEDULE
    if settings.sender_offsets and "signals" not in without:
        return Strategy.CALL
    return Strategy.INDEX if "sweep" in without or settings.n_tables == 1 else Strategy.SWEEP


def _set_table_fields(level: Array, settings: WorldSettings, without: Collection[str]) -> None:
    """Set the fields by which a robot finds and chooses tables."""
    variants, size = settings.variants, max(settings.width, settings.height)
    ranges = [variant.sensor_range for variant in variants if variant.sensor_range is not None]
    level["sensor_range"] = sensor_range = min([size, *ranges])
    level["must_search"] = must_search = sensor_range < size
    level["strategy"] = strategy = _choose_strategy(settings, must_search, without)
    timeout = (4 if must_search else 2) * size
    level["wait_timeout"] = MAX_CYCLES if strategy == Strategy.NEAREST else timeout
    level["lane_width"] = max(1, 4 * sensor_range)
    level["min_goal_distance"] = min(
        0 if variant.map else variant.width // 4 for variant in variants
    )
    is_lossy = any(
        variant.signal_dropout or variant.signal_range is not None for variant in variants
    )
    level["first_digit"] = (is_lossy or must_search) and settings.signals > 1
    if must_search:
        level["reach"] = np.minimum(level["reach"], sensor_range)  # so carriers sense their table
        level["map_margin"] = max(settings.view, 2 * sensor_range) + 1


def make_level_record(settings: WorldSettings, without: Collection[str]) -> Array:
    """Return an array of one LEVEL. For a list of levels, its values are safe on all of them."""
    level, variants = np.zeros(1, LEVEL), settings.variants
    for name in ("width", "height", "n_robots", "signals"):
        level[name] = getattr(settings, name)
    for ability in ("memory", "signals", "keeper"):
        level[f"uses_{ability}"] = ability not in without
    for block in ("window", "tables", "senders"):
        level[f"{block}_start"] = settings.observation_layout.get(block, slice(0, 0)).start
    level["view_radius"], level["map_margin"] = settings.view, settings.view + 1
    level["reach"] = min(variant.reach for variant in variants)
    level["carriers"] = max(variant.carriers for variant in variants)
    level["has_scouts"], level["has_gate"] = settings.scouts is not None, settings.gate
    level["has_rooms"] = any(variant.terrain == "rooms" for variant in variants)
    level["is_generated"] = all(variant.map is None for variant in variants)
    _set_table_fields(level, settings, without)
    level["weights"] = tuple(pair[int(level["reach"][0] > 1)] for pair in WEIGHTS.values())
    margin = 2 * (int(level["map_margin"][0]) + 1)
    level["map_stride"] = settings.width + margin
    level["map_size"] = 2 ** ((settings.width + margin) * (settings.height + margin)).bit_length()
    return level
