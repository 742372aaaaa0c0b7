"""Trees evolve on standardized data. This converts data and trees to that scale, and trees back."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..gp_agents.expressions.algebra import (
    Algebra,
    add_terms,
    make_constant_sum,
    make_input_sum,
    scale_sum,
)
from ..gp_agents.expressions.builtin import ADD, MULTIPLY, SUBTRACT
from ..gp_agents.expressions.writing import expand_powers, write_tree
from ..gp_agents.genome.building import make_call, make_constant, make_input, substitute_inputs
from ..gp_agents.genome.trees import Tree
from .dataset import Dataset, compute_mean_and_std

_MIN_STD = 1e-300
_UNCENTERED_RANGE = 0.5, 30
"""A feature gets an uncentered input too if its |mean| / std is in this range. Below it the two
inputs are nearly equal, and above it the uncentered one is nearly constant."""


class ScaledInput(NamedTuple):
    """The value `(x[feature] - center) * factor`."""

    feature: int
    center: float
    factor: float

    def to_tree(self) -> Tree:
        if not self.factor:
            return make_constant(0.0)
        centered = make_call(SUBTRACT, make_input(self.feature), make_constant(self.center))
        return make_call(MULTIPLY, make_constant(self.factor), centered)


class Scaler:
    """`inputs` are the standardized features, followed by some that are scaled but not centered.

    Centering suits additive effects, but hides products and powers, which need the true zero.
    """

    def __init__(self, data: Dataset, standardize: bool = True) -> None:
        self._feature_count, self._standardize = len(data.names), standardize
        self.inputs = [ScaledInput(index, 0.0, 1.0) for index in range(self._feature_count)]
        self.target_center, self.target_scale = 0.0, 1.0
        if not standardize:
            return
        self.target_center, std = compute_mean_and_std(data.target)
        self.target_scale = std or abs(self.target_center) or 1.0
        for index, column in enumerate(data.table.T):
            mean, std = compute_mean_and_std(column)
            self.inputs[index] = ScaledInput(index, mean, 1 / std if std > _MIN_STD else 0.0)
            if _UNCENTERED_RANGE[0] * std < abs(mean) < _UNCENTERED_RANGE[1] * std:
                self.inputs.append(ScaledInput(index, 0.0, 1 / np.hypot(mean, std)))
        self._input_trees = [scaled_input.to_tree() for scaled_input in self.inputs]

    def scale_table(self, table: Array) -> Array:
        features, centers, factors = map(np.array, zip(*self.inputs, strict=True))
        scaled: Array = table[:, features]
        scaled -= centers
        scaled *= factors
        return scaled

    def scale_target(self, target: Array) -> Array:
        return (target - self.target_center) / self.target_scale

    def unscale_tree(self, tree: Tree) -> Tree:
        """Convert a tree on `inputs` to the data's units, without simplifying it."""
        if not self._standardize:
            return tree
        output = substitute_inputs(tree, self._input_trees)
        output = make_call(MULTIPLY, make_constant(self.target_scale), output)
        return make_call(ADD, make_constant(self.target_center), output)

    def scale_tree(self, tree: Tree, ops: Sequence[int]) -> Tree:
        """Convert a tree in the data's units to whichever `inputs` make it shorter."""
        if not self._standardize:
            return tree
        trees = []
        for input_count in (self._feature_count, len(self.inputs)):
            features = [make_constant_sum(0.0)] * self._feature_count
            for index, (feature, center, factor) in enumerate(self.inputs[:input_count]):
                deviation = scale_sum(make_input_sum(index), 1 / factor) if factor else ()
                features[feature] = add_terms(deviation + make_constant_sum(center))
            formula = Algebra(ops=ops).read_tree(tree, features)
            formula = add_terms(formula + make_constant_sum(-self.target_center))
            trees.append(expand_powers(write_tree(scale_sum(formula, 1 / self.target_scale))))
        return min(trees, key=len)
