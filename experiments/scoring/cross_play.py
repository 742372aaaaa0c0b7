"""Cross-play: scores a policy as one robot among teammates that it was not trained with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.validation import require_choice
from ...envs.transport.settings import make_world_settings
from ...gp_agents import Policy, TableTransport
from ...gp_agents.control.playing.policy_player import Wrap
from ...gp_agents.programs.policy import TRANSPORT
from ...gp_agents.storage.loading import BUILTIN_PREFIX, list_partner_names
from ..playing.lookup import as_policies, as_policy, make_task_for_policy, resolve_shared_task
from ..playing.mixed_team import MixedTeam
from ..playing.transport_envs import (
    TeammatesVectorWrapper,
    TeammatesWrapper,
    require_wrappers_supported,
)
from .evaluation import Evaluation, format_episode_count, get_score_format, serialize_estimates
from .protocol import evaluate, get_policy_type, select_seeds
from .statistics import Estimate, estimate_mean
from .tables import Table
from .transport_scores import describe_worlds

_HELD_OUT, _ITSELF, _ALL_ROLES = "held-out", "itself", "all"
_NOTE = (
    "One robot follows the row's policy, and all the others follow the column's.\n"
    "The gain is the paired difference from a robot that never moves or signals."
)
Gains = dict[str, dict[str, Estimate]]
"""By role and score name."""


@dataclass(frozen=True, repr=False)
class CrossPlay:
    """The scores of each policy beside each kind of teammate, as `cross_play` returns them.

    Attributes:
        results: `results[policy][kind]` is an `Evaluation`. The kind `itself` comes first.
        gains: `gains[policy][kind][role][score]` is the paired difference from an idle robot, for
            every kind but `itself`. The role `all` covers all worlds; on a level with scouts,
            `scout` and `non-scout` cover those in which the tested robot has that role.
    """

    results: dict[str, dict[str, Evaluation]]
    gains: dict[str, dict[str, Gains]] = field(default_factory=dict)

    def table(self, score: str = "efficiency") -> Table:
        """Tabulate one score, with a column for each kind of teammate.

        Args:
            score: A key of `Evaluation.episodes`, such as `efficiency`, `success` or `ticks`.

        Returns:
            A table with a row for each policy, then a row for each policy's gain in each role.

        Raises:
            ValueError: `score` is unknown.
        """
        kinds = next(iter(self.results.values()))
        first = next(iter(kinds.values()))
        _, heading, spec = get_score_format(require_choice("score", score, first.estimate_means()))
        rows = [
            [name, *(result.estimate_means()[score].text(spec) for result in row.values())]
            for name, row in self.results.items()
        ]
        for name, row in self.gains.items():
            for role in dict.fromkeys(role for gains in row.values() for role in gains):
                label = f"{name}: gain" + f" as {role}" * (role != _ALL_ROLES)
                cells = [row.get(kind, {}).get(role) for kind in kinds]
                rows.append([label, *(c[score].text("+z" + spec) if c else "" for c in cells)])
        title = (
            f"{first.level_label}: {heading} in {format_episode_count(first)}, with 95 % intervals"
        )
        return Table(title, ["beside", *kinds], rows, _NOTE)

    def summary(self) -> list[dict[str, Any]]:
        """Convert the results to JSON values.

        Returns:
            Each cell's `Evaluation.summary()`, plus its kind of teammate as `partners`, and its
            gains over an idle robot, by role, as `gain`.
        """
        summaries = []
        for name, row in self.results.items():
            for kind, result in row.items():
                gains = self.gains.get(name, {}).get(kind, {})
                gain = {role: serialize_estimates(scores) for role, scores in gains.items()}
                summaries.append(result.summary() | {"partners": kind, "gain": gain})
        return summaries

    def __repr__(self) -> str:
        kinds = ", ".join(next(iter(self.results.values())))
        return f"<CrossPlay of {', '.join(self.results)} beside {kinds}>"


class _IdlePolicy(Policy):
    name = "idle"

    def act(self, observations: Array) -> Array:
        return np.zeros(observations.shape[:2], np.int64)


def cross_play(
    policies: Any,
    partners: Any = None,
    *,
    episodes: int | None = None,
    seeds: Any = None,
    deterministic: bool = False,
    wrap: Wrap = None,
    wrap_vector: Wrap = None,
    **env_settings: Any,
) -> CrossPlay:
    """Score each policy as one robot, beside each kind of teammate and beside copies of itself.

    From world to world, the policy controls each robot in turn.

    Args:
        policies: A list of policies as `evaluate` accepts them, or a dict of them by name.
        partners: The kinds of teammate, as a list or a dict by name. A kind is a policy, a list of
            policies that alternate between worlds, or `held-out` for the level's bundled partners.
            The default is `held-out` where the level has them, `expert` and `scripted`. The
            expert cannot be a teammate on a list of levels whose spaces differ.
        episodes: The number of test seeds to play; 1,000 by default.
        seeds: Seeds to play instead of the test seeds.
        deterministic: Passed to `predict`.
        wrap: A function that wraps the PettingZoo env, for the tested policies only.
        wrap_vector: A function that wraps the vector env, for the tested policies only.
        **env_settings: The env's keywords.

    Returns:
        The result of each pairing, and its gain over an idle robot.

    Raises:
        ValueError: A list is empty, the policies evolved on different settings and `level` is not
            given, or `evaluate` rejects a team.
    """
    sources = _index_by_name(policies)
    tested = as_policies([*sources.values()])
    # As members of one team, they must agree on the settings that `env_settings` leaves open.
    task = make_task_for_policy(
        MixedTeam(tested), resolve_shared_task(tested, TRANSPORT), env_settings
    )
    assert isinstance(task, TableTransport)
    level = str(task.env_settings["level"])
    match = _Match(task, select_seeds(episodes, seeds, task), deterministic)
    if partners is None:
        partners = [_HELD_OUT] * bool(list_partner_names(level))
        partners += [BUILTIN_PREFIX + "expert"] * (not match.settings.is_padded)
        partners += [BUILTIN_PREFIX + "scripted"]
    kinds = {name: _list_teammates(kind, level) for name, kind in _index_by_name(partners).items()}
    result = CrossPlay({}, {name: {} for name in sources})
    options: dict[str, Any] = {"deterministic": deterministic, "seeds": match.seeds}
    for name, source in sources.items():
        team = [source] * match.settings.n_robots
        self_play = evaluate(team, task, name=name, wrap=wrap, wrap_vector=wrap_vector, **options)
        result.results[name] = {_ITSELF: self_play}
    for kind, teammates in kinds.items():
        idle, roles = match.play(_IdlePolicy(), teammates), match.find_roles(len(teammates))
        for name, source in sources.items():
            cell = match.play(source, teammates, wrap, wrap_vector)
            result.results[name][kind] = replace(cell, policy=name)
            result.gains[name][kind] = {
                role: _estimate_gains(cell, idle, mask) for role, mask in roles.items()
            }
    return result


def _index_by_name(sources: Any) -> dict[str, Any]:
    if not isinstance(sources, Mapping | list | tuple):
        sources = [sources]
    if not sources:
        raise ValueError("cross-play needs at least one policy and one kind of teammate")
    if isinstance(sources, Mapping):
        return dict(sources)
    named: dict[str, Any] = {}
    for source in sources:
        name = source if isinstance(source, str) else as_policy(source).name
        name = name.removeprefix(BUILTIN_PREFIX)
        named[f"{name} ({len(named) + 1})" if name in named else name] = source
    return named


def _list_teammates(kind: Any, level: str) -> Sequence[Any]:
    if isinstance(kind, str) and kind == _HELD_OUT:
        if not (names := list_partner_names(level)):
            raise ValueError(f"there are no held-out partners for the level {level}")
        return [BUILTIN_PREFIX + name for name in names]
    if isinstance(kind, list | tuple) and not kind:
        raise ValueError("a kind of teammate needs at least one policy")
    return kind if isinstance(kind, list | tuple) else [kind]


def _estimate_gains(result: Evaluation, idle: Evaluation, mask: Array) -> dict[str, Estimate]:
    return {
        name: estimate_mean(result.episodes[name][mask].astype(float) - idle.episodes[name][mask])
        for name in result.estimate_means()
    }


class _Match:
    """The worlds of a cross-play, assigned in rotation to the pairs of a robot and a teammate."""

    def __init__(self, task: TableTransport, seeds: Array, deterministic: bool) -> None:
        self._task, self.seeds, self._deterministic = task, seeds, deterministic
        self.settings = make_world_settings(**task.env_settings)
        self._worlds = describe_worlds(self.settings, seeds)

    def _assign_worlds(self, teammate_count: int) -> tuple[Array, Array]:
        """Return each world's tested robot and teammate index. Team sizes may differ in a list."""
        rounds, teammate_indices = np.divmod(np.arange(len(self.seeds)), teammate_count)
        return rounds % self._worlds["robot_count"], teammate_indices

    def find_roles(self, teammate_count: int) -> dict[str, Array]:
        """Return, for each role, a mask of the worlds in which the tested robot has it."""
        robot_ids, _ = self._assign_worlds(teammate_count)
        is_scout = self._worlds["scouts"][np.arange(len(robot_ids)), robot_ids].astype(np.bool_)
        has_scouts = np.array([variant.scouts is not None for variant in self.settings.variants])
        has_role = has_scouts[self._worlds["entry"]]
        roles = {"scout": has_role & is_scout, "non-scout": has_role & ~is_scout}
        return {_ALL_ROLES: np.ones_like(has_role)} | (
            roles if all(map(any, roles.values())) else {}
        )

    def play(
        self, policy: Any, teammates: Sequence[Any], wrap: Wrap = None, wrap_vector: Wrap = None
    ) -> Evaluation:
        """Evaluate each pair on its worlds, and merge the results in the order of `seeds`."""
        pairs = np.column_stack(self._assign_worlds(len(teammates)))
        parts: list[Evaluation] = []
        episodes: dict[str, Array] = {}
        for robot_id, index in np.unique(pairs, axis=0).tolist():
            mask, teammate = (pairs == (robot_id, index)).all(axis=1), teammates[index]
            parts.append(self._play_pair(policy, robot_id, teammate, mask, wrap, wrap_vector))
            for name, values in parts[-1].episodes.items():
                episodes.setdefault(name, np.empty(len(self.seeds), values.dtype))[mask] = values
        privileged = any(part.privileged for part in parts)
        return replace(parts[0], seeds=self.seeds, episodes=episodes, privileged=privileged)

    def _play_pair(
        self,
        policy: Any,
        robot_id: int,
        teammate: Any,
        mask: Array,
        wrap: Wrap,
        wrap_vector: Wrap,
    ) -> Evaluation:
        sources = [teammate] * self.settings.n_robots
        sources[robot_id] = policy
        members = as_policies(sources, self._deterministic)
        team, tested = MixedTeam(members), members[robot_id]
        require_wrappers_supported(team, wrap, wrap_vector)
        options: dict[str, Any] = {
            "seeds": self.seeds[mask],
            "deterministic": self._deterministic,
        }
        playing = team
        if wrap or wrap_vector:
            # The teammates act beneath the wrappers. Idle placeholders fill the other positions.
            playing = MixedTeam([m if m is tested else _IdlePolicy() for m in members])
            others = MixedTeam([_IdlePolicy() if m is tested else m for m in members])
            if wrap:
                options["wrap"] = lambda env: wrap(TeammatesWrapper(env, others, robot_id))
            if wrap_vector:
                options["wrap_vector"] = lambda env: wrap_vector(
                    TeammatesVectorWrapper(env, others, robot_id)
                )
        result = evaluate(playing, self._task, **options)
        privileged = result.privileged or team.privileged
        return replace(result, privileged=privileged, policy_type=get_policy_type(tested))
