"""Each rule that a keyword switches on, on a drawn map."""

from collections import Counter

import numpy as np
import pytest

from teamgp.core.records import FieldRole
from teamgp.envs.table_transport_v0 import parallel_env, vector_env
from teamgp.envs.transport.records import ROBOT_FIELDS, WORLD_FIELDS

from .test_rules import NE, STAY, E, N, S, W, get_positions, make_env, snapshot_after, step


def get_block(env, observations, name):
    return [
        observation[env.observation_layout[name]].tolist() for observation in observations.values()
    ]


def test_only_scouts_sense_goal_and_they_are_drawn_evenly():
    env, map_counts = make_env("T.RGR\n...R.", scouts=1, render_mode="ansi"), Counter()
    for seed in range(600):
        observation = np.array([*env.reset(seed=seed)[0].values()])
        scouts = env.snapshot().scouts
        assert np.array_equal(observation[:, 32], scouts)
        assert np.array_equal(observation[:, 29], scouts)
        assert np.array_equal(observation[:, 26:28].any(axis=1), scouts)
        map_counts[env.render()] += 1
    assert set(map_counts) == {"T.RGr\n...r.", "T.rGR\n...r.", "T.rGr\n...R."}
    assert min(map_counts.values()) > 160


def test_signal_is_heard_by_all_others_for_one_tick():
    env = make_env("R..R..R\nT.....G", signals=3)
    observation = step(env, (STAY, 3), (STAY, 3), (STAY, 1))[0]
    assert get_block(env, observation, "heard") == [[1, 0, 1], [1, 0, 1], [0, 0, 1]]
    assert env.snapshot().signals.tolist() == [3, 3, 1]
    observation = step(env, (STAY, 2), (STAY, 0), (STAY, 0))[0]
    assert get_block(env, observation, "heard") == [[0, 0, 0], [0, 1, 0], [0, 1, 0]]
    assert not np.any(get_block(env, env.reset()[0], "heard"))


def test_table_ignores_robots_out_of_reach():
    layout = "R.......TRR...G"
    assert snapshot_after(layout, STAY, E, E).table == (8, 0)
    snapshot = snapshot_after(layout, STAY, E, E, carriers=2)
    assert (snapshot.table, snapshot.lifted, snapshot.carrying.tolist()) == (
        (9, 0),
        True,
        [False, True, True],
    )


def test_table_follows_robots_in_reach_before_move():
    assert snapshot_after("R..TR...G", E, STAY, carriers=1).table == (
        4,
        0,
    )  # robot 0 only arrives now
    assert snapshot_after(".R.TR...G", W, STAY, carriers=1).table == (2, 0)  # robot 0 leaves


GATED = """
    .....#...
    P.R.R=..G
    T....#...
"""


def test_closed_gate_is_obstacle_and_plate_opens_it_from_next_tick():
    env = make_env(GATED, view=2)
    observation = step(env, STAY, E)[0]
    assert get_block(env, observation, "obstacles")[1][E - 1] == 1
    assert np.reshape(get_block(env, observation, "window")[1], (2, 5, 5))[0, 2, 3] == 1
    observation = step(env, W, E)[0]
    assert (env.snapshot().collided[1], env.snapshot().gate_open) == (True, True)
    assert get_block(env, observation, "obstacles")[1][E - 1] == 0
    assert get_block(env, observation, "gate")[0] == pytest.approx([-1 / 5, 0, 4 / 8, 0, 1, 1, 0])
    step(env, E, E)  # the plate is left in the same tick
    assert (get_positions(env.snapshot())[1], env.snapshot().gate_open) == ((5, 1), True)
    step(env, STAY, E)
    assert not env.snapshot().gate_open


def test_table_holds_gate_open_and_through_stays_true():
    env = make_env("PR..TR=.....G", carriers=1)
    history = []
    for keeper, carrier in [(STAY, E), (E, E), (STAY, E), (STAY, E)]:
        step(env, keeper, carrier)
        snapshot = env.snapshot()
        history.append((snapshot.table[0], snapshot.gate_open, snapshot.through))
    assert history == [(5, True, False), (6, True, True), (7, False, True), (8, False, True)]


def test_closed_gate_stops_table():
    assert snapshot_after("P.R...T=R..G", STAY, STAY, carriers=1).table == (6, 0)
    assert snapshot_after("PR....T=R..G", STAY, STAY, carriers=1).table == (7, 0)


def test_window_shows_obstacles_then_other_robots():
    env = parallel_env(layout="#R.R.\nT.#.G", view=2, observation="dict")
    obstacles, robots = env.reset(seed=0)[0]["robot_0"]["window"]
    assert obstacles.tolist() == [[1] * 5, [1] * 5, [1, 1, 0, 0, 0], [1, 0, 0, 1, 0], [1] * 5]
    assert np.argwhere(robots).tolist() == [[2, 4]]


def test_reward_uses_path_lengths_with_walls():
    layout = """
        ...#...
        ..R#.T.
        ...#...
        ...#...
        ......G
    """
    for terrain, expected in {"scatter": -0.01, "rooms": 0.07}.items():
        env = make_env(layout, terrain=terrain, reach=0)
        assert step(env, S)[1]["robot_0"] == pytest.approx(expected)
    assert step(env, N)[1]["robot_0"] == pytest.approx(-0.09)


def test_reward_counts_nearest_carriers_and_path_to_plate():
    layout = "P...R.....R...T=..G"
    assert step(make_env(layout, carriers=1), W, STAY)[1]["robot_1"] == pytest.approx(0.07)
    assert step(make_env(layout, carriers=1), STAY, E)[1]["robot_0"] == pytest.approx(0.07)
    assert step(make_env(layout, carriers=2), W, STAY)[1]["robot_0"] == pytest.approx(0.03)


def test_path_length_may_exceed_255():
    rows = ["R" + "." * 199, "#" * 199 + ".", "T" + "." * 198 + "G"]
    env = make_env("\n".join(rows), terrain="rooms", reach=0)
    assert [step(env, E)[1]["robot_0"] for _ in range(199)] == pytest.approx([0.07] * 198 + [-0.01])


def test_individual_rewards_follow_each_robots_progress():
    env = make_env("R....T..G.R", reward="individual")
    _, rewards, _, _, infos = step(env, E, NE)
    assert rewards == pytest.approx({"robot_0": 0.07, "robot_1": -0.01})
    assert [info["collided"] for info in infos.values()] == [False, True]


def test_state_includes_options_and_compact_omits_grid():
    settings = {"scouts": 1, "signals": 2, "max_cycles": 10}
    full, compact = (make_env("RP=G\n.T#.", state=kind, **settings) for kind in ("full", "compact"))
    for env in (full, compact):
        step(env, (S, 2))
    assert np.array_equal(full.state(), [0, 0, 0, 0, 0, 0, 1, 0, *compact.state()])
    assert compact.state()[17:].tolist() == [1, 0, 1, 1 / 4, 0, 2 / 4, 0, 1, 0]


def test_gate_is_drawn_as_text():
    assert make_env(GATED, render_mode="ansi").render().split() == GATED.split()


@pytest.mark.parametrize("action", [E, W])
def test_chain_of_256_moves_together(action):
    snapshot = snapshot_after("." + "R" * 256 + ".T.G", *[action] * 256, carriers=1)
    assert not snapshot.collided.any()


def test_tie_break_is_independent_of_team_size():
    """A large team finds conflicts through the spatial index, and a small one pair by pair."""
    top, rest = "R.R......\n.R.......\nT.......G\n", ["." * 9, "R" * 9]
    for seed in range(20):
        small, large = (make_env(top + row, seed, carriers=1) for row in rest)
        large.worlds.records["state"] = small.worlds.records["state"]
        step(small, E, W, N), step(large, E, W, N, *[STAY] * 9)
        assert get_positions(large.snapshot())[:3] == get_positions(small.snapshot())


def test_scratch_fields_do_not_affect_next_tick():
    rng, settings = np.random.default_rng(0), {"level": "expedition", "size": 11, "n_obstacles": 0}
    envs, corrupted_envs = vector_env(32, **settings), vector_env(32, **settings)
    envs.reset(seed=0), corrupted_envs.reset(seed=0)
    for actions in rng.integers(9, size=(50, 32, 4, 2)):
        worlds = corrupted_envs.worlds
        for records, fields in ((worlds.records, WORLD_FIELDS), (worlds.robots, ROBOT_FIELDS)):
            for name, (_, role) in fields.items():
                if role is FieldRole.SCRATCH:
                    records[name] = rng.integers(2, size=records.shape)
        worlds.scratch[:] = rng.integers(256, size=len(worlds.scratch))
        np.testing.assert_equal(corrupted_envs.step(actions), envs.step(actions))
