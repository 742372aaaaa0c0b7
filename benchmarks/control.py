"""`evolve` with default settings on well-known envs, beside linear CMA-ES at equal env steps.

    python benchmarks/control.py [--directory DIR] [--seeds 3] [--jobs N] [ENV ...]

It needs mpe2, cma, lbforaging and gymnasium[box2d,mujoco]. Each run is saved in the directory as it
ends, so a second call resumes where the first stopped. Empty the directory to measure again.
"""

import argparse
import json
import re
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import gymnasium
import linear_cma
import numpy as np
import psutil
from harness import Figure, measure_rate, print_figures

from teamgp.core.files import open_atomically, write_text
from teamgp.experiments import evaluate
from teamgp.gp_agents import EnvTask, evolve
from teamgp.gp_agents.control.layout import MAX_STEPS
from teamgp.gp_agents.control.sources import to_parallel_env

DIRECTORY = Path("runs/control-benchmark")
FORAGING, SPREAD = "lbforaging:Foraging-8x8-2p-2f-v3", "mpe2:mpe/simple_spread-v4"
TARGETS = {
    "LunarLander-v3": 255,
    "Swimmer-v5": 350,
    "Hopper-v5": 1500,
    "FrozenLake-v1": 0.7,
    "Blackjack-v1": -0.06,
    "CliffWalking-v1": -17,
    FORAGING: None,  # 1.5 times random's return
    "CartPole-v1": 495,
    "Acrobot-v1": -90,
    "MountainCarContinuous-v0": 90,
    "Pendulum-v1": -200,
    SPREAD: -25,
}
HELD_OUT = ("Taxi-v4", "MountainCar-v0", "HalfCheetah-v5")
"""The defaults were never tried on these while they were being chosen."""
MAX_NODES = {"LunarLander-v3": 60}
MAX_SECONDS = 180


def measure_test_return(policy: Any, env_id: str) -> float:
    """Return the mean on 100 test episodes; for Blackjack, on 100,000 that training never uses."""
    episodes = {"seeds": range(100_000)} if env_id == "Blackjack-v1" else {"episodes": 100}
    return evaluate(policy, env_id, **episodes).mean_return


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and its workers."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def run_evolution(env_id: str, seed: int, jobs: int | None) -> dict[str, Any]:
    wall, cpu = time.perf_counter(), get_cpu_seconds()
    run = evolve(env_id, seed=seed, jobs=jobs)
    return {
        "seconds": time.perf_counter() - wall,
        "cpu": get_cpu_seconds() - cpu,
        "steps": run.history[-1]["work"],
        "nodes": run.policy.size,
        "return": measure_test_return(run.policy, env_id),
        "controller": run.policy.to_toml(),
    }


def run_linear(env_id: str, seed: int, steps: int, log_path: Path) -> dict[str, Any]:
    """Score the baseline's first generation past `steps`. `log_path` caches every generation."""
    env = to_parallel_env(EnvTask(env_id).make_env())
    if not log_path.exists() or np.load(log_path)["steps"][-1] < steps:
        rows = []
        for step_count, cpu, policy in linear_cma.train(env, seed, MAX_STEPS):
            rows.append((step_count, cpu, policy.weights))
            if step_count >= steps:
                break
        all_steps, all_cpu, all_weights = zip(*rows, strict=True)
        with open_atomically(log_path) as file:
            np.savez(file, steps=all_steps, cpu=all_cpu, weights=all_weights)
    log, agent = np.load(log_path), env.possible_agents[0]
    index = np.searchsorted(log["steps"], steps)
    spaces = env.observation_space(agent), env.action_space(agent)
    policy = linear_cma.Linear(log["weights"][index], *spaces)
    return {"cpu": log["cpu"][index], "return": measure_test_return(policy, env_id)}


def run_random(env_id: str) -> dict[str, Any]:
    space = EnvTask(env_id).make_env().action_space
    space.seed(0)
    return {"return": evaluate(lambda _: space.sample(), env_id, episodes=1000).mean_return}


def load_or_compute(
    path: Path, function: Callable[..., dict[str, Any]], *arguments: Any
) -> dict[str, Any]:
    if not path.exists():
        write_text(path, json.dumps(function(*arguments), indent=2))
    return json.loads(path.read_text(encoding="utf-8"))


def compute_median(runs: list[dict[str, Any]], key: str) -> float:
    return statistics.median(run[key] for run in runs)


def compare_methods(
    env_id: str, directory: Path, seeds: int, jobs: int | None, baseline: bool
) -> Figure:
    name, evolved_runs, linear_runs = re.sub(r"\W+", "-", env_id), [], []
    for seed in range(seeds):
        stem = directory / f"{name}-{seed}"
        run = load_or_compute(Path(f"{stem}.json"), run_evolution, env_id, seed, jobs)
        evolved_runs.append(run)
        if baseline:
            arguments = env_id, seed, run["steps"], Path(f"{stem}-linear.npz")
            linear_runs.append(load_or_compute(Path(f"{stem}-linear.json"), run_linear, *arguments))
    scores = sorted(run["return"] for run in evolved_runs)
    score_range = f" ({scores[0]:.4g} to {scores[-1]:.4g})" * (seeds > 1)
    score, nodes, steps, cpu = (
        compute_median(evolved_runs, key) for key in ("return", "nodes", "steps", "cpu")
    )
    seconds = max(run["seconds"] for run in evolved_runs)
    text = (
        f"return {score:.4g}{score_range} in {nodes:.0f} nodes; {steps / 1e6:.2f}M steps, "
        f"{cpu:.0f} CPU s, at most {seconds:.0f} s"
    )
    if baseline:
        linear_score, linear_cpu = (compute_median(linear_runs, key) for key in ("return", "cpu"))
        text += f"; linear CMA-ES {linear_score:.4g}, {linear_cpu:.0f} CPU s"
    label = f"{env_id}, {seeds} seed{'s' * (seeds > 1)}"
    target, max_nodes = TARGETS.get(env_id), MAX_NODES.get(env_id)
    if env_id == FORAGING:
        random_run = load_or_compute(directory / f"{name}-random.json", run_random, env_id)
        target, text = 1.5 * random_run["return"], f"{text}; random {random_run['return']:.3g}"
    if target is None:
        return Figure(label, text)
    is_met = score >= target and nodes <= (max_nodes or np.inf) and seconds <= MAX_SECONDS
    goal = f"{target:.4g}{f' in {max_nodes} nodes' * bool(max_nodes)}, in {MAX_SECONDS} s"
    return Figure(label, text, goal, is_met)


def measure_returns(
    envs: Sequence[str] = (*TARGETS,),
    directory: Path = DIRECTORY,
    seeds: int = 3,
    jobs: int | None = None,
    baseline: bool = True,
) -> Iterator[Figure]:
    directory.mkdir(parents=True, exist_ok=True)
    evolve("CartPole-v1", generations=1, jobs=1)  # so that no run's time includes compiling
    for env_id in envs:
        yield compare_methods(env_id, directory, seeds, jobs, baseline)


def measure_overhead(env_id: str) -> float:
    """Return a run's CPU time outside the env, divided by the env's time in a replay."""
    recordings: list[list[tuple[str, object]]] = []

    class Recording(gymnasium.Wrapper):
        def __init__(self) -> None:
            super().__init__(gymnasium.make(env_id))
            recordings.append([])
            self.recording = recordings[-1]

        def reset(self, *, seed=None, options=None):
            self.recording.append((True, seed))
            return self.env.reset(seed=seed)

        def step(self, action):
            self.recording.append((False, action))
            return self.env.step(action)

    evolve(Recording, generations=4, jobs=1)
    start_time = time.process_time()
    evolve(env_id, generations=4, jobs=1)
    total, start_time = time.process_time() - start_time, time.process_time()
    for recording in recordings:
        env = gymnasium.make(env_id)
        for is_reset, value in recording:
            env.reset(seed=value) if is_reset else env.step(value)
    return total / (time.process_time() - start_time) - 1


def measure_calls() -> Iterator[Figure]:
    policy = evolve("CartPole-v1", generations=1, jobs=1).policy
    for label, shape in {"one observation": (4,), "1,000 observations": (1000, 4)}.items():
        microseconds = 1e6 / measure_rate(
            lambda shape=shape: policy(np.zeros(shape, np.float32)), 1
        )
        yield Figure(f"a CartPole policy on {label}", f"{microseconds:.0f} µs")


def measure() -> Iterator[Figure]:
    yield from measure_calls()
    yield from measure_returns(jobs=1)
    yield from measure_returns(HELD_OUT, seeds=1, jobs=1)
    for env_id in ("CartPole-v1", "Pendulum-v1"):
        fraction = measure_overhead(env_id)
        yield Figure(
            f"our time over {env_id}'s own", f"{fraction:.0%}", "a third", fraction < 1 / 3
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", default=[*TARGETS])
    parser.add_argument("--directory", type=Path, default=DIRECTORY)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--baseline", action=argparse.BooleanOptionalAction, default=True)
    print_figures(measure_returns(**vars(parser.parse_args())))
