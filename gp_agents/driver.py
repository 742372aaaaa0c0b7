"""`evolve`: configures a task, runs the loop, and saves the results."""

import copy
import json
import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from ..core.streams import validate_seed
from ..core.threads import count_workers
from ..core.validation import require_choice
from ..render.notebook import is_in_notebook
from .control.task import EnvTask
from .controller import Controller
from .controller_file import format_team, parse_team
from .evolution.loop import Loop
from .evolution.progress import Progress, Reporter
from .evolution.pruning import finish_run
from .evolution.settings import import_operators
from .evolution.state import State
from .evolution.stopping import find_stop_reason
from .evolution.task import Task
from .notebook_progress import NotebookProgress
from .registry import describe_task, find_entry, make_task
from .run import Run
from .storage.checkpoint import encode_checkpoint
from .storage.loading import load_policy
from .storage.resuming import (
    complete_recorded_settings,
    get_recorded_keywords,
    load_legacy_result,
    load_verified_state,
    require_custom_operators,
)
from .storage.run_directory import RunDirectory, encode_history

CHECKPOINT_SECONDS = 2.0
Start = Controller | str | Path


class Interrupted(KeyboardInterrupt):
    """Raised by `evolve` on Ctrl-C.

    Args:
        run: The run so far, or None if no generation had ended. Also an attribute.
    """

    def __init__(self, run: Run | None) -> None:
        super().__init__()
        self.run = run


def evolve(
    task: Task[Any] | str | Callable[[], Any],
    preset: str | None = None,
    seed: int | None = None,
    *,
    jobs: int | None = None,
    cluster: str | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    start_from: Start | Sequence[Start] = (),
    teacher: Any = None,
    on_generation: Callable[[Run], object] | None = None,
    on_progress: Callable[[Progress], object] | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Evolve a team for a task.

    Args:
        task: A `Task` or its registered name, or an env's id or factory.
        preset: The name of one of the task's presets. Defaults to "default".
        seed: Determines the result, whatever `jobs` and `cluster` are. Defaults to 0.
        jobs: The number of threads or processes. Defaults to the number of cores.
        cluster: The address of a Dask scheduler, on whose workers an env's episodes run.
        out: The run directory, which receives the checkpoints and the results.
        resume: Continue the run in `out`, with its recorded preset, seed and settings.
        overwrite: Replace a run that `out` already holds.
        start_from: Controllers for the first population, or their paths or bundled names.
        teacher: For an env, a policy that the first generation imitates: a function of the
            observation, an object with `predict`, a `Policy`, or a controller's path.
        on_generation: Called with the run after each generation.
        on_progress: Called with a `Progress` within each generation.
        quiet: Hide the progress bar in a notebook.
        **settings: Overrides of the preset's settings, such as `max_work`. If `task` is a name,
            also its keywords, as in `evolve("transport", level="gate")`.

    Returns:
        The finished run.

    Raises:
        ValueError: An argument is invalid, or contradicts the run that is resumed.
        FileExistsError: `out` holds a run, and neither `resume` nor `overwrite` is set.
        Interrupted: The user pressed Ctrl-C.
    """
    start_time = time.monotonic()
    if resume and (out is None or overwrite):
        raise ValueError("resume needs `out`, the run directory, and excludes `overwrite`")
    directory = None if out is None else RunDirectory(out)
    recorded = directory.read_record() if directory and resume else {}
    preset = preset or recorded.get("preset", "default")
    if start_from and not resume:  # a restart would discard the descendants of `start_from`
        settings = {"trial_starts": 0} | settings
    task = _configure_task(task, preset, settings, recorded)
    if cluster is not None and not task.can_use_cluster:
        raise ValueError(f"{type(task).__name__} runs on one machine, so it takes no cluster")
    if teacher is not None:
        if not isinstance(task, EnvTask):
            raise ValueError(f"teacher is for an env, not for {type(task).__name__}")
        task.teacher = load_policy(teacher) if isinstance(teacher, str | Path) else teacher
    task.seed = validate_seed(recorded.get("seed", 0) if seed is None else seed)
    task.jobs, task.cluster, task.search_state = count_workers(jobs), cluster, {}
    if is_in_notebook() and not quiet:
        bar = NotebookProgress()
        on_generation = _chain_callbacks(bar.show_generation, on_generation)
        on_progress = _chain_callbacks(bar.show_progress, on_progress)
    task.progress_reporter = Reporter(on_progress)
    with ExitStack() as stack:
        stack.callback(delattr, task, "progress_reporter")
        stack.callback(task.close)
        task.prepare()
        loop = Loop(task)
        starts = _format_starts(loop, start_from) or recorded.get("start_from", [])
        record = {
            "task": describe_task(task),
            "preset": preset,
            "seed": task.seed,
            "settings": task.settings.as_dict(),
            "start_from": starts,
        }
        teams = [parse_team(text, task.primitives, task.tree_names) for text in starts]
        state = loop.create_state(teams)
        if directory:
            stack.enter_context(directory.hold_lock())
            if resume:
                state = load_verified_state(loop, directory, record, state)
            directory.begin_run(record, resume=resume, overwrite=overwrite)
            if resume and (run := load_legacy_result(loop, directory, state)):
                _save_run(directory, state, run, is_final=True)
                return run
        return _run_generations(loop, state, directory, on_generation, start_time)


def _configure_task(
    source: Any, preset: str, arguments: dict[str, Any], recorded: dict[str, Any]
) -> Task[Any]:
    """Return a new task with its `settings`. `arguments` override `recorded`, then `preset`."""
    keyword_names, keywords = [], {}
    if isinstance(source, str):
        keyword_names = find_entry(source).list_keywords()
        keywords = get_recorded_keywords(source, recorded)
        keywords |= {name: arguments.pop(name) for name in keyword_names if name in arguments}
    task = copy.copy(make_task(source, **keywords))
    presets = task.presets
    defaults = presets[require_choice("preset", preset, presets)]
    for name in arguments:  # checked here, so that suggestions include the task's keywords
        require_choice("setting", name, [*defaults.__struct_fields__, *keyword_names])
    overrides = import_operators(arguments)
    if recorded:
        require_custom_operators(recorded["settings"], overrides)
        overrides = complete_recorded_settings(defaults, recorded["settings"]) | overrides
    task.settings = defaults.with_changes(overrides)
    return task


def _chain_callbacks(first: Callable[[Any], object], second: Callable[[Any], object] | None) -> Any:
    return first if second is None else lambda event: (first(event), second(event))


def _format_starts(loop: Loop, starts: Start | Sequence[Start]) -> list[Any]:
    """Return the team of each of `starts` as text, in the task's primitives."""
    starts = [starts] if isinstance(starts, Start) else starts
    policies = [load_policy(start) if isinstance(start, str | Path) else start for start in starts]
    for policy in policies:
        if not isinstance(policy, Controller):
            raise TypeError(f"cannot start from {type(policy).__name__}, which has no trees")
    return [format_team(loop.checked.adopt(policy), loop.task.primitives) for policy in policies]


def _run_generations(
    loop: Loop,
    state: State,
    directory: RunDirectory | None,
    on_generation: Callable[[Run], Any] | None,
    start_time: float,
) -> Run:
    def make_run() -> Run:
        reason = find_stop_reason(loop.task, state, time.monotonic() - start_time)
        return Run(loop.task, finish_run(loop, state) if reason else state, reason)

    save_time = -math.inf
    try:
        run = make_run()
        while not run.done:
            state = loop.advance(state)
            run = make_run()
            if on_generation:
                on_generation(run)
            if directory and not run.done and time.monotonic() - save_time > CHECKPOINT_SECONDS:
                _save_run(directory, state, run, is_final=False)
                save_time = time.monotonic()
        _ = run.policy  # `Task.polish` may need resources that `Task.close` releases
        if directory:
            _save_run(directory, state, run, is_final=True)
    except BaseException as error:
        run = Run(loop.task, state)
        if directory and state.history:
            # After a second Ctrl-C, the last complete save remains.
            with suppress(KeyboardInterrupt, *([OSError] if isinstance(error, OSError) else [])):
                _save_run(directory, state, run, is_final=True)
        if isinstance(error, KeyboardInterrupt):
            raise Interrupted(run if state.history else None) from None
        raise
    return run


def _save_run(directory: RunDirectory, state: State, run: Run, *, is_final: bool) -> None:
    """Write `state` as the checkpoint, and the results from `run`, which may have been pruned."""
    files = {
        directory.checkpoint: encode_checkpoint(state, run.task.primitives),
        directory.history: encode_history(run.state.history),
    }
    try:
        if run.fitness < math.inf:
            files |= {
                directory.controller: _encode_controller(run),
                directory.front: _encode_front(run),
            }
    finally:
        # A checkpoint without a controller is still saved, but never replaces another run.
        if directory.controller in files or not directory.holds_another_run:
            directory.write(files, is_final=is_final)


def _encode_controller(run: Run) -> bytes:
    if not isinstance(run.policy, Controller):
        raise TypeError(f"only a Controller can be saved, not the task's {run.policy!r:.60}")
    return run.policy.to_file_text().encode()


def _encode_front(run: Run) -> bytes:
    teams = [
        {"size": entry.size, "fitness": entry.fitness, "controller": entry.policy.to_toml()}
        for entry in run.front
    ]
    return (json.dumps(teams, indent=2) + "\n").encode()
