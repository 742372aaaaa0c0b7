"""The MAPPO example's goals, from the results page's trials. Usage: mappo_example.py [SEEDS]"""

import sys

import numpy as np
from harness import Figure, print_figures
from learners import RESULTS_DIRECTORY, make_mappo_trial, run_mappo

from teamgp.experiments.papers.trials import Workers, run_trials

RUNS = {
    "scout": {"level": "scout"},
    "gate": {"level": "gate"},
    "mute": {"level": "scout", "signals": False},
}


def compute_median(runs, key):
    return np.median([run["test"][key] for run in runs])


def make_figures(get_results, seeds=3):
    """`get_results` maps a list of trials to their results. Scores are medians over the seeds."""
    scout, gate, mute = (
        get_results([make_mappo_trial(seed=seed, **keywords) for seed in range(seeds)])
        for keywords in RUNS.values()
    )
    if not (scout and gate and mute):
        return
    success, ticks = compute_median(scout, "success_rate"), compute_median(scout, "mean_ticks")
    met = success >= 0.98 and ticks <= 46
    yield Figure("scout", f"{success:.1%} in {ticks:.1f} ticks", "98% within 46 ticks", met)
    success = compute_median(gate, "success_rate")
    yield Figure("gate", f"{success:.1%}", "90%", success >= 0.9)
    slowdown = compute_median(mute, "mean_ticks") / ticks - 1
    yield Figure("scout, trained mute", f"{slowdown:.0%} slower", "at least 30%", slowdown >= 0.3)
    for level, runs in {"scout": scout, "gate": gate}.items():
        fraction = np.median([run["cpu_s_in_env"] / run["cpu_s"] for run in runs])
        yield Figure(
            f"training time in the env, {level}", f"{fraction:.1%}", "under 5%", fraction < 0.05
        )
    training, scoring = np.max([(r["cpu_s"], r["cpu_s_scoring"]) for r in scout + gate], axis=0)
    yield Figure("longest training", f"{training:.0f} CPU s", "under 180", training < 180)
    yield Figure("longest evaluation, 1,000 worlds", f"{scoring:.1f} CPU s", "under 3", scoring < 3)


def measure(seeds=1):
    return make_figures(
        lambda trials: run_trials(run_mappo, trials, Workers(), RESULTS_DIRECTORY), seeds
    )


if __name__ == "__main__":
    print_figures(measure(*map(int, sys.argv[1:])))
