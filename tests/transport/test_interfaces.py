"""The libraries' contracts, bad input, and faults that users met in other envs."""

import copy
import pickle
import tracemalloc
from functools import partial
from types import SimpleNamespace

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo import test as contracts

from teamgp.envs import table_transport_v0
from teamgp.envs.table_transport_v0 import LEVELS, parallel_env, vector_env

SMALL = {"size": 5, "n_robots": 2, "n_obstacles": 3, "max_cycles": 12}


def test_pettingzoo_api_tests_pass(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    contracts.parallel_api_test(parallel_env(), num_cycles=300)
    contracts.api_test(table_transport_v0.env(), num_cycles=300)
    contracts.parallel_seed_test(parallel_env)
    contracts.seed_test(table_transport_v0.env)
    contracts.state_test(table_transport_v0.env(), parallel_env())
    contracts.render_test(table_transport_v0.env)
    contracts.max_cycles_test(table_transport_v0)


# PettingZoo says this of every MultiDiscrete, which is the space that signals are defined to have.
@pytest.mark.filterwarnings("ignore:Action space for each agent probably should be")
@pytest.mark.parametrize("level", [*LEVELS][4:])
def test_checkers_pass_on_each_level(level):
    make, make_aec = (
        partial(parallel_env, level=level),
        partial(table_transport_v0.env, level=level),
    )
    contracts.parallel_api_test(make(), num_cycles=30)
    contracts.api_test(make_aec(), num_cycles=30)
    contracts.parallel_seed_test(make, num_cycles=30)
    contracts.state_test(make_aec(), make(), num_cycles=5)
    for observation in ("flat", "dict"):
        joint = gymnasium.make("teamgp/TableTransport-v0", level=level, observation=observation)
        check_env(joint.unwrapped, skip_render_check=True)


def test_registered_envs():
    for kind, made in {"parallel": parallel_env, "aec": table_transport_v0.env}.items():
        env = pettingzoo.make(kind, "teamgp/table_transport-v0", level="crowd")
        assert (type(env), env.max_num_agents) == (made, 8)
    joint = gymnasium.make("teamgp/TableTransport-v0")
    assert (joint.observation_space.shape, joint.action_space.nvec.tolist()) == ((4, 32), [9] * 4)
    check_env(joint.unwrapped, skip_render_check=True)
    assert type(gymnasium.make_vec("teamgp/TableTransport-v0", 3)) is vector_env


def test_aec_and_joint_envs_equal_parallel_env():
    env, aec = parallel_env(**SMALL), table_transport_v0.env(**SMALL)
    joint, rng = gymnasium.make("teamgp/TableTransport-v0", **SMALL), np.random.default_rng(0)
    for seed in range(20):
        for item in (env, aec, joint):
            item.reset(seed=seed)
        while env.agents:
            actions = rng.integers(9, size=2)
            outcome = env.step(dict(zip(env.agents, actions, strict=True)))
            for action in actions:
                aec.step(action)
            first = [part["robot_0"] for part in outcome]
            np.testing.assert_equal(list(aec.last()), first)
            first[4] = first[4] | {"collided": [info["collided"] for info in outcome[4].values()]}
            np.testing.assert_equal(joint.step(actions), (list(outcome[0].values()), *first[1:]))


def get_first_robot_info(infos, copy):
    return {key: infos[key][copy].flat[0] for key in ("is_success", "collisions", "collided")}


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_vector_env_equals_parallel_env_step_for_step(mode):
    seeds, rng = [5, 6, 2**62], np.random.default_rng(0)
    envs, singles = (
        vector_env(3, autoreset_mode=mode, **SMALL),
        [parallel_env(**SMALL) for _ in seeds],
    )
    expected = [
        [*env.reset(seed=seed)[0].values()] for env, seed in zip(singles, seeds, strict=True)
    ]
    assert np.array_equal(envs.reset(seed=seeds)[0], expected)
    endings = set()
    for actions in rng.integers(9, size=(200, 3, 2)):
        observations, rewards, terminations, truncations, infos = envs.step(actions)
        for i, env in enumerate(singles):
            if env.agents:
                observation, *parts = env.step(dict(zip(env.agents, actions[i], strict=True)))
                reward, terminated, truncated, info = (part["robot_0"] for part in parts)
            else:
                observation, fresh = env.reset()
                reward, terminated, truncated, info = 0, False, False, fresh["robot_0"]
            assert (rewards[i], terminations[i], truncations[i]) == (reward, terminated, truncated)
            endings.add((terminated, truncated))
            if mode == "SameStep" and not env.agents:
                assert np.array_equal(infos["final_obs"][i], [*observation.values()])
                assert get_first_robot_info(infos["final_info"], i) == info
                observation, fresh = env.reset()
                info = fresh["robot_0"]
            assert np.array_equal(observations[i], [*observation.values()])
            assert get_first_robot_info(infos, i) == info
    assert endings == {(False, False), (True, False), (False, True)}


def test_vector_copies_differ_and_so_do_runs_seeded_0_and_1():
    envs = vector_env(8)
    observation = np.concatenate([envs.reset(seed=seed)[0] for seed in (0, 1)])
    assert len({item.tobytes() for item in observation}) == 16
    assert np.array_equal(envs.reset(seed=0)[0], observation[:8])


def step_parallel(env, index):
    return env.step(dict.fromkeys(env.agents, index))[0]


def step_aec(env, index):
    return [env.step(index) or env.last()[0] for _ in env.possible_agents]


KINDS = [
    (parallel_env, step_parallel),
    (table_transport_v0.env, step_aec),
    (partial(vector_env, 2), lambda env, index: env.step(np.full((2, 4), index))[0]),
]


@pytest.mark.parametrize(("make", "step"), KINDS)
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_mid_episode_copy_continues_identically_and_independently(make, step, clone):
    env = make(render_mode="rgb_array")
    env.reset(seed=3)
    step(env, 2)
    env.render()
    env_copy = clone(env)
    ahead = [step(env, index) for index in range(9)]
    assert env_copy.snapshot().tick == 1
    np.testing.assert_equal([step(env_copy, index) for index in range(9)], ahead)
    assert np.array_equal(env.state(), env_copy.state())
    assert np.shape(env_copy.render())[-1] == 3


@pytest.mark.parametrize(("make", "step"), KINDS)
def test_returned_arrays_are_not_overwritten(make, step):
    env = make()
    returned = [env.reset(seed=0), step(env, 1), env.state(), vars(env.snapshot())]
    retained = copy.deepcopy(returned)
    step(env, 4)
    env.reset(seed=1)
    env.reset(seed=2)
    np.testing.assert_equal(returned, retained)


def test_snapshot_is_immutable():
    env = parallel_env()
    env.reset(seed=0)
    with pytest.raises(ValueError, match="read-only"):
        env.snapshot().robots[0] = 0
    with pytest.raises(AttributeError):
        env.snapshot().tick = 3


def test_resets_do_not_leak_memory():
    env = parallel_env()
    env.reset(seed=0), env.reset()
    tracemalloc.start()
    for _ in range(3000):
        env.reset()
    retained, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert retained < 20_000


@pytest.mark.parametrize("bad", [9, -1, 256, 2**70, 1.0, "1", None, True, [1], np.array([1, 2])])
def test_invalid_action_raises_and_leaves_state_unchanged(bad):
    env, aec = parallel_env(), table_transport_v0.env()
    env.reset(seed=0), aec.reset(seed=0), aec.step(1)
    before = env.state()
    with pytest.raises((TypeError, ValueError), match="the action of robot_1 must be"):
        env.step(dict.fromkeys(env.agents, 1) | {"robot_1": bad})
    with pytest.raises((TypeError, ValueError), match="the action of robot_1 must be"):
        aec.step(bad)
    assert np.array_equal(env.state(), before)
    assert aec.agent_selection == "robot_1"


def test_step_rejects_incomplete_actions_and_finished_episode():
    env = parallel_env(max_cycles=1)
    full = dict.fromkeys(env.possible_agents, np.array(0))
    with pytest.raises(RuntimeError, match="no episode has begun"):
        env.step(full)
    env.reset(seed=0)
    for actions, cause in [
        ({"robot_0": 0}, "robot_1 is missing"),
        (full | {"robot_9": 0}, "unknown agents"),
        ([0, 0, 0, 0], "must be a dict"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            env.step(actions)
    with pytest.raises(ValueError, match="seed must be from 0"):
        env.reset(seed=-1)
    env.step(full)
    for actions in (full, {}):
        with pytest.raises(RuntimeError, match="the episode is over"):
            env.step(actions)
    assert env.state_space.contains(env.state())


def test_vector_env_rejects_invalid_input():
    envs = vector_env(2)
    with pytest.raises(RuntimeError, match="reset"):
        envs.step(np.zeros((2, 4), int))
    with pytest.raises(ValueError, match="3 seeds for 2 envs"):
        envs.reset(seed=[1, 2, 3])
    envs.reset(seed=0)
    for actions, cause in [
        (np.zeros((2, 3), int), "shape"),
        (np.zeros((2, 4)), "integers"),
        ([[0, 0, 0, 0], [0, 0, -1, 0]], "robot_2 in env 1"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            envs.step(actions)
    assert envs.snapshot(0).tick == 0


@pytest.mark.parametrize("bad", [1, (1,), (1, 2, 0), (1, 3), (9, 0), (1, -1), (1, 1.0), "12", None])
def test_invalid_signal_raises_and_leaves_state_unchanged(bad):
    env, aec = parallel_env(signals=2), table_transport_v0.env(signals=2)
    env.reset(seed=0), aec.reset(seed=0), aec.step((1, 1))
    before = env.state()
    with pytest.raises((TypeError, ValueError), match="of robot_1 must be"):
        env.step(dict.fromkeys(env.agents, (1, 1)) | {"robot_1": bad})
    with pytest.raises((TypeError, ValueError), match="of robot_1 must be"):
        aec.step(bad)
    assert np.array_equal(env.state(), before)


def test_vector_env_rejects_invalid_signal():
    envs = vector_env(2, signals=2)
    envs.reset(seed=0)
    actions = np.full((2, 4, 2), (8, 2))
    with pytest.raises(ValueError, match="a move and a signal"):
        envs.step(actions[..., 0])
    actions[1, 2, 1] = 3
    with pytest.raises(ValueError, match="signal of robot_2 in env 1 must be from 0 to 2"):
        envs.step(actions)
    assert envs.snapshot(0).tick == 0


@pytest.mark.parametrize(("make", "step"), KINDS)
def test_setting_among_reset_options_is_rejected_and_other_keys_are_ignored(make, step):
    env = make()
    env.reset(seed=0, options={"anything": 1})
    step(env, 1)
    with pytest.raises(ValueError, match="cannot change 'n_obstacles'"):
        env.reset(options={"n_obstacles": 300})
    assert env.snapshot().tick == 1


def test_reset_mask_resets_only_those_copies_and_autoreset_can_be_disabled():
    envs, stay = vector_env(3, max_cycles=2, autoreset_mode="Disabled"), np.zeros((3, 4), int)
    middle = {"reset_mask": np.array([False, True, False])}
    with pytest.raises(RuntimeError, match="first reset"):
        envs.reset(options=middle)
    envs.reset(seed=0)
    before = envs.step(stay)[0]
    observation, infos = envs.reset(seed=[None, 9, None], options=middle)
    assert np.array_equal(observation[[0, 2]], before[[0, 2]])
    assert np.array_equal(observation[1], [*parallel_env().reset(seed=9)[0].values()])
    assert infos["_is_success"].tolist() == [False, True, False]
    truncations = envs.step(stay)[3]
    assert truncations.tolist() == [True, False, True]
    with pytest.raises(gymnasium.error.ResetNeeded, match="env 0 is over"):
        envs.step(stay)
    envs.reset(options={"reset_mask": truncations})
    assert envs.step(stay)[3].tolist() == [False, True, False]
    with pytest.raises(ValueError, match="reset_mask must be 3 booleans"):
        envs.reset(options={"reset_mask": [0, 1, 0]})


def test_copy_that_was_reset_by_mask_is_not_reset_again():
    envs, stay = vector_env(2, max_cycles=1), np.zeros((2, 4), int)
    envs.reset(seed=0)
    envs.step(stay)
    envs.reset(options={"reset_mask": np.array([True, False])})
    assert envs.step(stay)[3].tolist() == [True, False]


@pytest.mark.parametrize(("limit", "length"), [(3, 3), (9, 5)])
def test_make_vec_takes_time_limit(limit, length):
    envs = gymnasium.make_vec("teamgp/TableTransport-v0", 2, max_episode_steps=limit, max_cycles=5)
    envs.reset(seed=0)
    truncated = [envs.step(np.zeros((2, 4), int))[3].all() for _ in range(length)]
    assert truncated == [False] * (length - 1) + [True]


def test_gymnasium_flattens_dict_observation_into_flat_one():
    env = parallel_env(level="expedition", view=2, observation="dict")
    observation = env.reset(seed=0)[0]["robot_0"]
    assert observation["window"].shape == (2, 5, 5)
    flat = parallel_env(level="expedition", view=2).reset(seed=0)[0]["robot_0"]
    assert np.array_equal(
        gymnasium.spaces.flatten(env.observation_space("robot_0"), observation), flat
    )


@pytest.mark.parametrize(("signals", "action"), [(0, 3), (2, [3, 1])])
def test_action_may_be_tensor(signals, action):
    tensor = SimpleNamespace(tolist=lambda: action)
    env = table_transport_v0.env(layout="R...T....G", signals=signals)
    env.reset(seed=0)
    env.step(tensor)
    assert env.snapshot().robots.tolist() == [[1, 0]]
