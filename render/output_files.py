"""The check that keeps a command's output from replacing an unrelated file."""

import re
from pathlib import Path

_SIGNATURES = {
    "gif": rb"GIF8[79]a",
    "png": rb"\x89PNG",
    "pdf": rb"%PDF",
    "svg": rb"(?s)\s*<.*\bsvg\b",
    "map": rb"(?i)[.#RTGP=\s]*\Z",
    "marl-eval": rb'\s*\{\s*"teamgp"\s*:',
    "controller": rb"(?ms)(?=.*^\s*task\s*=)(?=.*^\s*format\s*=\s*\d)",
}
"""For each kind of output, a pattern that matches the start of such a file."""
_HEADER_BYTES = 2**16


def is_replaceable(path: str | Path, kind: str) -> bool:
    """Return whether `path` is absent, empty, or a file of the same `kind`."""
    target = Path(path).expanduser()
    if not target.is_file():
        return not target.exists()
    with target.open("rb") as file:
        header = file.read(_HEADER_BYTES).removeprefix(b"\xef\xbb\xbf")
    return not header or bool(re.match(_SIGNATURES[kind], header))


def require_replaceable(path: str | Path, kind: str) -> None:
    if not is_replaceable(path, kind):
        raise FileExistsError(f"{path} exists and is not a {kind} file; choose another path")
