"""Lists of levels and maps, and their weights."""

import json
import tomllib

import numpy as np
import pytest
import tomli_w

from teamgp.envs.table_transport_v0 import LEVELS, parallel_env, vector_env
from teamgp.envs.transport.settings import make_world_settings

MIXED = ["paper", "rooms", {"level": "tight", "size": 12, "n_obstacles": 5, "carriers": 2}]


def test_each_copy_plays_exactly_level_that_its_info_names():
    shared, rng = {"state": "compact", "max_cycles": 30}, np.random.default_rng(0)
    envs = vector_env(12, level=MIXED, **shared)
    _, infos = envs.reset(seed=list(range(12)))
    assert set(infos["level"]) == {0, 1, 2}
    named = [item if isinstance(item, dict) else {"level": item} for item in MIXED]
    singles = [parallel_env(**named[level], **shared) for level in infos["level"]]
    listed = parallel_env(level=MIXED, **shared)
    for seed, env in enumerate(singles):
        env.reset(seed=seed)
        assert listed.reset(seed=seed)[1]["robot_3"]["level"] == infos["level"][seed]
    for actions in rng.integers(9, size=(10, 12, 4)):
        observations, rewards, *_ = envs.step(actions)
        for i, env in enumerate(singles):
            observation, env_rewards, *_ = env.step(dict(zip(env.agents, actions[i], strict=True)))
            np.testing.assert_equal(
                (observations[i], rewards[i]), ([*observation.values()], env_rewards["robot_0"])
            )
            assert np.array_equal(envs.snapshot(i).obstacles, env.snapshot().obstacles)


def test_weights_apply_from_next_episode():
    maps, stay = ["R...T.G", "G.T...R", "T.G...R"], np.zeros((2000, 1), int)
    envs = vector_env(2000, layout=maps, weights=[1, 3, 0], max_cycles=2, autoreset_mode="SameStep")
    first = envs.reset(seed=0)[1]["level"]
    assert np.bincount(first) / 2000 == pytest.approx([0.25, 0.75], abs=0.03)
    envs.set_weights([0, 0, 5])
    assert np.array_equal(envs.step(stay)[4]["level"], first)
    infos = envs.step(stay)[4]
    assert np.array_equal(infos["final_info"]["level"], first)
    assert (infos["level"] == 2).all()
    with pytest.raises(ValueError, match="0 or more"):
        envs.set_weights([1, -1, 1])
    assert (envs.reset()[1]["level"] == 2).all()


def test_each_level_of_list_keeps_its_own_time_limit():
    envs = vector_env(20, level=[{"max_cycles": 1}, {"max_cycles": 2}])
    levels = envs.reset(seed=0)[1]["level"]
    assert np.array_equal(envs.step(np.zeros((20, 4), int))[3], levels == 0)


@pytest.mark.parametrize(
    "keywords",
    [
        *({"level": level} for level in LEVELS),
        {"level": MIXED, "state": "compact", "weights": [1, 2, 3]},
        {"layout": [" rp=.g\n t.#..", "TP=.G\nR.#.."]},
        {"layout": "T....\n....G", "n_robots": np.int64(2)},
    ],
)
def test_resolved_keywords_survive_json_and_toml(keywords):
    settings = make_world_settings(**keywords)
    for stored in (
        json.loads(json.dumps(settings.to_keywords())),
        tomllib.loads(tomli_w.dumps(settings.to_keywords())),
    ):
        assert make_world_settings(**stored) == settings


def test_explicit_defaults_give_same_keywords():
    explicit = make_world_settings(
        level="tight", reach=2, reward="dense", carriers=4, scouts="all", view=1
    )
    assert explicit.to_keywords() == make_world_settings().to_keywords()


@pytest.mark.parametrize("maps", [["R.T..G"], ["R" + "." * 99 + "T.G", "G.T" + "." * 99 + "R"]])
def test_set_layouts_applies_from_next_episode(maps):
    settings = {"state": "compact", "max_cycles": 2, "terrain": "rooms"}
    envs, move_east = vector_env(8, layout="R" + "." * 49 + "T.G", **settings), np.full((8, 1), 3)
    envs.reset(seed=0)
    with pytest.raises(ValueError, match=r"n_robots=2.*instead of.*n_robots=1"):
        envs.set_layouts(["RRT.G"])
    envs.set_layouts(maps)
    envs.reset(options={"reset_mask": np.arange(8) == 0})
    assert envs.step(move_east)[1][1:] == pytest.approx(0.07)
    assert [envs.snapshot(i).obstacles.size for i in (0, 1)] == [len(maps[0]), 53]
    envs.step(move_east), envs.step(move_east)
    assert envs.snapshot(1).obstacles.size == len(maps[0])


def test_state_after_set_layouts_restores_across_row_sizes():
    long_map, short_map = "R" + "." * 99 + "T.G", "R.T.G"
    envs, move_east = vector_env(2, layout=long_map, state="compact"), np.full((2, 1), 3)
    envs.reset(seed=0)
    envs.set_layouts(short_map)
    long_state, expected = envs.get_state([0]), envs.step(move_east)[0][0]
    envs.reset(seed=1)
    short_state = envs.get_state([1])
    envs.set_state(long_state, [0])
    assert (envs.step(move_east)[0][0] == expected).all()
    envs.set_state(short_state, [0])
    assert [envs.snapshot(i).obstacles.size for i in (0, 1)] == [5, 5]
    assert [envs.snapshot(i).tick for i in (0, 1)] == [0, 1]
