"""Team schemes: how individuals form teams, receive credit, and breed.

`individuals` is always an array of individual indices, with a row for each population.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...core.arrays import Array
from ..genome.teams import Teams
from ..genome.trees import Forest
from .scores import Scores, add_size_penalty
from .selection import Candidates
from .setting_groups import TeamSettings
from .variation import UNMATED, Breeder


class TeamAssignment(NamedTuple):
    members: Array
    """Member indices, a row for each team."""
    credit: Array
    """The team whose score each individual receives, or -1 for none. Shaped like `individuals`."""


class Ranking(NamedTuple):
    """One population's scored individuals, best first."""

    individuals: Array
    candidates: Candidates


class Evaluator(NamedTuple):
    """Lets a scheme score further teams on the training cases."""

    score_teams: Callable[[Teams], Scores]
    get_idle_member: Callable[[], Forest | None]
    size_penalty: float


class TeamScheme:
    """The base class, with one population. In `assign_teams`, each individual plays alone."""

    individual_is_team = False
    """If false, an individual is one member."""
    plays_together = True
    """If false, the run's result is a team of each population's best individual."""
    fixed_teammates = False
    """Whether each member is in exactly one team, so that it can be tuned to its teammates."""
    counts_clones_once = False
    """Whether identical teammates add to a team's size only once."""
    finds_roles = False
    """Whether teams start as clones, which may diverge after `diverge_after` generations."""
    min_elites = 0

    def __init__(self, settings: TeamSettings) -> None:
        self.settings, self.team_size = settings, settings.members

    @property
    def population_count(self) -> int:
        return 1

    @property
    def bred_member_count(self) -> int:
        """The number of members that crossover and mutation treat as one genome."""
        return 1

    @property
    def can_race(self) -> bool:
        """Whether teams may be skipped or eliminated before they have run every case."""
        return self.finds_roles or self.population_count == 1

    def create_population(self, breeder: Breeder, count: int, seed: int) -> Forest:
        return breeder.create_population(count, seed)

    def assign_teams(self, individuals: Array, generation: int, rng: Generator) -> TeamAssignment:
        return TeamAssignment(individuals.reshape(-1, 1), individuals)

    def get_roles(self, team: Teams) -> Array:
        """Return a member index for each slot of `team`. Pruning edits equal indices together."""
        return np.asarray(team.members[0])

    def rank_individuals(
        self, scores: Scores, credit: Array, generation: int, evaluator: Evaluator
    ) -> list[Ranking]:
        """Give each individual the full score of its team (Soule, section 2.3)."""
        rankings, rows = [], scores.rows[scores.selection_order]
        for population, credited_rows in enumerate(credit):
            individual_by_row = np.full(len(scores.teams), -1)
            playing = np.flatnonzero(credited_rows >= 0)
            individual_by_row[credited_rows[playing]] = population * len(credited_rows) + playing
            ranks = scores.selection_order[individual_by_row[rows] >= 0]
            ranked_rows = scores.rows[ranks]
            is_sorted = np.array_equal(ranked_rows, scores.rows)  # usual, and saves a large copy
            errors = scores.errors if is_sorted else scores.errors[ranks]
            candidates = Candidates(scores.fitness[ranks], errors, scores.teams.sizes[ranked_rows])
            rankings.append(Ranking(individual_by_row[ranked_rows], candidates))
        return rankings

    def breed_offspring(
        self, breeder: Breeder, teams: Teams, parent_pairs: Array, generation: int, rng: Generator
    ) -> Forest:
        """`parent_pairs` is the parents and the mates, each shaped like `individuals`."""
        parents, mates = parent_pairs.reshape(2, -1)
        return breeder.breed_offspring(teams.trees, parents, mates, int(rng.integers(2**63)))


class Single(TeamScheme):
    """One member, whatever the setting `members` is."""

    def __init__(self, settings: TeamSettings) -> None:
        self.settings, self.team_size = settings, 1


class Together(TeamScheme):
    """An individual is a complete team."""

    individual_is_team = fixed_teammates = True

    @property
    def bred_member_count(self) -> int:
        return self.team_size

    def assign_teams(self, individuals: Array, generation: int, rng: Generator) -> TeamAssignment:
        members = np.arange(individuals.size * self.team_size).reshape(-1, self.team_size)
        return TeamAssignment(members, individuals)


class Clones(TeamScheme):
    """An individual plays in a team of its copies."""

    def assign_teams(self, individuals: Array, generation: int, rng: Generator) -> TeamAssignment:
        return TeamAssignment(individuals.T.repeat(self.team_size, axis=1), individuals)

    def get_roles(self, team: Teams) -> Array:
        return np.zeros(self.team_size, np.int64)


class Drawn(TeamScheme):
    """An individual plays in a random slot, with random teammates from its population."""

    def assign_teams(self, individuals: Array, generation: int, rng: Generator) -> TeamAssignment:
        count = individuals.size
        members = (individuals.T + rng.integers(1, count, (count, self.team_size))) % count
        members[individuals[0], rng.integers(self.team_size, size=count)] = individuals[0]
        return TeamAssignment(members, individuals)


class _PopulationPerMember(TeamScheme):
    @property
    def population_count(self) -> int:
        return self.team_size


class Assembled(_PopulationPerMember):
    """Each population evolves alone."""

    plays_together = False


class Populations(_PopulationPerMember):
    """A team has one random individual from each population."""

    fixed_teammates = True

    def assign_teams(self, individuals: Array, generation: int, rng: Generator) -> TeamAssignment:
        members = rng.permuted(individuals, axis=1)
        return TeamAssignment(members.T.copy(), members.argsort(axis=1))


class _DivergingPopulations(Populations):
    """Before `diverge_after`, the first population plays as clones and the others copy it."""

    finds_roles = True

    def assign_teams(self, individuals: Array, generation: int, rng: Generator) -> TeamAssignment:
        if generation >= self.settings.diverge_after:
            return super().assign_teams(individuals, generation, rng)
        credit = np.full_like(individuals, -1)
        credit[0] = individuals[0]
        return TeamAssignment(individuals[:1].T.repeat(self.team_size, axis=1), credit)

    def breed_offspring(
        self, breeder: Breeder, teams: Teams, parent_pairs: Array, generation: int, rng: Generator
    ) -> Forest:
        if generation < self.settings.diverge_after:
            parent_pairs[:, 1:] = parent_pairs[:, :1]
        return super().breed_offspring(breeder, teams, parent_pairs, generation, rng)


class Roles(_DivergingPopulations):
    """The populations take turns to play, with the best (first) individual of each other one."""

    fixed_teammates, counts_clones_once, min_elites = False, True, 1

    def assign_teams(self, individuals: Array, generation: int, rng: Generator) -> TeamAssignment:
        if generation < self.settings.diverge_after:
            return super().assign_teams(individuals, generation, rng)
        slot = (generation - self.settings.diverge_after) % self.team_size
        count = individuals.shape[1]
        members, credit = np.tile(individuals[:, 0], (count, 1)), np.full_like(individuals, -1)
        members[:, slot], credit[slot] = individuals[slot], np.arange(count)
        return TeamAssignment(members, credit)


class LeaveOneOut(_DivergingPopulations):
    """A member's credit is its team's error minus the error of that team without it.

    The task's idle member substitutes for it or, if there is none, a copy of the next member.
    """

    def rank_individuals(
        self, scores: Scores, credit: Array, generation: int, evaluator: Evaluator
    ) -> list[Ranking]:
        if self.team_size == 1 or generation < self.settings.diverge_after:
            return super().rank_individuals(scores, credit, generation, evaluator)
        teams = scores.teams.select(scores.rows[scores.selection_order])
        error, errors = scores.error[scores.selection_order], scores.errors[scores.selection_order]
        trees, substitutes = teams.trees, np.roll(teams.members, -1, axis=1)
        member_sizes = trees.sizes.reshape(-1, teams.width).sum(axis=1)
        if idle_member := evaluator.get_idle_member():
            trees, substitutes[:] = trees.concatenate(idle_member), len(member_sizes)
        rankings = []
        for slot, individuals in enumerate(teams.members.T):
            members = np.where(np.arange(self.team_size) == slot, substitutes, teams.members)
            ablated = evaluator.score_teams(replace(teams, trees=trees, members=members))
            ranks, sizes = ablated.rows.argsort(), member_sizes[individuals]
            # A baseline that could not be scored counts as 0.
            effect = error - np.nan_to_num(ablated.error[ranks], posinf=0, neginf=0)
            case_effects = errors - np.nan_to_num(ablated.errors[ranks], posinf=0)
            # A member with no effect pays no size penalty, or it would shrink to a terminal.
            fitness = add_size_penalty(effect, sizes, evaluator.size_penalty * (effect != 0))
            order = np.argsort(fitness, kind="stable")
            candidates = Candidates(fitness[order], case_effects[order], sizes[order])
            rankings.append(Ranking(individuals[order], candidates))
        return rankings


class Diverging(TeamScheme):
    """An individual is a complete team, initially of clones. Identical members share a role."""

    individual_is_team = counts_clones_once = finds_roles = True
    assign_teams = Together.assign_teams

    def create_population(self, breeder: Breeder, count: int, seed: int) -> Forest:
        members = breeder.create_population(count, seed)
        tree_indices = np.arange(len(members)).reshape(count, 1, -1)
        return members.take(tree_indices.repeat(self.team_size, axis=1))

    def breed_offspring(
        self, breeder: Breeder, teams: Teams, parent_pairs: Array, generation: int, rng: Generator
    ) -> Forest:
        """Change one role in each parent team.

        With c for a variation of a, [a, a, a, b] usually becomes [c, c, c, b]. With probability
        `split_rate` it becomes [a, c, a, b], and with probability `copy_rate` [a, a, a, a].
        """
        (parents, mates), settings = parent_pairs[:, 0], self.settings
        members, rows, is_bred = teams.members[parents], np.arange(len(parents)), mates != UNMATED
        slots, source_slots = rng.integers(self.team_size, size=(2, len(rows)))
        originals, sources = members[rows, slots], members[rows, source_slots]
        donors = np.where(is_bred, teams.members[mates, slots], UNMATED)
        variants = breeder.breed_offspring(teams.trees, originals, donors, int(rng.integers(2**63)))
        split_rate = settings.split_rate if generation + 1 >= settings.diverge_after else 0.0
        draws = np.where(is_bred, rng.random(len(rows)), np.inf)
        is_split = draws < split_rate
        is_copy = ~is_split & (draws < split_rate + settings.copy_rate) & (sources != originals)
        is_slot = np.arange(self.team_size) == slots[:, None]
        is_changed = np.where((is_split | is_copy)[:, None], is_slot, members == originals[:, None])
        # The variants' member indices follow those of the existing members.
        replacements = np.where(is_copy, sources, len(teams.trees) // teams.width + rows)
        children = np.where(is_changed, replacements[:, None], members)
        offspring = Teams(teams.trees.concatenate(variants), teams.width, children)
        return offspring.trees.take(offspring.tree_indices)


TEAM_SCHEMES: dict[str, type[TeamScheme]] = {
    "single": Single,
    "together": Together,
    "drawn": Drawn,
    "populations": Populations,
    "clones": Clones,
    "assembled": Assembled,
    "diverging": Diverging,
    "roles": Roles,
    "leave-one-out": LeaveOneOut,
}
"""The values of the setting `team_choice`."""
