"""Optimal Brain Surgeon (Hassibi and Stork): the cost of fixing a constant, to second order."""

import numpy as np

from ...core.arrays import Array

_MIN_VARIANCE = 1e-30


class QuadraticModel:
    """A loss that is quadratic in some constants, with its minimum at `values`.

    `inverse_hessian` is the inverse for the scaled constants `values * scales`, in which the
    Hessian has a unit diagonal and so is well conditioned. Both arrays are updated in place.
    """

    def __init__(self, values: Array, scales: Array, inverse_hessian: Array) -> None:
        self.values, self._scales, self._inverse = values, scales, inverse_hessian
        self.is_free = np.ones(len(values), bool)

    @property
    def deviations(self) -> Array:
        """The change of each constant that adds 1 to the loss, once the others have adapted."""
        deviations: Array = np.sqrt(self._inverse.diagonal().clip(_MIN_VARIANCE)) / self._scales
        return deviations

    def fix_constant(self, index: int, value: float) -> None:
        """Set constant `index` to `value`, and move the free constants to the new minimum."""
        column = self._inverse[index].copy()
        coupling = self.is_free * column / max(column[index], _MIN_VARIANCE)
        shift = (value - self.values[index]) * self._scales[index]
        self.values += coupling * shift / self._scales
        self._inverse -= np.outer(coupling, column)
        self.values[index], self.is_free[index] = value, False
