"""The levels. A released level never changes. This module imports nothing that is slow."""

from typing import Any, NamedTuple


class Level(NamedTuple):
    """The keywords that a level's name stands for."""

    size: int = 32
    n_robots: int = 4
    n_obstacles: int = 64
    reach: int = 2
    max_cycles: int = 200
    terrain: str = "scatter"
    scouts: int | str = "all"
    signals: int = 0
    carriers: int | str | tuple[int, ...] = "all"
    gate: bool = False
    n_tables: int = 1
    sensor_range: int | None = None
    signal_range: int | None = None
    signal_dropout: float = 0.0
    sender_offsets: bool = False


LEVELS = {
    "paper": Level(),
    "cluttered": Level(n_obstacles=192),
    "tight": Level(reach=1),
    "crowd": Level(size=64, n_robots=8, n_obstacles=256, max_cycles=400),
    "squeeze": Level(n_robots=6, reach=1),
    "rooms": Level(terrain="rooms", n_obstacles=16, max_cycles=400),
    "scout": Level(scouts=1, signals=8, carriers=3),
    "gate": Level(gate=True, carriers=3, n_obstacles=32),
    "expedition": Level(
        terrain="rooms", scouts=1, signals=8, gate=True, carriers=3, n_obstacles=16, max_cycles=600
    ),
    "warehouse": Level(n_robots=8, n_tables=8, carriers=(2, 3, 4, 5, 2, 3, 4, 5), max_cycles=400),
    "recruit": Level(
        size=48,
        n_robots=8,
        n_obstacles=144,
        n_tables=2,
        carriers=6,
        sensor_range=3,
        signals=4,
        sender_offsets=True,
        max_cycles=600,
    ),
}
DEFAULTS = {"view": 1, "observation": "flat", "state": "full", "reward": "dense", "layout": None}
"""The defaults of the keywords that no level sets."""
KEYWORDS = ("level", *Level._fields, *DEFAULTS, "weights")
"""All keywords that describe the worlds. The envs also take `render_mode`."""

_KEYWORDS_FIXED_BY_LAYOUT = ("size", "n_robots", "n_obstacles", "gate", "n_tables", "weights")


def merge_keywords(recorded: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Apply `overrides` to `recorded`: `level` replaces every keyword, `layout` those it fixes."""
    if "level" in overrides:
        return overrides
    dropped = _KEYWORDS_FIXED_BY_LAYOUT if overrides.get("layout") is not None else ()
    return {key: value for key, value in recorded.items() if key not in dropped} | overrides
