"""Shortening a formula by extracting common factors and recognizing perfect squares."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from .algebra import (
    BRACKETS,
    Algebra,
    Atom,
    Sum,
    Term,
    add_terms,
    is_polynomial,
    make_atom_sum,
    multiply_powers,
    scale_exponents,
    scale_sum,
)
from .builtin import ABS, LOG
from .evaluator import evaluate_tree
from .writing import write_term, write_tree

_MAX_FACTORED_TERMS = 8
_MAX_SQUARE_SEARCH_TERMS = 24
_DISCRIMINANT_TOLERANCE = 1e-9
_NEGLIGIBLE_RATIO = 1e-11
"""A term is dropped if, on every example, it is below this fraction of the largest term."""
_MIN_COEFFICIENT_RATIO = 1e6
"""Terms are evaluated for that test only if their coefficients differ by this factor."""


def _iter_divisors(atom: Atom, algebra: Algebra) -> Iterator[Term]:
    """Yield the factors that can be extracted from the sum in `atom` without a division by zero."""
    terms = atom.arguments[0]
    products = [dict(product) for product, _ in terms]
    for product, coefficient in terms:
        yield (), abs(coefficient)
        if atom.op == BRACKETS:
            yield (), -abs(coefficient)
        if all(algebra.is_positive(base) for base, _ in product):
            yield product, 1.0
    for base in sorted({base for powers in products for base in powers}):
        exponents = sorted({powers.get(base, 0.0) for powers in products})
        if algebra.is_positive(base):
            yield from ((((base, exponent),), 1.0) for exponent in exponents if exponent)
        elif atom.op == BRACKETS and (exponents[0] > 0 or len(exponents) == 1):
            yield ((base, exponents[0]),), 1.0


def _iter_equivalent_terms(term: Term, algebra: Algebra) -> Iterator[Term]:
    """Yield `term` with one factor extracted from one sum, or one logarithm's argument inverted."""
    product, coefficient = term
    for index, (atom, exponent) in enumerate(product):
        others = product[:index] + product[index + 1 :]
        if atom.op == LOG and exponent == 1 and len(atom.arguments[0]) == 1:
            inverted = Atom(LOG, 0, (algebra.exponentiate(atom.arguments[0], -1.0),))
            yield multiply_powers([*others, (inverted, exponent)]), -coefficient
        if atom.op not in (BRACKETS, ABS) or not 1 < len(atom.arguments[0]) <= _MAX_FACTORED_TERMS:
            continue
        for divisor, factor in dict.fromkeys(_iter_divisors(atom, algebra)):
            inverse = scale_exponents(divisor, -1)
            quotient = add_terms((multiply_powers(p + inverse), a) for p, a in atom.arguments[0])
            reduced = Atom(atom.op, 0, (scale_sum(quotient, 1 / factor),)), exponent
            powers = multiply_powers([*others, reduced, *scale_exponents(divisor, exponent)])
            yield from scale_sum(((powers, coefficient),), factor**exponent)


def _minimize_term(term: Term, algebra: Algebra) -> Term:
    """Descend greedily to the equivalent term of fewest nodes, preferring a positive one."""

    def get_cost(term: Term) -> tuple[int, bool]:
        return len(write_term(*term)), term[1] < 0

    while (best := min([term, *_iter_equivalent_terms(term, algebra)], key=get_cost)) is not term:
        term = best
    return term


def _factor_squares(formula: Sum, algebra: Algebra) -> Sum:
    """Replace any three terms x**2 + 2*x*y + y**2 with (x + y)**2."""
    coefficients = dict(formula)
    for (first, a), (last, c) in combinations(formula[:_MAX_SQUARE_SEARCH_TERMS], 2):
        middle = multiply_powers(scale_exponents(first + last, 0.5))
        b = coefficients.get(middle, 0.0)
        if b and middle not in (first, last) and abs(b / a * (b / c) - 4) < _DISCRIMINANT_TOLERANCE:
            ratio = multiply_powers(middle + scale_exponents(first, -1))
            if not all(exponent > 0 or algebra.is_positive(atom) for atom, exponent in ratio):
                continue
            root = Atom(BRACKETS, 0, (add_terms([((), 1.0), (ratio, b / a / 2)]),))
            square = _minimize_term((multiply_powers([*first, (root, 2.0)]), a), algebra)
            others = [term for term in formula if term[0] not in (first, middle, last)]
            return _factor_squares(add_terms([*others, square]), algebra)
    return formula


def _factor_arguments(atom: Atom, algebra: Algebra) -> Atom:
    if atom.op not in (BRACKETS, ABS):
        arguments = tuple(factor_sum(argument, algebra) for argument in atom.arguments)
    else:  # the enclosing term extracts the common factors
        arguments = (_factor_squares(_factor_terms(atom.arguments[0], algebra), algebra),)
    if atom.op in (ABS, LOG) and algebra.examples is not None:
        # These ignore the sign, but readers do not expect the root of a negative number.
        is_negative = (evaluate_tree(write_tree(arguments[0]), algebra.examples) < 0).all()
        arguments = (scale_sum(arguments[0], -1.0 if is_negative else 1.0),)
    return Atom(atom.op, atom.feature, arguments)


def _drop_negligible_terms(formula: Sum, algebra: Algebra) -> Sum:
    sizes = [abs(coefficient) for _, coefficient in formula]
    if algebra.examples is None or not sizes or max(sizes) < _MIN_COEFFICIENT_RATIO * min(sizes):
        return formula
    values = np.abs([evaluate_tree(write_term(*term), algebra.examples) for term in formula])
    is_negligible = (values < _NEGLIGIBLE_RATIO * values.max(axis=0)).all(axis=1)
    return tuple(formula[index] for index in np.flatnonzero(~is_negligible))


def _factor_terms(formula: Sum, algebra: Algebra) -> Sum:
    terms = (
        (tuple((_factor_arguments(atom, algebra), n) for atom, n in product), coefficient)
        for product, coefficient in _drop_negligible_terms(formula, algebra)
    )
    return tuple(_minimize_term(_flatten_term(term, algebra), algebra) for term in terms)


def _has_single_term(atom: Atom) -> bool:
    return atom.op in (BRACKETS, ABS) and len(atom.arguments[0]) == 1


def _flatten_term(term: Term, algebra: Algebra) -> Term:
    """Remove the brackets around a single term, which `_factor_squares` can leave."""
    if not any(_has_single_term(atom) for atom, _ in term[0]):
        return term
    result: Sum = (((), term[1]),)
    for atom, exponent in term[0]:
        base = make_atom_sum(atom)
        if _has_single_term(atom):
            base = (
                algebra.apply_operator(ABS, atom.arguments) if atom.op == ABS else atom.arguments[0]
            )
        result = algebra.multiply(result, algebra.exponentiate(base, exponent))
    return result[0] if len(result) == 1 else term


def factor_sum(formula: Sum, algebra: Algebra) -> Sum:
    """Return the shortest form that these rules find. A univariate polynomial stays expanded."""
    formula = _factor_terms(formula, algebra)
    bases = {atom for product, _ in formula for atom, _ in product}
    if len(formula) < 2 or (is_polynomial(formula) and len(bases) == 1):
        return formula
    forms = [formula, _factor_squares(formula, algebra)]
    if len(forms[1]) > 1:
        (bracketed,) = make_atom_sum(Atom(BRACKETS, 0, (forms[1],)))
        forms.append((_minimize_term(bracketed, algebra),))
    return min(forms, key=lambda form: len(write_tree(form)))
