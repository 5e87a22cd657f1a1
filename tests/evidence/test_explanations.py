"""Shares, explanations and quantiles are the vote itself."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oracle
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from nearvote.weights import Bagged, HigherOrder, Optimal, Uniform
from samples import labelled

MASS = np.arange(300) % 4


@pytest.mark.parametrize("kind", ["normal", "lattice", "piles"])
@pytest.mark.parametrize("ties", ["share", "index"])
@pytest.mark.parametrize("scheme", [Uniform(), Optimal(distance_power=2), Bagged()], ids=repr)
def test_shares_match_the_oracle_and_give_the_probabilities(kind, ties, scheme, monkeypatch):
    monkeypatch.setattr("nearvote._model.evidence.VALUES_PER_STEP", 100)
    X, y, Q = labelled(kind, 300, 3)
    model = Classifier(9, weights=scheme, distance_ties=ties, class_weight={0: 3}).fit(X, y, MASS)
    priority = np.arange(300) if ties == "index" else None
    options = {"mass": MASS, "priority": priority, "power": scheme.distance_power}
    expected = oracle.share_table(X, Q, model.rank_weights_, **options) * np.where(y == 0, 3, 1)
    shares = model.vote_shares(Q)
    assert shares.format == "csr"
    assert_allclose(shares.toarray(), expected / expected.sum(1, keepdims=True), rtol=0, atol=1e-12)
    for queries in [Q, None]:
        votes = model.vote_shares(queries) @ np.eye(3)[y]
        assert_allclose(votes, model.predict_proba(queries), rtol=0, atol=1e-12)
    assert not model.vote_shares(None).diagonal().any()


@pytest.mark.parametrize("metric", ["manhattan", "learned"])
@pytest.mark.parametrize("kind", ["normal", "piles"])
def test_an_explanation_lists_the_weightiest_rows(metric, kind):
    X, y, Q = labelled(kind, 300, 3)
    names = np.array(["ash", "elm", "oak"])[y]
    model = Classifier(9, weights="optimal", metric=metric).fit(X, names, MASS)
    table, shares = pd.DataFrame(model.explain(Q, top=4)), model.vote_shares(Q).toarray()
    assert list(table) == ["query", "row", "label", "distance", "share"]
    assert_array_equal(table.label, model.training_labels_[table.row])
    assert_array_equal(table.label, names[table.row])
    assert_array_equal(table.share, shares[table["query"], table.row])
    gaps = model.embed(Q)[table["query"]].astype(float) - model.embed(X)[table.row]
    assert_allclose(table.distance, np.linalg.norm(gaps, 1 if metric == "manhattan" else 2, 1))
    for query, own in table.groupby("query"):
        assert_array_equal(own.share, np.sort(shares[query][shares[query] > 0])[::-1][:4])


def test_held_out_explanations_find_a_wrong_label():
    X, y = np.arange(40.0)[:, None], np.arange(40) // 20
    y[7] = 1
    table = pd.DataFrame(Classifier(4, weights="uniform").fit(X, y).explain(None))
    assert table["query"].is_monotonic_increasing
    assert table[table["query"] == 7][["row", "label"]].to_numpy().tolist() == [
        [row, 0] for row in (6, 8, 5, 9)
    ]


@pytest.mark.parametrize("kind", ["normal", "lattice", "piles"])
def test_quantiles_are_those_of_the_shares(kind):
    X, _, Q = labelled(kind, 300, 3)
    Y, levels = np.random.default_rng(0).normal(size=(300, 2)), [0, 0.1, 0.5, 0.9, 1]
    model = Regressor(11, weights="optimal").fit(X, Y, MASS)
    found, shares = model.predict_quantiles(Q, levels), model.vote_shares(Q).toarray()
    assert_allclose(shares @ Y, model.predict(Q), rtol=0, atol=1e-12)
    for query, target in np.ndindex(len(Q), 2):
        voted = shares[query] > 0
        values, weights = Y[voted, target], shares[query, voted]
        below = (values[:, None] >= values) @ weights
        assert_array_equal(found[query, target], [values[below > q - 1e-12].min() for q in levels])
    assert list(model.explain(Q))[2:4] == ["target_1", "target_2"]
    assert Regressor(3).fit(X, Y[:, 0]).predict_quantiles(Q, levels).shape == (len(Q), 5)


def test_no_queries():
    X, y, Q = labelled("normal", 50, 2)
    classifier, regressor = Classifier(3).fit(X, y), Regressor(3).fit(X, y)
    assert classifier.vote_shares(Q[:0]).shape == (0, 50)
    assert pd.DataFrame(classifier.explain(Q[:0])).shape == (0, 5)
    assert classifier.predict_set(Q[:0]).shape == (0, 3)
    assert classifier.typicality(Q[:0]).shape == (0,)
    assert regressor.predict_quantiles(Q[:0], [0.5]).shape == (0, 1)
    assert regressor.predict_interval(Q[:0])[0].shape == (0,)


def test_bad_arguments():
    X, y, Q = labelled("normal", 50, 2)
    with pytest.raises(ValueError, match="top must be"):
        Classifier(3).fit(X, y).explain(Q, top=0)
    with pytest.raises(ValueError, match="from 0 to 1"):
        Regressor(3).fit(X, y).predict_quantiles(Q, [10, 90])
    with pytest.raises(ValueError, match="never negative"):
        Regressor(9, weights=HigherOrder()).fit(X, y).predict_quantiles(Q)
