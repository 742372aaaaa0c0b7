"""`Settings`: all setting groups as flat keywords, with their validation."""

import math
import pkgutil
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args, get_origin

import msgspec
import numpy as np

from ...core.serialization import get_function_name
from ...core.validation import require_choice
from . import setting_groups as groups
from .team_schemes import TEAM_SCHEMES, TeamScheme

OPERATOR_SETTINGS = {
    "selection": groups.Selection,
    "crossover": groups.Crossover,
    "mutations": groups.Mutation,
}
"""The settings that accept a user's function, with their built-in choices."""


if TYPE_CHECKING:

    class _AllGroups(
        groups.StoppingSettings,
        groups.SelectionSettings,
        groups.TeamSettings,
        groups.VariationSettings,
        groups.CaseSettings,
        groups.LoopSettings,
        groups.PruningSettings,
        frozen=True,
    ): ...
else:
    # A struct cannot inherit fields from several bases, so at run time the fields are copied.
    _FIELDS = [
        (field.name, field.type, field.default)
        for group in groups.SettingGroup.__subclasses__()
        for field in msgspec.structs.fields(group)
    ]
    _AllGroups = msgspec.defstruct("_AllGroups", _FIELDS, frozen=True, kw_only=True)


class Settings(_AllGroups, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The settings of a run, as immutable attributes. docs/evolution.md describes each one.

    A task may add settings in a subclass. A run that was recorded before a setting existed resumes
    with the class default, so that default must preserve the earlier behavior.
    """

    def __post_init__(self) -> None:
        require_choice("team_choice", self.team_choice, TEAM_SCHEMES)
        if list(self.race) != sorted(set(self.race)):
            raise ValueError(f"race must be increasing case counts, not {list(self.race)}")
        if not self.mutations:
            raise ValueError("mutations cannot be empty; for none, set mutation_rate=0")
        if self.target is not None and not math.isfinite(self.target):
            raise ValueError(f"target must be a finite number, not {self.target}")

    def __repr__(self) -> str:
        names = "population", "generations", "members", "team_choice", "max_nodes"
        summary = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"<{type(self).__name__}: {summary}, ...; print it for all>"

    def __str__(self) -> str:
        return "\n".join(f"{name} = {value!r}" for name, value in self.as_dict().items())

    def as_dict(self) -> dict[str, Any]:
        """Convert the settings to JSON values.

        Returns:
            A value for each setting. A user's function becomes `{"function": name}`.
        """
        return dict(msgspec.to_builtins(self, enc_hook=_encode_function))

    @property
    def scheme(self) -> TeamScheme:
        """The team scheme that `team_choice` names."""
        return TEAM_SCHEMES[self.team_choice](self)

    @property
    def team_size(self) -> int:
        """The number of members in a team."""
        return self.scheme.team_size

    def with_changes(self, changes: Mapping[str, Any]) -> Self:
        """Copy the settings, with some values replaced.

        Args:
            changes: New values by name. A value may be text, with commas between a list's items.

        Returns:
            The validated copy.

        Raises:
            ValueError: A name is unknown, or a value is invalid.
        """
        if not changes:
            return self
        types = {field.name: field.type for field in msgspec.structs.fields(self)}
        values = msgspec.structs.asdict(self)
        for name, value in changes.items():
            values[name] = _convert(name, value, types[require_choice("setting", name, types)])
        return type(self)(**values)


def _encode_function(function: Any) -> dict[str, str]:
    return {"function": get_function_name(function)}


def import_operators(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return `arguments`, with each operator that is given as "module:function" imported.

    An import runs code, so `arguments` must come from the user, and never from a stored file.
    """
    result = dict(arguments)
    for name in OPERATOR_SETTINGS.keys() & arguments.keys():
        if name == "mutations":
            result[name] = [_import_operator(name, item) for item in _to_list(arguments[name])]
        else:
            result[name] = _import_operator(name, arguments[name])
    return result


def _import_operator(name: str, value: Any) -> Any:
    try:
        return pkgutil.resolve_name(value) if isinstance(value, str) and ":" in value else value
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"the setting {name} cannot be {value!r}: {error}") from None


def _to_list(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [word.strip(" '\"") for word in value.strip("[]").split(",") if word.strip()]
    return list(value) if isinstance(value, list | tuple | np.ndarray) else [value]


def _convert(name: str, value: Any, annotation: Any) -> Any:
    """Convert `value` to the type `annotation` of the setting `name`."""
    base_type = get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if name in OPERATOR_SETTINGS:
        items = _to_list(value) if name == "mutations" else [value]
        built_in = get_args(OPERATOR_SETTINGS[name])
        operators = [
            item if callable(item) else require_choice(name, item, built_in) for item in items
        ]
        return tuple(operators) if name == "mutations" else operators[0]
    if get_origin(base_type) is tuple and isinstance(value, str):
        value = _to_list(value)
    choices = get_args(base_type)
    if type(None) in choices and isinstance(value, str) and value.lower() == "none":
        return None
    if get_origin(base_type) is Literal and all(isinstance(choice, str) for choice in choices):
        return require_choice(name, value, choices)
    try:
        return msgspec.convert(value, annotation, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"the setting {name} cannot be {value!r}: {error}") from None
