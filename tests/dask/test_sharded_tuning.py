"""What a sharded estimator chooses and learns, where a sample holds all the rows and where not."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import dask
import nearvote.dask
from clusters import (
    UNEVEN,
    assert_same_answers,
    fading,
    fit_both,
    mixed_frame,
    split,
    uneven_masses,
)
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from nearvote.dask import ShardedClassifier, ShardedRegressor
from nearvote.dask.sharded import summary
from samples import labelled

FIXED = {"metric": "euclidean"}


@pytest.fixture
def small_sample(monkeypatch):
    """The tables of these tests then outgrow the sample, and are tuned against their shards."""
    monkeypatch.setattr(summary, "MAX_SAMPLE_ROWS", 1000)


def assert_same_tuning(single, sharded):
    assert (sharded.n_neighbors_, sharded.weights_) == (single.n_neighbors_, single.weights_)
    for column in ["n_neighbors", "loss", "std_error"]:
        found, expected = sharded.cv_results_[column], single.cv_results_[column]
        np.testing.assert_allclose(found, expected, rtol=1e-9)
    assert sharded.estimate_.held_out == single.estimate_.held_out
    assert sharded.estimate_.error == pytest.approx(single.estimate_.error)


@pytest.mark.parametrize(
    "estimator",
    [
        Classifier(class_weight={0: 3}),
        Classifier(distance_ties="random", random_state=0, scoring="error", **FIXED),
        Regressor([2, 5, 9], weights=[fading, "distance"], distance_ties="index"),
    ],
    ids=["classes", "random ties", "index ties"],
)
def test_a_small_table_gets_the_model_of_one_machine(client, estimator):
    X, y, Q = labelled("lattice", sum(UNEVEN), 3)
    single, sharded = fit_both(estimator, X + 1, y, uneven_masses())
    assert_same_tuning(single, sharded)
    assert_same_answers(single, sharded, Q + 1)


def test_a_large_table_has_the_judges_of_one_machine(client, small_sample):
    X, y, Q = labelled("normal", 24_000, 2)
    order = X[:, 0].argsort()
    estimator = Classifier([3, 20, 70], weights=["uniform", "distance"], class_weight="balanced")
    single, sharded = fit_both(estimator, X[order], y[order], None, 6000, task_memory="32 MB")
    assert_same_tuning(single, sharded)
    assert_same_answers(single, sharded, Q)


def test_tuning_leaves_out_copies_together_and_counts_them_as_one(client, small_sample):
    X, y, Q = labelled("normal", 1200, 2)
    estimator = Classifier(distance_ties="random", random_state=0, **FIXED)
    single, sharded = fit_both(
        estimator, np.r_[X, X, X[:300], X[:300]], np.r_[y, y, y[:300], y[:300]], None, 1000
    )
    assert_same_tuning(single, sharded)
    assert (sharded.weight_unit_, sharded.estimate_.held_out) == (2, "copies")
    assert sharded.n_neighbors_ > 9
    assert_same_answers(single, sharded, Q)


def test_tuning_leaves_out_one_of_the_rows_that_coincide(client, small_sample):
    X, y, _ = labelled("lattice", 3000, 2)
    estimator = Classifier([2, 5, 90], weights=[fading, "uniform"], metric="manhattan")
    assert_same_tuning(*fit_both(estimator, X, y, None, 3000))


def test_an_outlier_and_the_unit_of_the_weights_do_not_decide_k(client, small_sample):
    X, _, _ = labelled("normal", 3000, 2)
    y = X[:, 0] + np.random.default_rng(1).normal(size=3000)
    y[7] = 1e9
    single, sharded = fit_both(Regressor(**FIXED), X, y, np.full(3000, 1 / 3000), 1000)
    assert (sharded.n_neighbors_, sharded.weights_) == (single.n_neighbors_, single.weights_)
    assert sharded.n_neighbors_ > 9


def test_a_metric_learned_on_a_sample_of_a_mixed_frame(client, small_sample):
    table, new = mixed_frame(4000).sort_values("kind", ignore_index=True), mixed_frame(1000, 1)
    new.loc[0, "kind"] = "yew"
    frame, queries = dd.from_pandas(table, 4), dd.from_pandas(new, 3)
    X = table.columns[:-1].tolist()
    model = ShardedClassifier(Classifier(voter_bins=None)).fit(frame[X], frame.label)
    assert model.metric_ == "learned"
    assert model.feature_importances_[:2].sum() > 0.6  # the other three columns are noise
    error = 1 - model.score(queries[X], queries.label)
    assert error < 0.06
    assert model.estimate_.error == pytest.approx(error, abs=0.02)

    # Its neighbours are the exact ones in the space that it learned.
    outline = model._model.shard_set.router.outline
    points, asked = (outline.rows_of(own[X]) for own in (table, new[:50]))
    gaps = np.linalg.norm(asked[:, None].astype(float) - points, axis=2)
    rows = model.kneighbors(dd.from_pandas(new[X][:50], 1), 5, False).compute()
    np.testing.assert_array_equal(rows, gaps.argsort(kind="stable")[:, :5])


@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_bins_are_summed_over_the_shards_and_vote_without_them(
    client, small_sample, kind, tmp_path
):
    rng = np.random.default_rng(0)
    X, Q = rng.normal(size=(6000, 3)), rng.normal(size=(40, 3))
    y = X[:, 0] + rng.normal(size=6000)
    y = y if kind is Regressor else np.digitize(y, [0, 4.6])  # the last class is rare
    estimator = kind(weights="optimal", voter_bins=32)
    sharded = (ShardedRegressor if kind is Regressor else ShardedClassifier)(estimator)
    sharded.fit(split(X, 1500), split(y, 1500)).save(tmp_path / "model")
    assert 1 < sharded.n_bins_ <= 32

    # Every row votes from the nearest centre, with the mass that the model gives it.
    outline = sharded._model.shard_set.router.outline
    centres = outline.model.bins.centres.astype(float)
    points, asked = (outline.rows_of(own).astype(float) for own in (X, Q))
    axes = slice(centres.shape[1])
    places = centres[cdist(points[:, axes], centres).argmin(axis=1)]
    ranks = np.cumsum(np.r_[0, sharded.rank_weights_])
    shares = []
    for gaps in cdist(asked[:, axes], places):
        _, group, counts = np.unique(gaps, return_inverse=True, return_counts=True)
        ends = np.r_[0, counts.cumsum()] / sharded.weight_unit_
        weights = np.diff(np.interp(ends, np.arange(len(ranks)), ranks)) / counts
        shares.append(weights[group])
    shares = np.array(shares) / np.sum(shares, axis=1, keepdims=True)

    for model in [sharded, nearvote.dask.load(tmp_path / "model")]:
        lazy = (model.predict if kind is Regressor else model.predict_proba)(split(Q, 20))
        if kind is Regressor:
            np.testing.assert_allclose(lazy.compute(), shares @ y, atol=1e-4)
        else:
            expected = outline.model.task.smoothed(shares @ np.eye(3)[y])
            np.testing.assert_allclose(lazy.compute(), expected, atol=1e-4)
        assert model._model.shard_set.shared_router.key not in dict(lazy.dask)
        nearest = model.kneighbors(split(Q, 20), 3, False).compute()
        np.testing.assert_array_equal(nearest, cdist(asked, points).argsort()[:, :3])


def test_a_small_binned_table_gets_the_model_of_one_machine(client):
    X, y, Q = labelled("normal", 900, 3)
    single, sharded = fit_both(Classifier(voter_bins=16), X, y, None, 300)
    assert_same_tuning(single, sharded)
    assert_same_answers(single, sharded, Q)
    found = nearvote.dask.predict_proba(single, split(Q, 20)).compute()
    np.testing.assert_array_equal(found, single.predict_proba(Q))


def test_one_missing_cell_outside_the_sample_is_taken_as_on_one_machine(client, small_sample):
    X, y, _ = labelled("normal", 20_000, 2)
    X[12_345, 1] = np.nan
    model = ShardedClassifier(Classifier(5)).fit(split(X, 5000), split(y, 5000))
    assert model.predict(split(X[12_340:12_350], 5)).compute().shape == (10,)


def test_text_amounts_and_vectors_are_read_as_on_one_machine(client, tmp_path):
    rng = np.random.default_rng(0)
    y, words = rng.integers(2, size=200), [f"{a}{b}ing" for a in "bcdfghk" for b in "aeiou"]
    table = pd.DataFrame(
        {
            "note": [" ".join([*rng.choice(words, 6), ["good", "poor"][label]]) for label in y],
            "price": [f"${amount:,.2f}" for amount in rng.lognormal(7, 1, 200)],
            "vector": list(rng.normal(size=(200, 2))),
        }
    )
    single = Classifier(metric="learned").fit(table, y)
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(table, 2)
    ShardedClassifier(single).fit(frame, split(y, 100)).save(tmp_path / "model")
    found = nearvote.dask.load(tmp_path / "model").predict_proba(frame).compute()
    np.testing.assert_allclose(found, single.predict_proba(table), atol=1e-9)
    assert (found.to_numpy().argmax(axis=1) == y).mean() > 0.95


def test_medians_are_refused(client):
    X, y, _ = labelled("normal", 20, 2)
    with pytest.raises(ValueError, match="cannot predict the medians"):
        ShardedRegressor(Regressor(scoring="absolute_error")).fit(split(X, 10), split(y, 10))
