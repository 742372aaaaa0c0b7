"""An env policy as a module that needs only NumPy.

The trees are translated. The encoders and decoders are copied from the source that the policy
itself runs, so that the two cannot differ.
"""

import ast

from ..expressions.export import generate_custom_primitive_lines, generate_numpy_lines
from ..expressions.source import generate_dependency_lines
from ..genome.trees import Team, Tree
from .formats import act_by_agent, find_mask, is_single_agent_format
from .layout import TeamLayout
from .spaces.base import SPACE_KINDS
from .spaces.one_hot import OneHotInputs

_ACT = '''
@np.errstate(all="ignore")
def act(observation, agent=None, mask=None, memory=None, infos=None):
    """Return the action for `observation`, as the env returned it.

    With several agents, pass the observations of all, or one agent's with its name as `agent`.
    If the env's action masks are not in its observations, pass its `infos`, or one agent's `mask`.
    A controller with phases or memory needs `memory`: a dict, empty at the start of each episode.
    """
    if agent is None and not is_single_agent_format(AGENTS, ENCODERS[0].keys, observation):
        def act_for_all(observations, infos):
            return {a: act(observations[a], a, mask, memory, infos.get(a)) for a in observations}
        return act_by_agent(act_for_all, AGENTS, observation, infos)
    if MASKS_IN_INFO and mask is None and infos is None:
        raise ValueError("this env has action masks in its infos: pass infos= or mask=")
    if (PHASE_TESTS or MEMORY_DECODER) and memory is None:
        raise ValueError("this controller has state: pass memory={}, a new one each episode")
    index = 0 if agent is None else AGENTS.index(agent)
    encoder, decoder = ENCODERS[index], DECODERS[index]
    x = np.zeros(INPUT_COUNT)
    x[: encoder.size] = encoder.encode([observation])[0]
    memory = {} if memory is None else memory
    phase, values = memory.get(index, (0, ()))
    x[INPUT_COUNT - len(values) :] = values
    while phase < len(PHASE_TESTS) and PHASE_TESTS[phase](x) > 0:
        phase += 1
    outputs = np.array([[[tree(x) for tree in member[phase]] for member in TEAMS[index]]], float)
    if MEMORY_DECODER:
        values = MEMORY_DECODER.decode(outputs[:, :, ACTION_TREE_COUNT:], COOPERATION, None)[0]
    memory[index] = phase, values
    mask = find_mask(observation, infos, decoder.mask_size) if mask is None else mask
    masks = None if mask is None or not decoder.mask_size else decoder.flatten_mask(mask)[None]
    return decoder.to_actions(decoder.decode(outputs, COOPERATION, masks))[0]
'''


def generate_numpy_module(layout: TeamLayout, team: Team) -> str:
    """Return the source of a module whose `act` agrees with the policy of `layout` and `team`."""
    trees = [tree for member in team for tree in member.values()]
    lines = generate_custom_primitive_lines(trees + layout.phase_tests, layout.primitives)

    def define_tree(name: str, tree: Tree) -> str:
        body = [*generate_numpy_lines(tree, layout.primitives, "value"), "return value"]
        lines.extend(["", "", f"def {name}(x):", *(f"    {line}" for line in body)])
        return name

    members, width = [], layout.n_outputs
    for index, member in enumerate(team):
        names = [define_tree(f"member{index}_tree{i}", t) for i, t in enumerate(member.values())]
        members.append([names[first : first + width] for first in range(0, len(names), width)])
    tests = [define_tree(f"is_phase{i}_over", test) for i, test in enumerate(layout.phase_tests)]
    header, agents = layout.header, range(len(layout.agents))
    teams = [[members[agent]] if header.sharing == "each" else members for agent in agents]
    constants = [
        f"AGENTS = {layout.agents!a}",
        f"INPUT_COUNT = {len(layout.inputs)}",
        f"ACTION_TREE_COUNT = {layout.action_tree_count}",
        f"COOPERATION = {header.cooperation!a}",
        f"MASKS_IN_INFO = {header.masks_in_info}",
        f"PHASE_TESTS = {tests}".replace("'", ""),
        f"TEAMS = {teams}".replace("'", ""),
        f"ENCODERS = {layout.encoders!a}",
        f"DECODERS = {layout.decoders!a}",
        f"MEMORY_DECODER = {layout.memory_decoder if header.memory else None!a}",
    ]
    entry_point = "\n".join([*constants, "", _ACT])
    codecs = [cls for kind in SPACE_KINDS.values() for cls in (kind.encoder, kind.decoder)]
    candidates = [*codecs, OneHotInputs, act_by_agent, find_mask, is_single_agent_format]
    dependencies = generate_dependency_lines(ast.parse(entry_point), candidates)
    imports = ["from numpy import inf"]  # for the bounds of a Box; the codecs import `np`
    return "\n".join([*imports, *dependencies, *lines, "", "", entry_point])
