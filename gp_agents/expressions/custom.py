"""Users' own functions as primitives, which the cached evaluator calls by address."""

import inspect
import re
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

import cloudpickle
import numba
import numpy as np

from ..genome.syntax import UnknownPrimitiveError
from ..genome.trees import Tree
from .builtin import OPS

MAX_ARITY = 4
_FIRST_OP, _END_OP = 256, 2**15
ADDRESSES = np.zeros(_END_OP, np.int64)
"""Each op's machine code, `int32 f(double *arguments)`. It overwrites the first argument with its
result and returns 1, or returns 0 if the user's function raised."""
REGISTRY: dict[str, "CustomPrimitive"] = {}
_MACHINE_CODE: list[Any] = []  # never freed, because another thread may be running it


@dataclass(frozen=True)
class CustomPrimitive:
    """A registry entry. Send it to a worker with cloudpickle, and call `register` there."""

    name: str
    function: Callable[..., float]
    arity: int
    identity: uuid.UUID = field(default_factory=uuid.uuid4, repr=False)
    """Copies share it, so that unpickling one does not compile the function again."""

    @property
    def op(self) -> int:
        """A hash of `name`, so a tree means the same in every process."""
        return _FIRST_OP + zlib.crc32(self.name.encode()) % (_END_OP - _FIRST_OP)

    def register(self) -> None:
        """Compile the function and make it known. It replaces any earlier one of this name."""
        if self.name.casefold() in OPS:
            raise ValueError(f"{self.name!r} is a built-in function; give the primitive a name=")
        for other in REGISTRY.values():
            is_clash = other.op == self.op or other.name.casefold() == self.name.casefold()
            if is_clash and other.name != self.name:
                raise ValueError(f"{self.name!r} clashes with {other.name!r}; rename one of them")
        if self.name not in REGISTRY or REGISTRY[self.name].identity != self.identity:
            _MACHINE_CODE.append(self._compile_function())
            ADDRESSES[self.op], REGISTRY[self.name] = _MACHINE_CODE[-1].address, self

    def _compile_function(self) -> Any:
        signature = numba.float64(*[numba.float64] * self.arity)
        try:
            compiled = numba.njit(signature, boundscheck=True)(self.function)
        except Exception as error:  # Numba's reasons have no common base class
            reason = f"Numba cannot compile the primitive {self.name!r} from floats to a float"
            raise TypeError(f"{reason}: {error}") from None
        arguments = ", ".join(f"values[{i}]" for i in range(self.arity))
        scope: dict[str, Any] = {"compiled": compiled, "__name__": __name__}
        exec(_CALLER.format(arguments), scope)
        return numba.cfunc("int32(CPointer(float64))")(scope["call"])


_CALLER = """
def call(values):
    try:
        values[0] = compiled({})
    except Exception:
        return 0
    return 1
"""


def primitive(function: Any = None, *, name: str | None = None) -> Any:
    """Register a function for use in expression trees. Use it as a decorator.

    Args:
        function: A function from 1 to 4 floats to a float, which Numba can compile.
        name: Its name in trees and in `functions=`; by default, the function's own. It replaces
            an earlier primitive of that name.

    Returns:
        `function` unchanged; without `function`, a decorator.

    Raises:
        TypeError: `function` has another signature, or Numba cannot compile it.
        ValueError: `name` is not an identifier, or clashes with another function's.
    """
    if function is None:
        return lambda function: primitive(function, name=name)
    python_function = getattr(function, "py_func", function)
    if not inspect.isfunction(python_function):
        raise TypeError(f"a primitive must be a Python function, not {function!r}")
    name = python_function.__name__ if name is None else name
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f"a primitive's name= takes letters, digits and _, not {name!r}")
    arity = python_function.__code__.co_argcount
    if not 1 <= arity <= MAX_ARITY or arity != len(inspect.signature(python_function).parameters):
        raise TypeError(f"the primitive {name!r} must take 1 to {MAX_ARITY} positional floats")
    CustomPrimitive(name, python_function, arity).register()
    return function


def get_primitive_definitions(trees: Iterable[Tree]) -> list[dict[str, Any]]:
    """Return the fields of each custom primitive in `trees`. Pickle them with cloudpickle."""
    ops = {op for tree in trees for op in tree["op"].tolist()}
    return [dict(vars(entry)) for entry in REGISTRY.values() if entry.op in ops]


def register_primitive_definition(definition: dict[str, Any]) -> None:
    """Register one result of `get_primitive_definitions` in this process."""
    CustomPrimitive(**definition).register()


def _unpack(required: bytes, *optional: bytes) -> None:
    """Pickles from 0.2.0 name this function, and `CustomPrimitive` with its fields."""
    for entry in cloudpickle.loads(required):
        entry.register()
    for packed in optional:
        with suppress(ImportError, AttributeError):
            cloudpickle.loads(packed).register()


def raise_failure(op: int, arguments: list[float]) -> NoReturn:
    """Call the Python function of `op` on `arguments`, to raise its error with a traceback."""
    for entry in REGISTRY.values():
        if entry.op == op:
            call = f"{entry.name}({', '.join(map(repr, arguments[: entry.arity]))})"
            try:
                entry.function(*arguments[: entry.arity])
            except Exception as error:
                error.add_note(f"raised by the primitive call {call}")
                raise
            raise RuntimeError(f"{call} raised an exception when compiled, but not in Python")
    raise ValueError("a tree uses a custom primitive that is not registered in this process")


@contextmanager
def explain_unknown_primitives() -> Iterator[None]:
    """Around parsing: an unknown label may be a primitive that is not registered yet."""
    try:
        yield
    except UnknownPrimitiveError as error:
        raise UnknownPrimitiveError(
            f"{error} (if it is a function of your own, define it under "
            "@teamgp.gp_agents.primitive before loading)"
        ) from None
