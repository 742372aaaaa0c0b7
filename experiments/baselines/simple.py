"""The random and the scripted baseline, which read only their observations."""

import numpy as np

from ...core.arrays import Array
from ...core.compiler.jit import kernel
from ...core.streams import Purpose, derive_key, derive_seeds
from ...envs.transport.grid import Action
from ...gp_agents import Policy, ProgramPolicy
from ...gp_agents.programs.observation_blocks import infer_observation_blocks

_N_ACTIONS = len(Action)


@kernel
def _draw_actions(keys: Array, robot_ids: Array, signals: int, actions: Array) -> None:
    for env in range(len(keys)):
        keys[env] = np.int64(derive_key(keys[env], 0))
        for column in range(len(robot_ids)):
            bits = derive_key(keys[env], robot_ids[column])
            actions[env, column, 0] = bits % np.uint64(_N_ACTIONS)
            actions[env, column, 1] = bits // np.uint64(_N_ACTIONS) % np.uint64(signals + 1)


class RandomPolicy(Policy):
    """Each robot draws one of the nine moves uniformly, and a signal too if the level has any."""

    name = "random"
    task = "table-transport"
    _is_builtin = True

    def begin(self, envs: Array, seeds: Array, shape: tuple[int, ...]) -> None:
        if len(envs) == shape[0]:
            self._keys = np.empty(shape[0], np.int64)
            self._signals = self.world_settings.signals if self.world_settings else None
        self._keys[envs] = derive_seeds(seeds, Purpose.POLICY)

    def _restart_agents(self, mask: Array, seeds: Array) -> None:
        """The draws are independent, so no state needs restarting."""

    def act(self, observations: Array) -> Array:
        if self._signals is None:  # `reset` did not receive the env
            self._signals = infer_observation_blocks(observations, None)[1]
        actions = np.empty((*observations.shape[:2], 2), np.int64)
        _draw_actions(self._keys, self.robot_numbers, self._signals, actions)
        return actions if self._signals else actions[..., 0]


def scripted() -> ProgramPolicy:
    """Make the scripted baseline.

    Returns:
        A controller in Cho and Zhang's twelve primitives.
    """
    # AVOID avoids other robots too, which would split a moving team.
    follow = "(IF-OBSTACLE AVOID FORWARD)"
    # An occasional random step frees a robot from a concave obstacle.
    homing = "(PROG3 TURN-TABLE AVOID (IF-OBSTACLE RANDOM-MOVE TURN-TABLE))"
    # A robot that is away from the table returns, and waits a tick for the others.
    regroup = f"(PROG3 (PROG2 TURN-TABLE {follow}) (PROG2 TURN-TABLE AVOID) STOP)"
    herding = f"(IF-TABLE (PROG2 TURN-GOAL {follow}) {regroup})"
    policy = ProgramPolicy([{"homing": homing, "herding": herding}])
    policy.name = "scripted"
    return policy
