"""The window of `watch` and `edit`, in which E turns the world into a map that the mouse edits."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import pygame
from pygame import Rect, Surface
from pygame.event import Event

from ..scene import SceneGrid
from ..theme import INK, Point
from ..transport.board import Board, draw_gate
from ..transport.episode import Cell
from ..transport.playback import Playback
from .controls import KeyHint
from .editor_tools import PIECES, TOOLS, WALL_ERASER, Tool, draw_start_positions, draw_tools
from .map_buffer import FREE, GOAL, PLATE, ROBOT, TABLE, WALL, MapBuffer, iter_line_cells
from .save_dialog import Prompt, SaveDialog
from .transport_viewer import MOUSE_HELP, TransportViewer
from .window import is_close_request


class Stroke(NamedTuple):
    """A mouse drag. `tool` paints on from `cell`; with no tool, the piece at `cell` moves."""

    cell: Cell
    tool: Tool | None


class Editor(TransportViewer):
    """A transport viewer with a map editor.

    Args:
        title: The window's title.
        make_playbacks: Starts each team on a seed and a map, or on the seed's generated
            world if the map is None. Its exception says why a map cannot be played.
        load_map: Returns a seed's world as a map.
        seed: The first seed.
        path: The proposed path for saving.
        is_editing: Whether the window opens in editing mode.
    """

    hints = (*TransportViewer.hints, KeyHint({"E": pygame.K_e}, "edit"))

    def __init__(
        self,
        title: str,
        make_playbacks: Callable[[int, MapBuffer | None], Sequence[Playback]],
        load_map: Callable[[int], MapBuffer],
        seed: int,
        path: Path | None = None,
        is_editing: bool = False,
    ) -> None:
        self._make_playbacks, self._load_map = make_playbacks, load_map
        self.dialog, self.tool, self.error = SaveDialog(path), TOOLS[0], ""
        self.map = load_map(seed) if is_editing else None
        self.is_editing = self._is_map_kept = is_editing
        """Unless `_is_map_kept`, leaving editing mode returns to the generated worlds."""
        self._stroke: Stroke | None = None
        self._map_board = Board()
        super().__init__(title, self._start_playbacks, seed)
        self._map_board.camera = self.camera

    def _start_playbacks(self, seed: int) -> Sequence[Playback]:
        try:
            playbacks = self._make_playbacks(seed, self.map)
        except Exception as error:
            self._handle_error(error)
            return []
        self.error = ""
        return playbacks[:1] if self.is_editing else playbacks

    def _advance_time(self, seconds: float) -> None:
        try:
            super()._advance_time(seconds)
        except Exception as error:
            self._handle_error(error)

    def _handle_error(self, error: Exception) -> None:
        """If the env or a policy raises on an edited map, display the error and keep the map."""
        if self.map is None:
            raise error
        reason = str(error).removeprefix("layout: ").rstrip(".") or type(error).__name__
        self.error = f"{reason[0].upper()}{reason[1:]}."
        self.is_editing, self.scene = True, SceneGrid([])

    def _can_close(self) -> bool:
        return not self.dialog.has_unsaved_changes

    def _handle_scene_end(self) -> None:
        if self.is_editing:
            self._rewind_scene()
        else:
            super()._handle_scene_end()

    def _handle_event(self, event: Event) -> None:
        if self.dialog.prompt and event.type == pygame.KEYDOWN:
            self._answer_prompt(event.key, getattr(event, "unicode", ""))
        elif is_close_request(event):
            self._request_close()
        else:
            super()._handle_event(event)
        if self._stroke and event.type == pygame.MOUSEMOTION:
            self._continue_stroke(self._stroke, event.pos)
        elif event.type == pygame.MOUSEBUTTONUP and event.button == pygame.BUTTON_LEFT:
            self._end_stroke()

    def _answer_prompt(self, key: int, character: str = "") -> None:
        self.dialog.handle_key(key, character, self.map.text if self.map else "")
        self.window.should_close = self.dialog.is_quit_confirmed

    def _request_close(self) -> None:
        self._end_stroke()
        self.window.should_close = self._can_close()
        self.dialog.prompt = None if self._can_close() else Prompt.QUIT

    def _handle_key(self, key: int) -> None:
        self._end_stroke()
        if self.dialog.prompt:
            self._answer_prompt(key)
        elif key in (pygame.K_ESCAPE, pygame.K_q):
            self._request_close()
        elif key == pygame.K_e and not self.error:  # with an error, there is no episode to view
            self._toggle_editing()
        elif key == pygame.K_s and self.map:
            self.dialog.prompt = Prompt.NAME
        elif self.is_editing and self.map and key in (pygame.K_u, pygame.K_z):
            if self.map.undo():
                self._handle_map_change()
        elif self.is_editing and 0 <= key - pygame.K_1 < len(TOOLS):
            self.tool = TOOLS[key - pygame.K_1]
        elif not (self.is_editing and key == pygame.K_TAB):
            super()._handle_key(key)

    def _toggle_editing(self) -> None:
        self.is_editing, self.selection, self.boards = not self.is_editing, None, []
        if not self._is_map_kept:
            self.map = self._load_map(self.seed or 0) if self.is_editing else None
        self._load_scene()

    def _handle_map_change(self) -> None:
        self._is_map_kept = self.dialog.has_unsaved_changes = True
        self.dialog.message = ""
        self._load_scene()

    def _find_cell(self, pixel: Point) -> Cell | None:
        if self._map_board not in self.boards:  # it has not been drawn yet
            return None
        projection = self._map_board.projection
        return projection.to_cell(pixel) if projection.visible.collidepoint(pixel) else None

    def _handle_board_click(self, pixel: Point) -> None:
        if not (self.is_editing and self.map):
            super()._handle_board_click(pixel)
        elif not self.dialog.prompt and (cell := self._find_cell(pixel)):
            symbol = self.map.get_symbol(cell) or FREE
            tool = WALL_ERASER if symbol == self.tool.symbol == WALL else self.tool
            self.map.begin_edit()
            if symbol in PIECES and tool.symbol != FREE:
                self._stroke = Stroke(cell, None)
                return
            self.map.paint_cell(cell, tool.symbol, tool.replaceable)
            adds_one_piece = tool.symbol in ROBOT + TABLE + GOAL + PLATE and symbol == FREE
            self._stroke = Stroke(cell, tool._replace(replaceable=b"") if adds_one_piece else tool)

    def _continue_stroke(self, stroke: Stroke, pixel: Point) -> None:
        assert self.map is not None
        # Clamping makes a stroke outside the grid follow its edge, so that a wall has no gap there.
        projection = self._map_board.projection
        end = projection.to_cell(Rect(pixel, (1, 1)).clamp(projection.visible).topleft)
        if stroke.tool is None:
            self.map.move_piece(stroke.cell, end)
            return
        for cell in iter_line_cells(stroke.cell, end):
            self.map.paint_cell(cell, stroke.tool.symbol, stroke.tool.replaceable)
        self._stroke = stroke._replace(cell=end)

    def _end_stroke(self) -> None:
        stroke, self._stroke = self._stroke, None
        if stroke and self.map and self.map.end_edit():
            self._handle_map_change()

    def _draw_boards(self, surface: Surface) -> None:
        is_playing = not (self._stroke or self.error)
        if is_playing:
            super()._draw_boards(surface)
        if not (self.is_editing and self.map):
            return
        background = self._map_board.update_background(surface, self.map.world)
        self.boards, projection = [self._map_board], background.projection
        if not is_playing:
            surface.blit(background.world_layer, (0, 0))
        surface.set_clip(projection.visible)
        if not is_playing:
            draw_gate(surface, projection, self.map.world, opening=0, is_pressed=False)
        if not is_playing or self.time:
            draw_start_positions(surface, projection, self.map, is_translucent=is_playing)
        if cell := self._find_cell(self._pointer):
            pygame.draw.rect(surface, INK, projection.get_square(cell, 0).inflate(2, 2), 1)
        surface.set_clip(None)

    def _draw_panel(self) -> None:
        if self.dialog.prompt:
            self.dialog.draw(self.panel)
        elif self.is_editing:
            self._draw_editing_panel()
        else:
            super()._draw_panel()

    def _draw_editing_panel(self) -> None:
        panel, change_note = self.panel, " (it has changed)" * self.dialog.has_unsaved_changes
        panel.add_heading("This map cannot play yet" if self.error else self._describe_outcome())
        panel.add_paragraph(self.error or "The team tries the map after each change.", INK)
        draw_tools(panel, self.tool)
        panel.add_action("U", pygame.K_u, "undo")
        panel.add_action("S", pygame.K_s, f"save the map{change_note}")
        panel.add_action("E", pygame.K_e, "stop editing, to inspect robots")
        panel.allocate_row(8)
        if self.dialog.message:
            panel.add_paragraph(self.dialog.message, INK)
        panel.add_paragraph(
            "Drag on the floor to draw. A drag that starts on a wall erases, and one that "
            f"starts on a piece moves it. {MOUSE_HELP}"
        )

    def _describe_outcome(self) -> str:
        episode = self.scene.parts[0].episode
        if not self.scene.has_ended:
            return "The team is trying"
        return "Out of time" if episode.timed_out else f"Delivered in {episode.last_tick} ticks"
