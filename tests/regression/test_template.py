"""`template`, `start_from`, and the parser of their formulas."""

import numpy as np
import pandas as pd
import pytest

from teamgp.gp_agents import RegressionPolicy
from teamgp.gp_agents.expressions.infix import parse_infix
from teamgp.regression import TeamRegressor

ROWS = pd.DataFrame(np.random.default_rng(0).uniform(1, 5, (300, 3)), columns=["T", "x", "z"])
T, X, Z = ROWS.to_numpy().T
NOISE = np.random.default_rng(1).normal(size=300)


def fit_model(y, rows=ROWS, **parameters):
    parameters = {"generations": 3, "population": 20, "random_state": 0} | parameters
    return TeamRegressor(**parameters).fit(rows[:100], y[:100])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("lambda - 2 - 3 / 4 / 5", 3 - 2 - 3 / 4 / 5),
        ("-lambda**2 * -2**-1", 4.5),
        ("2**lambda**2", 512),
        ('"fuel (l/h)" * sin(pi / 2) + max(1e1, .5)', 17),
        ("if(lambda < 2 + 2, town[Oslo], 0)", 1),
    ],
)
def test_parser_has_python_precedence_and_reads_printed_formulas(text, expected):
    names = ["lambda", "fuel (l/h)", "town[Oslo]"]
    for _ in range(2):
        policy = RegressionPolicy.from_trees([parse_infix("f", text, names).tree], inputs=names)
        assert policy([[3, 7, 1]]) == pytest.approx([expected])
        (text,) = policy.format_formulas()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"template": "a * ?(x, y)"}, "template, position 10: unknown column 'y'"),
        ({"template": "a * (x + "}, "position 10: expected a number, a name or '.', not the end"),
        ({"template": "a ^ x"}, "position 3: expected an operator"),
        ({"template": "sine(x)"}, "position 1: unknown function 'sine'; did you mean 'sin'"),
        ({"template": "exp(x, z)"}, "exp takes 1 arguments and has 2"),
        ({"template": "print('executed')"}, "unknown function 'print'"),
        ({"template": "(" * 5000}, "nested too deeply"),
        ({"template": "a * x + b", "max_nodes": 4}, "max_nodes"),
        ({"template": "?", "warm_start": True}, "template excludes"),
        ({"start_from": ["x", "x * y"]}, r"start_from\[1\], position 5: unknown column 'y'"),
        ({"start_from": ["x * ?"]}, "position 5"),
    ],
)
def test_error_names_the_position_and_the_cause(parameters, message):
    with pytest.raises(ValueError, match=message):
        fit_model(2 * X + 1, **parameters)


@pytest.mark.parametrize(
    ("template", "y", "size"),
    [
        ("a * exp(-b / T) + ?", 5 * np.exp(-3 / T) + 0.5 * X * Z, 12),
        ("?(x) * sin(w * T) + ?(z)", X**2 * np.sin(2.3 * T) + 4 / Z, 12),
        ("T * exp(?)", T * np.exp(X / Z), 6),
        ("a * x / (a + z)", 2.5 * X / (2.5 + Z), 7),
        ("x * z", X * Z, 3),
    ],
)
def test_template_recovers_law(template, y, size):
    model = fit_model(y, template=template)
    assert model.predict(ROWS) == pytest.approx(y, rel=1e-6)
    assert model.policy_.size <= size


def test_template_fits_constants_over_ten_decades():
    rows = pd.DataFrame({"T": np.linspace(250, 500, 30)})
    rate = 1e13 * np.exp(-12028 / rows["T"])
    model = fit_model(rate * (1 + 0.02 * NOISE[:30]), rows, template="a * exp(-b / T)")
    assert model.predict(rows) == pytest.approx(rate, rel=0.03)


def test_template_is_kept_when_the_data_disagrees():
    model = fit_model(X + T * Z + 0.1 * NOISE, template="3.25 * x + ?(z)")
    for entry in model.front_:
        change = entry.policy(ROWS.assign(x=X + 1, T=0)) - entry.policy(ROWS)
        assert change == pytest.approx(3.25)


def test_repeated_name_has_one_value():
    model = fit_model(X + 3 * Z, template="a * x + a * z")
    first, second = model.predict(pd.DataFrame([[0, 1, 0], [0, 0, 1]], columns=ROWS.columns))
    assert first == pytest.approx(second)
    assert 1 < first < 3


def test_start_from_gives_a_law_that_one_generation_misses():
    y = 2.5 * np.sin(7 * X / Z + T)
    assert fit_model(y, generations=1).score(ROWS, y) < 0.9
    model = fit_model(y, generations=1, start_from=["2 * sin(7 * x / z + T)"])
    assert model.predict(ROWS) == pytest.approx(y)
