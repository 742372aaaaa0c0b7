import pickle

import numpy as np
import pandas as pd
import pytest

from teamgp.gp_agents import load_policy
from teamgp.regression import TeamRegressor

X = pd.DataFrame(np.random.default_rng(0).uniform(1, 5, (80, 2)), columns=["x0", "x1"])
Y = X.x0 / X.x1 + np.random.default_rng(1).normal(0, 0.05, 80)


@pytest.fixture(scope="module")
def model():
    parameters = {"functions": ("+", "*", "/"), "parsimony": 0.5, "settings": {"patience": 2}}
    return TeamRegressor(generations=3, random_state=0, **parameters).fit(X, Y).choose(0)


def test_load_restores_front_and_parameters(model, tmp_path):
    model.save(tmp_path / "model.toml")
    loaded = TeamRegressor.load(tmp_path / "model.toml")
    assert loaded.get_params() == model.get_params()
    assert loaded.front_.table(17) == model.front_.table(17)
    assert load_policy(tmp_path / "model.toml")(X).tolist() == model.predict(X).tolist()
    assert loaded.choose(-1).predict(X).tolist() == model.front_[-1].policy(X).tolist()


def test_load_accepts_a_plain_controller_file(model, tmp_path):
    model.policy_.save(tmp_path / "model.toml")
    loaded = TeamRegressor.load(tmp_path / "model.toml")
    assert loaded.predict(X).tolist() == model.predict(X).tolist()
    with pytest.raises(ValueError, match="no front_"):
        loaded.choose(0)


def test_loaded_model_rejects_swapped_columns_with_default_names(model, tmp_path):
    model.save(tmp_path / "model.toml")
    for estimator in (model, TeamRegressor.load(tmp_path / "model.toml")):
        with pytest.raises(ValueError, match="same order"):
            estimator.predict(X[["x1", "x0"]])


def test_file_never_holds_or_imports_code(model, tmp_path):
    path, duplicate = tmp_path / "model.toml", pickle.loads(pickle.dumps(model))
    settings = {"patience": 2, "selection": min}
    duplicate.set_params(random_state=np.random.RandomState(0), settings=settings).save(path)
    path.write_text(path.read_text().replace("patience = 2", 'patience = 2\nselection = "this:s"'))
    loaded = TeamRegressor.load(path)
    assert (loaded.random_state, loaded.settings) == (None, {"patience": 2})


def test_pickle_keeps_history(model):
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.history_ == model.history_
    assert loaded.history_.measure == model.history_.measure
