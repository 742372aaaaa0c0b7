"""The state of an episode in compiled code: one WORLD record, and a ROBOT record for each robot.

Worlds with several tables or limited perception also have a TABLE record for each table and a VIEW
record for each robot. Both reuse the names of WORLD's table fields, so code that takes a `table`
accepts any of the three. WORLD's own then describe the first undelivered table.

The grid, which is constant during an episode, is described in `grid.py`.
"""

import numpy as np

from ...core.records import FieldRole, Fields, compile_state_comparison, make_record_dtype

MAX_TABLES = 16
NO_TABLE = -1
UNLIMITED_RANGE = 2048
"""A `sensor_range` or `signal_range` that exceeds every distance."""
DROPOUT_SCALE = 2**30
"""The value of the field `signal_dropout` that stands for probability 1."""

WORLD_FIELDS: Fields = {
    "seed": (np.int64, FieldRole.CONSTANT),
    "state": (np.uint64, FieldRole.CONSTANT),  # of the random stream, after generation
    "variant": (np.int32, FieldRole.CONSTANT),  # the index in a list of levels or maps
    "shaping": (np.float64, FieldRole.CONSTANT),  # the reward for lowering `potential` by 1
    "width": (np.int32, FieldRole.CONSTANT),
    "height": (np.int32, FieldRole.CONSTANT),
    "layer_size": (np.int32, FieldRole.CONSTANT),  # see `grid.Layer`
    "reach": (np.int32, FieldRole.CONSTANT),
    "carriers": (np.int32, FieldRole.CONSTANT),
    "max_cycles": (np.int32, FieldRole.CONSTANT),
    "goal_x": (np.int32, FieldRole.CONSTANT),
    "goal_y": (np.int32, FieldRole.CONSTANT),
    "table_start": (np.uint32, FieldRole.CONSTANT),  # the table's cell at reset
    "plate_x": (np.int16, FieldRole.CONSTANT),
    "plate_y": (np.int16, FieldRole.CONSTANT),
    "gate_x": (np.int16, FieldRole.CONSTANT),  # of the gate's middle
    "gate_y": (np.int16, FieldRole.CONSTANT),
    "gate_radius": (np.int16, FieldRole.CONSTANT),  # no cell of the gate is farther from its middle
    "signals": (np.uint8, FieldRole.CONSTANT),  # the number of signals, excluding silence
    "view_radius": (np.uint8, FieldRole.CONSTANT),
    "sensor_range": (np.int16, FieldRole.CONSTANT),
    "signal_range": (np.int16, FieldRole.CONSTANT),
    "signal_dropout": (np.int32, FieldRole.CONSTANT),  # out of DROPOUT_SCALE
    # In a list of levels, only this many of the world's ROBOT, VIEW and TABLE records are valid.
    "robot_count": (np.int16, FieldRole.CONSTANT),
    "table_count": (np.uint8, FieldRole.CONSTANT),
    "table_index": (np.int8, FieldRole.CONSTANT),  # 0; `read_observation` sets it as in a VIEW
    "shape_index": (np.int16, FieldRole.CONSTANT),  # in `WorldSettings.variants_by_shape`
    "observation_size": (np.int16, FieldRole.CONSTANT),  # before any padding
    "action_signals": (np.uint8, FieldRole.CONSTANT),  # the largest `signals` in a list of levels
    "has_individual_reward": (np.bool_, FieldRole.CONSTANT),
    "has_gate_block": (np.bool_, FieldRole.CONSTANT),  # `read_observation` sets `has_gate` from it
    "has_tables_block": (np.bool_, FieldRole.CONSTANT),  # in observations
    "has_senders_block": (np.bool_, FieldRole.CONSTANT),
    "has_scouts": (np.bool_, FieldRole.CONSTANT),
    "has_gate": (np.bool_, FieldRole.CONSTANT),
    "uses_path_lengths": (np.bool_, FieldRole.CONSTANT),  # in the reward, instead of distances
    "has_options": (np.bool_, FieldRole.CONSTANT),  # whether `apply_optional_rules` must run
    "table_x": (np.int32, FieldRole.STATE),
    "table_y": (np.int32, FieldRole.STATE),
    "lifted": (np.bool_, FieldRole.STATE),
    "through": (np.bool_, FieldRole.STATE),  # whether the table has been in the gate
    "potential": (np.int32, FieldRole.DERIVED),  # the dense reward's work left, times `carriers`
    "max_path_length": (np.int32, FieldRole.DERIVED),  # `potential` clips `path_length` to this
    "out_of_reach_count": (np.int32, FieldRole.DERIVED),
    "held": (np.bool_, FieldRole.DERIVED),
    "gate_open": (np.bool_, FieldRole.DERIVED),
    "delivered": (np.bool_, FieldRole.DERIVED),
    "tick": (np.int32, FieldRole.COUNTER),
    # The last tick in which a tie-break decided a step, or a signal was subject to dropout. Both
    # depend on `tick`, so a sequence of ticks that contains one is not a cycle.
    "last_conflict_tick": (np.int32, FieldRole.COUNTER),
    "truncated": (np.bool_, FieldRole.COUNTER),  # follows from `tick`
    "reward": (np.float64, FieldRole.SCRATCH),  # of the last tick
    "steps": (np.int32, FieldRole.SCRATCH),  # the number of robots that stepped in the last tick
    "collisions": (np.int32, FieldRole.SCRATCH),  # the number that collided
}
ROBOT_FIELDS: Fields = {
    "scout": (np.bool_, FieldRole.CONSTANT),  # whether it senses the goal
    "cell": (np.uint32, FieldRole.STATE),
    "heading": (np.uint8, FieldRole.STATE),
    "signal": (np.uint8, FieldRole.STATE),  # sent in the last tick
    "x": (np.int32, FieldRole.DERIVED),
    "y": (np.int32, FieldRole.DERIVED),
    "obstacles": (np.uint8, FieldRole.DERIVED),  # bit d: the neighbour in direction d is blocked
    "robots": (np.uint8, FieldRole.DERIVED),  # bit d: the neighbour in direction d is a robot
    "heard": (np.int32, FieldRole.DERIVED),  # bit s - 1: another robot sent signal s
    "path_length": (np.uint16, FieldRole.DERIVED),  # to within reach of the table
    "in_reach": (np.bool_, FieldRole.DERIVED),
    "target": (np.int32, FieldRole.SCRATCH),  # the cell that it may still move to; negative if none
    "in_conflict": (np.bool_, FieldRole.SCRATCH),  # whether another robot had the same `target`
    "stepped": (np.bool_, FieldRole.SCRATCH),
    "collided": (np.bool_, FieldRole.SCRATCH),
}
TABLE_FIELDS: Fields = {
    name: WORLD_FIELDS[name]
    for name in (
        *("shaping", "carriers", "table_start", "table_x", "table_y", "lifted", "held"),
        *("potential", "max_path_length", "delivered"),
        "out_of_reach_count",  # the robots that are not assigned to this table
    )
}
VIEW_FIELDS: Fields = {
    "assignment": (np.int8, FieldRole.DERIVED),  # the nearest table within reach, or NO_TABLE
    "table_index": (np.int8, FieldRole.DERIVED),  # the nearest sensed table, or NO_TABLE
    # Of the table `table_index`. With NO_TABLE they are the robot's own position, and False.
    "table_x": (np.int32, FieldRole.DERIVED),
    "table_y": (np.int32, FieldRole.DERIVED),
    "lifted": (np.bool_, FieldRole.DERIVED),
    "held": (np.bool_, FieldRole.DERIVED),
    "path_length_sum": (np.int32, FieldRole.DERIVED),  # over the tables, for individual rewards
}
TABLE, VIEW = make_record_dtype(TABLE_FIELDS), make_record_dtype(VIEW_FIELDS)
is_same_table_state = compile_state_comparison(TABLE_FIELDS)
WORLD, ROBOT = make_record_dtype(WORLD_FIELDS), make_record_dtype(ROBOT_FIELDS)
is_same_world_state = compile_state_comparison(WORLD_FIELDS)
is_same_robot_state = compile_state_comparison(ROBOT_FIELDS)
