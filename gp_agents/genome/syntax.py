"""Trees as text, such as `(PROG2 TURN-TABLE AVOID)` or `(* x 2.5)`, and nodes by their labels.

Nothing here recurses, so depth is no limit.
"""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ...core.validation import format_suggestion
from .trees import CONSTANT, INPUT, MAX_NODES, NODE, Operator, Primitives, Tree, measure_lengths

_TOKEN = re.compile(r'[()]|"(?:[^"\\]|\\.)*+"|[^\s()]+')
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*+|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_UNQUOTED_NAME = re.compile(r"[A-Za-z_][\w.\[\]]*")


class UnknownPrimitiveError(ValueError):
    pass


def get_node_label(op: int, value: float, primitives: Primitives) -> str | float:
    """Return a constant's value or a primitive's name, in quotes if it is no identifier."""
    if op == CONSTANT:
        return value
    if op != INPUT:
        return primitives.operators[op].name
    name = primitives.inputs[int(value)]
    return name if _UNQUOTED_NAME.fullmatch(name) else json.dumps(name, ensure_ascii=False)


def list_node_labels(tree: Tree, primitives: Primitives) -> list[str]:
    """Return each node's label as text. Constants keep every digit."""
    return [str(get_node_label(op, value, primitives)) for op, _, _, value in tree.tolist()]


def join_labels(labels: list[str], subtree_lengths: Iterable[int]) -> str:
    """Join the `labels` of a tree in prefix order, with parentheses around each call."""
    tokens = labels.copy()
    for start, length in enumerate(subtree_lengths):
        if length > 1:
            tokens[start] = "(" + tokens[start]
            tokens[start + length - 1] += ")"
    return " ".join(tokens)


def format_tree(tree: Tree, primitives: Primitives) -> str:
    return join_labels(list_node_labels(tree, primitives), tree["length"].tolist())


def assemble_tree(nodes: Iterable[tuple[str | float, int]], primitives: Primitives) -> Tree:
    """Return the tree whose `nodes`, in prefix order, have these labels and child counts."""
    resolver = _LabelResolver(primitives)
    tree = np.array([resolver.resolve_node(label, arity) for label, arity in nodes], NODE)
    measure_lengths(tree)
    return tree


def convert_tree(tree: Tree, source: Primitives, target: Primitives) -> Tree:
    """Return `tree` with the opcodes and input indices that its names have in `target`."""
    nodes = ((get_node_label(op, value, source), arity) for op, arity, _, value in tree.tolist())
    return assemble_tree(nodes, target)


def parse_tree(text: str, primitives: Primitives) -> Tree:
    """Parse `text`. Names are case-insensitive, and `_` equals `-` in an operator's name."""
    if not isinstance(text, str):
        raise TypeError(f"a tree must be text, not {type(text).__name__}")
    tokens = [match[0] for match in islice(_TOKEN.finditer(text), 3 * MAX_NODES + 1)]
    if len(tokens) - tokens.count("(") - tokens.count(")") > MAX_NODES:
        raise ValueError(f"the tree has more than {MAX_NODES:,} nodes, which is the limit")
    parser = _Parser(primitives)
    try:
        return parser.parse_tokens(tokens)
    except ValueError as error:
        matches = islice(_TOKEN.finditer(text), parser.token_index, None)
        offset = next((match.start() for match in matches), 0)
        line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
        position = f"line {line}, column {column}" if "\n" in text.strip() else f"column {column}"
        error_class = type(error) if isinstance(error, UnknownPrimitiveError) else ValueError
        raise error_class(f"{position}: {error}") from None


def _normalize_name(name: str) -> str:
    return name.casefold().replace("_", "-")


class _LabelResolver:
    """Looks up labels in `primitives`."""

    def __init__(self, primitives: Primitives) -> None:
        self.allows_constants = primitives.constants
        self.operators = {_normalize_name(row.name): row for row in primitives.operators.values()}
        self.inputs = {name: index for index, name in enumerate(primitives.inputs)}

    def resolve_node(self, label: str | float, child_count: int) -> tuple[int, int, int, float]:
        """Return the fields of NODE, with a subtree length of 1."""
        if not child_count:
            if self.allows_constants and (isinstance(label, float) or _NUMBER.fullmatch(label)):
                if not math.isfinite(float(label)):
                    raise ValueError(f"the constant {label!s:.40} is too large or not a number")
                return CONSTANT, 0, 1, float(label)
            if (index := self.find_input(str(label))) is not None:
                return INPUT, 0, 1, index
        name, op, arity = self.get_operator(str(label))
        if arity != child_count:
            remedy = f" and has {child_count}" if child_count else f"; write ({name} ...)"
            raise ValueError(f"{name} takes {arity} arguments{remedy}")
        return op, arity, 1, 0.0

    def find_input(self, label: str) -> int | None:
        """An exact match has priority over an operator, and that over a case-insensitive match."""
        name = json.loads(label, strict=False) if re.fullmatch('".*"', label, re.DOTALL) else label
        if name in self.inputs or _normalize_name(label) in self.operators:
            return self.inputs.get(name)
        matches = [i for known, i in self.inputs.items() if known.casefold() == name.casefold()]
        return matches[0] if len(matches) == 1 else None

    def get_operator(self, label: str) -> Operator:
        if _normalize_name(label) not in self.operators:
            known = [*(operator.name for operator in self.operators.values()), *self.inputs]
            hint = format_suggestion(label, known)
            raise UnknownPrimitiveError(f"unknown primitive {label[:40]!r}; {hint}")
        return self.operators[_normalize_name(label)]


@dataclass
class _OpenCall:
    """A call whose closing parenthesis is still to come."""

    token_index: int
    node_index: int
    operator: Operator | None = None
    child_count: int = 0


class _Parser(_LabelResolver):
    def __init__(self, primitives: Primitives) -> None:
        super().__init__(primitives)
        self.nodes: list[tuple[int, int, int, float]] = []
        self.open_calls: list[_OpenCall] = []
        self.token_index = 0
        """The token that an error refers to."""

    def parse_tokens(self, tokens: list[str]) -> Tree:
        for self.token_index, token in enumerate(tokens):
            if self.open_calls and self.open_calls[-1].operator is None:
                self._begin_call(token)
            elif token == ")":
                self._end_call()
            elif self.nodes and not self.open_calls:
                raise ValueError(f"{token[:40]!r} comes after the end of the tree")
            else:
                if self.open_calls:
                    self.open_calls[-1].child_count += 1
                if token == "(":
                    self.open_calls.append(_OpenCall(self.token_index, len(self.nodes)))
                else:
                    self.nodes.append(self.resolve_node(token, 0))
        if self.open_calls:
            self.token_index = self.open_calls[-1].token_index
            raise ValueError("this '(' is never closed")
        if not self.nodes:
            raise ValueError("the tree is empty")
        return np.array(self.nodes, NODE)

    def _begin_call(self, token: str) -> None:
        is_operand = token in "()" or token in self.inputs or _NUMBER.fullmatch(token)
        if is_operand and _normalize_name(token) not in self.operators:
            raise ValueError(f"a function's name must follow '(', not {token[:40]!r}")
        self.open_calls[-1].operator = operator = self.get_operator(token)
        self.nodes.append((operator.op, operator.arity, 1, 0.0))

    def _end_call(self) -> None:
        if not self.open_calls:
            raise ValueError("this ')' closes nothing")
        call = self.open_calls.pop()
        assert call.operator is not None
        name, op, arity = call.operator
        if call.child_count != arity:
            self.token_index = call.token_index
            raise ValueError(f"{name} takes {arity} arguments and has {call.child_count}")
        self.nodes[call.node_index] = (op, arity, len(self.nodes) - call.node_index, 0.0)
