"""Converts what earlier releases stored to the current format, at load time.

| format | release | what it added |
| --- | --- | --- |
| 1 | 0.1.0 | controller files, run records and checkpoints |
| 2 | 0.2.0 | `evolved_on`, the front, the task's state; pickles of instance attributes |
| 3 | 0.3.0 | optimizer state, a regressor's front and parameters; pickles of the file's text |

Keys that a format added have defaults, so only changed meanings need a function here.
"""

import sys
from types import ModuleType
from typing import Any

import msgspec

from .genome.syntax import format_tree
from .task_spec import TaskSpec

FORMAT = 3


def migrate_run_record(record: dict[str, Any], stored_format: int) -> None:
    """Update, in place, the contents of a `run.json` that was written in `stored_format`."""
    if stored_format > 1:
        return
    task = record["task"]
    # Each function's name was followed by the names and constants in its body.
    if isinstance(task.get("fitness function"), str):
        task["fitness function"] = task["fitness function"].split(" ")[0]
    for phase in task["phases"] if {"phases", "other keywords"} <= task.keys() else ():
        phase[2] = phase[2] and phase[2].split(" ")[0]
    # Keywords that contradicted the map were recorded, but had no effect. They are now an error.
    if task.get("name") == "transport" and isinstance(task.get("env", {}).get("layout"), str):
        keywords = task["env"]
        rows = keywords["layout"].upper().split()
        from_map = {
            "size": len(rows) if len(rows) == len(rows[0]) else None,
            "n_robots": sum(row.count("R") for row in rows),
            "n_obstacles": sum(row.count("#") for row in rows),
        }
        for key, value in from_map.items():
            if keywords.get(key, value) != value:
                del keywords[key]


def infer_task_spec(controller_task: str, record: dict[str, Any]) -> TaskSpec | None:
    """Return the `evolved_on` that a format 1 controller lacks, from its run's `record`."""
    name = {"table-transport": "transport", "regression": "sin"}.get(controller_task)
    is_match = name is not None and record["task"].get("name") == name
    return TaskSpec(name, record["task"].get("env", {})) if is_match else None


_FORMAT_2_ATTRIBUTES = """
    team primitives evolved_on agents_per_env batched robot_numbers n_robots world_settings
    running_envs _seed _seeds _following _shape _agents _all_agents _place _settings_from_reset
    _thread _threads _own _custom roles switch_after as_teams _table _stepwise _states _traces
    _world _body _batch_shape _blocks _signals pointwise cooperation layout _forest _trees _batch
"""
"""The instance attributes of format 2's controllers that the file form replaces."""


def migrate_pickled_controller(
    controller: Any, state: dict[str, Any]
) -> tuple[dict[str, Any], list[dict[str, Any]], dict[str, Any]]:
    """Convert the `state` with which format 2 pickled `controller`.

    Returns the fields of a `ControllerFile` other than `task`, the definitions of robot
    primitives (formula primitives register as they are unpickled), and the other attributes.
    """
    vars(controller).update(state)  # for the `primitives` and `options()` of a user's class
    primitives, definitions = controller.primitives, []
    if "_own" in state:
        options = {key: state[key] for key in ("switch_after", "roles")}
        for row in state["_own"][0] if state["_own"] else ():
            definitions.append({"name": row.name, "kind": str(row.kind), "function": row.function})
    elif "_custom" not in state:
        options = controller.options()
    elif "layout" in state:
        options = msgspec.to_builtins(state["layout"].header)
    else:
        cooperation, inputs = state["cooperation"], list(primitives.inputs)
        options = {"cooperation": cooperation.mechanism, "cuts": list(cooperation.cuts)}
        if not state["pointwise"]:
            options |= {"inputs": inputs, "feature": inputs[cooperation.feature]}
    vars(controller).clear()
    members = [
        {name: format_tree(tree, primitives) for name, tree in member.items()}
        for member in state["team"]
    ]
    fields = {"options": options, "members": members, "evolved_on": state.get("evolved_on")}
    attributes = {name: state[name] for name in state.keys() - _FORMAT_2_ATTRIBUTES.split()}
    return fields, definitions, attributes


_REMOVED_CLASSES = {
    "control.actions": ["ActionDecoder", "BoxActions", "DiscreteActions"],
    "control.observations": ["ObservationEncoder"],
}
"""By module: classes that format 2 pickles name, and whose instances the migration discards."""


def _register_placeholder_modules() -> None:
    for module_name, class_names in _REMOVED_CLASSES.items():
        module = ModuleType(f"{__package__}.{module_name}")
        vars(module).update({name: type(name, (), {}) for name in class_names})
        sys.modules[module.__name__] = module


_register_placeholder_modules()
