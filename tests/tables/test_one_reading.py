"""One table gives one model: through every container, and through files and the command."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import nearvote
from awkward_tables import CONTAINERS, as_csv, awkward_table
from cli_support import save, succeeds
from nearvote import WeightedNeighborsClassifier as Classifier


def estimator():
    return Classifier(5, weights="uniform", metric="learned")


@pytest.fixture(scope="module", params=range(3))
def case(request):
    columns, labels = awkward_table(request.param)
    return columns, labels, estimator().fit(columns, labels).predict_proba(columns)


def test_every_container(case):
    columns, labels, expected = case
    tables = [hold(columns) for hold in CONTAINERS.values()]
    for table in tables:
        model = estimator().fit(table, labels)
        for later in tables:
            assert_array_equal(model.predict_proba(later), expected)
            if not isinstance(later, dict):
                assert_array_equal(model.predict_proba(later[5:6]), expected[5:6])


def test_the_command_on_csv_and_parquet(case, tmp_path, monkeypatch):
    columns, labels, expected = case
    monkeypatch.chdir(tmp_path)
    save("t.csv", as_csv(columns | {"label": labels}))
    pq.write_table(pa.table(columns | {"label": labels}), "t.parquet")
    for name in ("t.csv", "t.parquet"):
        succeeds(f"fit {name} --target label --metric learned -k 5 --weights uniform -o m.nv")
        assert_array_equal(nearvote.load("m.nv").predict_proba(pd.read_csv("t.csv")), expected)
        for later in ("t.csv", "t.parquet"):
            rows = succeeds(f"predict m.nv {later} --proba").rows[1:]
            assert_array_equal(np.array(rows)[:, 1:].astype(float), expected)


def test_parquets_categories_and_nanoseconds_reach_the_commands_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    numbers = np.random.default_rng(0).integers(1, 999, 90)
    levels = pd.Categorical.from_codes(numbers % 3, ["low", "middle", "high"], ordered=True)
    X = pd.DataFrame({"lag": pd.to_timedelta(numbers, "ns"), "level": levels})
    X["zip"] = pd.Categorical([f"{number % 40}.5" for number in numbers])
    X.assign(label=numbers > 500).to_parquet("t.parquet")
    succeeds("fit t.parquet --target label --metric learned -k 5 --weights uniform -o m.nv")
    own = estimator().fit(X, numbers > 500)
    assert_array_equal(nearvote.load("m.nv").embed(X), own.embed(X))
