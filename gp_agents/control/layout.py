"""Which trees of a team run for which agent and phase, and how they give actions."""

import bisect
import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from ...core.arrays import Array
from ..evolution.setting_groups import NonNegativeInteger
from ..expressions.custom import explain_unknown_primitives
from ..expressions.evaluator import evaluate_pairs
from ..expressions.functions import make_expression_primitives
from ..genome.syntax import parse_tree
from ..genome.trees import Forest
from .formats import MASK_KEYS, find_mask
from .spaces.base import (
    MAX_INPUTS,
    MAX_OUTPUTS,
    ActionDecoder,
    ObservationEncoder,
    build_codec,
    require_size,
)
from .spaces.names import list_input_names, list_tree_names
from .spaces.one_hot import list_flat_offsets, make_flat_encoder
from .spaces.ordered import to_ordered

MAX_STEPS = 10_000
"""The default number of steps after which evolution cuts an episode off."""
Sharing = Literal["shared", "each"]
Combination = Literal["median", "mean"]
InputStyle = Literal["flat", "named"]
MemorySize = Annotated[int, msgspec.Meta(ge=0, le=MAX_OUTPUTS)]
Evaluate = Callable[[Array, Array], Array]
"""From tree indices and inputs, each with a row per agent, to those trees' outputs."""


class AgentSpaces(msgspec.Struct, forbid_unknown_fields=True):
    """The spaces of one or more agents."""

    names: Annotated[list[str | int], msgspec.Meta(min_length=1)]
    observation: dict[str, Any]
    action: dict[str, Any]


class PhaseTest(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    name: str
    until: str | None = None


class Header(msgspec.Struct, kw_only=True):
    """The top-level keys of a controller file whose task is "env"."""

    env: str | None = None
    env_settings: dict[str, Any] = {}
    max_steps: NonNegativeInteger = MAX_STEPS
    sharing: Sharing = "shared"
    cooperation: Combination = "median"
    masks_in_info: bool = False
    inputs: InputStyle = "flat"
    input_names: list[str] = []
    action_names: list[str] = []
    phases: list[PhaseTest] = []
    agents: Annotated[list[AgentSpaces], msgspec.Meta(min_length=1)]
    memory: MemorySize = 0
    ordered: bool = False


@dataclass(eq=False)
class Batch:
    """The state of the agents of several envs. Each array is indexed by env, then by agent."""

    inputs: Array
    """The observation's inputs, padded with zeros to the widest agent's, then the memory."""
    masks: Array | None
    phases: Array
    acting: Array
    """False before an agent joins, and after it leaves."""
    trees: Array
    """Tree indices, by env, agent, phase, member and output."""

    def select(self, envs: Sequence[int]) -> "Batch":
        """Return a copy of the rows `envs`."""
        rows = np.array(envs, np.int64)
        arrays: Any = [
            array if array is None else array.take(rows, 0) for array in vars(self).values()
        ]
        return Batch(*arrays)


class TeamLayout:
    """All that follows from a header: the inputs, the trees of a member, and their meaning."""

    def __init__(self, header: Header) -> None:
        self.header, groups = header, header.agents
        _validate_phases(header.phases)
        # Agents with different observation spaces share trees, so their inputs go by flat index.
        is_named = header.inputs == "named" and all(
            group.observation == groups[0].observation for group in groups
        )
        self.agents = [name for group in groups for name in group.names]
        self.agent_indices = {name: index for index, name in enumerate(self.agents)}
        self.encoders: list[ObservationEncoder] = []
        self.decoders: list[ActionDecoder] = []
        for group in groups:
            encoder = build_codec(group.observation, is_action=False)
            decoder = build_codec(group.action, is_action=True)
            if header.ordered:
                require_size("options", decoder.mask_size or 1, MAX_INPUTS)
                decoder = build_codec(to_ordered(group.action), is_action=True)
            require_size("inputs", encoder.size, MAX_INPUTS)
            require_size("trees", decoder.n_outputs, MAX_OUTPUTS)
            encoder = encoder if is_named else make_flat_encoder(encoder)
            self.encoders += [encoder] * len(group.names)
            self.decoders += [decoder] * len(group.names)
        self._mask_size = max(decoder.mask_size for decoder in self.decoders)

        self.widest_encoder = encoder = max(self.encoders, key=lambda encoder: encoder.size)
        """The encoder with the most inputs."""
        names = list_input_names(encoder) if is_named else [f"x{i}" for i in range(encoder.size)]
        names = _validate_names("input_names", header.input_names) or names
        if len(names) != encoder.size:
            raise ValueError(f"the env needs {encoder.size} input_names, not {len(names)}")
        memory_names = [f"m{i}" for i in range(header.memory)]
        self.inputs = _append_memory_names("input", names, memory_names)
        self.input_ranges = encoder.value_ranges + [None] * header.memory
        """The possible values of each discrete input; None for a continuous one."""
        self.primitives = make_expression_primitives(None, self.inputs)
        self.memory_columns = slice(encoder.size, None)
        bounds = {"low": [-np.inf] * header.memory, "high": [np.inf] * header.memory}
        self.memory_decoder = build_codec({"type": "Box", **bounds, "dtype": "float64"}, True)

        decoder = max(self.decoders, key=lambda decoder: decoder.n_outputs)
        self.action_tree_count = decoder.n_outputs
        names = [f"out{i}" for i in range(decoder.n_outputs)]
        if header.action_names or all(group.action == groups[0].action for group in groups):
            names = list_tree_names(decoder, _validate_names("action_names", header.action_names))
        self.outputs = _append_memory_names("tree", names, [f"next_{m}" for m in memory_names])
        self.n_outputs, self.n_phases = len(self.outputs), max(1, len(header.phases))
        self.tree_names = self.prefix_phase_names(self.outputs)
        conditions = [self.translate_flat_inputs(phase.until or "") for phase in header.phases[:-1]]
        with explain_unknown_primitives():
            self.phase_tests = [parse_tree(condition, self.primitives) for condition in conditions]

    @property
    def has_masks(self) -> bool:
        """Whether the env has action masks, in its infos or in its observations."""
        keys = [key for encoder in self.encoders for key in encoder.keys]
        return self.header.masks_in_info or any(key in MASK_KEYS for key in keys)

    @property
    def is_stateful(self) -> bool:
        """Whether a step depends on the earlier steps of its episode."""
        return bool(self.phase_tests or self.header.memory)

    def prefix_phase_names(self, outputs: Sequence[str]) -> list[str]:
        """Return the name of the tree for each phase and each of `outputs`."""
        prefixes = [f"{phase.name}_" for phase in self.header.phases] or [""]
        return [prefix + output for prefix in prefixes for output in outputs]

    def translate_flat_inputs(self, text: str) -> str:
        """Replace `x3` (index 3 of `spaces.flatten`) and the like in `text` by these inputs."""
        offsets, ranges = list_flat_offsets(self.widest_encoder), self.widest_encoder.value_ranges
        known_names = set(self.inputs)

        def translate_token(token: re.Match[str]) -> str:
            if token[0] in known_names or not re.fullmatch(r"[xX]\d{1,9}", token[0]):
                return token[0]
            index = bisect.bisect_right(offsets, flat_index := int(token[0][1:])) - 1
            name, offset = json.dumps(self.inputs[index]), flat_index - offsets[index]
            if (values := ranges[index]) and offset < len(values):
                return f"(== {name} {values[offset]})"
            return token[0] if offset else name

        return re.sub(r'"(?:[^"\\]|\\.)*+"|[^\s()]+', translate_token, text)

    @cached_property
    def _test_forest(self) -> Forest:
        """A test for each phase. The last phase's is never positive."""
        return Forest.from_trees([*self.phase_tests, parse_tree("0", self.primitives)])

    def validate_member_count(self, member_count: int) -> None:
        if self.header.sharing == "each" and member_count != len(self.agents):
            raise ValueError(
                f"{len(self.agents)} agents need a member each; there are {member_count}"
            )

    def arrange_trees_by_agent(self, tree_indices: Array) -> Array:
        """Rearrange `tree_indices`, by team, member and tree, as in `Batch.trees`."""
        by_phase = tree_indices.reshape(*tree_indices.shape[:2], self.n_phases, self.n_outputs)
        if self.header.sharing == "each":
            return by_phase[:, :, :, None]
        return by_phase.swapaxes(1, 2)[:, None].repeat(len(self.agents), axis=1)

    def make_batch(self, trees: Array, *, masked: bool) -> Batch:
        """Return a batch at the start of an episode, with an env for each row of `trees`."""
        shape, mask_size = trees.shape[:2], self._mask_size * masked
        return Batch(
            inputs=np.zeros((*shape, len(self.inputs))),
            masks=np.ones((*shape, mask_size), np.bool_) if mask_size else None,
            phases=np.zeros(shape, np.int64),
            acting=np.ones(shape, np.bool_),
            trees=trees,
        )

    def observe(
        self, batch: Batch, envs: Any, agent: int, observations: Sequence[Any], infos: Iterable[Any]
    ) -> None:
        """Store one agent's inputs and masks in the rows `envs` of `batch`."""
        encoder, decoder = self.encoders[agent], self.decoders[agent]
        batch.inputs[envs, agent, : encoder.size] = encoder.encode(observations)
        if batch.masks is not None and (size := decoder.mask_size):
            batch.masks[envs, agent, :size] = [
                decoder.flatten_mask(find_mask(observation, info, size))
                for observation, info in zip(observations, infos, strict=True)
            ]

    def observe_agents(
        self, batch: Batch, envs: Any, observations: Sequence[Any], infos: Sequence[Any]
    ) -> None:
        """As `observe`, from a dict by agent for each env. Absent agents keep their inputs."""
        rows = np.arange(len(batch.trees))[envs]
        for index, agent in enumerate(self.agents):
            if present := [i for i, by_agent in enumerate(observations) if agent in by_agent]:
                agent_rows = envs if len(present) == len(rows) else rows[present]
                agent_observations = [observations[i][agent] for i in present]
                agent_infos = (infos[i].get(agent) for i in present)
                self.observe(batch, agent_rows, index, agent_observations, agent_infos)

    def run_trees(self, evaluate: Evaluate, batch: Batch) -> Array:
        """Advance `batch.phases`, then return the outputs by env, agent, member and tree."""
        inputs, trees = batch.inputs.reshape(-1, len(self.inputs)), batch.trees
        rows = trees.reshape(len(inputs), self.n_phases, -1)
        if self.phase_tests:
            phases, acting = batch.phases.reshape(-1, 1), batch.acting.reshape(-1, 1)
            for _ in self.phase_tests:
                phases += acting & (evaluate_pairs(self._test_forest, phases, inputs) > 0)
            rows = np.take_along_axis(rows, phases[:, None], axis=1)
        return evaluate(rows[:, 0], inputs).reshape(*trees.shape[:2], *trees.shape[3:])

    def decode(self, outputs: Array, masks: Array | None) -> list[Array]:
        """Return, for each agent, the numbers of its action in each env."""
        cooperation = self.header.cooperation
        return [
            decoder.decode(outputs[:, i], cooperation, None if masks is None else masks[:, i])
            for i, decoder in enumerate(self.decoders)
        ]

    def compute_memory(self, batch: Batch, outputs: Array) -> Array:
        """Return the next step's memory inputs. An agent that does not act keeps its values."""
        rows = outputs.reshape(-1, *outputs.shape[2:])[:, :, self.action_tree_count :]
        values = self.memory_decoder.decode(rows, self.header.cooperation, None)
        current = batch.inputs[..., self.memory_columns]
        return np.where(batch.acting[..., None], values.reshape(current.shape), current)

    def to_actions(self, decisions: list[Array]) -> list[Sequence[Any]]:
        """Return, for each agent, its action in each env."""
        pairs = zip(self.decoders, decisions, strict=True)
        return [decoder.to_actions(numbers) for decoder, numbers in pairs]


def _validate_names(setting: str, names: list[str]) -> list[str]:
    if len(set(names)) < len(names) or not all(name.isprintable() and name for name in names):
        raise ValueError(f"{setting} must be printable and all differ, not {names!r:.200}")
    return names


def _append_memory_names(kind: str, names: list[str], memory_names: list[str]) -> list[str]:
    for name in set(names) & set(memory_names):
        raise ValueError(f"the {kind} name {name!r} is reserved for memory; choose other names")
    return names + memory_names


def _validate_phases(phases: Sequence[PhaseTest]) -> None:
    names = [phase.name for phase in phases]
    if len(set(names)) < len(names) or not all(re.fullmatch(r"[\w-]+", name) for name in names):
        raise ValueError(f"phases need names of one word each that all differ, not {names}")
    for phase in phases:
        if (phase.until is None) != (phase is phases[-1]):
            raise ValueError(f"phase {phase.name!r}: every phase but the last needs `until`")
