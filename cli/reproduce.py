"""`teamgp reproduce`."""

import importlib
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from .options import Jobs


def reproduce(
    paper: Annotated[Literal["soule", "cho-zhang", "teams"], Argument()],
    trials: Annotated[
        int | None,
        Option(
            min=2,
            max=10_000,
            help="Runs of each set-up: 50 for soule, 20 for cho-zhang, 8 for teams.",
        ),
    ] = None,
    jobs: Jobs = None,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the trials on this Dask scheduler.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="runs/PAPER by default. Trials that are there are reused."),
    ] = None,
) -> None:
    """Rerun a paper's experiments, or the study that joins them, and write tables and figures."""
    from ..experiments.papers.trials import Workers
    from . import console

    experiment = importlib.import_module(f"teamgp.experiments.papers.{paper.replace('-', '_')}")
    directory = out or Path("runs", paper)
    counts = {} if trials is None else {"trials": trials}
    try:
        with console.make_progress_bar() as bar:
            row = bar.add_task("trials", total=None)
            workers = Workers(
                jobs, cluster, lambda n, total: bar.update(row, completed=n, total=total)
            )
            report = experiment.reproduce(directory, workers=workers, **counts)
    except KeyboardInterrupt:
        console.out.print(f"Stopped. Finished trials are in {directory}; rerun to continue.")
        raise Exit(130) from None
    console.print_tables(report.tables)
    for file in report.files:
        console.out.print(f"Wrote {file}")
