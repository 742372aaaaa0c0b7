"""Sin regression as a task for the evolution loop, with its presets."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.measure import Measure
from ..envs.sin_regression_v0 import HIGH, LOW, SinProblem, compute_root_sum_square
from ..gp_agents.evolution.settings import Settings
from ..gp_agents.expressions.cooperation import Cooperation
from ..gp_agents.expressions.functions import make_expression_primitives
from ..gp_agents.expressions.policy import RegressionPolicy
from ..gp_agents.genome.teams import Teams
from ..gp_agents.genome.trees import Team
from ..gp_agents.optimizers.least_squares.levenberg_marquardt import Sample
from ..gp_agents.registry import register_entry
from .settings import RegressionSettings
from .task import RegressionTask

PRESETS = {
    "default": RegressionSettings(
        population=100,
        generations=200,
        initial_depth=3,
        max_nodes=150,
        selection="lexicase",
        crossover_rate=0.3,
        mutation_rate=0.7,
        tuning_steps=8,
        grafts=16,
        forbid_poles=True,
    ),
    # Soule's Table 1 and section 3.1. docs/soule.md lists the readings.
    "paper": RegressionSettings(
        population=1000,
        generations=100,
        members=5,
        initialisation="grow",
        initial_depth=0,
        function_probability=0.45,
        constant_range=10.0,
        max_nodes=100_000,
        selection="rank",
        elites=0,
        best_copies=50,
        crossover_rate=0.8,
        mutation_rate=0.0,
        constant_rate=0.05,
        constant_step=0.5,
    ),
}
_POLE_MARGIN = 0.02


class SinRegression(RegressionTask):
    """The task of fitting sin on the env's grid. A case is a grid point.

    A team's fitness is exactly minus its reward in the env with the same keywords.

    Args:
        n_points: The number of evenly spaced points, both ends included.
        low: The first point.
        high: The last point.
    """

    def __init__(self, n_points: int = 40, low: float = LOW, high: float = HIGH) -> None:
        self.problem = problem = SinProblem(n_points, "grid", low, high)
        self.n_cases = problem.n_points
        margin = _POLE_MARGIN * (problem.high - problem.low)
        self.box = np.array([[problem.low - margin, problem.high + margin]])
        self._cached_sample: tuple[Array, Sample] | None = None

    @property
    def presets(self) -> Mapping[str, Settings]:
        return PRESETS

    @property
    def measure(self) -> Measure:
        return Measure("error")

    def describe(self) -> dict[str, Any]:
        problem = self.problem
        keywords = {"n_points": problem.n_points, "low": problem.low, "high": problem.high}
        return {"name": "sin", "env": keywords}

    def prepare(self) -> None:
        settings, problem = self.settings, self.problem
        self.primitives = make_expression_primitives(settings.functions, ["x"])
        cuts = np.linspace(problem.low, problem.high, settings.team_size + 1)[1:-1].tolist()
        self.cooperation = Cooperation(
            settings.cooperation, tuple(cuts) if settings.cooperation == "ranges" else ()
        )

    def get_sample(self, cases: Array) -> Sample:
        if self._cached_sample is None or not np.array_equal(cases, self._cached_sample[0]):
            points = self.problem.grid[cases]
            self._cached_sample = cases, Sample.from_table(points[:, None], np.sin(points))
        return self._cached_sample[1]

    def errors(self, teams: Teams, cases: Array) -> Array:
        groups = self.iter_squared_errors(teams, self.get_sample(cases))
        return np.concatenate([errors[:, : len(cases)] for errors in groups])

    def fitness(self, errors: Array) -> Array:
        return compute_root_sum_square(errors)

    def policy(self, team: Team) -> RegressionPolicy:
        return RegressionPolicy.from_trees([member["tree"] for member in team], self.cooperation)


register_entry("sin", SinRegression, controller=RegressionPolicy)
