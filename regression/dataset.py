"""The training rows: validated, deduplicated and shuffled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..core.arrays import Array
from ..core.compiler.rows import to_row_blocks
from ..core.validation import require_finite_array

_MAX_VALUE, _MIN_RANGE = 1e300, 1e-290
_TAIL_ROWS = 10
_PROBE_COUNT, _EXTREME_PROBE_COUNT = 2000, 200
_PROBE_STEP_RANGE = -0.5, 1.0
"""A probe is `a + step * (a - b)` for training rows `a` and `b`."""
_MAX_PROBE_SHRINKAGE = 3
"""In a probe, a feature of constant sign may be this many times closer to zero than in any row."""


def compute_mean_and_std(values: Array, weights: Array | None = None) -> tuple[float, float]:
    """Return the mean and standard deviation, even if the squares overflow or underflow."""
    if values.min() == values.max():
        return float(values[0]), 0.0
    peak = np.abs(values).max()
    mean = np.average(values / peak, weights=weights)
    return peak * mean, peak * math.sqrt(np.average((values / peak - mean) ** 2, weights=weights))


def estimate_range(column: Array) -> tuple[float, float]:
    """Return the observed range, extended at each end by the span of its outermost rows."""
    rank = min(_TAIL_ROWS, (len(column) - 1) // 2)
    low, high = np.partition(column, [rank, -1 - rank])[[rank, -1 - rank]]
    return 2 * column.min() - low, 2 * column.max() - high


def compute_quantile_cuts(column: Array, cut_count: int) -> tuple[float, ...]:
    """Return cuts, each midway between two values, that split the rows as evenly as possible."""
    values, counts = np.unique(column, return_counts=True)
    if len(values) == 1:
        return (-_MAX_VALUE,) * cut_count
    ranks = len(column) * np.arange(1, cut_count + 1) / (cut_count + 1)
    below = np.minimum(np.searchsorted(counts.cumsum(), ranks), len(values) - 2)
    return tuple(((values[below] + values[below + 1]) / 2).tolist())


def _validate_scale(label: str, low: float, high: float) -> None:
    if max(high, -low) > _MAX_VALUE:
        raise ValueError(f"{label} holds a value beyond the limit of ±{_MAX_VALUE:g}")
    if 0 < (scale := high - low or abs(high)) < _MIN_RANGE:
        raise ValueError(f"{label} has a scale of {scale:.3g}, below the limit of {_MIN_RANGE:g}")


def _validate_weights(weights: Any, row_count: int) -> Array:
    array = require_finite_array("sample_weight", 1.0 if weights is None else weights)
    if array.shape not in ((), (row_count,)):
        raise ValueError(f"sample_weight has shape {array.shape}, but there are {row_count} rows")
    if (array < 0).any():
        raise ValueError(f"sample_weight holds a negative weight, {array.min():g}")
    if not array.any():
        raise ValueError("sample_weight is zero for all rows; at least one weight must be positive")
    return np.broadcast_to(array, row_count)


def _deduplicate_rows(table: Array, target: Array, weights: Array) -> tuple[Array, Array]:
    """Return the index and total weight of each distinct row, ordered by the rows' values."""
    digests = np.zeros(len(table), np.uint64)
    for column in table.T:
        digests = (digests ^ (column + 0.0).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        digests ^= digests >> np.uint64(29)
    order = np.lexsort((digests, target))
    order = order[weights[order] > 0]
    differs = (np.diff(digests[order]) != 0) | (np.diff(target[order]) != 0)
    group_starts = np.flatnonzero(np.append(True, differs))
    return order[group_starts], np.add.reduceat(weights[order], group_starts)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Distinct rows in random order. A repeated row is one row with a larger weight."""

    names: Sequence[str]
    table: Array
    target: Array
    weights: Array
    observation_counts: Array
    """The number of independent observations that each row represents."""
    seed: int

    @classmethod
    def from_arrays(
        cls, table: Array, target: Any, weights: Any, names: Sequence[str], seed: int, max_rows: int
    ) -> Self:
        target = require_finite_array("y", target)
        _validate_scale("y", target.min(), target.max())
        for name, low, high in zip(names, table.min(axis=0), table.max(axis=0), strict=True):
            _validate_scale(f"the column {name!r} of X", low, high)
        if len(set(names)) < len(names):
            raise ValueError("two features have the same name")
        rows, totals = _deduplicate_rows(table, target, _validate_weights(weights, len(table)))
        order = np.random.default_rng(seed).permutation(len(rows))[:max_rows]
        table, target, totals = table[rows[order]], target[rows[order]], totals[order]
        # Repeats are independent observations only if every feature is discrete. Otherwise they
        # are copies, which add no information.
        are_counts = (totals % 1 == 0).all() and totals.min() < totals.max() < 2**53
        is_discrete = are_counts and all(2 * len(np.unique(x)) <= len(table) for x in table.T)
        observation_counts = totals if is_discrete else np.ones(len(table))
        return cls(names, table, target, totals / totals.max(), observation_counts, seed)

    def __len__(self) -> int:
        return len(self.target)

    def take_rows(self, row_count: int) -> Self:
        """Return the first `row_count` rows, which are a random sample."""
        if row_count >= len(self):
            return self
        arrays = ("table", "target", "weights", "observation_counts")
        return replace(self, **{name: getattr(self, name)[:row_count] for name in arrays})

    @cached_property
    def effective_rows(self) -> float:
        """Kish's effective sample size."""
        return float(self.weights.sum() ** 2 / (self.weights**2 / self.observation_counts).sum())

    @cached_property
    def target_std(self) -> float:
        return compute_mean_and_std(self.target, self.weights)[1]

    @cached_property
    def blocks(self) -> Array:
        return to_row_blocks(self.table)

    @cached_property
    def positive_features(self) -> frozenset[int]:
        return frozenset(np.flatnonzero(self.table.min(axis=0) > 0).tolist())

    @cached_property
    def probes(self) -> Array:
        """Synthetic rows between and slightly beyond the training rows.

        Each lies on the line through two training rows, which preserves correlations.
        """
        table, rng = self.table, np.random.default_rng(self.seed)
        first, second = rng.integers(len(self), size=(2, _PROBE_COUNT))
        extremes = np.concatenate([table.argmin(axis=0), table.argmax(axis=0)])
        first[:_EXTREME_PROBE_COUNT] = np.resize(extremes, _EXTREME_PROBE_COUNT)
        steps = rng.uniform(*_PROBE_STEP_RANGE, (_PROBE_COUNT, 1))
        rows = table[first] + steps * (table[first] - table[second])
        low, high = np.array([estimate_range(column) for column in table.T]).T
        minima, maxima = table.min(axis=0), table.max(axis=0)
        low = np.where(minima > 0, np.maximum(low, minima / _MAX_PROBE_SHRINKAGE), low)
        high = np.where(maxima < 0, np.minimum(high, maxima / _MAX_PROBE_SHRINKAGE), high)
        probes: Array = rows.clip(low, high)
        return probes

    @cached_property
    def probe_blocks(self) -> Array:
        return to_row_blocks(self.probes)
