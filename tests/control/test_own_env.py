"""Evolving for users' own Gymnasium and PettingZoo envs."""

import copy
import traceback

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces

from teamgp.experiments import evaluate
from teamgp.gp_agents import EnvTask, Phase, evolve, load_policy, parse_policy, primitive

SMALL_RUN = {"population": 30, "generations": 3, "cases": 4, "validation_cases": 4, "jobs": 1}
POINT = spaces.Box(-1, 1, (2,))


class ActionCheckingEnv(gymnasium.Env):
    """Returns random observations, and asserts that each action is in its space."""

    def __init__(self, observation_space=POINT, action_space=POINT):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.step_count = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.step_count += 1
        reward = float(np.tanh(np.sum(action, dtype=float)))
        return self.observation_space.sample(), reward, False, self.step_count == 5, {}


class HeterogeneousEnv(pettingzoo.ParallelEnv):
    """Two agents with different spaces and action masks. The second leaves early."""

    def __init__(self, masks_in_info=False):
        self.possible_agents, self.in_info = ["high", "low"], masks_in_info
        self.counts = {"high": 4, "low": 2}

    def observation_space(self, agent):
        mask = spaces.MultiBinary(self.counts[agent])
        return POINT if self.in_info else spaces.Dict(observation=POINT, action_mask=mask)

    def action_space(self, agent):
        return spaces.Discrete(self.counts[agent])

    def observe(self):
        self.masks = {a: self.rng.permutation(np.arange(self.counts[a]) % 2) for a in self.agents}
        observation = {
            agent: self.rng.uniform(-1, 1, 2).astype(np.float32) for agent in self.agents
        }
        masks = {agent: {"action_mask": mask} for agent, mask in self.masks.items()}
        if self.in_info:
            return observation, masks
        return {a: masks[a] | {"observation": observation[a]} for a in observation}, {
            a: {} for a in observation
        }

    def reset(self, seed=None, options=None):
        self.agents, self.rng, self.step_count = ["high", "low"], np.random.default_rng(seed), 0
        return self.observe()

    def step(self, actions):
        assert list(actions) == self.agents
        assert all(self.masks[agent][action] for agent, action in actions.items())
        observations, infos = self.observe()
        self.step_count += 1
        terminated = {agent: self.step_count == 2 * self.counts[agent] for agent in self.agents}
        self.agents = [agent for agent in self.agents if not terminated[agent]]
        return observations, actions, terminated, dict.fromkeys(terminated, False), infos


class LineEnv(gymnasium.Env):
    """A point on a line that moves as told, for ten steps, and earns nothing."""

    observation_space, action_space = spaces.Box(-10, 10, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.position, self.step_count = np.zeros(1, np.float32), 0
        return self.position, {}

    def step(self, action):
        self.position, self.step_count = self.position + action, self.step_count + 1
        return self.position, 0.0, False, self.step_count == 10, {}


def load_export(policy):
    scope = {}
    exec(policy.to_numpy(), scope)
    return scope["act"]


def test_cartpole_evolves_saves_and_evaluates(tmp_path):
    run = evolve("CartPole-v1", out=tmp_path, **SMALL_RUN | {"population": 150, "generations": 4})
    policy = load_policy(tmp_path)
    assert evaluate(policy, episodes=10).mean_return > 300
    assert -evaluate(policy, seeds=range(2_000_000, 2_000_004)).mean_return == pytest.approx(
        run.fitness - run.settings.size_penalty * policy.size
    )
    envs = gymnasium.make_vec("CartPole-v1", 3, vectorization_mode="sync")
    observations, _ = envs.reset(seed=0)
    assert policy.predict(observations)[0].tolist() == [policy(row) for row in observations]


@pytest.mark.parametrize(
    ("observation_space", "action_space"),
    [
        (spaces.Discrete(3, start=-1), spaces.Discrete(4, start=2)),
        (spaces.Box(0, 255, (2, 2), np.uint8), spaces.MultiDiscrete([[2, 3]], start=[[1, -1]])),
        (spaces.Tuple([spaces.MultiBinary(2), POINT]), spaces.Box(-np.inf, np.inf, (2, 1))),
        (spaces.Dict(b=POINT, a=spaces.MultiDiscrete([2, 2])), spaces.Box(0, 7, (2,), np.int8)),
        (POINT, spaces.Box(0.1, 0.3, (), np.float64)),
    ],
)
@pytest.mark.parametrize(("members", "cooperation"), [(1, "median"), (3, "mean")])
def test_evolved_actions_are_in_space_and_equal_file_and_export(
    observation_space, action_space, members, cooperation
):
    def make_env():
        return ActionCheckingEnv(*copy.deepcopy((observation_space, action_space)))

    functions = ["+", "*", "/", "exp", "if"]
    run = evolve(
        make_env, members=members, cooperation=cooperation, functions=functions, **SMALL_RUN
    )
    loaded, act = parse_policy(run.policy.to_toml()), load_export(run.policy)
    observation_space.seed(0)
    for observation in (observation_space.sample() for _ in range(20)):
        action = run.policy(observation)
        assert np.array_equal(loaded(observation), action)
        assert np.array_equal(loaded.simplified()(observation), action)
        assert act(observation) == pytest.approx(action)


def parse_members(action, members, extra=""):
    agents = (
        f'{{names = ["agent"], observation = {{type = "Box", shape = [1]}}, action = {action}}}'
    )
    trees = "".join(f"[[members]]\n{member}\n" for member in members)
    return parse_policy(f'format = 1\ntask = "env"\n{extra}\nagents = [{agents}]\n{trees}')


def test_members_vote_or_average():
    binary, box = '{type = "Discrete", n = 2}', '{type = "Box", low = [0], high = [10]}'
    members = ['out0 = "x0"', 'out0 = "1"', 'out0 = "-0.4"']
    assert parse_members(binary, members)(np.array([[0.5], [-0.5]])).tolist() == [1, 0]
    assert parse_members(box, members)([0.6]) == pytest.approx([8])
    assert parse_members(box, members, 'cooperation = "mean"')([0.6]) == pytest.approx([7])


@pytest.mark.parametrize("masks_in_info", [False, True])
@pytest.mark.parametrize(("sharing", "members"), [("shared", 1), ("each", 2)])
def test_heterogeneous_agents_obey_masks(masks_in_info, sharing, members):
    policy = evolve(
        EnvTask(HeterogeneousEnv, masks_in_info=masks_in_info), sharing=sharing, **SMALL_RUN
    ).policy
    assert len(policy.team) == members
    assert evaluate(policy, episodes=5).mean_ticks == 8
    env, act = HeterogeneousEnv(masks_in_info), load_export(policy)
    observations, infos = env.reset(seed=0)
    for agent, action in policy(observations, infos=infos).items():
        assert act(observations[agent], agent, env.masks[agent]) == action
    if masks_in_info:
        with pytest.raises(ValueError, match="infos=infos"):
            policy(observations)


def test_fitness_switching_gives_each_phase_its_tree_and_fitness():
    phases = [
        Phase("out", until="(- x0 2.5)", fitness=lambda observation, rewards: 10 * len(rewards)),
        Phase("back", fitness=lambda observation, rewards: observation[-1, 0]),
    ]
    run = evolve(
        EnvTask(LineEnv, phases=phases), **SMALL_RUN | {"population": 100, "generations": 8}
    )
    policy, act, memory, env = (
        parse_policy(run.policy.to_toml()),
        load_export(run.policy),
        {},
        LineEnv(),
    )
    positions = [env.reset()[0]]
    for _ in range(10):
        action = policy(positions[-1])
        assert act(positions[-1], memory=memory) == pytest.approx(action)
        positions.append(env.step(action)[0])
    assert np.argmax(positions) == 3
    assert positions[-1] < -3


def test_active_preset_starts_from_parsed_controller():
    start = parse_members('{type = "Box", low = [-1], high = [1]}', ['out0 = "(+ x0 0.125)"'])
    phases = [Phase("all", fitness=lambda observation, _: abs(observation[1, 0] - 0.125))]
    with pytest.raises(ValueError, match="unknown tree 'out0'"):
        evolve(EnvTask(LineEnv, phases=phases), start_from=start, **SMALL_RUN)

    class TargetEnv(LineEnv):
        def step(self, action):
            return self.position, -abs(float(action[0]) - 0.125), True, False, {}

    run = evolve(TargetEnv, "active", start_from=start, size_penalty=0, **SMALL_RUN)
    assert [row["cases"] for row in run.history] == [2, 3, 4]
    assert run.fitness == 0


@pytest.mark.parametrize(
    ("make_env", "cause"),
    [
        (lambda: ActionCheckingEnv(action_space=spaces.Text(2)), "action space Text"),
        (lambda: ActionCheckingEnv(spaces.Sequence(POINT)), "observation space Sequence"),
        (lambda: "CartPole-v1", "expected a Gymnasium env"),
        ("CartPol-v1", "did you mean 'CartPole-v1'"),
        (LineEnv(), "a function that makes an env"),
    ],
)
def test_unsupported_env_error_names_cause(make_env, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        evolve(make_env, **SMALL_RUN)


@pytest.mark.slow
def test_result_with_custom_primitive_is_independent_of_jobs():
    @primitive
    def dead_zone(value):
        return 0.0 if abs(value) < 0.5 else value

    options = SMALL_RUN | {"functions": ["dead_zone", "-"], "max_steps": 30, "constant_share": 0}
    serial, shared = (evolve("CartPole-v1", **options | {"jobs": jobs}) for jobs in (1, 2))
    assert (serial.history, serial.policy.to_toml()) == (shared.history, shared.policy.to_toml())
    with pytest.raises(ValueError, match=r"'live_zone'.*@teamgp\.gp_agents\.primitive"):
        parse_members('{type = "Discrete", n = 2}', ['out0 = "(live_zone x0)"'])


@pytest.mark.parametrize("jobs", [1, 2])
def test_env_exception_keeps_traceback_and_checkpoint(tmp_path, jobs):
    broken = tmp_path / "broken"

    class FailingEnv(gymnasium.Wrapper):
        def __init__(self):
            super().__init__(gymnasium.make("Pendulum-v1", max_episode_steps=5))

        def step(self, action):
            if broken.exists():
                raise ValueError("the gears jammed")
            return super().step(action)

    options = SMALL_RUN | {"jobs": jobs, "out": tmp_path / "run"}
    with pytest.raises(ValueError, match="gears") as caught:
        evolve(FailingEnv, on_generation=lambda _: broken.touch(), **options)
    text = "".join(traceback.format_exception(caught.value))
    assert 'raise ValueError("the gears jammed")' in text
    assert "step 1 of seed" in caught.value.__notes__[0]
    broken.unlink()
    assert (
        evolve(FailingEnv, resume=True, **options).history
        == evolve(FailingEnv, **SMALL_RUN).history
    )


def test_controller_file_causes_no_import():
    policy = parse_members(
        '{type = "Discrete", n = 2}', ['out0 = "x0"'], 'env = "no_such_module:Env-v0"'
    )
    with pytest.raises(ValueError, match="registered as 'Env-v0'"):
        policy.make_env()


def test_keywords_are_stored_exactly_or_not_at_all(tmp_path):
    options = SMALL_RUN | {"max_steps": 5}
    evolve(EnvTask("Pendulum-v1", g=np.float64(9.5)), out=tmp_path / "a", **options)
    result = evaluate(tmp_path / "a", episodes=2)
    assert (result.settings, result.mean_ticks) == ({"g": 9.5}, 5)
    with pytest.raises(ValueError, match="same task, settings and seeds"):
        result.minus(evaluate(tmp_path / "a", episodes=2, g=1.0))

    evolve(EnvTask("FrozenLake-v1", desc=None, is_slippery=True), out=tmp_path / "b", **options)
    with pytest.raises(ValueError, match="does not name its env"):
        evaluate(tmp_path / "b")
    changed = EnvTask("FrozenLake-v1", desc=None, is_slippery=False)
    with pytest.raises(ValueError, match="is_slippery was True and is now False"):
        evolve(changed, out=tmp_path / "b", resume=True)


def test_env_receives_32_bit_seeds_outside_test_seeds():
    seeds = set()

    class SeedRecordingEnv(LineEnv):
        def reset(self, *, seed=None, options=None):
            seeds.add(seed)
            return super().reset()

    evolve(SeedRecordingEnv, **SMALL_RUN)
    assert 2_000_000 <= min(seeds) < max(seeds) < 2**31


def test_oversized_population_is_rejected():
    with pytest.raises(ValueError, match="must be from 1 to 10,000,000"):
        evolve("CartPole-v1", population=10**6, members=1024)
