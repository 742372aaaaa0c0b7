"""BenchMARL's MAPPO on table transport. Usage: [LEVEL] [FRAMES]

Needs `pip install benchmarl`. Its logs go to a new directory in the current one.
"""

import sys
from pathlib import Path

import numpy as np
from benchmarl.algorithms import MappoConfig
from benchmarl.environments.pettingzoo.common import PettingZooClass
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.models import MlpConfig
from gymnasium.spaces import Discrete
from pettingzoo.utils import BaseParallelWrapper
from torchrl.envs.libs.pettingzoo import PettingZooWrapper

from teamgp.envs import table_transport_v0


class DiscreteActions(BaseParallelWrapper):
    """Numbers the pairs of a move and a signal, since BenchMARL has no `MultiDiscrete` actions."""

    def __init__(self, env):
        super().__init__(env)
        self.action_shape = tuple(env.action_space("robot_0").nvec)
        self.action_spaces = {a: Discrete(np.prod(self.action_shape)) for a in env.possible_agents}

    def action_space(self, agent):
        return self.action_spaces[agent]

    def step(self, actions):
        pairs = {a: np.unravel_index(index, self.action_shape) for a, index in actions.items()}
        return self.env.step(pairs)


class TableTransport(PettingZooClass):
    """`config` holds the env's keywords."""

    def get_env_fun(self, num_envs, continuous_actions, seed, device):
        def make_env():
            env = table_transport_v0.parallel_env(state="compact", **self.config)
            env = DiscreteActions(env) if env.settings.signals else env
            options = {"categorical_actions": True, "return_state": True}
            return PettingZooWrapper(env, seed=seed, device=device, **options)

        return make_env

    def supports_continuous_actions(self):
        return False

    def supports_discrete_actions(self):
        return True

    def has_render(self, env):
        return False

    def max_steps(self, env):
        return table_transport_v0.parallel_env(**self.config).max_cycles

    @staticmethod
    def env_name():
        return "teamgp"


if __name__ == "__main__":
    level = sys.argv[1] if len(sys.argv) > 1 else "paper"
    config = ExperimentConfig.get_from_yaml()
    config.max_n_frames = int(sys.argv[2]) if len(sys.argv) > 2 else 600_000
    config.on_policy_collected_frames_per_batch = min(config.max_n_frames, 6000)
    config.on_policy_n_minibatch_iters, config.lr = 4, 1e-3
    config.evaluation, config.loggers, config.save_folder = False, ["csv"], Path.cwd()
    experiment = Experiment(
        task=TableTransport(level, {"level": level}),
        algorithm_config=MappoConfig.get_from_yaml(),
        model_config=MlpConfig.get_from_yaml(),
        critic_model_config=MlpConfig.get_from_yaml(),
        seed=0,
        config=config,
    )
    experiment.run()
    print(f"trained on {experiment.total_frames:,} frames")
