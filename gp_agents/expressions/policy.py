"""A team of expression trees as a policy that predicts."""

import copy
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

import msgspec
import numpy as np

from ...core.arrays import Array
from ...core.compiler.rows import LANES, to_row_blocks
from ...core.validation import require_choice, require_finite_array
from ..controller import Controller, register_controller
from ..controller_file import ControllerFile, parse_team
from ..genome.building import make_call, make_constant, make_input
from ..genome.trees import Forest, Tree
from . import export
from .algebra import POLYNOMIAL_ALGEBRA
from .builtin import SUBTRACT
from .columns import Column, list_feature_names, read_rows
from .cooperation import MECHANISMS, Cooperation, compute_mean, compute_median
from .custom import (
    explain_unknown_primitives,
    get_primitive_definitions,
    register_primitive_definition,
)
from .evaluator import evaluate_blocks
from .functions import make_expression_primitives
from .simplify import simplify_expression
from .source import generate_definition_lines

_VALUES_PER_PASS = 2**16  # which stay in the CPU's cache


def make_default_input_names(count: int) -> list[str]:
    """Return the names of `count` unnamed features."""
    return [f"x{index}" for index in range(count)]


class _Header(msgspec.Struct):
    cooperation: str = "median"
    cuts: list[float] = []
    inputs: list[str] | None = None
    feature: str | None = None
    named_inputs: bool | None = None
    columns: list[Column] = []
    guard_digits: Annotated[int, msgspec.Meta(ge=0)] = 0
    regressor: dict[str, Any] = {}
    """Read by `TeamRegressor.load`."""


class RegressionPolicy(Controller):
    """A team of formulas, whose combined output is a prediction.

    Args:
        members: Each member's tree as text, such as `"(* x 2.5)"`.
        cooperation: How the outputs are combined: "median", "mean", or "ranges", where each
            member predicts on one interval of `feature`.
        cuts: For "ranges", the ascending boundaries between the intervals. A point on a boundary
            belongs to the interval above it.
        inputs: The names of the features on an observation's last axis. Without them the trees
            read `x`, and each number of an observation gets its own prediction.
        feature: The input that `cuts` divide; by default the first.

    Attributes:
        has_named_inputs: Whether a DataFrame's columns are matched by name and not by position.
            None if unknown, for inputs `x0`, `x1`, ...: by name where it has all of them.
        guard_digits: How many digits of its constants cancel on the training data. They are
            printed in addition to `digits`.
        columns: How each column of a table becomes one or more of `inputs`. If empty, the columns
            are the inputs, and no value may be missing.

    Raises:
        TypeError: `members` is not a non-empty list.
        ValueError: A tree does not parse, or another argument is invalid.
    """

    task = "regression"
    agents_per_env = 0
    hidden_options = ("named_inputs", "guard_digits", "columns")
    guard_digits = 0
    columns: Sequence[Column] = ()

    def __init__(
        self,
        members: Sequence[str | Mapping[str, str]],
        cooperation: str = "median",
        cuts: Sequence[float] = (),
        inputs: Sequence[str] | None = None,
        feature: str | None = None,
    ) -> None:
        if isinstance(members, str) or not len(members):
            raise TypeError("members must be a list of one or more trees as text")
        self._set_inputs(inputs)
        texts = [dict(text) if isinstance(text, Mapping) else {"tree": text} for text in members]
        with explain_unknown_primitives():
            self.team = parse_team(texts, self.primitives, ["tree"])
        names = self.primitives.inputs
        index = 0 if feature is None else names.index(require_choice("feature", feature, names))
        self._set_cooperation(cooperation, cuts, index)

    @classmethod
    def from_trees(
        cls,
        trees: Sequence[Tree],
        cooperation: Cooperation = Cooperation(),  # noqa: B008 (it is frozen)
        inputs: Sequence[str] | None = None,
        *,
        named_inputs: bool | None = None,
        table: Array | None = None,
        columns: Sequence[Column] = (),
    ) -> Self:
        """Construct a policy from trees as evolution holds them.

        Args:
            trees: One valid tree for each member. They are copied.
            cooperation: How their outputs are combined.
            inputs: As for the constructor.
            named_inputs: Whether inputs named `x0`, `x1`, ... are a DataFrame's own column names.
            table: The training rows, on which `guard_digits` is measured. They are not kept.
            columns: The encoding whose features are `inputs`.

        Returns:
            The policy.

        Raises:
            ValueError: `cooperation` or `inputs` is invalid.
        """
        policy = cls.__new__(cls)
        policy.columns = columns
        policy._set_inputs(inputs, named_inputs)
        policy.team = [{"tree": tree.copy()} for tree in trees]
        policy._set_cooperation(cooperation.mechanism, cooperation.cuts, cooperation.feature)
        if table is not None:
            position = make_input(cooperation.feature)
            tests = [make_call(SUBTRACT, position, make_constant(cut)) for cut in cooperation.cuts]
            policy.guard_digits = max(export.count_guard_digits(t, table) for t in [*trees, *tests])
        return policy

    def _set_inputs(self, inputs: Sequence[str] | None, named_inputs: bool | None = None) -> None:
        if inputs is not None and not 0 < len(inputs) == len(set(inputs)):
            raise ValueError("inputs must be one or more names that all differ")
        self.pointwise = inputs is None
        self.primitives = make_expression_primitives(None, ["x"] if inputs is None else inputs)
        if self.columns and list_feature_names(self.columns) != list(self.primitives.inputs):
            raise ValueError(f"columns give the inputs {list_feature_names(self.columns)}")
        self.has_named_inputs = named_inputs if self._has_default_names() else not self.pointwise

    def _list_columns(self) -> list[Column]:
        return list(self.columns) or [Column(name=name) for name in self.primitives.inputs]

    @property
    def column_names(self) -> list[str]:
        """The columns that a table must have."""
        return [column["name"] for column in self._list_columns()]

    def _has_default_names(self) -> bool:
        return self.column_names == make_default_input_names(len(self.column_names))

    def _set_cooperation(self, mechanism: str, cuts: Sequence[float], feature: int) -> None:
        mechanism = require_choice("cooperation", mechanism, MECHANISMS)
        values, member_count = require_finite_array("cuts", cuts), len(self.team)
        if mechanism != "ranges" and values.size:
            raise ValueError(f'cuts belong to cooperation = "ranges", not to "{mechanism}"')
        if mechanism == "ranges" and values.shape != (member_count - 1,):
            raise ValueError(
                f"{member_count} members need {member_count - 1} cuts, not {values.size}"
            )
        if (values[1:] < values[:-1]).any():
            raise ValueError("cuts must be in ascending order")
        self.cooperation = Cooperation(mechanism, tuple(values.tolist()), feature)

    @classmethod
    def from_file(cls, file: ControllerFile) -> Self:
        header = file.parse_header(_Header)
        policy = cls(file.members, header.cooperation, header.cuts, header.inputs, header.feature)
        policy.guard_digits, policy.columns = header.guard_digits, header.columns
        policy._set_inputs(header.inputs, header.named_inputs)
        return policy

    def options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"cooperation": self.cooperation.mechanism}
        if self.cooperation.mechanism == "ranges":
            options["cuts"] = list(self.cooperation.cuts)
            if not self.pointwise:
                options["feature"] = self.primitives.inputs[self.cooperation.feature]
        if not self.pointwise:
            options["inputs"] = list(self.primitives.inputs)
        if self._has_default_names() and self.has_named_inputs is not None:
            options["named_inputs"] = self.has_named_inputs
        if self.columns:
            options["columns"] = list(self.columns)
        return options | ({"guard_digits": self.guard_digits} if self.guard_digits else {})

    def get_custom_primitives(self) -> list[dict[str, Any]]:
        return get_primitive_definitions(self.trees)

    @classmethod
    def register_custom_primitive(cls, definition: dict[str, Any]) -> None:
        register_primitive_definition(definition)

    @property
    def trees(self) -> list[Tree]:
        return [member["tree"] for member in self.team]

    def format_as_formula(self, tree: Tree) -> str:
        return export.format_formula(tree, self.primitives)

    def simplified(self) -> Self:
        return self._simplify_trees()

    def simplify_for_display(self) -> Self:
        return self._simplify_trees(algebra=POLYNOMIAL_ALGEBRA)

    def _simplify_trees(self, **options: Any) -> Self:
        policy = copy.copy(self)
        policy.team = [{"tree": simplify_expression(tree, **options)} for tree in self.trees]
        return policy

    def _read_table(self, observations: Any) -> tuple[Array, tuple[int, ...]]:
        """Return `observations` as (rows, features), and the shape of their predictions."""
        if self.pointwise:
            rows = require_finite_array("the observation", observations)[..., None]
        else:
            rows = read_rows(observations, self._list_columns(), self.has_named_inputs)
        return rows.reshape(-1, rows.shape[-1]), rows.shape[:-1]

    def _reduce_outputs(self, table: Array, reduce: Any, out: Array) -> Array:
        """Fill `out` with `reduce(outputs, position)`, in chunks of rows to bound memory."""
        forest, indices = Forest.from_trees(self.trees), np.arange(len(self.team))
        step = max(LANES, _VALUES_PER_PASS // max(len(indices), table.shape[1]))
        for first in range(0, len(table), step):
            rows = table[first : first + step]
            outputs = evaluate_blocks(forest, indices, to_row_blocks(rows))[:, : len(rows)]
            out[..., first : first + step] = reduce(outputs, rows[:, self.cooperation.feature])
        return out

    def act(self, observations: Array) -> Array:
        table, shape = self._read_table(observations)
        out = np.empty(len(table))
        return self._reduce_outputs(table, self.cooperation.combine, out).reshape(shape)

    def __call__(self, observations: Any, episode_start: Any = None) -> Array:
        """Predict for one env's points, a vector env's batch, or rows of features."""
        return self.act(observations)

    def member_outputs(self, observations: Any) -> Array:
        """Evaluate each member alone.

        Args:
            observations: Points, or rows of features.

        Returns:
            The outputs, of shape (members, rows).

        Raises:
            ValueError: `observations` has the wrong features, or a value that is not finite.
        """
        table, _ = self._read_table(observations)
        out = np.empty((len(self.team), len(table)))
        return self._reduce_outputs(table, lambda outputs, _: outputs, out)

    def deciding_member(self, observations: Any) -> Array:
        """Find the member whose output is the prediction.

        Args:
            observations: Points, or rows of features.

        Returns:
            For each row a member's index, or -1 where the prediction is an average.

        Raises:
            ValueError: `observations` has the wrong features, or a value that is not finite.
        """
        table, _ = self._read_table(observations)
        out = np.empty(len(table), np.int64)
        return self._reduce_outputs(table, self.cooperation.find_deciders, out)

    def to_numpy(self) -> str:
        """Export the team as Python source.

        Returns:
            A module whose `predict(data)` agrees with this policy and needs only NumPy.

        Raises:
            ValueError: The source of a custom primitive is not available.
        """
        trees, cooperation = self.trees, self.cooperation
        definitions = export.generate_custom_primitive_lines(trees, self.primitives)
        body = ["x = [np.asarray(data, dtype=float)]", "outputs = []"]
        if not self.pointwise:
            definitions += [f"COLUMNS = {self._list_columns()!a}", "", ""]
            definitions += generate_definition_lines(read_rows)
            rows = f"read_rows(data, COLUMNS, {self.has_named_inputs})"
            body[0] = f"x = {rows}.reshape(-1, len(INPUTS)).T"
        for tree in trees:
            body += export.generate_numpy_lines(tree, self.primitives, "member")
            body.append("outputs.append(np.full(x[0].shape, member))")
        if len(trees) == 1:
            result = "outputs[0]"
        elif cooperation.mechanism == "ranges":
            owners = f"np.searchsorted({list(cooperation.cuts)}, x[{cooperation.feature}], 'right')"
            result = f"np.take_along_axis(np.array(outputs), {owners}[None], 0)[0]"
        else:
            combine = compute_mean if cooperation.mechanism == "mean" else compute_median
            definitions += ["", "", *generate_definition_lines(combine)]
            result = f"{combine.__name__}(np.array(outputs))"
        lines = [
            "import numpy as np",
            "",
            f"INPUTS = {list(self.primitives.inputs)!a}",
            *definitions,
            "",
            "",
            '@np.errstate(all="ignore")',
            "def predict(data):",
            *(f"    {line}" for line in [*body, f"return {result}"]),
        ]
        return "\n".join(lines) + "\n"

    def format_formulas(self, digits: int | None = None) -> list[str]:
        """Format each member as infix text.

        Args:
            digits: The significant digits of constants, besides `guard_digits`; None for all.

        Returns:
            One formula for each member.
        """
        digits = self._add_guard_digits(digits)
        return [export.format_formula(tree, self.primitives, digits) for tree in self.trees]

    def to_latex(self, digits: int | None = None) -> str:
        """Format the team as LaTeX.

        Args:
            digits: The significant digits of constants, besides `guard_digits`; None for all.

        Returns:
            One formula, for math mode with amsmath.
        """
        digits, cooperation = self._add_guard_digits(digits), self.cooperation
        parts = [export.format_latex(tree, self.primitives, digits) for tree in self.trees]
        if len(parts) == 1:
            return parts[0]
        if cooperation.mechanism != "ranges":
            return rf"\operatorname{{{cooperation.mechanism}}}\left({', '.join(parts)}\right)"
        name = export.format_latex_name(self.primitives.inputs[cooperation.feature])
        tests = [f"{name} < {export.format_latex_number(cut, digits)}" for cut in cooperation.cuts]
        cases = map("{} & {}".format, parts, [*tests, r"\text{otherwise}"])
        return r"\begin{cases} " + r" \\ ".join(cases) + r" \end{cases}"

    def _add_guard_digits(self, digits: int | None) -> int | None:
        return None if digits is None else digits + self.guard_digits


register_controller(RegressionPolicy)
