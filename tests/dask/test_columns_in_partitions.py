"""A table in partitions gives the model that it gives as a whole, however its cells are typed."""

import dask.dataframe as dd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearvote.dask
from awkward_tables import CONTAINERS, awkward_table
from nearvote import WeightedNeighborsClassifier as Classifier


@pytest.mark.parametrize("seed", range(3))
def test_partitions_are_read_as_the_whole_table_is(client, seed):
    columns, labels = awkward_table(seed)
    single = Classifier(5, weights="uniform", metric="learned").fit(columns, labels)
    frame = dd.from_pandas(CONTAINERS["csv"](columns).assign(label=labels), 5)
    X, expected = frame.drop(columns="label"), single.predict_proba(columns)
    assert_array_equal(nearvote.dask.predict_proba(single, X).compute(), expected)
    sharded = nearvote.dask.ShardedClassifier(single).fit(X, frame["label"])
    assert_allclose(sharded.predict_proba(X).compute(), expected, atol=1e-12)
