"""Discrete actions whose options are ordered, such as a quantity."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ....core.arrays import Array
from .base import SPACE_KINDS, register_space
from .box import BoxActions
from .discrete import DiscreteActions


class OrderedActions(BoxActions):
    """Each integer has one tree, as in an integer `Box`. A masked option yields to the nearest."""

    def __init__(self, n: Any, start: Any = 0, dtype: str = "int64") -> None:
        self.choices = DiscreteActions(n, start, dtype)
        super().__init__(np.broadcast_to(start, np.shape(n)), np.add(start, n) - 1, "int64")
        self.mask_size = self.choices.mask_size

    def decode(self, outputs: Array, cooperation: str, masks: Array | None) -> Array:
        """Return option indices. Of two allowed options at equal distance, the lower is taken."""
        indices: Array = super().decode(outputs, cooperation, None) - self.choices.starts
        for column, count in enumerate(self.choices.counts):
            if masks is not None:
                distances = np.abs(np.arange(count) - indices[:, [column]])
                indices[:, column] = np.where(masks[:, :count], distances, count).argmin(axis=1)
                masks = masks[:, count:]
        return indices

    def to_actions(self, numbers: Array) -> Any:
        return self.choices.to_actions(numbers)

    def flatten_mask(self, mask: Any) -> Array:
        return self.choices.flatten_mask(mask)


def to_ordered(description: Mapping[str, Any]) -> dict[str, Any]:
    """Return an action's `description`, with its discrete parts of over two options as ordered."""
    if description.get("type") in ("Discrete", "MultiDiscrete") and np.max(description["n"]) > 2:
        return {**description, "type": "Ordered"}
    parts = {"parts": list(map(to_ordered, description["parts"]))} if "parts" in description else {}
    return {**description, **parts}


register_space(SPACE_KINDS["Discrete"]._replace(decoder=OrderedActions), "Ordered")
