"""Record dtypes whose fields each declare a `FieldRole`.

The fused rollout skips ticks once an episode enters a cycle. The roles determine which fields its
cycle detection compares, so a new field cannot be left out by accident.
"""

from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import Any, TypeAlias

import numpy as np

from .arrays import Record
from .compiler.unrolled import compile_field_comparison


class FieldRole(Enum):
    """How a field affects the later ticks of an episode."""

    STATE = auto()
    """Mutable, and read by later ticks. A cycle requires all STATE fields to repeat."""
    CONSTANT = auto()
    """Set at reset."""
    DERIVED = auto()
    """Recomputed in every tick from the STATE and CONSTANT fields."""
    COUNTER = auto()
    """Never repeats, so code that skips ticks must update it."""
    SCRATCH = auto()
    """Written in each tick before it is read. No later tick depends on it."""


Fields: TypeAlias = Mapping[str, tuple[Any, FieldRole]]
"""For each field's name, its NumPy type and its role."""


def make_record_dtype(fields: Fields) -> np.dtype[Any]:
    """Return the aligned dtype of `fields`, sorted by alignment to avoid padding."""
    members = [(name, np.dtype(dtype)) for name, (dtype, _) in fields.items()]
    return np.dtype(sorted(members, key=lambda member: -member[1].alignment), align=True)


def compile_state_comparison(fields: Fields) -> Callable[[Record, Record], Any]:
    """Compile a test of whether two records (or blocks, per lane) have equal STATE fields."""
    names = [name for name, (_, role) in fields.items() if role is FieldRole.STATE]
    compare_state: Callable[[Record, Record], Any] = compile_field_comparison(names)
    return compare_state


def list_persistent_fields(fields: Fields) -> list[str]:
    """List the fields that must be initialized at reset: all but the SCRATCH fields."""
    return [name for name, (_, role) in fields.items() if role is not FieldRole.SCRATCH]
