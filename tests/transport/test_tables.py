"""Several tables and limited perception."""

import numpy as np
import pytest

from teamgp.core.compiler.jit import kernel
from teamgp.envs.table_transport_v0 import parallel_env, vector_env
from teamgp.envs.transport.distances import lower_bounds
from teamgp.envs.transport.observation import read_observation
from teamgp.envs.transport.records import ROBOT
from teamgp.envs.transport.settings import make_world_settings
from teamgp.envs.transport.worlds import make_blank_world

from . import reference
from .test_combinations import draw_actions
from .test_options import get_block
from .test_rules import STAY, E, W, make_env, step

LANE_COUNT = 8
SMALL = {"size": 12, "n_obstacles": 6, "n_robots": 6, "n_tables": 3, "carriers": [1, 2, 3]}


def test_robot_is_assigned_to_nearest_table_and_ties_go_to_lowest_index():
    snapshot = make_env("T.R.TR..R....G", carriers=1).snapshot()
    assert snapshot.tables.tolist() == [[0, 0], [4, 0]]
    assert snapshot.assignments.tolist() == [0, 1, -1]


def test_each_delivery_pays_its_fraction_and_last_terminates():
    env = make_env("TRG..RT", carriers=1, reward="sparse", render_mode="ansi")
    _, rewards, terminations, _, _ = step(env, STAY, W)
    snapshot = env.snapshot()
    assert (rewards["robot_0"], terminations["robot_0"]) == (pytest.approx(0.49), False)
    assert (snapshot.tables_delivered.tolist(), snapshot.table) == ([True, False], (5, 0))
    assert env.render() == ".RG.RT."
    assert env.state()[-10:] == pytest.approx([1 / 7, 0, 1, 0, 1, 5 / 7, 0, 1, 1, 0])
    step(env, STAY, W)
    observations, rewards, terminations, _, infos = step(env, STAY, STAY)
    assert (rewards["robot_0"], terminations["robot_0"]) == (pytest.approx(0.49), True)
    assert (infos["robot_0"]["is_success"], env.snapshot().table) == (True, (1, 0))
    assert not np.any(get_block(env, observations, "tables"))


def test_dropout_is_independent_for_each_receiver_and_matches_senders_block():
    envs = vector_env(2000, signals=1, signal_dropout=0.3, sender_offsets=True, observation="dict")
    envs.reset(seed=0)
    actions = np.zeros((2000, 4, 2), int)
    actions[:, 0, 1] = 1
    first, second = (envs.step(actions)[0] for _ in range(2))
    heard = np.hstack([first["heard"][:, 1:, 0], second["heard"][:, 1:, 0]])
    assert heard.mean(axis=0) == pytest.approx(0.7, abs=0.04)
    assert np.corrcoef(heard.T) == pytest.approx(np.eye(6), abs=0.08)
    assert np.array_equal(envs.snapshot(1).extension.hears[:, 0], second["heard"][1, :, 0])
    assert np.array_equal(first["senders"].any(axis=2), first["heard"][..., 0])


def test_dropout_of_one_blocks_every_signal():
    env = make_env("RR..T..G", signals=1, signal_dropout=1)
    assert not np.any(get_block(env, step(env, (STAY, 1), (E, 1))[0], "heard"))


def test_signal_range_beyond_grid_changes_nothing():
    settings = {"level": "expedition", "size": 11, "n_obstacles": 0, "reward": "individual"}
    plain, limited = vector_env(16, **settings), vector_env(16, signal_range=99, **settings)
    np.testing.assert_equal(plain.reset(seed=0), limited.reset(seed=0))
    rng = np.random.default_rng(0)
    for _ in range(80):
        actions = np.array([draw_actions(plain.snapshot(i), rng) for i in range(16)])
        np.testing.assert_equal(plain.step(actions), limited.step(actions))


@pytest.mark.parametrize("settings", [{"level": "warehouse"}, SMALL | {"terrain": "rooms"}])
def test_every_generated_table_meets_placement_rules(settings):
    envs = vector_env(50, **settings)
    envs.reset(seed=0)
    for world in map(envs.snapshot, range(50)):
        objects = [*world.tables.tolist(), *world.robots.tolist(), world.goal]
        assert len({*map(tuple, objects)}) == len(objects)
        labels = reference.ndimage.label(~world.obstacles, np.ones((3, 3)))[0]
        assert {labels[y, x] for x, y in objects} == {labels[world.goal[::-1]]} - {0}
        assert reference.compute_distance(world.tables, world.goal).min() >= len(labels) // 4
        free = np.argwhere(~world.obstacles)[:, ::-1]
        for table, carriers in zip(world.tables, world.tables_carriers, strict=True):
            assert (reference.compute_distance(free, table) <= world.reach).sum() >= carriers


def test_lower_bound_adds_paths_of_tables_that_cannot_move_together():
    layout = "TR......G......RT\n.R..............."
    assert lower_bounds(make_env(layout, carriers=1).worlds).tolist() == [7]
    assert lower_bounds(make_env(layout, carriers=[2, 1]).worlds).tolist() == [7]
    assert lower_bounds(make_env(layout, carriers=[2, 2]).worlds).tolist() == [20]
    assert lower_bounds(make_env("T......R......T\n......RGR......", reach=9).worlds) == 12


def test_lower_bound_never_exceeds_remaining_ticks():
    env, rng = parallel_env(**SMALL | {"size": 7, "n_obstacles": 2}), np.random.default_rng(0)
    delivered_count = 0
    for seed in range(30):
        env.reset(seed=seed)
        earliest = 0
        while env.agents:
            earliest = max(earliest, env.snapshot().tick + lower_bounds(env.worlds)[0])
            step(env, *draw_actions(env.snapshot(), rng))
        if env.snapshot().delivered:
            delivered_count += 1
            assert earliest <= env.snapshot().tick
    assert delivered_count > 20


@kernel
def decode_observation(row, worlds, robots):
    read_observation(row, worlds[0], robots[0])


def test_observation_decodes_to_robots_view():
    env = parallel_env(**SMALL, sensor_range=3, signals=2, sender_offsets=True, view=2)
    world, robot = make_blank_world(env.settings), np.zeros(1, ROBOT)
    for seed in range(30):
        for i, observation in enumerate(env.reset(seed=seed)[0].values()):
            decode_observation(observation, world, robot)
            view, (x, y) = env.worlds.views[0, i], env.snapshot().robots[i]
            decoded = world[["table_index", "table_x", "table_y", "held"]][0].tolist()
            expected = view["table_index"], view["table_x"] - x, view["table_y"] - y, view["held"]
            assert decoded == expected


def test_padded_observation_decodes_to_its_own_level():
    env = parallel_env(level=["gate", {"n_tables": 2}])
    world, robot = make_blank_world(env.settings), np.zeros(1, ROBOT)
    for seed in range(10):
        observations, infos = env.reset(seed=seed)
        decode_observation(observations["robot_0"], world, robot)
        assert world["has_gate"][0] == (infos["robot_0"]["level"] == 0)
        assert world["table_index"][0] == env.worlds.views["table_index"][0, 0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_tables": 17}, "n_tables must be from 1 to 16"),
        ({"n_tables": 2, "gate": True}, "gate=True needs n_tables=1"),
        ({"n_tables": 2, "carriers": [1, 5]}, "carriers is 5"),
        ({"n_tables": 2, "carriers": [1]}, "carriers has 1 entries, but n_tables is 2"),
        ({"n_tables": 6, "size": 3, "n_obstacles": 0}, "n_tables=6 and the goal do not fit"),
        ({"level": "recruit", "sensor_range": None}, "use sensor_range='all'"),
        ({"level": [{"level": "recruit", "sensor_range": None}]}, "use sensor_range='all'"),
        ({"layout": "type octile\nheight 1\nwidth 3\nmap\n..@"}, "layout: n_robots=4"),
        ({"sensor_range": -1}, "sensor_range must be from 0"),
        ({"signals": 1, "signal_range": 1.5}, "signal_range must be an integer"),
        ({"signals": 1, "signal_dropout": 1.1}, "signal_dropout must be from 0 to 1"),
        ({"signals": 1, "signal_dropout": np.nan}, "signal_dropout must be from 0 to 1"),
        ({"sender_offsets": True}, "sender_offsets needs signals"),
        ({"layout": "RTT.G", "n_tables": 3}, "n_tables=3 conflicts with the map"),
        ({"layout": "RT.TG"}, "already delivered"),
        ({"layout": "RT.G.#T"}, "the map is disconnected"),
        ({"layout": "R...G#.....", "n_tables": 4}, "too few connected free cells.*n_tables=4"),
    ],
)
def test_invalid_settings_name_keyword(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        parallel_env(**settings)


def test_range_all_removes_level_limit():
    settings = make_world_settings("recruit", sensor_range="all", signal_range="all")
    assert (settings.sensor_range, settings.signal_range) == (None, None)
    assert make_world_settings(sensor_range="all") == make_world_settings(sensor_range=None)
