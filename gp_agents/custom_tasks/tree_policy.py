"""A base for users' controllers that have primitives of their own."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from ..controller import Controller
from ..controller_file import ControllerFile
from ..genome.building import fold_tree
from ..genome.trees import CONSTANT, FIRST_OPERATOR, INPUT, Operator, Primitives, Team, Tree


class TreePolicy(Controller):
    """A controller with its own primitives. A subclass sets the attributes and writes `act`.

    Args:
        team: For each member, a dict of its trees by name.

    Attributes:
        task: The `task` key of its file.
        operators: The arity of each operator, by name.
        inputs: The names of the inputs.
        constants: Whether trees may hold numbers.
        tree_names: The names of each member's trees.
    """

    operators: ClassVar[Mapping[str, int]] = {}
    inputs: ClassVar[Sequence[str]] = ()
    constants: ClassVar[bool] = False
    tree_names: ClassVar[Sequence[str]] = ("tree",)

    def __init_subclass__(cls) -> None:
        numbered = enumerate(cls.operators.items(), start=FIRST_OPERATOR)
        operators = [Operator(name, op, arity) for op, (name, arity) in numbered]
        cls.primitives = Primitives(operators, cls.inputs, cls.constants)

    def __init__(self, team: Team) -> None:
        self.team = team

    @classmethod
    def from_file(cls, file: ControllerFile) -> Self:
        for key in file.options:
            raise ValueError(f"unknown key {key!r}")
        return cls(file.team(cls.primitives, cls.tree_names))

    def value_of(self, tree: Tree, meanings: Mapping[str, Any]) -> Any:
        """Evaluate `tree` bottom-up.

        Args:
            tree: One of the trees of `team`.
            meanings: The value of each input and the function of each operator, by name.

        Returns:
            The value of the root.

        Raises:
            KeyError: `meanings` lacks a name that `tree` uses.
        """

        def evaluate_node(op: int, value: float, children: list[Any]) -> Any:
            if op in (CONSTANT, INPUT):
                return value if op == CONSTANT else meanings[self.inputs[int(value)]]
            return meanings[self.primitives.operators[op].name](*children)

        return fold_tree(tree, evaluate_node)
