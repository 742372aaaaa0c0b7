import sys
from functools import partial

import gymnasium
import numpy as np
import pygame
import pytest
from PIL import Image

from teamgp.envs import table_transport_v0
from teamgp.experiments.live import LiveView
from teamgp.experiments.pictures import save_run_pictures
from teamgp.experiments.scenes import make_champion_preview
from teamgp.experiments.watch import watch
from teamgp.experiments.windows import open_viewer
from teamgp.gp_agents import TableTransport, evolve
from teamgp.gp_agents.storage.run_directory import RunDirectory
from teamgp.regression import SinRegression
from teamgp.render.charts.chart import iter_decision_ranges
from teamgp.render.plots import plot_history, plot_members, plot_trajectories
from teamgp.render.theme import BLUE, get_series_colour
from teamgp.render.viewer.live_window import Dashboard

TINY = {"generations": 1, "population": 20, "jobs": 1}


def evolve_small_run(task=None, **options):
    task = task or TableTransport(size=12, n_obstacles=6, max_cycles=20)
    return evolve(task, "paper", generations=3, population=100, jobs=1, **options)


def contains_colour(path, colour):
    with Image.open(path) as picture:
        return (np.abs(np.array(picture.convert("RGB"), int) - colour).sum(axis=2) < 30).any()


@pytest.mark.parametrize(("task", "name"), [(None, "result.gif"), (SinRegression(), "result.png")])
def test_save_run_pictures_writes_plot_and_preview(tmp_path, task, name):
    paths = save_run_pictures(evolve_small_run(task), RunDirectory(tmp_path))
    assert paths == [tmp_path / "fitness.png", tmp_path / name]
    assert contains_colour(paths[0], BLUE)
    assert any(contains_colour(paths[1], get_series_colour(index)) for index in range(5))


@pytest.mark.slow
def test_live_view_does_not_change_run(dummy_display):
    with LiveView() as view:
        watched = evolve_small_run(on_generation=view)
    assert view.process.returncode == 0
    unwatched = evolve_small_run()
    assert (watched.history, watched.policy.to_toml()) == (
        unwatched.history,
        unwatched.policy.to_toml(),
    )


def test_run_continues_after_window_process_dies(dummy_display):
    with LiveView() as view:
        view.process.kill()
        assert len(evolve_small_run(on_generation=view).history) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="others always have a display")
def test_live_view_requires_display(no_display):
    with pytest.raises(OSError, match="no display"), LiveView():
        pass


def test_dashboard_defers_new_champion_until_run_ends():
    run, dashboard, surface = evolve_small_run(), Dashboard(), pygame.Surface((900, 500))
    for title in ("first", "second"):
        dashboard.update((run.history, make_champion_preview(run, title)))
        dashboard.draw(surface, 0.1)
        assert dashboard.scene.title == "first"
    dashboard.draw(surface, 0.1, has_run_ended=True)
    assert dashboard.scene.title == "second"


@pytest.mark.parametrize("values", [[np.inf], [np.inf, 1e300, 2.0, 1e-9, 0.0], [-1.0, np.nan]])
def test_history_with_extreme_values_is_drawn(tmp_path, values):
    fitnesses = "median_fitness", "best_fitness", "champion_fitness"
    sizes = {"mean_size": 4.5, "best_size": 3, "champion_size": 3}
    history = [
        {"generation": generation, **dict.fromkeys(fitnesses, value), **sizes}
        for generation, value in enumerate(values)
    ]
    plot_history(history, tmp_path / "plot.png")
    dashboard, surface = Dashboard(), pygame.Surface((600, 400))
    dashboard.update((history, None))
    dashboard.draw(surface, 0)
    pygame.image.save(surface, tmp_path / "live.png")
    assert contains_colour(tmp_path / "plot.png", BLUE)
    assert contains_colour(tmp_path / "live.png", BLUE)


def test_decision_ranges_meet_at_midpoints_and_skip_ties():
    ranges = iter_decision_ranges(np.arange(6.0), np.array([2, 2, -1, 0, 1, 1]))
    assert list(ranges) == [(2, 0, 1.5), (0, 2.5, 3.5), (1, 3.5, 5)]


def test_plots_draw_titles_literally(tmp_path):
    env = table_transport_v0.parallel_env()
    env.reset(seed=0)
    plot_trajectories([[env.snapshot()]], ["$^$"], tmp_path / "paths.png")
    x = np.linspace(-1, 1, 9)
    members = np.array([x, np.where(x > 0, np.inf, -x)])
    plot_members(x, x, x, members, (x < 0).astype(int), tmp_path / "team.png", title="$^$")
    assert contains_colour(tmp_path / "paths.png", get_series_colour(3))
    assert contains_colour(tmp_path / "team.png", get_series_colour(1))


def test_custom_env_is_shown_through_its_render(make_driver, tmp_path):
    run = evolve(partial(gymnasium.make, "CartPole-v1", max_episode_steps=6), **TINY)
    assert save_run_pictures(run, RunDirectory(tmp_path))[1].name == "result.png"
    assert any(line.startswith("out0: ") for line in run.policy.iter_text_lines())
    watch(run.policy, record=tmp_path / "pole.gif")
    with Image.open(tmp_path / "pole.gif") as gif:
        assert (gif.width, gif.n_frames) == (600 + 260, 7)  # with the inputs and outputs beside it
    with open_viewer([run.policy]) as viewer:
        driver = make_driver(viewer)
        start = driver.capture_frame()[:400]
        driver.press_keys(*[pygame.K_RIGHT] * 8)
        driver.advance_time(0.5)
        assert (driver.capture_frame()[:400] != start).any()
        driver.press_keys(pygame.K_r)
        assert (driver.capture_frame()[:400] == start).all()
