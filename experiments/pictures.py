"""The pictures that `teamgp evolve` writes to a run directory."""

from pathlib import Path

from ..core.files import open_atomically
from ..gp_agents import Run
from ..gp_agents.storage.run_directory import RunDirectory
from ..render.charts.fit_scene import FitScene
from ..render.charts.tree_plot import MAX_PICTURE_NODES
from ..render.plots import plot_history, plot_members
from .scenes import make_champion_preview
from .show import save_trees
from .watch import save_gif


def save_run_pictures(run: Run, directory: RunDirectory) -> list[Path]:
    """Write the fitness plot and a picture of the champion, and return their paths."""
    with open_atomically(directory.fitness_plot) as file:
        plot_history(run.history, file)
    scene = make_champion_preview(run, "best team")
    if isinstance(scene, FitScene):
        with open_atomically(directory.picture) as file:
            plot_members(*scene.fit[1:], file)
    elif scene:
        save_gif(scene, directory.animation)
        return [directory.fitness_plot, directory.animation]
    elif (controller := run.policy.simplified()).size <= MAX_PICTURE_NODES:
        save_trees(controller, directory.picture)
    else:
        return [directory.fitness_plot]
    return [directory.fitness_plot, directory.picture]
