"""The result of scoring teams."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ..genome.teams import Teams
from .front import ScoredTeam, find_pareto_front


def add_size_penalty(error: Array, sizes: Array, size_penalty: float | Array) -> Array:
    """Return the fitness (Cho and Zhang's equation 3)."""
    fitness: Array = error + size_penalty * sizes
    return fitness


@dataclass(frozen=True, eq=False)
class Scores:
    """The scores of the teams that ran every case, indexed by rank. Ties go to the smaller team."""

    teams: Teams
    """All teams, including duplicates and those that the race eliminated."""
    rows: Array
    """The index in `teams` of each scored team."""
    fitness: Array
    error: Array
    """`fitness` without the size penalty."""
    errors: Array
    """A column for each case."""
    selection_order: Array
    """The ranks in the order that selection uses, which is increasing except on a plateau."""

    def get_team(self, rank: int) -> ScoredTeam:
        row = self.rows[rank]
        trees, size = self.teams.forest(row), int(self.teams.sizes[row])
        return ScoredTeam(trees, size, float(self.fitness[rank]), float(self.error[rank]))

    def merge_into_front(self, front: tuple[ScoredTeam, ...]) -> tuple[ScoredTeam, ...]:
        """Return the Pareto front of `front` and these teams. Both need validation scores."""
        old_sizes, old_errors = [team.size for team in front], [team.error for team in front]
        # Few teams beat the front at their size, so filtering first saves most of the sort.
        sizes = self.teams.sizes[self.rows]
        bounds = np.array([np.inf, *old_errors])[np.array(old_sizes).searchsorted(sizes, "right")]
        (ranks,) = (self.error < bounds).nonzero()
        if not len(ranks):
            return front
        sizes, errors = np.append(old_sizes, sizes[ranks]), np.append(old_errors, self.error[ranks])
        return tuple(
            front[index] if index < len(front) else self.get_team(ranks[index - len(front)])
            for index in find_pareto_front(sizes, errors).tolist()
        )
