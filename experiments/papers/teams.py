"""Soule's questions on Cho and Zhang's robots: how to form teams, and whether they specialise."""

from functools import partial
from pathlib import Path

import numpy as np

from ...render.charts.chart import Chart, Series
from ...render.charts.figures import plot_charts, save_figure
from ...render.charts.interval_plot import plot_intervals
from ...render.theme import get_series_colour
from ..scoring.statistics import estimate_mean
from ..scoring.tables import Report, Table
from .study import Figures, Results, TableMaker, run_study
from .teams_trial import EXTRA_PRIMITIVES, SETUPS, SHARED, make_settings, run_trial
from .trials import Workers

LEVELS = tuple(EXTRA_PRIMITIVES)
_QUESTIONS = {
    "does a team beat a shared program?": ("evolved together", SHARED),
    "do lasting teams beat drawn teammates?": ("evolved together", "drawn teammates"),
    "do separate populations beat lasting teams?": ("separate populations", "evolved together"),
    "is it better to start from clones?": ("diverging clones", "evolved together"),
}
_ANSWERS = {"holds": "yes", "reversed": "the reverse", "not shown": "not shown"}
_LINEUPS = {
    "best_cloned": "best member cloned",
    "mean_cloned": "average member cloned",
    "swapped": "members swapped",
}


def _make_level_table(level: str, all_results: Results) -> Table:
    rows, results = [], all_results.select(level=level)
    for setup in SETUPS:
        trials = results.select(setup)
        gain = results.estimate_difference("efficiency", setup, SHARED).text("+z.2f")
        mean, best = trials.estimate_mean("efficiency"), trials.get_values("efficiency").max()
        formats = {"success": ".1%", "nodes": ".0f", "generations": ".0f"}
        medians = [format(trials.compute_median(name), spec) for name, spec in formats.items()]
        rows.append([setup, mean.text(), gain * (setup != SHARED), f"{best:.2f}", *medians])
    headings = ["", "efficiency", "less shared", "best trial", *formats]
    steps = results.get_values("env_steps") / 1e6
    note = (
        f"Means of {len(trials)} trials, with 95 % intervals; the last three columns are "
        f"medians. A trial took {steps.min():.1f} to {steps.max():.1f} million env steps."
    )
    return Table(level, headings, rows, note)


def _make_questions_table(results: Results) -> Table:
    rows = []
    for question, pair in _QUESTIONS.items():
        gains = [results.select(level=lv).estimate_difference("efficiency", *pair) for lv in LEVELS]
        answers = [f"{_ANSWERS[gain.format_verdict()]}: {gain.text('+.2f')}" for gain in gains]
        rows.append([question, " - ".join(pair), *answers])
    return Table("The questions", ["", "difference in efficiency", *LEVELS], rows)


def _make_specialisation_table(results: Results) -> Table:
    rows = []
    for level in LEVELS:
        for setup in (setup for setup in SETUPS if setup != SHARED):
            trials = results.select(setup, level=level)
            losses = [
                trials.get_values("efficiency") - trials.get_values(name) for name in _LINEUPS
            ]
            rows.append([level, setup, *(estimate_mean(loss).text("+z.2f") for loss in losses)])
    note = "The efficiency that a team loses. Below 0, the changed team is the better one."
    return Table("Specialisation", ["", "", *_LINEUPS.values()], rows, note)


def _plot_scores(results: Results, path: Path) -> None:
    panels = {
        level + suffix: {s: results.select(s, level=level).estimate_mean(name) for s in SETUPS}
        for name, suffix in {"efficiency": "", "best_cloned": ", best member cloned"}.items()
        for level in LEVELS
    }
    save_figure(plot_intervals(panels, list(SETUPS), "mean efficiency on the test worlds"), path)


def _plot_curves(env_steps: int, results: Results, path: Path) -> None:
    """Plot the means without their intervals, which would overlap."""
    steps, charts = np.linspace(0, env_steps, 50), []
    for level in LEVELS:
        series = []
        for index, setup in enumerate(SETUPS):
            curves = results.select(setup, level=level).get_values("curves")
            fitness = np.mean([np.interp(steps, c["env_steps"], c["fitness"]) for c in curves], 0)
            series.append(Series(setup, steps / 1e6, -fitness, get_series_colour(index)))
        charts.append(Chart(f"{level}: mean penalised return", series, "million env steps"))
    plot_charts(charts, path)


def reproduce(
    out: Path, trials: int = 8, workers: Workers | None = None, env_steps: int = 50_000_000
) -> Report:
    """Run each setup on each level for `env_steps`, and write the tables and figures to `out`."""
    # No two setups share a seed, so their samples are independent.
    plan = [
        {
            "level": level,
            "setup": setup,
            "seed": index * len(SETUPS) + setup_index,
            "settings": make_settings(level, setup, env_steps),
        }
        for index in range(trials)
        for level in LEVELS
        for setup_index, setup in enumerate(SETUPS)
    ]
    level_tables = [partial(_make_level_table, level) for level in LEVELS]
    tables: list[TableMaker] = [*level_tables, _make_questions_table, _make_specialisation_table]
    figures: Figures = {"scores.png": _plot_scores, "curves.png": partial(_plot_curves, env_steps)}
    return run_study(run_trial, plan, workers, out, tables, figures)
