"""The primitives for several tables and limited perception, on drawn maps."""

import numpy as np
import pytest

from teamgp.envs.table_transport_v0 import parallel_env, vector_env
from teamgp.envs.transport.grid import Action
from teamgp.gp_agents import ProgramPolicy, load_policy

# From robot 0, table 0 is N, table 1 is W, table 2 is E and nearest, and table 3 is S.
# Robot 1 is within reach of table 1.
CROSS = """
.....T.....
...........
...........
...........
...........
T....R...T.
R..........
...........
...........
...........
.....T...RG
"""


def get_second_action(tree, **keywords):
    """Return robot 0's action in the tick after one in which no robot moved."""
    env = parallel_env(layout=CROSS.strip(), reach=1, carriers=[3, 2, 2, 1], **keywords)
    policy = ProgramPolicy([{"tree": tree}])
    observations, _ = env.reset(seed=0)
    policy.reset(seed=0, env=env)
    observations, *_ = env.step(policy(observations))
    return policy(observations)["robot_0"]


@pytest.mark.parametrize(
    ("selection", "expected"),
    [("NEAREST", "E"), ("LARGEST", "N"), ("SMALLEST", "S"), ("BUSIEST", "W")],
)
def test_selection_changes_the_table_from_the_next_tick(selection, expected):
    action = get_second_action(f"(PROG3 SELECT-{selection} STOP (PROG2 TURN-TABLE FORWARD))")
    assert Action(action).name == expected


@pytest.mark.parametrize("turn", ["TURN-TABLE", "TURN-CARRY", "TURN-FRONT", "TURN-CLEAR"])
def test_table_primitives_do_nothing_without_a_sensed_table(turn):
    tree = f"(PROG2 STOP (IF-NEAR STOP (IF-SENSED STOP (PROG3 TURN-GOAL {turn} FORWARD))))"
    assert get_second_action(tree, sensor_range=1) == Action.SE


def test_robot_turns_to_the_sender_of_a_table_signal():
    tree = "(PROG3 SIGNAL-TABLE STOP (IF-CALLED (PROG2 TURN-SENDER FORWARD) STOP))"
    move, _ = get_second_action(tree, sensor_range=1, signals=4, sender_offsets=True)
    assert move == Action.W


@pytest.mark.parametrize("level", ["warehouse", "recruit"])
def test_policy_recognizes_a_level_without_the_env(level):
    envs, policy = vector_env(8, level=level), load_policy("transport")
    observations, _ = envs.reset(seed=0)
    policy.reset(seed=0)
    actions = policy(observations)
    policy.reset(seed=0, env=envs)
    assert np.array_equal(actions, policy(observations))


@pytest.mark.parametrize("keywords", [{"n_tables": 2}, {"n_tables": 10}, {"sensor_range": 0}])
def test_policy_asks_for_the_env_if_the_blocks_are_unknown(keywords):
    observations, _ = vector_env(2, **keywords).reset(seed=0)
    with pytest.raises(ValueError, match=r"reset\(env=env\)"):
        load_policy("transport")(observations)
