"""The float64 intrinsics behind the elementary functions, for lanes and scalars."""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .lane_type import Lanes, map_vectors


def _make_elementwise_intrinsic(element: Any, emit_operation: Callable[..., Any]) -> Any:
    """Make an intrinsic of type `element` from `emit_operation(builder, llvm_type, value)`."""

    def infer_signature(_: Any, value: Any) -> Any:
        lanes = Lanes(element, value.width) if isinstance(value, Lanes) else element

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            if isinstance(value, Lanes):
                return map_vectors(builder, partial(emit_operation, builder, lanes.vector), *values)
            return emit_operation(builder, context.get_value_type(element), *values)

        return lanes(value), emit

    return intrinsic(infer_signature)


def _emit_bitcast(builder: Any, llvm_type: Any, value: Any) -> Any:
    return builder.bitcast(value, llvm_type)


def _make_llvm_call(name: str) -> Callable[..., Any]:
    def emit(builder: Any, llvm_type: Any, value: Any) -> Any:
        suffix = f"v{llvm_type.count}f64" if isinstance(llvm_type, ir.VectorType) else "f64"
        prototype = ir.FunctionType(llvm_type, [llvm_type])
        function = cgutils.get_or_insert_function(builder.module, prototype, f"{name}.{suffix}")
        return builder.call(function, [value])

    return emit


to_bit_pattern = _make_elementwise_intrinsic(types.uint64, _emit_bitcast)
"""A float's 64 bits: from the top, 1 of sign, 11 of exponent plus 1023, and 52 of fraction."""
from_bit_pattern = _make_elementwise_intrinsic(types.float64, _emit_bitcast)
fabs = _make_elementwise_intrinsic(types.float64, _make_llvm_call("llvm.fabs"))
fsqrt = _make_elementwise_intrinsic(types.float64, _make_llvm_call("llvm.sqrt"))
"""IEEE prescribes its rounding, so it is the same on every CPU."""
