"""Table transport as a task for the evolution loop."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.measure import RETURN, Measure
from ...core.serialization import describe_function, to_json_values
from ...core.validation import require_choice
from ...envs.transport.levels import KEYWORDS, merge_keywords
from ...envs.transport.rules import SHAPING
from ...envs.transport.settings import make_world_settings
from ..controller import Controller
from ..evolution.settings import Settings
from ..evolution.task import Task
from ..genome.syntax import parse_tree
from ..genome.teams import Teams
from ..genome.trees import Member, Team, measure_depth
from ..registry import register_entry
from .fused.batch import WorldBatch
from .fused.counters import Episodes, PhaseTotals, to_episodes
from .policy import TRANSPORT, ProgramPolicy, check_member_count
from .precompile import compile_in_parallel
from .presets import TransportSettings, make_presets, resolve_members
from .primitives import (
    ONE_TREE,
    OPS,
    PHASES,
    PRIMITIVES,
    normalize_primitive_name,
    select_primitives,
)
from .simplify import simplify_program


def compute_homing_fitness(phase: PhaseTotals, n_robots: int, settings: TransportSettings) -> Array:
    """Return Cho and Zhang's equation 1."""
    effort = settings.c2 * phase.steps + settings.c3 * phase.collisions - settings.c4 * phase.travel
    fitness: Array = settings.c1 * phase.distance + effort + n_robots * settings.k
    return fitness


def compute_herding_fitness(
    episodes: Episodes, n_robots: int, settings: TransportSettings
) -> Array:
    """Return equation 2: the same terms for the second phase, and a penalty for leaving reach."""
    fitness = compute_homing_fitness(episodes.herding, n_robots, settings)
    return np.add(fitness, settings.c5 * episodes.strays)


def compute_paper_fitness(episodes: Episodes, n_robots: int, settings: TransportSettings) -> Array:
    """Return F = f1 + f2. Without `settings.switching`, return f2 over the whole episode."""
    f1 = compute_homing_fitness(episodes.homing, n_robots, settings) if settings.switching else 0
    return np.add(f1, compute_herding_fitness(episodes, n_robots, settings))


class TableTransport(Task[TransportSettings]):
    """The task of evolving robot programs for table transport.

    Args:
        level: The name of a level, or a list of levels.
        fitness: A function from `Episodes` to an error for each episode; lower is better. By
            default, the setting `fitness` chooses one.
        **env_settings: Further keywords of the env.
    """

    def __init__(
        self,
        level: str = "paper",
        *,
        fitness: Callable[[Episodes], Array] | None = None,
        **env_settings: Any,
    ) -> None:
        self.env_settings = {"level": level, **env_settings}
        self._world_settings = make_world_settings(**self.env_settings)
        self._fitness = fitness

    @property
    def presets(self) -> Mapping[str, Settings]:
        return make_presets(self._world_settings)

    @property
    def measure(self) -> Measure:
        if self._fitness or self.settings.fitness != "return":
            return Measure()
        if self.settings.failure_cost:
            return RETURN._replace(name="return minus failure cost")
        return RETURN

    def describe(self) -> dict[str, Any]:
        env_settings, fitness = to_json_values(self.env_settings), describe_function(self._fitness)
        return {"name": "transport", "env": env_settings, "fitness function": fitness}

    def prepare(self) -> None:
        settings = self.settings = resolve_members(self.settings, self._world_settings.n_robots)
        check_member_count(settings.team_size, self._world_settings.n_robots)
        names = map(normalize_primitive_name, settings.primitives + settings.extra_primitives)
        self.primitives = select_primitives(require_choice("primitive", n, OPS) for n in names)
        self.tree_names = PHASES if settings.switching else ONE_TREE
        self._world_cache: dict[bytes, WorldBatch] = {}

    def _generate_worlds(self, seeds: Array) -> WorldBatch:
        if (
            self.settings.walking_distances
            or self._fitness
            or not self._world_settings.uses_path_lengths
        ):
            return WorldBatch(self._world_settings, seeds)
        # The sparse reward computes no path lengths, but its worlds track straight distances.
        batch = WorldBatch(make_world_settings(**self.env_settings | {"reward": "sparse"}), seeds)
        for _, worlds in batch.groups:
            worlds.records["shaping"] = SHAPING / worlds.records["carriers"]
            if (tables := worlds.tables) is not None:
                tables["shaping"] = SHAPING / tables["carriers"] / tables.shape[1]
        return batch

    def _get_worlds(self, seeds: Array) -> WorldBatch:
        """Return the worlds of `seeds`, caching those that recur, such as the validation worlds."""
        key = seeds.tobytes()
        with compile_in_parallel(self._world_settings, self.jobs):
            worlds = self._world_cache.pop(key, None) or self._generate_worlds(seeds)
        self._world_cache[key] = worlds
        if len(self._world_cache) > len(self.settings.race) + 2:
            del self._world_cache[next(iter(self._world_cache))]
        return worlds

    def errors(self, teams: Teams, cases: Array) -> Array:
        settings, worlds = self.settings, self._get_worlds(cases)
        # Counting per robot takes time, and only a user's fitness function can read the counts.
        results = worlds.play_teams(
            teams, settings.switch_after, self.jobs, counts_robots=self._fitness is not None
        )
        episodes = to_episodes(*results)
        self.work += int(episodes.ticks.sum())
        if self._fitness is not None:
            return self._fitness(episodes)
        if settings.fitness == "paper":
            return compute_paper_fitness(episodes, self._world_settings.n_robots, settings)
        errors: Array = settings.failure_cost * ~episodes.success - episodes.returns
        return errors

    def policy(self, team: Team) -> Controller:
        switch_after = self.settings.switch_after
        if not self.settings.scheme.counts_clones_once:
            return ProgramPolicy.of_team(team, switch_after)
        keys = [tuple(tree["op"].tobytes() for tree in member.values()) for member in team]
        distinct = dict(zip(keys, team, strict=True))
        roles = [*map([*distinct].index, keys)] if 1 < len(distinct) < len(team) else None
        return ProgramPolicy.of_team([*distinct.values()], switch_after, roles)

    def adopt(self, controller: Controller) -> Team:
        if isinstance(controller, ProgramPolicy):
            if (trees := len(controller.team[0])) != len(self.tree_names):
                raise ValueError(
                    f"{controller.name} has {'two trees' if trees > 1 else 'one tree'} a member, "
                    f"unlike this run; add the setting switching={trees > 1}"
                )
            used = set(controller.as_teams.trees.nodes["op"].tolist())
            if missing_ops := sorted(used - self.primitives.operators.keys()):
                names = [controller.primitives.operators[op].name for op in missing_ops]
                raise ValueError(
                    f"{controller.name} uses primitives that this run lacks; add the setting "
                    f"extra_primitives={','.join([*self.settings.extra_primitives, *names])}"
                )
        return super().adopt(controller)

    def final_teams(self, champion: Team) -> Iterator[Team]:
        if not self.settings.pruning:
            return
        team = [
            {name: simplify_program(t, name) for name, t in member.items()} for member in champion
        ]
        # A rewrite may introduce a primitive that this run lacks, or deepen a sequence.
        if all(
            np.isin(tree["op"], [*self.primitives.operators]).all()
            and measure_depth(tree) <= (self.settings.max_depth or len(tree))
            for member in team
            for tree in member.values()
        ):
            yield team

    def idle_member(self) -> Member:
        return {name: parse_tree("STOP", PRIMITIVES) for name in self.tree_names}


register_entry(
    TRANSPORT,
    TableTransport,
    controller=ProgramPolicy,
    keywords=KEYWORDS,
    episodes=1000,
    merge_keywords=merge_keywords,
)
