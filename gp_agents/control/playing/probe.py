"""Measuring an env's properties before a run, from a few short episodes."""

import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import msgspec
import numpy as np

from ....core.arrays import Array
from ....core.global_generators import restore_global_generators_on_exit, seed_global_generators
from ....core.streams import Purpose, derive_seeds
from ..contracts import reject_running_statistics
from ..formats import find_mask
from ..layout import Header, TeamLayout
from ..sources import fold_seeds
from ..spaces.ordered import OrderedActions
from .episodes import EpisodeRequest
from .player import EpisodePlayer
from .runner import EpisodeRunner, RunnerConfig

MAX_RANDOM_STEPS = 200
"""The most steps of an episode with random actions."""
_RANDOM_EPISODES, _SAMPLE_SIZE = 8, 48
_REPLAYED_EPISODES, _REPLAYED_STEPS = 4, 50
_MIN_ORDERED_OPTIONS, _SLOPES_PER_TURN = 8, 7
"""An arbitrary order of 8 options then passes for ordered with a probability of 0.6 %."""
_SWEEP_STEPS, _MAX_SWEEP_LEVELS = 50, 16
_STATISTICS_ADVICE = (
    "a controller file cannot hold them. Remove the wrapper: evolve standardizes the inputs "
    "itself, and does not depend on the scale of the rewards"
)


@dataclass(frozen=True, eq=False)
class RandomEpisodeSummary:
    """What episodes with random actions showed."""

    inputs: Array
    """A sample, indexed by step, agent and input."""
    rewards: list[list[float]]
    """By episode and step, averaged over the agents."""
    masked: bool
    masks_in_info: bool


def _derive_probe_seeds(seed: int, count: int) -> Array:
    return fold_seeds(derive_seeds(seed, Purpose.POLICY, np.arange(count)))


def play_random_episodes(
    env: Any, layout: TeamLayout, seed: int, on_step: Callable[[], object]
) -> RandomEpisodeSummary:
    """Play a few episodes of the parallel `env` with random outputs in place of trees."""
    reject_running_statistics(env, _STATISTICS_ADVICE)
    rng = np.random.default_rng([seed, Purpose.POLICY])
    player = EpisodePlayer(env, min(MAX_RANDOM_STEPS, layout.header.max_steps or MAX_RANDOM_STEPS))
    batch = layout.make_batch(np.zeros((1, len(layout.agents), 1), np.int64), masked=True)
    inputs, masked, masks_in_info = [], False, False
    rewards: list[list[float]] = []
    with restore_global_generators_on_exit():
        for episode_seed in _derive_probe_seeds(seed, _RANDOM_EPISODES).tolist():
            seed_global_generators(episode_seed)
            rewards.append([])
            is_running = player.reset(episode_seed)
            while is_running:
                layout.observe_agents(batch, slice(None), [player.observations], [player.infos])
                if memory_size := layout.header.memory:
                    batch.inputs[..., layout.memory_columns] = rng.normal(size=memory_size)
                inputs.append(batch.inputs[0].astype(np.float32))
                outputs = rng.uniform(-1, 1, (1, len(layout.agents), 1, layout.n_outputs))
                for agent in env.agents:
                    size = layout.decoders[layout.agent_indices[agent]].mask_size
                    observation = player.observations[agent]
                    if size and find_mask(observation, player.infos.get(agent), size) is not None:
                        masked = True
                        masks_in_info |= find_mask(observation, None, size) is None
                is_running = _step_player(player, layout, layout.decode(outputs, batch.masks))
                rewards[-1].append(sum(player.rewards.values()) / len(layout.agents))
                on_step()
    if not inputs:
        raise ValueError("the env has no agents after its reset")
    sample = np.array([inputs[i] for i in rng.integers(len(inputs), size=_SAMPLE_SIZE)], float)
    return RandomEpisodeSummary(sample, rewards, masked, masks_in_info)


def detect_ordered_options(env: Any, header: Header, seed: int) -> tuple[bool, int]:
    """Return whether the discrete actions of `env` are ordered, and the env steps that this took.

    Constant actions sweep the options, on the same seeds. The return is a smooth function of an
    ordered action, with hardly a turning point; in an arbitrary order, two of three points turn.
    """
    layout = TeamLayout(msgspec.structs.replace(header, ordered=True, action_names=[]))
    parts = [part for decoder in layout.decoders for _, part in decoder.parts]
    counts = [max(part.choices.counts) for part in parts if isinstance(part, OrderedActions)]
    if min(counts, default=0) < _MIN_ORDERED_OPTIONS:
        return False, 0
    player = EpisodePlayer(env, min(_SWEEP_STEPS, header.max_steps or _SWEEP_STEPS))
    batch = layout.make_batch(np.zeros((1, len(layout.agents), 1), np.int64), masked=True)
    levels, step_count = np.linspace(-1, 1, min(*counts, _MAX_SWEEP_LEVELS)), 0
    returns = np.zeros(len(levels))
    with restore_global_generators_on_exit():
        for index, episode_seed in product(
            range(len(levels)), _derive_probe_seeds(seed, 2).tolist()
        ):
            seed_global_generators(episode_seed)
            outputs = np.full((1, len(layout.agents), 1, layout.n_outputs), levels[index])
            is_running = player.reset(episode_seed)
            while is_running:
                layout.observe_agents(batch, slice(None), [player.observations], [player.infos])
                is_running = _step_player(player, layout, layout.decode(outputs, batch.masks))
            returns[index] += player.total_reward
            step_count += player.step_count
    slopes = np.sign(np.diff(returns))
    slopes = slopes[slopes != 0]
    turn_count = np.count_nonzero(np.diff(slopes))
    has_enough = len(slopes) >= _MIN_ORDERED_OPTIONS - 1
    return bool(has_enough and turn_count <= len(slopes) // _SLOPES_PER_TURN), step_count


def _step_player(player: EpisodePlayer, layout: TeamLayout, decisions: list[Array]) -> bool:
    actions, indices = layout.to_actions(decisions), layout.agent_indices
    return player.step({agent: actions[indices[agent]][0] for agent in player.env.agents})


def _hash_inputs(tree_indices: Array, inputs: Array) -> Array:
    """Return pseudo-random outputs that are a function of `inputs`."""
    angles = np.nan_to_num(inputs).sum(axis=1, keepdims=True) + 1
    outputs: Array = np.sin(1000 * angles * np.arange(1, tree_indices.shape[1] + 1))
    return outputs


def choose_repeatable_config(config: RunnerConfig, seed: int) -> RunnerConfig:
    """Return the fastest variant of `config` under which an episode depends only on its seed.

    Some envs keep state across `reset`, share state among copies, or ignore the seed.
    """
    layout = TeamLayout(config.header)
    shape = _REPLAYED_EPISODES, len(layout.agents), layout.n_phases, 1, layout.n_outputs
    steps = min(_REPLAYED_STEPS, config.header.max_steps or _REPLAYED_STEPS)
    seeds = _derive_probe_seeds(seed, _REPLAYED_EPISODES)
    episodes = EpisodeRequest(_hash_inputs, np.zeros(shape, np.int64), seeds, steps, steps // 5 + 1)

    def play_fingerprint(runner: EpisodeRunner) -> bytes:
        errors, _, recorded = runner.play(episodes)
        return errors.tobytes() + (recorded.inputs.tobytes() if recorded else b"")

    recreating = replace(config, recreate_envs=True)
    for variant in config, recreating, replace(recreating, copies=1):
        with closing(EpisodeRunner(replace(variant, fitnesses=(), copies=1))) as runner:
            expected = play_fingerprint(runner)
        with closing(EpisodeRunner(replace(variant, fitnesses=()))) as runner:
            runner.play(replace(episodes, max_steps=1))
            if play_fingerprint(runner) == expected:
                return replace(variant, copies=1) if runner.is_exclusive else variant
    warnings.warn(
        "the env's episodes differ although their seed and actions are the same, so this run "
        "cannot be repeated exactly; draw its random numbers from the seed that reset() is given",
        stacklevel=2,
    )
    return config
