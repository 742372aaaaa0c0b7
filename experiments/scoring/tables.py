"""Tables of results, for the terminal, Markdown, notebooks and CSV."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...core.files import write_text
from ...render import notebook


def _remove_control_characters(text: str) -> str:
    """Replace newlines, tabs and terminal escape characters with spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def _escape_markdown(text: str) -> str:
    """Escape all markup but code spans. An underscore inside a word is not markup."""
    return re.sub(r"[|<\\\[*~$]|&(?=#?\w+;)|\b_|_\b", r"\\\g<0>", text)


@dataclass
class Table:
    """A table of text. Each cell is reduced to one line.

    Attributes:
        title: The line above the table.
        columns: The heading of each column.
        rows: The cells of each row.
        note: Lines below the table.
    """

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""

    def __post_init__(self) -> None:
        self.title, *self.columns = map(_remove_control_characters, [self.title, *self.columns])
        self.rows = [[*map(_remove_control_characters, row)] for row in self.rows]
        self.note = "\n".join(map(_remove_control_characters, self.note.splitlines()))

    def markdown(self) -> str:
        """Format the table as Markdown.

        Returns:
            A heading, the table and the note, with markup characters escaped.
        """
        lines = [self.columns, ["---"] * len(self.columns), *self.rows]
        body = "\n".join(f"| {' | '.join(map(_escape_markdown, line))} |" for line in lines)
        note = f"\n{_escape_markdown(self.note)}\n" if self.note else ""
        return f"### {_escape_markdown(self.title)}\n\n{body}\n{note}"

    def _repr_html_(self) -> str:
        note = notebook.format_paragraph(self.note) if self.note else ""
        return notebook.format_table(self.title, self.columns, self.rows) + note


@dataclass(frozen=True)
class Report:
    """The tables of an experiment, and the files that it wrote."""

    tables: Sequence[Table]
    files: Sequence[Path] = field(default_factory=tuple)

    def markdown(self) -> str:
        return "\n".join(table.markdown() for table in self.tables)

    def _repr_html_(self) -> str:
        return "".join(table._repr_html_() for table in self.tables)


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write the scalar values of `rows` to `path`; lists and dicts, such as curves, are omitted."""
    names = {key: None for row in rows for key in row if not isinstance(row[key], list | dict)}
    text = io.StringIO()
    writer = csv.DictWriter(text, list(names), extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_text(path, text.getvalue())
