"""nearvote.dask.predict and predict_proba, against the same model on one machine."""

import os
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearvote.dask
from clusters import WORKERS, Gate, despite_a_kill, fading, frame_of, mixed_frame, split
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from nearvote.cli import main
from samples import labelled


def test_arrays_of_queries_get_lazy_arrays_of_answers(client):
    X, y, Q = labelled("rounded", 500, 3)
    classifier = Classifier(9).fit(X, np.array(["x", "yy", "zzz"])[y])
    regressor = Regressor(9, weights=fading).fit(X, np.c_[y, X[:, 0]])
    queries = da.from_array(Q, ((20, 0, 8), 2))
    for found, expected in [
        (nearvote.dask.predict(classifier, queries), classifier.predict(Q)),
        (nearvote.dask.predict_proba(classifier, queries), classifier.predict_proba(Q)),
        (nearvote.dask.predict(regressor, queries), regressor.predict(Q)),
    ]:
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_array_equal(found.compute(), expected)
    unknown_sizes = nearvote.dask.predict(classifier, queries[queries[:, 0] > 0])
    np.testing.assert_array_equal(unknown_sizes.compute(), classifier.predict(Q[Q[:, 0] > 0]))


def test_frames_of_queries_keep_their_index(client):
    X, y, Q = labelled("rounded", 500, 3)
    model = Classifier(9).fit(frame_of(X), pd.Series(np.array(["x", "y", "z"])[y]))
    table = frame_of(Q).query("id >= 100")
    queries = dd.from_pandas(frame_of(Q), npartitions=4).query("id >= 100")
    found = queries.assign(label=nearvote.dask.predict(model, queries)).compute()
    assert found["label"].to_dict() == dict(zip(table.index, model.predict(table), strict=True))
    expected = pd.DataFrame(model.predict_proba(table), table.index, model.classes_)
    found = nearvote.dask.predict_proba(model, queries).compute()
    pd.testing.assert_frame_equal(found, expected, check_column_type=False)
    with pytest.raises(ValueError, match="feature names"):
        nearvote.dask.predict(model, queries[["b", "a", "c"]])


def test_nothing_is_searched_until_computed_and_a_refit_changes_nothing(client):
    X, y, Q = labelled("normal", 100, 2)
    model = Classifier(1, weights="uniform").fit(X, y)
    expected = model.predict(Q)
    good = nearvote.dask.predict(model, da.from_array(Q))
    bad = nearvote.dask.predict(model, da.from_array(Q) * np.nan)
    model.fit(X, y + 10)
    np.testing.assert_array_equal(good.compute(), expected)
    with pytest.raises(ValueError, match="In a partition of X: Input X contains NaN"):
        bad.compute()


class Witnessed(Classifier):
    """Records each time that it is unpickled, and the threads that it is given."""

    def __setstate__(self, state):
        super().__setstate__(state)
        with self.log.open("a") as log:
            print(os.getpid(), self.n_jobs, state["_document"]["parameters"]["n_jobs"], file=log)


def test_the_model_reaches_a_worker_once_and_runs_on_one_thread(client, tmp_path):
    X, y, _ = labelled("normal", 2000, 2)
    model = Witnessed(5, weights="uniform", n_jobs=8).fit(X, y)
    model.log = tmp_path / "log"
    started = time.time()
    nearvote.dask.predict(model, da.random.default_rng(0).random((4000, 2), chunks=100)).compute()
    openings = [line.split() for line in model.log.read_text().splitlines()]
    assert 1 <= len(openings) == len({pid for pid, *_ in openings}) <= WORKERS
    assert {tuple(threads) for _, *threads in openings} == {("1", "1")}
    assert len(transfers(client, "nearvote-model", started)) < WORKERS


def transfers(client, prefix, since):
    logs = client.run(lambda dask_worker: list(dask_worker.transfer_incoming_log))
    keys = [key for log in logs.values() for e in log if e["stop"] > since for key in e["keys"]]
    return [key for key in keys if str(key).startswith(prefix)]


def test_a_pipeline_takes_empty_partitions_and_stays_as_it_was(client):
    X, y, Q = labelled("normal", 200, 2)
    pipeline = make_pipeline(StandardScaler(), Classifier(5, weights="uniform", n_jobs=2))
    pipeline.fit(X * [1, 100], y)
    found = nearvote.dask.predict_proba(pipeline, split(Q, (len(Q), 0)))
    np.testing.assert_array_equal(found.compute(), pipeline.predict_proba(Q))
    assert pipeline[-1].n_jobs == 2


def test_mixed_frames_under_a_learned_metric_and_a_model_of_the_command(client, tmp_path):
    table = mixed_frame(300)
    table.to_parquet(tmp_path / "train.parquet")
    main(["fit", f"{tmp_path}/train.parquet", "--target", "label", "-o", f"{tmp_path}/model.nv"])
    X = table.drop(columns="label")
    for model, asked in [
        (Classifier().fit(X, table.label), X),
        (nearvote.load(tmp_path / "model.nv"), table[table.columns[::-1]]),
    ]:
        found = nearvote.dask.predict(model, dd.from_pandas(asked, npartitions=3)).compute()
        assert found.tolist() == model.predict(asked).tolist()


def test_several_label_columns(client):
    X, y, Q = labelled("normal", 200, 2)
    model = Classifier(5, weights="uniform").fit(X, np.c_[y, X[:, 0] > 0])
    np.testing.assert_array_equal(nearvote.dask.predict(model, split(Q, 9)), model.predict(Q))
    found = nearvote.dask.predict_proba(model, split(Q, 9))
    for shares, expected in zip(found, model.predict_proba(Q), strict=True):
        np.testing.assert_array_equal(shares.compute(), expected)


def test_bad_models_are_named():
    queries = da.ones((4, 2))
    with pytest.raises(NotFittedError):
        nearvote.dask.predict(Classifier(), queries)
    with pytest.raises(TypeError, match="must be a classifier, but this WeightedNeighborsRegr"):
        nearvote.dask.predict_proba(Regressor(), queries)
    with pytest.raises(TypeError, match="Pipeline that ends in one, not a StandardScaler"):
        nearvote.dask.predict(make_pipeline(StandardScaler()), queries)


def test_many_queries_survive_a_killed_worker(client, tmp_path):
    X, y, Q = labelled("rounded", 1000, 2, queries=400)
    gate = Gate(tmp_path)
    model = Classifier(9, weights=gate).fit(X, y)
    shares = nearvote.dask.predict_proba(model, split(Q, 20))
    found = despite_a_kill(client, gate, shares.compute)
    np.testing.assert_array_equal(found, model.predict_proba(Q))
