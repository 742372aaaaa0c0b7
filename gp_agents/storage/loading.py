"""Finds and opens controllers: bundled ones by name, and users' files and run directories."""

from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from ...core.validation import format_suggestion, read_text
from ..controller import CONTROLLERS, Controller
from ..controller_file import MAX_FILE_BYTES, ControllerFile
from ..migrations import infer_task_spec
from .run_directory import RunDirectory

BUILTIN_PREFIX = "builtin:"
"""Selects a built-in policy even where a user's file has the same name."""
_BUNDLED = Path(__file__).parents[1] / "bundled"
_PARTNERS = _BUNDLED / "partners"


def bundled_names() -> list[str]:
    """List the controllers that come with the package, held-out partners included.

    Returns:
        The names, each of which `load_policy` accepts. Those of the partners come last.
    """
    return sorted(path.stem for path in _BUNDLED.glob("*.toml")) + list_partner_names()


def list_partner_names(level: str = "*") -> list[str]:
    """Return the names of the bundled held-out partners of `level`, by default of all levels."""
    return sorted(path.stem for path in _PARTNERS.rglob(f"partner-{level}-*.toml"))


def match_builtin_name(source: str | Path, names: Container[str]) -> str | None:
    """Return the one of `names` that `source` refers to, or None. A `Path` is never a name.

    Raises ValueError if `source` is also a file or a run directory in the working directory.
    """
    if not isinstance(source, str) or (name := source.removeprefix(BUILTIN_PREFIX)) not in names:
        return None
    run_directory = RunDirectory(source)
    if any(map(Path.is_file, [Path(source), run_directory.controller, run_directory.record])):
        raise ValueError(
            f"{name!r} is both a built-in policy and the path {Path(source).absolute()}; "
            f"write ./{name} for the path, or {BUILTIN_PREFIX}{name} for the built-in policy"
        )
    return name


def parse_policy(text: str) -> Controller:
    """Construct a controller from the text of its file.

    Args:
        text: The TOML text, in any released format.

    Returns:
        The controller, of the class that the file's `task` names.

    Raises:
        ValueError: The text is malformed, or names an unregistered task or primitive.
    """
    file = ControllerFile.from_toml(text)
    if file.task not in CONTROLLERS:
        raise ValueError(
            f"unknown task {file.task!r}; {format_suggestion(file.task, CONTROLLERS)} "
            "If a module registers it, import that first (--import MODULE)."
        )
    policy = CONTROLLERS[file.task].from_file(file)
    policy.evolved_on = file.evolved_on
    return policy


def load_policy(source: str | Path) -> Controller:
    """Open a controller. This executes and imports nothing.

    Args:
        source: A bundled controller's name, a controller file, or a run directory. Where a name
            is also a path, write `./NAME` for the path or `builtin:NAME` for the bundled one.

    Returns:
        The controller, with `source` as its `name`.

    Raises:
        FileNotFoundError: `source` is neither a bundled name nor an existing path.
        ValueError: The file is malformed, or `source` is both a name and a path.
    """
    bundled = {path.stem: path for path in _BUNDLED.glob("*.toml")}
    if "partner-" in str(source):
        bundled |= {path.stem: path for path in _PARTNERS.rglob("*.toml")}
    name = match_builtin_name(source, bundled)
    path = bundled[name] if name else Path(source).expanduser()
    if path.is_dir():
        path = RunDirectory(path).controller
    if not path.exists():
        raise FileNotFoundError(
            f"{str(path)!r} is neither a file nor a bundled controller; "
            + format_suggestion(source, bundled_names())
        )
    text = read_text(path, MAX_FILE_BYTES)
    try:
        policy = parse_policy(text)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    policy.name = name or str(source)
    run_directory = RunDirectory(path.resolve().parent)
    if path.resolve() == run_directory.controller:
        # The controller opens even if the run's other files are missing or damaged.
        with suppress(OSError, ValueError, LookupError):
            record = run_directory.read_record()
            policy.evolved_on = policy.evolved_on or infer_task_spec(policy.task, record)
            policy.training_seed, policy.training_steps = record["seed"], run_directory.read_work()
    return policy
