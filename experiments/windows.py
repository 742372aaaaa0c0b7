"""The windows of `teamgp watch`, `teamgp edit` and `teamgp play`. Call `run` on each."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from ..core.streams import validate_seed
from ..core.validation import require_integer
from ..envs import table_transport_v0
from ..envs.transport.maps import format_map, read_grid, read_map
from ..envs.transport.settings import make_world_settings
from ..gp_agents import Policy, TableTransport
from ..render.transport.playback import Playback
from ..render.viewer.editor import Editor
from ..render.viewer.game import Game
from ..render.viewer.map_buffer import MapBuffer
from ..render.viewer.scene_viewer import Viewer
from .playing.lookup import Levels, MapPaths
from .scenes import PolicyTasks, make_scenes, make_transport_scene, resolve_policy_tasks


@contextmanager
def open_viewer(
    sources: Sequence[Any],
    level: Levels = None,
    map_path: MapPaths = None,
    seed: int = 0,
    task: Any = None,
    wrappers: Mapping[str, Any] = {},
    **env_settings: Any,
) -> Iterator[Viewer[Any]]:
    """Open the window of `watch`. `wrappers` holds its `wrap` and `wrap_vector`."""
    policy_tasks = resolve_policy_tasks(sources, task, level, map_path, env_settings)
    task, seed = policy_tasks[0][1], validate_seed(seed)
    viewer: Viewer[Any]
    with ExitStack() as cleanup:
        start_scenes = partial(_start_scenes, policy_tasks, cleanup=cleanup, **wrappers)
        if isinstance(task, TableTransport):
            paths = [map_path] if isinstance(map_path, str | Path) else list(map_path or ())
            path = Path(paths[0]) if len(paths) == 1 else None
            viewer = Editor("teamgp watch", start_scenes, partial(_make_map, task), seed, path)
        else:
            viewer = Viewer("teamgp watch", start_scenes, None if task.n_cases else seed)
        with closing(viewer.window):
            yield viewer


def open_editor(
    path: str | Path | None = None,
    policy: Any = "expert",
    level: str | None = None,
    seed: int = 0,
    **env_settings: Any,
) -> Editor:
    """Open the map at `path` for editing. If there is none, start from the world of `seed`."""
    policy, task = _resolve_transport(policy, level, None, env_settings)
    file = None if path is None else Path(path).expanduser()

    def load_map(seed: int) -> MapBuffer:
        if file is None or not file.exists():
            return _make_map(task, seed)
        try:
            return MapBuffer(read_grid(read_map(file)))  # not validated, so an unfinished map opens
        except ValueError as error:
            raise ValueError(f"{file}: {str(error).removeprefix(f'{file}: ')}") from None

    start_scenes = partial(_start_scenes, [(policy, task)])
    return Editor("teamgp edit", start_scenes, load_map, validate_seed(seed), file, is_editing=True)


def _make_map(task: TableTransport, seed: int) -> MapBuffer:
    """Return the map that `seed` selects, whose random parts stay random, or else its world."""
    env = table_transport_v0.parallel_env(**task.env_settings)
    env.reset(seed=seed)
    level_index = int(env.worlds.records["variant"][0])
    world_map = env.settings.variants[level_index].map
    text = world_map.text if world_map else format_map(env.snapshot())
    return MapBuffer(read_grid(text), level_index)


def _start_scenes(
    policy_tasks: PolicyTasks, seed: int, edited: MapBuffer | None = None, **options: Any
) -> list[Any]:
    """Return each policy's traced scene, in its own task's world or on the map `edited`."""
    if edited:
        policy_tasks = [(policy, _replace_map(task, edited)) for policy, task in policy_tasks]
    return make_scenes(policy_tasks, seed, traced=True, **options)


def _replace_map(task: Any, edited: MapBuffer) -> TableTransport:
    """Return a task with the same rules on `edited`, which sets the grid and the pieces' counts."""
    variants, layout = make_world_settings(**task.env_settings).variants, edited.text
    rules = variants[edited.level_index % len(variants)].to_keywords()
    rules["n_tables"] = layout.count("T") or rules.get("n_tables", 1)
    rules["n_robots"] = layout.count("R") or rules["n_robots"]
    if isinstance(rules["carriers"], list):
        rules["carriers"] = [*islice(cycle(rules["carriers"]), rules["n_tables"])]
    rules |= {"layout": layout, "size": None, "n_obstacles": None, "gate": None}
    return TableTransport(**rules)


def open_game(
    teammates: Any = "transport",
    level: Levels = None,
    map_path: MapPaths = None,
    seed: int = 0,
    robot: int = 0,
    **env_settings: Any,
) -> Game:
    """Open the window in which the keyboard drives the robot with index `robot`."""
    policy, task = _resolve_transport(teammates, level, map_path, env_settings)
    variants = make_world_settings(**task.env_settings).variants
    require_integer("robot", robot, 0, min(variant.n_robots for variant in variants) - 1)

    def start_game(
        seed: int, get_action: Callable[[], tuple[int, int]]
    ) -> tuple[Playback, Playback]:
        baseline = make_transport_scene(policy, task, seed)
        baseline.finish_at(baseline.max_ticks)
        game = make_transport_scene(policy, task, seed, traced=True, player=(robot, get_action))
        game.title = f"you and {policy.name}"
        return game, baseline

    return Game("teamgp play", start_game, validate_seed(seed), robot)


def _resolve_transport(
    source: Any, level: Levels, map_path: MapPaths, keywords: dict[str, Any]
) -> tuple[Policy, TableTransport]:
    ((policy, task),) = resolve_policy_tasks([source], None, level, map_path, keywords)
    if not isinstance(task, TableTransport):
        raise ValueError(f"{policy.name} is not for table transport, and drives no robots")
    return policy, task
