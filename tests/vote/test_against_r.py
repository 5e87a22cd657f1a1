"""Agreement with R's FNN and kknn; reference/README.md describes the stored results."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearvote import WeightedNeighborsClassifier, WeightedNeighborsRegressor

R = dict(np.load(Path(__file__).parents[1] / "reference/r_results.npz"))


def table(name):
    train, test = R[f"{name}/train"], R[f"{name}/test"]
    return train[:, :-2], train[:, -2], train[:, -1], test[:, :-2]


def is_untied(scores):
    second, best = np.sort(scores, axis=1)[:, -2:].T
    return best - second > 1e-12


@pytest.mark.parametrize("key", [key for key in R if "/fnn/" in key])
def test_fnn(key):
    name, _, method, k = key.split("/")
    X, y, _, Q = table(name)
    k, d = int(k), X.shape[1]
    if method == "ownn":
        k = int((2 * (d + 4) / (d + 2)) ** (d / (d + 4)) * k)
    weights = {"knn": "uniform", "ownn": "optimal", "bnn": "geometric"}[method]
    model = WeightedNeighborsClassifier(k, weights=weights).fit(X, y)
    scores = model.predict_proba(Q)
    assert_allclose(scores.max(axis=1), R[key][:, 1], rtol=0, atol=1e-12)
    assert_array_equal(model.predict(Q)[is_untied(scores)], R[key][is_untied(scores), 0])


@pytest.mark.parametrize("key", [key for key in R if "/kknn/" in key])
def test_kknn(key):
    name, _, k, p, scaling = key.split("/")
    X, y, target, Q = table(name)
    options = {"n_neighbors": int(k), "weights": "optimal", "p": int(p)}
    if scaling == "scaled":
        options["metric_params"] = {"w": X.std(axis=0, ddof=1) ** -int(p)}
    classifier = WeightedNeighborsClassifier(**options).fit(X, y)
    scores = classifier.predict_proba(Q)
    assert_allclose(scores, R[key][:, 2:], rtol=0, atol=1e-12)
    assert_array_equal(classifier.predict(Q)[is_untied(scores)], R[key][is_untied(scores), 1])
    means = WeightedNeighborsRegressor(**options).fit(X, target).predict(Q)
    assert_allclose(means, R[key][:, 0], rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", ["d2_c2", "d2_c3", "d5_c2", "d10_c3"])
def test_kknn_leave_one_out_errors(name):
    X, y, _, _ = table(name)
    tuned = WeightedNeighborsClassifier(range(1, 41), weights="optimal", scoring="error").fit(X, y)
    errors = tuned.cv_results_["loss"] * len(y)
    for k, (ours, theirs) in enumerate(zip(errors, R[f"{name}/kknn_loo"], strict=True), 1):
        scores = WeightedNeighborsClassifier(k, weights="optimal").fit(X, y).predict_proba(None)
        assert abs(ours - theirs) <= np.count_nonzero(~is_untied(scores)) + 1e-9
