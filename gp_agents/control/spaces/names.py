"""The default names of inputs and trees."""

from collections.abc import Sequence
from itertools import compress

from .base import ActionDecoder, KeyPath, ObservationEncoder
from .one_hot import list_flat_offsets


def list_input_names(encoder: ObservationEncoder) -> list[str]:
    """Name inputs by `Dict` key, else `n` and the index if discrete, or `x` and the flat offset."""
    values = encoder.value_ranges
    if not encoder.keys and not encoder.shape and values[0]:
        return ["state"]
    offsets = enumerate(list_flat_offsets(encoder))
    by_index = [f"n{index}" if values[index] else f"x{offset}" for index, offset in offsets]
    return _name_by_key([(path, part.size) for path, part in encoder.parts], by_index)


def list_tree_names(decoder: ActionDecoder, action_names: Sequence[str]) -> list[str]:
    """Name trees by `action_names` if there are any, else by `Dict` key, or `out` and the index."""
    if not action_names:
        by_index = [f"out{index}" for index in range(decoder.n_outputs)]
        return _name_by_key([(path, part.n_outputs) for path, part in decoder.parts], by_index)
    if len(action_names) != (count := len(decoder.name_has_tree)):
        raise ValueError(f"the action space needs {count} action_names, not {len(action_names)}")
    return list(compress(action_names, decoder.name_has_tree))


def _name_by_key(part_sizes: list[tuple[KeyPath, int]], by_index: list[str]) -> list[str]:
    """Return names such as `arm.angle` and `goal[1]`; `by_index` outside a Dict or on a clash."""
    names: list[str] = []
    for path, size in part_sizes:
        if any(isinstance(key, str) for key in path):
            name = "".join(f".{key}" if isinstance(key, str) else f"[{key}]" for key in path)
            name = name[1:] if isinstance(path[0], str) else f"part{name}"
            names += [name] if size == 1 else [f"{name}[{i}]" for i in range(size)]
        else:
            names += by_index[len(names) : len(names) + size]
    return names if len(set(names)) == len(names) else by_index
