"""Baselines, the lower bound, intervals, and the protocol for each kind of policy."""

import numpy as np
import pytest
from scipy import stats

from teamgp.envs.table_transport_v0 import LEVELS
from teamgp.experiments import evaluate, find_policy
from teamgp.experiments.scoring import statistics
from teamgp.gp_agents import load_policy


@pytest.mark.parametrize("level", [name for name in LEVELS if LEVELS[name].n_tables == 1])
def test_planner_delivers_and_respects_lower_bound(level):
    result = evaluate("planner", level=level)
    assert result.success_rate >= (0.995 if level == "squeeze" else 0.999)
    assert result.episodes["ticks_over_bound"].min() == 0
    assert result.summary()["privileged"]


def test_lower_bound_avoids_obstacles():
    layout = "R#...T.#G\n.#.....#.\n........."
    assert evaluate("random", episodes=1, layout=layout).episodes["lower_bound"] == [4 + 3]


def test_scripted_outperforms_random():
    rates = [evaluate(name, episodes=200).success_rate for name in ("random", "scripted")]
    assert rates[0] == 0
    assert rates[1] > 0.9


@pytest.mark.parametrize("name", ["scripted", "random"])
def test_function_and_predictor_match_wrapped_policy(name):
    policy = find_policy(name)

    def function(observations):
        return policy(observations)

    class Joint:
        observation_space = np.empty((4, 32))

        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            if episode_start.all():
                policy.reset(seed=range(12))
            return policy.predict(observation, state, episode_start)

    world_seeds = iter(range(12))  # `reset` receives only their hashes
    function.reset = lambda: policy.reset(seed=next(world_seeds))
    direct, *wrapped = (evaluate(source, seeds=range(12)) for source in (name, function, Joint()))
    for result in wrapped:
        np.testing.assert_equal(result.episodes, direct.episodes)


def test_predictor_receives_one_row_per_robot():
    class IdleLearner:
        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            assert (observation.shape, deterministic) == ((12, 32), True)
            return np.zeros(12, np.int64), None

    result = evaluate(IdleLearner(), episodes=3, deterministic=True, reward="sparse")
    assert (result.policy, result.mean_ticks) == ("IdleLearner", 200)
    assert result.mean_return == pytest.approx(-2)


def test_invalid_action_error_names_policy_seed_and_tick():
    calls = iter(range(1000))

    def act_invalidly(observations):
        return dict.fromkeys(observations, 9 if next(calls) == 205 else 0)

    class InvalidLearner:
        def predict(self, observation, state=0, **_):
            return 11 * (np.arange(len(observation)) == 9) * (state == 3), (state or 0) + 1

    with pytest.raises(ValueError, match=r"'act_invalidly' .* seed 1000001 at tick 5: .* not 9"):
        evaluate(act_invalidly, episodes=3)
    with pytest.raises(ValueError, match=r"'InvalidLearner' .* seed 1000002 at tick 3: .* not 11"):
        evaluate(InvalidLearner(), episodes=3)
    with pytest.raises(ValueError, match=r"'<lambda>' .* seed 1000000 at tick 0"):
        evaluate(lambda observation: 2, "CartPole-v1")


def test_minus_matches_paired_t_interval():
    better, worse = (evaluate(name, episodes=300) for name in ("transport", "scripted"))
    expected = stats.ttest_rel(better.episodes["ticks"], worse.episodes["ticks"])
    assert better.minus(worse)["ticks"][1:] == pytest.approx(expected.confidence_interval())
    assert better.summary(worse)["difference"]["mean_ticks_interval"][1] < 0
    with pytest.raises(ValueError, match="same task, settings and seeds"):
        better.minus(evaluate("scripted", episodes=300, level="tight"))


def test_intervals_agree_with_scipy():
    a, b = [1, 2, 4, 9], [3, 3, 4]
    welch = stats.ttest_ind(a, b, equal_var=False).confidence_interval()
    assert statistics.estimate_difference(a, b)[1:] == pytest.approx(welch)
    for count in range(11):
        wilson = stats.binomtest(count, 10).proportion_ci(method="wilson")
        assert statistics.estimate_rate(np.arange(10) < count)[1:] == pytest.approx(wilson)


def test_sin_scores_grid_interpolation_and_extrapolation():
    assert set(evaluate(np.sin, "sin").errors.values()) == {0}
    errors = evaluate(lambda x: np.sin(x) + 3 * (abs(x) > 2 * np.pi), "sin").errors
    assert (errors["error"], errors["rmse_between"]) == (0, 0)
    assert errors["rmse_outside"] == pytest.approx(3)
    assert errors["rmse_outside_clipped"] == pytest.approx(1.5**0.5)
    with pytest.raises(ValueError, match="policy for sin, not for transport"):
        evaluate(load_policy("sin"), "transport")


@pytest.mark.parametrize("level", LEVELS)
def test_bundled_controller_delivers_on_its_level(level):
    policy = load_policy("transport" if level == "paper" else f"transport-{level}")
    min_success_rate = {"rooms": 0.8, "expedition": 0.6, "squeeze": 0.96}.get(level, 0.98)
    assert evaluate(policy).success_rate >= min_success_rate
    assert policy.size == policy.simplified().size
