"""The side panel's legend, and its inspector of a robot's observation, memory and action."""

import math
from dataclasses import replace

from pygame import Rect, Surface

from ..drawing import make_badge
from ..theme import ROCK, SENSED
from ..transport import sprites
from ..transport.background import draw_grid, draw_world
from ..transport.board import draw_gate
from ..transport.camera import Projection
from ..transport.episode import Cell, Episode, Table, TickState, compute_distance
from ..transport.playback import Playback
from .panel import Panel
from .program_panel import draw_program

_COMPASS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")
_ARROWS = "↑↗→↘↓↙←↖"
_VIEW_SIDE = 108  # pixels


def draw_legend(panel: Panel, episode: Episode) -> None:
    """Draw each sprite that `episode` uses, with its description."""
    needs_all = min(episode.carriers) == len(episode.states[0].robots)
    counts = " to ".join(map(str, sorted({min(episode.carriers), max(episode.carriers)})))
    carriers = "every robot" if needs_all else f"{counts} of the robots"
    panel.add_icon(sprites.make_robot(0, 4, 20.0), "a robot, pointing the way it faces")
    panel.add_icon(sprites.make_robot(0, 4, 20.0, True), "outlined: it carries the table")
    if episode.scouts:
        panel.add_icon(sprites.make_scout_badge(24.0), "a scout: only scouts sense the goal")
    if episode.n_signals:
        calls = "; dotted lines show who hears it" if episode.extension else ""
        panel.add_icon(sprites.make_speech_bubble(1, 24.0), f"the signal that a robot sends{calls}")
    if episode.sensor_range is not None:
        panel.add_icon(make_badge("", SENSED, SENSED, height=26), "where robots can sense a table")
    if episode.view > 1:
        panel.add_icon(sprites.make_view_corners(), "the square that a robot sees")
    panel.add_icon(sprites.make_table(17.0, 0), "the table")
    if episode.extension:
        label = sprites.make_table_label("#0  1/3", "waiting")
        panel.add_icon(label, "table 0 has 1 of the 3 robots that it needs")
    panel.add_icon(sprites.make_reach_square(28, 28, "waiting"), f"its reach: it needs {carriers}")
    panel.add_icon(sprites.make_reach_square(28, 28, "held"), "held: it follows its carriers")
    panel.add_icon(sprites.make_table(17.0, sprites.DROPPED_TILT), "dropped: too few are in reach")
    panel.add_icon(sprites.make_flag(20.0), "the goal")
    if episode.world.plate:
        panel.add_icon(sprites.make_plate(16.0, False), "the plate: stand by it to open the gate")
        panel.add_icon(sprites.make_gate(22.0, 0), "the gate, shut")
        panel.add_icon(sprites.make_gate(22.0, 1), "the gate, open")
    panel.add_icon(sprites.make_obstacle(20.0), "an obstacle or a wall")
    panel.add_icon(sprites.make_spark(26.0), "a collision")


def draw_inspector(panel: Panel, playback: Playback, robot: int, time: float) -> None:
    """Draw `robot`'s decision in the tick that contains `time`; at the end, its last decision."""
    episode = playback.episode
    index = max(0, min(int(time), episode.last_tick - 1))
    state = episode.states[index]
    panel.add_heading(
        f"{'Scout' if robot in episode.scouts else 'Robot'} {robot} at tick {state.tick}"
    )
    if len(playback.policy_names) > 1:
        panel.add_paragraph(f"driven by {playback.policy_names[robot]}")
    side = min(_VIEW_SIDE, panel.width * 2 // 5 - 8)
    view = Rect(panel.allocate_row(4).bottomleft, (side, side))
    _draw_view(panel.surface, view, episode, state, robot)
    panel.add_fields(_describe_observation(episode, state, robot), indent=side + 14)
    panel.y = max(panel.y, view.bottom) + 8
    trace = playback.traces[index].get(robot) if index < len(playback.traces) else None
    fields = {}
    for i, table in _find_sensed_tables(episode, state, robot).items() if episode.extension else ():
        bearing = _describe_bearing(state.robots[robot], table.cell)
        fields[f"table #{i}"] = f"{bearing}, has {episode.describe_assigned(state, i)}"
    if episode.n_signals:
        fields["hears"] = describe_heard_signals(episode, state, robot)
    if trace and trace.memory:
        fields["remembers"] = ", ".join(f"{name}: {value}" for name, value in trace.memory.items())
    if index < episode.last_tick:
        fields["so it"] = _describe_action(state, episode.states[index + 1], robot)
    panel.add_fields(fields, bold_name="so it")
    panel.allocate_row(12)
    if trace:
        draw_program(panel, trace)
    else:
        panel.add_paragraph("This robot runs no tree.")


def _find_sensed_tables(episode: Episode, state: TickState, robot: int) -> dict[int, Table]:
    """Return the undelivered tables that `robot` senses, by index, from near to far."""
    max_distance = math.inf if episode.sensor_range is None else episode.sensor_range
    distances = [compute_distance(state.robots[robot], table.cell) for table in state.tables]
    return {
        index: state.tables[index]
        for index in sorted(range(len(distances)), key=distances.__getitem__)
        if distances[index] <= max_distance and state.tables[index].status != "delivered"
    }


def _describe_observation(episode: Episode, state: TickState, robot: int) -> dict[str, str]:
    position, plate = state.robots[robot], episode.world.plate
    fields = {"table": "not sensed", "goal": "not sensed"}
    if episode.senses_goal[robot]:
        fields["goal"] = _describe_bearing(position, episode.goal)
    if sensed := _find_sensed_tables(episode, state, robot):
        cell, status = next(iter(sensed.values()))
        fields["table"] = _describe_bearing(position, cell)
        fields["lifted"] = "not yet" if status == "waiting" else f"yes, {status}"
    if plate:
        is_pressing = episode.list_plate_contacts(state)[robot]
        fields["plate"] = "pressing" if is_pressing else _describe_bearing(position, plate)
        fields["gate"] = ("open" if state.gate_open else "shut") + ", passed" * state.through
    return fields


def describe_heard_signals(episode: Episode, state: TickState, robot: int) -> str:
    """Return the signals that `robot` hears, with their senders' bearings if it observes those."""
    heard = []
    for signal, sender in sorted(state.find_senders(robot).items()):
        bearing = _describe_bearing(state.robots[robot], state.robots[sender])
        has_offset = episode.extension and episode.extension.sender_offsets
        heard.append(f"{signal} from {bearing}" if has_offset else str(signal))
    return f"signal{'s' * (len(heard) > 1)} {', '.join(heard)}" if heard else "nothing"


def _describe_bearing(start: Cell, end: Cell) -> str:
    if start == end:
        return "here"
    octant = round(math.atan2(end[0] - start[0], start[1] - end[1]) / math.tau * 8)
    return f"{_ARROWS[octant % 8]} {compute_distance(start, end)} away"


def _describe_action(state: TickState, next_state: TickState, robot: int) -> str:
    direction = f"{_COMPASS[next_state.headings[robot]]} {_ARROWS[next_state.headings[robot]]}"
    move = "stays" if state.robots[robot] == next_state.robots[robot] else f"steps {direction}"
    move = f"collides {direction}" if next_state.collided[robot] else move
    return f"{move} and signals {next_state.signals[robot]}" if next_state.signals[robot] else move


def _draw_view(
    surface: Surface, area: Rect, episode: Episode, state: TickState, robot: int
) -> None:
    """Draw the robot's field of view. It observes cells outside the grid as obstacles."""
    (x, y), radius = state.robots[robot], episode.view
    (rows, columns), side = episode.world.obstacles.shape, max(1, area.width // (2 * radius + 1))
    area = area.inflate((side * (2 * radius + 1) - area.width,) * 2)
    grid = Rect(area.topleft, (columns * side, rows * side))
    grid.move_ip((radius - x) * side, (radius - y) * side)
    projection = Projection(grid, grid.clip(area), side)
    world = episode.world if episode.senses_goal[robot] else replace(episode.world, goal=None)
    surface.fill(ROCK, area)
    draw_grid(surface, projection)
    draw_world(surface, projection, world)
    surface.set_clip(area)
    draw_gate(surface, projection, world, state.gate_open, any(episode.list_plate_contacts(state)))
    for table in _find_sensed_tables(episode, state, robot).values():
        projection.draw_sprite(surface, sprites.make_table(0.55 * side, 0), table.cell)
    for robot_id, (cell, heading) in enumerate(zip(state.robots, state.headings, strict=True)):
        angle_index, size = heading * sprites.ANGLE_COUNT // 8, max(4, min(side, 6 + 0.5 * side))
        projection.draw_sprite(surface, sprites.make_robot(robot_id, angle_index, size), cell)
    surface.set_clip(None)
