"""The rules that keywords enable. Like those in `rules.py`, they compile for lanes too.

Fields of the world enable them, so one kernel serves every level, and the worlds of one batch may
differ. A rule is skipped if no lane needs it, and must change nothing in a lane that does not.
"""

from typing import Any

from ...core.arrays import Array, Record
from ...core.compiler.jit import inlined
from ...core.compiler.lanes import bit_length, to_lane_bitmask, where
from .flood import UNREACHABLE, flood_from_table, get_path_length
from .grid import Layer, compute_distance, get_gate_neighbours, is_gate, to_cell
from .spatial_index import select_nth_path_length


@inlined
def broadcast_signals(robots: Array) -> None:
    """Set each robot's `heard` to the signals that any other robot sent."""
    sent, sent_twice = 0, 0
    for i in range(len(robots)):
        robot = robots[i]
        robot.heard = where(robot.signal > 0, 1 << (robot.signal - 1 & 31), 0)  # its own signal
        sent_twice |= sent & robot.heard
        sent |= robot.heard
    for i in range(len(robots)):
        robots[i].heard = sent & ~robots[i].heard | sent_twice


@inlined
def update_gate(world: Record, robots: Array, cells: Array, origin: Any) -> None:
    """The gate is open while a robot is within 1 of the plate, or anything is in the gate."""
    to_gate = compute_distance(world.table_x - world.gate_x, world.table_y - world.gate_y)
    is_open = False
    for i in range(len(robots)):
        robot = robots[i]
        is_open |= compute_distance(robot.x - world.plate_x, robot.y - world.plate_y) <= 1
        to_gate = min(to_gate, compute_distance(robot.x - world.gate_x, robot.y - world.gate_y))
    if to_lane_bitmask(to_gate <= world.gate_radius + 1):  # usually nothing is next to the gate
        in_gate = is_gate(world, cells, origin, to_cell(world, world.table_x, world.table_y))
        world.through |= in_gate
        is_open |= in_gate
        for i in range(len(robots)):
            is_open |= is_gate(world, cells, origin, robots[i].cell)
        for i in range(len(robots)):
            gate_directions = get_gate_neighbours(world, cells, origin, robots[i].cell)
            robots[i].obstacles |= where(is_open, 0, gate_directions)
    world.gate_open = is_open & world.has_gate


@inlined
def _measure_paths(world: Record, table: Record, index: int, robots: Array, memory: Any) -> Any:
    """Route each robot's `path_length` around the obstacles.

    Return the table's path length to the goal, plus the nearest robot's to the plate.
    """
    (cells, origin, _), layer = memory, Layer.TO_TABLE.value + 2 * index
    table_cell = to_cell(world, table.table_x, table.table_y)
    # While the table is held, the robots that count are within reach and have path length 0.
    is_needed, is_at_start = world.uses_path_lengths & ~table.held, table_cell == table.table_start
    if to_lane_bitmask(is_needed & is_at_start):
        for i in range(len(robots)):
            to_start = get_path_length(world, cells, origin, layer, robots[i].cell)
            robots[i].path_length = where(is_needed, to_start, robots[i].path_length)
    pending_lanes = to_lane_bitmask(is_needed & ~is_at_start)
    while pending_lanes:
        lane = bit_length(pending_lanes) - 1
        flood_from_table(world, table, robots, memory, lane)
        pending_lanes ^= 1 << lane
    to_plate, needs_plate = UNREACHABLE, world.has_gate & ~world.through
    if to_lane_bitmask(needs_plate):
        for i in range(len(robots)):
            length = get_path_length(world, cells, origin, Layer.TO_PLATE.value, robots[i].cell)
            to_plate = min(to_plate, length)
    to_goal = get_path_length(world, cells, origin, Layer.TO_GOAL.value, table_cell)
    return to_goal + where(needs_plate, to_plate, 0)


@inlined
def apply_optional_rules(
    world: Record, robots: Array, cells: Array, origin: Any, scratch: Array, to_goal: Any
) -> None:
    """Complete `update_derived_state`. `to_goal` is the table's distance from being delivered."""
    if to_lane_bitmask(world.signals > 0):
        broadcast_signals(robots)
    if to_lane_bitmask(world.has_gate):
        update_gate(world, robots, cells, origin)
    update_potential(world, world, 0, robots, (cells, origin, scratch), to_goal)


@inlined
def update_potential(
    world: Record, table: Record, index: int, robots: Array, memory: Any, to_goal: Any
) -> None:
    """Set the `potential` of the `index`-th table. `memory` is (cells, origin, scratch).

    `to_goal` and each robot's `path_length` must hold the distances that ignore obstacles.
    """
    if to_lane_bitmask(world.uses_path_lengths):
        path_length = _measure_paths(world, table, index, robots, memory)
        to_goal = where(world.uses_path_lengths, path_length, to_goal)
    max_path_length = UNREACHABLE
    if to_lane_bitmask(table.carriers < len(robots)):
        max_path_length = select_nth_path_length(robots, table.carriers, table.max_path_length)
    # Clip every path length to the farthest carrier's, then subtract those of the spare robots.
    potential = table.carriers * to_goal - (len(robots) - table.carriers) * max_path_length
    for i in range(len(robots)):
        potential += min(robots[i].path_length, max_path_length)
    table.potential, table.max_path_length = potential, max_path_length
