"""Beyer and Sendhoff's MA-ES: a form of CMA-ES that needs no eigendecomposition.

The CMA-ES libraries save their state only as a pickle, which a checkpoint must not contain.
"""

import math
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array

_DECAY_RATE = 0.8
_MAX_MATRIX_SIZE = 300
"""With more genes, the covariance cannot be learned within a run, and only `step_size` adapts."""


@dataclass(eq=False)
class MatrixAdaptation:
    """Candidates are `mean + step_size * matrix @ noise`, for standard normal `noise`."""

    mean: Array
    step_size: float
    path: Array
    """The evolution path. It is long if recent updates agree, and then `step_size` grows."""
    matrix: Array
    """Empty, which stands for the identity, if there are over `_MAX_MATRIX_SIZE` genes."""

    @classmethod
    def from_scales(cls, scales: Array, step_size: float) -> "MatrixAdaptation":
        """Start at the origin, with `scales` on the diagonal of `matrix`."""
        matrix = np.diag(scales) if len(scales) <= _MAX_MATRIX_SIZE else np.eye(0)
        return cls(np.zeros(len(scales)), step_size, np.zeros(len(scales)), matrix)

    def ask(self, noise: Array) -> Array:
        """Return a candidate for each row of `noise`."""
        directions = noise @ self.matrix.T if self.matrix.size else noise
        candidates: Array = self.mean + self.step_size * directions
        return candidates

    def tell(self, noise: Array, errors: Array) -> None:
        """Update the distribution with the `errors` of the candidates `ask(noise)`."""
        size, step_size = len(self.mean), self.step_size
        # With larger steps the outputs saturate, and candidates carry no information on the mean.
        max_step_size = max(1.0, float(np.sqrt(np.mean(self.mean**2))) / 8)
        if errors.min() == errors.max():  # a plateau
            self.step_size = min(2 * step_size, max_step_size)
            return
        weights = _compute_rank_weights(errors)
        mean, mu_effective = weights @ self.ask(noise), 1 / (weights @ weights)
        path_rate = (mu_effective + 2) / (size + mu_effective + 5)
        self.path = (1 - path_rate) * self.path
        self.path += math.sqrt(path_rate * (2 - path_rate) * mu_effective) * (weights @ noise)
        excess = math.sqrt(self.path @ self.path / (size - 0.5)) - 1  # over a random walk's length
        growth = math.exp(min(1.0, path_rate / (1 + path_rate) * excess))
        self.step_size = min(step_size * growth, max_step_size)
        # Weight decay keeps irrelevant genes from drifting. It is bounded in the coordinates of
        # `noise`, so that it cannot move the mean out of a narrow valley.
        max_decay = step_size * _DECAY_RATE / max(size, 10)
        if not self.matrix.size:
            self.mean = mean - np.clip(mean, -max_decay, max_decay)
            return
        rank_one_rate = 2 / ((size + 1.3) ** 2 + mu_effective)
        rank_mu_rate = 2 * (mu_effective - 2 + 1 / mu_effective) / ((size + 2) ** 2 + mu_effective)
        identity = np.eye(size)
        update = rank_one_rate * (np.outer(self.path, self.path) - identity)
        update += min(1 - rank_one_rate, rank_mu_rate) * ((noise.T * weights) @ noise - identity)
        self.matrix = matrix = self.matrix @ (identity + update / 2)
        self.mean = mean - matrix @ np.clip(np.linalg.solve(matrix, mean), -max_decay, max_decay)


def _compute_rank_weights(errors: Array) -> Array:
    """Return decreasing weights for the better half, with sum 1. Tied candidates share theirs."""
    by_rank = np.maximum(0, np.log((len(errors) + 1) / 2 / np.arange(1, len(errors) + 1)))
    _, groups, group_sizes = np.unique(errors, return_inverse=True, return_counts=True)
    totals = np.add.reduceat(by_rank, np.cumsum(group_sizes) - group_sizes)
    weights: Array = (totals / group_sizes)[groups] / by_rank.sum()
    return weights
