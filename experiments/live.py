"""Watching a run as it evolves. The window is another process, which receives plain data."""

import pickle
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Self

from ..gp_agents import Run
from ..render.viewer.window import Window, start_display
from .scenes import make_champion_preview

_UPDATE_INTERVAL = 0.2  # seconds


class LiveView:
    """A window with a run's curves and champion, as a context manager and a callback.

    Use it as `with LiveView() as view: evolve(..., on_generation=view)`. Closing the window does
    not stop the run. After the run, the window stays open for four seconds.

    Raises:
        OSError: On entering the context, if there is no display.
    """

    def __enter__(self) -> Self:
        start_display()  # raises here, where the caller can handle it
        Window.close()
        command = [sys.executable, "-P", "-m", "teamgp.render.viewer.live_window"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE)
        assert self.process.stdin is not None
        self._pipe = self.process.stdin
        # Writing blocks while the window is busy, and evolution must not wait for that.
        self._sender = ThreadPoolExecutor(1)
        self._pending_write: Future[None] | None = None
        self._last_update_time, self._last_champion = -_UPDATE_INTERVAL, (float("nan"), 0)
        return self

    def __call__(self, run: Run) -> None:
        """Send the progress to the window, at most five times a second and at the end.

        Args:
            run: The run, as `on_generation` receives it.
        """
        is_busy = self._pending_write is not None and not self._pending_write.done()
        is_due = time.monotonic() - self._last_update_time >= _UPDATE_INTERVAL and not is_busy
        if self.process.poll() is not None or not (is_due or run.done):
            return
        row = run.history[-1]
        champion, scene = (row["champion_fitness"], row["champion_size"]), None
        if champion != self._last_champion or run.done:
            scene = make_champion_preview(run, f"best at generation {row['generation']}")
        self._pending_write = self._sender.submit(
            self._write_message, pickle.dumps((run.history, scene))
        )
        self._last_update_time, self._last_champion = time.monotonic(), champion

    def _write_message(self, message: bytes) -> None:
        with suppress(OSError):  # the user has closed the window
            self._pipe.write(message)
            self._pipe.flush()

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error:
            self.process.kill()
        self._sender.shutdown()
        with suppress(OSError):
            self._pipe.close()
        self.process.wait()
