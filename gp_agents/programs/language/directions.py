"""Sets of directions. A set is a byte, with bit 0 for north and the others clockwise."""

from typing import Any

from ....core.compiler.jit import inlined
from ....core.compiler.lanes import bit_length, where
from ....envs.transport.grid import DIRECTION, LEFT, N_DIRECTIONS, has_direction

ANY_DIRECTION = 0xFF
# The directions whose step has dx of -1, 0 and 1; and likewise dy.
_BY_DX = 0b11100000, 0b00010001, 0b00001110
_BY_DY = 0b10000011, 0b01000100, 0b00111000


@inlined
def replace_heading(bearing: Any, direction: Any) -> Any:
    """Return `bearing` with its heading set to `direction` and its LEFT bit unchanged."""
    return bearing & LEFT | direction & DIRECTION


@inlined
def is_ahead(directions: Any, bearing: Any) -> Any:
    """Whether `directions` contains the heading of `bearing`."""
    return has_direction(directions, bearing & DIRECTION)


@inlined
def rotate_directions(directions: Any, heading: Any) -> Any:
    """Rotate the set so that bit 0 is `heading`, and bit 7 is 45 degrees to its left."""
    directions &= ANY_DIRECTION
    return (directions | directions << N_DIRECTIONS) >> (heading & DIRECTION) & ANY_DIRECTION


@inlined
def count_turns_to(directions: Any, heading: Any) -> tuple[Any, Any]:
    """Count the 45-degree turns to the nearest of `directions`: 0 to 7 right, 1 to 8 left."""
    ahead = rotate_directions(directions, heading)
    return bit_length(ahead & -ahead) - 1, N_DIRECTIONS + 1 - bit_length(ahead)


@inlined
def prefers_left(bearing: Any, right: Any, left: Any) -> Any:
    """Whether `left` is the smaller turn. A tie goes to the side on which the last target lay."""
    return left < right + (bearing & LEFT != 0)


@inlined
def _select_adjacent_steps(offset: Any, directions_by_delta: tuple[int, int, int]) -> Any:
    """Return the directions whose step ends within 1 of `offset`, along one axis."""
    negative = where(abs(offset + 1) <= 1, directions_by_delta[0], 0)
    zero = where(abs(offset) <= 1, directions_by_delta[1], 0)
    return negative | zero | where(abs(offset - 1) <= 1, directions_by_delta[2], 0)


@inlined
def find_steps_adjacent_to(dx: Any, dy: Any) -> Any:
    """Return the directions whose step ends within 1 of the cell at offset (`dx`, `dy`)."""
    return _select_adjacent_steps(dx, _BY_DX) & _select_adjacent_steps(dy, _BY_DY)
