"""Frames a second: `rgb_array` beside Minigrid, the window on `crowd`, and GIF writing.

With the argument `interactive`: the editor and notebook displays, on small and large inputs.
"""

import io
import itertools
import os
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pygame
from harness import Figure, measure_peer, measure_rate, print_figures
from PIL import Image

from teamgp.envs import table_transport_v0
from teamgp.experiments import evaluate, find_policy
from teamgp.experiments.scenes import make_transport_scene
from teamgp.experiments.watch import format_inline_gif
from teamgp.experiments.windows import open_editor, open_viewer
from teamgp.gp_agents import ProgramPolicy, TableTransport, evolve, load_policy

WINDOW_FRAMES = 360


def measure_rgb_array() -> Figure:
    """Whole episodes, so that steps, resets, new floors and growing trails are all included."""
    env, policy = table_transport_v0.parallel_env(render_mode="rgb_array"), load_policy("transport")

    def play_episodes() -> int:
        frames = 0
        for seed in range(5):
            observations, _ = env.reset(seed=seed)
            policy.reset(seed=seed)
            while env.agents:
                observations = env.step(policy(observations))[0]
                env.render()
                frames += 1
        return frames

    frames = play_episodes()
    first = env.render()
    env.reset(seed=9)
    assert first.shape == (512, 512, 3)
    assert (first != env.render()).any(), "the picture did not change"
    ours, theirs = measure_rate(play_episodes, frames), measure_peer("minigrid")["frames_per_s"]
    measured = f"{ours:,.0f} frames/s; Minigrid {theirs:,.0f}; {ours / theirs:.1f}x"
    return Figure("`rgb_array` at 512 px, with stepping", measured, "5x", ours >= 5 * theirs)


def measure_window() -> Figure:
    """With no screen it draws to SDL's dummy driver; `xvfb-run` includes the copy to X."""
    if not os.environ.get("DISPLAY"):
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    with open_viewer(["transport"], level="crowd") as viewer:
        viewer.update_frame(0)
        pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.K_TAB))
        cpu_times, start = [], time.perf_counter()
        for seconds in itertools.islice(viewer.window.iter_frames(), WINDOW_FRAMES):
            cpu_times.append(time.process_time())
            viewer.update_frame(seconds)
        frame_rate = WINDOW_FRAMES / (time.perf_counter() - start)
        assert viewer.time > 20, "the episode did not play"
        driver = pygame.display.get_driver()
    median, worst = 1000 * np.percentile(np.diff(cpu_times), [50, 99])
    measured = (
        f"{frame_rate:.0f} frames/s; {median:.1f} ms of CPU a frame, {worst:.1f} ms at the 99th"
    )
    label = f"The window on `crowd`, inspecting a robot ({driver} driver)"
    return Figure(label, f"{measured} percentile", "60 frames/s", frame_rate >= 60)


def measure_gif() -> Figure:
    scene = make_transport_scene(load_policy("transport"), TableTransport(), 0)
    file = io.BytesIO()
    scene.record_gif(file)
    frames = Image.open(file).n_frames
    assert frames > scene.last_tick
    speed = measure_rate(lambda: scene.record_gif(io.BytesIO()), frames)
    return Figure("Drawing and writing a GIF", f"{speed:,.0f} frames/s")


def measure_cpu_ms(call: Callable[[], object]) -> float:
    """Return the faster of two calls, because the first also fills caches."""
    return 1000 * min(timeit.repeat(call, timer=time.process_time, number=1, repeat=2))


def measure_editor(size: int) -> Figure:
    """A stroke is drawn, and ends with the team's first tick on the new map."""
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    viewer = open_editor(size=size, n_obstacles=size**2 // 16)

    def post_event(kind: int, **details: object) -> None:
        pygame.event.post(pygame.event.Event(kind, **details))
        viewer.window.dispatch_events()
        viewer.update_frame(0.02)

    viewer.update_frame(0)
    before, pixels = viewer.map.text, ((100 + 40 * i, 300) for i in itertools.count())
    post_event(pygame.MOUSEBUTTONDOWN, button=pygame.BUTTON_LEFT, pos=next(pixels))
    drawing = measure_cpu_ms(lambda: post_event(pygame.MOUSEMOTION, pos=next(pixels)))
    start = time.process_time()
    post_event(pygame.MOUSEBUTTONUP, button=pygame.BUTTON_LEFT, pos=next(pixels))
    restart_ms = 1000 * (time.process_time() - start)
    assert viewer.map.text != before
    assert viewer.scene.last_tick, viewer.error
    zooming = measure_cpu_ms(lambda: post_event(pygame.MOUSEWHEEL, y=2))
    playing = measure_cpu_ms(lambda: viewer.update_frame(0.02))
    viewer.window.close()
    frames = f"{drawing:.0f} ms a frame drawing, {zooming:.0f} zooming, {playing:.0f} playing"
    return Figure(
        f"The editor, {size} cells a side", f"{frames}; {restart_ms:.0f} ms to try the map"
    )


def measure_notebook() -> Iterator[Figure]:
    def format_episode(policy: str, **settings: object) -> str:
        return format_inline_gif(
            make_transport_scene(find_policy(policy), TableTransport(**settings), 0), ""
        )

    run = evolve("transport", "paper", generations=3, population=30, jobs=1)
    long_run = replace(run, state=replace(run.state, history=run.state.history * 3000))
    huge = ProgramPolicy([{"tree": "(PROG2 AVOID " * 5000 + "FORWARD" + ")" * 5000}])
    displays = {
        "a run of 3 generations": run._repr_html_,
        "a run of 9,000 generations": long_run._repr_html_,
        "the bundled controller": load_policy("transport")._repr_html_,
        "a controller of 10,001 nodes": huge._repr_html_,
        "1,000 episodes' scores": evaluate(
            lambda observations: dict.fromkeys(observations, 0), max_cycles=1
        )._repr_html_,
        "`watch` on `paper`": partial(format_episode, "expert"),
        "`watch` for 600 ticks of `expedition`": partial(
            format_episode, "random", level="expedition"
        ),
        "`watch` for 200 ticks of 256 robots": partial(
            format_episode, "random", size=128, n_robots=256, reach=9
        ),
    }
    for label, display in displays.items():
        start, size = time.process_time(), len(display()) / 1000
        yield Figure(
            f"In a notebook, {label}", f"{time.process_time() - start:.2f} s, {size:,.0f} kB"
        )


def measure() -> Iterator[Figure]:
    yield measure_rgb_array()
    yield measure_window()
    yield measure_gif()


if __name__ == "__main__":
    if "interactive" in sys.argv:
        print_figures([measure_editor(32), measure_editor(1024), *measure_notebook()])
    else:
        print_figures(measure())
