"""Padding for lists whose entries differ in shape: from an entry's own vector to the union's.

Kernels write each world's own observation or state at the start of a row that has the union's
size. `Padding.apply` then moves the values to their indices in the union, and fills in the rest.
"""

from collections.abc import Callable, Hashable

import numpy as np

from ....core.arrays import Array
from ....core.compiler.jit import kernel
from ..settings import WorldSettings

Label = tuple[Hashable, ...]
"""Identifies one value of a vector, whatever its index."""
_ZERO, _ONE = -1, -2
"""In place of a source index: the value is a constant."""


@kernel
def _expand_rows(worlds: Array, rows: Array, sources: Array, values: Array, offset: int) -> None:
    """`values` has the axes (world, robot, value). `sources` apply from `offset` on."""
    for i in range(len(rows)):
        world = worlds[rows[i]]
        source_indices = sources[world.shape_index]
        for robot in range(values.shape[1]):
            vector = values[i, robot, offset:]
            if robot >= world.robot_count:
                for index in range(len(vector)):
                    vector[index] = 0
                continue
            for index in range(len(vector) - 1, -1, -1):  # in place: no value moves left
                source = source_indices[index]
                vector[index] = vector[np.uint32(source)] if source >= 0 else source == _ONE


class Padding:
    """Pads the vectors whose values `list_labels` describes, after their first `offset` values."""

    def __init__(
        self,
        settings: WorldSettings,
        list_labels: Callable[[WorldSettings], list[Label]],
        offset: int = 0,
    ) -> None:
        union, sources = list_labels(settings), []
        for shape, variant in settings.variants_by_shape.items():
            # Without the keyword `scouts`, every robot is a scout.
            indices: dict[Label, int] = {("scout", i): _ONE for i in range(shape.n_robots)}
            indices |= {label: index for index, label in enumerate(list_labels(variant))}
            sources.append([indices.get(label, _ZERO) for label in union])
        self._sources, self._offset = np.array(sources, np.int32), offset

    def apply(self, records: Array, rows: Array, values: Array) -> None:
        """Pad `values` in place. Its first axis corresponds to `records[rows]`."""
        by_robot = values.reshape(len(rows), -1, values.shape[-1])
        _expand_rows(records, rows, self._sources, by_robot, self._offset)


def list_observation_labels(settings: WorldSettings) -> list[Label]:
    labels: list[Label] = []
    for name, block in settings.observation_layout.items():
        if name == "window":  # labelled by offset, so that a smaller window is centred
            offsets = range(-settings.view, settings.view + 1)
            labels += [(name, plane, y, x) for plane in (0, 1) for y in offsets for x in offsets]
        else:
            labels += [(name, index) for index in range(block.stop - block.start)]
    return labels
