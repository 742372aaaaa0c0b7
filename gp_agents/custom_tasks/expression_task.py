"""A base for users' tasks whose teams are formulas."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.arrays import Array
from ..evolution.task import Task
from ..expressions.cooperation import Cooperation
from ..expressions.functions import make_expression_primitives
from ..expressions.policy import RegressionPolicy
from ..genome.teams import Teams
from ..genome.trees import Team
from ..task_spec import TaskSpec


class ExpressionTask(Task):
    """A task whose teams are formulas. A subclass sets the attributes and writes `score`.

    Attributes:
        inputs: The names of the features.
        functions: The names of built-in functions, and of those registered with `primitive`.
        cooperation: How the members' outputs are combined: "median" or "mean".
    """

    inputs: Sequence[str] = ("x",)
    functions: Sequence[str] = ("+", "-", "*", "/")
    cooperation = "median"

    @abstractmethod
    def score(self, policy: Any, cases: Array) -> Any:
        """Measure one team.

        Args:
            policy: The team. `policy(rows)` returns its value for each row of `inputs`.
            cases: The cases to score it on.

        Returns:
            Its error on each case; lower is better.
        """

    def prepare(self) -> None:
        self.primitives = make_expression_primitives(self.functions, self.inputs)

    def errors(self, teams: Teams, cases: Array) -> Array:
        errors = np.empty((len(teams), len(cases)))
        template = self.policy(teams.forest(0).team(self.tree_names))
        for row in range(len(teams)):
            policy = copy.copy(template)  # shares the primitives, which are slow to construct
            policy.team = teams.forest(row).team(self.tree_names)
            with np.errstate(all="ignore"):
                scores = self.score(policy, cases)
            if np.shape(scores) != cases.shape:
                raise ValueError(
                    f"{type(self).__name__}.score must give one error for each of the "
                    f"{len(cases)} cases, not an array of shape {np.shape(scores)}"
                )
            errors[row] = scores
        return errors

    def policy(self, team: Team) -> RegressionPolicy:
        trees = [member["tree"] for member in team]
        policy = RegressionPolicy.from_trees(trees, Cooperation(self.cooperation), self.inputs)
        policy.evolved_on = TaskSpec(type(self).__name__)  # or it would default to the sin task
        return policy
