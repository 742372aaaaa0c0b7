"""The functions that an expression tree may use: the built-in ones, and users' own."""

from collections.abc import Iterable, Sequence

from ...core.validation import require_choice
from ..genome.trees import Operator, Primitives
from .builtin import BUILTINS
from .custom import REGISTRY


def make_expression_primitives(
    functions: Iterable[str] | None, inputs: Sequence[str]
) -> Primitives:
    """Return `functions` (None for all that are registered), `inputs` and constants."""
    known = {row.name: Operator(row.name, op, row.arity) for op, row in BUILTINS.items()}
    known |= {name: Operator(name, row.op, row.arity) for name, row in REGISTRY.items()}
    names = (
        known if functions is None else [require_choice("function", f, known) for f in functions]
    )
    return Primitives([known[name] for name in names], inputs, constants=True)
