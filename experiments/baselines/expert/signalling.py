"""Broadcasts the goal's position, or the tables', to the team.

Scouts send the goal's offset from the table, one digit per tick, repeatedly. With k signals and
silence, the digits are in base k + 1: on a grid of 32, 8 signals take 4 ticks. All robots count
ticks, so all know the current digit's index, and all scouts send the same digit. If a
signal can be lost, silence is not a digit, so that a robot can discard an incomplete message.

With Strategy.CALL the sender's offset gives the position, and a message is one code: that a table
needs carriers, that it is held, or only that the sender has searched there. If there are more
codes than signals, the tick selects which codes the signals stand for.
"""

from typing import Any

from ....core.arrays import Array, Record
from ....core.compiler.jit import helper, inlined
from .exploration import mark_searched
from .sensing import read_offset

_INCOMPLETE = -1


@inlined
def _count_message_digits(level: Record, base: int) -> Any:
    digits, messages = 1, base
    while messages <= (2 * level.width - 1) * (2 * level.height - 1):
        digits, messages = digits + 1, messages * base
    return digits


@inlined
def _encode_goal(level: Record, robot: Record) -> Any:
    """Encode the goal's offset as a positive integer, so that silence is not a message."""
    column = robot.goal_x - robot.table_x + level.width - 1
    row = robot.goal_y - robot.table_y + level.height - 1
    return 1 + row * (2 * level.width - 1) + column


@inlined
def _decode_goal(level: Record, robot: Record) -> None:
    row, column = divmod(robot.message - 1, 2 * level.width - 1)
    if 0 <= row < 2 * level.height - 1:
        robot.goal_x = robot.message_x + column - level.width + 1
        robot.goal_y = robot.message_y + row - level.height + 1
        robot.knows_goal = True


@helper
def exchange_goal_digits(level: Record, robot: Record) -> Any:
    """Append the digit that was heard to the message, and return the signal to send."""
    if level.signals == 0 or not level.has_scouts or not level.uses_signals:
        return 0
    base = level.signals + 1 - level.first_digit
    length = _count_message_digits(level, base)
    digit = robot.tick % length
    if robot.is_scout:
        if digit == 0:
            robot.message = _encode_goal(level, robot) if robot.senses_table else _INCOMPLETE
        if robot.message == _INCOMPLETE:
            return 0
        return robot.message // base ** (length - 1 - digit) % base + level.first_digit
    if robot.message == _INCOMPLETE or robot.heard < level.first_digit:
        robot.message = _INCOMPLETE
    else:
        robot.message = robot.message * base + robot.heard - level.first_digit
    if digit == 0:
        _decode_goal(level, robot)
        robot.message = 0 if robot.senses_table else _INCOMPLETE
        robot.message_x, robot.message_y = robot.table_x, robot.table_y
    return 0


@inlined
def _compute_call_period(level: Record, tables: Array) -> Any:
    return 2 * len(tables) // level.signals + 1


@helper
def choose_call(level: Record, robot: Record, tables: Array) -> Any:
    """Return the signal of the lowest code that is true and that this tick has a signal for."""
    first_code = robot.tick % _compute_call_period(level, tables) * level.signals
    for code in range(first_code, min(first_code + level.signals, 2 * len(tables) + 1)):
        table = tables[code % len(tables)]
        if code == 2 * len(tables) or (table.is_sensed and table.held == (code >= len(tables))):
            return code - first_code + 1
    return 0


@helper
def receive_calls(
    level: Record, robot: Record, cells: Array, tables: Array, observation: Array
) -> None:
    """Update the searched cells and the estimates in `tables` from the block `senders`."""
    period = _compute_call_period(level, tables)
    for signal in range(level.signals):
        start = level.senders_start + 2 * signal
        dx, dy = read_offset(level, observation[start], observation[start + 1])
        if dx == 0 and dy == 0:
            continue
        mark_searched(level, cells, robot.x + dx, robot.y + dy)
        code = (robot.tick - 1) % period * level.signals + signal
        table = tables[code % len(tables)]
        if code < 2 * len(tables) and not table.is_sensed:
            table.table_x, table.table_y = robot.x + dx, robot.y + dy
            table.uncertainty = level.sensor_range
            table.is_located, table.delivered = code < len(tables), code >= len(tables)
            if table.delivered:
                robot.spare_until_tick = robot.tick + period
