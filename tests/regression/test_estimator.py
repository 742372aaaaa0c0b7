import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sympy
from sklearn.datasets import make_friedman1
from sklearn.utils.estimator_checks import check_estimator

from teamgp.gp_agents import RegressionPolicy, load_policy
from teamgp.regression import TeamRegressor
from teamgp.regression.symbolic import to_sympy

X, Y = make_friedman1(300, 5, noise=0.5, random_state=20)
X_NEW, Y_NEW = make_friedman1(1000, 5, random_state=21)
NAMES = ["speed", "fuel (l/h)", "lambda", "tanh", "a_b$"]


def make_small_regressor(**parameters):
    return TeamRegressor(**{"generations": 8, "population": 30, "random_state": 0} | parameters)


@pytest.mark.slow
def test_passes_check_estimator():
    results = check_estimator(make_small_regressor(population=10, generations=4), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.slow
def test_the_defaults_learn_friedman():
    model = TeamRegressor(random_state=0).fit(X, Y)
    assert model.score(X_NEW, Y_NEW) > 0.99
    assert model.policy_.size < 50


def test_recovers_linear_law_in_original_units():
    table = pd.DataFrame(100 * X, columns=list("abcde"))
    model = TeamRegressor(1, random_state=0).fit(table, 3 * table.a - 0.5 * table.c + 7)
    a, c = sympy.symbols("a c", real=True)
    difference = sympy.Poly(model.to_sympy() - (3 * a - 0.5 * c + 7), a, c)
    assert max(map(abs, difference.coeffs())) < 1e-9
    assert model.policy_.size == 9


@pytest.mark.parametrize(
    ("scales", "shift", "gain"), [([1e-6, 1, 1e9, 3, 1e150], 0, 1e-170), (-1.8, 1.7e9, 1e6)]
)
def test_extreme_units_cost_no_accuracy(scales, shift, gain):
    model = make_small_regressor().fit(X * scales + shift, (Y + shift) * gain)
    errors = model.predict(X_NEW * scales + shift) / gain - shift - Y_NEW
    assert errors.var() + errors.mean() ** 2 < 0.05 * Y_NEW.var()


@pytest.mark.parametrize("cooperation", ["median", "mean", "ranges"])
def test_file_and_exports_match_predict(cooperation, tmp_path):
    functions = ("+", "-", "*", "/", "sin", "cos", "exp", "log", "sqrt")
    frame, new = (pd.DataFrame(table, columns=NAMES) for table in (X, X_NEW[:50]))
    model = make_small_regressor(
        cooperation=cooperation, functions=functions, range_feature="tanh"
    ).fit(frame, Y)
    model.choose(-1)
    expected, scope = model.predict(new), {}
    model.save(tmp_path / "model.toml")
    assert TeamRegressor.load(tmp_path / "model.toml").predict(new).tolist() == expected.tolist()
    assert load_policy(tmp_path / "model.toml")(new[NAMES[::-1]]).tolist() == expected.tolist()
    exec(model.to_numpy(), scope)
    assert scope["predict"](new) == pytest.approx(expected, rel=1e-9)
    symbols = [sympy.Symbol(name, real=True) for name in NAMES]
    for protected in (True, False):
        function = sympy.lambdify(symbols, model.to_sympy(protected), "numpy")
        assert function(*new.to_numpy().T) == pytest.approx(expected, rel=1e-9)
    assert r"\text{fuel (l/h)}" in model.to_latex()
    assert '"fuel (l/h)"' in "".join(model.formulas())


def test_sympy_agrees_at_a_zero_denominator():
    policy = RegressionPolicy(["(+ (/ 3 (/ (- x 1) x)) (if x (log (- x 1)) (/ x 0)))", "x", "9"])
    x, points = sympy.Symbol("x", real=True), np.array([0.0, 1.0, 2.0, -1.0])
    assert sympy.lambdify(x, to_sympy(policy))(points) == pytest.approx(policy(points))
    assert [float(to_sympy(policy).subs(x, p)) for p in points] == pytest.approx(policy(points))


def test_sympy_expressions_pickle_and_let_features_have_the_names_of_functions():
    names = ["protected_div", "team_median", "sin", "abs", "pi"]
    members = [
        "(/ pi protected_div)",
        "(sin (* 3.141592653589793 sin))",
        "(sqrt (** abs team_median))",
    ]
    policy = RegressionPolicy(members, inputs=names)
    expression = pickle.loads(pickle.dumps(to_sympy(policy)))
    assert expression == to_sympy(policy)
    function = sympy.lambdify(sympy.symbols(names, real=True), expression, "numpy")
    assert function(*(X - 0.5).T) == pytest.approx(policy(X - 0.5))


def test_exported_code_checks_its_columns_and_matches_them_by_name():
    policy, scope = RegressionPolicy(["(- a b)"], inputs=["a", "b"]), {}
    exec(policy.to_numpy(), scope)
    for predict in (scope["predict"], policy):
        assert predict(pd.DataFrame({"b": [1], "extra": [9], "a": [5]})).tolist() == [4]
        with pytest.raises(ValueError, match="rows of 2 features"):
            predict(np.zeros((100, 3)))
        with pytest.raises(ValueError, match="no column 'a'"):
            predict(pd.DataFrame({"b": [1], "c": [5]}))


def test_error_names_column_that_mixes_numbers_and_text():
    frame = pd.DataFrame(X, columns=NAMES).assign(town=[1.5, "Oslo"] * 150)
    with pytest.raises(ValueError, match=r"column 'town'.*'Oslo'"):
        make_small_regressor().fit(frame, Y)
    with pytest.raises(ValueError, match="column 'x5'"):
        make_small_regressor().fit(frame.to_numpy(), Y)


def test_restores_units_without_arithmetic_functions():
    assert (
        make_small_regressor(functions=["*", "tanh"])
        .fit(X, 9 + 3 * X[:, 0])
        .score(X, 9 + 3 * X[:, 0])
        > 0.999
    )


def test_ranges_assign_rows_to_members():
    x = np.linspace(-1, 1, 200)[:, None]
    target = np.where(x[:, 0] < 0, 5 + x[:, 0], -3 * x[:, 0])
    model = make_small_regressor(n_members=2, cooperation="ranges").fit(x, target)
    assert model.predict(x) == pytest.approx(target, abs=1e-6)
    assert model.deciding_member(x).tolist() == [0] * 100 + [1] * 100
    assert model.member_outputs(x)[1] == pytest.approx(-3 * x[:, 0], abs=1e-6)


@pytest.mark.parametrize("cooperation", ["median", "ranges"])
@pytest.mark.parametrize(
    ("table", "target"),
    [
        (X, np.full(len(X), 0.1)),
        (np.ones_like(X), Y),
        (X[:, [0, 0, 0, 1, 1]], Y),
        (X[:1], Y[:1]),
        (X[:2], Y[:2]),
    ],
    ids=["constant target", "constant features", "duplicates", "one row", "two rows"],
)
def test_degenerate_data_gives_finite_predictions(table, target, cooperation):
    model = make_small_regressor(cooperation=cooperation).fit(table, target)
    assert np.isfinite(model.predict(X_NEW)).all()
    assert model.predict(table).mean() == pytest.approx(target.mean(), rel=0.05)


@pytest.mark.parametrize(
    "parameters",
    [
        {"functions": ["+", "sine"]},
        {"cooperation": "vote"},
        {"n_members": 0},
        {"population": 1},
        {"parsimony": -1},
        {"range_feature": 5},
        {"batch_rows": 0},
        {"loss": "cubed"},
        {"max_nodes": 0},
    ],
)
def test_error_names_invalid_parameter(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters)).removesuffix("s")):
        make_small_regressor(**parameters).fit(X, Y)


def test_one_seed_gives_one_model_on_any_number_of_cores():
    one, two = (make_small_regressor(n_jobs=jobs, batch_rows=100).fit(X, Y) for jobs in (1, 2))
    assert one.front_.table(17) == two.front_.table(17)
    assert (
        one.history_
        == two.history_
        != make_small_regressor(random_state=1, batch_rows=100).fit(X, Y).history_
    )


@pytest.mark.slow
def test_memory_is_independent_of_population():
    table, target = make_friedman1(200_000, 10, random_state=0)
    make_small_regressor().fit(X, Y)  # compiling takes memory of its own
    tracemalloc.start()
    model = make_small_regressor(n_members=1, population=200, generations=3).fit(table, target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * table.nbytes
    assert model.score(table, target) > 0.6


def test_failed_fit_changes_nothing():
    frame = pd.DataFrame(X[:, :2] + 1, columns=["a", "b"])
    model = make_small_regressor().fit(frame, frame.a / frame.b)
    with pytest.raises(ValueError, match="negative"):
        model.fit(frame[["b", "a"]], Y, sample_weight=-np.ones(len(Y)))
    assert model.predict(frame) == pytest.approx(frame.a / frame.b)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a"]])
    with pytest.raises(ValueError, match="loss"):
        (unfitted := make_small_regressor(loss="cubed")).fit(frame, Y)
    assert not hasattr(unfitted, "n_features_in_")


def test_subnormal_data_is_rejected_by_name():
    with pytest.raises(ValueError, match="column 'x1' of X has a scale"):
        make_small_regressor().fit(X * [1, 1e-310, 1, 1, 1], Y)
    with pytest.raises(ValueError, match="y has a scale"):
        make_small_regressor().fit(X, Y * 1e-310)


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2024-01-01", periods=10),
        pd.date_range("2024-01-01", periods=10, tz="Europe/Oslo"),
        pd.timedelta_range(0, periods=10),
    ],
)
def test_time_columns_do_not_depend_on_their_unit(times):
    model = make_small_regressor().fit(pd.DataFrame({"t": times.as_unit("s")}), np.arange(10))
    for unit in ("s", "ms", "ns"):
        assert model.predict(pd.DataFrame({"t": times[3:4].as_unit(unit)})) == pytest.approx(3)


def test_printed_formulas_keep_digits_that_cancel():
    x = 1_700_012_345 + 60 * np.arange(10.0)
    model = make_small_regressor().fit(x[:, None], 20 + 0.001 * (x - x[0]))
    for text in (model.formulas(4)[0], str(model.front_).splitlines()[-1].split(maxsplit=3)[3]):
        assert eval(text, {"x0": x}) == pytest.approx(model.predict(x[:, None]), abs=0.01)


@pytest.mark.parametrize("cooperation", ["median", "ranges"])
@pytest.mark.parametrize("limit", [{"max_seconds": 1e-9}, {"settings": {"max_seconds": 1e-9}}])
def test_expired_deadline_skips_every_search(limit, cooperation):
    model = TeamRegressor(cooperation=cooperation, random_state=0, **limit).fit(X, Y)
    assert model.history_ == []
    assert model.score(X_NEW, Y_NEW) > 0.6  # the linear model


def test_max_seconds_ends_an_unbounded_search():
    model = make_small_regressor(generations=10**9, max_seconds=1, settings={"patience": 0}).fit(
        X, Y
    )
    assert model.score(X_NEW, Y_NEW) > 0.6
