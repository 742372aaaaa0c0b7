"""Shared benchmark helpers. Each benchmark module has `measure()`, which yields `Figure`s."""

import json
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from peers.measure import measure_rate, measure_step_rate

__all__ = [
    "Figure",
    "measure_peak_megabytes",
    "measure_peer",
    "measure_rate",
    "measure_step_rate",
    "print_figures",
    "replace_section",
]


class Figure(NamedTuple):
    label: str
    measured: str
    """With its unit, and the peer's figure and the ratio where there is one."""
    target: str = ""
    is_met: bool | None = None


def measure_peer(name: str, *arguments: object) -> dict[str, float]:
    """Measure the peer library `name` in a separate virtual environment."""
    command = [Path(__file__).parent / "peers" / "run", name, *map(str, arguments)]
    return json.loads(subprocess.check_output(command))


def measure_peak_megabytes(code: str) -> float:
    """Return the peak resident memory of a new Python process that runs `code` (Linux only)."""
    report = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    output = subprocess.check_output([sys.executable, "-c", code + report])
    return int(output.split()[-1]) * 1024 / 1e6


def replace_section(page: Path, name: str, text: str) -> None:
    """Replace what is between the two `<!-- name -->` markers of `page` with `text`."""
    marker = f"<!-- {name} -->"
    before, _, after = page.read_text(encoding="utf-8").split(marker)
    page.write_text(f"{before}{marker}\n\n{text}\n{marker}{after}", encoding="utf-8")


def print_figures(figures: Iterable[Figure]) -> None:
    for label, measured, target, is_met in figures:
        verdict = f" [{target}: {'met' if is_met else 'MISSED'}]" if target else ""
        print(f"{label}: {measured}{verdict}", flush=True)
