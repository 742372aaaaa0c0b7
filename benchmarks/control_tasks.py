"""`evolve` on tasks that need memory or an ordered action, scored on 100 test episodes.

python benchmarks/control_tasks.py [--seeds 5] [--jobs N] [TASK ...]
"""

import argparse
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from teamgp.experiments import evaluate
from teamgp.gp_agents import evolve


class TMaze(gymnasium.Env):
    """A cue at the start of a corridor of 5 to 10 steps says which way to turn at its end.

    The observation is the cue (-1 or 1, then 0) and whether the agent is at the junction. The
    agent moves forward by itself. The right turn pays 1 and the wrong one -1, so chance is 0.
    """

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.goal, self.distance = self.np_random.integers((0, 5), (2, 11)).tolist()
        return np.array([2 * self.goal - 1, 0], np.float32), {}

    def step(self, action: int) -> Any:
        is_at_junction, self.distance = self.distance == 0, self.distance - 1
        reward = (1.0 if action == self.goal else -1.0) * is_at_junction
        return np.array([0, self.distance == 0], np.float32), reward, is_at_junction, False, {}


class Inventory(gymnasium.Env):
    """50 periods of ordering up to 20 units, which arrive before a Poisson demand of mean 8.

    The observation is the stock, which is negative for a backlog. At the end of a period a unit
    costs 1 to hold, and 9 if it is short. So the optimal rule orders up to a base stock of 12,
    the 0.9 quantile of the demand.
    """

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(21)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.stock, self.demands = int(self.np_random.integers(21)), self.np_random.poisson(8, 50)
        self.period = 0
        return np.array([self.stock], np.float32), {}

    def step(self, action: int) -> Any:
        self.stock += int(action) - int(self.demands[self.period])
        self.period += 1
        cost = max(self.stock, -9 * self.stock)
        return np.array([self.stock], np.float32), -float(cost), False, self.period == 50, {}


def order_up_to_base_stock(observation: np.ndarray) -> int:
    return int(np.clip(12 - observation[0], 0, 20))


def select_observations(env_id: str, indices: list[int]) -> gymnasium.Env:
    """Return the env `env_id` with only the `indices` of its observation."""
    space = spaces.Box(-np.inf, np.inf, (len(indices),))
    env = gymnasium.make(env_id, disable_env_checker=True)
    return gymnasium.wrappers.TransformObservation(env, lambda values: values[indices], space)


TASKS = {
    "T-maze": (TMaze, {"memory": 1}),
    "CartPole without velocities": (
        partial(select_observations, "CartPole-v1", [0, 2]),
        {"memory": 1},
    ),
    "inventory": (Inventory, {}),
    "speaker-listener": ("mpe2:mpe/simple_speaker_listener-v4", {"memory": 2, "sharing": "each"}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    print(f"base-stock rule: {evaluate(order_up_to_base_stock, Inventory).mean_return:.2f}")
    for name in arguments.tasks:
        env, settings = TASKS[name]
        for seed in range(arguments.seeds):
            policy = evolve(env, seed=seed, jobs=arguments.jobs, **settings).policy
            mean_return = evaluate(policy, env).mean_return
            print(f"{name}, seed {seed}: {mean_return:.2f} in {policy.size} nodes", flush=True)


if __name__ == "__main__":
    main()
