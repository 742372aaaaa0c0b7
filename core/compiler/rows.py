"""Working on a block of a table's rows at once, one row in each lane of some SIMD vectors.

`load_lanes` reads consecutive array elements into lanes, the usual operators work on them, and
`store_lanes` writes them back. A `template` argument is any lanes value of the required width:

    template = make_zero_lanes(LANES)
    store_lanes(output, offset, 2.0 * load_lanes(column, offset, template))  # doubles 40 rows

Lanes stay in registers between steps, where scalar loops would store every intermediate result.
"""

from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..arrays import Array, allocate_aligned
from .lane_type import INT32, Lanes, shuffle_lanes

LANES = 40
"""Rows in a block: five AVX-512 registers, or ten of AVX2's sixteen."""
STRIP = 8
"""Lanes for long calculations, whose many values would not fit in registers at a block's width."""


def _get_vector_addresses(
    context: Any, builder: Any, array_type: Any, array: Any, offset: Any, lanes: Any
) -> list[Any]:
    """Return the address in `array` of each vector of `lanes`, starting at `offset`."""
    data = context.make_array(array_type)(context, builder, array).data
    first = builder.bitcast(builder.gep(data, [offset]), lanes.vector.as_pointer())
    return [builder.gep(first, [INT32(part)]) for part in range(lanes.llvm_type.count)]


def _make_zero_lanes(_: Any, width: Any) -> Any:
    """Lanes of zeros. The width must be a constant: 1, or 8 times an odd number."""
    lanes = Lanes(types.float64, width.literal_value)
    return lanes(width), lambda *_: lanes.llvm_type(None)


def _count_lanes(_: Any, lanes: Any) -> Any:
    return types.int64(lanes), lambda *_: ir.IntType(64)(lanes.width)


def _broadcast_to_lanes(_: Any, value: Any, template: Any) -> Any:
    """The value in every lane."""
    return template(template, template), lambda _, __, ___, values: values[0]


def _load_lanes(_: Any, array: Any, offset: Any, template: Any) -> Any:
    """As many float64s as `template` has lanes, from flat index `offset` on."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        addresses = _get_vector_addresses(context, builder, array, values[0], values[1], template)
        vectors = [builder.load(address, align=8) for address in addresses]
        return cgutils.pack_array(builder, vectors)

    return template(array, types.int64, template), emit


def _store_lanes(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        addresses = _get_vector_addresses(context, builder, array, values[0], values[1], lanes)
        for part, address in enumerate(addresses):
            builder.store(builder.extract_value(values[2], part), address, align=8)

    return types.void(array, types.int64, lanes), emit


def _sum_lanes(_: Any, lanes: Any) -> Any:
    """The sum of the lanes, in an order that is the same on every machine."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        vector = reduce(builder.fadd, cgutils.unpack_tuple(builder, values[0]))
        while half := vector.type.count // 2:
            halves = (shuffle_lanes(builder, vector, range(i, i + half)) for i in (0, half))
            vector = builder.fadd(*halves)
        return builder.extract_element(vector, INT32(0))

    return types.float64(lanes), emit


make_zero_lanes = intrinsic(prefer_literal=True)(_make_zero_lanes)
count_lanes, broadcast_to_lanes, load_lanes, store_lanes = map(
    intrinsic, (_count_lanes, _broadcast_to_lanes, _load_lanes, _store_lanes)
)
sum_lanes = intrinsic(_sum_lanes)


def to_row_blocks(table: Array) -> Array:
    """(rows, columns) as (blocks, columns, LANES). The last row repeats to fill its block."""
    full_count, remainder = divmod(len(table), LANES)
    blocks = allocate_aligned(full_count + bool(remainder), table.shape[1], LANES)
    by_row = blocks.swapaxes(1, 2)
    by_row[:full_count] = table[: full_count * LANES].reshape(full_count, LANES, table.shape[1])
    if remainder:
        by_row[-1, :remainder], by_row[-1, remainder:] = table[-remainder:], table[-1]
    return blocks
