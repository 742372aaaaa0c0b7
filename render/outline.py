"""A tree and its execution as plain data, and a tree as indented text."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

_MAX_INDENT_DEPTH = 40


class Node(NamedTuple):
    text: str
    """The label. Under a test, "yes: " or "no: " precedes it."""
    parent: int
    """The parent's index; -1 for the root."""
    depth: int
    is_last_child: bool


@dataclass(frozen=True, eq=False)
class Outline:
    """Nodes in prefix order, with the length of the subtree that starts at each."""

    title: str
    labels: list[str]
    lengths: list[int]
    kinds: list[str] | None = None
    """In a robot program, each node's kind: "move", "turn", "test", "sequence" and so on."""

    def get_kind(self, index: int) -> str:
        """Return the entry of `kinds`; without those, "terminal", "test" or "function"."""
        if self.kinds:
            return self.kinds[index]
        if self.lengths[index] == 1:
            return "terminal"
        return "test" if self.labels[index].startswith("IF-") else "function"

    @cached_property
    def nodes(self) -> list[Node]:
        nodes, ancestors = [Node(self.labels[0], -1, 0, True)], [0]
        for index, label in enumerate(self.labels[1:], start=1):
            while ancestors[-1] + self.lengths[ancestors[-1]] <= index:
                ancestors.pop()
            parent = ancestors[-1]
            is_last = index + self.lengths[index] == parent + self.lengths[parent]
            branch = ("no: " if is_last else "yes: ") * (self.get_kind(parent) == "test")
            nodes.append(Node(branch + label, parent, len(ancestors), is_last))
            ancestors.append(index)
        return nodes

    def iter_lines(self) -> Iterator[str]:
        """Yield a line for each node. Beyond the maximum indent, a line states its depth."""
        guides: list[str] = []
        for text, _, depth, is_last in self.nodes:
            if depth == 0:
                yield text
            elif depth > _MAX_INDENT_DEPTH:
                yield f"{''.join(guides)}[depth {depth}] {text}"
            else:
                del guides[depth - 1 :]
                yield f"{''.join(guides)}{'└─' if is_last else '├─'} {text}"
                guides.append("   " if is_last else "│  ")


class Trace(NamedTuple):
    """The execution of one robot's program in one tick."""

    tree: Outline
    nodes: list[int]
    """The nodes that ran, and the sequences that contain them, in the tree's order."""
    order: list[int]
    """The nodes other than sequences, in execution order. After a restart a node may repeat."""
    memory: dict[str, str]
    """The parts of the state after the tick that the program reads, as text."""
