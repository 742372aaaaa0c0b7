"""Blocks: several records stored field by field, so that each field loads as lanes.

Four records with the fields x and y, and their block:

    records   x0 y0 | x1 y1 | x2 y2 | x3 y3
    block     x0 x1 x2 x3 | y0 y1 y2 y3

Compiled code writes `block.x += 1` as it would for one record, and it acts on all four. Python
allocates an array of `make_block_dtype(dtype, width)`; compiled code passes it to `as_blocks`.
"""

from collections.abc import Collection, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from ..arrays import CACHE_LINE
from .lane_type import INT32, Lanes


def _get_storage_dtype(field: np.dtype[Any]) -> Any:
    """Integers of up to 32 bits are stored as int32, so uint32 can denote a boolean mask."""
    if field.kind == "b":
        return np.uint32
    return np.int32 if field.kind in "iu" and field.itemsize <= 4 else field


@cache
def make_block_dtype(record: np.dtype[Any], width: int) -> np.dtype[Any]:
    """The dtype of a block of `width` such records. Each field starts on a cache line."""
    formats, offsets, size = [], [], 0
    for name in record.names or ():
        field = record[name]
        if field.names is None:
            formats.append(np.dtype((_get_storage_dtype(field), width)))
        else:
            formats.append(make_block_dtype(field, width))
        offsets.append(size)
        size += formats[-1].itemsize + -formats[-1].itemsize % CACHE_LINE
    layout: Any = {"names": record.names, "formats": formats, "offsets": offsets, "itemsize": size}
    block: np.dtype[Any] = np.dtype(layout)
    return block


class _Block(types.Record):  # type: ignore[misc]
    """A `make_block_dtype` record whose fields are typed as lanes instead of arrays."""

    def __init__(self, stored: Any) -> None:
        self._stored = stored
        fields = [
            (name, {"type": _to_lane_type(field_type), "offset": stored.offset(name)})
            for name, field_type in stored.members
        ]
        super().__init__(fields, stored.size, aligned=False)

    @property
    def dtype(self) -> Any:
        return self._stored.dtype


register_model(_Block)(models.RecordModel)


def _to_lane_type(field_type: Any) -> Any:
    if isinstance(field_type, types.Record):
        return _Block(field_type)
    is_mask = field_type.dtype == types.uint32
    return Lanes(types.boolean if is_mask else field_type.dtype, field_type.nitems)


def _as_blocks(_: Any, array: Any) -> Any:
    """Retype an array of `make_block_dtype` records so that its fields load as lanes.

    None passes through.
    """
    result = array if array == types.none else array.copy(dtype=_Block(array.dtype))
    return result(array), lambda _, __, ___, values: values[0]


class _Field(NamedTuple):
    """A field's type and byte offset in a block or in a scalar record."""

    number_type: Any
    offset: int


def _iter_fields(
    block: Any, record: Any, in_block: int = 0, in_record: int = 0, names: Collection[str] = ()
) -> Iterator[Any]:
    """Yield each field's location in `block` and in `record`, including nested records."""
    for name in names or block.fields:
        lanes = block.typeof(name)
        offsets = in_block + block.offset(name), in_record + record.offset(name)
        if isinstance(lanes, _Block):
            yield from _iter_fields(lanes, record.typeof(name), *offsets)
        else:
            stored = types.int32 if lanes.element == types.boolean else lanes.element
            yield _Field(stored, offsets[0]), _Field(record.typeof(name), offsets[1])


def _make_record_copier(into_block: bool, field_names: Collection[str] = ()) -> Any:
    def copy(_: Any, block: Any, lane: Any, record: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
            def get_address(base: Any, location: _Field, index: Any) -> Any:
                data_type = context.get_data_type(location.number_type)
                first = cgutils.get_record_member(builder, base, location.offset, data_type)
                return builder.gep(first, [index])

            # Without this, LLVM spends seconds on trying to vectorise the caller's loop.
            builder.fence("seq_cst", "singlethread")
            for in_block, in_record in _iter_fields(block, record, names=field_names):
                lane_field = in_block.number_type, get_address(values[0], in_block, values[1])
                record_field = in_record.number_type, get_address(values[2], in_record, INT32(0))
                old, source = record_field if into_block else lane_field
                new, target = lane_field if into_block else record_field
                value = context.cast(builder, context.unpack_value(builder, old, source), old, new)
                if old == types.boolean:
                    value = builder.neg(value)  # a true mask is -1
                context.pack_value(builder, new, value, target)

        return types.void(block, types.int64, record), emit

    return intrinsic(copy)


def make_field_store(fields: Collection[str]) -> Any:
    """A `store_record` that copies these fields and no others."""
    return _make_record_copier(into_block=True, field_names=fields)


as_blocks = intrinsic(_as_blocks)
store_record = _make_record_copier(into_block=True)
load_record = _make_record_copier(into_block=False)
"""`store_record(block, lane, record)` copies a scalar record into a lane, and `load_record`
copies it out."""
