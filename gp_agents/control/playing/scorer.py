"""Scores teams on cases. A case is a seed, from which `episodes_per_case` episodes derive."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ....core.arrays import Array
from ...expressions.evaluator import evaluate_pairs
from ...genome.teams import Teams
from ...genome.trees import Forest
from ...optimizers.simulator import expand_cases
from ...optimizers.steps import Results, Steps
from ..layout import Evaluate, TeamLayout
from ..sources import fold_seeds
from .episodes import EpisodeRequest
from .workers import EpisodePool

_MAX_SAMPLED_VALUES = 2**20
"""The approximate limit on the input values that a call with `sampled` records."""
_SAMPLED_STEPS = 5000


class Scorer:
    """`on_progress` receives the number of team-case pairs that the current call has finished."""

    def __init__(
        self,
        workers: EpisodePool,
        layout: TeamLayout,
        *,
        members: int,
        episodes_per_case: int,
        on_progress: Callable[[int], object],
    ) -> None:
        self._workers, self.layout, self._on_progress = workers, layout, on_progress
        self._members, self._episodes = members, episodes_per_case
        self.steps = 0
        """Env steps so far."""
        self.case_steps = 100.0
        """The expected steps per case, which sets the sampling interval."""

    def play(self, teams: Teams, cases: Array, max_steps: int, *, sampled: bool = False) -> Results:
        """Return errors and lengths by team and case. `sampled` also records some steps."""
        trees = self.layout.arrange_trees_by_agent(teams.tree_indices).repeat(len(cases), axis=0)
        interval = 0
        if sampled:
            values_per_step = len(self.layout.agents) * len(self.layout.inputs)
            sample_size = min(_SAMPLED_STEPS, _MAX_SAMPLED_VALUES // values_per_step + 1)
            interval = int(len(trees) * self.case_steps / sample_size) + 1
            interval = min(interval, int(self.case_steps / self._episodes / 5) + 1)
        evaluate, seeds = partial(evaluate_pairs, teams.trees), np.tile(cases, len(teams))
        episodes = EpisodeRequest(evaluate, trees, seeds, max_steps, interval)
        errors, lengths, steps = self._play(episodes, self._episodes)
        shape = len(teams), len(cases), self._episodes
        return Results(errors.reshape(shape).mean(2), lengths.reshape(shape).sum(2), steps)

    def play_teams(
        self, forest: Forest, cases: Array, max_steps: int, *, sampled: bool = False
    ) -> Results:
        """Like `play`, for complete teams that are concatenated in `forest`."""
        teams = Teams.from_forest(forest, len(self.layout.tree_names), self._members)
        return self.play(teams, cases, max_steps, sampled=sampled)

    def record_stochastic(self, team: Forest, cases: Array, max_steps: int) -> Steps:
        """Return every step of `team`, with actions drawn from a softmax of its outputs."""
        indices = np.arange(len(team)).reshape(1, self._members, -1)
        trees = self.layout.arrange_trees_by_agent(indices).repeat(len(cases), axis=0)
        episodes = EpisodeRequest(partial(evaluate_pairs, team), trees, cases, max_steps, 1, True)
        steps = self._play(episodes, self._episodes).steps
        assert steps is not None
        return steps

    def record(
        self, evaluate: Evaluate, indices: Array, seeds: Array, max_steps: int
    ) -> tuple[Steps, Array]:
        """Play one episode for each of `seeds`. Return every step, and its entry of `indices`.

        `evaluate` receives that entry in place of tree indices.
        """
        trees = np.zeros((len(seeds), 1, 1, 1, self.layout.n_outputs), np.int64)
        trees += indices.reshape(-1, 1, 1, 1, 1)
        _, lengths, steps = self._play(EpisodeRequest(evaluate, trees, seeds, max_steps, 1), 1)
        assert steps is not None
        return steps, indices.repeat(lengths)

    def _play(self, by_case: EpisodeRequest, repeats: int) -> Results:
        """Expand each row of `by_case` to `repeats` episodes, and return a result for each."""
        cases = by_case.seeds
        seeds = expand_cases(cases, repeats)
        trees = by_case.trees.repeat(repeats, axis=0)
        initial_steps, done = self.steps, 0

        def report_progress(episodes: int, steps: int) -> None:
            nonlocal done
            done, self.steps = done + episodes, self.steps + steps
            self._on_progress(min(done // repeats, len(cases)))

        episodes = replace(by_case, trees=trees, seeds=fold_seeds(seeds))
        results = self._workers.play(episodes, report_progress)
        self.steps = initial_steps + int(results.lengths.sum())  # a replayed episode counts once
        self._on_progress(len(cases))
        return results
