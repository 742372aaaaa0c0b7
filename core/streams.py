"""Seeds, and the random streams (SplitMix64) that compiled code draws from.

A stream is any record with an unsigned 64-bit `state` field.
"""

import secrets
from enum import IntEnum
from typing import Any

import numpy as np

from .arrays import Array, Record
from .compiler.jit import inlined, kernel
from .compiler.lanes import cast
from .validation import require_integer

MAX_SEED = 2**63 - 1
TEST_SEEDS = range(1_000_000, 1_001_000)
VALIDATION_SEEDS = range(2_000_000, 2_001_000)

_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_DERIVED_BIT = 1 << 62


class Purpose(IntEnum):
    """Domain separator for the streams that are derived from one seed."""

    WORLD = 1
    NEXT_EPISODE = 2
    COPY = 3
    POLICY = 4
    TRAINING = 5
    VARIATION = 6


@inlined
def mix_bits(bits: Any) -> Any:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def derive_key(key: Any, index: Any) -> Any:
    """Return the `index`-th independent key derived from `key`."""
    return mix_bits(mix_bits(cast(key, np.uint64) + _GAMMA) + _GAMMA * cast(index, np.uint64))


@inlined
def draw_bits(stream: Record) -> Any:
    stream.state += _GAMMA
    return mix_bits(stream.state)


@inlined
def draw_integer(stream: Record, count: Any) -> Any:
    """Draw uniformly from `range(count)`, for `count` below 2**32."""
    scaled = (draw_bits(stream) >> np.uint64(32)) * np.uint64(count)
    return cast(scaled >> np.uint64(32), np.int64)


@inlined
def draw_uniform(stream: Record) -> float:
    """Draw uniformly from [0, 1)."""
    return float(draw_bits(stream) >> np.uint64(11)) * 2.0**-53


@inlined
def derive_seed(seed: Any, purpose: Any, index: Any) -> Any:
    """The scalar form of `derive_seeds`, for compiled code."""
    return np.int64(derive_key(derive_key(seed, purpose), index) >> np.uint64(2)) | _DERIVED_BIT


@kernel
def _fill_derived_seeds(seeds: Array, purpose: int, indices: Array, derived: Array) -> None:
    for i in range(len(derived)):
        derived[i] = derive_seed(seeds[i], purpose, indices[i])


def derive_seeds(seeds: Array | int, purpose: Purpose, indices: Array | int = 0) -> Array:
    """Derive seeds of at least 2**62, and so outside TEST_SEEDS and VALIDATION_SEEDS."""
    derived = np.empty(max(np.size(seeds), np.size(indices)), np.int64)
    all_seeds, all_indices = np.empty_like(derived), np.empty_like(derived)
    all_seeds[:], all_indices[:] = seeds, indices
    _fill_derived_seeds(all_seeds, int(purpose), all_indices, derived)
    return derived


def validate_seed(seed: Any) -> int:
    """Return `seed` as an int. For None, draw a random seed of at least 2**62."""
    if seed is None:
        return _DERIVED_BIT | secrets.randbits(62)
    return require_integer("seed", seed, 0, MAX_SEED)


def validate_seeds(seeds: Any) -> Array:
    """Return the sequence `seeds` as an int64 array."""
    array = np.asarray(seeds)
    if array.ndim != 1:
        raise TypeError(f"seeds must be a sequence of integers, not {seeds!r}")
    if array.dtype.kind == "i" and array.min(initial=0) >= 0:
        return array.astype(np.int64)
    return np.array([validate_seed(seed) for seed in seeds], np.int64)


def derive_env_seeds(seed: Any, count: int) -> Array:
    """Return `count` seeds: `seed` itself if it is a sequence, else seeds derived from it."""
    if np.ndim(seed) == 0:
        return derive_seeds(validate_seed(seed), Purpose.COPY, np.arange(count))
    if len(seed) != count:
        raise ValueError(f"got {len(seed)} seeds for {count} envs")
    return validate_seeds(seed)
