"""Keywords in random combinations: the envs against the reference, and against each other."""

import gymnasium
import numpy as np
import pytest

from teamgp.envs import table_transport_v0
from teamgp.envs.table_transport_v0 import parallel_env, vector_env
from teamgp.envs.transport.observation import flatten_observation
from teamgp.envs.transport.settings import make_world_settings

from . import reference

CASES = range(40)


def draw_settings(rng):
    def choose(*choices):
        return choices[rng.integers(len(choices))]

    n_robots = choose(2, 3, 4, 4, 7, 20)
    settings = {
        "size": choose(11, 12, 17, 70),
        "n_robots": n_robots,
        "n_obstacles": choose(0, 12),
        "reach": choose(1, 2, 4) if n_robots < 9 else 4,
        "max_cycles": 45,
        "terrain": choose("scatter", "rooms"),
        "scouts": choose("all", 1, n_robots),
        "signals": choose(0, 1, 8, 11, 32),
        "carriers": choose("all", 1, n_robots - 1),
        "gate": choose(False, True),
        "view": choose(1, 1, 2, 7),
        "observation": choose("flat", "dict"),
        "state": choose("full", "compact"),
        "reward": choose("dense", "dense", "sparse", "individual"),
    }
    if choose(False, True):
        n_tables = 1 if settings["gate"] else choose(1, 2, 5, 16)
        settings |= {"n_tables": n_tables, "sensor_range": choose(None, 0, 3)}
        settings["size"] = max(settings["size"], n_tables)
        if choose(False, True):
            settings["carriers"] = rng.integers(1, n_robots, size=n_tables).tolist()
        if settings["signals"]:
            settings |= {"signal_range": choose(None, 5), "sender_offsets": choose(False, True)}
    return settings


def draw_actions(world, rng):
    """Mostly towards the table, plate or goal, so that tables are carried and dropped."""
    targets = [world.plate or world.table, *[world.table] * len(world.robots)]
    if world.held:
        first = 1 if world.plate else 0
        targets[first:] = [world.gate[1] if world.plate else world.goal] * (len(targets) - first)
    steps = np.sign(np.array(targets[:-1]) - world.robots)
    moves = (steps[:, None] == reference.MOVES).all(axis=2).argmax(axis=1)
    moves = np.where(rng.random(len(moves)) < 0.7, moves, rng.integers(9, size=len(moves)))
    signals = rng.integers(world.n_signals + 1, size=len(moves))
    return np.stack([moves, signals], axis=1) if world.n_signals else moves


def flatten(observation):
    return flatten_observation(observation) if isinstance(observation, dict) else observation


@pytest.mark.parametrize("case", CASES)
def test_every_tick_matches_reference(case):
    rng = np.random.default_rng(case)
    settings = draw_settings(rng)
    env, walls = parallel_env(**settings), settings["gate"] or settings["terrain"] == "rooms"
    env.reset(seed=case)
    before = env.snapshot()
    old = reference.compute_potentials(before, walls)
    while env.agents:
        actions = draw_actions(before, rng)
        observation, rewards, _, _, infos = env.step(dict(zip(env.agents, actions, strict=True)))
        now = env.snapshot()
        reference.check_moves(before, actions.reshape(len(actions), -1)[:, 0], now)
        assert now.table == tuple(now.tables[now.tables_delivered.argmin()])
        assert np.array_equal(now.tables, reference.predict_tables(before, now.robots))
        delivered = reference.compute_distance(now.tables, now.goal) <= 1
        assert np.array_equal(now.tables_delivered, delivered)
        assert now.delivered == delivered.all()
        assert now.through == (before.through or reference.is_in_gate(now, now.table))
        assert now.gate_open == reference.is_gate_open(now)
        held, assignments = reference.compute_held(now), reference.compute_assignments(now)
        assert np.array_equal(now.tables_held, held)
        assert np.array_equal(now.tables_lifted, before.tables_lifted | held)
        assert np.array_equal(now.assignments, np.where(now.delivered, -1, assignments))
        assert np.array_equal(now.carrying, (assignments >= 0) & held[assignments])
        assert [info["collided"] for info in infos.values()] == now.collided.tolist()
        new = reference.compute_potentials(now, walls)
        progress = {"dense": old[0] - new[0], "individual": old[1] - new[1], "sparse": 0}
        expected = (
            progress[settings["reward"]] - 0.01 + delivered.mean() - before.tables_delivered.mean()
        )
        np.testing.assert_allclose([*rewards.values()], expected, atol=1e-12)
        index = now.tick % len(actions)
        blocks = reference.make_observation(
            now, index, settings["scouts"] != "all", settings.get("sender_offsets")
        )
        assert [*blocks] == [*env.observation_layout]
        assert np.array_equal(flatten(observation[f"robot_{index}"]), flatten_observation(blocks))
        assert env.observation_space("robot_0").contains(observation["robot_0"])
        assert env.state_space.contains(env.state())
        before, old = now, new


@pytest.mark.parametrize("case", CASES)
def test_all_interfaces_agree(case):
    rng = np.random.default_rng(100 + case)
    settings = draw_settings(rng) | {"max_cycles": 9}
    env, aec = parallel_env(**settings), table_transport_v0.env(**settings)
    joint = gymnasium.make("teamgp/TableTransport-v0", **settings)
    envs = vector_env(2, autoreset_mode="SameStep", **settings)
    envs.reset(seed=[7, case])
    for item in (env, aec, joint):
        item.reset(seed=case)
    for _ in range(20):
        actions = draw_actions(env.snapshot(), rng)
        observation, rewards, ended, truncated, _ = env.step(
            dict(zip(env.agents, actions, strict=True))
        )
        team, rewards = [*map(flatten, observation.values())], [*rewards.values()]
        for action in actions:
            aec.step(action)
        np.testing.assert_equal(aec.last()[:2], (observation["robot_0"], rewards[0]))
        joint_observation, mean, *_ = joint.step(actions)
        assert np.array_equal(flatten(joint_observation), team)
        assert mean == pytest.approx(np.mean(rewards))
        batch, env_rewards, terminations, truncations, infos = envs.step(
            np.array([actions, actions])
        )
        assert envs.observation_space.contains(batch)
        assert (env_rewards[1] == rewards).all()
        assert (terminations[1], truncations[1]) == (ended["robot_0"], truncated["robot_0"])
        if not env.agents:
            assert np.array_equal(flatten(infos["final_obs"][1]), team)
            assert np.array_equal(infos["final_state"][1], env.state())
            assert np.array_equal(infos["final_info"]["collided"][1], env.snapshot().collided)
            team = [*map(flatten, env.reset()[0].values())]
            aec.reset(), joint.reset()
        assert np.array_equal(flatten(batch)[1], team)
        assert np.array_equal(infos["collided"][1], env.snapshot().collided)
        assert np.array_equal(envs.state()[1], env.state())
        assert envs.state_space.contains(envs.state())


@pytest.mark.parametrize("case", CASES)
def test_resolved_keywords_give_same_settings(case):
    settings = make_world_settings(**draw_settings(np.random.default_rng(case)))
    assert make_world_settings(**settings.to_keywords()) == settings
