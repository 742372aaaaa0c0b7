import numpy as np
import pytest

from teamgp.gp_agents import RegressionPolicy
from teamgp.gp_agents.expressions.builtin import BUILTINS, OPS
from teamgp.gp_agents.expressions.evaluator import evaluate_pairs
from teamgp.gp_agents.genome.trees import Forest

RNG = np.random.default_rng(0)
EDGE_CASES = [0, 1, np.pi, np.pi / 2, 1e6, 709.7, 710, 745, 746, 5e-324, 1e-310, 1.7e308]
POINTS = np.concatenate([EDGE_CASES, RNG.uniform(0, 30, 5000), 10 ** RNG.uniform(-300, 300, 5000)])
POINTS = np.concatenate([POINTS, 10 ** RNG.uniform(0, 20, 2000), -POINTS])


@np.errstate(all="ignore")
def evaluate_with_numpy(name, *children):
    return eval(BUILTINS[OPS[name]].code.format("x[0]", "x[1]"), {"np": np, "x": children})


@pytest.mark.parametrize("name", ["sin", "cos", "exp", "log", "sqrt", "tanh"])
def test_functions_match_numpy_and_scalar_evaluation(name):
    policy = RegressionPolicy([f"({name} x)"])
    actual, expected = policy(POINTS), evaluate_with_numpy(name, POINTS)
    large_angle = (name in ("sin", "cos")) & (abs(POINTS) > 1e6)
    np.testing.assert_allclose(actual[~large_angle], expected[~large_angle], 7e-16, 1e-323)
    np.testing.assert_allclose(actual[large_angle], expected[large_angle], 0, 1e-15)
    tree_indices = np.zeros((len(POINTS), 1), int)
    by_row = evaluate_pairs(Forest.from_trees(policy.trees), tree_indices, POINTS[:, None])
    np.testing.assert_array_equal(by_row[:, 0], actual)


@pytest.mark.parametrize("name", ["sin", "cos", "exp", "log", "sqrt", "tanh"])
def test_infinity_and_nan_propagate_as_in_numpy(name):
    x = np.array([1e300, -1e300, 0])
    policy = RegressionPolicy([f"({name} (* x (* 1e300 1e300)))"])
    np.testing.assert_array_equal(
        policy(x), evaluate_with_numpy(name, np.array([np.inf, -np.inf, np.nan]))
    )


def test_powers_keep_the_sign_for_odd_exponents():
    bases, exponents = [0, 1, -1, 2.5, -2.5, 1e-3], [0, 1, 2, 3, -1, -2, 0.5, -1.5, 15, 16, -17]
    rows = np.array([(base, exponent) for base in bases for exponent in exponents])
    policy = RegressionPolicy(["(** a b)"], inputs=["a", "b"])
    np.testing.assert_allclose(policy(rows), evaluate_with_numpy("**", *rows.T), 1e-13)
    assert policy([[-2, 3], [-2, 2], [-4, 0.5], [0, -1]]).tolist() == [-8, 4, 2, 1]
