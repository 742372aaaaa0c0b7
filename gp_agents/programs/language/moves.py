"""The longer move primitives. Each returns the set of directions that it accepts."""

from typing import Any

import numpy as np

from ....core.compiler.jit import inlined
from ....core.compiler.lanes import cast, where
from ....core.streams import draw_integer
from ....envs.transport.grid import (
    DIRECTION,
    N_DIRECTIONS,
    compute_distance,
    has_direction,
    to_direction,
)
from .directions import (
    ANY_DIRECTION,
    count_turns_to,
    find_steps_adjacent_to,
    prefers_left,
    replace_heading,
    rotate_directions,
)
from .state import Robot, compute_offset_beside_table, get_table_offset

_MIN_DETOUR_LIMIT, _MAX_DETOUR_LIMIT = 4, 7
"""FOLLOW-WALL changes sides when its detour exceeds a limit in this range, in 45 degrees."""


def avoid(robot: Robot) -> Any:
    """Accept the first empty cell clockwise from the heading."""
    empty = ~(robot.body.obstacles | robot.body.robots) & ANY_DIRECTION
    # Duplicating the byte makes the directions wrap from north-west to north.
    from_heading = (empty | empty << N_DIRECTIONS) & -(1 << (robot.state.bearing & DIRECTION))
    first = from_heading & -from_heading
    return first | first >> N_DIRECTIONS


def move_randomly(robot: Robot) -> Any:
    """Accept one direction, drawn from the robot's random stream."""
    stream_state = robot.state.state
    direction = cast(draw_integer(robot.state, N_DIRECTIONS), np.int32)
    robot.state.state = where(robot.active, robot.state.state, stream_state)
    return 1 << direction


def huddle(robot: Robot) -> Any:
    """Accept the empty cells within 1 of the table; if none, any empty cell from farther out."""
    dx, dy = get_table_offset(robot)
    empty = ~(robot.body.obstacles | robot.body.robots)
    adjacent = find_steps_adjacent_to(dx, dy) & empty
    return where((adjacent != 0) | (compute_distance(dx, dy) <= 1), adjacent, empty)


def make_room(robot: Robot) -> Any:
    """Within 1 of the table, stay unless blocking another robot. From farther out, step in."""
    dx, dy = get_table_offset(robot)
    distance, free, robots = compute_distance(dx, dy), ~robot.body.obstacles, robot.body.robots
    near_table = find_steps_adjacent_to(dx, dy)
    adjacent = near_table & free & ~robots
    off_centre = adjacent & ~where(distance == 1, 1 << to_direction(dx, dy), 0)
    is_blocking = (distance == 0) | (robots & ~near_table != 0)
    inside = where(is_blocking, where(off_centre != 0, off_centre, adjacent), 0)
    outside = where(
        adjacent != 0, adjacent, where(near_table & free != 0, near_table & free, free & ~robots)
    )
    return where(distance <= 1, inside, outside)


@inlined
def _find_claimed_directions(robots: Any, heading: Any) -> Any:
    """Return the side cells that the neighbours `robots` enter if all step along `heading`."""
    neighbours = rotate_directions(robots, heading)
    straight = neighbours >> 1 & 0b00000110 | neighbours << 1 & 0b11000000
    diagonal = neighbours >> 2 & 0b00000010 | neighbours << 2 & 0b10000000
    return rotate_directions(where(heading & 1 == 0, straight, diagonal), -heading)


def escort(robot: Robot) -> Any:
    """Accept the cells within 1 of the table's position after a step along the heading."""
    heading = robot.state.bearing & DIRECTION
    dx, dy = compute_offset_beside_table(robot, heading, 1)
    free, claimed = ~robot.body.obstacles, _find_claimed_directions(robot.body.robots, heading)
    adjacent = find_steps_adjacent_to(dx, dy) & free
    fallback = where(adjacent != 0, adjacent, free & ~claimed)
    return where(
        (adjacent & ~claimed != 0) | (compute_distance(dx, dy) <= 1), adjacent & ~claimed, fallback
    )


@inlined
def _count_turns_to_free(obstacles: Any, start: Any, side: Any) -> Any:
    """Count the 45-degree turns from `start` to a free cell; `side` is 1 (right) or -1 (left)."""
    right, left = count_turns_to(~obstacles, start)
    return where((side < 0) & (right > 0), left, max(right, 0))


def follow_wall(robot: Robot) -> Any:
    """Run the Pledge algorithm: sum the turns that a wall forces, and leave the wall at zero.

    The program sets the target heading before each call. `state.detour` is the last step's
    rotation from that heading, and its sign is the side to which the robot turned.
    """
    state, obstacles, robots = robot.state, robot.body.obstacles, robot.body.robots
    target_heading = state.bearing & DIRECTION
    drift = (target_heading - state.target_heading + 4 & DIRECTION) - 4
    is_new_wall = (state.detour == 0) | (abs(drift) > 1)
    right, left = count_turns_to(~obstacles, target_heading)
    side = where(
        where(is_new_wall, prefers_left(state.bearing, right, left), state.detour < 0), -1, 1
    )

    # Rotate back as far as a corner of the wall would allow, then away until a cell is free.
    last_direction = state.target_heading + state.detour
    back_rotation = 1 + (
        (last_direction & 1 != 0) & ~has_direction(obstacles, last_direction - side & DIRECTION)
    )
    rotation = where(is_new_wall, 0, max(side * (state.detour - drift) - back_rotation, 0))
    rotation += _count_turns_to_free(obstacles, target_heading + side * rotation, side)

    # Past the detour limit, follow the wall on the other side, and raise the limit.
    reversals = where(state.stall_ticks == 0, 0, state.reversal_count)
    reverses = ~is_new_wall & (rotation > _MIN_DETOUR_LIMIT + reversals)
    detour = where(
        reverses, -side * _count_turns_to_free(obstacles, target_heading, -side), side * rotation
    )
    reversals = where(
        reverses,
        where(_MIN_DETOUR_LIMIT + reversals < _MAX_DETOUR_LIMIT, reversals + 1, 0),
        reversals,
    )

    direction = target_heading + detour & DIRECTION
    state.reversal_count = where(robot.active, reversals, state.reversal_count)
    state.detour = where(robot.active, detour, state.detour)
    state.target_heading = where(robot.active, target_heading, state.target_heading)
    state.bearing = where(robot.active, replace_heading(state.bearing, direction), state.bearing)
    # Step after a robot in that cell, unless the last move failed.
    return where(
        has_direction(robots, direction) & state.still, ~(obstacles | robots), 1 << direction
    )
