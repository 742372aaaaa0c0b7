"""`Discrete`, `MultiDiscrete` and `MultiBinary` spaces."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ....core.arrays import Array
from .base import ActionDecoder, ObservationEncoder, SpaceKind, register_space
from .box import BoxInputs


def _list_ranges(n: Any, start: Any) -> list[range]:
    counts, starts = np.ravel(n).tolist(), np.broadcast_to(start, np.shape(n)).ravel().tolist()
    if min(counts) < 1:
        raise ValueError(f"a discrete space needs n >= 1, not n={n}")
    return [range(first, first + count) for first, count in zip(starts, counts, strict=True)]


class DiscreteInputs(ObservationEncoder):
    """Each integer is an input."""

    def __init__(self, n: Any, start: Any = 0, dtype: str = "int64") -> None:
        self.shape, self.ranges = np.shape(n), _list_ranges(n, start)
        self.size = len(self.ranges)

    @property
    def value_ranges(self) -> list[range | None]:
        return list(self.ranges)


class DiscreteActions(ActionDecoder):
    """Each integer is a choice. Each option has a tree, and the highest output wins.

    A choice of two options has one tree: the second option is taken where its output is positive.
    """

    def __init__(self, n: Any, start: Any = 0, dtype: str = "int64") -> None:
        self.shape, self.ranges, self.dtype = np.shape(n), _list_ranges(n, start), np.dtype(dtype)
        self.counts = [len(options) for options in self.ranges]
        self.starts = np.array([options.start for options in self.ranges], np.int64)
        self.tree_counts = [1 if count == 2 else count for count in self.counts]
        self.n_outputs, self.action_size = sum(self.tree_counts), len(self.counts)
        self.mask_size, self.option_count = sum(self.counts), 0 if self.shape else n

    @property
    def name_has_tree(self) -> list[bool]:
        return [count != 2 or option == 1 for count in self.counts for option in range(count)]

    def decode(self, outputs: Array, cooperation: str, masks: Array | None) -> Array:
        """Return option indices. The members vote, and a tie goes to the lowest option."""
        choices = np.empty((len(outputs), self.action_size), np.int64)
        first_tree = first_option = 0
        for index, count in enumerate(self.counts):
            scores = outputs[:, :, first_tree : first_tree + self.tree_counts[index]]
            if count == 2 and masks is None:
                votes = scores[:, :, 0] > 0
            else:
                scores = np.dstack([np.zeros_like(scores), scores]) if count == 2 else scores
                scores = np.fmax(scores, -1e308)  # NaN loses to all but a masked option
                if masks is not None:
                    allowed = masks[:, None, first_option : first_option + count]
                    scores = np.where(allowed, scores, -np.inf)
                votes = scores.argmax(2)
            if votes.shape[1] > 1:
                votes = (votes[:, :, None] == np.arange(count)).sum(1, keepdims=True).argmax(2)
            choices[:, index] = votes[:, 0]
            first_tree, first_option = first_tree + self.tree_counts[index], first_option + count
        return choices

    def to_actions(self, numbers: Array) -> Any:
        actions = (numbers + self.starts).astype(self.dtype).reshape(-1, *self.shape)
        # Python ints are faster for an env to use, and stand for the default dtype.
        return actions.tolist() if actions.ndim == 1 and actions.dtype == np.int64 else actions

    def flatten_mask(self, mask: Any) -> Array:
        flags = super().flatten_mask(mask) if mask is None else _flatten_nested(mask)
        if len(flags) != self.mask_size:
            raise ValueError(
                f"an action mask has {len(flags)} flags, but its space has {self.mask_size} options"
            )
        return flags

    def describe_rules(self, target: str, tree_names: Sequence[str]) -> list[str]:
        rules = []
        for name, options, width in zip(
            self.list_targets(target), self.ranges, self.tree_counts, strict=True
        ):
            trees, tree_names = tree_names[:width], tree_names[width:]
            if len(options) == 2:
                rules.append(f"{name} = {options[1]} if {trees[0]} > 0, else {options[0]}")
            else:
                pairs = (f"{options[i]} for {tree}" for i, tree in enumerate(trees) if tree)
                rules.append(f"{name} follows the highest output: {', '.join(pairs)}")
        return rules


class BinaryActions(DiscreteActions):
    """Each bit is a choice of two options."""

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__(np.full(shape, 2), dtype="int8")

    @property
    def name_has_tree(self) -> list[bool]:
        return [True] * self.n_outputs

    def flatten_mask(self, mask: Any) -> Array:
        """As in `MultiBinary.sample`, a flag of 0 or 1 fixes a bit, and 2 leaves it free."""
        if mask is not None and len(flags := _flatten_nested(mask)) == self.action_size:
            mask = np.stack([flags != 1, flags != 0], axis=1)
        return super().flatten_mask(mask)


def _flatten_nested(mask: Any) -> Array:
    if isinstance(mask, tuple | list) or getattr(mask, "dtype", None) == "O":
        return np.concatenate([_flatten_nested(part) for part in mask])
    return np.ravel(mask)


def _describe_integers(space: Any, is_action: bool) -> dict[str, Any]:
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    dtype = {"dtype": space.dtype.name} if is_action and space.dtype != np.int64 else {}
    return {"n": counts.tolist(), "start": space.start.tolist()} | dtype


def _describe_bits(space: spaces.MultiBinary, is_action: bool) -> dict[str, Any]:
    return {"type": "MultiBinary" if is_action else "Box", "shape": list(map(int, space.shape))}


register_space(SpaceKind(spaces.Discrete, _describe_integers, DiscreteInputs, DiscreteActions))
register_space(SpaceKind(spaces.MultiDiscrete, _describe_integers, DiscreteInputs, DiscreteActions))
register_space(SpaceKind(spaces.MultiBinary, _describe_bits, BoxInputs, BinaryActions))
