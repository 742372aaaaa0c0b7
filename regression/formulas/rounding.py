"""Rounding and removing constants wherever that does not significantly change the fit."""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...gp_agents.evolution.pruner import prune
from ...gp_agents.expressions.builtin import DIVIDE, MULTIPLY, POWER
from ...gp_agents.genome.trees import CONSTANT, Tree
from ...gp_agents.optimizers.least_squares.constants import (
    compute_jacobian,
    invert_gram_matrix,
    refit_tree,
)
from ...gp_agents.optimizers.least_squares.levenberg_marquardt import Sample
from ...gp_agents.optimizers.saliency import QuadraticModel

MIN_VARIANCE = 1e-20
"""An error below this fraction of the target's variance is attributed to rounding."""
_REFIT_STEPS = 8
"""Enough after fixing a constant, since the others start from their linear estimates."""

# Costs are increases of the chi-squared statistic: of the loss, in units of the noise variance.
_MAX_REMOVAL_COST = 5.0
"""A constant becomes 0, or a factor 1, if that costs less."""
_REDUNDANT_COST = 0.05
"""Below this, the other constants compensate for the change entirely."""
_MAX_REJECTED_REMOVALS = 3
_ROUNDING_COST_SLACK, _ROUNDING_COST_RATIO = 2.0, 1.5
"""Rounding is undone if it costs over the slack plus this multiple of the predicted cost."""

_MAX_STANDARD_ERRORS = 3.0
"""The half-width of the confidence interval in which a round value is sought."""
_MAX_COINCIDENCE_PROBABILITY = 0.25
"""A round value is accepted only if a random interval would contain as simple a one less often."""
_SHORT_DECIMAL_DIGITS = 3
"""An irrational value is accepted only if the interval has no decimal of this many digits."""
_MAX_DECIMAL_DIGITS = 9
_UNCERTAIN_DIGITS = 2
"""Other constants keep this many digits from the leading digit of their standard error."""

_FORM_RANKS = {
    (0, False): 1,
    (1, False): 3,
    (-1, False): 3,
    (2, False): 6,
    (-2, False): 6,
    (0, True): 12,
    (1, True): 20,
    (-1, True): 20,
}
"""The rank of a `SimpleNumber` per `numerator * denominator`, by (`pi_power`, `is_root`)."""
_MAX_FRACTION_TERM, _MAX_RANK = 32, 1000


class SimpleNumber(NamedTuple):
    """The number `numerator / denominator * pi**pi_power`, or its square root."""

    rank: float
    """About how many numbers of its magnitude are at least as simple."""
    numerator: int
    denominator: int
    pi_power: int
    is_root: bool

    @property
    def value(self) -> float:
        value = self.numerator * math.pi**self.pi_power / self.denominator
        return math.sqrt(value) if self.is_root else value


@cache
def _list_simple_numbers() -> tuple[Array, list[SimpleNumber]]:
    numbers = sorted(
        SimpleNumber(rank * numerator * denominator, numerator, denominator, *form)
        for form, rank in _FORM_RANKS.items()
        for numerator in range(1, _MAX_FRACTION_TERM + 1)
        for denominator in range(1, _MAX_FRACTION_TERM + 1)
        if math.gcd(numerator, denominator) == 1 and rank * numerator * denominator <= _MAX_RANK
    )
    return np.array([number.value for number in numbers]), numbers


def find_simplest_number(value: float, radius: float) -> SimpleNumber | None:
    """Return the simplest fraction, multiple of pi or root within `radius` of `abs(value)`."""
    values, numbers = _list_simple_numbers()
    is_near = np.abs(values - abs(value)) <= radius
    return numbers[int(is_near.argmax())] if is_near.any() else None


def _round_to_digits(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def _find_round_value(value: float, standard_error: float) -> float | None:
    """Return the simple number or short decimal that `value` probably estimates, if any."""
    radius = _MAX_STANDARD_ERRORS * standard_error
    decimals = {n: _round_to_digits(value, n) for n in range(1, _MAX_DECIMAL_DIGITS + 1)}
    decimals = {n: decimal for n, decimal in decimals.items() if abs(decimal - value) <= radius}
    candidates = [(10.0**digits, decimal) for digits, decimal in decimals.items()]
    if simple := find_simplest_number(value, radius):
        is_rational = not (simple.pi_power or simple.is_root)
        if is_rational or _SHORT_DECIMAL_DIGITS not in decimals:
            candidates.append((simple.rank, math.copysign(simple.value, value)))
    rank, best = min(candidates, default=(math.inf, value))
    return best if 2 * radius * rank <= _MAX_COINCIDENCE_PROBABILITY * abs(value) else None


def _round_to_precision(value: float, standard_error: float) -> float:
    certain_digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(standard_error))
    return _round_to_digits(value, certain_digits + _UNCERTAIN_DIGITS)


class ConstantEstimates(QuadraticModel):
    """The constants of `tree` where `is_free`, with their covariance in a linearized model.

    Fixing one conditions the others on it: those that correlate with it move, and their standard
    errors shrink. `row_count` is the effective size of `sample`.
    """

    def __init__(self, tree: Tree, is_free: Array, sample: Sample, row_count: float) -> None:
        self.indices = np.flatnonzero(is_free)
        jacobian, residuals = compute_jacobian(tree, self.indices, sample)
        super().__init__(tree["value"][self.indices], *invert_gram_matrix(jacobian))
        loss = float(residuals @ residuals) + MIN_VARIANCE * len(sample.target)
        self.noise_variance = loss / max(row_count - len(self.indices), 1.0)

    @property
    def standard_errors(self) -> Array:
        return math.sqrt(self.noise_variance) * self.deviations

    def write_constants(self, tree: Tree, is_free: Array) -> None:
        """Update `tree` and its mask `is_free` in place."""
        tree["value"][self.indices] = np.nan_to_num(self.values)
        is_free[self.indices] = self.is_free


def _find_right_operands(tree: Tree, ops: tuple[int, ...]) -> Array:
    parents = np.flatnonzero(np.isin(tree["op"], ops))
    indices: Array = parents + 1 + tree["length"][parents + 1]
    return indices


def find_exponent_indices(tree: Tree) -> Array:
    """Return the indices of the constants that are exponents."""
    indices = _find_right_operands(tree, (POWER,))
    constants: Array = indices[tree["op"][indices] == CONSTANT]
    return constants


def mask_adjustable_constants(tree: Tree) -> Array:
    """Return whether each node is a constant, other than an integer or half-integer exponent."""
    is_adjustable: Array = tree["op"] == CONSTANT
    indices = find_exponent_indices(tree)
    is_adjustable[indices] = tree["value"][indices] % 0.5 != 0
    return is_adjustable


class _ConstrainedFit:
    """A refitted copy of `tree`, whose constants are fixed in steps that a refit verifies."""

    def __init__(self, tree: Tree, is_free: Array, sample: Sample) -> None:
        self.tree, self.is_free, self._sample = tree.copy(), is_free, sample
        self._loss = refit_tree(self.tree, is_free, sample)

    def try_estimates(self, estimates: ConstantEstimates, max_cost: float) -> bool:
        """Adopt `estimates` if that costs at most `max_cost`, and return whether it did."""
        tree, is_free = self.tree.copy(), self.is_free.copy()
        estimates.write_constants(tree, is_free)
        loss = refit_tree(tree, is_free, self._sample, _REFIT_STEPS)
        if is_accepted := loss <= self._loss + max_cost * estimates.noise_variance:
            self.tree, self.is_free, self._loss = tree, is_free, loss
        return is_accepted


def remove_constants(tree: Tree, sample: Sample, row_count: float) -> Tree:
    """Return `tree` refitted, with insignificant constants set to 0 and factors to 1 or -1."""
    fit = _ConstrainedFit(tree, mask_adjustable_constants(tree), sample)
    is_factor = np.zeros(len(tree), bool)
    is_factor[_find_right_operands(tree, (MULTIPLY, DIVIDE, POWER))] = True
    is_factor[1:] |= tree["op"][:-1] == MULTIPLY
    # Row 0 of these arrays is for setting a constant to 0, and row 1 for setting it to 1 or -1.
    is_rejected = np.zeros((2, len(tree)), bool)

    def generate_removals(fit: _ConstrainedFit) -> Iterator[ConstantEstimates]:
        while fit.is_free.any() and is_rejected.sum() < _MAX_REJECTED_REMOVALS:
            estimates = ConstantEstimates(fit.tree, fit.is_free, sample, row_count)
            indices, values = estimates.indices, estimates.values
            errors = estimates.standard_errors
            targets = np.stack([0 * values, np.where(is_factor[indices], np.sign(values), np.inf)])
            costs = np.nan_to_num(((targets - values) / errors) ** 2, nan=np.inf)
            costs[is_rejected[:, indices]] = np.inf
            # 0 removes more nodes than 1. And an imprecise constant is no more likely to be 1
            # than anything else, unless it is redundant.
            is_imprecise = (2 * errors > _MAX_COINCIDENCE_PROBABILITY) & (
                costs[1] > _REDUNDANT_COST
            )
            costs[1, is_imprecise | (costs[0] <= _MAX_REMOVAL_COST)] = np.inf
            row, position = divmod(int(costs.argmin()), len(indices))
            if costs[row, position] > _MAX_REMOVAL_COST:
                return
            estimates.fix_constant(position, targets[row, position])
            yield estimates
            is_rejected[row, indices[position]] = True  # an accepted edit ends this generator

    def try_removal(fit: _ConstrainedFit, estimates: ConstantEstimates) -> _ConstrainedFit | None:
        return fit if fit.try_estimates(estimates, _MAX_REMOVAL_COST) else None

    *_, pruned = prune(fit, generate_removals, try_removal)
    return pruned.tree


def round_constants(
    tree: Tree, sample: Sample, row_count: float, node_mask: Array | bool = True
) -> Tree:
    """Return `tree` refitted, with constants that are round or have only significant digits.

    Constants outside `node_mask` keep their values.
    """
    is_free = mask_adjustable_constants(tree) & (np.abs(tree["value"]) != 1) & node_mask
    fit = _ConstrainedFit(tree, is_free, sample)
    for round_value in (_find_round_value, _round_to_precision):
        if not fit.is_free.any():
            break
        estimates = ConstantEstimates(fit.tree, fit.is_free, sample, row_count)
        max_cost = _ROUNDING_COST_SLACK
        for position in np.argsort(estimates.standard_errors / np.abs(estimates.values)).tolist():
            value, error = float(estimates.values[position]), estimates.standard_errors[position]
            if 0 < error < abs(value) < math.inf and (rounded := round_value(value, error)):
                max_cost += _ROUNDING_COST_RATIO * ((rounded - value) / error) ** 2
                estimates.fix_constant(position, rounded)
        fit.try_estimates(estimates, max_cost)
    return fit.tree
