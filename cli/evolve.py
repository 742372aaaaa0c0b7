"""`teamgp evolve`."""

import re
import shlex
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from .options import Jobs, Level, MapFile, Plugins, get_default_keywords

if TYPE_CHECKING:
    from ..gp_agents import Progress, Run

_INTERRUPTED_EXIT_CODE = 130


def evolve(
    task: Annotated[
        str | None, Argument(help="transport (the default), sin, an env's id, or your own task.")
    ] = None,
    preset: Annotated[
        str | None, Option(help="default, paper, and for transport paper-active.")
    ] = None,
    level: Level = None,
    map_file: MapFile = None,
    seed: Annotated[int | None, Option(help="0 by default.")] = None,
    generations: int | None = None,
    population: int | None = None,
    max_work: Annotated[
        float | None, Option(help="Stop after this much work, such as env steps.")
    ] = None,
    max_seconds: Annotated[float | None, Option(help="Stop after this long.")] = None,
    target: Annotated[
        float | None, Option(help="Stop at this fitness or lower; for an env, minus the return.")
    ] = None,
    jobs: Jobs = None,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Play an env's episodes on this Dask cluster.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change a setting; env.KEY goes to the env."),
    ] = None,
    start_from: Annotated[
        list[str] | None, Option(metavar="POLICY", help="Put a controller in the first population.")
    ] = None,
    teacher: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Imitate this controller or Stable-Baselines3 model first. "
            "Loading a model executes code, so use only a file that you trust.",
        ),
    ] = None,
    watch: Annotated[bool, Option("--watch", help="Show the best team so far, live.")] = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run directory; by default a new one in runs/.")
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Go on with the run in --out, or extend it.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in --out.")] = False,
    plugins: Plugins = None,
) -> None:
    """Evolve a team, score it, and write the controller, the history and pictures."""
    from .. import gp_agents
    from ..experiments import find_policy, runs
    from ..gp_agents.storage.run_directory import RunDirectory, create_run_directory
    from . import console

    if resume and out is None:
        raise ValueError("--resume needs --out DIR, the run directory")
    defaults = {} if resume else get_default_keywords(level, map_file)
    assignments = [*(f"{key}={value}" for key, value in defaults.items()), *(assignments or ())]
    task_object, settings = runs.make_task_and_settings(
        task, level, map_file, assignments, out if resume else None
    )
    limits: dict[str, Any] = {"generations": generations, "population": population}
    limits |= {"max_work": max_work, "max_seconds": max_seconds, "target": target}
    settings |= {name: limit for name, limit in limits.items() if limit is not None}
    starts: list[Any] = [find_policy(source) for source in start_from or ()]
    teacher_policy = teacher and runs.load_teacher(teacher)
    directory = out or create_run_directory(task or "transport")
    run_directory, run = RunDirectory(directory), None
    try:
        with ExitStack() as stack:
            stack.enter_context(console.announce_compilation())
            display = _ProgressDisplay(stack, watch)
            run = gp_agents.evolve(
                task_object,
                preset,
                seed,
                jobs=jobs,
                cluster=cluster,
                out=directory,
                resume=resume,
                overwrite=overwrite,
                start_from=starts,
                teacher=teacher_policy,
                on_generation=display.show_generation,
                on_progress=display.show_progress,
                **settings,
            )
        _report_run(run, directory)
    except KeyboardInterrupt as interrupt:
        holds_previous_run = overwrite and getattr(interrupt, "run", run) is None
        if run_directory.record.exists() and not holds_previous_run:
            modules = [*(plugins or ()), (task or "").rpartition(":")[0]]
            options = _list_resume_options(modules, assignments or [], cluster)
            command = format_command_line(
                ["teamgp", "evolve", *options, "--resume", "--out", str(directory)]
            )
            console.out.print(f"Stopped. The work so far is in {directory}. To go on:\n  {command}")
        raise Exit(_INTERRUPTED_EXIT_CODE) from None
    finally:
        if out is None and not run_directory.record.exists():  # the run was refused
            with suppress(OSError):
                run_directory.lock.unlink(missing_ok=True)
                directory.rmdir()


def _list_resume_options(
    modules: list[str], assignments: list[str], cluster: str | None
) -> list[str]:
    """Return the options that `--resume` needs again, because `run.json` cannot restore them."""
    options = []
    for module in filter(None, modules):
        options += ["--import", module]
    for assignment in assignments:
        if re.search(r"\w:\w", assignment):  # a custom operator, as MODULE:FUNCTION
            options += ["--set", assignment]
    return [*options, "--cluster", cluster] if cluster else options


def format_command_line(words: list[str]) -> str:
    """Join and quote `words` for the user's shell. On Windows, only double quotes quote."""
    if sys.platform != "win32":
        return shlex.join(words)
    return " ".join(word if re.fullmatch(r"[\w:./\\-]+", word) else f'"{word}"' for word in words)


class _ProgressDisplay:
    """A bar for the generations, one for the batch being scored, and the window of --watch."""

    def __init__(self, stack: ExitStack, watch: bool) -> None:
        from .console import make_progress_bar

        self._stack, self._bar, self._live_view = stack, make_progress_bar(), None
        if watch:
            from ..experiments.live import LiveView

            self._live_view = stack.enter_context(LiveView())
        self._generation_task = self._bar.add_task("first generation", total=None)
        self._batch_task = self._bar.add_task("", total=None)

    def show_progress(self, progress: "Progress") -> None:
        if not self._bar.live.is_started:
            self._stack.enter_context(self._bar)
        self._bar.update(self._generation_task, completed=progress.generation)
        text, total = f"{progress.stage}, work {progress.work:,}", progress.total or None
        self._bar.update(self._batch_task, completed=progress.done, total=total, description=text)

    def show_generation(self, run: "Run") -> None:
        done, measure = len(run.state.history), run.measure
        total = done if run.done else run.settings.generations
        if (budget := run.settings.max_work) and (work := run.state.history[-1].work):
            total = min(total, max(done, round(done * budget / work)))  # an estimate
        text = f"{measure.name} {measure.from_fitness(run.fitness):.5g}"
        self._bar.update(self._generation_task, completed=done, total=total, description=text)
        self._bar.update(self._batch_task, visible=not run.done)
        if self._live_view:
            self._live_view(run)


def _make_front_table(run: "Run", path: Path) -> Any:
    from ..experiments.scoring.tables import Table

    measure = run.measure
    rows = [
        [f"{entry.size:,}", f"{measure.from_fitness(entry.fitness):.5g}"] for entry in run.front
    ]
    hint = format_command_line(["teamgp", "show", str(path), "--size", "N"])
    return Table(
        "The best team at each size", ["nodes", measure.name], rows, f"To read one: {hint}"
    )


def _format_teacher_comparison(run: "Run", teacher_return: float) -> str:
    value = run.measure.from_fitness(run.fitness)
    is_comparable = run.measure.name == "return" and min(value, teacher_return) > 0
    fraction = f" ({value / teacher_return:.0%})" if is_comparable else ""
    return (
        f"On the validation cases, the teacher's return is {teacher_return:.5g}. "
        f"The {run.measure.name} of the program is {value:.5g}{fraction}, "
        f"with {run.policy.size:,} nodes."
    )


def _report_run(run: "Run", path: Path) -> None:
    from ..experiments.pictures import save_run_pictures
    from ..experiments.scoring.evaluation import make_comparison_tables
    from ..experiments.scoring.protocol import evaluate
    from ..gp_agents.storage.run_directory import RunDirectory
    from .console import out, print_tables

    suffixes = {"generations": "", "solved": ", which solved the task"}
    reason = suffixes.get(str(run.stopped_by), f", stopped by {run.stopped_by}")
    out.print(f"The run ended with generation {len(run.history):,}{reason}.")
    if run.teacher_return is not None:
        out.print(_format_teacher_comparison(run, run.teacher_return))
    print_tables([_make_front_table(run, path)])
    print_tables(make_comparison_tables([evaluate(run.policy, run.task, name="evolved")]))
    directory = RunDirectory(path)
    pictures = []
    try:
        with directory.hold_lock():
            pictures = save_run_pictures(run, directory)
    except (PermissionError, BlockingIOError) as error:  # such as one that is open, on Windows
        out.print(f"The pictures were not all written: {error}")
    for file in [directory.controller, directory.front, directory.history, *pictures]:
        out.print(f"Wrote {file}")
