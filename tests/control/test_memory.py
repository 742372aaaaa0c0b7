"""Memory trees, whose outputs are inputs of the next step."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from teamgp.experiments import evaluate
from teamgp.gp_agents import EnvPolicy, evolve, load_policy
from teamgp.gp_agents.control.layout import AgentSpaces, Header

UNBOUNDED = {"type": "Box", "low": [-np.inf], "high": [np.inf], "dtype": "float64"}


def make_policy(members, agents=("agent",), **options):
    group = AgentSpaces(list(agents), {"type": "Box", "shape": [1]}, UNBOUNDED)
    return EnvPolicy(members, Header(agents=[group], **options))


def test_memory_is_previous_output_and_zero_at_episode_start():
    policy = make_policy([{"out0": "m1", "next_m0": "(+ m0 x0)", "next_m1": "m0"}], memory=2)
    assert [policy([value])[0] for value in (1, 10, 100, 0)] == [0, 0, 1, 11]
    assert policy.readout() == policy.readout()
    assert policy.readout() == {
        "inputs": {"x0": 0, "m0": 111, "m1": 11},
        "outputs": {"out0": 11, "next_m0": 111, "next_m1": 111},
    }
    policy.reset()
    for episode_start in (None, None, [False, True]):
        actions, _ = policy.predict(np.ones((2, 1)), episode_start=episode_start)
    assert actions.tolist() == [[1], [0]]


def test_each_agent_has_memory_that_pauses_while_it_is_absent():
    policy = make_policy([{"out0": "m0", "next_m0": "(+ m0 1)"}], "ab", memory=1)
    for present in ("ab", "a", "a", "ab"):
        actions = policy({agent: [0] for agent in present})
    assert (actions["a"][0], actions["b"][0]) == (3, 1)


def test_memory_stays_finite():
    policy = make_policy([{"out0": "m0", "next_m0": "(- (exp x0) (exp (* m0 x0)))"}], memory=1)
    assert np.isfinite([policy([1e4]) for _ in range(4)]).all()


def test_show_omits_unread_memory():
    trees = {"out0": "m0", "next_m0": "m2", "next_m1": "(+ m1 m0)", "next_m2": "x0"}
    lines = list(make_policy([trees], memory=3).iter_text_lines())
    assert {"next_m0: m2", "next_m2: x0", "memory = 3"} <= set(lines)
    assert not any(line.startswith("next_m1") for line in lines)


def test_memory_names_are_reserved():
    with pytest.raises(ValueError, match="'m0' is reserved for memory"):
        make_policy([{"out0": "0", "next_m0": "0"}], memory=1, input_names=["m0"])


class RecallEnv(gymnasium.Env):
    """Pays 1 if the third action is the sign of the first observation."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal, self.step_count = int(self.np_random.integers(2)), 0
        return np.array([2.0 * self.goal - 1]), {}

    def step(self, action):
        self.step_count += 1
        is_last = self.step_count == 3
        return np.zeros(1), float(is_last and action == self.goal), is_last, False, {}


def test_evolution_learns_to_recall_and_validation_equals_evaluate(tmp_path):
    options = {"cases": 8, "validation_cases": 20, "size_penalty": 0, "jobs": 1, "seed": 0}
    run = evolve(RecallEnv, memory=1, max_work=20_000, out=tmp_path, **options)
    assert run.fitness == -1
    assert evaluate(load_policy(tmp_path), RecallEnv, episodes=30).mean_return == 1
    extended = evolve(
        RecallEnv, "breeding", memory=2, start_from=run.policy, generations=1, **options
    )
    assert extended.fitness == -1
