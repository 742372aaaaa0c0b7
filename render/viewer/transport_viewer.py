"""The viewer for table transport. It adds a side panel, robot inspection, zoom and pan."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import pygame
from pygame import Rect, Surface
from pygame.event import Event

from ..theme import Point
from ..transport.board import Board
from ..transport.camera import Camera
from ..transport.playback import Playback
from .controls import KeyHint
from .inspector import draw_inspector, draw_legend
from .panel import PANEL_WIDTH, Panel
from .scene_viewer import Viewer

INSPECT = KeyHint({"Tab": pygame.K_TAB}, "inspect")
FIT_VIEW = KeyHint({"F": pygame.K_f}, "fit")
MOUSE_HELP = "The wheel zooms, and the right button pans."
_ZOOM_STEP, _SCROLL_STEP = 1.25, 40
_PANNING_BUTTONS = (pygame.BUTTON_MIDDLE, pygame.BUTTON_RIGHT)


class Selection(NamedTuple):
    team: int
    robot: int


class TransportViewer(Viewer[Playback]):
    hints = (*Viewer.hints, INSPECT, FIT_VIEW)

    def __init__(
        self, title: str, make_scenes: Callable[[int], Sequence[Playback]], seed: int
    ) -> None:
        super().__init__(title, make_scenes, seed)
        self.camera, self.panel = Camera(), Panel(self.buttons)
        self.selection: Selection | None = None
        self._boards_area = self._panel_area = Rect(0, 0, 0, 0)
        self.boards: list[Board] = []
        """The boards of the last frame, which receive mouse input."""
        self._pointer: Point = (-1, -1)
        self._is_panning = False

    def _get_content_size(self) -> tuple[int, int]:
        width, height = self.scene.size
        zoom = max(1, min(1100 / width, 736 / height))
        return round(width * zoom) + PANEL_WIDTH, round(height * zoom)

    def _draw_content(self, surface: Surface) -> None:
        width, height = surface.get_size()
        self._boards_area = Rect(0, 0, width - min(PANEL_WIDTH, width // 2), height)
        self._panel_area = Rect(
            self._boards_area.topright, (width - self._boards_area.width, height)
        )
        if self.selection not in self._list_selections():
            self.selection = None
        self._draw_boards(surface.subsurface(self._boards_area))
        self.panel.begin_frame(surface.subsurface(self._panel_area))
        self._draw_panel()
        self.panel.end_frame()

    def _draw_boards(self, surface: Surface) -> None:
        self.boards = [playback.board for playback in self.scene.parts]
        selected_team, robot = self.selection or (None, None)
        for team, board in enumerate(self.boards):
            board.camera = self.camera
            board.inspected_robot = robot if team == selected_team else None
        self.scene.draw(surface, self.time)

    def _draw_panel(self) -> None:
        if self.selection:
            team, robot = self.selection
            draw_inspector(self.panel, self.scene.parts[team], robot, self.time)
        else:
            self.panel.add_heading("Table transport")
            self.panel.add_paragraph(f"Click a robot to see why it moves. {MOUSE_HELP}")
            draw_legend(self.panel, self.scene.parts[0].episode)

    def _handle_event(self, event: Event) -> None:
        (x, y), self._pointer = self._pointer, getattr(event, "pos", self._pointer)
        if event.type == pygame.MOUSEWHEEL:
            if self._panel_area.collidepoint(self._pointer):
                self.panel.scroll_by(-_SCROLL_STEP * event.y)
            for board in self.boards:
                if board.area.collidepoint(x, y):
                    factor = _ZOOM_STEP**event.y
                    self.camera.zoom_at(board.projection, board.to_local((x, y)), factor)
        elif getattr(event, "button", None) in _PANNING_BUTTONS:
            self._is_panning = event.type == pygame.MOUSEBUTTONDOWN
        elif event.type == pygame.MOUSEMOTION and self._is_panning and self.boards:
            self.camera.pan(self.boards[0].projection, (event.pos[0] - x, event.pos[1] - y))
        else:
            super()._handle_event(event)

    def _handle_key(self, key: int) -> None:
        if key == pygame.K_TAB:
            successors = dict(pairwise([None, *self._list_selections()]))
            self.selection = successors.get(self.selection)
        elif key == pygame.K_f:
            self.camera.reset()
        else:
            super()._handle_key(key)

    def _list_selections(self) -> list[Selection]:
        return [
            Selection(team, robot)
            for team, playback in enumerate(self.scene.parts)
            for robot in range(len(playback.episode.states[0].robots))
        ]

    def _handle_click(self, pixel: Point) -> None:
        if self._boards_area.collidepoint(pixel):
            self._handle_board_click(pixel)
        else:
            super()._handle_click(pixel)

    def _handle_board_click(self, pixel: Point) -> None:
        hits = enumerate(board.find_robot(pixel) for board in self.boards)
        selections = (Selection(team, robot) for team, robot in hits if robot is not None)
        self.selection = next(selections, None)

    def _handle_scene_end(self) -> None:
        if not self.selection:
            super()._handle_scene_end()
