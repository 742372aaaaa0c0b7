"""Lists of levels whose spaces differ."""

import gymnasium
import numpy as np
import pytest
from pettingzoo import test as contracts

from teamgp.envs import table_transport_v0
from teamgp.envs.table_transport_v0 import parallel_env, vector_env
from teamgp.envs.transport.distances import lower_bounds
from teamgp.envs.transport.worlds import Worlds, choose_variants

ENTRIES = [
    {"level": "paper", "view": 2},
    {"level": "expedition", "n_robots": 3, "view": 3},
    {"level": "recruit"},
    {"level": "warehouse", "n_robots": 5},
]
SHARED = {"state": "compact", "observation": "dict", "reward": "individual", "max_cycles": 6}


def pad_blocks(blocks, space):
    """Return one robot's `blocks` in the union's `space`, as the manual describes."""
    padded = {name: np.full(box.shape, name == "scout", np.float32) for name, box in space.items()}
    for name, block in blocks.items():
        if name == "window":
            margin = (padded[name].shape[1] - block.shape[1]) // 2
            padded[name] = np.pad(block, [(0, 0), (margin, margin), (margin, margin)])
        else:
            padded[name][: len(block)] = block
    return padded


def select_robot(observations, *index):
    return {name: block[index] for name, block in observations.items()}


def test_each_copy_equals_its_entry_alone_after_padding():
    count, rng = 16, np.random.default_rng(0)
    envs = vector_env(count, level=ENTRIES, autoreset_mode="SameStep", **SHARED)
    space = parallel_env(level=ENTRIES, **SHARED).observation_space("robot_0")
    levels = envs.reset(seed=list(range(count)))[1]["level"]
    assert set(levels) == {0, 1, 2, 3}
    assert np.array_equal(levels, choose_variants(envs.settings, np.arange(count)))
    singles = [parallel_env(**ENTRIES[level], **SHARED) for level in levels]
    for seed, env in enumerate(singles):
        env.reset(seed=seed)
    assert lower_bounds(envs.worlds).tolist() == [lower_bounds(env.worlds)[0] for env in singles]
    for tick in range(1, 7):
        actions = rng.integers(9, size=(count, 8, 2))
        actions[~envs.worlds.get_agent_mask()] = 99
        observations, rewards, _, _, infos = envs.step(actions)
        for i, env in enumerate(singles):
            signals, robot_count = env.settings.signals, len(env.agents)
            own = actions[i, :robot_count] * (actions[i, :robot_count] <= [8, signals])
            result = env.step(dict(zip(env.agents, own if signals else own[:, 0], strict=True)))
            team = infos["final_obs"][i] if tick == 6 else select_robot(observations, i)
            mask = (infos["final_info"] if tick == 6 else infos)["agent_mask"][i]
            assert np.array_equal(mask, np.arange(8) < robot_count)
            assert rewards[i].tolist() == [*result[1].values(), *[0] * (8 - robot_count)]
            for robot, blocks in enumerate(result[0].values()):
                np.testing.assert_equal(select_robot(team, robot), pad_blocks(blocks, space))
            assert not any(block[robot_count:].any() for block in team.values())
    assert not observations["heading"][~infos["agent_mask"]].any()
    assert (observations["heading"][infos["agent_mask"]].sum(axis=1) == 1).all()


def test_state_is_padded_by_part():
    entries = [{"n_robots": 2}, {"n_robots": 3, "scouts": 1, "signals": 2, "n_tables": 2}]
    env, alone = parallel_env(level=entries, weights=[1, 0]), parallel_env(n_robots=2)
    env.reset(seed=0), alone.reset(seed=0)
    robots, world = np.split(alone.state(), [-7])
    expected = [*robots, *[0] * 10, *world, 1, 1, 0, *[0] * (6 + 10)]
    assert env.state().tolist() == expected
    assert len(env.snapshot().robots) == len(env.agents) == 2 < len(env.possible_agents)


@pytest.mark.filterwarnings("ignore:.*(Action space for each agent|No agents present)")
def test_single_world_envs_equal_vector_env():
    envs, env = vector_env(1, level=ENTRIES, **SHARED), parallel_env(level=ENTRIES, **SHARED)
    aec = table_transport_v0.env(level=ENTRIES, **SHARED)
    joint = gymnasium.make("teamgp/TableTransport-v0", level=ENTRIES, **SHARED)
    for seed, actions in enumerate(np.random.default_rng(0).integers(9, size=(12, 8, 2))):
        envs.reset(seed=[seed]), env.reset(seed=seed), aec.reset(seed=seed), joint.reset(seed=seed)
        observations, rewards, *_ = envs.step(actions[None])
        result = env.step(dict(zip(env.agents, actions, strict=False)))
        for action in actions[: len(aec.agents)]:
            aec.step(action)
        for robot, agent in enumerate(env.agents):
            np.testing.assert_equal(result[0][agent], select_robot(observations, 0, robot))
            np.testing.assert_equal(aec.observe(agent), result[0][agent])
        team, mean_reward, *_ = joint.step(actions)
        np.testing.assert_equal(team, select_robot(observations, 0))
        assert mean_reward == pytest.approx(rewards.sum() / len(env.agents))
        assert np.array_equal(env.state(), envs.state()[0])
    contracts.parallel_api_test(env, num_cycles=10)


def test_from_seeds_rejects_padded_settings():
    with pytest.raises(ValueError, match="differ in n_robots"):
        Worlds.from_seeds(parallel_env(level=["paper", "squeeze"]).settings, np.arange(2))
