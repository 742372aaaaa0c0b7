"""Conversion of the algebra's sums of products to trees."""

from functools import lru_cache

from ..genome.building import make_call, make_chain, make_constant, make_input, rewrite_tree
from ..genome.trees import CONSTANT, INPUT, Tree
from .algebra import BRACKETS, MAX_EXPANDED_EXPONENT, Atom, Product, Sum, Term
from .builtin import ABS, ADD, DIVIDE, EXP, LOG, MULTIPLY, POWER, SQRT, SUBTRACT

_CACHE_SIZE = 4096
"""Factoring measures the same terms many times. A cached tree must not be modified."""


def _write_power(atom: Atom, exponent: float, under_root: bool = False) -> Tree:
    if atom.op == INPUT:
        base = make_input(atom.feature)
    elif atom.op == BRACKETS or (atom.op == ABS and (under_root or exponent % 2 != 1)):
        base = _write_sum(atom.arguments[0])  # roots and powers take the absolute value themselves
    else:
        base = make_call(atom.op, *map(_write_sum, atom.arguments))
    return base if exponent == 1 else make_call(POWER, base, make_constant(exponent))


def _write_quotient(factors: list[Tree], divisors: list[Tree]) -> Tree:
    numerator = make_chain(MULTIPLY, factors or [make_constant(1.0)])
    return make_call(DIVIDE, numerator, make_chain(MULTIPLY, divisors)) if divisors else numerator


@lru_cache(_CACHE_SIZE)
def write_term(product: Product, coefficient: float) -> Tree:
    """Return one fraction, with all square roots in one `sqrt`. The result is cached."""
    factors = [] if coefficient == 1 else [make_constant(coefficient)]
    factors += [_write_power(atom, n) for atom, n in product if n > 0 and n != 0.5]
    divisors = [_write_power(atom, -n) for atom, n in product if n < 0 and n != -0.5]
    root_factors = [_write_power(atom, 1, under_root=True) for atom, n in product if n == 0.5]
    root_divisors = [_write_power(atom, 1, under_root=True) for atom, n in product if n == -0.5]
    if root_factors:
        factors.append(make_call(SQRT, _write_quotient(root_factors, root_divisors)))
    elif root_divisors:
        divisors.append(make_call(SQRT, _write_quotient(root_divisors, [])))
    return _write_quotient(factors, divisors)


def _get_sort_key(term: Term) -> tuple[bool, list[tuple[int, int, float]]]:
    """By feature, high powers first, and the constant last."""
    return not term[0], [(atom.op, atom.feature, -exponent) for atom, exponent in term[0]]


@lru_cache(_CACHE_SIZE)
def _write_sum(formula: Sum) -> Tree:
    terms = sorted(formula, key=_get_sort_key)
    if not terms:
        return make_constant(0.0)
    if terms[0][1] == -1 or len(terms) == 2:  # 1 - x, not -1 * x + 1
        terms.insert(0, terms.pop(next((i for i, term in enumerate(terms) if term[1] > 0), 0)))
    tree = write_term(*terms[0])
    for product, coefficient in terms[1:]:
        op = ADD if coefficient > 0 else SUBTRACT
        tree = make_call(op, tree, write_term(product, abs(coefficient)))
    return tree


def write_tree(formula: Sum) -> Tree:
    """Return `formula` as a new tree: the inverse of `Algebra.read_tree`."""
    return _write_sum(formula).copy()


def _expand_power(op: int, children: list[Tree]) -> Tree | None:
    if op != POWER or children[1]["op"][0] != CONSTANT:
        return None
    base, exponent = children[0], children[1]["value"][0]
    if not 0 < exponent <= MAX_EXPANDED_EXPONENT or exponent % 0.5:
        return make_call(EXP, make_call(MULTIPLY, children[1], make_call(LOG, base)))
    if exponent % 1:
        return make_call(SQRT, make_chain(MULTIPLY, [base] * int(2 * exponent)))
    return make_chain(MULTIPLY, [base] * int(exponent))


def expand_powers(tree: Tree) -> Tree:
    """Return `tree` with constant powers written as products, roots, or `exp` and `log`."""
    return rewrite_tree(tree, _expand_power)
