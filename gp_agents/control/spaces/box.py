"""`Box` spaces."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ....core.arrays import Array
from ...expressions.cooperation import compute_mean, compute_median
from .base import ActionDecoder, ObservationEncoder, SpaceKind, register_space


class BoxInputs(ObservationEncoder):
    """Each number is an input."""

    def __init__(self, shape: Sequence[int] | None = None, **bounds: Any) -> None:
        self.shape = np.shape(bounds["low"]) if shape is None else tuple(shape)
        self.size = math.prod(self.shape)


class BoxActions(ActionDecoder):
    """Each number has a tree, whose outputs from -1 to 1 span its bounds."""

    def __init__(self, low: Any, high: Any, dtype: str = "float32") -> None:
        self.dtype, self.shape = np.dtype(dtype), np.shape(low)
        self.bounds = np.array([low, high], dtype).reshape(2, -1)
        low, high = self.bounds.astype(float)
        if not (low <= high).all():
            raise ValueError(f"a Box needs low <= high, not low={low} and high={high}")
        self.n_outputs = self.action_size = len(low)
        self.tree_counts, self.is_integer = [1] * len(low), self.dtype.kind != "f"
        largest = 2.0**53 if self.is_integer else float(np.finfo(dtype).max)
        self.low, self.high = np.maximum(low, -largest), np.minimum(high, largest)
        # Without two finite bounds there is nothing to scale to, and the output is the action.
        self.is_bounded = (low > -largest) & (high < largest)
        self.centre = np.where(self.is_bounded, self.low / 2 + self.high / 2, 0.0)
        self.scale = np.where(self.is_bounded, self.high / 2 - self.low / 2, 1.0)

    def decode(self, outputs: Array, cooperation: str, masks: Array | None) -> Array:
        """Combine the members, then scale, round and clip. NaN counts as 0."""
        by_member = outputs[:, :, : self.n_outputs].swapaxes(0, 1)
        combine = compute_median if cooperation == "median" else compute_mean
        output = by_member[0] if len(by_member) == 1 else combine(by_member)
        with np.errstate(all="ignore"):
            scaled = self.centre + self.scale * np.where(np.isnan(output), 0.0, output)
        rounded = np.rint(scaled) if self.is_integer else scaled
        numbers: Array = np.fmin(np.fmax(rounded, self.low), self.high).astype(self.dtype)
        return numbers

    def to_actions(self, numbers: Array) -> Any:
        # astype copies, which matters because an env may modify its action in place.
        actions = numbers.astype(self.dtype).reshape(-1, *self.shape)
        return actions if self.shape else list(map(np.asarray, actions))

    def describe_rules(self, target: str, tree_names: Sequence[str]) -> list[str]:
        rules = []
        for i, name in enumerate(self.list_targets(target)):
            value = tree_names[i] if self.scale[i] == 1 else f"{self.scale[i]:g} * {tree_names[i]}"
            value = f"{self.centre[i]:g} + {value}" if self.centre[i] else value
            (low, high), rounded = self.bounds[:, i], ", rounded" * self.is_integer
            rules.append(f"{name} = {value}{rounded}, kept within [{low:g}, {high:g}]")
        return rules


def _describe_box(space: spaces.Box, is_action: bool) -> dict[str, Any]:
    if not is_action:
        return {"shape": list(map(int, space.shape))}
    return {"low": space.low.tolist(), "high": space.high.tolist(), "dtype": space.dtype.name}


register_space(SpaceKind(spaces.Box, _describe_box, BoxInputs, BoxActions))
