"""A user's policy as the teacher for `Imitation`: its episodes, its labels and their loss."""

from collections import deque
from functools import partial, reduce
from operator import getitem
from typing import Any

import numpy as np

from ...core.arrays import Array
from ..evolution.task import Task
from ..expressions.evaluator import evaluate_pairs
from ..genome.trees import Forest
from ..optimizers.constants import InputSample
from ..optimizers.imitation import Demonstration
from .contracts import mark_user_code
from .layout import TeamLayout
from .playing.player import EpisodePlayer
from .playing.policy_adapters import adapt_policy
from .playing.policy_player import (
    Actor,
    BadActionError,
    convert_joint_action,
    drive_player,
    isolate_sampling,
    make_actor,
)
from .policy import EnvPolicy
from .sources import fold_seeds
from .spaces.box import BoxActions
from .spaces.discrete import DiscreteActions

_TRIAL_STEPS = 20


class EnvTeacher:
    """Plays in this process, one episode at a time, so the policy need not be picklable.

    A label has a value for each tree: the target output for a `Box` action, and for a choice 1 if
    the teacher took the option, 0 if it did not, and NaN if the option was masked.
    """

    def __init__(self, source: Any, env: Any, layout: TeamLayout, task: Task[Any]) -> None:
        """Raise if `source` does not suit the parallel `env`. Steps are added to `task.work`."""
        _check_spaces(source, env, layout)
        self._player, self._layout, self._task = EpisodePlayer(env), layout, task
        self._policy = adapt_policy(source, deterministic=True)
        self._action_spaces = {agent: env.action_space(agent) for agent in layout.agents}
        self._parts, self.tree_count = layout.decoders[0].parts, layout.action_tree_count
        if any(group.action != layout.header.agents[0].action for group in layout.header.agents):
            raise ValueError("teacher needs an env whose agents all have the same action space")
        if not all(isinstance(part, BoxActions | DiscreteActions) for _, part in self._parts):
            raise ValueError(f"teacher does not support the action space {self._parts}")
        self.play_episode(task.seed, _TRIAL_STEPS)

    def play_episode(self, seed: int, max_steps: int, student_actor: Actor | None = None) -> float:
        """Return the agents' mean return. `student_actor` replaces the teacher's actions."""
        self._player.max_steps, seed = max_steps, int(fold_seeds(np.array([seed]))[0])
        with isolate_sampling(seed):
            steps = drive_player(self._player, self._policy, seed, student_actor or self._act)
            ((step_count, total),) = deque(steps, maxlen=1)
        self._task.work += step_count
        self._task.report_progress()
        return total

    def _act(self, observations: Any, infos: Any) -> Any:
        player, name = self._player, self._policy.name
        with mark_user_code(f"by the teacher {name!r}, in step {player.step_count + 1}"):
            actions = make_actor(self._policy)(observations, infos)
        try:
            return convert_joint_action(actions, player.env.agents, self._action_spaces)
        except ValueError as error:
            cause = f"as the teacher, {error}, which is {self._action_spaces[player.env.agents[0]]}"
            raise BadActionError(name, player.seed, player.step_count, cause) from None

    def label_episode(
        self, student: Forest, seed: int, max_steps: int, *, student_acts: bool
    ) -> Demonstration:
        layout, evaluate, rows = self._layout, partial(evaluate_pairs, student), []
        tree_indices = np.arange(len(student)).reshape(1, -1, len(layout.tree_names))
        batch = layout.make_batch(layout.arrange_trees_by_agent(tree_indices), masked=True)

        def act(observations: Any, infos: Any) -> Any:
            actions = self._act(observations, infos)
            layout.observe_agents(batch, slice(None), [observations], [infos])
            batch.acting[0] = [agent in actions for agent in layout.agents]
            inputs, outputs = batch.inputs[0].copy(), layout.run_trees(evaluate, batch)
            indices = {agent: layout.agent_indices[agent] for agent in actions}
            for agent, index in indices.items():
                mask = np.empty(0, bool) if batch.masks is None else batch.masks[0, index]
                label = self._to_label(actions[agent], mask)
                rows.append((inputs[index], index, batch.phases[0, index], label))
            if not student_acts:
                return actions
            student_actions = layout.to_actions(layout.decode(outputs, batch.masks))
            return {agent: student_actions[index][0] for agent, index in indices.items()}

        self.play_episode(seed, max_steps, act)
        inputs, agents, phases, labels = map(np.array, zip(*rows, strict=True))
        return Demonstration(InputSample(inputs, agents, phases), labels)

    def _to_label(self, action: Any, mask: Array) -> Array:
        values = []
        for path, part in self._parts:
            numbers = np.ravel(reduce(getitem, path, action))
            if isinstance(part, BoxActions):
                values.append((numbers - part.centre) / np.where(part.scale, part.scale, 1))
                mask = mask[part.mask_size :]
                continue
            for option, count in zip(numbers - part.starts, part.counts, strict=True):
                flags, mask = (
                    np.where(mask[:count], np.arange(count) == option, np.nan),
                    mask[count:],
                )
                # Two options share one tree, which has no effect if either is masked.
                values.append(flags[1:] + 0 * flags[0] if count == 2 else flags)
        return np.concatenate(values)

    def compute_loss(self, outputs: Array, labels: Array) -> tuple[float, Array]:
        loss, gradient, start = 0.0, np.zeros_like(outputs), 0
        for _, part in self._parts:
            for component, width in enumerate(part.tree_counts):
                columns, start = slice(start, start + width), start + width
                values, targets = outputs[:, columns], labels[:, columns]
                if isinstance(part, BoxActions):
                    result = _compute_squared_error(values, targets, part.is_bounded[component])
                else:
                    result = _compute_cross_entropy(values, targets)
                loss, gradient[:, columns] = loss + result[0], result[1]
        return loss, gradient

    def close(self) -> None:
        self._player.env.close()


def _check_spaces(source: Any, env: Any, layout: TeamLayout) -> None:
    """Raise if `source` declares spaces, and they differ from those of `env`."""
    agent = layout.agents[0]
    expected = env.observation_space(agent).shape, env.action_space(agent)
    observation_space = getattr(source, "observation_space", None)
    declared = (
        getattr(observation_space, "shape", expected[0]),
        getattr(source, "action_space", expected[1]),
    )
    if isinstance(source, EnvPolicy):
        expected, declared = (
            (item.encoders[0].shape, item.header.agents[0].action)
            for item in (layout, source.layout)
        )
    for name, index in ("observation shape", 0), ("action space", 1):
        if declared[index] != expected[index]:
            raise ValueError(
                f"the teacher has the {name} {declared[index]}, but the env has {expected[index]}"
            )


def _compute_squared_error(outputs: Array, targets: Array, is_bounded: bool) -> tuple[float, Array]:
    """An output beyond a bound gives the action at that bound, so it is not an error there."""
    residuals = outputs - targets
    if is_bounded:
        residuals[(np.abs(targets) >= 1) & (residuals * targets > 0)] = 0
    return float((residuals**2).sum() / 2), residuals


def _compute_cross_entropy(logits: Array, flags: Array) -> tuple[float, Array]:
    width = logits.shape[1]
    if width == 1:  # the first of two options has the logit 0
        logits, flags = np.hstack([0 * logits, logits]), np.hstack([1 - flags, flags])
    logits, flags = np.where(np.isnan(flags), -1e30, logits), np.nan_to_num(flags)
    logits = logits - logits.max(axis=1, keepdims=True)
    logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
    gradient = np.exp(logits) * flags.sum(axis=1, keepdims=True) - flags
    return -float((flags * logits).sum()), gradient[:, -width:]
