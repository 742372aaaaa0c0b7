"""Validation of user input, with errors that name the cause."""

import difflib
import importlib
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from .arrays import Array


def require_integer(name: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not low <= int(value) <= high:
        raise ValueError(f"{name} must be from {low:,} to {high:,}, not {int(value):,}")
    return int(value)


def require_finite_array(name: str, values: Any) -> Array:
    """Return `values` as a float64 array; raise unless all are real and finite."""
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} must be an array of real numbers: {error}") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity")
    return array


def format_suggestion(word: object, choices: Iterable[str]) -> str:
    """Format an error message's hint: the closest match to `word`, or else the `choices`."""
    by_casefold = {name.casefold(): name for name in choices}
    nearest = difflib.get_close_matches(str(word).casefold()[:100], by_casefold, n=1)
    if nearest:
        return f"did you mean {by_casefold[nearest[0]]!r}?"
    names = list(by_casefold.values())
    return f"choose from {', '.join(names[:60])}{', ...' * (len(names) > 60)}"


def require_choice(name: str, value: Any, choices: Iterable[str]) -> str:
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"unknown {name} {value!r}; {format_suggestion(value, choices)}")
    return value


def read_text(path: str | Path, max_bytes: int) -> str:
    size = Path(path).stat().st_size
    if size > max_bytes:
        raise ValueError(f"{path}: the file has {size:,} bytes; the limit is {max_bytes:,}")
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path}: byte {error.start} is not UTF-8; save it as UTF-8") from None


def import_extra(module: str, extra: str) -> ModuleType:
    """Import `module`; if it is missing, name the optional `extra` that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f'{module} is missing; in the teamgp checkout, run: pip install ".[{extra}]"'
        ) from error
