"""An evolved team as a policy for its env."""

import copy
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import msgspec
import numpy as np

from ...core.arrays import Array
from ..controller import Controller
from ..controller_file import ControllerFile, format_team, parse_team
from ..expressions.algebra import POLYNOMIAL_ALGEBRA, Algebra
from ..expressions.custom import (
    explain_unknown_primitives,
    get_primitive_definitions,
    register_primitive_definition,
)
from ..expressions.evaluator import evaluate_pairs
from ..expressions.export import format_formula
from ..expressions.simplify import simplify_expression
from ..genome.trees import CONSTANT, INPUT, Forest, Primitives, Team, Tree, join_nodes
from ..task_spec import TaskSpec
from .export import generate_numpy_module
from .formats import act_by_agent, is_single_agent_format, split_vector_infos, stack_actions
from .layout import Batch, Header, TeamLayout
from .sources import Factory, make_env_factory, to_parallel_env
from .thresholds import find_grid, format_threshold_rules
from .unused_trees import list_unused_trees


class EnvPolicy(Controller):
    """A team of formulas as a policy for a Gymnasium or PettingZoo env.

    Call it with what the env returns: for one agent, for several, or for a vector env. If the env
    puts action masks in its infos, pass those as `infos`. `evolve` and `load_policy` create it.

    Args:
        members: For each member, the text of each tree by name.
        header: The top-level keys of the controller file, such as the agents' spaces.
        factory: A function that makes the env, for a policy whose header names no env.

    Raises:
        ValueError: A space or a tree is malformed, or the trees do not suit the spaces.
    """

    task = "env"
    agents_per_env = 0
    hidden_options = ("agents", "inputs", "input_names", "action_names", "phases")
    _unused_trees: Sequence[str] = ()

    def __init__(
        self, members: Sequence[dict[str, str]], header: Header, factory: Factory | None = None
    ) -> None:
        self.layout, self._factory = TeamLayout(header), factory
        self.layout.validate_member_count(len(members))
        self.primitives = self.layout.primitives
        with explain_unknown_primitives():
            self._set_team(parse_team(members, self.primitives, self.layout.tree_names))

    def _set_team(self, team: Team) -> None:
        self.team, self._forest = team, Forest.from_teams([team], self.layout.tree_names)
        tree_indices = np.arange(len(self._forest)).reshape(1, len(team), -1)
        self._tree_indices = self.layout.arrange_trees_by_agent(tree_indices)
        self._last_batch: Batch | None = None
        self._next_memory: Array | float = 0.0

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self.layout.header.env is None:
            state["attributes"]["_factory"] = self._factory
        return state

    def get_custom_primitives(self) -> list[dict[str, Any]]:
        return get_primitive_definitions([self._forest.nodes, *self.layout.phase_tests])

    @classmethod
    def register_custom_primitive(cls, definition: dict[str, Any]) -> None:
        register_primitive_definition(definition)

    @classmethod
    def from_file(cls, file: ControllerFile) -> Self:
        return cls(file.members, file.parse_header(Header))

    def options(self) -> dict[str, Any]:
        options = msgspec.to_builtins(self.layout.header)
        if options["inputs"] == "flat":
            del options["inputs"]
        return {key: value for key, value in options.items() if value or key == "max_steps"}

    def format_as_formula(self, tree: Tree) -> str:
        # Outputs matter on a scale of 1, so large terms that cancel need more digits.
        largest = np.abs(tree["value"][tree["op"] == CONSTANT]).max(initial=100)
        digits = min(17, 2 + math.ceil(math.log10(largest)))
        return format_formula(tree, self.primitives, digits)

    def describe_action_rules(self) -> list[str]:
        layout, header = self.layout, self.layout.header
        lines = [f"{phase.name} lasts until {phase.until} > 0" for phase in header.phases[:-1]]
        is_unused = set(self._unused_trees).issuperset
        names = ["" if is_unused(layout.prefix_phase_names([n])) else n for n in layout.outputs]
        for group in header.agents:
            prefix = f"{', '.join(map(str, group.names))}: " * (len(header.agents) > 1)
            decoder = layout.decoders[layout.agent_indices[group.names[0]]]
            lines += [prefix + rule for rule in decoder.describe_rules("action", names)]
        if self._unused_trees:
            lines.append(
                f"not shown, as they cannot affect the action: {', '.join(self._unused_trees)}"
            )
        if header.memory:
            lines.append("next_m0 is the input m0 of the next step, and so on; they start at 0")
        if header.sharing == "each":
            lines.append(f"the members act for {', '.join(map(str, layout.agents))}, in that order")
        elif len(self.team) > 1:
            lines.append(f"members vote on a choice, and a number is their {header.cooperation}")
        return lines + self._format_threshold_rules()

    def _format_threshold_rules(self) -> list[str]:
        layout, decoder = self.layout, self.layout.decoders[0]
        has_one_rule = layout.header.sharing == "shared" and len(layout.header.agents) == 1
        if not (decoder.option_count and has_one_rule) or layout.has_masks or layout.phase_tests:
            return []
        members = [list(member.values())[: decoder.n_outputs] for member in self.team]
        if (grid := find_grid(layout, members)) is None:
            return []
        actions = decoder.to_actions(decoder.decode(grid.outputs, layout.header.cooperation, None))
        rules = format_threshold_rules(layout, grid, np.asarray(actions))
        return ["", *rules] if rules else []

    def simplified(self) -> Self:
        return self._simplify_trees(None)

    def simplify_for_display(self) -> Self:
        policy = self._simplify_trees(POLYNOMIAL_ALGEBRA)
        policy._unused_trees = list_unused_trees(self.layout, self.team)
        return policy

    def list_unused_trees(self) -> list[str]:
        return list(self._unused_trees)

    def _simplify_trees(self, algebra: Algebra | None) -> Self:
        policy, simplify = copy.copy(self), partial(simplify_expression, algebra=algebra)
        policy._set_team([{name: simplify(tree) for name, tree in m.items()} for m in self.team])
        return policy

    def format_members_for(self, layout: TeamLayout) -> list[dict[str, str]]:
        """Format the trees with the names that another layout has for the inputs and outputs.

        Args:
            layout: The layout of the run that starts from this policy.

        Returns:
            For each member, the text of each tree by name.
        """
        source = self.layout
        if source.header.ordered != layout.header.ordered:
            raise ValueError(
                f"{self.name} has ordered={source.header.ordered}; pass that setting to evolve"
            )
        size, tree_count = source.widest_encoder.size, source.action_tree_count
        if source.widest_encoder.value_ranges == layout.widest_encoder.value_ranges:
            inputs = layout.inputs[:size]
        elif any(source.input_ranges):
            inputs = source.inputs[:size]
        else:
            inputs = [f"x{i}" for i in range(size)]
        inputs += source.inputs[size:]
        outputs = (layout if tree_count == layout.action_tree_count else source).outputs[
            :tree_count
        ]
        # Memory that this policy lacks stays 0.
        first_added = layout.action_tree_count + source.header.memory
        added = layout.prefix_phase_names(layout.outputs[first_added:])
        outputs += source.outputs[tree_count:]
        names = source.prefix_phase_names(outputs)
        primitives = Primitives(self.primitives.operators.values(), inputs, True)
        return [
            dict(zip(names, map(layout.translate_flat_inputs, member.values()), strict=True))
            | dict.fromkeys(added, "0")
            for member in format_team(self.team, primitives)
        ]

    def to_numpy(self) -> str:
        """Export the policy as a module that needs only NumPy.

        Returns:
            The module's source. Its `act` takes what one env returns, and equals this policy.

        Raises:
            ValueError: The source of a custom primitive is not available.
        """
        return generate_numpy_module(self.layout, self.team)

    def get_default_task(self) -> TaskSpec | None:
        header = self.layout.header
        if self.evolved_on or header.env is None:
            return self.evolved_on or TaskSpec(self._make_bare_env)
        return TaskSpec(header.env.rpartition(":")[2], header.env_settings)

    def make_env(self, **settings: Any) -> Any:
        """Make the env that the policy was evolved for.

        Args:
            **settings: Further keywords for the env.

        Returns:
            The env, with the interface of a PettingZoo parallel env.

        Raises:
            ValueError: The policy does not name its env, or that env is not registered.
        """
        return to_parallel_env(self._make_bare_env(**settings))

    def _make_bare_env(self, **settings: Any) -> Any:
        header = self.layout.header
        if self._factory is None and header.env is None:
            raise ValueError(
                f"{self.name} does not name its env; register the env and evolve by its id, "
                "or in Python pass the function that makes it"
            )
        # Without the `module:` prefix, because a file must not cause an import.
        env_id = (header.env or "").rpartition(":")[2]
        return (self._factory or make_env_factory(env_id, header.env_settings))(**settings)

    def reset(self, seed: Any = None, env: Any = None) -> None:
        self.claim_thread()
        self._last_batch = None

    def __call__(self, observations: Any, episode_start: Any = None, infos: Any = None) -> Any:
        layout = self.layout
        if layout.header.masks_in_info and infos is None:
            raise ValueError(
                "this env has action masks in its infos: call policy(obs, infos=infos)"
            )
        if not is_single_agent_format(layout.agents, layout.encoders[0].keys, observations):
            act = partial(self._act_for_agents, episode_start)
            return act_by_agent(act, layout.agents, observations, infos)
        rows = layout.encoders[0].split_batch(observations)
        if rows is None:
            return self._act_for_envs(episode_start, [observations], [infos])[0]
        row_infos = split_vector_infos(infos, len(rows))
        return stack_actions(self._act_for_envs(episode_start, rows, row_infos))

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """Act, with the interface of Stable-Baselines3 and of sb3-contrib's `MaskablePPO`.

        Args:
            observation: What the env or the vector env returned.
            state: Returned unchanged. The policy keeps its phases and memory itself.
            episode_start: For each env, whether `observation` is the first of an episode.
            deterministic: Ignored, since the policy is always deterministic.
            action_masks: The action mask, or one for each env or agent.

        Returns:
            The actions, and `state`.
        """
        infos = None if action_masks is None else {"action_masks": action_masks}
        return self(observation, episode_start, infos), state

    def _act_for_envs(self, episode_start: Any, observations: Any, infos: Sequence[Any]) -> Any:
        """Return the single agent's action in each env."""
        masked = bool(self.layout.encoders[0].keys) or any(infos)
        batch = self._make_batch(len(observations), episode_start, masked=masked)
        self.layout.observe(batch, slice(None), 0, observations, infos)
        return self._act_on_batch(batch)[0]

    def _act_for_agents(self, episode_start: Any, observations: Any, infos: Any) -> dict[Any, Any]:
        layout, batch = self.layout, self._make_batch(1, episode_start)
        batch.acting[0] = [agent in observations for agent in layout.agents]
        for agent, observation in observations.items():
            index = layout.agent_indices[agent]
            layout.observe(batch, slice(None), index, [observation], [infos.get(agent)])
        actions = self._act_on_batch(batch)
        return {agent: actions[layout.agent_indices[agent]][0] for agent in observations}

    def _make_batch(self, env_count: int, episode_start: Any, *, masked: bool = True) -> Batch:
        """Only phases and memory carry over, so threads can share a policy that has neither."""
        batch = self.layout.make_batch(self._tree_indices.repeat(env_count, 0), masked=masked)
        if self.layout.is_stateful and (last := self._last_batch) and len(last.trees) == env_count:
            batch.phases[:] = last.phases
            batch.inputs[..., self.layout.memory_columns] = self._next_memory
            if episode_start is not None:
                is_start = np.broadcast_to(episode_start, env_count).astype(np.bool_)
                batch.phases[is_start] = batch.inputs[is_start] = 0
        return batch

    def _act_on_batch(self, batch: Batch) -> Sequence[Any]:
        """Return the actions by agent and env, from a subclass's `act` if there is one."""
        self._last_batch = batch
        if type(self).act is EnvPolicy.act:
            actions = self._compute_actions(batch)
        else:
            actions = list(zip(*self.act(batch.inputs), strict=True))
        if self.layout.is_stateful:
            self.check_thread()
        return actions

    def _compute_outputs(self, batch: Batch) -> Array:
        return self.layout.run_trees(partial(evaluate_pairs, self._forest), batch)

    def _compute_actions(self, batch: Batch) -> Sequence[Any]:
        layout, outputs = self.layout, self._compute_outputs(batch)
        if layout.header.memory:
            self._next_memory = layout.compute_memory(batch, outputs)
        return layout.to_actions(layout.decode(outputs, batch.masks))

    def act(self, observations: Array) -> Array:
        """Compute the actions of agents that all have one action space.

        Args:
            observations: The inputs of the trees, indexed by env, agent and input.

        Returns:
            The actions, indexed by env and agent.
        """
        if self._last_batch is None or len(self._last_batch.trees) != len(observations):
            self._last_batch = self._make_batch(len(observations), None)
        self._last_batch.inputs[:] = observations
        return np.swapaxes(np.array(self._compute_actions(self._last_batch)), 0, 1)

    def readout(self) -> dict[str, dict[str, float]]:
        """Report the inputs and outputs of the latest call; for a batch, those of the first env.

        Returns:
            Values by section and name. Only the inputs that some tree reads are listed.
        """
        if (batch := self._last_batch) is None:
            return {}
        layout, outputs, sections = self.layout, self._compute_outputs(batch)[0], {}
        nodes = join_nodes([self._forest.nodes, *layout.phase_tests])
        used_inputs = np.unique(nodes["value"][nodes["op"] == INPUT]).astype(int)
        for agent in np.flatnonzero(batch.acting[0]):
            prefix = f"{layout.agents[agent]} " * (len(layout.agents) > 1)
            names = layout.tree_names[batch.phases[0, agent] * layout.n_outputs :]
            inputs = batch.inputs[0, agent]
            sections[f"{prefix}inputs"] = {layout.inputs[i]: float(inputs[i]) for i in used_inputs}
            sections[f"{prefix}outputs"] = {
                f"member {member + 1}, " * (len(outputs[agent]) > 1) + names[i]: float(row[i])
                for member, row in enumerate(outputs[agent])
                for i in range(layout.n_outputs)
                if not layout.decoders[agent].n_outputs <= i < layout.action_tree_count
            }
        return sections
