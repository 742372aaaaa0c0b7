"""Watching policies, in a window, a notebook or a GIF."""

import io
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from ..core.files import open_atomically
from ..core.streams import validate_seed
from ..gp_agents.control.playing.policy_player import Wrap, isolate_sampling
from ..render import notebook
from ..render.output_files import require_replaceable
from ..render.scene import Scene, SceneGrid
from ..render.viewer.compilation_notice import WindowClosed
from .playing.lookup import Levels, MapPaths, as_policies
from .scenes import make_scenes, resolve_policy_tasks
from .windows import open_viewer

MAX_INLINE_TICKS, MAX_INLINE_BYTES = 1000, 3_000_000


def watch(
    *sources: Any,
    task: Any = None,
    level: Levels = None,
    map_path: MapPaths = None,
    seed: int = 0,
    record: str | Path | None = None,
    deterministic: bool = False,
    wrap: Wrap = None,
    wrap_vector: Wrap = None,
    **env_settings: Any,
) -> None:
    """Show policies side by side until the window is closed, or record one episode as a GIF.

    In a notebook, one episode plays under the cell, and no window opens. A policy receives the
    same observations, infos and seeds as under `evaluate`.

    Args:
        *sources: Up to 12 policies, in any form that `evaluate` accepts. A list is a mixed team.
        task: A task's name, a `Task`, or an env's id or factory. By default the policies' own.
        level: A table-transport level, or a list of them. By default each policy's own.
        map_path: A map file, or a list of them, in place of generated worlds.
        seed: The seed of the first world.
        record: The path of a `.gif` file to write, in place of opening a window.
        deterministic: Passed to the `predict` method of a policy that has one.
        wrap: A function that wraps the env, as the policies require.
        wrap_vector: A function that wraps a table-transport vector env, here of one world.
        **env_settings: The env's other keywords.

    Raises:
        ValueError: A setting is invalid, the policies are for different tasks, or the task has
            no scene.
        FileExistsError: `record` names an existing file that is not a GIF.
        OSError: A window is needed, and there is no display.
    """
    policies = as_policies(sources, deterministic)
    wrappers = {"wrap": wrap, "wrap_vector": wrap_vector}
    if record is None and not notebook.is_in_notebook():
        opening = open_viewer(policies, level, map_path, seed, task, wrappers, **env_settings)
        with suppress(WindowClosed), opening as viewer:
            viewer.run()
        return
    if record is not None:
        if Path(record).suffix.lower() != ".gif":
            raise ValueError(f"record must end in .gif, but is {str(record)!r}")
        require_replaceable(record, "gif")
    policy_tasks = resolve_policy_tasks(policies, task, level, map_path, env_settings)
    seed = validate_seed(seed)
    with ExitStack() as cleanup, isolate_sampling(seed):
        scene = SceneGrid(make_scenes(policy_tasks, seed, cleanup=cleanup, **wrappers))
        if record is None:
            names = ", ".join(policy.name for policy in policies)
            notebook.display_html(format_inline_gif(scene, names), f"<animation of {names}>")
        else:
            save_gif(scene, record)


def format_inline_gif(scene: Scene, description: str) -> str:
    """Return `scene` as HTML. A long scene is truncated, because the notebook stores it."""
    file = io.BytesIO()
    last_tick = scene.record_gif(file, MAX_INLINE_TICKS, MAX_INLINE_BYTES)
    html = notebook.format_image(file.getvalue(), "gif", description)
    if scene.advance_to(last_tick + 1) > last_tick:
        html += notebook.format_paragraph(
            f"The first {last_tick:,} steps; record= writes them all."
        )
    return html


def save_gif(scene: Scene, path: str | Path) -> None:
    """Record `scene`. If that fails, an existing file at `path` is unchanged."""
    with open_atomically(path) as file:
        scene.record_gif(file)
