"""Converts users' values to the data types that TOML and JSON files hold."""

import json
import re
import tomllib
from collections.abc import Mapping
from typing import Any

import numpy as np
import tomli_w


def split_storable(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the keywords that survive a TOML round trip, and the `repr` of each other one."""
    stored, described = {}, {}
    for name, value in keywords.items():
        builtin_value = value.item() if isinstance(value, np.generic) else value
        try:
            restored = tomllib.loads(tomli_w.dumps({"value": builtin_value}))["value"]
            is_exact = bool(restored == builtin_value)
        except (TypeError, ValueError, AttributeError):
            is_exact = False
        if is_exact:
            stored[name] = restored
        else:
            described[name] = re.sub(r" at 0x\w+", "", repr(builtin_value))
    return stored, described


def to_json_values(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Convert tuples and arrays in `keywords` to lists, and drop the keys whose value is None."""
    text = json.dumps(
        keywords, default=lambda v: dict(v) if isinstance(v, Mapping) else np.asarray(v).tolist()
    )
    return dict(json.loads(text, object_hook=lambda d: {k: d[k] for k in d if d[k] is not None}))


def get_function_name(function: Any) -> str:
    """Return the qualified name of `function`, or that of its class if it is a callable object."""
    return str(getattr(function, "__qualname__", type(function).__name__))


def describe_function(function: Any) -> str | None:
    """Return the name under which a run records `function`; None if `function` is None."""
    return None if function is None else get_function_name(function)
