"""The kernels that step the envs' worlds.

A world's actions are a flat row: each robot's move, followed by its signal if there are signals.
"""

from typing import Any

import numpy as np

from ....core.arrays import Array, Record
from ....core.compiler.jit import inlined, kernel
from ....core.compiler.memory import get_item_or, get_typed_pointer, prefetch
from ..grid import DIRECTION, N_DIRECTIONS, Layer, get_neighbour_cell, to_cell
from ..observation import write_observations
from ..rules import SHAPING, advance_world, is_over, set_robot_action
from ..table_observation import write_table_observations

_UNROLLED_ROBOT_COUNTS = (4, 6, 8)
Outcomes = tuple[Array, Array, Array, Array, Array]
"""For each world: the reward, delivered, truncated, the collisions, and who collided."""


@inlined
def _step(
    world: Record,
    robots: Array,
    cells: Array,
    scratch: Array,
    actions: Array,
    observations: Array,
    tables: Any,
    views: Any,
) -> None:
    if world.action_signals:
        for i in range(len(robots)):
            signal = actions[2 * i + 1]
            set_robot_action(world, robots[i], actions[2 * i], signal * (signal <= world.signals))
    else:
        for i in range(len(robots)):
            set_robot_action(world, robots[i], actions[i], np.uint8(0))
    advance_world(world, robots, cells, np.int64(0), scratch, tables, views)
    write_observations(world, robots, cells, scratch, observations)
    if tables is not None:
        write_table_observations(world, robots, (tables, views), scratch, observations)


@kernel
def step_single_world(
    worlds: Array,
    robots: Array,
    cells: Array,
    scratch: Array,
    actions: Array,
    observations: Array,
    all_tables: Any,
    all_views: Any,
) -> tuple[float, bool, bool, int, int]:
    """Step a batch of one.

    It returns the reward, delivered, truncated, the number of collisions, and a bit for each of the
    first 8 robots that collided.
    """
    world = worlds[0]
    tables, views = get_item_or(all_tables, 0, None), get_item_or(all_views, 0, None)
    team = robots[0][: world.robot_count]
    _step(world, team, cells[0], scratch, actions, observations, tables, views)
    collided_bits = 0
    for i in range(min(8, len(team))):
        collided_bits |= robots[0, i].collided << i
    return world.reward, world.delivered, world.truncated, world.collisions, collided_bits


@inlined
def _prefetch_cells(world: Record, robots: Array, cells: Array, actions: Array) -> None:
    """Prefetch the cells that a tick reads. Cache misses would otherwise take half its time."""
    for i in range(len(robots)):
        prefetch(cells, robots[i].cell - world.width - 2)
        prefetch(cells, robots[i].cell + world.width + 2)
    if not world.uses_path_lengths:
        return
    per_robot, size = 2 if world.action_signals else 1, np.int64(world.layer_size)
    prefetch(cells, Layer.TO_GOAL.value * size + 2 * to_cell(world, world.table_x, world.table_y))
    for i in range(len(robots)):
        # A robot that stays counts as going north-west, which is usually in the same cache line.
        cell = get_neighbour_cell(world, robots[i].cell, actions[per_robot * i] - 1 & DIRECTION)
        prefetch(cells, Layer.TO_TABLE.value * size + 2 * cell)
        if world.has_gate:
            prefetch(cells, Layer.TO_PLATE.value * size + 2 * cell)


@inlined
def _are_actions_valid(actions: Array, signals: Any) -> bool:
    flat, signs = get_typed_pointer(actions, 0, np.int64), 0
    for i in range(actions.size):  # a value out of range makes one of the two terms negative
        maximum = signals if (i & 1 != 0) & (signals > 0) else N_DIRECTIONS
        signs |= flat[i] | maximum - flat[i]
    return bool(signs >= 0)


@kernel
def step_running_worlds(
    worlds: Array,
    robots: Array,
    cells: Array,
    scratch: Array,
    actions: Array,
    observations: Array,
    outcomes: Outcomes,
    unroll_hint: tuple[int, ...],
    all_tables: Any,
    all_views: Any,
) -> int:
    """Step the worlds whose episode is not over, and fill in their rows of the outcomes.

    It returns how many episodes ended; or -1, with nothing changed, if an action is out of range.
    `unroll_hint` comes from `make_unroll_hint`.
    """
    if not _are_actions_valid(actions, np.int64(worlds[0].action_signals)):
        return -1
    rewards, terminations, truncations, collisions, collided = outcomes
    if len(unroll_hint) and robots.shape[1] != len(unroll_hint):
        raise AssertionError  # past this line, the compiler knows the number of robots
    ended = 0
    for row in range(len(worlds)):
        world, ahead = worlds[row], min(row + 4, len(worlds) - 1)
        _prefetch_cells(worlds[ahead], robots[ahead], cells[ahead], actions[ahead])
        if not is_over(world):
            team = robots[row] if len(unroll_hint) else robots[row][: world.robot_count]
            tables, views = get_item_or(all_tables, row, None), get_item_or(all_views, row, None)
            _step(world, team, cells[row], scratch, actions[row], observations[row], tables, views)
            for i in range(len(team)):
                collided[row, i] = team[i].collided
            rewards[row], collisions[row] = world.reward, world.collisions
            terminations[row], truncations[row] = world.delivered, world.truncated
            ended += is_over(world)
    return ended


def make_unroll_hint(n_robots: int) -> tuple[int, ...]:
    """A tuple's length is part of its type, so a usual team gets a kernel with unrolled loops."""
    return (0,) * n_robots if n_robots in _UNROLLED_ROBOT_COUNTS else ()


@kernel
def move_collisions(rows: Array, collisions: Array, collided: Array, finals: Any) -> None:
    """For episodes that have ended, move the last tick's collisions into the final infos."""
    final_collisions, final_collided = finals
    for i in range(len(rows)):
        row = rows[i]
        final_collisions[row], collisions[row] = collisions[row], 0
        for robot in range(collided.shape[1]):
            final_collided[row, robot], collided[row, robot] = collided[row, robot], False


@inlined
def _get_counted_path_length(worlds: Array, robots: Array, views: Any, row: int, i: int) -> float:
    if views is None:
        return float(min(robots[row, i].path_length, worlds[row].max_path_length))
    return float(views[row, i].path_length_sum / worlds[row].table_count)


@kernel
def store_path_lengths(worlds: Array, robots: Array, views: Any, output: Array) -> None:
    """Before a step, store in `output` each robot's path length."""
    for row in range(len(worlds)):
        for i in range(robots.shape[1]):
            output[row, i] = 0
        for i in range(worlds[row].robot_count):
            output[row, i] = _get_counted_path_length(worlds, robots, views, row, i)


@kernel
def compute_individual_rewards(
    worlds: Array, robots: Array, views: Any, rewards: Array, output: Array
) -> None:
    """After a step, replace the lengths from `store_path_lengths` with each robot's reward.

    That is the team's reward, plus SHAPING times the robot's progress minus the mean progress.
    """
    for row in range(len(worlds)):
        total, count = 0.0, np.int64(worlds[row].robot_count)
        for i in range(count):
            output[row, i] -= _get_counted_path_length(worlds, robots, views, row, i)
            total += output[row, i]
        for i in range(count):
            output[row, i] = rewards[row] + SHAPING * (output[row, i] - total / count)
