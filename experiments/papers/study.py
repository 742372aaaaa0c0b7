"""What the three reproductions share: running the trials, selecting results, writing the report."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.files import write_text
from ...render.charts.chart import Series
from ...render.theme import get_series_colour
from ..scoring.statistics import Estimate, estimate_difference, estimate_mean
from ..scoring.tables import Report, Table, write_csv
from .trials import Trial, Workers, run_trials


class Results(list[Trial]):
    """The results of trials, each with the keywords that it ran with."""

    def select(self, setup: str | None = None, **keywords: Any) -> "Results":
        """Return the trials that ran with `setup`, if it is given, and with `keywords`."""
        keywords |= {} if setup is None else {"setup": setup}
        return Results(trial for trial in self if keywords.items() <= trial.items())

    def get_values(self, name: str) -> Array:
        return np.array([trial[name] for trial in self])

    def get_curves(self, name: str) -> Array:
        """Return an array with a row for each trial and a column for each generation."""
        return np.array([trial["curves"][name] for trial in self])

    def compute_median(self, name: str) -> float:
        return float(np.median(self.get_values(name)))

    def estimate_mean(self, name: str) -> Estimate:
        return estimate_mean(self.get_values(name))

    def estimate_difference(self, name: str, first: str, second: str) -> Estimate:
        """Return the mean of `name` under the setup `first` minus that under `second`."""
        return estimate_difference(*(self.select(s).get_values(name) for s in (first, second)))


TableMaker = Callable[[Results], Table]
Figures = Mapping[str, Callable[[Results, Path], None]]
"""By file name, the function that plots a figure to that file."""


def make_mean_series(label: str, index: int, x: Array, curves: Array) -> Series:
    """Return the mean of the rows of `curves`, with its 95 % interval, in colour `index`."""
    mean, low, high = np.array([estimate_mean(column) for column in curves.T]).T
    return Series(label, x, mean, get_series_colour(index), interval=(low, high))


def run_study(
    run_trial: Callable[..., Trial],
    plan: Sequence[Trial],
    workers: Workers | None,
    output_directory: Path,
    tables: Sequence[TableMaker],
    figures: Figures,
) -> Report:
    """Run the trials of `plan`, then write results.csv, report.md and each of the `figures`."""
    files = [output_directory / name for name in ("results.csv", "report.md", *figures)]
    trial_directory = output_directory / "trials"
    for file in files:
        if file.exists() and not trial_directory.is_dir():
            raise FileExistsError(f"{file} is not from `teamgp reproduce`; choose another --out")
    results = Results(run_trials(run_trial, plan, workers or Workers(), trial_directory))
    report = Report([make_table(results) for make_table in tables], files)
    write_csv(files[0], results)
    write_text(files[1], report.markdown())
    for name, plot_figure in figures.items():
        plot_figure(results, output_directory / name)
    return report
