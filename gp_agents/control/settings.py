"""The settings and presets of `EnvTask`."""

from typing import Annotated

from msgspec import Meta

from ..evolution.setting_groups import NonNegativeInteger, PositiveInteger
from ..evolution.settings import Settings
from ..genome.trees import MAX_NODES
from .layout import MAX_STEPS, Combination, InputStyle, MemorySize, Sharing

FUNCTIONS = ("+", "-", "*", "/", "if")


class EnvSettings(Settings, frozen=True, kw_only=True):
    """docs/own-environment.md explains each setting."""

    functions: tuple[str, ...] = FUNCTIONS
    sharing: Sharing = "shared"
    cooperation: Combination = "median"
    copies: PositiveInteger = 64
    max_steps: NonNegativeInteger = MAX_STEPS
    inputs: InputStyle = "flat"
    input_names: tuple[str, ...] = ()
    action_names: tuple[str, ...] = ()
    memory: MemorySize = 0
    ordered: bool | None = False
    tuning: bool = False
    pruning_share: Annotated[float, Meta(ge=0, lt=1)] = 0.2
    episodes_per_case: NonNegativeInteger = 1
    max_nodes: Annotated[int, Meta(ge=0, le=MAX_NODES)] = 100


_BREEDING = EnvSettings(
    population=300,
    generations=25,
    patience=10,
    max_nodes=25,
    initial_depth=1,
    mutation_depth=1,
    constant_share=0.3,
    constant_range=3.0,
    constant_rate=0.1,
    crossover_rate=0.4,
    mutation_rate=0.8,
    tournament_size=3,
    elites=5,
    distinct=True,
    schedule="fresh",
    cases=10,
    race=(1, 3),
    race_share=0.3,
    validation_cases=30,
)
# `complete_settings` chooses these, and max_work, for each env.
_AUTOMATIC = dict.fromkeys(["cases", "validation_cases", "episodes_per_case", "max_nodes"], 0)
PRESETS = {
    "default": _BREEDING.with_changes(
        {"tuning": True, "inputs": "named", "ordered": None, "generations": 1000, "patience": 25}
        | _AUTOMATIC
    ),
    "breeding": _BREEDING,
    "active": _BREEDING.with_changes(
        {"schedule": "active", "cases": 30, "first_cases": 2, "added_cases": 1, "race": ()}
    ),
}
