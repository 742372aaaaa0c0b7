"""The greedy pruning algorithm, with the edits and their acceptance test as parameters."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Model = TypeVar("Model")
Edit = TypeVar("Edit")


def prune(
    model: Model,
    generate_edits: Callable[[Model], Iterable[Edit]],
    try_edit: Callable[[Model, Edit], Model | None],
) -> Iterator[Model]:
    """Yield `model`, and then the result of each accepted edit.

    Each step applies the first of `generate_edits(model)` for which `try_edit(model, edit)` returns
    a model and not None. Pruning ends when every edit is rejected, so a generator whose budget is
    exhausted yields nothing.
    """
    current: Model | None = model
    while current is not None:
        yield (model := current)
        results = (try_edit(model, edit) for edit in generate_edits(model))
        current = next((result for result in results if result is not None), None)
