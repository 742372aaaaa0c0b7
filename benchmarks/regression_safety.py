"""TeamRegressor() beside linear regression on awkward tables: the most test R² lost on any seed.

python benchmarks/regression_safety.py [--seeds 20] [--first 0] [NAME ...]
"""

import argparse
import time

import numpy as np
from sklearn.linear_model import LinearRegression

from teamgp.regression import TeamRegressor

TEST_ROWS = 2000


def make_normal_features(features):
    return lambda rng, row_count: rng.normal(size=(row_count, features))


def make_skewed_features(features, sigma=1.0):
    return lambda rng, row_count: rng.lognormal(0, sigma, (row_count, features))


def make_linear_target(noise):
    return lambda rng, X: 2 * X[:, 0] + X[:, -1] + noise * rng.normal(size=len(X))


def make_multiplicative_target(sigma):
    return lambda rng, X: (2 * X[:, 0] + X[:, 1]) * rng.lognormal(0, sigma, len(X))


def draw_weak_effects(rng, X):
    return X @ rng.normal(size=X.shape[1]) / X.shape[1] ** 0.5 + 0.7 * rng.normal(size=len(X))


def draw_collinear_features(rng, row_count):
    X = rng.normal(size=(row_count, 2))
    return np.c_[
        X[:, 0], X[:, 0], np.ones(row_count), X[:, 0] + 1e-9 * rng.normal(size=row_count), X[:, 1]
    ]


def corrupt_target(X, y):
    y[0] = 100


def corrupt_features(X, y):
    X[:3, 0] *= 30


def duplicate_rows(X, y):
    X[len(X) // 2 :], y[len(y) // 2 :] = X[: len(X) // 2], y[: len(y) // 2]


# Training rows, features, target, and what is then done to the training rows.
TABLES = {
    "skewed": (300, make_skewed_features(4), make_multiplicative_target(0.4), None),
    "skewed, 40 rows": (40, make_skewed_features(3), make_multiplicative_target(0.4), None),
    "very skewed": (200, make_skewed_features(3, 1.5), make_multiplicative_target(0.7), None),
    "mistyped target": (200, make_normal_features(3), make_linear_target(0.5), corrupt_target),
    "mistyped target, 30 rows": (
        30,
        make_normal_features(3),
        make_linear_target(0.5),
        corrupt_target,
    ),
    "mistyped features": (100, make_normal_features(3), make_linear_target(0.5), corrupt_features),
    "15 rows": (15, make_normal_features(3), make_linear_target(0.5), None),
    "10 rows": (10, make_normal_features(2), make_linear_target(0.5), None),
    "10 noisy rows": (10, make_normal_features(2), make_linear_target(2.0), None),
    "12 positive rows": (
        12,
        lambda rng, row_count: rng.uniform(1, 5, (row_count, 3)),
        make_linear_target(1.0),
        None,
    ),
    "30 noisy rows": (30, make_normal_features(5), make_linear_target(2.0), None),
    "doubled rows": (30, make_normal_features(3), make_linear_target(1.5), duplicate_rows),
    "pure noise": (50, make_normal_features(5), lambda rng, X: rng.normal(size=len(X)), None),
    "heavy-tailed features": (
        100,
        lambda rng, row_count: rng.standard_t(2.5, (row_count, 3)),
        make_linear_target(1.0),
        None,
    ),
    "heavy-tailed noise": (
        100,
        make_normal_features(3),
        lambda rng, X: 2 * X[:, 0] + X[:, 1] + rng.standard_t(2, len(X)),
        None,
    ),
    "saturating": (
        150,
        lambda rng, row_count: rng.standard_t(3, (row_count, 2)),
        lambda rng, X: np.tanh(X[:, 0]) + 0.3 * X[:, 1] + 0.2 * rng.normal(size=len(X)),
        None,
    ),
    "40 weak features": (150, make_normal_features(40), draw_weak_effects, None),
    "more features than rows": (30, make_normal_features(60), make_linear_target(0.5), None),
    "copied and constant columns": (40, draw_collinear_features, make_linear_target(1.0), None),
    "counts": (
        100,
        lambda rng, row_count: rng.poisson(2, (row_count, 3)).astype(float),
        lambda rng, X: rng.poisson(0.5 + X[:, 0] + 0.5 * X[:, 1]),
        None,
    ),
    "mostly zeros": (
        200,
        make_skewed_features(3),
        lambda rng, X: (rng.random(len(X)) < 0.3) * X[:, 0] * rng.gamma(2, size=len(X)),
        None,
    ),
    "rare flags": (
        80,
        lambda rng, row_count: 1.0 * (rng.random((row_count, 6)) < 0.08),
        make_linear_target(0.4),
        None,
    ),
}


def compare_with_linear(name, seed):
    """Our test R², linear regression's, and our model."""
    rows, features, target, corrupt = TABLES[name]
    rng = np.random.default_rng(seed)
    X = features(rng, rows + TEST_ROWS)
    y = target(rng, X).astype(float)
    if corrupt:
        corrupt(X[:rows], y[:rows])
    models = TeamRegressor(random_state=seed), LinearRegression()
    return *(model.fit(X[:rows], y[:rows]).score(X[rows:], y[rows:]) for model in models), models[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=TABLES)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first", type=int, default=0)
    options = parser.parse_args()
    for name in options.names:
        start, seeds = time.process_time(), range(options.first, options.first + options.seeds)
        ours, linear, models = zip(
            *(compare_with_linear(name, seed) for seed in seeds), strict=True
        )
        losses, size = (
            np.subtract(linear, ours),
            np.median([model.policy_.size for model in models]),
        )
        print(
            f"{name}: worst loss {losses.max():.3f}; median R² {np.median(ours):.3f} against "
            f"{np.median(linear):.3f}; {size:.0f} nodes; "
            f"{(time.process_time() - start) / len(seeds):.1f} s a fit",
            flush=True,
        )
        for index in np.flatnonzero(losses > 0.1):
            print(f"  seed {seeds[index]}: {ours[index]:.3f} against {linear[index]:.3f}", end=" ")
            print(models[index].formulas(3))
