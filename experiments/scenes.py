"""Converts policies and their tasks to the scenes that `teamgp.render` draws."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from ..core.snapshot import Snapshot
from ..core.streams import VALIDATION_SEEDS
from ..core.validation import require_integer
from ..gp_agents import EnvTask, Policy, Run, TableTransport, Task
from ..gp_agents.control.playing.policy_adapters import filter_parameters
from ..gp_agents.control.playing.policy_player import Wrap, make_actor, play_episode
from ..gp_agents.control.sources import to_parallel_env
from ..gp_agents.registry import find_entry, update_entry
from ..regression import SinRegression
from ..render.charts.chart import TeamFit
from ..render.charts.fit_scene import FitScene
from ..render.outline import Trace
from ..render.scene import Scene
from ..render.transport.episode import Episode
from ..render.transport.playback import Playback, Traces
from ..render.viewer.video_scene import VideoFrame, VideoScene
from .playing.lookup import (
    Levels,
    MapPaths,
    as_policies,
    build_world_keywords,
    make_tasks_for_policies,
    resolve_shared_task,
)
from .playing.mixed_team import list_members
from .playing.transport_envs import open_transport_env, require_wrappers_supported
from .playing.wrappers import WrapperStack
from .scoring.sin_scores import predict_points

_MAX_POLICIES = 12
_CURVE_POINTS = 801
_MAX_PREVIEW_TICKS = 1000
_MAX_VIDEO_STEPS = 10_000  # some envs never end
_DEFAULT_FRAME_RATE = 30
PolicyTasks = Sequence[tuple[Policy, Task[Any]]]


def make_transport_scene(
    policy: Policy,
    task: TableTransport,
    seed: int,
    traced: bool = False,
    wrap: Wrap = None,
    wrap_vector: Wrap = None,
    player: tuple[int, Callable[[], tuple[int, int]]] | None = None,
) -> Playback:
    """Start an episode in the env that `evaluate` uses.

    With `traced`, programs are simplified and their traces recorded. `player` is the index of a
    robot, and a callback whose move and signal override that robot's action.
    """
    require_wrappers_supported(policy, wrap, wrap_vector)
    cleanup = ExitStack()
    env = cleanup.enter_context(open_transport_env(task.env_settings, wrap, wrap_vector))
    traces: dict[int, Trace] = {}
    title, names = policy.name, [member.name for member in list_members(policy)]
    policy = policy.with_tracing(traces) if traced else policy
    act_team = make_actor(policy)

    def act(observations: Any, infos: Any) -> Any:
        actions = act_team(observations, infos)
        if player:
            robot, (move, signal) = player[0], player[1]()
            actions[env.agents[robot]] = (move, signal) if env.settings.signals else move
            traces.pop(robot, None)
        return actions

    def iter_ticks() -> Iterator[tuple[Traces, Snapshot]]:
        with cleanup:
            for _ in play_episode(policy, env, seed, act=act):
                yield traces.copy(), env.unwrapped.snapshot()

    ticks = iter_ticks()
    episode = Episode(next(ticks)[1])
    max_ticks = int(env.unwrapped.worlds.records["max_cycles"][0])  # differs within a list
    return Playback(title, episode, ticks, max_ticks, names)


def make_sin_scene(policy: Any, task: SinRegression, seed: int = 0) -> FitScene:
    """Return the policy's curve beside sin, with its members' curves if it has members."""
    if not getattr(policy, "pointwise", True):
        raise ValueError(
            f"{policy.name} was fitted to data that its file does not hold, so there is nothing "
            "to watch; `teamgp show` prints its trees"
        )
    x = np.linspace(task.problem.low, task.problem.high, _CURVE_POINTS)
    team = predict_points(policy, x)
    members, deciders = team[None], np.zeros(len(x), np.int64)
    if hasattr(policy, "deciding_member"):
        members, deciders = policy.member_outputs(x), policy.deciding_member(x)
    return FitScene(TeamFit(policy.name, x, np.sin(x), team, members, deciders))


def make_env_scene(
    policy: Policy, task: EnvTask, seed: int, cleanup: ExitStack, wrap: Wrap = None
) -> VideoScene:
    """Start an episode of any env, drawn by the env's own `render`."""
    base_env = task.make_env(render_mode="rgb_array")
    # Closing an env may quit pygame, so `cleanup` defers that until the window has closed.
    env = cleanup.enter_context(closing(to_parallel_env(wrap(base_env) if wrap else base_env)))
    get_readout = getattr(policy, "readout", dict)

    def iter_frames() -> Iterator[VideoFrame]:
        # A frame is yielded one step late, with the readout of the policy's response to it.
        pending = None
        for step, total in play_episode(policy, env, seed, _MAX_VIDEO_STEPS):
            if pending:
                yield pending._replace(readout=get_readout())
            caption = f"step {step}    return {total:.1f}"
            pending = VideoFrame(np.array(env.render()), caption, get_readout() if pending else {})
        if pending:
            yield pending

    frame_rate = env.metadata.get("render_fps") or _DEFAULT_FRAME_RATE
    return VideoScene(policy.name, iter_frames(), frame_rate)


def make_scenes(policy_tasks: PolicyTasks, seed: int, **options: Any) -> list[Any]:
    """Return a `Scene` for each policy. The task's scene function gets the `options` it names."""
    entry = find_entry(policy_tasks[0][1])
    if entry.scene is None:
        raise ValueError(
            f"the task {entry.name} has no scene, so there is nothing to watch; give "
            "register_task one, or print the trees with `teamgp show`"
        )
    if len(policy_tasks) > 1 and not entry.has_preview:
        raise ValueError("policies for your own env or task are shown one at a time")
    accepted = {name: options[name] for name in filter_parameters(entry.scene, *options)}
    wrappers = {name: options[name] for name in ("wrap", "wrap_vector") if options.get(name)}
    for name in wrappers.keys() - accepted.keys():
        raise ValueError(f"the task {entry.name} has no env to wrap with {name}=")
    scenes = []
    for policy, task in policy_tasks:
        stacks = {name: WrapperStack(wrap, policy) for name, wrap in wrappers.items()}
        scene = entry.scene(policy, task, seed, **accepted | stacks)
        if not isinstance(scene, Scene):  # a user's scene function yields RGB frames
            frames = (VideoFrame(np.array(rgb), f"step {i}", {}) for i, rgb in enumerate(scene))
            scene = VideoScene(policy.name, frames, _DEFAULT_FRAME_RATE)
        scenes.append(scene)
    return scenes


def resolve_policy_tasks(
    sources: Sequence[Any], task: Any, level: Levels, map_path: MapPaths, keywords: dict[str, Any]
) -> PolicyTasks:
    """Pair each policy with its own task. A policy that records none gets the first that exists."""
    require_integer("the number of policies", len(sources), 1, _MAX_POLICIES)
    policies = as_policies(sources)
    task = resolve_shared_task(policies, task)
    keywords = build_world_keywords(task, level, map_path, keywords)
    tasks = make_tasks_for_policies(policies, task, keywords)
    default = next(filter(None, tasks))
    return [(policy, task or default) for policy, task in zip(policies, tasks, strict=True)]


def make_champion_preview(run: Run, title: str) -> Scene | None:
    """Return the champion on the first validation seed, or None if the task has no preview."""
    if not find_entry(run.task).has_preview:
        return None
    policy = copy.deepcopy(run.policy)  # playing an episode changes a policy's state
    policy.name = title
    scene: Scene = make_scenes([(policy, run.task)], VALIDATION_SEEDS[0])[0]
    scene.finish_at(_MAX_PREVIEW_TICKS)
    return scene


update_entry(TableTransport, scene=make_transport_scene, has_preview=True)
update_entry(SinRegression, scene=make_sin_scene, has_preview=True)
update_entry(EnvTask, scene=make_env_scene)
