"""Applying custom crossover and mutations, which are Python functions of `Node`s."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.serialization import get_function_name
from ..genome.nodes import Node, PrimitiveSet, to_node, to_tree
from ..genome.operators import MAX_VARIATION_ATTEMPTS
from ..genome.trees import NODE, Forest, Primitives, Tree, measure_depth
from .setting_groups import VariationSettings


class CustomOperators:
    def __init__(self, settings: VariationSettings, primitives: Primitives) -> None:
        self._settings, self._primitives = settings, primitives
        self._primitive_set = PrimitiveSet(
            primitives, settings.constant_share, settings.constant_range
        )

    def apply_crossover(self, trees: Forest, donors: Mapping[int, Tree], rng: Any) -> Forest:
        """Return `trees`, with the tree at each key of `donors` crossed with that donor."""
        crossover = self._settings.crossover
        assert callable(crossover)
        convert = self._make_converter()
        results = {
            index: self._call_operator(crossover, convert(trees[index]), convert(donor), rng)
            for index, donor in donors.items()
        }
        return _merge_results(trees, results)

    def apply_mutations(self, trees: Forest, mutations: Mapping[int, Any], rng: Any) -> Forest:
        """Return `trees`, with the tree at each key of `mutations` changed by that function."""
        convert = self._make_converter()
        results = {
            index: self._call_operator(mutation, convert(trees[index]), self._primitive_set, rng)
            for index, mutation in mutations.items()
        }
        return _merge_results(trees, results)

    def _make_converter(self) -> Callable[[Tree], Node]:
        """Return a memoized `to_node`, because a good parent is selected many times."""
        convert = cache(lambda data: to_node(np.frombuffer(data, NODE), self._primitives))
        return lambda tree: convert(tree.tobytes())

    def _call_operator(
        self, operator: Callable[..., Node], node: Node, *arguments: Any
    ) -> Tree | None:
        """Retry `operator` until its result is within the size limits, or return None."""
        name = get_function_name(operator)
        for _ in range(MAX_VARIATION_ATTEMPTS):
            try:
                result = operator(node, *arguments)
            except Exception as error:
                error.add_note(f"Raised by your operator {name}, on the tree {node!s:.200}")
                raise
            if not isinstance(result, Node):
                raise TypeError(f"your operator {name} must return one Node, not {result!r:.60}")
            if len(result) > self._settings.max_nodes:
                continue
            try:
                new = to_tree(result, self._primitives)
            except ValueError as error:
                raise ValueError(
                    f"your operator {name} returned {result!s:.200}: {error}"
                ) from None
            too_deep = 0 < self._settings.max_depth < measure_depth(new)
            if len(new) <= self._settings.max_nodes and not too_deep:
                return new
        return None


def _merge_results(trees: Forest, results: Mapping[int, Tree | None]) -> Forest:
    new_trees = {index: tree for index, tree in results.items() if tree is not None}
    return replace_trees(
        trees, np.array(list(new_trees), int), Forest.from_trees(list(new_trees.values()))
    )


def replace_trees(trees: Forest, indices: Array, replacements: Forest) -> Forest:
    """Return a copy of `trees` in which the tree at `indices[i]` is `replacements[i]`."""
    sources = np.arange(len(trees))
    sources[indices] = len(trees) + np.arange(len(indices))
    return trees.concatenate(replacements).take(sources)
