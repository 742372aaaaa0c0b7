"""The planner's state for each table: its plan, the robots' roles, and path lengths."""

from enum import IntEnum

import numpy as np

PLAN = np.dtype(
    [
        ("state", np.uint64),  # of the random stream
        ("table_index", np.int64),
        ("team_size", np.int64),  # the number of robots that work on this table
        ("team_hash", np.int64),  # of their indices
        ("last_tick", np.int64),  # the last in which the table was undelivered
        ("min_potential", np.int64),  # the minimum so far of the weighted remaining path lengths
        ("stall_ticks", np.int64),  # ticks since that last fell
        ("min_cost", np.int64),  # of the actions tried in this tick
        ("detour_ticks", np.int64),  # remaining ticks with a random waypoint
        ("waypoint_x", np.int64),  # the cell that the robots pull the table towards
        ("waypoint_y", np.int64),
        ("keeper", np.int64),  # the robot that goes to the plate, or NO_KEEPER
        ("max_carrier_path", np.int64),  # a robot with a longer path to the table is spare
        ("is_initialized", np.bool_),
        ("is_at_gate", np.bool_),  # whether the table has reached the gate
        ("needs_gate", np.bool_),  # whether the table's only path is through the gate
    ],
    align=True,
)
NO_KEEPER = -1
INFINITE_COST = 2**62


class Field(IntEnum):
    """The rows of `fields`, each of which holds every cell's path length to one target."""

    TO_GOAL = 0
    TO_TABLE = 1
    TO_WAYPOINT = 2
    TO_PLATE = 3
    """With the gate closed, so it is UNREACHABLE on the goal's side."""
