"""Splits the robots between several tables, and plans each team as a world with one table."""

import numpy as np

from ....core.arrays import Array, Record
from ....core.compiler.jit import helper, inlined, kernel
from ....envs.transport.flood import UNREACHABLE, compute_path_lengths, make_square
from ....envs.transport.grid import OBSTACLE, compute_distance, to_cell
from ....envs.transport.records import NO_TABLE
from ....envs.transport.rules import is_over
from ..allocation import Schedule, measure_assignment_excess, optimize_schedule
from .records import INFINITE_COST, Field
from .search import State, Workspace
from .waypoints import plan_tick

TeamWorkspace = tuple[Array, Array, Array, Array]
"""One team's world, all robots with that team first, their indices, and their actions."""
Workspaces = tuple[Workspace, TeamWorkspace, Schedule]
_RESCHEDULE_INTERVAL = 8  # ticks


@helper
def _is_crowded_out(world: Record, cells: Array, tables: Array, index: int) -> bool:
    """Whether other tables are so near that the table `index` has no room for its carriers."""
    table, reach, cell_count = tables[index], world.reach, 0
    for y in range(max(0, table.table_y - reach), min(world.height, table.table_y + reach + 1)):
        for x in range(max(0, table.table_x - reach), min(world.width, table.table_x + reach + 1)):
            distance = compute_distance(x - table.table_x, y - table.table_y)
            is_assigned = measure_assignment_excess(tables, index, x, y, distance, reach) == 0
            cell_count += is_assigned and cells[to_cell(world, x, y)] & OBSTACLE == 0
    return bool(cell_count <= table.carriers)


@helper
def _measure_jobs(
    state: State, views: Array, cells: Array, schedule: Schedule, memory: tuple[Array, Array]
) -> None:
    """Fill in the jobs and the `travel_ticks` of `schedule`."""
    world, robots, tables = state[0][0], state[1], state[2]
    (jobs, travel_ticks, _, _), (lengths, scratch) = schedule, memory
    goal = make_square(world.goal_x, world.goal_y, 1)
    compute_path_lengths(world, cells, goal, np.bool_(False), robots[:0], lengths, scratch)
    for index in range(len(tables)):
        table, job = tables[index], jobs[index]
        job.carriers = 0 if table.delivered else table.carriers
        job.path_length = lengths[to_cell(world, table.table_x, table.table_y)]
    for index in range(len(tables)):
        table = tables[index]
        square = make_square(table.table_x, table.table_y, world.reach, True)
        compute_path_lengths(world, cells, square, np.bool_(False), robots, lengths, scratch)
        is_postponed = not table.held and _is_crowded_out(world, cells, tables, index)
        for i in range(len(robots)):
            is_unassigned = views[i].assignment != index
            ticks = lengths[robots[i].cell] + is_unassigned + UNREACHABLE * is_postponed
            travel_ticks[index, i] = ticks


@inlined
def _merge_teams_on_timeout(plans: Array, world: Record, tables: Array, jobs: Array) -> None:
    """If a delivery is overdue, teams are blocking each other: give each job all the robots."""
    delivery_tick, max_path_length = 0, 0
    for index in range(len(tables)):
        if tables[index].delivered:
            delivery_tick = max(delivery_tick, plans[index].last_tick)
        max_path_length = max(max_path_length, jobs[index].path_length)
    if world.tick - delivery_tick > max(world.width, world.height) + 2 * max_path_length:
        for index in range(len(tables)):
            jobs[index].carriers = 0 if tables[index].delivered else world.robot_count


@helper
def _assign_targets(tables: Array, schedule: Schedule, order: Array, targets: Array) -> None:
    """Optimize `order`, with the held tables first, and give each robot its first table."""
    jobs, is_carrier, held_count = schedule[0], schedule[2], 0
    for rank in range(len(tables)):
        if tables[order[rank]].held:
            order[rank], order[held_count] = order[held_count], order[rank]
            held_count += 1
    optimize_schedule(schedule, order, held_count)
    for i in range(len(targets)):
        for index in order:  # a robot with no job joins the last one
            if jobs[index].carriers:
                targets[i] = index
                if is_carrier[index, i]:
                    break


@inlined
def _is_outdated(tables: Array, views: Array, targets: Array) -> bool:
    """Whether a robot has no table to work on, or is dragging another than its own."""
    for i in range(len(targets)):
        assignment = views[i].assignment
        if targets[i] == NO_TABLE or tables[targets[i]].delivered:
            return True
        if assignment != NO_TABLE and assignment != targets[i] and tables[assignment].held:
            return True
    return False


@helper
def _select_team(
    plan: Record, state: State, views: Array, targets: Array, team_workspace: TeamWorkspace
) -> None:
    """Fill `team_workspace` with a world whose only table is that of `plan`."""
    worlds, robots, tables = state
    team_worlds, team_robots, indices, _ = team_workspace
    team_worlds[0] = worlds[0]
    world, table = team_worlds[0], tables[plan.table_index]
    world.table_x, world.table_y, world.held = table.table_x, table.table_y, table.held
    world.carriers, world.out_of_reach_count = table.carriers, table.out_of_reach_count
    team_size, last, team_hash = 0, len(robots), 0
    for i in range(len(robots)):
        if targets[i] == plan.table_index:
            row, team_size, team_hash = team_size, team_size + 1, 257 * team_hash + i + 1
        else:
            row = last = last - 1
        indices[row], team_robots[row] = i, robots[i]
        team_robots[row].in_reach = views[i].assignment == plan.table_index
    if team_hash != plan.team_hash or team_size < table.carriers:  # waiting is not a stall
        plan.min_potential = INFINITE_COST
    plan.team_size, plan.team_hash = team_size, team_hash


@helper
def _plan_teams(
    plans: Array,
    state: State,
    views: Array,
    allocation: tuple[Array, Array],
    memory: tuple[Array, Array, Array],
    workspaces: Workspaces,
    actions: Array,
) -> None:
    """Plan the teams in the schedule's order. Each sees the actions of those before it."""
    world, tables, (cells, fields, blocked) = state[0][0], state[2], memory
    order, targets = allocation[0][: len(tables)], allocation[1][: world.robot_count]
    workspace, team_workspace, (jobs, travel_ticks, is_carrier, finish_ticks) = workspaces
    if world.tick % _RESCHEDULE_INTERVAL == 0 or _is_outdated(tables, views, targets):
        schedule = jobs, travel_ticks, is_carrier, finish_ticks[: len(targets)]
        scratch = fields[0, Field.TO_TABLE.value], workspace[2]
        _measure_jobs(state, views, cells, schedule, scratch)
        _merge_teams_on_timeout(plans, world, tables, jobs)
        _assign_targets(tables, schedule, order, targets)
    team_worlds, team_robots, indices, team_actions = team_workspace
    team_state = team_worlds, team_robots[: len(targets)], tables
    for index in order:
        plan = plans[index]
        if tables[index].delivered:
            continue
        plan.last_tick = world.tick
        _select_team(plan, state, views, targets, team_workspace)
        if plan.team_size:
            for i in range(len(targets)):
                team_actions[i] = actions[indices[i]]
            plan_tick(plan, team_state, (cells, fields[index], blocked), workspace, team_actions)
            for i in range(plan.team_size):
                actions[indices[i]] = team_actions[i]


@kernel
def plan_worlds(
    plans: Array,
    allocations: tuple[Array, Array],
    arrays: tuple[Array, Array, Array, Array, Array],
    rows: Array,
    fields: Array,
    blocked: Array,
    workspaces: Workspaces,
    actions: Array,
) -> None:
    """Write the actions of the worlds in `rows`."""
    worlds, robots, cells, tables, views = arrays
    for row in rows:
        world = worlds[row]
        if is_over(world):
            continue
        table_count = world.table_count if world.table_count > 1 else 0
        state = worlds[row : row + 1], robots[row][: world.robot_count], tables[row][:table_count]
        if table_count:
            allocation = allocations[0][row], allocations[1][row]
            memory = cells[row], fields[row], blocked
            _plan_teams(plans[row], state, views[row], allocation, memory, workspaces, actions[row])
        else:
            plan = plans[row, 0]
            plan.team_size = world.robot_count
            plan_tick(
                plan, state, (cells[row], fields[row, 0], blocked), workspaces[0], actions[row]
            )
