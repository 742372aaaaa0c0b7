"""Scores any kind of policy in table-transport worlds."""

from collections import deque
from contextlib import closing
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...envs.transport.distances import lower_bounds
from ...envs.transport.settings import WorldSettings, make_world_settings
from ...envs.transport.worlds import Worlds
from ...gp_agents import Policy, ProgramPolicy, TableTransport, rollout
from ...gp_agents.control.playing.policy_player import Wrap, play_episode, seed_sampling
from ..baselines.expert import Expert
from ..playing.transport_envs import (
    BatchEnv,
    EvaluationEnv,
    EvaluationVectorEnv,
    require_wrappers_supported,
)
from .evaluation import Scores, add_level_keyword

_MAX_CELLS_PER_BATCH = 2**22


def score_transport(
    policy: Policy,
    task: TableTransport,
    seeds: Array,
    *,
    wrap: Wrap = None,
    wrap_vector: Wrap = None,
) -> Scores:
    """Return each episode's totals, lower bound and efficiency, and its entry in a list."""
    require_wrappers_supported(policy, wrap, wrap_vector)
    keywords = task.env_settings
    settings = make_world_settings(**keywords)
    worlds = describe_worlds(settings, seeds)
    # The expert needs one team size and observation layout, so it plays entry by entry.
    if settings.is_padded and isinstance(policy, Expert) and not (wrap or wrap_vector):
        totals, privileged = np.empty((4, len(seeds))), False
        for entry in np.unique(worlds["entry"]):
            mask, variant = worlds["entry"] == entry, settings.variants[entry]
            totals[:, mask], _ = _play_seeds(policy, variant.to_keywords(), seeds[mask])
    else:
        totals, privileged = _play_seeds(policy, keywords, seeds, wrap, wrap_vector)
    ticks, returns, collisions, delivered_fractions = totals
    success = np.isclose(delivered_fractions, 1)
    scores = {
        "success": success,
        "delivered_fraction": delivered_fractions,
        # A wrapper may end a failed episode early.
        "ticks": np.where(success, ticks, worlds["max_cycles"]).astype(np.int64),
        "return": returns,
        "collisions": collisions.astype(np.int64),
        "lower_bound": worlds["lower_bound"],
    }
    if settings.listed:
        scores["entry"] = worlds["entry"]
    return Scores(
        scores | compute_delivery_scores(scores),
        add_level_keyword(keywords["level"], settings.to_keywords()),
        level=_get_level_name(keywords),
        privileged=privileged,
    )


def _split_into_batches(settings: WorldSettings, seeds: Array) -> list[Array]:
    batch_size = max(1, _MAX_CELLS_PER_BATCH // (settings.width * settings.height))
    return np.split(seeds, range(batch_size, len(seeds), batch_size))


def describe_worlds(settings: WorldSettings, seeds: Array) -> dict[str, Array]:
    """Return the properties of each seed's world that do not depend on the policy."""
    parts = []
    for batch in _split_into_batches(settings, seeds):
        worlds = Worlds(settings, len(batch))
        worlds.start(np.arange(len(batch)), batch)
        parts.append(
            {
                "entry": worlds.records["variant"].astype(np.int64),
                "max_cycles": worlds.records["max_cycles"],
                "lower_bound": lower_bounds(worlds).astype(np.int64),
                "robot_count": worlds.records["robot_count"],
                "scouts": worlds.robots["scout"],
            }
        )
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _play_seeds(
    policy: Policy,
    keywords: dict[str, Any],
    seeds: Array,
    wrap: Wrap = None,
    wrap_vector: Wrap = None,
) -> tuple[Array, bool]:
    """Return the envs' `totals`, with a column for each seed, and whether a state was read."""
    # The compiled rollout runs only the trees, so it would ignore a subclass's overrides.
    if isinstance(policy, ProgramPolicy) and not (policy.overridden_method or wrap or wrap_vector):
        played = rollout(policy, seeds, **keywords)
        totals = [
            played.ticks,
            played.returns,
            played.collisions,
            played.delivered_fraction,
        ]
        return np.array(totals, np.float64), False
    if wrap or not policy.batched:
        env = EvaluationEnv(**keywords)
        # Each episode has new wrappers, so that their state cannot link one score to the next.
        outcomes = [
            _play_worlds(policy, wrap(env) if wrap else env, env, s) for s in seeds.tolist()
        ]
    else:
        outcomes = []
        for batch in _split_into_batches(make_world_settings(**keywords), seeds):
            envs = BatchEnv(EvaluationVectorEnv(len(batch), **keywords), wrap_vector)
            outcomes.append(_play_worlds(policy, envs, envs.unwrapped, batch.tolist()))
    all_totals, state_reads = zip(*outcomes, strict=True)
    return np.hstack(all_totals), any(state_reads)


def _play_worlds(policy: Policy, wrapped: Any, env: Any, seed: Any) -> tuple[Array, bool]:
    """Play and close `wrapped`. Return the totals of `env`, and whether its state was read."""
    seed_sampling(seed[0] if isinstance(seed, list) else seed)
    with closing(wrapped):
        deque(play_episode(policy, wrapped, seed), maxlen=0)
    if np.asarray(env.reset_seed).tolist() != seed:
        raise ValueError(
            f"a wrapper reset the env with seed={env.reset_seed!r:.40} instead of {seed!r:.40}, "
            "so it played another world; its reset must pass the seed on"
        )
    return env.totals, env.was_state_read


def _get_level_name(keywords: dict[str, Any]) -> str:
    if keywords.get("layout") is not None:
        return "map" if isinstance(keywords["layout"], str) else "maps"
    level = keywords["level"]
    levels = level if isinstance(level, list | tuple) else [level]
    return "+".join(levels) if all(isinstance(name, str) for name in levels) else "mix"


def compute_delivery_scores(scores: dict[str, Array]) -> dict[str, Array]:
    """Return `ticks_over_bound` and `efficiency` from `success`, `ticks` and `lower_bound`."""
    ticks, bound = scores["ticks"], scores["lower_bound"]
    # A world that starts solved has a bound of 0, but still takes one tick.
    efficiency = scores["success"] * np.maximum(bound, 1) / ticks
    return {"ticks_over_bound": ticks - bound, "efficiency": efficiency}
