"""The noise model and the selection criterion, on data whose right model is known."""

import numpy as np
import pytest

from teamgp.regression import TeamRegressor
from teamgp.regression.selection.noise import compute_robust_rms


def fit_model(X, y, seed=0, **parameters):
    return TeamRegressor(random_state=seed, **parameters).fit(X.reshape(len(y), -1), y)


def add_relative_noise(y, fraction, seed=0):
    return y * (1 + fraction * np.random.default_rng(seed).normal(size=len(y)))


@pytest.mark.parametrize("rate", [0.8, -0.8])
def test_exponential_with_relative_noise_beats_the_line(rate):
    x = np.linspace(0, 10, 22)
    model = fit_model(x, add_relative_noise(2 * np.exp(rate * x), 0.05))
    assert model.policy_.size == 6
    assert model.predict(x[:, None]) == pytest.approx(2 * np.exp(rate * x), rel=0.05)


@pytest.mark.parametrize(("seed", "loss"), [(0, "auto"), (1, "auto"), (2, "auto"), (2, "relative")])
def test_arrhenius_law_is_found_over_ten_decades(seed, loss):
    temperature = np.linspace(250, 500, 30)
    rate = 1e13 * np.exp(-100_000 / (8.314 * temperature))
    model = fit_model(temperature, add_relative_noise(rate, 0.02, seed), seed, loss=loss)
    assert model.policy_.size == 6
    assert model.predict(temperature[:, None]) == pytest.approx(rate, rel=0.03)


@pytest.mark.parametrize(
    ("row_count", "outliers"),
    [(100, [9999]), (100, [999]), (100, [-1e12]), (100, [9999, 500, -7000]), (15, [9999])],
)
def test_mistyped_targets_are_ignored(row_count, outliers):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 5, (row_count, 3))
    expected = 2 * X[:, 0] - X[:, 1]
    y = expected + rng.normal(0, 0.1, row_count)
    y[3 : 3 + len(outliers)] = outliers
    model = fit_model(X, y)
    assert model.predict(X) == pytest.approx(expected, abs=0.2)
    assert "x2" not in model.formulas()[0]


@pytest.mark.parametrize(
    ("row_count", "probability", "claim"), [(2000, 0.04, 1000), (2000, 0.02, -1e5)]
)
def test_frequent_large_targets_count_in_the_mean(row_count, probability, claim):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 5, (row_count, 1))
    y = x[:, 0] + claim * (rng.random(row_count) < probability)
    assert fit_model(x, y, generations=10).predict(x).mean() == pytest.approx(y.mean(), rel=0.1)


@pytest.mark.parametrize("factor", [10, 100])
def test_one_percent_of_mistyped_targets_is_ignored(factor):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 5, (2000, 1))
    y = 2 * x[:, 0] + rng.normal(0, 0.3, 2000)
    y[:20] *= factor
    assert fit_model(x, y, generations=2).predict(x) == pytest.approx(2 * x[:, 0], abs=0.05)


@pytest.mark.parametrize("order", [2, 3])
def test_front_omits_formulas_that_interpolate(order):
    X = np.random.default_rng(0).uniform(1, 5, (1030, order**2))
    y = np.linalg.det(X.reshape(-1, order, order)) ** 3
    for entry in fit_model(X[:30], y[:30]).front_:
        error = np.mean((entry.policy(X[30:]) - y[30:]) ** 2) / y.var()
        assert entry.fitness > 1e-3 or error < 0.1


@pytest.mark.parametrize("seed", range(3))
def test_proportional_data_gives_one_short_decimal(seed):
    x = np.linspace(1, 10, 10)
    (formula,) = fit_model(x, add_relative_noise(1.05 * x, 0.01, seed), seed).formulas()
    factor, feature = formula.split(" * ")
    assert (float(factor), feature) == (pytest.approx(1.05, abs=0.01), "x0")
    assert len(factor) <= len("1.0512")


@pytest.mark.parametrize("seed", range(3))
def test_reciprocal_data_gives_no_multiple_of_pi(seed):
    x = np.linspace(1, 10, 22)
    (formula,) = fit_model(x, add_relative_noise(10 / x, 0.03, seed), seed).formulas()
    numerator, feature = formula.split(" / ")
    assert (float(numerator), feature) == (pytest.approx(10, abs=0.15), "x0")
    assert len(numerator) <= len("10.012")


def test_robust_rms_clips_only_outliers():
    errors = np.resize([1.0, -1.0], 100)
    assert compute_robust_rms(1e200 * errors) == pytest.approx(1e200)
    errors[0] = 1e9
    assert compute_robust_rms(errors) == pytest.approx(np.sqrt(99 / (100 - 4**2)))
