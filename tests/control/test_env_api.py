"""Every kind of env is played by its library's API, or rejected with the cause."""

import copy
import pickle
import random
import subprocess
import sys

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from pettingzoo.utils import BaseParallelWrapper
from pettingzoo.utils.conversions import parallel_to_aec, turn_based_aec_to_parallel

from teamgp.experiments import evaluate
from teamgp.gp_agents import EnvPolicy, EnvTask, Phase, evolve, parse_policy, primitive

SMALL_RUN = {"population": 12, "generations": 2, "cases": 3, "validation_cases": 3, "jobs": 1}
SCALAR = spaces.Box(-9, 9, (1,))


class EchoEnv(gymnasium.Env):
    """Rewards an action near the observation, for five steps."""

    observation_space = action_space = SCALAR

    def sample_target(self):
        return self.np_random.uniform(-1, 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count, self.seed, self.observation = 0, seed, self.sample_target()
        return np.array([self.observation]), {}

    def step(self, action):
        reward, self.observation = -abs(action[0] - self.observation), self.sample_target()
        self.step_count += 1
        return np.array([self.observation]), reward, False, self.step_count == 5, {}


class RelayEnv(pettingzoo.ParallelEnv):
    """Both agents see 1. The second joins after two steps, and the first leaves after three."""

    possible_agents, render_mode, reward = ("early", "late"), None, 0.0

    def observation_space(self, agent):
        return SCALAR

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.step_count, self.agents = 0, ["early"]
        return {"early": np.ones(1)}, {"early": {}}

    def step(self, actions):
        self.step_count += 1
        self.agents = ["early"] * (self.step_count < 3) + ["late"] * (2 <= self.step_count < 6)
        rewards = {agent: self.reward + float(action[0]) for agent, action in actions.items()}
        return {agent: np.ones(1) for agent in [*actions, *self.agents]}, rewards, {}, {}, {}


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("part", ["reward", "observation"])
def test_non_finite_value_error_names_seed_and_step(part, value):
    class NonFiniteEnv(EchoEnv):
        def step(self, action):
            outcome = list(super().step(action))
            if self.seed == 2_000_001 and self.step_count == 3:
                outcome[part == "reward"] += value
            return outcome

    with pytest.raises(ValueError, match=f"the {part} .*{value} in step 3 of seed 2000001"):
        evolve(NonFiniteEnv, **SMALL_RUN)


def subclass_env(base, **attributes):
    return type(base.__name__, (base,), attributes)


class TurnBasedEnv(pettingzoo.AECEnv):
    metadata = {"name": "noughts"}  # noqa: RUF012
    possible_agents, render_mode = ("x", "o"), None


@pytest.mark.parametrize(
    ("make_env", "cause"),
    [
        (subclass_env(RelayEnv, reward=np.nan), r"reward nan in step 1 of seed \d+"),
        (
            subclass_env(RelayEnv, possible_agents=["early"]),
            "'late'.*step 3.*missing from possible_agents",
        ),
        (subclass_env(RelayEnv, possible_agents=[]), "list every agent"),
        (subclass_env(RelayEnv, reset=lambda self, seed: {"early": [1]}), r"reset\(\) must return"),
        (subclass_env(EchoEnv, reset=lambda self, seed: np.zeros(2)), r"reset\(\) must return"),
        (subclass_env(EchoEnv, reset=lambda self: np.zeros(1)), r"reset\(\) must take a seed"),
        (
            subclass_env(EchoEnv, step=lambda self, action: (action, 0, True, {})),
            r"step\(\) must return",
        ),
        (subclass_env(EchoEnv, step=lambda self, a: (a, None, True, True, {})), "the reward None"),
        (TurnBasedEnv, "^noughts is a turn-based game"),
        (lambda: turn_based_aec_to_parallel(TurnBasedEnv()), "^noughts is a turn-based game"),
        (
            lambda: BaseParallelWrapper(turn_based_aec_to_parallel(TurnBasedEnv())),
            "turn-based game",
        ),
        ("NoSuchThing-v9", r"^[^,]*'NoSuchThing-v9'\. If a module"),
    ],
)
def test_api_violation_error_names_cause(make_env, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        evolve(make_env, **SMALL_RUN)
    assert not hasattr(caught.value, "__notes__")  # so the command line prints no traceback


def test_late_agent_starts_in_first_phase():
    lengths = set()

    def record_length(observation, rewards):
        lengths.add(len(rewards))
        assert observation.tolist() == [[1.0]] * (len(rewards) + 1)
        return 0.0

    phases = [Phase("first", until="(- 0.5 x0)", fitness=record_length), Phase("second")]
    policy = evolve(EnvTask(RelayEnv, phases=phases), **SMALL_RUN).policy
    assert lengths == {3, 4}
    parsed = EnvPolicy([{"first_out0": "1", "second_out0": "0"}], policy.layout.header)
    assert evaluate(parsed, RelayEnv, episodes=2).mean_return == 9 * (3 + 4) / 2


class MaskedEnv(gymnasium.Env):
    """Asserts that each action is allowed."""

    observation_space = SCALAR

    def __init__(self, space, mask=None, allowed=lambda action: True):
        self.action_space, self.allowed = copy.deepcopy(space), allowed
        self.info = {} if mask is None else {"action_mask": mask}

    def reset(self, *, seed=None, options=None):
        return np.array([seed % 7 - 3.0]), self.info

    def step(self, action):
        assert self.action_space.contains(action)
        assert self.allowed(action)
        return np.zeros(1), 0.0, True, False, self.info


def make_mask(count, allowed):
    return (np.arange(count) == allowed).astype(np.int8)


NESTED = ((make_mask(4, 3), make_mask(2, 0)), (make_mask(3, 1), make_mask(4, 2)))
MIXED = spaces.Dict(gear=spaces.Discrete(3, start=1), push=SCALAR, lamps=spaces.MultiBinary(3))


@pytest.mark.parametrize(
    ("space", "mask", "allowed"),
    [
        (spaces.MultiDiscrete([[4, 2], [3, 4]]), NESTED, lambda a: a.tolist() == [[3, 0], [1, 2]]),
        (spaces.MultiBinary(3), np.int8([0, 1, 2]), lambda a: a[:2].tolist() == [0, 1]),
        (spaces.Tuple([SCALAR, spaces.Discrete(3)]), (None, make_mask(3, 2)), lambda a: a[1] == 2),
        (MIXED, {"gear": make_mask(3, 0), "push": None, "lamps": None}, lambda a: a["gear"] == 1),
    ],
)
def test_nested_masks_are_obeyed_in_evolution(space, mask, allowed):
    policy = evolve(lambda: MaskedEnv(space, mask, allowed), **SMALL_RUN).policy
    assert allowed(policy(np.ones(1), infos={"action_mask": mask}))


class TupleAgentEnv(gymnasium.Env):
    """Two agents in tuples, each paid for naming the sign of what it sees."""

    observation_space = spaces.Tuple([SCALAR, SCALAR])
    action_space = spaces.Tuple([spaces.Discrete(2), spaces.Discrete(2)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation = tuple(self.np_random.choice([-1.0, 1.0], (2, 1)))
        return self.observation, {}

    def step(self, actions):
        rewards = [
            float(a == (observation[0] > 0))
            for a, observation in zip(actions, self.observation, strict=True)
        ]
        return self.observation, rewards, True, False, {}


def test_tuple_spaces_with_reward_list_are_multi_agent():
    policy = evolve(
        TupleAgentEnv, **SMALL_RUN | {"population": 50, "cases": 8, "validation_cases": 8}
    ).policy
    assert policy((np.ones(1), -np.ones(1))) == (1, 0)
    assert evaluate(policy, TupleAgentEnv, episodes=5).mean_return == 1
    half_wrong = evaluate(
        lambda observation: (int(observation[0][0] > 0), int(observation[1][0] < 0)),
        TupleAgentEnv,
        episodes=5,
    )
    assert half_wrong.mean_return == 0.5


def test_registered_aec_env_is_converted():
    class SimultaneousEnv(RelayEnv):
        metadata = {"name": "both"}  # noqa: RUF012

        def reset(self, seed=None, options=None):
            self.agents = list(self.possible_agents)
            return {a: np.ones(1) for a in self.agents}, {a: {} for a in self.agents}

        def step(self, actions):
            self.agents, terminated = [], dict.fromkeys(actions, True)
            rewards = {agent: -abs(float(action[0]) - 1) for agent, action in actions.items()}
            return (
                {a: np.ones(1) for a in terminated},
                rewards,
                terminated,
                terminated,
                {a: {} for a in terminated},
            )

    def make_env():
        return pettingzoo.utils.BaseWrapper(parallel_to_aec(SimultaneousEnv()))

    pettingzoo.register("aec", "Both-v0", entry_point=make_env)
    try:
        assert (
            evolve("Both-v0", **SMALL_RUN).history == evolve(SimultaneousEnv, **SMALL_RUN).history
        )
    finally:
        del pettingzoo.aec_registry["Both-v0"]


class StatefulEnv(EchoEnv):
    def sample_target(self):
        return super().sample_target() + 0.5 * getattr(self, "observation", 0)


def reset_without_seeding(self, seed):
    return EchoEnv.reset(self)


@pytest.mark.parametrize(
    "make_env",
    [
        subclass_env(EchoEnv, sample_target=lambda self: np.random.uniform(-1, 1)),
        subclass_env(EchoEnv, sample_target=lambda self: random.random()),
        subclass_env(EchoEnv, reset=reset_without_seeding),
        StatefulEnv,
    ],
)
def test_history_is_independent_of_copies_for_badly_seeded_env(make_env):
    serial, batched = (evolve(make_env, copies=copies, **SMALL_RUN) for copies in (1, 5))
    assert serial.history == batched.history


def test_nondeterministic_env_warns():
    with pytest.warns(UserWarning, match="cannot be repeated"):
        evolve(
            subclass_env(EchoEnv, sample_target=lambda self: np.random.default_rng().random()),
            **SMALL_RUN,
        )


@pytest.mark.slow
def test_pickle_includes_custom_primitives(tmp_path):
    primitive(lambda value: 3 * value, name="thrice")
    primitive(lambda value: value - 5, name="beyond_five")
    phases = [Phase("a", until="(beyond_five x0)"), Phase("b")]
    header = evolve(EnvTask(EchoEnv, phases=phases), **SMALL_RUN).policy.layout.header
    pickled = pickle.dumps(EnvPolicy([{"a_out0": "(thrice x0)", "b_out0": "0"}], header))
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer)([0.25]))"
    process = subprocess.run([sys.executable, "-c", code], input=pickled, capture_output=True)
    assert process.stdout.strip() == b"[6.75]", process.stderr


def test_evaluate_calls_overridden_act():
    class NegatedPolicy(EnvPolicy):
        def act(self, observations):
            return -super().act(observations)

    header = evolve(EchoEnv, **SMALL_RUN).policy.layout.header
    original, negated = (
        policy_type([{"out0": "(/ x0 9)"}], header) for policy_type in (EnvPolicy, NegatedPolicy)
    )
    assert evaluate(original, EchoEnv, episodes=3).mean_return == pytest.approx(0, abs=1e-5)
    assert evaluate(negated, EchoEnv, episodes=3).mean_return < -2


def test_input_and_action_names_are_shown():
    observation = spaces.Dict(
        speed=SCALAR, goal=spaces.Box(-1, 1, (2,)), lane=spaces.Discrete(3, start=1)
    )
    reset = lambda self, seed: ({"speed": [1.0], "goal": [0, 0], "lane": 2}, {})  # noqa: E731
    step = lambda self, action: (reset(self, 0)[0], 0, True, False, {})  # noqa: E731
    car_env = subclass_env(
        EchoEnv, observation_space=observation, action_space=MIXED, reset=reset, step=step
    )
    layout = evolve(car_env, inputs="named", **SMALL_RUN).policy.layout
    assert set(layout.inputs) == {"speed", "goal[0]", "goal[1]", "lane"}
    assert {"push", "gear[2]", "lamps[0]"} < set(layout.tree_names)

    names = {"input_names": "x,v,angle,spin", "action_names": ["left", "right"], "max_steps": 5}
    header = evolve("CartPole-v1", **SMALL_RUN | names).policy.layout.header
    policy = parse_policy(EnvPolicy([{"right": "(+ angle (* 0.123456 spin))"}], header).to_toml())
    assert list(policy.iter_text_lines())[-3:] == [
        "right: angle + 0.1235 * spin",
        "",
        "action = 1 if right > 0, else 0",
    ]
    policy(np.array([9, 9, 0.5, 0]))
    assert policy.readout() == {"inputs": {"angle": 0.5, "spin": 0}, "outputs": {"right": 0.5}}
    with pytest.raises(ValueError, match="needs 4 input_names, not 1"):
        evolve("CartPole-v1", input_names=["x"], **SMALL_RUN)


def test_action_masks_method_is_obeyed():
    class MaskableEnv(MaskedEnv):
        def action_masks(self):
            return [False, False, True]

    def make_env():
        return gymnasium.Wrapper(MaskableEnv(spaces.Discrete(3), allowed=lambda a: a == 2))

    policy = evolve(make_env, "breeding", **SMALL_RUN).policy
    assert evaluate(policy, make_env, episodes=2).mean_ticks == 1
    assert policy.predict(np.ones(1), action_masks=[False, False, True])[0] == 2


class LockEnv(pettingzoo.ParallelEnv):
    """The right sequence of actions pays 3. Action 0 at the start pays 1. Any other terminates."""

    possible_agents, sequence = ("solver",), (1, 2, 2, 1, 2, 1, 1, 2)

    def observation_space(self, agent):
        return spaces.Discrete(8)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.index = ["solver"], 0
        return {"solver": 0}, {}

    def step(self, actions):
        is_right = actions["solver"] == self.sequence[self.index]
        reward = 3 * (self.index == 7) if is_right else self.index == actions["solver"] == 0
        self.index = (self.index + 1) % 8 * is_right
        self.agents = ["solver"] if self.index else []
        values = self.index, float(reward), not self.index, False, {}
        return tuple({"solver": value} for value in values)


def test_table_learner_sees_terminal_steps_of_parallel_env():
    policy = evolve(LockEnv, max_work=20_000, seed=0, jobs=1).policy
    assert evaluate(policy, LockEnv, episodes=1).mean_return == 3
