"""The lower bound, the planner and the scripted teams, on every level and on unusual settings."""

import numpy as np
import pytest

from teamgp.envs.table_transport_v0 import LEVELS, parallel_env, vector_env
from teamgp.envs.transport.distances import lower_bounds
from teamgp.experiments import Expert, Planner, Reactive, evaluate, find_policy

GATE_MAP = """
P......#....
.......=....
R..T...=...G
.R.....=....
R......#....
"""
MAZE = """
R.#.....#...
..#.###.#.#.
R...#T..#.#G
..###...#.#.
R.........#.
"""


def measure_efficiency(policy, level):
    return evaluate(policy, level=level, seeds=range(30)).episodes["efficiency"].mean()


def compute_bound(layout, **keywords):
    return evaluate("random", episodes=1, layout=layout, **keywords).episodes["lower_bound"][0]


def test_bound_waits_only_for_the_carriers():
    layout = "R....R..RT...G"
    assert [compute_bound(layout, carriers=n, reach=1) for n in (1, 2, 3)] == [0 + 3, 3 + 3, 8 + 3]


@pytest.mark.parametrize(
    ("row", "ticks"),
    [
        ("PR.....RT.=...G", 5),  # the gate is open from the start
        ("P......RRT=...G", 6 + 1 + 3),  # the table waits at the gate
        ("P..R.......RT..=.G", 4),  # the far robot opens it in time
    ],
)
def test_bound_counts_the_wait_for_the_gate(row, ticks):
    assert compute_bound(row, carriers=1, reach=1) == ticks


def test_bound_sends_a_carrier_to_the_plate_if_none_is_spare():
    # The first robot is a step from the plate, and from there 6 from the table's reach.
    assert compute_bound("P.R....RT=.G", reach=1) == 1 + 6 + 2


def draw_keywords(rng):
    n_robots = int(rng.integers(2, 7))
    return {
        "size": int(rng.integers(13, 20)),
        "n_obstacles": int(rng.integers(0, 16)),
        "n_robots": n_robots,
        "reach": int(rng.integers(1, 4)),
        "carriers": int(rng.integers(1, n_robots + 1)),
        "terrain": str(rng.choice(["scatter", "rooms"])),
        "gate": bool(rng.integers(2)),
        "scouts": ["all", 1, 2][rng.integers(3)],
        "signals": int(rng.choice([0, 1, 3, 8])),
        "view": int(rng.integers(1, 4)),
        "observation": str(rng.choice(["flat", "dict"])),
        "max_cycles": 150,
    }


def draw_extended_keywords(rng):
    keywords = draw_keywords(rng) | {"max_cycles": 500}
    if not keywords["gate"]:
        keywords["n_tables"] = int(rng.integers(2, 5))
        keywords["carriers"] = rng.integers(1, keywords["n_robots"] + 1, keywords["n_tables"])
    keywords["sensor_range"] = [None, 2, 4][rng.integers(3)]
    if keywords["signals"]:
        keywords["signal_range"] = [None, 6][rng.integers(2)]
        keywords["signal_dropout"] = float(rng.choice([0, 0.2]))
        keywords["sender_offsets"] = bool(rng.integers(2))
    return keywords


@pytest.mark.parametrize("draw", [draw_keywords, draw_extended_keywords])
def test_no_policy_beats_the_bound_on_random_settings(draw):
    rng, successes, tight_bound_count = np.random.default_rng(0), {}, 0
    for _ in range(24):
        keywords = draw(rng)
        for name in ("planner", "expert", "random"):
            episodes = evaluate(name, seeds=range(8), **keywords).episodes
            excess_ticks = episodes["ticks_over_bound"][episodes["success"]]
            assert (excess_ticks >= 0).all(), (name, keywords)
            successes.setdefault(name, []).extend(episodes["success"])
            tight_bound_count += keywords["gate"] * (excess_ticks == 0).sum()
    assert tight_bound_count > 10
    assert np.mean(successes["planner"]) > 0.97
    assert np.mean(successes["expert"]) > 0.85


@pytest.mark.parametrize("level", LEVELS)
def test_expert_delivers_on_every_level(level):
    expert = evaluate("expert", level=level, seeds=range(60))
    assert expert.success_rate >= 0.95
    # The bound omits the return trips between tables, which are half of the work on warehouse.
    assert expert.episodes["efficiency"].mean() > (0.38 if level == "warehouse" else 0.5)


@pytest.mark.parametrize("level", ["warehouse", "recruit"])
def test_planner_is_faster_than_the_expert_with_several_tables(level):
    planner, expert = (
        evaluate(name, level=level, seeds=range(20)) for name in ("planner", "expert")
    )
    assert planner.success_rate == 1
    assert planner.episodes["ticks"].mean() < expert.episodes["ticks"].mean()


def test_bound_holds_at_every_tick_with_several_tables():
    envs = vector_env(40, size=10, n_obstacles=6, n_robots=3, n_tables=3, carriers=[1, 2, 3])
    observations, _ = envs.reset(seed=0)
    planner, is_running, max_bounds = Planner(), np.ones(40, bool), np.zeros(40)
    planner.reset(seed=0, env=envs)
    for tick in range(100):
        max_bounds = np.maximum(max_bounds, tick + lower_bounds(envs.unwrapped.worlds))
        observations, _, delivered, _, _ = envs.step(planner(observations))
        assert (max_bounds[is_running & delivered] <= tick + 1).all()
        is_running &= ~delivered
    assert not is_running.any()


def test_planner_plays_a_list_of_any_levels_and_the_expert_rejects_it():
    levels = ["paper", "gate", "warehouse", "recruit"]
    envs, planner, expert = vector_env(12, level=levels, state="compact"), Planner(), Expert()
    observations, infos = envs.reset(seed=0)
    assert len(set(infos["level"])) == len(levels)
    expert.reset(seed=0, env=envs)
    with pytest.raises(ValueError, match="one entry at a time"):
        expert(observations)
    planner.reset(seed=0, env=envs)
    has_delivered = np.zeros(12, bool)
    for _ in range(190):
        observations, _, delivered, _, _ = envs.step(planner(observations))
        has_delivered |= delivered
    assert has_delivered.all()


@pytest.mark.parametrize("name", ["planner", "expert"])
@pytest.mark.parametrize(
    "keywords",
    [
        {"layout": MAZE},
        {"layout": GATE_MAP, "carriers": 2},
        {"layout": GATE_MAP},
        {"layout": [MAZE, "R..T..G\nR......\nR......"], "state": "compact"},
        {"level": ["paper", "tight", "cluttered"]},
        {"layout": "R.......\nR.TT...G\nR..T....", "carriers": [1, 3, 2]},
        {"layout": MAZE, "sensor_range": 2},
        {"level": "recruit", "signals": 1, "signal_dropout": 0.5},
        {"level": "scout", "signal_dropout": 0.3, "signal_range": 6},
    ],
)
def test_baselines_deliver_on_maps_and_level_lists(name, keywords):
    assert evaluate(name, seeds=range(20), **keywords).success_rate >= 0.9


@pytest.mark.parametrize("name", ["expert", "random"])
@pytest.mark.parametrize("level", ["squeeze", "scout", "expedition", "warehouse", "recruit"])
def test_separate_copies_equal_the_joint_policy(name, level):
    joint, separate = (
        evaluate(policy, level=level, seeds=range(6), max_cycles=80).episodes
        for policy in (name, [name] * LEVELS[level].n_robots)
    )
    for key in ("ticks", "return", "collisions"):
        assert np.array_equal(joint[key], separate[key])


@pytest.mark.parametrize(
    ("level", "ability"), [("rooms", "memory"), ("scout", "signals"), ("gate", "keeper")]
)
def test_removing_an_ability_lowers_efficiency_on_its_level(level, ability):
    full_efficiency = measure_efficiency("expert", level)
    assert measure_efficiency(Expert(without=ability), level) < 2 / 3 * full_efficiency
    assert measure_efficiency(Reactive(without="keeper"), level) < 2 / 3 * full_efficiency
    assert measure_efficiency(Expert(without=ability), "paper") > 0.9


@pytest.mark.parametrize(
    ("level", "without", "max_ratio"),
    [
        ("warehouse", ["agreement"], 0.5),
        ("warehouse", ["schedule"], 0.75),
        ("recruit", ["signals"], 0.6),
        ("recruit", ["signals", "sweep"], 0.6),
    ],
)
def test_several_tables_need_allocation_and_signals(level, without, max_ratio):
    ratio = measure_efficiency(Expert(without=without), level) / measure_efficiency("expert", level)
    assert 0.1 < ratio < max_ratio


def test_reactive_finds_a_table_that_it_does_not_sense():
    assert (
        evaluate(Reactive(), seeds=range(20), size=12, n_obstacles=4, sensor_range=2).success_rate
        > 0.8
    )


def test_reactive_is_efficient_on_paper():
    assert measure_efficiency(Reactive(), "paper") > 0.9


@pytest.mark.parametrize("name", ["random", "scripted", "expert", "planner"])
def test_every_baseline_plays_the_standard_loop_with_all_blocks(name):
    env, policy = parallel_env(level="expedition", view=2, observation="dict"), find_policy(name)
    observations, _ = env.reset(seed=0)
    policy.reset(seed=0, env=env)
    for _ in range(5):
        actions = policy(observations)
        assert all(env.action_space(agent).contains(actions[agent]) for agent in env.agents)
        observations, *_ = env.step(actions)


def test_random_sends_every_signal():
    envs, policy = vector_env(50, level="scout"), find_policy("random")
    observations, _ = envs.reset(seed=0)
    policy.reset(seed=0, env=envs)
    assert set(policy(observations)[..., 1].flat) == set(range(9))


def test_expert_resets_its_state_for_each_episode():
    envs = vector_env(4, level="scout", autoreset_mode="SameStep")
    expert, delivered = Expert(level="scout"), 0
    observations, _ = envs.reset(seed=0)
    expert.reset(seed=0)
    ended = None
    for _ in range(200):
        observations, _, ended, truncated, _ = envs.step(expert(observations, ended))
        assert not truncated.any()
        delivered += ended.sum()
    assert delivered > 15


@pytest.mark.parametrize(
    "keywords",
    [
        {"level": "expedition", "view": 2},
        {"level": "expedition", "sensor_range": 2},
        {"level": "warehouse"},
        {"level": "recruit"},
    ],
)
def test_expert_returns_valid_actions_for_inconsistent_observations(keywords):
    expert, rng, env = Expert(**keywords), np.random.default_rng(0), parallel_env(**keywords)
    shape = len(env.possible_agents), *env.observation_space("robot_0").shape
    for _ in range(100):
        actions = expert(rng.choice([-1, -0.5, 0, 0.9, 1], shape))
        assert np.isin(actions, range(9)).all()
    with pytest.raises(ValueError, match="NaN"):
        expert(np.full(shape, np.nan))


def test_errors_name_the_missing_or_invalid_argument():
    observations, _ = parallel_env(level="gate").reset(seed=0)
    for policy in (Planner(), Expert()):
        with pytest.raises(ValueError, match="env=env"):
            policy(observations)
    with pytest.raises(ValueError, match=r"shape \(32,\), not \(39,\)"):
        Expert(level="paper")(observations)
    with pytest.raises(ValueError, match="memory"):
        Expert(without="memroy")
