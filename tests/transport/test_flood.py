"""The flood fill against SciPy's binary dilation."""

import numpy as np
import pytest
from scipy import ndimage

from teamgp.core.compiler.jit import kernel
from teamgp.envs.table_transport_v0 import parallel_env
from teamgp.envs.transport.flood import UNREACHABLE, compute_path_lengths, make_square


@kernel
def flood_from_table(worlds, robots, cells, connected, gate_closed, output, scratch):
    world = worlds[0]
    square = make_square(world.table_x, world.table_y, world.reach, connected)
    compute_path_lengths(world, cells[0], square, gate_closed, robots, output, scratch)


@pytest.mark.parametrize("size", [11, 62, 70])
@pytest.mark.parametrize("connected", [False, True])
@pytest.mark.parametrize("stops_early", [False, True])
def test_path_lengths_match_dilation(size, connected, stops_early):
    env = parallel_env(size=size, n_obstacles=size**2 // 3, gate=True, reach=4)
    neighbourhood = np.ones((3, 3))
    for seed in range(6):
        env.reset(seed=seed)
        world, worlds, gate_closed = env.snapshot(), env.worlds, seed % 2 == 0
        free = ~world.obstacles
        free[world.gate[:, 1], world.gate[:, 0]] = not gate_closed
        ys, xs = np.indices(free.shape)
        reached = free & (np.maximum(abs(xs - world.table[0]), abs(ys - world.table[1])) <= 4)
        if connected:
            labels = ndimage.label(reached, neighbourhood)[0]
            reached = labels == labels[world.table[::-1]]
        expected, step = np.full(free.shape, UNREACHABLE), 0
        while (frontier := reached & (expected == UNREACHABLE)).any():
            expected[frontier], step = step, step + 1
            reached = ndimage.binary_dilation(reached, neighbourhood) & free
        if stops_early:
            limit = expected[world.robots[:, 1], world.robots[:, 0]].max() + 2
            expected[expected > limit] = UNREACHABLE
        output, robots = np.empty(worlds.layer_size, np.uint16), worlds.robots[0, : 4 * stops_early]
        flood_from_table(
            worlds.records, robots, worlds.cells, connected, gate_closed, output, worlds.scratch
        )
        assert np.array_equal(output[: (size + 2) ** 2].reshape(size + 2, -1)[1:-1, 1:-1], expected)
