"""Scoring any kind of policy on a user's own env."""

import copy
import hashlib
import inspect
import pickle
import warnings
from collections import deque
from collections.abc import Callable
from contextlib import closing
from typing import Any

import gymnasium
import numpy as np

from ...core.arrays import Array
from ...core.serialization import split_storable
from ...core.validation import require_integer
from ...envs.transport.distances import lower_bounds
from ...gp_agents import EnvPolicy, EnvTask, Policy
from ...gp_agents.control.contracts import reject_running_statistics
from ...gp_agents.control.layout import MAX_STEPS
from ...gp_agents.control.playing.player import EpisodePlayer
from ...gp_agents.control.playing.policy_player import Wrap, drive_player, seed_sampling
from ...gp_agents.control.sources import to_parallel_env
from ...gp_agents.policy import get_transport_settings, unwrap_env
from ..playing.transport_envs import compute_delivered_fractions
from ..playing.wrappers import detect_normalization
from .evaluation import Scores, add_level_keyword, find_nearest_level
from .transport_scores import compute_delivery_scores

DEFAULT_MAX_STEPS = 100_000
"""The step limit for an env that declares no `max_episode_steps`, and so may never end."""


def score_env(
    policy: Policy,
    task: EnvTask,
    seeds: Array,
    *,
    max_steps: int | None = None,
    wrap: Wrap = None,
) -> Scores:
    """Return each episode's return (averaged over the agents), length, and whether it was cut off.

    If the env is table transport inside wrappers, success and the lower bound are included.
    """
    limit = max_steps if max_steps is None else require_integer("max_steps", max_steps, 0, 10**9)
    # MAX_STEPS is a default of the search. Any other limit in a controller was a user's choice.
    stored_limit = policy.layout.header.max_steps if isinstance(policy, EnvPolicy) else MAX_STEPS
    if limit is None and stored_limit != MAX_STEPS:
        limit = stored_limit

    def make_env() -> Any:
        env = task.make_env()
        detect_normalization(policy, unwrap_env(env), env)  # a factory may include wrappers
        return to_parallel_env(wrap(env) if wrap else env)

    rows, bare_env = _score_independent_episodes(policy, make_env, seeds.tolist(), limit)
    scores = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    limit_setting = {} if max_steps is None else {"max_steps": max_steps}
    if not (transport := get_transport_settings(bare_env)):
        settings = _drop_default_keywords(task.env_settings, bare_env) | limit_setting
        return Scores(scores, settings, task.env_name)
    settings = transport.to_keywords()
    level = find_nearest_level(settings)
    level_name = "mix" if transport.listed else "map" if transport.map else level
    settings = add_level_keyword(level, settings) | limit_setting
    return Scores(scores | compute_delivery_scores(scores), settings, task.env_name, level_name)


def _score_independent_episodes(
    policy: Policy, make_env: Callable[[], Any], seeds: list[int], limit: int | None
) -> tuple[list[dict[str, Any]], Any]:
    """Return the scores that each seed has in a new env, and the first env without its wrappers.

    Making an env can take far longer than an episode, so one env plays all `seeds`. If it then
    reproduces its first episode, it keeps no state across `reset`. If not, each gets a new env.
    """
    with closing(make_env()) as env:
        if limit is None:
            has_time_limit = getattr(getattr(env, "spec", None), "max_episode_steps", None)
            limit = 0 if has_time_limit else DEFAULT_MAX_STEPS
        recorder, player = _RecordingPlayer(env, limit), EpisodePlayer(env, limit)
        rows = [_score_episode(policy, recorder if len(seeds) > 1 else player, seeds[0])]
        rows += [_score_episode(policy, player, seed) for seed in seeds[1:]]
        bare_env = unwrap_env(env)
        if len(seeds) == 1 or recorder.is_reproducible():
            return rows, bare_env
    for index, seed in enumerate(seeds[1:], 1):
        with closing(make_env()) as env:
            if unwrap_env(env) is bare_env:
                advice = "pass a function that makes a new env each time it is called"
                reject_running_statistics(env, advice)
                warnings.warn(f"episodes do not depend only on their seed; {advice}", stacklevel=2)
                break
            rows[index] = _score_episode(policy, EpisodePlayer(env, limit), seed)
    return rows, bare_env


class _RecordingPlayer(EpisodePlayer):
    """Records one episode's actions, and digests of its observations and rewards."""

    def reset(self, seed: Any) -> bool:
        is_running = super().reset(seed)
        self._actions: list[Any] = []
        self._digests = [_compute_digest(self)]
        return is_running

    def step(self, actions: Any) -> bool:
        self._actions.append(copy.deepcopy(actions))  # an env may modify an action in place
        is_running = super().step(actions)
        self._digests.append(_compute_digest(self))
        return is_running

    def is_reproducible(self) -> bool:
        """Replay the recorded actions, until the episode differs or ends."""
        seed_sampling(self.seed)
        player = EpisodePlayer(self.env)
        player.reset(self.seed)
        for digest, actions in zip(self._digests, self._actions, strict=False):
            if _compute_digest(player) != digest:
                return False
            player.step(actions)
        return _compute_digest(player) == self._digests[-1]


def _compute_digest(player: EpisodePlayer) -> bytes:
    state = player.observations, player.total_reward, len(player.env.agents)
    return hashlib.sha256(pickle.dumps(state)).digest()


def _score_episode(policy: Policy, player: EpisodePlayer, seed: int) -> dict[str, Any]:
    seed_sampling(seed)
    steps = drive_player(player, policy, seed)
    start = next(steps)
    worlds = unwrap_env(player.env).worlds if get_transport_settings(player.env) else None
    lower_bound = None if worlds is None else lower_bounds(worlds)[0]
    ((ticks, total),) = deque(steps, maxlen=1) or [start]
    is_cut_off = ticks == player.max_steps and bool(player.env.agents)
    row: dict[str, Any] = {"return": total, "ticks": ticks, "cut_off": is_cut_off}
    if worlds is not None:
        world = worlds.records[0]
        row |= {"success": world["delivered"], "lower_bound": lower_bound}
        row["delivered_fraction"] = compute_delivered_fractions(worlds)[0]
        if worlds.settings.listed:
            row["entry"] = int(world["variant"])
        row["ticks"] = int(world["tick" if world["delivered"] else "max_cycles"])
    return row


def _drop_default_keywords(keywords: dict[str, Any], env: Any) -> dict[str, Any]:
    """Omit the `keywords` that equal a default of `env`, so that equal envs have equal settings."""
    parameters = inspect.signature(type(env)).parameters
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    spec = gymnasium.registry.get(getattr(getattr(env, "spec", None), "id", ""))
    defaults |= spec.kwargs if spec else {}
    defaults, _ = split_storable({key: defaults[key] for key in keywords if key in defaults})
    storable, described = split_storable(keywords)
    return {k: v for k, v in storable.items() if k not in defaults or defaults[k] != v} | described
