"""Drawing and inspecting scouts, signals, gates and views, and the window's own behaviour."""

from copy import deepcopy
from dataclasses import replace

import numba
import numpy as np
import pygame
import pytest

from teamgp.envs import table_transport_v0
from teamgp.experiments.scenes import make_transport_scene
from teamgp.experiments.watch import watch
from teamgp.experiments.windows import open_game, open_viewer
from teamgp.gp_agents import ProgramPolicy, TableTransport, robot_primitive
from teamgp.render.plots import plot_trajectories
from teamgp.render.theme import FLOOR, YELLOW, blend_colours, get_series_colour
from teamgp.render.viewer.panel import PANEL_WIDTH
from teamgp.render.views import TransportView

YARD = """
R.....#..
..R...=..
..T...=.G
......#..
P.....#..
"""
RULES = {"layout": YARD, "scouts": 1, "signals": 3, "carriers": 1, "reach": 1}


def make_snapshot(**changes):
    env = table_transport_v0.parallel_env(**RULES | changes)
    env.reset(seed=0)
    return env.snapshot()


def render_snapshot(snapshot):
    return TransportView("rgb_array").show(snapshot)


def count_pixels(picture, colour):
    return (picture == colour).all(axis=2).sum()


def test_states_are_distinct_without_colour():
    world = make_snapshot()
    changes = [
        {},
        {"gate_open": True},
        {"scouts": ~world.scouts},
        {"scouts": np.array([True, True])},
        {"signals": np.array([1, 0])},
        {"signals": np.array([2, 0])},
        {"signals": np.array([0, 2])},
        {"carrying": ~world.carrying},
        {"view": 2},
    ]
    # In black and white, and without the status line.
    boards = [
        render_snapshot(replace(world, **change))[:380].mean(axis=2) > 160 for change in changes
    ]
    assert len({board.tobytes() for board in boards}) == len(changes)


def test_held_table_does_not_hide_robot():
    held, far = make_snapshot(), replace(make_snapshot(), table=(4, 4), carrying=np.zeros(2, bool))
    assert held.carrying[1]
    assert count_pixels(render_snapshot(held), get_series_colour(1)) > 0.9 * count_pixels(
        render_snapshot(far), get_series_colour(1)
    )


def test_adjacent_obstacles_form_continuous_wall():
    picture = render_snapshot(make_snapshot(layout="R.....G\n.#####.\nT......\n", scouts="all"))
    row_pixels = picture[245, 200:400].astype(int)
    assert np.ptp(row_pixels, axis=0).max() == 0
    assert row_pixels.sum(axis=1).max() < 500


def test_trajectories_include_gate_and_scout():
    (axes,) = plot_trajectories([[make_snapshot()]]).axes
    assert sum(bool(patch.get_hatch()) for patch in axes.patches) == 2
    assert sum("scout" in text.get_text() for text in axes.texts) == 1


def test_teammate_hears_player_signal(make_driver, drawn_text):
    viewer = open_game("random", **RULES)
    driver = make_driver(viewer)
    driver.press_keys(pygame.K_2, pygame.K_s, pygame.K_9, pygame.K_s, pygame.K_0, pygame.K_s)
    driver.press_keys(pygame.K_LEFTBRACKET, pygame.K_s)
    states = viewer.scene.parts[0].episode.states
    assert [state.signals[0] for state in states] == [0, 2, 2, 0, 3]
    viewer.time = 1
    driver.press_keys(pygame.K_TAB, pygame.K_TAB)
    assert "signal 2" in drawn_text


def test_player_ring_remains_while_inspecting_teammate(make_driver):
    viewer = open_game("scripted")
    driver, ring = make_driver(viewer), blend_colours(FLOOR, YELLOW, 150 / 255)

    def count_ring_pixels():
        return (
            np.abs(driver.capture_frame()[:, :-PANEL_WIDTH] - np.array(ring)).max(axis=2) < 4
        ).sum()

    before = count_ring_pixels()
    driver.press_keys(pygame.K_TAB, pygame.K_TAB)
    assert viewer.selection.robot == 1
    assert count_ring_pixels() == before > 100


def test_inspector_traces_each_member_of_mixed_team(make_driver, drawn_text):
    turner = ProgramPolicy([{"tree": "(IF-STUCK STOP (PROG2 TURN-LEFT FORWARD))"}])
    with open_viewer([[turner, "random", "scripted", turner]]) as viewer:
        driver = make_driver(viewer)
        driver.press_keys(pygame.K_TAB)
        assert any(": " in text for text in drawn_text)  # the memory
        driver.press_keys(pygame.K_TAB)
        assert {"driven by random", "This robot runs no tree."} <= drawn_text.keys()
        traces = viewer.scene.parts[0].traces[0]
    roots = {robot: trace.tree.labels[0] for robot, trace in traces.items()}
    assert roots == {0: "IF-STUCK", 2: "PROG3", 3: "IF-STUCK"}


def test_inspector_shows_role_and_custom_primitive(make_driver):
    @robot_primitive("test")
    def faces_north(robot):
        return robot.heading == 0

    members = [{"tree": "STOP"}, {"tree": "(FACES-NORTH FORWARD (PROG2 TURN-LEFT STOP))"}]
    with open_viewer([ProgramPolicy(members, roles=[0, 1, 1, 1])]) as viewer:
        make_driver(viewer).press_keys(*[pygame.K_TAB] * 4)
        tree, _, order, _ = viewer.scene.parts[0].traces[0][3]
    assert (tree.title, tree.get_kind(order[0]), tree.nodes[1].text) == (
        "robots 1 2 3",
        "test",
        "yes: FORWARD",
    )


def test_tracing_does_not_change_episode():
    team = ProgramPolicy(
        [{"tree": "RANDOM-MOVE"}, {"tree": "(PROG3 TURN-LEFT SIGNAL RANDOM-MOVE)"}]
    )
    settings = RULES | {"max_cycles": 12}
    task = TableTransport(**settings)
    untraced, traced = (
        make_transport_scene(deepcopy(team), task, 5, flag) for flag in (False, True)
    )
    assert untraced.advance_to(12) == traced.advance_to(12) > 0
    assert untraced.episode.states == traced.episode.states


@pytest.mark.parametrize("keys", [[], [pygame.K_TAB], [pygame.K_e], [pygame.K_e, pygame.K_s]])
def test_small_window_does_not_clip_text(make_driver, drawn_text, keys):
    with open_viewer(["scripted"], level="expedition") as viewer:
        driver = make_driver(viewer)
        pygame.display.set_mode((520, 380), pygame.RESIZABLE)
        driver.press_keys(*keys)
        drawn_text.clear()
        driver.scroll_wheel((500, 100), -50)
        right_margin = driver.capture_frame()[: viewer.controls.area.top, -12:-7]
    assert 0 < max(drawn_text.values()) <= viewer.controls.area.top
    assert (right_margin == 255).all()


def test_escape_aborts_compilation_notice(dummy_display, monkeypatch):
    frames, flip = [], pygame.display.flip

    def compile_kernel(observations):
        monkeypatch.setattr(pygame.display, "flip", capture_and_escape)
        numba.njit(lambda: 1)()
        pytest.fail("the compilation went on after Esc")

    def capture_and_escape():
        flip()
        frames.append(pygame.surfarray.array3d(pygame.display.get_surface()))
        pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.K_ESCAPE))

    watch(compile_kernel)
    assert frames[0].mean() > 200 > frames[0].min()
    assert not pygame.display.get_init()
