"""A compiler pipeline for helper functions that stops before optimization and code generation.

Numba optimises every function, with all that it calls, and makes machine code of it. Then it does
the same again for each caller, and the caller's caller. A helper is only ever run as part of a
kernel, so deferring both steps to the kernel saves over half of the compile time.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkOnlyLibrary(JITCodeLibrary):  # type: ignore[misc]
    _final_module: Any

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        # Numba gives each function a global for its Python objects, which must have an address.
        code = self._final_module
        environments = [str(item) for item in code.global_variables if "NumbaEnv" in item.name]
        self._final_module = llvm.parse_assembly("\n".join(environments))
        super()._finalize_final_module()
        self._globals, self._final_module = self._final_module, code


class HelperCompiler(Compiler):  # type: ignore[misc]
    """Numba's pipeline, which here ends with LLVM code that only a caller can use."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), "helper")
