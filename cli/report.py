"""`teamgp report`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def report(
    files: Annotated[
        list[str],
        Argument(
            metavar="[METHOD=]FILE...",
            help="JSON from `teamgp evaluate --json`. Each result is one run or checkpoint on "
            "one level, of the METHOD or else of the policy that it names. "
            "FILE may hold wildcards.",
        ),
    ],
    plot: Annotated[
        Path, Option(metavar="FILE", help="The plot's path: a .png, .svg or .pdf file.")
    ] = Path("report.png"),
    curves: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also plot efficiency against training steps, in this file."),
    ] = None,
    marl_eval: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the results as marl-eval's JSON.")
    ] = None,
    markdown: Annotated[bool, Option("--markdown", help="Print the table as Markdown.")] = False,
) -> None:
    """Compare methods over seeds and levels, by their interquartile mean efficiency."""
    from ..core.files import write_text
    from ..experiments.scoring.aggregate import aggregate
    from ..experiments.scoring.results import read_results
    from ..experiments.show import validate_picture_path
    from ..render.output_files import require_replaceable
    from .console import print_tables, status

    for path in filter(None, [plot, curves]):
        validate_picture_path(path)
    if curves and curves.resolve() == plot.resolve():
        raise ValueError(f"--plot and --curves are both {plot}; choose two paths")
    if marl_eval:
        require_replaceable(marl_eval, "marl-eval")
    comparison = aggregate(read_results(files))
    comparison.plot(plot)
    if curves:
        comparison.plot_curves(curves)
    if marl_eval:
        write_text(marl_eval, json.dumps(comparison.to_marl_eval(), indent=2))
    if markdown:
        print(comparison.table().markdown())
    else:
        print_tables([comparison.table()])
    for path in filter(None, [plot, curves, marl_eval]):
        status.print(f"Wrote {path}")
