"""CMA-ES on the weights of a small network, from the env's reward. Usage: [EPISODES]"""

import sys
from functools import partial

import cma
import gymnasium
import numpy as np

from teamgp.experiments import evaluate

UNIT_COUNT = 6


def run_network(weights, points):
    input_weights, biases, output_weights = np.reshape(weights, (3, UNIT_COUNT))
    return np.tanh(points[:, None] * input_weights + 3 * biases) @ output_weights


def train(episodes, seed=0):
    """Return the policy and the number of episodes played."""
    env = gymnasium.make("teamgp.envs:teamgp/SinRegression-v0")

    def compute_loss(weights):
        points, _ = env.reset()
        return -env.step(run_network(weights, points))[1]

    options = {"maxfevals": episodes, "popsize": 24, "seed": seed + 1, "verbose": -9}
    search = cma.CMAEvolutionStrategy(np.zeros(3 * UNIT_COUNT), 0.5, options).optimize(compute_loss)
    return partial(run_network, search.result.xbest), search.countevals


if __name__ == "__main__":
    policy, _ = train(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
    print(f"RMSE between the 40 points: {evaluate(policy, 'sin').errors['rmse_between']:.3g}")
