"""Benchmarks of evolving, scoring, loading and simplifying robot programs."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from harness import Figure, measure_peak_megabytes, measure_rate, print_figures

from teamgp.envs.table_transport_v0 import vector_env
from teamgp.envs.transport.settings import make_world_settings
from teamgp.envs.transport.worlds import Worlds
from teamgp.experiments import evaluate
from teamgp.gp_agents import ProgramPolicy, TableTransport, Teams, evolve, load_policy, rollout
from teamgp.gp_agents.programs.fused.episodes import play_teams
from teamgp.gp_agents.programs.primitives import BASIC_NAMES


def measure_population() -> Iterator[Figure]:
    basic = {"members": 1, "primitives": BASIC_NAMES, "size_penalty": 0.0001}
    population = evolve(TableTransport(), generations=30, **basic).state.population
    teams = Teams.from_forest(population, 2, 1)
    worlds = Worlds.from_seeds(make_world_settings(), np.arange(100))
    episodes, _ = play_teams(teams, None, worlds, 1)
    assert 0 < episodes["success"].mean() < 1
    ticks, repeated = episodes["ticks"].sum(), episodes["skipped_ticks"].sum()
    scored = measure_rate(lambda: play_teams(teams, None, worlds, 1), ticks) / 1e6
    simulated = scored * (1 - repeated / ticks)
    text = f"{simulated:.1f}M simulated ticks/s; {scored:.1f}M with those that cycles repeat"
    yield Figure("a generation-30 population, one core", text, "25M", simulated >= 25)


def time_runs(preset: str, level: str) -> tuple[float, float, int]:
    """Return the median seconds on two cores and speedup over one, and the episode count."""
    seconds, histories = np.empty((3, 2)), []
    for repeat, column in np.ndindex(seconds.shape):
        start_time = time.perf_counter()
        histories.append(evolve(TableTransport(level), preset, jobs=column + 1).history)
        seconds[repeat, column] = time.perf_counter() - start_time
    assert all(history == histories[0] for history in histories)
    one_core, two_cores = seconds.T
    return np.median(two_cores), np.median(one_core / two_cores), histories[0][-1]["evaluations"]


def measure_runs() -> Iterator[Figure]:
    """`default_preset.py` times the other levels."""
    for preset, level, max_seconds in [("paper", "paper", 10), ("default", "paper", 10)]:
        seconds, speedup, episodes = time_runs(preset, level)
        label = f"preset `{preset}` on level `{level}`"
        text = f"{seconds:.1f} s for {episodes / 1e6:.1f}M episodes"
        yield Figure(f"{label}, two cores", text, f"{max_seconds} s", seconds <= max_seconds)
        yield Figure(f"{label}, two cores over one", f"{speedup:.2f}x", "1.8x", speedup >= 1.8)
    megabytes = measure_peak_megabytes(
        "from teamgp.gp_agents import *; evolve(TableTransport(), 'paper')"
    )
    yield Figure("preset `paper`", f"{megabytes:.0f} MB at peak", "500 MB", megabytes <= 500)


def measure_duration(function: Callable[[], object]) -> str:
    return f"{1000 / measure_rate(function, 1):.3g} ms"


def measure_calls() -> Iterator[Figure]:
    policy = load_policy("transport")
    for count in (1, 1000, 10_000):
        duration = measure_duration(lambda count=count: rollout(policy, range(count), jobs=1))
        yield Figure(f"`rollout` on `range({count})`, making the worlds included", duration)
    for robots in (40, 256):
        world = {"size": 320, "n_obstacles": 6400, "n_robots": robots, "reach": 12, "jobs": 1}
        ticks = rollout(policy, range(64), **world).ticks.sum()
        speed = measure_rate(lambda world=world: rollout(policy, range(64), **world), ticks)
        yield Figure(f"`rollout` with {robots} robots, ten times the side", f"{speed:,.0f} ticks/s")
    for name in ("transport", "random", "planner"):
        yield Figure(
            f"`evaluate({name!r})`, 1,000 worlds", measure_duration(lambda n=name: evaluate(n))
        )
    observations, _ = vector_env(1024).reset(seed=0)
    ticks = measure_rate(lambda: policy.predict(observations), 1024)
    yield Figure("`predict` on 1,024 worlds", f"{ticks / 1e6:.1f}M ticks/s")
    tree = "(IF-TABLE AVOID (IF-TABLE STOP TURN-GOAL))"
    with tempfile.TemporaryDirectory() as directory:
        for _ in range(3):
            for _ in range(2):
                tree = f"(PROG3 {tree} (IF-ROBOT {tree} {tree}) {tree})"
            large_policy, path = ProgramPolicy([{"tree": tree}]), Path(directory, "team.toml")
            large_policy.save(path)
            loading = measure_duration(lambda path=path: load_policy(path))
            text = f"{loading} to load, {measure_duration(large_policy.simplified)} to simplify"
            yield Figure(f"a controller of {large_policy.size:,} nodes", text)


def measure() -> Iterator[Figure]:
    yield from measure_population()
    yield from measure_runs()
    yield from measure_calls()


if __name__ == "__main__":
    print_figures(measure())
