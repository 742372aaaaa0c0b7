"""What a policy may see under `evaluate` and `cross_play`, and how wrappers are applied."""

import gymnasium
import numpy as np
import pytest
import supersuit
from gymnasium.vector import VectorWrapper
from gymnasium.wrappers import vector
from pettingzoo.utils import BaseParallelWrapper

from teamgp.core.streams import TEST_SEEDS
from teamgp.envs.table_transport_v0 import parallel_env
from teamgp.experiments import cross_play, evaluate, find_policy
from teamgp.experiments.watch import watch
from teamgp.gp_agents import Policy, load_policy

ONE_COLLISION = "R.......\n....T..G\n.......R"


class IdleLearner:
    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        return np.zeros(len(observation), int), None


def move_north(observations):
    return dict.fromkeys(observations, 1)


@pytest.mark.parametrize("kind", ["function", "learner", "subclass", "team"])
def test_user_policy_receives_repeatable_hash_of_world_seed(kind):
    received = []

    def function(observations):
        return move_north(observations)

    class Subclass(Policy):
        def start_episode(self, env, seed):
            received.extend(np.ravel(seed).tolist())
            super().start_episode(env, seed)

        def begin(self, envs, seeds, shape):
            received.extend(seeds.tolist())

        def act(self, observations):
            return np.zeros(observations.shape[:2], int)

    learner = IdleLearner()
    function.reset = learner.reset = lambda seed: received.append(seed)
    team = [function, learner, Subclass(), "scripted"]
    policy = {"function": function, "learner": learner, "subclass": Subclass(), "team": team}[kind]
    for _ in range(2):
        evaluate(policy, episodes=2, max_cycles=1)
    seeds = [seed for seed in received if seed is not None]
    assert seeds
    assert set(seeds).isdisjoint(TEST_SEEDS)
    assert seeds[: len(seeds) // 2] == seeds[len(seeds) // 2 :]


@pytest.mark.parametrize("reward", ["dense", "individual", "sparse"])
@pytest.mark.parametrize(
    ("keyword", "base"), [("wrap", BaseParallelWrapper), ("wrap_vector", VectorWrapper)]
)
def test_wrappers_receive_only_sparse_reward_and_collided(keyword, base, reward):
    rewards, info_keys = set(), set()

    class Recorder(base):
        def step(self, actions):
            _, step_rewards, _, _, infos = outcome = self.env.step(actions)
            rewards.update(step_rewards.values() if keyword == "wrap" else step_rewards.flat)
            info_keys.update(infos.get("robot_0", infos))
            return outcome

    result = evaluate("transport", episodes=2, reward=reward, **{keyword: Recorder})
    assert rewards == {-0.01, 0.99}
    assert info_keys - {"_collided"} == {"collided"}
    expected = evaluate("transport", episodes=2, reward=reward)
    assert result.episodes["return"] == pytest.approx(expected.episodes["return"])


def test_info_holds_only_own_collision():
    received = []

    def listen(observations, infos):
        received.append(infos)
        return dict.fromkeys(observations, 0)

    result = evaluate([move_north, listen], layout=ONE_COLLISION, episodes=1, max_cycles=3)
    assert result.episodes["collisions"] == [3]
    assert received == [{"robot_1": {"collided": False}}] * 3


def test_wrapper_that_reads_state_makes_result_privileged():
    class StateReader(BaseParallelWrapper):
        def step(self, actions):
            self.env.state()
            return self.env.step(actions)

    assert evaluate(move_north, wrap=StateReader, episodes=1, max_cycles=2).privileged
    assert not evaluate(move_north, wrap=BaseParallelWrapper, episodes=1, max_cycles=2).privileged


def test_wrapper_that_drops_seed_is_rejected():
    class Unseeded(BaseParallelWrapper):
        def reset(self, seed=None, options=None):
            return self.env.reset()

    with pytest.raises(ValueError, match="seed=None instead of 1000000"):
        evaluate(move_north, wrap=Unseeded, episodes=1, max_cycles=2)


@pytest.mark.parametrize(
    ("keyword", "base"), [("wrap", BaseParallelWrapper), ("wrap_vector", VectorWrapper)]
)
def test_each_wrapper_is_closed(keyword, base):
    events = []

    class Recorder(base):
        def __init__(self, env):
            super().__init__(env)
            events.append("open")

        def close(self):
            super().close()
            events.append("close")

    evaluate(IdleLearner(), episodes=2, max_cycles=2, **{keyword: Recorder})
    assert events == ["open", "close"] * (2 if keyword == "wrap" else 1)


@pytest.mark.parametrize(
    "options",
    [
        {"wrap": lambda env: supersuit.frame_skip_v0(env, 4)},
        {"wrap_vector": vector.DictInfoToList},
    ],
)
def test_ticks_are_counted_beneath_wrappers(options):
    result = evaluate(IdleLearner(), episodes=2, max_cycles=10, reward="sparse", **options)
    assert (result.mean_ticks, result.mean_return) == (10, pytest.approx(-0.1))


def test_wrap_vector_error_names_expected_shape():
    with pytest.raises(ValueError, match=r"wrap_vector .* \(2, 128\), but \(2, 4, ...\)"):
        evaluate(IdleLearner(), wrap_vector=vector.FlattenObservation, episodes=2)


class SignLearner:
    def predict(self, observation, **_):
        return np.where(observation[:, 24] > 0.1, 3, 7), None


@pytest.mark.parametrize(
    ("policy", "options"),
    [
        (SignLearner(), {"wrap_vector": vector.NormalizeObservation, "max_cycles": 20}),
        (move_north, {"wrap": lambda env: supersuit.sticky_actions_v0(env, 0.5), "max_cycles": 9}),
        (
            lambda observation: int(observation[2] + observation[3] > 0.3),
            {"task": "CartPole-v1", "wrap": gymnasium.wrappers.NormalizeObservation},
        ),
    ],
)
def test_return_in_stateful_wrapper_depends_only_on_seed(policy, options):
    together = evaluate(policy, seeds=range(3), **options).episodes["return"].tolist()
    assert together == [evaluate(policy, seeds=[s], **options).mean_return for s in range(3)]


def test_summary_records_seeds_wrappers_and_version():
    def wrap(env):
        return supersuit.frame_stack_v1(supersuit.sticky_actions_v0(env, 0.5), 3)

    summary = evaluate(move_north, wrap=wrap, episodes=2, max_cycles=2).summary()
    assert summary["seeds"] == "1000000..1000001"
    assert summary["version"][0].isdigit()
    sticky, stack = summary["wrappers"]
    assert sticky == "StickyActionsModifier(repeat_action_probability=0.5)"
    assert "stack_size=3" in stack
    seed_lists = [1, 5, 9], [9, 1, 5], [1, 6, 9]
    first, shuffled, other = (evaluate("scripted", seeds=s).summary()["seeds"] for s in seed_lists)
    assert first == shuffled != other


@pytest.mark.parametrize("keyword", ["wrap", "wrap_vector"])
@pytest.mark.parametrize(("level", "partner"), [("scout", "expert"), ("paper", "planner")])
def test_cross_play_wraps_only_tested_policy(keyword, level, partner):
    class Negating(Policy):
        def __init__(self, sign):
            self.sign = sign

        def act(self, observations):
            return np.where(self.sign * observations[..., 24] > 0, 3, 7)

    wrappers = {
        "wrap": lambda env: supersuit.observation_lambda_v0(env, lambda x, _: -x, lambda s: s),
        "wrap_vector": lambda env: vector.TransformObservation(env, np.negative),
    }
    options = {"partners": [partner], "level": level, "episodes": 4, "max_cycles": 30}
    wrapped = cross_play({"p": Negating(-1)}, **options, **{keyword: wrappers[keyword]})
    expected = cross_play({"p": Negating(1)}, **options)
    for kind, result in wrapped.results["p"].items():
        np.testing.assert_equal(result.episodes, expected.results["p"][kind].episodes)
        assert result.wrappers == wrapped.results["p"]["itself"].wrappers != ()
        assert result.privileged == (kind == "planner")


def test_cross_play_reports_gain_over_idle_robot_by_role():
    policies = {"idle": IdleLearner(), "expert": "expert"}
    result = cross_play(policies, ["expert"], level="scout", episodes=48)
    idle, expert = (result.gains[name]["expert"] for name in policies)
    assert {scores["efficiency"] for scores in idle.values()} == {(0, 0, 0)}
    assert expert["scout"]["efficiency"].low > expert["non-scout"]["efficiency"].high
    env, is_scout = parallel_env(level="scout"), []
    for index, seed in enumerate(TEST_SEEDS[:48]):
        env.reset(seed=seed)
        is_scout.append(env.snapshot().scouts[index % 4])
    ticks = [result.results[name]["expert"].episodes["ticks"][is_scout] for name in policies]
    assert expert["scout"]["ticks"].value == pytest.approx(np.mean(ticks[1] - ticks[0]))
    labels = [row[0] for row in result.table().rows]
    assert labels[-3:] == ["expert: gain", "expert: gain as scout", "expert: gain as non-scout"]
    assert list(result.summary()[-1]["gain"]) == ["all", "scout", "non-scout"]


@pytest.mark.parametrize(
    ("keyword", "base"), [("wrap", BaseParallelWrapper), ("wrap_vector", VectorWrapper)]
)
def test_watch_applies_protocol_to_wrappers(keyword, base, tmp_path):
    rewards = []

    class Recorder(base):
        def step(self, actions):
            _, step_rewards, *_ = outcome = self.env.step(actions)
            rewards.extend(step_rewards.values() if keyword == "wrap" else step_rewards.flat)
            return outcome

    watch("transport", record=tmp_path / "a.gif", max_cycles=3, **{keyword: Recorder})
    assert set(rewards) == {-0.01}


def test_baseline_name_that_shadows_path_is_rejected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load_policy("transport").save("expert")
    with pytest.raises(ValueError, match=r"\./expert.*builtin:expert"):
        evaluate("expert")
    assert find_policy("./expert").size == load_policy("transport").size
    assert "expert" in cross_play("transport", episodes=1).results["transport"]
