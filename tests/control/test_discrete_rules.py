"""Ordered options as one rounded formula, and if/then rules in `show`."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from teamgp.gp_agents import EnvPolicy, evolve
from teamgp.gp_agents.control.layout import AgentSpaces, Header

POINT = {"type": "Box", "shape": [2]}
MIXED = {"type": "Tuple", "parts": [POINT, {"type": "Discrete", "n": 6, "start": -1}]}
SMALL_RUN = {"generations": 1, "max_work": 3000, "jobs": 1, "seed": 0}


def make_policy(observation, option_count, trees, **options):
    group = AgentSpaces(["agent"], observation, {"type": "Discrete", "n": option_count, "start": 1})
    header = Header(agents=[group], inputs="named", **options)
    return EnvPolicy([{f"out{index}": tree for index, tree in enumerate(trees)}], header)


def test_ordered_action_is_rounded_clipped_and_moved_to_nearest_allowed_option():
    policy = make_policy(POINT, 21, ["x0"], ordered=True)
    assert [policy([value, 0]) for value in (-5, -1, 0, 0.26, 1, 5)] == [1, 1, 11, 14, 21, 21]
    mask = np.isin(np.arange(1, 22), [2, 9, 15])
    assert policy([0, 0], infos={"action_mask": mask}) == 9


class QuantityEnv(gymnasium.Env):
    """Costs the distance between a random target and the quantity that the action stands for."""

    observation_space, action_space = spaces.Box(0, 20, (1,)), spaces.Discrete(21)

    def __init__(self, quantities=range(21)):
        self.quantities = quantities

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target = self.np_random.uniform(0, 20, 1)
        return self.target, {}

    def step(self, action):
        return self.target, -((self.quantities[action] - self.target[0]) ** 2), True, False, {}


def test_order_is_detected_from_returns_and_survives_resume(tmp_path):
    run = evolve(QuantityEnv, out=tmp_path, **SMALL_RUN)
    assert (run.settings.ordered, list(run.policy.team[0])) == (True, ["out0"])
    assert evolve(QuantityEnv, out=tmp_path, resume=True, **SMALL_RUN).settings.ordered
    shuffled = np.random.default_rng(0).permutation(21)
    assert len(evolve(lambda: QuantityEnv(shuffled), **SMALL_RUN).policy.team[0]) == 21
    with pytest.raises(ValueError, match="ordered=True; pass that setting"):
        evolve(QuantityEnv, ordered="false", start_from=run.policy, **SMALL_RUN)


def list_rules(policy):
    prefixes = "if ", "otherwise", "always"
    return [line for line in policy.iter_text_lines() if line.startswith(prefixes)]


@pytest.mark.parametrize(
    ("observation", "trees", "expected"),
    [
        (POINT, ["(- (* 2 x1) 3)"], ["if 1.5 < x1: action = 2", "otherwise: action = 1"]),
        (POINT, ["(+ x0 x1)"], []),
        (POINT, ["(* x0 x0)"], []),
        (POINT, ["1", "0", "-1"], ["always: action = 1"]),
        (
            {"type": "Discrete", "n": 16},
            ["0.5", "(+ (== state 3) (== state 8))", "(< 13 state)"],
            [
                "if state in {3, 8}: action = 2",
                "if 14 <= state: action = 3",
                "otherwise: action = 1",
            ],
        ),
    ],
)
def test_show_prints_threshold_rules(observation, trees, expected):
    option_count = max(2, len(trees))
    assert list_rules(make_policy(observation, option_count, trees)) == expected
    assert not list_rules(make_policy(observation, option_count, trees, masks_in_info=True))


CONSTANTS = st.sampled_from(["-1", "0", "0.5", "1", "2"])
TESTS = st.builds(
    "({} {} {})".format,
    st.sampled_from(["<", "==", "-"]),
    st.sampled_from(["x0", "x1", "n2"]),
    CONSTANTS,
)
TREES = st.recursive(
    CONSTANTS,
    lambda trees: (
        st.builds("(if {} {} {})".format, TESTS, trees, trees)
        | st.builds("(+ {} {})".format, trees, trees | TESTS)
    ),
    max_leaves=4,
)


@settings(max_examples=60)
@given(st.lists(TREES, min_size=3, max_size=3))
def test_printed_rules_equal_policy(trees):
    policy = make_policy(MIXED, 3, trees)
    if not (rules := list_rules(policy)):
        return
    rng = np.random.default_rng(0)
    points, integers = rng.integers(-6, 11, (200, 2)) / 4, rng.integers(-1, 5, 200)
    source = "\n".join(rules).replace("action =", "return").replace("otherwise", "if True")
    scope = {}
    exec(
        "def act(x0, x1, n2):\n " + source.replace("always", "if True").replace("\n", "\n "), scope
    )
    actual = [scope["act"](*point, n) for point, n in zip(points, integers, strict=True)]
    assert actual == policy((points, integers)).tolist()
