"""matplotlib figures with the shared style. They use none of pyplot's global state."""

import io
import string
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from ..theme import FAINT, GRID, INK, MUTED, to_hex
from .chart import Chart

Destination: TypeAlias = str | Path | BinaryIO | None
"""A path, an open file that receives a PNG, or None to save nothing."""
_DRAWABLE_ASCII = string.ascii_letters + string.digits + string.punctuation + " \n"


@lru_cache(maxsize=1024)
def _find_font_families(text: str) -> dict[str, str]:
    """Map each non-ASCII character of `text` to an installed font family with its glyph, if any."""
    missing = {character for character in text if not character.isascii()}
    families: dict[str, str] = {}
    for font in sorted(font_manager.fontManager.ttflist, key=lambda f: f.name != "DejaVu Sans"):
        is_regular = (font.weight, font.style, font.stretch) == (400, "normal", "normal")
        # The Last Resort font maps every character to a placeholder.
        if missing and is_regular and "Last Resort" not in font.name and Path(font.fname).exists():
            has_glyph = font_manager.get_font(font.fname).get_char_index
            families |= {character: font.name for character in missing if has_glyph(ord(character))}
            missing -= families.keys()
    return families


def escape_label(text: str) -> str:
    """Return `text` in the form that a figure from `create_figure` draws literally.

    Dollar signs do not start mathtext, and a newline breaks the line. A control character, or one
    that no installed font has, becomes its Python escape sequence.
    """
    drawable = _find_font_families(text).keys() | {*_DRAWABLE_ASCII}
    escaped = (c if c in drawable else c.encode("unicode_escape").decode() for c in text)
    return "".join(escaped).replace("$", r"\$")


class _Figure(Figure):
    def draw(self, renderer: Any) -> None:
        """Give each text the fallback fonts that its characters need, then draw."""
        for artist in self.findobj(Text):
            if fallbacks := _find_font_families(artist.get_text()).values():
                artist.set_fontfamily([*dict.fromkeys([*artist.get_fontfamily(), *fallbacks])])
                artist.set_fontweight("normal")  # a bold face may lack the glyphs
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        """Without this, a notebook displays a figure only after pyplot has been used."""
        return encode_png(self)


def encode_png(figure: Figure, dpi: float | None = None) -> bytes:
    save_figure(figure, file := io.BytesIO(), format="png", dpi=dpi)
    return file.getvalue()


def create_figure(size: tuple[float, float], dpi: float = 120, **options: Any) -> Figure:
    """Return an empty figure of `size` inches. Pass users' text to it through `escape_label`."""
    return _Figure(size, dpi, **options)


def save_figure(figure: Figure, path: Destination, **options: Any) -> Figure:
    """Save `figure` unless `path` is None, and return it."""
    if path is not None:
        figure.savefig(path, **options)
    return figure


def style_axes(axes: Axes, title: str, x_label: str = "") -> None:
    """Apply the shared style to `axes`, and set `title` and `x_label` as literal text."""
    axes.set_title(escape_label(title), loc="left", fontsize=11, color=to_hex(INK))
    axes.set_xlabel(escape_label(x_label), color=to_hex(MUTED))
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(to_hex(FAINT))
    axes.tick_params(which="both", color=to_hex(FAINT), labelcolor=to_hex(MUTED), labelsize=9)
    axes.grid(color=to_hex(GRID))
    axes.set_axisbelow(True)


def draw_chart(axes: Axes, chart: Chart) -> None:
    """Draw `chart` on `axes`, without a legend."""
    for start, end, colour in chart.regions:
        axes.axvspan(start, end, color=to_hex(colour), linewidth=0, zorder=0)
    for label, x, y, colour, width, is_dotted, interval in chart.series:
        marker = "o" if is_dotted or len(x) == 1 else "-"
        axes.plot(x, y, marker, label=escape_label(label), color=to_hex(colour), lw=0.8 * width)
        if interval:
            axes.fill_between(x, *interval, color=to_hex(colour), alpha=0.18, linewidth=0)
    axes.set(xscale="log" if chart.log_x else "linear", yscale="log" if chart.log_y else "linear")
    axes.set(xlim=chart.x_limits, ylim=chart.y_limits)
    style_axes(axes, chart.title, chart.x_label)


def plot_charts(charts: Sequence[Chart], path: Destination = None) -> Figure:
    """Plot `charts` in one row, with the legend of the first."""
    figure = create_figure((4.2 * len(charts), 3.2), 100, layout="constrained")
    for index, chart in enumerate(charts, start=1):
        draw_chart(figure.add_subplot(1, len(charts), index), chart)
    figure.axes[0].legend(frameon=False, fontsize=9)
    return save_figure(figure, path)
