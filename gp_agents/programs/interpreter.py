"""Runs a robot's program for one tick.

The fused rollout passes real worlds, one in each lane. The policy passes a world rebuilt from the
robot's observation. Both give the same action, so a program reads nothing but its observation.
"""

from typing import Any

from ...core.arrays import Array, Record
from ...core.compiler.jit import inlined
from ...core.compiler.lanes import gather, to_lane_bitmask, where
from ...core.compiler.memory import get_item_or
from ...core.compiler.unrolled import compile_switch
from ...envs.transport.grid import DIRECTION, compute_bearing, compute_distance
from .custom import FAILS, HEADING_SHIFT, TURNS, call_custom
from .jump_table import (
    ANY_CUSTOM,
    ANY_READS_STILL,
    ENDED,
    N_COLUMNS,
    OP_SHIFT,
    RESTARTED,
    ROTATION,
    ROTATION_SHIFT,
    ROW,
    START_ROW,
    TARGET,
    TARGET_SHIFT,
    compute_column,
)
from .language.directions import ANY_DIRECTION, count_turns_to, prefers_left, replace_heading
from .language.state import STUCK_AFTER, Robot, has_table
from .primitives import BY_OP, FIRST_CUSTOM, N_OPS, Kind, Target

Table = tuple[Array, ...]
"""A `JumpTable`'s arrays."""
_STAY = 0
_STAGE_DISTANCE = 2**20
"""Exceeds any distance, so that reaching the next stage of the task always counts as progress."""


def _compile_dispatch(kinds: set[Kind]) -> Any:
    """Compile a switch over the implementations of the built-in primitives of `kinds`."""
    cases = {
        op: p.implementation for op, p in BY_OP.items() if p.implementation and p.kind in kinds
    }
    return compile_switch(cases, Robot, {op for op in cases if BY_OP[op].is_cheap})


_run_move = _compile_dispatch({Kind.MOVE})
_run_mid_tick = _compile_dispatch({*Kind} - {Kind.MOVE})


@inlined
def _update_progress(
    state: Record, world: Record, view: Record, body: Record, to_table: Any
) -> None:
    """Track the minimum distance: robot to table, then table to gate, then table to goal."""
    to_goal = compute_distance(world.goal_x - view.table_x, world.goal_y - view.table_y)
    remaining = where(body.scout, to_goal, 0)
    if to_lane_bitmask(world.has_gate):
        to_gate = compute_distance(world.gate_x - view.table_x, world.gate_y - view.table_y)
        remaining = where(world.has_gate & ~world.through, _STAGE_DISTANCE + to_gate, remaining)
    remaining = where(view.lifted, remaining, 2 * _STAGE_DISTANCE + to_table)
    state.stall_ticks = where(
        remaining < state.min_distance, 0, min(state.stall_ticks + 1, STUCK_AFTER)
    )
    state.min_distance = min(remaining, state.min_distance)


@inlined
def _update_position(state: Record, world: Record, view: Record, body: Record) -> None:
    """Locate the robot relative to the plate, else to the goal, else to the table."""
    x = where(world.has_gate, world.plate_x, where(body.scout, world.goal_x, view.table_x))
    y = where(world.has_gate, world.plate_y, where(body.scout, world.goal_y, view.table_y))
    position = (x - body.x << 16) + y - body.y
    state.still, state.position = position == state.position, position


@inlined
def _observe_situation(state: Record, world: Record, view: Record, body: Record) -> Any:
    """Update the robot's progress, and return the jump table's column for its situation."""
    to_table = compute_distance(view.table_x - body.x, view.table_y - body.y)
    to_goal = compute_distance(world.goal_x - body.x, world.goal_y - body.y)
    _update_progress(state, world, view, body, to_table)
    stuck = state.stall_ticks == STUCK_AFTER
    return compute_column(body.scout, to_goal, has_table(state), to_table, view.held, stuck)


@inlined
def _apply_folded_turn(state: Record, world: Record, view: Record, body: Record) -> None:
    """Apply the turn that `state.jump` encodes, and clear it so that it applies only once."""
    jump = state.jump
    state.jump = jump & ~(TARGET | ROTATION)
    bearing, target = state.bearing, (jump & TARGET) >> TARGET_SHIFT
    to_table, from_table = target == Target.TABLE.value, target == Target.CARRY.value
    dx = where(to_table, view.table_x, world.goal_x) - where(from_table, view.table_x, body.x)
    dy = where(to_table, view.table_y, world.goal_y) - where(from_table, view.table_y, body.y)
    bearing = where(target == Target.NONE.value, bearing, compute_bearing(dx, dy))
    state.bearing = replace_heading(bearing, bearing + (jump >> ROTATION_SHIFT))


@inlined
def _switch_phase(state: Record, view: Record) -> None:
    switches = ~state.herding & (view.lifted | (state.homing_ticks_left == 0))
    state.homing_ticks_left -= 1
    state.herding |= switches
    state.tree_start = where(state.herding, state.herding_start, state.tree_start)
    state.jump = where(switches, START_ROW, state.jump)


@inlined
def _choose_action(state: Record, accepted: Any) -> Any:
    """Face the accepted direction that needs the smallest turn, and return the action."""
    bearing, has_step = state.bearing, accepted & ANY_DIRECTION != 0
    right, left = count_turns_to(accepted, bearing)
    direction = bearing + where(prefers_left(bearing, right, left), -left, right)
    state.bearing = where(has_step, replace_heading(bearing, direction), bearing)
    return where(has_step, (direction & DIRECTION) + 1, _STAY)


@inlined
def _is_running(jump: Any) -> Any:
    """Whether the tick continues. A move ends it, and so does a full pass without a move."""
    return (jump < 0) | (jump & ~(ROW | TARGET | ROTATION) == ENDED << OP_SHIFT)


@inlined
def _look_up_jump(jumps: Array, state: Record, log: Any) -> None:
    jump = state.jump
    if log is not None and len(log):
        log[0] += 1
        log[log[0]] = jump & ROW
    next_jump = gather(jumps, state.column + (jump & ROW) * N_COLUMNS) | jump & RESTARTED
    state.jump = where(_is_running(jump), next_jump, jump)  # a lane at its move keeps its jump


@inlined
def _run_primitive(table: Table, state: Record, world: Record, view: Record, body: Record) -> None:
    """Run the primitive at which `state.jump` stopped, in the lanes where it is not a move."""
    used, call_arrays = table[1], table[2:]
    op, mid_tick = state.jump >> OP_SHIFT & N_OPS - 1, state.jump < 0
    fails = _run_mid_tick(op, used, True, (state, world, view, body)) == 0
    state.jump += fails
    if used[ANY_CUSTOM]:
        result = call_custom(
            op, mid_tick & (op >= FIRST_CUSTOM), state, world, view, body, call_arrays
        )
        new_bearing = replace_heading(state.bearing, result >> HEADING_SHIFT)
        state.bearing = where(result & TURNS != 0, new_bearing, state.bearing)
        state.jump += result & FAILS


@inlined
def run_until_moves(
    table: Table, states: Any, world: Record, views: Any, bodies: Any, log: Any
) -> None:
    """Run each robot's program until it reaches a move, which `resolve_move` then evaluates.

    With `views=None`, `world` describes every robot's table.
    Unless `log` is None or empty, each row that is read is appended to it, with the count in
    `log[0]`. A robot's steps depend on each other, so interleaving robots lets them overlap.
    """
    jumps, used = table[:2]
    for i in range(len(states)):
        state, view = states[i], get_item_or(views, i, world)
        state.signal = 0
        if used[ANY_READS_STILL]:
            _update_position(state, world, view, bodies[i])
        _switch_phase(state, view)
        column = _observe_situation(state, world, view, bodies[i])
        state.column = state.tree_start * N_COLUMNS + column
    for i in range(len(states)):
        _look_up_jump(jumps, states[i], log)
    running = False
    for i in range(len(states)):
        _apply_folded_turn(states[i], world, get_item_or(views, i, world), bodies[i])
        running |= _is_running(states[i].jump)
    while to_lane_bitmask(running):
        for i in range(len(states)):
            if to_lane_bitmask(_is_running(states[i].jump)):
                _run_primitive(table, states[i], world, get_item_or(views, i, world), bodies[i])
                _look_up_jump(jumps, states[i], log)
        running = False
        for i in range(len(states)):
            if to_lane_bitmask(states[i].jump & (TARGET | ROTATION) != 0):
                _apply_folded_turn(states[i], world, get_item_or(views, i, world), bodies[i])
            running |= _is_running(states[i].jump)


@inlined
def resolve_move(table: Table, state: Record, world: Record, view: Record, body: Record) -> Any:
    """Return the action for the move that the program has reached. The signal is in `state`."""
    used, call_arrays = table[1], table[2:]
    op = state.jump >> OP_SHIFT
    state.jump &= ROW
    accepted = _run_move(op, used, 0, (state, world, view, body))
    if used[ANY_CUSTOM]:
        accepted |= call_custom(op, op >= FIRST_CUSTOM, state, world, view, body, call_arrays)
    return _choose_action(state, accepted)
