"""Remake docs/speed.md, or only the named sections: `python benchmarks/speed.py [SECTION...]`."""

import importlib
import os
import platform
import sys
from pathlib import Path

from harness import print_figures, replace_section

PAGE = Path(__file__).parents[1] / "docs" / "speed.md"
SECTIONS = {
    "stepping": "Environments",
    "evolution": "Robot programs",
    "scoring": "Scoring policies",
    "regression": "Regression",
    "control": "Other environments",
    "rendering": "Rendering",
    "commands": "Commands",
}
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt,+f16c,+movbe",
}

if __name__ == "__main__":
    if platform.machine() == "x86_64":
        os.environ.update(AVX2)  # which Numba reads when it is first imported
    from teamgp.experiments.scoring.tables import Table

    for name in sys.argv[1:] or SECTIONS:
        rows = []
        for figure in importlib.import_module(name).measure():
            print_figures([figure])
            rows.append([figure.label, figure.measured])
        table = Table(SECTIONS[name], ["what", "measured"], rows)
        replace_section(PAGE, name, f"{table.markdown()}\n`python benchmarks/speed.py {name}`\n")
