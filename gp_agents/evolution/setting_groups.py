"""The loop's settings, grouped by the component that reads them. `Settings` joins the groups."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct

from ..genome.trees import MAX_MEMBERS, MAX_NODES

Fraction = Annotated[float, Meta(ge=0, le=1)]
PositiveFraction = Annotated[float, Meta(gt=0, le=1)]
NonNegativeInteger = Annotated[int, Meta(ge=0, le=10**9)]
PositiveInteger = Annotated[int, Meta(ge=1, le=10**9)]
NonNegativeFloat = Annotated[float, Meta(ge=0, le=1e300)]
PositiveFloat = Annotated[float, Meta(gt=0, le=1e300)]
CustomOperator = Callable[..., Any]
Selection = Literal["tournament", "truncation", "rank", "lexicase"]
Crossover = Literal["subtree"]
Mutation = Literal["subtree", "point", "shrink", "insert"]
TeamCrossover = Literal["corresponding", "one", "random", "mask"]


class SettingGroup(Struct, frozen=True):
    """Each subclass contributes its fields to `Settings`."""


class StoppingSettings(SettingGroup, frozen=True, kw_only=True):
    generations: PositiveInteger = 50
    patience: NonNegativeInteger = 0
    max_work: PositiveFloat | None = None
    max_seconds: PositiveFloat | None = None
    target: float | None = None


class SelectionSettings(SettingGroup, frozen=True, kw_only=True):
    population: Annotated[int, Meta(ge=2, le=1_000_000)] = 200
    selection: Selection | CustomOperator = "tournament"
    tournament_size: Annotated[int, Meta(ge=1, le=1000)] = 5
    truncation_share: PositiveFraction = 0.5
    elites: NonNegativeInteger = 1
    best_copies: NonNegativeInteger = 0
    size_penalty: NonNegativeFloat = 0.0
    front_share: Fraction = 0.0


class TeamSettings(SettingGroup, frozen=True, kw_only=True):
    members: Annotated[int, Meta(ge=1, le=MAX_MEMBERS)] = 1
    team_choice: str = "together"
    diverge_after: NonNegativeInteger = 0
    split_rate: Fraction = 0.1
    copy_rate: Fraction = 0.05


class VariationSettings(SettingGroup, frozen=True, kw_only=True):
    initialisation: Literal["ramped", "grow"] = "ramped"
    initial_depth: NonNegativeInteger = 4
    function_probability: Fraction = 0.5
    constant_share: Fraction = 0.5
    constant_range: NonNegativeFloat = 1.0
    max_depth: NonNegativeInteger = 0
    max_nodes: Annotated[int, Meta(ge=1, le=MAX_NODES)] = 100
    crossover: Crossover | CustomOperator = "subtree"
    team_crossover: TeamCrossover = "corresponding"
    crossover_rate: Fraction = 0.8
    mutation_rate: Fraction = 0.3
    mutations: tuple[Mutation | CustomOperator, ...] = get_args(Mutation)
    mutation_depth: PositiveInteger = 2
    constant_rate: Fraction = 0.0
    constant_step: NonNegativeFloat = 0.5


class CaseSettings(SettingGroup, frozen=True, kw_only=True):
    cases: NonNegativeInteger = 0
    schedule: Literal["fixed", "active", "fresh"] = "fixed"
    first_cases: PositiveInteger = 10
    added_cases: NonNegativeInteger = 3
    hard_cases: NonNegativeInteger = 0
    race: tuple[PositiveInteger, ...] = ()
    race_share: PositiveFraction = 0.25
    validation_cases: Annotated[int, Meta(ge=0, le=1000)] = 0


class LoopSettings(SettingGroup, frozen=True, kw_only=True):
    distinct: bool = False
    explore_plateaus: bool = True
    finalists: PositiveInteger = 1
    small_finalists: NonNegativeInteger = 0
    trial_starts: NonNegativeInteger = 0
    trial_generations: PositiveInteger = 30


class PruningSettings(SettingGroup, frozen=True, kw_only=True):
    pruning: NonNegativeFloat = 0.0
    pruning_tolerance: NonNegativeFloat = 0.0
