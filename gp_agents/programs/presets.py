"""Table transport's evolution settings and presets."""

from enum import IntEnum
from typing import Annotated, Any, Literal

from msgspec import Meta

from ...envs.transport.settings import MAX_CYCLES, WorldSettings, make_world_settings
from ..evolution.setting_groups import NonNegativeFloat
from ..evolution.settings import Settings
from ..genome.trees import MAX_MEMBERS
from .primitives import BASIC_NAMES, BUILT_IN, PAPER_NAMES

_MAX_ROBOTS_WITH_ROLES = 16
"""A larger team shares one program by default, since one robot's role would be lost in noise."""


class TransportSettings(Settings, frozen=True, kw_only=True):
    """The settings of `TableTransport`. docs/evolution.md explains each one."""

    members: Annotated[int, Meta(ge=0, le=MAX_MEMBERS)] = 1
    primitives: tuple[str, ...] = BASIC_NAMES
    extra_primitives: tuple[str, ...] = ()
    fitness: Literal["return", "paper"] = "return"
    failure_cost: NonNegativeFloat = 0.0
    walking_distances: bool = True
    switching: bool = True
    switch_after: Annotated[int, Meta(ge=0, le=MAX_CYCLES)] | None = None
    c1: NonNegativeFloat = 5.0
    c2: NonNegativeFloat = 1.0
    c3: NonNegativeFloat = 1.0
    c4: NonNegativeFloat = 1.0
    c5: NonNegativeFloat = 0.3
    k: NonNegativeFloat = 40.0


PAPER = TransportSettings(
    primitives=PAPER_NAMES,
    fitness="paper",
    switch_after=100,
    size_penalty=0.0001,
    population=100,
    generations=200,
    cases=100,
    crossover_rate=1.0,
    mutation_rate=0.1,
    mutations=("subtree",),
    max_depth=10,
    max_nodes=10_000,
    selection="truncation",
)
_PAPER_ACTIVE = PAPER.with_changes({"schedule": "active"})
_DEFAULT = TransportSettings(
    members=0,
    max_nodes=30,
    initial_depth=3,
    crossover_rate=0.5,
    mutation_rate=0.7,
    tournament_size=2,  # few candidates survive the race, so selection pressure can be low
    elites=10,
    distinct=True,
    schedule="fresh",
    race_share=0.35,
    pruning=0.1,
)


class _Profile(IntEnum):
    """A class of worlds for which the preset `default` is tuned; a column of `_BY_PROFILE`."""

    OPEN = 0
    """A simple program comes within a few ticks of the lower bound."""
    HARD = 1
    """A short reach, scouts or a gate."""
    TRAPS = 2
    """A few percent of the worlds trap the team, so failures must cost more and recur."""
    SPARE = 3
    """A robot that need not carry may be more useful in a role of its own."""
    ROOMS = 4
    """Finding a door is noisy, so each round of the race needs more cases."""
    ROOMS_SPARE = 5
    """Episodes are long and programs complex, so generations matter more than cases."""
    TABLES = 6
    """Several tables or a sensor range: episodes are long, and most early teams never finish."""


_BY_PROFILE: dict[str, tuple[Any, ...]] = {
    "population": (1000, 500, 500, 500, 500, 400, 400),
    "generations": (90, 600, 560, 250, 600, 280, 100),
    "diverge_after": (60, 500, 500, 30, 500, 20, 50),
    "trial_starts": (0, 0, 5, 0, 6, 0, 0),
    "size_penalty": (0.001, 0.0002, 0.0004, 0.0005, 0.003, 0.003, 0.002),
    "failure_cost": (0.0, 0.0, 3.0, 0.0, 0.0, 0.0, 0.0),
    "walking_distances": (True, True, True, True, False, True, True),
    "cases": (300, 300, 250, 150, 300, 80, 80),
    "hard_cases": (6, 6, 12, 6, 6, 6, 6),
    "race": (
        (4, 18, 50),
        (4, 18, 50),
        (4, 24, 64),
        (4, 18, 50),
        (6, 20, 60),
        (4, 12, 32),
        (4, 12, 32),
    ),
    "validation_cases": (1000, 1000, 1000, 1000, 1000, 400, 400),
    "finalists": (3, 2, 2, 2, 1, 1, 1),
}
_MEMORY_NAMES = ("SET-FLAG", "CLEAR-FLAG", "IF-FLAG", "REMEMBER", "TURN-REMEMBERED")
_TRAP_OBSTACLE_FRACTION = 0.1
"""The fraction of cells with obstacles above which robots often meet a dead end."""


def _select_useful_primitives(world: WorldSettings) -> tuple[str, ...]:
    """Return the built-in primitives that `world` can use. Any other slows the search."""
    paper = make_world_settings()
    names = [
        row.name
        for row in BUILT_IN
        if row.needs is None
        or any(getattr(level, row.needs) != getattr(paper, row.needs) for level in world.variants)
    ]
    may_be_maze = any(level.map or level.terrain == "rooms" for level in world.variants)
    return tuple(name for name in names if name not in _MEMORY_NAMES or may_be_maze)


def _classify_worlds(world: WorldSettings) -> _Profile:
    levels = world.variants
    if any(level.has_tables_block for level in levels):
        return _Profile.TABLES
    has_spare_robot = any(level.carriers < level.n_robots for level in levels)
    if any(level.terrain == "rooms" and not level.map for level in levels):
        return _Profile.ROOMS_SPARE if has_spare_robot else _Profile.ROOMS
    if has_spare_robot:
        return _Profile.SPARE
    for level in levels:
        is_cluttered = level.n_obstacles > _TRAP_OBSTACLE_FRACTION * level.width * level.height
        if is_cluttered or 2 * level.carriers > (2 * level.reach + 1) ** 2:
            return _Profile.TRAPS
    is_hard = any(level.reach < 2 for level in levels) or world.gate or world.scouts is not None
    return _Profile.HARD if is_hard else _Profile.OPEN


def make_presets(world: WorldSettings) -> dict[str, TransportSettings]:
    """Return the presets by name. `default` depends on `world`."""
    profile = _classify_worlds(world)
    changes = {name: values[profile] for name, values in _BY_PROFILE.items()}
    default = _DEFAULT.with_changes(changes | {"primitives": _select_useful_primitives(world)})
    return {"default": default, "paper": PAPER, "paper-active": _PAPER_ACTIVE}


def resolve_members(settings: TransportSettings, n_robots: int) -> TransportSettings:
    """Replace `members=0`, which leaves the team's composition to evolution, by a count."""
    if settings.members:
        return settings
    if settings.team_choice == "together" and 1 < n_robots <= _MAX_ROBOTS_WITH_ROLES:
        return settings.with_changes({"team_choice": "diverging", "members": n_robots})
    return settings.with_changes({"members": n_robots if settings.scheme.finds_roles else 1})
