import numpy as np
import pytest

from teamgp.gp_agents import RegressionPolicy, Settings, Task
from teamgp.gp_agents.expressions.functions import make_expression_primitives
from teamgp.gp_agents.genome.syntax import format_tree
from teamgp.gp_agents.genome.trees import INPUT


class Counting(Task):
    """Member m should hold the input x `target_counts[m]` times. No tree is executed."""

    primitives = make_expression_primitives(["+", "sin"], ["x", "y"])
    n_cases = 4

    def __init__(self, target_counts=(5,), weight=1.0):
        self.target_counts, self.weight = np.array(target_counts), weight

    @property
    def presets(self):
        options = {"population": 30, "generations": 6, "initial_depth": 2, "max_nodes": 25}
        return {"default": Settings(members=len(self.target_counts), size_penalty=0.01, **options)}

    def count_inputs(self, teams):
        nodes = teams.trees.nodes
        is_x = (nodes["op"] == INPUT) & (nodes["value"] == 0)
        return np.add.reduceat(is_x.astype(int), teams.trees.starts[:-1])[teams.members]

    def errors(self, teams, cases):
        self.work += len(teams) * len(cases)
        target_counts = self.target_counts[: teams.members.shape[1]]
        distance = abs(self.count_inputs(teams) - target_counts).sum(axis=1)
        return self.weight * distance[:, None].repeat(len(cases), axis=1)

    def policy(self, team):
        trees = [format_tree(member["tree"], self.primitives) for member in team]
        return RegressionPolicy(trees, inputs=["x", "y"])


@pytest.fixture(name="Counting")
def get_counting_class():
    return Counting


@pytest.fixture
def outcome():
    def get_outcome(run):
        front = [(entry.fitness, entry.policy.to_toml()) for entry in run.front]
        return run.policy.to_toml(), run.history, front

    return get_outcome
