"""The default search: tuned sums, tables, the policy gradient, pruning, budgets and clusters."""

import itertools
import os
import shutil
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from teamgp.experiments import evaluate
from teamgp.gp_agents import EnvPolicy, EnvTask, Phase, evolve, parse_policy, primitive
from teamgp.gp_agents.control.sensitivity import compute_hessian
from teamgp.gp_agents.expressions.simplify import simplify_expression
from teamgp.gp_agents.genome.syntax import format_tree
from teamgp.gp_agents.genome.trees import Forest
from teamgp.gp_agents.optimizers.constant_pruning import zero_constants
from teamgp.gp_agents.optimizers.constants import InputSample
from teamgp.gp_agents.optimizers.env_profile import EnvProfile
from teamgp.gp_agents.optimizers.matrix_adaptation import MatrixAdaptation
from teamgp.gp_agents.optimizers.simulator import PolicyShape
from teamgp.gp_agents.optimizers.tuner import CANDIDATE_COUNT, remove_survival_reward

SMALL = {"population": 20, "cases": 3, "validation_cases": 10, "jobs": 1}


class Guess(gymnasium.Env):
    """Rewards estimating a weighted sum of two of four inputs, whose scales are far apart."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (4,)), spaces.Box(-1, 1, (1,))

    def draw_observation(self):
        self.observation = self.np_random.uniform(-1, 1, 4) * [1e3, 1, 1e-3, 1] + [5e3, 0, 0, 0]
        return self.observation

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.draw_observation(), {}

    def step(self, action):
        target = 4e-4 * (self.observation[0] - 5e3) - 500 * self.observation[2]
        self.steps += 1
        return self.draw_observation(), -abs(action[0] - target), False, self.steps == 10, {}


class Lock(gymnasium.Env):
    """Rewards report sequence of twelve actions. Any other action resets the state."""

    observation_space, action_space = spaces.Discrete(13, start=1), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.state, self.steps = 1, 0
        return self.state, {}

    def step(self, action):
        self.state = self.state + 1 if action == self.state * self.state % 3 else 1
        self.steps += 1
        return self.state, float(self.state == 13), self.state == 13, self.steps == 20, {}


def test_matrix_adaptation_solves_ill_conditioned_quadratic():
    rng, strategy = np.random.default_rng(0), MatrixAdaptation.from_scales(np.ones(4), 0.1)
    strategy.tell(np.ones((CANDIDATE_COUNT, 4)), np.zeros(CANDIDATE_COUNT))
    assert strategy.step_size == 0.2
    for _ in range(150):
        noise = rng.standard_normal((CANDIDATE_COUNT, 4))
        offsets = np.cumsum(strategy.ask(noise) - 2, axis=1) * [1, 10, 100, 1000]
        strategy.tell(noise, (offsets**2).sum(axis=1))
    assert strategy.mean == pytest.approx(2, abs=1e-3)


def test_unscaled_inputs_are_tuned_and_pruned_within_max_work():
    run = evolve(Guess, max_work=50_000, **SMALL)
    assert run.stopped_by == "max_work"
    assert run.history[-1]["work"] <= 50_000
    assert evaluate(run.policy, Guess, episodes=20).mean_return > -0.1  # doing nothing gets -3
    assert run.policy.size < min(row["champion_size"] for row in run.history[2:-1])
    assert [entry.size for entry in run.front] == sorted({entry.size for entry in run.front})


def test_tabular_learner_finds_sparse_reward():
    run = evolve(Lock, generations=4, **SMALL)
    assert evaluate(run.policy, Lock, episodes=1).mean_return == 1
    assert run.policy.size <= 20
    assert "(== state 3.0)" in run.policy.to_toml()
    scope = {}
    exec(run.policy.to_numpy(), scope)
    assert [scope["act"](state) for state in range(1, 13)] == [1, 1, 0] * 4


def test_tabular_learner_obeys_action_masks():
    class Guarded(Lock):
        def get_info(self):
            return {"action_mask": np.array([1, 1, 0], np.int8)}

        def reset(self, *, seed=None, options=None):
            return super().reset()[0], self.get_info()

        def step(self, action):
            assert action != 2
            return *super().step(action)[:4], self.get_info()

    assert evolve(Guarded, generations=4, **SMALL).fitness == -1


def test_policy_gradient_learns_from_noisy_rewards():
    class Noisy(Guess):
        action_space = spaces.Discrete(3)

        def step(self, action):
            is_correct = action == np.argmax([self.observation[1], self.observation[3], 0])
            _, _, _, truncated, info = super().step([0])
            reward = (is_correct + self.np_random.normal()) * (self.np_random.random() < 0.25)
            return self.observation, reward, False, truncated, info

    run = evolve(Noisy, generations=4, pruning_share=0, **SMALL | {"validation_cases": 100})
    observation = np.random.default_rng(0).uniform(-1, 1, (500, 4)) * [1e3, 1, 1e-3, 1] + [
        5e3,
        0,
        0,
        0,
    ]
    best = np.argmax([observation[:, 1], observation[:, 3], np.zeros(500)], axis=0)
    assert np.mean(run.policy(observation) == best) > 0.8


def test_zeroing_a_term_common_to_all_options_preserves_actions():
    layout = evolve(
        lambda: type("Three", (Guess,), {"action_space": spaces.MultiDiscrete([3])})(),
        generations=1,
        **SMALL,
    ).policy.layout
    texts = ["(+ (* 2 x1) (* 5 x3))", "(+ (* -1 x1) (* 5 x3))", "(+ (* 0.5 x1) (* 4 x3))"]
    policy = EnvPolicy([dict(zip(layout.tree_names, texts, strict=True))], layout.header)
    observation = np.random.default_rng(0).normal(size=(200, 4))
    sample = InputSample(observation, np.zeros(200, int), np.zeros(200, int))
    team = Forest.from_teams([policy.team], layout.tree_names)
    hessian = compute_hessian(
        layout, PolicyShape(1, 1, 3, False, [None] * 4, 0, False), team, sample
    )
    team = [
        simplify_expression(tree, assume_finite=True) for tree in zero_constants(team, 2, hessian)
    ]
    texts = [format_tree(team[i], layout.primitives) for i in range(3)]
    smaller = EnvPolicy([dict(zip(layout.tree_names, texts, strict=True))], layout.header)
    assert smaller.size <= policy.size - 6
    assert np.array_equal(smaller(observation), policy(observation))


def test_only_a_solved_env_ends_the_run_early():
    balanced = evolve(partial(gymnasium.make, "CartPole-v1"), **SMALL)
    assert (balanced.stopped_by, balanced.fitness) == ("solved", -500)

    class ZeroReward(Guess):
        def step(self, action):
            return self.observation, 0.0, True, False, {}

    assert evolve(ZeroReward, patience=2, generations=6, **SMALL).stopped_by == "generations"


@pytest.mark.parametrize("env", [Guess, Lock, "CartPole-v1"])
def test_extended_run_equals_longer_run(tmp_path, env):
    options = SMALL | {"max_steps": 30, "validation_cases": 3}
    evolve(env, generations=2, out=tmp_path, **options)
    resumed = evolve(env, generations=6, out=tmp_path, resume=True, jobs=1)
    full_run = evolve(env, generations=6, **options)
    assert (resumed.history, resumed.policy.to_toml()) == (
        full_run.history,
        full_run.policy.to_toml(),
    )


@pytest.mark.parametrize(("name", "env"), [("sums", "CartPole-v1"), ("table", "FrozenLake-v1")])
def test_format_2_run_resumes(tmp_path, name, env):
    stored = Path(__file__).parents[1] / "fixtures" / "env-runs-format-2" / name
    directory = shutil.copytree(stored, tmp_path / "run")
    run = evolve(env, out=directory, resume=True, generations=3, jobs=1)
    earlier = np.loadtxt(stored / "history.csv", delimiter=",", skiprows=1)
    assert [list(row.values()) for row in run.history[:2]] == earlier.tolist()
    assert run.history[2]["champion_fitness"] <= run.history[1]["champion_fitness"]


@pytest.mark.parametrize("limit", [{"max_nodes": 9}, {"max_depth": 2}, {"functions": "min,-"}])
@pytest.mark.parametrize("env", [Guess, Lock])
def test_proposals_respect_size_and_function_limits(env, limit):
    # The loop refuses any tree that breaks a limit.
    assert len(evolve(env, generations=5, **SMALL | limit | {"validation_cases": 2}).history) == 5


def test_flat_input_names_are_translated():
    flat = evolve(Lock, "breeding", generations=1, **SMALL).policy.layout.header
    start = EnvPolicy([{"out0": "(+ (+ x2 x5) (+ x8 x11))", "out1": "0.5", "out2": "0"}], flat)
    options = SMALL | {"generations": 1, "tuning": False}
    assert evolve(Lock, start_from=start, **options).fitness == -1

    def compute_phase_error(observation, rewards):
        return -observation[-1].argmax()

    task = EnvTask(Lock, phases=[Phase("a", until="x1", fitness=compute_phase_error), Phase("b")])
    run = evolve(task, **options)
    layout = parse_policy(run.policy.to_toml()).layout
    assert format_tree(layout.phase_tests[0], layout.primitives) == "(== state 2.0)"
    assert run.fitness == -1


def test_progress_is_reported_in_first_generation():
    reports = []
    evolve(Guess, generations=1, on_progress=reports.append, **SMALL)
    works = [report.work for report in reports if report.stage == "improving"]
    assert reports[0].work == 0
    assert len(set(works)) >= 3
    assert works == sorted(works)


@pytest.mark.slow
def test_cluster_result_survives_worker_crash(tmp_path):
    distributed = pytest.importorskip("distributed")
    crash_flag, main_pid = tmp_path / "crash", os.getpid()
    primitive(lambda value: value * abs(value), name="signed_square")

    class Dying(gymnasium.Wrapper):
        def __init__(self):
            super().__init__(gymnasium.make("Pendulum-v1", max_episode_steps=10))

        def reset(self, *, seed=None, options=None):
            if os.getpid() != main_pid and crash_flag.exists():
                crash_flag.unlink(missing_ok=True)
                os._exit(1)
            return super().reset(seed=seed)

    def arm_crash(run):
        if len(run.history) == 1:
            crash_flag.touch()

    options = SMALL | {"generations": 2, "functions": "+,*,signed_square", "validation_cases": 3}
    local = {"threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, **local) as cluster:
        address = cluster.scheduler_address
        remote_run = evolve(Dying, cluster=address, on_generation=arm_crash, **options)
    local_run = evolve(Dying, **options)
    assert not crash_flag.exists()
    assert (remote_run.history, remote_run.policy.to_toml()) == (
        local_run.history,
        local_run.policy.to_toml(),
    )


class Tightrope(gymnasium.Env):
    """Rewards each step before the fall, minus a penalty for the lean."""

    observation_space, action_space = spaces.Box(-2, 2, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lean = self.np_random.uniform(-0.1, 0.1, 1)
        return self.lean.astype(np.float32), {}

    def step(self, action):
        self.lean = np.clip(1.5 * self.lean + 0.2 * action, -2, 2)
        lean = abs(float(self.lean[0]))
        return self.lean.astype(np.float32), 1 - lean / 2, lean > 1, False, {}


def test_removing_survival_reward_never_favors_failure():
    run = evolve(Tightrope, max_steps=300, max_work=60_000, **SMALL)
    assert evaluate(run.policy, Tightrope, episodes=10).mean_return > 290

    lengths = np.array([[3.0], [6.0], [12.0]])
    assert remove_survival_reward(-8 * lengths, lengths, survival_reward=9).argmin() == 2


def test_removing_survival_reward_favors_progress():
    lengths, distance = np.array([[20.0], [60.0], [100.0]]), np.array([[0], [25], [0]])
    errors = -(lengths + distance)
    assert (
        errors.argmin(),
        remove_survival_reward(errors, lengths, survival_reward=1).argmin(),
    ) == (2, 1)


def test_survival_env_has_one_episode_per_case():
    run = evolve(Tightrope, max_steps=300, generations=1, population=20, jobs=1)
    assert run.settings.episodes_per_case == 1


def test_last_generation_is_shortened_to_fit_max_work():
    options = SMALL | {"validation_cases": 100, "pruning_share": 0}
    full_run = evolve(Guess, generations=2, **options).history[-1]["work"]
    shortened = evolve(Guess, max_work=8000, **options).history
    assert len(shortened) == 2
    assert shortened[-1]["work"] < 0.8 * full_run


@pytest.mark.parametrize(
    ("env_id", "preset", "max_work"),
    [
        ("CliffWalking-v1", "default", 100_000),
        ("CliffWalking-v1", "default", 20_000),
        ("Pendulum-v1", "default", 20_000),
        ("Pendulum-v1", "breeding", 20_000),
        ("CartPole-v1", "default", 10_000),
        ("CartPole-v1", "breeding", 20_000),
        ("CliffWalking-v1", "breeding", 50_000),
        ("Taxi-v4" if "Taxi-v4" in gymnasium.registry else "Taxi-v3", "default", 20_000),
    ],
)
def test_env_steps_stay_within_max_work(env_id, preset, max_work):
    steps = itertools.count()

    class Counted(gymnasium.Wrapper):
        def step(self, action):
            next(steps)
            return self.env.step(action)

    evolve(lambda: Counted(gymnasium.make(env_id)), preset, max_work=max_work, jobs=1)
    assert next(steps) <= 1.05 * max_work


@pytest.mark.parametrize(
    ("rewards", "length", "horizon"),
    [([1.0, -1.0], 200, 100), ([-1.0, -2.0], 200, 1000), ([1.0, -1.0], 90, 1000)],
)
def test_only_a_continuing_task_starts_with_short_episodes(rewards, length, horizon):
    profile = EnvProfile.from_rewards([rewards * (length // 2)] * 8, 200, None, 1000)
    assert (profile.get_horizon(0), profile.get_horizon(2_000_000)) == (horizon, 1000)
