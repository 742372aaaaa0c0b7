import numpy as np
import pygame
import pytest

from teamgp.envs import table_transport_v0
from teamgp.experiments.baselines.simple import scripted
from teamgp.experiments.windows import open_game, open_viewer
from teamgp.gp_agents import ProgramPolicy, rollout
from teamgp.gp_agents.expressions.policy import RegressionPolicy
from teamgp.render.theme import BLUE, get_series_colour
from teamgp.render.viewer.panel import PANEL_WIDTH
from teamgp.render.viewer.transport_viewer import Selection

ROOM = """
...........
...........
..R........
...........
.....T.....
...........
.R.......G.
"""


@pytest.fixture
def room(tmp_path):
    path = tmp_path / "room.txt"
    path.write_text(ROOM)
    return path


@pytest.fixture
def scripted_viewer(make_driver):
    with open_viewer(["scripted"], seed=1) as viewer:
        yield viewer, make_driver(viewer)


def find_centre(picture, colour):
    rows, columns = np.nonzero((picture == colour).all(axis=2))
    return int(np.median(columns)), int(np.median(rows))


def test_viewer_plays_eight_ticks_per_second_and_pauses_on_tick(scripted_viewer):
    viewer, driver = scripted_viewer
    driver.advance_time(0.55)
    assert viewer.time == pytest.approx(4.4)
    driver.press_keys(pygame.K_SPACE)
    driver.advance_time(0.5)
    assert viewer.time == 5
    driver.press_keys(pygame.K_SPACE, pygame.K_UP)
    driver.advance_time(0.5)
    assert viewer.time == pytest.approx(13)


def test_step_back_restores_frame(scripted_viewer):
    viewer, driver = scripted_viewer
    driver.press_keys(*[pygame.K_RIGHT] * 3)
    driver.advance_time(0.6)
    before = driver.capture_frame()[: viewer.controls.area.top]
    driver.press_keys(pygame.K_RIGHT)
    driver.advance_time(0.3)
    assert viewer.time == 4
    assert (driver.capture_frame()[: len(before)] != before).any()
    driver.press_keys(pygame.K_LEFT)
    driver.advance_time(0.3)
    assert (driver.capture_frame()[: len(before)] == before).all()
    driver.press_keys(*[pygame.K_LEFT] * 9)
    driver.advance_time(0.6)
    assert viewer.time == 0


def test_seed_changes_on_keys_and_episode_end(scripted_viewer):
    viewer, driver = scripted_viewer
    first = viewer.scene.parts[0].episode.world.obstacles
    driver.press_keys(pygame.K_n)
    assert viewer.seed == 2
    assert (viewer.scene.parts[0].episode.world.obstacles != first).any()
    driver.press_keys(pygame.K_p, *[pygame.K_UP] * 5)
    assert (viewer.scene.parts[0].episode.world.obstacles == first).all()
    driver.advance_time(2.9)
    assert viewer.seed == 2


def test_click_selects_robot_and_highlights_active_nodes(scripted_viewer):
    viewer, driver = scripted_viewer
    driver.click(find_centre(driver.capture_frame()[:, :-PANEL_WIDTH], get_series_colour(1)))
    assert viewer.selection == Selection(0, 1)
    tree, ran, order, _ = viewer.scene.parts[0].traces[0][1]
    assert [tree.labels[node] for node in ran] == ["PROG3", "TURN-TABLE", "AVOID"]
    assert [tree.get_kind(node) for node in order] == ["turn", "move"]
    panel = driver.capture_frame()[: viewer.controls.area.top, -PANEL_WIDTH:]
    assert (panel[:170] == get_series_colour(1)).all(axis=2).any()
    assert (panel[170:] == BLUE).all(axis=2).sum() > 500
    driver.click((1, 1))
    assert viewer.selection is None


def test_legend_and_timeline_accept_clicks(scripted_viewer):
    viewer, driver = scripted_viewer
    viewer.scene.advance_to(1000)
    bar = viewer.controls.area
    driver.click((30, bar.top + 42))
    assert viewer.is_paused
    driver.post_event(pygame.MOUSEBUTTONDOWN, button=pygame.BUTTON_LEFT, pos=(100, bar.top + 17))
    driver.post_event(pygame.MOUSEMOTION, pos=(bar.right, 0))
    driver.update_frame(0)
    assert viewer.time == viewer.scene.last_tick > 0


@pytest.mark.parametrize("size", [(1, 1), (40, 500), (500, 70), (320, 240), (1900, 500)])
@pytest.mark.parametrize("sources", [["scripted", "random"], [RegressionPolicy(["x", "0.5"])]])
def test_viewer_fills_any_window_size(make_driver, sources, size):
    with open_viewer(sources) as viewer:
        driver = make_driver(viewer)
        pygame.display.set_mode(size, pygame.RESIZABLE).fill((255, 0, 255))
        driver.press_keys(pygame.K_TAB)
        assert not (driver.capture_frame() == (255, 0, 255)).all(axis=2).any()


def test_side_by_side_teams_share_initial_state(make_driver):
    idle_policy = ProgramPolicy([{"tree": "STOP"}])
    with open_viewer([scripted(), idle_policy, "planner"], seed=1) as viewer:
        make_driver(viewer).press_keys(*[pygame.K_TAB] * 6)
        assert viewer.selection == Selection(1, 1)
        assert viewer.scene.advance_to(1000) == 200
        episodes = [playback.episode for playback in viewer.scene.parts]
    assert episodes[0].states[0] == episodes[1].states[0] == episodes[2].states[0]
    assert episodes[0].last_tick == rollout(scripted(), [1]).ticks[0]
    assert [episode.timed_out for episode in episodes] == [False, True, False]


def test_deep_tree_keeps_active_nodes_visible(make_driver):
    text = "(IF-GOAL RANDOM-MOVE (PROG2 TURN-LEFT " * 150 + "FORWARD" + "))" * 150
    with open_viewer([ProgramPolicy([{"tree": text}])]) as viewer:
        driver = make_driver(viewer)
        driver.press_keys(pygame.K_TAB)
        panel = driver.capture_frame()[170 : viewer.controls.area.top, -PANEL_WIDTH:]
    assert (panel == BLUE).all(axis=2).sum() > 300


@pytest.mark.parametrize(
    "event", [(pygame.QUIT, {}), (pygame.KEYDOWN, {"key": pygame.K_ESCAPE})], ids=["quit", "escape"]
)
def test_close_request_ends_frame_loop(scripted_viewer, event):
    viewer, driver = scripted_viewer
    driver.post_event(event[0], **event[1])
    viewer.run()
    assert not pygame.display.get_init()


def test_closing_env_window_raises_system_exit(dummy_display):
    env = table_transport_v0.parallel_env(render_mode="human")
    env.reset(seed=0)
    assert pygame.surfarray.array3d(pygame.display.get_surface()).std() > 5
    pygame.event.post(pygame.event.Event(pygame.QUIT))
    with pytest.raises(SystemExit) as stop:
        env.step(dict.fromkeys(env.agents, 0))
    assert not stop.value.code


def test_env_window_reopens_after_other_env_closes(dummy_display):
    first, second = (table_transport_v0.parallel_env(render_mode="human") for _ in range(2))
    first.reset(seed=0)
    second.reset(seed=1)
    second.close()
    pygame.quit()
    first.step(dict.fromkeys(first.agents, 1))
    assert pygame.display.get_surface() is not None


def get_path(viewer, robot=0):
    return [state.robots[robot] for state in viewer.scene.parts[0].episode.states]


def test_game_steps_once_per_key(make_driver, room):
    viewer = open_game("scripted", map_path=room)
    driver = make_driver(viewer)
    driver.advance_time(0.5)
    assert get_path(viewer) == [(2, 2)]
    driver.press_keys(
        pygame.K_UP, pygame.K_RIGHT, pygame.K_RIGHT, pygame.K_q, pygame.K_SPACE, pygame.K_KP2
    )
    assert get_path(viewer) == [(2, 2), (2, 1), (3, 1), (4, 1), (3, 0), (3, 0), (3, 1)]
    assert len(set(get_path(viewer, robot=1))) > 2
    driver.press_keys(pygame.K_r)
    assert get_path(viewer) == [(2, 2)]


def test_two_arrows_move_diagonally_and_held_key_repeats(make_driver, room):
    viewer = open_game("scripted", map_path=room, robot=1)
    driver = make_driver(viewer)
    driver.post_event(pygame.KEYDOWN, key=pygame.K_UP)
    driver.post_event(pygame.KEYDOWN, key=pygame.K_RIGHT)
    driver.advance_time(0.15)
    assert get_path(viewer, robot=1) == [(1, 6), (2, 5)]
    driver.post_event(pygame.KEYUP, key=pygame.K_RIGHT)
    driver.advance_time(0.4)
    assert get_path(viewer, robot=1)[2:4] == [(2, 4), (2, 3)]


def test_player_can_deliver_table(make_driver, room):
    viewer = open_game("scripted", map_path=room)
    driver = make_driver(viewer)
    driver.press_keys(*map(ord, "cddddcdssssssssssssssss"))
    driver.advance_time(0.2)
    assert viewer.scene.parts[0].episode.states[-1].tables[0].status == "delivered"
