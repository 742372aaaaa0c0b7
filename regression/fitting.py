"""The stages of one fit: screening, linear models, laws, evolution and selection."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from ..gp_agents.driver import evolve
from ..gp_agents.expressions.algebra import Algebra
from ..gp_agents.expressions.builtin import DIVIDE, MULTIPLY
from ..gp_agents.expressions.cooperation import Cooperation
from ..gp_agents.expressions.evaluator import evaluate_tree
from ..gp_agents.expressions.functions import make_expression_primitives
from ..gp_agents.genome.building import make_constant, make_input
from ..gp_agents.genome.trees import Tree
from ..gp_agents.run import Run
from .dataset import Dataset
from .options import FitOptions
from .proposals.evolved import TableRegression, adapt_settings, compute_input_frequencies
from .proposals.laws.search import LawSearch, LawTask
from .proposals.linear import fit_ridge, propose_log_linear, propose_polynomials
from .proposals.screening import fit_random_forest, select_features
from .scaling import Scaler
from .selection.criterion import Candidate, list_features
from .selection.noise import NOISE_ESTIMATORS
from .selection.pool import CandidatePool

_SEARCH_ROWS = 10_000
"""Formulas are searched and compared on this many rows, unless `batch_rows` is larger."""
_MAX_POLYNOMIAL_FEATURES, _MAX_POLYNOMIAL_DEGREE = 200, 6
_MAX_LAW_FEATURES, _MAX_LAWS = 10, 4
_SUBSAMPLE_SIZE = 8
_LAW_TIME_FRACTION, _EVOLUTION_TIME_FRACTION = 0.3, 0.6
"""Of the remaining time. The rest is for cleaning the results, and for later stages."""
_MIN_SECONDS = 1e-3

Item = TypeVar("Item")


def _subsample_path(path: Sequence[Item]) -> list[Item]:
    """Return a few items of a path that ends with its best: that first, at growing intervals."""
    offsets = np.unique(np.geomspace(1, len(path) or 1, _SUBSAMPLE_SIZE).round().astype(int))
    return [path[-offset] for offset in offsets if path]


def _print_progress(run: Run) -> None:
    row = run.history[-1]
    stage = "law search" if isinstance(run.task, LawTask) else "evolution"
    result = f"fitness {row['champion_fitness']:.3f}, {row['champion_size']} nodes"
    print(f"[TeamRegressor] {stage}, generation {row['generation']}: {result}", flush=True)


class Fit:
    """`start_trees` are formulas in the data's units that join the first population."""

    def __init__(self, data: Dataset, options: FitOptions, start_trees: list[Tree]) -> None:
        self._full_data, self._options, self._start_trees = data, options, start_trees
        self._data = data = data.take_rows(max(_SEARCH_ROWS, options.batch_rows))
        self._ops = list(make_expression_primitives(options.settings.functions, ()).operators)
        self._algebra = Algebra(self._full_data.positive_features, self._ops, data.blocks[:1])
        self._standardizer = scaler = Scaler(data)
        self._scaler = scaler if options.has_constants else Scaler(data, standardize=False)
        self.runs: list[Run] = []

        self._forest_predictions, self._importances = fit_random_forest(data, scaler)
        median = float(np.median(data.target))
        noise = NOISE_ESTIMATORS[options.loss](data, np.full(len(data), median))
        linear_tree, linear_errors = fit_ridge(data, scaler, noise)
        pilots = self._forest_predictions, data.target - linear_errors
        linear_outputs = evaluate_tree(linear_tree, data.probe_blocks)
        self._pool = CandidatePool(data, self._algebra, options, pilots, linear_outputs)
        # One node, so that some candidate is within any `max_nodes`.
        self._pool.add_formulas([make_constant(median) if options.has_constants else make_input(0)])

    def run(self) -> tuple[list[tuple[Candidate, float]], int]:
        """Return the Pareto front with relative losses, and the index of the chosen entry."""
        data, options, pool = self._data, self._options, self._pool
        pool.add_formulas(self._start_trees)
        starts = self._start_trees + self._add_linear_models() + self._add_laws()
        is_joint = options.settings.scheme.plays_together and options.settings.team_size > 1
        others = self._evolve_teams(starts) if is_joint else self._evolve_members(starts)
        if options.has_constants:
            others.append(
                pool.evaluate_linear_model(*fit_ridge(data, self._standardizer, pool.noise))
            )
        front, index = pool.select_front(others)
        chosen, loss = front[index]
        can_refit = options.has_constants and not (is_joint and len(chosen.trees) > 1)
        if can_refit and len(self._full_data) > len(data) and not options.is_expired:
            front[index] = pool.refit_constants(chosen, self._full_data), loss
        return front, index

    def _add_linear_models(self) -> list[Tree]:
        data, pool = self._data, self._pool
        features = select_features(self._importances, _MAX_LAW_FEATURES)
        starts = pool.add_formulas(propose_log_linear(data, features, self._ops))
        features = select_features(self._importances, _MAX_POLYNOMIAL_FEATURES)
        for degree in (1, _MAX_POLYNOMIAL_DEGREE) if MULTIPLY in self._ops else (1,):
            if not self._options.is_expired:
                path = propose_polynomials(data, self._standardizer, pool.noise, features, degree)
                starts += pool.add_formulas(_subsample_path(path))[:1]
        return starts

    def _add_laws(self) -> list[Tree]:
        if self._options.is_expired or self._pool.is_exact or {MULTIPLY, DIVIDE} - {*self._ops}:
            return []
        features = select_features(self._importances, _MAX_LAW_FEATURES)
        search = LawSearch(self._data, features, self._algebra, self._options)
        if not search.is_finished:
            task = LawTask(self._data, self._pool.noise, search)
            self._run_task(task, [make_constant(0.0)], _LAW_TIME_FRACTION)
        return self._pool.add_formulas(search.list_laws()[:_MAX_LAWS])

    def _evolve_members(self, starts: list[Tree]) -> list[Candidate]:
        """Run one search for each member, while another search might find something new."""
        pool, forest_errors = self._pool, self._data.target - self._forest_predictions
        for member in range(self._options.settings.team_size):
            previous_best = pool.best
            member_starts = self._start_trees[member::2] if member else starts
            teams = self._evolve(member_starts, members=1, team_choice="single")
            pool.add_formulas([team[0] for team in teams], member)
            beats_forest = pool.criterion.compute_loss(pool.best) < pool.noise.compute_loss(
                forest_errors
            )
            if pool.is_exact or (beats_forest and pool.is_confirmed(previous_best, member)):
                break
        return []

    def _evolve_teams(self, starts: list[Tree]) -> list[Candidate]:
        teams = self._evolve(starts if self._start_trees else starts[-1:])
        return [self._pool.evaluate_evolved_team(t) for t in teams if not self._options.is_expired]

    def _evolve(self, starts: list[Tree], **changes: Any) -> list[list[Tree]]:
        """Run one search, and return some teams of its front in the data's units."""
        options, pool, scaler = self._options, self._pool, self._scaler
        if options.is_expired:
            return []
        if pool.is_exact:
            changes["generations"] = 1
        settings = adapt_settings(self._data, pool.noise, options).with_changes(changes)
        cooperation = options.cooperation if settings.team_size > 1 else Cooperation()
        used_features = list_features(pool.best.trees[0])
        frequencies = compute_input_frequencies(scaler, self._importances, used_features)
        task = TableRegression(self._data, scaler, pool.noise, settings, cooperation, frequencies)
        starts = list(task.convert_formulas(starts, options.has_constants))
        run = self._run_task(task, starts[: settings.population // 2], _EVOLUTION_TIME_FRACTION)
        entries = _subsample_path(list(run.front))
        return [[scaler.unscale_tree(member["tree"]) for member in entry.team] for entry in entries]

    def _run_task(self, task: TableRegression, starts: list[Tree], time_fraction: float) -> Run:
        seconds = max(_MIN_SECONDS, time_fraction * self._options.remaining_seconds)
        run = evolve(
            task,
            seed=self._data.seed + len(self.runs),
            jobs=self._options.jobs,
            start_from=[task.policy([{"tree": tree}]) for tree in starts],
            on_generation=_print_progress if self._options.verbose else None,
            quiet=True,
            max_seconds=seconds if seconds < math.inf else None,
        )
        self.runs.append(run)
        return run
