"""The Pareto front of size against error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ..genome.trees import Forest


class ScoredTeam(NamedTuple):
    """A team and its validation score."""

    trees: Forest
    size: int
    fitness: float
    error: float
    """The fitness without the size penalty."""


def find_largest_within(sizes: Sequence[int], limit: int) -> int:
    """Return the index of the last of a front's `sizes` that is at most `limit`."""
    if not (indices := [index for index, size in enumerate(sizes) if size <= limit]):
        listed = ", ".join(map(str, sizes))
        raise ValueError(f"no team has {limit} nodes or fewer; the front's sizes are {listed}")
    return indices[-1]


def find_pareto_front(sizes: Array, errors: Array) -> Array:
    """Return the indices of the non-dominated entries, by increasing size.

    Of two entries with equal size and error, the earlier is kept.
    """
    order = np.lexsort((errors, sizes))
    running_minimum = np.minimum.accumulate(np.concatenate([[np.inf], errors[order]]))
    return order[running_minimum[1:] < running_minimum[:-1]]
