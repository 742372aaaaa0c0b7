"""Stable-Baselines3 with our VecEnv and our policies. These need the `rl` extra."""

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TransformObservation, vector

from teamgp.envs.table_transport_v0 import vector_env
from teamgp.experiments import evaluate, scripted

pytestmark = pytest.mark.rl


def test_vec_env_is_seeded_and_reports_truncation():
    from teamgp.experiments.sb3 import TransportVecEnv

    envs, reference = TransportVecEnv(2, max_cycles=1), vector_env(2, max_cycles=1)
    envs.seed(5)
    assert np.array_equal(envs.reset(), reference.reset(seed=5)[0].reshape(8, 32))
    observations, rewards, dones, infos = envs.step(np.arange(8))
    final, expected, *_ = reference.step(np.arange(8).reshape(2, 4))
    assert np.array_equal([info["terminal_observation"] for info in infos], final.reshape(8, 32))
    assert rewards == pytest.approx(expected.repeat(4))
    assert dones.all()
    assert all(info["TimeLimit.truncated"] for info in infos)
    assert np.array_equal(observations, reference.reset()[0].reshape(8, 32))


def test_delivery_is_not_truncation():
    from teamgp.experiments.sb3 import TransportVecEnv

    envs = TransportVecEnv(1, layout="TRG", max_cycles=1)
    envs.reset()
    (info,) = envs.step(np.array([0]))[3]
    assert (info["is_success"], info["TimeLimit.truncated"]) == (True, False)


@pytest.mark.filterwarnings("ignore:Evaluation environment is not wrapped")
def test_evaluate_policy_accepts_controllers():
    from stable_baselines3.common.evaluation import evaluate_policy

    from teamgp.experiments.sb3 import TransportVecEnv

    joint = gymnasium.make("teamgp/TableTransport-v0")
    joint.reset(seed=0)
    for env in (TransportVecEnv(4, seed=0), joint):
        assert evaluate_policy(scripted(), env, n_eval_episodes=32)[0] > 2


def test_seeded_training_is_reproducible():
    from stable_baselines3 import PPO

    from teamgp.experiments.sb3 import TransportVecEnv

    def train_and_score():
        model = PPO("MlpPolicy", TransportVecEnv(4), n_steps=16, seed=1, device="cpu").learn(512)
        return [evaluate(model, episodes=5).mean_return for _ in range(2)]

    assert len({*train_and_score(), *train_and_score()}) == 1


def test_attributes_are_per_robot():
    from teamgp.experiments.sb3 import TransportVecEnv

    envs = TransportVecEnv(2, seed=0)
    assert [space.shape for space in envs.get_attr("observation_space")] == [(32,)] * 8
    assert envs.metadata["render_fps"] == 8
    envs.reset()
    envs.set_attr("max_cycles", 3)
    assert [envs.step(np.zeros(8, int))[2].all() for _ in range(6)] == [False, False, True] * 2
    envs.set_attr("note", "mine", indices=[5])
    assert (envs.get_attr("note", 5), envs.has_attr("note")) == (["mine"], False)
    assert envs.env_method("snapshot", indices=[4])[0].goal == envs.transport_env.snapshot(1).goal
    with pytest.raises(ValueError, match="cannot change 'reach'"):
        envs.set_attr("reach", 1)
    with pytest.raises(ValueError, match="all envs at once"):
        envs.set_attr("max_cycles", 9, indices=[0])
    envs.set_options({"n_obstacles": 3})
    with pytest.raises(ValueError, match="cannot change 'n_obstacles'"):
        envs.reset()


@pytest.mark.parametrize("task", ["transport", "CartPole-v1"])
def test_evaluate_applies_frozen_vec_normalize_statistics(task):
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    from teamgp.experiments.sb3 import TransportVecEnv

    env = VecNormalize(TransportVecEnv(2) if task == "transport" else make_vec_env(task, 8))
    model = PPO("MlpPolicy", env, n_steps=8, seed=0, device="cpu").learn(128)

    class Learner:
        def __init__(self, transform):
            self.transform = transform

        def predict(self, observation, deterministic):
            return model.predict(self.transform(observation), deterministic=deterministic)

    sample_count = env.obs_rms.count
    actual, normalized, raw = (
        evaluate(policy, task, episodes=3, deterministic=True).episodes["return"].tolist()
        for policy in (model, Learner(env.normalize_obs), Learner(np.asarray))
    )
    assert actual == normalized != raw

    def normalize(inner):
        if task == "transport":
            return vector.TransformObservation(inner, env.normalize_obs)
        return TransformObservation(inner, env.normalize_obs, None)

    key = "wrap_vector" if task == "transport" else "wrap"
    for wrap in (normalize, lambda inner: inner):
        result = evaluate(model, task, episodes=3, deterministic=True, **{key: wrap})
        assert result.episodes["return"].tolist() == normalized
    if task != "transport":
        result = evaluate(
            model, lambda: normalize(gymnasium.make(task)), episodes=3, deterministic=True
        )
        assert result.episodes["return"].tolist() == normalized
    assert env.obs_rms.count == sample_count


def test_vec_normalize_is_applied_once_after_frame_stacking():
    import supersuit
    from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

    from teamgp.experiments.sb3 import TransportVecEnv

    normalizer, inputs = VecNormalize(VecFrameStack(TransportVecEnv(2), 2), clip_obs=3), []
    normalizer.reset()

    class Model:
        def get_vec_normalize_env(self):
            return normalizer

        def predict(self, observation):
            inputs.append(observation)
            return np.zeros(len(observation), int)

    def stack(env):
        return supersuit.frame_stack_v1(env, 2)

    def transform(function):
        return lambda env: supersuit.observation_lambda_v0(
            stack(env), lambda observation, _: function(observation), lambda space: space
        )

    for wrap in (stack, transform(normalizer.normalize_obs)):
        evaluate(Model(), wrap=wrap, episodes=2, max_cycles=1)
    np.testing.assert_allclose(inputs[:2], inputs[2:])
    with pytest.raises(ValueError, match="unknown whether they apply those statistics"):
        evaluate(Model(), wrap=transform(np.tanh), episodes=1)


def test_saved_model_error_shows_how_to_load_it(tmp_path):
    from stable_baselines3 import PPO

    PPO("MlpPolicy", "CartPole-v1", device="cpu").save(tmp_path / "teacher.zip")
    with pytest.raises(ValueError, match=r"SB3.*evaluate\(PPO.load\(.*teacher.zip"):
        evaluate(tmp_path / "teacher.zip")


def test_vec_env_supports_signals_dicts_and_individual_rewards():
    from stable_baselines3 import PPO

    from teamgp.experiments.sb3 import TransportVecEnv

    settings = {"level": ["expedition"], "view": 2, "observation": "dict", "reward": "individual"}
    settings["max_cycles"] = 1
    envs, reference = TransportVecEnv(2, seed=5, **settings), vector_env(2, **settings)
    envs.reset(), reference.reset(seed=5)
    actions = np.stack([np.arange(8), np.arange(8)], axis=1)
    _, rewards, _, infos = envs.step(actions)
    final, expected, *_, vector_infos = reference.step(actions.reshape(2, 4, 2))
    assert rewards == pytest.approx(expected.ravel())
    assert [info["collided"] for info in infos] == vector_infos["collided"].ravel().tolist()
    np.testing.assert_equal(infos[6]["terminal_observation"], {k: final[k][1, 2] for k in final})
    assert PPO("MultiInputPolicy", envs, n_steps=8, device="cpu").learn(64).num_timesteps == 64
