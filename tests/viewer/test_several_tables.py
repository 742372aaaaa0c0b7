"""Several tables, limited perception and mixed lists, in frames and in windows."""

import numpy as np
import pygame
import pytest

from teamgp.envs import table_transport_v0
from teamgp.experiments.windows import open_game, open_viewer
from teamgp.render.plots import plot_trajectories
from teamgp.render.theme import SENSED, WOOD, get_series_colour
from teamgp.render.transport.episode import Episode, TickState
from teamgp.render.views import TransportView

STAY, EAST = 0, 3
HALL = """
...............
.RT...G........
...............
...............
............T..
.R...........R.
"""
RULES = {"layout": HALL, "carriers": [1, 2], "reach": 1, "signals": 2}
MIXED = [
    {"size": 12, "n_obstacles": 0, "n_robots": 2, "max_cycles": 5},
    {"size": 12, "n_obstacles": 0, "n_robots": 5, "max_cycles": 9, "n_tables": 2, "signals": 2},
]


def play_actions(actions, tick_count=1, **changes):
    env = table_transport_v0.parallel_env(**RULES | changes)
    env.reset(seed=0)
    snapshots = [env.snapshot()]
    for _ in range(tick_count):
        env.step(dict(zip(env.agents, actions, strict=True)))
        snapshots.append(env.snapshot())
    return snapshots


def render_frames(snapshots):
    view = TransportView("rgb_array")
    return [view.show(snapshot) for snapshot in snapshots]


def count_pixels(frame, colour):
    return (frame == colour).all(axis=2).sum()


def test_delivered_table_leaves_board_and_plot_has_all_tables():
    snapshots = play_actions([(EAST, 0), (STAY, 0), (STAY, 0)], 6)
    episode, (first, *_, last) = Episode(*snapshots), render_frames(snapshots)
    assert [episode.describe_assigned(episode.states[0], i) for i in (0, 1)] == ["1/1", "1/2"]
    assert [table.status for table in episode.states[-1].tables] == ["delivered", "waiting"]
    assert count_pixels(first[:, :256], WOOD) > 50
    assert count_pixels(last[:, :256], WOOD) == 0 < count_pixels(last[:, 256:], WOOD)
    labels = {text.get_text() for text in plot_trajectories([snapshots]).axes[0].texts}
    assert {"#0 needs 1", "#1 needs 2"} <= labels


def test_tint_grows_with_sensor_range():
    frames = [render_frames(play_actions([], 0, sensor_range=r))[0] for r in (None, 1, 3, 1024)]
    counts = [count_pixels(frame, SENSED) for frame in frames]
    assert counts[0] < 10 < counts[1] < counts[2] < counts[3]


@pytest.mark.parametrize("changes", [{"signal_range": 11}, {"signal_dropout": 1.0}])
def test_call_is_drawn_only_if_heard(changes):
    def count_dots(**changes):
        frame = render_frames(play_actions([(STAY, 0), (STAY, 1), (STAY, 0)], **changes))[-1]
        return count_pixels(frame[:, 200:], get_series_colour(1))

    assert count_dots(**changes) == 0 < count_dots()


def test_senders_match_observations():
    env = table_transport_v0.parallel_env(level="recruit", signal_range=20, signal_dropout=0.4)
    env.reset(seed=0)
    rng, block = np.random.default_rng(0), env.observation_layout["senders"]
    for _ in range(10):
        observations, *_ = env.step({agent: rng.integers([9, 5]) for agent in env.agents})
        state = TickState(env.snapshot())
        for robot, observation in enumerate(observations.values()):
            offsets = np.zeros((4, 2))
            for signal, sender in state.find_senders(robot).items():
                offsets[signal - 1] = np.subtract(state.robots[sender], state.robots[robot])
            assert np.array_equal(np.sign(offsets).ravel(), np.sign(observation[block]))


def test_inspector_shows_sensed_tables_and_senders(make_driver, drawn_text):
    viewer = open_game("random", robot=2, sensor_range=2, sender_offsets=True, **RULES)
    driver = make_driver(viewer)
    driver.press_keys(pygame.K_TAB)
    assert [text for text in drawn_text if ", has " in text] == ["→ 1 away, has 1/1"]
    driver.press_keys(pygame.K_2, pygame.K_s, pygame.K_s, pygame.K_TAB)
    driver.advance_time(0.4)
    assert "not sensed" in drawn_text
    assert any("2 from → 1" in text for text in drawn_text)


def test_viewer_plays_and_edits_each_level_of_mixed_list(make_driver):
    outcomes = set()
    with open_viewer(["random"], level=MIXED) as viewer:
        driver = make_driver(viewer)
        for _ in range(5):
            for key in (pygame.K_e, pygame.K_e, pygame.K_TAB):
                driver.press_keys(key)
                (playback,) = viewer.scene.parts
                state = playback.episode.states[0]
                outcomes.add((len(state.robots), len(state.tables), playback.max_ticks))
            driver.press_keys(pygame.K_n)
    assert outcomes == {(2, 1, 5), (5, 2, 9)}


def test_game_on_mixed_list_needs_robot_of_every_level(make_driver):
    with pytest.raises(ValueError, match="robot"):
        open_game("random", level=MIXED, robot=2)
    viewer = open_game("random", level=MIXED, robot=1)
    driver = make_driver(viewer)
    for _ in range(5):
        driver.press_keys(pygame.K_n, pygame.K_s)
        assert viewer.scene.last_tick == 1
