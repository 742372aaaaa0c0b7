"""Trees as ordinary Python objects, for users' own operators."""

from collections.abc import Iterator
from numbers import Real

import numpy as np

from .building import fold_tree
from .syntax import assemble_tree, get_node_label, join_labels, list_node_labels
from .trees import Primitives, Tree


class Node:
    """An immutable tree: `Node("+", Node("x"), Node(2.5))`.

    Subtrees are indexed in prefix order, as they are printed: `tree[0]` is the whole tree, and
    `len(tree)` is the node count.

    Args:
        label: A primitive's name, or a constant's value.
        *children: The arguments of the primitive.

    Raises:
        TypeError: `label` is neither a string nor a number, or a child is not a `Node`.
    """

    def __init__(self, label: str | float, *children: "Node") -> None:
        if not isinstance(label, str) and not isinstance(label, Real):
            raise TypeError(f"a Node's label is a name or a number, not {label!r:.60}")
        self._label = str(label) if isinstance(label, str) else float(label)
        self._children = children
        self._size: int = 1
        self._depth: int = 0
        for child in children:
            if not isinstance(child, Node):
                raise TypeError(f"a Node's children are Nodes, not {child!r:.60}")
            self._size += child._size
            self._depth = max(self._depth, child._depth + 1)

    @property
    def label(self) -> str | float:
        """The root's name, or its value if it is a constant."""
        return self._label

    @property
    def children(self) -> tuple["Node", ...]:
        """The root's arguments; none for a terminal."""
        return self._children

    @property
    def depth(self) -> int:
        """Edges on the longest path down from the root: 0 for a terminal."""
        return self._depth

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += node._children[::-1]

    def __getitem__(self, index: int) -> "Node":
        return self._find_path(index)[0]

    def replace(self, index: int, subtree: "Node") -> "Node":
        """Return a new tree in which `subtree` replaces `self[index]`.

        Args:
            index: The subtree to replace, in prefix order. A negative index counts from the end.
            subtree: Its replacement.

        Returns:
            The new tree, which shares the unchanged subtrees with this one.

        Raises:
            IndexError: `index` is out of range.
        """
        for parent, child_index in reversed(self._find_path(index)[1]):
            children = parent.children
            subtree = Node(
                parent.label, *children[:child_index], subtree, *children[child_index + 1 :]
            )
        return subtree

    def _find_path(self, index: int) -> tuple["Node", list[tuple["Node", int]]]:
        """Return `self[index]`, and each ancestor with the index of its child on the path."""
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no subtree {index} in a tree of {len(self)} nodes")
        node, path, remaining = self, [], index % len(self)
        while remaining:
            remaining, child_index = remaining - 1, 0
            while remaining >= len(node.children[child_index]):
                remaining, child_index = (
                    remaining - len(node.children[child_index]),
                    child_index + 1,
                )
            path.append((node, child_index))
            node = node.children[child_index]
        return node, path

    def __str__(self) -> str:
        return join_labels([str(node._label) for node in self], map(len, self))

    def __repr__(self) -> str:
        return f"<Node {self}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


def to_node(tree: Tree, primitives: Primitives) -> Node:
    return fold_tree(
        tree, lambda op, value, children: Node(get_node_label(op, value, primitives), *children)
    )


def to_tree(root: Node, primitives: Primitives) -> Tree:
    """The inverse of `to_node`. Raises `ValueError` for an unknown label or a wrong arity."""
    return assemble_tree(((node.label, len(node.children)) for node in root), primitives)


class PrimitiveSet:
    """The primitives that a custom mutation may use. `evolve` constructs it.

    Args:
        primitives: The task's operators and inputs.
        constant_share: The probability that a random terminal is a constant.
        constant_range: Random constants are uniform between its negative and itself.

    Attributes:
        functions: The arity of each function, by name.
        terminals: The names of the primitives that take no arguments.
    """

    def __init__(
        self, primitives: Primitives, constant_share: float, constant_range: float
    ) -> None:
        names = list_node_labels(primitives.functions, primitives)
        self.functions = dict(zip(names, primitives.functions["arity"].tolist(), strict=True))
        self.terminals = list_node_labels(primitives.terminals, primitives)
        self._constant_share = constant_share if primitives.constants else 0.0
        self._constant_range = constant_range

    def random_tree(self, depth: int, rng: np.random.Generator) -> Node:
        """Generate a random tree.

        Args:
            depth: The maximum depth. 0 gives a terminal or a constant.
            rng: The generator that the mutation received.

        Returns:
            The tree.
        """
        if depth > 0 and self.functions and rng.random() < 0.5:
            name = list(self.functions)[rng.integers(len(self.functions))]
            children = (self.random_tree(depth - 1, rng) for _ in range(self.functions[name]))
            return Node(name, *children)
        if self.terminals and rng.random() >= self._constant_share:
            return Node(self.terminals[rng.integers(len(self.terminals))])
        return Node(rng.uniform(-self._constant_range, self._constant_range))

    def __repr__(self) -> str:
        return f"<PrimitiveSet: {len(self.functions)} functions, {len(self.terminals)} terminals>"
