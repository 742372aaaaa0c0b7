"""A random forest, which ranks the features and gives the first estimate of the noise."""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from ...core.arrays import Array
from ..dataset import Dataset
from ..scaling import Scaler

_MIN_ROWS, _MAX_ROWS, _TREE_COUNT, _MAX_SPLIT_FEATURES = 8, 1000, 40, 50


def fit_random_forest(data: Dataset, scaler: Scaler) -> tuple[Array, Array]:
    """Return the out-of-bag predictions, and each feature's importance.

    Unlike a correlation, the importance detects non-monotonic effects and interactions.
    """
    if len(data) < _MIN_ROWS:
        return np.full(len(data), np.median(data.target)), np.zeros(len(data.names))
    table = scaler.scale_table(data.table)[:, : len(data.names)].astype(np.float32)
    target = scaler.scale_target(data.target)
    forest = ExtraTreesRegressor(
        _TREE_COUNT,
        min_samples_leaf=2,
        max_features=min(table.shape[1], _MAX_SPLIT_FEATURES),
        bootstrap=True,
        random_state=data.seed,
    ).fit(table[:_MAX_ROWS], target[:_MAX_ROWS], data.weights[:_MAX_ROWS])
    totals, counts = np.zeros((2, len(data)))
    for tree, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        is_out_of_bag = np.bincount(rows, minlength=len(data)) == 0
        totals += is_out_of_bag * tree.predict(table, check_input=False)
        counts += is_out_of_bag
    predictions = scaler.target_center + scaler.target_scale * totals / counts.clip(1)
    return predictions, forest.feature_importances_


def select_features(importances: Array, max_count: int) -> list[int]:
    """Return the indices of the most important features, in increasing order."""
    return sorted(np.argsort(-importances, kind="stable")[:max_count].tolist())
