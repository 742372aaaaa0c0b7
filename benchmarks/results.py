"""Remake docs/results.md. It needs the `rl` and `test` extras.

Each trial is saved under runs/ as it ends, so the same command resumes where it stopped.
"""

import argparse
import tempfile
import zipfile
from pathlib import Path

import default_preset
import mappo_example
import numpy as np
from harness import replace_section
from learners import RESULTS_DIRECTORY, make_mappo_trial, run_baseline, run_mappo, run_sin_learner

from teamgp.envs import table_transport_v0
from teamgp.experiments import aggregate, evaluate
from teamgp.experiments.papers.trials import Workers, load_trials, run_trials
from teamgp.experiments.scoring.statistics import estimate_iqm
from teamgp.experiments.scoring.tables import Table
from teamgp.gp_agents import bundled_names, parse_policy

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "results.md"
BASELINES = ("random", "scripted", "expert", "planner")
SEEDS = range(3)
_LONGER = {"ticks": 8_000_000}
_FOR_ROOMS = {"individual": True, "entropy": 0.05, "worlds": 128, "steps": 32, "batches": 4}
OVERRIDES = {
    "rooms": _FOR_ROOMS | _LONGER | {"gru": True, "gae_lambda": 0.9},
    "expedition": _LONGER,
}
"""By level: changes to the example's settings, chosen on the validation worlds."""
ABLATIONS = {
    "rooms": ("memory", OVERRIDES["rooms"], _FOR_ROOMS | _LONGER, "memory"),
    "scout": ("signals", {}, {"signals": False}, "signals"),
    "gate": ("ids", {}, {"ids": False}, "keeper"),
}
"""By level: the ability, MAPPO's settings with it and without it, and what the expert omits."""
MULTI_TABLE_MAPPO = {
    "warehouse": {"MAPPO": {}},
    "recruit": {"MAPPO": {}, "MAPPO without signals": {"signals": False}},
}
"""By level and method: changes to the example's settings. These levels have a separate table."""
LEVELS = [level for level in table_transport_v0.LEVELS if level not in MULTI_TABLE_MAPPO]
SIN_LEARNERS = ("GP, default", "GP, paper", "CMA-ES", "PPO")
SIN_SEEDS = range(5)


def list_mappo_trials(level, overrides):
    return [make_mappo_trial(level, seed, **overrides) for seed in SEEDS]


def list_fixed_policies(level):
    """Return the baselines, and the bundled controllers for `paper` and for `level`."""
    controllers = [name for name in bundled_names() if name in ("transport", f"transport-{level}")]
    return [*BASELINES, *controllers]


def list_sin_trials(learner):
    return [{"learner": learner, "seed": seed} for seed in SIN_SEEDS]


def plan_trials():
    """Return, for each trial function, its directory and each table cell's trials, by seed."""
    baselines = [[{"policy": name, "level": level}] for name in BASELINES for level in LEVELS]
    mappo = []  # the longest runs come first, so that no core waits long for another
    for level, (_, with_ability, without_ability, omitted) in ABLATIONS.items():
        baselines.append([{"policy": "expert", "level": level, "without": omitted}])
        mappo += [list_mappo_trials(level, with_ability), list_mappo_trials(level, without_ability)]
    mappo += [list_mappo_trials(level, OVERRIDES.get(level, {})) for level in reversed(LEVELS)]
    for level, methods in MULTI_TABLE_MAPPO.items():
        baselines += [[{"policy": name, "level": level}] for name in list_fixed_policies(level)]
        mappo += [list_mappo_trials(level, overrides) for overrides in methods.values()]
    gp = [default_preset.make_trial_plan(level) for level in LEVELS]
    return {
        run_baseline: (RESULTS_DIRECTORY, baselines),
        default_preset.run_default_preset: (default_preset.OUTPUT_DIRECTORY, gp),
        run_mappo: (RESULTS_DIRECTORY, mappo),
        run_sin_learner: (
            RESULTS_DIRECTORY,
            [list_sin_trials(learner) for learner in SIN_LEARNERS],
        ),
    }


def send_scripts(cluster):
    """The trials' functions are not in the package, so the workers need a copy."""
    from distributed import Client

    scripts = {
        "benchmarks": "learners.py default_preset.py harness.py peers peers/measure.py",
        "examples": "mappo.py cma_sin.py ppo_sin.py",
    }
    with tempfile.TemporaryDirectory() as directory, Client(cluster) as client:
        with zipfile.ZipFile(Path(directory, "teamgp_trials.zip"), "w") as archive:
            for source, names in scripts.items():
                for name in names.split():
                    archive.write(ROOT / source / name, name)
        client.upload_file(archive.filename)


def run_all_trials(jobs, cluster):
    """One seed of everything comes first, so that `--saved` soon gives a whole page."""
    if cluster:
        send_scripts(cluster)
    for seeds in (slice(1), slice(1, None)):
        for function, (directory, cells) in plan_trials().items():
            trials = deduplicate_trials(trial for cell in cells for trial in cell[seeds])

            def print_progress(done, total, name=function.__name__):
                print(f"{name}: {done} of {total}", flush=True)

            run_trials(function, trials, Workers(jobs, cluster, print_progress), directory)


def deduplicate_trials(trials):
    """Return `trials` without repeats, since two tables may share a trial."""
    return list({repr(trial): trial for trial in trials}.values())


def load_baseline_runs(policy, level, **without):
    return load_trials(
        run_baseline, [{"policy": policy, "level": level, **without}], RESULTS_DIRECTORY
    )


def load_mappo_runs(level, overrides):
    return load_trials(run_mappo, list_mappo_trials(level, overrides), RESULTS_DIRECTORY)


def load_gp_runs(level):
    trials = default_preset.make_trial_plan(level)
    runs = load_trials(default_preset.run_default_preset, trials, default_preset.OUTPUT_DIRECTORY)
    return [run | {"test": evaluate(parse_policy(run["controller"])).summary()} for run in runs]


def load_runs_by_method(level):
    baselines = {name: load_baseline_runs(name, level) for name in BASELINES}
    return baselines | {
        "GP": load_gp_runs(level),
        "MAPPO": load_mappo_runs(level, OVERRIDES.get(level, {})),
    }


def format_outcome(runs):
    """Format the medians of success and mean ticks."""
    if not runs:
        return "not run"
    success, ticks = (
        np.median([run["test"][key] for run in runs]) for key in ("success_rate", "mean_ticks")
    )
    return f"{success:.1%}, {ticks:.1f}"


def format_efficiency(runs):
    if not runs:
        return "not run"
    return estimate_iqm([[run["test"]["mean_efficiency"] for run in runs]]).text(".3f")


def format_cost(runs):
    if not runs:
        return ["0", "", ""]
    steps, seconds = (np.median([run[key] for run in runs]) for key in ("env_steps", "cpu_s"))
    return [str(len(runs)), f"{steps / 1e6:,.0f}M", f"{seconds:.0f}"]


def make_outcome_table(results):
    rows = [[level, *map(format_outcome, methods.values())] for level, methods in results.items()]
    return Table("Success and mean ticks of the median seed", ["", *results["paper"]], rows)


def make_cost_table(results):
    rows = [
        [level, *format_cost(runs["GP"]), *format_cost(runs["MAPPO"])]
        for level, runs in results.items()
    ]
    headings = [f"{name}: {x}" for name in ("GP", "MAPPO") for x in ("seeds", "env steps", "CPU s")]
    return Table("Seeds, and the median cost of one", ["", *headings], rows)


def make_ablation_table():
    rows = []
    for level, (ability, with_ability, without_ability, omitted) in ABLATIONS.items():
        mappo = load_mappo_runs(level, with_ability), load_mappo_runs(level, without_ability)
        expert = (
            load_baseline_runs("expert", level),
            load_baseline_runs("expert", level, without=omitted),
        )
        for method, feature, pair, seeds in (
            ("MAPPO", ability, mappo, " and ".join(str(len(runs)) for runs in mappo)),
            ("expert", omitted, expert, ""),
        ):
            rows.append(
                [
                    level,
                    method,
                    feature,
                    seeds,
                    *map(format_efficiency, pair),
                    *map(format_outcome, pair),
                ]
            )
    scores = [
        f"{x} {case}" for x in ("efficiency", "success, ticks") for case in ("with", "without")
    ]
    return Table("With and without each ability", ["", "", "ability", "seeds", *scores], rows)


def make_several_tables_summary():
    formats = {
        "success_rate": ".1%",
        "mean_delivered_fraction": ".1%",
        "mean_ticks": ".1f",
        "mean_efficiency": ".3f",
    }
    rows = []
    for level, methods in MULTI_TABLE_MAPPO.items():
        results = {name: load_baseline_runs(name, level) for name in list_fixed_policies(level)}
        results |= {name: load_mappo_runs(level, overrides) for name, overrides in methods.items()}
        for name, runs in results.items():
            if runs:
                medians = {key: np.median([run["test"][key] for run in runs]) for key in formats}
                scores = [format(medians[key], spec) for key, spec in formats.items()]
                cost = format_cost(runs) if name in methods else ["", "", ""]
                rows.append([level, name, *scores, *cost])
    headings = ["success", "tables delivered", "ticks", "efficiency", "seeds", "env steps", "CPU s"]
    return Table("Scores and cost of the median seed", ["", "", *headings], rows)


def make_example_table():
    figures = mappo_example.make_figures(
        lambda trials: load_trials(run_mappo, trials, RESULTS_DIRECTORY)
    )
    rows = [[figure.label, figure.measured] for figure in figures]
    return Table("The MAPPO example, with its defaults", ["", "measured"], rows)


def make_sin_table():
    formats = {"error": ".2g", "error_clipped": ".2g", "rmse_between": ".2g", "rmse_outside": ".2g"}
    rows = []
    for learner in SIN_LEARNERS:
        if runs := load_trials(run_sin_learner, list_sin_trials(learner), RESULTS_DIRECTORY):
            cells = [
                "{1:{spec}} ({0:{spec}} to {2:{spec}})".format(
                    *np.percentile([run[key] for run in runs], [0, 50, 100]), spec=spec
                )
                for key, spec in formats.items()
            ]
            steps, seconds = np.median([(run["env_steps"], run["cpu_s"]) for run in runs], axis=0)
            rows.append([learner, str(len(runs)), *cells, f"{steps:,.0f}", f"{seconds:.1f}"])
    headings = ["error", "error, clipped", "RMSE between", "RMSE outside", "env steps", "CPU s"]
    note = "Medians, with the minimum and maximum."
    return Table("Errors", ["", "seeds", *headings], rows, note)


def write_page():
    results = {level: load_runs_by_method(level) for level in LEVELS}
    scores = aggregate(
        run["test"] | {"policy": method, "run": index}
        for methods in results.values()
        for method, runs in methods.items()
        for index, run in enumerate(runs)
    )
    scores.plot(ROOT / "docs" / "images" / "results.png")
    sections = {
        "transport": [scores.table(), make_outcome_table(results), make_cost_table(results)],
        "ablations": [make_ablation_table()],
        "several-tables": [make_several_tables_summary()],
        "example": [make_example_table()],
        "sin": [make_sin_table()],
    }
    for name, tables in sections.items():
        replace_section(PAGE, name, "\n".join(table.markdown() for table in tables))
    print(f"Wrote {PAGE}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, help="processes; one for each core by default")
    parser.add_argument("--cluster", metavar="ADDRESS", help="run on this Dask scheduler")
    parser.add_argument("--saved", action="store_true", help="use only the finished trials")
    arguments = parser.parse_args()
    if not arguments.saved:
        run_all_trials(arguments.jobs, arguments.cluster)
    write_page()
