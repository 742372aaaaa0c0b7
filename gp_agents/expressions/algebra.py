"""Formulas as sums of products of powers: a normal form in which like terms can be collected.

`3 * x**2 / y + 1` is a `Sum` of two terms. The first has the coefficient 3 and the `Product`
((x, 2), (y, -1)), and the second has 1 and the empty product. All are sorted tuples, so that equal
formulas compare equal. These rules round differently from the tree. Unless `is_polynomial_only`
is set, they also ignore its value at a zero denominator, so callers check the result on data.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from ...core.arrays import Array
from ..genome.building import fold_tree
from ..genome.trees import CONSTANT, INPUT, Tree
from .builtin import ABS, ADD, COS, DIVIDE, EXP, LOG, MULTIPLY, POWER, SIN, SQRT, SUBTRACT

BRACKETS = ADD
MAX_EXPANDED_EXPONENT = 8
"""The highest power that is written out as a product."""
_MAX_EXPANDED_TERMS = 100
_RELATIVE_TOLERANCE = 1e-12
"""A coefficient this close to 0 or 1 differs from it only by rounding."""
_MAX_EXP_OFFSET = 30
"""`exp(x + c)` becomes `exp(c) * exp(x)` only for `abs(c)` below this, to avoid overflow."""


class Atom(NamedTuple):
    """An irreducible factor: an input, a sum in BRACKETS, or a function call."""

    op: int
    feature: int = 0
    arguments: tuple["Sum", ...] = ()


Product: TypeAlias = tuple[tuple[Atom, float], ...]
"""Atoms with their exponents."""
Term: TypeAlias = tuple[Product, float]
"""A product with its coefficient."""
Sum: TypeAlias = tuple[Term, ...]


def make_constant_sum(value: float) -> Sum:
    return (((), value),) if value else ()


def make_atom_sum(atom: Atom, coefficient: float = 1.0) -> Sum:
    return ((((atom, 1.0),), coefficient),)


def make_input_sum(feature: int) -> Sum:
    return make_atom_sum(Atom(INPUT, feature))


def is_polynomial(formula: Sum) -> bool:
    powers = (power for product, _ in formula for power in product)
    return all(atom.op == INPUT and exponent > 0 and exponent % 1 == 0 for atom, exponent in powers)


def _is_constant(formula: Sum) -> bool:
    return not any(product for product, _ in formula)


def _get_constant_term(formula: Sum) -> float:
    return formula[0][1] if formula and not formula[0][0] else 0.0


def add_terms(terms: Iterable[Term]) -> Sum:
    totals: dict[Product, float] = {}
    for product, coefficient in terms:
        total = totals.get(product, 0.0) + coefficient
        totals[product] = 0.0 if abs(total) < _RELATIVE_TOLERANCE * abs(coefficient) else total
    return tuple(sorted(term for term in totals.items() if term[1]))


def scale_sum(formula: Sum, factor: float) -> Sum:
    def round_to_unit(value: float) -> float:
        return math.copysign(1.0, value) if abs(abs(value) - 1) < _RELATIVE_TOLERANCE else value

    terms = ((product, round_to_unit(coefficient * factor)) for product, coefficient in formula)
    return tuple(terms) if factor else ()


def multiply_powers(powers: Iterable[tuple[Atom, float]]) -> Product:
    """Merge the powers of each atom, and all exponentials."""
    exponents: dict[Atom, float] = {}
    exp_terms: list[Term] = []
    for atom, exponent in powers:
        if atom.op == EXP:
            exp_terms += scale_sum(atom.arguments[0], exponent)
        else:
            exponents[atom] = exponents.get(atom, 0.0) + exponent
    if argument := add_terms(exp_terms):
        exponents[Atom(EXP, 0, (argument,))] = 1.0
    return tuple(sorted(power for power in exponents.items() if power[1]))


def scale_exponents(product: Product, factor: float) -> Product:
    return tuple((atom, exponent * factor) for atom, exponent in product)


def _to_term(formula: Sum) -> Term:
    """A sum of several terms goes into brackets, scaled so that its last coefficient is 1."""
    if len(formula) < 2:
        return formula[0] if formula else ((), 0.0)
    last = formula[-1][1]
    return ((Atom(BRACKETS, 0, (scale_sum(formula, 1 / last),)), 1.0),), last


def _to_sum(product: Product, coefficient: float) -> Sum:
    if len(product) == 1 and product[0][0].op == BRACKETS and product[0][1] == 1:
        return scale_sum(product[0][0].arguments[0], coefficient)
    return scale_sum(((product, 1.0),), coefficient)


@dataclass(frozen=True, eq=False)
class Algebra:
    """The rewrite rules that depend on the problem."""

    positive: Collection[int] = ()
    """The features that are always above zero."""
    ops: Collection[int] = ()
    """The functions that a result may use."""
    examples: Array | None = None
    """A block of rows, on which the signs and magnitudes of terms are measured."""
    expands: bool = False
    """Whether products of sums are multiplied out."""
    factors: bool = True
    """Whether `simplify_expression` extracts common factors."""
    is_polynomial_only: bool = False
    """Whether every function but `+`, `-`, `*` and division by a constant is an opaque atom."""

    def is_positive(self, atom: Atom) -> bool:
        return atom.op in (EXP, ABS) or (atom.op == INPUT and atom.feature in self.positive)

    def multiply(self, left: Sum, right: Sum) -> Sum:
        if self.expands and len(left) * len(right) <= _MAX_EXPANDED_TERMS:
            return add_terms((multiply_powers(p + q), a * b) for p, a in left for q, b in right)
        (p, a), (q, b) = _to_term(left), _to_term(right)
        return _to_sum(multiply_powers(p + q), a * b)

    def exponentiate(self, base: Sum, exponent: float) -> Sum:
        if not base:
            return make_constant_sum(float(exponent <= 0))
        if self.expands and exponent in range(2, MAX_EXPANDED_EXPONENT + 1):
            return self.multiply(base, self.exponentiate(base, exponent - 1))
        product, coefficient = _to_term(self._apply_abs(base) if exponent % 1 else base)
        return _to_sum(multiply_powers(scale_exponents(product, exponent)), coefficient**exponent)

    def _apply_abs(self, formula: Sum) -> Sum:
        product, coefficient = _to_term(formula)
        powers = (
            (atom if self.is_positive(atom) else Atom(ABS, 0, (_to_sum(((atom, 1.0),), 1.0),)), n)
            for atom, n in product
        )
        return _to_sum(multiply_powers(powers), abs(coefficient))

    def _apply_exp(self, argument: Sum) -> Sum:
        """exp(a * log(x) + c) is exp(c) * abs(x)**a."""
        offset = _get_constant_term(argument)
        offset = offset if abs(offset) < _MAX_EXP_OFFSET else 0.0
        result = make_constant_sum(math.exp(offset))
        for product, coefficient in add_terms(argument + make_constant_sum(-offset)):
            if len(product) == 1 and product[0][0].op == LOG and product[0][1] == 1:
                factor = self.exponentiate(self._apply_abs(product[0][0].arguments[0]), coefficient)
            else:
                factor = make_atom_sum(Atom(EXP, 0, (((product, coefficient),),)))
            result = self.multiply(result, factor)
        return result

    def _apply_log(self, argument: Sum) -> Sum:
        """log(x**2 / y**2) is 2 * log(x / y)."""
        product, coefficient = _to_term(argument)
        divisor = min((abs(exponent) for _, exponent in product), default=1.0)
        if divisor == 1 or any(exponent % divisor for _, exponent in product):
            return make_atom_sum(Atom(LOG, 0, (argument,)))
        roots = tuple((atom, exponent / divisor) for atom, exponent in product)
        root = _to_sum(roots, abs(coefficient) ** (1 / divisor))
        return make_atom_sum(Atom(LOG, 0, (root,)), divisor)

    def _apply_sinusoid(self, op: int, argument: Sum) -> Sum:
        """Return sin or cos with a positive last coefficient and the smallest phase."""
        sign = 1.0
        if argument[-1][1] < 0:
            argument, sign = scale_sum(argument, -1), -1.0 if op == SIN else 1.0
        step = 1 if SIN in self.ops and COS in self.ops else 2
        quarter_turns = step * round(_get_constant_term(argument) / (step * math.pi / 2))
        argument = add_terms(argument + make_constant_sum(-quarter_turns * math.pi / 2))
        quarter_turns += op == COS
        atom = Atom(COS if quarter_turns % 2 else SIN, 0, (argument,))
        return make_atom_sum(atom, -sign if quarter_turns % 4 > 1 else sign)

    def apply_operator(self, op: int, children: Sequence[Sum]) -> Sum:
        first, last = children[0], children[-1]
        if op in (ADD, SUBTRACT):
            return add_terms(first + (last if op == ADD else scale_sum(last, -1)))
        if op == MULTIPLY:
            return self.multiply(first, last)
        if op == DIVIDE and not last:
            return make_constant_sum(1.0)
        if op == DIVIDE and (_is_constant(last) or not self.is_polynomial_only):
            return self.multiply(first, self.exponentiate(last, -1.0))
        if not self.is_polynomial_only:
            if op == SQRT or (op == POWER and _is_constant(last)):
                return self.exponentiate(first, 0.5 if op == SQRT else _get_constant_term(last))
            if op in (ABS, EXP):
                return self._apply_abs(first) if op == ABS else self._apply_exp(first)
            if op == LOG:
                return self._apply_log(first)
            if op in (SIN, COS) and not _is_constant(first):
                return self._apply_sinusoid(op, first)
        return make_atom_sum(Atom(op, 0, tuple(children)))

    def read_tree(self, tree: Tree, inputs: Sequence[Sum] | None = None) -> Sum:
        """Return `tree` as a sum, with `inputs[i]` for input `i`. May raise `ArithmeticError`."""

        def read_node(op: int, value: float, children: list[Sum]) -> Sum:
            if op == INPUT:
                return make_input_sum(int(value)) if inputs is None else inputs[int(value)]
            result = (
                make_constant_sum(value) if op == CONSTANT else self.apply_operator(op, children)
            )
            if not all(math.isfinite(coefficient) for _, coefficient in result):
                raise OverflowError("a coefficient is too large for a float")
            return result

        return fold_tree(tree, read_node)


POLYNOMIAL_ALGEBRA = Algebra(factors=False, is_polynomial_only=True)
"""Collects like terms by rules that hold for every input, so no data is needed to check them."""
