"""Many teams at once, as the loop passes them to a task."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...core.arrays import Array
from ...core.compiler.jit import kernel
from ...core.streams import mix_bits
from .trees import Forest


@dataclass(frozen=True, eq=False)
class Teams:
    """Teams whose members are in one forest, so that a shared member is stored once.

    Attributes:
        trees: The trees of all members.
        width: The tree count of a member: member `m` owns the `width` trees from `m * width`.
        members: Member indices, with a row for each team.
        counts_clones_once: Whether a member that repeats in a team adds to its size only once.
    """

    trees: Forest
    width: int
    members: Array
    counts_clones_once: bool = False

    @classmethod
    def from_forest(cls, trees: Forest, width: int, team_size: int) -> "Teams":
        return cls(trees, width, np.arange(len(trees) // width).reshape(-1, team_size))

    def __len__(self) -> int:
        return len(self.members)

    def __repr__(self) -> str:
        return f"<Teams: {len(self):,} of {self.members.shape[1]} members>"

    def select(self, rows: Array | slice) -> "Teams":
        return replace(self, members=self.members[rows])

    @cached_property
    def tree_indices(self) -> Array:
        """Indexed by team, member and tree."""
        indices: Array = self.members[:, :, None] * self.width + np.arange(self.width)
        return indices

    @cached_property
    def sizes(self) -> Array:
        """The node count of each team."""
        by_member = self.trees.sizes[self.tree_indices].sum(axis=2)
        if self.counts_clones_once and self.members.shape[1] > 1:
            by_member *= _find_first_occurrences(self.members) == np.arange(self.members.shape[1])
        sizes: Array = by_member.sum(axis=1)
        return sizes

    def share_clones(self) -> "Teams":
        """Return these teams with one member index for identical teammates, which count once."""
        hashes = self._hash_rows(self.tree_indices.reshape(-1, self.width))
        first_indices = _find_first_occurrences(hashes.reshape(self.members.shape))
        members = np.take_along_axis(self.members, first_indices, axis=1)
        return replace(self, members=members, counts_clones_once=True)

    def forest(self, team: int) -> Forest:
        """Copy one team's trees.

        Args:
            team: The team's row in `members`.

        Returns:
            Its trees, member by member.
        """
        return self.trees.take(self.tree_indices[team])

    def distinct(self) -> Array:
        """Find the distinct teams.

        Returns:
            The index of the first of each set of identical teams, in ascending order.
        """
        hashes = self._hash_rows(self.tree_indices.reshape(len(self), -1))
        return np.sort(np.unique(hashes, return_index=True)[1])

    def _hash_rows(self, tree_indices: Array) -> Array:
        """Return a hash of the trees of each row. A node is read as two 64-bit words."""
        hashes = np.zeros(len(tree_indices), np.uint64)
        words = self.trees.nodes.view(np.uint64)
        _hash_trees(words, 2 * self.trees.starts, np.ascontiguousarray(tree_indices), hashes)
        return hashes


def _find_first_occurrences(rows: Array) -> Array:
    """Return the index at which each value first occurs in its row: 7 5 7 gives 0 1 0."""
    order = np.argsort(rows, axis=1, kind="stable")
    sorted_rows = np.take_along_axis(rows, order, axis=1)
    run_starts = np.zeros(rows.shape, np.int64)
    run_starts[:, 1:] = (sorted_rows[:, 1:] != sorted_rows[:, :-1]) * np.arange(1, rows.shape[1])
    run_starts = np.maximum.accumulate(run_starts, axis=1)
    first_indices = np.empty_like(order)
    np.put_along_axis(first_indices, order, np.take_along_axis(order, run_starts, axis=1), axis=1)
    return first_indices


@kernel
def _hash_trees(words: Array, starts: Array, tree_indices: Array, hashes: Array) -> None:
    for team in range(len(hashes)):
        for slot in range(tree_indices.shape[1]):
            tree = tree_indices[team, slot]
            for offset in range(starts[tree], starts[tree + 1]):
                hashes[team] = mix_bits(hashes[team] ^ words[offset]) + np.uint64(1)
