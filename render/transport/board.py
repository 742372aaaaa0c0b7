"""The one renderer of table transport, for windows, arrays, GIFs and notebooks."""

import math
from collections.abc import Mapping, Sequence

from pygame import BLEND_RGB_MIN, Rect, Surface

from ..drawing import blit_centred, draw_dotted_line, draw_line, make_badge, make_ring
from ..theme import GREEN, INK, PAGE, SENSED, WHITE, WOOD_DARK, Point, get_series_colour
from . import sprites
from .background import Background, draw_grid
from .camera import Camera, Projection
from .episode import STEPS, Episode, TickState, World
from .status_line import MARGIN, STATUS_HEIGHT, draw_status

TABLE_SCALE = 1.3
"""The table is enlarged, so that it stays visible behind the robots around it."""
_LIFT_HEIGHT = 0.15
"""The height of a held table, in cells."""
_MAX_GOAL_LINES = 2


def _interpolate_point(start: Point, end: Point, fraction: float) -> Point:
    return start[0] + (end[0] - start[0]) * fraction, start[1] + (end[1] - start[1]) * fraction


class Board:
    """Draws an episode at any time, on or between ticks, over the whole of a surface.

    Attributes:
        camera: The zoom and pan.
        inspected_robot: The robot that gets the inspector's ring, if any.
        player_robot: The robot that gets the player's marker, if any.
        area: The position in the window at which the board was last drawn.
    """

    def __init__(self) -> None:
        self.camera = Camera()
        self.inspected_robot: int | None = None
        self.player_robot: int | None = None
        self.area = self._viewport = Rect(0, 0, 0, 0)
        self._background: Background | None = None
        self._robots: list[Point] = []
        """The pixel of each robot in the last frame."""

    @property
    def projection(self) -> Projection:
        """The camera's current projection of the world that was last drawn."""
        assert self._background is not None
        return self.camera.project(self._background.world.obstacles.shape, self._viewport)

    def update_background(self, surface: Surface, world: World) -> Background:
        """Return the layers of `world`, cached until it, the size or the camera changes."""
        (width, height), cached = surface.get_size(), self._background
        self.area = Rect(surface.get_abs_offset(), (width, height))
        size = max(1, width - 2 * MARGIN), max(1, height - MARGIN - STATUS_HEIGHT)
        self._viewport = Rect((MARGIN, MARGIN), size)
        projection = self.camera.project(world.obstacles.shape, self._viewport)
        cache_key = projection, self.area.size
        if cached is None or (cached.projection, cached.grid_layer.get_size()) != cache_key:
            grid_layer = Surface((width, height), 0, surface)  # successive worlds share it
            grid_layer.fill(PAGE)
            draw_grid(grid_layer, projection)
            cached = Background(world, projection, grid_layer)
        elif cached.world is not world:
            cached = Background(world, projection, cached.grid_layer)
        self._background = cached
        return cached

    def draw(self, surface: Surface, episode: Episode, time: float, title: str = "") -> None:
        background = self.update_background(surface, episode.world)
        projection, time = background.projection, min(max(time, 0), episode.last_tick)
        index, fraction = int(time), time % 1
        before, after = episode.states[index], episode.states[math.ceil(time)]
        nearest = after if fraction >= 0.5 else before
        surface.blit(background.render_trails(episode, index), (0, 0))

        positions: Sequence[Point] = before.robots
        if fraction:
            moves = zip(before.robots, after.robots, strict=True)
            positions = [_interpolate_point(*move, fraction) for move in moves]
        # One of several tables leaves the board a tick after its delivery.
        tables = {
            i: _interpolate_point(before.tables[i].cell, after.tables[i].cell, fraction)
            for i, previous in enumerate(episode.states[max(0, index - 1)].tables)
            if previous.status != "delivered" or len(before.tables) == 1
        }
        self._robots = [projection.to_pixel(position) for position in positions]
        surface.set_clip(projection.visible)
        for robot_id, position in enumerate(positions) if fraction else ():
            background.draw_trail(surface, robot_id, before.robots[robot_id], position)
        if episode.sensor_range is not None:
            _draw_sensor_range(surface, projection, positions, episode.sensor_range)
        for i, position in tables.items():
            _draw_reach(surface, projection, position, episode.reach, nearest.tables[i].status)
        _draw_perception(surface, projection, episode, positions)
        if episode.extension and any(after.signals):
            self._draw_calls(surface, projection.sprite_size, after)
        if episode.world.plate:
            opening = before.gate_open + (after.gate_open - before.gate_open) * fraction
            is_pressed = any(episode.list_plate_contacts(nearest))
            draw_gate(surface, projection, episode.world, opening, is_pressed)

        # Sprites are larger than a cell, and may extend past the grid's edge.
        surface.set_clip(projection.visible.inflate(2 * MARGIN, 2 * MARGIN))
        size = projection.sprite_size
        # Tables are drawn first, so that they never hide a robot.
        for i, position in tables.items():
            was_held, will_be_held = (state.tables[i].status == "held" for state in (before, after))
            lift = _LIFT_HEIGHT * (was_held + (will_be_held - was_held) * fraction)
            self._draw_table(surface, size, projection.to_pixel(position), lift, nearest, i)
        self._draw_rings(surface, size)
        self._draw_robots(surface, size, before, after, fraction)
        self._draw_badges(surface, size, episode.scouts, after.signals)
        if episode.extension:
            _draw_table_labels(surface, projection, episode, nearest, tables)
        surface.set_clip(None)
        draw_status(surface, projection.visible, episode, index + (fraction >= 0.5), title)

    def to_local(self, window_pixel: Point) -> Point:
        return window_pixel[0] - self.area.x, window_pixel[1] - self.area.y

    def find_robot(self, window_pixel: Point) -> int | None:
        """Return the robot that was last drawn at or near `window_pixel`, if any."""
        if not self.area.collidepoint(window_pixel):
            return None
        distances = [math.dist(self.to_local(window_pixel), pixel) for pixel in self._robots]
        is_near = min(distances) <= max(16, self.projection.sprite_size)
        return distances.index(min(distances)) if is_near else None

    def _draw_calls(self, surface: Surface, size: float, state: TickState) -> None:
        """Draw a line to each robot from the nearest sender that it hears."""
        for receiver, end in enumerate(self._robots):
            for sender in [*state.find_senders(receiver).values()][:1]:
                colour = get_series_colour(sender)
                draw_dotted_line(surface, colour, self._robots[sender], end, size / 5)

    def _draw_table(
        self, surface: Surface, size: float, pixel: Point, lift: float, state: TickState, index: int
    ) -> None:
        (x, y), size, status = pixel, TABLE_SCALE * size, state.tables[index].status
        if status == "held":
            blit_centred(surface, sprites.make_shadow(size), pixel)
        for robot_id, robot in enumerate(self._robots):
            is_carrier = state.carrying[robot_id] and state.assignments[robot_id] == index
            if is_carrier and math.dist(robot, pixel) > 1.2 * size:  # sprites hide a shorter rope
                draw_line(surface, WOOD_DARK, robot, (x, y - (lift + 0.3) * size), size / 13)
        tilt = sprites.DROPPED_TILT * (status == "dropped")
        blit_centred(surface, sprites.make_table(size, tilt), (x, y - lift * size))

    def _draw_rings(self, surface: Surface, size: float) -> None:
        player, inspected = self.player_robot, self.inspected_robot
        if player is not None:
            blit_centred(surface, sprites.make_player_ring(size), self._robots[player])
        if inspected is not None and inspected != player:
            blit_centred(surface, make_ring(2.1 * size, INK, 0.06), self._robots[inspected])

    def _draw_robots(
        self, surface: Surface, size: float, before: TickState, after: TickState, fraction: float
    ) -> None:
        sparks, carrying = [], (after if fraction >= 0.5 else before).carrying
        for robot_id, (x, y) in enumerate(self._robots):
            # A robot rotates through the smaller angle, in the first half of the tick.
            old, new = before.headings[robot_id], after.headings[robot_id]
            heading = old + ((new - old + 4) % 8 - 4) * min(1, 2 * fraction)
            if after.collided[robot_id]:
                (dx, dy), bounce = STEPS[new], 0.2 * size * math.sin(math.pi * fraction)
                if not 0 < fraction < 0.4:
                    sparks.append((x + 0.56 * size * dx, y + 0.56 * size * dy))
                x, y = x + bounce * dx, y + bounce * dy
            angle_index = round(heading * sprites.ANGLE_COUNT / 8) % sprites.ANGLE_COUNT
            sprite = sprites.make_robot(robot_id, angle_index, size, carrying[robot_id])
            blit_centred(surface, sprite, (x, y))
        for pixel in sparks:
            blit_centred(surface, sprites.make_spark(size), pixel)

    def _draw_badges(
        self, surface: Surface, size: float, scouts: list[int], signals: list[int]
    ) -> None:
        for x, y in (self._robots[robot_id] for robot_id in scouts):
            offset = 0.58 * size
            blit_centred(surface, sprites.make_scout_badge(size), (x - offset, y - offset))
        for (x, y), signal in zip(self._robots, signals, strict=True):
            if signal:
                bubble = sprites.make_speech_bubble(signal, size)
                offset = 0.18 * size + bubble.get_width() / 2
                blit_centred(surface, bubble, (x + offset, y - offset))
        if self.player_robot is not None:
            x, y = self._robots[self.player_robot]
            blit_centred(surface, make_badge("you", INK, WHITE, True, 14), (x, y + size + 4))


def draw_gate(
    surface: Surface, projection: Projection, world: World, opening: float, is_pressed: bool
) -> None:
    """Draw the plate and the gate. `opening` is 0 for a closed gate and 1 for an open one."""
    if world.plate:
        plate = sprites.make_plate(projection.sprite_size, is_pressed)
        projection.draw_sprite(surface, plate, world.plate)
    bars = sprites.make_gate(max(3.0, projection.cell), round(4 * opening) / 4)
    for cell in world.gate:
        projection.draw_sprite(surface, bars, cell)


def _draw_reach(
    surface: Surface, projection: Projection, table: Point, reach: int, table_status: str
) -> None:
    area = projection.get_square(table, reach)
    if area.width > max(projection.visible.size):
        area = area.clip(projection.visible.inflate(20, 20))
    sprite, (width, height) = sprites.make_reach_square(*area.size, table_status), area.size
    if table_status in ("held", "delivered"):
        surface.blit(sprite, area)
        return
    # The dashed square is transparent inside, so blitting only its edges is faster.
    edge = 5
    for left, top in ((0, 0), (0, height - edge)):
        surface.blit(sprite, area.move(left, top), (left, top, width, edge))
    for left, top in ((0, edge), (width - edge, edge)):
        surface.blit(sprite, area.move(left, top), (left, top, edge, height - 2 * edge))


def _draw_table_labels(
    surface: Surface,
    projection: Projection,
    episode: Episode,
    state: TickState,
    tables: Mapping[int, Point],
) -> None:
    """Draw each table's label above its carriers, or under them at the grid's top edge."""
    offset = max(1.3 * projection.sprite_size, (min(episode.reach, 2) + 0.5) * projection.cell) + 8
    for index, position in tables.items():
        (x, y), status = projection.to_pixel(position), state.tables[index].status
        if status != "delivered":
            text = f"#{index}  {episode.describe_assigned(state, index)}"
            label = sprites.make_table_label(text, status)
            y += offset if y - offset < projection.grid.top else -offset
            surface.blit(label, label.get_rect(center=(x, y)).clamp(projection.grid.inflate(8, 12)))


def _draw_sensor_range(
    surface: Surface, projection: Projection, positions: Sequence[Point], radius: int
) -> None:
    """Tint the floor that the robots sense. With the minimum as blend, overlaps are no darker."""
    for area in {(*projection.get_square(p, radius).clip(projection.visible),) for p in positions}:
        surface.fill(SENSED, area, BLEND_RGB_MIN)


def _draw_perception(
    surface: Surface, projection: Projection, episode: Episode, positions: Sequence[Point]
) -> None:
    """Draw a line from each scout to the goal, and the corners of each robot's field of view."""
    if len(episode.scouts) <= _MAX_GOAL_LINES:
        for robot_id in episode.scouts:
            ends = projection.to_pixel(episode.goal), projection.to_pixel(positions[robot_id])
            draw_dotted_line(surface, GREEN, *ends, projection.sprite_size / 6)
    if episode.view > 1:
        arm_length = max(3, round(0.7 * projection.cell))
        for robot_id, position in enumerate(positions):
            square = projection.get_square(position, episode.view)
            sprites.draw_view_corners(surface, robot_id, square, arm_length)
