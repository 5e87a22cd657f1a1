"""Columns whose types Dask does not know, or changes, and answers that Parquet must take."""

from datetime import date
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import nearvote.dask
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote.dask import ShardedClassifier


def learned():
    return Classifier(5, weights="uniform", metric="learned")


def test_categories_that_each_partition_finds_for_itself(client):
    codes = np.sort(np.random.default_rng(0).integers(12, size=120))
    frame = pd.DataFrame({"shop": 500 + codes, "y": codes % 3})
    single = learned().fit(frame[["shop"]].astype("category"), frame["y"])
    train = dd.from_pandas(frame, 3).astype({"shop": "category"})
    sharded = ShardedClassifier(learned()).fit(train[["shop"]], train["y"])
    queries = pd.DataFrame({"shop": range(498, 514)})
    expected = single.predict_proba(queries)
    for lazy in [dd.from_pandas(queries, 2), dd.from_pandas(queries, 2).astype("category")]:
        np.testing.assert_allclose(sharded.predict_proba(lazy).compute(), expected, atol=1e-9)
        np.testing.assert_array_equal(nearvote.dask.predict_proba(single, lazy).compute(), expected)


def test_unknown_categories_may_be_a_models_numbers(client):
    frame = pd.DataFrame({"doors": [2, 3, 5]})
    model = Classifier(1, weights="uniform").fit(frame, [7, 8, 9])
    found = nearvote.dask.predict(model, dd.from_pandas(frame, 2).astype("category"))
    assert found.compute().tolist() == [7, 8, 9]


@pytest.mark.parametrize(
    "labels",
    [
        [True, False],
        [3, 4],
        [date(2024, 1, 1), date(2025, 1, 1)],
        [Decimal("1.5"), Decimal("12.25")],
    ],
)
@pytest.mark.parametrize("width", [1, 2])
def test_labels_that_are_objects_can_be_written_to_parquet(client, labels, width, tmp_path):
    frame, y = pd.DataFrame({"x": [0, 1]}), np.array([labels] * width, object).T
    model = Classifier(1, weights="uniform").fit(frame, y.squeeze())
    found = nearvote.dask.predict(model, dd.from_pandas(frame, 2))
    found = found.to_frame() if width == 1 else found.rename(columns=str)
    found.to_parquet(tmp_path)
    assert pd.read_parquet(tmp_path).to_numpy().tolist() == y.tolist()
