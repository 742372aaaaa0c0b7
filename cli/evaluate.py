"""`teamgp evaluate`."""

import json
from typing import Annotated

from typer import Argument

from .options import (
    POLICY_HELP,
    AsJson,
    EnvKeywords,
    Episodes,
    Level,
    MapFile,
    Plugins,
    TaskName,
    get_default_keywords,
)


def evaluate(
    policies: Annotated[list[str], Argument(metavar="POLICY...", help=POLICY_HELP)],
    level: Level = None,
    map_file: MapFile = None,
    episodes: Episodes = None,
    as_json: AsJson = False,
    task: TaskName = None,
    assignments: EnvKeywords = None,
    plugins: Plugins = None,
) -> None:
    """Score policies on the test worlds, and compare them with the first."""
    from ..experiments.runs import parse_env_keywords
    from ..experiments.scoring.evaluation import make_comparison_tables
    from ..experiments.scoring.protocol import evaluate_side_by_side
    from .console import announce_compilation, print_tables

    keywords = get_default_keywords(level, map_file) | parse_env_keywords(assignments)
    with announce_compilation():
        groups = evaluate_side_by_side(policies, task, level, map_file, episodes, keywords)
    if as_json:
        summaries = [
            result.summary(group[0] if index else None)
            for group in groups
            for index, result in enumerate(group)
        ]
        print(json.dumps(summaries, indent=2))
    else:
        print_tables(table for group in groups for table in make_comparison_tables(group))
