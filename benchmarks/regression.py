"""Symbolic regression beside Operon, on one core, as medians over the same seeds."""

import resource
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any

import numpy as np
from harness import Figure, measure_peer, measure_rate, print_figures
from joblib.externals.loky import ProcessPoolExecutor
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score

from teamgp.gp_agents import evolve, load_policy
from teamgp.gp_agents.expressions.builtin import ARITHMETIC
from teamgp.gp_agents.expressions.cooperation import Cooperation
from teamgp.regression import SinRegression, TeamRegressor
from teamgp.regression.dataset import Dataset
from teamgp.regression.estimator import FUNCTIONS
from teamgp.regression.proposals.evolved import DEFAULT_SETTINGS, TableRegression
from teamgp.regression.scaling import Scaler
from teamgp.regression.selection.noise import fit_uniform_noise

SEEDS = range(3)
Result = dict[str, float]
CLEAN = make_friedman1(10_000, 5, random_state=999)
# Operon's own search in its speed runs: no tuning, and every tree on every row.
UNTUNED_SETTINGS = {
    "population": 1000,
    "generations": 100,
    "max_nodes": 50,
    "selection": "tournament",
    "crossover_rate": 1.0,
    "mutation_rate": 0.25,
    "patience": 0,
    "tuning_steps": 0,
    "forbid_poles": False,
}


def time_call(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return function(), time.process_time() - start


def compute_throughput(history: list[dict[str, Any]], rows: int, seconds: float) -> Result:
    node_rows = rows * sum(row["mean_size"] * UNTUNED_SETTINGS["population"] for row in history)
    assert abs(history[-1]["work"] / node_rows - 1) < 1e-9, "not every tree ran on every row"
    assert history[-1]["best_fitness"] < history[0]["best_fitness"], "nothing was learned"
    return {"node_rows_per_s": node_rows / seconds, "cpu_s": seconds}


def measure_sin_speed(seed: int) -> Result:
    run, seconds = time_call(lambda: evolve(SinRegression(), seed=seed, jobs=1, **UNTUNED_SETTINGS))
    return compute_throughput(run.history, 40, seconds)


def measure_table_speed(functions: tuple[str, ...], seed: int) -> Result:
    """TeamRegressor's evolution alone, without the steps before and after it."""
    X, y = make_friedman1(10_000, 5, random_state=seed)
    data = Dataset.from_arrays(X, y, None, list("abcde"), seed, len(y))
    settings = DEFAULT_SETTINGS.with_changes(
        UNTUNED_SETTINGS | {"functions": functions, "front_share": 0}
    )
    task = TableRegression(data, Scaler(data), fit_uniform_noise(data), settings, Cooperation())
    run, seconds = time_call(lambda: evolve(task, seed=seed, jobs=1))
    return compute_throughput(run.history, 10_000, seconds)


def measure_sin_accuracy(seed: int) -> Result:
    policy, seconds = time_call(lambda: evolve(SinRegression(), seed=seed, jobs=1).policy)
    grids = (np.linspace(-2 * np.pi, 2 * np.pi, count) for count in (1000, 1_000_001))
    errors, dense = (policy(x) - np.sin(x) for x in grids)
    return {"test_rmse": np.mean(errors**2) ** 0.5, "worst": abs(dense).max(), "cpu_s": seconds}


def measure_friedman_accuracy(seed: int) -> Result:
    data = make_friedman1(1000, 5, noise=1, random_state=seed)
    model, seconds = time_call(lambda: TeamRegressor(random_state=seed).fit(*data))
    return {"test_r2": model.score(*CLEAN), "cpu_s": seconds}


def measure_million_rows() -> tuple[float, float, float]:
    data = make_friedman1(1_000_000, 10, noise=1, random_state=0)
    model, seconds = time_call(lambda: TeamRegressor(random_state=0).fit(*data))
    score = model.score(*make_friedman1(1_000_000, 10, random_state=999))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6, seconds, score


def compute_medians(results: list[Result]) -> Result:
    return {key: median(result[key] for result in results) for key in results[0]}


def make_speed_figure(label: str, ours: Result, theirs: Result, factor: int) -> Figure:
    rates = ours["node_rows_per_s"], theirs["node_rows_per_s"]
    ratio = rates[0] / rates[1]
    text = f"{rates[0]:.2g} node-rows/s in float64; Operon {rates[1]:.2g} in float32 ({ratio:.1f}x)"
    return Figure(label, text, f"{factor}x Operon", ratio >= factor)


def format_accuracy(name: str, key: str, ours: Result, theirs: Result) -> str:
    our, their = (f"{result[key]:.3g} in {result['cpu_s']:.1f} s" for result in (ours, theirs))
    return f"{name} {our}; Operon {their}"


def measure_operon(case: str) -> Result:
    return compute_medians([measure_peer("operon", case, seed) for seed in SEEDS])


def measure() -> Iterator[Figure]:
    evolve(SinRegression(), generations=2, jobs=1)  # compiles
    for label, function, case, factor in [
        ("Evolving on 40 points", measure_sin_speed, "sin", 5),
        ("Evolving on 10,000 x 5", partial(measure_table_speed, ARITHMETIC), "wide", 2),
        (
            "Also with sin, cos, exp, log and sqrt",
            partial(measure_table_speed, FUNCTIONS),
            "wide-functions",
            2,
        ),
    ]:
        yield make_speed_figure(
            label, compute_medians([*map(function, SEEDS)]), measure_operon(case), factor
        )

    fits = [*map(measure_sin_accuracy, range(50))]
    ours, theirs = compute_medians(fits[: len(SEEDS)]), measure_operon("sin-tuned")
    yield Figure(
        "Sin, preset default",
        format_accuracy("RMSE", "test_rmse", ours, theirs),
        "as accurate in a quarter of the time",
        ours["test_rmse"] <= theirs["test_rmse"] and ours["cpu_s"] <= theirs["cpu_s"] / 4,
    )
    worst = np.max([fit["worst"] for fit in fits])
    text = f"{worst:.2g} on a million points"
    yield Figure("Sin, the worst error of 50 seeds", text, "at most 0.01", bool(worst <= 0.01))

    ours, theirs = (
        compute_medians([*map(measure_friedman_accuracy, SEEDS)]),
        measure_operon("friedman"),
    )
    yield Figure(
        "TeamRegressor() on Friedman-1",
        format_accuracy("test R²", "test_r2", ours, theirs),
        "as accurate in half the time",
        ours["test_r2"] >= theirs["test_r2"] and ours["cpu_s"] <= theirs["cpu_s"] / 2,
    )

    policy = load_policy("sin")
    for count in (40, 1_000_000):
        milliseconds = 1000 / measure_rate(partial(policy, np.linspace(-6, 6, count)), 1)
        yield Figure(f"The bundled sin controller on {count:,} points", f"{milliseconds:.3g} ms")

    models = {
        "TeamRegressor()": TeamRegressor(random_state=0),
        "linear regression": LinearRegression(),
        "random forest": RandomForestRegressor(random_state=0),
    }
    data, folds = load_diabetes(return_X_y=True), KFold(5, shuffle=True, random_state=0)
    scores = [f"{k} {cross_val_score(m, *data, cv=folds).mean():.3f}" for k, m in models.items()]
    yield Figure("Diabetes, mean test R² of 5 folds", "; ".join(scores))

    with ProcessPoolExecutor(1) as pool:  # a process of its own, for its peak memory
        megabytes, seconds, score = pool.submit(measure_million_rows).result()
    text = f"{megabytes:.0f} MB with the data, {seconds:.1f} s, test R² {score:.4f}"
    yield Figure("TeamRegressor() on 1,000,000 x 10", text, "under 1 GB", megabytes < 1000)


if __name__ == "__main__":
    print_figures(measure())
