import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1

from teamgp.regression import TeamRegressor

TABLE, Y = make_friedman1(200, 5, noise=0.5, random_state=0)
X = pd.DataFrame(TABLE, columns=["<script>", "$b_$", "c", "d", "e"])


def make_small_regressor(**parameters):
    return TeamRegressor(**{"generations": 6, "population": 30, "random_state": 0} | parameters)


@pytest.fixture(scope="module")
def fitted_model():
    return make_small_regressor().fit(X, Y)


def test_front_is_monotonic_and_selectable(fitted_model):
    model = pickle.loads(pickle.dumps(fitted_model))
    front = model.front_
    assert model.policy_ is front[front.chosen].policy
    assert front[0].size == 1
    assert (np.diff([entry.size for entry in front]) > 0).all()
    assert (np.diff([entry.fitness for entry in front]) < 0).all()
    assert model.choose(0).predict(X).std() == pytest.approx(0)
    assert model.choose(max_nodes=front[2].size).predict(X).tolist() == front[2].policy(X).tolist()
    assert front.table().splitlines()[3].startswith("2*")
    with pytest.raises(ValueError, match="entry must be from"):
        model.choose(len(front))


def test_notebooks_get_tables_with_names_escaped(fitted_model):
    for text in (fitted_model._repr_mimebundle_()["text/html"], fitted_model.front_._repr_html_()):
        assert "&lt;script&gt;" in text
        assert "<script>" not in text
    assert "TeamRegressor" in make_small_regressor()._repr_html_()
    assert "\n" not in repr(fitted_model.front_)


def test_the_plot_needs_no_path(fitted_model):
    figure = fitted_model.front_.plot()
    assert figure.axes[0].lines[0].get_xdata().tolist() == [
        entry.size for entry in fitted_model.front_
    ]
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("cooperation", ["median", "ranges"])
@pytest.mark.parametrize("limit", [2, 20])
def test_max_nodes_bounds_every_model_in_the_datas_units(limit, cooperation):
    model = make_small_regressor(max_nodes=limit, cooperation=cooperation).fit(100 * X + 7, Y)
    assert max(entry.size for entry in model.front_) <= limit
    assert limit < 20 or model.score(100 * X + 7, Y) > 0.6


def test_warm_start_continues_previous_fit(tmp_path):
    target, small_search = (
        X.c * np.sin(6 * X.d),
        {"generations": 1, "population": 2, "n_members": 1},
    )
    first = TeamRegressor(random_state=0).fit(X[:100], target[:100])
    first.save(tmp_path / "model.toml")
    assert (
        make_small_regressor(**small_search).fit(X[100:], target[100:]).formulas()
        != first.formulas()
    )
    for model in (first, TeamRegressor.load(tmp_path / "model.toml")):
        model.set_params(warm_start=True, **small_search).fit(X[100:], target[100:])
        assert model.formulas() == ["c * sin(6.0 * d)"]
        with pytest.raises(ValueError, match="feature names"):
            model.fit(X.iloc[:, :3], target)
