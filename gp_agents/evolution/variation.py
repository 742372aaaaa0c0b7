"""Creating and breeding populations.

An individual is `members` members of `width` trees each, contiguous in the forest.
"""

from enum import IntEnum
from typing import Any

import numpy as np

from ...core.arrays import Array, Record
from ...core.compiler.jit import inlined, kernel
from ...core.streams import derive_key, draw_integer, draw_uniform
from ..genome.operators import (
    PARAMETERS,
    MutationKind,
    cross_subtrees,
    grow_tree,
    mutate_tree,
    perturb_constants,
)
from ..genome.trees import MAX_NODES, NODE, Forest, Primitives, copy_nodes, get_subtree, join_nodes
from .custom_operators import CustomOperators
from .setting_groups import VariationSettings

UNMATED = -1
_NO_DONORS = np.empty(0, np.int64)


class _TeamCrossover(IntEnum):
    CORRESPONDING = 0
    ONE = 1
    RANDOM = 2
    MASK = 3


@inlined
def _choose_mate(parameters: Record, style: Any, member: Any, members: Any, is_first: bool) -> Any:
    """Return the other parent's member that `member` crosses with, or UNMATED."""
    first, second = draw_integer(parameters, members), draw_integer(parameters, members)
    if style == _TeamCrossover.CORRESPONDING.value:
        return member
    if style == _TeamCrossover.ONE.value:
        return member if member == first else UNMATED
    if style == _TeamCrossover.RANDOM.value:
        recipient, donor = (first, second) if is_first else (second, first)
        return donor if member == recipient else UNMATED
    return member if derive_key(parameters.state, member) & np.uint64(1) else UNMATED


@kernel
def _grow_trees(
    parameter_array: Array,
    seed: int,
    functions: Array,
    terminals: Array,
    depth: int,
    ramped: bool,
    out: Array,
    starts: Array,
    first: int,
    scratch: Array,
) -> int:
    """Grow trees from index `first` until `out` might overflow, and return the next index."""
    parameters = parameter_array[0]
    for tree in range(first, len(starts) - 1):
        buffer = out[starts[tree] : starts[tree] + parameters.max_nodes]
        if len(buffer) < parameters.max_nodes:
            return tree
        parameters.state = derive_key(seed, tree)
        limit = 1 + draw_integer(parameters, depth) if ramped else depth
        full = ramped and draw_uniform(parameters) < 0.5
        probability = 1.0 if full else parameters.function_probability
        length = grow_tree(parameters, functions, terminals, limit, probability, buffer, scratch)
        starts[tree + 1] = starts[tree] + length
    return len(starts) - 1


@kernel
def _breed(
    parameter_array: Array,
    seed: int,
    nodes: Array,
    roots: Array,
    couples: Array,
    donors: Array,
    style: int,
    kinds: Array,
    functions: Array,
    terminals: Array,
    out: Array,
    starts: Array,
    first: int,
    temporaries: Array,
    scratch: Array,
) -> int:
    """Like `_grow_trees`, for offspring. `roots` is indexed by individual, member and tree.

    A row of `couples` holds a child's parent, its mate, its index among the mated children, and
    whether it may mutate. If `donors` is not empty, nothing is crossed: each tree that would be
    gets its donor's root recorded there.
    """
    parameters, (_, members, width) = parameter_array[0], roots.shape
    for index in range(first, len(starts) - 1):
        buffer = out[starts[index] :]
        if len(buffer) < parameters.max_nodes:
            return index
        child, tree_offset = divmod(index, members * width)
        member, slot = divmod(tree_offset, width)
        parent, other, mated_index = couples[child, 0], couples[child, 1], couples[child, 2]
        tree, length = get_subtree(nodes, roots[parent, member, slot]), 0
        # Siblings share a random stream for crossover, and have separate ones for mutation.
        parameters.state = key = derive_key(seed, 2 * (mated_index // 2))
        if other != UNMATED and draw_uniform(parameters) < parameters.crossover_rate:
            is_first = mated_index % 2 == 0
            mate = _choose_mate(parameters, style, member, members, is_first)
            parameters.state = derive_key(key, member + mate)
            if mate != UNMATED and slot == draw_integer(parameters, width):
                donor = get_subtree(nodes, roots[other, mate, slot])
                if len(donors):
                    donors[index] = roots[other, mate, slot]
                else:
                    length = cross_subtrees(parameters, tree, donor, is_first, buffer, scratch)
        parameters.state = key = derive_key(seed, 2 * mated_index + 1)
        mutates = couples[child, 3] != 0 and draw_uniform(parameters) < parameters.mutation_rate
        if mutates and tree_offset == draw_integer(parameters, members * width):
            if length:
                copy_nodes(buffer[:length], temporaries[0])
                tree = temporaries[0, :length]
            length = mutate_tree(
                parameters, kinds, tree, functions, terminals, buffer, temporaries[1], scratch
            )
        if not length:
            copy_nodes(tree, buffer)
            length = len(tree)
        if other != UNMATED and parameters.constant_rate:
            parameters.state = derive_key(key, tree_offset)
            perturb_constants(parameters, buffer[:length])
        starts[index + 1] = starts[index] + length
    return len(starts) - 1


class Breeder:
    """Makes populations whose individuals are `members` members of `width` trees each."""

    def __init__(
        self, settings: VariationSettings, primitives: Primitives, members: int, width: int
    ) -> None:
        if not len(primitives.terminals) and not primitives.constants:
            raise ValueError("the primitives include no terminal")
        self._settings, self._shape = settings, (members, width)
        self._primitives = primitives.functions, primitives.terminals
        self._parameters = np.zeros(1, PARAMETERS)
        for name in PARAMETERS.names or ():
            self._parameters[name] = getattr(settings, name, 0)
        self._parameters["max_depth"] = self._max_depth = settings.max_depth or MAX_NODES
        self._parameters["constant_share"] *= primitives.constants
        built_in = [name for name in settings.mutations if isinstance(name, str)]
        self._kinds = np.array([MutationKind[name.upper()] for name in built_in], np.int64)
        self._custom = CustomOperators(settings, primitives)
        capacity = settings.max_nodes + int(primitives.functions["arity"].max(initial=0))
        self._temporaries = np.empty((2, capacity), NODE)
        self._scratch = np.empty(capacity, np.int64)

    def create_population(self, count: int, seed: int) -> Forest:
        settings = self._settings
        ramped = settings.initialisation == "ramped"
        if ramped and not settings.initial_depth:
            raise ValueError("ramped initialisation needs an initial_depth of 1 or more")
        depth = min(settings.initial_depth or MAX_NODES, self._max_depth)

        def grow_trees(out: Array, starts: Array, first: int) -> int:
            inputs = self._parameters, seed, *self._primitives, depth, ramped
            return _grow_trees(*inputs, out, starts, first, self._scratch)

        return self._fill_forest(grow_trees, count, 16 * count)

    def breed_offspring(
        self, population: Forest, parents: Array, mates: Array, seed: int
    ) -> Forest:
        """Return a child of each of `parents`. If its mate is UNMATED, the child is a copy.

        Two adjacent parents that are each other's mates swap subtrees, if the first has an even
        index among the mated parents.
        """
        settings, parameters, may_mutate = self._settings, self._parameters, mates != UNMATED
        custom_mutations: dict[int, Any] = {}
        if callable(settings.crossover):
            population = self._apply_custom_crossover(population, parents, mates, seed)
            parents, parameters = np.arange(len(parents)), self._zero_rate("crossover_rate")
        if len(self._kinds) < len(settings.mutations):
            rng, width = np.random.default_rng([seed, 1]), self._shape[0] * self._shape[1]
            for child in np.flatnonzero(may_mutate).tolist():
                if callable(mutation := settings.mutations[rng.integers(len(settings.mutations))]):
                    may_mutate[child] = False
                    if rng.random() < settings.mutation_rate:
                        custom_mutations[child * width + int(rng.integers(width))] = mutation
        children = self._run_breed_kernel(parameters, population, parents, mates, may_mutate, seed)
        if custom_mutations:
            return self._custom.apply_mutations(children, custom_mutations, rng)
        return children

    def _zero_rate(self, name: str) -> Array:
        parameters = self._parameters.copy()
        parameters[name] = 0
        return parameters

    def _apply_custom_crossover(
        self, trees: Forest, parents: Array, mates: Array, seed: int
    ) -> Forest:
        """Compiled code chooses which trees cross, and the user's function crosses them."""
        roots = np.full(len(parents) * self._shape[0] * self._shape[1], -1)
        unmutated, parameters = np.zeros(len(parents), bool), self._zero_rate("constant_rate")
        copies = self._run_breed_kernel(parameters, trees, parents, mates, unmutated, seed, roots)
        tree_indices = np.searchsorted(trees.starts, roots)
        donors = {i: trees[tree_indices[i]] for i in np.flatnonzero(roots >= 0).tolist()}
        return self._custom.apply_crossover(copies, donors, np.random.default_rng([seed, 0]))

    def _run_breed_kernel(
        self,
        parameters: Array,
        population: Forest,
        parents: Array,
        mates: Array,
        may_mutate: Array,
        seed: int,
        donors: Array = _NO_DONORS,
    ) -> Forest:
        roots = population.starts[:-1].reshape(-1, *self._shape)
        couples = np.stack([parents, mates, np.cumsum(mates != UNMATED) - 1, may_mutate], axis=1)
        style = int(_TeamCrossover[self._settings.team_crossover.upper()])
        inputs = population.nodes, roots, couples, donors, style, self._kinds, *self._primitives

        def breed(out: Array, starts: Array, first: int) -> int:
            return _breed(
                parameters, seed, *inputs, out, starts, first, self._temporaries, self._scratch
            )

        inherited = population.sizes.reshape(len(roots), -1)[parents].sum()
        return self._fill_forest(breed, len(parents), int(inherited * 1.2))

    def _fill_forest(self, fill: Any, individuals: int, expected_nodes: int) -> Forest:
        """Call `fill` with a doubling buffer until it finishes, as kernels cannot allocate."""
        count = individuals * self._shape[0] * self._shape[1]
        starts = np.zeros(count + 1, np.int64)
        out, done = np.empty(expected_nodes + self._settings.max_nodes, NODE), 0
        while (done := fill(out, starts, done)) < count:
            out = join_nodes([out, out])
        return Forest(out[: starts[-1]], starts)
