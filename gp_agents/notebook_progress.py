"""The progress bar of a run in a notebook."""

import math
import time
from typing import Any

from ..render import notebook
from .evolution.progress import Progress
from .run import Run

_UPDATE_INTERVAL_SECONDS = 0.25


class NotebookProgress:
    """A bar and a line of text, updated by `evolve`."""

    def __init__(self) -> None:
        self._output: Any = None
        self._fraction, self._text, self._update_time = 0.0, "first generation", -math.inf
        self._update_display("the first run also compiles kernels")

    def show_generation(self, run: Run) -> None:
        row, settings, measure = run.state.history[-1], run.settings, run.measure
        generation_count = len(run.state.history)
        fractions = (
            generation_count / settings.generations,
            row.work / (settings.max_work or math.inf),
        )
        self._fraction = 1.0 if run.done else max(fractions)
        value = measure.from_fitness(run.fitness)
        self._text = f"generation {generation_count:,}, {measure.name} {value:.5g}"
        if run.done or self._is_update_due():
            self._update_display("done" if run.done else "")

    def show_progress(self, progress: Progress) -> None:
        if self._is_update_due():
            batch = f" {progress.done / progress.total:.0%}" if progress.total else ""
            self._update_display(progress.stage + batch)

    def _is_update_due(self) -> bool:
        return time.monotonic() - self._update_time >= _UPDATE_INTERVAL_SECONDS

    def _update_display(self, status: str) -> None:
        text = f"{self._text} ({status})" if status else self._text
        html = notebook.format_progress_bar(self._fraction, text)
        self._output = notebook.display_html(html, text, replacing=self._output)
        self._update_time = time.monotonic()
