import math
import pickle

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

from teamgp.gp_agents import RegressionPolicy, parse_policy
from teamgp.gp_agents.expressions.builtin import ARITHMETIC, BUILTINS
from teamgp.gp_agents.expressions.cooperation import Cooperation, compute_median
from teamgp.gp_agents.expressions.evaluator import evaluate_pairs
from teamgp.gp_agents.expressions.export import format_formula
from teamgp.gp_agents.genome.trees import Forest
from teamgp.regression.symbolic import to_sympy

ROWS = np.vstack(
    [
        [[a, b] for a in (0.0, 1.0, -2.0, 1e200) for b in (0.0, 1.0, -2.0, 1e-200)],
        np.random.default_rng(0).normal(size=(45, 2)),
    ]
)


def make_tree_strategy(names):
    def make_calls(children):
        return st.one_of(
            st.tuples(st.just(builtin.name), *[children] * builtin.arity).map(
                lambda x: f"({' '.join(x)})"
            )
            for builtin in BUILTINS.values()
            if builtin.name in names
        )

    leaves = st.sampled_from(["a", "b", "a", "b", "0", "1", "-2.5", "1e300"])
    return st.recursive(leaves, make_calls, max_leaves=14)


EXACT_TREES = make_tree_strategy([*ARITHMETIC, "sqrt", "abs", "min", "max", "if"])
ALL_TREES = make_tree_strategy([builtin.name for builtin in BUILTINS.values()])


def load_export(policy):
    scope = {}
    exec(policy.to_numpy(), scope)
    return scope["predict"]


@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        ("(- (* x 3) (+ x 1))", [-9, -1, 3]),
        ("(/ 8 x)", [-2, 1, 4]),
        ("(log x)", [math.log(4), 0, math.log(2)]),
        ("(sqrt x)", [2, 0, 2**0.5]),
        ("(if x 1 (abs x))", [4, 0, 1]),
        ("(- (max x 1) (min x 1))", [5, 1, 1]),
        *(
            (f"({f} x)", [getattr(math, f)(x) for x in (-4, 0, 2)])
            for f in ("sin", "cos", "exp", "tanh")
        ),
    ],
)
def test_builtin_function_values(tree, expected):
    policy = RegressionPolicy([tree])
    assert policy([-4, 0, 2]) == pytest.approx(expected)
    assert load_export(policy)([-4, 0, 2]) == pytest.approx(expected)


@given(st.lists(EXACT_TREES, min_size=1, max_size=4), st.sampled_from(["median", "mean", "ranges"]))
def test_file_and_numpy_export_are_bit_exact(members, cooperation):
    cuts = [-2.0, 0.0, 1.0][: len(members) - 1] if cooperation == "ranges" else []
    policy = RegressionPolicy(members, cooperation, cuts, ["a", "b"], "b")
    np.testing.assert_array_equal(load_export(policy)(ROWS), policy(ROWS))
    np.testing.assert_array_equal(parse_policy(policy.to_toml())(ROWS), policy(ROWS))


@given(ALL_TREES)
def test_simplification_and_scalar_evaluation_are_bit_exact(tree):
    policy = RegressionPolicy([tree], inputs=["a", "b"])
    assert policy.simplified().size <= policy.size
    np.testing.assert_array_equal(policy.simplified()(ROWS), policy(ROWS))
    by_row = evaluate_pairs(Forest.from_trees(policy.trees), np.zeros((len(ROWS), 1), int), ROWS)
    np.testing.assert_array_equal(by_row[:, 0], policy(ROWS))


def test_simplification_removes_identities():
    policy = RegressionPolicy(["(+ (* (/ x x) (* (+ 1 2) x)) (* (- x x) x))"]).simplified()
    assert format_formula(policy.trees[0], policy.primitives) == "3.0 * x"


def test_formulas_keep_the_order_of_operations():
    policy = RegressionPolicy(["(- (* (+ x 1) -2e-9) (- x (/ x (* x (sin x)))))"])
    infix = "(x + 1.0) * (-2e-09) - (x - x / (x * sin(x)))"
    assert format_formula(policy.trees[0], policy.primitives) == infix
    assert policy.to_latex(3) == (
        r"\left(x + 1\right) \cdot \left(-2 \cdot 10^{-9}\right) - "
        r"\left(x - \frac{x}{x \cdot \sin\left(x\right)}\right)"
    )


def test_cooperation_mechanisms():
    members, x = ["x", "0", "(* x -2)"], [-1.0, 0.5, 1.0]
    voting = RegressionPolicy(["-0.8", "121.4", "0.02"])  # the paper's own example
    assert (voting(x).tolist(), voting.deciding_member(x).tolist()) == ([0.02] * 3, [2] * 3)
    averaging = RegressionPolicy(members, "mean")
    assert averaging(x) == pytest.approx([1 / 3, -1 / 6, -1 / 3])
    assert averaging.deciding_member(x).tolist() == [-1] * 3
    ranges = RegressionPolicy(members, "ranges", [0, 1])
    assert (ranges(x).tolist(), ranges.deciding_member(x).tolist()) == ([-1, 0, -2], [0, 1, 2])
    assert ranges.member_outputs(x).tolist() == [x, [0, 0, 0], [2, -1, -2]]


@pytest.mark.parametrize("members", range(1, 10))
def test_median_outvotes_nan_in_batches_of_any_size(members):
    outputs = np.random.default_rng(members).normal(size=(members, 2000))
    outputs[outputs > 1] = np.nan
    expected = np.median(np.nan_to_num(outputs, nan=np.inf), axis=0)
    for rows in (5, 2000):
        actual = np.nan_to_num(compute_median(outputs[:, :rows]), nan=np.inf)
        np.testing.assert_array_equal(actual, expected[:rows])


def test_observation_shapes():
    points, table = RegressionPolicy(["x"]), RegressionPolicy(["(- a b)"], inputs=["a", "b"])
    for shape in [(), (0,), (7,), (3, 1), (2, 300_000)]:
        x = np.arange(math.prod(shape)).reshape(shape)
        np.testing.assert_array_equal(points.predict(x)[0], x.astype(float), strict=True)
    assert table([[3, 1], [5, 1]]).tolist() == [2, 4]
    with pytest.raises(ValueError, match="rows of 2 features"):
        table(np.zeros((2, 3)))
    with pytest.raises(ValueError, match="NaN or infinity"):
        points([np.nan])


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ('cooperation = "medain"', "did you mean 'median'"),
        ('cooperation = "ranges"', "3 members need 2 cuts"),
        ('cooperation = "ranges"\ncuts = [1, 0]', "ascending"),
        ('cooperation = "ranges"\ncuts = [nan, 0]', "NaN"),
        ("cuts = [0, 1]", "cuts belong"),
        ('inputs = ["x", "x"]', "differ"),
        ('inputs = ["y"]', "unknown primitive 'x'"),
    ],
)
def test_invalid_file_error_names_cause(header, message):
    with pytest.raises(ValueError, match=message):
        parse_policy(
            f'format = 1\ntask = "regression"\n{header}\n' + '[[members]]\ntree = "x"\n' * 3
        )


@pytest.mark.parametrize(
    "tree",
    ["(+ x " * 5000 + "x" + ")" * 5000, "(+ " * 5000 + "x" + " x)" * 5000],
    ids=["right", "left"],
)
def test_depth_5000(tree):
    policy = pickle.loads(pickle.dumps(RegressionPolicy([tree]))).simplified()
    assert policy([2.0]) == load_export(policy)([2.0]) == 10_002
    assert format_formula(policy.trees[0], policy.primitives).count("x") == 5001
    assert policy.to_latex().count("x") == 5001
    assert policy.simplify_for_display()([2.0]) == 10_002


def test_exports_escape_input_names():
    names = ["a'); raise SystemExit #\n", r"$\bad{_%", "min", "2"]
    policy = RegressionPolicy([r'(+ "$\\bad{_%" (min min "2"))'], inputs=names)
    assert (
        load_export(policy)([[0, 1, 5, 3]]) == parse_policy(policy.to_toml())([[0, 1, 5, 3]]) == 4
    )
    assert policy.to_latex().startswith(r"\text{\$\textbackslash{}bad\{\_\%} + ")


def test_sympy_converts_depth_5000():
    expression = to_sympy(RegressionPolicy(["(/ x " * 5000 + "x" + ")" * 5000]))
    assert expression.func.__name__ == "protected_div"


def test_rounded_formula_keeps_digits_that_cancel():
    table = 1700012345.0 + 60 * np.arange(10)[:, None]
    trees = RegressionPolicy(["(- (* 0.001 t) 1699992.345)"], inputs=["t"]).trees
    fitted = RegressionPolicy.from_trees(trees, inputs=["t"], table=table)
    for policy in (fitted, parse_policy(fitted.to_toml()), pickle.loads(pickle.dumps(fitted))):
        assert policy.format_formulas(4) == ["0.001 * t - 1699992.345"]
        assert policy.to_latex(4).endswith("1699992.345")


@pytest.mark.parametrize("digits", [2, 4, 8])
@pytest.mark.parametrize(
    "text",
    [
        "(* (- t 1000.12345678) (- t 1000.12345678))",
        "(sin (+ (* 3.123456789 t) 0.123456789))",
        "(exp (- (* 1.23456789 t) 1234.56789123))",
    ],
)
def test_rounded_formula_agrees_with_predictions(text, digits):
    t, trees = np.linspace(1000, 1001, 50), RegressionPolicy([text], inputs=["t"]).trees
    policy = RegressionPolicy.from_trees(trees, inputs=["t"], table=t[:, None])
    printed = eval(policy.format_formulas(digits)[0], {"t": t, "sin": np.sin, "exp": np.exp})
    assert printed == pytest.approx(policy(t), abs=50 * 10.0**-digits * np.ptp(policy(t)))


def test_guard_digits_are_zero_without_cancellation_and_cover_cuts():
    table = np.linspace(1, 3, 50)[:, None]
    trees = RegressionPolicy(["(+ (* 1.2345678 t) 0.7654321)", "0"], inputs=["t"]).trees
    policy = RegressionPolicy.from_trees(trees, inputs=["t"], table=table)
    assert policy.format_formulas(3) == ["1.23 * t + 0.765", "0"]
    cooperation = Cooperation("ranges", (1700012347.0,))
    policy = RegressionPolicy.from_trees(trees[1:] * 2, cooperation, table=table + 1700012345)
    assert "x < 1700012347" in policy.to_latex(3)


@pytest.mark.parametrize(("named_inputs", "expected"), [(True, 4), (False, -4), (None, 4)])
def test_default_input_names_match_columns_as_fitted(named_inputs, expected):
    names, table = ["x0", "x1"], pd.DataFrame({"x1": [1], "x0": [5]})
    trees = RegressionPolicy(["(- x0 x1)"], inputs=names).trees
    fitted = RegressionPolicy.from_trees(trees, inputs=names, named_inputs=named_inputs)
    for predict in (fitted, parse_policy(fitted.to_toml()), load_export(fitted)):
        assert predict(table).tolist() == [expected]
        if named_inputs:
            with pytest.raises(ValueError, match="no column 'x0'"):
                predict(table.rename(columns={"x0": "y"}))


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_time_columns_are_read_in_seconds(unit):
    policy = RegressionPolicy(["(+ start duration)"], inputs=["start", "duration"])
    start = pd.to_datetime(["1970-01-02 01:00+01:00"]).as_unit(unit)
    table = pd.DataFrame({"duration": pd.to_timedelta(["1min"]).as_unit(unit), "start": start})
    for predict in (policy, load_export(policy)):
        assert predict(table).tolist() == [86_460]
        assert predict(np.array([[1, 2]], "m8[m]").astype(f"m8[{unit}]")).tolist() == [180]


@pytest.mark.parametrize("protected", [True, False])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("e", "(* (exp 1) e)"),
        ("sin", "(cos (+ sin 1.5707963267948966))"),
        ("sqrt", "(* 1.4142135623730951 (** sqrt 0.5))"),
        ("pi", "(* 3.141592653589793 pi)"),
        ("abs", "(log (sqrt (* abs abs)))"),
        ("exp", "(tanh (exp exp))"),
        ("reduce", "(min reduce (max reduce 1))"),
        ("less", "(< less 1)"),
        ("select", "(if select 2 (== select 1))"),
    ],
)
def test_sympy_allows_features_named_like_functions(name, text, protected):
    rows, symbol = np.array([-2.0, 0.5, 1.5]), sympy.Symbol(name, real=True)
    for policy in (
        RegressionPolicy([text], inputs=[name]),
        RegressionPolicy([text, "3", text], "ranges", [0, 1], [name]),
    ):
        function = sympy.lambdify([symbol], to_sympy(policy, protected), "numpy")
        assert function(rows) == pytest.approx(policy(rows))
