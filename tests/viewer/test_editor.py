"""The map editor, driven through SDL's event queue."""

import itertools

import numpy as np
import pygame
import pytest

from teamgp.envs import table_transport_v0
from teamgp.envs.transport.maps import format_map
from teamgp.experiments.windows import open_editor, open_viewer
from teamgp.render.viewer.map_buffer import iter_line_cells

ROOM = """\
R........
.........
.R..T....
.........
........G
"""
ERASER, ROBOT, TABLE, _, PLATE, GATE = range(pygame.K_2, pygame.K_8)


@pytest.fixture
def room(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "room.txt").write_text(ROOM)
    return tmp_path / "room.txt"


@pytest.fixture
def driver(make_driver, room):
    return make_driver(open_editor("room.txt", "random", max_cycles=30))


def find_pixel(driver, cell):
    return tuple(map(int, driver.viewer.boards[0].projection.to_pixel(cell)))


def drag_cells(driver, *cells):
    driver.drag(*(find_pixel(driver, cell) for cell in cells))


def get_rows(driver):
    return driver.viewer.map.text.split()


def test_drag_draws_and_erases_walls_and_restarts_episode(driver):
    driver.advance_time(0.3)
    drag_cells(driver, (6, 0), (6, 3))
    assert [row[6] for row in get_rows(driver)] == [*"####."]
    episode = driver.viewer.scene.parts[0].episode
    assert (episode.world.obstacles.sum(), driver.viewer.time) == (4, 0)
    drag_cells(driver, (6, 1), (6, 2), (0, 2))
    assert get_rows(driver)[:4] == ["R.....#..", ".........", ".R..T....", "......#.."]
    driver.press_keys(pygame.K_u, pygame.K_u, pygame.K_u)
    assert driver.viewer.map.text == ROOM


def test_drag_moves_pieces_only_to_free_cells(driver):
    drag_cells(driver, (0, 0), (1, 1), (2, 4))
    drag_cells(driver, (4, 2), (2, 2), (1, 2))
    driver.drag(find_pixel(driver, (8, 4)), (5000, -5000))
    assert get_rows(driver) == ["........G", ".........", ".RT......", ".........", "..R......"]
    episode = driver.viewer.scene.parts[0].episode
    assert (episode.goal, episode.states[0].tables[0].cell) == ((8, 0), (2, 2))
    driver.press_keys(ROBOT)
    drag_cells(driver, (5, 0), (7, 0))
    assert len(driver.viewer.scene.parts[0].episode.states[0].robots) == 3


def test_invalid_map_shows_error_and_can_be_saved_and_reopened(driver, make_driver):
    drag_cells(driver, (6, 0), (6, 4))
    assert "disconnected" in driver.viewer.error
    driver.press_keys(GATE)
    drag_cells(driver, (6, 1), (6, 2))
    assert "no plate" in driver.viewer.error
    driver.press_keys(pygame.K_e, pygame.K_s, pygame.K_RETURN, pygame.K_y)
    assert driver.viewer.is_editing

    driver = make_driver(open_editor("room.txt", "random", max_cycles=30))
    assert "no plate" in driver.viewer.error
    driver.press_keys(PLATE)
    drag_cells(driver, (3, 0))
    drag_cells(driver, (3, 0), (0, 4))
    drag_cells(driver, (6, 1), (6, 3))
    assert get_rows(driver) == ["R.....#..", "......#..", ".R..T.=..", "......=..", "P.....#.G"]
    world = driver.viewer.scene.parts[0].episode.world
    assert (driver.viewer.error, world.plate, world.gate) == ("", (0, 4), [(6, 2), (6, 3)])


def test_policy_exception_keeps_map(make_driver, room):
    def act_for_two_robots(observations):
        return dict(zip(observations, [0, 0], strict=True))

    driver = make_driver(open_editor(room, act_for_two_robots))
    driver.press_keys(ERASER)
    drag_cells(driver, (0, 0))
    assert "longer" in driver.viewer.error
    assert get_rows(driver)[0] == "........."


def test_policy_exception_outside_editing_returns_to_editor(make_driver, room):
    ticks = iter(range(3))

    def fail_on_third_tick(observations):
        return dict.fromkeys(observations, 0 // (2 - next(ticks, 2)))

    with open_viewer(["random", fail_on_third_tick], map_path=room) as viewer:
        pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.K_e))
        driver = make_driver(viewer)
        drag_cells(driver, (6, 0))
        driver.press_keys(pygame.K_e)
        driver.advance_time(0.6)
    assert (viewer.is_editing, get_rows(driver)[0]) == (True, "R.....#..")
    assert "by zero" in viewer.error


def test_save_replaces_map_only_after_confirmation(driver, room):
    drag_cells(driver, (6, 0))
    driver.press_keys(pygame.K_s, pygame.K_RETURN, pygame.K_RETURN, pygame.K_n)
    assert room.read_text() == ROOM
    driver.press_keys(*[pygame.K_BACKSPACE] * 8)
    driver.type_text("no/such.txt")
    driver.press_keys(pygame.K_RETURN)
    assert driver.viewer.dialog.message.startswith("Not saved")
    driver.press_keys(*[pygame.K_BACKSPACE] * 11)
    driver.type_text("Quay.txt")
    driver.press_keys(pygame.K_RETURN)
    assert (room.read_text(), room.with_name("Quay.txt").read_text()[:9]) == (ROOM, "R.....#..")
    drag_cells(driver, (7, 0))
    driver.press_keys(pygame.K_s, pygame.K_RETURN, pygame.K_y)
    assert room.with_name("Quay.txt").read_text()[:9] == "R.....##."
    driver.press_keys(pygame.K_ESCAPE)
    assert driver.viewer.window.should_close


@pytest.mark.parametrize("key_event", [{"key": pygame.K_ESCAPE}, {"key": pygame.K_q}, None])
def test_quit_with_unsaved_changes_requires_confirmation(driver, key_event):
    drag_cells(driver, (6, 0))
    for answer, closed in ((pygame.K_ESCAPE, False), (pygame.K_y, True)):
        driver.post_event(pygame.KEYDOWN, **key_event) if key_event else driver.post_event(
            pygame.QUIT
        )
        driver.advance_time(0.05)
        assert not driver.viewer.window.should_close
        driver.press_keys(answer)
        assert driver.viewer.window.should_close == closed


def test_e_key_edits_current_world(make_driver, room):
    env = table_transport_v0.parallel_env(level="gate")
    env.reset(seed=3)
    with open_viewer(["random", "random"], level="gate", seed=3) as viewer:
        driver = make_driver(viewer)
        driver.press_keys(pygame.K_e)
        assert viewer.map.text.split() == format_map(env.snapshot()).split()
        free = divmod(viewer.map.text.replace("\n", "").index("."), 32)[::-1]
        drag_cells(driver, free)
        driver.press_keys(pygame.K_e, pygame.K_n, pygame.K_s, pygame.K_RETURN)
        episodes = [playback.episode for playback in viewer.scene.parts]
    assert [(e.world.obstacles[free[::-1]], e.carriers) for e in episodes] == [(True, [3])] * 2
    assert room.with_name("map-1.txt").read_text() == viewer.map.text


def test_zoom_and_pan_address_single_cell_of_large_grid(make_driver, room):
    driver = make_driver(open_editor(None, "random", size=300, n_obstacles=0))
    anchor, initial_frame = find_pixel(driver, (200, 100)), driver.capture_frame()
    driver.scroll_wheel(anchor, 12)
    assert find_pixel(driver, (201, 100))[0] - find_pixel(driver, (200, 100))[0] > 20
    assert find_pixel(driver, (200, 100)) == pytest.approx(anchor, abs=25)
    before = find_pixel(driver, (200, 100))
    driver.drag((300, 300), (250, 330), button=pygame.BUTTON_RIGHT)
    assert find_pixel(driver, (200, 100)) == (before[0] - 50, before[1] + 30)
    drag_cells(driver, (200, 100))
    assert np.argwhere(driver.viewer.map.world.obstacles).tolist() == [[100, 200]]
    driver.press_keys(pygame.K_u, pygame.K_f)
    driver.scroll_wheel((5000, 5000), 0)
    assert (driver.capture_frame()[:600, :600] == initial_frame[:600, :600]).all()


def test_line_cells_are_four_connected():
    for end in itertools.product(range(-5, 6), repeat=2):
        line = np.array([*iter_line_cells((0, 0), end)])
        assert (len(line), *line[-1]) == (abs(end[0]) + abs(end[1]) + 1, *end)
        assert (np.abs(np.diff(line, axis=0)).sum(axis=1) == 1).all()


def test_editor_rejects_non_map_file(dummy_display, room):
    room.write_text("R.x")
    with pytest.raises(ValueError, match=r"room.txt: line 1, column 3"):
        open_editor(room, "random")


def test_save_never_replaces_non_map_file(driver, room):
    notes = room.with_name("room.txt.md")
    notes.write_text("# notes")
    driver.press_keys(pygame.K_s)
    driver.type_text(".md")
    driver.press_keys(pygame.K_RETURN, pygame.K_y)
    assert "is not a map file" in driver.viewer.dialog.message
    assert notes.read_text() == "# notes"


def test_table_tool_adds_tables_and_repeats_carriers(make_driver, room):
    room.write_text(ROOM.replace("R........", "R.....T.."))
    driver = make_driver(open_editor(room, "random", n_tables=2, carriers=[1, 2], max_cycles=30))
    driver.press_keys(TABLE)
    drag_cells(driver, (2, 4))
    episode = driver.viewer.scene.parts[0].episode
    assert [table.cell for table in episode.states[0].tables] == [(6, 0), (4, 2), (2, 4)]
    assert episode.carriers == [1, 2, 1]
    driver.press_keys(ERASER)
    drag_cells(driver, (6, 0), (4, 2), (4, 2))
    assert driver.viewer.scene.parts[0].episode.carriers == [1]


def test_moving_ai_map_opens_and_is_never_replaced(make_driver, room):
    text = "type octile\nheight 3\nwidth 9\nmap\n..T......\n..@...G..\n.........\n"
    (path := room.with_name("cave.map")).write_text(text)
    driver = make_driver(open_editor(path, "random", n_robots=2, max_cycles=30))
    assert get_rows(driver) == ["..#......", "..#......", "........."]
    assert driver.viewer.error == ""
    driver.press_keys(pygame.K_s, pygame.K_RETURN)
    assert room.with_name("cave-1.txt").read_text() == driver.viewer.map.text
    driver.press_keys(pygame.K_s, *[pygame.K_BACKSPACE] * 6)
    driver.type_text(".map")
    driver.press_keys(pygame.K_RETURN, pygame.K_y)
    assert driver.viewer.dialog.message.startswith("Not saved")
    assert path.read_text() == text
