"""The description of a task that a controller file stores."""

from typing import Any

import msgspec


class TaskSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A task's name and keywords, from which `make_task` constructs it again."""

    task: Any
    settings: dict[str, Any] = {}
    unsaved: list[str] = []
    """The keywords whose values a file cannot hold, such as functions."""
