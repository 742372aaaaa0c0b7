"""Independent trials on local processes or on Dask, each saved as it finishes."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...core.files import write_text
from ...core.processes import ProcessPool

Trial = dict[str, Any]


@dataclass(frozen=True)
class Workers:
    """Where trials run, and who is told of their progress."""

    jobs: int | None = None
    """Local processes; None means one for each core."""
    cluster: str | None = None
    """A Dask scheduler's address, to use instead of local processes."""
    on_progress: Callable[[int, int], object] = lambda done_count, total_count: None


def _run_trial(function: Callable[..., Trial], trial: Trial) -> str:
    return json.dumps(trial | function(**trial), default=lambda array: array.tolist())


def _get_result_path(function: Callable[..., Trial], trial: Trial, directory: Path) -> Path:
    identity = json.dumps([version("teamgp"), function.__name__, trial], sort_keys=True)
    return directory / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"


def load_trials(
    function: Callable[..., Trial], trials: Sequence[Trial], directory: Path
) -> list[Trial]:
    """Return the results of those `trials` that `directory` holds, in order. Nothing is run."""
    paths = [_get_result_path(function, trial, directory) for trial in trials]
    return [json.loads(path.read_bytes()) for path in paths if path.exists()]


def run_trials(
    function: Callable[..., Trial], trials: Sequence[Trial], workers: Workers, directory: Path
) -> list[Trial]:
    """Return each trial's keywords merged with what `function` returns for them, in order.

    Keywords and results must be JSON values or arrays. Results already in `directory` are reused.
    """
    directory.mkdir(parents=True, exist_ok=True)
    paths = [_get_result_path(function, trial, directory) for trial in trials]
    pending = [index for index, path in enumerate(paths) if not path.exists()]
    done_count = len(trials) - len(pending)
    workers.on_progress(done_count, len(trials))
    if pending:
        calls = [partial(_run_trial, function, trials[index]) for index in pending]
        with closing(ProcessPool(workers.jobs, workers.cluster)) as pool:
            for index, result in pool.run_unordered(calls):
                write_text(paths[pending[index]], result)
                done_count += 1
                workers.on_progress(done_count, len(trials))
    return load_trials(function, trials, directory)
