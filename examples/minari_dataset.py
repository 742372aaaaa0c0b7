"""An offline dataset of the expert's episodes, for Minari. Usage: [LEVEL] [EPISODES]

Needs `pip install "minari[hdf5]"`. It writes to ~/.minari/datasets, or to MINARI_DATASETS_PATH.
"""

import sys

import gymnasium
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer

from teamgp.experiments import find_policy


def record_episode(env, policy, seed):
    """Play one episode. Each observation and action has a row for each robot."""
    observation, _ = env.reset(seed=seed)
    policy.reset(seed=seed, env=env)
    observations, steps, done = [observation], [], False
    while not done:
        action = policy(observation)
        observation, reward, terminated, truncated, _ = env.step(action)
        observations.append(observation)
        steps.append((action, reward, terminated, truncated))
        done = terminated or truncated
    actions, rewards, terminations, truncations = map(np.array, zip(*steps, strict=True))
    return EpisodeBuffer(
        seed=seed,
        observations=np.array(observations),
        actions=actions,
        rewards=rewards,
        terminations=terminations,
        truncations=truncations,
    )


if __name__ == "__main__":
    level = sys.argv[1] if len(sys.argv) > 1 else "scout"
    seeds = range(int(sys.argv[2]) if len(sys.argv) > 2 else 1000)  # none is a test seed
    env, expert = gymnasium.make("teamgp/TableTransport-v0", level=level), find_policy("expert")
    name = f"teamgp/{level}/expert-v0"
    minari.create_dataset_from_buffers(
        name,
        [record_episode(env, expert, seed) for seed in seeds],
        env=env,
        eval_env=env,
        algorithm_name="teamgp's scripted expert",
        description=f"Table transport on {level}, in the worlds of seeds 0 to {seeds[-1]}.",
    )
    dataset = minari.load_dataset(name)
    delivered = sum(episode.terminations[-1] for episode in dataset)
    print(f"{name}: {dataset.total_steps:,} steps; {delivered} of {len(dataset)} delivered")
