"""The name and direction of the quantity behind a fitness, for plots and reports."""

from collections.abc import Iterable
from typing import Any, NamedTuple


class Measure(NamedTuple):
    """The quantity behind a task's fitness.

    Evolution always minimises fitness, so a quantity that should be high is negated.

    Attributes:
        name: The quantity's label, such as "return".
        higher_is_better: Whether the fitness is the negated quantity.
    """

    name: str = "fitness"
    higher_is_better: bool = False

    def from_fitness(self, fitness: Any) -> Any:
        """Convert `fitness`, a number or an array, to the quantity."""
        return 0.0 - fitness if self.higher_is_better else fitness

    def with_size_penalty(self) -> "Measure":
        """Return the measure of a run whose fitness includes a penalty per node."""
        change = "minus" if self.higher_is_better else "plus"
        return self._replace(name=f"{self.name} {change} size penalty")


RETURN = Measure("return", higher_is_better=True)


class History(list[dict[str, Any]]):
    """A run's rows, one per generation, with the `measure` of their fitness columns."""

    def __init__(self, rows: Iterable[dict[str, Any]], measure: Measure) -> None:
        super().__init__(rows)
        self.measure = measure
