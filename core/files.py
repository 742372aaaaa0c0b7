"""Atomic file writes: an error or a killed process leaves the previous version intact."""

import glob
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO


def make_temporary_path(path: Path) -> Path:
    """Return an unused path in the directory of `path`, after resolving symlinks."""
    target = path.resolve()
    return target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")


def remove_temporary_files(path: Path) -> None:
    """Remove the temporary files of `path` that killed processes left behind."""
    target = path.resolve()
    for temporary_path in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.tmp"):
        with suppress(PermissionError):
            temporary_path.unlink(missing_ok=True)


@contextmanager
def _open_temporary_file(temporary_path: Path, path: str | Path) -> Iterator[BinaryIO]:
    if not temporary_path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: no such directory {temporary_path.parent}")
    try:
        with temporary_path.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary_path)):
            error.filename = str(path)
        raise


@contextmanager
def open_atomically(path: str | Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` once it is complete and synced to disk."""
    target = Path(path).expanduser().resolve()
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a directory")
    temporary_path = make_temporary_path(target)
    try:
        with _open_temporary_file(temporary_path, path) as file:
            yield file
        try:
            temporary_path.replace(target)
        except FileNotFoundError:
            # A concurrent writer finished first and removed `temporary_path`; keep its version.
            if not target.exists():
                raise
    finally:
        temporary_path.unlink(missing_ok=True)
    remove_temporary_files(target)


@contextmanager
def write_temporary_files(contents: Mapping[Path, bytes]) -> Iterator[dict[Path, Path]]:
    """Yield a written temporary file for each path. Those not renamed are removed on exit."""
    temporary_paths = {path: make_temporary_path(path) for path in contents}
    try:
        for path, temporary_path in temporary_paths.items():
            with _open_temporary_file(temporary_path, path) as file:
                file.write(contents[path])
        yield dict(temporary_paths)
    finally:
        for temporary_path in temporary_paths.values():
            temporary_path.unlink(missing_ok=True)


def write_text(path: str | Path, text: str) -> None:
    with open_atomically(path) as file:
        file.write(text.encode())


def check_format(version: Any, max_version: int) -> None:
    """Raise ValueError unless a stored file's format `version` is from 1 to `max_version`."""
    if type(version) is not int or version < 1:
        problem = "is missing" if version is None else f"is {version!r}"
        raise ValueError(f"expected format = {max_version}, but the format {problem}")
    if version > max_version:
        raise ValueError(
            f"format {version} is from a newer teamgp; this one reads up to {max_version}, "
            "so upgrade it"
        )
