"""Scoring with several tables, and on lists of levels whose spaces differ."""

import numpy as np
import pytest
from gymnasium.vector import VectorWrapper
from pettingzoo.utils.wrappers import BaseParallelWrapper

from teamgp.envs.table_transport_v0 import parallel_env
from teamgp.experiments import cross_play, evaluate
from teamgp.experiments.scoring.evaluation import make_comparison_tables

# Moving east, the robot delivers the first table and never reaches the second.
TWO_TABLES = {"layout": "RT....G\n.......\n.......\nT......", "reach": 1, "max_cycles": 9}
LEVELS = [{"n_robots": 2}, "scout", "warehouse"]
LIST_OPTIONS = {"level": LEVELS, "state": "compact", "max_cycles": 40, "episodes": 9}
EAST = 3


def move_east(observations):
    return dict.fromkeys(observations, EAST)


class EastLearner:
    def predict(self, observation):
        return np.full(len(observation), EAST)


def record_steps(wrapper_class, steps):
    class Recorder(wrapper_class):
        def step(self, actions):
            steps.append(self.env.step(actions))
            return steps[-1]

    return Recorder


def test_partial_delivery_is_scored_and_pays_the_sparse_reward():
    single_steps, vector_steps = [], []
    results = [
        evaluate(policy, episodes=1, **options, **TWO_TABLES)
        for policy, options in [
            (move_east, {"wrap": record_steps(BaseParallelWrapper, single_steps)}),
            (EastLearner(), {"wrap_vector": record_steps(VectorWrapper, vector_steps)}),
        ]
    ]
    results.append(evaluate(move_east, lambda: parallel_env(**TWO_TABLES), episodes=1))
    for result in results:
        assert (result.success_rate, result.summary()["mean_delivered_fraction"]) == (0, 0.5)
    assert "tables delivered 50.0%" in repr(results[0])
    env = parallel_env(reward="sparse", **TWO_TABLES)
    observations, _ = env.reset(seed=0)
    expected = [env.step(move_east(observations))[1]["robot_0"] for _ in range(9)]
    assert [step[1]["robot_0"] for step in single_steps] == pytest.approx(expected)
    assert [step[1][0] for step in vector_steps] == pytest.approx(expected)


@pytest.mark.parametrize("policy", ["expert", EastLearner(), [EastLearner()] * 8])
def test_each_entry_scores_as_its_level_does_alone(policy):
    result = evaluate(policy, **LIST_OPTIONS)
    assert [entry["level"] for entry in result.summary()["entries"]] == [
        "paper, n_robots=2, max_cycles=40",
        "scout, max_cycles=40",
        "warehouse, max_cycles=40",
    ]
    assert len(make_comparison_tables([result])[1].rows) == 3
    single_policy = policy[0] if isinstance(policy, list) else policy
    for entry in result.entries.values():
        alone = evaluate(single_policy, seeds=entry.seeds, **entry.settings)
        assert {difference.value for difference in entry.minus(alone).values()} == {0}


def test_result_records_a_rule_that_a_keyword_disables():
    result = evaluate("random", level="recruit", sender_offsets=False, max_cycles=1, episodes=1)
    assert result.level_label == "recruit, max_cycles=1, sender_offsets=False"
    assert not parallel_env(**result.summary()["settings"]).settings.sender_offsets


def test_cross_play_tests_only_robots_that_are_present():
    presence = []

    class Learner:
        def predict(self, observation, episode_start):
            presence.extend(observation[episode_start].any(axis=1))
            return np.full(len(observation), EAST), None

    result = cross_play({"east": Learner()}, ["random"], **LIST_OPTIONS)
    assert len(result.results["east"]["random"].entries) == 3
    assert presence[8 * 9 :] == [True] * 9  # after self-play, in which it has all 8 rows


def test_wrappers_get_the_agent_mask_but_not_the_level():
    steps = []
    evaluate(EastLearner(), wrap_vector=record_steps(VectorWrapper, steps), **LIST_OPTIONS)
    assert {key.lstrip("_") for key in steps[0][4]} == {"collided", "agent_mask"}


@pytest.mark.parametrize("read", [lambda env: env.get_state(), lambda env: env.world_seeds])
def test_reading_the_state_or_seeds_is_privileged(read):
    class Reader(VectorWrapper):
        def step(self, actions):
            read(self.unwrapped)
            return self.env.step(actions)

    assert evaluate(EastLearner(), wrap_vector=Reader, episodes=1, max_cycles=1).privileged


@pytest.mark.parametrize("method", ["set_state", "set_layouts", "set_weights"])
def test_wrapper_cannot_change_the_worlds(method):
    with pytest.raises(RuntimeError, match="would change the test worlds"):
        evaluate(EastLearner(), wrap_vector=lambda env: getattr(env, method)([1]), episodes=1)


@pytest.mark.rl
def test_vec_env_masks_absent_robots():
    from teamgp.experiments.sb3 import TransportVecEnv

    envs = TransportVecEnv(
        8, level=[{"n_robots": 2}, "paper"], state="compact", max_cycles=1, seed=0
    )
    is_present = envs.reset().any(axis=1)
    _, rewards, _, infos = envs.step(np.zeros(32, int))
    assert not is_present.all()
    assert [info["agent_mask"] for info in infos] == is_present.tolist() == (rewards != 0).tolist()
