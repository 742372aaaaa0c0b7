"""What a kind of space provides, and the registry of kinds.

A space is stored as a *description*: a table whose `type` names its kind, and whose other keys are
the constructor arguments of that kind's encoder or decoder. `to_numpy` copies the source of the
methods that convert observations and actions, so those may use only NumPy and the standard library.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from ....core.arrays import Array

MAX_INPUTS, MAX_OUTPUTS = 100_000, 1024
KeyPath = tuple[str | int, ...]
"""The keys and indices that lead to a part of a `Dict` or `Tuple` space."""


class Codec:
    """The common base of encoders and decoders."""

    arguments: dict[str, Any]
    """The keyword arguments of the constructor."""
    shape: tuple[int, ...] = ()
    keys: Sequence[str | int] = ()
    """The keys of a `Dict` space, or the indices of a `Tuple` space."""

    @property
    def parts(self) -> list[tuple[KeyPath, Any]]:
        """The codecs of the spaces that are not composite, in the order of `spaces.flatten`."""
        return [((), self)]

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!a}" for name, value in self.arguments.items())
        return f"{type(self).__name__}({arguments})"


class ObservationEncoder(Codec):
    """Converts observations to *inputs*, the `size` numbers that trees read."""

    size: int

    @property
    def value_ranges(self) -> list[range | None]:
        """For each input, its possible values if it is discrete, and otherwise None."""
        return [None] * self.size

    def encode(self, observations: Sequence[Any]) -> Array:
        """Return a row of inputs for each observation."""
        try:
            inputs = np.asarray(observations, float)
        except ValueError:  # the shapes differ, such as (1, 4) after reset() and (4,) after step()
            inputs = np.concatenate(observations, axis=None)
        if inputs.size != len(observations) * self.size:
            raise ValueError(
                f"an observation has {inputs.size / len(observations):g} numbers, "
                f"but its space has {self.size}"
            )
        return inputs.reshape(len(observations), self.size)

    def split_batch(self, batch: Any) -> Sequence[Any] | None:
        """Return the observations in a vector env's `batch`, or None if it is one observation."""
        return batch if np.ndim(batch) > len(self.shape) else None


class ActionDecoder(Codec, ABC):
    """Converts the outputs of `n_outputs` trees to an action of `action_size` numbers."""

    n_outputs: int
    action_size: int
    tree_counts: list[int]
    """For each number of the action, how many trees determine it. Several compete by argmax."""
    mask_size = 0
    """The length of a flat action mask."""
    option_count = 0
    """`n` for a `Discrete(n)` space, and 0 for any other."""

    @property
    def name_has_tree(self) -> list[bool]:
        """For each entry of `action_names`, whether a tree takes that name."""
        return [True] * self.n_outputs

    @abstractmethod
    def decode(self, outputs: Array, cooperation: str, masks: Array | None) -> Array:
        """Reduce `outputs`, indexed by row, member and tree, to `action_size` numbers per row."""

    @abstractmethod
    def to_actions(self, numbers: Array) -> Any:
        """Return an action for each row of `numbers`, with the space's types and shapes."""

    @abstractmethod
    def describe_rules(self, target: str, tree_names: Sequence[str]) -> list[str]:
        """Return how the trees set `target`, in words. An empty name marks an unused tree."""

    def flatten_mask(self, mask: Any) -> Array:
        """Return `mask_size` flags for `mask`. None allows every option."""
        return np.ones(self.mask_size, bool)

    def list_targets(self, target: str) -> list[str]:
        """Return the name of each number of the action `target`, such as `action[0, 1]`."""
        return [target + (str(list(index)) if index else "") for index in np.ndindex(self.shape)]


class SpaceKind(NamedTuple):
    space_type: type[Space[Any]]
    describe: Callable[[Any, bool], dict[str, Any]]
    """From a space and `is_action` to its description, with any subspaces by key as `parts`."""
    encoder: type[ObservationEncoder]
    decoder: type[ActionDecoder]


SPACE_KINDS: dict[str, SpaceKind] = {}


def register_space(kind: SpaceKind, name: str | None = None) -> None:
    """Support `kind.space_type` in evolution, controller files, `show` and the export.

    With `name`, it is an alternative for that space type, which descriptions select by `type`.
    """
    SPACE_KINDS[name or kind.space_type.__name__] = kind


def describe_space(space: Space[Any], is_action: bool, path: KeyPath = ()) -> dict[str, Any]:
    """Return the description of `space`, which is at `path` in the whole observation or action."""
    for space_type in type(space).__mro__:
        if (kind := SPACE_KINDS.get(space_type.__name__)) and kind.space_type is space_type:
            description = {"type": space_type.__name__, **kind.describe(space, is_action)}
            if "parts" in description:
                description["parts"] = [
                    describe_space(part, is_action, (*path, key))
                    for key, part in description["parts"].items()
                ]
            return description
    supported = dict.fromkeys(kind.space_type.__name__ for kind in SPACE_KINDS.values())
    role, advice = "action" if is_action else "observation", f"use {', '.join(supported)}"
    if path and not is_action:
        advice = (
            f"remove {path[-1]!r} with a wrapper, such as gymnasium.wrappers.FilterObservation "
            f"or Minigrid's ImgObsWrapper, or {advice}"
        )
    location = f" at {role}{''.join(f'[{key!r}]' for key in path)}" if path else ""
    raise ValueError(
        f"the {role} space {type(space).__name__}{location} is not supported; {advice}"
    )


def build_codec(description: Mapping[str, Any], is_action: bool) -> Any:
    """Return the decoder of an action space, or the encoder of an observation space."""
    try:
        arguments = dict(description)
        kind = SPACE_KINDS[arguments.pop("type")]
        # Checked before the constructor allocates anything of this shape.
        input_count = np.broadcast_to(0, arguments.get("shape", ())).size
        require_size("inputs", input_count or 1, MAX_INPUTS)
        if "parts" in arguments:
            arguments["parts"] = [build_codec(part, is_action) for part in arguments["parts"]]
        codec = (kind.decoder if is_action else kind.encoder)(**arguments)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{description!r:.200} does not describe a space: {error}") from None
    codec.arguments = arguments
    return codec


def require_size(unit: str, count: int, limit: int) -> None:
    """Raise a ValueError unless `count` is from 1 to `limit`."""
    if not 0 < count <= limit:
        raise ValueError(f"the space needs {count:,} {unit}; the limit is from 1 to {limit:,}")
