"""Fitting the constants of forms, and rounding their exponents to multiples of 1/2."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ....core.arrays import Array
from ....gp_agents.expressions.algebra import (
    BRACKETS,
    Algebra,
    Sum,
    add_terms,
    make_constant_sum,
    make_input_sum,
    scale_sum,
)
from ....gp_agents.expressions.builtin import ADD, DIVIDE, EXP, MULTIPLY, POWER, SQRT
from ....gp_agents.genome.trees import (
    CONSTANT,
    INPUT,
    NODE,
    Forest,
    compute_starts,
    measure_lengths,
)
from ....gp_agents.optimizers.least_squares.constants import fit_constants, refit_tree
from ....gp_agents.optimizers.least_squares.levenberg_marquardt import Sample
from ...formulas.rounding import ConstantEstimates
from .forms import Factor, Term, replace_constants

# While a tree is being written, a node's length holds one of these instead.
_FIXED, _COEFFICIENT, _EXPONENT = range(3)
_PLUS, _TIMES, _OVER, _TO_THE = ((op, 2, _FIXED, 0.0) for op in (ADD, MULTIPLY, DIVIDE, POWER))
_ONE = CONSTANT, 0, _FIXED, 1.0
_Nodes = list[tuple[int, int, int, float]]

_ROUND_EXPONENTS = np.arange(-16, 17) / 2
# The negative log prior of each exponent, in squared standard errors.
_EXPONENT_COSTS = np.where(
    _ROUND_EXPONENTS == 0, 0, 2 + 2 * np.abs(_ROUND_EXPONENTS) + 14 * (_ROUND_EXPONENTS % 1)
)
_FITTED_EXPONENT_COST = 25.0
_STAGE_STEPS = 15


def _write_factor(factor: Factor, nodes: _Nodes) -> None:
    size = abs(factor.power)
    if factor.power < 0:
        nodes += _OVER, _ONE
    if size != 1:
        nodes.append((SQRT, 1, _FIXED, 0.0) if size == 0.5 else _TO_THE)
    if factor.op == INPUT:
        nodes.append((INPUT, 0, _FIXED, factor.feature))
    elif factor.op != BRACKETS:
        nodes.append((factor.op, 1, _FIXED, 0.0))
    nodes += [_PLUS] * (len(factor.terms) - 1)
    for term in factor.terms:
        _write_term(term, nodes)
    if size not in (0.5, 1):
        nodes.append((CONSTANT, 0, _FIXED, size))


def _write_term(term: Term, nodes: _Nodes) -> None:
    """A product of powers is `coefficient * exp(e0 * log0 + e1 * log1 + ...)`."""
    nodes += [_TIMES] * len(term.factors)
    if term.exponents is None:
        nodes.append(_ONE)
    elif not term.exponents:
        nodes.append((CONSTANT, 0, _COEFFICIENT, term.coefficient))
    else:
        nodes += _TIMES, (CONSTANT, 0, _COEFFICIENT, term.coefficient), (EXP, 1, _FIXED, 0.0)
        nodes += [_PLUS] * (len(term.exponents) - 1)
        for feature, exponent in enumerate(term.exponents):
            nodes += _TIMES, (CONSTANT, 0, _EXPONENT, exponent), (INPUT, 0, _FIXED, feature)
    for factor in term.factors:
        _write_factor(factor, nodes)


class FormBatch(NamedTuple):
    """Forms as trees, whose inputs are the features' centered logarithms, then signed features."""

    forms: Sequence[Term]
    trees: Forest
    roles: Array

    @classmethod
    def from_forms(cls, forms: Sequence[Term]) -> "FormBatch":
        nodes: _Nodes = []
        ends = [0]
        for form in forms:
            _write_term(form, nodes)
            ends.append(len(nodes))
        array = np.array(nodes, NODE)
        roles = array["length"].copy()
        measure_lengths(array)
        return cls(forms, Forest(array, compute_starts(np.diff(ends))), roles)

    def fit_scale(self, sample: Sample) -> None:
        """Fit each form's first coefficient alone, which a new factor has made wrong."""
        coefficients = np.flatnonzero(self.roles == _COEFFICIENT)
        free = np.zeros(len(self.roles), bool)
        free[coefficients[np.searchsorted(coefficients, self.trees.starts[:-1])]] = True
        fit_constants(self.trees, free, sample, 1, 1.0)

    def fit(self, sample: Sample, steps: int, tolerance: float, jobs: int = 1) -> Array:
        return fit_constants(self.trees, self.roles != _FIXED, sample, steps, tolerance, jobs)

    def get_form(self, index: int) -> Term:
        """Return form `index` with its fitted constants."""
        nodes = slice(*self.trees.starts[index : index + 2])
        values = self.trees.nodes["value"][nodes][self.roles[nodes] != _FIXED]
        return replace_constants(self.forms[index], iter(values.tolist()))


def _fix_exponents(
    estimates: ConstantEstimates, is_exponent: Array, count: int, costs: Array, fitted_cost: float
) -> None:
    """Round `count` exponents, in order of increasing standard error."""
    pending = is_exponent.copy()
    for _ in range(min(count, int(pending.sum()))):
        errors = estimates.standard_errors
        index = int(np.where(pending, errors, np.inf).argmin())
        pending[index] = False
        totals = ((_ROUND_EXPONENTS - estimates.values[index]) / errors[index]) ** 2 + costs
        if totals.min() < fitted_cost:
            estimates.fix_constant(index, _ROUND_EXPONENTS[totals.argmin()])


def round_exponents(
    form: Term, sample: Sample, rows: float, allow_halves: bool, round_all: bool
) -> tuple[Term, float]:
    """Return the refitted form and its loss. Unless `round_all`, clear non-integers are kept."""
    batch = FormBatch.from_forms([form])
    tree, free = batch.trees[0], batch.roles != _FIXED
    costs = np.where(allow_halves | (_ROUND_EXPONENTS % 1 == 0), _EXPONENT_COSTS, np.inf)
    loss, count = refit_tree(tree, free, sample), int((batch.roles == _EXPONENT).sum())
    # In stages, because the uncertainties hold only close to the latest fit.
    for stage in (count // 2, count // 4, count):
        estimates = ConstantEstimates(tree, free, sample, rows)
        is_exponent = batch.roles[estimates.indices] == _EXPONENT
        fitted_cost = np.inf if round_all else _FITTED_EXPONENT_COST
        _fix_exponents(estimates, is_exponent, stage, costs, fitted_cost)
        estimates.write_constants(tree, free)
        loss = refit_tree(tree, free, sample, _STAGE_STEPS)
    return batch.get_form(0), loss


def convert_to_sum(form: Term, inputs: Sequence[tuple[int, float]], algebra: Algebra) -> Sum:
    """In the data's own units. `inputs` has each input's feature, and its divisor."""

    def convert_input(index: int) -> Sum:
        return scale_sum(make_input_sum(inputs[index][0]), 1 / inputs[index][1])

    def convert_factor(factor: Factor) -> Sum:
        if factor.op == INPUT:
            return algebra.exponentiate(convert_input(factor.feature), factor.power)
        inside = add_terms(term for child in factor.terms for term in convert_term(child))
        base = inside if factor.op == BRACKETS else algebra.apply_operator(factor.op, [inside])
        return algebra.exponentiate(base, factor.power)

    def convert_term(term: Term) -> Sum:
        powers = [
            algebra.exponentiate(convert_input(i), power)
            for i, power in enumerate(term.exponents or ())
        ]
        parts = [*powers, *map(convert_factor, term.factors)]
        return reduce(algebra.multiply, parts, make_constant_sum(term.coefficient))

    return convert_term(form)
