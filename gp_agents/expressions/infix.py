"""Parsing infix formulas, as `format_formula` prints them. The text is never executed."""

import json
import math
import re
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from ...core.validation import format_suggestion
from ..genome.building import make_call, make_constant, make_input
from ..genome.trees import CONSTANT, Tree
from .builtin import MULTIPLY, OPS, POWER
from .functions import make_expression_primitives

_TOKEN = re.compile(
    r"(?P<number>([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?)"
    r'|(?P<quoted>"([^"\\]|\\.)*+")|(?P<name>[^\W\d][\w.\[\]]*)|\*\*|==|\S|$'
)
_OPERATORS_BY_PRECEDENCE = ("<", "=="), ("+", "-"), ("*", "/")


class Template(NamedTuple):
    """A formula with placeholders, which `tree` reads as further inputs after the features."""

    tree: Tree
    placeholders: list[tuple[int, ...]]
    """For a `?`, the indices of the features that it may use. Empty for a named constant."""


class _Parser:
    """A recursive descent parser with Python's operator precedence."""

    def __init__(self, text: str, features: Sequence[str], allows_placeholders: bool) -> None:
        self._tokens = _TOKEN.finditer(text)
        self._token = next(self._tokens)
        self._features, self._allows_placeholders = list(features), allows_placeholders
        operators = make_expression_primitives(None, ()).operators.values()
        self._functions = {row.name: row for row in operators if row.name.isidentifier()}
        self._constants: dict[str, Tree] = {}
        self._placeholders: list[tuple[int, ...]] = []

    def parse_text(self) -> Template:
        tree = self._parse_binary()
        if self._token[0]:
            self._raise_unexpected("an operator")
        return Template(tree, self._placeholders)

    def _raise_error(self, token: re.Match[str], message: str) -> NoReturn:
        raise ValueError(f"position {token.start() + 1}: {message}")

    def _raise_unexpected(self, expected: str) -> NoReturn:
        actual = repr(self._token[0][:40]) if self._token[0] else "the end"
        self._raise_error(self._token, f"expected {expected}, not {actual}")

    def _pop_token(self) -> re.Match[str]:
        token, self._token = self._token, next(self._tokens)
        return token

    def _accept_token(self, *texts: str) -> str | None:
        return self._pop_token()[0] if self._token[0] in texts else None

    def _expect_token(self, text: str) -> None:
        if not self._accept_token(text):
            self._raise_unexpected(repr(text))

    def _parse_binary(self, level: int = 0) -> Tree:
        if level == len(_OPERATORS_BY_PRECEDENCE):
            return self._parse_unary()
        tree = self._parse_binary(level + 1)
        while operator := self._accept_token(*_OPERATORS_BY_PRECEDENCE[level]):
            tree = make_call(OPS[operator], tree, self._parse_binary(level + 1))
        return tree

    def _parse_unary(self) -> Tree:
        if sign := self._accept_token("+", "-"):
            tree = self._parse_unary()
            if sign == "-" and tree["op"][0] == CONSTANT:
                return make_constant(-tree["value"][0])
            return make_call(MULTIPLY, make_constant(-1.0), tree) if sign == "-" else tree
        tree = self._parse_operand()
        return make_call(POWER, tree, self._parse_unary()) if self._accept_token("**") else tree

    def _parse_operand(self) -> Tree:
        if self._accept_token("("):
            tree = self._parse_binary()
            self._expect_token(")")
            return tree
        if self._allows_placeholders and self._accept_token("?"):
            return self._add_placeholder(self._parse_feature_list())
        if not self._token.lastgroup:
            self._raise_unexpected("a number, a name or '('")
        token = self._pop_token()
        if token["number"]:
            if math.isinf(float(token[0])):
                self._raise_error(token, f"the number {token[0][:40]} is too large")
            return make_constant(float(token[0]))
        if self._accept_token("("):
            return self._parse_call(token)
        if (name := token["name"]) and name not in self._features:
            if name == "pi":
                return make_constant(math.pi)
            if self._allows_placeholders:
                if name not in self._constants:
                    self._constants[name] = self._add_placeholder(())
                return self._constants[name]
        return make_input(self._find_feature(token))

    def _parse_call(self, token: re.Match[str]) -> Tree:
        if token[0] not in self._functions:
            hint = format_suggestion(token[0], self._functions)
            self._raise_error(token, f"unknown function {token[0][:40]!r}; {hint}")
        name, op, arity = self._functions[token[0]]
        arguments = [self._parse_binary()]
        while self._accept_token(","):
            arguments.append(self._parse_binary())
        self._expect_token(")")
        if len(arguments) != arity:
            self._raise_error(token, f"{name} takes {arity} arguments and has {len(arguments)}")
        return make_call(op, *arguments)

    def _parse_feature_list(self) -> tuple[int, ...]:
        if not self._accept_token("("):
            return tuple(range(len(self._features)))
        indices: set[int] = set()
        while not indices or self._accept_token(","):
            if not self._token.lastgroup:
                self._raise_unexpected("a column")
            indices.add(self._find_feature(self._pop_token()))
        self._expect_token(")")
        return tuple(sorted(indices))

    def _find_feature(self, token: re.Match[str]) -> int:
        name = json.loads(token[0], strict=False) if token["quoted"] else token[0]
        if name not in self._features:
            hint = format_suggestion(name, self._features)
            self._raise_error(token, f"unknown column {name[:40]!r}; {hint}")
        return self._features.index(name)

    def _add_placeholder(self, features: tuple[int, ...]) -> Tree:
        self._placeholders.append(features)
        return make_input(len(self._features) + len(self._placeholders) - 1)


def parse_infix(
    label: str, text: str, features: Sequence[str], allows_placeholders: bool = False
) -> Template:
    """Parse `text` as a formula over `features`. `label` names it in error messages."""
    if not isinstance(text, str):
        raise TypeError(f"{label} must be text, not {type(text).__name__}")
    try:
        return _Parser(text, features, allows_placeholders).parse_text()
    except ValueError as error:
        raise ValueError(f"{label}, {error}") from None
    except RecursionError:
        raise ValueError(f"{label} is nested too deeply") from None
