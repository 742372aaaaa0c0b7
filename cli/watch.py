"""`teamgp watch`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .options import (
    POLICY_HELP,
    EnvKeywords,
    Level,
    MapFile,
    Plugins,
    TaskName,
    get_default_keywords,
)


def watch(
    policies: Annotated[
        list[str] | None,
        Argument(metavar="[POLICY]...", help=f"{POLICY_HELP} By default, the level's own."),
    ] = None,
    level: Level = None,
    map_path: MapFile = None,
    seed: Annotated[int, Option(help="The first world.")] = 0,
    record: Annotated[
        Path | None,
        Option(metavar="FILE.gif", help="Write one episode to this file, with no window."),
    ] = None,
    task: TaskName = None,
    assignments: EnvKeywords = None,
    plugins: Plugins = None,
) -> None:
    """Watch a policy, or several side by side. Click a robot to see why it moves."""
    from ..experiments.playing.lookup import find_bundled_controller
    from ..experiments.runs import parse_env_keywords
    from ..experiments.watch import watch

    options: dict[str, Any] = get_default_keywords(level, map_path) | parse_env_keywords(
        assignments, task=task, level=level, map_path=map_path, seed=seed, record=record
    )
    watch(*(policies or [find_bundled_controller(options["level"])]), **options)
    if record:
        print(f"Wrote {record}")
