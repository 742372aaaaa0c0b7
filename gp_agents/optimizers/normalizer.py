"""A change of variables that puts all of a team's constants on one scale."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array

_MAX_RANGE_TO_SCALE_RATIO = 20
"""Without this bound, an input that is almost always 0 would get very large weights."""


@dataclass(frozen=True, eq=False)
class Normalizer:
    """Running statistics of each constant's derivative.

    The derivative of `b + w * x` by `w` is `x`. So a gene of 1 adds `1 / std(x)` to `w` and
    subtracts `mean(x) / std(x)` from `b`, as if the tree read standardized inputs.
    """

    count: Array
    mean: Array
    variance: Array
    low: Array
    high: Array

    @classmethod
    def from_size(cls, constant_count: int) -> "Normalizer":
        zeros = np.zeros(constant_count)
        return cls(zeros, zeros, zeros, zeros + np.inf, zeros - np.inf)

    def add_rows(self, jacobian: Array, mask: Array, row_weight: float) -> "Normalizer":
        """Return the statistics with the entries of `jacobian` where `mask` is true."""
        count = self.count + row_weight * mask.sum(0)
        old_weight = self.count / np.maximum(count, 1)
        weights = row_weight * mask / np.maximum(count, 1)
        mean = old_weight * self.mean + (weights * jacobian).sum(0)
        variance = old_weight * (self.variance + (self.mean - mean) ** 2)
        variance += (weights * (jacobian - mean) ** 2).sum(0)
        low = np.minimum(self.low, jacobian.min(0, where=mask, initial=np.inf))
        high = np.maximum(self.high, jacobian.max(0, where=mask, initial=-np.inf))
        return Normalizer(count, mean, variance, low, high)

    @property
    def _scale(self) -> Array:
        min_scale = (self.high - self.low) / _MAX_RANGE_TO_SCALE_RATIO
        scale: Array = np.maximum(np.sqrt(self.variance), min_scale)
        return scale

    @property
    def _is_constant(self) -> Array:
        return self._scale <= 1e-6 * np.abs(self.mean)

    @property
    def is_bias(self) -> Array:
        """Whether each constant shifts its tree's output equally for all inputs, as `b` does."""
        is_bias: Array = self._is_constant & (self.mean != 0)
        return is_bias

    def to_deltas(self, genes: Array, trees: Array) -> Array:
        """Convert rows of `genes` to changes of the constants, which belong to `trees`."""
        scale, is_constant, is_bias = self._scale, self._is_constant, self.is_bias
        deltas = np.empty_like(genes)
        for tree in np.unique(trees):
            columns = np.flatnonzero(trees == tree)
            biases, mean = columns[is_bias[columns]], self.mean[columns]
            is_centered = ~is_constant[columns] & bool(len(biases))
            units = np.where(is_centered, scale[columns], np.hypot(scale[columns], mean))
            deltas[:, columns] = genes[:, columns] / np.where(units > 0, units, 1)
            if len(biases):
                mean_shift = deltas[:, columns] @ (mean * is_centered)
                deltas[:, biases[0]] -= mean_shift / self.mean[biases[0]]
        return deltas
