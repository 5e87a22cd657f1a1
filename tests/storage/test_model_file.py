import datetime
import enum
import os
import pickle
import uuid
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import nearvote
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from nearvote.weights import Bagged, Geometric, HigherOrder, Optimal, Uniform
from samples import labelled
from subprocesses import posix_only

X, Y, Q = labelled("rounded", 120, 3)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nv"


def reloaded(model, path):
    model.save(path)
    return nearvote.load(path)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"n_neighbors": [1, 5, 9], "weights": ["uniform", Optimal(2.5, 1)], "scoring": "error"},
        {"n_neighbors": range(2, 9, 3), "weights": (Bagged(replace=False), Geometric(0.2))},
        {"n_neighbors": np.int64(9), "weights": HigherOrder(2, dim=2), "algorithm": "brute"},
        {"n_neighbors": np.arange(1, 4), "weights": Uniform(np.float32(1.5)), "n_jobs": 1},
        {"weights": np.array([3, 2, 1])},
        {"weights": [np.array([3.0, 1]), np.array([1.0, 1, 1])]},
        {"n_neighbors": 4, "distance_ties": "random", "random_state": 3},
        {"n_neighbors": 4, "distance_ties": "index", "vote_ties": "nearest", "weights": "uniform"},
        {"class_weight": {0: 3, np.int64(2): 0.5}},
        {"class_weight": "balanced"},
        {"p": np.inf},
        {"p": 1.5, "metric_params": {"w": [1, 0, 2.5]}},
        {"metric_params": {"p": 1, "w": None}},
        {"metric": "cosine"},
        {"metric": "mahalanobis", "metric_params": {"V": np.asfortranarray(np.cov(X.T))}},
    ],
    ids=lambda parameters: " ".join(parameters),
)
def test_a_loaded_classifier_is_the_one_saved(path, parameters):
    model = Classifier(**parameters).fit(X, Y, np.arange(120) % 5 / 4)
    loaded = reloaded(model, path)
    assert type(loaded) is Classifier
    assert vars(loaded).keys() == vars(model).keys()
    np.testing.assert_equal(loaded.get_params(), model.get_params())
    for name in (name for name in vars(model) if name.endswith("_")):
        np.testing.assert_equal(getattr(loaded, name), getattr(model, name))
    for queries in (Q, None):
        assert_array_equal(loaded.predict_proba(queries), model.predict_proba(queries))
        assert_array_equal(loaded.predict(queries), model.predict(queries))
    assert_array_equal(loaded.kneighbors(Q), model.kneighbors(Q))

    first = path.read_bytes()
    loaded.save(path)
    assert path.read_bytes() == first


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("targets", [X[:, 0], X[:, :1], X[:, :2]], ids=["flat", "column", "two"])
def test_a_loaded_regressor_is_the_one_saved(path, dtype, targets):
    model = Regressor().fit(X.astype(dtype), targets)
    loaded = reloaded(model, path)
    assert vars(loaded).keys() == vars(model).keys()
    assert_array_equal(loaded.predict(Q, True), model.predict(Q, True), strict=True)


class Colour(str, enum.Enum):
    RED, GREEN, BLUE = "rgb"


def objects(*labels):
    return np.fromiter(labels, object)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["007", "früh", "=1"]),
        np.array([b"a", b"\xff", b""]),
        np.array([True, False, True]),
        np.array([1, 2**63, 7], np.uint64),
        np.array([-1, 0, 1], np.float32),
        np.array(["2020-01-01", "2021-01-01", "1900-05-05"], "datetime64[D]"),
        np.array([1, 2, 3], "timedelta64[ns]"),
        objects("a", "b\0", "\ud800"),
        objects(1, 10**30, np.int8(3)),
        objects(0.5, float("inf"), 2),
        objects(b"a", b"b", b"\xfe"),
        objects((1, "a"), (1, "b"), (2, "a")),
        objects(*map(Decimal, ["1.10", "2", "3"])),
        objects(*(Fraction(1, i) for i in (1, 2, 3))),
        objects(*(uuid.UUID(int=i) for i in range(3))),
        objects(*(datetime.date(2020, 1, day) for day in (1, 2, 3))),
        objects(*(datetime.time(hour) for hour in (1, 2, 3))),
        objects(*(datetime.timedelta(days, 5) for days in (-1, 2, 3))),
        objects(*(np.datetime64(day, "ns") for day in (1, 2, 3))),
        objects(*pd.date_range("2020-01-01", periods=3, tz="UTC")),
        objects(*pd.cut([1, 2, 3], 3)),
        objects(*Colour),
    ],
    ids=lambda labels: f"{labels.dtype}-{type(labels[0]).__name__}",
)
def test_labels_come_back_equal(path, labels):
    model = Classifier(3, weights="uniform").fit(X, labels[Y])
    assert_array_equal(reloaded(model, path).predict(Q), model.predict(Q), strict=True)


@pytest.mark.parametrize(
    "labels",
    [
        objects(*pd.period_range("2020-01", periods=3, freq="M")),
        objects(*pd.date_range("2020-01-01", periods=3, freq="ns", tz="UTC")),
    ],
    ids=["periods", "nanoseconds"],
)
def test_labels_that_would_change_are_refused(path, labels):
    with pytest.raises(ValueError, match=r"cannot hold the .* in data/classes"):
        Classifier(3).fit(X, labels[Y]).save(path)


def test_feature_names_are_kept_and_checked(path):
    frame = pd.DataFrame(X, columns=["a", "ü", "c"])
    model = Classifier(5, metric="mahalanobis", metric_params={"V": frame.cov()}).fit(frame, Y)
    loaded = reloaded(model, path)
    assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(frame[["c", "a", "ü"]])


def test_parameters_set_after_the_fit_wait_for_the_next_fit(path):
    model = Classifier(5, weights="distance", p=1).fit(X, Y)
    expected = model.predict_proba(Q)
    model.set_params(n_neighbors=2, weights="bagged", metric="cosine", distance_ties="index")
    loaded = reloaded(model, path)
    assert_array_equal(loaded.predict_proba(Q), expected)
    assert_array_equal(loaded.fit(X, Y).predict_proba(Q), clone(model).fit(X, Y).predict_proba(Q))


@pytest.mark.parametrize("random_state", [None, np.random.RandomState(0)])
def test_random_ties_fall_the_same_way(path, random_state):
    rows, labels, queries = labelled("lattice", 300, 2)
    model = Classifier(3, distance_ties="random", random_state=random_state).fit(rows, labels)
    assert_array_equal(reloaded(model, path).predict_proba(queries), model.predict_proba(queries))


def test_loading_neither_tunes_nor_unpickles_nor_recomputes_weights(path, monkeypatch):
    model = Classifier(weights="optimal").fit(X, Y)
    model.save(path)
    for owner, name in [(Classifier, "fit"), (Optimal, "rank_weights"), (pickle, "load")]:
        monkeypatch.delattr(owner, name)
    assert_array_equal(nearvote.load(path).predict_proba(Q), model.predict_proba(Q))


class OwnScheme(Uniform):
    pass


class OwnClassifier(Classifier):
    pass


@pytest.mark.parametrize(
    "model",
    [
        Classifier(3, weights=lambda distances: 1 / (1 + distances)),
        Classifier(3, weights=["uniform", np.ones_like]),
        Classifier(3, weights=OwnScheme()),
        OwnClassifier(3),
    ],
)
def test_code_is_refused_and_the_old_file_stays(path, model):
    path.write_text("old")
    with pytest.raises(ValueError, match="holds no code"):
        model.fit(X, Y).save(path)
    assert path.read_text() == "old"


def test_an_unfitted_model_is_refused(path):
    with pytest.raises(NotFittedError):
        Classifier().save(path)


@pytest.mark.parametrize("failure", [OSError("disk full"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        Classifier(3).fit(X, Y).save(path)
    assert [(file.name, file.read_text()) for file in path.parent.iterdir()] == [(path.name, "old")]


@posix_only
def test_saving_keeps_links_and_permissions(path):
    path.touch(0o600)
    link = path.with_name("link.nv")
    link.symlink_to(path)
    Classifier(3).fit(X, Y).save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert nearvote.load(path).n_neighbors_ == 3


def test_a_mahalanobis_model_keeps_its_ties_where_lapack_rounds_otherwise(path, monkeypatch):
    rng = np.random.default_rng(0)
    grid, queries = rng.integers(5, size=(2, 300, 4)) / 10
    model = Classifier(8, weights="uniform", metric="mahalanobis")
    model.set_params(metric_params={"V": np.eye(4) + 0.3}).fit(grid, rng.integers(3, size=300))
    model.save(path)
    eigh = np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda V: (eigh(V)[0] * (1 + 1e-15), eigh(V)[1]))
    assert_array_equal(nearvote.load(path).predict_proba(queries), model.predict_proba(queries))


def test_the_file_is_an_archive_that_numpy_reads(path):
    Classifier(3).fit(X, Y).save(path)
    with np.load(path, allow_pickle=False) as archive:
        assert_array_equal(archive["data/rows"], X)
        assert_array_equal(archive["data/classes"][archive["data/outcomes"]], Y)
