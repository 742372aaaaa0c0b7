"""Images, tables and progress bars as HTML for notebooks. All text arguments are escaped."""

import base64
import sys
from collections.abc import Sequence
from html import escape
from typing import Any

from .theme import BLUE, to_hex


def is_in_notebook() -> bool:
    """Return whether this code runs in a notebook's kernel, without importing IPython."""
    ipython = sys.modules.get("IPython")
    return getattr(ipython and ipython.get_ipython(), "kernel", None) is not None


def display_html(html: str, text: str, replacing: Any = None) -> Any:
    """Show HTML under the running cell, or `text` where HTML cannot be shown.

    Returns a handle, which a later call can pass as `replacing` to overwrite this output.
    """
    formats = {"text/html": html, "text/plain": text}
    if replacing is None:
        return sys.modules["IPython"].display.display(formats, raw=True, display_id=True)
    replacing.update(formats, raw=True)
    return replacing


def escape_text(text: str) -> str:
    """Escape `text` for both the browser and a notebook's formula renderer."""
    return escape(text).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def format_image(data: bytes, kind: str, description: str) -> str:
    """Return an image element with `data` embedded. `kind` is "png" or "gif"."""
    source = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return f'<img src="{source}" alt="{escape(description)}" style="max-width:100%">'


def format_paragraph(text: str) -> str:
    return f"<p>{escape_text(text)}</p>"


def format_preformatted(text: str) -> str:
    return f'<pre style="max-height:30em;overflow:auto;white-space:pre-wrap">{escape(text)}</pre>'


def format_table(title: str, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def format_row(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape_text(cell)}</{tag}>' for cell in cells)}</tr>"

    body = "".join(format_row(cells, "td") for cells in rows)
    header = format_row(columns, "th")
    heading = f"<p><b>{escape_text(title)}</b></p>"
    return f"{heading}<table><thead>{header}</thead><tbody>{body}</tbody></table>"


def format_progress_bar(fraction: float, text: str) -> str:
    style = f"accent-color:{to_hex(BLUE)};vertical-align:middle"
    return f'<progress value="{fraction:.3f}" style="{style}"></progress> {escape_text(text)}'
