"""A regression team as a SymPy expression."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from typing import Any

import cloudpickle
import numpy as np
import sympy
from sympy.printing.numpy import NumPyPrinter

from ..gp_agents.expressions.builtin import ARITHMETIC, BUILTINS, DIVIDE, OPS, POWER
from ..gp_agents.expressions.cooperation import compute_median
from ..gp_agents.expressions.custom import REGISTRY, register_primitive_definition
from ..gp_agents.expressions.policy import RegressionPolicy
from ..gp_agents.genome.building import fold_tree
from ..gp_agents.genome.trees import CONSTANT, INPUT
from .formulas.rounding import find_simplest_number

_SYMPY_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": sympy.Add,
    "-": lambda a, b: a - b,
    "*": sympy.Mul,
    "/": lambda a, b: a / b,
    "**": lambda a, b: (a if b.is_Integer else abs(a)) ** b,
    "log": lambda a: sympy.log(abs(a)),
    "sqrt": lambda a: sympy.sqrt(abs(a)),
    "abs": abs,
    "min": sympy.Min,
    "max": sympy.Max,
    "if": lambda a, b, c: sympy.Piecewise((b, a > 0), (c, True)),
    "<": lambda a, b: sympy.Piecewise((1, a < b), (0, True)),
    "==": lambda a, b: sympy.Piecewise((1, sympy.Eq(a, b)), (0, True)),
}
# As nested Piecewise, these would take SymPy exponential time.
_PROTECTED_LABELS = {
    "/": "protected_div",
    "log": "protected_log",
    "if": "if_positive",
    "**": "protected_pow",
}
_LABELS = _PROTECTED_LABELS | {"<": "is_less", "==": "is_equal"}
_MEDIAN = "(median)"
_MAX_INTEGER = 1e9
_MAX_DECIMAL_DIGITS = 6
"""A constant with at most this many digits stays a decimal, even if it equals a fraction."""


def _get_implementation(name: str) -> Callable[..., Any]:
    if name == _MEDIAN:
        return lambda *votes: compute_median(np.array(np.broadcast_arrays(*votes)))
    if name in REGISTRY:
        return np.vectorize(REGISTRY[name].function, otypes=[float])
    code = BUILTINS[OPS[name]].code.format("(1.0 * x[0])", "(1.0 * x[1])", "x[2]")
    function: Callable[..., Any] = eval(f"lambda *x: {code}", {"np": np})
    return np.errstate(all="ignore")(function)


@cache
def _make_opaque_function(name: str, label: str, identity: object) -> Any:
    """`identity` distinguishes a custom primitive from a later one of the same `name`."""
    implementation = _get_implementation(name)

    def evaluate_numbers(_: Any, *arguments: Any) -> Any:
        if all(argument.is_number for argument in arguments):
            return sympy.Float(float(implementation(*map(float, arguments))), 17)
        return None

    def reduce_call(self: Any, _: int) -> Any:
        definition = cloudpickle.dumps(vars(REGISTRY[name])) if name in REGISTRY else None
        return _make_opaque_call, (name, label, self.args, definition)

    members = {"_imp_": staticmethod(implementation), "eval": classmethod(evaluate_numbers)}
    return type(label, (sympy.Function,), members | {"__reduce_ex__": reduce_call})


def _make_opaque_call(
    name: str, label: str, arguments: Any, definition: bytes | None = None
) -> Any:
    """Return a call that SymPy does not rewrite, but that `lambdify` and `subs` can evaluate."""
    if definition:
        register_primitive_definition(cloudpickle.loads(definition))
    identity = REGISTRY[name].identity if name in REGISTRY else None
    return _make_opaque_function(name, label, identity)(*arguments)


def _convert_constant(value: float, allows_irrationals: bool) -> Any:
    """Integers, simple fractions, roots and multiples of pi become exact."""
    if value % 1 == 0 and abs(value) < _MAX_INTEGER:
        return sympy.Integer(int(value))
    simple = find_simplest_number(value, 2 * np.finfo(float).eps * abs(value))
    is_decimal = float(f"{value:.{_MAX_DECIMAL_DIGITS}g}") == value
    if simple is None or is_decimal or not allows_irrationals:
        # lambdify rounds a number to the precision that it is given here.
        return sympy.Float(repr(value), 15 if float(f"{value:.15g}") == value else 17)
    exact = sympy.Rational(simple.numerator, simple.denominator) * sympy.pi**simple.pi_power
    return (1 if value > 0 else -1) * (sympy.sqrt(exact) if simple.is_root else exact)


def _convert_team(policy: RegressionPolicy, protected: bool, opaque_names: Collection[str]) -> Any:
    """The functions in `opaque_names` become opaque calls; with "pi", constants stay floats."""
    symbols = [sympy.Symbol(name, real=True) for name in policy.primitives.inputs]

    def make_call(name: str, label: str, children: list[Any]) -> Any:
        while label in policy.primitives.inputs:
            label += "_"
        return _make_opaque_call(name, label, children)

    def convert_node(op: int, value: float, children: list[Any]) -> Any:
        if op == INPUT:
            return symbols[int(value)]
        if op == CONSTANT:
            return _convert_constant(value, "pi" not in opaque_names)
        name, last = policy.primitives.operators[op].name, children[-1]
        if op not in BUILTINS:
            return make_call(name, f"custom_{name}", children)
        if op == DIVIDE and last.is_number and not last.is_zero:
            return children[0] / last
        if op == POWER and last.is_Integer and last > 0:
            return children[0] ** last
        is_regular_power = op == POWER and last.is_positive and last.is_number
        is_protected = protected and name in _PROTECTED_LABELS and not is_regular_power
        if is_protected or (name in opaque_names and name not in ARITHMETIC):
            return make_call(name, _LABELS.get(name, f"{name}_"), children)
        return (_SYMPY_FUNCTIONS.get(name) or getattr(sympy, name))(*children)

    members = [fold_tree(tree, convert_node) for tree in policy.trees]
    cooperation = policy.cooperation
    if len(members) == 1 or cooperation.mechanism == "mean":
        return sympy.Add(*members) / len(members)
    if cooperation.mechanism == "median":
        return make_call(_MEDIAN, "team_median", members)
    tests = [symbols[cooperation.feature] < sympy.Float(cut, 17) for cut in cooperation.cuts]
    if "select" in opaque_names:
        result = members[-1]
        for member, test in zip(members[-2::-1], tests[::-1], strict=True):
            result = make_call("if", _LABELS["if"], [test.rhs - test.lhs, member, result])
        return result
    return sympy.Piecewise(*zip(members, [*tests, True], strict=True))


class _GlobalNamePrinter(NumPyPrinter):  # type: ignore[misc]
    """Prints the code that `lambdify` generates, without the symbols."""

    def _print_Symbol(self, _: Any) -> str:  # SymPy dispatches on the class name
        return "0"


def to_sympy(policy: RegressionPolicy, protected: bool = True) -> Any:
    """Convert `policy` to an expression in which each input is a real symbol of its name.

    With `protected=False`, division and log are SymPy's own, which differ only at zero.
    """
    # In `lambdify`, a symbol shadows any function or constant of its name, including those that
    # SymPy introduces itself: exp(1) is `e`, and cos(x + pi / 2) is `-sin(x)`. Opaque calls have
    # other names. They replace first the functions named like an input, and if need be all.
    names = set(policy.primitives.inputs)
    printer = _GlobalNamePrinter({"allow_unknown_functions": True, "strict": False})
    expression = _convert_team(policy, protected, names)
    with suppress(RecursionError):  # `lambdify` cannot print so deep an expression either
        if names.intersection(re.findall(r"\b[A-Za-z_]\w*", printer.doprint(expression))):
            return _convert_team(policy, protected, {*OPS, "pi", "select"})
    return expression
