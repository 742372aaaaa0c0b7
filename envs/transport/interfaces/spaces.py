"""The spaces of observations and actions, and the validation of actions."""

from numbers import Integral
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Space

from ....core.arrays import Array
from ....core.validation import require_integer
from ..grid import Action
from ..settings import WorldSettings

LAST_MOVE = int(max(Action))


def make_observation_space(settings: WorldSettings, *leading: int) -> Space[Any]:
    """Return one robot's space, or with `leading` axes that of a team or a batch of teams."""
    if settings.observation == "flat":
        return Box(-1, 1, (*leading, settings.observation_size), np.float32)
    blocks = format_observation(np.empty(settings.observation_size), settings).items()
    # From pairs, Dict keeps this order, so Gymnasium flattens one into the flat observation.
    return Dict([(name, Box(-1, 1, (*leading, *part.shape), np.float32)) for name, part in blocks])


def format_observation(flat: Array, settings: WorldSettings) -> Any:
    """Convert `flat`, with any leading axes, to the format of `settings.observation`."""
    if settings.observation == "flat":
        return flat
    blocks = {name: flat[..., part] for name, part in settings.observation_layout.items()}
    if settings.view > 1:
        side = 2 * settings.view + 1
        blocks["window"] = blocks["window"].reshape(*flat.shape[:-1], 2, side, side)
    return blocks


def make_action_space(settings: WorldSettings, *leading: int) -> Space[Any]:
    """Return one robot's space, or with `leading` axes that of a team or a batch of teams."""
    if settings.signals:
        return MultiDiscrete(np.tile([len(Action), settings.signals + 1], (*leading, 1)))
    return MultiDiscrete(np.full(leading, len(Action))) if leading else Discrete(len(Action))


def validate_action(agent: str, action: Any, signals: int) -> Any:
    """Return `action` as an int, or with `signals` as a list of two."""
    if not signals:
        return _validate_integer(f"the action of {agent}", action, LAST_MOVE)
    parts = action.tolist() if hasattr(action, "tolist") else action  # an array or a tensor
    if not isinstance(parts, list | tuple) or len(parts) != 2:
        raise TypeError(
            f"the action of {agent} must be a pair of a move and a signal "
            f"(0 for silence), not {action!r}"
        )
    return [
        _validate_integer(f"the move of {agent}", parts[0], LAST_MOVE),
        _validate_integer(f"the signal of {agent}", parts[1], signals),
    ]


def _validate_integer(name: str, value: Any, maximum: int) -> int:
    number = value.tolist() if hasattr(value, "tolist") else value
    if type(number) is int and 0 <= number <= maximum:
        return number
    if isinstance(number, bool) or not isinstance(number, Integral):
        raise TypeError(f"{name} must be an integer from 0 to {maximum}, not {value!r}")
    return require_integer(name, number, 0, maximum)
