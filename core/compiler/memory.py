"""Intrinsics for raw pointers. None of them checks bounds."""

import operator
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to load the bytes at a flat index into the cache. Any index is safe."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = builder.gep(
            context.make_array(array)(context, builder, values[0]).data, values[1:]
        )
        # llvm.prefetch(address, rw=read, locality=3, cache=data)
        arguments = [address, *map(cgutils.int32_t, (0, 3, 1))]
        prototype = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        llvm_prefetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], prototype)
        builder.call(llvm_prefetch, arguments)

    return numba.void(array, numba.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def get_item_or(typing: Any, array: Any, index: Any, default: Any) -> Any:
    """`default if array is None else array[index]`. The two may differ in type."""
    if isinstance(array, numba.types.NoneType):
        return default(array, index, default), lambda _, __, ___, values: values[2]
    getitem = typing.resolve_value_type(operator.getitem)
    signature = getitem.get_call_type(typing, (array, numba.int64), {})

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return context.get_function(getitem, signature)(builder, values[:2])

    return signature.return_type(array, numba.int64, default), emit


def _call_address(_: Any, address: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        data = context.make_array(values)(context, builder, arguments[1]).data
        pointer_type = ir.FunctionType(ir.IntType(32), [data.type]).as_pointer()
        return builder.call(builder.inttoptr(arguments[0], pointer_type), [data])

    return numba.int32(address, values), emit


call_address = intrinsic(_call_address)


def _emit_element_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    pointer_type = context.get_value_type(signature.return_type)
    return builder.bitcast(builder.gep(data, [arguments[1]]), pointer_type)


def _get_typed_pointer(_: Any, array: Any, index: Any, value_type: Any) -> Any:
    """Return a `value_type` pointer to the flat `index` of the contiguous `array`.

    Unlike a view, it has no length and costs nothing to make. Index -1 is the number before it.
    """
    pointer_type = numba.types.CPointer(value_type.dtype)
    return pointer_type(array, numba.int64, value_type), _emit_element_address


def _get_record_view(_: Any, array: Any, index: Any, value_type: Any) -> Any:
    """The memory at a flat index of a contiguous array, as one record of a dtype."""
    return value_type.dtype(array, numba.int64, value_type), _emit_element_address


def _load_flag_byte(_: Any, array: Any, index: Any) -> Any:
    """The eight float32s from a flat index on, as a byte: bit i is set if the i-th is over 0.5."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vector_type = ir.VectorType(ir.FloatType(), 8)
        data = context.make_array(array)(context, builder, values[0]).data
        floats = builder.load(
            builder.bitcast(builder.gep(data, [values[1]]), vector_type.as_pointer()), align=4
        )
        return builder.bitcast(builder.fcmp_ordered(">", floats, vector_type(0.5)), ir.IntType(8))

    return numba.uint8(array, numba.int64), emit


get_typed_pointer, get_record_view, load_flag_byte = map(
    intrinsic, (_get_typed_pointer, _get_record_view, _load_flag_byte)
)
