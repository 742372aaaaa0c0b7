"""SuperSuit's wrappers and its vector env on table transport."""

import numpy as np
import supersuit

from teamgp.envs import table_transport_v0

env = supersuit.frame_stack_v1(table_transport_v0.parallel_env(), 2)
envs = supersuit.concat_vec_envs_v1(supersuit.pettingzoo_env_to_vec_env_v1(env), 4)
observations, _ = envs.reset(seed=0)
rng = np.random.default_rng(0)
for _ in range(250):
    observations, rewards, *_ = envs.step(rng.integers(9, size=envs.num_envs))
print("observations of shape", observations.shape)
