"""The state that a robot's program keeps between ticks."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from ....core.arrays import Array, Record
from ....core.compiler.jit import inlined
from ....core.records import FieldRole, Fields, compile_state_comparison, make_record_dtype
from ....core.streams import Purpose, derive_key
from ....envs.transport.grid import DIRECTION, Action, to_step
from ....envs.transport.records import NO_TABLE

PROGRAM_FIELDS: Fields = {
    "state": (np.uint64, FieldRole.STATE),  # of the robot's random stream
    "tree_start": (np.int32, FieldRole.STATE),  # the running tree's first row in the jump table
    # The last jump. Between ticks only its row remains: where to resume, from `tree_start`.
    "jump": (np.int32, FieldRole.STATE),
    "column": (np.int32, FieldRole.SCRATCH),  # the index of this tick's entry in that first row
    "homing_start": (np.int32, FieldRole.CONSTANT),  # the homing tree's first row
    "herding_start": (np.int32, FieldRole.CONSTANT),
    "herding": (np.bool_, FieldRole.DERIVED),  # whether `tree_start` is `herding_start`
    "homing_ticks_left": (np.int32, FieldRole.COUNTER),  # until `switch_after` ends homing
    "bearing": (np.uint8, FieldRole.STATE),  # the heading, and the side of the last target
    "has_heading": (np.bool_, FieldRole.CONSTANT),  # whether it has read its first heading
    # For IF-STUCK:
    "min_distance": (np.int32, FieldRole.STATE),  # the smallest remaining distance so far
    "stall_ticks": (np.uint8, FieldRole.STATE),  # since that last fell, up to STUCK_AFTER
    # For FOLLOW-WALL:
    "target_heading": (np.uint8, FieldRole.STATE),  # the heading at its last call
    "detour": (np.int8, FieldRole.STATE),  # its clockwise rotation from that, in 45 degrees
    "reversal_count": (np.uint8, FieldRole.STATE),  # how often it has changed sides
    # For IF-STILL:
    "position": (np.int32, FieldRole.STATE),  # the offset to a landmark, packed into one integer
    "still": (np.bool_, FieldRole.SCRATCH),  # whether `position` is unchanged since the last tick
    "flag": (np.bool_, FieldRole.STATE),
    "remembered": (np.uint8, FieldRole.STATE),  # a heading plus 1, or 0 for none
    "signal": (np.uint8, FieldRole.SCRATCH),  # what the robot sends with this tick's move
    # Of the action space. In a list of levels, it may exceed `world.signals`.
    "signal_count": (np.uint8, FieldRole.CONSTANT),
    # These stay 0 unless the settings have `is_extended`; see perception.py.
    "selection": (np.uint8, FieldRole.STATE),  # a `Selection`
    "table_index": (np.int8, FieldRole.STATE),  # of the selected table, or NO_TABLE
    "has_surplus": (np.bool_, FieldRole.DERIVED),  # whether it has more robots than it needs
    "sender_dx": (np.int16, FieldRole.DERIVED),  # to the nearest sender of the lowest signal heard
    "sender_dy": (np.int16, FieldRole.DERIVED),
}
PROGRAM_STATE = make_record_dtype(PROGRAM_FIELDS)
is_same_program_state = compile_state_comparison(PROGRAM_FIELDS)
NEVER = 2**31 - 1
STUCK_AFTER = 3


class Selection(IntEnum):
    """The rule by which a robot selects its table among those that it senses."""

    NEAREST = 0
    LARGEST = 1
    SMALLEST = 2
    BUSIEST = 3


def _describe_table(state: Record) -> str:
    index = "none" if state["table_index"] == NO_TABLE else state["table_index"]
    return f"{index}, selects {Selection(state['selection']).name.lower()}"


def _describe_wall_side(state: Record) -> str:
    if not state["detour"]:
        return "none"
    side = "left" if state["detour"] > 0 else "right"
    return f"{side}, wants {Action((state['target_heading'] & DIRECTION) + 1).name}"


MEMORY_FORMATTERS: dict[str, Callable[[Record], str]] = {
    "stuck": lambda state: "yes" if state["stall_ticks"] == STUCK_AFTER else "no",
    "still": lambda state: "yes" if state["still"] else "no",
    "wall": _describe_wall_side,
    "flag": lambda state: "set" if state["flag"] else "clear",
    "remembered": lambda state: Action(state["remembered"]).name.replace("STAY", "none"),
    "table": _describe_table,
}
"""By name, a function that formats one part of a program state for the viewer."""


class Robot(NamedTuple):
    """The argument of a built-in primitive, which may read only what the robot observes."""

    state: Record
    world: Record
    table: Record
    """The robot's table: its VIEW, or `world`, which has the same fields."""
    body: Record
    active: Any
    """The mask of the lanes that run the primitive. It must not change the others' state."""


@inlined
def get_table_offset(robot: Robot) -> tuple[Any, Any]:
    return robot.table.table_x - robot.body.x, robot.table.table_y - robot.body.y


@inlined
def compute_offset_beside_table(robot: Robot, direction: Any, distance: int) -> tuple[Any, Any]:
    """Return the offset to the cell that is `distance` steps from the table in `direction`."""
    dx, dy = to_step(direction & DIRECTION)
    table_dx, table_dy = get_table_offset(robot)
    return table_dx + distance * dx, table_dy + distance * dy


@inlined
def has_table(state: Record) -> Any:
    """Whether the robot senses a table. If not, the table's offset is (0, 0)."""
    return state.table_index != NO_TABLE


@inlined
def start_program(state: Record, seed: Any, robot_id: Any, trees: Array, switch_after: Any) -> None:
    """Initialize a zeroed `state`. `trees` holds the first rows of the two phases' trees."""
    state.state = derive_key(derive_key(seed, Purpose.POLICY.value), robot_id)
    state.tree_start, state.homing_start, state.herding_start = trees[0], trees[0], trees[1]
    state.herding = trees[0] == trees[1]
    state.homing_ticks_left, state.min_distance = switch_after, NEVER
