"""The evolution loop, as a function from one immutable state to the next."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.streams import Purpose
from ...core.validation import require_integer
from ..genome.teams import Teams
from ..genome.trees import Forest, Team, measure_depth
from .front import find_pareto_front
from .hooks import CheckedTask
from .optimizer import Generation
from .optimizer_group import STATE_PREFIX, OptimizerGroup
from .schedule import Schedule
from .scores import Scores
from .scoring import Plateau, score_teams
from .selection import select_parent_pairs
from .settings import Settings
from .state import HistoryRow, State
from .task import Task
from .team_schemes import Evaluator, Ranking, TeamScheme
from .variation import UNMATED, Breeder

_MAX_TREES = 10_000_000


class Loop:
    """Each generation's randomness depends only on the seed and its index, so any state resumes."""

    def __init__(self, task: Task[Any]) -> None:
        self.task, self.checked = task, CheckedTask(task)
        self.settings: Settings = task.settings
        self.scheme: TeamScheme = self.settings.scheme
        self._trees_per_member = len(task.tree_names)
        population_size, population_count = self.settings.population, self.scheme.population_count
        tree_count = population_size * self.scheme.team_size * self._trees_per_member
        require_integer("population times the trees of a team", tree_count, 1, _MAX_TREES)
        individual_count = population_count * population_size
        self._individuals = np.arange(individual_count).reshape(population_count, -1)
        self._schedule = Schedule(self.settings, task.n_cases, task.seed, population_size)
        self._validation_cases = self._schedule.get_validation_cases()
        member_count = self.scheme.bred_member_count
        self._breeder = Breeder(
            self.settings, task.primitives, member_count, self._trees_per_member
        )
        self._optimizers = OptimizerGroup(self.checked)

    def make_teams(self, trees: Forest, members: Array | None = None) -> Teams:
        """Group `trees` into teams. Without `members`, `trees` is concatenated complete teams."""
        if members is None:
            teams = Teams.from_forest(trees, self._trees_per_member, self.scheme.team_size)
        else:
            teams = Teams(trees, self._trees_per_member, members)
        return teams.share_clones() if self.scheme.counts_clones_once else teams

    def create_state(self, start_from: Sequence[Team] = ()) -> State:
        population = self._create_population(self.task.seed, start_from)
        return State(population, task_state=self.checked.copy_search_state())

    def restore_state(self, state: State, stage: str) -> None:
        """Set the task and its optimizers to `state`, and report progress under `stage`."""
        self.task.search_state = {
            name: array.copy()
            for name, array in state.task_state.items()
            if not name.startswith(STATE_PREFIX)
        }
        self._optimizers.set_state(state.task_state)
        self.task.work = state.history[-1].work if state.history else 0
        reporter = self.task.progress_reporter
        reporter.generation, reporter.stage = len(state.history), stage

    def validate(self, teams: Teams, *, race: bool = False) -> Scores:
        """Score `teams` on the validation cases."""
        self.task.is_validating = True
        return score_teams(self.checked, teams, self._validation_cases, race=race)

    def advance(self, state: State) -> State:
        """Run one generation: optimize, score, validate and breed."""
        task, checked, settings, scheme = self.task, self.checked, self.settings, self.scheme
        generation, previous = len(state.history), state.history[-1] if state.history else None
        rng = np.random.default_rng([task.seed, Purpose.VARIATION, generation])
        cases = self._schedule.get_training_cases(generation, state.hard_cases)
        checked.evaluation_count = previous.evaluations if previous else 0
        task.is_validating = cases is self._validation_cases

        self.restore_state(state, "improving")
        members, credit = scheme.assign_teams(self._individuals, generation, rng)
        teams = checked.improve(self.make_teams(state.population, members), cases, generation, rng)
        inputs = Generation(state.history, state.champion, cases, rng)
        teams, proposal_count = self._optimizers.ask(teams, inputs)

        task.progress_reporter.stage = "scoring"
        plateau, score = Plateau(state, rng), partial(score_teams, checked, cases=cases)
        scores = score(
            teams,
            race=scheme.can_race,
            plateau=plateau if settings.explore_plateaus else None,
            proposal_count=proposal_count,
        )
        evaluator = Evaluator(score, checked.get_idle_member, settings.size_penalty)
        rankings = scheme.rank_individuals(scores, credit, generation, evaluator)
        evaluations = checked.evaluation_count

        task.progress_reporter.stage = "judging"
        if scheme.plays_together:
            leader = teams.select(scores.rows[:1])
            validated = self._validate_finalists(scores, len(teams) - proposal_count)
        else:
            leader = replace(teams, members=np.array([[best[0] for best, _ in rankings]]))
            validated = [self.validate(leader)]
        validated += self._optimizers.tell(teams, self.validate)
        checked.check_unmodified(teams.trees)
        # Members that play alone are not selected as a team, so their latest team is the champion.
        has_incumbent = previous and scheme.plays_together
        candidate_teams = (
            [state.get_scored_champion(settings.size_penalty)] if has_incumbent else []
        )
        front = state.front
        for result in validated:
            candidate_teams.append(result.get_team(0))
            front = result.merge_into_front(front)
        champion = min(candidate_teams, key=lambda team: (team.fitness, team.size))
        has_improved = previous is None or champion.fitness < previous.champion_fitness

        row = HistoryRow(
            generation=generation,
            cases=len(cases),
            evaluations=evaluations,
            work=int(task.work),
            best_fitness=float(scores.fitness[0]),
            median_fitness=float(scores.fitness[len(scores.fitness) // 2]),
            champion_fitness=champion.fitness,
            best_size=int(leader.sizes[0]),
            mean_size=float(teams.sizes.mean()),
            champion_size=champion.size,
        )
        next_state = State(
            population=self._breed_offspring(teams, rankings, generation, rng),
            history=(*state.history, row),
            champion=champion.trees,
            leader=leader.forest(0),
            stall_count=0 if has_improved else state.stall_count + (not plateau.includes_best),
            hard_cases=self._schedule.select_hard_cases(cases, scores.errors, rng),
            front=front,
            plateau=plateau.initial_level,
            task_state=checked.copy_search_state() | self._optimizers.get_state(),
        )
        return self._restart_after_trial(next_state, rng)

    def _validate_finalists(self, scores: Scores, bred_count: int) -> list[Scores]:
        """Validate the best teams, except the optimizers' proposals, from row `bred_count` on."""
        if self.task.is_validating:  # the training cases were the validation cases
            return [scores]
        settings, ranks = self.settings, np.arange(min(self.settings.finalists, len(scores.rows)))
        if settings.small_finalists:
            front = find_pareto_front(scores.teams.sizes[scores.rows], scores.error)
            front = front[front >= len(ranks)]
            stride = max(1, math.ceil(len(front) / settings.small_finalists))
            ranks = np.concatenate([ranks, front[::-stride]])
        rows = scores.rows[ranks][scores.rows[ranks] < bred_count]
        return [self.validate(scores.teams.select(rows))] if len(rows) else []

    def _breed_offspring(
        self, teams: Teams, rankings: list[Ranking], generation: int, rng: np.random.Generator
    ) -> Forest:
        # A population with no scored individual is copied unchanged.
        parent_pairs = np.stack([self._individuals, np.full_like(self._individuals, UNMATED)])
        for population, (individuals, candidates) in enumerate(rankings):
            if len(individuals):
                ranks = select_parent_pairs(self.settings, candidates, rng, self.scheme.min_elites)
                parent_pairs[:, population] = np.where(
                    np.less(ranks, 0), UNMATED, individuals.take(ranks)
                )
        return self.scheme.breed_offspring(self._breeder, teams, parent_pairs, generation, rng)

    def _restart_after_trial(self, state: State, rng: np.random.Generator) -> State:
        """When a trial ends, draw a new population. After the last, seed it with the front."""
        settings = self.settings
        trial_count, remainder = divmod(len(state.history), settings.trial_generations)
        if remainder or trial_count > settings.trial_starts:
            return state
        front = state.front[-settings.population :] if trial_count == settings.trial_starts else ()
        teams = [entry.trees.team(self.task.tree_names) for entry in front]
        return replace(state, population=self._create_population(int(rng.integers(2**63)), teams))

    def _create_population(self, seed: int, start_from: Sequence[Team]) -> Forest:
        """Return a random population whose first teams are `start_from`."""
        population = self.scheme.create_population(self._breeder, self._individuals.size, seed)
        if not start_from:
            return population
        team_size, population_count = self.scheme.team_size, len(self._individuals)
        for size in {len(team) for team in start_from} - {1, team_size}:
            raise ValueError(f"a starting controller has {size} members; set members={size}")
        teams = [team * (team_size // len(team)) for team in start_from]
        trees = Forest.from_teams(teams, self.task.tree_names)
        required = {"max_nodes": trees.sizes.max(), "max_depth": max(map(measure_depth, trees))}
        for name, value in required.items():
            if 0 < getattr(self.settings, name) < value:
                raise ValueError(f"a starting controller is too large; set {name}={value}")
        indices = np.arange(len(population)).reshape(population_count, -1, self._trees_per_member)
        inserted = np.arange(len(trees)).reshape(-1, population_count, self._trees_per_member)
        if len(inserted) > indices.shape[1]:
            raise ValueError(f"{len(teams)} starting controllers do not fit in the population")
        indices[:, : len(inserted)] = len(population) + inserted.swapaxes(0, 1)
        return population.concatenate(trees).take(indices)
