"""Rich output that the commands share."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from rich import progress
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

if TYPE_CHECKING:
    from ..experiments.scoring.tables import Table

# Without markup, users' names stay text.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
status = Console(stderr=True, markup=False, highlight=False, emoji=False)


def print_tables(tables: Iterable["Table"]) -> None:
    for table in tables:
        out.print(table.title, style="bold")
        rich_table, is_wide = RichTable(), len(table.columns) > 3
        for column in table.columns:
            rich_table.add_column(Text(column), overflow="fold")
        for row in table.rows:
            # An interval goes under its value.
            rich_table.add_row(
                *(Text(cell.replace(" (", "\n(") if is_wide else cell) for cell in row)
            )
        out.print(rich_table, soft_wrap=False)
        if table.note:
            out.print(table.note)


def make_progress_bar() -> progress.Progress:
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=status,
    )


def announce_compilation() -> AbstractContextManager[None]:
    from ..core.compiler.jit import notify_first_compilation

    return notify_first_compilation(
        lambda: status.print("Compiling kernels. Later runs load them from the cache.")
    )
