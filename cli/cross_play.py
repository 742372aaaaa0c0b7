"""`teamgp cross-play`."""

import json
from typing import Annotated

from typer import Argument, Option

from .options import (
    POLICY_HELP,
    AsJson,
    EnvKeywords,
    Episodes,
    Level,
    MapFile,
    Plugins,
    get_default_keywords,
)


def cross_play(
    policies: Annotated[list[str], Argument(metavar="POLICY...", help=POLICY_HELP)],
    partners: Annotated[
        list[str] | None,
        Option(
            "--partner",
            metavar="POLICY",
            help="A kind of teammate; it may repeat. By default held-out, expert and scripted.",
        ),
    ] = None,
    score: Annotated[str, Option(help="efficiency, success or ticks.")] = "efficiency",
    level: Level = None,
    map_file: MapFile = None,
    episodes: Episodes = None,
    as_json: AsJson = False,
    assignments: EnvKeywords = None,
    plugins: Plugins = None,
) -> None:
    """Score each policy as one robot among other teammates, and its gain over an idle robot."""
    from .. import experiments
    from ..experiments.playing.lookup import build_world_keywords
    from ..experiments.runs import parse_env_keywords
    from .console import announce_compilation, print_tables

    options = get_default_keywords(level, map_file) | parse_env_keywords(
        assignments, policies=policies, partners=partners, episodes=episodes
    )
    keywords = build_world_keywords("transport", level, map_file, options)
    with announce_compilation():
        result = experiments.cross_play(**keywords)
    if as_json:
        print(json.dumps(result.summary(), indent=2))
    else:
        print_tables([result.table(score)])
