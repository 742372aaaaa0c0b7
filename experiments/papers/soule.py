"""Soule's experiment: Table 2, Figures 1 to 5, a test of each claim, and further setups."""

import math
from functools import partial
from pathlib import Path

import numpy as np

from ...gp_agents import parse_policy
from ...regression import SinRegression
from ...render.charts.chart import Chart
from ...render.charts.figures import plot_charts
from ...render.plots import plot_members
from ..scenes import make_sin_scene
from ..scoring.statistics import estimate_mean
from ..scoring.tables import Report, Table
from .soule_trial import FIT_TOLERANCE, NOT_IN_PAPER, SINGLE, TABLE_2, run_trial
from .study import Results, make_mean_series, run_study
from .trials import Trial, Workers

_PUBLISHED_TABLE_2 = {
    SINGLE: (2.77, 0.55),
    "median 3": (1.53, 0.28),
    "median 5": (1.22, 0.23),
    "ranges 5": (1.49, 0.25),
    "mean 3": (2.62, 0.41),
    "mean 5": (2.79, 0.49),
    "drawn 3": (3.17, 0.68),
    "drawn 5": (3.20, 0.77),
}
_ALWAYS_0, _OUTSIDE = "always 0", "log10 RMSE outside"
_RMSE_OF_ZERO = 0.5**0.5
_NON_STRICT_CLAIMS = {("mean 3", SINGLE), ("mean 5", SINGLE)}
"""For these pairs of setups, the claim is only that the difference is not negative."""
_CLAIMS = (
    ("median voting beats a single tree", "error", SINGLE, "median 3"),
    ("", "error", SINGLE, "median 5"),
    ("preset ranges beat a single tree", "error", SINGLE, "ranges 5"),
    ("averaging does not", "error", "mean 3", SINGLE),
    ("", "error", "mean 5", SINGLE),
    ("drawn teammates do worse than a single tree", "error", "drawn 3", SINGLE),
    ("", "error", "drawn 5", SINGLE),
    ("and worse than lasting teams", "error", "drawn 5", "median 5"),
    ("larger teams help voting", "error", "median 3", "median 5"),
    ("and harm averaging", "error", "mean 5", "mean 3"),
    ("members specialise", "specialisation", "median 5", "mean 5"),
    ("", "specialisation", "ranges 5", "mean 5"),
    ("specialists extrapolate badly", _OUTSIDE, "median 5", _ALWAYS_0),
    ("", _OUTSIDE, "ranges 5", _ALWAYS_0),
    ("and worse than a single tree", _OUTSIDE, "median 5", SINGLE),
    ("", _OUTSIDE, "ranges 5", SINGLE),
)
"""A claim, a measure, the setup that should have more of it, and the one that should have less."""
_FIGURE_1_SETUPS = (SINGLE, "median 5", "ranges 5", "mean 5", "drawn 5")
_SOLUTION_FIGURES = {2: SINGLE, 3: "ranges 5", 4: "median 5", 5: "mean 5"}
_BUDGETS = (1_000_000, 3_000_000, 10_000_000)
_EXTRA_TRIAL_FRACTION = 0.4
"""The trials of each setup that is not in the paper, as a fraction of those of each other setup."""


def _make_table_2(results: Results) -> Table:
    rows = []
    for setup, published in _PUBLISHED_TABLE_2.items():
        trials = results.select(setup)
        deviation, nodes = trials.get_values("error").std(ddof=1), trials.compute_median("nodes")
        ours = [trials.estimate_mean("error").text(), f"{deviation:.2f}", f"{nodes:.0f}"]
        rows.append([setup, *(f"{value:.2f}" for value in published), *ours])
    headings = ["", "paper", "paper's s.d.", "ours", "our s.d.", "median nodes"]
    note = f"Means of {len(trials)} trials, with 95 % intervals."
    return Table("Table 2: the error of the last generation's best", headings, rows, note)


def _make_claims_table(results: Results) -> Table:
    # The measure is relative to always predicting 0, so that comparison is a plain mean.
    results = Results(t | {_OUTSIDE: np.log10(t["rmse_outside"] / _RMSE_OF_ZERO)} for t in results)
    rows = []
    for claim, name, first, second in _CLAIMS:
        if second == _ALWAYS_0:
            difference = results.select(first).estimate_mean(name)
        else:
            difference = results.estimate_difference(name, first, second)
        holds = (first, second) in _NON_STRICT_CLAIMS and difference.value >= 0
        verdict = "holds" if holds else difference.format_verdict()
        rows.append([claim, f"{name}: {first} - {second}", difference.text(), verdict])
    note = "A positive difference favours the claim."
    return Table("The paper's claims", ["claim", "evidence", "difference", "verdict"], rows, note)


def _make_specialisation_table(results: Results) -> Table:
    rows, names = [], ("fitted_by_some_member", "fitted_by_best_member", "specialisation")
    for setup in (setup for setup in TABLE_2 if setup != SINGLE):
        trials = results.select(setup)
        fractions = [trials.estimate_mean(name).text() for name in names]
        rows.append([setup, *fractions, f"{trials.compute_median('best_member_error'):.2f}"])
    headings = ["", *(name.replace("_", " ") for name in names), "best member's own error"]
    note = (
        f"Shares of the 40 points that are fitted to within {FIT_TOLERANCE}. Specialisation is the "
        "first less the second. The last column is a median."
    )
    return Table("Specialisation", headings, rows, note)


def _make_generalisation_table(results: Results) -> Table:
    rows, names = [], ("rmse_points", "rmse_between", "rmse_outside")
    for setup in TABLE_2:
        trials = results.select(setup)
        is_overfitted = trials.get_values("rmse_between") > 2 * trials.get_values("rmse_points")
        medians = [f"{trials.compute_median(name):.3g}" for name in names]
        rows.append([setup, *medians, f"{is_overfitted.mean():.0%}"])
    headings = ["", "on the points", "between them", "outside", "trials over twice as bad between"]
    note = (
        "Median RMSE. Between is 1,000 points in the range; outside is 1,000 points up to 2 pi "
        f"beyond its ends. Always predicting 0 scores {_RMSE_OF_ZERO:.2f}."
    )
    return Table("Error away from the training points", headings, rows, note)


def _get_error_at(result: Trial, budget: int) -> float:
    """Return the error of the last generation within `budget` node evaluations."""
    generation_count = np.searchsorted(result["curves"]["node_evaluations"], budget, side="right")
    return float(result["curves"]["error"][max(0, generation_count - 1)])


def _make_equal_work_table(results: Results) -> Table:
    rows = []
    for setup in _FIGURE_1_SETUPS:
        trials = results.select(setup)
        errors = [estimate_mean([_get_error_at(t, b) for t in trials]).text() for b in _BUDGETS]
        cost = trials.get_values("node_evaluations")
        early_fraction = np.mean(cost < _BUDGETS[-1])
        rows.append(
            [setup, *errors, f"{np.median(cost) / 1e6:.0f} million", f"{early_fraction:.0%}"]
        )
    budgets = [f"{budget // 10**6} million" for budget in _BUDGETS]
    note = (
        "A node evaluation is one node on all 40 points. A trial that ended before it had spent a "
        "budget counts with its last error."
    )
    headings = ["", *budgets, "median whole run", f"ended before {budgets[-1]}"]
    return Table("Error at equal node evaluations", headings, rows, note)


def _make_extra_setups_table(results: Results) -> Table:
    rows = []
    for setup in NOT_IN_PAPER:
        trials = results.select(setup)
        errors = (
            trials.estimate_mean("error"),
            results.estimate_difference("error", setup, "median 5"),
        )
        nodes, cost = trials.compute_median("nodes"), trials.compute_median("node_evaluations")
        rows.append(
            [setup, *(e.text() for e in errors), f"{nodes:.0f}", f"{cost / 1e6:.0f} million"]
        )
    headings = ["", "error", "less that of median 5", "median nodes", "median node evaluations"]
    note = f"{len(trials)} trials each. Teams have five members and vote by median."
    return Table("Set-ups that the paper does not run", headings, rows, note)


def _plot_figure_1(results: Results, path: Path) -> None:
    series = []
    for index, setup in enumerate(_FIGURE_1_SETUPS):
        curves = results.select(setup).get_curves("error")
        series.append(make_mean_series(setup, index, np.arange(curves.shape[1]), curves))
    chart = Chart("Figure 1: the best team's error", series, "generation", y_limits=(1, 5))
    plot_charts([chart], path)


def _plot_solution(figure_number: int, results: Results, path: Path) -> None:
    last = results.select(_SOLUTION_FIGURES[figure_number])[-1]
    title = f"Figure {figure_number}: {last['setup']}, last trial, error {last['error']:.2f}"
    fit = make_sin_scene(parse_policy(last["files"][0]), SinRegression()).fit
    plot_members(*fit[1:], path, title)


def reproduce(
    out: Path, trials: int = 50, workers: Workers | None = None, generations: int = 100
) -> Report:
    """Run `trials` seeds of each setup, and write the tables and figures to the directory `out`."""
    extra_trials = max(2, math.ceil(trials * _EXTRA_TRIAL_FRACTION))
    counts = dict.fromkeys(TABLE_2, trials) | dict.fromkeys(NOT_IN_PAPER, extra_trials)
    # No two setups share a seed, so their samples are independent.
    plan = [
        {"setup": setup, "seed": index * len(counts) + setup_index, "generations": generations}
        for setup_index, (setup, count) in enumerate(counts.items())
        for index in range(count)
    ]
    tables = [_make_table_2, _make_claims_table, _make_specialisation_table]
    tables += [_make_generalisation_table, _make_equal_work_table, _make_extra_setups_table]
    figures = {f"figure-{n}.png": partial(_plot_solution, n) for n in _SOLUTION_FIGURES}
    return run_study(
        run_trial, plan, workers, out, tables, {"figure-1.png": _plot_figure_1, **figures}
    )
