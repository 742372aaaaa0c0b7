"""A loop's state as a NumPy archive, without pickles.

Operators are stored by name, so opcodes may change between releases.
"""

import io
import json
from pathlib import Path

import msgspec
import numpy as np

from ...core.arrays import Array
from ...core.files import check_format
from ..evolution.front import ScoredTeam
from ..evolution.setting_groups import NonNegativeInteger
from ..evolution.state import HistoryRow, State
from ..genome.trees import (
    CONSTANT,
    FIRST_OPERATOR,
    INPUT,
    MAX_NODES,
    NODE,
    Forest,
    Primitives,
    measure_lengths,
)
from ..genome.validation import TreeChecker
from ..migrations import FORMAT

_TASK_PREFIX = "task_"


class _Header(msgspec.Struct):
    format: int
    operators: dict[str, int]
    history: list[dict[str, int | float]]
    stale: NonNegativeInteger
    """The stored name of `State.stall_count`."""
    hard_cases: tuple[int, ...]
    front: list[tuple[int, float, float]] = []
    """Each team's size, fitness and error."""
    plateau: float | None = None


def encode_checkpoint(state: State, primitives: Primitives) -> bytes:
    header = _Header(
        format=FORMAT,
        operators={operator.name: op for op, operator in primitives.operators.items()},
        history=[row._asdict() for row in state.history],
        stale=state.stall_count,
        hard_cases=state.hard_cases,
        front=[(entry.size, entry.fitness, entry.error) for entry in state.front],
        plateau=state.plateau,
    )
    text = json.dumps(msgspec.structs.asdict(header))  # unlike msgspec, it keeps infinities
    arrays: dict[str, Array] = {"header": np.frombuffer(text.encode(), np.uint8)}
    forests = {"population": state.population, "champion": state.champion, "leader": state.leader}
    if state.front:
        forests["front"] = Forest.from_trees(
            [tree for entry in state.front for tree in entry.trees]
        )
    for name, forest in forests.items():
        if forest is not None:
            arrays[f"{name}_ops"] = forest.nodes["op"].copy()
            arrays[f"{name}_values"] = forest.nodes["value"].copy()
            arrays[f"{name}_starts"] = forest.starts
    arrays |= {_TASK_PREFIX + name: array for name, array in state.task_state.items()}
    np.savez(file := io.BytesIO(), **arrays)  # type: ignore[arg-type]
    return file.getvalue()


def load_checkpoint(path: Path, primitives: Primitives) -> State:
    data = path.read_bytes()
    try:
        arrays = _read_archive(data)
        fields = json.loads(arrays["header"].tobytes())
        found_format, names = fields["format"], set(fields.get("operators", ()))
    except Exception as error:  # for damaged bytes, zipfile and NumPy raise a dozen kinds
        raise make_damage_error(path, error) from None
    try:
        check_format(found_format, FORMAT)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    for name in sorted(names - {operator.name for operator in primitives.operators.values()}):
        raise ValueError(f"{path}: the checkpoint uses the primitive {name}, which this run lacks")
    try:
        return _decode_state(msgspec.convert(fields, _Header), arrays, primitives)
    except (LookupError, TypeError, ValueError) as error:
        raise make_damage_error(path, error) from None


def make_damage_error(path: Path, cause: object) -> ValueError:
    return ValueError(
        f"{path}: the checkpoint is damaged ({cause}); "
        "a new run can still start from this run's controller"
    )


def _read_archive(data: bytes) -> dict[str, Array]:
    with np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as archive:
        assert archive.zip is not None
        if name := archive.zip.testzip():
            raise ValueError(f"the checksum of {name} is wrong")
        # The list of entries has no checksum, but the archive's last bytes say how long it is.
        if len(archive.files) != int.from_bytes(data[-12:-10], "little"):
            raise ValueError("entries are missing")
        return dict(archive)


def _decode_state(header: _Header, arrays: dict[str, Array], primitives: Primitives) -> State:
    operators_by_name = {operator.name: operator for operator in primitives.operators.values()}
    ops_and_arities = np.full((max(header.operators.values(), default=FIRST_OPERATOR) + 1, 2), -1)
    ops_and_arities[CONSTANT], ops_and_arities[INPUT] = (CONSTANT, 0), (INPUT, 0)
    for name, op in header.operators.items():
        ops_and_arities[op] = operators_by_name[name].op, operators_by_name[name].arity

    def decode_forest(name: str) -> Forest:
        nodes, starts = np.zeros(len(arrays[f"{name}_ops"]), NODE), arrays[f"{name}_starts"]
        nodes["op"], nodes["arity"] = ops_and_arities[arrays[f"{name}_ops"]].T
        nodes["value"] = arrays[f"{name}_values"]
        measure_lengths(nodes)
        checker = TreeChecker(primitives, MAX_NODES)
        return checker.check_forest(Forest(nodes, starts), len(starts) - 1, "it holds")

    front = []
    if header.front:
        trees = decode_forest("front")
        teams = np.arange(len(trees)).reshape(len(header.front), -1)
        for indices, scores in zip(teams, header.front, strict=True):
            front.append(ScoredTeam(trees.take(indices), *scores))
    return State(
        population=decode_forest("population"),
        history=tuple(HistoryRow(**row) for row in header.history),  # type: ignore[arg-type]
        champion=decode_forest("champion") if header.history else None,
        leader=decode_forest("leader") if header.history else None,
        stall_count=header.stale,
        hard_cases=header.hard_cases,
        front=tuple(front),
        plateau=header.plateau,
        task_state={
            name.removeprefix(_TASK_PREFIX): array
            for name, array in arrays.items()
            if name.startswith(_TASK_PREFIX)
        },
    )
