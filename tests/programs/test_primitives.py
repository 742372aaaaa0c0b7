"""Each primitive and each rule of running a program, on a drawn map."""

import numpy as np
import pytest

from teamgp.envs.table_transport_v0 import parallel_env, vector_env
from teamgp.envs.transport.grid import Action
from teamgp.gp_agents import ProgramPolicy, load_policy, rollout

# The table is E of robot 0 and out of its reach, and the goal is S.
OPEN = ".......\n.R...T.\n.......\n.......\n.G....."


def play_actions(layout, homing, herding="STOP", ticks=1, seed=0, switch_after=None, **settings):
    """Return the names of robot 0's actions, while every other robot stays."""
    env = parallel_env(layout=layout, **settings)
    policy = ProgramPolicy([{"homing": homing, "herding": herding}], switch_after)
    observations, _ = env.reset(seed=seed)
    policy.reset(seed=seed)
    actions = []
    for _ in range(ticks):
        actions.append(policy(observations)["robot_0"])
        observations, *_ = env.step(dict.fromkeys(env.agents, 0) | {"robot_0": actions[-1]})
    return " ".join(Action(action).name for action in actions)


def test_forward_takes_the_first_heading_from_the_observation():
    env = parallel_env(layout=OPEN)
    for seed in range(8):
        env.reset(seed=seed)
        assert (
            play_actions(OPEN, "FORWARD", seed=seed) == Action(env.snapshot().headings[0] + 1).name
        )


@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        ("STOP", "STAY"),
        ("(PROG2 TURN-TABLE FORWARD)", "E"),
        ("(PROG2 TURN-GOAL FORWARD)", "S"),
        ("(PROG2 TURN-CARRY FORWARD)", "SW"),
        ("(PROG3 TURN-TABLE TURN-LEFT FORWARD)", "NE"),
        ("(PROG3 TURN-TABLE TURN-RIGHT FORWARD)", "SE"),
    ],
)
def test_turn_faces_its_target(tree, expected):
    assert play_actions(OPEN, tree) == expected


@pytest.mark.parametrize(
    ("dx", "dy", "expected"),
    [(5, 2, "E"), (7, 3, "SE"), (3, 7, "SE"), (2, 5, "S"), (169, 70, "E"), (70, 29, "SE")],
)
def test_turn_takes_the_direction_nearest_in_angle(dx, dy, expected):
    grid = np.full((dy + 1, dx + 1), ".")
    grid[0, 0], grid[dy, dx], grid[0, dx] = "RTG"
    assert play_actions("\n".join(map("".join, grid)), "(PROG2 TURN-TABLE FORWARD)") == expected


def test_turn_on_its_target_changes_nothing():
    tree = "(PROG3 (PROG2 TURN-GOAL FORWARD) TURN-GOAL FORWARD)"
    assert play_actions("RG....T", tree, ticks=2) == "E E"


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("......\nR....T\nG.....", {"AVOID": "E", "SKIRT": "E", "DODGE": "E"}),
        ("......\nR#...T\nG.....", {"AVOID": "SE", "SKIRT": "SE", "DODGE": "SE"}),
        ("......\nRR...T\nG.....", {"AVOID": "SE", "SKIRT": "E", "DODGE": "SE"}),
        ("......\nR#...T\nG#....", {"AVOID": "S", "SKIRT": "NE", "DODGE": "NE"}),
        (".....T\nR#....\nG.....", {"AVOID": "SE", "SKIRT": "NE", "DODGE": "NE"}),
        ("RR.G.T", {"AVOID": "STAY", "SKIRT": "E", "DODGE": "STAY"}),
    ],
)
def test_moves_avoid_obstacles_and_robots(layout, expected):
    assert {
        move: play_actions(layout, f"(PROG2 TURN-TABLE {move})") for move in expected
    } == expected


def test_random_move_is_uniform_seeded_and_sets_the_heading():
    pairs = [play_actions(OPEN, "(PROG2 RANDOM-MOVE FORWARD)", ticks=2, seed=s) for s in range(60)]
    assert set(pairs) == {f"{action.name} {action.name}" for action in Action if action}
    assert play_actions(OPEN, "RANDOM-MOVE", ticks=3) == play_actions(OPEN, "RANDOM-MOVE", ticks=3)
    headings = [play_actions(OPEN, "FORWARD", seed=seed) for seed in range(60)]
    assert sum(a.split()[0] == b for a, b in zip(pairs, headings, strict=True)) < 20


@pytest.mark.parametrize(
    ("test", "true", "false"),
    [
        ("IF-OBSTACLE", "R#..T\n..G..", "RR..T\n..G.."),
        ("IF-ROBOT", "RR..T\n..G..", "R#..T\n..G.."),
        ("IF-TABLE", "RT..G", "R.T.G"),
        ("IF-NEAR", "R.T.G", "R..T.G"),
        ("IF-GOAL", "RG..T", "R.G.T"),
        ("IF-HELD", "R.T.RG", "R.T..RG"),
    ],
)
def test_condition_selects_its_branch(test, true, false):
    tree = f"(PROG2 TURN-TABLE ({test} FORWARD STOP))"
    assert (play_actions(true, tree, tree), play_actions(false, tree, tree)) == ("E", "STAY")


def test_robot_is_stuck_after_three_ticks_without_progress():
    tree = "(IF-STUCK (PROG2 TURN-TABLE FORWARD) STOP)"
    assert play_actions("R......T.G", tree, ticks=8) == "STAY STAY STAY E STAY STAY STAY E"


def test_program_resumes_after_a_move_and_restarts_at_its_end():
    tree = "(PROG3 (PROG2 TURN-GOAL FORWARD) STOP TURN-TABLE)"
    assert play_actions(OPEN, tree, ticks=4) == "S STAY S STAY"


def test_pass_without_a_move_stays_and_keeps_its_turns():
    assert play_actions(OPEN, "TURN-GOAL", "FORWARD", ticks=3, switch_after=2) == "STAY STAY S"


def test_lift_switches_to_the_herding_root():
    homing, herding = "(PROG3 TURN-TABLE FORWARD FORWARD)", "(PROG2 STOP FORWARD)"
    assert play_actions("R..T...G", homing, herding, ticks=3) == "E STAY E"
    assert play_actions("R.T...G", homing, herding) == "STAY"


def test_members_follow_robot_index_not_dict_order():
    trees = ["(PROG2 TURN-TABLE FORWARD)", "STOP"]
    policy = ProgramPolicy([{"tree": tree} for tree in trees])
    observations, _ = parallel_env(layout="R.R...T.G").reset(seed=0)
    assert policy(dict(reversed(observations.items()))) == {"robot_0": Action.E, "robot_1": 0}
    with pytest.raises(ValueError, match="2 members; for 4 robots it needs 1 or 4"):
        rollout(policy, [0])


def test_batch_with_restarts_equals_single_envs():
    policy = ProgramPolicy([{"tree": "(PROG3 TURN-TABLE DODGE RANDOM-MOVE)"}])
    envs = vector_env(2, max_cycles=5, autoreset_mode="SameStep")
    observations, _ = envs.reset(seed=[7, 8])
    policy.reset(seed=[7, 8])
    batched, starts = [], None
    for _ in range(15):
        batched.append(policy(observations, starts))
        observations, _, terminations, truncations, _ = envs.step(batched[-1])
        starts = terminations | truncations
    env, single_env_actions = parallel_env(max_cycles=5), []
    for seed in (8, None, None):
        observations, _ = env.reset(seed=seed)
        policy.reset(seed=seed)
        while env.agents:
            single_env_actions.append(policy(observations))
            observations, *_ = env.step(single_env_actions[-1])
    assert np.array(batched)[:, 1].tolist() == [list(step.values()) for step in single_env_actions]


@pytest.mark.parametrize(
    ("observations", "message"),
    [(np.zeros((4, 31)), "shape"), (np.full((4, 32), np.nan), "NaN"), (np.zeros(32), "shape")],
)
def test_policy_rejects_invalid_observations(observations, message):
    with pytest.raises(ValueError, match=message):
        load_policy("transport")(observations)


def test_rollout_is_independent_of_jobs_and_batching():
    policies = [load_policy("transport"), ProgramPolicy([{"tree": "RANDOM-MOVE"}])]
    results = rollout(policies, range(1200), jobs=3)
    for row, policy in enumerate(policies):
        assert np.array_equal(results.returns[row], rollout(policy, range(1200), jobs=1).returns)


@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        ("(IF-TABLE (IF-TABLE AVOID STOP) AVOID)", "AVOID"),
        ("(PROG3 TURN-GOAL TURN-GOAL (IF-OBSTACLE SKIRT FORWARD))", "(PROG2 TURN-GOAL SKIRT)"),
        ("(PROG2 (PROG2 TURN-LEFT TURN-RIGHT) STOP)", "STOP"),
        (
            "(IF-NEAR (IF-TABLE STOP (PROG2 TURN-GOAL TURN-TABLE)) DODGE)",
            "(IF-NEAR (IF-TABLE STOP TURN-TABLE) DODGE)",
        ),
        # On the table, the first turn is the one that counts.
        ("(PROG3 TURN-GOAL TURN-TABLE AVOID)", "(PROG3 TURN-GOAL TURN-TABLE AVOID)"),
    ],
)
def test_simplified_removes_redundant_nodes(tree, expected):
    assert f'tree = "{expected}"' in ProgramPolicy([{"tree": tree}]).simplified().to_toml()


def test_policy_accepts_batches_of_any_size():
    policy = load_policy("transport")
    for size in (3, 1, 5):
        policy.reset()
        assert policy(np.zeros((size, 4, 32))).shape == (size, 4)
    for shape in [(8,), (12,), (2, 4), (3, 4)]:
        actions, _ = policy.predict(np.zeros((*shape, 32)), episode_start=np.ones(shape[0], bool))
        assert actions.shape == shape


def test_of_team_rejects_opcodes_of_another_primitive_set():
    tree = ProgramPolicy([{"tree": "STOP"}]).team[0]["tree"].copy()
    tree["op"] = 255
    with pytest.raises(ValueError, match="opcode 255"):
        ProgramPolicy.of_team([{"tree": tree}])
