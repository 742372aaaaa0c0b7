"""The disk cache of compiled kernels.

It differs from Numba's cache in three ways. It is invalidated by a change in any imported module,
not only in the kernel's own file. It keeps code compiled with NUMBA_BOUNDSCHECK separate from
unchecked code. And a file that cannot be read or written causes a recompilation, not an error.
"""

import hashlib
import inspect
import os
import pickle
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from numba.core import config
from numba.core.caching import FunctionCache, IndexDataCacheFile

# Compiled code can only call what its module imports at the top. Parsing would slow every start.
_RELATIVE_IMPORT = re.compile(r"^from (\.+)([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def _read_module(path: str) -> tuple[bytes, list[str]]:
    """A hash of a module's source, and the files that it imports from its own package."""
    with open(path, "rb") as file:
        source = file.read()
    imported = []
    # This runs at every start, and pathlib would take several times as long.
    for dots, module, names in _RELATIVE_IMPORT.findall(source.decode()):
        origin = os.path.normpath(os.path.join(path, *[".."] * len(dots), *module.split(".")))
        if not os.path.isdir(origin):
            imported.append(f"{origin}.py")
            continue
        for name in re.findall(r"\w+", names):
            submodule = os.path.join(origin, f"{name}.py")
            is_submodule = os.path.exists(submodule)
            imported.append(submodule if is_submodule else os.path.join(origin, "__init__.py"))
    return hashlib.sha256(source).digest(), [*filter(os.path.exists, imported)]


@cache
def _hash_sources(path: str) -> str:
    """A hash of a module and of all that it imports from its package, directly or not."""
    digest, modules, visited = hashlib.sha256(), [path], {path}
    for module in modules:
        module_digest, imported = _read_module(module)
        digest.update(module_digest)
        modules += sorted(set(imported) - visited)
        visited.update(imported)
    return digest.hexdigest()


class _CacheFiles(IndexDataCacheFile):  # type: ignore[misc]
    """One file per overload of a kernel, which stores its own key and source hash.

    Numba keeps those in a separate index, which a failed write leaves pointing at old code.
    """

    def _get_file_name(self, key: Any) -> str:
        key_hash = int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:6])
        return str(self._data_name(key_hash))

    def save(self, key: Any, data: Any) -> None:
        # Compressing adds a checksum, so that damaged machine code is never run.
        packed = zlib.compress(self._dump((key, data)), 1)
        self._save_data(self._get_file_name(key), (self._version, self._source_stamp, packed))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # a damaged pickle can raise anything
            version, stamp, packed = self._load_data(self._get_file_name(key))
            if (version, stamp) == (self._version, self._source_stamp):
                stored_key, data = pickle.loads(zlib.decompress(packed))
                return data if stored_key == key else None
        return None


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Raises RuntimeError if there is no writable cache directory."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = _hash_sources(inspect.getfile(function))
        self._cache_file = _CacheFiles(self._cache_path, self._impl.filename_base, stamp)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), config.BOUNDSCHECK

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk costs only another compilation
            super().save_overload(signature, compiled)
