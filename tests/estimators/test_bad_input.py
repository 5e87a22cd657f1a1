"""Bad input raises ValueError, with a message that names the cause."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_matrix

from nearvote import NeighborIndex
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from nearvote.weights import Optimal
from samples import labelled

X, y, Q = labelled("normal", 40, 3)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e200])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("weights", ["optimal", np.ones_like])
def test_the_first_bad_cell_is_named(value, metric, weights):
    rows = np.ones((200_000, 3))
    rows[[150_001, 190_000], [2, 0]] = value
    model = Classifier(30, weights=weights, metric=metric)
    with pytest.raises(ValueError, match="row 150001, column 2"):
        model.fit(rows, np.arange(200_000) % 2)
    with pytest.raises(ValueError, match="row 150001, column 2"):
        model.fit(X, y).predict(rows)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_neighbors": 41, "weights": "uniform"}, "41.*40"),
        ({"n_neighbors": 41}, "41.*39"),
        ({"n_neighbors": 0}, "n_neighbors must be a positive integer"),
        ({"n_neighbors": 2.5}, "n_neighbors must be a positive integer"),
        ({"n_neighbors": []}, "empty list"),
        ({"weights": "gaussian"}, "weights must be one of"),
        ({"weights": Optimal}, r"write Optimal\(\)"),
        ({"weights": np.array([1, -1])}, "not negative"),
        ({"weights": np.array([0, 0])}, "not all zero"),
        ({"weights": np.array([1, np.nan])}, "finite"),
        ({"weights": np.ones((2, 2))}, "1-D"),
        ({"weights": np.ones(3), "n_neighbors": 4}, "3 rank weights, but n_neighbors = 4"),
        ({"weights": np.negative}, "negative"),
        ({"weights": np.sum}, "returned shape"),
        ({"metric": "nearness"}, "metric must be one of"),
        ({"p": 0}, "above 0"),
        ({"metric_params": {"w": [1, 2]}}, "3 weights"),
        ({"metric_params": {"w": [1, 2, -1]}}, "between 0 and"),
        ({"metric": "mahalanobis"}, "needs metric_params"),
        ({"metric": "mahalanobis", "metric_params": {"V": -np.eye(3)}}, "positive definite"),
        ({"metric": "haversine"}, "2 columns"),
        ({"algorithm": "ball_tree"}, "algorithm must be one of"),
        ({"distance_ties": "first"}, "distance_ties must be one of"),
        ({"vote_ties": "random"}, "vote_ties must be one of"),
        ({"scoring": "f1"}, "scoring must be one of"),
        ({"class_weight": {7: 2}}, "not classes of y"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        Classifier(**parameters).fit(X, y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X[:0], y[:0]), "0 sample"),
        ((X[:, :0], y), "0 feature"),
        ((X[:, 0], y), "Expected 2D array"),
        ((X, y[1:]), "40 and 39"),
        ((X, np.ones((40, 2, 2))), "1d array or a table"),
        ((X, X[:, 0]), "continuous"),
        ((X, np.where(y == 0, np.nan, y)), "NaN"),
        ((X, [None, *"ab" * 19, "c"]), "missing"),
        ((np.ma.masked_greater(X, 1), y), "masked value at row"),
        ((X, np.ma.masked_equal(y, y[0])), "y contains a masked value at row 0"),
        ((X, X[:, 0].astype(object)), "continuous"),
        ((X, [np.nan, *"ab" * 19, "c"]), "missing"),
        ((pd.DataFrame({"a": y, "day": pd.date_range("2020", periods=40)}), y), "Column 'day'"),
        ((pd.DataFrame({"a": ["x"] * 40}), y), "could not convert"),
        ((X, y, np.ones(3)), "sample_weight has shape"),
        ((X, y, np.r_[1, -1, np.ones(38)]), "row 1 has -1"),
        ((X, y, np.zeros(40)), "zero for every row"),
        ((X, y, np.r_[1, 2, np.zeros(38)]), "counts as that many rows"),
    ],
)
def test_training_data(arguments, message):
    with pytest.raises(ValueError, match=message):
        Classifier(5, weights="uniform", metric="euclidean").fit(*arguments)


def test_a_missing_cell_does_not_turn_plain_neighbours_into_learned_ones():
    with pytest.raises(ValueError, match="NaN"):
        Classifier(5, weights="uniform").fit(np.where(X > 1, np.nan, X), y)


@pytest.mark.parametrize("estimator", [Classifier, Regressor])
def test_sparse_input(estimator):
    with pytest.raises((TypeError, ValueError), match=r"[Ss]parse"):
        estimator(metric="chebyshev").fit(csr_matrix(X), y)


def test_queries():
    index = NeighborIndex(X)
    for ask in [index.query, Classifier().fit(X, y).predict]:
        with pytest.raises(ValueError, match=r"2 features.*expecting 3"):
            ask(Q[:, :2])
    with pytest.raises(ValueError, match=r"k = 41 .* n = 40"):
        index.query(Q, 41)
    with pytest.raises(ValueError, match=r"k = 40 .* n = 39 other"):
        index.query(None, 40)


def test_a_masked_target():
    with pytest.raises(ValueError, match="y contains a masked value at row 3"):
        Regressor().fit(X, np.ma.masked_equal(np.arange(40), 3))


def test_an_index_checks_column_names():
    frame = pd.DataFrame(X, columns=list("abc"))
    index = pickle.loads(pickle.dumps(NeighborIndex(frame)))
    assert_array_equal(index.query(frame)[1], index.query(X)[1])
    with pytest.raises(ValueError, match=r"columns \['c', 'b', 'a'\]"):
        index.query(frame[list("cba")])


def test_degrees_are_not_taken_for_radians():
    with pytest.raises(ValueError, match="radians"):
        NeighborIndex([[52.5, 13.4]], metric="haversine")


@pytest.mark.parametrize(
    ("shape", "message"), [((2**31, 1), "2,147,483,647"), ((4000, 2**20 + 1), "1,048,576")]
)
def test_sizes_past_the_limits_are_refused_before_any_copy(shape, message):
    with pytest.raises(ValueError, match=message):
        NeighborIndex(np.broadcast_to(np.int8(1), shape))


def test_a_failed_refit_leaves_the_old_model():
    model = Classifier().fit(X, y)
    before = model.predict_proba(Q)
    with pytest.raises(ValueError, match="infinity"):
        model.fit(np.full((5, 2), np.inf), list("abcde"))
    assert_array_equal(model.predict_proba(Q), before)


@pytest.mark.parametrize(
    ("kernel", "fault"), [(np.exp, "an infinite weight"), (lambda d: np.exp(-d), "no weight but 0")]
)
def test_a_kernel_that_leaves_the_range_of_floats_names_the_row(kernel, fault):
    model = Classifier(3, weights=kernel).fit(X, y)
    with pytest.raises(ValueError, match=f"{fault}.* for row 1, whose distances"):
        model.predict([[0, 0, 0], [1000, 0, 0]])


def test_candidates_that_contradict_an_array_of_weights():
    with pytest.raises(ValueError, match=r"3 rank weights, but n_neighbors = \[5, 7\]"):
        Classifier([5, 7], weights=np.array([3, 2, 1])).fit(X, y)
