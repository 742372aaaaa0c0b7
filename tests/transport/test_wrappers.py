"""The envs under Gymnasium's and SuperSuit's wrappers."""

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import vector

from teamgp.envs import table_transport_v0
from teamgp.envs.table_transport_v0 import parallel_env, vector_env


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_team_reward_moves_individual_rewards_to_infos(mode):
    settings = {"max_cycles": 3, "autoreset_mode": mode}
    team = vector_env(3, reward="individual", team_reward=True, **settings)
    individual, dense = vector_env(3, reward="individual", **settings), vector_env(3, **settings)
    assert np.array_equal(team.reset(seed=0)[1]["rewards"], np.zeros((3, 4)))
    individual.reset(seed=0), dense.reset(seed=0)
    for actions in np.random.default_rng(0).integers(9, size=(10, 3, 4)):
        _, rewards, _, _, infos = team.step(actions)
        assert np.array_equal(rewards, dense.step(actions)[1])
        assert np.array_equal(infos["rewards"], individual.step(actions)[1])


@pytest.mark.parametrize("wrapper", [vector.RecordEpisodeStatistics, vector.NormalizeReward])
def test_vector_wrappers_accept_team_reward(wrapper):
    envs = wrapper(vector_env(3, reward="individual", team_reward=True, max_cycles=2))
    envs.reset(seed=0)
    for _ in range(4):
        _, rewards, _, _, infos = envs.step(np.ones((3, 4), int))
        assert (rewards.shape, infos["rewards"].shape) == ((3,), (3, 4))


def test_joint_reset_info_has_zero_individual_rewards():
    env = gymnasium.make("teamgp/TableTransport-v0", reward="individual")
    info = env.reset(seed=0)[1]
    assert np.array_equal(info["rewards"], np.zeros(4))
    assert info.keys() == env.step(np.ones(4, int))[4].keys()


@pytest.mark.parametrize("make", [parallel_env, table_transport_v0.env, lambda: vector_env(2)])
def test_np_random_is_seeded_by_reset(make):
    env, draws = make(), []
    for seed in (0, 1, 0):
        env.reset(seed=seed)
        draws.append(env.np_random.random())
    assert draws[0] == draws[2] != draws[1]


def test_frame_skip_wraps_parallel_env():
    env = pytest.importorskip("supersuit").frame_skip_v0(parallel_env(max_cycles=10), 4)
    env.reset(seed=0)
    ticks = []
    while env.agents:
        env.step(dict.fromkeys(env.agents, 1))
        ticks.append(env.unwrapped.snapshot().tick)
    assert ticks == [4, 8, 10]


def test_frame_skip_wraps_aec_env():
    env = pytest.importorskip("supersuit").frame_skip_v0(table_transport_v0.env(max_cycles=10), 4)
    env.reset(seed=0)
    for _ in env.agent_iter(100):
        env.step(None if any(env.last()[2:4]) else 1)
    assert (env.agents, env.unwrapped.snapshot().tick) == ([], 10)
