"""DataFrames with categories and missing values, and several targets."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sympy

from teamgp.gp_agents import load_policy
from teamgp.regression import TeamRegressor

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "area": RNG.uniform(1, 5, 120),
        "town": RNG.choice(["Oslo", "Rome", 'it\'s "new"\n', None], 120),
        "floor": pd.Categorical(RNG.choice([1, 2], 120)),
        "garden": RNG.random(120) < 0.5,
        "age": pd.array(RNG.choice([10, 20, 35, None], 120), dtype="Int64"),
        "built": pd.to_datetime(RNG.choice(["2020-01-01", "2021-01-01", None], 120), utc=True),
    }
)
Y = 2 * FRAME.area + 3 * (FRAME.town == "Oslo") + 4 * FRAME.garden - 5 * FRAME.age.isna()


def make_regressor(**parameters):
    return TeamRegressor(generations=2, population=20, random_state=0, **parameters)


def list_predictors(model, path):
    model.save(path)
    exec(model.to_numpy(), scope := {})
    copies = TeamRegressor.load(path), pickle.loads(pickle.dumps(model))
    return [scope["predict"], *(copy.predict for copy in copies)]


@pytest.fixture(scope="module")
def model():
    return make_regressor().fit(FRAME, Y)


def test_formula_names_categories_and_missing_values(model):
    expected = "2.0 * area + 3.0 * town[Oslo] + 4.0 * garden - 5.0 * age[missing]"
    assert model.formulas() == [expected]
    assert "town[Oslo]" in {symbol.name for symbol in model.to_sympy().free_symbols}


def test_file_pickle_and_export_encode_new_rows(model, tmp_path):
    rows = FRAME[:3].assign(town=["Oslo", "Bern", None], garden=False, age=[1, np.nan, 1])
    rows["area"] = [1, 1, np.nan]
    path = tmp_path / "model.toml"
    for predict in [model.predict, *list_predictors(model, path), load_policy(path)]:
        assert predict(rows) == pytest.approx([5, -3, 2 * FRAME.area.mean()])


def test_integer_category_matches_its_float():
    frame = FRAME[["floor"]]
    model = make_regressor().fit(frame, 7.0 * (frame.floor == 2))
    assert model.formulas() == ["7.0 * floor[2]"]
    assert model.predict(pd.DataFrame({"floor": [2.0, 1.0]})).tolist() == [7, 0]


def test_infinity_is_rejected_by_name(model):
    with pytest.raises(ValueError, match="'area' holds infinity"):
        model.predict(FRAME.assign(area=np.inf))


def test_numpy_datetimes_do_not_depend_on_their_unit():
    days = np.arange("2024-01-01", "2024-01-11", dtype="datetime64[D]")[:, None]
    model = make_regressor().fit(days.astype("datetime64[s]"), np.arange(10.0))
    for unit in ("D", "ms", "ns"):
        assert model.predict(days[3:4].astype(f"datetime64[{unit}]")) == pytest.approx([3])


def test_several_targets_give_a_formula_each(tmp_path):
    frame = FRAME[["area", "town"]]
    targets = np.column_stack([2 * frame.area, 3.0 * (frame.town == "Rome")])
    model = make_regressor().fit(frame, targets[:, 0]).fit(frame, targets)
    assert model.formulas() == ["2.0 * area", "3.0 * town[Rome]"]
    assert model.to_sympy()[0] == 2 * sympy.Symbol("area", real=True)
    assert model.to_latex().startswith(r"\begin{pmatrix} 2.0 \cdot \text{area} \\ 3.0")
    for predict in [model.predict, *list_predictors(model, tmp_path / "model.toml")]:
        assert predict(frame) == pytest.approx(targets)
    with pytest.raises(ValueError, match="estimators_"):
        model.choose(0)
    assert model.fit(frame, targets[:, 1]).predict(frame) == pytest.approx(targets[:, 1])


def test_verbose_prints_each_generation(capsys):
    model = make_regressor(verbose=True).fit(FRAME[["area"]], Y)
    assert len(capsys.readouterr().out.splitlines()) == len(model.history_)
