"""Work that both the last release and today's code can do, through public names alone.

`release.py` runs this file under both, and sends it names of cases. Each case sets its work up
and returns a function that does the work and returns a value to show that it happened.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import gymnasium
import numpy as np

from teamgp.envs import table_transport_v0 as transport
from teamgp.experiments import evaluate
from teamgp.gp_agents import TableTransport, evolve, load_policy, parse_policy, rollout
from teamgp.regression import SinRegression

LARGE = {"size": 320, "n_obstacles": 6400, "reach": 12}
TEAM = """format = 1
task = "table-transport"
[[members]]
homing = "(PROG3 TURN-TABLE DODGE (IF-STUCK RANDOM-MOVE TURN-TABLE))"
herding = "(IF-HELD (PROG2 TURN-CARRY SKIRT) (PROG2 TURN-TABLE DODGE))"
"""
CARTPOLE = """format = 2
task = "env"
env = "CartPole-v1"
[[agents]]
names = ["agent"]
observation = { type = "Box", shape = [4] }
action = { type = "Discrete", n = 2 }
[[members]]
out0 = "(+ x2 x3)"
"""
UNTUNED_REGRESSION = {"population": 1000, "generations": 100, "max_nodes": 50, "tuning_steps": 0}
UNTUNED_REGRESSION |= {"selection": "tournament", "forbid_poles": False, "patience": 0}


class ScorerCaptured(Exception):
    pass


def write_population(path):
    """Run under the release: its default preset's population of generation 30, as files' texts."""
    run = evolve(TableTransport(), generations=30, members=1, team_choice="together")
    trees, names = run.state.population, run.task.tree_names
    teams = (trees.take(np.array([i, i + 1])).team(names) for i in range(0, len(trees), 2))
    Path(path).write_text(json.dumps([run.task.policy(team).to_toml() for team in teams]))


def prepare_population_scoring():
    """The task's own scoring of that population, on 100 worlds."""
    policies = [parse_policy(text) for text in json.loads(Path(sys.argv[1]).read_text())]
    scorers = []

    class Capturing(TableTransport):
        def errors(self, teams, cases):
            scorers.append(partial(super().errors, teams, np.arange(100)))
            raise ScorerCaptured

    baseline_settings = {"distinct": False, "race": (), "members": 1, "team_choice": "together"}
    try:
        evolve(
            Capturing(), jobs=1, start_from=policies, population=len(policies), **baseline_settings
        )
    except ScorerCaptured:
        return lambda: scorers[0]().sum()


def prepare_rollout(count, **settings):
    policy = parse_policy(TEAM)
    return lambda: rollout(policy, range(count), jobs=1, **settings).returns.sum()


def prepare_vector_steps(copies, **settings):
    envs = transport.vector_env(copies, **settings)
    limits = envs.action_space.high + 1
    action_sequence = np.random.default_rng(0).integers(limits, size=(420, *limits.shape))

    def run_case():
        envs.reset(seed=0)
        return [envs.step(actions)[1] for actions in action_sequence][-1].sum()

    return run_case


def prepare_standard_loop(**settings):
    env, policy = transport.parallel_env(**settings), parse_policy(TEAM)

    def run_case():
        for seed in range(5):
            observations, _ = env.reset(seed=seed)
            policy.reset(seed=seed)
            while env.agents:
                observations = env.step(policy(observations))[0]
                if env.render_mode:
                    env.render()
        return env.snapshot().tick

    return run_case


def prepare_parallel_steps():
    env = transport.parallel_env()
    draws = np.random.default_rng(0).integers(9, size=(200, 4)).tolist()
    action_sequence = [dict(zip(env.possible_agents, row, strict=True)) for row in draws]

    def run_case():
        env.reset(seed=0)
        return [env.step(actions)[1] for actions in action_sequence][-1]["robot_0"]

    return run_case


def prepare_aec_steps():
    env, action_sequence = transport.env(), np.random.default_rng(0).integers(9, size=796).tolist()

    def run_case():
        env.reset(seed=0)
        for _, action in zip(env.agent_iter(), action_sequence, strict=False):
            reward = env.last()[1]
            env.step(action)
        return reward

    return run_case


def prepare_joint_steps():
    env = gymnasium.make("teamgp/TableTransport-v0")
    action_sequence = np.random.default_rng(0).integers(9, size=(200, 4))

    def run_case():
        env.reset(seed=0)
        return [env.step(actions)[1] for actions in action_sequence][-1]

    return run_case


def prepare_env_call(call):
    env = transport.parallel_env()
    env.reset(seed=0)
    return lambda: call(env)


def prepare_predict():
    policy, (observations, _) = parse_policy(TEAM), transport.vector_env(1024).reset(seed=0)
    return lambda: policy.predict(observations)[0].size


def prepare_evaluate(policy, **keywords):
    return lambda: evaluate(policy, **keywords).mean_ticks


def prepare_cartpole_evaluation():
    policy = parse_policy(CARTPOLE)
    return lambda: evaluate(policy, episodes=10).mean_return


def prepare_evolve(task, *preset, **settings):
    return lambda: evolve(task, *preset, jobs=1, **settings).history[-1]["evaluations"]


def prepare_sin_controller(points):
    policy, x = load_policy("sin"), np.linspace(-6, 6, points)
    return lambda: round(abs(policy(x)).sum(), 3)


def prepare_command(*words):
    teamgp, directory = Path(sys.executable).with_name("teamgp"), tempfile.TemporaryDirectory()
    Path(directory.name, "team.toml").write_text(TEAM)
    run = partial(subprocess.run, [teamgp, *words], capture_output=True, check=True)
    return lambda: run(cwd=directory.name).returncode


CASES = {
    "scoring a generation-30 population": prepare_population_scoring,
    "`rollout`, 1 world": partial(prepare_rollout, 1),
    "`rollout`, 1,000 worlds": partial(prepare_rollout, 1000),
    "`rollout`, 1,000 worlds of `crowd`": partial(prepare_rollout, 1000, level="crowd"),
    "`rollout`, 1,000 worlds of `gate`": partial(prepare_rollout, 1000, level="gate"),
    "`rollout`, 40 robots, 64 worlds": partial(prepare_rollout, 64, n_robots=40, **LARGE),
    "`rollout`, 256 robots, 64 worlds": partial(prepare_rollout, 64, n_robots=256, **LARGE),
    "`rollout`, 256 robots, 1 world": partial(prepare_rollout, 1, n_robots=256, **LARGE),
    **{
        f"`vector_env`, 1,024 copies of `{level}`": partial(prepare_vector_steps, 1024, level=level)
        for level in (
            "paper",
            "cluttered",
            "tight",
            "crowd",
            "squeeze",
            "rooms",
            "scout",
            "gate",
            "expedition",
        )
    },
    "`vector_env`, 16 copies": partial(prepare_vector_steps, 16),
    "`parallel_env.step`": prepare_parallel_steps,
    "the AEC env": prepare_aec_steps,
    "the joint env": prepare_joint_steps,
    "the standard loop": prepare_standard_loop,
    "the standard loop with `rgb_array`": partial(prepare_standard_loop, render_mode="rgb_array"),
    "`reset()`": partial(prepare_env_call, lambda env: len(env.reset(seed=1))),
    "`state()`": partial(prepare_env_call, lambda env: len(env.state())),
    "`snapshot()`": partial(prepare_env_call, lambda env: env.snapshot().tick),
    "`predict` on 1,024 worlds": prepare_predict,
    "loading and simplifying": lambda: lambda: parse_policy(TEAM).simplified().size,
    **{
        f"`evaluate({name!r})`": partial(prepare_evaluate, name)
        for name in ("scripted", "random", "planner", "expert")
    },
    "preset `paper`, 20 generations": lambda: prepare_evolve(
        TableTransport(), "paper", generations=20
    ),
    "sin, preset `paper`": lambda: prepare_evolve(SinRegression(), "paper", generations=30),
    "sin, with no tuning": lambda: prepare_evolve(SinRegression(), **UNTUNED_REGRESSION),
    "the sin controller on 40 points": partial(prepare_sin_controller, 40),
    "the sin controller on a million points": partial(prepare_sin_controller, 10**6),
    "`evaluate` of a function": partial(
        prepare_evaluate, lambda o: dict.fromkeys(o, 1), episodes=20
    ),
    "`evaluate` on CartPole-v1": prepare_cartpole_evaluation,
    "Pendulum-v1, preset `breeding`": partial(
        prepare_evolve, "Pendulum-v1", "breeding", generations=2, population=30
    ),
    "`teamgp --help`": partial(prepare_command, "--help"),
    "`teamgp evaluate`": partial(prepare_command, "evaluate", "team.toml"),
    "`teamgp show`": partial(prepare_command, "show", "team.toml"),
    "`teamgp watch --record`": partial(
        prepare_command, "watch", "team.toml", "--record", "team.gif"
    ),
}


@cache
def prepare_case(name):
    run_case = CASES[name]()
    return run_case, float(run_case())


def get_cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


if __name__ == "__main__":
    for line in sys.stdin:
        run_case, outcome = prepare_case(line.strip())
        calls, start = 0, get_cpu_seconds()
        while not calls or get_cpu_seconds() - start < 0.1:
            for _ in range(max(1, calls)):
                run_case()
            calls += max(1, calls)
        print(json.dumps([(get_cpu_seconds() - start) / calls, outcome]), flush=True)
