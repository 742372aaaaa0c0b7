"""Gymnasium's reset options and autoreset modes, shared by all the envs."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from ..core.arrays import Array


def reject_settings_in_options(
    options: Mapping[str, Any] | None, settings: Collection[str]
) -> None:
    """Raise if `options` names one of `settings`. Other keys are ignored, as wrappers expect."""
    for name in options or ():
        if name in settings:
            raise ValueError(f"reset() cannot change {name!r}; give it when the env is made")


def select_reset_indices(options: Mapping[str, Any] | None, count: int, started: bool) -> Array:
    """Return the indices that `options["reset_mask"]` marks; without a mask, all `count`."""
    if not options or "reset_mask" not in options:
        return np.arange(count)
    mask = np.asarray(options["reset_mask"])
    if mask.dtype != np.bool_ or mask.shape != (count,):
        raise ValueError(
            f"reset_mask must be {count} booleans, not {mask.dtype} of shape {mask.shape}"
        )
    if not started and not mask.all():
        raise RuntimeError("the first reset() must reset every copy; leave out reset_mask")
    return np.flatnonzero(mask)


def parse_autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    for known in AutoresetMode:
        if mode in (known, known.value):
            return known
    raise ValueError(f"autoreset_mode must be 'NextStep', 'SameStep' or 'Disabled', not {mode!r}")


def format_reset_needed(copies: Array) -> str:
    """Format the error for a step without autoreset while the episodes of `copies` are over."""
    return (
        f"cannot step: the episode of env {copies[0]} is over, and autoreset is disabled; "
        "call reset(options={'reset_mask': terminations | truncations}) first"
    )
