"""Today's code beside the last release: `python benchmarks/release.py [PART OF A CASE'S NAME...]`.

The two versions alternate on each case, and the lowest CPU time of each counts.
The release is installed from
this checkout's history, unless TEAMGP_RELEASED_PYTHON names a Python that has it.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from harness import Figure, print_figures
from release_cases import CASES

RELEASE = "0221e29"
REPETITIONS = 5
HERE = Path(__file__).resolve().parent


def install_release(directory: Path) -> str:
    if interpreter := os.environ.get("TEAMGP_RELEASED_PYTHON"):
        return interpreter
    subprocess.run([sys.executable, "-m", "venv", directory], check=True)
    source = f"git+{HERE.parent.as_uri()}@{RELEASE}"
    subprocess.run([directory / "bin" / "pip", "install", "--quiet", source], check=True)
    return str(directory / "bin" / "python")


def time_case(worker: subprocess.Popen, case: str) -> list[float]:
    """Seconds for one call, and what the call returned."""
    print(case, file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline())


def measure(parts: Sequence[str] = ()) -> Iterator[Figure]:
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        released, population = (
            install_release(directory / "venv"),
            str(directory / "population.json"),
        )
        setup_code = f"from release_cases import *; write_population({population!r})"
        subprocess.run([released, "-c", setup_code], cwd=HERE, check=True)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every start would parse the source
        pipes = {
            "stdin": subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "text": True,
            "cwd": directory,
        }
        workers = [
            stack.enter_context(
                subprocess.Popen([python, HERE / "release_cases.py", population], **pipes)
            )
            for python in (released, sys.executable)
        ]
        for case in CASES:
            if parts and not any(part in case for part in parts):
                continue
            timings = [[time_case(worker, case) for worker in workers] for _ in range(REPETITIONS)]
            (old, old_outcome), (new, new_outcome) = map(min, zip(*timings, strict=True))
            differs = "" if old_outcome == new_outcome else " (with another outcome)"
            text = f"{1000 * new:.3g} ms, {old / new:.2f}x the speed of 0.2.0{differs}"
            yield Figure(case, text, "0.95x", new <= 1.05 * old)


if __name__ == "__main__":
    print_figures(measure(sys.argv[1:]))
