"""The candidates of one fit, and the noise model that they are fitted and compared under."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.arrays import Array
from ...gp_agents.evolution.front import find_pareto_front
from ...gp_agents.expressions.algebra import Algebra
from ...gp_agents.expressions.evaluator import evaluate_tree
from ...gp_agents.expressions.writing import expand_powers
from ...gp_agents.genome.trees import CONSTANT, INPUT, Tree
from ..dataset import Dataset
from ..formulas.cleaning import Cleaner
from ..formulas.rounding import mask_adjustable_constants
from ..options import FitOptions
from .criterion import EXACT_LOSS, Candidate, Criterion, compute_penalty, get_exact_loss
from .noise import MIN_LOSS, NOISE_ESTIMATORS, NoiseModel

_MIN_PILOT_GAIN = 0.2
"""A new noise model must save this much deviance per row, since all formulas are refitted."""
_MAX_NOISE_UPDATES = 8
_AGREEMENT_TOLERANCE = 0.02
_MEMBER_SIZE_LIMITS = (15, 30, 50, math.inf)
_EXACT_LOSS_MARGIN = 10
_ROBUST_EXACT_QUANTILE = 0.6


class CandidatePool:
    """Cleans, scores and keeps formulas in the data's units.

    The noise model is fitted to the *pilot*: the predictions that have the shortest description
    length under their own noise model. `pilots` are the first, and must be out of sample.
    """

    def __init__(
        self,
        data: Dataset,
        algebra: Algebra,
        options: FitOptions,
        pilots: Sequence[Array],
        linear_outputs: Array,
    ) -> None:
        self._data, self._algebra, self._options = data, algebra, options
        self._linear_outputs = linear_outputs
        self._formulas: list[tuple[Candidate, int | None]] = []
        """Each with the index of the member whose search found it, if any."""
        fits = [self._fit_noise(pilot, 0.0) for pilot in pilots]
        self._pilot_score, noise = min(fits, key=lambda fit: fit[0])
        self._set_noise(noise)

    @property
    def noise(self) -> NoiseModel:
        return self.criterion.noise

    def _fit_noise(self, predictions: Array, penalty: float) -> tuple[float, NoiseModel]:
        noise = NOISE_ESTIMATORS[self._options.loss](self._data, predictions)
        score = noise.compute_deviance(self._data.target - predictions) + penalty
        return score if math.isfinite(score) else math.inf, noise

    def _set_noise(self, noise: NoiseModel) -> None:
        self.criterion = Criterion(self._data, noise, self._options.parsimony, self._linear_outputs)
        self._cleaner = self._make_cleaner(self._data, noise)
        self._formulas = [(self._evaluate(old.trees[0]), index) for old, index in self._formulas]

    def _update_noise(self, tree: Tree) -> bool:
        """Make `tree` the pilot if it is a better one. Return whether the noise model changed."""
        data = self._data
        predictions = evaluate_tree(tree, data.blocks)[: len(data)]
        if self._options.is_expired or not np.isfinite(predictions).all():
            return False
        score, noise = self._fit_noise(predictions, compute_penalty(tree, data))
        if not score < self._pilot_score - _MIN_PILOT_GAIN:
            return False
        self._pilot_score = score
        if noise[1:] == self.noise[1:] and np.array_equal(noise.scales, self.noise.scales):
            return False
        self._set_noise(noise)
        return True

    def _make_cleaner(self, data: Dataset, noise: NoiseModel, row_fraction: float = 1.0) -> Cleaner:
        sample = noise.make_sample(data.table, data.target)
        return Cleaner(self._algebra, sample, data.effective_rows * row_fraction)

    def _evaluate(self, tree: Tree) -> Candidate:
        if self._options.has_constants and not self._options.is_expired:
            tree = self._cleaner.clean_tree(tree)
        return self.criterion.evaluate_formula(tree)

    def _is_allowed(self, candidate: Candidate) -> bool:
        if not self._options.has_constants:  # then unit conversions need no operators either
            ops = {op for tree in candidate.trees for op in tree["op"].tolist()}
            if not ops <= {INPUT, *self._algebra.ops}:
                return False
        return candidate.size <= self._options.max_nodes

    def _find_best(self, member: int | None = None, max_size: float = math.inf) -> Candidate | None:
        matches = (c for c, i in self._formulas if member in (None, i) and c.size <= max_size)
        return min(matches, key=self.criterion.compute_score, default=None)

    @property
    def best(self) -> Candidate:
        """The single formula with the lowest score."""
        return self._find_best() or self._formulas[0][0]

    @property
    def is_exact(self) -> bool:
        """Whether `best` fits every row exactly or, under a robust loss, most rows."""
        best, noise = self.best, self.noise
        quantile = 1 if noise.huber == math.inf else _ROBUST_EXACT_QUANTILE
        loss = np.quantile(np.abs(best.errors * noise.scales), quantile) ** 2
        is_tested = 2 * mask_adjustable_constants(best.trees[0]).sum() < len(self._data)
        return bool(is_tested and loss < _EXACT_LOSS_MARGIN * get_exact_loss(best.trees[0]))

    def add_formulas(self, trees: Sequence[Tree], member: int | None = None) -> list[Tree]:
        """Add `trees` (the best first) until the deadline. Return them cleaned and sorted."""
        if not trees:
            return []
        self._update_noise(trees[0])  # before cleaning fits it to weights that may not suit it
        start = len(self._formulas)
        for tree in trees:
            if self._formulas and self._options.is_expired:
                break
            if not self._options.has_constants and (tree["op"] == CONSTANT).any():
                tree = expand_powers(self._cleaner.clean_tree(tree))  # which may remove them all
            if self._is_allowed(candidate := self._evaluate(tree)):
                self._formulas.append((candidate, member))
        for _ in range(_MAX_NOISE_UPDATES):
            if not self._update_noise(self.best.trees[0]):
                break
        added = [candidate for candidate, _ in self._formulas[start:]]
        return [c.trees[0] for c in sorted(added, key=self.criterion.compute_score)]

    def is_confirmed(self, candidate: Candidate, member: int) -> bool:
        """Whether `candidate` is still the best, and `member`'s search found an equivalent."""
        if (result := self._find_best(member)) is None:
            return False
        criterion = self.criterion
        distance = self.noise.compute_loss(result.errors - candidate.errors)
        regret = criterion.compute_score(candidate) - criterion.compute_score(self.best)
        is_close = distance < _AGREEMENT_TOLERANCE * criterion.compute_loss(candidate)
        return is_close and regret <= _AGREEMENT_TOLERANCE / 2

    def evaluate_linear_model(self, tree: Tree, errors: Array) -> Candidate:
        if self.noise.compute_loss(errors) < EXACT_LOSS:  # no shrinkage to preserve
            return self._evaluate(tree)
        return self.criterion.evaluate_linear_model(self._cleaner.collect_terms(tree), errors)

    def evaluate_evolved_team(self, trees: Sequence[Tree]) -> Candidate:
        """Clean and evaluate a team whose members evolved together."""
        data, criterion, cooperation = self._data, self.criterion, self._options.cooperation
        if not self._options.has_constants or cooperation.mechanism != "ranges":
            if self._options.has_constants:
                trees = [self._cleaner.collect_terms(tree) for tree in trees]
            members = [criterion.evaluate_formula(tree) for tree in trees]
            return criterion.evaluate_team(members, cooperation, is_joint_fit=True)
        members, owners = [], cooperation.find_owners(data.table[:, cooperation.feature])
        for index, tree in enumerate(trees):
            mask = owners == index
            noise = self.noise._replace(scales=self.noise.scales * mask)
            cleaner = self._make_cleaner(data, noise, mask.mean())
            members.append(criterion.evaluate_formula(cleaner.clean_tree(tree), mask))
        return criterion.evaluate_team(members, cooperation)

    def _assemble_teams(self) -> list[Candidate]:
        """Return teams of each search's best formula, under several size limits."""
        team_size, teams = self._options.settings.team_size, []
        for limit in _MEMBER_SIZE_LIMITS if team_size > 1 else ():
            max_size = min(limit, self._options.max_nodes / team_size)
            members = [c for i in range(team_size) if (c := self._find_best(i, max_size))]
            if len(members) == team_size:
                teams.append(self.criterion.evaluate_team(members, self._options.cooperation))
        return teams

    def select_front(
        self, others: Sequence[Candidate]
    ) -> tuple[list[tuple[Candidate, float]], int]:
        """Return the Pareto front with relative losses, and the index of its lowest score."""
        criterion, target = self.criterion, self._data.target
        candidates = [*(c for c, _ in self._formulas), *self._assemble_teams(), *others]
        candidates = list(filter(self._is_allowed, candidates))
        chosen = min(candidates, key=lambda c: (criterion.compute_score(c), c.size))
        # A larger formula with more nodes than rows can interpolate them, so its loss is no
        # estimate. A smaller one with a lower loss was rejected by the prior.
        candidates = [chosen] + [
            candidate
            for candidate in candidates
            if criterion.compute_loss(candidate) > criterion.compute_loss(chosen)
            or (candidate.size > chosen.size and max(map(len, candidate.trees)) <= len(target))
        ]
        losses = np.array([criterion.compute_loss(candidate) for candidate in candidates])
        sizes = np.array([candidate.size for candidate in candidates])
        ranked_losses = np.append(losses[0] * (losses[0] > MIN_LOSS), losses[1:])
        indices = find_pareto_front(sizes, ranked_losses).tolist() or [0]
        if self.noise.huber < math.inf:  # otherwise a constant's loss is already 1
            losses /= self.noise.compute_loss(target - np.median(target)) or 1.0
        return [(candidates[i], float(losses[i])) for i in indices], indices.index(0)

    def refit_constants(self, candidate: Candidate, data: Dataset) -> Candidate:
        """Return `candidate` with each tree's constants fitted to `data`, which has more rows."""
        trees = []
        for tree in candidate.trees:
            predictions = np.nan_to_num(evaluate_tree(tree, data.blocks)[: len(data)])
            noise = NOISE_ESTIMATORS[self._options.loss](data, predictions)
            trees.append(self._make_cleaner(data, noise).refit_constants(tree))
        return replace(candidate, trees=trees)
