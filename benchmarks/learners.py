"""One run of each learner and baseline, as trials for the results page."""

import sys
import time
from dataclasses import asdict
from pathlib import Path

from teamgp.envs.table_transport_v0 import LEVELS
from teamgp.experiments import Expert, evaluate
from teamgp.gp_agents import evolve

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import mappo

RESULTS_DIRECTORY = Path(__file__).parents[1] / "runs" / "results"


class CpuTimer:
    seconds = 0.0

    def wrap(self, function):
        def call_timed(*arguments, **keywords):
            start = time.process_time()
            result = function(*arguments, **keywords)
            self.seconds += time.process_time() - start
            return result

        return call_timed


def make_mappo_trial(level, seed, **overrides):
    """Return the keywords of `run_mappo` in full, so that a changed default makes a new trial."""
    return {
        "config": asdict(mappo.Config(level, seed, **overrides)),
        "rules": LEVELS[level]._asdict(),
    }


def run_mappo(config, rules):
    """Train and score MAPPO. `rules` only distinguishes saved trials."""
    config = mappo.Config(**config)
    trainer = mappo.Trainer(config)
    training_timer, env_timer, scoring_timer = CpuTimer(), CpuTimer(), CpuTimer()
    trainer.update()  # compiles the kernels
    envs = trainer.envs
    envs.step, envs.state = env_timer.wrap(envs.step), env_timer.wrap(envs.state)
    while trainer.ticks < config.ticks:
        training_timer.wrap(trainer.update)()
    result = scoring_timer.wrap(evaluate)(trainer.agent, **config.env_keywords)
    return {
        "cpu_s": training_timer.seconds,
        "cpu_s_in_env": env_timer.seconds,
        "cpu_s_scoring": scoring_timer.seconds,
        "env_steps": trainer.ticks,
        "test": result.summary(),
    }


def run_baseline(policy, level, without=None):
    source = Expert(without=without) if without else policy
    return {"test": evaluate(source, level=level).summary()}


def run_sin_learner(learner, seed):
    if learner == "PPO":
        from ppo_sin import train

        train(1)
        started, model = time.process_time(), train(200_000, seed)
        policy, steps = model, model.num_timesteps
    elif learner == "CMA-ES":
        from cma_sin import train

        started, (policy, steps) = time.process_time(), train(100_000, seed)
    else:
        from teamgp.regression import SinRegression

        preset = learner.removeprefix("GP, ")
        evolve(SinRegression(), preset, generations=2, jobs=1)
        started, run = time.process_time(), evolve(SinRegression(), preset, seed, jobs=1)
        policy, steps = run.policy, run.history[-1]["evaluations"] // run.history[-1]["cases"]
    seconds = time.process_time() - started
    return {
        "cpu_s": seconds,
        "env_steps": steps,
        **evaluate(policy, "sin", deterministic=True).errors,
    }
