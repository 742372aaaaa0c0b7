"""The longer primitives that take no time: turns, memory and signals.

All but the test `is_called` return True, so that the interpreter continues with the next node.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ....core.compiler.jit import inlined
from ....core.compiler.lanes import bit_length, cast, where
from ....envs.transport.grid import (
    DIRECTION,
    LEFT,
    N_DIRECTIONS,
    compute_bearing,
    compute_distance,
    has_direction,
    to_direction,
)
from .directions import replace_heading
from .state import Robot, Selection, compute_offset_beside_table, has_table


@inlined
def _face_offset(robot: Robot, dx: Any, dy: Any, enabled: Any) -> bool:
    """Where `enabled`, face the direction nearest in angle to (`dx`, `dy`), unless it is (0, 0)."""
    turns = robot.active & enabled & (dx | dy != 0)
    robot.state.bearing = where(turns, compute_bearing(dx, dy), robot.state.bearing)
    return True


def turn_front(robot: Robot) -> bool:
    dx, dy = compute_offset_beside_table(robot, robot.state.bearing, 2)
    return _face_offset(robot, dx, dy, has_table(robot.state))


@inlined
def _is_table_blocked(robot: Robot, direction: Any) -> Any:
    """Whether the robot sees an obstacle next to the table in `direction`."""
    dx, dy = compute_offset_beside_table(robot, direction, 1)
    return (compute_distance(dx, dy) == 1) & has_direction(
        robot.body.obstacles, to_direction(dx, dy)
    )


def turn_clear(robot: Robot) -> bool:
    """Make the smallest turn, up to 90 degrees, after which the table is not blocked."""
    bearing = robot.state.bearing
    side = where(bearing & LEFT != 0, -1, 1)
    turn = where(_is_table_blocked(robot, bearing - side), 2 * side, -side)
    turn = where(_is_table_blocked(robot, bearing + side), turn, side)
    turns = robot.active & has_table(robot.state) & _is_table_blocked(robot, bearing)
    robot.state.bearing = where(turns, replace_heading(bearing, bearing + turn), bearing)
    return True


def turn_plate(robot: Robot) -> bool:
    world, body = robot.world, robot.body
    return _face_offset(robot, world.plate_x - body.x, world.plate_y - body.y, world.has_gate)


@inlined
def _face_gate_from(robot: Robot, x: Any, y: Any, enabled: Any) -> bool:
    world = robot.world
    enabled &= world.has_gate & ~world.through
    return _face_offset(robot, world.gate_x - x, world.gate_y - y, enabled)


def turn_gate(robot: Robot) -> bool:
    return _face_gate_from(robot, robot.body.x, robot.body.y, robot.active)


def turn_carry_gate(robot: Robot) -> bool:
    return _face_gate_from(robot, robot.table.table_x, robot.table.table_y, has_table(robot.state))


def turn_sender(robot: Robot) -> bool:
    return _face_offset(robot, robot.state.sender_dx, robot.state.sender_dy, robot.active)


def make_selection_setter(selection: Selection) -> Callable[[Robot], bool]:
    value = selection.value

    def set_selection(robot: Robot) -> bool:
        robot.state.selection = where(robot.active, value, robot.state.selection)
        return True

    return set_selection


def set_flag(robot: Robot) -> bool:
    robot.state.flag |= robot.active
    return True


def clear_flag(robot: Robot) -> bool:
    robot.state.flag &= ~robot.active
    return True


def remember_heading(robot: Robot) -> bool:
    state = robot.state
    state.remembered = where(robot.active, (state.bearing & DIRECTION) + 1, state.remembered)
    return True


def turn_remembered(robot: Robot) -> bool:
    state = robot.state
    turns = robot.active & (state.remembered > 0)
    state.bearing = where(turns, state.remembered - 1, state.bearing)
    return True


def send_signal(robot: Robot) -> bool:
    robot.state.signal = where(robot.active, min(robot.state.signal_count, 1), robot.state.signal)
    return True


@inlined
def _send_direction(robot: Robot, enabled: Any, bearing: Any) -> bool:
    """Send the heading of `bearing`. With under 8 signals, adjacent directions share one."""
    count = min(robot.state.signal_count, N_DIRECTIONS)
    signal = ((bearing & DIRECTION) * count >> 3) + 1
    robot.state.signal = where(enabled & (count > 0), signal, robot.state.signal)
    return True


def signal_heading(robot: Robot) -> bool:
    return _send_direction(robot, robot.active, robot.state.bearing)


def signal_carry(robot: Robot) -> bool:
    world, table = robot.world, robot.table
    carry = compute_bearing(world.goal_x - table.table_x, world.goal_y - table.table_y)
    return _send_direction(robot, robot.active & robot.body.scout & has_table(robot.state), carry)


@inlined
def _get_table_signal(robot: Robot) -> Any:
    """Return the table's index plus 1, capped at the last signal; 0 if there is no table."""
    return min(robot.state.table_index + 1, robot.state.signal_count)


def signal_table(robot: Robot) -> bool:
    state = robot.state
    state.signal = where(robot.active & has_table(state), _get_table_signal(robot), state.signal)
    return True


def is_called(robot: Robot) -> Any:
    """Whether it hears a signal lower than its table's, or any signal if it has no table."""
    lower_signals = (1 << max(_get_table_signal(robot) - 1, 0)) - 1
    return robot.body.heard & where(has_table(robot.state), lower_signals, -1) != 0


def turn_heard(robot: Robot) -> bool:
    """Face the first direction for which `signal_heading` sends the lowest signal heard."""
    heard, count = robot.body.heard & 0xFF, max(1, min(robot.state.signal_count, N_DIRECTIONS))
    lowest = bit_length(heard & -heard) - 1
    direction = cast((N_DIRECTIONS * lowest + count - 1) / count, np.int32)
    robot.state.bearing = where(robot.active & (heard != 0), direction, robot.state.bearing)
    return True
