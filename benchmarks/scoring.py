"""`evaluate` on 1,000 worlds for each kind of policy, in CPU time."""

import time

import numpy as np
from harness import Figure, print_figures

from teamgp.experiments import cross_play, evaluate


class Network:
    """Two layers of 64 units. It never delivers, so every world runs to its last tick."""

    def __init__(self):
        rng = np.random.default_rng(0)
        shapes = (32, 64), (64, 64), (64, 9)
        self.first, self.second, self.last = (rng.standard_normal(shape, "f4") for shape in shapes)

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        hidden = np.maximum(np.maximum(observation @ self.first, 0) @ self.second, 0)
        return (hidden @ self.last).argmax(axis=1), None


def move_north(observations):
    return dict.fromkeys(observations, 1)


POLICIES = {
    "a network, through `predict`": Network(),
    "a function": move_north,
    "a mixed team of controllers": ["scripted", "transport", "transport", "transport"],
    "a network among controllers": [Network(), "transport", "transport", "transport"],
}


def measure_cpu_time(function):
    start = time.process_time()
    return function(), time.process_time() - start


def measure():
    for name, policy in POLICIES.items():
        evaluate(policy, episodes=1)  # compiles the kernels
        result, seconds = measure_cpu_time(lambda policy=policy: evaluate(policy))
        ticks = result.episodes["ticks"].sum()
        yield Figure(f"`evaluate` of {name}", f"{seconds:.2f} s for {ticks:,} ticks")
    result, seconds = measure_cpu_time(lambda: cross_play(["transport", "scripted"]))
    yield Figure("`cross_play`", f"{seconds:.2f} s for {len(result.summary())} cells")


if __name__ == "__main__":
    print_figures(measure())
