"""The grammar of the law search, and its mutations.

Most physical laws are a few products of powers, such as `c * m / r**2`, joined by sums and
functions. Here every such product holds every feature, each with an exponent that is fitted like
any constant. So the search need only find how the products are joined, and few ways are possible:

    Term   = coefficient * x0**e0 * x1**e1 * ... * Factor * Factor * ...
    Factor = (1 + Term + ...)**power,  or  function(Term + ...)**power,  or  a feature**power
"""

import math
import random
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ....core.arrays import Array
from ....gp_agents.expressions.algebra import BRACKETS
from ....gp_agents.expressions.builtin import COS, DIVIDE, EXP, LOG, OPS, SIN, SQRT
from ....gp_agents.genome.trees import INPUT

_FUNCTIONS = [SIN, SIN, COS, COS, COS, EXP, EXP, LOG, OPS["tanh"]]
"""In every list of choices here, a repeated item is drawn more often."""
_BRACKET_POWERS = [1.0, 1.0, 1.0, -1.0, -1.0, -1.0, -0.5, -0.5, 0.5, 0.5, 2.0, -2.0]
_MAX_LOG_COEFFICIENT, _MAX_FUNCTION_POWER = 9, 4
_REUSE_PROBABILITY, _NATURAL_ANGLE_PROBABILITY = 0.4, 0.7
_SIGNED_FACTOR_PROBABILITY, _FUNCTION_FACTOR_PROBABILITY = 0.25, 0.4
_RESCALE_PROBABILITY = 0.7
# The cumulative probabilities of the mutations of a factor, and of a term.
_ADD_TERM, _REMOVE_TERM, _WRAP_IN_FUNCTION = 0.45, 0.55, 0.7
_REDRAW_PRODUCT, _REPLACE_FACTOR, _MUTATE_FACTOR = 0.2, 0.3, 0.75


class Factor(NamedTuple):
    op: int
    """BRACKETS, whose first term stands for the 1; a function; or INPUT, for a feature that changes
    sign and so can have no fitted exponent."""
    power: float
    terms: tuple["Term", ...] = ()
    feature: int = 0


class Term(NamedTuple):
    coefficient: float
    exponents: tuple[float, ...] | None
    """Of the features, each divided by its geometric mean. None if the term is just its factors."""
    factors: tuple[Factor, ...] = ()


_ONE = Term(1.0, None)


def get_structure(term: Term) -> tuple[Any, ...]:
    """Return a hashable key for `term` that ignores its fitted constants."""
    structures = (
        (child.op, child.power, child.feature, tuple(sorted(map(get_structure, child.terms))))
        for child in term.factors
    )
    return tuple(sorted(structures))


def compute_complexity(term: Term) -> int:
    """The number of products and factors."""
    inside = sum(1 + sum(map(compute_complexity, child.terms)) for child in term.factors)
    return inside + (term.exponents is not None)


def replace_constants(term: Term, constants: Iterator[float]) -> Term:
    """The form with new coefficients and exponents, in the order in which it is written."""
    leading_values = term[:2]
    if term.exponents is not None:
        leading_values = next(constants), tuple([next(constants) for _ in term.exponents])
    factors = [
        Factor(op, power, tuple([replace_constants(child, constants) for child in terms]), feature)
        for op, power, terms, feature in term.factors
    ]
    return Term(leading_values[0], leading_values[1], tuple(factors))


def _iter_terms(term: Term) -> Iterator[Term]:
    yield term
    for factor in term.factors:
        for inner in factor.terms:
            yield from _iter_terms(inner)


def _replace_term(term: Term, counter: Iterator[int], index: int, new: Term) -> Term:
    """`counter` counts the terms in the order of `_iter_terms`."""
    if next(counter) == index:
        return new
    factors = [
        child._replace(
            terms=tuple(_replace_term(inner, counter, index, new) for inner in child.terms)
        )
        for child in term.factors
    ]
    return term._replace(factors=tuple(factors))


class Mutator:
    """`logs` is (rows, features): the logarithms of the features that never change sign, less
    their `centers`. `signed` are the input indices of the other features."""

    def __init__(
        self, logs: Array, centers: Array, signed: Sequence[int], ops: Collection[int], seed: int
    ) -> None:
        self._logs, self._centers, self._signed = logs, centers, signed
        self._random = random.Random(seed)
        self._existing_products: list[Term] = []
        self._functions = [op for op in _FUNCTIONS if op in ops]
        self._powers = [
            power
            for power in _BRACKET_POWERS
            if (power > 0 or DIVIDE in ops) and (power % 1 == 0 or SQRT in ops)
        ]
        self._wave_powers = [1.0] * 5 + [2.0, 2.0] + [-1.0, -2.0] * (DIVIDE in ops)

    def _draw_existing_product(self) -> Term:
        """Draw a power of a product in the form, since laws reuse ratios such as v / c."""
        rng = self._random
        product, power = rng.choice(self._existing_products), rng.choice([1, 1, 1, 2, -1, 0.5])
        exponents = np.multiply(product.exponents or (), power)
        coefficient = abs(product.coefficient)
        if rng.random() < 0.5:
            exponents = exponents.round()
            coefficient = math.exp(min(float(exponents @ self._centers), _MAX_LOG_COEFFICIENT))
        return Term(
            coefficient * rng.choice([1, -1, 1, -1, 0.3, -0.3, 2]), tuple(exponents.tolist())
        )

    def _draw_product(self, is_angle: bool) -> Term:
        """Draw a sparse product. An angle's coefficient is often 1 in the data's units."""
        rng, exponents = self._random, np.zeros(len(self._centers))
        if self._existing_products and rng.random() < _REUSE_PROBABILITY:
            return self._draw_existing_product()
        count = rng.choice([1, 1, 1, 2, 2, 3] if is_angle else [0, 1, 2, 2, 3, 4])
        chosen = rng.sample(range(len(exponents)), min(count, len(exponents)))
        for index, feature in enumerate(chosen):
            exponents[feature] = 1 if is_angle and not index else rng.choice([1, -1])
        if is_angle and rng.random() < _NATURAL_ANGLE_PROBABILITY:
            coefficient = math.exp(
                min(float(exponents @ self._centers), _MAX_LOG_COEFFICIENT)
            ) * rng.choice([1, 1, 1, 2, 0.5, 6.3])
        elif is_angle:
            coefficient = rng.uniform(0.3, 6)
        else:
            exponents *= rng.choice([1, 1, 2])
            peak = np.exp(min((self._logs @ exponents).max(), _MAX_LOG_COEFFICIENT))
            coefficient = rng.choice([-0.6 / peak, -0.2 / peak, 0.3, 1.0, -1.0, 3.0, -3.0])
        return Term(float(coefficient), tuple(exponents.tolist()))

    def _draw_term(self, is_angle: bool = False, function_probability: float = 0.3) -> Term:
        rng, term = self._random, self._draw_product(is_angle)
        if self._signed and rng.random() < (0.5 if len(self._centers) else 0.9):
            coefficient = rng.choice([1.0, 2.0, 0.5, 0.2, -1.0, -0.2]) * (
                1 + 2 * is_angle * rng.random()
            )
            term = Term(
                coefficient, self._draw_product(False).exponents, (self._draw_signed_feature(),)
            )
        if self._functions and rng.random() < function_probability:
            if rng.random() < 0.5:  # the function alone, as in 1 - exp(x)
                term = Term(rng.choice([1.0, -1.0, -0.5]), (0.0,) * len(self._centers))
            term = term._replace(factors=(*term.factors, self._draw_function()))
        return term

    def _draw_signed_feature(self) -> Factor:
        rng = self._random
        return Factor(INPUT, rng.choice([1.0, 1.0, 2.0]), (), rng.choice(self._signed))

    def _draw_function(self) -> Factor:
        op = self._random.choice(self._functions)
        power = self._random.choice(self._wave_powers) if op in (SIN, COS) else 1.0
        return Factor(op, power, (self._draw_term(op in (SIN, COS), 0.0),))

    def _draw_factor(self) -> Factor:
        rng = self._random
        if self._signed and rng.random() < _SIGNED_FACTOR_PROBABILITY:
            return self._draw_signed_feature()
        if self._functions and rng.random() < _FUNCTION_FACTOR_PROBABILITY:
            return self._draw_function()
        return Factor(BRACKETS, rng.choice(self._powers), (_ONE, self._draw_term()))

    def _mutate_factor(self, factor: Factor) -> Factor:
        rng, terms = self._random, factor.terms
        choice = rng.random()
        if factor.op == INPUT:
            return self._draw_signed_feature()
        if choice < _ADD_TERM:
            if factor.op in (SIN, COS):
                new = self._draw_term(True, 0.0)
                new = new._replace(coefficient=new.coefficient * rng.choice([1, -1]))
                return factor._replace(terms=(*terms, new))
            new = self._draw_term()
            new = new._replace(coefficient=new.coefficient * rng.choice([1, 0.1]))
            return factor._replace(terms=(*terms, new))
        if choice < _REMOVE_TERM and len(terms) > 1 + (factor.op == BRACKETS):
            removed_index = rng.randrange(factor.op == BRACKETS, len(terms))
            return factor._replace(terms=terms[:removed_index] + terms[removed_index + 1 :])
        if choice < _WRAP_IN_FUNCTION and self._functions:
            inner = terms[factor.op == BRACKETS :]
            function = Factor(rng.choice(self._functions), 1.0, inner)
            if rng.random() < 0.5:
                return function
            wrapped = Term(rng.choice([-1.0, 1.0, -2.0]), (0.0,) * len(self._centers), (function,))
            return Factor(BRACKETS, rng.choice(self._powers), (_ONE, wrapped))
        power = rng.choice(self._powers)
        if factor.op != BRACKETS:
            power = rng.choice([power, 2 * factor.power])
            return factor._replace(
                power=power if factor.op != EXP and abs(power) <= _MAX_FUNCTION_POWER else 1.0
            )
        # (1 + t)**p is about 1 + p * t, so this starts close to the old factor.
        ratio = factor.power / power if rng.random() < _RESCALE_PROBABILITY else 1.0
        rest = (child._replace(coefficient=child.coefficient * ratio) for child in terms[1:])
        return Factor(BRACKETS, power, (terms[0], *rest))

    def _mutate_term(self, term: Term, is_root: bool) -> Term:
        rng, factors = self._random, list(term.factors)
        choice = rng.random()
        if choice < _REDRAW_PRODUCT and not is_root and term.exponents is not None:
            return self._draw_product(rng.random() < 0.3)._replace(factors=term.factors)
        if factors and choice < _MUTATE_FACTOR:
            index = rng.randrange(len(factors))
            if choice < _REPLACE_FACTOR:
                factors[index : index + 1] = [self._draw_factor()] * rng.randrange(2)
            else:
                factors[index] = self._mutate_factor(factors[index])
        else:
            factors.append(self._draw_factor())
        return term._replace(factors=tuple(factors))

    def mutate(self, form: Term) -> Term:
        """Return `form` with one factor or term added, removed or changed."""
        terms = list(_iter_terms(form))
        self._existing_products = [
            child for child in terms[1:] if child.exponents and any(child.exponents)
        ]
        weights = [1 + 2 * len(child.factors) - 0.6 * (child.exponents is None) for child in terms]
        (index,) = self._random.choices(range(len(terms)), weights)
        new = self._mutate_term(terms[index], index == 0)
        return _replace_term(form, iter(range(len(terms))), index, new)
