"""Line charts as plain data. `canvas` draws them with pygame, and `figures` with matplotlib."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.measure import Measure
from ..theme import (
    BLUE,
    FAINT,
    FLOOR,
    INK,
    ORANGE,
    SKY,
    Array,
    Colour,
    blend_colours,
    get_series_colour,
)

Limits = tuple[float, float]
History = Sequence[Mapping[str, Any]]
_MAX_VALUE = 1e100
_MAX_LEGEND_MEMBERS = 10


class Series(NamedTuple):
    label: str
    """The legend's text; an empty label has no legend entry."""
    x: Array
    y: Array
    """A value that is not finite leaves a gap."""
    colour: Colour
    width: int = 2
    is_dotted: bool = False
    interval: tuple[Array, Array] | None = None
    """The lower and upper edge of a shaded band. Only matplotlib draws it."""


class Chart(NamedTuple):
    """Axes and their contents. Limits of None fit the data; only matplotlib obeys `log_x`."""

    title: str
    series: Sequence[Series]
    x_label: str = ""
    x_limits: Limits | None = None
    y_limits: Limits | None = None
    log_x: bool = False
    log_y: bool = False
    regions: Sequence[tuple[float, float, Colour]] = ()
    """The start, end and colour of each shaded range of x."""


class TeamFit(NamedTuple):
    """A regression team's outputs at sorted points `x`; the fields are those of `plot_members`."""

    title: str
    x: Array
    target: Array | None
    team: Array
    members: Array
    deciders: Array


def compute_limits(*arrays: Array, margin: float = 0.06) -> Limits:
    """Return the range of the finite values, extended at each end by the fraction `margin`."""
    values = np.concatenate([np.ravel(array) for array in arrays]).astype(float)
    finite = values[np.isfinite(values)].clip(-1e300, 1e300)
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    is_constant = high - low <= 1e-9 * abs(high)
    padding = max(1.0, abs(high)) / 2 if is_constant else margin * (high - low)
    return low - padding, high + padding


def make_history_charts(history: History) -> tuple[Chart, Chart]:
    """Return the charts of the task's measure and of the team size, by generation."""
    measure = getattr(history, "measure", Measure())  # a plain list of rows has none

    def read_column(key: str) -> Array:
        values = np.array([row[key] for row in history], float)
        return np.where(np.abs(values) < _MAX_VALUE, values, np.nan)

    def make_series(average: str, quantity: str) -> list[Series]:
        x = read_column("generation")
        return [
            Series(average, x, read_column(f"{average}_{quantity}"), ORANGE),
            Series("generation's best", x, read_column(f"best_{quantity}"), SKY),
            Series("best so far", x, read_column(f"champion_{quantity}"), BLUE, 3),
        ]

    scores = [s._replace(y=measure.from_fitness(s.y)) for s in make_series("median", "fitness")]
    values = np.concatenate([series.y for series in scores])
    positive = values[values > 0]
    log_y = bool(len(positive) and not (values < 0).any() and positive.max() > 50 * positive.min())
    name, is_higher_better = measure
    title = f"{name[:1].upper()}{name[1:]} ({'higher' if is_higher_better else 'lower'} is better)"
    size_chart = Chart("Nodes in a team", make_series("mean", "size"), "generation")
    return Chart(title, scores, "generation", log_y=log_y), size_chart


def iter_decision_ranges(x: Array, deciders: Array) -> Iterator[tuple[int, float, float]]:
    """Yield (member, start, end) for each range of the sorted `x` that one member decides."""
    edges = np.concatenate([x[:1], (x[1:] + x[:-1]) / 2, x[-1:]])
    starts = np.flatnonzero(np.diff(deciders, prepend=-2))
    for start, end in zip(starts, [*starts[1:], len(x)], strict=True):
        if deciders[start] >= 0:
            yield int(deciders[start]), float(edges[start]), float(edges[end])


def make_fit_chart(fit: TeamFit) -> Chart:
    """Return the chart of a team. A member is bold, on a shaded region, where it decides."""
    title, x, target, team, members, deciders = fit
    series = [Series("team", x, team, FAINT, 8)]
    for member, outputs in enumerate(np.clip(members, -_MAX_VALUE, _MAX_VALUE)):
        colour, label = get_series_colour(member), f"member {member + 1}"
        deciding = np.where(deciders == member, outputs, np.nan)
        series.append(Series("", x, outputs, blend_colours(FLOOR, colour, 0.6), 1))
        series.append(Series(label * (member < _MAX_LEGEND_MEMBERS), x, deciding, colour, 3))
    if target is not None:
        series.append(Series("target", x, target, INK, 1))
    regions = [
        (start, end, blend_colours(FLOOR, get_series_colour(member), 0.1))
        for member, start, end in iter_decision_ranges(x, deciders)
        if len(members) > 1
    ]
    y_limits = compute_limits(team if target is None else target, margin=0.45)
    return Chart(title, series, "x", compute_limits(x, margin=0), y_limits, regions=regions)
