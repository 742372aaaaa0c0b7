"""`rollout`, the public interface of the fused kernels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...core.streams import validate_seeds
from ...core.threads import count_workers, run_parallel
from ...envs.transport.levels import merge_keywords
from ...envs.transport.settings import WorldSettings, make_world_settings
from ..controller import Controller
from ..storage.loading import load_policy
from .fused.batch import WorldBatch
from .fused.counters import EPISODE, ROBOT_COUNTS, Episodes, to_episodes
from .fused.episodes import choose_chunk_size
from .policy import ProgramPolicy

_MAX_CELLS_PER_BLOCK = 2**22


def rollout(
    policy: Controller | str | Path | Sequence[Controller],
    seeds: Any,
    *,
    jobs: int | None = None,
    **env_settings: Any,
) -> Episodes:
    """Play table-transport controllers in compiled code.

    The results equal the standard loop's with `env.reset(seed=s)` and `policy.reset(seed=s)`.

    Args:
        policy: A `ProgramPolicy`, anything that `load_policy` takes, or a list of these.
        seeds: The seed of each world.
        jobs: The number of threads; by default, one for each core.
        **env_settings: Keywords of the env. They override the settings that the controller
            evolved on, and `level` replaces those.

    Returns:
        Arrays with an entry for each seed, and a row for each controller if `policy` is a list.

    Raises:
        TypeError: If a policy is no `ProgramPolicy`, or overrides one of its acting methods.
        ValueError: If the controllers evolved on different settings and `level` is not given.
    """
    is_list = isinstance(policy, list | tuple)
    sources: Any = policy if is_list else [policy]
    policies, workers = [_load_program_policy(source) for source in sources], count_workers(jobs)
    settings, all_seeds = _resolve_world_settings(policies, env_settings), validate_seeds(seeds)
    episodes = np.empty((len(policies), len(all_seeds)), EPISODE)
    counts = np.empty((*episodes.shape, settings.n_robots), ROBOT_COUNTS)
    max_block_size = _MAX_CELLS_PER_BLOCK // (settings.width * settings.height)
    block_size = choose_chunk_size(len(all_seeds), max_block_size, settings, workers)

    def play_block(first: int, last: int) -> None:
        worlds = WorldBatch(settings, all_seeds[first:last])

        def play_policies(first_policy: int, last_policy: int) -> None:
            for row in range(first_policy, last_policy):
                teams, switch_after = policies[row].as_teams, policies[row].switch_after
                results = worlds.play_teams(teams, switch_after, 1, counts_robots=True)
                # NumPy copies records field by field, and bytes all at once.
                for target, result in zip((episodes, counts), results, strict=True):
                    target[row, first:last].view(np.uint8)[:] = result[0].view(np.uint8)

        run_parallel(
            play_policies, len(policies), 8, workers if len(all_seeds) <= block_size else 1
        )

    run_parallel(play_block, len(all_seeds), block_size, workers)
    rows = slice(None) if is_list else 0
    return to_episodes(episodes[rows], counts[rows])


def _resolve_world_settings(
    policies: list[ProgramPolicy], overrides: dict[str, Any]
) -> WorldSettings:
    merged = [merge_keywords(policy.transport_keywords, overrides) for policy in policies]
    first_keywords = merged[0] if merged else overrides
    settings = make_world_settings(**first_keywords)
    distinct = {repr(keywords): index for index, keywords in enumerate(merged)}
    distinct.pop(repr(first_keywords), None)
    for index in distinct.values():
        if make_world_settings(**merged[index]).to_keywords() != settings.to_keywords():
            raise ValueError(
                f"the controllers evolved on different settings: policy[0] on {first_keywords} "
                f"and policy[{index}] on {merged[index]}; pass level= to choose one"
            )
    return settings


def _load_program_policy(policy: Any) -> ProgramPolicy:
    policy = load_policy(policy) if isinstance(policy, str | Path) else policy
    hint = "teamgp.experiments.evaluate takes any policy"
    if not isinstance(policy, ProgramPolicy):
        raise TypeError(
            f"rollout takes table-transport controllers, not {type(policy).__name__}; {hint}"
        )
    if overridden := policy.overridden_method:
        raise TypeError(
            f"rollout plays only trees, and would ignore the {overridden} of this "
            f"{type(policy).__name__}; {hint}"
        )
    return policy
