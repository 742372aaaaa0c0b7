"""Converts command-line arguments to a task, its keywords and the settings of evolution."""

import re
import sys
import tomllib
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..core.validation import import_extra, require_choice
from ..gp_agents import Task, load_policy
from ..gp_agents.programs.policy import TRANSPORT
from ..gp_agents.registry import find_entry, make_task
from ..gp_agents.storage.resuming import get_recorded_keywords
from ..gp_agents.storage.run_directory import RunDirectory
from .playing.lookup import Levels, MapPaths, build_world_keywords


def _parse_value(text: str) -> Any:
    """Parse `text` as a TOML value, or keep it as a string. A list of numbers needs no brackets."""
    is_list = re.fullmatch(r"[\d.\s]+,[\d.,\s]*", text)
    try:
        return tomllib.loads(f"value = [{text}]" if is_list else f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return {"true": True, "false": False}.get(text.lower(), text)


def _split_assignments(assignments: Sequence[str]) -> dict[str, str]:
    pairs = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise ValueError(f"--set takes KEY=VALUE, not {assignment!r}")
        pairs[key.replace("-", "_")] = text
    return pairs


def parse_env_keywords(assignments: Sequence[str] | None, **options: Any) -> dict[str, Any]:
    """Merge `options` with the KEY=VALUE `assignments`, whose keys may begin with "env."."""
    keywords = {
        key.removeprefix("env."): _parse_value(text)
        for key, text in _split_assignments(assignments or ()).items()
    }
    for key in keywords:
        if options.get(key) is not None:
            raise ValueError(f"--set cannot change {key}, which has an option of its own")
    return options | keywords


def make_task_and_settings(
    name: str | None,
    level: Levels,
    map_path: MapPaths,
    assignments: Sequence[str],
    resume_directory: Path | None,
) -> tuple[Task[Any], dict[str, Any]]:
    """Split `assignments` between the task and the loop. `resume_directory` gives defaults."""
    record = RunDirectory(resume_directory).read_record() if resume_directory else {}
    if name is None:
        name = str(record.get("task", {}).get("name", TRANSPORT))
        module = name.rpartition(":")[0]
        if module and module not in sys.modules:  # a stored file never causes an import
            raise ValueError(
                f"the run in {resume_directory} is on {name!r}; to resume it, add --import {module}"
            )
    task_keywords, keywords, settings = find_entry(name).list_keywords(), {}, {}
    for key, text in _split_assignments(assignments).items():
        if key.startswith("env.") or key in task_keywords:
            keywords[key.removeprefix("env.")] = _parse_value(text)
        else:
            settings[key] = text
    keywords = get_recorded_keywords(name, record) | build_world_keywords(
        name, level, map_path, keywords
    )
    task = make_task(name, **keywords)
    for key in settings:  # here, so that a KEY such as `out` is never an argument of `evolve`
        require_choice("setting", key, [*task.presets["default"].__struct_fields__, *task_keywords])
    return task, settings


def load_teacher(path: Path) -> Any:
    """Load a controller, or the policy of a Stable-Baselines3 model, which executes its code."""
    if not zipfile.is_zipfile(path := path.expanduser()):
        return load_policy(path)
    save_util = import_extra("stable_baselines3.common.save_util", "rl")
    data, parameters, _ = save_util.load_from_zip_file(path, device="cpu")
    if not data or "policy_class" not in data:
        raise ValueError(f"{path} is a zip file, but not a Stable-Baselines3 model")
    keywords = data["policy_kwargs"] | ({"use_sde": True} if data.get("use_sde") else {})
    spaces = data["observation_space"], data["action_space"]
    policy = data["policy_class"](*spaces, lambda _: 0.0, **keywords)  # no learning rate
    policy.load_state_dict(parameters["policy"])
    return policy
