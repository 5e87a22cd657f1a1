"""nearvote.dask on a cluster of worker processes, against the estimators on one machine."""

import os
import pickle
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.utils import key_split
from distributed import Client, LocalCluster, stealing
from sklearn.exceptions import NotFittedError

import dask
import nearvote.dask
import oracle
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from nearvote.dask import ShardedClassifier, ShardedRegressor, _placement, _shard_set
from nearvote.dask._median import lower_medians
from nearvote.dask._survey import read_partition
from samples import labelled

WORKERS = 2
PATIENCE = 300
#: Empty partitions first, last and between, and some smaller than k.
UNEVEN = (0, 3, 140, 0, 1, 96, 60, 0)


@pytest.fixture
def two_rounds(monkeypatch):
    """Each shard becomes a site, as if it had a worker to itself."""
    monkeypatch.setattr(_shard_set, "_SITE_SHARE_OF_MEMORY", 1e-12)


def fit_both(estimator, X, y, masses=None, sizes=UNEVEN, **options):
    kind = ShardedClassifier if isinstance(estimator, Classifier) else ShardedRegressor
    sharded = kind(estimator, **options).fit(*(split(each, sizes) for each in (X, y, masses)))
    return estimator.fit(X, y, masses), sharded


def assert_same_answers(single, sharded, Q):
    queries = split(Q, (len(Q) - 5, 0, 5))
    if isinstance(single, Regressor):
        found = dask.compute(*sharded.predict(queries, return_std=True))
        np.testing.assert_allclose(found, single.predict(Q, return_std=True), atol=1e-12)
        return
    np.testing.assert_array_equal(sharded.predict(queries).compute(), single.predict(Q))
    found = sharded.predict_proba(queries).compute()
    np.testing.assert_allclose(found, single.predict_proba(Q), rtol=0, atol=1e-12)


def assert_same_tuning(single, sharded):
    assert (sharded.n_neighbors_, sharded.weights_) == (single.n_neighbors_, single.weights_)
    for column in ["n_neighbors", "loss", "std_error"]:
        found, expected = sharded.cv_results_[column], single.cv_results_[column]
        np.testing.assert_allclose(found, expected, rtol=1e-9)


def sorted_by_class(kind, d=2):
    X, y, Q = labelled(kind, sum(UNEVEN), d)
    order = y.argsort(kind="stable")
    return X[order], y[order], Q


def uneven_masses():
    """The shard of three rows has none."""
    masses = np.random.default_rng(1).choice([0, 0.125, 0.3, 1, 4], sum(UNEVEN))
    masses[:3] = 0
    return masses


# Many training rows


@pytest.mark.parametrize("ties", ["share", "index", "random"])
def test_sorted_tied_and_weighted_rows_give_one_machines_votes(client, ties):
    X, y, Q = sorted_by_class("lattice")
    options = {"class_weight": "balanced", "vote_ties": "nearest", "random_state": 3}
    estimator = Classifier(25, weights="optimal", distance_ties=ties, **options)
    single, sharded = fit_both(estimator, X, y, uneven_masses())
    assert_same_answers(single, sharded, Q)
    assert (sharded.n_samples_fit_, sharded.n_shards_) == (300, np.count_nonzero(UNEVEN) - 1)


def test_two_rounds_and_small_batches_give_the_scores_of_the_definition(client, two_rounds):
    X, y, Q = labelled("rounded", 1200, 2, queries=70)
    order = X[:, 0].argsort()
    estimator = Classifier(100, weights="uniform")
    _, sharded = fit_both(estimator, X[order], y[order], sizes=200, task_memory=1)
    found = sharded.predict_proba(da.from_array(Q)).compute()
    np.testing.assert_allclose(found, oracle.class_scores(X, y, Q, np.ones(100)), atol=1e-12)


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


def test_the_medians_are_numpys(client):
    X = np.random.default_rng(0).standard_cauchy((200, 4)) * [1, 1e-310, 1, 0] - [0, 0, 1e9, 0]
    parts = [dask.delayed(read_partition)(0, False, p, p) for p in np.split(X, [1, 150])]
    expected = np.quantile(X, 0.5, axis=0, method="lower")
    np.testing.assert_array_equal(lower_medians(client, parts, X.shape), expected)


@pytest.mark.parametrize(
    "estimator",
    [
        Classifier(class_weight={0: 3}),
        Classifier(distance_ties="random", random_state=0, scoring="error"),
        Regressor(),
        Regressor([2, 5, 9], weights=[fading, "distance"], distance_ties="index"),
        Classifier([2, 5, 9], weights=fading, metric="cosine"),
    ],
    ids=["classes", "random ties", "targets", "index ties", "callable"],
)
def test_tuning_leaves_out_duplicates_that_span_shards_as_one_machine_does(client, estimator):
    X, y, Q = labelled("lattice", sum(UNEVEN), 3)
    single, sharded = fit_both(estimator, X + 1, y, uneven_masses())
    assert_same_tuning(single, sharded)
    assert_same_answers(single, sharded, Q + 1)


def test_tuning_samples_the_same_cases_even_if_they_stand_out_in_no_shard(client, two_rounds):
    X, y, _ = labelled("normal", 72_000, 2)
    everywhere = np.arange(72_000) % 12_000 < 1000
    X[everywhere], y[everywhere] = np.tile(X[:1000], (6, 1)), np.tile(y[:1000], 6)
    masses = np.where(everywhere, 0.4, np.random.default_rng(0).uniform(0.5, 2, 72_000))
    estimator = Classifier([3, 20, 70], weights=["uniform", "distance"])
    assert_same_tuning(*fit_both(estimator, X, y, masses, 12_000, task_memory="64 MB"))


def test_tuning_leaves_out_copies_that_span_shards_together(client):
    X, y, _ = labelled("normal", 400, 2)
    single, sharded = fit_both(Classifier(), np.tile(X, (3, 1)), np.tile(y, 3), None, 500)
    assert_same_tuning(single, sharded)
    assert sharded.n_neighbors_ > 9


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


def test_the_client_holds_no_rows(client):
    X = da.random.default_rng(0).random((400_000, 4), chunks=(100_000, 4))
    sharded = ShardedRegressor(Regressor([1, 3], weights="uniform")).fit(X, X[:, 0])
    held = {name: value for name, value in vars(sharded).items() if name != "_weighting"}
    shard_set = vars(held.pop("_shard_set")) | {"client": None}
    assert len(pickle.dumps([held, shard_set])) < 10_000
    assert sum(shard.nbytes for shard in shard_set["shards"]) > X.nbytes


def test_shards_are_dealt_evenly_and_their_searches_cannot_be_stolen(client):
    X, y, Q = labelled("normal", 800, 2)
    sizes = (400, 100, 100, 100, 100)
    _, sharded = fit_both(Classifier(5, weights="uniform"), X, y, sizes=sizes)
    sharded.predict(da.from_array(Q)).compute()
    first, *others = sharded._shard_set.holders()
    assert len(set(others)) == 1
    assert first not in others
    assert key_split(_placement.unstealable_key()) in stealing.fast_tasks


def test_shards_that_crowd_a_worker_get_a_warning(client, monkeypatch):
    monkeypatch.setattr(_placement, "_SPILL_SHARE", 1e-12)
    with pytest.warns(RuntimeWarning, match="of shards, with a memory limit of 4.00 GiB"):
        ShardedClassifier(Classifier(3, weights="uniform")).fit(ROWS, LABELS)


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
    _, *recipes = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(recipes) == 2
    for number, recipe in enumerate(recipes):
        recipe = recipe.replace("/answers", f"/answers{number}")
        exec(recipe.replace('"/data/', f'"{tmp_path}/'), names := {})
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
        (ROWS, LABELS, LABELS * 0.1, "total mass of 0.5"),
        (ROWS[:2], LABELS[:2], None, "n_neighbors = 3 is more than n_samples = 2"),
        (ROWS[:0], LABELS[:0], None, "training data is empty"),
    ],
)
def test_bad_training_data_is_named(client, X, y, masses, message):
    model = ShardedClassifier(Classifier(3, weights="uniform"))
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(X, y, masses)
    with pytest.raises(NotFittedError):
        model.predict(ROWS)


def test_bad_models_and_queries_are_named(client):
    with pytest.raises(TypeError, match="takes a WeightedNeighborsClassifier, not Weighted"):
        ShardedClassifier(Regressor()).fit(ROWS, LABELS)
    with pytest.raises(ValueError, match="task_memory must be a positive size"):
        ShardedClassifier(task_memory=0).fit(ROWS, LABELS)
    with pytest.raises(NotFittedError):
        nearvote.dask.predict(Classifier(), ROWS)
    with pytest.raises(TypeError, match="must be a WeightedNeighborsClassifier, not Weighted"):
        nearvote.dask.predict_proba(Regressor(), ROWS)
    sharded = ShardedClassifier(Classifier(3, weights=np.negative)).fit(ROWS, LABELS)
    with pytest.raises(ValueError, match=r"X has 1 features, but .* expecting 2"):
        sharded.predict(ROWS[:, :1])
    with pytest.raises(ValueError, match=r"In partition 1: .* infinity at row 0, column 1"):
        sharded.predict(da.where(ROWS == 11, np.inf, ROWS))
    with pytest.raises(ValueError, match="no NaN or negative value"):
        sharded.predict(ROWS)


def test_training_rows_that_change_between_readings_are_refused(client, tmp_path):
    def shrinking():
        was_read = (tmp_path / "read").exists()
        (tmp_path / "read").touch()
        return np.ones((4 if was_read else 5, 3))

    table = da.from_delayed(dask.delayed(shrinking)(), (np.nan, 3), float)
    with pytest.raises(ValueError, match="Partition 0 had 5 rows when it was first read"):
        ShardedRegressor(Regressor(1, weights="uniform")).fit(table, table[:, 0])


# Losing a worker


def test_shards_survive_a_killed_worker(client, tmp_path, two_rounds):
    X, y, Q = labelled("rounded", 1200, 2, queries=300)
    gate = Gate(tmp_path)
    estimator = Classifier(100, weights=gate, distance_ties="random", random_state=0)
    single, sharded = fit_both(estimator, X, y, sizes=200, task_memory=1)
    found = despite_a_kill(client, gate, lambda: sharded.predict_proba(split(Q, 200)).compute())
    np.testing.assert_allclose(found, single.predict_proba(Q), rtol=0, atol=1e-12)
