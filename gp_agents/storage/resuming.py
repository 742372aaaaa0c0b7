"""Verifies that a resumed run has the task, settings and fitness function of the saved run."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np

from ..evolution.loop import Loop
from ..evolution.settings import OPERATOR_SETTINGS, Settings
from ..evolution.state import State
from ..evolution.stopping import find_reached_limit, find_stop_reason
from ..genome.trees import Forest
from ..run import Run
from .checkpoint import make_damage_error
from .loading import load_policy, parse_policy
from .run_directory import RunDirectory

_CHANGEABLE_SETTINGS = (
    "generations",
    "max_work",
    "max_seconds",
    "target",
    "pruning",
    "pruning_tolerance",
)
"""Settings that affect only where a run ends, and what is done then."""


def complete_recorded_settings(preset: Settings, recorded: Mapping[str, Any]) -> dict[str, Any]:
    """Return `recorded`, plus the class default of each setting that is newer than the record.

    That default is how runs behaved before the setting existed, whatever the presets say today.
    """
    defaults = {item.name: item.default for item in msgspec.structs.fields(preset)}
    newer = {name: value for name, value in defaults.items() if value is not msgspec.NODEFAULT}
    return newer | dict(recorded)


def get_recorded_keywords(name: str, record: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords of the task in `record` if that task is called `name`, else none."""
    task = record.get("task", {})
    return dict(task.get("env", {})) if task.get("name") == name else {}


def require_custom_operators(recorded: Mapping[str, Any], overrides: Mapping[str, Any]) -> None:
    """Require in `overrides` each setting whose `recorded` value is a user's function.

    A record holds only the function's name. Resolving that would let a file cause an import.
    """
    for name in [name for name in recorded if name not in overrides]:
        value = recorded[name]
        for item in value if isinstance(value, list) else [value]:
            is_reference = name in OPERATOR_SETTINGS and ":" in str(item)
            if is_reference or (isinstance(item, dict) and "function" in item):
                function = item.get("function") if isinstance(item, dict) else item
                raise ValueError(
                    f"the run used your function {function}; to resume it, give {name} again "
                    f"(--import MODULE --set {name}=MODULE:FUNCTION)"
                )


def load_verified_state(
    loop: Loop, directory: RunDirectory, record: dict[str, Any], initial: State
) -> State:
    """Return the checkpoint, or else `initial`. `record` describes the requested run."""
    recorded = directory.read_record()
    settings = complete_recorded_settings(loop.settings, recorded["settings"])
    settings |= {name: record["settings"][name] for name in _CHANGEABLE_SETTINGS}
    if not loop.settings.patience or 0 < settings["patience"] < loop.settings.patience:
        settings["patience"] = loop.settings.patience
    if changes := _list_differences(recorded | {"settings": msgspec.to_builtins(settings)}, record):
        raise ValueError(
            f"cannot resume {directory.path} with other settings: {'; '.join(changes)}"
        )
    state = directory.read_state(loop.task.primitives)
    if state is None:
        return initial
    try:
        _check_shape(loop, state, len(initial.population))
    except ValueError as error:
        raise make_damage_error(
            directory.checkpoint, f"it does not fit {directory.record.name}: {error}"
        ) from None
    for row in state.history[:-1]:
        if limit_name := find_reached_limit(loop.task, row):
            raise ValueError(
                f"cannot resume {directory.path} with "
                f"{limit_name}={getattr(loop.settings, limit_name)}: "
                f"the run passed that at generation {row.generation + 1} of {len(state.history)}"
            )
    return _verify_scores(loop, state, directory) if state.history else state


def load_legacy_result(loop: Loop, directory: RunDirectory, state: State) -> Run | None:
    """Return the stored result of a format 2 run on an env, if it has no generations left.

    Its pruning cannot be repeated, because that depended on optimizer state which is obsolete.
    """
    is_legacy = any(key.startswith("search.") for key in state.task_state)
    reason = find_stop_reason(loop.task, state, 0) if is_legacy else None
    if not reason or not directory.history.exists() or not directory.front.exists():
        return None
    work = directory.read_work()
    if work <= state.history[-1].work:  # it was never pruned
        return None
    policies = [parse_policy(entry.controller) for entry in directory.read_front()]
    front = state.front
    for policy in [*policies, load_policy(directory.controller)]:
        trees = Forest.from_teams([loop.checked.adopt(policy)], loop.task.tree_names)
        scores = loop.validate(loop.make_teams(trees))
        front, champion = scores.merge_into_front(front), scores.get_team(0)
    row = state.history[-1]._replace(
        work=work, champion_fitness=champion.fitness, champion_size=champion.size
    )
    history = (*state.history[:-1], row)
    return Run(
        loop.task, replace(state, champion=champion.trees, front=front, history=history), reason
    )


def _check_shape(loop: Loop, state: State, tree_count: int) -> None:
    checker, n_cases = loop.checked.trees, loop.task.n_cases
    checker.check_forest(state.population, tree_count, "it holds")
    for team in (state.champion, state.leader, *(item.trees for item in state.front)):
        if team is not None:
            checker.check_forest(
                team, loop.settings.team_size * len(loop.task.tree_names), "a team has"
            )
    if not all(0 <= case < (n_cases or 2**63) for case in state.hard_cases):
        raise ValueError("it holds a case that the task lacks")


def _verify_scores(loop: Loop, state: State, directory: RunDirectory) -> State:
    """Score the champion and the front again, and raise if a fitness differs from `state`'s."""
    loop.restore_state(state, "judging")
    is_close = partial(np.isclose, rtol=1e-7, atol=1e-12)
    for stored in [state.get_scored_champion(loop.settings.size_penalty), *state.front]:
        team, old_value = loop.make_teams(stored.trees), stored.fitness
        rescored = loop.validate(team)
        if not state.front:  # a checkpoint of format 1 has none
            state = replace(state, front=rescored.merge_into_front(()))
        new_value = rescored.fitness[0]
        if is_close(new_value, old_value):
            continue
        # The stored fitness may come from a race, whose rounding errors differ.
        if is_close(loop.validate(team, race=True).fitness[0], old_value):
            continue
        if all(is_close(loop.validate(team).fitness[0], new_value) for _ in range(3)):
            raise ValueError(
                f"cannot resume {directory.path}: a team whose fitness was {old_value:.6g} "
                f"now scores {new_value:.6g}, so the fitness function or the task has changed"
            )
        break  # the task is not repeatable, so a change cannot be told from its noise
    return state


def _list_differences(recorded: dict[str, Any], requested: dict[str, Any]) -> list[str]:
    """Return a message for each value in `requested` that differs from `recorded`."""
    messages = []
    for name, new_value in json.loads(json.dumps(requested)).items():
        old_value = json.loads(json.dumps(recorded.get(name, new_value)))
        if isinstance(new_value, dict) and isinstance(old_value, dict):
            messages += _list_differences(
                dict.fromkeys(new_value) | old_value, dict.fromkeys(old_value) | new_value
            )
        elif old_value != new_value:
            messages.append(f"{name} was {old_value!r:.60} and is now {new_value!r:.60}")
    return messages
