"""A model that the command made, as Python sees it."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearvote
from cli_support import enter_project, succeeds


@pytest.fixture
def model(tmp_path, monkeypatch):
    enter_project(tmp_path, monkeypatch)
    return nearvote.load("model.nv")


@pytest.mark.parametrize(
    "form",
    [
        lambda frame: frame.iloc[:, ::-1].rename(columns=str.upper),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame[["Größe", "income", "city"]].to_numpy(),
        lambda frame: pl.DataFrame(frame.to_dict("list")),
        pa.Table.from_pandas,
    ],
    ids=["pandas", "dict", "array", "polars", "arrow"],
)
def test_it_answers_as_the_command_does(model, form):
    rows = succeeds("predict model.nv test.csv --proba").rows[1:]
    table = form(pd.read_csv("test.csv"))
    assert model.predict(table).tolist() == [row[0] for row in rows]
    assert model.predict_proba(table).tolist() == [list(map(float, row[1:])) for row in rows]


def test_it_scales_numbers_and_encodes_text(model):
    frame = pd.read_csv("train.csv")
    rows = model.transform(frame)
    assert rows[:, :2].std(axis=0) == pytest.approx(1)
    assert np.array_equal(rows[:, 2:], pd.get_dummies(frame["city"]))


def test_saving_or_pickling_it_loses_nothing(model):
    pickle.loads(pickle.dumps(model)).save("again.nv")
    assert Path("again.nv").read_bytes() == Path("model.nv").read_bytes()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"city": "Oslo"}, "Row 0, column 'city' of X is Oslo, not one of"),
        ({"income": np.nan}, "NaN at row 0, column 1 .'income'."),
        ({"income": "much"}, "'income' of X must hold numbers"),
    ],
)
def test_bad_cells_are_named(model, change, cause):
    with pytest.raises(ValueError, match=cause):
        model.predict(pd.read_csv("test.csv").assign(**change))


def test_its_estimator_takes_its_rows_and_shares_its_k(model):
    frame = pd.read_csv("test.csv")
    before = model.predict_proba(frame)
    model.estimator.set_params(n_neighbors=9)
    after = model.estimator.predict_proba(model.transform(frame))
    assert model.n_neighbors_ == 9
    assert model.predict_proba(frame).tolist() == after.tolist() != before.tolist()
