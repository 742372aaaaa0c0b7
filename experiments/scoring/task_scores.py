"""Scores a policy on a user's task, by that task's errors."""

import copy
from contextlib import closing
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...gp_agents import Controller, ExpressionTask, Forest, Policy, Task, Teams
from ...gp_agents.control.contracts import mark_user_code


def score_task(policy: Policy, task: Task[Any], cases: Array) -> dict[str, Any]:
    """Return the error on each of `cases`, and the fitness of those errors."""
    task = copy.copy(task)
    if not hasattr(task, "settings"):  # no run has configured the task
        task.settings, task.seed, task.jobs = task.presets["default"], 0, 1
    task.search_state = dict(getattr(task, "search_state", {}))
    with closing(task):
        task.prepare()
        if isinstance(task, ExpressionTask):
            with mark_user_code("by the task's score"):
                errors = np.asarray([task.score(policy, cases)], np.float64)
        else:
            errors = np.asarray(task.errors(_to_teams(policy, task), cases), np.float64)
        return {"error": errors[0], "fitness": float(task.fitness(errors)[0])}


def _to_teams(policy: Policy, task: Task[Any]) -> Teams:
    """Convert `policy` to trees, which is valid only if `task` rebuilds it from them."""
    if isinstance(policy, Controller):
        team = task.adopt(policy)
        rebuilt = task.policy(team)
        if type(rebuilt) is type(policy) and rebuilt.options() == policy.options():
            forest = Forest.from_teams([team], task.tree_names)
            return Teams.from_forest(forest, len(task.tree_names), len(team))
    raise ValueError(
        f"{type(task).__name__} can score only the controllers that it makes, not {policy.name}; "
        "pass register_task a scorer for other policies"
    )
