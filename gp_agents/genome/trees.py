"""Trees as flat arrays of nodes in prefix order, and the primitives that they are made of."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...core.arrays import Array
from ...core.compiler.jit import helper, inlined, kernel
from ...core.validation import require_integer

NODE = np.dtype(
    [
        ("op", np.int16),
        ("arity", np.int16),
        ("length", np.int32),  # of the subtree that starts here
        ("value", np.float64),  # a constant's value, or an input's index
    ],
    align=True,
)
CONSTANT, INPUT, FIRST_OPERATOR = 0, 1, 2
MAX_NODES = 100_000
MAX_MEMBERS = 1024

Tree: TypeAlias = Array
Member: TypeAlias = dict[str, Tree]
Team: TypeAlias = list[Member]


class Operator(NamedTuple):
    name: str
    op: int
    arity: int


class Primitives:
    """The nodes that a kind of tree may hold: `operators`, named `inputs` and `constants`."""

    def __init__(
        self, operators: Iterable[Operator], inputs: Sequence[str] = (), constants: bool = False
    ) -> None:
        self.operators: dict[int, Operator] = {}
        for operator in operators:
            require_integer(f"the op of {operator.name}", operator.op, FIRST_OPERATOR, 2**15 - 1)
            require_integer(f"the arity of {operator.name}", operator.arity, 0, 2**15 - 1)
            if self.operators.setdefault(operator.op, operator) != operator:
                raise ValueError(f"{operator.name} has the same op as another operator")
        self.inputs = tuple(inputs)
        self.constants = constants
        nodes = [(op, arity, 1, 0.0) for _, op, arity in self.operators.values()]
        nodes += [(INPUT, 0, 1, index) for index in range(len(self.inputs))]
        prototypes = np.array(nodes, NODE)
        self.functions = prototypes[prototypes["arity"] > 0]
        self.terminals = prototypes[prototypes["arity"] == 0]

    def __repr__(self) -> str:
        counts = f"{len(self.functions)} functions, {len(self.terminals)} terminals"
        return f"<Primitives: {counts}{', constants' if self.constants else ''}>"


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees in one array: tree `i` is `nodes[starts[i] : starts[i + 1]]`.

    Attributes:
        nodes: The nodes of all trees, each tree in prefix order.
        starts: The offset of each tree in `nodes`, followed by `len(nodes)`.
    """

    nodes: Array
    starts: Array

    @classmethod
    def from_trees(cls, trees: Sequence[Tree]) -> "Forest":
        return cls(join_nodes(trees), compute_starts([len(tree) for tree in trees]))

    @classmethod
    def from_teams(cls, teams: Iterable[Team], names: Sequence[str]) -> "Forest":
        return cls.from_trees([member[name] for team in teams for member in team for name in names])

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: int) -> Tree:
        return self.nodes[self.starts[index] : self.starts[index + 1]]

    def __iter__(self) -> Iterator[Tree]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"<Forest: {len(self):,} trees, {len(self.nodes):,} nodes>"

    @property
    def sizes(self) -> Array:
        return self.starts[1:] - self.starts[:-1]

    def take(self, indices: Array) -> "Forest":
        """Return copies of the trees at `indices`, in that order."""
        offsets = self.starts[:-1][indices].ravel()
        starts = compute_starts(self.starts[1:][indices].ravel() - offsets)
        nodes = np.empty(starts[-1], NODE)
        _gather_trees(self.nodes, offsets, nodes, starts)
        return Forest(nodes, starts)

    def concatenate(self, other: "Forest") -> "Forest":
        starts = np.concatenate([self.starts, other.starts[1:] + self.starts[-1]])
        return Forest(join_nodes([self.nodes, other.nodes]), starts)

    def team(self, names: Sequence[str]) -> Team:
        """Return copies of the trees, grouped into members.

        Args:
            names: The names of one member's trees, as in `Task.tree_names`.

        Returns:
            A dict of trees by name for each `len(names)` consecutive trees.
        """
        return [
            {name: self[first + slot].copy() for slot, name in enumerate(names)}
            for first in range(0, len(self), len(names))
        ]


def compute_starts(sizes: Any) -> Array:
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=starts[1:], dtype=np.int64)
    return starts


def join_nodes(parts: Sequence[Array]) -> Array:
    # NumPy copies structured arrays field by field, which is many times slower than bytes.
    return np.frombuffer(bytearray().join([part.view(np.uint8).data for part in parts]), NODE)


@inlined
def copy_nodes(source: Array, out: Array) -> None:
    for i in range(len(source)):
        out[i] = source[i]


@partial(helper, inline="always")  # without reference counts, a real call cannot return a view
def get_subtree(tree: Array, index: Any) -> Array:
    return tree[index : index + tree[index].length]


@kernel
def _gather_trees(nodes: Array, offsets: Array, out: Array, starts: Array) -> None:
    for i in range(len(offsets)):
        copy_nodes(nodes[offsets[i] : offsets[i] + starts[i + 1] - starts[i]], out[starts[i] :])


@kernel
def measure_lengths(nodes: Array) -> bool:
    """Fill in subtree lengths from arities; false if some function lacks a child."""
    for i in range(len(nodes) - 1, -1, -1):
        length = 1
        for _ in range(nodes[i].arity):
            if i + length >= len(nodes):
                return False
            length += nodes[i + length].length
        nodes[i].length = length
    return True


@helper
def compute_height(tree: Array, ends: Array) -> int:
    """Return the edge count of the longest path from the root. `ends` is a scratch buffer."""
    depth, max_depth = 0, 0
    for i in range(len(tree)):
        while depth and ends[depth - 1] == i:
            depth -= 1
        max_depth = max(max_depth, depth)
        ends[depth] = i + tree[i].length
        depth += 1
    return max_depth


@kernel
def _compute_height(tree: Array, ends: Array) -> int:
    return compute_height(tree, ends)


def measure_depth(tree: Tree) -> int:
    """Return the edge count of the longest path from the root: 0 for a single terminal."""
    return _compute_height(tree, np.empty(len(tree), np.int64))


def list_child_indices(tree: Tree, index: int) -> list[int]:
    """Return the indices of the children of the node at `index`."""
    indices, child = [], index + 1
    for _ in range(tree["arity"][index]):
        indices.append(child)
        child += int(tree["length"][child])
    return indices
