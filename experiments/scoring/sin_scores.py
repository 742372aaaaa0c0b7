"""Scores any kind of policy on sin."""

from typing import Any

import numpy as np

from ...core.arrays import Array
from ...gp_agents import Policy
from .evaluation import Scores

_DENSE_POINT_COUNT = 1000


def score_sin(policy: Policy, task: Any, seeds: Array) -> Scores:
    """Return Soule's error on the grid, and the RMSE on, between and outside the grid's points.

    The outside points span half the range on each side. Each score also has a `_clipped` form,
    with predictions clipped to [-1, 1], since many learners clip their actions.
    """
    problem = task.problem
    span = problem.high - problem.low
    fractions = (np.arange(_DENSE_POINT_COUNT) + 0.5) / _DENSE_POINT_COUNT
    point_sets = {
        "points": problem.grid,
        "between": problem.low + span * fractions,
        "outside": np.where(fractions < 0.5, problem.low, problem.high) + span * (fractions - 0.5),
    }
    errors = {}
    with np.errstate(all="ignore"):
        predictions = {key: predict_points(policy, x) for key, x in point_sets.items()}
        for suffix, limit in {"": np.inf, "_clipped": 1.0}.items():
            squares = {
                key: (np.clip(predictions[key], -limit, limit) - np.sin(x)) ** 2
                for key, x in point_sets.items()
            }
            errors[f"error{suffix}"] = float(squares["points"].sum() ** 0.5)
            errors |= {f"rmse_{k}{suffix}": float(v.mean() ** 0.5) for k, v in squares.items()}
    return Scores(errors, task.describe()["env"])


def predict_points(policy: Policy, points: Array) -> Array:
    """Return the prediction of `policy` at each of `points`."""
    policy.reset(seed=0)
    # The inherited `__call__` needs an agent axis: one agent observes all the points.
    inputs = points[None] if type(policy).__call__ is Policy.__call__ else points
    predictions = np.asarray(getattr(policy, "predict_points", policy)(inputs.copy()), np.float64)
    if predictions.size != points.size:
        raise ValueError(
            f"the policy {policy.name!r} returned {predictions.size} predictions "
            f"for {points.size} points"
        )
    return predictions.ravel()
