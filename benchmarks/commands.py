"""The command line, by the wall clock."""

import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Figure, print_figures

TEAMGP = Path(sys.executable).with_name("teamgp")
FIRST_GENERATION = """
import os, sys, teamgp.gp_agents as gp
from teamgp.cli.main import main
evolve = gp.evolve
gp.evolve = lambda *a, **k: evolve(*a, **k | {"on_generation": lambda run: os._exit(0)})
main()
"""
SOULES_TABLE = """
from pathlib import Path
from teamgp.experiments.papers.soule_trial import TABLE_2, run_trial
from teamgp.experiments.papers.trials import Workers, run_trials
plan = [dict(setup=setup, seed=seed, generations=100) for setup in TABLE_2 for seed in range(50)]
assert len(run_trials(run_trial, plan, Workers(), Path("soule"))) == 400
"""


def time_command(directory: str, *command: object, **variables: str) -> tuple[float, str, str]:
    started = time.perf_counter()
    options = {
        "cwd": directory,
        "env": os.environ | variables,
        "capture_output": True,
        "text": True,
    }
    done = subprocess.run(list(map(str, command)), check=True, **options)
    return time.perf_counter() - started, done.stdout, done.stderr


def measure_median_seconds(directory: str, *command: object) -> float:
    return statistics.median(time_command(directory, *command)[0] for _ in range(3))


def measure_interrupt_seconds(directory: str, task: str) -> float:
    out = Path(directory, f"stopped-{task}")
    command = [
        TEAMGP,
        "evolve",
        task,
        "--out",
        out,
        "--generations",
        "100000",
        "--set",
        "patience=0",
    ]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, start_new_session=True, **pipes) as run:
        while not (out / "controller.toml").exists():
            assert run.poll() is None
            time.sleep(0.3)
        started = time.perf_counter()
        os.killpg(run.pid, signal.SIGINT)  # to its workers too, as a terminal does
        assert b"--resume" in run.communicate()[0]
    return time.perf_counter() - started


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as directory:
        seconds = measure_median_seconds(directory, TEAMGP, "--help")
        yield Figure("`teamgp --help`", f"{seconds:.2f} s", "0.4 s", seconds <= 0.4)
        for task in ("transport", "sin"):
            short = TEAMGP, "evolve", task, "--generations", 2
            cache = {"NUMBA_CACHE_DIR": f"{directory}/{task}"}
            (cold, _, first_stderr), (warm, _, second_stderr) = (
                time_command(directory, *short, **cache) for _ in range(2)
            )
            assert "Compiling" in first_stderr
            assert "Compiling" not in second_stderr
            seconds = cold - warm
            yield Figure(
                f"`evolve {task}`: compiling, once", f"{seconds:.0f} s", "30 s", seconds <= 30
            )
            seconds = time_command(
                directory, sys.executable, "-c", FIRST_GENERATION, *short[1:], **cache
            )[0]
            yield Figure(
                f"`evolve {task}`: to the first generation", f"{seconds:.1f} s", "2 s", seconds <= 2
            )
        for task in ("transport", "sin", "Pendulum-v1"):
            seconds = measure_interrupt_seconds(directory, task)
            yield Figure(f"`evolve {task}`: Ctrl-C", f"{seconds:.2f} s", "1 s", seconds <= 1)

        times, rates = [], []
        for seed in range(5):
            times.append(
                time_command(directory, TEAMGP, "evolve", "--seed", seed, "--out", seed)[0]
            )
            scores = json.loads(time_command(directory, TEAMGP, "evaluate", seed, "--json")[1])
            rates.append(scores[0]["success_rate"])
        text = f"at most {max(times):.1f} s, and at least {min(rates):.1%} delivered"
        met = max(times) <= 30 and min(rates) >= 0.97
        yield Figure("`teamgp evolve`, seeds 0-4, two cores", text, "30 s and 97 %", met)
        seconds = time_command(directory, sys.executable, "-c", SOULES_TABLE)[0]
        yield Figure(
            "Soule's Table 2, 400 trials, two cores", f"{seconds:.0f} s", "120 s", seconds <= 120
        )
        for command in ("evaluate transport", "show transport", "watch --record team.gif"):
            seconds = measure_median_seconds(directory, TEAMGP, *command.split())
            yield Figure(f"`teamgp {command}`", f"{seconds:.1f} s")


if __name__ == "__main__":
    print_figures(measure())
