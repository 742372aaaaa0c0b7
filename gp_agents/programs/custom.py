"""Users' robot primitives. Each is compiled separately, and the interpreter calls it by address.

So defining one does not recompile the rollout.
"""

import inspect
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numba
import numpy as np

from ...core.arrays import Array, Record
from ...core.compiler.jit import helper, inlined
from ...core.compiler.lanes import (
    bit_length,
    cast,
    extract_lane,
    get_lane_indices,
    to_lane_bitmask,
    where,
)
from ...core.compiler.memory import call_address
from ...core.validation import require_choice
from ...envs.transport.grid import DIRECTION, N_DIRECTIONS
from .primitives import BY_OP, FIRST_CUSTOM, N_OPS, OPS, Kind, Primitive, normalize_primitive_name

Function = TypeVar("Function", bound=Callable[..., Any])
ADDRESSES = np.zeros(N_OPS, np.int64)
"""By opcode. Each is `int32 f(int32 *senses)`, with the return values below."""
# A test returns FAILS or 0. A turn returns 0, or TURNS with the new heading in higher bits.
FAILS, TURNS, HEADING_SHIFT = 1, 2, 2
# A move returns its set of directions. A function that raised an exception returns this.
_RAISED = -1
_N_SENSES = 24
N_ARGUMENTS = _N_SENSES + 1
"""The senses as integers, followed by the opcode of a primitive that raised an exception, or 0."""
_MACHINE_CODE: list[Any] = []  # never freed, because another thread may be running it


class Senses(NamedTuple):
    """The argument of a custom robot primitive: the robot's observation and memory.

    Directions are 0 to 7, clockwise from north. Offsets are (dx, dy) in cells, with y growing
    southwards, and are (0, 0) for what the robot does not sense.

    Attributes:
        heading: The direction that the program faces.
        obstacles: By direction, whether the neighbouring cell holds an obstacle.
        robots: By direction, whether the neighbouring cell holds a robot.
        table: The offset to the table.
        goal: The offset to the goal.
        plate: The offset to the plate.
        gate: The offset to the middle of the gate.
        lifted: Whether the table has been held in this episode.
        held: Whether enough robots are within reach to carry the table.
        scout: Whether the robot senses the goal.
        gate_open: Whether the gate is open.
        through: Whether the table has been in the gate.
        heard: Bit `s - 1` is set if another robot sent signal `s` in the last tick.
        flag: The bit that SET-FLAG and CLEAR-FLAG write.
        remembered: The heading that REMEMBER stored, or -1.
        table_index: The index of the table that `table`, `lifted` and `held` describe, or -1 if
            the robot senses none.
        surplus: Whether IF-SURPLUS holds.
        sender: The offset to the nearest sender of the lowest signal heard.
    """

    heading: int
    obstacles: tuple[bool, ...]
    robots: tuple[bool, ...]
    table: tuple[int, int]
    goal: tuple[int, int]
    plate: tuple[int, int]
    gate: tuple[int, int]
    lifted: bool
    held: bool
    scout: bool
    gate_open: bool
    through: bool
    heard: int
    flag: bool
    remembered: int
    table_index: int = 0
    surplus: bool = False
    sender: tuple[int, int] = (0, 0)


@helper
def call_custom(
    op: Any,
    active: Any,
    state: Record,
    world: Record,
    view: Record,
    body: Record,
    call_arrays: tuple[Array, ...],
) -> Any:
    """Call the custom primitive `op` in each `active` lane. The other lanes' result is 0."""
    addresses, arguments = call_arrays
    scout, has_gate = body.scout, world.has_gate
    values = (
        *(_to_int32(state.bearing & DIRECTION), _to_int32(body.obstacles), _to_int32(body.robots)),
        *_compute_sensed_offset(True, view.table_x, view.table_y, body),
        *_compute_sensed_offset(scout, world.goal_x, world.goal_y, body),
        *_compute_sensed_offset(has_gate, world.plate_x, world.plate_y, body),
        *_compute_sensed_offset(has_gate, world.gate_x, world.gate_y, body),
        *(_to_flag(view.lifted), _to_flag(view.held), _to_flag(scout)),
        *(_to_flag(world.gate_open), _to_flag(world.through), _to_int32(body.heard)),
        *(_to_flag(state.flag), _to_int32(state.remembered), _to_int32(state.table_index)),
        *(_to_flag(state.has_surplus), _to_int32(state.sender_dx), _to_int32(state.sender_dy)),
        _to_int32(op),
    )
    results, pending = op & 0, to_lane_bitmask(active)
    while pending and not arguments[_N_SENSES]:
        lane = bit_length(pending) - 1
        pending ^= 1 << lane
        lane_values = extract_lane(values, lane)
        for index in range(_N_SENSES):
            arguments[index] = lane_values[index]
        result = call_address(addresses[lane_values[-1]], arguments)
        arguments[_N_SENSES] = lane_values[-1] if result == _RAISED else 0
        results = where(get_lane_indices(op) == lane, max(result, 0), results)
    return results


@helper
def _to_int32(value: Any) -> Any:
    return cast(value, np.int32)


@helper
def _to_flag(condition: Any) -> Any:
    return cast(where(condition, 1, 0), np.int32)


@helper
def _compute_sensed_offset(sensed: Any, x: Any, y: Any, body: Record) -> tuple[Any, Any]:
    return _to_int32(where(sensed, x - body.x, 0)), _to_int32(where(sensed, y - body.y, 0))


def _unpack_senses(values: Any) -> Senses:
    """Convert the `values` that `call_custom` passes. It runs both compiled and in Python."""

    def unpack_directions(bits: int) -> tuple[bool, ...]:
        low_bits = bits & 1 != 0, bits & 2 != 0, bits & 4 != 0, bits & 8 != 0
        return (*low_bits, bits & 16 != 0, bits & 32 != 0, bits & 64 != 0, bits & 128 != 0)

    def get_offset(index: int) -> tuple[int, int]:
        return np.int64(values[index]), np.int64(values[index + 1])  # type: ignore[return-value]

    return Senses(
        np.int64(values[0]),  # type: ignore[arg-type]
        unpack_directions(values[1]),
        unpack_directions(values[2]),
        get_offset(3),
        get_offset(5),
        get_offset(7),
        get_offset(9),
        values[11] != 0,
        values[12] != 0,
        values[13] != 0,
        values[14] != 0,
        values[15] != 0,
        np.int64(values[16]) & 0xFFFFFFFF,  # type: ignore[arg-type]
        values[17] != 0,
        np.int64(values[18]) - 1,  # type: ignore[arg-type]
        np.int64(values[19]),  # type: ignore[arg-type]
        values[20] != 0,
        get_offset(21),
    )


_unpack_senses_compiled = numba.njit(_unpack_senses)
_SENSES_TYPE = numba.typeof(_unpack_senses(np.zeros(_N_SENSES, np.int32)))


def _compile_primitive(name: str, kind: Kind, function: Callable[..., Any]) -> Any:
    try:
        compiled = numba.njit((_SENSES_TYPE,), boundscheck=True)(function)
    except Exception as error:  # Numba's compilation errors have no common base class
        raise TypeError(f"Numba cannot compile the robot primitive {name}: {error}") from None
    return_type = compiled.nopython_signatures[0].return_type
    is_test, is_turn = kind is Kind.TEST, kind is Kind.TURN
    is_direction = isinstance(getattr(return_type, "type", return_type), numba.types.Integer)
    if not (isinstance(return_type, numba.types.Boolean) if is_test else is_direction):
        expected = "a bool" if is_test else "a direction as an int, or sometimes None"
        raise TypeError(f"the {kind} {name} must return {expected}, not {return_type}")
    if "_random_state" in compiled.inspect_llvm(compiled.signatures[0]):
        raise TypeError(f"{name} draws random numbers, so runs would not repeat; use RANDOM-MOVE")

    def call(values: Any) -> int:
        try:
            result = compiled(_unpack_senses_compiled(values))
        except Exception:
            return _RAISED
        if result is None:
            return 0
        if is_test:
            return 0 if result else FAILS
        direction = (result + 0) % N_DIRECTIONS
        return int(TURNS | int(direction) << HEADING_SHIFT if is_turn else 1 << int(direction))

    return numba.cfunc("int32(CPointer(int32))")(call)


def register_primitive(name: str, kind: Kind, function: Callable[..., Any]) -> None:
    """Compile `function` and add it to the table, replacing any custom primitive called `name`."""
    primitive = Primitive(name, kind, 2 if kind is Kind.TEST else 0, function=function)
    op = OPS.get(name, max(BY_OP) + 1)
    if BY_OP.get(op) == primitive:
        return
    if op < FIRST_CUSTOM:
        raise ValueError(f"{name} is a built-in primitive; pass another name=")
    if op >= N_OPS:
        raise ValueError(f"a process can define at most {N_OPS - FIRST_CUSTOM} robot primitives")
    if BY_OP.get(op, primitive).kind is not kind:
        raise ValueError(f"{name} is a {BY_OP[op].kind} already, and trees may use it as one")
    _MACHINE_CODE.append(_compile_primitive(name, kind, function))
    ADDRESSES[op], BY_OP[op], OPS[name] = _MACHINE_CODE[-1].address, primitive, op


def robot_primitive(kind: str, *, name: str | None = None) -> Callable[[Function], Function]:
    """Make a decorator that registers a function of a robot's `Senses` as a primitive.

    Numba must be able to compile the function, and it may not draw random numbers.

    Args:
        kind: "test" returns a bool. "turn" returns the direction to face, and "move" the
            direction to step in; either may return None to do nothing.
        name: Its name in trees. By default, a function `if_corner` is called `IF-CORNER`.

    Returns:
        The decorator, which returns the function unchanged.

    Raises:
        TypeError: If the function cannot be compiled, or has the wrong signature.
        ValueError: If `kind` or `name` is invalid, or `name` is in use for another kind.
    """
    if callable(kind):
        raise TypeError('kind is missing; write, for example, @robot_primitive("test")')
    primitive_kind = Kind(require_choice("kind", kind, ["test", "turn", "move"]))

    def decorate(function: Function) -> Function:
        python_function = getattr(function, "py_func", function)
        if (
            not inspect.isfunction(python_function)
            or len(inspect.signature(python_function).parameters) != 1
        ):
            raise TypeError(f"a robot primitive is a function of one argument, not {function!r}")
        label = python_function.__name__ if name is None else name
        if not isinstance(label, str) or not re.fullmatch(r"[A-Za-z][\w-]*", label, re.ASCII):
            raise ValueError(f"a primitive's name= takes letters, digits, - and _, not {label!r}")
        register_primitive(normalize_primitive_name(label), primitive_kind, python_function)
        return function

    return decorate


@inlined
def has_failed(arguments: Array) -> bool:
    return bool(arguments[_N_SENSES])


def raise_if_failed(arguments: Array) -> None:
    """If a compiled primitive raised an exception, rerun it in Python to get a traceback."""
    if not arguments[_N_SENSES]:
        return
    primitive, senses = BY_OP[arguments[_N_SENSES]], _unpack_senses(arguments.tolist())
    arguments[_N_SENSES] = 0
    assert primitive.function is not None
    python_senses = Senses._make(np.array(value).tolist() for value in senses)
    try:
        primitive.function(python_senses)
    except Exception as error:
        error.add_note(f"raised by the robot primitive {primitive.name}, given {python_senses}")
        raise
    raise RuntimeError(f"{primitive.name} raised an exception when compiled, given {python_senses}")
