"""The TOML file of a controller. Parsing one executes and imports nothing."""

import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import msgspec
import numpy as np
import tomli_w

from ..core.files import check_format
from ..core.validation import format_suggestion, require_choice
from .genome.syntax import format_tree, parse_tree
from .genome.trees import MAX_MEMBERS, Primitives, Team, Tree
from .migrations import FORMAT
from .task_spec import TaskSpec

MAX_FILE_BYTES = 16 * 2**20
Header = TypeVar("Header", bound=msgspec.Struct)


@dataclass(frozen=True)
class ControllerFile:
    """The contents of a controller file, which `Controller.from_file` receives.

    Attributes:
        task: The kind of controller, such as "table-transport".
        options: The top-level keys other than `format`, `task`, `evolved_on` and `members`.
        members: For each member, the text of each of its trees, by tree name.
        evolved_on: The task and settings of the run that produced it, if recorded.
    """

    task: str
    options: dict[str, Any]
    members: list[dict[str, str]]
    evolved_on: TaskSpec | None = None

    @classmethod
    def from_toml(cls, text: str) -> Self:
        """Parse a file's `text`. Trees stay text, since parsing them needs the primitives."""
        try:
            options = tomllib.loads(text.removeprefix("\ufeff"))
        except RecursionError:
            raise ValueError("the TOML is nested too deeply") from None
        if not options:
            raise ValueError("the file is empty")
        check_format(options.pop("format", None), FORMAT)
        task, members = options.pop("task", None), options.pop("members", None)
        if not isinstance(task, str):
            raise ValueError('the task is missing: add a line such as task = "table-transport"')
        if not members or not isinstance(members, list) or {*map(type, members)} != {dict}:
            raise ValueError("there are no members: put a line [[members]] above each one's trees")
        if len(members) > MAX_MEMBERS:
            raise ValueError(f"there are {len(members):,} members; the limit is {MAX_MEMBERS:,}")
        spec = options.pop("evolved_on", None)
        return cls(task, options, members, None if spec is None else _parse_task_spec(spec))

    def to_toml(self) -> str:
        """Return the file's text, in the current format."""
        header = {"format": FORMAT, "task": self.task, **self.options}
        if self.evolved_on:
            header["evolved_on"] = msgspec.to_builtins(self.evolved_on)
        members = ["[[members]]\n" + tomli_w.dumps(member) for member in self.members]
        return "\n".join([tomli_w.dumps(header), *members])

    def parse_header(self, header_class: type[Header]) -> Header:
        """Validate `options` against the struct `header_class`, and return the struct."""
        for key in self.options:
            require_choice("key", key, header_class.__struct_fields__)
        try:
            return msgspec.convert(self.options, header_class)
        except msgspec.ValidationError as error:
            raise ValueError(str(error).replace("`$.", "`")) from None

    def team(self, primitives: Primitives, names: Sequence[str]) -> Team:
        """Parse the members' trees.

        Args:
            primitives: The operators and inputs that the trees may use.
            names: The names of the trees that each member must have.

        Returns:
            For each member, a dict of its trees by name.

        Raises:
            ValueError: A tree is missing, unknown or malformed.
        """
        return parse_team(self.members, primitives, names)


def _parse_task_spec(table: Any) -> TaskSpec:
    try:
        spec = msgspec.convert(table, TaskSpec)
    except msgspec.ValidationError as error:
        hint = "it holds `task` and a table of `settings`"
        raise ValueError(f"evolved_on: {str(error).replace('`$.', '`')}; {hint}") from None
    # "module:id" would import the module.
    if not isinstance(spec.task, str) or ":" in spec.task:
        raise ValueError(f"evolved_on: {spec.task!r} is not the name of a task")
    return spec


def parse_team(
    members: Sequence[dict[str, str]], primitives: Primitives, names: Sequence[str]
) -> Team:
    """Parse the trees `names` of each of `members`."""
    return read_team(members, names, lambda text: parse_tree(text, primitives))


def read_team(
    members: Sequence[dict[str, Any]], names: Sequence[str], read_tree: Callable[[Any], Tree]
) -> Team:
    """Apply `read_tree` to the trees `names` of each of `members`. Errors count members from 1."""

    def read_member_tree(ordinal: int, member: dict[str, Any], name: str) -> Tree:
        if name not in member:
            raise ValueError(f"member {ordinal} has no {name!r}")
        try:
            return read_tree(member[name])
        except (TypeError, ValueError) as error:
            error_class = type(error) if isinstance(error, ValueError) else ValueError
            raise error_class(f"member {ordinal}, {name}: {error}") from None

    for ordinal, member in enumerate(members, start=1):
        for key in member.keys() - names:
            hint = format_suggestion(key, names)
            if not isinstance(member[key], str | np.ndarray) or key == "cooperation":
                hint = "a setting goes above the first [[members]]"
            raise ValueError(f"member {ordinal}: unknown tree {key!r}; {hint}")
    return [
        {name: read_member_tree(ordinal, member, name) for name in names}
        for ordinal, member in enumerate(members, start=1)
    ]


def format_team(team: Team, primitives: Primitives) -> list[dict[str, str]]:
    """Return the text of each tree of `team`: the inverse of `parse_team`."""
    return [
        {name: format_tree(tree, primitives) for name, tree in member.items()} for member in team
    ]
