"""Compiled functions whose source is generated from a table, unrolled over its entries.

Numba cannot loop over functions or over a record's fields, since each has a type of its own.
"""

from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any

from .jit import inlined
from .lanes import is_vectorized, to_lane_bitmask, where


def _compile_source(lines: Iterable[str], **names: Any) -> Any:
    scope = {"__name__": __name__, **names}
    exec("\n    ".join(lines), scope)
    return inlined(scope["unrolled"])


def compile_field_comparison(fields: Iterable[str]) -> Any:
    """Compile `same(a, b)`: whether two records, or each lane of two blocks, agree in `fields`."""
    terms = [f"(a.{name} == b.{name})" for name in fields]
    return _compile_source(["def unrolled(a, b):", f"return {' & '.join(terms)}"])


def compile_switch(
    cases: Mapping[int, Callable[..., Any]],
    make_argument: Callable[..., Any],
    unconditional_keys: Container[int] = (),
) -> Any:
    """Compile `switch(key, possible, value, shared)`, a switch statement for lanes.

    The case of each key that some lane holds is called with `make_argument(*shared, mask)`, where
    `mask` marks those lanes, and its result replaces their `value`. A case is skipped unless
    `possible[key]`. The cases of `unconditional_keys` run even if no lane holds their key.
    """
    lines = [
        "def unrolled(key, possible, value, shared):",
        "in_lanes = is_vectorized(key)",
    ]
    for key in cases:
        condition = f"to_lane_bitmask(key == {key})"
        if key in unconditional_keys:
            condition = f"in_lanes or {condition}"
        lines += [
            f"if possible[{key}] and ({condition}):",
            f"    result = case_{key}(argument(*shared, key == {key}))",
            f"    value = where(key == {key}, result, value)",
        ]
    compiled = {f"case_{key}": inlined(case) for key, case in cases.items()}
    names = {"is_vectorized": is_vectorized, "to_lane_bitmask": to_lane_bitmask, "where": where}
    return _compile_source([*lines, "return value"], argument=make_argument, **compiled, **names)
