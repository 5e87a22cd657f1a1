"""The estimator protocol, and agreement with scikit-learn's own neighbours."""

import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from nearvote.weights import Bagged, Optimal
from samples import labelled


@parametrize_with_checks([Classifier(), Regressor()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [Classifier(), Regressor()])
def test_column_names(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def gaussian_kernel(distances):
    return np.exp(-(distances**2))


@pytest.mark.parametrize("weights", ["uniform", "distance", gaussian_kernel])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
def test_same_answers_without_ties(weights, metric):
    X, y, Q = labelled("normal", 500, 6, queries=200)
    Q = Q[:200]
    options = {"n_neighbors": 8, "weights": weights, "metric": metric}
    ours, theirs = Classifier(**options).fit(X, y), KNeighborsClassifier(**options).fit(X, y)
    for queries in [Q, None]:
        assert_array_equal(ours.predict(queries), theirs.predict(queries))
        assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), atol=1e-12)
        for mode in ["connectivity", "distance"]:
            graphs = [m.kneighbors_graph(queries, 3, mode).toarray() for m in (ours, theirs)]
            assert_allclose(*graphs, atol=1e-12)
    assert ours.score(None, y) == theirs.score(None, y)
    means = [model(**options).fit(X, X**2).predict(Q) for model in (Regressor, KNeighborsRegressor)]
    assert_allclose(*means, atol=1e-11)


def test_pipeline_search_and_calibration():
    X, y = load_wine(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), Classifier())
    grid = {"weightedneighborsclassifier__weights": ["auto", Bagged(), np.array([2, 1])]}
    assert GridSearchCV(pipeline, grid, error_score="raise").fit(X, y).best_score_ > 0.93
    assert cross_val_score(CalibratedClassifierCV(pipeline), X, y).mean() > 0.93


@pytest.mark.parametrize(
    "model",
    [
        Classifier(class_weight="balanced", metric="cosine"),
        Classifier(4, weights=gaussian_kernel, distance_ties="random"),
        Regressor([3, 9], weights=[Optimal(dim=2), "bagged"], distance_ties="random"),
    ],
)
def test_pickle_and_joblib_keep_the_answers(model, tmp_path):
    X, y, Q = labelled("lattice", 300, 3)
    model = clone(model).fit(X + 1, y, np.arange(300) % 3)
    joblib.dump(model, tmp_path / "model")
    for copy in [pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model", "r")]:
        assert_array_equal(copy.predict(Q + 1), model.predict(Q + 1))
        assert_array_equal(copy.predict(None), model.predict(None))


@pytest.mark.parametrize("library", [pd, pl])
def test_frames(library):
    X, y, Q = labelled("normal", 100, 3)
    train, test = (library.DataFrame(dict(zip("abc", rows.T, strict=True))) for rows in (X, Q))
    names = np.array(["oak", "fir", "elm"])
    model = Classifier(5, weights="optimal").fit(train, library.Series(names[y]))
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    assert_array_equal(model.predict(test), clone(model).fit(X, names[y]).predict(Q))
    with pytest.raises(ValueError, match=r"same order|X has the columns"):
        model.predict(test[["b", "a", "c"]])
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(Q)
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_verbose_draws_a_bar_on_standard_error(capsys):
    X, y, Q = labelled("normal", 100, 3)
    Classifier().fit(X, y).predict(Q)
    assert capsys.readouterr() == ("", "")
    Classifier(verbose=True).fit(X, y).predict(Q)
    output, errors = capsys.readouterr()
    assert output == ""
    assert "tuning" in errors
    assert errors.endswith(f"predicting [{'#' * 30}] 100%\n")


def test_the_fitted_attributes_follow_set_params():
    X, y, _ = labelled("normal", 200, 3)
    model = Classifier(9, weights="uniform").fit(X, y).set_params(n_neighbors=3)
    assert (model.n_neighbors_, len(model.rank_weights_)) == (3, 3)


def test_what_a_user_would_guess_gets_an_error_that_says_what_to_do():
    X, y, _ = labelled("normal", 200, 3)
    with pytest.raises(ValueError, match=r"time takes a value for each row, such as X\['day'\]"):
        Classifier().fit({"day": X[:, 0]}, y, time="day")


def test_k_and_weights_set_after_a_fit_take_effect():
    X, y, Q = labelled("normal", 200, 3)
    ours, theirs = (
        kind(1, weights="uniform").fit(X, y) for kind in (Classifier, KNeighborsClassifier)
    )
    for change in [{"n_neighbors": 7}, {"weights": "distance"}]:
        shares = [model.set_params(**change).predict_proba(Q) for model in (ours, theirs)]
        assert_allclose(*shares, atol=1e-12)
    assert ours.kneighbors(Q)[1].shape[1] == ours.n_neighbors_ == 7
    with pytest.raises(ValueError, match="n_neighbors = 500"):
        ours.set_params(n_neighbors=500).predict(Q)
