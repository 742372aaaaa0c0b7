"""The built-in functions of expression trees. One table drives evaluation, tuning and exports."""

from typing import Any, NamedTuple

import numpy as np

from ...core.compiler.floats import fabs, fsqrt
from ...core.compiler.jit import helper, inlined
from ...core.compiler.lanes import where
from ..genome.trees import FIRST_OPERATOR
from . import elementary


class Builtin(NamedTuple):
    name: str
    code: str
    """NumPy source, with the children as {0}, {1} and {2}. The kernels compile it too."""
    derivatives: tuple[str, ...]
    """The partial derivative for each child, with the function's own value as {3}."""
    latex: str
    """With the children as #0, #1 and #2."""

    @property
    def arity(self) -> int:
        return len(self.derivatives)


_POWER = (
    "np.where({0} == 0, np.where({1} > 0, 0.0, 1.0), "
    "np.where({1} % 2 == 1, np.sign({0}), 1.0) * np.abs({0}) ** {1})"
)
_SIGN = "np.where({0} < 0, -1.0, 1.0)"
_LOG = "np.where({0} == 0, 0.0, np.log(np.abs({0})))"
_TABLE = (
    Builtin("+", "{0} + {1}", ("1.0", "1.0"), "#0 + #1"),
    Builtin("-", "{0} - {1}", ("1.0", "-1.0"), "#0 - #1"),
    Builtin("*", "{0} * {1}", ("{1}", "{0}"), r"#0 \cdot #1"),
    Builtin(
        "/",
        "np.where({1} == 0, 1.0, np.divide({0}, {1}))",
        ("np.where({1} == 0, 0.0, 1.0 / {1})", "np.where({1} == 0, 0.0, -{3} / {1})"),
        r"\frac{#0}{#1}",
    ),
    Builtin("sin", "np.sin({0})", ("np.cos({0})",), r"\sin\left(#0\right)"),
    Builtin("cos", "np.cos({0})", ("-np.sin({0})",), r"\cos\left(#0\right)"),
    Builtin("exp", "np.exp({0})", ("{3}",), r"\exp\left(#0\right)"),
    Builtin("log", _LOG, ("np.where({0} == 0, 0.0, 1.0 / {0})",), r"\log\left|#0\right|"),
    Builtin(
        "sqrt",
        "np.sqrt(np.abs({0}))",
        ("np.where({0} == 0, 0.0, 0.5 * {3} / {0})",),
        r"\sqrt{\left|#0\right|}",
    ),
    Builtin("abs", "np.abs({0})", (_SIGN,), r"\left|#0\right|"),
    Builtin("tanh", "np.tanh({0})", ("1.0 - {3} * {3}",), r"\tanh\left(#0\right)"),
    Builtin(
        "min",
        "np.minimum({0}, {1})",
        ("np.where({0} < {1}, 1.0, 0.0)", "np.where({0} < {1}, 0.0, 1.0)"),
        r"\min\left(#0, #1\right)",
    ),
    Builtin(
        "max",
        "np.maximum({0}, {1})",
        ("np.where({0} > {1}, 1.0, 0.0)", "np.where({0} > {1}, 0.0, 1.0)"),
        r"\max\left(#0, #1\right)",
    ),
    Builtin(
        "if",
        "np.where({0} > 0, {1}, {2})",
        ("0.0", "np.where({0} > 0, 1.0, 0.0)", "np.where({0} > 0, 0.0, 1.0)"),
        r"\left(#1 \text{ if } #0 > 0 \text{ else } #2\right)",
    ),
    Builtin(
        "**", _POWER, ("np.where({0} == 0, 0.0, {1} * {3} / {0})", "{3} * " + _LOG), "{#0}^{#1}"
    ),
    Builtin("<", "np.where({0} < {1}, 1.0, 0.0)", ("0.0", "0.0"), r"\left[#0 < #1\right]"),
    Builtin("==", "np.where({0} == {1}, 1.0, 0.0)", ("0.0", "0.0"), r"\left[#0 = #1\right]"),
)
BUILTINS = dict(enumerate(_TABLE, start=FIRST_OPERATOR))
OPS = {builtin.name: op for op, builtin in BUILTINS.items()}
ARITHMETIC = ("+", "-", "*", "/")
ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER = (OPS[name] for name in (*ARITHMETIC, "**"))
ABS, EXP, LOG, SQRT, SIN, COS = (OPS[name] for name in ("abs", "exp", "log", "sqrt", "sin", "cos"))
IF, LESS, EQUAL = (OPS[name] for name in ("if", "<", "=="))
LAST_BUILTIN = max(BUILTINS)

# The compiled equivalent of each NumPy function, where the children may be lanes.
_COMPILED = {
    "where": where,
    "abs": fabs,
    "sqrt": fsqrt,
    "divide": inlined(lambda a, b: a / b),
    "minimum": inlined(lambda a, b: where((a < b) | (a != a), a, b)),
    "maximum": inlined(lambda a, b: where((a > b) | (a != a), a, b)),
    **{name: getattr(elementary, name) for name in ("sin", "cos", "exp", "log", "tanh", "power")},
}


def _generate_dispatcher(name: str, arguments: str, cases: dict[str, str]) -> Any:
    """Return a function that evaluates the first of `cases` whose condition holds."""
    lines = [f"def {name}({arguments}):"]
    for test, code in cases.items():
        code = code.replace(_POWER, "np.power({0}, {1})").replace("np.", "")
        lines.append(f"    if {test}: return {code.format('a', 'b', 'c', 'value')}")
    scope: dict[str, Any] = {**_COMPILED, "nan": np.nan, "__name__": __name__}
    exec("\n".join([*lines, "    return nan"]), scope)
    return scope[name]


_dispatch_builtin = _generate_dispatcher(
    "apply_builtin",
    "op, a, b, c",
    {f"op == {op}": builtin.code for op, builtin in BUILTINS.items()},
)
apply_builtin = helper(_dispatch_builtin)
"""`apply_builtin(op, a, b, c)` on floats, for compiled code."""
apply_to_lanes = inlined(_dispatch_builtin)
differentiate_builtin = inlined(
    _generate_dispatcher(
        "differentiate_builtin",
        "op, child, a, b, c, value",
        {
            f"op == {op} and child == {child}": derivative
            for op, builtin in BUILTINS.items()
            for child, derivative in enumerate(builtin.derivatives)
        },
    )
)
"""The partial derivative with respect to argument `child`, for compiled code."""
