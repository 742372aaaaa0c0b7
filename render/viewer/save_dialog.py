"""The editor's prompts for a file name, for replacing a file, and for quitting without saving."""

from enum import Enum
from itertools import count
from pathlib import Path

import pygame

from ...core.files import write_text
from ..output_files import is_replaceable, require_replaceable
from ..theme import INK
from .panel import Panel

_MAX_NAME_LENGTH = 250
_KEYS = {"Enter": pygame.K_RETURN, "Esc": pygame.K_ESCAPE} | {c: ord(c.lower()) for c in "SYN"}


class Prompt(Enum):
    """A heading, a template for the body, and the description of each key."""

    NAME = "Save as", "{name}▏", {"Enter": "save", "Esc": "go back"}
    REPLACE = "Replace the file?", "{name} exists.", {"Y": "replace it", "N": "choose another name"}
    QUIT = (
        "Quit without saving?",
        "Changes are unsaved.",
        {"S": "save", "Y": "quit", "N": "go back"},
    )


class SaveDialog:
    """Saves a map. It proposes `path`, or an unused name if that is None or in another format."""

    def __init__(self, path: Path | None) -> None:
        if path is None or not is_replaceable(path, "map"):
            names = (f"{path.stem if path else 'map'}-{index}.txt" for index in count(1))
            path = Path(next(name for name in names if not Path(name).exists()))
        self.name = str(path)
        self.prompt: Prompt | None = None
        self.message = ""
        """The result of the last attempt to save."""
        self.has_unsaved_changes = self.is_quit_confirmed = False

    def handle_key(self, key: int, character: str, contents: str) -> None:
        """Answer the prompt with `key`, which types `character`. `contents` is the text to save."""
        if self.prompt is Prompt.NAME:
            if key in (pygame.K_RETURN, pygame.K_KP_ENTER) and self.name.strip():
                self._save_file(contents)
            elif key == pygame.K_BACKSPACE:
                self.name = self.name[:-1]
            elif key == pygame.K_ESCAPE:
                self.prompt = None
            elif character.isprintable():
                self.name = (self.name + character)[:_MAX_NAME_LENGTH]
        elif key in (pygame.K_n, pygame.K_ESCAPE):
            self.prompt = Prompt.NAME if self.prompt is Prompt.REPLACE else None
        elif key == pygame.K_y and self.prompt is Prompt.REPLACE:
            self._save_file(contents)
        elif key == pygame.K_y:
            self.is_quit_confirmed = True
        elif key == pygame.K_s and self.prompt is Prompt.QUIT:
            self.prompt = Prompt.NAME

    def _save_file(self, contents: str) -> None:
        name = self.name.strip()
        try:
            require_replaceable(name, "map")
            if self.prompt is Prompt.NAME and Path(name).expanduser().exists():
                self.prompt, self.message = Prompt.REPLACE, ""
                return
            write_text(name, contents)
        except (OSError, RuntimeError) as error:  # expanduser raises the latter for an unknown user
            self.prompt = Prompt.NAME
            self.message = f"Not saved: {getattr(error, 'strerror', None) or error}."
        else:
            self.prompt, self.message, self.has_unsaved_changes = None, f"Saved as {name}.", False

    def draw(self, panel: Panel) -> None:
        assert self.prompt is not None
        heading, body, answers = self.prompt.value
        panel.add_heading(heading)
        panel.add_paragraph(body.format(name=self.name), INK)
        if self.message.startswith("Not saved"):
            panel.add_paragraph(self.message)
        for label, description in answers.items():
            panel.add_action(label, _KEYS[label], description)
