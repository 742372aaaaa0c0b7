"""Resolves users' names, paths and objects to policies, and policies to their tasks."""

import copy
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...core.validation import format_suggestion
from ...envs.transport.maps import read_map
from ...gp_agents import Policy, Task, bundled_names, load_policy
from ...gp_agents.control.playing.policy_adapters import adapt_policy
from ...gp_agents.programs.policy import TRANSPORT
from ...gp_agents.registry import TASKS, find_entry, list_task_names, make_task
from ...gp_agents.storage.loading import BUILTIN_PREFIX, match_builtin_name
from ...gp_agents.task_spec import TaskSpec
from ..baselines.expert import Expert
from ..baselines.planner import Planner
from ..baselines.simple import RandomPolicy, scripted
from .mixed_team import MixedTeam, list_members

BASELINES = {"random": RandomPolicy, "scripted": scripted, "expert": Expert, "planner": Planner}
_TASK_HINT = "; policies for two tasks cannot be compared, shown side by side or put in one team"
Levels = str | Sequence[str] | None
MapPaths = str | Path | Sequence[str | Path] | None


def find_policy(source: str | Path) -> Policy:
    """Construct a baseline, or load a controller.

    Args:
        source: The name of a baseline or a bundled controller, a controller file, or a run
            directory. Several of these, separated by commas, form a mixed team. Where a name is
            also a path, write `./NAME` for the path or `builtin:NAME` for the built-in policy.

    Returns:
        A new policy.

    Raises:
        FileNotFoundError: `source` is neither a name nor an existing path.
        ValueError: The file is not a valid controller, or `source` is both a name and a path.
    """
    if baseline_name := match_builtin_name(source, BASELINES):
        return BASELINES[baseline_name]()
    path, names = Path(source).expanduser(), [*BASELINES, *bundled_names()]
    if zipfile.is_zipfile(path):
        raise ValueError(
            f"{source} is a zip file, such as a Stable-Baselines3 (SB3) model, not a controller. "
            "Loading a model executes code, so do it in Python: "
            f"evaluate(PPO.load({str(source)!r}), ...)"
        )
    if match_builtin_name(source, names) or path.exists():
        return load_policy(source)
    if isinstance(source, str) and "," in source and all(map(str.strip, source.split(","))):
        return as_policy([part.strip() for part in source.split(",")])
    raise FileNotFoundError(
        f"{str(source)!r} is neither a file nor a policy's name; {format_suggestion(source, names)}"
    )


def find_bundled_controller(levels: Levels) -> str:
    """Return the source of the bundled controller for a single level, or else that for `paper`."""
    name = "-".join([TRANSPORT, *([levels] if isinstance(levels, str) else levels or ())])
    return BUILTIN_PREFIX + (name if name in bundled_names() else TRANSPORT)


def as_policy(source: Any, deterministic: bool = False) -> Policy:
    """Convert anything that `evaluate` accepts to a `Policy`.

    Args:
        source: A name or path for `find_policy`, a `Policy`, a function of the observations, or an
            object with `predict`. A list of these is a mixed team, with one entry for each robot.
        deterministic: Passed to `predict`.

    Returns:
        `source` itself if it is a `Policy`, and otherwise a new policy.

    Raises:
        TypeError: `source` is none of these kinds.
        ValueError: A list is empty or nested, or `find_policy` rejects a name.
        FileNotFoundError: A path does not exist.
    """
    return as_policies([source], deterministic)[0]


def as_policies(sources: Sequence[Any], deterministic: bool = False) -> list[Policy]:
    """Convert `sources` to policies that can play at once: a repeated stateful one is copied."""
    used_ids: set[int] = set()

    def convert_source(source: Any) -> Policy:
        if isinstance(source, str | Path):
            return find_policy(source)
        if isinstance(source, list | tuple):
            return MixedTeam([convert_source(member) for member in source])
        if isinstance(source, Task):
            raise TypeError(f"{type(source).__name__} is a task, not a policy; pass it as task=")
        if isinstance(source, type):
            raise TypeError(f"{source.__name__} is a class; pass an instance of it as the policy")
        if id(source) in used_ids and hasattr(source, "reset"):
            source = copy.deepcopy(source)
        used_ids.add(id(source))
        return adapt_policy(source, deterministic)

    return [convert_source(source) for source in sources]


def build_world_keywords(
    task: Any, level: Levels, map_path: MapPaths, env_keywords: Mapping[str, Any]
) -> dict[str, Any]:
    """Return `env_keywords` plus `level` and the `layout` in `map_path`, if `task` takes them."""
    levels = [level] if isinstance(level, str | Mapping) else list(level or ())
    paths = [map_path] if isinstance(map_path, str | Path) else list(map_path or ())
    lists: dict[str, list[Any]] = {"level": levels}
    lists["layout"] = [read_map(Path(path).expanduser()) for path in paths]
    keywords = {key: values if values[1:] else values[0] for key, values in lists.items() if values}
    if keywords.keys() - find_entry(task).list_keywords():
        raise ValueError(f"a level or a map is for table transport, not for {_get_task_name(task)}")
    for key in keywords.keys() & env_keywords.keys():
        raise ValueError(f"the {key} is given in two ways; leave one out")
    return {**keywords, **env_keywords}


def _get_task_name(task: Any) -> str:
    return task if isinstance(task, str) else find_entry(task).name


def _list_task_specs(*policies: Policy) -> list[TaskSpec]:
    return [spec for member in list_members(*policies) if (spec := member.get_default_task())]


def _find_class_task(policy: Policy) -> str | None:
    """Return the name of the task that the class of `policy` is restricted to, if any."""
    kind = getattr(type(policy), "task", None)
    entries = map(find_entry, TASKS.values())
    return next((e.name for e in entries if e.controller and e.controller.task == kind), None)


def resolve_shared_task(policies: Sequence[Policy], task: Any = None) -> Any:
    """Return `task`, or else the policies' recorded task, or else transport. All must suit it."""
    members = list_members(*policies)
    if task is None:
        recorded = [spec.task for spec in _list_task_specs(*policies)]
        names = [name for name in dict.fromkeys(recorded) if isinstance(name, str)]
        if len(names) > 1:
            raise ValueError(f"there are policies for {names[0]} and for {names[1]}{_TASK_HINT}")
        task = next(filter(None, [*recorded, *map(_find_class_task, members)]), TRANSPORT)
    expected = find_entry(task).controller
    for member in members:
        class_task = _find_class_task(member)
        if class_task and expected and member.task != expected.task:  # type: ignore[attr-defined]
            if any(spec.task == task for spec in _list_task_specs(member)):
                raise ValueError(
                    f"{member.name} evolved on the task {task!r}, which is not registered; import "
                    "the module that registers it (--import MODULE), or in Python pass the task. "
                    f"Otherwise, {format_suggestion(task, list_task_names())}"
                )
            raise ValueError(
                f"{member.name} is a policy for {class_task}, not for {_get_task_name(task)}"
                + _TASK_HINT * (len(members) > 1)
            )
    return task


def make_task_for_policy(policy: Policy, task: Any, keywords: dict[str, Any]) -> Task[Any]:
    """Construct `task` with the settings that `policy` evolved on, overridden by `keywords`."""
    specs = [spec for spec in _list_task_specs(policy) if spec.task == task]
    for key in (key for spec in specs for key in spec.unsaved if key not in keywords):
        raise ValueError(
            f"{policy.name} evolved with a {key} that its file cannot hold; "
            "in Python, pass that keyword or the task itself"
        )
    merged = [find_entry(task).merge_keywords(spec.settings, keywords) for spec in specs]
    for other in (settings for settings in merged if settings != merged[0]):
        raise ValueError(
            f"the members of [{policy.name}] evolved on different settings, "
            f"{merged[0]!r:.80} and {other!r:.80}; pass level= to choose one"
        )
    return make_task(task, **(merged[0] if merged else keywords))


def make_tasks_for_policies(
    policies: Sequence[Policy], task: Any, keywords: dict[str, Any]
) -> list[Task[Any] | None]:
    """Return each policy's task, or None for one that records none and can join any other."""
    with_task = [policy for policy in policies if _list_task_specs(policy)] or policies[:1]
    return [
        make_task_for_policy(policy, task, keywords) if policy in with_task else None
        for policy in policies
    ]
