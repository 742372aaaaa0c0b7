"""An episode's counters: the return, and Cho and Zhang's measures of each phase."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ....core.arrays import Array, Record
from ....core.compiler.jit import inlined
from ....core.compiler.lanes import to_lane_bitmask, where
from ....envs.transport.grid import compute_distance


@dataclass(frozen=True, eq=False)
class RobotTotals:
    """For each robot, on the last axis, the number of ticks in which it did something.

    Attributes:
        steps: Ticks in which it stepped.
        collisions: Ticks in which it collided.
        carrying: Ticks that it ended assigned to a held table.
        signals: Ticks in which it sent a signal.
    """

    steps: Array
    collisions: Array
    carrying: Array
    signals: Array


@dataclass(frozen=True, eq=False)
class PhaseTotals:
    """Cho and Zhang's measures of one phase, each summed over the robots.

    Attributes:
        distance: max(X, Y), the distance to the phase's target at the phase's end.
        steps: S, the number of steps.
        collisions: C, the number of collisions.
        travel: M, the distance between the positions at the phase's start and end.
    """

    distance: Array
    steps: Array
    collisions: Array
    travel: Array


PHASE, ROBOT_COUNTS = (
    np.dtype([(field.name, np.int32) for field in fields(totals)], align=True)
    for totals in (PhaseTotals, RobotTotals)
)
EPISODE = np.dtype(
    [
        ("returns", np.float64),
        ("delivered_fraction", np.float64),
        ("homing", PHASE),
        ("herding", PHASE),
        ("strays", np.int32),
        ("ticks", np.int32),
        ("skipped_ticks", np.int32),  # extrapolated from a cycle, not simulated
        ("success", np.bool_),
    ],
    align=True,
)
COUNTERS = np.dtype(
    [
        ("episode", EPISODE),
        ("steps", np.int32),  # in the current phase
        ("collisions", np.int32),
        ("homing", np.bool_),
        ("origin", np.int32),  # the offset of the world's cells
    ],
    align=True,
)
"""The counters of a running episode."""


@dataclass(frozen=True, eq=False)
class Episodes:
    """The results of episodes, as arrays with an entry for each.

    Attributes:
        success: Whether every table was delivered.
        ticks: The length of the episode.
        returns: The sum of the team's rewards.
        homing: The `distance`, `steps`, `collisions` and `travel` of the first phase, each
            summed over the robots.
        herding: The same for the second phase.
        strays: The herding ticks that a robot ended out of reach, summed over the robots; Cho
            and Zhang's A.
        robots: For each robot, on a last axis, its ticks with `steps`, `collisions`, `carrying`
            and `signals`.
        delivered_fraction: The fraction of the tables that were delivered.
    """

    success: Array
    ticks: Array
    returns: Array
    homing: PhaseTotals
    herding: PhaseTotals
    strays: Array
    robots: RobotTotals
    delivered_fraction: Array

    def __repr__(self) -> str:
        shape = " x ".join(f"{length:,}" for length in self.ticks.shape)
        if not self.ticks.size:
            return f"<Episodes: {shape}>"
        means = f"{self.success.mean():.1%} delivered, {self.ticks.mean():.1f} ticks"
        return f"<Episodes: {shape}, {means}>"

    @property
    def collisions(self) -> Array:
        """The collisions of all robots in both phases."""
        return np.add(self.homing.collisions, self.herding.collisions)


def to_episodes(records: Array, robot_counts: Array) -> Episodes:
    """Return views of EPISODE `records` and of ROBOT_COUNTS `robot_counts`, field by field."""

    def split_fields(array: Array) -> list[Array]:
        return [array[name] for name in array.dtype.names or ()]

    homing, herding = (PhaseTotals(*split_fields(records[p])) for p in ("homing", "herding"))
    success, ticks, returns = records["success"], records["ticks"], records["returns"]
    robots = RobotTotals(*split_fields(robot_counts))
    strays, delivered_fraction = records["strays"], records["delivered_fraction"]
    return Episodes(success, ticks, returns, homing, herding, strays, robots, delivered_fraction)


@inlined
def _end_phase(
    phase: Record, ends: Any, counters: Record, robots: Array, starts: Array, x: Any, y: Any
) -> None:
    """Record `phase` in the lanes `ends`. `starts` holds the robots at the phase's start."""
    distance, travel = 0, 0
    for i in range(len(robots)):
        robot, start = robots[i], starts[i]
        distance += compute_distance(robot.x - x, robot.y - y)
        travel += compute_distance(robot.x - start.x, robot.y - start.y)
        start.x, start.y = where(ends, robot.x, start.x), where(ends, robot.y, start.y)
    phase.distance = where(ends, distance, phase.distance)
    phase.travel = where(ends, travel, phase.travel)
    phase.steps = where(ends, counters.steps, phase.steps)
    phase.collisions = where(ends, counters.collisions, phase.collisions)
    counters.steps = where(ends, 0, counters.steps)
    counters.collisions = where(ends, 0, counters.collisions)


@inlined
def end_homing(ends: Any, counters: Record, world: Record, robots: Array, starts: Array) -> None:
    ends &= counters.homing
    if to_lane_bitmask(ends):
        phase = counters.episode.homing
        _end_phase(phase, ends, counters, robots, starts, world.table_x, world.table_y)
        counters.homing &= ~ends


@inlined
def count_tick(counters: Record, world: Record) -> None:
    counters.steps += world.steps
    counters.collisions += world.collisions
    counters.episode.returns += world.reward
    counters.episode.strays += where(counters.homing, 0, world.out_of_reach_count)


@inlined
def is_carrying(world: Record, robots: Array, tables: Any, views: Any, robot_index: int) -> Any:
    if tables is None:
        return robots[robot_index].in_reach & world.held
    carries = False
    for index in range(len(tables)):
        carries |= (views[robot_index].assignment == index) & tables[index].held
    return carries


@inlined
def count_robot_tick(counts: Record, robot: Record, carries: Any) -> None:
    counts.steps += robot.stepped
    counts.collisions += robot.collided
    counts.carrying += carries
    counts.signals += robot.signal > 0


@inlined
def extrapolate_counters(current: Record, saved: Record, cycle_count: Any) -> None:
    """Add the increase from `saved` to `current` another `cycle_count` times."""
    current.steps += cycle_count * (current.steps - saved.steps)
    current.collisions += cycle_count * (current.collisions - saved.collisions)
    current.episode.strays += cycle_count * (current.episode.strays - saved.episode.strays)


@inlined
def extrapolate_robot_counts(current: Record, saved: Record, cycle_count: Any) -> None:
    current.steps += cycle_count * (current.steps - saved.steps)
    current.collisions += cycle_count * (current.collisions - saved.collisions)
    current.carrying += cycle_count * (current.carrying - saved.carrying)
    current.signals += cycle_count * (current.signals - saved.signals)


@inlined
def compute_delivered_fraction(world: Record, tables: Any) -> Any:
    if tables is None:
        return where(world.delivered, 1.0, 0.0)
    delivered_count = 0
    for index in range(len(tables)):
        delivered_count += tables[index].delivered
    return delivered_count / len(tables)


@inlined
def end_episode(ends: Any, counters: Record, world: Record, robots: Array, starts: Array) -> None:
    end_homing(ends, counters, world, robots, starts)
    _end_phase(counters.episode.herding, ends, counters, robots, starts, world.goal_x, world.goal_y)
    counters.episode.success, counters.episode.ticks = world.delivered, world.tick
