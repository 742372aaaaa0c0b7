"""The task registry: what `evolve`, `evaluate` and `watch` need to know about each task.

The registry imports no task. The module that defines a task registers it, and `experiments` adds
the scorers and scenes. A task from a layer above `gp_agents` is also an entry point in the group
`teamgp.tasks`, so that its name resolves before its module has been imported.
"""

import importlib.metadata
import inspect
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from ..core.serialization import split_storable
from ..core.validation import format_suggestion
from ..envs.transport.levels import LEVELS
from .controller import CONTROLLERS, Controller, register_controller
from .evolution.task import Task
from .genome.trees import Team
from .task_spec import TaskSpec

TaskClass = TypeVar("TaskClass", bound=type)
Keywords = dict[str, Any]

TASKS: dict[str | None, type[Task[Any]]] = {}
"""Task classes by name. The key None holds the class that takes an env's id or factory."""
_ENTRY_FIELDS: defaultdict[type, dict[str, Any]] = defaultdict(dict)


@dataclass(frozen=True)
class TaskEntry:
    """The registered fields of a task class. A subclass inherits those that it does not set."""

    name: str
    factory: type[Task[Any]] | None = None
    """The nearest registered class."""
    controller: type[Controller] | None = None
    scorer: Any = None
    scene: Any = None
    keywords: Sequence[str] | None = None
    """The names of the task's keywords; None stands for the parameters of `factory`."""
    episodes: int = 100
    """The number of test seeds that `evaluate` plays by default."""
    has_preview: bool = False
    """Whether a run shows its champion in `scene`, live and in its run directory."""
    merge_keywords: Callable[[Keywords, Keywords], Keywords] = dict.__or__
    """Combines the keywords that a controller records with the caller's overrides."""

    def list_keywords(self) -> list[str]:
        """Return the names of the keywords that the task accepts."""
        if self.keywords is not None:
            return list(self.keywords)
        parameters = _get_parameters(self.factory).items()
        return [name for name, value in parameters if value.kind is not value.VAR_KEYWORD]


def update_entry(task_class: type, **fields: Any) -> None:
    """Set `TaskEntry` fields for `task_class` and its subclasses."""
    _ENTRY_FIELDS[task_class] |= fields


def register_entry(key: str | None, task_class: type[Task[Any]], **fields: Any) -> None:
    """Add `task_class` to `TASKS` under `key`, with these `TaskEntry` fields."""
    TASKS[key] = task_class
    update_entry(task_class, **{"name": key, "factory": task_class} | fields)
    if "controller" in fields:
        register_controller(fields["controller"])


def register_task(
    name: str,
    *,
    controller: type[Controller] | None = None,
    scorer: Callable[..., Any] | None = None,
    scene: Callable[..., Any] | None = None,
) -> Callable[[TaskClass], TaskClass]:
    """Register a `Task` class, so that every function and command accepts its name.

    Args:
        name: The task's name, without a colon.
        controller: The class of the task's policies, if it is a custom class.
        scorer: `scorer(policy, task, seeds)` returns a dict of named scores, each an array with a
            value for each seed, or one number. By default `evaluate` reports the task's errors.
        scene: `scene(policy, task, seed)` yields the RGB frames that `watch` shows.

    Returns:
        A class decorator, which returns the class unchanged.

    Raises:
        ValueError: `name` is malformed or taken, or `controller.task` is a built-in name.
        TypeError: The decorated object is not a subclass of `Task`.
    """
    if not isinstance(name, str) or not name or ":" in name:
        raise ValueError(f'give the task a name with no colon, as in @register_task("x"): {name!r}')

    def register(task_class: TaskClass) -> TaskClass:
        if not isinstance(task_class, type) or not issubclass(task_class, Task):
            raise TypeError(f"register_task takes a subclass of Task, not {task_class!r}")
        # A notebook cell may run twice, so a class may replace an earlier class of the same name.
        if (_find_registered_class(name) or task_class).__name__ != task_class.__name__:
            raise ValueError(f"another task is registered as {name!r} already")
        if controller and CONTROLLERS.get(controller.task, object).__module__.startswith("teamgp."):
            raise ValueError(f'{controller.__name__} needs a `task` of its own, such as "{name}"')
        fields: dict[str, Any] = {"controller": controller, "scorer": scorer, "scene": scene}
        fields = {key: value for key, value in fields.items() if value is not None}
        if scene:
            fields["has_preview"] = False
        register_entry(name, task_class, keywords=None, merge_keywords=dict.__or__, **fields)
        return task_class

    return register


@cache
def _get_entry_points() -> importlib.metadata.EntryPoints:
    return importlib.metadata.distribution("teamgp").entry_points.select(group="teamgp.tasks")


def list_task_names() -> list[str]:
    """Return the name of every task, whether or not its module has been imported."""
    return sorted({*filter(None, TASKS), *_get_entry_points().names})


def _find_registered_class(name: str) -> type[Task[Any]] | None:
    if name not in TASKS and name in _get_entry_points().names:
        _get_entry_points()[name].load()
    return TASKS.get(name)


def _find_task_class(task: Any) -> type[Task[Any]]:
    if issubclass(task_class := task if isinstance(task, type) else type(task), Task):
        return task_class
    if isinstance(task, str) and (registered := _find_registered_class(task)):
        return registered
    if isinstance(task, str) and task in LEVELS:
        raise ValueError(f"{task} is a level, not a task; use level={task!r} or --level {task}")
    return TASKS[None]


def find_entry(task: Any) -> TaskEntry:
    """Return the entry for a task's name, a `Task` or its class, or an env's id or factory."""
    task_class = _find_task_class(task)
    fields: dict[str, Any] = {"name": task_class.__name__}
    for base in reversed(task_class.__mro__):
        fields |= _ENTRY_FIELDS.get(base, {})
    return TaskEntry(**fields)


@cache
def _get_parameters(task_class: Any) -> dict[str, inspect.Parameter]:
    """Return the parameters of `__init__`, since all tasks share one `__new__`."""
    init = task_class.__init__
    parameters = {} if init is object.__init__ else inspect.signature(init).parameters
    return dict(list(parameters.items())[1:])


def make_task(task: Any, /, **keywords: Any) -> Task[Any]:
    """Construct the `Task` for anything that `find_entry` accepts. A `Task` is returned as is."""
    if isinstance(task, Task):
        if keywords:
            raise ValueError(f"give {min(keywords)} to {type(task).__name__}(...) itself")
        return task
    task_class = _find_task_class(task)
    arguments = [task] if task_class is TASKS[None] and task is not task_class else []
    name, parameters = getattr(task, "__name__", task), _get_parameters(task_class)
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for key in keywords.keys() - parameters.keys():
            raise ValueError(f"{name} has no setting {key!r}; {format_suggestion(key, parameters)}")
    for key, parameter in list(parameters.items())[len(arguments) :]:
        is_named = parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        if is_named and parameter.default is parameter.empty and key not in keywords:
            raise ValueError(f"{name} needs the setting {key!r} (--set {key}=VALUE)")
    return task_class(*arguments, **keywords)


def get_task_keywords(task: Task[Any]) -> Keywords:
    """Return the arguments that constructed `task`, by name, except those equal to the default."""
    parameters = _get_parameters(type(task))
    arguments, keywords = task.made_with
    values = dict(zip(parameters, arguments, strict=False)) | keywords
    defaults = {name: repr(parameter.default) for name, parameter in parameters.items()}
    return {name: value for name, value in values.items() if repr(value) != defaults.get(name)}


def describe_task(task: Task[Any]) -> dict[str, Any]:
    """Return `task.describe()`, plus the name and keywords of a task from `register_task`."""
    entry, description = find_entry(task), task.describe()
    if entry.factory is not type(task) or type(task).__module__.startswith("teamgp."):
        return description
    stored, unstored = split_storable(get_task_keywords(task))
    return description | {"name": entry.name, "env": stored, "other keywords": unstored}


def make_controller(task: Task[Any], team: Team) -> Controller:
    """Return `task.policy(team)`, with `evolved_on` set if the task is registered by name."""
    controller = task.policy(team)
    if find_entry(task).name in TASKS and (description := describe_task(task))["name"] in TASKS:
        unsaved = sorted(description.get("other keywords", ()))
        controller.evolved_on = TaskSpec(description["name"], description.get("env", {}), unsaved)
    return controller
