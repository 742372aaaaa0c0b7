"""One score for each method over several runs and levels, as Agarwal et al. (2021) advise."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ...core.files import open_atomically
from ...core.validation import require_choice
from ..show import PICTURE_FORMATS
from .evaluation import Evaluation
from .marl_eval import convert_to_marl_eval
from .results import RunRecord, TrainingRun, group_checkpoints
from .statistics import Estimate, estimate_iqm
from .tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ALL_LEVELS = "all levels"
_SCORE_LABEL = "interquartile mean efficiency"
_MAX_CURVE_POINTS = 40
_CURVE_RESAMPLES = 2000
T = TypeVar("T")


@dataclass(frozen=True, repr=False)
class Aggregate:
    """Methods compared over runs and levels, as `aggregate` returns them.

    Attributes:
        scores: `scores[method][level]` lists each run's mean efficiency at its last checkpoint.
        estimates: `estimates[level][method]` is the interquartile mean and its 95 % interval. The
            first level is `all levels`, for the methods with equally many runs on every level.
    """

    scores: dict[str, dict[str, list[float]]]
    estimates: dict[str, dict[str, Estimate]]
    _runs: dict[str, dict[str, list[TrainingRun]]] = field(default_factory=dict)

    def table(self) -> Table:
        """Tabulate the estimates.

        Returns:
            A table with a row for each level and a column for each method.
        """
        rows = [
            [level, *(row[method].text(".3f") if method in row else "" for method in self.scores)]
            for level, row in self.estimates.items()
            if row
        ]
        counts = [sorted({*map(len, runs.values())}) for runs in self.scores.values()]
        rows.append(["runs a level", *(" or ".join(map(str, count)) for count in counts)])
        note = ""
        if uneven := [method for method in self.scores if method not in self.estimates[ALL_LEVELS]]:
            names = " ".join(", ".join(uneven).split())
            note = f"No score over all levels for {names}: that needs equal run counts on each."
        title = "Interquartile mean efficiency, with 95 % stratified bootstrap intervals"
        return Table(title, ["", *self.scores], rows, note)

    def plot(self, path: str | Path | None = None) -> "Figure":
        """Plot the estimates, with a panel for each level.

        Args:
            path: A .png, .svg or .pdf file to write, or None to write nothing.

        Returns:
            The matplotlib figure.

        Raises:
            ValueError: `path` has another suffix.
        """
        from ...render.charts.interval_plot import plot_intervals

        panels = {level: row for level, row in self.estimates.items() if row}
        return _save_plot(plot_intervals(panels, list(self.scores), _SCORE_LABEL), path)

    def estimate_curves(self) -> dict[str, dict[str, dict[int, Estimate]]]:
        """Estimate each method's score as a function of its training steps.

        Returns:
            `curves[level][method][steps]`, in which each run counts with its last checkpoint within
            `steps`. A curve is empty unless all its runs record `training_steps`.
        """
        return _estimate_by_level(self._runs, _estimate_curve)

    def plot_curves(self, path: str | Path | None = None) -> "Figure":
        """Plot the sample-efficiency curves, with a panel for each level.

        Args:
            path: A .png, .svg or .pdf file to write, or None to write nothing.

        Returns:
            The matplotlib figure. A method without training steps is a horizontal line.

        Raises:
            ValueError: No method records `training_steps`, or `path` has another suffix.
        """
        from ...render.charts.interval_plot import plot_curves

        panels = {
            level: {m: curve or self.estimates[level][m].value for m, curve in row.items()}
            for level, row in self.estimate_curves().items()
            if any(row.values())
        }
        if not panels:
            raise ValueError("curves need a method whose results all record training_steps")
        if len(self.estimates) == 2:  # one level, so the first panel would repeat it
            panels.pop(ALL_LEVELS)
        return _save_plot(plot_curves(panels, list(self.scores), _SCORE_LABEL), path)

    def to_marl_eval(self) -> dict[str, Any]:
        """Convert the methods that record `training_steps` to marl-eval's format.

        Returns:
            JSON values, keyed by `teamgp`, level, method, run and checkpoint.

        Raises:
            ValueError: There is no such method, or the numbers of runs or checkpoints differ.
        """
        return convert_to_marl_eval(self._runs)

    def __repr__(self) -> str:
        return f"<Aggregate of {len(self.scores)} methods on {len(self.estimates) - 1} levels>"


def aggregate(results: Iterable[Evaluation | Mapping[str, Any]]) -> Aggregate:
    """Compare methods by the interquartile mean of their runs' efficiency.

    Args:
        results: An `Evaluation` or its `summary()` for each run on each level. Results with the
            same `policy` are runs of one method, so pass the method to `evaluate` as `name`.
            Those that also share a `training_seed` are checkpoints of one run.

    Returns:
        The scores and estimates. Methods that played a level on different seeds are in
        separate rows.

    Raises:
        ValueError: `results` is empty, a result is malformed or repeated, or the runs of a method
            differ in their type of policy, seeds or wrappers.
    """
    summaries = [r.summary() if isinstance(r, Evaluation) else r for r in results]
    records = [RunRecord.from_summary(summary) for summary in summaries]
    if not records:
        raise ValueError("there are no results to report")
    _require_distinct(summaries)
    methods: dict[str, dict[str, list[RunRecord]]] = {}
    seed_sets: dict[str, set[str | None]] = {}
    for record in records:
        level = record.level_label
        methods.setdefault(record.method_label, {}).setdefault(level, []).append(record)
        seed_sets.setdefault(level, set()).add(record.seed_set)
    runs: dict[str, dict[str, list[TrainingRun]]] = {method: {} for method in methods}
    for method, levels in methods.items():
        _require_equal(repr(method), [r.describe_method() for rs in levels.values() for r in rs])
        for level, group in levels.items():
            _require_equal(f"{method!r} on {level}", [r.describe_conditions() for r in group])
            suffix = f", seeds {group[0].seed_set}" * (len(seed_sets[level] - {None}) > 1)
            runs[method][level + suffix] = group_checkpoints(group)
    scores = {
        method: {level: _get_scores(level_runs) for level, level_runs in levels.items()}
        for method, levels in runs.items()
    }
    return Aggregate(scores, _estimate_by_level(scores, estimate_iqm), runs)


def _estimate_by_level(
    runs: Mapping[str, Mapping[str, list[Any]]], estimate: Callable[[list[list[Any]]], T]
) -> dict[str, dict[str, T]]:
    """Call `estimate` with each method's runs on all levels, then with those on each level."""
    rows = dict.fromkeys(row for runs_by_row in runs.values() for row in runs_by_row)
    overall = {
        method: estimate([by_row[row] for row in sorted(rows)])
        for method, by_row in runs.items()
        if len({len(by_row.get(row, ())) for row in rows}) == 1
    }
    return {ALL_LEVELS: overall} | {
        row: {method: estimate([by_row[row]]) for method, by_row in runs.items() if row in by_row}
        for row in rows
    }


def _get_scores(runs: list[TrainingRun], step_limit: float = math.inf) -> list[float]:
    """Return the efficiency of each run's last checkpoint within `step_limit` training steps."""
    return [
        next(r.mean_efficiency for r in reversed(run) if (r.training_steps or 0) <= step_limit)
        for run in runs
    ]


def _estimate_curve(runs_by_level: list[list[TrainingRun]]) -> dict[int, Estimate]:
    """Estimate the score at the checkpoints' step counts, from the first that all runs share."""
    steps: list[Any] = [[r.training_steps for r in run] for runs in runs_by_level for run in runs]
    if any(None in run_steps for run_steps in steps):
        return {}
    start = max(run_steps[0] for run_steps in steps)
    grid = sorted({step for run_steps in steps for step in run_steps if step >= start})
    indices = np.linspace(0, len(grid) - 1, min(len(grid), _MAX_CURVE_POINTS)).round()
    return {
        step: estimate_iqm([_get_scores(runs, step) for runs in runs_by_level], _CURVE_RESAMPLES)
        for step in (grid[int(index)] for index in indices)
    }


def _save_plot(figure: "Figure", path: str | Path | None) -> "Figure":
    if path:
        suffix = require_choice("picture format", Path(path).suffix.lower(), PICTURE_FORMATS)
        with open_atomically(path) as file:
            figure.savefig(file, format=suffix[1:])
    return figure


def _require_distinct(summaries: Sequence[Mapping[str, Any]]) -> None:
    """Raise ValueError for equal summaries. One with only a score may equal another by chance."""
    complete = [{**s, "difference": None, "version": None} for s in summaries if "episodes" in s]
    for index, summary in enumerate(complete):
        if summary in complete[:index]:
            raise ValueError(
                f"the result of {summary['policy']!r} on {summary['level']} is given twice; if "
                "two runs did score the same, add a key such as 'run' to each summary"
            )


def _require_equal(subject: str, descriptions: Sequence[dict[str, Any]]) -> None:
    """Raise ValueError if the `descriptions` differ in a value that is not None."""
    for key in descriptions[0]:
        values = dict.fromkeys(d[key] for d in descriptions if d[key] is not None)
        if len(values) > 1:
            raise ValueError(
                f"the results of {subject} are not runs of one method: they differ in {key} "
                f"({' and '.join(map(str, values))}); give each method its own name"
            )
