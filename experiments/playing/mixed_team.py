"""A team in which each robot has its own policy."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...gp_agents import Policy
from ...gp_agents.control.playing.policy_player import make_actor
from ...gp_agents.observations import get_first_array, is_by_agent, map_arrays, sort_agents
from ...gp_agents.policy import start_policy_episode
from ...render.outline import Trace


class MixedTeam(Policy):
    """Passes each member only its own robot's observation and info, unless it is privileged."""

    @property
    def receives_world_seed(self) -> bool:
        """True, since `start_episode` hashes the seed for each member that needs it."""
        return True

    def __init__(self, members: Sequence[Policy]) -> None:
        if not members:
            raise ValueError("a team needs a policy for each robot, but the list is empty")
        if any(isinstance(member, MixedTeam) for member in members):
            raise ValueError("a team needs one policy for each robot, not nested lists")
        self.members, self.agents_per_env = list(members), len(members)
        counts = [(name, len([*group])) for name, group in groupby(m.name for m in members)]
        self.name = " + ".join(name if n == 1 else f"{n} x {name}" for name, n in counts)
        self.privileged = any(member.privileged for member in members)
        self.batched = all(member.batched for member in members)
        self.reset()

    def reset(self, seed: Any = None, env: Any = None) -> None:
        super().reset(seed, env)
        self._agents: list[Any] | None = None
        for member in self.members:
            member.reset(seed=seed, **({} if env is None else {"env": env}))
        self._assign_robots()

    def start_episode(self, env: Any, seed: Any) -> None:
        self._require_size(len(env.possible_agents))
        super().reset(seed)
        self._agents = list(env.possible_agents)
        for member in self.members:
            start_policy_episode(member, env, seed)
        self._assign_robots()

    def with_tracing(self, traces: dict[int, Trace]) -> Policy:
        return MixedTeam([member.with_tracing(traces) for member in self.members])

    def _assign_robots(self) -> None:
        for robot_id, member in enumerate(self.members):
            if not member.privileged:
                member.act_only_for(robot_id, len(self.members))

    def _require_size(self, n_robots: int) -> None:
        if len(self.members) != n_robots:
            raise ValueError(
                f"the team [{self.name}] has {len(self.members)} policies, "
                f"but there are {n_robots} robots; pass one for each"
            )

    def __call__(self, observations: Any, episode_start: Any = None, infos: Any = None) -> Any:
        if is_by_agent(observations):
            return self._act_by_agent(observations, infos)
        blocks = observations.values() if isinstance(observations, Mapping) else [observations]
        robot_axis = min(np.ndim(block) for block in blocks) - 2
        self._require_size(get_first_array(observations).shape[robot_axis])
        columns, all_envs = [], (slice(None),) * robot_axis
        for robot_id, member in enumerate(self.members):
            select_robot = itemgetter((*all_envs, slice(robot_id, robot_id + 1)))
            if member.privileged:
                columns.append(select_robot(member(observations, episode_start)))
            else:
                columns.append(member(map_arrays(select_robot, observations), episode_start))
        return np.concatenate(columns, axis=robot_axis)

    def _act_by_agent(self, observations: Mapping[Any, Any], infos: Any) -> dict[Any, Any]:
        if self._agents is None:
            self._require_size(len(observations))
            self._agents = sort_agents(observations)
        actions = {}
        for agent, member in zip(self._agents, self.members, strict=True):
            if agent not in observations:
                continue
            visible = observations if member.privileged else {agent: observations[agent]}
            visible_infos = infos and {name: infos.get(name) for name in visible}
            member_actions = make_actor(member)(visible, visible_infos)
            if not isinstance(member_actions, Mapping) or agent not in member_actions:
                raise ValueError(
                    f"the policy {member.name!r} must return a dict with the action of {agent}, "
                    f"not {member_actions!r}"
                )
            actions[agent] = member_actions[agent]
        return actions

    def act(self, observations: Array) -> Any:
        return self(observations)


def list_members(*policies: Policy) -> list[Policy]:
    """Return `policies`, with each mixed team replaced by its members."""
    teams = (policy.members if isinstance(policy, MixedTeam) else [policy] for policy in policies)
    return [member for team in teams for member in team]
