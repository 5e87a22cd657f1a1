"""Whole weights count rows, others count by their ratios, and 0 is a row that is not there."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import AdaBoostClassifier

from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from samples import labelled, shifted_classes

TRAIN, TEST = shifted_classes(1500), shifted_classes(4000)
METRICS = ["euclidean", "learned"]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", ["normal", "lattice"])
@pytest.mark.parametrize("weights", [np.ones(300), np.arange(300) % 4], ids=["equal", "uneven"])
def test_the_unit_never_matters_to_tuning(metric, kind, weights):
    X, y, Q = labelled(kind, 300, 3)
    plain = Classifier(metric=metric).fit(X, y, weights)
    for unit in [1 / 300, 64, 1e12] if metric == "euclidean" else [0.37]:
        model = Classifier(metric=metric).fit(X, y, unit * weights)
        assert (model.n_neighbors_, model.weights_) == (plain.n_neighbors_, plain.weights_)
        assert_allclose(model.predict_proba(Q), plain.predict_proba(Q), rtol=0, atol=1e-9)


@pytest.mark.parametrize("is_whole", [True, False])
@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_survey_weights_cost_no_accuracy(is_whole, decimals):
    X, Q = TRAIN[0].round(decimals), TEST[0].round(decimals)
    weights = np.random.default_rng(0).lognormal(9, 0.5, len(X))
    model = Classifier(metric="euclidean").fit(
        X, TRAIN[1], weights.round() if is_whole else weights
    )
    assert model.score(Q, TEST[1]) > 0.745
    assert model.estimate_.error > 0.19


def test_fractions_have_a_mean_of_one_at_a_given_k():
    plain = Classifier(5, weights="uniform").fit(*TRAIN)
    model = Classifier(5, weights="uniform").fit(*TRAIN, np.full(1500, 1 / 1500))
    assert_array_equal(model.predict_proba(TEST[0]), plain.predict_proba(TEST[0]))
    assert model.weight_unit_ == 1 / 1500


def test_adaboost_can_reweigh_the_rows():
    boosted = AdaBoostClassifier(Classifier(45, weights="uniform"), n_estimators=3)
    assert boosted.fit(*TRAIN).score(*TEST) > 0.72


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"metric": "learned"},
        {
            "n_neighbors": 4,
            "class_weight": "balanced",
            "distance_ties": "random",
            "random_state": 0,
        },
        {"metric": "mahalanobis", "metric_params": {"V": np.eye(3)}},
    ],
    ids=lambda parameters: " ".join(parameters),
)
def test_a_row_of_weight_zero_is_not_there(parameters):
    X, y, Q = labelled("rounded", 240, 3)
    kept = np.arange(240) % 3 > 0
    y[~kept], X[~kept] = 7, 1e6 * X[~kept]  # a class and a scale that no other row has
    model = Classifier(**parameters).fit(X, y, kept * 1.0)
    without = Classifier(**parameters).fit(X[kept], y[kept])
    assert_array_equal(model.classes_, without.classes_)
    assert_array_equal(model.predict_proba(Q), without.predict_proba(Q))
    assert_array_equal(model.kneighbors(Q)[1], np.flatnonzero(kept)[without.kneighbors(Q)[1]])
    assert_array_equal(model.vote_shares(Q).toarray()[:, kept], without.vote_shares(Q).toarray())
    assert_array_equal(model.training_labels_.mask, ~kept)
    held_out = model.predict_proba(None)
    assert_array_equal(held_out[kept], without.predict_proba(None))
    assert_array_equal(held_out[~kept], without.predict_proba(X[~kept]))
    assert_array_equal(model.kneighbors(None, 2)[0][~kept], without.kneighbors(X[~kept], 2)[0])


def test_one_row_with_any_weight_is_a_model():
    assert Regressor().fit([[0], [1]], [3.0, 9.0], [5.5, 0]).predict([[1]]) == 3


def test_heavy_rows_leave_enough_neighbours_to_list():
    X, y, _ = labelled("normal", 60, 2)
    assert Classifier(500, weights="uniform").fit(X, y, 20).kneighbors(X)[1].shape == (60, 60)
