"""Expression trees as infix text, LaTeX and NumPy source, at any depth."""

import re
from collections.abc import Callable, Iterable

import numpy as np

from ...core.arrays import Array
from ...core.compiler.rows import to_row_blocks
from ..genome.building import fold_tree
from ..genome.syntax import get_node_label
from ..genome.trees import CONSTANT, INPUT, Primitives, Tree
from .builtin import ADD, BUILTINS, DIVIDE, EQUAL, LESS, MULTIPLY, POWER, SUBTRACT
from .custom import REGISTRY
from .evaluator import evaluate_tree
from .source import generate_definition_lines

FLOAT_DIGITS = 15
"""The significant decimal digits that a float always preserves."""
_MAX_ERROR_IN_LAST_DIGIT = 5
"""A printed formula may be off by this many units in the last digit of its range of values."""
_MAX_GUARD_ROWS = 1000

# Precedence levels, lowest first.
_COMPARISON, _SUM, _PRODUCT, _POWER, _ATOM = range(5)
_LATEX_PRECEDENCE = {ADD: _SUM, SUBTRACT: _SUM, MULTIPLY: _PRODUCT, POWER: _POWER}
_TEXT_PRECEDENCE = _LATEX_PRECEDENCE | {DIVIDE: _PRODUCT, LESS: _COMPARISON, EQUAL: _COMPARISON}
_LATEX_ESCAPES = {
    **{character: "\\" + character for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
}
_Fragment = tuple[str, int, bool]
"""A subtree's text, its precedence, and whether it is a constant."""


def _format_infix(
    tree: Tree, get_template: Callable[[int, float], str], precedences: dict[int, int], group: str
) -> str:
    """Fill each node's template, whose slots are #0, #1, ..., with its children's text.

    `group` formats parentheses, which preserve the tree's order of operations.
    """

    def format_node(op: int, value: float, children: list[_Fragment]) -> _Fragment:
        template, precedence = get_template(op, value), precedences.get(op, _ATOM)
        if op == CONSTANT:
            return template, _SUM if value < 0 else _POWER if "^" in template else _ATOM, True
        operands = []
        for index, (text, child_precedence, is_constant) in enumerate(children):
            if precedence in (_COMPARISON, _POWER):  # these are not left-associative
                required = precedence + 1
            elif op not in precedences or (index == 0 and is_constant):  # as in -2 * x
                required = _COMPARISON
            else:
                required = precedence + index
            operand = text.removesuffix(".0") if op == POWER and index and is_constant else text
            operands.append(group.format(operand) if child_precedence < required else operand)
        if children:
            template = re.sub(r"#(\d)", lambda slot: operands[int(slot[1])], template)
        return template, precedence, False

    return fold_tree(tree, format_node)[0]


def _format_slots(arity: int) -> str:
    return ", ".join(f"#{index}" for index in range(arity))


def _format_number(value: float, digits: int | None) -> str:
    return repr(value) if digits is None or digits > FLOAT_DIGITS else f"{value:.{digits}g}"


def format_formula(tree: Tree, primitives: Primitives, digits: int | None = None) -> str:
    """Return infix text, such as `x - x * x / 6.0`, with constants rounded to `digits`."""

    def get_template(op: int, value: float) -> str:
        label = get_node_label(op, value, primitives)
        if op in (CONSTANT, INPUT):
            return _format_number(value, digits) if op == CONSTANT else str(label)
        if op in _TEXT_PRECEDENCE:
            return "#0**#1" if op == POWER else f"#0 {label} #1"
        return f"{label}({_format_slots(primitives.operators[op].arity)})"

    return _format_infix(tree, get_template, _TEXT_PRECEDENCE, "({})")


def format_latex_name(name: str) -> str:
    if re.fullmatch("[A-Za-z]", name):
        return name
    return r"\text{" + "".join(_LATEX_ESCAPES.get(c, c) for c in " ".join(name.split())) + "}"


def format_latex_number(value: float, digits: int | None = None) -> str:
    mantissa, _, exponent = _format_number(value, digits).partition("e")
    return rf"{mantissa} \cdot 10^{{{int(exponent)}}}" if exponent else mantissa


def format_latex(tree: Tree, primitives: Primitives, digits: int | None = None) -> str:
    def get_template(op: int, value: float) -> str:
        if op == CONSTANT:
            return format_latex_number(value, digits)
        if op == INPUT:
            return format_latex_name(primitives.inputs[int(value)])
        if op in BUILTINS:
            return BUILTINS[op].latex
        name, _, arity = primitives.operators[op]
        return rf"{format_latex_name(name)}\left({_format_slots(arity)}\right)"

    return _format_infix(tree, get_template, _LATEX_PRECEDENCE, r"\left({}\right)")


@np.errstate(all="ignore")
def count_guard_digits(tree: Tree, table: Array) -> int:
    """Return how many digits of the constants of `tree` cancel on the rows of `table`.

    With its constants rounded to that many more than `digits`, the tree agrees with its exact
    values to about `digits` digits of their range.
    """
    rows = table[:: -(-len(table) // _MAX_GUARD_ROWS)]
    blocks, rounded, guard_digits = to_row_blocks(rows), tree.copy(), 0
    exact = evaluate_tree(tree, blocks)[: len(rows)]
    is_finite, is_constant = np.isfinite(exact), tree["op"] == CONSTANT
    if not is_finite.any():
        return 0
    scale = np.ptp(exact[is_finite]) or np.abs(exact[is_finite]).max()
    constants = tree["value"][is_constant].tolist()
    for digits in range(1, FLOAT_DIGITS + 1):
        rounded["value"][is_constant] = [float(f"{value:.{digits}g}") for value in constants]
        error = np.abs(evaluate_tree(rounded, blocks)[: len(rows)] - exact)[is_finite].max()
        if error == 0:
            continue
        correct_digits = np.fmax(1 + np.log10(_MAX_ERROR_IN_LAST_DIGIT * scale / error), 0)
        guard_digits = max(guard_digits, digits - int(min(correct_digits, digits)))
    return guard_digits


def generate_numpy_lines(
    tree: Tree, primitives: Primitives, result: str, inputs: str = "x"
) -> list[str]:
    """Return statements that set `result` to the value of `tree`, reading input `i` as `x[i]`.

    They use `np`, the variables v0, v1, ... and `generate_custom_primitive_lines`, and belong under
    `np.errstate(all="ignore")`. A tree with no inputs gives a scalar.
    """
    lines: list[str] = []
    stack: list[str] = []  # a variable is named after its stack slot, so that few arrays are alive
    for op, arity, _, value in tree[::-1].tolist():
        if not arity:
            stack.append(f"{inputs}[{int(value)}]" if op == INPUT else repr(value))
            continue
        children = [stack.pop() for _ in range(arity)]
        if op in BUILTINS:
            code = BUILTINS[op].code.format(*children)
        else:
            code = f"custom_{primitives.operators[op].name}({', '.join(children)})"
        stack.append(f"v{len(stack)}")
        lines.append(f"{stack[-1]} = {code}")
    return [*lines, f"{result} = {stack[0]}"]


def generate_custom_primitive_lines(trees: Iterable[Tree], primitives: Primitives) -> list[str]:
    """Return statements that define the custom primitives of `trees`, vectorized by NumPy."""
    ops = {op for tree in trees for op in tree["op"][tree["arity"] > 0].tolist()}
    lines = []
    for name in sorted(primitives.operators[op].name for op in ops - BUILTINS.keys()):
        function = REGISTRY[name].function
        lines += [
            f"def make_custom_{name}():",
            *(f"    {line}" for line in generate_definition_lines(function)),
            f"    return {function.__name__}",
            f"custom_{name} = np.vectorize(make_custom_{name}(), otypes=[float])",
        ]
    return lines
