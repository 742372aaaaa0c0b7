"""The results of episodes, from which the optimizers learn."""

from typing import NamedTuple

from ...core.arrays import Array


class Steps(NamedTuple):
    """Recorded steps, a row for each, ordered by episode and then by time."""

    timesteps: Array
    """The position of each step in its episode, from 1."""
    inputs: Array
    """Indexed by step, agent and input."""
    phases: Array
    """Indexed by step and agent; -1 for an agent that did not act."""
    choices: Array
    """The first component of the action, indexed by step and agent."""
    masks: Array
    """Indexed by step, agent and option; empty if the env has no action mask."""
    rewards: Array
    """Indexed by step and agent."""
    next_inputs: Array
    terminated: Array
    """Whether the step ended its episode by termination, as opposed to truncation."""

    def select(self, rows: Array | slice) -> "Steps":
        return Steps(*(column[rows] for column in self))


class Results(NamedTuple):
    errors: Array
    """Minus the return, averaged over the agents."""
    lengths: Array
    steps: Steps | None
