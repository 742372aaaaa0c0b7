"""The three decorators that compile this package's hot loops.

Compiled functions allocate nothing: callers pass outputs and scratch memory, which avoids
reference counting of array arguments. Bounds are checked only with NUMBA_BOUNDSCHECK=1, so callers
validate indices.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn, TypeVar, cast

import numba
from numba.core import event
from numba.core.registry import CPUDispatcher, cpu_target

from .cache import KernelCache
from .linking import HelperCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function, **options: Any) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS | options)(function)
    with suppress(RuntimeError):  # with no writable cache directory, every process compiles
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


class _Helper(CPUDispatcher):  # type: ignore[misc]
    """A dispatcher without a Python wrapper, which saves compile time. Calling it raises."""

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError(f"only compiled code can call {self.__name__}; call it from a @kernel")


def helper(function: Function, **options: Any) -> Function:
    """Compile a function that only compiled code may call."""
    options = {"nopython": True, "no_cpython_wrapper": True, **_OPTIONS, **options}
    return cast(Function, _Helper(function, {}, options, pipeline_class=HelperCompiler))


def inlined(function: Function, **options: Any) -> Function:
    """A `helper` that is always inlined."""
    return helper(function, forceinline=True, **options)


def has_cpu_feature(feature: str) -> bool:
    """Whether code is compiled for a CPU with this feature, by LLVM's name, such as "avx2"."""
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    return f"+{feature}" in features.split(",")


@contextmanager
def notify_first_compilation(callback: Callable[[], object]) -> Iterator[None]:
    """Call `callback` when a teamgp function is first compiled within the `with` block."""

    class Listener(event.Listener):  # type: ignore[misc]
        called = False

        def on_start(self, compiling: Any) -> None:
            is_teamgp_function = compiling.data["dispatcher"].py_func.__module__.startswith(
                "teamgp."
            )
            if is_teamgp_function and not self.called:
                self.called = True
                callback()

        def on_end(self, compiling: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


@contextmanager
def notify_compiler_passes(callback: Callable[[], object]) -> Iterator[None]:
    """Call `callback` before each compiler pass on this thread, many times a second.

    The callback can stop the compilation by raising a `BaseException`, as Ctrl-C would.
    """
    thread = threading.current_thread()

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, step: Any) -> None:
            if threading.current_thread() is thread:
                callback()

        def on_end(self, step: Any) -> None:
            pass

    with event.install_listener("numba:run_pass", Listener()):
        yield
