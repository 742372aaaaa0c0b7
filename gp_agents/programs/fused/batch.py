"""Plays teams on any list of levels, although a kernel needs worlds of one shape."""

from typing import Any

import numpy as np

from ....core.arrays import Array
from ....envs.transport.settings import WorldSettings
from ....envs.transport.worlds import Worlds, choose_variants
from ...genome.teams import Teams
from ..policy import check_member_count
from .counters import EPISODE, ROBOT_COUNTS
from .episodes import play_teams


class WorldBatch:
    """The worlds of `seeds`. If `settings.is_padded`, each entry's worlds form a group."""

    def __init__(self, settings: WorldSettings, seeds: Array) -> None:
        self.settings, self.size = settings, len(seeds)
        groups: list[tuple[Any, WorldSettings]] = [(slice(None), settings)]
        if settings.is_padded:
            variants = choose_variants(settings, seeds)
            groups = [(variants == i, settings.variants[i]) for i in np.unique(variants)]
        self.groups = [(index, Worlds.from_seeds(entry, seeds[index])) for index, entry in groups]

    def play_teams(
        self, teams: Teams, switch_after: int | None, jobs: int, *, counts_robots: bool
    ) -> tuple[Array, Array]:
        """Return EPISODE records by team and world, and ROBOT_COUNTS, which are 0 if absent."""
        settings, shape = self.settings, (len(teams), self.size)
        check_member_count(teams.members.shape[1], settings.n_robots)
        results = [
            play_teams(teams, switch_after, worlds, jobs, counts_robots, settings.signals)
            for _, worlds in self.groups
        ]
        if not settings.is_padded:
            return results[0]
        episodes = np.empty(shape, EPISODE)
        counts = np.zeros((*shape, settings.n_robots * counts_robots), ROBOT_COUNTS)
        for (index, _), (group_episodes, group_counts) in zip(self.groups, results, strict=True):
            episodes[:, index] = group_episodes
            counts[:, index, : group_counts.shape[2]] = group_counts
        return episodes, counts
