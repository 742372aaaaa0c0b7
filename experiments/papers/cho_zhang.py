"""Cho and Zhang's experiment: standard against active data selection, and an ablation."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.streams import TEST_SEEDS, Purpose, derive_seeds
from ...envs.table_transport_v0 import LEVELS, parallel_env
from ...gp_agents import Run, TableTransport, evolve, parse_policy, rollout
from ...gp_agents.control.playing.policy_player import play_episode
from ...gp_agents.programs.task import compute_paper_fitness
from ...render.charts.chart import Chart
from ...render.charts.figures import plot_charts
from ...render.plots import plot_trajectories
from ..scoring.statistics import Estimate, estimate_mean
from ..scoring.tables import Report, Table
from .study import Results, make_mean_series, run_study
from .trials import Trial, Workers

STANDARD, ACTIVE, ONE_TREE = "standard", "active", "one tree"
_SETUPS: dict[str, dict[str, Any]] = {
    STANDARD: {"preset": "paper"},
    ACTIVE: {"preset": "paper-active"},
    ONE_TREE: {"preset": "paper", "switching": False},
}
_WORLD_COUNT = 100
_PUBLISHED_TABLE_3 = {STANDARD: (150_000, 209.562, 213.839), ACTIVE: (76_500, 206.654, 203.996)}
_FORMATS = {"training_fitness": ".1f", "test_fitness": ".1f", "test_ticks": ".0f"}
_FORMATS |= {"test_success": ".0%"}
_SPEEDUP_GENERATIONS = (5, 10, 15, 30, 100)


def _derive_world_seeds(seed: int) -> dict[str, Any]:
    training_seeds = derive_seeds(seed, Purpose.TRAINING, np.arange(_WORLD_COUNT)).tolist()
    return {"training": training_seeds, "test": TEST_SEEDS[:_WORLD_COUNT]}


def run_trial(setup: str, seed: int, generations: int) -> Trial:
    """Run one evolution. The champion is selected on training worlds, never on test worlds."""
    curves: dict[str, list[float]] = defaultdict(list)

    def record_scores(run: Run) -> None:
        curves["evaluations"].append(float(run.state.history[-1].evaluations))
        for split, seeds in _derive_world_seeds(seed).items():
            episodes = rollout(run.policy, seeds, jobs=1)
            fitness = compute_paper_fitness(episodes, LEVELS["paper"].n_robots, run.task.settings)
            scores = {"fitness": fitness, "ticks": episodes.ticks, "success": episodes.success}
            for name, values in scores.items():
                curves[f"{split}_{name}"].append(float(values.mean()))

    options = {"generations": generations, "on_generation": record_scores, **_SETUPS[setup]}
    policy = evolve(TableTransport(), seed=seed, jobs=1, quiet=True, **options).policy
    final_scores = {name: curve[-1] for name, curve in curves.items()}
    return final_scores | {"nodes": policy.size, "curves": curves, "files": [policy.to_toml()]}


def _make_table_3(results: Results) -> Table:
    rows = []
    for setup, (published_budget, *published) in _PUBLISHED_TABLE_3.items():
        rows.append([f"{setup}, published", f"{published_budget:,}", *map(str, published), "", ""])
        trials = results.select(setup)
        evaluations = trials.get_curves("evaluations")[0]
        for budget in sorted({min(published_budget, evaluations[-1]), evaluations[-1]}):
            generation = np.searchsorted(evaluations, budget, side="right") - 1
            cells = [
                estimate_mean(trials.get_curves(name)[:, generation]).text(spec)
                for name, spec in _FORMATS.items()
            ]
            rows.append([setup, f"{budget:,.0f}", *cells])
    headings = ["", "evaluations", *(name.replace("_", " ") for name in _FORMATS)]
    note = (
        f"Means of {len(trials)} runs, with 95 % intervals. The paper's coefficients are "
        "unpublished, so compare its ratios with ours and not its values."
    )
    return Table("Table 3: standard and active data selection", headings, rows, note)


def estimate_speedup(results: Results, generation: int) -> Estimate:
    """Return standard's evaluations over active's, to reach standard's fitness at `generation`.

    The fitness is the mean on the test worlds. The ratio is 0 if active never reaches it. The
    interval is a bootstrap over the seeds.
    """
    setups = [results.select(setup) for setup in (STANDARD, ACTIVE)]
    fitness = [trials.get_curves("test_fitness") for trials in setups]
    standard_cost, active_cost = (trials.get_curves("evaluations")[0] for trials in setups)

    def compute_ratio(trial_indices: Array) -> float:
        standard, active = (curves[trial_indices].mean(axis=0) for curves in fitness)
        target = standard[generation - 1]
        cost = min(active_cost[active <= target], default=np.inf)
        return float(standard_cost[standard <= target][0] / cost)

    count = len(setups[0])
    ratios = [*map(compute_ratio, np.random.default_rng(0).integers(count, size=(1000, count)))]
    return Estimate(compute_ratio(np.arange(count)), *np.percentile(ratios, [2.5, 97.5]))


def _make_speedup_table(results: Results) -> Table:
    rows, targets = [], results.select(STANDARD).get_curves("test_fitness").mean(axis=0)
    for generation in (g for g in _SPEEDUP_GENERATIONS if g <= len(targets)):
        speedup, target = estimate_speedup(results, generation), targets[generation - 1]
        rows.append([str(generation), f"{target:.1f}", speedup.text(), speedup.format_verdict(1)])
    headings = ["standard's generation", "its test fitness", "speed-up", "active is faster"]
    note = (
        "The evaluations that standard needs to reach a mean test fitness, over those that active "
        "needs; 0 where active never does. The paper's figure is 1.96."
    )
    return Table("The speed-up of active data selection", headings, rows, note)


def _make_switching_table(results: Results) -> Table:
    rows = []
    for name, sign in (("test_success", 1), ("test_ticks", -1)):
        switching, one_tree = (results.select(s).get_values(name) for s in (STANDARD, ONE_TREE))
        cells = [estimate_mean(values).text(_FORMATS[name]) for values in (switching, one_tree)]
        verdict = estimate_mean(sign * (switching - one_tree)).format_verdict()
        rows.append([name.replace("_", " "), *cells, verdict])
    headings = ["", "fitness switching", "one tree, one fitness", "switching is better"]
    note = "The single tree runs throughout, and is scored by equation 2 over the whole episode."
    return Table("Fitness switching against one tree", headings, rows, note)


def _plot_figure_2(results: Results, path: Path) -> None:
    best = min(results.select(STANDARD), key=lambda trial: trial["training_fitness"])
    policy, env = parse_policy(best["files"][0]), parallel_env()
    episodes = {
        f"{split} world {index}": [env.snapshot() for _ in play_episode(policy, env, seeds[index])]
        for split, seeds in _derive_world_seeds(best["seed"]).items()
        for index in (0, 1)
    }
    plot_trajectories(list(episodes.values()), list(episodes), path)


def _plot_figure_3(results: Results, path: Path) -> None:
    def make_chart(name: str, setups: list[str]) -> Chart:
        series = []
        for index, setup in enumerate(setups):
            x, curves = (results.select(setup).get_curves(key) for key in ("evaluations", name))
            series.append(make_mean_series(setup, index, x[0], curves))
        return Chart(name.replace("_", " "), series, "evaluations", log_x=True)

    charts = [make_chart(f"{split}_fitness", [STANDARD, ACTIVE]) for split in ("training", "test")]
    plot_charts([make_chart("test_success", [*_SETUPS]), *charts], path)


def reproduce(
    out: Path, trials: int = 20, workers: Workers | None = None, generations: int = 200
) -> Report:
    """Run `trials` seeds of each setup, and write the tables and figures to the directory `out`."""
    plan = [
        {"setup": setup, "seed": seed, "generations": generations}
        for seed in range(trials)
        for setup in _SETUPS
    ]
    tables = _make_table_3, _make_speedup_table, _make_switching_table
    figures = {"figure-2.png": _plot_figure_2, "figure-3.png": _plot_figure_3}
    return run_study(run_trial, plan, workers, out, tables, figures)
