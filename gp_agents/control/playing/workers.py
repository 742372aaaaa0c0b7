"""Distributing episodes over a process pool. The results do not depend on the pool."""

import math
import secrets
import threading
import time
from functools import partial
from typing import Any

import cloudpickle

from ....core.processes import ProcessPool
from ...expressions.custom import register_primitive_definition
from ...optimizers.steps import Results
from .episodes import EpisodeRequest, join_results
from .runner import EpisodeRunner, ProgressCallback, RunnerConfig

_SECONDS_PER_CHUNK = 0.5
"""Chunks of about this duration keep progress moving, and cost little to send."""


class EpisodePool:
    """With one job and no cluster, episodes are played in this process.

    `definitions` are those of the custom primitives that the trees may use.
    """

    def __init__(
        self,
        config: RunnerConfig,
        definitions: list[dict[str, Any]],
        jobs: int,
        cluster: str | None,
    ) -> None:
        self._local_runner, self._seconds_per_episode = EpisodeRunner(config), math.inf
        self._payload = cloudpickle.dumps((definitions, config)) if jobs > 1 or cluster else b""
        self._run_id, self._pool = secrets.token_hex(), ProcessPool(jobs, cluster)

    def play(self, episodes: EpisodeRequest, on_progress: ProgressCallback) -> Results:
        count, worker_count = len(episodes.seeds), self._pool.worker_count
        if not self._pool.is_cluster and min(worker_count, count) == 1:
            return self._local_runner.play(episodes, on_progress)
        # The clock decides only how episodes are grouped, which changes no result.
        seconds_per_worker = count / worker_count * self._seconds_per_episode
        chunks_per_worker = math.ceil(min(max(1, seconds_per_worker / _SECONDS_PER_CHUNK), count))
        size = math.ceil(count / worker_count / chunks_per_worker)
        chunks = [episodes.select(slice(first, first + size)) for first in range(0, count, size)]
        calls = [partial(_play_chunk, self._run_id, self._payload, chunk) for chunk in chunks]
        results, total_seconds = {}, 0.0
        try:
            for index, (result, seconds) in self._pool.run_unordered(calls):
                results[index], total_seconds = result, total_seconds + seconds
                on_progress(len(result.errors), int(result.lengths.sum()))
        except Exception as error:
            if not hasattr(error, "__notes__") or self._pool.is_cluster:
                raise
            user_error = error
        else:
            self._seconds_per_episode = total_seconds / count
            return join_results([results[index] for index in range(len(chunks))])
        # Raising it again in this process gives the user a traceback that a debugger can use.
        for index in sorted(range(len(chunks)) - results.keys()):
            self._local_runner.play(chunks[index])
        raise user_error

    def close(self) -> None:
        self._local_runner.close()
        self._pool.close()


class _RunnerCache(threading.local):
    """A worker's thread keeps its envs until it receives a chunk of another run."""

    run_id = ""
    runner: EpisodeRunner | None = None


_CACHE = _RunnerCache()


def _play_chunk(run_id: str, payload: bytes, episodes: EpisodeRequest) -> tuple[Results, float]:
    """In a worker: return the results of `episodes`, and the seconds that they took."""
    if _CACHE.runner is None or _CACHE.run_id != run_id:
        if _CACHE.runner:
            _CACHE.runner.close()
        definitions, config = cloudpickle.loads(payload)
        for definition in definitions:
            register_primitive_definition(definition)
        _CACHE.run_id, _CACHE.runner = run_id, EpisodeRunner(config)
    start_time = time.perf_counter()
    return _CACHE.runner.play(episodes), time.perf_counter() - start_time
