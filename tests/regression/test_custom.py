import math
import pickle
import sys
import traceback

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

from teamgp.gp_agents import RegressionPolicy, evolve, primitive
from teamgp.gp_agents.expressions.custom import REGISTRY
from teamgp.regression import SinRegression, TeamRegressor
from teamgp.regression.symbolic import to_sympy

GAIN = 2.0


@primitive(name="wave")
def scaled_wave(a: float, b: float) -> float:
    return GAIN * math.sin(a) + b


@primitive
def bounded_sum(a, b, c, d):
    if a > 1:
        raise OverflowError("too large")
    return a + 10 * b + 100 * c + 1000 * d


def test_primitive_evaluates_and_exports():
    policy, x = RegressionPolicy(["(wave x (bounded_sum 1 2 3 x))"]), np.linspace(0, 1, 50)
    scope = {}
    exec(policy.to_numpy(), scope)
    assert policy(x) == pytest.approx(2 * np.sin(x) + 321 + 1000 * x)
    assert scope["predict"](x) == pytest.approx(policy(x))


def test_evolution_tunes_constants_inside_primitive():
    run = evolve(SinRegression(), functions=["+", "*", "wave"], generations=5, jobs=1)
    assert run.fitness < 1e-6


def test_primitive_exception_keeps_traceback():
    with pytest.raises(OverflowError, match="too large") as caught:
        RegressionPolicy(["(sin (bounded_sum x 2 3 4))"])([0.0, 1.5, 0.5])
    assert traceback.extract_tb(caught.tb)[-1].name == "bounded_sum"
    assert "bounded_sum(1.5, 2.0, 3.0, 4.0)" in caught.value.__notes__[0]
    with pytest.raises(OverflowError, match="too large"):
        evolve(SinRegression(), functions=["+", "*", "bounded_sum"], generations=2, jobs=2)


def test_pickle_loads_without_module_of_unused_primitive(monkeypatch):
    pickled = pickle.dumps(TeamRegressor(2))
    monkeypatch.setitem(sys.modules, __name__, None)  # which makes importing it fail
    assert pickle.loads(pickled).n_members == 2


@pytest.mark.slow
def test_pickles_carry_primitive_to_worker_processes():
    @primitive
    def bump(a):
        return 1 / (1 + a * a)

    X = np.random.default_rng(0).normal(size=(60, 1))
    model = TeamRegressor(1, functions=("+", "*", "bump"), generations=3, random_state=0)
    serial, parallel = (cross_val_score(model, X, bump(X[:, 0]), cv=2, n_jobs=n) for n in (1, 2))
    assert serial.tolist() == parallel.tolist() == [1, 1]

    policy = RegressionPolicy(["(bump x)"])
    for pickled in [pickle.dumps(policy), pickle.dumps(to_sympy(policy))]:
        del REGISTRY["bump"]
        pickle.loads(pickled)
        assert policy([2.0]) == REGISTRY["bump"].function(2.0) == 0.2


@pytest.mark.parametrize(
    ("function", "name", "message"),
    [
        (lambda a: object(), "opaque", "Numba cannot compile the primitive 'opaque'"),
        (lambda: 1.0, "none", "1 to 4"),
        (lambda *a: 1.0, "many", "1 to 4"),
        (lambda a: a, "Sin", "built-in"),
        (lambda a: a, None, "name="),
        (math.erf, "erf", "Python function"),
    ],
)
def test_invalid_primitive_is_rejected_at_registration(function, name, message):
    with pytest.raises((TypeError, ValueError), match=message):
        primitive(function, name=name)
    assert name not in REGISTRY


def test_unknown_primitive_error_names_decorator():
    with pytest.raises(ValueError, match=r"'softplus'.*@teamgp\.gp_agents\.primitive"):
        RegressionPolicy(["(softplus x)"])
