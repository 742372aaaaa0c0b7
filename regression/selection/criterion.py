"""The one selection criterion: a model's description length per row.

    log(leave-one-out loss) + constants' digits + complexity penalty + log(1 + extrapolation risk)

The first term is the deviance of the data under the noise model. The others are the negative log
of a prior, which prefers small models whose predictions near the data are plausible.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.compiler.rows import LANES
from ...gp_agents.expressions.builtin import ADD, COS, DIVIDE, LOG, MULTIPLY, SIN, SUBTRACT
from ...gp_agents.expressions.cooperation import Cooperation
from ...gp_agents.expressions.evaluator import evaluate_blocks, evaluate_tree
from ...gp_agents.genome.trees import CONSTANT, INPUT, Forest, Tree, list_child_indices
from ...gp_agents.optimizers.least_squares.constants import compute_jacobian, compute_leverages
from ..dataset import Dataset
from ..formulas.rounding import find_simplest_number, mask_adjustable_constants
from .noise import MIN_LOSS, NoiseModel, compute_robust_rms

EXACT_LOSS = 1e-13
"""A smaller loss, which float32 data can reach, ends a search."""
# The prior, in units of deviance. Chosen on benchmarks/regression_safety.py and PMLB's tables.
_NODE_LENGTH, _NODE_LENGTH_PER_LOG_ROW, _FEATURE_SUBSET_WEIGHT = 0.3, 1 / 6, 1.5
_SEARCH_LENGTH, _SEARCHED_NODE_LENGTH = 3.0, 0.5
"""Leave-one-out does not see the choice of a form, so a searched form has a longer code."""
_LINEAR_MODEL_WEIGHT = 0.2
_COARSE_LOSS = 0.4
_SIZE_PENALTY = 2e-4
"""For each node and row: however many rows there are, 50 nodes must lower the loss by 1 %."""
_MIN_DEGREES_OF_FREEDOM = 0.01
_MAX_LAW_CONSTANTS = 3
_MAX_SIMPLE_RANK = 50
_MIN_RESIDUAL_FRACTION, _MAX_TRUSTED_LEVERAGE = 1e-4, 0.95
_MAX_WAVE_PERIODS = 1e6
_PLAUSIBLE_MARGIN = 0.5
"""How far a plausible prediction may be outside the targets' range, as a fraction of it."""
_MAX_EXTRAPOLATION_ERROR, _TRUSTED_LOSS = 100.0, 0.1


@dataclass(frozen=True, eq=False)
class Candidate:
    """One formula or a team, in the data's units."""

    trees: Sequence[Tree]
    cooperation: Cooperation
    errors: Array
    """Leave-one-out errors."""
    probe_outputs: Array
    penalty: float
    constant_count: float
    """The constants that are not simple numbers, whose code length grows with their precision."""
    has_pole: bool

    @property
    def size(self) -> int:
        return sum(map(len, self.trees))


def get_exact_loss(tree: Tree) -> float:
    """Return the loss below which `tree` counts as an exact law.

    With many constants, a formula can match a law to seven digits without being equal to it.
    """
    return EXACT_LOSS if mask_adjustable_constants(tree).sum() <= _MAX_LAW_CONSTANTS else MIN_LOSS


def list_features(tree: Tree) -> Array:
    return np.unique(tree["value"][tree["op"] == INPUT]).astype(int)


def _evaluate_last_arguments(tree: Tree, ops: tuple[int, ...], blocks: Array) -> Array:
    """Return the last argument of each call of `ops`, as (calls, rows)."""
    calls = np.flatnonzero(np.isin(tree["op"], ops)).tolist()
    starts = [list_child_indices(tree, call)[-1] for call in calls]
    if not starts:
        return np.empty((0, len(blocks) * LANES))
    forest = Forest.from_trees([tree[start : start + tree["length"][start]] for start in starts])
    return evaluate_blocks(forest, np.arange(len(forest)), blocks)


def _has_pole(tree: Tree, data: Dataset) -> bool:
    """Whether a denominator or a logarithm's argument changes sign among the rows and probes."""
    all_blocks = data.blocks, data.probe_blocks
    values = np.hstack([_evaluate_last_arguments(tree, (DIVIDE, LOG), b) for b in all_blocks])
    return not ((values > 0).all(axis=1) | (values < 0).all(axis=1)).all()


def _count_searched_nodes(tree: Tree, data: Dataset) -> float:
    """Return the size, plus nodes for high-frequency waves, which can be tuned to any noise."""
    periods = np.ptp(_evaluate_last_arguments(tree, (SIN, COS), data.blocks), axis=1) / math.tau
    node_count = len(tree) if len(list_features(tree)) else 0
    return node_count + 2 * float(np.log2(np.nan_to_num(periods).clip(1, _MAX_WAVE_PERIODS)).sum())


def _count_real_constants(tree: Tree) -> int:
    """Count the constants that are not simple numbers such as 2, 1/3 or pi."""
    values = tree["value"][mask_adjustable_constants(tree)].tolist()
    numbers = (find_simplest_number(value, 1e-12 * abs(value)) for value in values)
    return sum(number is None or number.rank > _MAX_SIMPLE_RANK for number in numbers)


def _is_full_linear_model(tree: Tree, data: Dataset) -> bool:
    """Whether `tree` is linear in all the features, so that no search chose its form."""
    ops = tree["op"]
    has_constant_factors = (ops[1:][ops[:-1] == MULTIPLY] == CONSTANT).all()
    is_linear = has_constant_factors and {*ops.tolist()} <= {
        CONSTANT,
        INPUT,
        ADD,
        SUBTRACT,
        MULTIPLY,
    }
    return bool(is_linear) and len(list_features(tree)) == len(data.names)


def compute_penalty(tree: Tree, data: Dataset, is_ridge: bool = False) -> float:
    """Return the code length of `tree` per residual degree of freedom, in units of deviance."""
    rows, is_searched = data.effective_rows, not (is_ridge or _is_full_linear_model(tree, data))
    searched_nodes = _count_searched_nodes(tree, data) if is_searched else 0
    nodes = max(len(tree), searched_nodes) + _count_real_constants(tree)
    subsets = math.comb(len(data.names), len(list_features(tree)))
    node_length = _NODE_LENGTH + _NODE_LENGTH_PER_LOG_ROW * math.log(max(rows, 2))
    length = nodes * node_length + _FEATURE_SUBSET_WEIGHT * math.log(subsets)
    if is_searched:
        length += _SEARCH_LENGTH + _SEARCHED_NODE_LENGTH * searched_nodes
    else:
        length *= _LINEAR_MODEL_WEIGHT
    return length / max(rows - searched_nodes / 2, _MIN_DEGREES_OF_FREEDOM)


class Criterion:
    """`linear_outputs` are the linear model's predictions at the probes, which are plausible."""

    def __init__(
        self, data: Dataset, noise: NoiseModel, parsimony: float, linear_outputs: Array
    ) -> None:
        self.data, self.noise, self._parsimony = data, noise, parsimony
        margin = _PLAUSIBLE_MARGIN * np.ptp(data.target)
        self._low = np.fmin(data.target.min(), linear_outputs) - margin
        self._high = np.fmax(data.target.max(), linear_outputs) + margin

    def _compute_left_out_errors(self, tree: Tree, row_mask: Array | float) -> Array:
        """Divide each residual by 1 - leverage, which is exact if the constants enter linearly."""
        data, scales = self.data, self.noise.scales * row_mask
        residuals = data.target - evaluate_tree(tree, data.blocks)[: len(data)]
        if not len(indices := np.flatnonzero(mask_adjustable_constants(tree))):
            return residuals
        sample = NoiseModel(scales).make_sample(data.table, data.target)
        leverages = compute_leverages(compute_jacobian(tree, indices, sample)[0])[: len(data)]
        leverages = leverages / data.observation_counts
        fractions = np.maximum(1 - leverages, _MIN_RESIDUAL_FRACTION)
        # A row that alone determines a constant has no residual, so its expected error is used.
        expected = compute_robust_rms(residuals * scales) / self.noise.scales / np.sqrt(fractions)
        floor = np.where(leverages > _MAX_TRUSTED_LEVERAGE, expected, 0)
        errors: Array = np.copysign(np.maximum(np.abs(residuals / fractions), floor), residuals)
        return errors

    def evaluate_formula(self, tree: Tree, row_mask: Array | float = 1.0) -> Candidate:
        """`row_mask` marks the rows that the constants were fitted to."""
        data, errors = self.data, self._compute_left_out_errors(tree, row_mask)
        outputs, penalty = evaluate_tree(tree, data.probe_blocks), compute_penalty(tree, data)
        count, has_pole = _count_real_constants(tree), _has_pole(tree, data)
        return Candidate([tree], Cooperation(), errors, outputs, penalty, count, has_pole)

    def evaluate_linear_model(self, tree: Tree, errors: Array) -> Candidate:
        """The linear model's form was not searched for, and its left-out `errors` are known."""
        outputs = evaluate_tree(tree, self.data.probe_blocks)
        penalty, count = compute_penalty(tree, self.data, True), _count_real_constants(tree)
        return Candidate([tree], Cooperation(), errors, outputs, penalty, count, False)

    def evaluate_team(
        self, members: Sequence[Candidate], cooperation: Cooperation, is_joint_fit: bool = False
    ) -> Candidate:
        """With `is_joint_fit` no member fits alone, so generalized cross-validation is used."""
        data, feature = self.data, cooperation.feature
        trees = [member.trees[0] for member in members]
        if is_joint_fit:
            outputs = [evaluate_tree(tree, data.blocks)[: len(data)] for tree in trees]
        else:
            outputs = [data.target - member.errors for member in members]
        errors = data.target - cooperation.combine(np.array(outputs), data.table[:, feature])
        if is_joint_fit:
            constant_count = sum(mask_adjustable_constants(tree).sum() for tree in trees)
            errors /= max(1 - constant_count / data.effective_rows, _MIN_RESIDUAL_FRACTION)
        probe_outputs = np.array([member.probe_outputs for member in members])
        # Averaging or voting does not add up the members' overfitting, but separate ranges do.
        aggregate = np.sum if cooperation.mechanism == "ranges" else np.mean
        return Candidate(
            trees,
            cooperation,
            errors,
            cooperation.combine(probe_outputs, data.probes[:, feature]),
            float(aggregate([member.penalty for member in members])),
            float(aggregate([member.constant_count for member in members])),
            any(member.has_pole for member in members),
        )

    def compute_loss(self, candidate: Candidate) -> float:
        return self.noise.compute_loss(candidate.errors)

    def _compute_extrapolation_risk(self, candidate: Candidate, loss: float) -> float:
        """Return the fraction of the target's variance that implausible predictions would add.

        It vanishes with `loss`, since a close fit is evidence that the formula extrapolates.
        """
        outputs = candidate.probe_outputs
        excess = np.maximum(self._low - outputs, outputs - self._high).clip(0)
        error = np.fmin(
            np.mean((excess / (self.data.target_std or 1.0)) ** 2), _MAX_EXTRAPOLATION_ERROR
        )
        return float(error + candidate.has_pole) * min(1.0, loss / _TRUSTED_LOSS) ** 2

    def compute_score(self, candidate: Candidate) -> float:
        """Return the description length. Lower is better."""
        loss = self.compute_loss(candidate)
        risk = self._compute_extrapolation_risk(candidate, loss)
        penalty = self.noise.dispersion * candidate.penalty + _SIZE_PENALTY * candidate.size
        # In a fit closer than `_COARSE_LOSS`, each constant needs that many more digits.
        deviance, count = math.log(loss + MIN_LOSS), self._parsimony * candidate.constant_count
        precision = max(math.log(_COARSE_LOSS) - deviance, 0)
        precision *= count / (self.data.effective_rows + count)
        return deviance + precision + self._parsimony * penalty + math.log1p(risk)
