"""PPO on sin, one random point an episode. Needs the `rl` extra. Usage: [STEPS]"""

import sys

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from teamgp.experiments import evaluate


def make_pointwise_env():
    env = gymnasium.make("teamgp.envs:teamgp/SinRegression-v0", n_points=1, sampling="random")
    # SB3 clips to the action space, and a clipped prediction gets no learning signal.
    env.action_space = gymnasium.spaces.Box(-10, 10, (1,))
    return env


def train(steps, seed=0):
    torch.set_num_threads(1)
    model = PPO(
        "MlpPolicy",
        make_vec_env(make_pointwise_env, 32, seed=seed),
        n_steps=16,
        batch_size=128,
        n_epochs=4,
        learning_rate=lambda remaining: 3e-3 * max(remaining, 0),
        policy_kwargs={"log_std_init": -1},
        seed=seed,
        device="cpu",
    )
    return model.learn(steps)


if __name__ == "__main__":
    model = train(int(sys.argv[1]) if len(sys.argv) > 1 else 200_000)
    errors = evaluate(model, "sin", deterministic=True).errors
    print(f"RMSE between the 40 points: {errors['rmse_between']:.3g}")
