"""`evaluate` with each kind of policy: functions, learners, subclasses and mixed teams."""

import copy
import itertools
import random
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformReward
from pettingzoo.utils import BaseParallelWrapper

from teamgp.core.streams import TEST_SEEDS
from teamgp.envs.table_transport_v0 import parallel_env
from teamgp.experiments import Expert, as_policy, evaluate, find_policy
from teamgp.experiments.watch import watch
from teamgp.gp_agents import Policy, ProgramPolicy, TableTransport, load_policy

STOCHASTIC_PROGRAM = {
    "tree": "(IF-HELD (PROG2 TURN-CARRY SKIRT) (PROG2 TURN-TABLE (IF-STUCK RANDOM-MOVE DODGE)))"
}


class CountingLearner:
    """A recurrent learner whose state counts its calls."""

    def __init__(self):
        self.calls = []

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        self.calls.append((state, bool(episode_start.all())))
        return 0, (state or 0) + 1


def test_recurrent_state_is_passed_back_and_reset():
    learner = CountingLearner()
    ticks = evaluate(learner, "CartPole-v1", episodes=2).episodes["ticks"]
    assert learner.calls == [(tick or None, tick == 0) for n in ticks for tick in range(n)]


def test_recurrent_state_is_per_agent():
    learner = CountingLearner()
    evaluate(learner, "mpe2:mpe/simple_spread-v4", episodes=1, max_cycles=2)
    assert learner.calls == [(None, True)] * 3 + [(1, False)] * 3


def test_overridden_act_bypasses_compiled_rollout():
    class IdleProgram(ProgramPolicy):
        def act(self, observations):
            return 0 * super().act(observations)

    patched = ProgramPolicy([STOCHASTIC_PROGRAM])
    assert evaluate(patched, episodes=20).success_rate > 0
    patched.act = lambda observations: np.zeros(observations.shape[:2], int)
    for policy in (IdleProgram([STOCHASTIC_PROGRAM]), patched):
        assert evaluate(policy, episodes=20).success_rate == 0


class CartPoleRule(Policy):
    def act(self, observations):
        return (observations[..., 2] + observations[..., 3] > 0).astype(int)


class PendulumRule(Policy):
    def act(self, observations):
        return np.clip(-observations[..., 2:], -2, 2)


@pytest.mark.parametrize(
    ("policy", "function", "env"),
    [
        (CartPoleRule(), lambda observed: int(observed[2] + observed[3] > 0), "CartPole-v1"),
        (PendulumRule(), lambda observed: np.clip(-observed[2:], -2, 2), "Pendulum-v1"),
    ],
)
def test_policy_subclass_matches_function(policy, function, env):
    actual, expected = (evaluate(source, env, episodes=2).episodes for source in (policy, function))
    np.testing.assert_equal(actual, expected)


class TupleActionEnv(gymnasium.Env):
    observation_space = spaces.Discrete(1)
    action_space = spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (1,))])

    def reset(self, seed=None, options=None):
        return 0, {"bonus": 2}

    def step(self, action):
        return 0, action[0] + float(action[1][0]), True, False, {}


def test_tuple_actions_are_scored_and_checked():
    assert evaluate(lambda _: (2, np.array([0.5])), TupleActionEnv, episodes=1).mean_return == 2.5
    assert (
        evaluate(lambda _, infos: (infos["bonus"], [0.0]), TupleActionEnv, episodes=1).mean_return
        == 2
    )
    with pytest.raises(ValueError, match="bad action"):
        evaluate(lambda _: (3, np.array([0.5])), TupleActionEnv, episodes=1)


def test_nan_reward_error_names_seed_and_step():
    def make_nan_env():
        return TransformReward(gymnasium.make("CartPole-v1"), lambda _: np.nan)

    with pytest.raises(ValueError, match=r"(?is)nan.*step 1 of seed 1000000"):
        evaluate(lambda _: 0, make_nan_env)


@pytest.mark.parametrize("draw", [lambda: np.random.randint(9), lambda: random.randrange(9)])
def test_global_generators_are_seeded_and_restored(draw):
    def get_returns(seeds):
        def policy(observations):
            return {agent: draw() for agent in observations}

        return evaluate(policy, seeds=seeds, max_cycles=10).episodes["return"].tolist()

    np.random.seed(1), random.seed(1)
    expected = np.random.rand(), random.random()
    np.random.seed(1), random.seed(1)
    first = get_returns([5, 6])
    assert (np.random.rand(), random.random()) == expected
    assert (get_returns([5, 6]), get_returns([6])) == (first, first[1:])


def test_policy_rejects_concurrent_threads():
    policy, (observations, _) = load_policy("transport"), parallel_env().reset(seed=0)

    def run_in_thread(target):
        thread = threading.Thread(target=target)
        thread.start()
        thread.join()

    policy.reset(seed=0)
    worker_actions = []
    run_in_thread(lambda: worker_actions.append(policy(observations)))
    assert worker_actions
    policy(observations)
    run_in_thread(policy.reset)
    with pytest.raises(RuntimeError, match="each thread its own"):
        policy(observations)
    policy_copy = copy.deepcopy(policy)
    policy_copy.reset(seed=0)
    assert policy_copy(observations) == worker_actions[0]


@pytest.mark.parametrize("members", [1, 4])
def test_team_of_copies_matches_controller(members):
    policy = ProgramPolicy([STOCHASTIC_PROGRAM, {"tree": "(PROG2 TURN-TABLE AVOID)"}] * 2)
    policy = policy if members == 4 else ProgramPolicy([STOCHASTIC_PROGRAM])
    expected = evaluate(policy, episodes=30).episodes
    np.testing.assert_equal(evaluate([policy] * 4, episodes=30).episodes, expected)
    per_world = evaluate([policy] * 4, episodes=3, wrap=lambda env: env).episodes
    np.testing.assert_equal(per_world["return"], expected["return"][:3])
    np.testing.assert_equal(
        evaluate(policy, episodes=30, wrap_vector=lambda e: e).episodes, expected
    )


@pytest.mark.parametrize("name", ["random", "expert"])
def test_team_of_copies_matches_baseline(name):
    team, expected = (
        evaluate(source, level="expedition", episodes=3) for source in ([name] * 4, name)
    )
    np.testing.assert_equal(team.episodes, expected.episodes)


def test_privileged_member_makes_team_privileged():
    team, expected = (evaluate(source, episodes=3) for source in (["planner"] * 4, "planner"))
    np.testing.assert_equal(team.episodes, expected.episodes)
    assert team.privileged


class Homing(Policy):
    """Steps east or west to the table, and sends no signal."""

    def act(self, observations):
        return np.where(observations[..., 24] > 0, 3, 7)


class DictLearner:
    def predict(self, rows, **_):
        moves = np.where(rows["table"][:, 0] > 0, 3, 7)
        return np.column_stack([moves, moves]), None


def act_on_dicts(observations):
    return {
        agent: (3 if observed["table"][0] > 0 else 7, 1) for agent, observed in observations.items()
    }


@pytest.mark.parametrize(
    "policy",
    [
        Homing(),
        DictLearner(),
        act_on_dicts,
        [Homing(), DictLearner()] * 2,
        [Homing(), DictLearner(), act_on_dicts, Homing()],
    ],
)
def test_policy_kinds_support_signals_dicts_and_level_lists(policy):
    levels = [{"level": "scout", "max_cycles": limit} for limit in (4, 9)]
    options = {"level": levels, "view": 2, "episodes": 6}
    flat = evaluate(Homing(), **options)
    result = evaluate(policy, observation="dict", **options)
    assert set(result.episodes["ticks"]) == {4, 9}
    assert set(result.minus(flat).values()) == {(0, 0, 0)}
    individual = evaluate(policy, observation="dict", reward="individual", **options)
    assert individual.episodes["return"] == pytest.approx(flat.episodes["return"])


def test_team_member_observes_only_its_robot():
    observed = {}

    def function(observations):
        observed["function"] = observations
        return dict.fromkeys(observations, 0)

    class Learner:
        def predict(self, rows, robots, **_):
            observed["learner"] = rows, robots.tolist()
            return np.zeros(len(rows), int), None

    class RecordingPolicy(Policy):
        def act(self, observations):
            observed["own"] = observations, self.robot_numbers.tolist(), self.n_robots
            return np.zeros((1, 1), int)

    result = evaluate(["scripted", function, Learner(), RecordingPolicy()], seeds=[3], max_cycles=1)
    first, _ = parallel_env().reset(seed=3)
    np.testing.assert_equal(observed["function"], {"robot_1": first["robot_1"]})
    np.testing.assert_equal(observed["learner"], (first["robot_2"][None], [2]))
    np.testing.assert_equal(observed["own"], (first["robot_3"][None, None], [3], 4))
    assert result.policy == "scripted + function + Learner + policy"


def test_mixed_team_works_in_standard_loop():
    team, env = as_policy(["transport", "scripted", "transport", "transport"]), parallel_env()
    observations, _ = env.reset(seed=4)
    team.reset(seed=4)
    while env.agents:
        observations, *_ = env.step(team(observations))
    assert env.snapshot().tick == evaluate(team, seeds=[4]).mean_ticks


@pytest.mark.parametrize(
    ("team", "cause"),
    [
        (["scripted"] * 3, r"\[3 x scripted\] has 3 policies, but there are 4 robots"),
        ([], "empty"),
        (["transport", "transport-tight"] * 2, "different settings"),
        (["transport", "sin"] * 2, "one team"),
    ],
)
def test_invalid_team_error_names_cause(team, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate(team, episodes=1)


class HalvingWrapper(BaseParallelWrapper):
    """Changes the observations and the rewards."""

    def reset(self, seed=None, options=None):
        observations, infos = self.env.reset(seed=seed)
        return {agent: observed / 2 for agent, observed in observations.items()}, infos

    def step(self, actions):
        observations, rewards, *rest = self.env.step(actions)
        halved = {agent: observed / 2 for agent, observed in observations.items()}
        return halved, dict.fromkeys(rewards, 0.0), *rest


def test_wrapped_env_reports_success_and_efficiency():
    inner = find_policy("transport-tight")

    def act_on_doubled(observations):
        return inner({agent: 2 * observed for agent, observed in observations.items()})

    world_seeds = itertools.cycle(TEST_SEEDS[:4])  # `reset` receives only their hashes
    act_on_doubled.reset = lambda: inner.reset(seed=next(world_seeds))
    expected = evaluate("transport-tight", TableTransport("tight"), episodes=4)
    wrapped = evaluate(act_on_doubled, level="tight", wrap=HalvingWrapper, episodes=4)
    np.testing.assert_equal(wrapped.episodes, expected.episodes)
    from_factory = evaluate(
        act_on_doubled, lambda: HalvingWrapper(parallel_env(level="tight")), episodes=4
    )
    np.testing.assert_equal(from_factory.episodes["efficiency"], expected.episodes["efficiency"])
    assert from_factory.level_label == "tight"


class StatefulLearner:
    """A learner that keeps its own memory, and returns nothing but actions."""

    calls = 0

    def reset(self):
        self.calls = 0

    def predict(self, observation, deterministic=False):
        self.calls += 1
        return np.full(len(observation), 3 if self.calls < 4 else 0)


def test_stateful_learner_is_reset_before_each_batch():
    learner, world = StatefulLearner(), {"layout": "RT..G", "reach": 1, "max_cycles": 5}
    for episodes in (2, 3):  # two rows of actions must not be read as actions and a state
        assert evaluate(learner, episodes=episodes, **world).success_rate == 1
    learner.reset = lambda batch_size: None  # a reset with required arguments is not called
    assert evaluate(learner, episodes=2, **world).success_rate == 0


def test_black_death_wrapper_ends_with_episode():
    import supersuit

    wrapped = evaluate("scripted", wrap=supersuit.black_death_v3, episodes=2)
    assert wrapped.mean_ticks == evaluate("scripted", episodes=2).mean_ticks


def test_watch_accepts_wrap(tmp_path):
    import supersuit

    class Stacked:
        def predict(self, observation, deterministic=False):
            observed.append((observation.shape, deterministic))
            return np.zeros(len(observation), int)

    observed, options = [], {"record": tmp_path / "a.gif", "deterministic": True, "max_cycles": 2}
    watch(Stacked(), wrap=lambda env: supersuit.frame_stack_v1(env, 3), **options)
    assert observed == [((4, 96), True)] * 2


def test_class_or_task_is_rejected_as_policy():
    with pytest.raises(TypeError, match="Expert is a class"):
        evaluate(Expert)
    with pytest.raises(TypeError, match="pass it as task="):
        watch("scripted", TableTransport("tight"))


def test_expert_defaults_to_its_level():
    assert evaluate(Expert(level="tight"), episodes=2).level == "tight"


def test_random_infers_signals_without_env():
    env, policy = parallel_env(level="expedition", view=2), find_policy("random")
    observations, _ = env.reset(seed=0)
    policy.reset(seed=0)
    env.step(policy(observations))
    assert env.snapshot().signals.any()
