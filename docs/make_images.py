"""Remake the pictures in docs/images with the product: `python docs/make_images.py [NAME]...`."""

import os
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pygame

from teamgp.envs import table_transport_v0
from teamgp.envs.transport.settings import LEVELS
from teamgp.experiments import find_policy
from teamgp.experiments.scenes import make_sin_scene, make_transport_scene
from teamgp.experiments.show import save_trees
from teamgp.experiments.watch import save_gif
from teamgp.experiments.windows import open_editor, open_viewer
from teamgp.gp_agents import TableTransport, evolve
from teamgp.regression import SinRegression
from teamgp.render.scene import SceneGrid
from teamgp.render.transport.episode import compute_distance
from teamgp.render.transport.playback import Playback
from teamgp.render.viewer.transport_viewer import Selection

IMAGES = Path(__file__).parent / "images"
MAX_BYTES = {"team.gif": 500_000, "transport.gif": 1_000_000}  # these open the README


def iter_examples(title: str, policy: str, level: str) -> Iterator[tuple[int, Playback]]:
    """Yield (seed, episode) where robots are scattered, the goal is far, and delivery is fast."""
    env, team = table_transport_v0.parallel_env(level=level), find_policy(policy)
    size, has_rooms = LEVELS[level].size, LEVELS[level].terrain == "rooms"
    for seed in range(10_000):
        env.reset(seed=seed)
        world = env.snapshot()
        is_interior = all(3 <= i < size - 3 for i in (*world.table, *world.goal))
        is_scattered = np.ptp(world.robots, axis=0).min() >= (0.4 if world.plate else 0.7) * size
        x, y = world.goal
        is_goal_clear = is_interior and not (
            has_rooms and world.obstacles[y - 1 : y + 2, x - 1 : x + 2].any()
        )
        if (
            is_goal_clear
            and is_scattered
            and compute_distance(world.table, world.goal) >= 0.55 * size
        ):
            playback = make_transport_scene(team, TableTransport(level), seed)
            playback.finish_at(playback.max_ticks)
            playback.title = title
            if playback.episode.last_tick < (2.6 if has_rooms else 1.8) * size:
                yield seed, playback


def find_example(title: str, policy: str, level: str) -> tuple[int, Playback]:
    return next(iter_examples(title, policy, level))


def make_transport_gif(path: Path) -> None:
    save_gif(find_example("table transport", "transport", "paper")[1], path)


def make_team_gif(path: Path) -> None:
    def compute_signal_fraction(playback: Playback) -> float:
        return np.mean([any(state.signals) for state in playback.episode.states])

    examples = islice(iter_examples("expert on expedition", "expert", "expedition"), 20)
    scene = max((playback for _, playback in examples), key=compute_signal_fraction)
    scene.frames_per_tick, scene.ticks_per_second = 2, 6
    save_gif(scene, path)


def make_levels_gif(path: Path) -> None:
    names = [name for name, level in LEVELS.items() if level.n_tables == 1]
    scene = SceneGrid([find_example(name, "expert", name)[1] for name in names])
    scene.size, scene.frames_per_tick = (3 * 332, 3 * 352), 1
    save_gif(scene, path)


def make_tables_gif(path: Path) -> None:
    """Record the shortest of 20 episodes on each level."""
    playbacks = []
    for level in ("warehouse", "recruit"):
        task = TableTransport(level)
        examples = [make_transport_scene(find_policy("expert"), task, seed) for seed in range(20)]
        playbacks.append(min(examples, key=lambda playback: playback.advance_to(1000)))
        playbacks[-1].title = level
    scene = SceneGrid(playbacks)
    scene.frames_per_tick, scene.ticks_per_second = 1, 10
    save_gif(scene, path)


def make_sin_gif(path: Path) -> None:
    # Members that are too small to fit sin alone have to share the work.
    policy = evolve(SinRegression(), members=3, cooperation="median", max_nodes=19).policy
    policy.name = "a median team of three"
    save_gif(make_sin_scene(policy, SinRegression()), path)


def make_tree_picture(path: Path) -> None:
    save_trees(find_policy("transport").simplified(), path)


def capture_inspector(path: Path) -> None:
    seed, playback = find_example("", "transport-scout", "scout")
    with open_viewer(["transport-scout"], seed=seed) as viewer:
        viewer.selection = Selection(team=0, robot=playback.episode.senses_goal.index(False))
        save_screenshot(viewer, playback.episode.last_tick - 9, path)


def capture_editor(path: Path) -> None:
    viewer = open_editor(level="gate", seed=3, size=20, n_obstacles=10)
    save_screenshot(viewer, viewer.scene.advance_to(1000) - 8, path)


def save_screenshot(viewer, tick: float, path: Path) -> None:
    viewer.scene.advance_to(1000)
    viewer.update_frame(tick / viewer.scene.ticks_per_second)
    pygame.image.save(viewer.window.surface, path)


PICTURES = {
    "transport.gif": make_transport_gif,
    "team.gif": make_team_gif,
    "levels.gif": make_levels_gif,
    "tables.gif": make_tables_gif,
    "sin.gif": make_sin_gif,
    "trees.png": make_tree_picture,
    "viewer.png": capture_inspector,
    "editor.png": capture_editor,
}

if __name__ == "__main__":
    os.environ["SDL_VIDEODRIVER"] = "dummy"
    for name in sys.argv[1:] or PICTURES:
        PICTURES[name](IMAGES / name)
        byte_count = (IMAGES / name).stat().st_size
        print(f"{name}: {byte_count:,} bytes")
        assert byte_count < MAX_BYTES.get(name, 2_000_000)
