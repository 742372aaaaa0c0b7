"""Soule's cooperation mechanisms. `outputs` is indexed by member first, then by anything."""

from dataclasses import dataclass
from functools import reduce
from typing import Literal, get_args

import numpy as np

from ...core.arrays import Array

Mechanism = Literal["median", "mean", "ranges"]
MECHANISMS = get_args(Mechanism)
_MAX_SORTING_NETWORK_MEMBERS = 7


def _sort_members(outputs: Array) -> list[Array]:
    """Sort along the member axis, with NaN last. A sorting network is faster for few members."""
    if len(outputs) > _MAX_SORTING_NETWORK_MEMBERS or outputs.size < 1000:
        return list(np.sort(outputs, axis=0))
    rows = list(outputs)
    for end in range(1, len(rows)):
        for i in range(end, 0, -1):
            low, high = rows[i - 1 : i + 1]
            rows[i - 1 : i + 1] = np.fmin(low, high), np.maximum(low, high)
    return rows


def compute_median(outputs: Array) -> Array:
    """Median voting. NaN counts as the highest vote, so a member that overflows is outvoted."""
    ranked, middle = _sort_members(outputs), len(outputs) // 2
    if len(outputs) % 2:
        return ranked[middle]
    with np.errstate(all="ignore"):
        midpoint: Array = (ranked[middle - 1] + ranked[middle]) / 2
    return midpoint


def compute_mean(outputs: Array) -> Array:
    """Averaging. Members are added in order, so a row's result is the same in any batch."""
    with np.errstate(all="ignore"):
        average: Array = reduce(np.add, outputs) / len(outputs)
    return average


@dataclass(frozen=True)
class Cooperation:
    mechanism: str = "median"
    cuts: tuple[float, ...] = ()
    """For preset ranges, the inner boundaries. A point on one goes to the range above."""
    feature: int = 0
    """The input that the cuts divide."""

    def find_owners(self, position: Array) -> Array:
        return np.searchsorted(self.cuts, position, side="right")

    def combine(self, outputs: Array, position: Array) -> Array:
        """`outputs` is (members, ..., rows), and `position` the cut feature of each row."""
        if len(outputs) == 1:
            single: Array = outputs[0]
            return single
        if self.mechanism == "ranges":
            owners = self.find_owners(position).reshape((1,) * (outputs.ndim - 1) + (-1,))
            owned: Array = np.take_along_axis(outputs, owners, axis=0)[0]
            return owned
        return compute_median(outputs) if self.mechanism == "median" else compute_mean(outputs)

    def find_deciders(self, outputs: Array, position: Array) -> Array:
        """Return the member whose output is the team's in each row, or -1 if it is an average."""
        if self.mechanism == "ranges" or len(outputs) == 1:
            return self.find_owners(position)
        if self.mechanism == "mean" or len(outputs) % 2 == 0:
            return np.full(outputs.shape[1:], -1)
        middle: Array = np.argsort(outputs, axis=0, kind="stable")[len(outputs) // 2]
        return middle
