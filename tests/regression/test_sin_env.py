import copy
import json
import pickle
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

from teamgp.gp_agents import load_policy

ID = "teamgp.envs:teamgp/SinRegression-v0"
FIXTURES = Path(__file__).parents[1] / "fixtures"


def make_env(**settings):
    return gymnasium.make(ID, **settings).unwrapped


@pytest.mark.parametrize("settings", [{}, {"n_points": 1, "sampling": "random"}])
def test_gymnasium_env_checker_passes(settings, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    check_env(make_env(**settings))


@pytest.mark.rl
def test_sb3_env_checker_passes():
    pytest.importorskip("stable_baselines3.common.env_checker").check_env(make_env())


def test_predictions_are_scored_unclipped_and_unrounded():
    env = make_env()
    points, _ = env.reset()
    assert points.tolist() == np.linspace(-2 * np.pi, 2 * np.pi, 40).tolist()
    assert env.step(np.sin(points))[1:4] == (0.0, True, False)
    for error in (1e-12, 5.0, 1e200):
        env.reset()
        expected = pytest.approx(-error * 40**0.5, rel=1e-3, abs=0)
        assert env.step(np.sin(points) + error)[1] == expected


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (np.full(40, np.nan), "NaN or infinity"),
        (np.full(40, np.inf), "NaN or infinity"),
        (np.zeros((40, 1)), r"shape \(40,\)"),
        (0.0, r"shape \(40,\)"),
        (["a"] * 40, "real numbers"),
        (np.zeros(40, complex), "real numbers"),
    ],
)
def test_invalid_action_raises_and_episode_continues(action, message):
    env = make_env()
    env.reset()
    with pytest.raises((ValueError, TypeError), match=message):
        env.step(action)
    assert env.step(np.zeros(40))[2]
    with pytest.raises(ResetNeeded):
        env.step(np.zeros(40))


@pytest.mark.parametrize(
    "settings",
    [{"n_points": 0}, {"n_points": 10**9}, {"sampling": "even"}, {"low": 7}, {"high": np.nan}],
)
def test_invalid_settings_are_rejected_by_name(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        make_env(**settings)


def test_copy_continues_identically_after_rendering():
    env = make_env(sampling="random", render_mode="rgb_array")
    env.reset(seed=3)
    before = env.render()
    others = copy.deepcopy(env), pickle.loads(pickle.dumps(env))
    reward = env.step(np.zeros(40))[1]
    assert (env.render() != before).any()
    following = env.reset()[0].tolist()
    for other in others:
        assert other.step(np.zeros(40))[1] == reward
        assert other.reset()[0].tolist() == following


@pytest.mark.parametrize("mode", [AutoresetMode.SAME_STEP, AutoresetMode.NEXT_STEP])
def test_vector_env_agrees_with_single_envs(mode):
    native = gymnasium.make_vec(ID, 3, sampling="random", autoreset_mode=mode)
    singles = gymnasium.make_vec(ID, 3, "sync", {"autoreset_mode": mode}, sampling="random")
    np.testing.assert_equal(native.reset(seed=[4, 5, 6]), singles.reset(seed=[4, 5, 6]))
    for actions in np.random.default_rng(0).normal(size=(4, 3, 40)):
        native_result, sync_result = native.step(actions), singles.step(actions)
        np.testing.assert_equal(native_result[:4], sync_result[:4])
        np.testing.assert_equal(
            *([*result[4].get("final_obs", [])] for result in (native_result, sync_result))
        )


def test_by_default_every_vector_step_is_scored_and_copies_differ():
    envs = gymnasium.make_vec(ID, 2, sampling="random")
    points = np.vstack([envs.reset(seed=0)[0], envs.reset(seed=1)[0]])
    assert len(np.unique(points)) == points.size
    assert all((envs.step(np.zeros((2, 40)))[1] < 0).all() for _ in range(3))


def test_pinned_trajectory_and_format_1_file():
    pinned = json.loads((FIXTURES / "sin-regression-v0.json").read_text())
    env, policy = make_env(**pinned["settings"]), load_policy(FIXTURES / "regression-format-1.toml")
    for index, episode in enumerate(pinned["episodes"]):
        points, _ = env.reset(seed=None if index else pinned["seed"])
        assert points.tolist() == episode["points"]
        assert policy(points).tolist() == episode["predictions"]
        assert env.step(policy(points))[1] == pytest.approx(episode["reward"], rel=1e-12)


@pytest.mark.parametrize("mode", ["Disabled", "NextStep", "SameStep"])
def test_reset_mask_resets_only_those_copies(mode):
    envs = gymnasium.make_vec(
        "teamgp/SinRegression-v0", 2, sampling="random", autoreset_mode=mode, max_episode_steps=3
    )
    envs.reset(seed=[1, 2])
    before = envs.step(np.zeros((2, 40)))[0]
    points, _ = envs.reset(options={"reset_mask": np.array([True, False])})
    assert (points != before).any(axis=1).tolist() == [True, False]
    if mode == "Disabled":
        with pytest.raises(gymnasium.error.ResetNeeded, match="env 1 is over"):
            envs.step(np.zeros((2, 40)))
    else:
        assert envs.step(np.zeros((2, 40)))[2].tolist() == [True, mode == "SameStep"]


def test_observations_can_be_normalised_under_next_step_autoreset():
    envs = gymnasium.make_vec("teamgp/SinRegression-v0", 8, autoreset_mode="NextStep")
    envs = gymnasium.wrappers.vector.NormalizeObservation(envs)
    envs.reset(seed=0)
    assert envs.step(np.zeros((8, 40)))[2].all()


def test_setting_among_reset_options_is_rejected():
    for make in (gymnasium.make, gymnasium.make_vec):
        with pytest.raises(ValueError, match="cannot change 'n_points'"):
            make("teamgp/SinRegression-v0").reset(options={"n_points": 3})
