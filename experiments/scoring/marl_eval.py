"""Converts results to the JSON that marl-eval reads (Gorsane et al., 2022)."""

from collections.abc import Mapping
from typing import Any

from .results import RunRecord, TrainingRun

_ENVIRONMENT = "teamgp"
_METRICS = ("success_rate", "mean_efficiency", "mean_delivered_fraction", "mean_return")


def convert_to_marl_eval(runs: Mapping[str, Mapping[str, list[TrainingRun]]]) -> dict[str, Any]:
    """Convert `runs[method][level]`, omitting the methods that record no training steps."""
    trained = {
        method: levels
        for method, levels in runs.items()
        if any(run[-1].training_steps is not None for rs in levels.values() for run in rs)
    }
    if not trained:
        raise ValueError("marl-eval needs training_steps, which none of the results records")
    levels = dict.fromkeys(level for by_level in trained.values() for level in by_level)
    cells = {(m, level): trained[m].get(level, []) for level in levels for m in trained}
    _require_equal_shapes(cells)
    records = [record for cell in cells.values() for run in cell for record in run]
    metrics = [key for key in _METRICS if all(getattr(r, key) is not None for r in records)]
    tasks: dict[str, Any] = {level: {} for level in levels}
    for (method, level), cell in cells.items():
        tasks[level][method] = {
            f"run_{number}": _convert_run(run, metrics) for number, run in enumerate(cell, 1)
        }
    return {_ENVIRONMENT: tasks}


def _require_equal_shapes(cells: Mapping[tuple[str, str], list[TrainingRun]]) -> None:
    """marl-eval reads the numbers of runs and steps from the first cell, and ignores any more."""
    expected = None
    for (method, level), runs in cells.items():
        counts = [sum(record.training_steps is not None for record in run) for run in runs]
        expected = expected or [max(counts, default=1)] * max(1, len(counts))
        if counts != expected:
            raise ValueError(
                "marl-eval needs equal numbers of runs and of checkpoints with training_steps, but "
                f"the runs of {method!r} on {level} have {counts} checkpoints, not {expected}"
            )


def _convert_run(run: TrainingRun, metrics: list[str]) -> dict[str, Any]:
    def select_metrics(record: RunRecord) -> dict[str, list[float]]:
        return {key.removeprefix("mean_"): [getattr(record, key)] for key in metrics}

    steps = {
        f"step_{number}": {"step_count": record.training_steps, **select_metrics(record)}
        for number, record in enumerate(run, 1)
    }
    # The last checkpoint, since choosing the best would be tuning on the test worlds.
    return steps | {"absolute_metrics": select_metrics(run[-1])}
