"""The inputs of `gymnasium.spaces.flatten`, which has a 0 or 1 for each discrete value."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from ....core.arrays import Array
from .base import MAX_INPUTS, ObservationEncoder, require_size


class OneHotInputs(ObservationEncoder):
    """Expands the discrete inputs of another encoder."""

    def __init__(self, encoder: ObservationEncoder) -> None:
        self.encoder, self.keys, self.arguments = encoder, encoder.keys, {"encoder": encoder}
        self.options = np.concatenate([values or [np.nan] for values in encoder.value_ranges])
        self.columns = np.repeat(np.arange(encoder.size), _list_flat_sizes(encoder))
        self.size, self.is_continuous = len(self.options), np.isnan(self.options)

    def encode(self, observations: Sequence[Any]) -> Array:
        return self.expand(self.encoder.encode(observations))

    def expand(self, inputs: Array) -> Array:
        """Convert rows of the inner encoder's `inputs`."""
        repeated = inputs[:, self.columns]
        return np.where(self.is_continuous, repeated, repeated == self.options)

    def split_batch(self, batch: Any) -> Sequence[Any] | None:
        return self.encoder.split_batch(batch)


def _list_flat_sizes(encoder: ObservationEncoder) -> list[int]:
    return [len(values) if values else 1 for values in encoder.value_ranges]


def list_flat_offsets(encoder: ObservationEncoder) -> list[int]:
    """Return the index at which each input of `encoder` starts in `spaces.flatten`'s result."""
    return list(accumulate(_list_flat_sizes(encoder)[:-1], initial=0))


def make_flat_encoder(encoder: ObservationEncoder) -> ObservationEncoder:
    """Return the encoder that equals `spaces.flatten` on the space of `encoder`."""
    require_size("inputs", sum(_list_flat_sizes(encoder)), MAX_INPUTS)
    return OneHotInputs(encoder) if any(encoder.value_ranges) else encoder
