"""Remake the figures of docs/baselines.md: `python benchmarks/levels.py [SECTION...]`.

`--worlds N` plays fewer worlds than the page does, and only prints.
"""

import argparse
import time
from functools import cache
from pathlib import Path

from harness import replace_section

from teamgp.core.streams import TEST_SEEDS
from teamgp.envs.table_transport_v0 import LEVELS, parallel_env
from teamgp.experiments import Expert, Planner, Reactive, evaluate
from teamgp.experiments.scoring.tables import Table
from teamgp.gp_agents import ProgramPolicy

PAGE = Path(__file__).parents[1] / "docs" / "baselines.md"
WORLDS = 2000
FIRST_SEED = 100_000
"""The scripts' weights were chosen on lower seeds."""
SHORT_PROGRAM = {
    "homing": "(PROG2 TURN-TABLE DODGE)",
    "herding": "(IF-HELD (PROG2 TURN-CARRY SKIRT) (PROG2 TURN-TABLE DODGE))",
}
POLICIES = {
    "planner": "planner",
    "expert": "expert",
    "expert without memory": Expert(without="memory"),
    "expert without signals": Expert(without="signals"),
    "expert without keeper": Expert(without="keeper"),
    "index order": Expert(without="schedule"),
    "nearest table": Expert(without="agreement"),
    "mute, one route": Expert(without="signals"),
    "mute, separate searches": Expert(without=["signals", "sweep"]),
    "mute, nearest table": Expert(without=["signals", "agreement"]),
    "reactive": Reactive(),
    "reactive without keeper": Reactive(without="keeper"),
    "short program": ProgramPolicy([SHORT_PROGRAM]),
}
ABILITIES_BY_LEVEL = {
    "rooms": ["memory"],
    "scout": ["signals"],
    "gate": ["keeper"],
    "expedition": ["memory", "signals", "keeper"],
}
ABLATIONS_BY_LEVEL = {
    "warehouse": ["index order", "nearest table"],
    "recruit": ["mute, one route", "mute, separate searches", "mute, nearest table"],
}


@cache
def score_policy(name, level, world_count):
    seeds = range(FIRST_SEED, FIRST_SEED + world_count)
    episodes = evaluate(POLICIES[name], level=level, seeds=seeds).episodes
    assert episodes["ticks_over_bound"][episodes["success"]].min(initial=0) >= 0
    return episodes


def format_scores(episodes):
    success, ticks, efficiency = (episodes[k].mean() for k in ("success", "ticks", "efficiency"))
    return f"{success:.2%}, {ticks:.1f}, {efficiency:.2f}"


def make_scores_table(world_count):
    names = ["planner", "expert", "reactive", "short program"]
    rows = [
        [
            f"`{level}`",
            f"{score_policy('planner', level, world_count)['lower_bound'].mean():.1f}",
            *(format_scores(score_policy(name, level, world_count)) for name in names),
        ]
        for level in LEVELS
        if level not in ABLATIONS_BY_LEVEL
    ]
    return Table("Success, mean ticks and mean efficiency", ["level", "bound", *names], rows)


def make_ablations_table(world_count):
    rows = []
    for level, abilities in ABILITIES_BY_LEVEL.items():
        names = ["expert", *(f"expert without {ability}" for ability in abilities), "reactive"]
        full_efficiency = score_policy("expert", level, world_count)["efficiency"].mean()
        for name in names + ["reactive without keeper"] * ("keeper" in abilities):
            episodes = score_policy(name, level, world_count)
            loss = 1 - episodes["efficiency"].mean() / full_efficiency
            rows.append(
                [f"`{level}`", name, format_scores(episodes), f"{loss:.0%}" * (name != "expert")]
            )
    headings = ["level", "policy", "success, ticks, efficiency", "efficiency lost"]
    return Table("Efficiency lost without an ability", headings, rows)


def make_allocation_table(world_count):
    seeds, rows = TEST_SEEDS[:world_count], []
    for level, names in ABLATIONS_BY_LEVEL.items():
        episodes_by_name = {
            name: evaluate(POLICIES[name], level=level, seeds=seeds).episodes
            for name in ["planner", "expert", *names]
        }
        full_efficiency = episodes_by_name["expert"]["efficiency"].mean()
        for name, episodes in episodes_by_name.items():
            without = ", ".join(getattr(POLICIES[name], "without", []))
            ratio = episodes["efficiency"].mean() / full_efficiency
            rows.append([f"`{level}`", name, without, format_scores(episodes), f"{ratio:.0%}"])
    policy = POLICIES["mute, separate searches"]
    episodes = evaluate(policy, level="recruit", seeds=seeds, n_robots=1, carriers=1).episodes
    print(f"one robot that carries alone on recruit: {episodes['ticks'].mean():.1f} ticks")
    headings = ["level", "policy", "`without`", "success, ticks, efficiency", "of the expert's"]
    return Table("Scores with several tables", headings, rows)


def time_planner(n_robots, ticks=20):
    env, planner = parallel_env(size=64, n_robots=n_robots, n_obstacles=256, reach=10), Planner()
    observations, _ = env.reset(seed=0)
    planner.reset(seed=0, env=env)
    before, start = env.snapshot().robots, time.process_time()
    for _ in range(ticks):
        observations, *_ = env.step(planner(observations))
    assert (env.snapshot().robots != before).any()
    return time.process_time() - start


def make_planner_time_table(_):
    time_planner(4)  # compiles
    seconds = {n: time_planner(n) for n in (16, 32, 64, 128, 256)}
    rows = [
        [
            str(n),
            f"{duration:.3f}",
            f"{duration / seconds[n // 2]:.1f}x" if n // 2 in seconds else "",
        ]
        for n, duration in seconds.items()
    ]
    return Table("The planner's time", ["robots", "CPU s for 20 ticks", "growth"], rows)


if __name__ == "__main__":
    sections = {
        "scores": make_scores_table,
        "ablations": make_ablations_table,
        "allocation": make_allocation_table,
        "planner_time": make_planner_time_table,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=sections, help=", ".join(sections))
    parser.add_argument("--worlds", type=int, default=WORLDS)
    arguments = parser.parse_args()
    for section in arguments.sections:
        text = sections[section](arguments.worlds).markdown()
        print(text, flush=True)
        if arguments.worlds == WORLDS:
            replace_section(PAGE, section, text)
