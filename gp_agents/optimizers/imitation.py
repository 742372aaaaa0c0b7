"""Imitation of a teacher by weighted sums, with DAgger (Ross, Gordon and Bagnell).

The teacher acts in the first round and the student in the others. The teacher labels every state,
so the student also learns how to recover from its own mistakes.
"""

from typing import NamedTuple, Protocol

import numpy as np

from ...core.arrays import Array
from ...core.streams import VALIDATION_SEEDS
from ..evolution.optimizer import Generation, Optimizer, Proposal
from ..genome.teams import Teams
from ..genome.trees import Forest, Tree
from .constants import InputSample, compute_jacobian, find_trees, find_tunable, replace_constants
from .simulator import Simulator, draw_cases, expand_cases
from .weighted_sums import extend_weighted_sums

_ROUND_COUNT, _MAX_ROWS = 10, 20_000
_PRIORITY = 2
"""Above that of every optimizer that learns from rewards."""
_RIDGE, _MAX_FIT_ITERATIONS = 1e-5, 200


class Demonstration(NamedTuple):
    sample: InputSample
    labels: Array
    """The teacher's action for each row of `sample`, in the form that `compute_loss` takes."""


class Teacher(Protocol):
    tree_count: int
    """The trees that determine the action. Any further trees of a member are its memory."""

    def label_episode(
        self, student: Forest, seed: int, max_steps: int, *, student_acts: bool
    ) -> Demonstration:
        """Play an episode with the actions of `student` or of the teacher, and label it."""

    def play_episode(self, seed: int, max_steps: int) -> float:
        """Return the teacher's own return in one episode."""

    def compute_loss(self, outputs: Array, labels: Array) -> tuple[float, Array]:
        """Return the summed loss of `outputs`, indexed by row and tree, and its gradient."""


class Imitation(Optimizer):
    """Runs alone in the first generation. Later optimizers continue from the champion."""

    def __init__(self, simulator: Simulator, teacher: Teacher, terms: list[Tree]) -> None:
        self._simulator, self._teacher, self._terms = simulator, teacher, terms

    def get_priority(self, generation: Generation) -> int:
        return -1 if generation.history else _PRIORITY

    def ask(self, teams: Teams, generation: Generation) -> Proposal | None:
        simulator, task, rng = self._simulator, self._simulator.task, generation.rng
        self._record_teacher_return()
        template = extend_weighted_sums(simulator.zero_team, self._terms, task.settings)
        episodes: list[Demonstration] = []
        student, start_work = template, task.work
        for round_index in range(1, _ROUND_COUNT + 1):
            end = start_work + simulator.optimizer_steps * round_index / _ROUND_COUNT
            if episodes and task.work >= end:  # the previous round's episodes were long
                continue
            while not episodes or task.work < min(end, simulator.work_limit):
                seed, max_steps = int(draw_cases(1, rng)[0]), simulator.get_max_steps(1)
                episodes.append(
                    self._teacher.label_episode(
                        student, seed, max_steps, student_acts=round_index > 1
                    )
                )
            student = self._fit_team(template, _join_demonstrations(episodes, rng))
        return Proposal(student)

    def _record_teacher_return(self) -> None:
        """Measure the teacher on the validation cases, for comparison with the champion."""
        statistics, settings = self._simulator.statistics, self._simulator.task.settings
        cases = np.array(VALIDATION_SEEDS[: settings.validation_cases])
        seeds = expand_cases(cases, settings.episodes_per_case).tolist()
        returns = [
            self._teacher.play_episode(seed, int(statistics["validation_steps"])) for seed in seeds
        ]
        statistics["teacher_return"] = np.mean(returns)

    def _fit_team(self, template: Forest, data: Demonstration) -> Forest:
        """Fit the action trees of `template`, separately for each member and phase."""
        shape, indices = self._simulator.shape, find_tunable(template)
        first_tree, tree_count = Forest.from_trees([template[0]]), self._teacher.tree_count
        features = compute_jacobian(first_tree, find_tunable(first_tree), data.sample.inputs)
        first_trees = np.arange(0, len(template), shape.output_count)
        weights = np.zeros((len(first_trees), tree_count, features.shape[1]))
        for group, rows in enumerate(data.sample.find_active(first_trees, shape).T):
            if rows.any():
                weights[group] = self._fit_weights(features[rows], data.labels[rows])
        is_action = find_trees(template, indices) % shape.output_count < tree_count
        return replace_constants(template, indices[is_action], weights.reshape(1, -1))

    def _fit_weights(self, features: Array, labels: Array) -> Array:
        """Return weights by output and feature. The first column of `features` is the bias."""
        from scipy.optimize import minimize  # slow to import

        mean, scale = features.mean(axis=0), features.std(axis=0)
        is_constant = scale <= 1e-6 * np.abs(mean)
        scale[is_constant] = np.inf  # such a feature gets the weight 0
        standardized = (features - mean) / scale
        standardized[:, 0] = 1

        def compute_objective(vector: Array) -> tuple[float, Array]:
            weights = vector.reshape(-1, features.shape[1])
            loss, gradient = self._teacher.compute_loss(standardized @ weights.T, labels)
            gradient = (gradient.T @ standardized).ravel() / len(labels) + _RIDGE * vector
            return loss / len(labels) + _RIDGE * float(vector @ vector) / 2, gradient

        start = np.zeros(self._teacher.tree_count * features.shape[1])
        options = {"maxiter": _MAX_FIT_ITERATIONS}
        result = minimize(compute_objective, start, jac=True, method="L-BFGS-B", options=options)
        solution = result.x.reshape(-1, features.shape[1])
        weights: Array = solution / scale
        weights[:, 0] = solution[:, 0] - weights @ mean
        return weights


def _join_demonstrations(episodes: list[Demonstration], rng: np.random.Generator) -> Demonstration:
    """Concatenate `episodes`, and keep up to `_MAX_ROWS` random rows."""
    tables = [(*sample, labels) for sample, labels in episodes]
    columns = [np.concatenate(parts) for parts in zip(*tables, strict=True)]
    rows = rng.permutation(len(columns[0]))[:_MAX_ROWS]
    inputs, agents, phases, labels = (column[rows] for column in columns)
    return Demonstration(InputSample(inputs, agents, phases), labels)
