"""Scoring teams: racing, the size penalty, tie-breaking and ranking."""

import math

import numpy as np

from ...core.arrays import Array
from ..genome.teams import Teams
from .hooks import CheckedTask
from .scores import Scores, add_size_penalty
from .state import State


def _compute_median(values: Array) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def _is_close(values: Array | float, level: float) -> Array:
    return np.isclose(values, level, rtol=1e-9, atol=0)


class Plateau:
    """Teams with equal errors that the task cannot distinguish yet, as under a sparse reward.

    Ranking them by size would shrink the population to single terminals, which explore nothing.
    So their order is random, and each size is equally likely to win, however few teams have it.
    A run is on a plateau if most of its first generation tied, and most of this generation tie
    too, either at no lower an error or in last position.
    """

    def __init__(self, state: State, rng: np.random.Generator) -> None:
        self._is_first_generation, self._rng = not state.history, rng
        self.initial_level = state.plateau
        self.includes_best = False
        """Whether this generation's best team is part of the tie."""

    def find_members(self, error: Array) -> Array:
        """Return a mask of the teams on the plateau, from `error` in the race's first round."""
        no_members = np.zeros(len(error), bool)
        if self.initial_level is None and not self._is_first_generation:
            return no_members
        is_tied = _is_close(error, level := _compute_median(error))
        if 2 * is_tied.sum() <= len(error) or (level == np.inf and not is_tied.all()):
            return no_members
        if self.initial_level is None:
            self.initial_level = level
        is_no_lower = level > self.initial_level or _is_close(level, self.initial_level)
        return is_tied if is_no_lower or is_tied[error.argmax()] else no_members

    def rank_teams(self, error: Array, sizes: Array, is_member: Array, penalty: float) -> Array:
        """Return team indices, best first, with an equal size penalty for all in `is_member`."""
        is_tied = is_member & _is_close(error, level := _compute_median(error[is_member]))
        tie_breaks = self._rng.exponential(np.bincount(sizes)[sizes])
        sizes = np.where(is_member, sizes[is_member].mean(), sizes)
        fitness = add_size_penalty(np.where(is_tied, level, error), sizes, penalty)
        order = np.lexsort((tie_breaks, sizes, fitness))
        self.includes_best = bool(is_tied[order[0]])
        return order


def score_teams(
    checked: CheckedTask,
    teams: Teams,
    cases: Array,
    *,
    race: bool = False,
    plateau: Plateau | None = None,
    proposal_count: int = 0,
) -> Scores:
    """Score `teams` on `cases`.

    With `race`, the settings `distinct`, `race` and `race_share` apply. The last `proposal_count`
    teams come from optimizers, and are exempt from `distinct`.
    """
    settings, rows = checked.task.settings, np.arange(len(teams))
    if race and settings.distinct:
        bred_count = len(teams) - proposal_count
        rows = np.append(checked.find_distinct(teams.select(slice(bred_count))), rows[bred_count:])
    round_ends = [end for end in settings.race if race and end < len(cases)] + [len(cases)]
    errors, on_plateau = np.empty((len(rows), 0)), np.zeros(len(teams), bool)
    for end in round_ends:
        round_errors = checked.compute_errors(teams.select(rows), cases[errors.shape[1] : end])
        errors = np.hstack([errors, round_errors]) if errors.size else round_errors
        error, sizes = checked.compute_fitness(errors), teams.sizes[rows]
        fitness = add_size_penalty(error, sizes, settings.size_penalty)
        order = preferred = np.lexsort((sizes, fitness))
        if plateau and end == round_ends[0]:
            on_plateau[rows] = plateau.find_members(error)
        if plateau and on_plateau[rows].any():
            preferred = plateau.rank_teams(error, sizes, on_plateau[rows], settings.size_penalty)
        if end < len(cases):
            order = preferred[: math.ceil(len(order) * settings.race_share)]
        rows, errors = rows[order], errors.take(order, axis=0)
    selection_order = np.arange(len(order)) if preferred is order else order.argsort()[preferred]
    return Scores(teams, rows, fitness[order], error[order], errors, selection_order)
