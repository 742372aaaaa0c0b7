"""Type aliases and allocation for the arrays that Python and compiled code share."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any
"""One element of a structured array. Compiled code reads its fields as attributes."""

CACHE_LINE = 64


def allocate_aligned(*shape: int, dtype: Any = np.float64) -> Array:
    """Allocate an uninitialized array that starts on a cache line and shares none."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(size + 2 * CACHE_LINE, np.uint8)
    offset = -buffer.ctypes.data % CACHE_LINE
    array: Array = buffer[offset : offset + size].view(dtype).reshape(shape)
    return array
