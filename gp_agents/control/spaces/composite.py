"""`Tuple` and `Dict` spaces, whose parts take their inputs and trees one after another."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ....core.arrays import Array
from .base import ActionDecoder, Codec, KeyPath, ObservationEncoder, SpaceKind, register_space


class _Composite(Codec):
    def __init__(self, parts: Sequence[Any], keys: Sequence[str] | None = None) -> None:
        self.keys, self.is_tuple = range(len(parts)) if keys is None else keys, keys is None
        self.children: dict[Any, Any] = dict(zip(self.keys, parts, strict=True))
        if len(self.children) < len(parts) or not all(isinstance(key, str) for key in keys or ()):
            raise ValueError(f"the keys of a Dict space must be distinct strings, not {keys}")

    @property
    def parts(self) -> list[tuple[KeyPath, Any]]:
        children = self.children.items()
        return [((key, *path), part) for key, child in children for path, part in child.parts]


class CompositeInputs(_Composite, ObservationEncoder):
    def __init__(self, parts: Sequence[Any], keys: Sequence[str] | None = None) -> None:
        super().__init__(parts, keys)
        self.size = sum(part.size for part in parts)

    @property
    def value_ranges(self) -> list[range | None]:
        return [values for child in self.children.values() for values in child.value_ranges]

    def encode(self, observations: Sequence[Any]) -> Array:
        inputs, first = np.empty((len(observations), self.size)), 0
        for key, child in self.children.items():
            inputs[:, first : first + child.size] = child.encode([row[key] for row in observations])
            first += child.size
        return inputs

    def split_batch(self, batch: Any) -> Sequence[Any] | None:
        columns = []
        for key, child in self.children.items():
            columns.append(child.split_batch(batch[key]))
            if columns[-1] is None:
                return None
        return [dict(zip(self.keys, row, strict=True)) for row in zip(*columns, strict=True)]


class CompositeActions(_Composite, ActionDecoder):
    def __init__(self, parts: Sequence[Any], keys: Sequence[str] | None = None) -> None:
        super().__init__(parts, keys)
        self.tree_counts = [width for part in parts for width in part.tree_counts]
        self.n_outputs, self.action_size = sum(self.tree_counts), len(self.tree_counts)
        self.mask_size = sum(part.mask_size for part in parts)

    @property
    def name_has_tree(self) -> list[bool]:
        return [flag for child in self.children.values() for flag in child.name_has_tree]

    def decode(self, outputs: Array, cooperation: str, masks: Array | None) -> Array:
        numbers = []
        for child in self.children.values():
            numbers.append(child.decode(outputs, cooperation, masks))
            outputs = outputs[:, :, child.n_outputs :]
            masks = None if masks is None else masks[:, child.mask_size :]
        return np.hstack(numbers)

    def to_actions(self, numbers: Array) -> Any:
        columns = []
        for child in self.children.values():
            columns.append(child.to_actions(numbers[:, : child.action_size]))
            numbers = numbers[:, child.action_size :]
        rows = zip(*columns, strict=True)
        return [row if self.is_tuple else dict(zip(self.keys, row, strict=True)) for row in rows]

    def flatten_mask(self, mask: Any) -> Array:
        if mask is None or not self.mask_size:
            return super().flatten_mask(None)
        if isinstance(mask, np.ndarray) and mask.shape == (self.mask_size,) and mask.dtype != "O":
            return mask
        children = self.children.items()
        return np.hstack([part.flatten_mask(mask[key]) for key, part in children if part.mask_size])

    def describe_rules(self, target: str, tree_names: Sequence[str]) -> list[str]:
        rules = []
        for key, child in self.children.items():
            rules += child.describe_rules(f"{target}[{key!r}]", tree_names)
            tree_names = tree_names[child.n_outputs :]
        return rules


def _describe_tuple(space: Any, is_action: bool) -> dict[str, Any]:
    return {"parts": dict(enumerate(space))}


def _describe_dict(space: spaces.Dict, is_action: bool) -> dict[str, Any]:
    return {"keys": list(space), "parts": space.spaces}


register_space(SpaceKind(spaces.Tuple, _describe_tuple, CompositeInputs, CompositeActions))
register_space(SpaceKind(spaces.Dict, _describe_dict, CompositeInputs, CompositeActions))
