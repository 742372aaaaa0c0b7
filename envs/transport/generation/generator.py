"""Generating a world from a WORLD_SPEC and a seed."""

from typing import Any

import numpy as np

from ....core.arrays import Array, Record
from ....core.compiler.jit import helper, inlined, kernel
from ....core.compiler.memory import get_item_or
from ....core.streams import Purpose, derive_key, draw_integer
from ..flood import compute_path_lengths, make_square, mark_free_cells
from ..grid import (
    DIRECTION,
    N_DIRECTIONS,
    OBSTACLE,
    Layer,
    compute_bearing,
    compute_distance,
    count_cells,
    get_neighbour_cell,
    has_room,
    pack_neighbours,
    to_cell,
    to_step,
)
from ..records import WORLD
from ..rules import update_derived_state
from ..tables import update_tables
from ..terrain import GATE, NO_GOAL, NO_START, RESERVED, build_gate_wall, build_rooms

UNPLACED = -1
"""The x of an object whose position is drawn for each seed."""
WORLD_SPEC = np.dtype(
    [
        ("world", WORLD),  # as it is before anything is drawn
        ("cumulative_weight", np.float64),  # of this spec and those before it, out of 1
        ("n_obstacles", np.int32),  # to scatter
        ("scouts", np.int32),
        ("min_goal_distance", np.int32),  # from the table
        ("max_attempts", np.int32),
        ("on_map", np.bool_),
        ("rooms", np.bool_),
    ],
    align=True,
)
"""The parameters of the generator for one level or map."""
SEARCH_NODE = np.dtype([("visitor", np.uint16), ("x", np.int16), ("y", np.int16)], align=True)
"""One per cell: the id of the search that visited it. `x` and `y` hold the search's stack."""

_MIN_PLATE_GATE_DISTANCE = 6
_MAX_PLACEMENT_ATTEMPTS = 200
"""Draws of one object's position before the whole world is generated again."""
_OCCUPIED = RESERVED | GATE | OBSTACLE

# Turns from the target direction, largest first: the last cell pushed is the first popped.
_TURNS = np.array([4, 5, 3, 6, 2, 7, 1, 0], np.uint8)


@helper
def _reaches_visited_cell(
    world: Record, cells: Array, search: Array, x: Any, y: Any, visitor: Any
) -> bool:
    """Search greedily depth-first from (x, y) for a cell that an earlier `visitor` reached.

    It heads for the table, so in open terrain it visits one path where a flood would fill an area.
    """
    start = search[to_cell(world, x, y)]
    if start.visitor:
        return True
    start.visitor = visitor
    search[0].x, search[0].y = x, y
    top = 1
    while top:
        top -= 1
        here_x, here_y = search[np.uint32(top)].x, search[np.uint32(top)].y
        here = to_cell(world, here_x, here_y)
        target_direction = compute_bearing(world.table_x - here_x, world.table_y - here_y)
        for i in range(N_DIRECTIONS):
            direction = (target_direction + _TURNS[i]) & DIRECTION
            cell = get_neighbour_cell(world, here, direction)
            previous_visitor = search[cell].visitor
            if 0 < previous_visitor < visitor:
                return True
            is_open = cells[cell] & OBSTACLE == 0
            search[cell].visitor = visitor * is_open
            pushed, (dx, dy) = search[np.uint32(top)], to_step(direction)
            pushed.x, pushed.y = here_x + dx, here_y + dy
            top += is_open & (previous_visitor == 0)
    return False


@inlined
def _is_connected(
    world: Record, robots: Array, tables: Any, flag_grid: Array, search: Array
) -> bool:
    """Whether robots and plate can get to the table, and then, with the gate opened, the goal."""
    for cell in range(count_cells(world)):
        search[cell].visitor = 0
    search[to_cell(world, world.table_x, world.table_y)].visitor = 1
    for i in range(len(robots) + world.has_gate):
        x, y = (robots[i].x, robots[i].y) if i < len(robots) else (world.plate_x, world.plate_y)
        if not _reaches_visited_cell(world, flag_grid, search, np.int64(x), np.int64(y), i + 2):
            return False
    visitor = len(robots) + 3
    if tables is not None:
        for index in range(1, np.int64(world.table_count)):
            x, y = np.int64(tables[index].table_x), np.int64(tables[index].table_y)
            if not _reaches_visited_cell(world, flag_grid, search, x, y, visitor):
                return False
            visitor += 1
    if world.has_gate:
        for cell in range(np.uint64(count_cells(world))):
            flag_grid[cell] &= ~OBSTACLE if flag_grid[cell] & GATE else 0xFF
    x, y = np.int64(world.goal_x), np.int64(world.goal_y)
    return _reaches_visited_cell(world, flag_grid, search, x, y, visitor)


@inlined
def _draw_cell(world: Record, flag_grid: Array, flags: int) -> tuple[int, int]:
    """Draw a cell without any of `flags`. Validation of the settings ensures that one exists."""
    while True:
        x, y = draw_integer(world, world.width), draw_integer(world, world.height)
        if flag_grid[to_cell(world, x, y)] & flags == 0:
            return x, y


@inlined
def _place_table_and_goal(
    world: Record, flag_grid: Array, template: Record, min_goal_distance: int
) -> bool:
    if template.table_x == UNPLACED:
        world.table_x, world.table_y = _draw_cell(world, flag_grid, _OCCUPIED | NO_START)
    if template.goal_x == UNPLACED:
        world.goal_x, world.goal_y = _draw_cell(world, flag_grid, _OCCUPIED | NO_GOAL)
    distance = compute_distance(world.goal_x - world.table_x, world.goal_y - world.table_y)
    return bool(distance >= min_goal_distance)


@inlined
def _place_plate(world: Record, flag_grid: Array) -> bool:
    world.plate_x, world.plate_y = _draw_cell(world, flag_grid, _OCCUPIED | NO_START)
    # The gate's ends are at most 1 nearer than its middle.
    to_gate = compute_distance(world.plate_x - world.gate_x, world.plate_y - world.gate_y) - 1
    return bool(to_gate >= _MIN_PLATE_GATE_DISTANCE)


@inlined
def _place_further_tables(
    world: Record, tables: Array, templates: Array, flag_grid: Array, min_goal_distance: int
) -> bool:
    """Fill in `tables`, of which the first has been placed in `world`. False if that failed."""
    for index in range(np.int64(world.table_count)):
        tables[index] = templates[index]
        table = tables[index]
        is_drawn = table.table_x == UNPLACED
        for _ in range(_MAX_PLACEMENT_ATTEMPTS):
            if index == 0:
                table.table_x, table.table_y = world.table_x, world.table_y
            elif is_drawn:
                table.table_x, table.table_y = _draw_cell(world, flag_grid, _OCCUPIED | NO_START)
            distance = compute_distance(world.goal_x - table.table_x, world.goal_y - table.table_y)
            if distance >= (min_goal_distance if is_drawn else 2):
                break
        else:
            return False
        table.table_start = to_cell(world, table.table_x, table.table_y)
        flag_grid[table.table_start] |= RESERVED
    return True


@inlined
def _place_objects(
    world: Record, robots: Array, tables: Any, flag_grid: Array, inputs: Any
) -> bool:
    """Build the walls and place everything that the spec leaves open. False if that failed."""
    spec, start_positions, table_templates = inputs
    template = spec.world
    if spec.rooms:
        build_rooms(world, flag_grid)
    elif world.has_gate and not spec.on_map:
        build_gate_wall(world, flag_grid)
    if world.has_gate and not spec.on_map:
        for _ in range(_MAX_PLACEMENT_ATTEMPTS):
            if _place_plate(world, flag_grid):
                break
        else:
            return False
        flag_grid[to_cell(world, world.plate_x, world.plate_y)] |= RESERVED
    for _ in range(_MAX_PLACEMENT_ATTEMPTS):
        if _place_table_and_goal(world, flag_grid, template, spec.min_goal_distance):
            break
    else:
        return False
    flag_grid[to_cell(world, world.table_x, world.table_y)] |= RESERVED
    flag_grid[to_cell(world, world.goal_x, world.goal_y)] |= RESERVED
    if tables is not None:  # noqa: SIM102 (Numba removes only a plain test for None)
        if not _place_further_tables(
            world, tables, table_templates, flag_grid, spec.min_goal_distance
        ):
            return False
    for i in range(len(robots)):
        x, y = start_positions[i, 0], start_positions[i, 1]
        if x == UNPLACED:
            x, y = _draw_cell(world, flag_grid, _OCCUPIED | NO_START)
        robots[i].x, robots[i].y = x, y
        flag_grid[to_cell(world, x, y)] |= RESERVED
    for _ in range(spec.n_obstacles):
        x, y = _draw_cell(world, flag_grid, _OCCUPIED)
        flag_grid[to_cell(world, x, y)] |= OBSTACLE
    for index in range(np.int64(world.table_count) if template.table_x == UNPLACED else 0):
        table, blocked = get_item_or(tables, index, world), OBSTACLE | NO_START
        if not has_room(world, flag_grid, table.table_x, table.table_y, table.carriers, blocked):
            return False
    return True


@inlined
def _fill_cells(
    world: Record, robots: Array, tables: Any, flag_grid: Array, cells: Array, scratch: Array
) -> None:
    size, gate_closed = np.int64(world.layer_size), np.bool_(False)
    pack_neighbours(world, flag_grid, OBSTACLE, cells)
    if world.has_gate:
        pack_neighbours(world, flag_grid, GATE, cells[Layer.GATE.value * size :])
    if world.uses_path_lengths:
        mark_free_cells(world, cells, gate_closed, cells[Layer.FREE.value * size :])
        for index in range(-1 - world.has_gate, np.int64(world.table_count)):
            if index == -2:
                layer, square = Layer.TO_PLATE.value, make_square(world.plate_x, world.plate_y, 1)
            elif index == -1:
                layer, square = Layer.TO_GOAL.value, make_square(world.goal_x, world.goal_y, 1)
            else:
                table, layer = get_item_or(tables, index, world), Layer.TO_TABLE.value + 2 * index
                square = make_square(table.table_x, table.table_y, world.reach)
            output = cells[layer * size :]
            compute_path_lengths(world, cells, square, gate_closed, robots[:0], output, scratch)


@inlined
def _initialize_robots(world: Record, robots: Array, scouts: Any) -> None:
    for i in range(len(robots)):
        robot = robots[i]
        robot.cell = to_cell(world, robot.x, robot.y)
        robot.heading = draw_integer(world, N_DIRECTIONS)
        robot.signal, robot.heard, robot.scout = 0, 0, True
    if world.has_scouts:
        for i in range(len(robots)):  # selection sampling: every subset is equally likely
            robots[i].scout = draw_integer(world, len(robots) - i) < scouts
            scouts -= robots[i].scout


@inlined
def _choose_variant(specs: Array, key: Any) -> int:
    # The draw is not from the world's stream, so a level has the same worlds in a list as alone.
    uniform = np.float64(derive_key(key, 1) >> np.uint64(11)) * 2.0**-53
    low, high = 0, len(specs) - 1
    while low < high:
        middle = (low + high) // 2
        is_below = uniform < specs[middle].cumulative_weight
        low, high = (low, middle) if is_below else (middle + 1, high)
    return low


@kernel
def write_variants(specs: Array, seeds: Array, variants: Array) -> None:
    for i in range(len(seeds)):
        variants[i] = _choose_variant(specs, derive_key(seeds[i], Purpose.WORLD.value))


@kernel
def generate_worlds(
    arrays: Any,
    all_tables: Any,
    all_views: Any,
    rows: Array,
    seeds: Array,
    inputs: Any,
    workspace: Any,
) -> int:
    """Generate the world of each seed in its row. Return how many succeeded before one failed.

    `inputs` has the arrays of a `WorldSpecs`. `all_tables` and `all_views` may be None.
    """
    (worlds, robots, cells), (flag_grid, search, scratch) = arrays, workspace
    specs, base_grids, start_positions, table_templates = inputs
    for index in range(len(rows)):
        row, key = rows[index], derive_key(seeds[index], Purpose.WORLD.value)
        variant = _choose_variant(specs, key)
        spec, base_grid = specs[variant], base_grids[variant]
        worlds[row] = spec.world
        world = worlds[row]
        team = robots[row][: world.robot_count]
        for i in range(robots.shape[1]):
            robots[row, i].collided = False  # also reported for absent robots
        tables = get_item_or(all_tables, row, None)
        variant_inputs = spec, start_positions[variant], table_templates[variant]
        world.seed, world.state = seeds[index], key
        for _ in range(spec.max_attempts):
            for cell in range(len(flag_grid)):
                flag_grid[cell] = base_grid[cell]
            placed = _place_objects(world, team, tables, flag_grid, variant_inputs)
            if placed and _is_connected(world, team, tables, flag_grid, search):
                break
        else:
            return index
        world.table_start = to_cell(world, world.table_x, world.table_y)
        _initialize_robots(world, team, np.int64(spec.scouts))
        _fill_cells(world, team, tables, flag_grid, cells[row], scratch)
        if all_tables is None:
            update_derived_state(world, team, cells[row], np.int64(0), scratch)
        else:
            extension = tables, all_views[row]
            update_tables(world, team, cells[row], np.int64(0), scratch, extension)
    return len(rows)
