"""Validation of the envs' keywords, and the settings that result."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ...core.validation import (
    format_suggestion,
    require_choice,
    require_finite_array,
    require_integer,
)
from .levels import DEFAULTS, KEYWORDS, LEVELS
from .maps import MAX_SIZE, Map, parse_map
from .observation import make_observation_layout
from .records import MAX_TABLES
from .terrain import MIN_WALLED_SIZE, get_wall_range

__all__ = ["KEYWORDS", "LEVELS", "MAX_CYCLES", "WorldSettings", "make_world_settings"]

MAX_ROBOTS = 256
MAX_CYCLES = 1_000_000
MAX_SIGNALS = 32
MAX_VIEW = 32
MAX_VARIANTS = 10_000
_MAX_CELLS_OF_VARIANTS = 2**26
_EXTENDED_KEYWORDS = (
    "n_tables",
    "sensor_range",
    "signal_range",
    "signal_dropout",
    "sender_offsets",
)
_CHOICES = {
    "terrain": ("scatter", "rooms"),
    "observation": ("flat", "dict"),
    "state": ("full", "compact"),
    "reward": ("dense", "sparse", "individual"),
}


class Shape(NamedTuple):
    """The settings that determine a world's observation, action and state, apart from its grid."""

    n_robots: int
    has_scouts: bool
    signals: int
    gate: bool
    view: int
    observed_tables: int
    sender_offsets: bool


@dataclass(frozen=True)
class WorldSettings:
    """One level or map, or a list of them.

    A list has the largest `width`, `height` and `max_cycles`, the union of its variants' `shape`,
    and otherwise the first variant's fields.
    """

    width: int
    height: int
    n_robots: int
    n_obstacles: int
    reach: int
    max_cycles: int
    scouts: int | None
    """None if all sense the goal, and observations have no `scout` block."""
    signals: int
    table_carriers: tuple[int, ...]
    """The number of robots that each table needs."""
    sensor_range: int | None
    signal_range: int | None
    signal_dropout: float
    sender_offsets: bool
    gate: bool
    view: int
    map: Map | None
    terrain: str
    observation: str
    state: str
    reward: str
    listed: tuple["WorldSettings", ...] = ()
    weights: tuple[float, ...] = (1.0,)

    @property
    def variants(self) -> tuple["WorldSettings", ...]:
        """The single levels or maps, of which the seed picks one for each episode."""
        return self.listed or (self,)

    @property
    def n_tables(self) -> int:
        return len(self.table_carriers)

    @property
    def carriers(self) -> int:
        """The largest number of robots that a table needs."""
        return max(self.table_carriers)

    @property
    def has_tables_block(self) -> bool:
        return self.n_tables > 1 or self.sensor_range is not None

    @property
    def shape(self) -> Shape:
        has_scouts, tables = self.scouts is not None, self.n_tables * self.has_tables_block
        blocks = has_scouts, self.signals, self.gate, self.view, tables, self.sender_offsets
        return Shape(self.n_robots, *blocks)

    @cached_property
    def variants_by_shape(self) -> dict[Shape, "WorldSettings"]:
        """One variant for each distinct shape, in sorted order."""
        return dict(sorted({variant.shape: variant for variant in self.variants}.items()))

    @property
    def is_padded(self) -> bool:
        """Whether the variants differ in shape, so that the envs pad them to their union."""
        return len(self.variants_by_shape) > 1

    @cached_property
    def is_extended(self) -> bool:
        """Whether the worlds need TABLE and VIEW records."""
        return any(variant._get_extended_keywords() for variant in self.variants)

    def _get_extended_keywords(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in _EXTENDED_KEYWORDS}
        paper = LEVELS["paper"]
        return {name: value for name, value in values.items() if value != getattr(paper, name)}

    @property
    def dense(self) -> bool:
        return self.reward != "sparse"

    @property
    def uses_path_lengths(self) -> bool:
        """Whether the reward uses path lengths around the obstacles instead of distances."""
        has_walls = self.gate or self.terrain == "rooms" or bool(self.map and self.map.is_moving_ai)
        return self.dense and has_walls

    @property
    def observation_layout(self) -> dict[str, slice]:
        """Each block's slice of a flat observation."""
        return make_observation_layout(*self.shape[1:])

    @cached_property
    def observation_size(self) -> int:
        return int(max(block.stop for block in self.observation_layout.values()))

    def to_keywords(self) -> dict[str, Any]:
        """Return built-in values, with no level name, that `make_world_settings` maps to `self`."""
        if self.listed:
            return {
                "level": [variant.to_keywords() for variant in self.listed],
                "weights": [*self.weights],
            }
        grid_keywords = {"size": self.width, "n_obstacles": self.n_obstacles, "gate": self.gate}
        carriers: Any = "all" if self.carriers == self.n_robots else self.carriers
        names = ("n_robots", "reach", "max_cycles", "signals", "view", *_CHOICES)
        return {
            **({"layout": self.map.text} if self.map else grid_keywords),
            **{name: getattr(self, name) for name in names},
            "scouts": "all" if self.scouts is None else self.scouts,
            "carriers": carriers if len({*self.table_carriers}) == 1 else [*self.table_carriers],
            **self._get_extended_keywords(),
        }

    def with_max_cycles(self, value: Any, *, only_lower: bool = False) -> "WorldSettings":
        """Return a copy with `max_cycles=value`. With `only_lower`, a lower limit is kept."""
        value = require_integer("max_cycles", value, 1, MAX_CYCLES)
        listed = tuple(
            variant.with_max_cycles(value, only_lower=only_lower) for variant in self.listed
        )
        limit = min(value, self.max_cycles) if only_lower else value
        return replace(self, max_cycles=limit, listed=listed)

    def with_weights(self, weights: Any) -> "WorldSettings":
        """Return a copy in which each variant's probability is proportional to its weight."""
        array, count = require_finite_array("weights", weights), len(self.variants)
        if array.shape != (count,):
            raise ValueError(f"weights needs a number for each of {count} levels, not {weights!r}")
        if array.min() < 0 or array.max() == 0:
            raise ValueError(f"weights must be 0 or more, and not all 0; they are {weights!r}")
        return replace(self, weights=tuple(array.tolist())) if self.listed else self


def make_world_settings(level: Any = "paper", **keywords: Any) -> WorldSettings:
    """Validate the envs' keywords. Each that is not None overrides its level's value.

    `level` may be a list, of names or of dicts of keywords, and `layout` a list of maps.
    """
    overrides = _validate_keywords(keywords)
    weights, layout = overrides.pop("weights", None), overrides.pop("layout", None)
    levels, layouts = _to_list("level", level), _to_list("layout", layout)
    require_integer("the number of levels and maps", len(levels) * len(layouts), 1, MAX_VARIANTS)
    variants: list[WorldSettings] = []
    cells = 0
    for entry, text in itertools.product(levels, layouts):
        defaults = _validate_keywords(entry) if isinstance(entry, Mapping) else {"level": entry}
        if "weights" in defaults:
            raise TypeError("weights belongs beside the list of levels, not in one of them")
        try:
            variants.append(_make_variant(defaults | overrides, text))
            _reject_ignored_none(variants[-1], keywords, entry)
        except ValueError as error:
            if len(levels) * len(layouts) > 1:
                raise ValueError(f"entry {len(variants)} of the list: {error}") from None
            raise
        cells = max(cells, variants[-1].width * variants[-1].height)
        require_integer("the cells of the list", cells * len(variants), 1, _MAX_CELLS_OF_VARIANTS)
    is_list = isinstance(level, list | tuple) or isinstance(layout, list | tuple)
    settings = _combine_variants(variants) if is_list else variants[0]
    return settings if weights is None else settings.with_weights(weights)


def _validate_keywords(keywords: Mapping[str, Any]) -> dict[str, Any]:
    for name in keywords:
        if name not in KEYWORDS:
            hint = format_suggestion(name, KEYWORDS)
            raise TypeError(f"table transport has no setting {name!r}; {hint}")
    return {name: value for name, value in keywords.items() if value is not None}


def _reject_ignored_none(variant: WorldSettings, *sources: Any) -> None:
    """Raise if a range is given as None, which keeps the level's limit and does not remove it."""
    for source, name in itertools.product(sources, ("sensor_range", "signal_range")):
        is_none = isinstance(source, Mapping) and name in source and source[name] is None
        if is_none and (limit := getattr(variant, name)) is not None:
            raise ValueError(f"{name}=None cannot override {limit}; for no limit, use {name}='all'")


def _to_list(name: str, value: Any) -> list[Any]:
    if not isinstance(value, list | tuple):
        return [value]
    if not value or any(entry is None for entry in value):
        raise ValueError(f"the list for {name} is empty, or holds None")
    return [*value]


def _make_variant(overrides: dict[str, Any], layout: Any) -> WorldSettings:
    level = LEVELS[require_choice("level", overrides.get("level", "paper"), LEVELS)]
    values: dict[str, Any] = DEFAULTS | level._asdict() | overrides
    for name in ("gate", "sender_offsets"):
        if not isinstance(values[name], bool | np.bool_):
            raise TypeError(f"{name} must be True or False, not {values[name]!r}")
    layout = values["layout"] if layout is None else layout
    world_map = None if layout is None else parse_map(layout)
    if world_map:
        height, width = world_map.obstacles.shape
        values |= _get_map_keywords(world_map, overrides)
    else:
        width = height = require_integer("size", values["size"], 3, MAX_SIZE)
    n_robots = require_integer("n_robots", values["n_robots"], 1, MAX_ROBOTS)
    settings = WorldSettings(
        width=width,
        height=height,
        n_robots=n_robots,
        n_obstacles=require_integer("n_obstacles", values["n_obstacles"], 0, MAX_SIZE**2),
        reach=require_integer("reach", values["reach"], 0, MAX_SIZE),
        max_cycles=require_integer("max_cycles", values["max_cycles"], 1, MAX_CYCLES),
        scouts=_parse_robot_count("scouts", values["scouts"], 0, n_robots),
        signals=require_integer("signals", values["signals"], 0, MAX_SIGNALS),
        table_carriers=_parse_carriers(values["carriers"], values["n_tables"], n_robots),
        sensor_range=_parse_range("sensor_range", values["sensor_range"]),
        signal_range=_parse_range("signal_range", values["signal_range"]),
        signal_dropout=_parse_probability("signal_dropout", values["signal_dropout"]),
        sender_offsets=bool(values["sender_offsets"]),
        gate=bool(values["gate"]),
        view=require_integer("view", values["view"], 1, MAX_VIEW),
        map=world_map,
        terrain=require_choice("terrain", values["terrain"], _CHOICES["terrain"]),
        observation=require_choice("observation", values["observation"], _CHOICES["observation"]),
        state=require_choice("state", values["state"], _CHOICES["state"]),
        reward=require_choice("reward", values["reward"], _CHOICES["reward"]),
    )
    _check_fit(settings)
    return settings


def _get_map_keywords(world_map: Map, overrides: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords that `world_map` fixes. Raise if `overrides` contradicts one."""
    height, width = world_map.obstacles.shape
    fixed = {
        "size": width if width == height else f"{width} x {height}",
        "n_obstacles": int(world_map.obstacles.sum()),
        "gate": world_map.plate is not None,
    }
    if len(world_map.robots):
        name = f"{world_map.source}: the number of robots"
        fixed["n_robots"] = require_integer(name, len(world_map.robots), 1, MAX_ROBOTS)
    if len(world_map.tables):
        fixed["n_tables"] = len(world_map.tables)
    for name, value in fixed.items():
        if overrides.get(name, value) != value:
            detail = " (no plate 'P' and no gate '=')" * (name == "gate" and not value)
            raise ValueError(
                f"{world_map.source}: {name}={overrides[name]!r} conflicts with the map, "
                f"which has {name} {value}{detail}; leave {name} out"
            )
    return fixed


def _parse_robot_count(name: str, value: Any, low: int, n_robots: int) -> int | None:
    if isinstance(value, str) and value == "all":
        return None
    count = require_integer(name, value, low, MAX_ROBOTS)
    if count > n_robots:
        raise ValueError(f"{name} is {count}, which is more than the {n_robots} robots")
    return count


def _parse_carriers(value: Any, n_tables: Any, n_robots: int) -> tuple[int, ...]:
    n_tables = require_integer("n_tables", n_tables, 1, MAX_TABLES)
    counts = (
        list(value) if isinstance(value, list | tuple) or np.ndim(value) else [value] * n_tables
    )
    if len(counts) != n_tables:
        raise ValueError(f"carriers has {len(counts)} entries, but n_tables is {n_tables}")
    return tuple(_parse_robot_count("carriers", count, 1, n_robots) or n_robots for count in counts)


def _parse_range(name: str, value: Any) -> int | None:
    is_unlimited = value is None or (isinstance(value, str) and value == "all")
    return None if is_unlimited else require_integer(name, value, 0, MAX_SIZE)


def _parse_probability(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {value}")
    return float(value)


def _check_fit(settings: WorldSettings) -> None:
    if settings.gate and settings.n_tables > 1:
        raise ValueError(f"gate=True needs n_tables=1, not {settings.n_tables}")
    for name in ("signal_range", "signal_dropout", "sender_offsets"):
        if not settings.signals and name in settings._get_extended_keywords():
            raise ValueError(f"{name} needs signals of at least 1")
    size, robots, rooms = settings.width, settings.n_robots, settings.terrain == "rooms"
    free = size * settings.height
    if (rooms or settings.gate) and not settings.map:
        walls = "terrain='rooms'" if rooms else "a gate"
        if size < MIN_WALLED_SIZE:
            raise ValueError(f"size {size} is too small for {walls}: it needs {MIN_WALLED_SIZE}")
        free -= (4 * size if rooms else size) + settings.gate
    if settings.gate and not settings.map:
        inset, shift = get_wall_range(size)
        if robots == 1:
            raise ValueError("a gate needs at least 2 robots, since one must stand by the plate")
        if robots + 2 > (side := (inset - shift) * (size - 2)):
            raise ValueError(f"{robots} robots may not fit on the {side} cells before the gate")
    if robots + settings.n_obstacles + settings.n_tables + 1 > free:
        prefix = f"{settings.map.source}: " if settings.map else ""
        raise ValueError(
            f"{prefix}n_robots={robots}, n_obstacles={settings.n_obstacles}, "
            f"n_tables={settings.n_tables} and the goal do not fit on {free:,} cells"
        )
    reach, carriers = settings.reach, settings.carriers
    room = min(2 * reach + 1, size) * min(2 * reach + 1, settings.height)
    if carriers > room:
        raise ValueError(f"carriers={carriers} do not fit on the {room} cells within reach {reach}")


def _get_space_keywords(settings: WorldSettings) -> dict[str, Any]:
    """Return the settings in which the entries of a list must agree."""
    return {
        "observation": settings.observation,
        "state": settings.state,
        "the use of reward='individual'": settings.reward == "individual",
        "size (which state='compact' would allow)": (
            settings.state == "full" and f"{settings.width} x {settings.height}"
        ),
    }


def require_same_spaces(first: WorldSettings, second: WorldSettings, subject: str) -> None:
    """Raise ValueError, naming `subject`, unless both settings give the same spaces."""
    expected = _get_space_keywords(first)
    for name, value in _get_space_keywords(second).items():
        if value != expected[name]:
            raise ValueError(
                f"all levels and maps of an env need the same spaces, but {subject} "
                f"differ in {name}: {expected[name]} and {value}"
            )


def _combine_variants(variants: list[WorldSettings]) -> WorldSettings:
    for index, variant in enumerate(variants):
        require_same_spaces(variants[0], variant, f"entries 0 and {index}")
    scouts = (variant.scouts for variant in variants if variant.scouts is not None)
    most_tables = max(variants, key=lambda variant: variant.shape.observed_tables)
    return replace(
        variants[0],
        n_robots=max(variant.n_robots for variant in variants),
        scouts=next(scouts, None),
        signals=max(variant.signals for variant in variants),
        gate=any(variant.gate for variant in variants),
        view=max(variant.view for variant in variants),
        table_carriers=most_tables.table_carriers,
        sensor_range=most_tables.sensor_range,
        sender_offsets=any(variant.sender_offsets for variant in variants),
        width=max(variant.width for variant in variants),
        height=max(variant.height for variant in variants),
        max_cycles=max(variant.max_cycles for variant in variants),
        listed=tuple(variants),
        weights=(1.0,) * len(variants),
    )
