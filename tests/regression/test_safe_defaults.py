import importlib.util
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression

from teamgp.regression import TeamRegressor

SPEC = importlib.util.spec_from_file_location(
    "safety", Path(__file__).parents[2] / "benchmarks" / "regression_safety.py"
)
safety = importlib.util.module_from_spec(SPEC)
SPEC.loader.exec_module(safety)


@pytest.mark.parametrize(
    ("table", "seed"),
    [
        ("skewed", 0),
        ("skewed", 4),
        ("skewed, 40 rows", 12),
        ("mistyped target", 0),
        ("mistyped features", 1),
        ("15 rows", 3),
        ("10 rows", 1),
        ("10 noisy rows", 5),
        ("doubled rows", 5),
        ("40 weak features", 8),
        ("counts", 0),
        ("rare flags", 10),
    ],
)
def test_r2_is_close_to_linear_regression_on_hard_tables(table, seed):
    ours, linear, _ = safety.compare_with_linear(table, seed)
    assert ours > linear - 0.1


def test_small_noisy_data_is_not_overfitted():
    X, y = load_diabetes(return_X_y=True)
    models = TeamRegressor(random_state=0), LinearRegression()
    ours, linear = (model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) for model in models)
    assert ours > linear - 0.05


def test_pure_noise_gives_a_constant():
    rng = np.random.default_rng(0)
    model = TeamRegressor(random_state=0).fit(rng.normal(size=(300, 5)), rng.normal(size=300))
    assert model.policy_.size == 1


def test_rare_predictable_targets_are_not_outliers():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 5, (800, 3))
    y = rng.exponential(30, 800) * (rng.random(800) < 0.3)
    y += (X[:, 0] == 0) * (X[:, 1] == 0) * rng.uniform(8000, 16000, 800)
    model = TeamRegressor(generations=20, random_state=0).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.8
