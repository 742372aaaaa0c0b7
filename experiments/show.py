"""A controller's trees, as text or as a picture."""

from pathlib import Path
from typing import Any

from ..core.files import open_atomically
from ..core.validation import require_choice
from ..gp_agents import Controller, parse_policy
from ..gp_agents.storage.run_directory import RunDirectory
from ..render.output_files import require_replaceable
from .playing.lookup import as_policy

PICTURE_FORMATS = (".png", ".svg", ".pdf")


def find_controller(source: Any, size: int | None = None) -> Controller:
    """Load a controller. With `size`, the best of at most that size in a run directory."""
    if size is not None:
        controller = parse_policy(RunDirectory(source).read_front_controller(size))
        controller.name = str(source)
        return controller
    policy = as_policy(source)
    if not isinstance(policy, Controller):
        raise ValueError(f"{policy.name} is not made of trees, so there is nothing to show")
    return policy


def validate_picture_path(path: Path) -> str:
    """Return the format that the suffix of `path` names. Raise if `path` is not replaceable."""
    picture_format = require_choice("picture format", path.suffix.lower(), PICTURE_FORMATS)[1:]
    require_replaceable(path, picture_format)
    return picture_format


def save_trees(controller: Controller, path: Path) -> None:
    from ..render.charts.tree_plot import plot_trees  # imports matplotlib, which is slow

    picture_format = validate_picture_path(path)
    with open_atomically(path) as file:
        plot_trees(controller.to_outlines(), file, picture_format)
