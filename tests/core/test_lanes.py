"""Lanes against NumPy, and against the same source compiled for scalars."""

import numpy as np
import pytest

from teamgp.core.arrays import allocate_aligned
from teamgp.core.compiler.blocks import as_blocks, load_record, make_block_dtype, store_record
from teamgp.core.compiler.jit import inlined, kernel
from teamgp.core.compiler.lanes import (
    bit_length,
    cast,
    gather,
    make_masked_predicate,
    to_lane_bitmask,
    where,
)

WIDTH = 32
INPUTS = {"a": "i4", "b": "i4", "small": "u1", "x": "f8", "y": "f8", "u": "u8", "v": "u8"}
INPUTS |= {"p": "?", "q": "?"}
# Each is evaluated by compiled code, and by NumPy on the same inputs.
EXPRESSIONS = [
    *(f"a {sign} b" for sign in ("+", "-", "*", "&", "|", "^", "/")),
    *(f"x {sign} y" for sign in "+-*/"),
    *(f"{left} {sign} {right}" for left, right in ("ab", "xy", "uv") for sign in ("<", ">=", "!=")),
    *("a <= b", "a > b", "a == b", "x == y", "a << small", "a >> small", "3 - a", "x * 2.5 + a"),
    *("-a", "~a", "abs(a)", "abs(x)", "-x", "min(a, b)", "max(a, 0)", "min(u, v)"),
    *("u * v", "u + v", "u >> np.uint64(33)", "p & q", "p | ~q", "p ^ q", "a + p", "x * p"),
    *("where(p, a, b)", "where(x < y, x, 1.0)", "where(p, u, v)", "where(p, q, True)"),
    *("cast(a, np.float64)", "cast(a / 7, np.int32)", "cast(a, np.bool_)", "cast(p, np.int64)"),
    *("bit_length(abs(a))", "gather(table, small)", "costly(p, (a, u))"),
]
TABLE = np.arange(100, 116, dtype=np.int32)


@inlined
def has_same_parity(a, u):
    return a & 1 == cast(u & np.uint64(1), np.int32)


IN_NUMPY = {
    "np": np,
    "min": np.minimum,
    "max": np.maximum,
    "where": np.where,
    "cast": lambda values, to: values.astype(to),
    "bit_length": lambda values: np.array([int(value).bit_length() for value in values]),
    "gather": lambda table, index: table[index],
    "costly": lambda needed, pair: needed & (pair[0] % 2 == pair[1] % 2),
    "table": TABLE,
}


def make_inputs():
    rng, values = np.random.default_rng(0), np.zeros(WIDTH, list(INPUTS.items()))
    values["a"], values["b"] = rng.integers(-9, 10, (2, WIDTH)) ** 3
    values["b"][:4] = values["a"][:4]
    values["small"] = rng.integers(16, size=WIDTH)
    values["x"], values["y"] = rng.normal(size=(2, WIDTH))
    values["x"][:5], values["y"][:5] = [np.nan, np.inf, 0, 1, 1], [1, np.inf, 0, 0, np.nan]
    values["u"], values["v"] = rng.integers(2**64, size=(2, WIDTH), dtype=np.uint64)
    values["p"], values["q"] = rng.random((2, WIDTH)) < 0.5
    return values


@pytest.fixture(scope="module")
def results():
    """NumPy's results, then those in lanes and those one by one, as records."""
    inputs = make_inputs()
    with np.errstate(all="ignore"):
        expected = [eval(text, IN_NUMPY | {n: inputs[n] for n in INPUTS}) for text in EXPRESSIONS]
    record = np.dtype([*INPUTS.items(), *((f"r{i}", e.dtype) for i, e in enumerate(expected))])
    lines = [
        "def evaluate_expressions(record, table):",
        *(f"    {name} = record.{name}" for name in INPUTS),
    ]
    lines += [f"    record.r{i} = {text}" for i, text in enumerate(EXPRESSIONS)]
    scope = {"np": np, "where": where, "cast": cast, "bit_length": bit_length, "gather": gather}
    scope |= {"costly": make_masked_predicate(has_same_parity), "__name__": __name__}
    exec("\n".join(lines), scope)
    evaluate_expressions = inlined(scope["evaluate_expressions"])

    def run(lane_records, scalar_records, blocks, table):
        block = as_blocks(blocks)[0]
        for lane in range(len(lane_records)):
            store_record(block, lane, lane_records[lane])
            evaluate_expressions(scalar_records[lane], table)
        evaluate_expressions(block, table)
        for lane in range(len(lane_records)):
            load_record(block, lane, lane_records[lane])
        return to_lane_bitmask(block.p)

    lane_records = np.zeros(WIDTH, record)
    lane_records[list(INPUTS)] = inputs
    scalar_records = lane_records.copy()
    bits = kernel(run)(
        lane_records,
        scalar_records,
        allocate_aligned(1, dtype=make_block_dtype(record, WIDTH)),
        TABLE,
    )
    return expected, lane_records, scalar_records, bits


def test_every_operator_agrees_with_numpy(results):
    expected, lane_records, scalar_records, _ = results
    for i, text in enumerate(EXPRESSIONS):
        np.testing.assert_array_equal(lane_records[f"r{i}"], expected[i], f"{text}, in lanes")
        np.testing.assert_array_equal(scalar_records[f"r{i}"], expected[i], f"{text}, one by one")


def test_block_round_trip_preserves_records_and_bitmask_matches(results):
    _, lane_records, _, bits = results
    for name in INPUTS:
        np.testing.assert_array_equal(lane_records[name], make_inputs()[name])
    assert [bool(bits >> lane & 1) for lane in range(WIDTH)] == lane_records["p"].tolist()
