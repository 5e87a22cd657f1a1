"""Leave-one-out scores equal literal refits, and the choice follows them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oracle
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from nearvote.weights import Bagged, HigherOrder, Optimal, Uniform
from samples import labelled

CANDIDATES = {
    "n_neighbors": [3, 8, 21],
    "weights": [Uniform(), Uniform(1), Optimal(distance_power=2), Bagged(), HigherOrder()],
}
CLASS_LOSSES = {
    "brier": lambda scores, truth: ((scores - truth) ** 2).sum(axis=1),
    "error": lambda scores, truth: oracle.first_leader(scores) != truth.argmax(axis=1),
    "log_loss": lambda scores, truth: -np.log(scores[truth].clip(np.finfo(float).eps)),
}


def left_out_shares(X, model):
    """For each candidate, every other row's part in the vote on each row."""
    n, d = X.shape
    table = [oracle.distances(X, row) for row in X]
    for k, scheme in zip(*map(model.cv_results_.get, CANDIDATES), strict=True):
        weights, power = scheme.rank_weights(int(k), n - 1, d), scheme.distance_power
        yield np.array(
            [
                oracle.shares(table[row], weights, mass=np.arange(n) != row, power=power)
                for row in range(n)
            ]
        )


@pytest.mark.parametrize("kind", ["normal", "lattice"])
@pytest.mark.parametrize("scoring", CLASS_LOSSES)
def test_class_losses(kind, scoring):
    X, y, _ = labelled(kind, 70, 3)
    model = Classifier(**CANDIDATES, scoring=scoring).fit(X, y)
    truth = y[:, None] == np.arange(3)
    scores = [(shares @ truth).clip(0) for shares in left_out_shares(X, model)]
    expected = [CLASS_LOSSES[scoring](s / s.sum(axis=1)[:, None], truth).mean() for s in scores]
    assert len(expected) == 15
    assert_allclose(model.cv_results_["loss"], expected, rtol=1e-4 if "log" in scoring else 1e-10)


@pytest.mark.parametrize("kind", ["normal", "lattice"])
@pytest.mark.parametrize(("scoring", "power"), [(None, 2), ("absolute_error", 1)])
def test_regression_losses(kind, scoring, power):
    X, y, _ = labelled(kind, 70, 3)
    Y = np.c_[y, X[:, 1] + np.arange(70) % 2]
    model = Regressor(**CANDIDATES, scoring=scoring).fit(X, Y)
    expected = [(np.abs(shares @ Y - Y) ** power).mean() for shares in left_out_shares(X, model)]
    assert_allclose(model.cv_results_["loss"], expected, rtol=1e-10)


def test_a_callable_is_scored_like_the_scheme_it_imitates():
    X, y, _ = labelled("normal", 200, 3)
    losses = Classifier([4, 9], weights=["distance", np.reciprocal]).fit(X, y).cv_results_["loss"]
    assert_allclose(losses[::2], losses[1::2], rtol=1e-12)


def test_the_results_load_into_a_frame_and_mark_the_choice():
    X, y, _ = labelled("normal", 400, 2)
    model = Classifier().fit(X, y)
    results = pd.DataFrame(model.cv_results_)
    (chosen,) = results[results.chosen].itertuples()
    assert (chosen.n_neighbors, chosen.weights) == (model.n_neighbors_, model.weights_)
    assert chosen.loss <= results.loss.min() + chosen.std_error
    assert not hasattr(model.set_params(n_neighbors=3, weights="uniform").fit(X, y), "cv_results_")


def noisy_classes(n):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n)
    return rng.normal(size=(n, 2)) + y[:, None], y


def test_the_range_grows_until_the_best_is_inside_it():
    X, y = noisy_classes(30_000)
    model = Classifier().fit(X, y)
    assert 100 < model.n_neighbors_ < model.cv_results_["n_neighbors"].max() / 2
    clean = Classifier(metric="euclidean").fit(X, X[:, 0] > X[:, 1])
    assert clean.cv_results_["n_neighbors"].max() == 64


def test_a_flat_score_gives_the_smaller_k():
    X, y = noisy_classes(30_000)
    model = Classifier([600, 620, 640, 660, 680], weights="uniform").fit(X, y)
    assert model.cv_results_["loss"].argmin() > 0
    assert model.n_neighbors_ == 600


@pytest.mark.parametrize("decimals", [1, 9])
def test_a_subsample_depends_on_neither_row_order_nor_threads(decimals):
    X, y = noisy_classes(25_000)
    X, order = np.c_[X, X[::-1]].round(decimals), y.argsort()
    first = Classifier([5, 50], n_jobs=1).fit(X, y).cv_results_
    second = Classifier([5, 50], n_jobs=3).fit(X[order], y[order]).cv_results_
    assert_allclose(first["loss"], second["loss"], rtol=1e-12)
    assert_array_equal(first["chosen"], second["chosen"])


WEIGHTS = {
    "nearly_one": lambda y: np.full(len(y), 1.01),
    "uneven": lambda y: np.random.default_rng(0).uniform(0.3, 4, len(y)),
    "two": lambda y: np.full(len(y), 2),
    "by_class": lambda y: 1 + 2 * y,
    "bootstrap": lambda y: np.random.default_rng(0).poisson(1, len(y)),
}


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("estimator", [Classifier, Regressor])
def test_a_heavy_row_does_not_vote_for_itself(weights, estimator):
    X, y = noisy_classes(1500)
    model = estimator().fit(X, y, WEIGHTS[weights](y))
    unweighted = estimator().fit(X, y)
    assert model.n_neighbors_ > 20
    assert model.cv_results_["loss"].min() > 0.7 * unweighted.cv_results_["loss"].min()


@pytest.mark.parametrize("estimator", [Classifier, Regressor])
def test_copies_are_left_out_together(estimator):
    X, y = noisy_classes(300)
    plain = estimator([5, 20], weights="distance").fit(X, y)
    tripled = estimator([15, 60], weights="distance").fit(X.repeat(3, axis=0), y.repeat(3))
    assert_allclose(tripled.cv_results_["loss"], plain.cv_results_["loss"], rtol=1e-10)


def test_copies_still_predict_themselves():
    X, y = noisy_classes(60)
    copies = 1 + np.arange(60) % 20
    model = Classifier(metric="euclidean").fit(X.repeat(copies, axis=0), y.repeat(copies))
    assert model.score(X, y) == 1


def test_classes_of_one_row_give_the_nearest():
    X, _ = noisy_classes(500)
    model = Classifier().fit(X, np.arange(500))
    assert_array_equal(model.predict(X + 1e-9), np.arange(500))
