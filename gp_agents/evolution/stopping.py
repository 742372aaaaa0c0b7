"""The stopping criteria."""

import math
from typing import Any

from .setting_groups import StoppingSettings
from .state import HistoryRow, State
from .task import Task

_MAX_UNSCORED_GENERATIONS = 5
"""A task may give infinity to teams that violate a constraint, so one generation without a finite
fitness is no error. This many consecutive generations are."""


def find_reached_limit(task: Task[Any], row: HistoryRow) -> str | None:
    """Return the first of `target`, `max_work` and `generations` that `row` has reached."""
    settings: StoppingSettings = task.settings
    if settings.target is not None and row.champion_fitness <= settings.target:
        return "target"
    if settings.max_work is not None and row.work >= settings.max_work - task.reserved_work:
        return "max_work"
    return "generations" if row.generation + 1 >= settings.generations else None


def find_stop_reason(task: Task[Any], state: State, seconds: float) -> str | None:
    """Return the name of the setting that ends the run at `state`, "solved", or None."""
    if not state.history:
        return None
    settings: StoppingSettings = task.settings
    is_solved = task.is_solved(state.history)
    reason = "solved" if is_solved else find_reached_limit(task, state.history[-1])
    if not reason and 0 < settings.patience <= state.stall_count:
        reason = "patience"
    if not reason and settings.max_seconds is not None and seconds >= settings.max_seconds:
        reason = "max_seconds"
    _require_finite_fitness(state, is_final=reason is not None)
    return reason


def _require_finite_fitness(state: State, *, is_final: bool) -> None:
    rows = state.history[-_MAX_UNSCORED_GENERATIONS:]
    training_failed = all(row.best_fitness == math.inf for row in rows)
    validation_failed = all(row.champion_fitness == math.inf for row in rows)
    is_stuck = len(rows) == _MAX_UNSCORED_GENERATIONS and (training_failed or validation_failed)
    if is_stuck or (is_final and rows[-1].champion_fitness == math.inf):
        cases = "" if training_failed else " on the validation cases"
        raise ValueError(
            f"every team's fitness{cases} is NaN or infinite, as of generation "
            f"{len(state.history):,}; a non-finite error on a single case is enough to cause this"
        )
