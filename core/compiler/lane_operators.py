"""Python's operators, `abs`, `min` and `max` on lanes. Importing this module defines them.

Each works lane by lane. Floats follow IEEE with no fused or reordered steps, so they agree with
NumPy to the bit on every CPU.

Numba needs two things for an operator: a *typing* that gives the result's type, and a *lowering*
that emits its LLVM instructions. `_define_operator` makes both from one `Emit` function.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from numba import types
from numba.extending import lower_builtin, type_callable

from .lane_type import SCALAR_TYPES, Lanes, map_vectors, to_mask, unify_lane_types

Emit = Callable[..., Any]
"""`emit(builder, element, *vectors)` writes the instructions for one vector of each operand."""
_UNARY = (operator.neg, operator.invert, abs)


def _define_operator(
    function: Any, emit: Emit, min_type: Any, *, returns_bool: bool = False
) -> None:
    """The operands are first converted to a common type, which is `min_type` or wider."""

    def infer_result_type(*operand_types: Any) -> Any:
        common = unify_lane_types(min_type, *operand_types)
        return Lanes(types.boolean, common.width) if common and returns_bool else common

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common = unify_lane_types(min_type, *signature.args)
        operands = [
            context.cast(builder, value, operand_type, common)
            for value, operand_type in zip(values, signature.args, strict=True)
        ]
        return map_vectors(builder, partial(emit, builder, common.element), *operands)

    # Numba reads the number of operands from the typing function's own signature.
    if function in _UNARY:
        type_callable(function)(lambda context: lambda operand: infer_result_type(operand))
        lower_builtin(function, Lanes)(lower)
        return
    type_callable(function)(lambda context: lambda left, right: infer_result_type(left, right))
    lower_builtin(function, Lanes, Lanes)(lower)
    for number in SCALAR_TYPES:
        lower_builtin(function, Lanes, number)(lower)
        lower_builtin(function, number, Lanes)(lower)


def _make_instruction_emitter(name: str) -> Emit:
    """The builder's method of this name; for floats, LLVM puts an `f` before it."""

    def emit(builder: Any, element: Any, *vectors: Any) -> Any:
        return getattr(builder, f"f{name}" if element == types.float64 else name)(*vectors)

    return emit


def _emit_right_shift(builder: Any, element: Any, vector: Any, bit_count: Any) -> Any:
    return (builder.lshr if element == types.uint64 else builder.ashr)(vector, bit_count)


def _emit_comparison(builder: Any, element: Any, symbol: str, left: Any, right: Any) -> Any:
    if element == types.float64:  # with NaN, only != is true
        compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    else:
        compare = builder.icmp_unsigned if element == types.uint64 else builder.icmp_signed
    return compare(symbol, left, right)


def _make_comparator(symbol: str) -> Emit:
    def emit(builder: Any, element: Any, left: Any, right: Any) -> Any:
        return to_mask(builder, _emit_comparison(builder, element, symbol, left, right))

    return emit


def _make_selector(symbol: str) -> Emit:
    def emit(builder: Any, element: Any, left: Any, right: Any) -> Any:
        return builder.select(_emit_comparison(builder, element, symbol, left, right), left, right)

    return emit


def _emit_negation(builder: Any, element: Any, vector: Any) -> Any:
    return _make_instruction_emitter("sub")(builder, element, vector.type(None), vector)


def _emit_absolute(builder: Any, element: Any, vector: Any) -> Any:
    return _make_selector(">")(builder, element, vector, _emit_negation(builder, element, vector))


# The functions, their instructions, and the narrowest type that they work in: True + True is 2.
_OPERATIONS: list[tuple[list[Any], Emit, Any]] = [
    ([operator.add, operator.iadd], _make_instruction_emitter("add"), types.int32),
    ([operator.sub, operator.isub], _make_instruction_emitter("sub"), types.int32),
    ([operator.mul, operator.imul], _make_instruction_emitter("mul"), types.int32),
    ([operator.truediv], _make_instruction_emitter("div"), types.float64),
    ([operator.lshift, operator.ilshift], _make_instruction_emitter("shl"), types.int32),
    ([operator.rshift, operator.irshift], _emit_right_shift, types.int32),
    ([operator.and_, operator.iand], _make_instruction_emitter("and_"), types.boolean),
    ([operator.or_, operator.ior], _make_instruction_emitter("or_"), types.boolean),
    ([operator.xor, operator.ixor], _make_instruction_emitter("xor"), types.boolean),
    ([operator.invert], _make_instruction_emitter("not_"), types.boolean),
    ([operator.neg], _emit_negation, types.int32),
    ([abs], _emit_absolute, types.int32),
    ([min], _make_selector("<"), types.int32),
    ([max], _make_selector(">"), types.int32),
]
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}

for _functions, _emit, _narrowest in _OPERATIONS:
    for _function in _functions:
        _define_operator(_function, _emit, _narrowest)
for _name, _symbol in _COMPARISONS.items():
    _define_operator(
        getattr(operator, _name), _make_comparator(_symbol), types.int32, returns_bool=True
    )
