"""Allocating robots to several tables, for both the planner and the expert."""

from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.compiler.jit import helper, inlined
from ...envs.transport.grid import compute_distance

JOB = np.dtype([("carriers", np.int64), ("path_length", np.int64)], align=True)
"""The delivery of one table. A job with 0 `carriers` is skipped."""
Schedule = tuple[Array, Array, Array, Array]
"""A JOB for each table, `travel_ticks` and `is_carrier` by table and robot, and `finish_ticks`.

`travel_ticks` is the time from a robot's current position. Between jobs it starts at the goal.
"""


def allocate_schedule(n_tables: int, n_robots: int) -> Schedule:
    shape = n_tables, n_robots
    jobs, finish_ticks = np.zeros(n_tables, JOB), np.zeros(n_robots, np.int64)
    return jobs, np.zeros(shape, np.int64), np.zeros(shape, np.bool_), finish_ticks


@helper
def _assign_carriers(schedule: Schedule, order: Array) -> tuple[int, int]:
    """Give each job in `order` the robots that can arrive first.

    Return the maximum and the sum of the robots' finish ticks.
    """
    jobs, travel_ticks, is_carrier, finish_ticks = schedule
    robot_count, makespan, finish_sum = len(finish_ticks), 0, 0
    for i in range(robot_count):
        finish_ticks[i] = 0
    for index in order:
        job, lift_tick = jobs[index], 0
        for i in range(robot_count):
            is_carrier[index, i] = False
        for _ in range(job.carriers):
            earliest, lift_tick = 0, 2**62
            for i in range(robot_count):
                return_tick = finish_ticks[i] + job.path_length
                arrival_tick = return_tick if finish_ticks[i] else travel_ticks[index, i]
                if arrival_tick < lift_tick and not is_carrier[index, i]:
                    earliest, lift_tick = i, arrival_tick
            is_carrier[index, earliest] = True
        for i in range(robot_count):
            if is_carrier[index, i]:
                finish_ticks[i] = lift_tick + job.path_length
    for i in range(robot_count):
        makespan, finish_sum = max(makespan, finish_ticks[i]), finish_sum + finish_ticks[i]
    return makespan, finish_sum


@helper
def optimize_schedule(schedule: Schedule, order: Array, fixed_count: Any) -> None:
    """Hill-climb by swaps in `order`, a permutation of the jobs, and fill in `is_carrier`.

    The first `fixed_count` jobs keep their positions.
    """
    min_cost, has_improved = _assign_carriers(schedule, order), True
    while has_improved:
        has_improved = False
        for first in range(len(order)):
            for second in range(fixed_count, first):
                order[first], order[second] = order[second], order[first]
                cost = _assign_carriers(schedule, order)
                if cost < min_cost:
                    min_cost, has_improved = cost, True
                else:
                    order[first], order[second] = order[second], order[first]
    _assign_carriers(schedule, order)


@inlined
def measure_assignment_excess(
    tables: Array, table_index: Any, x: Any, y: Any, distance: Any, reach: Any
) -> Any:
    """Return how much nearer a robot must be to its table, so as not to be assigned to another.

    The robot is at (`x`, `y`), at `distance` from the table `table_index`.
    """
    excess = 0
    for index in range(len(tables)):
        table = tables[index]
        other_distance = compute_distance(table.table_x - x, table.table_y - y)
        if index != table_index and other_distance <= reach and not table.delivered:
            excess = max(excess, min(distance, reach + 1) - other_distance + (index < table_index))
    return excess
