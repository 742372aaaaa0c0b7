"""The simplifier of expression trees."""

import math
from collections.abc import Collection
from contextlib import suppress

import numpy as np

from ..genome.building import make_call, make_constant, rewrite_tree
from ..genome.trees import CONSTANT, INPUT, Forest, Tree
from .algebra import Algebra
from .builtin import ABS, ADD, DIVIDE, IF, LAST_BUILTIN, MULTIPLY, OPS, SUBTRACT
from .evaluator import evaluate_pairs
from .factoring import factor_sum
from .writing import write_tree

_MAX_ALGEBRA_NODES = 10_000
"""Collecting terms takes quadratic time, and nobody would read a larger formula."""


def simplify_expression(
    tree: Tree,
    *,
    assume_finite: bool = False,
    ops: Collection[int] = (),
    algebra: Algebra | None = None,
) -> Tree:
    """Simplify `tree`. By default the result has exactly its values for all finite inputs.

    Args:
        tree: The tree, which is not modified.
        assume_finite: Also apply rules that hold only where no subtree overflows: `0 * a` is 0.
        ops: With `assume_finite`, the operators that may be introduced to remove a minus sign.
        algebra: Also collect like terms by these rules, which changes the rounding.

    Returns:
        A tree that is no larger, unless `algebra` has more than the polynomial rules.
    """
    # Only a custom primitive can distinguish 0.0 from -0.0.
    ignores_zero_sign = assume_finite or tree["op"].max() <= LAST_BUILTIN

    def simplify_call(op: int, children: list[Tree]) -> Tree | None:
        if op <= LAST_BUILTIN and all(_get_root_op(child) == CONSTANT for child in children):
            return _fold_constants(make_call(op, *children))
        result = _apply_exact_rules(op, *children)
        if result is None and ignores_zero_sign:
            result = _apply_zero_rules(op, *children)
        if result is None and assume_finite and len(children) == 2:
            result = _apply_weight_rules(op, children[0], children[1], ops)
        return result

    tree = rewrite_tree(tree, simplify_call)
    if algebra is not None and len(tree) <= _MAX_ALGEBRA_NODES:
        with suppress(ArithmeticError, RecursionError):
            formula = algebra.read_tree(tree)
            collected = write_tree(factor_sum(formula, algebra) if algebra.factors else formula)
            return min(collected, tree, key=len) if algebra.is_polynomial_only else collected
    return tree


def _get_root_op(tree: Tree) -> int:
    return int(tree.item(0)[0])


def _is_constant(tree: Tree, value: float) -> bool:
    return len(tree) == 1 and tree.item(0) == (CONSTANT, 0, 1, value)


def _are_equal(first: Tree, second: Tree) -> bool:
    return len(first) == len(second) and first.tobytes() == second.tobytes()


def _fold_constants(call: Tree) -> Tree:
    zeros = np.zeros((1, 1), np.int64)
    value = evaluate_pairs(Forest.from_trees([call]), zeros, zeros).item()
    return make_constant(value) if math.isfinite(value) else call


def _apply_exact_rules(op: int, first: Tree, *rest: Tree) -> Tree | None:
    if op in (MULTIPLY, DIVIDE) and _is_constant(rest[0], 1):
        return first
    if op == MULTIPLY and _is_constant(first, 1):
        return rest[0]
    if op == DIVIDE and _is_constant(rest[0], 0):
        return make_constant(1.0)
    # Only an input is known to be finite, so only an input cancels itself.
    if op in (DIVIDE, SUBTRACT) and _get_root_op(first) == INPUT and _are_equal(first, rest[0]):
        return make_constant(float(op == DIVIDE))
    if op == IF and _get_root_op(first) == CONSTANT:
        return rest[0] if first["value"][0] > 0 else rest[1]
    return first if op == ABS == _get_root_op(first) else None


def _apply_zero_rules(op: int, first: Tree, *rest: Tree) -> Tree | None:
    """Rewrites that may change the sign of a zero."""
    if op in (ADD, SUBTRACT) and _is_constant(rest[0], 0):
        return first
    if op == ADD and _is_constant(first, 0):
        return rest[0]
    if op == MULTIPLY and INPUT in map(_get_root_op, (first, *rest)):
        return make_constant(0.0) if _is_constant(first, 0) or _is_constant(rest[0], 0) else None
    if op in (OPS["min"], OPS["max"]) and _are_equal(first, rest[0]):
        return first
    return rest[0] if op == IF and _are_equal(*rest) else None


def _apply_weight_rules(op: int, left: Tree, right: Tree, ops: Collection[int]) -> Tree | None:
    """`0 * a` is 0, `0 - 2 * a` is `-2 * a`, and `a + -2 * b` is `a - 2 * b`."""
    if op == MULTIPLY and _is_constant(left, 0):
        return left
    weight_index = int(_get_root_op(right) == MULTIPLY)
    if op not in (ADD, SUBTRACT) or right["op"][weight_index] != CONSTANT:
        return None
    negated, opposite_op = right.copy(), ADD + SUBTRACT - op
    negated["value"][weight_index] *= -1
    if op == SUBTRACT and _is_constant(left, 0):
        return negated
    is_negative = right["value"][weight_index] < 0
    return make_call(opposite_op, left, negated) if is_negative and opposite_op in ops else None
