"""The last step of a run: removing the champion's subtrees that do not improve its fitness."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import permutations

import numpy as np

from ...core.arrays import Array
from ...core.streams import Purpose
from ..genome.teams import Teams
from ..genome.trees import (
    NODE,
    Forest,
    Primitives,
    Tree,
    join_nodes,
    list_child_indices,
    measure_lengths,
)
from .front import ScoredTeam
from .loop import Loop
from .pruner import prune
from .state import State

_EditGenerator = Callable[[Tree, Primitives], Iterator[tuple[int, Tree]]]
"""Yields node indices of a tree, each with a replacement for the subtree at that node."""
_MAX_TERMINALS = 32
"""With more terminals than this, a subtree is replaced only by terminals that it contains."""


def finish_run(loop: Loop, state: State) -> State:
    """Return `state` with the pruned champion and the extended front.

    Checkpoints store the state from before this step, so that a finished run can be extended.
    """
    task, settings, last_row = loop.task, loop.settings, state.history[-1]
    loop.restore_state(state, "pruning")
    front, champion = state.front, state.get_scored_champion(settings.size_penalty)
    # A run that has reached its target must still meet it afterwards.
    target = settings.target
    max_fitness = target if target is not None and champion.fitness <= target else np.inf
    for trees in loop.checked.generate_final_teams(champion.trees):
        scores = loop.validate(loop.make_teams(trees))
        front = scores.merge_into_front(front)
        champion = scores.get_team(0) if scores.fitness[0] <= max_fitness else champion

    max_evaluations = loop.checked.evaluation_count + settings.pruning * last_row.evaluations
    rng = np.random.default_rng([task.seed, Purpose.VARIATION, len(state.history)])
    candidates = [champion]

    def try_edits(team: ScoredTeam, generate_edits: _EditGenerator) -> ScoredTeam | None:
        """Validate the edited versions of `team`, and return the best."""
        nonlocal front
        has_budget = loop.checked.evaluation_count < max_evaluations
        if not has_budget or not (teams := _apply_edits(loop, team.trees, generate_edits, rng)):
            return None
        scores = loop.validate(teams, race=True)
        front = scores.merge_into_front(front)
        candidates.extend(scores.merge_into_front(()))
        return scores.get_team(0)

    # The best edit is accepted even if the fitness worsens, because the front needs small teams.
    candidates.extend(prune(champion, lambda _: [_generate_shrink_edits], try_edits))
    # The remaining budget improves the front, from its smallest team up.
    visited: list[ScoredTeam] = []
    while pending := [team for team in front if team not in visited]:
        visited.append(pending[0])
        try_edits(pending[0], _generate_shrink_and_point_edits)

    threshold = min(team.fitness for team in candidates) + settings.pruning_tolerance
    acceptable = [team for team in candidates if team.fitness <= threshold]
    best = min(acceptable, key=lambda team: (team.size, team.fitness))
    row = last_row._replace(
        work=int(task.work), champion_fitness=best.fitness, champion_size=best.size
    )
    return replace(state, champion=best.trees, front=front, history=(*state.history[:-1], row))


def _apply_edits(
    loop: Loop, trees: Forest, generate_edits: _EditGenerator, rng: np.random.Generator
) -> Teams | None:
    """Return up to `population` teams that each differ from the team `trees` by one edit."""
    team, max_count = loop.make_teams(trees), loop.settings.population
    members, width = loop.scheme.get_roles(team), team.width
    roles = np.unique(members).tolist()
    edits = [
        (tree_index, node_index, subtree)
        for role in roles
        for tree_index in range(role * width, (role + 1) * width)
        for node_index, subtree in generate_edits(trees[tree_index], loop.task.primitives)
    ]
    if len(edits) > max_count:
        edits = [edits[index] for index in rng.choice(len(edits), max_count, replace=False)]
    rows: list[Array] = []
    new_trees: list[Tree] = []
    for tree_index, node_index, subtree in edits:
        role, tree = tree_index // width, trees[tree_index]
        rows.append(np.where(members == role, len(members) + len(rows), members))
        end = node_index + tree["length"][node_index]
        edited = join_nodes([tree[:node_index], subtree, tree[end:]])
        measure_lengths(edited)
        role_indices = range(role * width, (role + 1) * width)
        new_trees += [edited if index == tree_index else trees[index] for index in role_indices]
    if team.counts_clones_once:  # then merging two roles also reduces the size
        rows += [np.where(members == old, new, members) for old, new in permutations(roles, 2)]
    if not rows:
        return None
    forest = trees.concatenate(Forest.from_trees(new_trees)) if new_trees else trees
    teams = loop.make_teams(forest, np.array(rows))
    return teams.select(teams.distinct())


def _generate_shrink_edits(tree: Tree, primitives: Primitives) -> Iterator[tuple[int, Tree]]:
    """Replace each function node by each of its children, and by each terminal."""
    for index in np.flatnonzero(tree["arity"]).tolist():
        for child in list_child_indices(tree, index):
            yield index, tree[child : child + tree["length"][child]]
        terminals = primitives.terminals
        if len(terminals) > _MAX_TERMINALS:
            subtree = tree[index : index + tree["length"][index]]
            terminals = np.unique(subtree[subtree["arity"] == 0])[:_MAX_TERMINALS]
        for terminal in terminals.tolist():
            yield index, np.array([terminal], NODE)


def _generate_shrink_and_point_edits(
    tree: Tree, primitives: Primitives
) -> Iterator[tuple[int, Tree]]:
    """Yield the shrink edits, and each node replaced by another primitive of the same arity."""
    yield from _generate_shrink_edits(tree, primitives)
    for index, (op, arity, length, value) in enumerate(tree.tolist()):
        nodes = primitives.functions if arity else primitives.terminals[:_MAX_TERMINALS]
        for node in nodes[nodes["arity"] == arity].tolist():
            if (node[0], node[3]) != (op, value):
                subtree = tree[index : index + length].copy()
                subtree[0] = node
                yield index, subtree
