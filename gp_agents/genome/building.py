"""Building and rewriting trees from Python. Nothing here recurses, so depth is no limit."""

import struct
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TypeVar

import numpy as np

from .trees import CONSTANT, INPUT, NODE, Tree

Result = TypeVar("Result")
_pack_node = struct.Struct("=hhid").pack  # the layout of NODE; faster than np.array(..., NODE)


def _make_tree(op: int, value: float, children: Sequence[Tree]) -> Tree:
    root = _pack_node(op, len(children), 1 + sum(map(len, children)), value)
    return np.frombuffer(bytearray().join([root, *map(np.ndarray.tobytes, children)]), NODE)


def make_constant(value: float) -> Tree:
    return _make_tree(CONSTANT, value, ())


def make_input(index: int) -> Tree:
    return _make_tree(INPUT, index, ())


def make_call(op: int, *children: Tree) -> Tree:
    return _make_tree(op, 0.0, children)


def make_chain(op: int, operands: Sequence[Tree]) -> Tree:
    """Join one or more `operands` from left to right with the binary operator `op`."""
    return reduce(partial(make_call, op), operands)


def fold_tree(tree: Tree, visit: Callable[[int, float, list[Result]], Result]) -> Result:
    """Call `visit(op, value, child_results)` on every node, bottom-up; return the root's result."""
    stack: list[Result] = []
    for op, arity, _, value in tree[::-1].tolist():
        stack.append(visit(op, value, [stack.pop() for _ in range(arity)]))
    return stack[0]


def rewrite_tree(tree: Tree, rule: Callable[[int, list[Tree]], Tree | None]) -> Tree:
    """Replace each call, bottom-up, with `rule(op, children)` unless that returns None."""

    def rewrite_node(op: int, value: float, children: list[Tree]) -> Tree:
        replacement = rule(op, children) if children else None
        return _make_tree(op, value, children) if replacement is None else replacement

    return fold_tree(tree, rewrite_node)


def substitute_inputs(tree: Tree, replacements: Sequence[Tree]) -> Tree:
    """Return `tree` with `replacements[i]` for each input `i`."""

    def substitute_node(op: int, value: float, children: list[Tree]) -> Tree:
        return replacements[int(value)].copy() if op == INPUT else _make_tree(op, value, children)

    return fold_tree(tree, substitute_node)
