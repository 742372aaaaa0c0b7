"""The best model at each size, as a list that shows itself as a table."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..gp_agents.expressions.policy import RegressionPolicy
from ..render import notebook

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..render.charts.figures import Destination

_DIGITS = 4
_COLUMNS = "entry", "size", "fitness", "formula"


def format_team(policy: RegressionPolicy, digits: int | None) -> str:
    members = policy.format_formulas(digits)
    team = f"{policy.cooperation.mechanism}({', '.join(members)})"
    return team if len(members) > 1 else members[0]


@dataclass(frozen=True, eq=False)
class FormulaEntry:
    """The best model found at one size.

    Attributes:
        size: The number of nodes in all its members.
        fitness: Its leave-one-out loss, as a fraction of a constant's loss.
        policy: The model, which predicts when called.
    """

    size: int
    fitness: float
    policy: RegressionPolicy = field(repr=False)

    def formula(self, digits: int | None = None) -> str:
        """Return the model as infix text. A team is written `median(first, second, third)`.

        Args:
            digits: The minimum significant digits of each constant, or None for all digits.
        """
        return format_team(self.policy, digits)


class FormulaFront(list[FormulaEntry]):
    """A list of `FormulaEntry`, smallest first, in which each fits better than the one before.

    Attributes:
        chosen: The index of the entry that the regressor predicts with.
    """

    chosen: int = 0

    def _format_rows(self, digits: int) -> list[tuple[str, ...]]:
        return [
            (
                f"{index}{'*' * (index == self.chosen)}",
                str(entry.size),
                f"{entry.fitness:.4g}",
                entry.formula(digits),
            )
            for index, entry in enumerate(self)
        ]

    def table(self, digits: int = _DIGITS) -> str:
        """Return a line of text for each entry. A star marks the chosen entry.

        Args:
            digits: The minimum significant digits of each constant.
        """
        rows = [_COLUMNS, *self._format_rows(digits)]
        return "\n".join("{:<6}{:>5}  {:<11}{}".format(*row) for row in rows)

    def plot(self, path: "Destination" = None) -> "Figure":
        """Return a matplotlib figure of fitness against size.

        Args:
            path: A file to save the figure to, if any.
        """
        from ..render.charts.front_plot import plot_front

        sizes, losses = [entry.size for entry in self], [entry.fitness for entry in self]
        return plot_front(sizes, losses, self.chosen, self[self.chosen].formula(3), path)

    def __str__(self) -> str:
        return self.table()

    def __repr__(self) -> str:
        sizes = ", ".join(str(entry.size) for entry in self)
        return f"<FormulaFront: sizes {sizes}; entry {self.chosen} is chosen>"

    def _repr_html_(self) -> str:
        title = "The best model at each size (* is chosen)"
        return notebook.format_table(title, _COLUMNS, self._format_rows(_DIGITS))
