"""Functions that accept both lanes and scalars. `lane_type.py` defines lanes.

Lanes cannot take different branches of an `if`. Code that uses `where` instead compiles from one
source for scalars and for lanes:

    x = where(moves, x + 1, x)   # instead of: if moves: x += 1
    if to_lane_bitmask(moves):   # skips work that no lane needs
        ...

Each function here is a Numba *intrinsic*. It is given its arguments' types, and returns its
signature and a function that emits its LLVM instructions.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from . import lane_operators  # noqa: F401 (defines the operators)
from .jit import has_cpu_feature, inlined
from .lane_type import INT32, Lanes, map_vectors, to_bits, unify_lane_types

_INT64 = ir.IntType(64)


def _where(typing: Any, test: Any, then: Any, otherwise: Any) -> Any:
    """`then if test else otherwise`, with both operands evaluated."""
    branch_types = {types.unliteral(then), types.unliteral(otherwise)}
    # Numba would make a float of a signed and an unsigned int.
    mixed_ints = sum(isinstance(branch, types.Integer) for branch in branch_types) == 2
    scalar_type = types.int64 if mixed_ints else typing.unify_types(*branch_types)
    value_type = unify_lane_types(test, *branch_types) or scalar_type

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        if isinstance(test, Lanes):
            return map_vectors(
                builder,
                lambda mask, *sides: builder.select(to_bits(builder, mask), *sides),
                *values,
            )
        return builder.select(*values)

    return value_type(test, value_type, value_type), emit


def _cast(_: Any, value: Any, to: Any) -> Any:
    """`to(value)`, for a NumPy number type."""
    result = Lanes(to.dtype, value.width) if isinstance(value, Lanes) else to.dtype

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return context.cast(builder, values[0], value, result)

    return result(value, to), emit


def _to_lane_bitmask(_: Any, tests: Any) -> Any:
    """An int with a bit for each lane that is true. As a condition, it asks whether any is."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        if not isinstance(tests, Lanes):
            return builder.zext(values[0], _INT64)
        bits, length = _INT64(0), tests.vector.count
        for part, mask in enumerate(cgutils.unpack_tuple(builder, values[0])):
            packed = builder.bitcast(to_bits(builder, mask), ir.IntType(length))
            bits = builder.or_(
                bits, builder.shl(builder.zext(packed, _INT64), _INT64(part * length))
            )
        return bits

    return types.int64(tests), emit


def _bit_length(_: Any, value: Any) -> Any:
    """`int.bit_length`, of 32 bits. Lanes must hold a power of two, or 0 to 2**24."""
    value_type = unify_lane_types(value, types.int32) or types.int32

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        def emit_from_exponent(bits: Any) -> Any:
            # AVX2 cannot count leading zeros, but a float's exponent tells the same.
            as_float = builder.sitofp(bits, ir.VectorType(ir.FloatType(), bits.type.count))
            exponent = builder.lshr(builder.bitcast(as_float, bits.type), bits.type(23))
            length, zero = builder.sub(exponent, bits.type(126)), bits.type(0)
            return builder.select(builder.icmp_signed(">", length, zero), length, zero)

        if isinstance(value_type, Lanes):
            return map_vectors(builder, emit_from_exponent, values[0])
        return builder.sub(INT32(32), builder.ctlz(values[0], cgutils.false_bit))

    return value_type(value_type), emit


def _gather(_: Any, array: Any, index: Any) -> Any:
    """The four bytes at a flat index of a contiguous array, as an int32."""
    value_type = Lanes(types.int32, index.width) if isinstance(index, Lanes) else types.int32

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data

        def load_scalar(offset: Any) -> Any:
            address = builder.bitcast(builder.gep(data, [offset]), INT32.as_pointer())
            return builder.load(address, align=1)

        def load_vector(indices: Any) -> Any:
            # Lane by lane is as fast as the gather instructions, which not all machines have.
            vector = value_type.vector(None)
            for lane in map(INT32, range(value_type.vector.count)):
                value = load_scalar(builder.zext(builder.extract_element(indices, lane), _INT64))
                vector = builder.insert_element(vector, value, lane)
            return vector

        if isinstance(index, Lanes):
            return map_vectors(builder, load_vector, values[1])
        return load_scalar(values[1])

    return value_type(array, index if isinstance(index, Lanes) else types.int64), emit


def _get_lane_indices(_: Any, template: Any) -> Any:
    """0, 1, 2 and so on, in as many lanes as `template` has. For a scalar, 0."""
    if not isinstance(template, Lanes):
        return types.int32(template), lambda *_: INT32(0)
    lanes = Lanes(types.int32, template.width)
    length = lanes.vector.count
    vectors = [
        lanes.vector([*range(first, first + length)]) for first in range(0, template.width, length)
    ]
    return lanes(template), lambda *_: lanes.llvm_type(vectors)


def _extract_lane(_: Any, values: Any, lane: Any) -> Any:
    """Extract `lane` from each of the tuple `values`. Scalars pass through."""
    result = types.Tuple([item.element if isinstance(item, Lanes) else item for item in values])

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        scalars = cgutils.unpack_tuple(builder, arguments[0])
        for index, value_type in enumerate(values):
            if isinstance(value_type, Lanes):
                stored = cgutils.alloca_once_value(builder, scalars[index])
                first = builder.bitcast(stored, value_type.vector.element.as_pointer())
                scalars[index] = builder.load(builder.gep(first, [arguments[1]]))
        return context.make_tuple(builder, result, scalars)

    return result(values, types.int64), emit


where, cast, to_lane_bitmask = map(intrinsic, (_where, _cast, _to_lane_bitmask))
bit_length, gather = map(intrinsic, (_bit_length, _gather))
get_lane_indices, extract_lane = map(intrinsic, (_get_lane_indices, _extract_lane))


@inlined
def is_vectorized(value: Any) -> bool:
    """Whether `value` is lanes. It is a compile-time constant, so the test costs nothing."""
    return bool(to_lane_bitmask(get_lane_indices(value) > 0))


def make_masked_predicate(test: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `predicate(mask, values)`, which returns `mask & test(*values)`.

    It suits a `test` with 64-bit products and a sparse `mask`. Only AVX-512 multiplies such lanes
    in one instruction, so on other CPUs `test` runs on scalars, once for each lane in `mask`.
    """

    def evaluate_vectorized(mask: Any, values: tuple[Any, ...]) -> Any:
        return mask & test(*values)

    def evaluate_per_lane(mask: Any, values: tuple[Any, ...]) -> Any:
        pending_lanes, passed = to_lane_bitmask(mask), 0
        while pending_lanes:
            lane = bit_length(pending_lanes) - 1
            pending_lanes ^= 1 << lane
            passed |= test(*extract_lane(values, lane)) << lane
        return passed >> get_lane_indices(mask) & 1 != 0

    return inlined(evaluate_vectorized if has_cpu_feature("avx512dq") else evaluate_per_lane)
