"""The side panel: a column of text and icons that wraps to its width and scrolls."""

from collections.abc import Mapping

from pygame import Rect, Surface

from ..drawing import blit_centred, draw_text, render_text, truncate_text
from ..theme import FAINT, INK, MUTED, WHITE, Colour
from .controls import Buttons

PANEL_WIDTH, PADDING = 330, 16  # pixels
_ICON_WIDTH, _KEY_SIZE, _TEXT_SIZE = 52, 32, 12


class Panel:
    """Each frame calls `begin_frame`, adds rows from the top down, and calls `end_frame`."""

    def __init__(self, buttons: Buttons) -> None:
        self.surface, self.buttons = Surface((0, 0)), buttons
        self.y = self._scroll_offset = self._overflow = 0

    def begin_frame(self, surface: Surface) -> None:
        self.surface, self.y = surface, PADDING - self._scroll_offset
        surface.fill(WHITE)
        surface.fill(FAINT, (0, 0, 1, surface.get_height()))

    def end_frame(self) -> None:
        """Draw a scroll bar if the rows overflow."""
        (width, height), content_height = self.surface.get_size(), self.y + self._scroll_offset
        self._overflow = max(0, content_height - height)
        self.scroll_by(0)
        if self._overflow:
            top, length = (height * y // content_height for y in (self._scroll_offset, height))
            self.surface.fill(MUTED, (width - 6, top + 2, 4, length - 4))

    def scroll_by(self, pixels: int) -> None:
        self._scroll_offset = min(max(0, self._scroll_offset + pixels), self._overflow)

    @property
    def width(self) -> int:
        """The width between the margins."""
        return max(1, self.surface.get_width() - 2 * PADDING)

    @property
    def remaining_height(self) -> int:
        """The free height under the rows so far, at a scroll offset of 0."""
        return self.surface.get_height() - self.y - self._scroll_offset

    def allocate_row(self, height: int) -> Rect:
        self.y += height
        return Rect(PADDING, self.y - height, self.width, height)

    def _add_text(
        self, text: str, size: int, colour: Colour = INK, bold: bool = False, indent: int = 0
    ) -> Rect:
        """Add `text`, wrapped between `indent` and the right margin, and return its row."""
        sprite = render_text(text, size, colour, bold, max(1, self.width - indent))
        row = self.allocate_row(sprite.get_height() + 4)
        self.surface.blit(sprite, (row.x + indent, row.y + 2))
        return row

    def add_heading(self, text: str) -> None:
        self._add_text(text, 15, bold=True)

    def add_paragraph(self, text: str, colour: Colour = MUTED) -> None:
        self._add_text(text, _TEXT_SIZE, colour)
        self.y += 8

    def add_icon(self, sprite: Surface, description: str) -> None:
        self.y += 7
        row = self._add_text(description, _TEXT_SIZE, indent=_ICON_WIDTH)
        blit_centred(self.surface, sprite, (row.left + 18, row.centery))
        self.y += 7

    def add_fields(self, fields: Mapping[str, str], indent: int = 0, bold_name: str = "") -> None:
        """Add a column of names and a column of values. The value of `bold_name` is bold."""
        text_widths = [render_text(name, _TEXT_SIZE, MUTED).get_width() for name in fields]
        name_width = min(max([34, *text_widths]), (self.width - indent) // 2) + 10
        for name, value in fields.items():
            row = self._add_text(value, 13, bold=name == bold_name, indent=indent + name_width)
            label = truncate_text(name, name_width - 4, _TEXT_SIZE)
            draw_text(self.surface, label, _TEXT_SIZE, MUTED, topleft=(row.x + indent, row.y + 3))

    def add_action(self, label: str, key: int, description: str) -> None:
        """Add a row with a clickable key and its `description`."""
        row, width = self.allocate_row(28), 24 if len(label) == 1 else 48
        self.buttons.add_key(self.surface, Rect(row.x, row.y + 2, width, 23), label, key)
        description = truncate_text(description, row.width - width - 10, _TEXT_SIZE)
        draw_text(self.surface, description, _TEXT_SIZE, midleft=(row.x + width + 10, row.centery))

    def add_key_row(self, characters: str, pressed: str) -> None:
        """Add a clickable key for each of `characters`. The one equal to `pressed` is marked."""
        row = self.allocate_row(_KEY_SIZE)
        step = min(_KEY_SIZE, row.width // len(characters))
        for index, key in enumerate(characters):
            rect = Rect(row.x + step * index, row.y + 2, step - 4, _KEY_SIZE - 4)
            self.buttons.add_key(self.surface, rect, key.upper(), ord(key), key == pressed)
