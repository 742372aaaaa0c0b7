"""A robot's private map: the cells that it has observed, and inferences about the others."""

from typing import Any

import numpy as np

from ....core.arrays import Array, Record
from ....core.compiler.jit import helper, inlined
from ....envs.transport.grid import N_DIRECTIONS, has_direction, to_step

UNSEEN, FREE, BLOCKED = 0, 1, 2
"""A cell's content, in the low bits of its map entry. The high bits count recorded failures."""
_CONTENT_MASK, _FAILURE_UNIT = 3, 4
IMPASSABLE = 0
"""What `estimate_entry_cost` returns for an obstacle."""

_WALL_LENGTH = 3  # this many collinear obstacles are assumed to be part of a long wall
_EDGE_LENGTH = 5  # and this many, where there are no walls, to be the grid's edge
_UNSEEN_DOOR_COST = 5  # of assuming a door in such a wall
_FAILURE_COST = 3
_DEAD_END_COST = 80  # of a cell with no room for the carriers, which would trap the table


@inlined
def to_map_index(level: Record, x: Any, y: Any) -> Any:
    """Return the index of cell (`x`, `y`) in a map.

    A robot does not know its absolute start position, so its coordinates may be negative. They wrap
    around, and the map is large enough that no two cells of one grid share an index.
    """
    return np.uint64((y * level.map_stride + x) & (level.map_size - 1))


@inlined
def get_cell_content(level: Record, cells: Array, x: Any, y: Any) -> Any:
    return cells[to_map_index(level, x, y)] & _CONTENT_MASK


@inlined
def _set_cell_content(level: Record, cells: Array, x: Any, y: Any, content: int) -> None:
    cells[to_map_index(level, x, y)] += content - get_cell_content(level, cells, x, y)


@inlined
def record_failure(level: Record, cells: Array, x: Any, y: Any) -> None:
    """Record that the team could not move the table onto cell (`x`, `y`).

    Each failure raises the cell's cost. So the team routes around a gap that is too narrow, and
    robots whose maps give conflicting paths eventually agree.
    """
    if cells[to_map_index(level, x, y)] + _FAILURE_UNIT < 256:
        cells[to_map_index(level, x, y)] += _FAILURE_UNIT


@helper
def clear_map(robot: Record, cells: Array) -> None:
    for i in range(len(cells)):
        cells[i] = UNSEEN
    robot.west = robot.east = robot.x
    robot.north = robot.south = robot.y
    robot.wall_columns = robot.wall_rows = 0


@inlined
def _extend_bounds(robot: Record, x: Any, y: Any) -> None:
    robot.west, robot.east = min(robot.west, x), max(robot.east, x)
    robot.north, robot.south = min(robot.north, y), max(robot.south, y)


@helper
def _extend_bounds_to_landmarks(level: Record, robot: Record) -> None:
    _extend_bounds(robot, robot.x, robot.y)
    _extend_bounds(robot, robot.table_x, robot.table_y)
    if robot.knows_goal:
        _extend_bounds(robot, robot.goal_x, robot.goal_y)
    if level.has_gate:
        _extend_bounds(robot, robot.plate_x, robot.plate_y)
        _extend_bounds(robot, robot.gate_x, robot.gate_y)


@inlined
def get_search_bounds(level: Record, robot: Record) -> tuple[int, int, int, int]:
    """Return west, north, east and south: the known area plus a margin, within the grid's size."""
    margin = level.map_margin
    return (
        max(robot.west - margin, min(robot.west, robot.east - level.width + 1)),
        max(robot.north - margin, min(robot.north, robot.south - level.height + 1)),
        min(robot.east + margin, max(robot.east, robot.west + level.width - 1)),
        min(robot.south + margin, max(robot.south, robot.north + level.height - 1)),
    )


@helper
def _is_in_wall(
    level: Record, cells: Array, x: int, y: int, dx: int, dy: int, min_length: int
) -> bool:
    length = 1
    for sign in (-1, 1):
        steps = sign
        while length < min_length and (
            get_cell_content(level, cells, x + steps * dx, y + steps * dy) == BLOCKED
        ):
            length, steps = length + 1, steps + sign
    return length >= min_length


@helper
def _record_cell(level: Record, robot: Record, cells: Array, x: int, y: int, blocked: bool) -> None:
    if level.has_gate:
        gate_distance = abs(x - robot.gate_x) + abs(y - robot.gate_y)
        if blocked and gate_distance <= 1 and not robot.gate_open:
            return  # a closed gate is observed as an obstacle, but will open
        if not blocked and gate_distance > 1:
            robot.gate_not_in_column |= x == robot.gate_x
            robot.gate_not_in_row |= y == robot.gate_y
    is_new_obstacle = blocked and get_cell_content(level, cells, x, y) != BLOCKED
    _set_cell_content(level, cells, x, y, BLOCKED if blocked else FREE)
    if is_new_obstacle and level.has_rooms:
        robot.wall_columns |= _is_in_wall(level, cells, x, y, 0, 1, _WALL_LENGTH) << (x & 63)
        robot.wall_rows |= _is_in_wall(level, cells, x, y, 1, 0, _WALL_LENGTH) << (y & 63)


@helper
def infer_grid_edges(level: Record, robot: Record, cells: Array) -> None:
    """If the robot is beside an edge of the grid, extend the known area to the opposite edge."""
    if level.has_rooms or level.has_gate or not level.is_generated:
        return
    for direction in range(0, N_DIRECTIONS, 2):
        dx, dy = to_step(direction)
        x, y = robot.x + dx, robot.y + dy
        is_known = robot.west <= x <= robot.east and robot.north <= y <= robot.south
        is_blocked = has_direction(robot.obstacles, direction)
        if is_blocked and not is_known and _is_in_wall(level, cells, x, y, dy, dx, _EDGE_LENGTH):
            _extend_bounds(robot, x - dx * level.width, y - dy * level.height)


@inlined
def _deduce_gate_wall(robot: Record) -> None:
    """Infer the wall's orientation: the plate, table and robots start on one side of it."""
    plate_x, plate_y = robot.plate_x - robot.gate_x, robot.plate_y - robot.gate_y
    if robot.tick == 0:
        for x, y in ((robot.x, robot.y), (robot.table_x, robot.table_y)):
            robot.gate_not_in_column |= (x - robot.gate_x) * plate_x <= 0
            robot.gate_not_in_row |= (y - robot.gate_y) * plate_y <= 0
    if robot.knows_goal:
        robot.gate_not_in_column |= (robot.goal_x - robot.gate_x) * plate_x >= 0
        robot.gate_not_in_row |= (robot.goal_y - robot.gate_y) * plate_y >= 0


@inlined
def knows_gate_wall(level: Record, robot: Record) -> Any:
    return level.is_generated and robot.gate_not_in_column != robot.gate_not_in_row


@helper
def update_map(level: Record, robot: Record, cells: Array, observation: Array) -> None:
    """Record the cells of the current `observation` in the map `cells`."""
    _extend_bounds_to_landmarks(level, robot)
    # The known area exceeds the grid only if dead reckoning has failed.
    is_lost = robot.east - robot.west > level.width or robot.south - robot.north > level.height
    if is_lost or not level.uses_memory:
        robot.knows_goal &= robot.is_scout or not is_lost
        clear_map(robot, cells)
        _extend_bounds_to_landmarks(level, robot)
    if level.has_gate:
        _deduce_gate_wall(robot)
    if level.view_radius > 1:
        index = level.window_start
        for y in range(robot.y - level.view_radius, robot.y + level.view_radius + 1):
            for x in range(robot.x - level.view_radius, robot.x + level.view_radius + 1):
                _record_cell(level, robot, cells, x, y, observation[index] > 0.5)
                index += 1
    for direction in range(N_DIRECTIONS):
        dx, dy = to_step(direction)
        is_blocked = has_direction(robot.obstacles, direction)
        _record_cell(level, robot, cells, robot.x + dx, robot.y + dy, is_blocked)
    _set_cell_content(level, cells, robot.x, robot.y, FREE)
    _set_cell_content(level, cells, robot.table_x, robot.table_y, FREE)
    if robot.knows_goal:
        _set_cell_content(level, cells, robot.goal_x, robot.goal_y, FREE)


@inlined
def estimate_entry_cost(level: Record, robot: Record, cells: Array, x: Any, y: Any) -> Any:
    """Estimate the ticks to enter (`x`, `y`). An unseen cell counts as free unless in a wall."""
    content = get_cell_content(level, cells, x, y)
    if content != UNSEEN:
        return 1 if content == FREE else IMPASSABLE
    if knows_gate_wall(level, robot):
        dx, dy = x - robot.gate_x, y - robot.gate_y
        across, along = (dx, dy) if robot.gate_not_in_row else (dy, dx)
        if across == 0:
            return 1 if abs(along) <= 1 else IMPASSABLE
    in_wall = has_direction(robot.wall_columns, x & 63) | has_direction(robot.wall_rows, y & 63)
    return _UNSEEN_DOOR_COST if in_wall else 1


@inlined
def estimate_table_cost(level: Record, cells: Array, x: Any, y: Any) -> Any:
    """Estimate the table's additional cost of cell (`x`, `y`), beyond `estimate_entry_cost`."""
    spare_cells = (2 * level.reach + 1) ** 2 - level.carriers
    if spare_cells < N_DIRECTIONS:
        for direction in range(N_DIRECTIONS):
            dx, dy = to_step(direction)
            spare_cells -= get_cell_content(level, cells, x + dx, y + dy) == BLOCKED
    failures = cells[to_map_index(level, x, y)] // _FAILURE_UNIT
    return _FAILURE_COST * failures + _DEAD_END_COST * (spare_cells < 0)


@inlined
def find_gate_cell(level: Record, robot: Record, x: Any, y: Any) -> tuple[Any, Any]:
    """Return the known gate cell that is nearest to (`x`, `y`)."""
    gate_x, gate_y = robot.gate_x, robot.gate_y
    if not knows_gate_wall(level, robot):
        return gate_x, gate_y
    if robot.gate_not_in_row:
        return gate_x, min(max(y, gate_y - 1), gate_y + 1)
    return min(max(x, gate_x - 1), gate_x + 1), gate_y
