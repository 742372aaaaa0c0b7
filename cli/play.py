"""`teamgp play`."""

from typing import Annotated, Any

from typer import Argument, Option

from .options import POLICY_HELP, EnvKeywords, Level, MapFile, Plugins, get_default_keywords


def play(
    policy: Annotated[
        str | None, Argument(help=f"Your teammates; by default the level's own. {POLICY_HELP}")
    ] = None,
    level: Level = None,
    map_path: MapFile = None,
    seed: Annotated[int, Option(help="The first world.")] = 0,
    robot: Annotated[int, Option(help="The robot that you drive.")] = 0,
    assignments: EnvKeywords = None,
    plugins: Plugins = None,
) -> None:
    """Drive one robot by keyboard beside evolved teammates."""
    from ..experiments.playing.lookup import find_bundled_controller
    from ..experiments.runs import parse_env_keywords
    from ..experiments.windows import open_game

    options: dict[str, Any] = get_default_keywords(level, map_path) | parse_env_keywords(
        assignments, level=level, map_path=map_path, seed=seed, robot=robot
    )
    open_game(policy or find_bundled_controller(options["level"]), **options).run()
