"""The sharded estimators on a cluster of worker processes, against those of one machine."""

import gc
import os
import pickle
import re
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.utils import key_split
from distributed import stealing
from sklearn.exceptions import NotFittedError

import dask
import oracle
from clusters import (
    PATIENCE,
    UNEVEN,
    WORKERS,
    assert_same_answers,
    fading,
    fit_both,
    frame_of,
    local_cluster,
    split,
    uneven_masses,
    wait_for,
)
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from nearvote.dask import ShardedClassifier, ShardedRegressor
from nearvote.dask.sharded import placement
from samples import labelled


def sorted_by_class(kind, d=2):
    X, y, Q = labelled(kind, sum(UNEVEN), d)
    order = y.argsort(kind="stable")
    return X[order], y[order], Q


@pytest.mark.parametrize("ties", ["share", "index", "random"])
def test_sorted_tied_and_weighted_rows_give_one_machines_votes(client, ties):
    X, y, Q = sorted_by_class("lattice")
    options = {"class_weight": "balanced", "vote_ties": "nearest", "random_state": 3}
    estimator = Classifier(25, weights="optimal", distance_ties=ties, **options)
    single, sharded = fit_both(estimator, X, y, uneven_masses())
    assert_same_answers(single, sharded, Q)
    assert (sharded.n_samples_fit_, sharded.n_shards_) == (300, np.count_nonzero(UNEVEN) - 1)


def test_small_batches_give_the_scores_of_the_definition(client):
    X, y, Q = labelled("rounded", 1200, 2, queries=70)
    order = X[:, 0].argsort()
    estimator = Classifier(100, weights="uniform")
    _, sharded = fit_both(estimator, X[order], y[order], sizes=200, task_memory="100 kB")
    found = sharded.predict_proba(da.from_array(Q)).compute()
    np.testing.assert_allclose(found, oracle.class_scores(X, y, Q, np.ones(100)), atol=1e-12)


def test_small_batches_give_targets_and_neighbours_in_the_order_of_the_queries(client):
    X, _, Q = labelled("normal", 1200, 2, queries=70)
    estimator = Regressor(20, weights="distance")
    single, sharded = fit_both(estimator, X, X[:, 0] ** 2, sizes=200, task_memory="20 kB")
    assert_same_answers(single, sharded, Q)
    distances, rows = dask.compute(*sharded.kneighbors(da.from_array(Q)))
    expected = np.linalg.norm(Q[:, None] - X, axis=2)
    np.testing.assert_array_equal(rows, expected.argsort(axis=1)[:, :20])
    np.testing.assert_allclose(distances, np.sort(expected, axis=1)[:, :20])


def test_an_error_in_a_small_batch_names_the_row_of_the_partition(client):
    X, y, Q = labelled("normal", 1200, 2, queries=70)
    Q[41] = 1e4
    _, sharded = fit_both(Classifier(20, weights=fading), X, y, sizes=200, task_memory="20 kB")
    with pytest.raises(ValueError, match=r"In a partition of X: .* no weight but 0 for row 41,"):
        sharded.predict(da.from_array(Q)).compute()


def test_a_worker_without_shards_votes_on_its_own_batches(client, tmp_path):
    def noting_the_worker(distances):
        (tmp_path / str(os.getpid())).touch()
        return fading(distances)

    client.wait_for_workers(WORKERS, PATIENCE)
    X, y, Q = labelled("normal", 300, 2, queries=70)
    sharded = ShardedClassifier(Classifier(20, weights=noting_the_worker), task_memory="20 kB")
    shards = sharded.fit(split(X, 300), split(y, 300))._model.shard_set.shards
    (other,) = {*client.nthreads()} - {*client.who_has(shards)[shards[0].key]}
    client.compute(sharded.predict(da.from_array(Q)), workers=[other]).result(PATIENCE)
    assert [file.name for file in tmp_path.iterdir()] == [str(client.run(os.getpid)[other])]


def test_batches_leave_their_searches_a_connection():
    """Large clusters reach Dask's limit of connections, as this one does with its limit of 2."""
    X, y, Q = labelled("normal", 1200, 8, queries=400)
    with local_cluster(
        n_workers=2, threads_per_worker=4, processes=False, connection_limit=2
    ) as own:
        estimator = Classifier(20, weights="uniform")
        single, sharded = fit_both(estimator, X, y, sizes=300, task_memory="20 kB")
        found = own.compute(sharded.predict(split(Q, 25))).result(PATIENCE)
    np.testing.assert_array_equal(found, single.predict(Q))


@pytest.mark.parametrize(
    "metric",
    [
        {"metric": "minkowski", "p": 3, "metric_params": {"w": [2, 0.5]}},
        {"metric": "chebyshev"},
        {"metric": "cosine"},
        {"metric": "haversine"},
        {"metric": "mahalanobis", "metric_params": {"V": [[2, 0.3], [0.3, 1]]}},
    ],
    ids=lambda metric: metric["metric"],
)
def test_every_kind_of_metric_ties_and_measures_as_on_one_machine(client, metric):
    X, y, Q = sorted_by_class("rounded")
    X, Q = X / 3 + 0.01, Q / 3 + 0.01
    single, sharded = fit_both(Regressor(7, weights="distance", **metric), X, y * 1.0)
    assert_same_answers(single, sharded, Q)


@pytest.mark.parametrize("weights", [fading, "bagged", "higher_order"])
def test_every_kind_of_weighting(client, weights):
    X, y, Q = sorted_by_class("rounded")
    assert_same_answers(*fit_both(Classifier(6, weights=weights), X, y, uneven_masses()), Q)


def test_the_dimension_counts_columns_that_vary_only_between_shards(client):
    X, y, Q = sorted_by_class("normal", 4)
    X[:, 1] = np.repeat(np.arange(len(UNEVEN)), UNEVEN)
    X[:, 2] = 5
    X[:, 3] = uneven_masses() == 0
    estimator = Regressor(10, weights="optimal")
    single, sharded = fit_both(estimator, X.astype("f4"), np.c_[y, -y], uneven_masses())
    assert sharded.dimension_ == 2
    assert_same_answers(single, sharded, Q)


def test_frames_with_text_labels_and_an_empty_partition(client):
    X, y, Q = sorted_by_class("rounded")
    table = frame_of(X, label=np.array(["x", "y", "z"])[y], mass=uneven_masses())
    frame = dd.from_pandas(table, npartitions=4).query("id >= 800")
    table = table.query("id >= 800")
    single = Classifier(5, weights="optimal").fit(table[["a", "b"]], table.label, table.mass)
    sharded = ShardedClassifier(single).fit(frame[["a", "b"]], frame.label, frame.mass)
    queries, asked = dd.from_pandas(frame_of(Q), npartitions=3), frame_of(Q)
    found = queries.assign(label=sharded.predict(queries)).compute()
    assert found["label"].to_dict() == dict(zip(asked.index, single.predict(asked), strict=True))
    shares = sharded.predict_proba(queries).compute()
    assert list(shares.columns) == ["x", "y", "z"]
    np.testing.assert_allclose(shares, single.predict_proba(asked), atol=1e-12)
    with pytest.raises(ValueError, match="feature names"):
        sharded.predict(queries[["b", "a"]])
    with pytest.raises(TypeError, match="lives on its cluster"):
        pickle.dumps(sharded)


def test_object_labels_keep_their_type(client):
    X, y, _ = labelled("normal", 200, 2)
    frame, labels = dd.from_pandas(frame_of(X), 2), y.astype(object)
    model = ShardedClassifier(Classifier(1, weights="uniform")).fit(frame, split(labels, 100))
    assert model.predict(frame).compute().tolist() == labels.tolist()


@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
def test_kneighbors_numbers_the_rows_through_all_partitions(client, metric):
    X, y, Q = sorted_by_class("rounded")
    estimator = Classifier(7, weights="uniform", metric=metric)
    single, sharded = fit_both(estimator, X / 3, y, uneven_masses())
    for k in (None, 100):
        found = da.compute(*sharded.kneighbors(split(Q / 3, 20), k))
        for own, expected in zip(found, single.kneighbors(Q / 3, k), strict=True):
            np.testing.assert_array_equal(own, expected, strict=True)
    frame = dd.from_pandas(pd.DataFrame(Q / 3, index=frame_of(Q).index), 2)
    expected = pd.DataFrame(single.kneighbors(Q / 3, 2, False), frame_of(Q).index)
    pd.testing.assert_frame_equal(sharded.kneighbors(frame, 2, False).compute(), expected)
    with pytest.raises(ValueError, match="k = 300 neighbours were asked of n = 2"):
        sharded.kneighbors(frame, 300)


def test_scores_are_scikit_learns(client):
    X, y, _ = sorted_by_class("normal")
    targets = np.c_[1e9 + X[:, 0], y]
    for estimator, truth in [(Classifier, y), (Regressor, targets)]:
        single, sharded = fit_both(estimator(5, weights="uniform"), X, truth)
        for asked in [(X + 0.1, truth), (X + 0.1, truth, uneven_masses())]:
            found = sharded.score(*(split(each, UNEVEN) for each in asked))
            assert found == pytest.approx(single.score(*asked), rel=1e-7)


def test_predict_is_lazy_and_keeps_the_shards_while_it_needs_them(client):
    X, y, Q = labelled("normal", 200, 2)
    single, sharded = fit_both(Classifier(5, weights="uniform"), X, y, sizes=100)
    keys = sharded._model.shard_set.router.keys
    good, bad = sharded.predict(split(Q, 9)), sharded.predict(split(Q, 9) * np.nan)
    sharded.fit(split(X, 100), split(y + 10, 100))
    gc.collect()
    np.testing.assert_array_equal(good.compute(), single.predict(Q))
    del good, bad
    gc.collect()
    wait_for(lambda: not client.cluster.scheduler.tasks.keys() & keys)


def test_the_client_holds_no_rows_and_the_workers_equal_shares(client):
    sizes = (40_000, 10_000, 10_000, 20_000)
    X = da.random.default_rng(0).random((80_000, 4), chunks=(sizes, 4))
    shard_set = ShardedRegressor(Regressor(3, weights="uniform")).fit(X, X[:, 0])._model.shard_set
    assert len(pickle.dumps([shard_set.router, shard_set.facts])) < 10_000
    assert sum(each.nbytes for each in shard_set.facts) > X.nbytes
    assert [each.count for each in shard_set.facts] == [20_000] * 4
    holders = [*client.who_has(shard_set.shards).values()]
    assert sorted(map(holders.count, holders)) == [2] * 4
    assert key_split(shard_set.map(bool)[0].key) in stealing.fast_tasks


def test_shards_that_crowd_a_worker_get_a_warning(client, monkeypatch):
    monkeypatch.setattr(placement, "_SPILL_SHARE", 1e-12)
    with pytest.warns(RuntimeWarning, match="of shards, with a memory limit of 4.00 GiB") as caught:
        ShardedClassifier(Classifier(3, weights="uniform")).fit(ROWS, LABELS)
    assert caught[0].filename == __file__


def write_parquet_files(table, folder):
    folder.mkdir()
    for number, rows in enumerate(np.array_split(np.arange(len(table)), 4)):
        table.iloc[rows].to_parquet(folder / f"{number}.parquet", index=False)


def test_the_manuals_recipes_run_from_parquet_to_parquet(client, tmp_path):
    X, y, Q = labelled("rounded", 400, 3, queries=200)
    train = pd.DataFrame(X, columns=[*"xyz"]).assign(label=np.array(["ash", "elm", "oak"])[y])
    queries = pd.DataFrame(Q, columns=[*"xyz"]).assign(id=np.arange(len(Q))[::-1])
    write_parquet_files(train, tmp_path / "train")
    write_parquet_files(queries, tmp_path / "queries")
    single = Classifier().fit(train[[*"xyz"]], train.label)
    expected = dict(zip(queries.id, single.predict(queries[[*"xyz"]]), strict=True))

    page = (Path(__file__).parents[2] / "docs" / "dask.md").read_text()
    recipes, names = re.findall(r"```python\n(.*?)```", page, re.DOTALL), {}
    assert len(recipes) == 2
    for number, recipe in enumerate(recipes):
        recipe = recipe.replace("/answers", f"/answers{number}").replace("Client()", "None")
        exec(recipe.replace('"/data/', f'"{tmp_path}/'), names)
        assert pd.read_parquet(tmp_path / f"answers{number}").prediction.to_dict() == expected

    # The files' own row numbers repeat, so they cannot say which answer belongs to which row.
    frame = dd.read_parquet(tmp_path / "queries")
    found = frame.assign(label=names["model"].predict(frame[[*"xyz"]])).compute()
    assert dict(zip(found.id, found.label, strict=True)) == expected


ROWS = da.from_array(np.arange(20.0).reshape(10, 2), (5, 2))
LABELS = da.from_array(np.arange(10) % 2, 5)


@pytest.mark.parametrize(
    ("X", "y", "masses", "message"),
    [
        (np.ones((10, 2)), LABELS, None, "X must be a Dask array or data frame, not ndarray"),
        (ROWS, [0, 1] * 5, None, "y must be a Dask array"),
        (ROWS[:, 0], LABELS, None, "2 dimensions"),
        (ROWS, LABELS[:9], None, "inconsistent numbers of samples: 10 and 9"),
        (ROWS[LABELS == 0], LABELS, None, "In partition .: X and y have inconsistent"),
        (ROWS[LABELS == 0], LABELS.rechunk(2), None, "partitioned alike"),
        (da.where(ROWS == 13, np.nan, ROWS), LABELS, None, "partition 1: .* NaN at row 1, col"),
        (ROWS, LABELS, LABELS * 0, "zero for every row"),
        (ROWS, LABELS, LABELS - 1, "not negative"),
        (ROWS[:4], LABELS[:4], LABELS[:4] * 0.1, "n_neighbors = 3 is more than n_samples = 2"),
        (ROWS, ROWS, None, "one label column, not 2"),
        (ROWS[:2], LABELS[:2], None, "n_neighbors = 3 is more than n_samples = 2"),
        (ROWS[:0], LABELS[:0], None, "training data is empty"),
    ],
)
def test_bad_training_data_is_named(client, X, y, masses, message):
    model = ShardedClassifier(Classifier(3, weights="uniform", metric="euclidean"))
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(X, y, masses)
    with pytest.raises(NotFittedError):
        model.predict(ROWS)


def test_bad_models_and_queries_are_named(client):
    with pytest.raises(TypeError, match="takes a WeightedNeighborsClassifier, not Weighted"):
        ShardedClassifier(Regressor()).fit(ROWS, LABELS)
    with pytest.raises(ValueError, match="task_memory must be a positive size"):
        ShardedClassifier(task_memory=0).fit(ROWS, LABELS)
    sharded = ShardedClassifier(Classifier(3, weights="uniform")).fit(ROWS, LABELS)
    with pytest.raises(ValueError, match=r"X has 1 features, but .* expecting 2"):
        sharded.predict(ROWS[:, :1])
    with pytest.raises(ValueError, match=r"In a partition of X: .* infinity at row 0, column 1"):
        sharded.predict(da.where(ROWS == 11, np.inf, ROWS)).compute()
    with pytest.raises(ValueError, match="NaN or negative weight"):
        ShardedClassifier(Classifier(3, weights=np.negative)).fit(ROWS, LABELS).predict(
            ROWS
        ).compute()


def test_training_rows_that_change_between_readings_are_refused(client, tmp_path):
    def shrinking():
        was_read = (tmp_path / "read").exists()
        (tmp_path / "read").touch()
        return np.ones((4 if was_read else 5, 3))

    table = da.from_delayed(dask.delayed(shrinking)(), (np.nan, 3), float)
    with pytest.raises(ValueError, match="In partition 0: It had 5 rows when it was first read"):
        ShardedRegressor(Regressor(1, weights="uniform")).fit(table, table[:, 0])
