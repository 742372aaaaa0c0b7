import numpy as np
import pandas as pd
import pytest

from teamgp.regression import TeamRegressor

NAMES = ["a", "b", "c"]
TABLE = pd.DataFrame(np.random.default_rng(0).uniform(1, 3, (300, 3)), columns=NAMES)
NOISE = np.random.default_rng(1).normal(size=300)


def fit_model(target, table=TABLE, sample_weight=None, **parameters):
    return TeamRegressor(random_state=0, **parameters).fit(table, target, sample_weight)


@pytest.mark.parametrize(
    "law",
    [
        "2.5 * a**2 - 0.7 * b**2 + 3.0 * b - 1.3",
        "a * b * c",
        "a * b * sin(c)",
        "a * exp(-0.5 * b / c)",
        "0.07957747154594767 * a / (b**2 * sqrt(c))",
        "4.2 * a**1.37",
    ],
)
def test_recovers_law_in_shortest_form(law):
    assert fit_model(TABLE.eval(law)).formulas() == [law]


def test_recovers_law_in_signed_features():
    assert fit_model((TABLE - 2).eval("b * exp(-a**2)"), TABLE - 2).formulas() == [
        "b * exp(-1.0 * a**2)"
    ]


def test_recovers_law_over_many_decades():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(10 ** rng.uniform([22, 22, 8], [25, 25, 10], (300, 3)), columns=[*"mMr"])
    force = table.eval("6.674e-11 * m * M / r**2")
    assert fit_model(force, table).formulas() == ["6.674e-11 * m * M / r**2"]
    assert fit_model(force * (1 + NOISE / 50), table).formulas(2) == ["6.7e-11 * m * M / r**2"]


def test_under_noise_constants_keep_only_the_digits_that_the_data_supports():
    (found,) = fit_model(TABLE.eval("a * b / c + 3.14159265 * a") + NOISE / 200).formulas()
    assert found == "a * (b / c + 3.141592653589793)"
    (found,) = fit_model(TABLE.eval("1.2345678 * a") + NOISE / 10).formulas()
    assert found.startswith("1.23")
    assert len(found) <= len("1.2345 * a")


@pytest.mark.parametrize(
    "parameters",
    [{"constants": False}, {"settings": {"constant_share": 0, "tuning_steps": 0, "grafts": 0}}],
)
def test_fits_without_constants(parameters):
    x = np.linspace(-1, 1, 40)
    model = fit_model(x**3 + x**2 + x, x[:, None], functions=("+", "-", "*", "/"), **parameters)
    assert model.predict([[3.0]]) == pytest.approx(39)
    assert all(tree["op"].all() for entry in model.front_ for tree in entry.policy.trees)


def test_an_interaction_is_found_among_fifty_features():
    table = np.random.default_rng(0).normal(size=(300, 50))
    assert fit_model(table[:, 7] * table[:, 31] + NOISE / 10, table).formulas() == ["x7 * x31"]


@pytest.mark.parametrize("loss", ["absolute", "huber"])
def test_robust_losses_ignore_a_fifth_of_the_rows_being_wrong(loss):
    target = TABLE.eval("a * b / c") + (np.arange(300) % 5 == 0) * 20 * abs(NOISE)
    assert fit_model(target, loss=loss, generations=10).formulas() == ["a * b / c"]


@pytest.mark.parametrize(
    ("loss", "best"), [("squared", 7 / 3), ("absolute", 2), ("relative", 4 / 3)]
)
def test_each_loss_has_its_own_best_constant(loss, best):
    target = np.tile([1.0, 2.0, 4.0], 100) + NOISE / 1e6
    model = fit_model(target, loss=loss, max_nodes=1, generations=1)
    assert model.predict(TABLE[:1]) == pytest.approx(best, abs=0.03)


def test_sample_weight_scales_row_losses():
    first = np.arange(300) < 150
    target = np.where(first, TABLE.a * TABLE.b, TABLE.c)
    assert fit_model(target, sample_weight=first).formulas() == ["a * b"]
    model = fit_model(1.0 * first, sample_weight=0.1 + 0.2 * first, max_nodes=1, generations=1)
    assert model.predict(TABLE[:1]) == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize(
    ("weights", "message"),
    [(-NOISE, "negative"), (0 * NOISE, "zero"), ([1, 2], "300 rows"), (NOISE * np.inf, "infinity")],
)
def test_rejects_invalid_weights(weights, message):
    with pytest.raises(ValueError, match=f"sample_weight.*{message}"):
        fit_model(NOISE, sample_weight=weights)


def test_the_relative_loss_refuses_a_zero_target():
    with pytest.raises(ValueError, match="y holds a zero"):
        fit_model(np.arange(300), loss="relative")
