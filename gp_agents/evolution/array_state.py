"""Conversion between an optimizer's state and the named arrays that a checkpoint stores."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, get_type_hints

import numpy as np

from ...core.arrays import Array
from ..genome.syntax import format_tree, parse_tree
from ..genome.trees import Forest, Primitives


def to_arrays(value: Any, primitives: Primitives, key: str) -> dict[str, Array]:
    """Flatten `value` under the prefix `key`. Trees become text, so that opcodes may change."""
    if isinstance(value, Forest):
        text = "\n".join(format_tree(tree, primitives) for tree in value)
        return {key: np.frombuffer(text.encode(), np.uint8)}
    if not is_dataclass(value):
        return {} if value is None else {key: np.array(value)}
    arrays: dict[str, Array] = {}
    for field in fields(value):
        arrays |= to_arrays(getattr(value, field.name), primitives, f"{key}.{field.name}")
    return arrays


def from_arrays(
    value_type: Any, arrays: Mapping[str, Array], primitives: Primitives, key: str
) -> Any:
    """Invert `to_arrays` for a value of `value_type`. A missing array raises `KeyError`."""
    if value_type is Forest:
        texts = arrays[key].tobytes().decode().split("\n")
        return Forest.from_trees([parse_tree(text, primitives) for text in texts])
    if isinstance(value_type, type) and is_dataclass(value_type):
        types = get_type_hints(value_type).items()
        return value_type(
            **{name: from_arrays(hint, arrays, primitives, f"{key}.{name}") for name, hint in types}
        )
    return value_type(arrays[key]) if value_type in (int, float, bool) else arrays[key].copy()
