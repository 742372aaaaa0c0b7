"""Path lengths around obstacles, from a bit-parallel flood fill (breadth-first search).

A set of cells is a bitset of 64-bit words. Shifting the whole bitset by 1 moves every cell east or
west, and shifting it by the row stride moves them north or south, so a few shifts expand the flood
by one step. A flood starts from a *square*: the cells within `radius` of (x, y), as (x, y, radius).
"""

from typing import Any

import numpy as np

from ...core.arrays import Array, Record
from ...core.compiler.jit import helper, inlined
from ...core.compiler.lanes import bit_length, extract_lane, gather, get_lane_indices, where
from ...core.compiler.memory import get_typed_pointer
from ...core.compiler.rows import make_zero_lanes, store_lanes
from .grid import OBSTACLE, Layer

UNREACHABLE = 2**16 - 1
"""The path length of an obstacle, and of a cell that has no path shorter than this."""

_MARGIN = 18
"""Zero words on both sides of a bitset: enough for a shift by the largest row stride."""
# The bitsets in `scratch`. From _DIGITS on there is one for each of 16 binary digits.
_REACHED, _DILATED, _FREE, _SQUARE, _DIGITS = range(5)
_ONE, _ZERO = np.uint64(1), np.uint64(0)
_DECODE_LANES = 8
"""Each int32 lane holds the uint16s of two cells."""


@inlined
def _get_bitset(scratch: Array, word_count: int, index: int, word_type: Any) -> Any:
    return get_typed_pointer(scratch, 8 * (_MARGIN + index * (word_count + _MARGIN)), word_type)


@inlined
def _is_reached(scratch: Array, cell: Any) -> Any:
    return _get_bitset(scratch, 0, _REACHED, np.uint64)[cell >> 6] & _ONE << (cell & 63) != _ZERO


@inlined
def _start_flood(free: Any, scratch: Array, word_count: int, size: Any, square: Any) -> Any:
    """Set _REACHED to the `free` cells of `square`. Return the square's first and last cell."""
    (width, height), (x, y, radius) = size, square
    reached = _get_bitset(scratch, word_count, _REACHED, np.uint64)
    for i in range(-_MARGIN, 2 * (word_count + _MARGIN)):  # _REACHED, _DILATED and their margins
        reached[i] = 0
    left, right = max(0, x - radius) + 1, min(width - 1, x + radius) + 1
    top, bottom = max(0, y - radius) + 1, min(height - 1, y + radius) + 1
    for row in range(top, bottom + 1):
        for cell in range(row * (width + 2) + left, row * (width + 2) + right + 1):
            reached[cell >> 6] |= free[cell >> 6] & _ONE << (cell & 63)
    return top * (width + 2) + left, bottom * (width + 2) + right


@inlined
def _expand_flood(free: Any, scratch: Array, word_count: int, stride: int, span: Any) -> bool:
    """Expand _REACHED by one step, within the cells `span` = (first, last). False if unchanged."""
    reached = _get_bitset(scratch, word_count, _REACHED, np.uint64)
    dilated = _get_bitset(scratch, word_count, _DILATED, np.uint64)
    start, stop = max(0, span[0] >> 6), min(word_count, (span[1] >> 6) + 1)
    for i in range(start, stop):
        word = reached[i]
        dilated[i] = word | word << 1 | word >> 1 | reached[i - 1] >> 63 | reached[i + 1] << 63
    word_shift, bit_shift, changed = stride >> 6, stride & 63, _ZERO
    for i in range(start, stop):
        # Two shifts, because a single shift by 64 is undefined.
        above, below = i - word_shift, i + word_shift
        south = dilated[above] << bit_shift | dilated[above - 1] >> 1 >> 63 - bit_shift
        north = dilated[below] >> bit_shift | dilated[below + 1] << 1 << 63 - bit_shift
        word = (dilated[i] | north | south) & free[i]
        changed |= word ^ reached[i]
        reached[i] = word
    return bool(changed != _ZERO)


@inlined
def mark_free_cells(world: Record, cells: Array, gate_closed: Any, free: Any) -> None:
    """Write the bitset of the cells that are not blocked to the byte pointer `free`."""
    gate_offset = Layer.GATE.value * world.layer_size if gate_closed and world.has_gate else 0
    obstacles = get_typed_pointer(cells, 0, np.uint64)
    gate = get_typed_pointer(cells, gate_offset, np.uint64)
    for i in range(world.layer_size >> 3):
        # The product has the lowest bit of each of the eight bytes in its highest byte.
        lowest = ~(obstacles[i] | gate[i]) // np.uint64(OBSTACLE) & np.uint64(0x0101010101010101)
        free[i] = lowest * np.uint64(0x0102040810204080) >> 56


@inlined
def make_square(x: Any, y: Any, radius: Any, connected: Any = False) -> tuple[Any, Any, Any, Any]:
    """Return a square in one fixed type, so that `compute_path_lengths` is compiled only once.

    With `connected`, it includes only cells that have a path to (x, y) inside the square.
    """
    return np.int64(x), np.int64(y), np.int64(radius), np.bool_(connected)


@helper
def compute_path_lengths(
    world: Record,
    cells: Array,
    square: Any,
    gate_closed: Any,
    robots: Array,
    path_lengths: Array,
    scratch: Array,
) -> None:
    """Write each cell's path length to `square` as `world.layer_size` uint16s to `path_lengths`.

    If `robots` is not empty, the flood stops two steps after it has reached all of them.

    Each cell counts the steps for which the flood has not reached it. The counters are stored as
    one bitset for each binary digit, in Gray code, in which an increment changes only one digit.
    """
    word_count, stride = world.layer_size >> 6, world.width + 2
    size, (x, y, radius, connected) = (world.width, world.height), square
    free = _get_bitset(scratch, word_count, _FREE, np.uint64)
    reached = _get_bitset(scratch, word_count, _REACHED, np.uint64)
    mark_free_cells(world, cells, gate_closed, _get_bitset(scratch, word_count, _FREE, np.uint8))
    first, last = _start_flood(free, scratch, word_count, size, (x, y, radius))
    if connected:
        inside = _get_bitset(scratch, word_count, _SQUARE, np.uint64)
        for i in range(word_count):
            inside[i] = reached[i]
        _start_flood(free, scratch, word_count, size, (x, y, np.int64(0)))
        while _expand_flood(inside, scratch, word_count, stride, (first, last)):
            pass
    digits = _get_bitset(scratch, word_count, _DIGITS, np.uint64)
    step, max_steps, reached_count, is_expanding = 0, UNREACHABLE - 1, 0, True
    while is_expanding and step < max_steps:
        while reached_count < len(robots) and _is_reached(scratch, robots[reached_count].cell):
            reached_count += 1
            max_steps = min(max_steps, step + 2) if reached_count == len(robots) else max_steps
        step += 1
        offset = (bit_length(step & -step) - 1) * word_count
        kept = _ZERO if step & step - 1 == 0 else ~_ZERO  # a power of two starts a new digit
        for i in range(word_count):
            digits[offset + i] = digits[offset + i] & kept ^ ~reached[i]
        first, last = first - stride - 1, last + stride + 1
        is_expanding = _expand_flood(free, scratch, word_count, stride, (first, last))
    _decode_counters(scratch, word_count, bit_length(step), path_lengths)


@inlined
def _decode_counters(scratch: Array, word_count: int, digit_count: int, output: Array) -> None:
    """Convert the Gray-code digits to a uint16 for each cell, 16 cells at a time."""
    reached = _get_bitset(scratch, word_count, _REACHED, np.uint16)
    digits = _get_bitset(scratch, word_count, _DIGITS, np.uint16)
    shifts = 2 * get_lane_indices(make_zero_lanes(_DECODE_LANES))
    for i in range(4 * word_count):
        binary, lengths = 0, 0 * shifts
        for digit in range(digit_count - 1, -1, -1):
            binary ^= digits[4 * word_count * digit + i]
            lengths = lengths << 1 | _spread_bits(binary, shifts)
        lengths |= _spread_bits(reached[i] ^ 0xFFFF, shifts) * UNREACHABLE
        store_lanes(output, i * 32 // output.itemsize, lengths)


@inlined
def _spread_bits(bits: Any, shifts: Any) -> Any:
    """Move each of 16 `bits` to the lowest bit of its own half of a lane."""
    return (np.int64(bits) | np.int64(bits) << 15) >> shifts & 0x10001


@inlined
def get_path_length(world: Record, cells: Array, origin: Any, layer: Any, cell: Any) -> Any:
    """Read `cell` in a layer of path lengths. Only a world that `uses_path_lengths` has them."""
    offset = where(world.uses_path_lengths, layer * world.layer_size + 2 * cell, 0)
    return gather(cells, origin + offset) & UNREACHABLE


@helper
def flood_from_table(world: Record, table: Record, robots: Array, memory: Any, lane: int) -> None:
    """Set the robots' `path_length` in `lane`, by a flood from the table's current position.

    The flood stops once it has reached `carriers` robots. The others get UNREACHABLE.
    """
    cells, origin, scratch = memory
    size = extract_lane((world.width, world.height), lane)
    square = extract_lane((table.table_x, table.table_y, world.reach), lane)
    start, layer_size, carriers = extract_lane((origin, world.layer_size, table.carriers), lane)
    free = get_typed_pointer(cells, start + Layer.FREE.value * layer_size, np.uint64)
    word_count, stride, robot_count = layer_size >> 6, size[0] + 2, len(robots)
    first, last = _start_flood(free, scratch, word_count, size, square)
    buffer = _get_bitset(scratch, word_count, _FREE, np.int32)  # robot i: cell, then path length
    for i in range(robot_count):
        buffer[2 * i], buffer[2 * i + 1] = extract_lane((robots[i].cell,), lane)[0], UNREACHABLE
    for step in range(UNREACHABLE):
        reached_count = 0
        for i in range(robot_count):
            is_reached = _is_reached(scratch, buffer[2 * i])
            buffer[2 * i + 1] = min(buffer[2 * i + 1], step if is_reached else UNREACHABLE)
            reached_count += is_reached
        if reached_count >= carriers:
            break
        first, last = first - stride - 1, last + stride + 1
        _expand_flood(free, scratch, word_count, stride, (first, last))
    for i in range(robot_count):
        robot = robots[i]
        is_lane = get_lane_indices(robot.path_length) == lane
        robot.path_length = where(is_lane, buffer[2 * i + 1], robot.path_length)
