"""Arguments that several commands share."""

import sys
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from typer import Option


def _import_module(name: str) -> ModuleType:
    from ..core.processes import import_for_workers  # imports joblib, which would slow --help

    return import_for_workers(name)


def _import_file(path: Path) -> None:
    """Import `path` under its stem, by which worker processes and `module:function` find it."""
    if "." in path.stem:
        raise ValueError(f"cannot import {path}: a module's name has no dots, so rename the file")
    sys.path.insert(0, str(path.parent))
    found = getattr(_import_module(path.stem), "__file__", None)
    if found is None or Path(found).resolve() != path:
        raise ValueError(f"cannot import {path}: another module has that name, so rename the file")


def _import_all(modules: list[str] | None) -> list[str] | None:
    if modules:
        sys.path.append(str(Path.cwd()))
    for module in modules or ():
        if module.endswith(".py"):
            _import_file(Path(module).expanduser().resolve(strict=True))
        else:
            _import_module(module)
    return modules


def get_default_keywords(levels: list[str] | None, maps: list[Path] | None) -> dict[str, Any]:
    """Return `state="compact"` for a list, whose sizes may then differ. No command reads it."""
    return {"state": "compact"} if max(len(levels or ()), len(maps or ())) > 1 else {}


# Importing the tables would make --help slow, so a test checks that these lists equal them.
LEVELS = (
    *("paper", "cluttered", "tight", "crowd", "squeeze", "rooms", "scout", "gate", "expedition"),
    *("warehouse", "recruit"),
)
BASELINES = ("random", "scripted", "expert", "planner")
POLICY_HELP = (
    "A controller file, a run directory, a bundled controller (transport, transport-LEVEL, sin) or "
    f"a baseline ({', '.join(BASELINES)}). Several with commas between them are a mixed team."
)
Level = Annotated[
    list[str] | None,
    Option(
        help=f"Table-transport level: {', '.join(LEVELS)}. It may repeat, for a mix of levels. "
        "By default a controller's own, or paper."
    ),
]
Episodes = Annotated[int | None, Option(help="How many test worlds, up to 1,000.")]
AsJson = Annotated[bool, Option("--json", help="Print a JSON list.")]
MapFile = Annotated[
    list[Path] | None,
    Option(
        "--map",
        metavar="FILE",
        help="A text or MovingAI map, in place of random worlds. It may repeat.",
    ),
]
TaskName = Annotated[
    str | None,
    Option("--task", metavar="NAME", help="A task or an env's id; by default the policy's own."),
]
EnvKeywords = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one of the env's keywords.")
]
Jobs = Annotated[int | None, Option(help="Cores to use; all by default. Results do not change.")]
Plugins = Annotated[
    list[str] | None,
    Option(
        "--import",
        metavar="MODULE",
        callback=_import_all,
        help="Import this first: a module or .py file that registers your task, env or primitives.",
    ),
]
