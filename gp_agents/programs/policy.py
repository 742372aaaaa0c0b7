"""Robot programs as a policy for the standard loops."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, lru_cache, partial
from typing import Annotated, Any, Self

import msgspec
import numpy as np

from ...core.arrays import Array
from ...core.validation import require_integer
from ...envs.transport.observation import OBSERVATION_SIZE
from ...envs.transport.records import UNLIMITED_RANGE
from ...envs.transport.settings import MAX_CYCLES, MAX_ROBOTS, WorldSettings, make_world_settings
from ...render.outline import Outline, Trace
from ..controller import Controller
from ..controller_file import ControllerFile, parse_team
from ..genome.syntax import UnknownPrimitiveError
from ..genome.teams import Teams
from ..genome.trees import Forest, Primitives, Team, Tree
from .custom import raise_if_failed, register_primitive
from .jump_table import JumpTable
from .language.state import NEVER, PROGRAM_STATE
from .observation_blocks import ObservationBlocks, infer_observation_blocks
from .primitives import (
    BY_OP,
    ONE_TREE,
    PHASES,
    PRIMITIVES,
    Kind,
    get_primitive_kind,
    get_registered_primitives,
)
from .simplify import simplify_program
from .stepping import DECODED, start_programs, step_programs
from .trace import build_trace

_NO_LOG = np.zeros(0, np.int64)


class _Header(msgspec.Struct):
    switch_after: Annotated[int, msgspec.Meta(ge=0, le=MAX_CYCLES)] | None = None
    roles: list[int] | None = None


def check_member_count(member_count: int, n_robots: int) -> None:
    if member_count not in (1, n_robots):
        raise ValueError(
            f"the team has {member_count} members; for {n_robots} robots it needs 1 or {n_robots}"
        )


def _validate_roles(roles: Sequence[int], member_count: int) -> tuple[int, ...]:
    require_integer("the number of roles", len(roles), 1, MAX_ROBOTS)
    indices = tuple(require_integer("each of the roles", r, 0, member_count - 1) for r in roles)
    for member in set(range(member_count)) - set(indices):
        raise ValueError(f"no robot has the role {member}; roles index the members from 0")
    return indices


def _copy_program(tree: Tree) -> Tree:
    """Return a copy of `tree`, whose opcodes the kernels use as indices without bounds checks."""
    for op, arity in set(tree[["op", "arity"]].tolist()):
        if op not in BY_OP or BY_OP[op].arity != arity:
            raise ValueError(f"opcode {op} with {arity} children is not a robot primitive")
    return tree.copy()


@lru_cache(maxsize=16)
def _parse_settings(keywords_json: str) -> WorldSettings:
    return make_world_settings(**json.loads(keywords_json))


def _allocate_decoded(blocks: ObservationBlocks) -> Array:
    """Return the record into which `step_programs` decodes observations with `blocks`."""
    decoded = np.zeros(1, DECODED)
    world = decoded["world"]
    world[[*blocks._fields]], world["sensor_range"] = tuple(blocks), UNLIMITED_RANGE
    return decoded


TRANSPORT = "transport"
"""The name of the task in the registry."""


class ProgramPolicy(Controller):
    """A team of robot programs: one that all robots share, one for each robot, or one per role.

    Args:
        members: For each member, a dict with a `homing` and a `herding` tree as text, or with
            one `tree` for both phases.
        switch_after: The tick at which a robot switches to `herding` even if the table has not
            been lifted.
        roles: For each robot, the index of the member that it runs, as in `[0, 1, 1, 1]`.

    Raises:
        TypeError: If `members` is not a list of dicts.
        ValueError: If a tree cannot be parsed, or `switch_after` or `roles` is out of range.
    """

    task = "table-transport"
    primitives = PRIMITIVES
    _is_builtin = True

    def __init__(
        self,
        members: Sequence[Mapping[str, Any]],
        switch_after: int | None = None,
        roles: Sequence[int] | None = None,
    ) -> None:
        if not members or not all(isinstance(member, Mapping) for member in members):
            raise TypeError("members must be a list of one or more dicts of trees as text")
        if switch_after is not None:
            switch_after = require_integer("switch_after", switch_after, 0, MAX_CYCLES)
        self.roles = _validate_roles(roles, len(members)) if roles is not None else None
        self.switch_after, self.agents_per_env = switch_after, len(self.roles or members)
        self.primitives = get_registered_primitives()
        names = ONE_TREE if "tree" in members[0] else PHASES
        self.team = self._read_team(members, names)
        forest, member_indices = (
            Forest.from_teams([self.team], names),
            self.roles or range(len(members)),
        )
        self.as_teams = Teams(
            forest, len(names), np.array([member_indices]), counts_clones_once=True
        )
        self._table = JumpTable.from_teams(self.as_teams)
        self._states = np.empty((0, 0), PROGRAM_STATE)
        self._traces: dict[int, Trace] | None = None
        self._batch_shape: tuple[int, ...] = ()  # of the observations; empty until the first `act`
        self._blocks = ObservationBlocks()
        self._decoded = _allocate_decoded(self._blocks)

    def _read_team(self, members: Sequence[Mapping[str, Any]], names: Sequence[str]) -> Team:
        """Return the trees `names` of `members`, which hold text or, from `of_team`, arrays."""
        if all(isinstance(member.get(name), np.ndarray) for member in members for name in names):
            return [{name: _copy_program(member[name]) for name in names} for member in members]
        try:
            return parse_team([dict(member) for member in members], self.primitives, names)
        except UnknownPrimitiveError as error:
            hint = "define a custom primitive with @robot_primitive before loading"
            raise UnknownPrimitiveError(f"{error} ({hint})") from None

    def get_custom_primitives(self) -> list[dict[str, Any]]:
        rows = [BY_OP[op] for op in np.unique(self.as_teams.trees.nodes["op"]).tolist()]
        custom = [row for row in rows if row.function]
        return [{"name": p.name, "kind": str(p.kind), "function": p.function} for p in custom]

    @classmethod
    def register_custom_primitive(cls, definition: dict[str, Any]) -> None:
        register_primitive(definition["name"], Kind(definition["kind"]), definition["function"])

    @classmethod
    def of_team(
        cls, team: Team, switch_after: int | None = None, roles: Sequence[int] | None = None
    ) -> Self:
        """Make the policy for trees as evolution holds them.

        Args:
            team: For each member, a dict of its trees as arrays of nodes.
            switch_after: As for the constructor.
            roles: As for the constructor.

        Returns:
            The policy, which holds copies of the trees.

        Raises:
            ValueError: If a tree has a node that is not a robot primitive.
        """
        return cls(team, switch_after) if roles is None else cls(team, switch_after, roles)

    @classmethod
    def from_file(cls, file: ControllerFile) -> Self:
        header = file.parse_header(_Header)
        roles = () if header.roles is None else (header.roles,)
        return cls(file.members, header.switch_after, *roles)

    def options(self) -> dict[str, Any]:
        options = {"switch_after": self.switch_after, "roles": self.roles}
        return {key: value for key, value in options.items() if value is not None}

    def convert_team(self, primitives: Primitives, names: Sequence[str]) -> Team:
        team = super().convert_team(primitives, names)
        return [team[member] for member in self.as_teams.members[0]]

    def describe_member(self, index: int) -> str:
        roles = self.roles or range(len(self.team))
        robots = [str(robot) for robot, role in enumerate(roles) if role == index]
        return f"robot{'s' * (len(robots) > 1)} {' '.join(robots)}" if robots else "no robot"

    def list_node_kinds(self, labels: list[str]) -> list[str]:
        return [str(get_primitive_kind(label)) for label in labels]

    def simplified(self) -> Self:
        team = [{name: simplify_program(tree, name) for name, tree in m.items()} for m in self.team]
        simplified = self.of_team(team, self.switch_after, self.roles)
        simplified.name, simplified.evolved_on = self.name, self.evolved_on
        return simplified

    @property
    def transport_keywords(self) -> dict[str, Any]:
        """The env keywords that it evolved with; empty unless its task was `transport`."""
        spec = self.evolved_on
        return spec.settings if spec and spec.task == TRANSPORT else {}

    def check_robot_count(self, n_robots: int) -> None:
        """Check that the team has a program for each robot.

        Args:
            n_robots: The number of robots in the env.

        Raises:
            ValueError: If the team is for another number of robots.
        """
        check_member_count(self.as_teams.members.shape[1], n_robots)

    def begin(self, envs: Array, seeds: Array, shape: tuple[int, ...]) -> None:
        if len(shape) != 3 or shape[2] < OBSERVATION_SIZE:
            raise ValueError(f"a robot's observation has shape (32,) or longer, not {shape[2:]}")
        self.check_robot_count(self.n_robots)
        if len(envs) == shape[0]:
            self._states, self._batch_shape = np.zeros(shape[:2], PROGRAM_STATE), ()
        else:
            self._states[envs] = np.zeros(1, PROGRAM_STATE)
        self._start_programs(envs, seeds)

    def _start_programs(self, envs: Array, seeds: Array) -> None:
        switch_after = NEVER if self.switch_after is None else self.switch_after
        trees = self._table.tree_starts[0]
        start_programs(self._states, envs, seeds, self.robot_numbers, trees, switch_after)

    def _restart_agents(self, mask: Array, seeds: Array) -> None:
        previous, self._states = self._states, np.zeros(mask.shape, PROGRAM_STATE)
        self._start_programs(np.arange(len(mask)), seeds)
        self._states[~mask] = previous[~mask]

    def act(self, observations: Array) -> Array:
        observations = np.ascontiguousarray(observations, np.float32)
        if observations.shape != self._batch_shape:
            self._configure_blocks(observations)
        if self._traces is not None:
            for column, robot in enumerate(self.robot_numbers.tolist()):
                self._traces[robot] = self._trace_robot(column, observations)
        moves = self._run_tick(self._table, self._states, observations)
        return np.stack([moves, self._states["signal"]], axis=2) if self._blocks.signals else moves

    def _configure_blocks(self, observations: Array) -> None:
        """Set the scratch world's options from the first `observations` of an episode."""
        if self._batch_shape or observations.shape[:-1] != self._states.shape:
            raise ValueError(f"no episode has begun for observations of shape {observations.shape}")
        recorded = None
        if observations.shape[-1] > OBSERVATION_SIZE and not self.world_settings:
            recorded = _parse_settings(json.dumps(self.transport_keywords))
        blocks = infer_observation_blocks(observations, self.world_settings, recorded)
        if blocks != self._blocks:
            self._blocks, self._decoded = blocks, _allocate_decoded(blocks)
        self._batch_shape = observations.shape

    def _run_tick(
        self, table: JumpTable, states: Array, observations: Array, log: Array = _NO_LOG
    ) -> Array:
        moves = np.empty(states.shape, np.int64)
        if not step_programs(*table.arrays, states, observations, self._decoded, log, moves):
            raise_if_failed(table.arguments)
            raise ValueError("an observation holds NaN or a value outside [-1, 1]")
        return moves

    def with_tracing(self, traces: dict[int, Trace]) -> Self:
        if type(self) is not ProgramPolicy:  # a subclass may act by more than its trees
            return self
        policy = self.simplified()
        policy._traces = traces
        return policy

    @cached_property
    def _get_outline(self) -> Callable[[int, str], Outline]:
        return cache(self.make_outline)

    @cached_property
    def _stepwise(self) -> JumpTable:
        return JumpTable.from_teams(self.as_teams, stepwise=True)

    def _trace_robot(self, column: int, observations: Array) -> Trace:
        """Run the tick of the robot in `column` on a copy of its state, one node at a time."""
        state = self._states[:1, column : column + 1].copy()
        log = np.zeros(2 * len(self._table.jumps) + 1, np.int64)  # a tick reads a row at most twice
        self._run_tick(self._stepwise, state, observations[:1, column : column + 1].copy(), log)
        member_indices = self.as_teams.members[0]
        member = int(member_indices[self.robot_numbers[column] % len(member_indices)])
        rows = self._table.rows[self.as_teams.trees.starts[member * self.as_teams.width] :]
        get_outline = partial(self._get_outline, member)
        return build_trace(get_outline, self.team[member], state[0, 0], rows, log[1 : log[0] + 1])
