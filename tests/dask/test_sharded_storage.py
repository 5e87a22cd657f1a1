"""Saving and loading sharded models, and what pickles can hold."""

import os
import pickle
import shutil
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import nearvote.dask
from clusters import (
    UNEVEN,
    assert_same_answers,
    fading,
    fit_both,
    local_cluster,
    mixed_frame,
    uneven_masses,
)
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from nearvote.dask import ShardedClassifier, ShardedRegressor
from nearvote.dask.sharded import folder
from samples import labelled

X, Y, Q = labelled("rounded", sum(UNEVEN), 2)


@pytest.fixture(scope="module")
def saved(client, tmp_path_factory):
    metric = {"metric": "mahalanobis", "metric_params": {"V": [[2, 0.3], [0.3, 1]]}}
    estimator = Regressor(9, weights="optimal", distance_ties="random", random_state=1, **metric)
    single, sharded = fit_both(estimator, X + 0.1, Y * 1.0, uneven_masses())
    sharded.save(path := tmp_path_factory.mktemp("saved") / "model")
    return single, path


@pytest.fixture
def copy(saved, tmp_path):
    return shutil.copytree(saved[1], tmp_path / "model")


def test_a_folder_opens_on_a_cluster_of_another_size(saved):
    with local_cluster(n_workers=3, threads_per_worker=1, processes=False):
        loaded = nearvote.dask.load(saved[1])
        assert (type(loaded), loaded.n_shards_) == (ShardedRegressor, 4)
        assert loaded.estimator.metric == "mahalanobis"
        assert_same_answers(saved[0], loaded, Q)


def test_a_learned_model_replaces_another_and_keeps_all_it_knew(copy):
    frame = dd.from_pandas(mixed_frame(300), 2)
    queries = frame.drop(columns="label")
    model = ShardedClassifier().fit(queries, frame.label)
    (copy / "notes.txt").write_text("mine")
    model.save(copy)
    assert sorted(file.suffix for file in copy.iterdir()) == ["", ".shard", ".shard", ".txt"]
    loaded = nearvote.dask.load(copy)
    assert vars(loaded).keys() == vars(model).keys()
    assert (loaded.estimate_, loaded.metric_) == (model.estimate_, "learned")
    pd.testing.assert_frame_equal(
        *(each.predict_proba(queries).compute() for each in (loaded, model))
    )

    # A loaded model reads a lost shard from its file again, so saving it must keep that file.
    before = {file: file.read_bytes() for file in copy.iterdir()}
    loaded.save(copy)
    assert {file: file.read_bytes() for file in copy.iterdir()} == before


def test_a_save_that_fails_leaves_the_old_model(saved, copy):
    before = {file: file.read_bytes() for file in copy.iterdir()}
    _, sharded = fit_both(Classifier(3, weights=fading), X, Y, sizes=150)
    with pytest.raises(ValueError, match="holds no code"):
        sharded.save(copy)
    assert {file: file.read_bytes() for file in copy.iterdir()} == before

    _, sharded = fit_both(Classifier(3, weights="uniform"), X, Y, sizes=150)
    blocked = copy / f"{sharded._model.token}-1.shard"
    blocked.mkdir()
    with pytest.raises(ValueError, match="is a folder or a device"):
        sharded.save(copy)
    assert_same_answers(saved[0], nearvote.dask.load(copy), Q)
    with pytest.raises(ValueError, match="is an address"):
        sharded.save("s3://bucket/model")


def swap(first, second):
    contents = first.read_bytes(), second.read_bytes()
    second.write_bytes(contents[0])
    first.write_bytes(contents[1])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda shards: shards[1].unlink(), "4 shards, but only 3 are in the folder"),
        (lambda shards: os.truncate(shards[2], 999), r"-2\.shard: .* truncated"),
        (lambda shards: swap(*shards[:2]), r"saved as \w+-[01]\.shard"),
        (lambda shards: swap(shards[0], shards[0].with_name("manifest")), "manifest: .* format"),
    ],
)
def test_a_damaged_folder_is_refused(copy, damage, message):
    damage(sorted(copy.glob("*.shard")))
    with pytest.raises(ValueError, match=message):
        nearvote.dask.load(copy)


def test_a_newer_version_and_a_lone_manifest_are_refused(copy, monkeypatch):
    with pytest.raises(ValueError, match="format is not valid"):
        nearvote.load(copy / "manifest")
    monkeypatch.setattr(folder, "VERSION", 0)
    with pytest.raises(ValueError, match="Install a newer nearvote"):
        nearvote.dask.load(copy)


def test_unfitted_estimators_that_release_0_1_pickled_still_fit(client):
    path = Path(__file__).parents[1] / "models" / "v1_sharded.pickle"
    classifier, regressor = pickle.loads(path.read_bytes())
    assert (type(regressor), regressor.estimator) == (ShardedRegressor, None)
    assert classifier.task_memory == "10 MB"
    classifier.fit(*(dd.from_array(each, 150) for each in (X, Y)))
    found = classifier.predict(dd.from_array(Q)).compute()
    np.testing.assert_array_equal(found, Classifier(5, weights="optimal").fit(X, Y).predict(Q))
