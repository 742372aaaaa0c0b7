"""One trial of Soule's experiment, and the settings of each setup."""

from typing import Any

import numpy as np

from ...core.arrays import Array
from ...gp_agents import RegressionPolicy, evolve
from ...regression import SinRegression
from ..scoring.protocol import evaluate
from .trials import Trial

SINGLE = "single tree"
TABLE_2: dict[str, dict[str, Any]] = {
    SINGLE: {"team_choice": "single"},
    "median 3": {"members": 3},
    "median 5": {"members": 5},
    "ranges 5": {"members": 5, "cooperation": "ranges"},
    "mean 3": {"members": 3, "cooperation": "mean"},
    "mean 5": {"members": 5, "cooperation": "mean"},
    "drawn 3": {"members": 3, "team_choice": "drawn"},
    "drawn 5": {"members": 5, "team_choice": "drawn"},
}
NOT_IN_PAPER: dict[str, dict[str, Any]] = {
    "five populations": {"team_choice": "populations"},
    "clones": {"team_choice": "clones"},
    "assembled from five runs": {"team_choice": "assembled"},
    "one corresponding pair crosses": {"team_crossover": "one"},
    "one random pair crosses": {"team_crossover": "random"},
    "masked members cross": {"team_crossover": "mask"},
    "single tree, population 5,000": {"team_choice": "single", "population": 5000},
}
FIT_TOLERANCE = 0.25
"""A member fits a point if its absolute error there is at most this."""
_MAX_ERROR = 1e100


def measure_specialisation(outputs: Array, target: Array) -> Trial:
    """Return the fraction of points that some member fits, minus that which the best one fits."""
    with np.errstate(all="ignore"):
        errors = np.fmin(np.abs(outputs - target), _MAX_ERROR)
    is_fitted = errors <= FIT_TOLERANCE
    by_some, by_best = is_fitted.any(axis=0).mean(), is_fitted.mean(axis=1).max()
    return {
        "fitted_by_some_member": by_some,
        "fitted_by_best_member": by_best,
        "specialisation": by_some - by_best,
        "best_member_error": np.linalg.norm(errors, axis=1).min(),
    }


def run_trial(setup: str, seed: int, generations: int) -> Trial:
    """Run one evolution. As in Table 2, the result is the last generation's best team."""
    task, settings = SinRegression(), (TABLE_2 | NOT_IN_PAPER)[setup]
    run = evolve(task, "paper", seed, jobs=1, quiet=True, generations=generations, **settings)
    policy, points = run.last_policy, task.problem.grid
    assert isinstance(policy, RegressionPolicy)
    scores = evaluate(policy, "sin").errors
    curves: dict[str, list[float]] = {
        "error": [row.best_fitness for row in run.state.history],
        "node_evaluations": [row.work // len(points) for row in run.state.history],
    }
    return {
        **{key: np.fmin(scores[key], _MAX_ERROR) for key in scores if "clipped" not in key},
        **measure_specialisation(policy.member_outputs(points), np.sin(points)),
        "nodes": policy.size,
        "largest_tree": run.state.population.sizes.max(),
        "node_evaluations": curves["node_evaluations"][-1],
        "curves": curves,
        "files": [policy.to_toml()],
    }
