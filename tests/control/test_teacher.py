"""`evolve(env, teacher=...)`: imitation, its errors, and `--teacher`."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from teamgp.experiments import evaluate
from teamgp.experiments.runs import load_teacher
from teamgp.gp_agents import evolve

SMALL = {"population": 10, "cases": 3, "validation_cases": 4, "pruning_share": 0, "jobs": 1}


class Matching(gymnasium.Env):
    """Rewards only actions close to `teacher`'s, which random search does not find."""

    observation_space = spaces.Box(-100, 100, (2,), float)

    def __init__(self, action_space, teacher):
        self.action_space, self.teacher, self.step_count = action_space, teacher, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return self.draw_observation(), {}

    def draw_observation(self):
        self.observation = self.np_random.uniform(-1, 1, 2) * [1, 100]
        return self.observation

    def step(self, action):
        pair = action, self.teacher(self.observation)
        is_close = np.allclose(*(spaces.flatten(self.action_space, a) for a in pair), atol=0.02)
        self.step_count += 1
        return self.draw_observation(), float(is_close), False, self.step_count == 20, {}


def compute_force(observation):
    return np.float32([np.clip(2 + 4 * observation[0] - 0.01 * observation[1], 0, 4)])


def choose_option(observation):
    return 5 + int(np.argmax([observation[0], 0.01 * observation[1], 0]))


TEACHERS = {
    "box": (spaces.Box(0, 4, (1,)), compute_force),
    "discrete": (spaces.Discrete(3, start=5), choose_option),
    "bits": (spaces.MultiBinary(2), lambda x: np.int8(x > [0.5, -20])),
    "dict": (
        spaces.Dict(force=spaces.Box(0, 4, (1,)), option=spaces.Discrete(3, start=5)),
        lambda x: {"force": compute_force(x), "option": choose_option(x)},
    ),
}


@pytest.mark.parametrize("name", TEACHERS)
def test_first_generation_imitates_the_teacher(name):
    space, teacher = TEACHERS[name]
    run = evolve(lambda: Matching(space, teacher), teacher=teacher, generations=1, **SMALL)
    assert run.teacher_return == 20
    assert "(teacher 20)" in repr(run)
    assert evaluate(run.policy, run.task, episodes=10).mean_return > 18


def test_teacher_works_with_ordered_options_and_memory():
    def choose_quantity(observation):
        return int(np.clip(np.rint(4 + 5 * observation[0]), 1, 7))

    def make_env():
        return Matching(spaces.Discrete(7, start=1), choose_quantity)

    run = evolve(make_env, teacher=choose_quantity, ordered=True, memory=1, generations=1, **SMALL)
    assert -run.fitness > 17


def test_teacher_labels_the_students_states_and_its_steps_count_as_work():
    actions, labels = [], []

    class Recording(gymnasium.Wrapper):
        def step(self, action):
            actions.append(action)
            return self.env.step(action)

    def alternate(observation):
        labels.append((len(actions), len(labels) % 2))
        return labels[-1][1]

    options = SMALL | {"generations": 1, "max_work": 5000}
    run = evolve(lambda: Recording(gymnasium.make("CartPole-v1")), teacher=alternate, **options)
    assert any(actions[index] != label for index, label in labels)
    assert len(labels) < run.history[-1]["work"] <= len(actions) <= 5000


def test_masked_options_do_not_count_against_an_action():
    class Masked(Matching):
        def get_info(self):
            return {"action_mask": np.int8([1, 1, abs(self.observation[0]) < 0.3])}

        def reset(self, **keywords):
            return super().reset(**keywords)[0], self.get_info()

        def step(self, action):
            return *super().step(action)[:4], self.get_info()

    def choose(observation):
        return 2 if abs(observation[0]) < 0.3 else int(observation[1] > 0)

    run = evolve(lambda: Masked(spaces.Discrete(3), choose), teacher=choose, generations=1, **SMALL)
    assert -run.fitness > 19


def test_run_resumes_without_its_teacher(tmp_path):
    space, teacher = TEACHERS["box"]

    def make_env():
        return Matching(space, teacher)

    evolve(make_env, teacher=teacher, generations=1, out=tmp_path, **SMALL)
    resumed = evolve(make_env, generations=2, out=tmp_path, resume=True, jobs=1)
    full_run = evolve(make_env, teacher=teacher, generations=2, **SMALL)
    assert (resumed.history, resumed.teacher_return) == (full_run.history, 20)


@pytest.mark.parametrize(
    ("teacher", "options", "cause"),
    [
        (lambda _: 7, {}, r"as the teacher, 7 is not in .* Discrete\(2\)"),
        (lambda _: 1 / 0, {}, "raised by the teacher"),
        (SimpleNamespace(predict=max, action_space=spaces.Discrete(4)), {}, r"space Discrete\(4\)"),
        (SimpleNamespace(predict=max, observation_space=spaces.Box(0, 1, (8,))), {}, r"shape \(8,"),
        (3, {}, "a policy must be"),
        (lambda _: 0, {"preset": "breeding"}, "tuning=True"),
        (lambda _: 0, {"task": "transport"}, "teacher is for an env"),
    ],
)
def test_unsuitable_teacher_is_rejected_before_the_run(tmp_path, teacher, options, cause):
    with pytest.raises((TypeError, ValueError, ZeroDivisionError), match=cause):
        evolve(**{"task": "CartPole-v1"} | options, teacher=teacher, out=tmp_path, jobs=1)
    assert not list(tmp_path.iterdir())


def test_controller_file_is_a_teacher_only_for_its_spaces(tmp_path):
    options = SMALL | {"generations": 1, "max_work": 4000, "max_steps": 50}
    run = evolve("CartPole-v1", teacher=lambda x: int(x[2] + x[3] > 0), out=tmp_path, **options)
    assert evolve("CartPole-v1", teacher=tmp_path, **options).teacher_return == -run.fitness == 50
    with pytest.raises(ValueError, match="the teacher has the observation shape"):
        evolve("Acrobot-v1", teacher=load_teacher(tmp_path), **options)


@pytest.mark.rl
def test_sb3_file_loads_as_its_policy(tmp_path):
    sb3 = pytest.importorskip("stable_baselines3")
    model = sb3.PPO("MlpPolicy", "Pendulum-v1", use_sde=True, seed=0)
    model.save(tmp_path / "teacher.zip")
    policies, rows = (model, load_teacher(tmp_path / "teacher.zip")), np.eye(3, dtype="f")
    assert np.array_equal(*(policy.predict(rows, deterministic=True)[0] for policy in policies))
