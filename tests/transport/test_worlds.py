"""Generated worlds, maps, settings, and what holds in every tick."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from teamgp.core.streams import TEST_SEEDS, VALIDATION_SEEDS
from teamgp.envs.table_transport_v0 import LEVELS, parallel_env, vector_env
from teamgp.envs.transport.maps import parse_map, read_map


def find_component(grid, positions):
    """Return the connected component of free cells that contains all `positions`."""
    parts, _ = ndimage.label(~grid, np.ones((3, 3)))
    (part,) = {parts[y, x] for x, y in positions}
    assert part != 0
    return parts == part


@pytest.mark.parametrize(
    "settings",
    [
        *({"level": level} for level in LEVELS),
        {"size": 10, "n_obstacles": 55, "reach": 1},
        {"size": 11, "n_obstacles": 30, "gate": True, "n_robots": 8},
        {"size": 11, "n_obstacles": 9, "gate": True, "terrain": "rooms"},
    ],
)
def test_generated_worlds_meet_specification(settings):
    envs = vector_env(200, **settings)
    envs.reset(seed=list(range(200)))
    expected, headings = envs.settings, set()
    size = expected.width
    walls = 4 * size - 4 - 30 if expected.terrain == "rooms" else (size - 3) * expected.gate
    for world in map(envs.snapshot, range(200)):
        team = [*map(tuple, world.robots.tolist()), world.table, *[world.plate] * expected.gate]
        assert len({*team, world.goal}) == len(team) + 1
        assert world.obstacles.sum() == expected.n_obstacles + walls
        assert np.abs(np.subtract(world.table, world.goal)).max() >= max(2, size // 4)
        find_component(world.obstacles, [*team, world.goal])
        blocked_with_gate = world.obstacles.copy()
        blocked_with_gate[world.gate[:, 1], world.gate[:, 0]] = True
        if expected.gate:
            assert not find_component(blocked_with_gate, team)[world.goal[::-1]]
            assert sorted(np.ptp(world.gate, axis=0)) == [0, 2]
            assert np.abs(world.gate - world.plate).max(axis=1).min() >= 6
        free = np.argwhere(~blocked_with_gate)[:, ::-1]
        assert (np.abs(free - world.table).max(axis=1) <= world.reach).sum() >= expected.carriers
        assert world.scouts.sum() == (expected.scouts or expected.n_robots)
        headings.update(world.headings.tolist())
    assert headings == set(range(8))


def test_rooms_terrain_has_nine_varied_rooms():
    envs = vector_env(100, terrain="rooms", n_obstacles=0)
    envs.reset(seed=0)
    positions, plans = set(), set()
    for grid in (envs.snapshot(i).obstacles for i in range(100)):
        columns, rows = (np.flatnonzero(grid.sum(axis) > 4) for axis in (0, 1))
        positions.update([*columns, *rows])
        plans.add(grid.tobytes())
        assert ndimage.label(~grid)[1] == 1
        closed = grid.copy()
        closed[rows] = closed[:, columns] = True
        assert ndimage.label(~closed)[1] == 9
        assert np.bincount(ndimage.label(closed & ~grid)[0].ravel())[1:].tolist() == [3] * 10
    assert (positions, len(plans)) == ({*range(8, 13), *range(19, 24)}, 100)


def test_unseeded_resets_are_new_reproducible_and_outside_suites():
    def seeds(env):
        env.reset(seed=TEST_SEEDS[0])
        return [env.reset() and int(env.worlds.records["seed"][0]) for _ in range(200)]

    first = seeds(parallel_env())
    assert first == seeds(parallel_env())
    assert len(set(first)) == 200
    assert min(first) > VALIDATION_SEEDS[-1]


@given(st.integers(0, 2**63 - 1), st.integers(1, 9), st.integers(1, 2))
def test_invariants_of_tick(seed, n_robots, reach):
    env = parallel_env(size=5, n_robots=n_robots, n_obstacles=3, reach=reach, max_cycles=40)
    env.reset(seed=seed)
    rng, before = np.random.default_rng(seed), env.snapshot()
    moves = np.array([(0, 0), (0, -1), (1, -1), (1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1)])
    while env.agents:
        actions = rng.integers(9, size=n_robots)
        observations, *_ = env.step(dict(zip(env.agents, actions, strict=True)))
        now, expected = env.snapshot(), before.robots + moves[actions]
        assert np.array_equal(now.robots, np.where(now.collided[:, None], before.robots, expected))
        taken = set(map(tuple, now.robots.tolist()))
        assert len(taken) == n_robots
        blocked = np.pad(now.obstacles, 1, constant_values=True)
        assert not any(blocked[y + 1, x + 1] for x, y in [*taken, now.table])
        assert all(blocked[y + 1, x + 1] or (x, y) in taken for x, y in expected[now.collided])
        assert np.abs(np.subtract(now.table, before.table)).max() <= before.held
        assert now.held == (np.abs(now.robots - now.table).max() <= reach)
        assert now.lifted == (before.lifted or now.held)
        assert all(
            env.observation_space(a).contains(observation)
            for a, observation in observations.items()
        )
        before = now


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"level": "papr"}, "did you mean 'paper'"),
        ({"reward": "shaped"}, "unknown reward"),
        ({"render_mode": "window"}, "unknown render_mode"),
        ({"size": 1025}, "size must be from 3 to 1,024"),
        ({"size": 8.0}, "size must be an integer"),
        ({"n_robots": 0}, "n_robots must be from 1"),
        ({"n_robots": 10, "reach": 1}, "do not fit on the 9 cells within reach"),
        ({"size": 8}, "do not fit on 64 cells"),
        ({"n_obstacles": 950}, "no connected world"),
        ({"max_cycles": 0}, "max_cycles must be"),
        ({"robots": 3}, "robots"),
        ({"layout": "R.T.G\n..."}, "line 2: the map is ragged"),
        ({"layout": "R#T.G"}, "disconnected"),
        ({"layout": "R.T#G"}, "disconnected"),
        ({"layout": "R..TG"}, "already delivered"),
        ({"layout": "RT.GG"}, "exactly one goal"),
        ({"layout": "\n  R.x.T.G"}, "line 2, column 5: unknown 'x'"),
        ({"layout": " \n"}, "empty"),
        ({"layout": "RT.G" + "." * 1021}, "the limit is 1,024"),
        ({"layout": b"RT.G"}, "must be the text"),
        ({"raech": 1}, "did you mean 'reach'"),
        ({"carriers": 5}, "carriers is 5, which is more than the 4 robots"),
        ({"carriers": 0}, "carriers must be from 1"),
        ({"scouts": 5}, "scouts is 5, which is more than the 4 robots"),
        ({"signals": 33}, "signals must be from 0 to 32"),
        ({"signals": True}, "signals must be an integer"),
        ({"view": 33}, "view must be from 1 to 32"),
        ({"gate": "no"}, "gate must be True or False"),
        ({"gate": True, "n_robots": 1}, "a gate needs at least 2 robots"),
        ({"gate": True, "size": 10, "n_obstacles": 0}, "too small for a gate"),
        ({"gate": True, "size": 11, "n_robots": 30, "reach": 5}, "before the gate"),
        ({"terrain": "rooms", "size": 10}, "too small for terrain='rooms'"),
        ({"terrain": "room"}, "did you mean 'rooms'"),
        ({"observation": "image"}, "unknown observation"),
        ({"layout": "RT.=.G"}, "no plate"),
        ({"layout": "RTP.G"}, "no gate"),
        ({"layout": "RT.G", "gate": True}, "gate=True conflicts with the map.*no plate"),
        ({"layout": "RT=P.G"}, "can never open"),
        ({"layout": "RT=.G#P"}, "disconnected"),
        ({"layout": "RRT.G", "n_robots": 8}, "n_robots=8 conflicts with the map"),
        ({"layout": "RT.G", "size": 32}, "size=32 conflicts"),
        ({"layout": "RT.G", "n_obstacles": 9}, "n_obstacles=9 conflicts"),
        ({"layout": "T.G#....."}, "too few connected free cells"),
        ({"layout": "R.\n..", "n_robots": 1}, "at least 2 cells apart"),
        ({"layout": ["RT.G", "RT#G"]}, "disconnected"),
        ({"layout": ["RT.G", "RT..G"]}, "entries 0 and 1 differ in size"),
        ({"level": ["paper", "crowd"]}, "entries 0 and 1 differ in size"),
        ({"level": ["paper", "rooms", {"observation": "dict"}]}, "0 and 2 differ in observation"),
        ({"level": ["paper", {"reach": -1}]}, "entry 1 of the list: reach must be"),
        ({"level": []}, "empty"),
        ({"level": ["paper", "tight"], "weights": [1]}, "each of 2 levels"),
        ({"level": ["paper", "tight"], "weights": [0, 0]}, "not all 0"),
        ({"level": ["paper", "tight"], "weights": [1, np.nan]}, "NaN"),
    ],
)
def test_invalid_settings_are_rejected(settings, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        parallel_env(**settings)


def test_map_accepts_bom_crlf_and_indentation(tmp_path):
    path = tmp_path / "map.txt"
    path.write_bytes("\ufeff\r\n\t r.#.g  \r\n\r\n   .t..r\r\n\r\n".encode())
    env = parallel_env(layout=read_map(path), render_mode="ansi")
    env.reset(seed=0)
    assert env.render() == "R.#.G\n.T..R"
    assert env.snapshot().robots.tolist() == [[0, 0], [4, 1]]


def test_map_error_names_file(tmp_path):
    (tmp_path / "map.txt").write_text("R#T.G")
    with pytest.raises(ValueError, match=r"map\.txt: the map is disconnected"):
        parallel_env(layout=read_map(tmp_path / "map.txt"))


@given(st.text("#.RTGP=r \n\r\t\ufeffx\0", max_size=30) | st.text(max_size=10))
def test_any_text_is_map_or_clear_error(text):
    try:
        world_map = parse_map(text)
    except ValueError as error:
        message = str(error)
    else:
        message = "layout: "
        assert len(world_map.robots) == text.upper().count("R")
        assert world_map.obstacles.sum() == text.count("#")
    assert message.startswith("layout: ")


@given(st.lists(st.text("..#", min_size=6, max_size=6), min_size=1, max_size=6), st.randoms())
def test_map_is_accepted_exactly_if_it_is_connected(rows, random):
    grid = np.array([list(row) for row in rows])
    columns = dict(zip("TGRR", (0, 5, 2, 3), strict=True))
    objects = {letter: (random.randrange(len(rows)), x) for letter, x in columns.items()}
    for letter, position in objects.items():
        grid[position] = letter
    parts, _ = ndimage.label(grid != "#", np.ones((3, 3)))
    layout = "\n".join(map("".join, grid))
    if len({parts[position] for position in objects.values()}) == 1:
        assert parallel_env(layout=layout).num_agents == 0
    else:
        with pytest.raises(ValueError, match="disconnected"):
            parallel_env(layout=layout)


def test_objects_omitted_from_map_are_drawn_per_seed():
    layout = """
        ....#...#..
        .P..=...#..
        ....#...#..
    """
    envs = vector_env(100, layout=layout, n_robots=3)
    envs.reset(seed=0)
    worlds = [envs.snapshot(i) for i in range(100)]
    for world in worlds:
        team = [*map(tuple, world.robots.tolist()), world.table, world.plate]
        assert len(set(team)) == 5
        assert max(x for x, _ in team) < 4 < world.goal[0] < 8  # and nothing in the sealed part
    assert len({world.table for world in worlds}) == 11
    assert len({world.goal for world in worlds}) == 9


@given(st.lists(st.text("....#=PRTG", min_size=5, max_size=5), min_size=1, max_size=3))
def test_map_that_is_accepted_gives_world_for_every_seed(rows):
    try:
        envs = vector_env(50, layout="\n".join(rows), carriers=1)
    except ValueError as error:
        message = str(error)
    else:
        message = "layout: "
        envs.reset(seed=0)
        assert not envs.snapshot(0).delivered
    assert message.startswith("layout: ") or "do not fit" in message


def test_moving_ai_map_is_played_in_its_largest_component():
    layout = "type octile\r\nheight 3\r\nwidth 8\r\nmap\r\n.@G....S\r\n.T..WO..\r\n@@......\r\n"
    envs = vector_env(50, layout=layout, n_robots=2)
    envs.reset(seed=0)
    assert envs.settings.uses_path_lengths
    assert parallel_env(**envs.settings.to_keywords()).settings == envs.settings
    for world in map(envs.snapshot, range(50)):
        assert np.flatnonzero(world.obstacles).tolist() == [1, 9, 12, 13, 16, 17]
        assert min(x for x, _ in [*world.robots, world.table, world.goal]) >= 2
    with pytest.raises(ValueError, match="header's height 4"):
        parallel_env(layout=layout.replace("3", "4"))
