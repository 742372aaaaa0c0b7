"""PPO with one network for all robots. Needs the `rl` extra. Usage: [LEVEL] [SAMPLES]"""

import sys

import torch
from stable_baselines3 import PPO

from teamgp.experiments import evaluate
from teamgp.experiments.sb3 import TransportVecEnv


def train(level, samples, seed=0, callback=None):
    """Return the trained model. `samples` counts the steps of single robots."""
    torch.set_num_threads(1)  # more threads slow down a network this small
    model = PPO(
        "MlpPolicy",
        TransportVecEnv(128, level=level),
        n_steps=16,
        batch_size=1024,
        n_epochs=2,
        learning_rate=lambda remaining: 5e-3 * max(remaining, 0),
        gamma=0.95,
        gae_lambda=0.8,
        ent_coef=0.01,
        seed=seed,
        device="cpu",
    )
    return model.learn(samples, callback)


if __name__ == "__main__":
    level = sys.argv[1] if len(sys.argv) > 1 else "paper"
    model = train(level, int(sys.argv[2]) if len(sys.argv) > 2 else 5_000_000)
    for kind, greedy in [("sampled", False), ("greedy", True)]:
        result = evaluate(model, level=level, deterministic=greedy)
        print(f"{kind}: {result.success_rate:.1%} delivered, {result.mean_ticks:.1f} ticks")
