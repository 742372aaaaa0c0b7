"""The trial runner, locally and on Dask."""

import os
import signal
import time
from pathlib import Path

import pytest

from teamgp.experiments.papers.trials import Workers, load_trials, run_trials


def test_run_trials_resumes_after_interrupt(tmp_path):
    executed, trials = [], [{"number": number} for number in range(5)]

    def compute_square(number):
        executed.append(number)
        return {"square": number**2}

    def interrupt(done_count, total_count):
        if done_count == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_trials(compute_square, trials, Workers(1, on_progress=interrupt), tmp_path)
    assert [result["square"] for result in load_trials(compute_square, trials, tmp_path)] == [0, 1]
    results = run_trials(compute_square, trials, Workers(1), tmp_path)
    assert results == [{"number": number, "square": number**2} for number in range(5)]
    assert executed == list(range(5))


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
@pytest.mark.slow
def test_run_trials_survives_killed_dask_worker(tmp_path):
    distributed = pytest.importorskip("distributed")

    def compute_square(number, marker):
        if number == 3 and not Path(marker).exists():
            Path(marker).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.05)
        return {"square": number**2, "pid": os.getpid()}

    trials = [{"number": number, "marker": str(tmp_path / "killed")} for number in range(12)]
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        results = run_trials(
            compute_square, trials, Workers(cluster=cluster.scheduler_address), tmp_path
        )
    assert (tmp_path / "killed").exists()
    assert [result["square"] for result in results] == [number**2 for number in range(12)]
    assert os.getpid() not in {result["pid"] for result in results}
