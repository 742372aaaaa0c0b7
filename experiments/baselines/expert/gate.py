"""Getting the table through the gate.

If the table can be carried without robot 0, that robot is the keeper: it goes to the plate and
stays. If not, the team carries the table up to the gate, an opener goes to the plate, and a
holder steps into the gate, which keeps it open until all have come through.
"""

from typing import Any

from ....core.arrays import Record
from ....core.compiler.jit import helper, inlined
from ....envs.transport.grid import compute_distance, has_direction, to_direction
from .mapping import find_gate_cell, knows_gate_wall

_STALL_TIMEOUT = 6  # ticks


@inlined
def _has_keeper(level: Record) -> Any:
    return level.carriers < level.n_robots


@inlined
def measure_gate_distance(robot: Record, x: Any, y: Any) -> Any:
    return compute_distance(x - robot.gate_x, y - robot.gate_y)


@inlined
def is_waiting_at_gate(level: Record, robot: Record) -> Any:
    """Whether the table's next step, `step_x` and `step_y`, leads into the closed gate."""
    x, y = robot.table_x + robot.step_x, robot.table_y + robot.step_y
    return level.has_gate and not robot.gate_open and find_gate_cell(level, robot, x, y) == (x, y)


@helper
def check_closed_gate(level: Record, robot: Record, is_carrying: Any) -> None:
    """Become the opener if the gate blocks the table or, once the table is through, the robot."""
    if not level.has_gate or _has_keeper(level):
        return
    if is_carrying:
        is_blocked = robot.robot_id == 0 and robot.held and is_waiting_at_gate(level, robot)
    else:
        # The map holds every adjacent obstacle except the gate, so a blocked step is the gate.
        has_step = robot.step_x != 0 or robot.step_y != 0
        direction = to_direction(robot.step_x, robot.step_y)
        is_blocked = has_step and has_direction(robot.obstacles, direction)
    if is_blocked and not robot.gate_open:
        robot.is_opener = robot.is_leaving_table = robot.is_going_to_plate = True


@helper
def should_go_to_plate(level: Record, robot: Record) -> Any:
    """Whether the robot is the keeper, or an opener while the gate is still closed."""
    if not level.has_gate or not level.uses_keeper:
        return False
    if _has_keeper(level):
        return robot.robot_id == 0
    robot.is_going_to_plate &= not robot.gate_open
    robot.is_opener &= robot.is_going_to_plate or not robot.held
    return robot.is_going_to_plate


@helper
def should_hold_gate(level: Record, robot: Record) -> Any:
    """Whether the robot should stand in the gate, which keeps it open for the others."""
    if not level.has_gate or _has_keeper(level) or robot.is_opener or not robot.lifted:
        return False
    x, y = find_gate_cell(level, robot, robot.table_x, robot.table_y)
    excess = compute_distance(x - robot.table_x, y - robot.table_y) - level.reach
    if robot.robot_id == 1 and excess <= 0:
        if not robot.through:  # waiting for the opener does not count as a stall
            robot.stall_ticks = 0
        if robot.stall_ticks < _STALL_TIMEOUT:
            return True
    # If the table stops just past the gate, a robot is locked out and has gone to the plate.
    # The gate may be out of reach, so a holder returns periodically to check on the table.
    retry_period = (
        2 * measure_gate_distance(robot, robot.plate_x, robot.plate_y) + 3 * _STALL_TIMEOUT
    )
    return robot.through and excess <= 2 and robot.unheld_ticks % retry_period >= _STALL_TIMEOUT


@helper
def choose_sidestep(level: Record, robot: Record) -> Any:
    """Return the move along the wall by which an opener leaves the table, or 0 for none.

    Moving straight to the plate would drag the table away from the gate.
    """
    robot.is_leaving_table &= robot.held and robot.is_going_to_plate
    if not (robot.is_leaving_table and knows_gate_wall(level, robot)):
        return 0
    if robot.gate_not_in_row:
        offset = robot.gate_x - robot.x
        dx, dy = int(offset > 1) - int(offset < -1), 1 if robot.plate_y > robot.gate_y else -1
    else:
        offset = robot.gate_y - robot.y
        dx, dy = 1 if robot.plate_x > robot.gate_x else -1, int(offset > 1) - int(offset < -1)
    direction = to_direction(dx, dy)
    return 0 if has_direction(robot.obstacles | robot.robots, direction) else direction + 1
