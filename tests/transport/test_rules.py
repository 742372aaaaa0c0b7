"""Each rule of a tick, on a drawn map."""

import itertools
from collections import Counter

import numpy as np
import pytest

from teamgp.envs.table_transport_v0 import parallel_env

STAY, N, NE, E, SE, S, SW, W, NW = range(9)
TABLE_ROWS = "\n.....\n.....\nT...G"


def make_env(layout, seed=0, **settings):
    env = parallel_env(layout=layout, **settings)
    env.reset(seed=seed)
    return env


def step(env, *actions):
    return env.step(dict(zip(env.agents, actions, strict=True)))


def snapshot_after(layout, *actions, **settings):
    env = make_env(layout, **settings)
    step(env, *actions)
    return env.snapshot()


def get_positions(snapshot):
    return [tuple(position) for position in snapshot.robots.tolist()]


def test_action_moves_and_turns_robot():
    ends = [(2, 0), (3, 0), (3, 1), (3, 2), (2, 2), (1, 2), (1, 1), (1, 0)]
    for direction, end in enumerate(ends):
        snapshot = snapshot_after(".....\n..R.." + TABLE_ROWS, direction + 1)
        assert (get_positions(snapshot), snapshot.headings[0], snapshot.collided[0]) == (
            [end],
            direction,
            False,
        )


def test_stay_keeps_heading():
    env = make_env("..R.." + TABLE_ROWS)
    before = env.snapshot()
    step(env, STAY)
    snapshot = env.snapshot()
    assert (get_positions(snapshot), snapshot.headings[0], snapshot.collided[0]) == (
        [(2, 0)],
        before.headings[0],
        False,
    )


@pytest.mark.parametrize("action", [E, N, W])
def test_blocked_robot_turns_without_moving(action):
    snapshot = snapshot_after("R#..." + TABLE_ROWS, action)
    assert (get_positions(snapshot), snapshot.headings[0], snapshot.collided[0]) == (
        [(0, 0)],
        action - 1,
        True,
    )


def test_diagonal_step_needs_only_its_target():
    assert get_positions(snapshot_after("R#...\n#...." + TABLE_ROWS, SE)) == [(1, 1)]


@pytest.mark.parametrize(("action", "first"), [(E, 2), (W, 0)])
def test_chain_advances_in_either_agent_order(action, first):
    snapshot = snapshot_after(".RRR." + TABLE_ROWS, action, action, action)
    assert get_positions(snapshot) == [(first + i, 0) for i in range(3)]
    assert not snapshot.collided.any()


def test_blocked_leader_stops_chain():
    snapshot = snapshot_after("RRR#." + TABLE_ROWS, E, E, E)
    assert get_positions(snapshot) == [(0, 0), (1, 0), (2, 0)]
    assert snapshot.collided.all()


def test_only_moving_robot_collides():
    assert snapshot_after("RR..." + TABLE_ROWS, E, STAY).collided.tolist() == [True, False]


def test_swaps_and_rings_do_not_move():
    assert snapshot_after("RR..." + TABLE_ROWS, E, W).collided.all()
    ring = snapshot_after("RR...\nRR..." + TABLE_ROWS, E, S, N, W)
    assert get_positions(ring) == [(0, 0), (1, 0), (0, 1), (1, 1)]
    assert ring.collided.all()


def test_robots_may_cross_diagonally():
    assert get_positions(snapshot_after("RR..." + TABLE_ROWS, SE, SW)) == [(1, 1), (0, 1)]


def test_move_conflict_winner_is_uniform():
    env, wins = make_env("R.R..\n.R..." + TABLE_ROWS), Counter()
    for seed in range(1500):
        env.reset(seed=seed)
        step(env, E, W, N)
        snapshot = env.snapshot()
        assert snapshot.collided.sum() == 2
        wins[get_positions(snapshot).index((1, 0))] += 1
    assert all(440 < wins[robot] < 560 for robot in range(3))


def test_follower_moves_only_if_its_leader_wins():
    outcomes = {
        tuple(snapshot_after("RR.R." + TABLE_ROWS, E, E, W, seed=s).collided) for s in range(20)
    }
    assert outcomes == {(False, False, True), (True, True, False)}


def test_no_outcome_depends_on_agent_order():
    actions = [E, W, N, NW]
    for seed in range(10):
        ends = set()
        for order in itertools.permutations(range(4)):
            env = make_env("R.R..\n.RR.." + TABLE_ROWS, seed)
            env.worlds.robots[0] = env.worlds.robots[0, list(order)]
            step(env, *[actions[i] for i in order])
            ends.add(frozenset(zip(order, get_positions(env.snapshot()), strict=True)))
        assert len(ends) == 1


def test_table_and_goal_do_not_block():
    assert get_positions(snapshot_after("RT.GR", E, W, reach=1)) == [(1, 0), (3, 0)]


def test_held_is_evaluated_before_moves():
    assert snapshot_after("R..T...G", E).table == (3, 0)  # it only arrives in this tick
    leaving = snapshot_after(".R.T...G", W)
    assert (leaving.table, leaving.held) == ((2, 0), True)


def test_one_robot_out_of_reach_keeps_table_still():
    assert snapshot_after("R..TR..G", STAY, E).table == (3, 0)


def test_table_follows_mean_of_stationary_robots():
    assert snapshot_after("T.R..\n.....\n..R.G", STAY, STAY).table == (1, 1)


def test_table_moves_only_if_strictly_nearer():
    assert snapshot_after("R.T.R...G", STAY, STAY).table == (2, 0)
    assert snapshot_after(".RT.R...G", STAY, STAY).table == (
        2,
        0,
    )  # the mean is half-way to a neighbour


def test_table_direction_tie_goes_to_lowest():
    assert snapshot_after("......\nT#R..G\n......", STAY).table == (1, 0)


def test_obstacles_block_table():
    assert snapshot_after(".#....\nT#R..G\n.#....\n......", STAY).table == (0, 1)


def test_lifted_starts_at_reset_or_after_move_and_stays():
    assert make_env("R.T..G").snapshot().lifted
    env = make_env("R..T.R...G")
    assert not env.snapshot().lifted
    step(env, E, STAY)
    assert env.snapshot().lifted
    step(env, W, E)
    assert (env.snapshot().lifted, env.snapshot().held) == (True, False)


def test_delivery_on_last_tick_terminates_and_timeout_truncates():
    for action, delivered in [(E, True), (W, False)]:
        env = make_env(".RT.G" if not delivered else "..TRG", max_cycles=1)
        _, _, terminations, truncations, infos = step(env, action)
        assert terminations == {"robot_0": delivered}
        assert truncations == {"robot_0": not delivered}
        assert infos["robot_0"]["is_success"] is delivered
        assert env.agents == []


@pytest.mark.parametrize(
    ("layout", "actions", "dense", "sparse"),
    [
        ("R....T..GR", (E, STAY), -0.01 + 0.08 / 2, -0.01),
        (".R...T..GR", (W, STAY), -0.01 - 0.08 / 2, -0.01),
        ("TR...G", (E,), -0.01 + 0.08, -0.01),
        ("TRG", (STAY,), -0.01 + 0.08 + 1, -0.01 + 1),
    ],
)
def test_rewards(layout, actions, dense, sparse):
    for kind, expected in {"dense": dense, "sparse": sparse}.items():
        rewards = step(make_env(layout, reward=kind), *actions)[1]
        assert list(rewards.values()) == pytest.approx([expected] * len(actions))


def test_observation_values():
    env = make_env("#R....\nRR#..G\n..T...")
    observation = step(env, STAY, STAY, E)[0]["robot_2"]
    assert env.snapshot().table == (1, 1)
    expected = np.zeros(32, np.float32)
    expected[[2, 7]] = 1  # obstacles E and NW
    expected[[8 + 0, 8 + 6]] = 1  # robots N and W
    expected[16 + 2] = 1  # facing E
    expected[26] = 4 / 8
    expected[[28, 30, 31]] = 1
    assert observation.dtype == np.float32
    assert np.array_equal(observation, expected)


def test_border_is_observed_as_obstacle_and_offsets_are_scaled():
    observation = parallel_env(layout="R.....\n.G....\n.....T").reset(seed=0)[0]["robot_0"]
    assert observation[:8].tolist() == [1, 1, 0, 0, 0, 1, 1, 1]
    assert observation[24:] == pytest.approx([5 / 9, 2 / 9, 1 / 5, 1 / 5, 0, 1, 0, 0])


def test_state_has_documented_layout():
    env = make_env("R#.G\nT...", max_cycles=10)
    step(env, SE)
    heading = [0, 0, 0, 1, 0, 0, 0, 0]
    expected = [0, 1, 0, 0, 0, 0, 0, 0, 1 / 4, 1 / 2, *heading, 1 / 4, 1 / 2, 3 / 4, 0, 1, 1, 0.1]
    assert env.state() == pytest.approx(expected)
