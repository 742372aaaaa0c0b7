"""Turning a tree that the search found into a readable formula."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ...gp_agents.expressions.algebra import Algebra, is_polynomial
from ...gp_agents.expressions.builtin import (
    ABS,
    ADD,
    DIVIDE,
    EXP,
    LOG,
    MULTIPLY,
    POWER,
    SQRT,
    SUBTRACT,
)
from ...gp_agents.expressions.evaluator import evaluate_tree
from ...gp_agents.expressions.simplify import simplify_expression
from ...gp_agents.expressions.writing import write_tree
from ...gp_agents.genome.trees import Tree
from ...gp_agents.optimizers.least_squares.levenberg_marquardt import Sample
from .rounding import find_exponent_indices, remove_constants, round_constants

_MAX_REFITTED_NODES = 600
"""Refitting takes cubic time in the constant count."""
_MAX_WEIGHTED_ERROR = 1e-7
"""The most by which a rewrite may change the output on any row."""
_MAX_EXPANSION_RATIO = 4
"""A formula that multiplying out makes longer by this factor is not pruned in that form."""
_POLYNOMIAL_SIZE_RATIO, _POLYNOMIAL_EXTRA_NODES = 1.3, 2
"""A polynomial is easiest to read multiplied out, so that form may be this much longer."""


def supports_real_powers(ops: Collection[int]) -> bool:
    return POWER in ops or (EXP in ops and LOG in ops)


def uses_only_operators(tree: Tree, ops: Collection[int]) -> bool:
    """Whether `tree` needs only `ops`, and the sums and products that convert the data's units.

    `**` is allowed where products, roots, or `exp` and `log` could express it.
    """
    allowed = {*ops, ADD, SUBTRACT, MULTIPLY, POWER}
    if SQRT in ops or supports_real_powers(ops):
        allowed |= {ABS, SQRT}
    step = 0.5 if SQRT in ops else 1.0
    has_real_power = (tree["value"][find_exponent_indices(tree)] % step).any()
    used = set(tree["op"][tree["arity"] > 0].tolist())
    return used <= allowed and (supports_real_powers(ops) or not has_real_power)


class Cleaner:
    """Simplifies, prunes and rounds trees for `sample`, whose effective size is `row_count`."""

    def __init__(self, algebra: Algebra, sample: Sample, row_count: float) -> None:
        self._algebra, self._sample, self._row_count = algebra, sample, row_count

    def collect_terms(self, tree: Tree, **algebra_changes: Any) -> Tree:
        """Return the same function with like terms collected and common factors extracted.

        Returns `tree` if that loses precision, as it can far from the origin.
        """
        result = simplify_expression(tree, algebra=replace(self._algebra, **algebra_changes))
        blocks, weight = self._sample.blocks, self._sample.weight
        errors = np.abs(evaluate_tree(result, blocks) - evaluate_tree(tree, blocks)) * weight
        is_accurate = (errors <= _MAX_WEIGHTED_ERROR).all() and np.isfinite(result["value"]).all()
        ops = {*self._algebra.ops, *({DIVIDE} & set(tree["op"].tolist()))}
        return result if is_accurate and uses_only_operators(result, ops) else tree

    def refit_constants(self, tree: Tree) -> Tree:
        """Return `tree` with its constants fitted and rounded again."""
        if len(tree) > _MAX_REFITTED_NODES:
            return tree
        return round_constants(tree, self._sample, self._row_count)

    def clean_tree(self, tree: Tree) -> Tree:
        """Collect terms, remove those that the data does not support, and round the constants."""
        if len(tree) > _MAX_REFITTED_NODES:
            return self.collect_terms(tree)
        best = self._prune_terms(tree, expands=False)
        with suppress(ArithmeticError, RecursionError):
            terms = replace(self._algebra, expands=True).read_tree(best)
            is_different = terms != self._algebra.read_tree(best)
            if is_different and len(write_tree(terms)) <= _MAX_EXPANSION_RATIO * len(best):
                expanded = self._prune_terms(best, expands=True)
                size_limit = _POLYNOMIAL_SIZE_RATIO * len(best) + _POLYNOMIAL_EXTRA_NODES
                if len(expanded) < (size_limit if is_polynomial(terms) else len(best)):
                    best = expanded
        best = round_constants(best, self._sample, self._row_count)
        shorter = self.collect_terms(best)  # rounding may have made constants equal
        return self.refit_constants(shorter) if len(shorter) < len(best) else best

    def _prune_terms(self, tree: Tree, expands: bool) -> Tree:
        tree = self.collect_terms(tree, expands=expands, factors=False)
        tree = remove_constants(tree, self._sample, self._row_count)
        return self.collect_terms(self.collect_terms(tree, expands=expands, factors=False))
