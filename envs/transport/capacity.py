"""The lower bound that follows from sharing a team between several tables."""

from functools import lru_cache

import numpy as np

from ...core.arrays import Array


@lru_cache(maxsize=256)
def _compute_weightings(carriers: tuple[int, ...], robot_count: int) -> tuple[Array, Array]:
    """Return rows of integer table weights, and the capacity that each further robot adds.

    The capacity of m robots is the largest total weight of tables that they can hold at once. Any
    weights give a valid bound; these are the usual dual feasible functions of bin packing.
    """
    sizes = np.array(carriers)
    rows = []
    for threshold in np.unique(sizes):
        large = sizes * (sizes >= threshold)
        exclusive = np.where(sizes > robot_count - threshold, robot_count, large)
        rows += [large > 0, large, sizes // threshold, exclusive]
    weights = np.array(rows, np.int64)
    capacities = np.zeros((len(weights), robot_count + 1), np.int64)
    for index, size in enumerate(carriers):  # a 0/1 knapsack
        with_table = capacities[:, :-size] + weights[:, index, None]
        capacities[:, size:] = np.maximum(capacities[:, size:], with_table)
    return weights, np.diff(capacities)


def compute_capacity_bound(
    carriers: Array, lift_ticks: Array, path_lengths: Array, distances: Array
) -> int:
    """Bound the ticks needed to deliver some tables; `lower_bounds` has the proof.

    The first three arguments have an entry for each table. `distances` has each robot's distance
    to within reach of its nearest table.
    """
    weights, gains = _compute_weightings(tuple(carriers.tolist()), len(distances))
    contact_ticks = np.sort(distances + lift_ticks.min() + 1) // 2
    # The axes are (release tick, weighting, number of robots).
    starts = np.maximum(contact_ticks, lift_ticks[:, None])[:, None]
    work = ((lift_ticks >= lift_ticks[:, None]) * path_lengths) @ weights.T
    capacities, idle = np.cumsum(gains, axis=1), np.cumsum(gains * starts, axis=2)
    ticks = np.ceil((work[..., None] + idle) / np.maximum(capacities, 1))
    ticks = np.where(capacities > 0, ticks, np.inf).min(axis=2)
    return int(ticks[work > 0].max(initial=0))
