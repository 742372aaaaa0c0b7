"""`teamgp edit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import POLICY_HELP, EnvKeywords, Plugins


def edit(
    path: Annotated[
        Path | None, Argument(metavar="[FILE]", help="The map to open, or a name for a new one.")
    ] = None,
    policy: Annotated[str, Option(help=f"The team that tries the map. {POLICY_HELP}")] = "expert",
    level: Annotated[str | None, Option(help="The level whose rules hold on the map.")] = None,
    seed: Annotated[int, Option(help="The world that a new map starts from.")] = 0,
    assignments: EnvKeywords = None,
    plugins: Plugins = None,
) -> None:
    """Draw a map with the mouse, see a team try it, and save it."""
    from ..experiments.runs import parse_env_keywords
    from ..experiments.windows import open_editor

    options = parse_env_keywords(assignments, path=path, policy=policy, level=level, seed=seed)
    open_editor(**options).run()
