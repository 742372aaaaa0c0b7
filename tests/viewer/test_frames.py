import io
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageSequence

from teamgp.envs import table_transport_v0
from teamgp.render.drawing import render_frame
from teamgp.render.gif import write_gif
from teamgp.render.theme import BLUE
from teamgp.render.transport.episode import Episode
from teamgp.render.transport.playback import Playback
from teamgp.render.views import SinView, TransportView

EAST = 3
ROOM = """
R.......
........
..#..T..
G.......
"""


def move_east(steps, seed=0, **settings):
    env = table_transport_v0.parallel_env(**(settings or {"layout": ROOM, "reach": 1}))
    env.reset(seed=seed)
    snapshots = [env.snapshot()]
    for _ in range(steps):
        env.step(dict.fromkeys(env.agents, EAST))
        snapshots.append(env.snapshot())
    return snapshots


def render_last_frame(snapshots):
    view = TransportView("rgb_array")
    return [view.show(snapshot) for snapshot in snapshots][-1]


def render_playback(snapshots):
    """Return four frames for each tick."""
    scene = Playback("", Episode(*snapshots), (), len(snapshots))
    times = np.arange(4 * scene.last_tick + 1) / 4
    return [render_frame(scene.size, partial(scene.draw, time=time)) for time in times]


def test_frames_are_new_arrays_and_repeatable():
    view, (start, moved) = TransportView("rgb_array"), move_east(1)
    first = view.show(start)
    original = first.copy()
    assert (first.shape, first.dtype) == ((512, 512, 3), np.uint8)
    assert (view.show(moved) != first).any()
    assert (view.show(moved) == view.show(moved)).all()
    assert (first == original).all()


def test_trails_grow_when_ticks_are_skipped():
    snapshots = move_east(4)
    bare = render_last_frame(snapshots[-1:])
    assert (render_last_frame(snapshots) != bare).any()
    assert (render_last_frame(snapshots[::2]) != bare).any()


@pytest.mark.parametrize(
    "make_next_snapshots",
    [
        lambda: move_east(0),
        lambda: move_east(1)[1:],
        lambda: move_east(5, size=12, n_obstacles=5)[5:],
    ],
)
def test_new_episode_resets_trails(make_next_snapshots):
    assert (
        render_last_frame(move_east(3) + make_next_snapshots())
        == render_last_frame(make_next_snapshots())
    ).all()


def test_table_states_and_collision_are_distinct():
    (start,) = move_east(0)
    changes = [
        {},
        {"lifted": True},
        {"lifted": True, "held": True},
        {"lifted": True, "held": True, "delivered": True},
        {"collided": np.array([True]), "headings": start.headings},
        {"headings": (start.headings + 1) % 8},
    ]
    # Compare in greyscale and without the status line, so that only shapes count.
    boards = [render_last_frame([replace(start, **change)])[:370].sum(axis=2) for change in changes]
    assert len({board.tobytes() for board in boards}) == len(changes)


@pytest.mark.parametrize(
    "settings",
    [
        {"size": 3, "n_robots": 1, "n_obstacles": 0},
        {"size": 1024, "n_obstacles": 50_000, "reach": 1024},
        {"size": 40, "n_robots": 256, "reach": 12},
        {"layout": "R.T" + "." * 1000 + "G"},
    ],
)
def test_robots_are_visible_at_any_grid_size(settings):
    frame = render_last_frame(move_east(0, **settings))
    assert (np.abs(frame.astype(int) - BLUE).sum(axis=2) < 60).any()


def test_recording_interpolates_between_cells():
    frames = render_playback(move_east(2))
    columns = [np.nonzero((frame == BLUE).all(axis=2))[1].mean() for frame in frames]
    assert len(columns) == 9
    assert np.diff(columns) == pytest.approx(15, abs=5)


@pytest.mark.parametrize("value", [0.5, 1e308, -1e308])
@pytest.mark.parametrize("count", [1, 40, 5000])
def test_sin_view_draws_any_finite_prediction(value, count):
    view, x = SinView("rgb_array"), np.linspace(-3, 3, count)
    before = view.show(x, np.sin(x), None, -3, 3)
    after = view.show(x, np.sin(x), np.full(count, value), -3, 3)
    assert (before[40:340] != after[40:340]).any()


def round_trip_gif(frames, seconds):
    file = io.BytesIO()
    write_gif(file, frames, seconds, final_pause=1)
    with Image.open(file) as gif:
        assert gif.info["loop"] == 0
        return [
            (np.array(frame.convert("RGB")), frame.info["duration"])
            for frame in ImageSequence.Iterator(gif)
        ]


def test_gif_with_few_colours_is_exact_and_merges_repeats():
    rng = np.random.default_rng(0)
    first, second = rng.integers(0, 3, (2, 20, 30, 3), np.uint8) * 100
    dot = second.copy()
    dot[7, 9] = 1, 2, 3
    pictures, delays = zip(*round_trip_gif([first, second, second, dot], 0.1), strict=True)
    assert np.array_equal(pictures, [first, second, dot])
    assert delays == (100, 200, 1100)


def test_gif_keeps_duration_above_max_frame_rate():
    frames = [np.full((4, 4, 3), shade, np.uint8) for shade in range(240)]
    delays = [delay for _, delay in round_trip_gif(frames, 1 / 120)]
    assert sum(delays) == 3000
    assert min(delays) >= 20


def test_gif_of_board_has_small_colour_error():
    frames = render_playback(move_east(6, level="paper"))
    error = np.abs(round_trip_gif(frames, 0.03)[-1][0].astype(int) - frames[-1])
    assert error.mean() < 0.3


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        ([], "at least one"),
        ([np.zeros((4, 4))], "must have the shape"),
        ([np.zeros((4, 4, 3)), np.zeros((5, 4, 3))], "follows one of"),
    ],
)
def test_write_gif_rejects_invalid_frames(frames, cause):
    with pytest.raises(ValueError, match=cause):
        write_gif(io.BytesIO(), frames, 0.1)


@pytest.mark.parametrize("frame_rate", [8, 50, 60, 100, 1000])
@pytest.mark.parametrize("frame_count", [1, 2, 3, 7])
def test_gif_always_ends_on_last_frame(frame_count, frame_rate):
    frames = [np.full((4, 4, 3), 20 * index, np.uint8) for index in range(frame_count)]
    images, delays = zip(*round_trip_gif(frames, 1 / frame_rate), strict=True)
    assert np.array_equal(images[-1], frames[-1])
    assert sum(delays) == pytest.approx(1000 + 1000 * frame_count / frame_rate, abs=5)
