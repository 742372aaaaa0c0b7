"""`evaluate` on users' envs: whole episodes, each of which depends only on its seed."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from teamgp.experiments import evaluate
from teamgp.experiments.scoring import env_scores
from teamgp.gp_agents import evolve

SMALL_RUN = {"population": 6, "generations": 1, "cases": 1, "validation_cases": 1, "jobs": 1}


class CountingEnv(gymnasium.Env):
    """Pays 1 in each of `length` steps."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, length=17_520):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.step_count = 0
        return 0, {}

    def step(self, action):
        self.step_count += 1
        return 0, 1.0, False, self.step_count == self.length, {}


@pytest.mark.slow
def test_long_episode_is_played_whole():
    policy = evolve(lambda: CountingEnv(2), "breeding", **SMALL_RUN).policy
    for source in (lambda observation: 0, policy):
        result = evaluate(source, CountingEnv, episodes=1)
        assert (result.mean_return, result.episodes["cut_off"].tolist()) == (17_520, [False])


def test_cut_off_episodes_are_counted_and_shown(monkeypatch):
    monkeypatch.setattr(env_scores, "DEFAULT_MAX_STEPS", 50)
    result = evaluate(lambda observation: 0, lambda: CountingEnv(51), episodes=2)
    assert (result.mean_return, result.summary()["cut_off_rate"]) == (50, 1)
    assert "cut off" in repr(result)
    ended = evaluate(lambda observation: 0, lambda: CountingEnv(50), episodes=2)
    assert not ended.episodes["cut_off"].any()
    assert evaluate(lambda observation: [0.0], "Pendulum-v1", episodes=1).mean_ticks == 200


def balance_pole(observation):
    return int(observation[2] + 0.3 * observation[3] > 0)


class CurriculumWrapper(gymnasium.Wrapper):
    """From its third episode on, it pays a bonus in the last step."""

    episode_count = 0

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        self.episode_count += terminated or truncated
        bonus = (terminated or truncated) and self.episode_count > 2
        return observation, reward + bonus, terminated, truncated, info


@pytest.mark.parametrize("wrapper", [NormalizeObservation, NormalizeReward, CurriculumWrapper])
def test_return_depends_only_on_seed(wrapper):
    def compute_returns(seeds):
        def make_env():
            return wrapper(gymnasium.make("CartPole-v1", max_episode_steps=80))

        return evaluate(balance_pole, make_env, seeds=seeds).episodes["return"].tolist()

    expected = [compute_returns([seed])[0] for seed in range(4)]
    assert compute_returns([0, 1, 2, 3]) == compute_returns([3, 2, 1, 0])[::-1] == expected


def test_stateless_env_is_made_once():
    envs = []

    def make_env():
        envs.append(gymnasium.make("CartPole-v1", max_episode_steps=20))
        return envs[-1]

    evaluate(balance_pole, make_env, episodes=5)
    assert len(envs) == 1


def test_shared_env_with_running_statistics_is_rejected():
    env = NormalizeObservation(gymnasium.make("CartPole-v1", max_episode_steps=20))
    with pytest.raises(ValueError, match=r"NormalizeObservation.*makes a new env"):
        evaluate(balance_pole, lambda: env, episodes=2)
    env.update_running_mean = False
    assert evaluate(balance_pole, lambda: env, episodes=2).mean_ticks > 1


@pytest.mark.parametrize("wrapper", [NormalizeObservation, NormalizeReward])
def test_evolve_rejects_running_statistics(wrapper):
    def make_env():
        return gymnasium.wrappers.TimeLimit(wrapper(gymnasium.make("CartPole-v1")), 9)

    with pytest.raises(ValueError, match=f"{wrapper.__name__} keeps.*standardizes the inputs"):
        evolve(make_env, **SMALL_RUN)


def test_zero_dimensional_discrete_action_becomes_scalar():
    class Learner:
        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            return np.array(1), None

    expected = evaluate(lambda state: 1, "FrozenLake-v1", episodes=3).mean_ticks
    assert evaluate(Learner(), "FrozenLake-v1", episodes=3).mean_ticks == expected

    class NestedEnv(CountingEnv):
        action_space = spaces.Dict(move=spaces.Tuple([spaces.Discrete(2)]))

        def step(self, action):
            return 0, {1: 5.0}[action["move"][0]], True, False, {}

    assert evaluate(lambda state: {"move": (np.array(1),)}, NestedEnv, episodes=1).mean_return == 5
