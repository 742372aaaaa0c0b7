"""Collecting terms, factoring, and rounding constants."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teamgp.gp_agents import RegressionPolicy
from teamgp.gp_agents.expressions.algebra import POLYNOMIAL_ALGEBRA, Algebra
from teamgp.gp_agents.expressions.builtin import ADD, OPS, SUBTRACT
from teamgp.gp_agents.expressions.simplify import simplify_expression
from teamgp.gp_agents.expressions.writing import expand_powers
from teamgp.gp_agents.optimizers.least_squares.levenberg_marquardt import Sample
from teamgp.regression.formulas.rounding import round_constants

NAMES = ["a", "b", "c"]


def make_policy(tree):
    return RegressionPolicy.from_trees([tree], inputs=NAMES)


def parse_expression(text):
    return RegressionPolicy([text], inputs=NAMES).trees[0]


def format_simplified(text, **options):
    return make_policy(simplify_expression(parse_expression(text), **options)).format_formulas()[0]


def make_tree_strategy(unary_names, binary_names, leaves):
    def make_calls(children):
        binary = st.tuples(st.sampled_from(binary_names), children, children)
        unary = st.tuples(st.sampled_from(unary_names), children)
        return (binary | unary).map(lambda tokens: f"({' '.join(tokens)})")

    texts = st.recursive(st.sampled_from([*NAMES, *leaves]), make_calls, max_leaves=8)
    return texts.map(parse_expression)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(+ (* 2 (* a b)) (- (* b a) (* 0 c)))", "3.0 * a * b"),
        ("(- (* a (* b c)) (* (* a a) c))", "a * c * (b - a)"),
        ("(+ (* a a) (- (* b b) (* 2 (* a b))))", "(a - b)**2"),
        ("(sin (- 1.5707963267948966 a))", "cos(a)"),
        ("(/ (exp a) (exp b))", "exp(a - b)"),
        ("(* -0.5 (log (/ (* a a) (* b b))))", "log(b / a)"),
        ("(exp (* 2 (log a)))", "a**2"),
    ],
)
def test_algebra_collects_and_factors(text, expected):
    assert format_simplified(text, algebra=Algebra(range(3), OPS.values())) == expected


@settings(max_examples=60)
@given(make_tree_strategy(["sin", "cos", "sqrt", "abs"], "+-*/", ["1.5", "-0.7"]))
def test_algebra_preserves_values_where_features_change_sign(tree):
    rows = np.random.default_rng(0).uniform([1, -1, -1], [3, 1, 1], (300, 3))
    expected = pytest.approx(make_policy(tree)(rows), rel=1e-6, abs=1e-6)
    simplified = simplify_expression(tree, algebra=Algebra([0], OPS.values()))
    assert make_policy(simplified)(rows) == expected
    assert make_policy(expand_powers(simplified))(rows) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(- a (+ a 2))", "-2.0"),
        ("(+ (+ (* 2 a) (* 3 b)) (+ (* 0.5 a) (/ b 2)))", "2.5 * a + 3.5 * b"),
        ("(+ (if a (+ b (+ b b)) c) (if a (* 3 b) c))", "2.0 * if(a, 3.0 * b, c)"),
        ("(+ (+ a a) 1)", "2.0 * a + 1.0"),
        ("(/ (* a b) a)", "a * b / a"),
        ("(* 2 (+ a b))", "2.0 * (a + b)"),
    ],
)
def test_polynomial_algebra_collects_like_terms(text, expected):
    assert format_simplified(text, algebra=POLYNOMIAL_ALGEBRA) == expected


@given(make_tree_strategy(["log", "sqrt", "abs"], [*"++-**/", "min"], ["0", "2", "-0.5"]))
def test_polynomial_algebra_preserves_values_at_singularities(tree):
    rows = np.random.default_rng(0).integers(-1, 3, (200, 3))
    simplified = simplify_expression(tree, algebra=POLYNOMIAL_ALGEBRA)
    assert len(simplified) <= len(tree)
    assert make_policy(simplified)(rows) == pytest.approx(make_policy(tree)(rows), abs=1e-9)


def test_show_collects_like_terms_but_simplified_stays_exact():
    policy = RegressionPolicy(["(+ (* 2 x) (* 3 x))"])
    assert list(policy.iter_text_lines())[-1] == "tree: 5.0 * x"
    assert policy.simplified().format_formulas() == ["2.0 * x + 3.0 * x"]


@pytest.mark.parametrize(
    ("text", "ops", "expected"),
    [
        ("(+ (* 0 (exp a)) b)", [ADD], "b"),
        ("(+ (+ a (* -2 b)) -1)", [ADD, SUBTRACT], "a - 2.0 * b - 1.0"),
        ("(+ a (* -2 b))", [ADD], "a + -2.0 * b"),
        ("(+ (- 0 (* 2 a)) b)", [ADD, SUBTRACT], "-2.0 * a + b"),
    ],
)
def test_assume_finite_removes_zero_weights_and_minus_signs(text, ops, expected):
    assert format_simplified(text, assume_finite=True, ops=ops) == expected


def fit_rounded_constant(text, x, y):
    sample = Sample.from_table(x[:, None], y, 1 / np.abs(y))
    return round_constants(parse_expression(text), sample, len(x))["value"][1]


@pytest.mark.parametrize(
    ("text", "slope", "row_count", "noise"),
    [("(* 2 a)", 1.05, 10, 0.01), ("(/ 2 a)", 10, 22, 0.03), ("(* 2 a)", 1.41, 100, 0.02)],
)
def test_short_decimal_does_not_become_irrational(text, slope, row_count, noise):
    x = np.linspace(1, 10, row_count)
    for seed in range(10):
        y = slope * (x if "*" in text else 1 / x)
        y *= 1 + noise * np.random.default_rng(seed).normal(size=row_count)
        constant = fit_rounded_constant(text, x, y)
        assert constant == float(f"{constant:.5g}") == pytest.approx(slope, rel=0.02)


@pytest.mark.parametrize("slope", [math.pi / 3, math.pi**2, math.sqrt(2), 1 / 3])
def test_precise_data_recovers_simple_number(slope):
    x = np.linspace(1, 10, 100)
    y = slope * x * (1 + 1e-4 * np.random.default_rng(0).normal(size=100))
    assert fit_rounded_constant("(* 2 a)", x, y) == slope
