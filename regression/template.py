"""Fitting a user's template by backfitting: one subformula at a time, then all constants."""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from ..core.arrays import Array
from ..core.compiler.rows import to_row_blocks
from ..gp_agents.expressions.algebra import Algebra
from ..gp_agents.expressions.evaluator import evaluate_tree
from ..gp_agents.expressions.functions import make_expression_primitives
from ..gp_agents.expressions.infix import Template
from ..gp_agents.genome.building import make_constant, make_input, substitute_inputs
from ..gp_agents.genome.trees import INPUT, Forest, Tree, compute_starts, join_nodes
from ..gp_agents.optimizers.least_squares.constants import compute_jacobian, fit_constants
from ..gp_agents.run import Run
from .dataset import Dataset
from .fitting import Fit
from .formulas.cleaning import Cleaner
from .formulas.rounding import mask_adjustable_constants, round_constants
from .options import FitOptions
from .selection.criterion import EXACT_LOSS, Candidate
from .selection.noise import NoiseModel, fit_uniform_noise
from .selection.pool import CandidatePool

_START_COUNT, _REFINED_START_COUNT, _START_ROWS, _START_STEPS = 400, 5, 256, 60
_NEWTON_STEPS, _DIFFERENCE_STEP, _INVERSION_TOLERANCE = 30, 1e-6, 1e-12
_MAX_ROUNDS, _MIN_GAIN = 4, 0.05
_MAX_RESIDUAL, _MAX_EVALUATIONS = 1e50, 300

Parts = list[Tree]
"""A tree for each placeholder. That of a named constant has one node."""


class _Model(NamedTuple):
    parts: Parts
    candidate: Candidate


class TemplateFit:
    """Has the interface of `Fit`, which it runs for each `?` of `template`."""

    def __init__(self, data: Dataset, options: FitOptions, template: Template) -> None:
        settings = options.settings.with_changes({"members": 1})
        self._data, self._options = data, options._replace(settings=settings)
        self._template = template
        self._inputs = [make_input(index) for index in range(len(data.names))]
        ops = list(make_expression_primitives(settings.functions, ()).operators)
        self._algebra = Algebra(data.positive_features, ops, data.blocks[:1])
        self.runs: list[Run] = []
        self._models: list[_Model] = []
        self._update_noise(np.full(len(data), np.median(data.target)))

    def run(self) -> tuple[list[tuple[Candidate, float]], int]:
        """Return the Pareto front with relative losses, and the index of the chosen entry."""
        subformulas = [i for i, features in enumerate(self._template.placeholders) if features]
        best = self._add_models(self._fit_initial_constants())
        for _ in range(_MAX_ROUNDS):
            previous = best
            for index in subformulas:
                is_exact = self._pool.criterion.compute_loss(best.candidate) < EXACT_LOSS
                if not (is_exact or self._options.is_expired):
                    best = self._add_models(self._search_subformula(best.parts, index))
            scores = [self._pool.criterion.compute_score(m.candidate) for m in (previous, best)]
            if not scores[0] - scores[1] > _MIN_GAIN:
                break
        if best.candidate.size > self._options.max_nodes:
            raise ValueError(f"template has {best.candidate.size} nodes, which is over max_nodes")
        return self._pool.select_front([model.candidate for model in self._models])

    def _add_models(self, proposals: list[Parts]) -> _Model:
        """Add `proposals`, and fit the noise model to the best model. Return the best model."""
        self._models += map(self._make_model, proposals)
        best = min(self._models, key=self._get_sort_key)
        data, tree = self._data, best.candidate.trees[0]
        self._update_noise(evaluate_tree(tree, data.blocks)[: len(data)])
        self._models.append(self._make_model(best.parts))
        return min(self._models, key=self._get_sort_key)

    def _get_sort_key(self, model: _Model) -> tuple[bool, float]:
        is_too_large = model.candidate.size > self._options.max_nodes
        return is_too_large, self._pool.criterion.compute_score(model.candidate)

    def _update_noise(self, predictions: Array) -> None:
        data, pilots = self._data, [np.nan_to_num(predictions)]
        self._pool = CandidatePool(data, self._algebra, self._options, pilots, data.target[:1])

    def _assemble_tree(self, parts: Parts) -> tuple[Tree, Array]:
        """Return the filled template, and each node's index in the joined `parts`, or -1."""
        template, starts = self._template.tree, compute_starts([len(part) for part in parts])
        indices = np.where(template["op"] == INPUT, template["value"] - len(self._inputs), -1)
        sources = [range(*starts[i : i + 2]) if i >= 0 else [-1] for i in indices.astype(int)]
        return substitute_inputs(template, self._inputs + parts), np.concatenate(sources)

    def _fit_initial_constants(self) -> list[Parts]:
        """Fit a constant for each placeholder, from random starts on the scales of the data."""
        data, count = self._data, len(self._template.placeholders)
        if not count:
            return [[]]
        rng = np.random.default_rng(data.seed)
        magnitudes = np.append(np.abs(data.table).max(axis=0), np.abs(data.target).max())
        scales = rng.choice(magnitudes[magnitudes > 0].tolist() or [1.0], (_START_COUNT, count))
        starts = scales ** rng.integers(-1, 2, scales.shape) * rng.lognormal(0, 2, scales.shape)
        starts *= rng.choice([-1, 1], scales.shape)
        tree, sources = self._assemble_tree([make_constant(0.0)] * count)
        forest = Forest.from_trees([tree] * _START_COUNT)
        is_free = np.tile(sources >= 0, _START_COUNT)
        forest.nodes["value"][is_free] = starts[:, sources[sources >= 0]].ravel()
        # The compiled optimizer fits each occurrence of a name separately, so it only screens.
        sample = fit_uniform_noise(data).make_sample(data.table[:_START_ROWS], data.target)
        losses = fit_constants(forest, is_free, sample, _START_STEPS, 1e-6, self._options.jobs)
        first_nodes = (sources == np.arange(count)[:, None]).argmax(axis=1)
        best = np.argsort(losses, kind="stable")[:_REFINED_START_COUNT]
        return [list(map(make_constant, forest[i]["value"][first_nodes])) for i in best]

    def _refit_constants(self, parts: Parts) -> Parts:
        """Fit the constants of all `parts` jointly. A name has one value wherever it occurs."""
        if not parts:
            return parts
        data, noise, nodes = self._data, self._pool.noise, join_nodes(parts)
        tree, sources = self._assemble_tree(parts)
        free = np.flatnonzero(np.concatenate([*map(mask_adjustable_constants, parts)]))
        points = np.flatnonzero(np.isin(sources, free))
        parameter_indices = np.searchsorted(free, sources[points])
        sample = NoiseModel(noise.scales).make_sample(data.table, data.target)

        def compute_residuals(values: Array) -> Array:
            tree["value"][points] = values[parameter_indices]
            errors = (evaluate_tree(tree, data.blocks)[: len(data)] - data.target) * noise.scales
            residuals: Array = np.fmin(errors, _MAX_RESIDUAL).clip(-_MAX_RESIDUAL)  # also for NaN
            return residuals

        def differentiate_residuals(values: Array) -> Array:
            tree["value"][points] = values[parameter_indices]
            gradients = compute_jacobian(tree, points, sample)[0][:, : len(data)]
            gradients = gradients.clip(-_MAX_RESIDUAL, _MAX_RESIDUAL)
            jacobian: Array = gradients.T @ np.eye(len(free))[parameter_indices]
            return jacobian

        if len(free) and not self._options.is_expired:
            nodes["value"][free] = least_squares(
                compute_residuals,
                np.nan_to_num(nodes["value"][free]),
                differentiate_residuals,
                xtol=None,
                x_scale="jac",
                loss="huber",
                f_scale=min(noise.huber, _MAX_RESIDUAL),
                max_nfev=_MAX_EVALUATIONS,
            ).x
        return np.split(nodes, np.cumsum([len(part) for part in parts[:-1]], dtype=int))

    def _invert_template(self, parts: Parts, index: int) -> tuple[Array, Array]:
        """Return the value of placeholder `index` that fits each row exactly, and its weight.

        This is a damped Newton's method for each row. A row without a solution has weight 0.
        """
        data = self._data
        parts, part = parts.copy(), parts[index]
        parts[index] = make_input(len(self._inputs))
        tree = self._assemble_tree(parts)[0]

        def compute_errors(values: Array) -> Array:
            blocks = to_row_blocks(np.column_stack([data.table, values]))
            return evaluate_tree(tree, blocks)[: len(data)] - data.target

        values, damping = evaluate_tree(part, data.blocks)[: len(data)], np.ones(len(data))
        errors = compute_errors(values)
        tolerance = _INVERSION_TOLERANCE * (np.abs(errors) + np.abs(data.target))
        for _ in range(_NEWTON_STEPS):
            step = _DIFFERENCE_STEP * (np.abs(values) + (np.median(np.abs(values)) or 1.0))
            slopes = (compute_errors(values + step) - errors) / step
            if (np.abs(errors) <= tolerance).all():
                break
            trials = values - damping * errors / slopes
            trial_errors = compute_errors(trials)
            is_better = np.abs(trial_errors) < np.abs(errors)
            values = np.where(is_better, trials, values)
            errors = np.where(is_better, trial_errors, errors)
            damping = np.where(is_better, np.minimum(2 * damping, 1), damping / 4)
        scales = np.abs(slopes) * self._pool.noise.scales
        is_solved = (np.abs(errors) <= tolerance) & np.isfinite(values * scales)
        return np.where(is_solved, values, 0), np.where(is_solved, scales, 0)

    def _search_subformula(self, parts: Parts, index: int) -> list[Parts]:
        """Return `parts` with each formula on the front of a search for placeholder `index`."""
        data, options = self._data, self._options
        features = list(self._template.placeholders[index])
        target, scales = self._invert_template(parts, index)
        if not scales.any():
            return []
        names, weights = [data.names[i] for i in features], (scales / scales.max()) ** 2
        seed = data.seed + len(self.runs)
        rows = Dataset.from_arrays(data.table[:, features], target, weights, names, seed, len(data))
        options = options._replace(
            loss="squared" if options.loss == "relative" else options.loss,  # it is in `weights`
            deadline=time.monotonic() + options.remaining_seconds / 2,
        )
        fit = Fit(rows, options, [])
        front, _ = fit.run()
        self.runs += fit.runs
        inputs = [self._inputs[feature] for feature in features]
        trees = [substitute_inputs(candidate.trees[0], inputs) for candidate, _ in front]
        return [[*parts[:index], tree, *parts[index + 1 :]] for tree in trees]

    def _clean_parts(self, parts: Parts) -> Parts:
        """Refit `parts`, and remove the terms of subformulas that this makes redundant."""
        parts = self._refit_constants(parts)
        for index, features in enumerate(self._template.placeholders):
            if features and self._options.has_constants and not self._options.is_expired:
                target, scales = self._invert_template(parts, index)
                noise = self._pool.noise._replace(scales=scales)
                sample = noise.make_sample(self._data.table, target)
                cleaner = Cleaner(self._algebra, sample, self._data.effective_rows)
                parts[index] = cleaner.clean_tree(parts[index])
        return parts

    def _make_model(self, parts: Parts) -> _Model:
        """Clean and score `parts`. Fitted constants are rounded, unless their name is repeated."""
        parts = self._clean_parts(parts)
        data, (tree, sources) = self._data, self._assemble_tree(parts)
        is_free = (sources >= 0) & (np.bincount(sources + 1)[sources + 1] == 1)
        sample = self._pool.noise.make_sample(data.table, data.target)
        tree = round_constants(tree, sample, data.effective_rows, is_free)
        algebra = replace(self._algebra, ops=[*self._algebra.ops, *tree["op"].tolist()])
        tree = Cleaner(algebra, sample, data.effective_rows).collect_terms(tree, factors=False)
        return _Model(parts, self._pool.criterion.evaluate_formula(tree))
