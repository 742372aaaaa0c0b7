"""Every input format gives the same actions, and only trusted policies get the world's seed."""

import numpy as np
import pytest

from teamgp.envs.table_transport_v0 import LEVELS, parallel_env, vector_env
from teamgp.experiments import Expert, as_policy, evaluate, find_policy
from teamgp.gp_agents import Policy, ProgramPolicy, load_policy
from teamgp.gp_agents.observations import map_arrays
from teamgp.gp_agents.policy import hash_seed

SEEDS = [3, 4, 5]


def to_rows(observations):
    return map_arrays(lambda array: array.reshape(-1, *array.shape[2:]), observations)


def record_actions(policy, call, pass_env=False, ticks=70, **keywords):
    """Play SEEDS with same-step autoreset. `call` takes the policy, observations and starts."""
    envs = vector_env(len(SEEDS), autoreset_mode="SameStep", **keywords)
    observations, _ = envs.reset(seed=SEEDS)
    seed = SEEDS if pass_env or policy.agents_per_env > 1 else 0
    policy.reset(seed=seed, env=envs if pass_env else None)
    starts, history = np.ones(len(SEEDS), bool), []
    for _ in range(ticks):
        history.append(call(policy, observations, starts).reshape(envs.action_space.shape))
        observations, _, terminated, truncated, _ = envs.step(history[-1])
        starts = terminated | truncated
    return np.array(history)


def call_on_batch(policy, observations, starts):
    return policy(observations, starts)


def predict_on_rows(policy, observations, starts):
    rows = to_rows(observations)
    row_count = len(rows["held"] if isinstance(rows, dict) else rows)
    actions, _ = policy.predict(rows, episode_start=starts.repeat(row_count // len(starts)))
    assert len(actions) == row_count
    return actions


def predict_without_episode_start(policy, observations, _):
    return policy.predict(to_rows(observations))[0]


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("name", ["controller", "random", "expert", "planner", "mixed"])
def test_predict_on_rows_equals_the_call_on_a_batch(name, level):
    controller = "transport" if level == "paper" else f"transport-{level}"
    mixed = ["expert", *[controller] * (LEVELS[level].n_robots - 1)]
    source = {"controller": controller, "mixed": mixed}.get(name, name)
    expected = record_actions(as_policy(source), call_on_batch, True, level=level)
    for observation in ("flat", "dict"):
        keywords = {"level": level, "observation": observation}
        actions = record_actions(as_policy(source), predict_on_rows, True, **keywords)
        assert np.array_equal(actions, expected)


@pytest.mark.parametrize(
    ("make_policy", "level"),
    [
        (lambda: load_policy("transport"), "paper"),
        (lambda: load_policy("transport-scout"), "scout"),
        (lambda: load_policy("transport-gate"), "gate"),
        (lambda: load_policy("transport-recruit"), "recruit"),
        (lambda: Expert(level="expedition"), "expedition"),
        (lambda: as_policy(["transport"] * 4), "paper"),
    ],
)
@pytest.mark.parametrize("observation", ["flat", "dict"])
def test_predict_needs_neither_the_env_nor_episode_start(make_policy, level, observation):
    keywords = {"level": level, "observation": observation}
    expected = record_actions(make_policy(), call_on_batch, **keywords)
    assert np.array_equal(record_actions(make_policy(), predict_on_rows, **keywords), expected)
    actions = record_actions(make_policy(), predict_without_episode_start, ticks=15, **keywords)
    assert np.array_equal(actions, expected[:15])


def test_episode_start_may_be_omitted_from_the_first_call_only():
    def predict(policy, observations, starts):
        call = predict_on_rows if calls else predict_without_episode_start
        calls.append(call)
        return call(policy, observations, starts)

    calls = []
    expected = record_actions(load_policy("transport-scout"), call_on_batch, level="scout")
    actions = record_actions(load_policy("transport-scout"), predict, level="scout")
    assert np.array_equal(actions, expected)


def test_predict_on_one_env_equals_the_call():
    observations = np.array([*parallel_env().reset(seed=0)[0].values()])
    called, predicting = (ProgramPolicy([{"tree": "RANDOM-MOVE"}]) for _ in range(2))
    called.reset(seed=7)
    predicting.reset(seed=7)
    for _ in range(5):
        assert np.array_equal(predicting.predict(observations)[0], called(observations))


def test_predict_rejects_rows_that_are_no_whole_teams():
    with pytest.raises(ValueError, match="6 rows, which is no multiple of the 4"):
        load_policy("transport-gate").predict(np.zeros((6, 39)))


class SeedRecorder(Policy):
    def begin(self, envs, seeds, shape):
        self.seeds = seeds.tolist()

    def act(self, observations):
        return np.zeros(observations.shape[:2], int)


def test_stateful_policy_rejects_a_restart_of_part_of_its_env():
    policy = SeedRecorder()
    policy.predict(np.zeros((8, 32)))
    with pytest.raises(ValueError, match="from the first call on"):
        policy.predict(np.zeros((8, 32)), episode_start=np.arange(8) < 4)


@pytest.mark.parametrize("base", [Policy, ProgramPolicy, Expert])
def test_user_code_receives_only_the_hash_of_the_world_seed(base):
    class Subclass(SeedRecorder, base):
        pass

    policy = Subclass([{"tree": "STOP"}]) if base is ProgramPolicy else Subclass()
    evaluate(policy, seeds=SEEDS, max_cycles=1)
    assert policy.seeds == [*map(hash_seed, SEEDS)]
    assert all(2**30 <= seed < 2**31 for seed in policy.seeds)


def test_built_in_policies_receive_the_world_seed():
    names = ["transport", "scripted", "random", "expert", "planner"]
    assert all(find_policy(name).receives_world_seed for name in names)
