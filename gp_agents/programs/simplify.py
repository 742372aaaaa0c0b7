"""Simplification of robot programs by rewrites that preserve every action.

A program here is a tuple of steps. A step is a terminal's name, or a `_Test` with a program on each
branch. What is known within a tick is carried along as facts. A move ends the tick, and leaves only
the facts that hold in the whole phase. A primitive that no rule names is kept as it is.
"""

from typing import NamedTuple, TypeAlias

from ..genome.building import fold_tree, make_call
from ..genome.trees import Tree, measure_depth
from .primitives import BY_OP, OPS, Kind, get_primitive_kind


class _Test(NamedTuple):
    name: str
    then: "Program"
    otherwise: "Program"


Step: TypeAlias = str | _Test
Program: TypeAlias = tuple[Step, ...]
Facts: TypeAlias = dict[str, bool]
"""Tests' known outcomes, and True for a turn to a target that the robot already faces."""

# A table that is held has been lifted, and that ends the homing phase.
_PHASE_FACTS: dict[str, Facts] = {"homing": {"IF-HELD": False}}
_TARGETED_TURNS = (
    *("TURN-TABLE", "TURN-GOAL", "TURN-CARRY", "TURN-HEARD", "TURN-REMEMBERED"),
    *("TURN-PLATE", "TURN-GATE", "TURN-CARRY-GATE", "TURN-SENDER"),
)
_TICK_INVARIANT_TESTS = (
    *("IF-TABLE", "IF-GOAL", "IF-HELD", "IF-NEAR", "IF-STUCK"),
    *("IF-SENSED", "IF-SURPLUS", "IF-CALLED"),
    *("IF-SCOUT", "IF-HEARD", "IF-PLATE", "IF-OPEN", "IF-THROUGH", "IF-STILL"),
)
_FLAG_EFFECTS = {"SET-FLAG": {"IF-FLAG": True}, "CLEAR-FLAG": {"IF-FLAG": False}}
_INVERSE_TURNS = {"TURN-LEFT": "TURN-RIGHT", "TURN-RIGHT": "TURN-LEFT"}
_IMPLIES = {
    ("IF-TABLE", True): {"IF-NEAR": True, "IF-SENSED": True},
    ("IF-NEAR", True): {"IF-SENSED": True},
    ("IF-HELD", True): {"IF-SENSED": True},
    ("IF-SENSED", False): {"IF-TABLE": False, "IF-NEAR": False, "IF-HELD": False},
    ("IF-NEAR", False): {"IF-TABLE": False},
    ("IF-OBSTACLE", True): {"IF-ROBOT": False},
    ("IF-ROBOT", True): {"IF-OBSTACLE": False},
    ("IF-GOAL", True): {"IF-SCOUT": True},
    ("IF-SCOUT", False): {"IF-GOAL": False},
    ("IF-PLATE", True): {"IF-OPEN": True},
    ("IF-OPEN", False): {"IF-PLATE": False},
}
_MAX_DEPTH = 60
"""The rewrites recurse, so only the subtrees up to this depth are simplified."""


def simplify_program(tree: Tree, phase: str) -> Tree:
    """Return a tree that is no larger than `tree` and acts the same in `phase`."""
    rewriter = _Rewriter(_PHASE_FACTS.get(phase, {}))
    if measure_depth(tree) <= _MAX_DEPTH:
        return rewriter.simplify_tree(tree)

    def visit_node(op: int, _: float, children: list[tuple[Tree, int]]) -> tuple[Tree, int]:
        """Return the subtree and its depth. Beyond `_MAX_DEPTH`, it is already simplified."""
        depth = max((child_depth + 1 for _, child_depth in children), default=0)
        subtrees = [
            rewriter.simplify_tree(child) if 0 < child_depth <= _MAX_DEPTH < depth else child
            for child, child_depth in children
        ]
        return make_call(op, *subtrees), depth

    return fold_tree(tree, visit_node)[0]


def _read_node(op: int, _: float, children: list[Program]) -> Program:
    primitive = BY_OP[op]
    if primitive.kind is Kind.SEQUENCE:
        return sum(children, ())
    return (_Test(primitive.name, *children),) if children else (primitive.name,)


def _write_step(step: Step) -> Tree:
    if isinstance(step, _Test):
        return make_call(OPS[step.name], _write_program(step.then), _write_program(step.otherwise))
    return make_call(OPS[step])


def _write_program(program: Program) -> Tree:
    """A long sequence becomes a right-nested chain of PROG3."""
    trees = list(map(_write_step, program))
    while len(trees) > 1:
        arity = 2 + len(trees) % 2
        trees[-arity:] = [make_call(OPS[f"PROG{arity}"], *trees[-arity:])]
    return trees[0]


class _Rewriter(NamedTuple):
    phase_facts: Facts
    """The facts that hold in every tick of the phase."""

    def simplify_tree(self, tree: Tree) -> Tree:
        program, visited = fold_tree(tree, _read_node), set()
        while program not in visited:
            visited.add(program)
            program, _ = self.rewrite_program(program, self.phase_facts)
        return min(_write_program(program), tree, key=len) if program else tree

    def rewrite_program(self, program: Program, facts: Facts) -> tuple[Program, Facts]:
        """Rewrite `program` given the `facts` before it. Also return the facts after it."""
        result: list[Step] = []
        for step in program:
            if isinstance(step, _Test):
                steps, facts = self.rewrite_test(step, facts)
                result += steps
            elif get_primitive_kind(step) is Kind.MOVE:
                result.append(_simplify_move(step, facts))
                facts = self.phase_facts
            elif not facts.get(step):
                # Off a sensed table, TURN-TABLE overrides the turns before it.
                is_off_table = facts.get("IF-SENSED") and facts.get("IF-TABLE") is False
                if step == "TURN-TABLE" and is_off_table:
                    while result and _has_only_turns(result[-1]):
                        result.pop()
                if result and result[-1] == _INVERSE_TURNS.get(step):
                    result.pop()
                else:
                    result.append(step)
                facts = {
                    name: known for name, known in facts.items() if name in _TICK_INVARIANT_TESTS
                }
                facts |= {step: True} if step in _TARGETED_TURNS else _FLAG_EFFECTS.get(step, {})
        return tuple(result), facts

    def rewrite_test(self, test: _Test, facts: Facts) -> tuple[Program, Facts]:
        name = test.name
        if name in facts:
            return self.rewrite_program(test.then if facts[name] else test.otherwise, facts)
        if_true, if_false = (
            facts | {name: holds} | _IMPLIES.get((name, holds), {}) for holds in (True, False)
        )
        then, after_then = self.rewrite_program(test.then, if_true)
        otherwise, after_otherwise = self.rewrite_program(test.otherwise, if_false)
        after = dict(after_then.items() & after_otherwise.items())
        if then == otherwise or self.can_replace(then, otherwise, if_false):
            return then, after
        if self.can_replace(otherwise, then, if_true):
            return otherwise, after
        # No tree is empty, so a branch that does nothing keeps a turn that changes nothing.
        then = then or _find_no_op_turn(if_true) or test.then
        otherwise = otherwise or _find_no_op_turn(if_false) or test.otherwise
        common_suffix: Program = ()
        while min(len(then), len(otherwise)) > 1 and then[-1] == otherwise[-1]:
            common_suffix, then, otherwise = (then[-1], *common_suffix), then[:-1], otherwise[:-1]
        return (_Test(name, then, otherwise), *common_suffix), after

    def can_replace(self, branch: Program, other: Program, facts: Facts) -> bool:
        """Whether `branch` is one terminal that acts as `other` does, given `facts`."""
        is_terminal = len(branch) == 1 and not isinstance(branch[0], _Test)
        return is_terminal and self.rewrite_program(branch, facts)[0] == other


def _find_no_op_turn(facts: Facts) -> Program:
    return tuple(turn for turn in _TARGETED_TURNS if facts.get(turn))[:1]


def _simplify_move(move: str, facts: Facts) -> str:
    is_unobstructed = facts.get("IF-OBSTACLE") is False
    if move == "SKIRT" and is_unobstructed:
        return "FORWARD"
    if move in ("AVOID", "DODGE") and is_unobstructed and facts.get("IF-ROBOT") is False:
        return "FORWARD"
    return move


def _has_only_turns(step: Step) -> bool:
    if isinstance(step, _Test):
        return all(map(_has_only_turns, step.then + step.otherwise))
    return get_primitive_kind(step) is Kind.TURN
