"""The Numba type `Lanes`: a fixed-width SIMD value. A *lane* is one of its elements.

`Lanes(int32, 16)` is 16 integers, and adding two of them takes one or two instructions. This module
defines the data model and the conversions; `lane_operators.py` defines the operators.

A lane holds a bool, an int32, an int64, a uint64 or a float64. A scalar operand is broadcast to
every lane. Smaller integers become int32, and so does a Python int.
"""

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import lower_cast, models, register_model

from .jit import has_cpu_feature

INT32 = ir.IntType(32)
SCALAR_TYPES = (types.Integer, types.Float, types.Boolean)
# Numba's type of one lane, and LLVM's. Mixed operands are promoted to the later entry.
_ELEMENTS = {
    # A bool is held as a *mask*, an int32 that is -1 or 0, as AVX2 and Arm give comparisons.
    # Single bits would have to be packed and unpacked around every use.
    types.boolean: INT32,
    types.int32: INT32,
    types.int64: ir.IntType(64),
    types.uint64: ir.IntType(64),
    types.float64: ir.DoubleType(),
}
_MAX_VECTOR_LENGTH = 16 if has_cpu_feature("avx512f") else 8


def _to_element_type(number_type: Any) -> Any:
    if number_type in _ELEMENTS:
        return number_type
    return types.float64 if number_type == types.float32 else types.int32


class Lanes(types.Type):  # type: ignore[misc]
    """`width` lanes of one type, held as a short array of LLVM vectors.

    A vector's length must be a power of two, or LLVM would split it into single numbers.
    So 40 lanes are held as 5 vectors of 8.
    """

    def __init__(self, element: Any, width: int) -> None:
        self.element, self.width = _to_element_type(element), width
        largest_power_of_two_in_width = width & -width
        length = min(largest_power_of_two_in_width, _MAX_VECTOR_LENGTH)
        self.vector = ir.VectorType(_ELEMENTS[self.element], length)
        self.llvm_type = ir.ArrayType(self.vector, width // length)
        super().__init__(f"Lanes({self.element}, {width})")

    def unify(self, typing_context: Any, other: Any) -> Any:
        """The type of a variable that is given both these lanes and `other`."""
        return unify_lane_types(self, other)

    def can_convert_from(self, typing_context: Any, other: Any) -> Any:
        return Conversion.safe if unify_lane_types(self, other) == self else None


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.llvm_type)


def unify_lane_types(*operand_types: Any) -> Any:
    """Return the promoted type; None unless some operands are lanes and the rest scalars."""
    lanes = [operand for operand in operand_types if isinstance(operand, Lanes)]
    scalars = [types.unliteral(item) for item in operand_types if isinstance(item, SCALAR_TYPES)]
    widths = {operand.width for operand in lanes}
    if len(widths) != 1 or len(lanes) + len(scalars) < len(operand_types):
        return None
    elements = [operand.element for operand in lanes]
    # Numba types the 1 of `x + 1` as an int64, which must not make every lane twice as wide.
    elements += [types.int32 if item == types.int64 else _to_element_type(item) for item in scalars]
    return Lanes(max(elements, key=list(_ELEMENTS).index), lanes[0].width)


def map_vectors(builder: Any, function: Callable[..., Any], *operands: Any) -> Any:
    """Apply a function to the operands' first vectors, then to their second, and so on."""
    parts = zip(*(cgutils.unpack_tuple(builder, operand) for operand in operands), strict=True)
    return cgutils.pack_array(builder, [function(*vectors) for vectors in parts])


def shuffle_lanes(builder: Any, vector: Any, lanes: Iterable[int]) -> Any:
    """Return a vector of the elements of `vector` at the indices `lanes`."""
    indices = [INT32(lane) for lane in lanes]
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, len(indices))(indices))


def to_mask(builder: Any, bits: Any) -> Any:
    """Convert a vector of i1, the result of an LLVM comparison, to a mask."""
    return builder.sext(bits, ir.VectorType(INT32, bits.type.count))


def to_bits(builder: Any, mask: Any) -> Any:
    """The reverse of `to_mask`."""
    return builder.icmp_signed("<", mask, mask.type(None))


def _broadcast(context: Any, builder: Any, number_type: Any, lanes: Lanes, number: Any) -> Any:
    """Broadcast the scalar `number` to every lane."""
    element = context.cast(builder, number, number_type, lanes.element)
    if lanes.element == types.boolean:
        element = builder.sext(element, INT32)
    in_first_lane = builder.insert_element(lanes.vector(None), element, INT32(0))
    vector = shuffle_lanes(builder, in_first_lane, [0] * lanes.vector.count)
    return cgutils.pack_array(builder, [vector] * lanes.llvm_type.count)


for _number_type in SCALAR_TYPES:
    lower_cast(_number_type, Lanes)(_broadcast)


@lower_cast(Lanes, Lanes)  # type: ignore[untyped-decorator]
def _convert(context: Any, builder: Any, old: Lanes, new: Lanes, value: Any) -> Any:
    """Change the type of each lane, as NumPy's `astype` does."""

    def convert(vector: Any) -> Any:
        from_float, from_signed = old.element == types.float64, old.element != types.uint64
        if new.element == types.boolean:
            compare = builder.fcmp_unordered if from_float else builder.icmp_signed
            return to_mask(builder, compare("!=", vector, vector.type(None)))
        if old.element == types.boolean:
            vector = builder.sub(vector.type(None), vector)  # a true mask is -1
        if new.element == types.float64:
            return (builder.sitofp if from_signed else builder.uitofp)(vector, new.vector)
        if from_float:
            return builder.fptosi(vector, new.vector)
        narrows = new.vector.element.width < old.vector.element.width
        return (builder.trunc if narrows else builder.sext)(vector, new.vector)

    return map_vectors(builder, convert, value)
