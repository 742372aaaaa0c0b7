"""The envs beside their peers, and every other way of stepping a world.

With the argument `vector`, it measures only the vector env on each level and setting.
"""

import sys
from collections.abc import Iterator

import gymnasium
import numpy as np
from harness import (
    Figure,
    measure_peak_megabytes,
    measure_peer,
    measure_rate,
    measure_step_rate,
    print_figures,
)

from teamgp.envs import table_transport_v0
from teamgp.gp_agents import load_policy

HEAVY_LEVELS = ("gate", "expedition", "warehouse", "recruit")
PEER_AGENT_COUNT = 4  # with 8, PufferLib's env can hang


def measure_vector_steps(copies: int, **settings: object) -> float:
    """On random actions, with observations and resets, as the peer is measured."""
    envs = table_transport_v0.vector_env(copies, **settings)
    first, _ = envs.reset(seed=0)
    choices = envs.action_space.high + 1
    action_sequence = np.random.default_rng(0).integers(choices, size=(256, *choices.shape))
    seeds = envs.worlds.records["seed"].copy()

    def run_workload() -> None:
        for actions in action_sequence:
            envs.step(actions)

    steps = measure_rate(run_workload, len(action_sequence) * copies)
    assert (envs.step(action_sequence[0])[0] != first).any(), "the worlds did not move"
    assert (envs.worlds.records["seed"] != seeds).all(), "some world was never reset"
    return steps


def measure_standard_loop(**settings: object) -> float:
    env, policy = table_transport_v0.parallel_env(**settings), load_policy("transport")

    def run_workload() -> int:
        ticks = 0
        for seed in range(5):
            observations, _ = env.reset(seed=seed)
            policy.reset(seed=seed)
            while env.agents:
                observations = env.step(policy(observations))[0]
            ticks += env.snapshot().tick
        return ticks

    return measure_rate(run_workload, run_workload())


def measure_aec_ticks() -> float:
    env, action_sequence = (
        table_transport_v0.env(),
        np.random.default_rng(0).integers(9, size=800).tolist(),
    )

    def run_workload() -> None:
        env.reset()
        for _, action in zip(env.agent_iter(), action_sequence, strict=False):
            _, _, terminated, truncated, _ = env.last()
            env.step(None if terminated or truncated else action)

    env.reset(seed=0)
    return measure_rate(run_workload, 200)


def measure_joint_steps() -> float:
    env = gymnasium.make("teamgp/TableTransport-v0")
    action_sequence = np.random.default_rng(0).integers(9, size=(500, 4))
    env.reset(seed=0)

    def run_workload() -> None:
        for actions in action_sequence:
            if any(env.step(actions)[2:4]):
                env.reset()

    return measure_rate(run_workload, len(action_sequence))


def measure_levels() -> Iterator[Figure]:
    baseline = measure_peer("pufferlib")["steps_per_s"]
    for name, level in table_transport_v0.LEVELS.items():
        speed, target = measure_vector_steps(1024, level=name), 1.5 if name in HEAVY_LEVELS else 2
        ratio = speed * level.n_robots / (PEER_AGENT_COUNT * baseline)
        text = (
            f"{speed / 1e6:.1f}M steps/s; by agent, {ratio:.2f}x PufferLib's {baseline / 1e6:.1f}M"
        )
        yield Figure(f"`vector_env`, 1,024 copies of `{name}`", text, f"{target}x", ratio >= target)


def measure_options() -> Iterator[Figure]:
    for settings in (
        {"level": ["paper", "cluttered", "tight"]},
        {"autoreset_mode": "SameStep"},
        {"reward": "individual"},
        {"view": 3},
    ):
        ((name, value),) = settings.items()
        text = f"{measure_vector_steps(1024, **settings) / 1e6:.1f}M steps/s"
        yield Figure(f"`vector_env`, 1,024 copies, `{name}={value!r}`", text)
    for kind in ("full", "compact"):
        envs = table_transport_v0.vector_env(1024, state=kind)
        envs.reset(seed=0)
        speed, copying = (
            1e6 / measure_rate(run_workload, 1) for run_workload in (envs.state, envs.state().copy)
        )
        text = f"{speed:.0f} µs; copying the result takes {copying:.0f} µs"
        yield Figure(f"`state()` of 1,024 copies, `state={kind!r}`", text)
    large = {"size": 320, "n_obstacles": 6400, "reach": 12}
    times = [1e9 / n / measure_vector_steps(16, n_robots=n, **large) for n in (16, 64, 256)]
    text = "{:.0f}, {:.0f} and {:.0f} ns a robot".format(*times)
    yield Figure("a step of 16, 64 and 256 robots, ten times the side", text)
    times = [
        1e9 / measure_vector_steps(64, size=64, n_robots=robots, n_tables=tables, carriers=3)
        for robots, tables in ((16, 4), (64, 4), (64, 16))
    ]
    text = "{:,.0f}, {:,.0f} and {:,.0f} ns a step".format(*times)
    yield Figure("16 robots with 4 tables, 64 with 4, and 64 with 16", text)


def measure() -> Iterator[Figure]:
    yield from measure_levels()
    yield from measure_options()
    for copies in (16, 16_384):
        yield Figure(
            f"`vector_env`, {copies:,} copies", f"{measure_vector_steps(copies) / 1e6:.1f}M steps/s"
        )
    used = measure_peak_megabytes(
        "import numpy; from teamgp.envs.table_transport_v0 import vector_env\n"
        "envs = vector_env(65536); envs.reset(seed=0)\n"
        "for _ in range(210): seen = envs.step(numpy.ones((65536, 4), int))"
    )
    yield Figure("`vector_env`, 65,536 copies", f"{used:.0f} MB at peak", "500 MB", used <= 500)

    pogema, floor = (measure_peer(name)["steps_per_s"] for name in ("pogema", "floor"))
    env = table_transport_v0.parallel_env()
    speed = measure_step_rate(env, 9)
    text = f"{speed:,.0f} steps/s, {speed / pogema:.1f}x POGEMA's {pogema:,.0f}"
    yield Figure("`parallel_env.step`", text, "15x", speed >= 15 * pogema)
    text = f"{speed / floor:.0%} of an env that does nothing ({floor:,.0f} steps/s)"
    yield Figure("`parallel_env.step`", text, "40 %", speed >= 0.4 * floor)
    speed = measure_standard_loop()
    yield Figure(
        "the standard loop with a controller", f"{speed:,.0f} ticks/s", "60,000", speed >= 6e4
    )
    yield Figure("the AEC env", f"{measure_aec_ticks():,.0f} ticks/s")
    yield Figure("the joint-action env", f"{measure_joint_steps():,.0f} steps/s")
    large = {"size": 320, "n_robots": 40, "n_obstacles": 6400, "reach": 5, "max_cycles": 2000}
    big = table_transport_v0.parallel_env(**large)
    with_controller = measure_standard_loop(**large)
    text = f"{measure_step_rate(big, 9):,.0f} steps/s; {with_controller:,.0f} with a controller"
    yield Figure("ten times the side and the robots (100 times the cells)", text)
    for call in ("reset", "state", "snapshot"):
        times = [1e6 / measure_rate(getattr(item, call), 1) for item in (env, big)]
        yield Figure(f"`{call}()`", "{:.1f} µs; {:.0f} µs at ten times the side".format(*times))


if __name__ == "__main__":
    only_vector = sys.argv[1:] == ["vector"]
    print_figures([*measure_levels(), *measure_options()] if only_vector else measure())
