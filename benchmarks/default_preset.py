"""What the preset `default` reaches on each level. Usage: default_preset.py [LEVEL ...]

Each run is saved as it ends, and is not made again while the level's preset stays the same.
`bundle.py` makes the bundled controllers from the same runs.
"""

import sys
import time
from pathlib import Path

import numpy as np
from harness import Figure, print_figures

from teamgp.core.streams import TEST_SEEDS
from teamgp.envs.table_transport_v0 import LEVELS
from teamgp.experiments.papers.trials import Workers, run_trials
from teamgp.gp_agents import TableTransport, evolve, parse_policy, rollout

ROOT = Path(__file__).parents[1]
OUTPUT_DIRECTORY = ROOT / "runs" / "default-preset"
SEEDS = range(5)
TARGETS = {
    "paper": (0.995, 37.5, 12),
    "tight": (0.995, 41, None),
    "cluttered": (0.995, 42, None),
    "squeeze": (0.97, 65, None),
    "scout": (0.99, 45, None),
    "gate": (0.98, 55, None),
    "rooms": (0.85, None, None),
    "expedition": (0.5, None, None),
}
"""Minimum success, maximum mean ticks and maximum nodes, as medians on the test suite."""


def run_default_preset(level, seed, preset):
    """Run one evolution. `preset` only distinguishes the saved runs."""
    evolve(TableTransport(level), population=20, generations=1, jobs=1)  # loads the compiled code
    started = time.process_time()
    run = evolve(TableTransport(level), seed=seed, jobs=1)
    return {
        "cpu_s": time.process_time() - started,
        "env_steps": run.history[-1]["work"],
        "controller": run.policy.to_toml(),
        "front": [entry.policy.to_toml() for entry in run.front],
    }


def make_trial_plan(level, seeds=SEEDS):
    preset = TableTransport(level).presets["default"].as_dict()
    return [{"level": level, "seed": seed, "preset": preset} for seed in seeds]


def load_or_run_trials(level, seeds=SEEDS):
    return run_trials(
        run_default_preset, make_trial_plan(level, seeds), Workers(), OUTPUT_DIRECTORY
    )


def measure(levels=LEVELS):
    for level in levels:
        runs = load_or_run_trials(level)
        policies = [parse_policy(run["controller"]) for run in runs]
        results = rollout(policies, TEST_SEEDS)
        success, ticks = results.success.mean(axis=1), results.ticks.mean(axis=1)
        nodes, seconds = [policy.size for policy in policies], [run["cpu_s"] for run in runs]
        text = (
            f"{np.median(success):.1%} (at least {success.min():.1%}), "
            f"{np.median(ticks):.1f} ticks, {np.median(nodes):.0f} nodes; "
            f"{sum(len(policy.team) > 1 for policy in policies)} of {len(runs)} with roles; "
            f"at most {max(seconds):.0f} CPU s"
        )
        label = f"preset `default` on `{level}`, median of {len(runs)} seeds"
        if level not in TARGETS:
            yield Figure(label, text)
            continue
        min_success, max_ticks, max_nodes = TARGETS[level]
        meets_target = np.median(success) >= min_success and np.median(ticks) <= (
            max_ticks or np.inf
        )
        meets_target = meets_target and np.median(nodes) <= (max_nodes or np.inf)
        parts = [
            f"{min_success:.1%}",
            max_ticks and f"{max_ticks} ticks",
            max_nodes and f"{max_nodes} nodes",
        ]
        yield Figure(label, text, ", ".join(filter(None, parts)), bool(meets_target))


if __name__ == "__main__":
    print_figures(measure(sys.argv[1:] or LEVELS))
