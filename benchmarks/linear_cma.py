"""The baseline for users' envs: a linear policy, shared by the agents, tuned by CMA-ES."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cma
import numpy as np
from gymnasium import spaces

POPULATION, STEP_SIZE = 32, 0.1
STEPS_PER_CANDIDATE = 200
"""Where episodes are short, a candidate plays enough of them to take about this many steps."""


@dataclass
class Linear:
    """A weighted sum of the normalised inputs for each action, or for each number of one."""

    weights: np.ndarray
    observation_space: spaces.Space
    action_space: spaces.Space

    def predict(self, observation: Any) -> Any:
        """One agent's action, for `evaluate`."""
        return self.act(spaces.flatten(self.observation_space, observation))

    def act(self, inputs: np.ndarray) -> Any:
        outputs, space = self.weights[:, 1:] @ inputs + self.weights[:, 0], self.action_space
        if isinstance(space, spaces.Discrete):
            return int(outputs.argmax())
        return np.minimum(np.maximum(outputs * space.high, space.low), space.high, dtype="f")


def train(env: Any, seed: int, max_steps: int) -> Iterator[tuple[int, float, Linear]]:
    """After each generation on a parallel env: steps so far, CPU seconds and the mean policy."""
    started, rng = time.process_time(), np.random.default_rng(seed)
    first = env.possible_agents[0]
    observation_space, action_space = env.observation_space(first), env.action_space(first)
    shape = (
        action_space.n if isinstance(action_space, spaces.Discrete) else action_space.shape[0],
        spaces.flatdim(observation_space) + 1,
    )
    options = {"popsize": POPULATION, "seed": seed + 1, "verbose": -9}
    strategy = cma.CMAEvolutionStrategy(np.zeros(math.prod(shape)), STEP_SIZE, options)
    count, sums, squares = 1, np.zeros(shape[1] - 1), np.ones(shape[1] - 1)
    steps, repeats = 0, 1

    def make_policy(genes: np.ndarray) -> Linear:
        centre, weights = sums / count, genes.reshape(shape).copy()
        weights[:, 1:] /= np.sqrt(squares / count - centre**2 + 1e-8)
        weights[:, 0] -= weights[:, 1:] @ centre
        return Linear(weights, observation_space, action_space)

    while True:
        candidates, before, rows, losses = strategy.ask(), steps, [], []
        seeds = rng.integers(2**22, 2**31, repeats).tolist()
        for policy in map(make_policy, candidates):
            losses.append(0.0)
            for episode_seed in seeds:
                observations, last = env.reset(seed=episode_seed)[0], steps + max_steps
                while env.agents and steps < last:
                    flat = {
                        a: spaces.flatten(observation_space, observations[a]) for a in env.agents
                    }
                    observations, rewards, *_ = env.step({a: policy.act(flat[a]) for a in flat})
                    losses[-1], steps = losses[-1] - sum(rewards.values()), steps + 1
                    rows += flat.values()
        strategy.tell(candidates, losses)
        yield steps, time.process_time() - started, make_policy(strategy.mean)
        table = np.array(rows, float)
        count, sums, squares = count + len(rows), sums + table.sum(0), squares + (table**2).sum(0)
        repeats = math.ceil(STEPS_PER_CANDIDATE * POPULATION * repeats / (steps - before))
