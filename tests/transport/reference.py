"""The manual's rules in plain Python, from snapshots alone, as the oracle for the compiled ones."""

import numpy as np
from scipy import ndimage

MOVES = np.array([(0, 0), (0, -1), (1, -1), (1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1)])


def compute_distance(first, second):
    return np.abs(np.subtract(first, second)).max(axis=-1)


def is_within(first, second, limit):
    return limit is None or compute_distance(first, second) <= limit


def is_in_gate(world, position):
    return bool((compute_distance(world.gate, position) == 0).any())


def is_gate_open(world):
    if world.plate is None:
        return False
    is_pressed = (compute_distance(world.robots, world.plate) <= 1).any()
    return is_pressed or any(is_in_gate(world, item) for item in [world.table, *world.robots])


def get_blocked_cells(world, margin):
    """Indexed [y + margin, x + margin]."""
    grid = world.obstacles.copy()
    grid[world.gate[:, 1], world.gate[:, 0]] = not is_gate_open(world)
    return np.pad(grid, margin, constant_values=True)


def has_tables_block(world):
    return len(world.tables) > 1 or world.sensor_range is not None


def list_present_tables(world):
    """A delivered table leaves the world, except in one without the block `tables`."""
    is_present = compute_distance(world.tables, world.goal) > 1
    return np.flatnonzero(is_present | (not has_tables_block(world))).tolist()


def find_nearest_table(world, position, limit):
    """Return the lowest index of the nearest tables within `limit`, or -1."""
    tables = world.tables
    indices = [i for i in list_present_tables(world) if is_within(tables[i], position, limit)]
    return min(indices, key=lambda i: compute_distance(tables[i], position), default=-1)


def compute_assignments(world):
    return np.array([find_nearest_table(world, robot, world.reach) for robot in world.robots])


def count_assigned(world):
    return np.bincount(compute_assignments(world) + 1, minlength=len(world.tables) + 1)[1:]


def compute_held(world):
    return count_assigned(world) >= world.tables_carriers


def compute_path_lengths(world, positions, target, radius, around_obstacles):
    positions = np.reshape(positions, (-1, 2))
    if not around_obstacles:
        return np.maximum(0, compute_distance(positions, target) - radius)
    cells, free = np.stack(np.indices(world.obstacles.shape)[::-1], -1), ~world.obstacles
    reached = free & (compute_distance(cells, target) <= radius)
    steps = np.zeros(len(positions), int)
    while (missed := ~reached[positions[:, 1], positions[:, 0]]).any():
        steps += missed
        reached = ndimage.binary_dilation(reached, np.ones((3, 3))) & free
    return steps


def compute_potentials(world, around_obstacles):
    """Return the potential of the team, and that of each robot."""
    team, deviations = 0, np.zeros(len(world.robots))
    for index in list_present_tables(world):
        table = world.tables[index]
        lengths = compute_path_lengths(world, world.robots, table, world.reach, around_obstacles)
        nearest = np.sort(lengths)[: world.tables_carriers[index]]
        team += compute_path_lengths(world, table, world.goal, 1, around_obstacles)[0]
        team += nearest.mean()
        if world.plate and not world.through:
            team += compute_path_lengths(world, world.robots, world.plate, 1, True).min()
        clipped = np.minimum(lengths, nearest[-1])
        deviations += clipped - clipped.mean()
    scale = 0.08 / len(world.tables)
    return scale * team, scale * (team + deviations)


def predict_tables(before, robots):
    """Return the tables' positions after the robots have moved to `robots`."""
    tables, assignments = before.tables.copy(), compute_assignments(before)
    walls = get_blocked_cells(before, 1)
    for index in np.flatnonzero(compute_held(before)):
        carriers, positions = robots[assignments == index], tables[index] + MOVES
        errors = ((len(carriers) * positions - carriers.sum(axis=0)) ** 2).sum(axis=1)
        errors = np.where(walls[positions[:, 1] + 1, positions[:, 0] + 1], np.inf, errors)
        tables[index] = positions[errors.argmin()]
    return tables


def check_moves(before, moves, after):
    """For any tie-break: every step is legal, and no robot was stopped without cause."""
    targets, walls = before.robots + MOVES[moves], get_blocked_cells(before, 1)
    assert np.array_equal(after.robots, np.where(after.collided[:, None], before.robots, targets))
    starts, ends = ([*map(tuple, world.robots.tolist())] for world in (before, after))
    assert len(set(ends)) == len(ends)
    assert not any(walls[y + 1, x + 1] for x, y in ends)
    assert all(walls[y + 1, x + 1] or (x, y) in ends for x, y in targets[after.collided])
    steps = {(start, end) for start, end in zip(starts, ends, strict=True) if start != end}
    assert not any((end, start) in steps for start, end in steps)


def list_heard_senders(world, index, signal):
    """Return the positions of the robots that robot `index` hears without dropout."""
    return [
        position
        for sender, position in enumerate(world.robots.tolist())
        if sender != index
        and world.signals[sender] == signal
        and is_within(position, world.robots[index], world.signal_range)
    ]


def make_observation(world, index, has_scouts, sender_offsets=False):
    """Return the observation of robot `index` as a dict of blocks."""
    here, others = world.robots[index], np.delete(world.robots, index, axis=0)
    margin, side = world.view, 2 * world.view + 1
    robot_grid = np.zeros_like(world.obstacles)
    robot_grid[others[:, 1], others[:, 0]] = True
    grids = np.array([get_blocked_cells(world, margin), np.pad(robot_grid, margin)])
    window = grids[:, here[1] :, here[0] :][:, :side, :side]
    around = window[:, margin + MOVES[1:, 1], margin + MOVES[1:, 0]]

    def encode_offset(position):
        return np.subtract(position, here) / (compute_distance(position, here) + 4)

    scout, nearest = world.scouts[index], find_nearest_table(world, here, world.sensor_range)
    is_sensed = nearest >= 0
    blocks = {
        "obstacles": around[0],
        "robots": around[1],
        "heading": np.arange(8) == world.headings[index],
        "table": encode_offset(world.tables[nearest]) * is_sensed,
        "goal": encode_offset(world.goal) * scout,
        "table_near": [is_sensed and is_within(world.tables[nearest], here, 1)],
        "goal_near": [scout and is_within(world.goal, here, 1)],
        "lifted": [is_sensed and world.tables_lifted[nearest]],
        "held": [is_sensed and compute_held(world)[nearest]],
    }
    senders = [list_heard_senders(world, index, 1 + i) for i in range(world.n_signals)]
    if has_scouts:
        blocks["scout"] = [scout]
    if world.n_signals:
        blocks["heard"] = [bool(positions) for positions in senders]
    if world.plate:
        middle = world.gate[len(world.gate) // 2]
        flags = is_gate_open(world), is_within(world.plate, here, 1), world.through
        blocks["gate"] = [*encode_offset(world.plate), *encode_offset(middle), *flags]
    if world.view > 1:
        blocks["window"] = window
    if has_tables_block(world):
        blocks["tables"] = np.zeros((len(world.tables), 5))
        fractions = np.transpose([world.tables_carriers, count_assigned(world)]) / len(world.robots)
        for i in list_present_tables(world):
            if is_within(world.tables[i], here, world.sensor_range):
                blocks["tables"][i] = 1, *encode_offset(world.tables[i]), *fractions[i]
    if sender_offsets:
        blocks["senders"] = [
            encode_offset(
                min(positions, key=lambda xy: (compute_distance(xy, here), xy[::-1]), default=here)
            )
            for positions in senders
        ]
    return {name: np.array(block, np.float32) for name, block in blocks.items()}
