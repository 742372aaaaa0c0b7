"""Playing many episodes on copies of a user's env side by side, so that trees run in batches."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.global_generators import (
    get_global_random_states,
    restore_global_generators_on_exit,
    seed_global_generators,
)
from ....core.streams import Purpose, derive_seeds
from ...optimizers.steps import Results, Steps
from ...policy import unwrap_env
from ..contracts import make_non_finite_error, mark_user_code
from ..formats import SINGLE_AGENT
from ..layout import Batch, Header, TeamLayout
from ..sources import Factory, GymnasiumEnv, to_parallel_env
from ..spaces.one_hot import OneHotInputs
from .episodes import EpisodeRequest, PhaseFitness, join_results, join_steps
from .player import EpisodePlayer, SingleAgentPlayer

ProgressCallback = Callable[[int, int], object]
"""Receives the numbers of episodes and of steps that were completed since its last call."""
_ROUNDS_PER_REPORT = 16
_PROCESS_LOCK = threading.RLock()  # a Dask worker may run several threads


@dataclass(frozen=True)
class RunnerConfig:
    """All that a process needs to build an `EpisodeRunner`."""

    factory: Factory
    header: Header
    masked: bool
    fitnesses: tuple[PhaseFitness | None, ...]
    copies: int
    recreate_envs: bool = False
    """Make a new env for each episode, because an env keeps state across `reset`."""


class EpisodeRunner:
    """An episode's result depends only on its team and seed, not on what else is played."""

    def __init__(self, config: RunnerConfig) -> None:
        self.config, self.layout = config, TeamLayout(config.header)
        self._players: list[EpisodePlayer] = []
        self.is_exclusive = config.copies == 1
        """Whether the process plays one episode at a time, and seeds the global generators."""

    def play(
        self, episodes: EpisodeRequest, on_progress: ProgressCallback = lambda *_: None
    ) -> Results:
        if not any(self.config.fitnesses):
            return self._play_repeatably(episodes, on_progress)
        parts, chunk_size = [], 2 * self.config.copies  # small, since every step is recorded
        for first in range(0, len(episodes.seeds), chunk_size):
            chunk = replace(episodes.select(slice(first, first + chunk_size)), record_every=1)
            _, lengths, steps = self._play_repeatably(chunk, on_progress)
            assert steps is not None
            ends, interval = np.cumsum(lengths), episodes.record_every
            spans = map(slice, ends - lengths, ends)
            errors = [self._sum_phase_fitnesses(steps.select(span)) for span in spans]
            sample = steps.select((steps.timesteps - 1) % interval == 0) if interval else None
            parts.append(Results(np.array(errors), lengths, sample))
        return join_results(parts)

    def _play_repeatably(self, episodes: EpisodeRequest, on_progress: ProgressCallback) -> Results:
        """Copies that use `np.random` or the like interfere, so they are replayed exclusively."""
        if not self.is_exclusive:
            players = self._get_players(min(len(episodes.seeds), self.config.copies))
            states_before = get_global_random_states()
            results = _BatchLoop(self, episodes, players).play(on_progress)
            if get_global_random_states() == states_before:
                return results
            self.is_exclusive = True
        with _PROCESS_LOCK, restore_global_generators_on_exit():
            return _BatchLoop(self, episodes, self._get_players(1)).play(on_progress)

    def reset_player(self, player: EpisodePlayer, seed: int) -> bool:
        """Start an episode, and return whether any agent acts in it."""
        if self.is_exclusive:
            seed_global_generators(seed)
        if self.config.recreate_envs:
            player.env.close()
            player.env = self._make_env()
            if isinstance(player.env, GymnasiumEnv):
                player.env.seed_generator(seed)
        return player.reset(seed)

    def _make_env(self) -> Any:
        with mark_user_code("while the env was made"):
            env = self.config.factory()
        return to_parallel_env(env, self.layout.agents == [SINGLE_AGENT])

    def _get_players(self, count: int) -> list[EpisodePlayer]:
        while len(self._players) < count:
            env = self._make_env()
            if self._players and unwrap_env(env) is unwrap_env(self._players[-1].env):
                raise ValueError("the function must make a new env each time it is called")
            player_type = SingleAgentPlayer if type(env) is GymnasiumEnv else EpisodePlayer
            self._players.append(player_type(env))
        return self._players[:count]

    def _sum_phase_fitnesses(self, steps: Steps) -> float:
        """Fitness switching: the sum of each phase's own fitness, averaged over the agents."""
        fitnesses, total = self.config.fitnesses, 0.0
        for agent, encoder in enumerate(self.layout.encoders):
            active = np.flatnonzero(steps.phases[:, agent] >= 0)
            if not len(active):
                continue
            inputs = np.vstack([steps.inputs[active, agent], steps.next_inputs[active[-1], agent]])
            inputs = inputs[:, : encoder.size]
            observations = (
                OneHotInputs(encoder).expand(inputs) if any(encoder.value_ranges) else inputs
            )
            # A reward for an absent agent is added to its previous step, or else to its first.
            rewards = np.add.reduceat(steps.rewards[:, agent], [0, *active[1:]])
            starts = np.searchsorted(steps.phases[active, agent], np.arange(len(fitnesses) + 1))
            for fitness, first, last in zip(fitnesses, starts, starts[1:], strict=False):
                phase = observations[first : last + 1], rewards[first:last]
                with mark_user_code("by a phase's fitness"):
                    total += float(fitness(*phase) if fitness else -phase[1].sum())
        return total / len(self.layout.agents)

    def close(self) -> None:
        while self._players:
            self._players.pop().env.close()


class _BatchLoop:
    """One call of `play`. Each player has a row of the batch until no episode is left for it."""

    def __init__(
        self, runner: EpisodeRunner, episodes: EpisodeRequest, players: list[EpisodePlayer]
    ) -> None:
        self._runner, self._layout, self._episodes = runner, runner.layout, episodes
        self._players, self._episode_indices = players, np.zeros(len(players), np.int64)
        self._is_single_agent = any(type(player) is SingleAgentPlayer for player in players)
        trees = episodes.trees[: len(players)].copy()
        self._batch = self._layout.make_batch(trees, masked=runner.config.masked)
        self._pending = enumerate(episodes.seeds.tolist())
        self._recorded: list[Steps] = []
        self._recorded_episodes: list[int] = []
        for player in players:
            player.max_steps = episodes.max_steps

    def play(self, on_progress: ProgressCallback) -> Results:
        count = len(self._episodes.seeds)
        errors, lengths = np.zeros(count), np.zeros(count, np.int64)
        round_count = episode_count = step_count = 0
        self._start_episodes(list(range(len(self._players))))
        while self._players:
            round_count, step_count = round_count + 1, step_count + len(self._players)
            if finished_rows := self._step():
                for row in finished_rows:
                    index, player = self._episode_indices[row], self._players[row]
                    errors[index], lengths[index] = -player.total_reward, player.step_count
                episode_count += len(finished_rows)
                self._start_episodes(finished_rows)
            if round_count % _ROUNDS_PER_REPORT == 0 or not self._players:
                on_progress(episode_count, step_count)
                episode_count = step_count = 0
        order = np.argsort(self._recorded_episodes, kind="stable")
        steps = join_steps(self._recorded).select(order) if self._recorded else None
        return Results(errors / len(self._layout.agents), lengths, steps)

    def _start_episodes(self, rows: list[int]) -> None:
        """Start a pending episode in each of `rows`, and remove the rows that get none."""
        batch, started = self._batch, [row for row in rows if self._start_episode(row)]
        if started:
            self._observe(np.array(started), [self._players[row] for row in started])
        if idle := rows[len(started) :]:
            kept = [row for row in range(len(self._players)) if row not in idle]
            self._players = [self._players[row] for row in kept]
            self._batch, self._episode_indices = batch.select(kept), self._episode_indices[kept]

    def _start_episode(self, row: int) -> bool:
        for index, seed in self._pending:
            if self._runner.reset_player(self._players[row], seed):
                self._episode_indices[row] = index
                self._batch.trees[row] = self._episodes.trees[index]
                self._batch.inputs[row] = self._batch.phases[row] = 0
                return True
        return False

    def _observe(self, rows: Array | slice, players: list[EpisodePlayer]) -> None:
        layout, batch = self._layout, self._batch
        observations = [player.observations for player in players]
        if self._is_single_agent:
            layout.observe(batch, rows, 0, observations, (player.infos for player in players))
            return
        layout.observe_agents(batch, rows, observations, [player.infos for player in players])
        acting = (set(player.env.agents) for player in players)
        batch.acting[rows] = [[agent in agents for agent in layout.agents] for agents in acting]

    def _step(self) -> list[int]:
        """Step every player, and return the rows whose episode has ended."""
        layout, batch, players = self._layout, self._batch, self._players
        if not np.isfinite(batch.inputs).all():
            self._validate_inputs()
        outputs = layout.run_trees(self._episodes.evaluate, batch)
        if self._episodes.samples_actions:
            outputs += _draw_softmax_noise(players, outputs.shape)
        decisions = layout.decode(outputs, batch.masks)
        actions, indices = layout.to_actions(decisions), layout.agent_indices
        joint_actions = actions[0]
        if not self._is_single_agent:
            joint_actions = [
                {agent: actions[indices[agent]][row] for agent in player.env.agents}
                for row, player in enumerate(players)
            ]
        interval, rows = self._episodes.record_every, range(len(players))
        recorded = (
            [row for row in rows if players[row].step_count % interval == 0] if interval else []
        )
        before = batch.select(recorded) if recorded else None
        finished_rows = [row for row in rows if not players[row].step(joint_actions[row])]
        if layout.header.memory:
            batch.inputs[..., layout.memory_columns] = layout.compute_memory(batch, outputs)
        self._observe(slice(None), players)
        if before:
            self._record(recorded, before, decisions)
        return finished_rows

    def _validate_inputs(self) -> None:
        batch = self._batch
        for row, agent, index in np.argwhere(~np.isfinite(batch.inputs) & batch.acting[..., None]):
            name, player = f"the observation {self._layout.inputs[index]} =", self._players[row]
            value = batch.inputs[row, agent, index]
            raise make_non_finite_error(name, value, player.step_count, player.seed)

    def _record(self, rows: list[int], before: Batch, decisions: list[Array]) -> None:
        players, indices = [self._players[row] for row in rows], np.array(rows)
        steps = Steps(
            timesteps=np.array([player.step_count for player in players]),
            inputs=before.inputs,
            phases=np.where(before.acting, before.phases, -1),
            choices=np.stack([numbers[indices, 0] for numbers in decisions], axis=1),
            masks=np.zeros((len(rows), 0), np.bool_) if before.masks is None else before.masks,
            rewards=np.array([player.get_rewards() for player in players]),
            next_inputs=self._batch.inputs[indices],
            terminated=np.array([player.terminated for player in players], np.bool_),
        )
        self._recorded.append(steps)
        self._recorded_episodes += self._episode_indices[indices].tolist()


def _draw_softmax_noise(players: list[EpisodePlayer], shape: tuple[int, ...]) -> Array:
    """Return Gumbel noise, with which the highest output is a draw from the outputs' softmax."""
    count = math.prod(shape[1:])
    seeds, steps = np.array([(player.seed, player.step_count) for player in players]).T
    counters = steps[:, None] * count + np.arange(count)
    bits = derive_seeds(seeds.repeat(count), Purpose.POLICY, counters.ravel()) % 2**52
    uniform = (bits.reshape(shape) + 0.5) / 2**52
    # A single output is the difference of two options, so it needs the difference of two noises.
    noise: Array = np.log(uniform / (1 - uniform)) if shape[-1] == 1 else -np.log(-np.log(uniform))
    return noise
