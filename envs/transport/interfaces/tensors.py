"""Conversion of the vector env's results to torch tensors."""

from typing import Any

import numpy as np

from ....core.validation import import_extra


def validate_device(device: Any) -> None:
    """Raise unless `device` is the CPU and torch is installed."""
    if str(device).partition(":")[0] != "cpu":
        raise ValueError(f"device must be 'cpu' or None, not {device!r}: the env runs only on CPUs")
    import_extra("torch", "rl")


def to_tensors(value: Any) -> Any:
    """Convert the arrays in nested dicts and tuples to tensors that share their memory."""
    import torch  # optional, and slow to import

    if isinstance(value, np.ndarray):
        return torch.from_numpy(value)
    if isinstance(value, dict):
        return {key: to_tensors(item) for key, item in value.items()}
    return tuple(map(to_tensors, value))
