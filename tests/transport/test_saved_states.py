"""`get_state` and `set_state`."""

import numpy as np
import pytest

from teamgp.envs import table_transport_v0
from teamgp.envs.table_transport_v0 import parallel_env, vector_env


@pytest.mark.parametrize("settings", [{}, {"n_tables": 3, "carriers": 1}])
@pytest.mark.parametrize("step_count", [2, 3])
def test_vector_state_restores_episodes_and_pending_autoreset(settings, step_count, tmp_path):
    envs, restored = (vector_env(3, max_cycles=3, **settings) for _ in range(2))
    envs.reset(seed=0)
    actions = np.random.default_rng(0).integers(9, size=(12, 3, 4))
    for row in actions[:step_count]:
        envs.step(row)
    np.savez(tmp_path / "state.npz", **envs.get_state())
    with np.load(tmp_path / "state.npz") as state:
        restored.set_state(state)
    np.testing.assert_equal([*map(restored.step, actions)], [*map(envs.step, actions)])


def test_indices_select_copies_and_world_seeds_replay():
    envs = vector_env(3)
    observations, _ = envs.reset(seed=0)
    envs.set_state(envs.get_state(indices=[2]), indices=[0])
    assert np.array_equal(envs.reset(seed=envs.world_seeds)[0], observations[[2, 1, 2]])
    with pytest.raises(ValueError, match="a row for each of 3 worlds"):
        envs.set_state(envs.get_state(indices=[2]))


def test_parallel_state_revives_finished_episode_and_rejects_other_settings():
    env = parallel_env(max_cycles=1)
    env.reset(seed=0)
    state, actions = env.get_state(), dict.fromkeys(env.agents, 2)
    expected = env.step(actions), env.reset()
    env.step(actions)
    env.set_state(state)
    assert env.agents == env.possible_agents
    np.testing.assert_equal((env.step(actions), env.reset()), expected)
    with pytest.raises(ValueError, match="same settings"):
        parallel_env(max_cycles=1, reach=1).set_state(state)


def test_aec_state_includes_chosen_actions():
    env, restored = table_transport_v0.env(), table_transport_v0.env()
    env.reset(seed=0)
    for action in range(6):
        env.step(action)
    restored.set_state(env.get_state())
    for action in range(9):
        np.testing.assert_equal(restored.last(), env.last())
        env.step(action), restored.step(action)
