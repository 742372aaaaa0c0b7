"""Custom robot primitives."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

from teamgp.envs.table_transport_v0 import parallel_env
from teamgp.gp_agents import (
    ProgramPolicy,
    TableTransport,
    evolve,
    parse_policy,
    robot_primitive,
    rollout,
)
from teamgp.gp_agents.programs.primitives import get_primitive_kind


@robot_primitive("test")
def if_blocked(robot):
    return robot.obstacles[robot.heading]


@robot_primitive("turn", name="turn-back")
def turn_around(robot):
    return robot.heading + 4 if robot.goal != (0, 0) else None


@robot_primitive("move")
def step_or_wait(robot):
    if robot.obstacles[robot.heading + 8 * robot.flag]:  # out of range once the flag is set
        return None
    return robot.heading


_CUSTOM_TREE = "(PROG3 (IF-BLOCKED TURN-BACK TURN-TABLE) STEP-OR-WAIT DODGE)"
_TURN_BACK = "(IF-SCOUT (PROG2 (PROG2 TURN-LEFT TURN-LEFT) (PROG2 TURN-LEFT TURN-LEFT)) CLEAR-FLAG)"
_BUILT_IN_TREE = f"(PROG3 (IF-OBSTACLE {_TURN_BACK} TURN-TABLE) (IF-OBSTACLE STOP FORWARD) DODGE)"
_WORLD = {"level": "cluttered", "scouts": 2, "max_cycles": 60}


@pytest.mark.parametrize("episodes", [1, 70])
def test_custom_primitives_equal_their_built_in_counterparts(episodes):
    custom, built_in = (ProgramPolicy([{"tree": tree}]) for tree in (_CUSTOM_TREE, _BUILT_IN_TREE))
    custom = copy.deepcopy(parse_policy(custom.to_toml()))
    results = rollout([custom, built_in], range(episodes), **_WORLD)
    assert np.array_equal(*results.robots.steps)
    assert np.array_equal(*results.returns)

    env, total = parallel_env(**_WORLD), 0.0
    observations, _ = env.reset(seed=0)
    traces = {}
    custom = custom.with_tracing(traces)
    custom.reset(seed=0)
    while env.agents:
        observations, rewards, *_ = env.step(custom(observations))
        total += rewards["robot_0"]
    assert total == results.returns[0, 0]
    assert traces[0].order
    assert [get_primitive_kind(name) for name in ("IF-BLOCKED", "TURN-BACK")] == ["test", "turn"]


def test_custom_primitives_evolve_and_resume_by_name(tmp_path):
    small_settings = {"population": 30, "cases": 8, "validation_cases": 8, "out": tmp_path}
    primitive_settings = {
        "primitives": ["step_or_wait", "PROG2"],
        "extra_primitives": ["TURN-TABLE"],
    }
    evolve(TableTransport(), generations=2, **small_settings, **primitive_settings)
    run = evolve(TableTransport(), out=tmp_path, resume=True, generations=3)
    assert "STEP-OR-WAIT" in run.policy.to_toml()


@pytest.mark.parametrize("episodes", [1, 70])
def test_exception_reports_the_senses_that_caused_it(episodes):
    policy = ProgramPolicy([{"tree": "(PROG3 STEP-OR-WAIT SET-FLAG STEP-OR-WAIT)"}])
    with pytest.raises(IndexError) as caught:
        rollout(policy, range(episodes))
    assert "STEP-OR-WAIT" in caught.value.__notes__[0]
    assert "flag=True" in caught.value.__notes__[0]


@pytest.mark.parametrize(
    ("kind", "name", "function", "message"),
    [
        ("sequence", "x", lambda robot: 0, "kind"),
        ("move", "dodge", lambda robot: 0, "built-in"),
        ("move", "if_blocked", lambda robot: 0, "is a test already"),
        ("move", "a b", lambda robot: 0, "letters"),
        ("move", "x", lambda: 0, "one argument"),
        ("move", "x", lambda robot: 0.5, "must return a direction"),
        ("test", "x", lambda robot: robot.heading, "must return a bool"),
        ("test", "x", lambda robot: robot.missing, "cannot compile"),
        ("turn", "x", lambda robot: np.random.randint(8), "random"),
    ],
)
def test_robot_primitive_rejects_invalid_definitions(kind, name, function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        robot_primitive(kind, name=name)(function)


def test_undefined_primitive_error_names_the_decorator():
    with pytest.raises(ValueError, match="@robot_primitive"):
        ProgramPolicy([{"tree": "HOP"}])


def test_pickle_opens_in_a_process_that_has_not_defined_the_primitive(tmp_path):
    @robot_primitive("move")
    def go_south(robot):
        return 4

    (tmp_path / "policy.pickle").write_bytes(pickle.dumps(ProgramPolicy([{"tree": "GO-SOUTH"}])))
    code = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb'))([[0] * 32]))"
    command = [sys.executable, "-c", code, tmp_path / "policy.pickle"]
    assert subprocess.check_output(command, text=True) == "[5]\n"
