"""An episode's paths as vector graphics on matplotlib axes."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Rectangle

from ..theme import FAINT, FLOOR, GREEN, PLUM, ROCK, WOOD, WOOD_DARK, get_series_colour, to_hex
from .episode import Episode


def draw_trajectories(axes: Axes, episode: Episode) -> None:
    world, colormap = episode.world, ListedColormap([to_hex(FLOOR), to_hex(ROCK)])
    axes.imshow(world.obstacles, cmap=colormap, vmin=0, vmax=1)
    axes.set(xticks=[], yticks=[], autoscale_on=False)
    axes.spines[:].set_color(to_hex(FAINT))
    for x, y in world.gate:
        gate = Rectangle((x - 0.5, y - 0.5), 1, 1, hatch="|||||", fill=False, lw=0, ec=to_hex(PLUM))
        axes.add_patch(gate)
    for cell, marker, size, colour in ((world.goal, "*", 11, GREEN), (world.plate, "D", 6, PLUM)):
        if cell:
            corner = cell[0] - 1.5, cell[1] - 1.5
            axes.add_patch(Rectangle(corner, 3, 3, color=to_hex(colour), alpha=0.25, linewidth=0))
            axes.plot(*cell, marker, color=to_hex(colour), markersize=size)
    tables = np.array([[table.cell for table in state.tables] for state in episode.states])
    for path in tables.swapaxes(0, 1):
        axes.plot(*path.T, color=to_hex(WOOD), linewidth=5, alpha=0.6, solid_capstyle="round")
    paths = np.array([state.robots for state in episode.states]).swapaxes(0, 1)
    line_width = 1.3 if len(episode.carriers) == 1 else 0.5  # several trips cross the same cells
    font_size = 8 if len(paths) <= 16 else 5
    for robot_id, path in enumerate(paths):
        robot_colour = to_hex(get_series_colour(robot_id))
        axes.plot(*path.T, "-o", color=robot_colour, linewidth=line_width, markevery=[-1])
        axes.plot(*path[0], "o", color=robot_colour, markerfacecolor="white")
        label = f"{robot_id}, scout" if robot_id in episode.scouts else str(robot_id)
        axes.annotate(label, path[0], (4, 4), textcoords="offset points", fontsize=font_size)
    for cells, fill in ((tables[0], "white"), (tables[-1], to_hex(WOOD))):
        axes.plot(*cells.T, "s", color=to_hex(WOOD_DARK), markerfacecolor=fill, markersize=7)
    box = {"boxstyle": "round,pad=0.2", "fc": "white", "ec": to_hex(WOOD), "lw": 0.6}
    for index, cell in enumerate(tables[0]) if episode.extension else ():
        text = f"#{index} needs {episode.carriers[index]}"
        axes.annotate(text, cell, (0, 7), textcoords="offset points", size=6, ha="center", bbox=box)
