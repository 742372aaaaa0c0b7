"""The base class of policies that are made of trees."""

import copy
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import cloudpickle

from ..core.files import write_text
from ..render.outline import Outline
from .controller_file import MAX_FILE_BYTES, ControllerFile, format_team, read_team
from .genome.syntax import convert_tree, list_node_labels
from .genome.trees import Primitives, Team, Tree
from .migrations import migrate_pickled_controller
from .policy import Policy
from .task_spec import TaskSpec


class Controller(Policy):
    """A team of trees as a policy. A subclass adds what its file holds besides the trees.

    Attributes:
        task: The `task` key of its file.
        team: For each member, a dict of its trees by name.
        primitives: The operators and inputs of the trees.
        evolved_on: The task and settings of the run that produced it, if known.
        training_steps: That run's `work`, if it comes from a `Run` or a run directory.
        training_seed: That run's seed, likewise. Its file holds neither.
    """

    task: ClassVar[str]
    team: Team
    primitives: Primitives
    evolved_on: TaskSpec | None = None
    training_steps: int | None = None
    training_seed: int | None = None
    hidden_options: ClassVar[tuple[str, ...]] = ()
    """The keys of `options()` that `teamgp show` omits, because its other lines imply them."""

    @classmethod
    @abstractmethod
    def from_file(cls, file: ControllerFile) -> Self:
        """Construct the controller that a file holds.

        Args:
            file: The parsed file. Its `options` are what `options()` returned.

        Returns:
            The controller.

        Raises:
            ValueError: An option or a tree is invalid.
        """

    def get_default_task(self) -> TaskSpec | None:
        return self.evolved_on

    def options(self) -> dict[str, Any]:
        """Return the top-level keys of its file, other than `format`, `task` and `members`."""
        return {}

    def describe_action_rules(self) -> list[str]:
        """Return the lines in which `teamgp show` explains how outputs become an action."""
        return []

    def describe_member(self, index: int) -> str:
        """Return the heading of member `index` in `teamgp show`."""
        return f"member {index + 1}"

    def list_node_kinds(self, labels: list[str]) -> list[str] | None:
        """Return the kind of each labelled node, which sets its colour; None if there are none."""
        return None

    def format_as_formula(self, tree: Tree) -> str | None:
        """Return `tree` as infix text, or None if this controller's trees are not formulas."""
        return None

    def list_unused_trees(self) -> list[str]:
        """Return the names of the trees that cannot affect an action. `teamgp show` omits them."""
        return []

    def simplify_for_display(self) -> Self:
        """Return what `teamgp show` prints. Unlike `simplified`, it may round differently."""
        return self.simplified()

    def make_outline(self, member_index: int, tree_name: str) -> Outline:
        """Return one tree as data that `render` can print or draw."""
        tree, title = self.team[member_index][tree_name], tree_name
        if len(self.team) > 1:
            member = self.describe_member(member_index)
            title = member if tree_name == "tree" else f"{member}, {tree_name}"
        labels = list_node_labels(tree, self.primitives)
        return Outline(title, labels, tree["length"].tolist(), self.list_node_kinds(labels))

    def to_outlines(self) -> list[Outline]:
        """Return the outline of every tree, member by member."""
        return [self.make_outline(i, name) for i, member in enumerate(self.team) for name in member]

    def iter_text_lines(self, simplify: bool = True, as_tree: bool = False) -> Iterator[str]:
        """Yield the lines of `teamgp show`. With `as_tree`, formulas are indented trees too."""
        controller = self.simplify_for_display() if simplify else self
        members = f"{len(controller.team)} member{'s' * (len(controller.team) > 1)}"
        original_size = f" ({self.size:,} before simplifying)" * (controller.size < self.size)
        yield f"{self.name}: {self.task}, {members}, {controller.size:,} nodes{original_size}"
        if spec := self.evolved_on:
            settings = (f"{k}={'a map' if k == 'layout' else v}" for k, v in spec.settings.items())
            yield ", ".join([f"evolved on {spec.task}", *settings])
        for key, value in controller.options().items():
            if key not in self.hidden_options:
                yield f"{key} = {value}"
        unused = controller.list_unused_trees() if simplify else []
        trees = [(name, tree) for member in controller.team for name, tree in member.items()]
        for (name, tree), outline in zip(trees, controller.to_outlines(), strict=True):
            if name in unused:
                continue
            yield ""
            if not as_tree and (formula := controller.format_as_formula(tree)):
                yield f"{outline.title}: {formula}"
            else:
                yield outline.title
                yield from (f"  {line}" for line in outline.iter_lines())
        if rules := controller.describe_action_rules():
            yield from ("", *rules)

    def simplified(self) -> Self:
        """Return a controller that acts exactly as this one does, with trees no larger."""
        return copy.deepcopy(self)

    @property
    def size(self) -> int:
        """The number of nodes in all trees."""
        return sum(len(tree) for member in self.team for tree in member.values())

    def convert_team(self, primitives: Primitives, names: Sequence[str]) -> Team:
        """Return the trees `names` of its team, with the opcodes of `primitives`."""
        return read_team(
            self.team, names, lambda tree: convert_tree(tree, self.primitives, primitives)
        )

    def to_toml(self) -> str:
        """Return the text of its file."""
        members = format_team(self.team, self.primitives)
        return ControllerFile(self.task, self.options(), members, self.evolved_on).to_toml()

    def to_file_text(self) -> str:
        """Return `to_toml()`, after checking that `load_policy` accepts a file of that size."""
        text = self.to_toml()
        if len(text.encode()) > MAX_FILE_BYTES:
            raise ValueError(f"the controller is over the file limit of {MAX_FILE_BYTES:,} bytes")
        return text

    def save(self, path: str | Path) -> None:
        """Write its file atomically. `load_policy` opens it.

        Args:
            path: The file to create or replace.

        Raises:
            ValueError: The file would be over 16 MiB.
            OSError: The file cannot be written.
        """
        write_text(path, self.to_file_text())

    def get_custom_primitives(self) -> list[dict[str, Any]]:
        """Return a dict that defines each user primitive in its trees, for a pickle to hold."""
        return []

    @classmethod
    def register_custom_primitive(cls, definition: dict[str, Any]) -> None:
        """Register one `definition` from `get_custom_primitives`, when a pickle is loaded."""

    def __getstate__(self) -> dict[str, Any]:
        """Return the file's text and not the attributes, whose layout changes between releases."""
        attributes = {"name": self.name}
        text = self.to_toml()
        if not type(self).__module__.startswith("teamgp."):
            restored = vars(self._load_base(ControllerFile.from_toml(text)))
            declared = {*restored, *dir(Controller), *Policy.__annotations__}
            attributes |= {name: vars(self)[name] for name in vars(self).keys() - declared}
        # Unlike pickle, cloudpickle stores a function from a script or a notebook by value.
        definitions = cloudpickle.dumps(self.get_custom_primitives())
        return {"toml": text, "definitions": definitions, "attributes": attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "toml" in state:
            file, attributes = ControllerFile.from_toml(state["toml"]), state["attributes"]
            definitions = cloudpickle.loads(state["definitions"])
        else:
            fields, definitions, attributes = migrate_pickled_controller(self, state)
            file = ControllerFile(self.task, **fields)
        for definition in definitions:
            self.register_custom_primitive(definition)
        vars(self).update(vars(self._load_base(file)), evolved_on=file.evolved_on, **attributes)

    @classmethod
    def _load_base(cls, file: ControllerFile) -> "Controller":
        """Load `file` as the registered class, since a subclass may have another constructor."""
        return CONTROLLERS.get(cls.task, cls).from_file(file)

    def __copy__(self) -> Self:
        """Copies, unlike pickles, keep the state of the current episode."""
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        duplicate = memo[id(self)] = object.__new__(type(self))
        vars(duplicate).update(copy.deepcopy(vars(self), memo))
        return duplicate

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}: {len(self.team)} members, {self.size} nodes>"

    def _repr_html_(self) -> str:
        from ..render.summaries import format_controller_html  # imports matplotlib, which is slow

        return format_controller_html(
            self.iter_text_lines(), self.simplify_for_display().to_outlines()
        )


CONTROLLERS: dict[str, type[Controller]] = {}
"""Controller classes by the `task` key of their files."""


def register_controller(controller_class: type[Controller]) -> None:
    """Let `load_policy` open the files that `controller_class` writes."""
    CONTROLLERS[controller_class.task] = controller_class
